/* What a dry run does in place of a change. */
#include "agent/actions/executor.h"
#include "agent/core/fleet.h"

/* Nothing changes in a dry run, so the same decision comes again and again. It is told once. */
void dry_run_tell(struct job *job, struct change_event change_event, msec now)
{
    const struct decision *decision = change_event.decision;
    const struct decision_summary *last = &job->last_change;
    if (job->dry_run_told && last->trigger == decision->trigger && last->from == decision->size &&
        last->to == decision->target)
        return;
    job->dry_run_told = true;
    if (decision_counts_for_brake(decision))
        fleet_note_shrink(job->agent->fleet, job);
    job_remember_change(job, decision);
    job_state_start_interval(&job->state, decision, now);
    event_change(job, change_event);
}
