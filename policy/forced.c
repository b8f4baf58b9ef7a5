#include "policy/forced.h"

#include "base/number.h"
#include "policy/spread.h"

#include <string.h>

static int total_of(const struct decision_context *context, const int *sizes)
{
    int total = 0;
    for (int i = 0; i < context->situation->group_count; i++)
        total += sizes[i];
    return total;
}

static bool propose(const struct decision_context *context, enum reason trigger, const int *sizes,
                    struct decision *decision)
{
    bool differs = false;
    for (int i = 0; i < context->situation->group_count; i++)
        differs |= sizes[i] != context->situation->groups[i].size;
    if (!differs)
        return false;
    memcpy(decision->sizes, sizes, (size_t)context->situation->group_count * sizeof *sizes);
    decision->trigger = trigger;
    decision->target = total_of(context, sizes);
    return true;
}

bool forced_propose_shrink(const struct decision_context *context, enum reason trigger, int *ideal,
                           const int *least, struct decision *decision)
{
    const struct situation *situation = context->situation;
    int lowest[MOST_GROUPS] = {0};
    for (int i = 0; i < situation->group_count; i++) {
        const struct group_situation *group = &situation->groups[i];
        int floor = int_max(spread_round_up(group, least[i]), spread_group_floor(group));
        lowest[i] = int_min(floor, group->size);
        ideal[i] = int_clamp(ideal[i] - ideal[i] % int_max(group->step, 1), lowest[i], group->size);
    }
    int total = total_of(context, ideal), target = bounds_at_most(&context->bounds, total);
    if (total == context->size)
        return false;
    if (target < total_of(context, lowest))
        target = bounds_at_least(&context->bounds, total);
    if (target < 0 || target >= context->size)
        return false;
    for (int i = 0; i < situation->group_count; i++) {
        const struct group_situation *group = &situation->groups[i];
        int move = int_clamp(target - total, lowest[i] - ideal[i], group->size - ideal[i]);
        move -= move % int_max(group->step, 1);
        ideal[i] += move;
        total += move;
    }
    return total == target && propose(context, trigger, ideal, decision);
}

static bool drops_doomed_worker(const struct situation *situation, const int *sizes)
{
    for (int i = 0; i < situation->group_count; i++) {
        const struct group_situation *group = &situation->groups[i];
        int keeping = group->count.least_keeping_doomed;
        if (sizes[i] < group->size && (!keeping || sizes[i] < keeping))
            return true;
    }
    return false;
}

bool forced_by_reclaim(const struct decision_context *context, struct decision *decision)
{
    const struct situation *situation = context->situation;
    if (!context->count.doomed || context->count.host_doomed)
        return false;
    int ideal[MOST_GROUPS], least[MOST_GROUPS];
    for (int i = 0; i < situation->group_count; i++) {
        const struct group_situation *group = &situation->groups[i];
        ideal[i] = group->count.without_doomed;
        least[i] = group->count.doomed ? group->count.least_keeping_healthy : group->size;
    }
    struct decision shrink = *decision;
    if (!forced_propose_shrink(context, REASON_RECLAIM, ideal, least, &shrink) ||
        !drops_doomed_worker(situation, shrink.sizes))
        return false;
    *decision = shrink;
    return true;
}

/* Brings each group inside its own bounds, which the total alone does not ensure. */
static bool fix_groups(const struct decision_context *context, struct decision *decision)
{
    const struct situation *situation = context->situation;
    int sizes[MOST_GROUPS];
    for (int i = 0; i < situation->group_count; i++) {
        const struct group_situation *group = &situation->groups[i];
        sizes[i] = int_clamp(group->size, group->min, group->max);
    }
    return bounds_allow(&context->bounds, total_of(context, sizes)) &&
           propose(context, REASON_OUT_OF_BOUNDS, sizes, decision);
}

int forced_within_queue(const struct decision_context *context, const struct bounds *bounds,
                        int target, enum reason *limit)
{
    int ceiling = context->situation->queue_ceiling;
    if (target <= int_max(ceiling, context->size))
        return target;
    *limit = REASON_QUEUE_QUOTA;
    return int_max(bounds_at_most(bounds, ceiling), context->size);
}

