#include "policy/restart.h"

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

bool restart_is_chosen(const struct policy *policy, const struct situation *situation,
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
    if (!restart_is_wanted(policy, situation) || terms->stop_by == STOP_BY_NOTHING ||
        !situation->counts_workers || !total || !count.running || count.succeeded ||
        (trigger == REASON_RECLAIM && terms->refused))
        return false;
    if (terms->sized_at_start)
        return true;
    /* Workers that never joined the training take nothing with them. */
    if (removes && trigger != REASON_WORKERS_IDLE)
        return true;
    /* An elastic launcher answers a newcomer by signalling all of its workers itself. */
    return grows && resize_by_of(policy, situation) == RESIZE_BY_RESTART;
}
