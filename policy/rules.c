#include "policy/rules.h"

#include "base/number.h"

#include <string.h>

static uint32_t key_of(const struct rule *rule)
{
    return (uint32_t)rule->origin.digest | 1;
}

/* After a reload, each state follows its rule to its new place; an edited rule has none. */
static void match_states(const struct policy *policy, struct job_state *state)
{
    size_t matching = 0;
    while (matching < policy->rules.count &&
           state->rules[matching].key == key_of(policy_rule(policy, matching)))
        matching++;
    if (matching == policy->rules.count)
        return;

    struct rule_state moved[MOST_RULES] = {0};
    for (size_t i = 0; i < policy->rules.count; i++) {
        moved[i].key = key_of(policy_rule(policy, i));
        for (size_t old = 0; old < MOST_RULES; old++)
            if (state->rules[old].key == moved[i].key)
                moved[i] = state->rules[old];
    }
    memcpy(state->rules, moved, sizeof moved);
}

static enum rule_status advance(const struct rule *rule, struct rule_state *rule_state,
                                const struct facts *facts, bool forgive_gap, msec now)
{
    enum truth when = rule->when ? expr_test(rule->when, facts) : TRUTH_TRUE;
    enum truth until = rule->until ? expr_test(rule->until, facts) : TRUTH_TRUE - when;
    if (until == TRUTH_TRUE || (when == TRUTH_FALSE && !rule_state->active)) {
        *rule_state = (struct rule_state){.key = rule_state->key};
        return RULE_INACTIVE;
    }
    if (when == TRUTH_TRUE && !rule_state->true_since)
        rule_state->true_since = now;
    if (when == TRUTH_FALSE || (when == TRUTH_UNKNOWN && !forgive_gap))
        rule_state->true_since = 0;
    if (when == TRUTH_UNKNOWN || until == TRUTH_UNKNOWN)
        return RULE_UNKNOWN;

    if (when == TRUTH_TRUE && now - rule_state->true_since >= rule->hold_for) {
        rule_state->active = true;
        rule_state->stepped = false;
    }
    return rule_state->active && !rule_state->stepped ? RULE_ACTIVE : RULE_COUNTING;
}

void rules_advance(const struct policy *policy, const struct facts *facts, bool has_workers,
                   struct job_state *state, msec now, struct rule_result *result)
{
    match_states(policy, state);
    result->winner = result->blocker = -1;
    result->next_look = 0;
    for (int i = 0; i < (int)policy->rules.count; i++) {
        const struct rule *rule = policy_rule(policy, (size_t)i);
        struct rule_state *rule_state = &state->rules[i];
        enum rule_status status = advance(rule, rule_state, facts, now < state->gap_until, now);
        bool needs_workers = (expr_facts(rule->when) | expr_facts(rule->until)) & FACTS_OF_WORKERS;
        if (status == RULE_UNKNOWN && needs_workers && !has_workers) {
            *rule_state = (struct rule_state){.key = rule_state->key};
            status = RULE_PASSED_OVER;
        }
        result->status[i] = status;

        if (status == RULE_COUNTING && rule_state->true_since)
            result->next_look =
                time_earliest(result->next_look, rule_state->true_since + rule->hold_for);
        if (status == RULE_UNKNOWN && rule_state->true_since && now < state->gap_until)
            result->next_look = time_earliest(result->next_look, state->gap_until);
        if (rule->scale->kind == SCALE_NONE)
            continue;
        if (result->winner < 0 && status == RULE_ACTIVE)
            result->winner = i;
        else if (result->winner < 0 && result->blocker < 0 && status >= RULE_UNKNOWN)
            result->blocker = i;
    }
}

bool rule_is_relative(const struct rule *rule)
{
    return rule->scale->kind == SCALE_BY || rule->scale->kind == SCALE_BY_PERCENT;
}

void rules_note_resize(const struct policy *policy, struct job_state *state, bool by_owner)
{
    match_states(policy, state);
    state->gap_until = 0;
    for (size_t i = 0; i < policy->rules.count; i++) {
        const struct rule *rule = policy_rule(policy, i);
        struct rule_state *rule_state = &state->rules[i];
        if (expr_facts(rule->when) & FACTS_OF_WORKERS) {
            rule_state->true_since = 0;
            bool resizes = rule->scale->kind != SCALE_NONE && rule->scale->kind != SCALE_HOLD &&
                           rule->scale->kind != SCALE_PLAN;
            rule_state->stepped |=
                rule_state->active && (by_owner ? resizes : rule_is_relative(rule));
        }
    }
}

int rule_asks(const struct rule *rule, const struct situation *situation,
              const struct bounds *bounds, int initial)
{
    int size = situation_size(situation), amount = rule->scale->amount;
    switch (rule->scale->kind) {
    case SCALE_BY:
        return size + amount;
    case SCALE_BY_PERCENT: {
        /* Rounded towards the smaller change, but never to none. */
        int64_t step = (int64_t)size * abs(amount) / 100;
        int workers = step > MOST_WORKERS ? MOST_WORKERS : int_max((int)step, 1);
        return amount > 0 ? size + workers : size - workers;
    }
    case SCALE_TO:
        return amount;
    case SCALE_MIN:
        return bounds->floor_reason == REASON_AT_MINIMUM ? bounds->floor : 0;
    case SCALE_MAX:
        return bounds->unheld_cap;
    case SCALE_INITIAL:
        return initial;
    case SCALE_EFFICIENT:
        return situation->efficient_size ? situation->efficient_size : size;
    case SCALE_PLAN:
        if (!situation->plan.known)
            return size;
        amount = 0;
        for (int i = 0; i < situation->group_count && !situation->plan.by_stop; i++)
            amount += situation->plan.sizes[i];
        return amount;
    default:
        return size;
    }
}

int rule_reaches(const struct bounds *bounds, int size, int asked, bool relative)
{
    int reached = asked > size ? bounds_at_most(bounds, asked) : bounds_at_least(bounds, asked);
    /* A step smaller than the gap between two allowed sizes would otherwise never move. */
    if (reached == size && asked != size && relative)
        reached = asked > size ? bounds_at_least(bounds, asked) : bounds_at_most(bounds, asked);
    return reached < 0 ? size : reached;
}

const char *rule_status_name(enum rule_status status)
{
    static const char *const names[] = {"inactive", "passed-over", "unknown", "counting", "active"};
    return names[status];
}