bool forced_by_queue(const struct decision_context *context, struct decision *decision)
{
    const struct situation *situation = context->situation;
    int initial = context->state->initial, sizes[MOST_GROUPS];
    if (!situation->queue_stopped || situation->paused || initial >= context->size)
        return false;
    /* Running at its owner's size is better than waiting at any floor of ours. */
    struct bounds bounds = {.step = context->bounds.step, .cap = context->size};
    spread(situation, &bounds, initial, false, sizes, &decision->limit);
    if (!propose(context, REASON_QUEUE_STOPPED, sizes, decision))
        return false;
    decision->action = ACTION_RESIZE;
    decision->reason = REASON_QUEUE_STOPPED;
    return true;
}

bool forced_by_bounds(const struct decision_context *context, struct decision *decision)
{
    const struct bounds *bounds = &context->bounds;
    if (bounds_allow(bounds, context->size))
        return fix_groups(context, decision);
    int size = context->size;
    int target = size < bounds->floor ? bounds->floor : bounds_at_most(bounds, size);
    bool held = (size < bounds->floor && bounds->floor > bounds->unheld_floor) ||
                (size > bounds->cap && bounds->cap < bounds->unheld_cap);
    decision->trigger = held ? REASON_HOLD : REASON_OUT_OF_BOUNDS;
    decision->asked = decision->wish = target;

    /* Part of the way to a hold's floor is better than none, so only the other bounds apply. */
    struct bounds unheld = *bounds;
    unheld.floor = bounds->unheld_floor;
    decision->wish = target = forced_within_queue(context, &unheld, target, &decision->limit);
    const struct share *share = &context->situation->share;
    if (target > size && share->growth_limit && share->ceiling < target) {
        decision->limit = share->growth_limit;
        target = int_max(bounds_at_most(&unheld, share->ceiling), size);
    }
    decision->target =
        spread(context->situation, &unheld, target, true, decision->sizes, &decision->limit);
    return true;
}

static bool was_grown(const struct job_state *state, int group)
{
    return !state->grown || (state->grown >> group & 1);
}

/* The workers that gputide's last change added to a group, until all of them have run. */
static int unproven_growth(const struct decision_context *context, int group)
{
    const struct job_state *state = context->state;
    bool counts = state->short_since && was_grown(state, group);
    return counts ? int_max(context->size - state->before, 0) : 0;
}

/*
 * A shrink keeps every running worker, as a job with a gap trains faster than one that is cut off
 * below it. Only growth that has left a number running which is not allowed goes back further.
 */
static int size_without_absent(const struct decision_context *context, int index)
{
    const struct group_situation *group = &context->situation->groups[index];
    int older = int_max(group->size - unproven_growth(context, index), 0);
    /* A queued job keeps its place in the queue, at the size that it had. */
    if (!context->count.running)
        return older;
    bool must_close_gap = group->count.only_running >= older &&
                          !bounds_allow(&context->bounds, context->count.running);
    return must_close_gap ? group->count.only_running : group->count.least_keeping_running;
}

/* When every worker that the group would lose has had its own time to start; 0 for never. */
static msec withdrawal_due(const struct decision_context *context, int index)
{
    const struct group_situation *group = &context->situation->groups[index];
    const struct headcount *count = &group->count;
    const struct job_state *state = context->state;
    msec since = count->newest_absent ? count->newest_absent : count->pending_since;
    /* Where there is no pod, only gputide's own request is taken back. */
    if (!context->situation->counts_workers || count->still_leaving ||
        size_without_absent(context, index) >= group->size ||
        (!since && !unproven_growth(context, index)))
        return 0;
    since = time_latest(time_latest(since, state->last_vacated), state->last_change);
    return since + context->policy->pending_timeout;
}

msec forced_next_withdrawal(const struct decision_context *context)
{
    msec next = 0;
    for (int i = 0; i < context->situation->group_count; i++) {
        msec due = withdrawal_due(context, i);
        next = time_earliest(next, due > context->now ? due : 0);
    }
    return next;
}

static bool withdraw_pending(const struct decision_context *context, struct decision *decision)
{
    int ideal[MOST_GROUPS], least[MOST_GROUPS];
    for (int i = 0; i < context->situation->group_count; i++) {
        msec due = withdrawal_due(context, i);
        bool overdue = due && context->now >= due;
        ideal[i] = overdue ? size_without_absent(context, i) : context->situation->groups[i].size;
        least[i] = overdue && context->count.running ? 0 : ideal[i];
    }
    return forced_propose_shrink(context, REASON_PENDING_TIMEOUT, ideal, least, decision);
}

