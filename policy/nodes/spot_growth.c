#include "policy/nodes/spot_growth.h"

#include "base/number.h"
#include "policy/restart.h"

static struct fact on_demand_price(struct fact price, struct fact ratio)
{
    return price.known && ratio.known ? fact_known(price.value / ratio.value, 0) : ratio;
}

static bool is_meant_for_spot(const struct decision_context *context,
                              const struct decision *decision)
{
    if (decision->trigger != REASON_RULE || decision->target <= context->size ||
        !context->situation->has_spot_price)
        return false;
    const struct rule *rule = policy_rule(context->policy, (size_t)decision->rule);
    struct facts dear = *context->facts;
    struct fact *of = dear.of, ratio = of[FACT_OFFER_RATIO];
    of[FACT_PRICE_NODE] = of[FACT_OFFER_NODE] = on_demand_price(of[FACT_OFFER_NODE], ratio);
    of[FACT_PRICE_GPU] = of[FACT_OFFER_GPU] = on_demand_price(of[FACT_OFFER_GPU], ratio);
    of[FACT_PRICE_RATIO] = of[FACT_OFFER_RATIO] = of[FACT_JOB_PRICE_RATIO] = fact_known(1, 0);
    /* Within its hysteresis `when` is false already, and only `until` tells. */
    if (rule->when && expr_test(rule->when, context->facts) == TRUTH_TRUE)
        return expr_test(rule->when, &dear) != TRUTH_TRUE;
    return rule->until && expr_test(rule->until, &dear) != TRUTH_FALSE;
}

void spot_growth_note(const struct decision_context *context, struct decision *decision)
{
    decision->spot = (struct spot_growth){.is_meant = is_meant_for_spot(context, decision)};
    for (int i = 0; decision->spot.is_meant && i < context->situation->group_count; i++) {
        const struct group_situation *group = &context->situation->groups[i];
        const struct spot_growth *earlier = &context->state->spot;
        decision->spot.from[i] =
            earlier->is_meant ? int_min(earlier->from[i], group->size) : group->size;
        decision->spot.on_demand[i] = group->count.on_demand;
    }
}

bool spot_growth_is_replaced(const struct situation *situation, const struct job_state *state,
                             const struct decision *decision)
{
    const struct room_request *request = &decision->wants_room;
    if (!state->spot.is_meant || !situation->has_spot_price ||
        (request->why != REASON_MIGRATE && request->why != REASON_COMEBACK))
        return false;
    for (int i = 0; i < situation->group_count; i++) {
        int leaving = request->why == REASON_MIGRATE ? request->workers[i] : 0;
        if (situation->groups[i].size - leaving < state->spot.from[i])
            return false;
    }
    return true;
}

void spot_growth_changed(struct job_state *state, const struct decision *decision)
{
    enum reason trigger = decision->trigger;
    int from = 0;
    for (int i = 0; i < MOST_GROUPS; i++)
        from += state->spot.from[i];
    /* These only lose workers, or take them back. */
    bool keeps_meaning = decision_answers_notice(decision) || trigger == REASON_COMEBACK ||
                         trigger == REASON_RISK_MIGRATE || trigger == REASON_ROOM_RETURNED ||
                         trigger == REASON_YIELD || trigger == REASON_FAIR_SHARE;
    bool is_partly_undone =
        decision->target < decision->size && decision->target > from && !reason_is_planned(trigger);
    /* A move to another place says anew where the job is meant to be. */
    if (decision->spot.is_meant || decision->place.moves || !(keeps_meaning || is_partly_undone))
        state->spot = decision->spot;
    if (trigger == REASON_ON_DEMAND)
        state->migration.comeback = state->owed = 0;
}

/* The size that an operator's own order leaves without the new on-demand workers. */
static int size_in_place(const struct decision_context *context, int index, int excess)
{
    const struct group_situation *group = &context->situation->groups[index];
    int from = context->state->spot.from[index], size = group->size;
    if (group->removal == REMOVAL_NAMED)
        return size - excess - group->count.unplaced;
    /* It drops its youngest pods first, which are the growth until another has been replaced. */
    if (group->removal == REMOVAL_UNSETTLED)
        return context->state->rollout.since ? int_min(context->state->before, size) : size;
    for (int top = 0; excess && top < int_min(group->size - from, TOP_WORKERS); top++) {
        if (group->count.on_demand_tops >> top & 1) {
            size = group->size - top - 1;
            excess--;
        }
    }
    return size;
}

bool spot_growth_withdraw(const struct decision_context *context, struct decision *decision)
{
    const struct situation *situation = context->situation;
    const struct spot_growth *growth = &context->state->spot;
    if (!growth->is_meant || !situation->has_spot_price || !situation->counts_workers ||
        context->count.doomed || situation->place.at == PLACE_ON_DEMAND)
        return false;
    int in_place[MOST_GROUPS], restarted[MOST_GROUPS], least[MOST_GROUPS];
    bool is_free = true, helps = false;
    for (int i = 0; i < situation->group_count; i++) {
        const struct group_situation *group = &situation->groups[i];
        int excess = int_max(group->count.on_demand - growth->on_demand[i], 0);
        least[i] = int_min(growth->from[i], group->size);
        in_place[i] = restarted[i] = group->size;
        if (!excess)
            continue;
        in_place[i] = int_max(size_in_place(context, i, excess), least[i]);
        restarted[i] = int_max(group->size - excess - group->count.unplaced, least[i]);
        is_free &= in_place[i] >= group->count.least_keeping_running;
        helps |= in_place[i] < group->size;
    }
    /* Workers that do not run yet can go without a restart, and so even in a freeze window. */
    if (!is_free || !helps) {
        if (situation->frozen)
            return false;
        if (situation->can_close_nodes &&
            restart_is_chosen(context->policy, situation, REASON_ON_DEMAND, restarted))
            return forced_propose_shrink(context, REASON_ON_DEMAND, restarted, least, decision);
    }
    return forced_propose_shrink(context, REASON_ON_DEMAND, in_place, least, decision);
}
