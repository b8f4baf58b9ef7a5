#include "policy/migration/restart_cost.h"

#include "policy/migration/migration.h"

/* A pod that has no node after this long waits for room, which is not the restart's doing. */
#define SCHEDULING (10 * SECOND)
#define USUAL_START MINUTE

void restart_cost_note_start(struct job_state *state, msec now)
{
    struct migration_state *own = &state->migration;
    if (!own->is_stopped)
        own->stopped_at = now;
    own->is_stopped = false;
    own->is_timed = true;
}

msec restart_cost_follow(struct job_state *state, const struct situation *situation, msec now)
{
    struct migration_state *own = &state->migration;
    struct headcount count = situation_count(situation);
    int size = situation_size(situation);
    if (situation->barred == REASON_CLUSTER_UNKNOWN)
        return 0;
    if (situation->restart.stopped && !own->is_stopped)
        own->stopped_at = now;
    own->is_stopped = situation->restart.stopped;
    if (!own->is_timed || own->is_stopped)
        return 0;
    msec stuck_at = count.unplaced ? count.unplaced_since + SCHEDULING : 0;
    if ((stuck_at && now >= stuck_at) || situation->barred == REASON_SUSPENDED || !size) {
        own->is_timed = false;
    } else if (count.running >= size && count.last_start + SECOND > own->stopped_at) {
        /* By the pods' own account, as the agent may have been away. That has whole seconds. */
        msec took = time_latest(count.last_start - own->stopped_at, SECOND);
        own->restart_cost = own->restart_cost ? (own->restart_cost + took) / 2 : took;
        own->is_timed = false;
    }
    return own->is_timed ? stuck_at : 0;
}

msec restart_cost_expected(const struct job_state *state, const struct policy *policy,
                           const struct situation *situation)
{
    msec measured = state->migration.restart_cost;
    return measured ? measured : migration_save_time(policy, situation) + USUAL_START;
}
