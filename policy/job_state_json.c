/* A job's state as the journal stores it. */
#include "policy/job_state.h"

#include "base/codec.h"

#define STATE(member, type) FIELD(struct job_state, member, type)

static const struct field rule_fields[] = {
    {"key", FIELD(struct rule_state, key, INT), .most = UINT32_MAX},
    {"active", FIELD(struct rule_state, active, FLAG)},
    {"stepped", FIELD(struct rule_state, stepped, FLAG)},
    {"true_since", FIELD(struct rule_state, true_since, MOMENT)},
    {0},
};

const struct field spot_growth_fields[] = {
    {"meant", FIELD(struct spot_growth, is_meant, FLAG)},
    {"from", FIELD_ARRAY(struct spot_growth, from, INT), .most = MOST_WORKERS},
    {"on_demand", FIELD_ARRAY(struct spot_growth, on_demand, INT), .most = MOST_WORKERS},
    {0},
};

static const struct field fields[] = {
    {"size", STATE(size, INT)},
    {"initial", STATE(initial, INT)},
    {"before", STATE(before, INT)},
    {"owed", STATE(owed, INT)},
    {"flight.from", STATE(rollout.from, INT)},
    {"flight.to", STATE(rollout.to, INT)},
    {"withdrawals", STATE(withdrawals, INT)},
    {"grew_idle", STATE(grew_idle, BOOL)},
    {"restarts_spent", STATE(restarts_spent, INT)},
    {"reverts", STATE(reverts, INT)},
    {"grown", STATE(grown, INT)},
    {"vacancies", STATE(vacancies, INT)},
    {"last_change", STATE(last_change, MOMENT)},
    {"settled", STATE(settled, MOMENT)},
    {"flight.since", STATE(rollout.since, MOMENT)},
    {"short_since", STATE(short_since, MOMENT)},
    {"awaits_nodes_since", STATE(awaits_nodes_since, MOMENT)},
    {"backoff_until", STATE(backoff_until, MOMENT)},
    {"gap_until", STATE(gap_until, MOMENT)},
    {"vacant_since", STATE(vacant_since, MOMENT)},
    {"last_vacated", STATE(last_vacated, MOMENT)},
    {"loss_began", STATE(loss_began, MOMENT)},
    {"loss_latest", STATE(loss_latest, MOMENT)},
    {"was_whole", STATE(was_whole, FLAG)},
    {"floor.ruled", STATE(floor.ruled, INT), .most = MOST_WORKERS},
    {"floor.held", STATE(floor.held, FLAG)},
    {"floor.unsure", STATE(floor.unsure, FLAG)},
    {"migration.comeback", STATE(migration.comeback, INT), .most = MOST_WORKERS},
    {"migration.hit", STATE(migration.is_hit, FLAG)},
    {"migration.broken_at", STATE(migration.broken_at, MOMENT)},
    {"migration.only_drained", STATE(migration.only_drained, FLAG)},
    {"migration.moved_at", STATE(migration.moved_at, MOMENT)},
    {"migration.risk_moved_at", STATE(migration.risk_moved_at, MOMENT)},
    {"migration.stopped_at", STATE(migration.stopped_at, MOMENT)},
    {"migration.stopped", STATE(migration.is_stopped, FLAG)},
    {"place.holding_since", STATE(place.holding_since, MOMENT)},
    {"place.retry_at", STATE(place.retry_at, MOMENT)},
    {"place.failures", STATE(place.failures, INT), .most = 16},
    {"spot", STATE(spot, OBJECT), .fields = spot_growth_fields},
    {"changes", FIELD_ARRAY(struct job_state, changes, MOMENT)},
    {"rules", FIELD_ARRAY(struct job_state, rules, OBJECT), .fields = rule_fields},
    {0},
};

/* A rule at rest is not stored. The others are found again by their keys. */
static struct job_state without_idle_rules(const struct job_state *state)
{
    struct job_state kept = *state;
    size_t count = 0;
    for (size_t i = 0; i < MOST_RULES; i++) {
        kept.rules[i] = (struct rule_state){0};
        if (state->rules[i].active || state->rules[i].true_since)
            kept.rules[count++] = state->rules[i];
    }
    return kept;
}

uint64_t job_state_digest(const struct job_state *state)
{
    struct job_state kept = without_idle_rules(state);
    return codec_digest(fields, &kept);
}

json_t *job_state_to_json(const struct job_state *state, struct clock clock)
{
    struct job_state kept = without_idle_rules(state);
    return codec_write(fields, &kept, clock);
}

bool job_state_from_json(struct job_state *state, const json_t *stored, struct clock clock)
{
    job_state_init(state, 0);
    return codec_read(fields, state, stored, clock);
}