static bool shed_lost(const struct decision_context *context, struct decision *decision)
{
    const struct situation *situation = context->situation;
    if (!situation->sheds_lost || !context->count.running || context->count.pending_since)
        return false;
    /* During growth a worker that is not there may just not have been created yet. */
    if (!context->count.failed && (context->state->rollout.since || !context->state->was_whole))
        return false;
    int ideal[MOST_GROUPS], least[MOST_GROUPS];
    for (int i = 0; i < situation->group_count; i++)
        ideal[i] = least[i] = situation->groups[i].count.least_keeping_running;
    return forced_propose_shrink(context, REASON_WORKER_LOST, ideal, least, decision);
}

static bool withdraw_idle(const struct decision_context *context, struct decision *decision)
{
    int target = bounds_at_least(&context->bounds, context->state->before), sizes[MOST_GROUPS];
    if (!context->situation->new_workers_idle || target >= context->size)
        return false;
    struct situation grown = *context->situation;
    for (int i = 0; i < grown.group_count; i++)
        if (!was_grown(context->state, i))
            grown.groups[i].min = grown.groups[i].size;
    spread(&grown, &context->bounds, target, false, sizes, &decision->limit);
    return propose(context, REASON_WORKERS_IDLE, sizes, decision);
}

bool forced_by_absent_workers(const struct decision_context *context, struct decision *decision)
{
    if (!context->situation->counts_workers || context->count.succeeded)
        return false;
    return shed_lost(context, decision) || withdraw_pending(context, decision) ||
           withdraw_idle(context, decision);
}

bool forced_plan_brings_room(const struct situation *situation)
{
    return situation->plan.moves && situation->share.growth_limit == REASON_NO_ROOM;
}

bool forced_take_plan(const struct decision_context *context, struct decision *decision)
{
    const struct situation *situation = context->situation;
    const struct plan_advice *plan = &situation->plan;
    /* A move by way of a stop is judged as that stop. Its steps then start the job again. */
    static const int stopped[MOST_GROUPS];
    const int *sizes = plan->by_stop ? stopped : plan->sizes;
    int total = total_of(context, sizes);
    bool beyond_share = situation->share.growth_limit && total > situation->share.ceiling &&
                        !forced_plan_brings_room(situation);
    if (!plan->known || !bounds_allow(&context->bounds, total) ||
        (total > context->size && (beyond_share || total > situation->queue_ceiling)))
        return false;
    for (int i = 0; i < situation->group_count; i++) {
        const struct group_situation *group = &situation->groups[i];
        int size = sizes[i];
        /* Stopping altogether is the one shrink that may take the rendezvous host. */
        if (size < (total ? spread_group_floor(group) : group->min) || size > group->max ||
            size != spread_round_up(group, size))
            return false;
    }
    enum reason trigger = plan->urgent ? REASON_SAFETY_NET : REASON_PLAN;
    if (!propose(context, trigger, sizes, decision) && !plan->moves)
        return false;
    decision->trigger = trigger;
    decision->wish = total;
    return true;
}

bool forced_by_plan(const struct decision_context *context, struct decision *decision)
{
    const struct plan_advice *plan = &context->situation->plan;
    /* The workers would be as idle as those just taken back, and each try costs two restarts. */
    bool is_futile = context->state->grew_idle && context->now < context->state->backoff_until &&
                     !plan->moves && total_of(context, plan->sizes) > context->size;
    return plan->urgent && !is_futile && forced_take_plan(context, decision);
}

bool forced_by_yield(const struct decision_context *context, struct decision *decision)
{
    const struct share *share = &context->situation->share;
    if (share->shrink_reason != REASON_YIELD || share->shrink_to >= context->size)
        return false;
    int target = int_max(bounds_at_most(&context->bounds, share->shrink_to), context->bounds.floor);
    int sizes[MOST_GROUPS];
    spread(context->situation, &context->bounds, target, false, sizes, &decision->limit);
    return propose(context, REASON_YIELD, sizes, decision);
}
