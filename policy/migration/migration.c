#include "policy/migration/migration.h"

#include "base/number.h"
#include "policy/loss.h"
#include "policy/restart.h"
#include "policy/spread.h"

#include <string.h>

/* How long a job that has lost a worker waits for the room to be counted. */
#define COUNTING_ROOM SECOND
/* By then the others have regrouped or failed, and a signal would save nothing more. */
#define REGROUPED MINUTE
#define USUAL_START MINUTE

msec migration_save_time(const struct policy *policy, const struct situation *situation)
{
    if (situation->save_time)
        return situation->save_time;
    return policy->has_save_time ? policy->save_time : situation->grace;
}

msec restart_cost_expected(const struct policy *policy, const struct situation *situation)
{
    return situation->restart_cost ? situation->restart_cost
                                   : migration_save_time(policy, situation) + USUAL_START;
}

enum migration_way migration_way(const struct policy *policy, const struct situation *situation)
{
    const struct restart_terms *terms = &situation->restart;
    enum resize_by resize_by = terms->has_own_way ? terms->own_way : policy->resize_by;
    bool is_written = terms->has_own_way || setting_is_given(policy, "resize_by");
    if (!restart_is_possible(situation) || !situation->counts_workers)
        return terms->refused ? WAY_STOP_REFUSED : WAY_CANNOT_STOP;
    /* Without its rendezvous host, or any worker of a fixed number, the whole job restarts anyway.
     */
    if (terms->fixed || situation_count(situation).host_doomed)
        return WAY_WHOLE;
    if (is_written && resize_by == RESIZE_BY_IN_PLACE)
        return WAY_TOLD_IN_PLACE;
    if (terms->copes && resize_by != RESIZE_BY_RESTART)
        return WAY_COPES;
    return situation->may_lose_nodes ? WAY_KEEPS_NODES : WAY_WHOLE;
}

bool migration_could_return(const struct situation *situation)
{
    return situation->came_back_to_doom || (situation->doom_is_open && !situation->can_close_nodes);
}

void migration_follow(struct job_state *state, const struct policy *policy,
                      const struct situation *situation, msec now)
{
    struct migration_state *own = &state->migration;
    struct headcount count = situation_count(situation);
    int size = situation_size(situation);
    bool whole = count.running + count.succeeded >= size;
    if (situation->barred == REASON_CLUSTER_UNKNOWN)
        return;
    if (situation->restart.stopped && !own->is_stopped)
        own->stopped_at = now;
    own->is_stopped = situation->restart.stopped;
    if (situation->barred == REASON_MALFORMED || own->is_stopped)
        return;
    if (policy->on_preemption != ON_PREEMPTION_MIGRATE || !situation->counts_workers) {
        own->comeback = 0;
        own->is_hit = false;
    } else if (count.doomed || (state->was_whole && !whole)) {
        own->comeback = int_max(own->comeback, size);
        own->is_hit = true;
    } else if (whole && size) {
        own->comeback = own->comeback > size ? own->comeback : 0;
        own->is_hit = false;
    }

    /* The pod may be gone before the room is counted, so its stop is remembered. */
    if (situation->broken_by && policy->on_preemption == ON_PREEMPTION_MIGRATE) {
        own->broken_at = time_earliest(own->broken_at, now);
        own->only_drained = situation->broken_by == REASON_NODE_REMOVAL;
    } else if (whole || now >= own->broken_at + REGROUPED) {
        own->broken_at = 0;
        own->only_drained = false;
    }
}

/* Its workers that would find their places free again after a stop. */
static int staying_in(const struct group_situation *group)
{
    return int_min(group->count.staying, group->size);
}

/* Workers that have a pod without a node are left out: that pod asks for one itself. */
static int movers_in(const struct group_situation *group)
{
    return int_max(group->size - staying_in(group) - group->count.unplaced, 0);
}

/* Cuts `sizes` to the largest allowed total, and gives that. If there is none, the job waits whole.
 */
