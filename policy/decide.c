#include "policy/decide.h"

#include "base/number.h"
#include "policy/allocate/await_nodes.h"
#include "policy/floor.h"
#include "policy/forced.h"
#include "policy/loss.h"
#include "policy/migration/comeback.h"
#include "policy/migration/migration.h"
#include "policy/migration/place.h"
#include "policy/nodes/spot_growth.h"
#include "policy/nodes/whole_nodes.h"
#include "policy/restart.h"
#include "policy/rules.h"
#include "policy/spread.h"

void policy_own_facts(const struct situation *situation, const struct job_state *state, msec now,
                      struct facts *facts)
{
    struct headcount count = situation_count(situation);
    int size = situation_size(situation);
    facts->of[FACT_JOB_SIZE] = fact_known(size, 0);
    facts->of[FACT_JOB_PENDING] = fact_known(size - count.running, 0);
    if (situation->size_is_floor) {
        if (situation->barred == REASON_CLUSTER_UNKNOWN)
            facts->of[FACT_JOB_PENDING] = fact_unknown("its workers cannot be listed");
        return;
    }
    facts->of[FACT_JOB_INITIAL] = fact_known(state->initial, 0);
    facts->of[FACT_JOB_AGE] =
        fact_known((double)time_latest(now - situation->created, 0) / SECOND, 0);
    facts->of[FACT_PREEMPT_NOTICES] = fact_known(count.doomed, 0);
    facts->of[FACT_PREEMPT_RISK] = fact_known(count.at_risk, 0);
}

bool decision_answers_notice(const struct decision *decision)
{
    return decision->trigger == REASON_RECLAIM || decision->trigger == REASON_RECLAIM_REPLACE ||
           decision->trigger == REASON_MIGRATE;
}

bool decision_counts_for_brake(const struct decision *decision)
{
    return decision->voluntary && decision->target < decision->size + decision->by_restart;
}

static void look_again(struct decision *decision, msec moment, msec now)
{
    if (moment > now)
        decision->next_look = time_earliest(decision->next_look, moment);
}

static void keep_size(const struct decision_context *context, struct decision *decision)
{
    decision->target = context->size;
    for (int i = 0; i < context->situation->group_count; i++)
        decision->sizes[i] = context->situation->groups[i].size;
}

static bool removes_running_worker(const struct situation *situation, const int *sizes)
{
    for (int i = 0; i < situation->group_count; i++)
        if (sizes[i] < situation->groups[i].count.least_keeping_running)
            return true;
    return false;
}

/* Cutting off the ranks that are last to finish would lose their work, or complete the job. */
static bool has_finished_rank(const struct situation *situation)
{
    for (int i = 0; i < situation->group_count; i++)
        if (situation->groups[i].removal == REMOVAL_HIGHEST_INDEX &&
            situation->groups[i].count.succeeded)
            return true;
    return false;
}

static bool can_pay_for_restart(const struct decision_context *context)
{
    int allowed = context->situation->restarts_allowed;
    return allowed < 0 ||
           allowed - context->state->restarts_spent > context->policy->restart_reserve;
}

static bool goes_by_restart(const struct decision_context *context, const struct decision *decision)
{
    /* A policy that migrates shrinks for a notice only where it has ruled out a restart. */
    if (decision->trigger == REASON_RECLAIM &&
        context->policy->on_preemption == ON_PREEMPTION_MIGRATE)
        return decision->by_restart;
    return decision->by_restart || restart_is_chosen(context->policy, context->situation,
                                                     decision->trigger, decision->sizes);
}

