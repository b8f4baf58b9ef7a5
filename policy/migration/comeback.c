#include "policy/migration/comeback.h"

#include "base/number.h"
#include "policy/migration/migration.h"
#include "policy/rules.h"
#include "policy/spread.h"

#include <math.h>

static const struct rule *winner_of(const struct policy *policy, const struct decision *decision)
{
    return decision->rule < 0 ? NULL : policy_rule(policy, (size_t)decision->rule);
}

bool comeback_is_due(const struct decision_context *context, const struct decision *decision)
{
    const struct rule *rule = winner_of(context->policy, decision);
    if (context->state->migration.comeback <= context->size || decision->target < context->size ||
        context->count.doomed)
        return false;
    return !rule || (rule->scale->kind != SCALE_PLAN && decision->asked > context->size);
}

/* The restart stops all its workers, and the new ones work until the next reclaim, or the end. */
static bool pays(const struct decision_context *context, int target, struct decision *decision)
{
    const struct fact *rate = &context->facts->of[FACT_PREEMPT_RATE];
    const struct comeback_terms *terms = &context->situation->comeback;
    double gain = (target - context->size) * (1 - terms->wasted_percent / 100.0);
    double cost = (double)restart_cost_expected(context->policy, context->situation);
    double horizon = (double)LONGEST_DURATION;
    /* On on-demand, the rate is that of the pools that it left. */
    if (rate->known && rate->value > 0 && context->situation->place.at != PLACE_ON_DEMAND)
        horizon = fmin(horizon, (double)HOUR / (rate->value * target));
    if (terms->minutes_left)
        horizon = fmin(horizon, (double)(terms->minutes_left * MINUTE));
    if (gain * horizon > (context->size + gain) * cost)
        return true;
    decision->migration.horizon = (msec)horizon;
    return false;
}

static enum reason propose(const struct decision_context *context, int target,
                           struct decision *decision)
{
    int sizes[MOST_GROUPS];
    int total =
        spread(context->situation, &context->bounds, target, false, sizes, &decision->limit);
    if (total == context->size)
        return decision->limit;
    decision->target = total;
    for (int i = 0; i < context->situation->group_count; i++)
        decision->sizes[i] = sizes[i];
    return pays(context, total, decision) ? REASON_NONE : REASON_RESTART_COST;
}

/* Readings of the workers are lacking after every restart, and set no ceiling. */
static bool lacks_only_usage(const struct decision_context *context, const struct rule *rule)
{
    unsigned read = expr_facts(rule->when) | expr_facts(rule->until), unknown = 0;
    for (int id = 0; id < FACT_COUNT; id++)
        unknown |= context->facts->of[id].known ? 0 : read & FACT_BIT(id);
    return unknown && !(unknown & ~FACTS_OF_WORKERS);
}

/* The first rule that is counting or unknown, and would take the workers away again; else -1. */
static int find_blocker(const struct decision_context *context, const struct decision *decision,
                        int target)
{
    int end = decision->rule < 0 ? (int)context->policy->rules.count : decision->rule;
    for (int i = 0; i < end; i++) {
        const struct rule *rule = policy_rule(context->policy, (size_t)i);
        bool is_open =
            decision->rule_status[i] == RULE_COUNTING ||
            (decision->rule_status[i] == RULE_UNKNOWN && !lacks_only_usage(context, rule));
        if (!is_open || rule->scale->kind == SCALE_HOLD || rule->scale->kind == SCALE_NONE)
            continue;
        int asked = rule_asks(rule, context->situation, &context->bounds, context->state->initial);
        if (rule_is_relative(rule) ? asked < context->size : asked < target)
            return i;
    }
    return -1;
}

enum reason comeback_propose(const struct decision_context *context, struct decision *decision)
{
    const struct rule *rule = winner_of(context->policy, decision);
    int asked = context->state->migration.comeback;
    if (rule && !rule_is_relative(rule))
        asked = int_min(asked, decision->asked);
    int goal = int_max(bounds_at_most(&context->bounds, asked), context->size);
    decision->limit = goal == asked                 ? REASON_NONE
                      : asked > context->bounds.cap ? context->bounds.cap_reason
                                                    : REASON_ALLOWED_SIZES;
    goal = forced_within_queue(context, &context->bounds, goal, &decision->limit);
    decision->trigger = REASON_COMEBACK;
    decision->asked = decision->target = asked;
    decision->wish = context->size;
    decision->until = 0;
    enum reason reason = goal > context->size ? propose(context, goal, decision) : decision->limit;
    decision->blocker = reason ? -1 : find_blocker(context, decision, goal);
    if (decision->blocker >= 0)
        return decision->rule_status[decision->blocker] == RULE_UNKNOWN ? REASON_FACT_UNKNOWN
                                                                        : REASON_RULE_COUNTING;
    if (!reason)
        decision->wish = decision->target;
    return reason;
}

enum reason comeback_fit(const struct decision_context *context, struct decision *decision)
{
    const struct situation *situation = context->situation;
    msec period = context->policy->pending_timeout, since = context->state->last_change;
    struct room_request *request = &decision->wants_room;
    *request = (struct room_request){
        .why = REASON_COMEBACK,
        .until = context->now + period - time_latest(context->now - since, 0) % period,
    };
    decision->next_look = time_earliest(decision->next_look, request->until);
    int places = context->size;
    for (int i = 0; i < situation->group_count; i++) {
        const struct group_situation *group = &situation->groups[i];
        request->workers[i] = decision->sizes[i] - group->size;
        if (group->room_known && !group->closed && !group->at_risk)
            places += int_clamp(group->max - group->size, 0, group->room);
    }
    if (places >= decision->target)
        return REASON_NONE;
    decision->limit = REASON_NO_ROOM;
    int target = bounds_at_most(&context->bounds, places);
    return target > context->size ? propose(context, target, decision) : REASON_NO_ROOM;
}

void comeback_review(struct job_state *state, const struct policy *policy,
                     const struct decision *decision)
{
    const struct rule *rule = winner_of(policy, decision);
    enum reason trigger = decision->trigger;
    bool is_loss = decision_answers_notice(decision) || trigger == REASON_PENDING_TIMEOUT ||
                   trigger == REASON_WORKER_LOST;
    bool shrinks = decision->action && decision->target < decision->size && !is_loss;
    bool is_ruled = rule && decision->voluntary && trigger != REASON_RISK_MIGRATE &&
                    rule->scale->kind != SCALE_HOLD && state->migration.comeback > decision->size &&
                    (rule->scale->kind == SCALE_PLAN || decision->asked <= decision->size);
    if (shrinks || is_ruled)
        state->migration.comeback = 0;
}
