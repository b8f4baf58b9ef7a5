#include "policy/allocate/await_nodes.h"

#include "base/number.h"
#include "policy/spread.h"

#include <string.h>

/* A comeback asks for its own room, and a plan that moves the job has counted it. */
static bool is_planned_growth(const struct situation *situation, const struct decision *decision)
{
    return decision->voluntary && decision->target > decision->size && !decision->wants_room.why &&
           decision->trigger != REASON_COMEBACK && !situation->plan.moves;
}

static bool is_sold_out(const struct situation *situation)
{
    for (int i = 0; i < situation->group_count; i++)
        if (situation->groups[i].places)
            return false;
    return situation->supply == SUPPLY_EXHAUSTED;
}

/* Cuts the growth to the largest allowed size that has its room. False if there is none. */
static bool take_what_fits(const struct decision_context *context, struct decision *decision)
{
    struct situation fitted = *context->situation;
    int most = 0, sizes[MOST_GROUPS];
    for (int i = 0; i < fitted.group_count; i++) {
        struct group_situation *group = &fitted.groups[i];
        group->max = int_min(decision->sizes[i], group->size + group->places);
        most += group->max;
    }
    enum reason limit;
    int target = spread(&fitted, &context->bounds, bounds_at_most(&context->bounds, most), false,
                        sizes, &limit);
    if (target - context->size < int_max(fitted.gang_least_growth, 1))
        return false;
    memcpy(decision->sizes, sizes, (size_t)fitted.group_count * sizeof *sizes);
    decision->target = target;
    decision->limit = REASON_NO_ROOM;
    return true;
}

void await_nodes(const struct decision_context *context, struct job_state *state,
                 struct decision *decision)
{
    const struct situation *situation = context->situation;
    enum reason reason = decision->reason;
    if (reason == REASON_CLUSTER_UNKNOWN || reason == REASON_STANDBY)
        return;
    /* These pass quickly, and the nodes that are on their way are not given up for them. */
    bool is_interrupted = state->awaits_nodes_since &&
                          (reason == REASON_ALLOCATING || reason == REASON_CHECKPOINTING);
    if (situation->supply == SUPPLY_UNASKED || !is_planned_growth(situation, decision) ||
        (!decision->action && !is_interrupted)) {
        state->awaits_nodes_since = 0;
        return;
    }

    msec since = state->awaits_nodes_since ? state->awaits_nodes_since : context->now;
    /* A declined request costs nothing, unless it takes up a budget, so it stands. */
    if (is_sold_out(situation) && !situation->share.rationed &&
        context->now >= since + context->policy->pending_timeout / 4)
        since = context->now;
    struct room_request request = {.why = decision->trigger,
                                   .until = since + context->policy->pending_timeout};
    bool has_all = true, has_some = false, is_late = context->now >= request.until;
    for (int i = 0; i < situation->group_count; i++) {
        request.workers[i] = int_max(decision->sizes[i] - situation->groups[i].size, 0);
        has_all &= situation->groups[i].places >= request.workers[i];
        has_some |= request.workers[i] && situation->groups[i].places;
    }
    /* Without an autoscaler, waiting for the rest would only keep the job from what there is. */
    bool goes = has_all || (has_some && situation->supply == SUPPLY_UNKNOWN);
    if (decision->action && (goes || ((is_late || situation->supply == SUPPLY_EXHAUSTED) &&
                                      take_what_fits(context, decision))))
        return;

    decision->action = ACTION_NONE;
    if (is_late) {
        state->awaits_nodes_since = 0;
        job_state_back_off(state, context->policy, context->now);
        decision->reason = REASON_BACKOFF;
        decision->until = state->backoff_until;
        return;
    }
    state->awaits_nodes_since = since;
    decision->wants_room = request;
    decision->reason = is_interrupted ? reason : REASON_AWAITING_NODES;
    decision->until = request.until;
}