/* The first rule before the winner that would overrule a move to `wish`, were it active. */
static int find_blocker(const struct decision_context *context, const struct rule_result *result,
                        int wish)
{
    int end = result->winner < 0 ? (int)context->policy->rules.count : result->winner;
    for (int i = 0; i < end; i++) {
        if (result->status[i] != RULE_UNKNOWN && result->status[i] != RULE_COUNTING)
            continue;
        const struct rule *rule = policy_rule(context->policy, (size_t)i);
        if (rule->scale->kind == SCALE_NONE)
            continue;
        int asked = rule_asks(rule, context->situation, &context->bounds, context->state->initial);
        int other = rule_reaches(&context->bounds, context->size, asked, rule_is_relative(rule));
        bool agrees = wish > context->size ? other >= wish : wish < context->size && other <= wish;
        if (!agrees)
            return i;
    }
    return -1;
}

static enum reason blocked_by(const struct decision_context *context,
                              const struct rule_result *result, int rule, struct decision *decision)
{
    msec since = context->state->rules[rule].true_since;
    decision->blocker = rule;
    if (result->status[rule] == RULE_UNKNOWN)
        return REASON_FACT_UNKNOWN;
    decision->until = since ? since + policy_rule(context->policy, (size_t)rule)->hold_for : 0;
    return REASON_RULE_COUNTING;
}

static enum reason why_clamped(const struct bounds *bounds, int asked, int reached)
{
    if (asked == reached)
        return REASON_NONE;
    return asked < bounds->floor ? bounds->floor_reason
           : asked > bounds->cap ? bounds->cap_reason
                                 : REASON_ALLOWED_SIZES;
}

/* Steps 3 and 4: what the rules wish for. Gives the reason if that is nothing. */
static enum reason hear_rules(const struct decision_context *context,
                              const struct rule_result *result, struct decision *decision)
{
    const struct situation *situation = context->situation;
    const struct rule *rule =
        result->winner < 0 ? NULL : policy_rule(context->policy, (size_t)result->winner);
    bool plans = rule && rule->scale->kind == SCALE_PLAN;
    if (rule)
        decision->asked = rule_asks(rule, situation, &context->bounds, context->state->initial);
    else if (context->state->owed > context->size)
        decision->asked = context->state->owed;
    else if (result->blocker >= 0)
        return blocked_by(context, result, result->blocker, decision);
    else
        return REASON_NO_RULE;
    if (rule && rule->scale->kind == SCALE_HOLD)
        return REASON_RULE_HOLD;
    if (plans && !situation->plan.known)
        return REASON_FACT_UNKNOWN;
    if (rule && rule->scale->kind == SCALE_EFFICIENT && !situation->efficient_size) {
        /* A rule that cannot choose yet must not call off a comeback. */
        decision->asked = int_max(context->size, context->state->migration.comeback);
        return REASON_FACT_UNKNOWN;
    }

    int wish = rule_reaches(&context->bounds, context->size, decision->asked,
                            rule && rule_is_relative(rule));
    decision->limit = why_clamped(&context->bounds, decision->asked, wish);
    wish = forced_within_queue(context, &context->bounds, wish, &decision->limit);
    bool planned = plans && forced_take_plan(context, decision);
    if (wish == context->size && !planned)
        return decision->limit ? decision->limit : REASON_AT_TARGET;

    decision->trigger = plans ? REASON_PLAN : rule ? REASON_RULE : REASON_ROOM_RETURNED;
    int blocker = find_blocker(context, result, wish);
    if (blocker >= 0) {
        decision->wish = context->size;
        decision->target = wish;
        return blocked_by(context, result, blocker, decision);
    }
    decision->wish = wish;
    if (!planned)
        decision->target =
            spread(situation, &context->bounds, wish, false, decision->sizes, &decision->limit);
    return planned || decision->target != context->size ? REASON_NONE : decision->limit;
}

/* The rest of step 4: the job's share of room and budget, and steps that its gang can take. */
static enum reason apply_share(const struct decision_context *context, enum reason reason,
                               struct decision *decision)
{
    const struct situation *situation = context->situation;
    const struct share *share = &situation->share;
    int size = context->size, target = reason ? size : decision->target;