static int settle(const struct decision_context *context, int *sizes)
{
    const struct situation *situation = context->situation;
    struct situation fitted = *situation;
    int total = 0;
    for (int i = 0; i < situation->group_count; i++) {
        struct group_situation *group = &fitted.groups[i];
        int fitting = sizes[i] - sizes[i] % int_max(group->step, 1);
        group->size = int_min(fitting < group->min ? group->size : fitting, group->max);
        /* After a restart any worker can go, and the doomed nodes are closed. */
        group->count.least_keeping_host = 0;
        group->closed = REASON_NONE;
        total += group->size;
    }
    int target = bounds_at_most(&context->bounds, total);
    if (target <= 0)
        target = bounds_at_most(&context->bounds, context->size);
    enum reason limit;
    total = spread(&fitted, &context->bounds, target, true, sizes, &limit);
    if (target > 0 && bounds_allow(&context->bounds, total) && total)
        return total;
    for (int i = 0; i < situation->group_count; i++)
        sizes[i] = situation->groups[i].size;
    return context->size;
}

/* Workers that it lost before come back with this restart, where that needs nobody's consent. */
static int owed_workers(const struct decision_context *context)
{
    const struct situation *situation = context->situation;
    if (situation->share.rationed || situation->paused_out || situation->frozen ||
        context->now < context->state->backoff_until)
        return 0;
    int most = int_min(context->state->migration.comeback, situation->queue_ceiling);
    return int_max(most - context->size, 0);
}

enum room_counted {
    ROOM_THERE,
    ROOM_COMING,
    ROOM_FOR_ALL,
};

static int fit(const struct decision_context *context, enum room_counted counted, int *sizes)
{
    const struct situation *situation = context->situation;
    int owed = owed_workers(context);
    for (int i = 0; i < situation->group_count; i++) {
        const struct group_situation *group = &situation->groups[i];
        int places = staying_in(group) + (group->room_known ? group->room : 0);
        int more = group->at_risk ? 0 : int_clamp(places - group->size, 0, owed);
        owed -= more;
        if (counted == ROOM_COMING)
            places += group->room_coming + group->count.unplaced * (group->room_coming > 0);
        /* Room that has not been counted is no reason to shrink. */
        if (counted == ROOM_FOR_ALL || !group->room_known)
            places = group->size;
        sizes[i] = int_min(places, group->size) + more;
    }
    return settle(context, sizes);
}

/* Whether a launcher that goes on with these many would train at a size that is not allowed. */
static bool would_train_amiss(const struct decision_context *context, int workers)
{
    return context->situation->regroups && workers >= context->bounds.floor &&
           !bounds_allow(&context->bounds, workers);
}

/* A late worker would make such a launcher restart by itself, which a comeback does more safely. */
static bool would_regroup(const struct decision_context *context, int workers)
{
    return context->situation->regroups && !context->situation->restart.copes &&
           workers >= int_max(context->bounds.floor, 1);
}

/* A node that is on its way is waited for, as a smaller start would only be followed by another. */
static void choose_start(const struct decision_context *context, struct decision *decision)
{
    const struct situation *situation = context->situation;
    const struct migration_state *own = &context->state->migration;
    int there = 0, larger[MOST_GROUPS];
    for (int i = 0; i < situation->group_count; i++)
        there += staying_in(&situation->groups[i]) + situation->groups[i].room;
    /* Whoever drains a node brings another. */
    bool keeps_size = situation->paused_in || (own->only_drained && !context->count.doomed);
    decision->target = fit(context, ROOM_THERE, decision->sizes);
    int total = fit(context,
                    keeps_size                      ? ROOM_FOR_ALL
                    : would_regroup(context, there) ? ROOM_THERE
                                                    : ROOM_COMING,
                    larger);
    if (total > decision->target && (situation->paused_in || !would_train_amiss(context, there))) {
        memcpy(decision->sizes, larger, (size_t)situation->group_count * sizeof *larger);
        decision->target = total;
    }
    decision->migration.waiting = int_max(decision->target - there, 0);
}

