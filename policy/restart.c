#include "policy/restart.h"

#include "base/number.h"
#include "policy/spread.h"

static enum resize_by resize_by_of(const struct policy *policy, const struct situation *situation)
{
    return situation->restart.has_own_way ? situation->restart.own_way : policy->resize_by;
}

bool restart_is_possible(const struct situation *situation)
{
    return situation->restart.stop_by != STOP_BY_NOTHING && !situation->restart.refused;
}

bool restart_is_wanted(const struct policy *policy, const struct situation *situation)
{
    enum resize_by way = resize_by_of(policy, situation);
    return way == RESIZE_BY_RESTART || (way == RESIZE_BY_AUTO && !situation->restart.copes);
}

bool restart_is_needed(const struct policy *policy, const struct situation *situation,
                       enum reason trigger, const int *sizes)
{
    const struct restart_terms *terms = &situation->restart;
    struct headcount count = situation_count(situation);
    bool removes = false, grows = false;
    int total = 0;
    for (int i = 0; i < situation->group_count; i++) {
        removes |= sizes[i] < situation->groups[i].count.least_keeping_running;
        grows |= sizes[i] > situation->groups[i].size;
        total += sizes[i];
    }
    if (!restart_is_wanted(policy, situation) || !situation->counts_workers || !total ||
        !count.running || count.succeeded)
        return false;
    /* A new node selector would replace the workers one by one. */
    if (terms->sized_at_start || (reason_is_planned(trigger) && situation->plan.moves))
        return true;
    /* Workers that never joined the training take nothing with them. */
    if (removes && trigger != REASON_WORKERS_IDLE)
        return true;
    /*
     * torchrun answers a newcomer by signalling its workers up to a second apart, which can spoil a
     * save. But a restart without the room could leave the rendezvous host waiting for a node.
     */
    return grows && (resize_by_of(policy, situation) == RESIZE_BY_RESTART ||
                     restart_has_room(situation, sizes));
}

bool restart_is_chosen(const struct policy *policy, const struct situation *situation,
                       enum reason trigger, const int *sizes)
{
    const struct restart_terms *terms = &situation->restart;
    bool insists = terms->sized_at_start || resize_by_of(policy, situation) == RESIZE_BY_RESTART;
    /* After a failed restart only a notice cannot wait for the next try. */
    return terms->stop_by != STOP_BY_NOTHING && (insists || !situation->may_lose_nodes) &&
           !(trigger == REASON_RECLAIM && terms->refused) &&
           restart_is_needed(policy, situation, trigger, sizes);
}

static int room_of(const struct group_situation *group)
{
    return group->room_known ? group->room : 0;
}

bool restart_has_room(const struct situation *situation, const int *sizes)
{
    for (int i = 0; i < situation->group_count; i++) {
        const struct group_situation *group = &situation->groups[i];
        if (sizes[i] >
            group->count.running - group->count.doomed + int_max(room_of(group), group->places))
            return false;
    }
    return true;
}

bool restart_may_start(const struct policy *policy, const struct situation *situation)
{
    struct bounds bounds;
    bounds_of(policy, situation, &bounds);
    return situation->restart.fixed || bounds.conflict || bounds.cap > 0;
}

/* The job as if it had started at `sizes`, or with `within_room` at as much of them as fits. */
static struct situation as_started(const struct situation *situation, const int *sizes,
                                   bool within_room)
{
    struct situation started = *situation;
    for (int i = 0; i < started.group_count; i++) {
        struct group_situation *group = &started.groups[i];
        int fits = within_room && group->room_known ? group->room + group->room_coming : sizes[i];
        fits -= fits % int_max(group->step, 1);
        fits = fits < group->min ? sizes[i] : fits;
        *group = (struct group_situation){.size = int_min(fits, sizes[i]),
                                          .min = group->min,
                                          .max = group->max,
                                          .step = group->step,
                                          .price = group->price};
    }
    return started;
}

const char *restart_refit(const struct policy *policy, const struct situation *situation,
                          enum reason trigger, bool counts_on_room, int *sizes)
{
    const char *cause = "its limits have changed";
    struct bounds bounds;
    bounds_of(policy, situation, &bounds);
    if (situation->restart.fixed || bounds.conflict)
        return cause;
    struct situation started = as_started(situation, sizes, false);
    struct situation fitting = as_started(situation, sizes, counts_on_room);
    int planned = situation_size(&started), had = situation_size(situation);
    int target = bounds_at_most(&bounds, planned);
    /* No growth has been cleared, so a new minimum is met only within the size that it had. */
    if (target <= 0)
        target = int_max(int_min(bounds_at_least(&bounds, planned), had), planned);
    int fits = bounds_at_most(&bounds, situation_size(&fitting));
    int spare = room_of(&situation->groups[0]) - situation->restart.claimed;
    int regained = bounds_at_most(&bounds, int_min(spare, had));
    /* Where no allowed size fits, it waits whole, so that all of its nodes are asked for. */
    if (fits > 0 && fits < target) {
        started = fitting;
        target = fits;
        cause = "room has gone meanwhile";
    } else if (trigger == REASON_MIGRATE && situation->group_count == 1 && regained > target) {
        target = regained;
        cause = "room has come meanwhile";
    }
    spread(&started, &bounds, target, true, sizes, &(enum reason){REASON_NONE});
    return cause;
}