    if (share->shrink_reason && share->shrink_to < int_min(size, target) &&
        reason != REASON_RULE_HOLD && size > context->bounds.floor) {
        target = int_max(bounds_at_most(&context->bounds, share->shrink_to), context->bounds.floor);
        decision->trigger = share->shrink_reason;
        decision->limit = REASON_NONE;
        decision->until = 0;
    } else if (target > size && share->growth_limit && share->ceiling < target &&
               !(decision->trigger == REASON_PLAN && forced_plan_brings_room(situation))) {
        target = int_max(bounds_at_most(&context->bounds, share->ceiling), size);
        decision->limit = share->growth_limit;
    } else {
        return reason;
    }
    decision->target =
        spread(situation, &context->bounds, target, false, decision->sizes, &decision->limit);
    return decision->target == size ? decision->limit : REASON_NONE;
}

/* What forbids the proposed change whatever its trigger, a reclaim excepted. */
static enum reason find_danger(const struct decision_context *context,
                               const struct decision *decision)
{
    const struct situation *situation = context->situation;
    int growth = decision->target - context->size;
    bool removes = removes_running_worker(situation, decision->sizes);
    for (int i = 0; i < situation->group_count; i++)
        if (situation->groups[i].closed && decision->sizes[i] > situation->groups[i].size)
            return situation->groups[i].closed;
    if ((growth > 0 && context->count.succeeded) || (removes && has_finished_rank(situation)))
        return REASON_FINISHING;
    if (growth > 0 && growth < situation->gang_least_growth)
        return REASON_GANG;
    /* A job that is stopped altogether starts again with a fresh launcher. */
    if (removes && decision->target > 0 && !can_pay_for_restart(context) &&
        !goes_by_restart(context, decision))
        return REASON_RESTART_BUDGET;
    /* New workers restart the others too, so growth endangers a checkpoint like a shrink. */
    if ((removes || growth >= 0 || decision->voluntary) && situation->checkpointing)
        return REASON_CHECKPOINTING;
    return REASON_NONE;
}

static enum reason find_objection(const struct decision_context *context,
                                  const struct decision *decision)
{
    const struct situation *situation = context->situation;
    bool growing = decision->target > context->size;
    msec deadline = job_state_missing_at(context->state, context->policy, situation);
    if (situation->not_recovered)
        return REASON_NOT_RECOVERED;
    if (growing && situation->stalled)
        return REASON_STALLED;
    if (growing && context->count.doomed)
        return REASON_RECLAIM_RISK;
    if (growing && deadline && context->now >= deadline && decision->trigger != REASON_PLAN)
        return REASON_WORKERS_PENDING;
    return find_danger(context, decision);
}

/* Step 5. Of several waits, the one that ends last is named, so that `until` can be trusted. */
static enum reason find_wait(const struct decision_context *context, struct decision *decision)
{
    const struct policy *policy = context->policy;
    const struct situation *situation = context->situation;
    const struct job_state *state = context->state;
    bool growing = decision->target > context->size, shrinking = decision->target < context->size;
    msec interval = shrinking ? policy->scale_in_interval : policy->scale_out_interval;
    msec oldest = policy->max_changes_per_day ? state->changes[policy->max_changes_per_day - 1] : 0;
    bool backs_off = decision->trigger != REASON_PLAN || state->grew_idle;
    /* A comeback that is not whole waits, as the other nodes may be close behind. */
    bool returns = decision->trigger == REASON_COMEBACK;
    bool warms_up = context->size && !(returns && decision->target == decision->wish);
    const struct {
        enum reason reason;
        msec until;
    } waits[] = {
        {REASON_INTERVAL, state->last_change && !returns ? state->last_change + interval : 0},
        {REASON_WARMUP, warms_up ? job_state_warm_at(state, policy, situation) : 0},
        {REASON_DAILY_LIMIT, oldest ? oldest + DAY : 0},
        {REASON_BACKOFF, growing && backs_off ? state->backoff_until : 0},
        {REASON_FLEET_BRAKE, shrinking && situation->braked ? situation->braked_until : 0},
        {REASON_FROZEN, situation->frozen ? situation->frozen_until : 0},
    };
    enum reason reason = REASON_NONE;
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        if (waits[i].until > time_latest(context->now, decision->until)) {
            reason = waits[i].reason;
            decision->until = waits[i].until;
        }
    }
    if (situation->frozen && !situation->frozen_until) {
        decision->until = 0;
        return REASON_FROZEN;
    }
    if (state->rollout.since && (!reason || reason == REASON_WARMUP)) {
        decision->until = state->rollout.since + policy->pending_timeout;
        return REASON_IN_FLIGHT;
    }
    return reason;
}

