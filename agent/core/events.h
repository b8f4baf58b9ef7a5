/* What is said about a job's decisions: in the log, in its Events and in alerts. */
#pragma once

#include "agent/core/job.h"

struct step;

struct change_event {
    const struct decision *decision;
    const char *rule; /* may be NULL */
    const char *why;
    bool is_setback;         /* a restart has ended where it began, which has an alert of its own */
    const struct step *step; /* from the executor; else NULL */
};

/* What is new in an evaluation that changes nothing, and the job's standing alert. */
void event_decision(struct job *job, const struct evaluation *evaluation);

void event_intent(const struct job *job, struct change_event change_event);
/* It was written or, in a dry run, would have been. */
void event_change(const struct job *job, struct change_event change_event);
void event_not_written(const struct job *job, struct change_event change_event, const char *outcome,
                       const char *why);

/* These three give the change in flight its outcome, if there is one. */
void event_rollout_end(const struct job *job, const struct situation *situation,
                       enum rollout_end end);
void event_superseded(const struct job *job);
void event_deletion(const struct job *job);

void event_left_stopped(const struct job *job, const char *why);
/* The same for one that has lost its policy while no agent ran. */
void event_left_unselected(struct agent *agent, const char *name);
/* Somebody else has started a job that was stopped for a restart, or keeps it stopped. */
void event_restart_taken(const struct job *job, struct change_event change_event, bool runs);