static enum reason restart(struct decision *decision, enum reason trigger)
{
    decision->action = ACTION_RESIZE;
    decision->by_restart = true;
    decision->asked = decision->wish = decision->target;
    return decision->trigger = trigger;
}

static enum reason take_lighter_way(const struct decision_context *context,
                                    struct decision *decision)
{
    const struct situation *situation = context->situation;
    bool has_place = decision->migration.cue == CUE_ROOM;
    for (int i = 0; i < situation->group_count; i++)
        has_place |= situation->groups[i].count.doomed && situation->groups[i].room_coming;
    if (!(has_place && situation->can_replace) && !situation->paused_in &&
        forced_by_reclaim(context, decision)) {
        decision->action = ACTION_RESIZE;
        return decision->trigger;
    }
    /* Even without a place to go to, a worker that is told to stop has time to save. */
    if (situation->can_replace) {
        decision->action = ACTION_REPLACE;
        return decision->trigger = REASON_RECLAIM_REPLACE;
    }
    return REASON_NONE;
}

static bool is_counted(const struct situation *situation)
{
    for (int i = 0; i < situation->group_count; i++)
        if (!situation->groups[i].room_known &&
            staying_in(&situation->groups[i]) < situation->groups[i].size)
            return false;
    return true;
}

/* Sets the cue, or else when the last moment comes. */
static void find_cue(const struct decision_context *context, bool is_broken,
                     struct decision *decision)
{
    const struct situation *situation = context->situation;
    const struct job_state *state = context->state;
    struct migration_plan *plan = &decision->migration;
    msec now = context->now;
    msec last =
        situation->deadline - migration_save_time(context->policy, situation) - MIGRATION_MARGIN;
    if (is_broken || !situation->deadline || now >= last) {
        msec since = is_broken ? state->migration.broken_at : state->loss_latest;
        decision->until = is_counted(situation) ? 0 : since + COUNTING_ROOM;
        if (now >= decision->until)
            plan->cue = is_broken ? CUE_WORKER_STOPPED : CUE_LAST_MOMENT;
        return;
    }
    /* Notices come in bursts, and the job loses nothing by training on until one has ended. */
    msec settled = state->loss_latest + LOSS_GAP;
    bool can_go = !plan->lacking && !situation->checkpointing &&
                  !migration_could_return(situation) &&
                  (plan->way == WAY_WHOLE || situation->can_replace);
    if (can_go && now >= settled)
        plan->cue = CUE_ROOM;
    else
        decision->until = can_go ? time_earliest(settled, last) : last;
}

static void ask_for_room(const struct decision_context *context, struct decision *decision)
{
    const struct situation *situation = context->situation;
    struct room_request *request = &decision->wants_room;
    *request = (struct room_request){
        .why = REASON_MIGRATE,
        .until = time_latest(situation->deadline, context->now + COUNTING_ROOM),
    };
    for (int i = 0; i < situation->group_count; i++) {
        const struct group_situation *group = &situation->groups[i];
        request->workers[i] =
            decision->migration.way == WAY_WHOLE ? movers_in(group) : group->count.doomed;
        decision->migration.lacking +=
            int_max(request->workers[i] - (group->room_known ? group->room : 0), 0);
    }
}

/* Its last move put it back on these nodes, and so would another. */
static bool has_tried(const struct decision_context *context)
{
    const struct situation *situation = context->situation;
    return situation->came_back_to_doom &&
           context->state->migration.moved_at + MIGRATION_MARGIN +
                   migration_save_time(context->policy, situation) >=
               situation->deadline;
}

enum reason migration_answer_loss(const struct decision_context *context, struct decision *decision)
{
    const struct situation *situation = context->situation;
    const struct migration_state *own = &context->state->migration;
    struct migration_plan *plan = &decision->migration;
    if (context->policy->on_preemption != ON_PREEMPTION_MIGRATE ||
        (!context->count.doomed && !own->broken_at))
        return REASON_NONE;
    plan->way = migration_way(context->policy, situation);
    /* A drain leaves the other workers in peace to finish their checkpoint. */
    bool is_broken = own->broken_at && context->now < own->broken_at + REGROUPED &&
                     plan->way == WAY_WHOLE && context->count.running &&
                     !(own->only_drained && situation->checkpointing);
    if (context->count.succeeded ||
        (!is_broken && (!context->count.doomed || has_tried(context))) ||
        (plan->way != WAY_WHOLE && context->count.host_doomed))
        return REASON_NONE;