static enum reason find_obstacle(const struct decision_context *context, struct decision *decision)
{
    enum reason reason = find_objection(context, decision);
    return reason ? reason : find_wait(context, decision);
}

/* Room is asked for only while nothing but the room, or a short wait, stands in the way. */
static enum reason come_back(const struct decision_context *context, struct decision *decision)
{
    enum reason reason = comeback_propose(context, decision);
    if (!reason && context->situation->share.growth_limit == REASON_BUDGET)
        reason = apply_share(context, reason, decision);
    if (!reason)
        reason = context->situation->paused_out ? REASON_PAUSED : find_obstacle(context, decision);
    if (reason && reason != REASON_IN_FLIGHT && reason != REASON_CHECKPOINTING &&
        reason != REASON_WARMUP)
        return reason;
    decision->until = 0;
    reason = comeback_fit(context, decision);
    if (!reason)
        reason = apply_share(context, reason, decision);
    return reason ? reason : find_obstacle(context, decision);
}

static enum reason decide_voluntarily(const struct decision_context *context,
                                      const struct rule_result *result, struct decision *decision)
{
    decision->voluntary = true;
    enum reason reason = hear_rules(context, result, decision);
    reason = apply_share(context, reason ? reason : whole_nodes_fit(context, decision), decision);
    if (!reason) {
        reason = find_obstacle(context, decision);
    } else if (reason == REASON_NO_NODE_FREED && find_obstacle(context, decision)) {
        /* Its neighbours must not count on a shrink that could not follow theirs. */
        look_again(decision, decision->until, context->now);
        decision->until = decision->spare = 0;
    }
    if (reason && comeback_is_due(context, decision)) {
        look_again(decision, decision->until, context->now);
        keep_size(context, decision);
        reason = come_back(context, decision);
    }
    if (!reason) {
        decision->action = ACTION_RESIZE;
    } else if (!decision->trigger && context->state->rollout.since) {
        reason = REASON_IN_FLIGHT;
        decision->until = context->state->rollout.since + context->policy->pending_timeout;
    }
    return reason ? reason : decision->trigger;
}

/* NONE if there is none, or nothing can be done about it. */
static enum reason answer_notice(const struct decision_context *context, struct decision *decision)
{
    if (context->policy->on_preemption == ON_PREEMPTION_MIGRATE)
        return migration_answer_loss(context, decision);
    if (context->policy->on_preemption == ON_PREEMPTION_SCALE_IN &&
        forced_by_reclaim(context, decision)) {
        decision->action = ACTION_RESIZE;
    } else if (context->count.doomed && !context->count.host_doomed &&
               context->policy->on_preemption == ON_PREEMPTION_REPLACE &&
               context->situation->can_replace) {
        decision->action = ACTION_REPLACE;
        decision->trigger = REASON_RECLAIM_REPLACE;
    }
    return decision->trigger;
}

/* A doomed worker goes in any case, so what its owner has yet to fix does not stand in the way. */
static enum reason answer_notice_despite(const struct decision_context *context, enum reason bar,
                                         struct decision *decision)
{
    const struct job_state *state = context->state;
    if ((bar != REASON_REVERTED && !context->situation->bad_limit) || context->situation->paused ||
        context->bounds.conflict || (!context->count.doomed && !state->migration.broken_at))
        return REASON_NONE;
    /* A writer that undoes each shrink at once is not raced. */
    int excess = int_min(state->reverts - REVERTS_TOLERATED, 5);
    msec allowed = excess > 0 ? state->last_change + (SECOND << excess) : 0;
    look_again(decision, allowed, context->now);
    return context->now >= allowed ? answer_notice(context, decision) : REASON_NONE;
}

