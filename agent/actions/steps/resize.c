/* Sets the sizes of the job's groups. */
#include "agent/actions/executor.h"
#include "agent/core/backend.h"

void step_apply(struct job *job, struct step_write *write)
{
    job->backend->apply(job, write);
}

void step_check(struct job *job, struct step_write *write)
{
    job->backend->check(job, write);
}

void step_cancel(struct job *job, struct step_write *write)
{
    job->backend->cancel(job, write);
}

bool step_has_landed(const struct job *job, const struct step_write *write)
{
    return job->backend->has_landed && job->backend->has_landed(job, write);
}

void step_resized(struct job *job, struct change_event change_event, msec when)
{
    event_superseded(job);
    job_state_changed(&job->state, job->policy, change_event.decision, when);
    job_remember_change(job, change_event.decision);
    event_change(job, change_event);
}

bool change_claim_late_write(struct job *job, const struct decision *seen)
{
    struct decision_summary asked = job->unanswered;
    job->unanswered = (struct decision_summary){0};
    if (!asked.trigger || asked.from != seen->size || asked.to != seen->target)
        return false;
    struct decision decision = *seen;
    decision.action = ACTION_RESIZE;
    decision.reason = decision.trigger = asked.trigger;
    /* A loss is charged to the restart budget when it is told. */
    decision.voluntary = asked.trigger != REASON_RECLAIM;
    decision.restarts &= decision.voluntary;
    backoff_clear(job);
    step_resized(job,
                 (struct change_event){.decision = &decision,
                                       .why = "a write that had been given up arrived after all"},
                 agent_now(job->agent));
    JOB_MODULES_CALL(job, acted, job,
                     &(struct change_report){.status = CHANGE_DONE, .decision = &decision});
    return true;
}

/* The stop of a restart is accounted for with its start. */
static void stopped(struct job *job, struct change_event change_event, msec when)
{
    if (!change_event.decision->by_restart)
        step_resized(job, change_event, when);
}

const struct step_kind resize_step = {WRITTEN_BY_BACKEND, .succeeded = step_resized};
/* The same write. A stop leaves a note on the job, and a start takes the note away. */
const struct step_kind stop_step = {WRITTEN_BY_BACKEND, .succeeded = stopped};
const struct step_kind start_step = {WRITTEN_BY_BACKEND, .succeeded = step_resized};