    ask_for_room(context, decision);
    find_cue(context, is_broken, decision);
    if (!plan->cue)
        return REASON_AWAITING_ROOM;
    decision->until = 0;
    enum reason reason = plan->way == WAY_WHOLE ? REASON_NONE : take_lighter_way(context, decision);
    /* The chance of losing some nodes is better than the certain loss of work that is not saved. */
    if (reason || (plan->way != WAY_WHOLE && plan->way != WAY_KEEPS_NODES))
        return reason;
    plan->way = WAY_WHOLE;
    choose_start(context, decision);
    return restart(decision, REASON_MIGRATE);
}

enum reason migration_stop_waiting(const struct decision_context *context,
                                   struct decision *decision)
{
    const struct situation *situation = context->situation;
    const struct headcount *count = &context->count;
    if (!context->state->migration.is_hit || !count->unplaced || count->doomed ||
        count->succeeded || count->staying < int_max(context->bounds.floor, 1) ||
        situation->checkpointing || migration_way(context->policy, situation) != WAY_WHOLE ||
        (situation->regroups && !count->host_unplaced &&
         bounds_allow(&context->bounds, context->size - count->unplaced)))
        return REASON_NONE;
    /* To wait as long as a restart takes is never more than twice as bad as to know the future. */
    msec due = time_latest(count->unplaced_since, context->state->last_change) +
               time_earliest(restart_cost_expected(context->policy, situation),
                             context->policy->pending_timeout);
    if (context->now < due) {
        decision->next_look = time_earliest(decision->next_look, due);
        return REASON_NONE;
    }
    int sizes[MOST_GROUPS];
    for (int i = 0; i < situation->group_count; i++)
        sizes[i] = staying_in(&situation->groups[i]);
    int total = settle(context, sizes);
    if (total >= context->size)
        return REASON_NONE;
    memcpy(decision->sizes, sizes, (size_t)situation->group_count * sizeof *sizes);
    decision->target = total;
    decision->migration.cue = CUE_NO_NODE_CAME;
    return restart(decision, REASON_PENDING_TIMEOUT);
}

enum reason migration_answer_risk(const struct decision_context *context, struct decision *decision)
{
    const struct situation *situation = context->situation;
    const struct job_state *state = context->state;
    msec last = state->migration.risk_moved_at;
    if (context->policy->on_risk != ON_RISK_MIGRATE || !context->count.flagged ||
        context->count.running < context->size || context->count.doomed || state->rollout.since ||
        situation->frozen || !situation->can_close_nodes ||
        migration_way(context->policy, situation) != WAY_WHOLE)
        return REASON_NONE;
    if (last && context->now < last + situation->risk_lasts) {
        decision->next_look = time_earliest(decision->next_look, last + situation->risk_lasts);
        return REASON_NONE;
    }
    struct room_request request = {.why = REASON_RISK_MIGRATE, .until = situation->risk_until};
    for (int i = 0; i < situation->group_count; i++) {
        const struct group_situation *group = &situation->groups[i];
        int room = group->room_known ? int_max(group->room - group->room_at_risk, 0) : 0;
        request.workers[i] = movers_in(group) + group->count.flagged_staying;
        decision->migration.lacking += int_max(request.workers[i] - room, 0);
    }
    decision->wants_room = request;
    if (decision->migration.lacking || situation->checkpointing)
        return REASON_NONE;
    decision->voluntary = true;
    decision->migration.cue = CUE_ROOM;
    /* One hint can flag the pool of every job. */
    if (situation->braked) {
        decision->trigger = REASON_RISK_MIGRATE;
        decision->until = situation->braked_until;
        return REASON_FLEET_BRAKE;
    }
    return restart(decision, REASON_RISK_MIGRATE);
}