static enum reason unanswered(const struct decision_context *context)
{
    return context->count.host_doomed ? REASON_RENDEZVOUS_HOST : REASON_RECLAIM_NO_SHRINK;
}

/* Of all that rules can ask for, only a plan's move leaves the size alone. */
static enum reason decide_for_fixed_size(const struct decision_context *context,
                                         const struct rule_result *result,
                                         struct decision *decision)
{
    bool plans = result->winner >= 0 &&
                 policy_rule(context->policy, (size_t)result->winner)->scale->kind == SCALE_PLAN;
    enum reason reason;
    if (forced_by_plan(context, decision)) {
        reason = find_danger(context, decision);
        decision->action = reason ? ACTION_NONE : ACTION_RESIZE;
        reason = reason ? reason : decision->trigger;
    } else if (context->count.doomed) {
        return unanswered(context);
    } else {
        reason = migration_answer_risk(context, decision);
        if (!reason)
            reason = plans ? decide_voluntarily(context, result, decision) : REASON_FIXED_SIZE;
    }
    decision->by_restart = decision->action;
    return reason;
}

/* Step 6, and then the rules. */
static enum reason decide(const struct decision_context *context, const struct rule_result *result,
                          struct decision *decision)
{
    enum reason answer = answer_notice(context, decision);
    if (!answer)
        answer = migration_stop_waiting(context, decision);
    if (answer)
        return answer;
    if (context->situation->restart.fixed)
        return decide_for_fixed_size(context, result, decision);
    if (forced_by_plan(context, decision) || forced_by_bounds(context, decision) ||
        forced_by_absent_workers(context, decision) || forced_by_yield(context, decision) ||
        spot_growth_withdraw(context, decision)) {
        bool stuck = decision->target == context->size && decision->limit;
        enum reason reason = stuck ? decision->limit : find_danger(context, decision);
        decision->action = reason ? ACTION_NONE : ACTION_RESIZE;
        return reason ? reason : decision->trigger;
    }
    answer = migration_answer_risk(context, decision);
    if (answer)
        return answer;
    enum reason reason = decide_voluntarily(context, result, decision);
    if (!context->count.doomed || decision->action)
        return reason;
    look_again(decision, decision->until, context->now);
    decision->until = 0;
    return unanswered(context);
}

static enum reason find_bar(const struct decision_context *context)
{
    if (context->situation->barred)
        return context->situation->barred;
    if (context->situation->paused)
        return REASON_PAUSED;
    if (context->bounds.conflict)
        return REASON_BOUNDS_CONFLICT;
    return context->state->reverts >= REVERTS_TOLERATED ? REASON_REVERTED : REASON_NONE;
}

static void respect_direction(const struct situation *situation, struct decision *decision)
{
    if ((situation->paused_in && decision->target < decision->size) ||
        (situation->paused_out && decision->target > decision->size)) {
        decision->action = ACTION_NONE;
        decision->reason = REASON_PAUSED;
    }
}

static void await_clearance(const struct situation *situation, struct decision *decision)
{
    const struct share *share = &situation->share;
    if (reason_is_planned(decision->trigger) && forced_plan_brings_room(situation))
        return;
    if (decision->action == ACTION_RESIZE && decision->target > decision->size && share->rationed &&
        decision->trigger != REASON_MIGRATE && share->cleared_wish != decision->wish) {
        decision->action = ACTION_NONE;
        decision->reason = REASON_ALLOCATING;
    }
}

