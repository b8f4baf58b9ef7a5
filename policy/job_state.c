#include "policy/job_state.h"

#include "base/number.h"
#include "policy/decide.h"
#include "policy/migration/place.h"
#include "policy/nodes/spot_growth.h"
#include "policy/rules.h"

#include <string.h>

static const msec longest_backoff = 8 * HOUR;

void job_state_init(struct job_state *state, int size)
{
    memset(state, 0, sizeof *state);
    state->size = state->initial = state->before = size;
}

void job_state_start_interval(struct job_state *state, const struct decision *decision, msec now)
{
    state->last_change = now;
    if (decision->trigger == REASON_MIGRATE || decision->trigger == REASON_RECLAIM_REPLACE)
        state->migration.moved_at = now;
    /* What another host's restart was for is not known. */
    if (decision->trigger == REASON_RISK_MIGRATE || (!decision->trigger && decision->by_restart))
        state->migration.risk_moved_at = now;
    if (decision->voluntary) {
        memmove(state->changes + 1, state->changes, sizeof state->changes - sizeof(msec));
        state->changes[0] = now;
    }
}

static void note_new_size(struct job_state *state, int size)
{
    state->before = state->size;
    state->size = size;
    state->was_whole = false;
}

static void note_vacancies(struct job_state *state, int vacancies, msec now)
{
    if (!vacancies) {
        state->vacant_since = state->last_vacated = 0;
    } else if (vacancies > state->vacancies) {
        state->vacant_since = time_earliest(state->vacant_since, now);
        state->last_vacated = now;
    }
    state->vacancies = vacancies;
}

void job_state_back_off(struct job_state *state, const struct policy *policy, msec now)
{
    msec first = time_latest(policy->scale_out_interval, policy->pending_timeout);
    msec wait = first << int_min(++state->withdrawals, 16);
    state->backoff_until = now + time_earliest(wait, time_latest(longest_backoff, first));
}

void job_state_changed(struct job_state *state, const struct policy *policy,
                       const struct decision *decision, msec now)
{
    enum reason trigger = decision->trigger;
    bool gave_way =
        trigger == REASON_YIELD || trigger == REASON_FAIR_SHARE || trigger == REASON_BUDGET;
    if (gave_way)
        state->owed = int_max(state->owed, decision->size);
    else if (decision->target >= state->owed ||
             (decision->voluntary && trigger != REASON_ROOM_RETURNED &&
              trigger != REASON_COMEBACK && trigger != REASON_RISK_MIGRATE &&
              trigger != REASON_PLACE))
        state->owed = 0;
    if (decision->place.moves && decision->place.retreats)
        place_back_off(state, policy, now);
    /* Workers that were lost are no sign that growth fails. */
    if ((trigger == REASON_PENDING_TIMEOUT && !state->migration.is_hit) ||
        trigger == REASON_WORKERS_IDLE || trigger == REASON_QUEUE_STOPPED ||
        trigger == REASON_ON_DEMAND)
        job_state_back_off(state, policy, now);
    spot_growth_changed(state, decision);
    if (decision->target > decision->size && trigger != REASON_MIGRATE)
        state->migration.is_hit = false;
    if (decision->by_restart) {
        state->migration.broken_at = 0;
        if (!state->migration.is_stopped)
            state->migration.stopped_at = now;
        state->migration.is_stopped = false;
    }
    state->restarts_spent =
        decision->target && !decision->by_restart ? state->restarts_spent + decision->restarts : 0;

    job_state_start_interval(state, decision, now);
    state->size = decision->size;
    note_new_size(state, decision->target);
    rules_note_resize(policy, state, false);
    state->rollout = (struct rollout){.since = now, .from = decision->size, .to = decision->target};
    state->short_since = now;
    note_vacancies(state, state->vacancies + int_max(decision->target - decision->size, 0), now);
    state->grown = decision->grown;
    state->grew_idle = trigger == REASON_WORKERS_IDLE;
}

bool job_state_resized_by_owner(struct job_state *state, const struct policy *policy, int size,
                                msec now)
{
    /* The size differs from the owner's only through the agent's doing. */
    bool reverted = size == state->initial && state->size != state->initial;
    state->reverts = reverted ? state->reverts + 1 : 0;
    state->restarts_spent = size ? state->restarts_spent + (size < state->size) : 0;
    note_new_size(state, size);
    rules_note_resize(policy, state, true);
    state->initial = state->before = size;
    state->last_change = state->settled = now;
    state->rollout = (struct rollout){0};
    state->short_since = 0;
    state->spot = (struct spot_growth){0};
    state->owed = state->migration.comeback = 0;
    return reverted;
}

enum rollout_end job_state_follow(struct job_state *state, const struct policy *policy,
                                  const struct situation *situation, msec now)
{
    struct headcount count = situation_count(situation);
    bool whole = count.running + count.succeeded >= situation_size(situation);
    bool suspended = situation->barred == REASON_SUSPENDED;
    state->was_whole = (state->was_whole || whole) && !suspended;
    if (whole || suspended || !situation->counts_workers)
        state->short_since = 0;
    /* Operators clear away the pods of a job that is finishing. */
    bool expected = !suspended && situation->counts_workers && !count.succeeded &&
                    situation->barred != REASON_FINISHED;
    note_vacancies(state, expected ? situation_vacancies(situation) : 0, now);
    if (!state->rollout.since)
        return ROLLOUT_GOES_ON;

    /* A pod on a dead node can be stopping for days, and is none of a growth's doing. */
    bool grows = state->rollout.to > state->rollout.from;
    bool done = !situation->counts_workers || (whole && (grows || !count.surplus));
    if (!done && now < state->rollout.since + policy->pending_timeout)
        return ROLLOUT_GOES_ON;
    /* Growth that lasts is what ends a run of withdrawals; idle workers show only later. */
    if (done && grows && now - state->backoff_until > DAY)
        state->withdrawals = 0;
    state->rollout.since = 0;
    state->settled = now;
    return done ? ROLLOUT_DONE : ROLLOUT_TIMED_OUT;
}

msec job_state_missing_at(const struct job_state *state, const struct policy *policy,
                          const struct situation *situation)
{
    struct headcount count = situation_count(situation);
    msec since =
        time_earliest(time_earliest(count.pending_since, count.lost_since), state->vacant_since);
    bool is_short = situation->counts_workers && count.running < situation_size(situation);
    return is_short && since ? since + policy->pending_timeout : 0;
}

msec job_state_warm_at(const struct job_state *state, const struct policy *policy,
                       const struct situation *situation)
{
    /* A worker that was replaced restarts the training just as a resize does. */
    msec start = time_latest(situation->created, state->settled);
    if (situation->counts_workers)
        for (int i = 0; i < situation->group_count; i++)
            start = time_latest(start, situation->groups[i].count.last_start);
    return time_latest(start, state->rollout.since) + policy->warmup;
}
