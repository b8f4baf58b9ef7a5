/* Migrations and comebacks as sentences. */
#include "policy/migration/migration.h"

static const char *way_text(enum migration_way way)
{
    static const char *const texts[] = {
        [WAY_CANNOT_STOP] = "the job cannot be stopped as a whole",
        [WAY_STOP_REFUSED] = "the job's last restart failed",
        [WAY_TOLD_IN_PLACE] = "the job is to be resized in place",
        [WAY_COPES] = "the job copes when a worker leaves",
        [WAY_KEEPS_NODES] = "other pods would take the job's nodes while it was stopped",
    };
    return texts[way];
}

static struct short_text in_seconds(msec span)
{
    return duration_format(time_latest(span - span % SECOND, SECOND));
}

static void tell_wait(const struct policy *policy, const struct situation *situation,
                      const struct decision *decision, struct buf *out)
{
    int lacking = decision->migration.lacking;
    if (decision->migration.way != WAY_WHOLE && !situation->can_replace) {
        buf_add_text(out, "none can be replaced early, so it trains on");
    } else if (migration_could_return(situation)) {
        buf_add_text(out, "new pods could land there too, so it trains on until the node is "
                          "cordoned, or");
    } else if (lacking) {
        buf_printf(out, "it trains on until there is room for %d more, or", lacking);
    } else if (situation->checkpointing) {
        buf_add_text(out, "it trains on until its checkpoint is written, or");
    } else {
        buf_add_text(out, "there is room, and it moves once no more notices come");
        return;
    }
    buf_printf(out, " until %s before the deadline",
               in_seconds(migration_save_time(policy, situation) + MIGRATION_MARGIN).text);
}

static void tell_cue(const struct job_state *state, const struct decision *decision,
                     struct buf *out)
{
    const struct migration_plan *plan = &decision->migration;
    if (plan->cue == CUE_ROOM)
        buf_add_text(out, "there is room elsewhere");
    else if (plan->cue == CUE_LAST_MOMENT)
        buf_add_text(out, "there is no more time to wait");
    else
        buf_add_text(out, state->migration.only_drained ? "a drain has stopped a worker"
                                                        : "a reclaim has stopped a worker");
    if (plan->waiting)
        buf_printf(out, "; %d will wait for a node", plan->waiting);
    else if (decision->by_restart && decision->target < decision->size)
        buf_printf(out, "; %d is the largest allowed size that fits", decision->target);
}

void migration_describe_plan(const struct policy *policy, const struct situation *situation,
                             const struct job_state *state, const struct decision *decision,
                             struct buf *out)
{
    if (decision->migration.cue)
        tell_cue(state, decision, out);
    else if (state->migration.broken_at && decision->migration.way == WAY_WHOLE &&
             !situation->checkpointing)
        buf_add_text(out, "a worker has stopped, and the room is being counted");
    else
        tell_wait(policy, situation, decision, out);
    if (decision->migration.way != WAY_WHOLE)
        buf_printf(out, "; only doomed workers are stopped, as %s",
                   way_text(decision->migration.way));
}

static void tell_doomed(int doomed, struct buf *out)
{
    if (doomed)
        buf_printf(out, "%d worker%s being reclaimed; ", doomed, doomed == 1 ? " is" : "s are");
}

bool migration_describe(const struct policy *policy, const struct situation *situation,
                        const struct job_state *state, const struct decision *decision,
                        enum reason reason, struct buf *out)
{
    struct headcount count = situation_count(situation);
    bool is_cued = decision->migration.cue != CUE_NONE;
    if (reason == REASON_AWAITING_ROOM || reason == REASON_MIGRATE ||
        (is_cued && (reason == REASON_RECLAIM || reason == REASON_RECLAIM_REPLACE))) {
        tell_doomed(count.doomed, out);
        migration_describe_plan(policy, situation, state, decision, out);
    } else if (reason == REASON_RECLAIM_NO_SHRINK &&
               policy->on_preemption == ON_PREEMPTION_MIGRATE) {
        tell_doomed(count.doomed, out);
        if (count.succeeded)
            buf_add_text(out, "another has succeeded, so the job is finishing");
        else if (situation->came_back_to_doom)
            buf_add_text(out, "a move only put it back on the same node; cordon that node");
        else
            buf_printf(out, "none can be dropped or evicted, and %s",
                       decision->migration.way ? way_text(decision->migration.way)
                                               : "the job is not restarted");
    } else if (reason == REASON_PENDING_TIMEOUT && is_cued) {
        buf_printf(out, "no node has come for %d of its workers, and it cannot go on as it is",
                   count.unplaced);
    } else if (reason == REASON_RISK_MIGRATE) {
        buf_printf(out,
                   "%d worker%s in a pool that is flagged at risk, and there is room elsewhere",
                   count.flagged, count.flagged == 1 ? " is" : "s are");
    } else if (reason == REASON_COMEBACK) {
        buf_printf(out, "it had %d workers before it lost some", state->migration.comeback);
    } else if (reason == REASON_RESTART_COST && situation->comeback.wasted_percent == 100) {
        buf_add_text(out, "it was measured to be no faster with them");
    } else if (reason == REASON_RESTART_COST) {
        buf_printf(out, "a restart takes %s, which it would not make up before %s, expected in %s",
                   in_seconds(restart_cost_expected(policy, situation)).text,
                   decision->migration.horizon == situation->comeback.minutes_left * MINUTE
                       ? "its end"
                       : "the next reclaim",
                   in_seconds(decision->migration.horizon).text);
    } else {
        return false;
    }
    return true;
}