/* The planner's move has been judged as a stop, the part of it that can do harm. */
static void complete_move(const struct situation *situation, struct decision *decision)
{
    if (!decision->action || !reason_is_planned(decision->trigger) || !situation->plan.by_stop ||
        decision->target)
        return;
    for (int i = 0; i < situation->group_count; i++)
        decision->target += decision->sizes[i] = situation->plan.sizes[i];
    decision->asked = decision->wish = decision->target;
    decision->by_restart = true;
}

static void consider_place(const struct decision_context *context, enum reason bar,
                           struct job_state *state, struct decision *decision)
{
    decision->place = place_choose(context->policy, context->situation, decision->rule_status,
                                   state, context->now);
    if (bar || decision->place.to == context->situation->place.at) {
        state->place.holding_since = 0;
        return;
    }
    struct decision restart = {.trigger = REASON_PLACE, .voluntary = true, .by_restart = true};
    keep_size(context, &restart);
    enum reason reason = find_obstacle(context, &restart);
    place_answer(context, (struct place_wait){reason, restart.until}, state, decision);
}

void policy_decide(const struct policy *policy, const struct situation *situation,
                   const struct facts *facts, struct job_state *state, msec now,
                   struct decision *decision)
{
    if (situation->size_is_floor) {
        floor_decide(policy, situation, facts, state, now, decision);
        return;
    }
    struct decision_context context;
    context.policy = policy;
    context.situation = situation;
    context.facts = facts;
    context.state = state;
    context.count = situation_count(situation);
    context.size = situation_size(situation);
    context.now = now;
    bounds_of(policy, situation, &context.bounds);

    loss_charge(state, situation);
    migration_follow(state, policy, situation, now);
    struct rule_result result;
    rules_advance(policy, facts, context.size > 0, state, now, &result);
    *decision = (struct decision){
        .rule = result.winner,
        .blocker = -1,
        .size = context.size,
        .asked = context.size,
        .wish = context.size,
        .floor = context.bounds.floor,
        .cap = context.bounds.cap,
        .next_look = result.next_look,
    };
    for (size_t i = 0; i < policy->rules.count; i++)
        decision->rule_status[i] = (unsigned char)result.status[i];
    keep_size(&context, decision);

    enum reason bar = find_bar(&context);
    bool shrinks_freely = can_pay_for_restart(&context) ||
                          (restart_is_wanted(policy, situation) && restart_is_possible(situation));
    decision->pinned = bar || situation->paused_in || situation->checkpointing || !shrinks_freely ||
                       has_finished_rank(situation);
    decision->reason =
        bar ? answer_notice_despite(&context, bar, decision) : decide(&context, &result, decision);
    if (!decision->reason && (bar != REASON_SUSPENDED || !forced_by_queue(&context, decision)))
        decision->reason = bar;
    respect_direction(situation, decision);
    await_clearance(situation, decision);
    await_nodes(&context, state, decision);
    if (decision->reason == REASON_PAUSED)
        decision->until = situation->paused_until;
    complete_move(situation, decision);
    decision->by_restart = decision->action == ACTION_RESIZE && goes_by_restart(&context, decision);
    decision->restarts = decision->action == ACTION_RESIZE && decision->trigger != REASON_RECLAIM &&
                         !decision->by_restart &&
                         removes_running_worker(situation, decision->sizes);
    for (int i = 0; i < situation->group_count; i++)
        decision->grown |= (decision->sizes[i] > situation->groups[i].size) << i;

    state->spare = decision->reason == REASON_NO_NODE_FREED ? decision->spare : 0;
    comeback_review(state, policy, decision);
    consider_place(&context, bar, state, decision);
    spot_growth_note(&context, decision);

    look_again(decision, decision->until, now);
    look_again(decision, forced_next_withdrawal(&context), now);
    look_again(decision, job_state_missing_at(state, policy, situation), now);
    look_again(decision, job_state_warm_at(state, policy, situation), now);
    if (state->rollout.since)
        look_again(decision, state->rollout.since + policy->pending_timeout, now);
}
