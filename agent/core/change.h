/* The core's interface to the executor, which agent/actions/executor.h explains. */
#pragma once

#include "agent/core/job.h"

enum change_status {
    CHANGE_BEGUN,    /* one of the next four follows, unless the job or the agent goes first */
    CHANGE_DONE,     /* its last step has succeeded */
    CHANGE_CONFLICT, /* the job had changed; it is evaluated again at once */
    CHANGE_FAILED,   /* it is `write-failed` until the next try; after a restart, it is as it was */
    CHANGE_DROPPED,  /* it was overtaken by news, or was not written before a restart */
    CHANGE_DRY_RUN,  /* instead of all these, at each evaluation that would have acted */
};

/*
 * For the modules' `acted` hook. A decision that has an action when `decided` sees it is reported
 * as BEGUN or DRY_RUN within the same evaluation. A change that was resumed, or that arrived after
 * it had been given up, has an end without a BEGUN.
 */
struct change_report {
    enum change_status status;
    const struct decision *decision;     /* action, trigger, size and target are always set */
    const struct evaluation *evaluation; /* with BEGUN and DRY_RUN; else NULL */
    const char *why;                     /* with CONFLICT, FAILED and DROPPED; else NULL */
};

/* Starts what the evaluation calls for, or takes the open change further. A dry run only logs. */
void change_act(struct job *job, const struct evaluation *evaluation);
/* Withdraws the decision's action while writes or the journal are failing, or the service stops. */
void change_veto(const struct job *job, struct evaluation *evaluation);
/* Sets situation.can_replace, or says why not. It needs the groups' room. */
void change_observe_evictions(const struct job *job, struct evaluation *evaluation);
/*
 * Has a node of a Ray cluster outside Kubernetes drained, by its ID or address. Returns that
 * cluster, or NULL if none that gives a `gcs` has it. The deadline may be 0.
 */
const struct job *change_drain_machine(struct agent *agent, const char *machine, msec deadline);
/* Keeps in job->evicted only the pods that are still there. The worker set must be fresh. */
void change_forget_departed(struct job *job);

/* Something that the open change was decided on is different now. */
void change_note_news(struct job *job, bool urgent);
/* Whether a write is about to end. The job is then evaluated when it does, or is overdue. */
bool change_defers_evaluation(struct job *job);
/* Whether a step is on its way, so that the job may or may not show it. */
bool change_is_in_doubt(const struct job *job);
#define STOPPED_FOR_RESTART                                                                        \
    "it is stopped for a restart, and starts again once its workers are gone"
/* Whether the open change has stopped the job, and has yet to start it. */
bool change_has_stopped(const struct job *job);
/* The same, and nobody else has started it or taken charge of it. */
bool change_holds_job(const struct job *job);
/* The same, and its workers are gone. */
bool change_is_about_to_start(const struct job *job);
/* For such a job, the sizes of its groups that it is to start with. */
bool change_sizes_at_start(const struct job *job, int *sizes);
/* The sizes that a job had, if it is stopped for a restart, by whichever host. */
bool change_sizes_before_stop(const struct job *job, int *sizes);
/* Whether a restart is under way, even if it has yet to stop the job. */
bool change_is_moving(const struct job *job);
/* Why the open change leaves nothing to decide; else NULL. */
const char *change_obstacle(const struct job *job);
/* The error of a write that somebody has to look into; else NULL. */
const char *change_alarm(const struct job *job);
/* Whether that is about a restart which has been given up. */
bool change_has_fallen_back(const struct job *job);

/* Differs for each step and each try; 0 if no change is open. */
/* NULL without an open change. */
const struct decision *change_decision(const struct job *job);
uint64_t change_id(const struct job *job);
/* For people: what the open change is for, and how far its steps are. NULL if none is open. */
json_t *change_describe(const struct job *job);
json_t *change_to_json(const struct job *job);
/* Reopens a change from the journal. Accepts NULL. */
void change_restore(struct job *job, const json_t *stored);
/* Finds out what became of its step, once the job has been freshly surveyed. */
void change_settle_after_restart(struct job *job);
/* Accounts for a resize that has just been `seen`, if it is one that was given up as unwritten. */
bool change_claim_late_write(struct job *job, const struct decision *seen);

void change_clear(struct job *job);
