/*
 * Tells Ray that a worker is about to go, so that Ray Train can save first.
 *
 * A drain is a change of its own, with one short step. It is made once for each doomed worker, and
 * takes the place of a decision that would remove a running one. That decision then waits until the
 * drained workers have exited, or have had their time to save. The wait holds no change open and
 * ends before a notice's deadline. If the head does not answer, there is no wait.
 *
 * Nothing of this is stored, since a second drain of a node does no harm.
 */
#pragma once

#include "agent/actions/executor.h"

/* Of one job. */
struct ray_drains {
    json_t *told;             /* by a worker's uid: when it had last turned Ready */
    struct text_list awaited; /* the uids of those that are given time to save... */
    msec until;               /* ...up to this moment */
    json_t *reported;         /* outside Kubernetes: the deadlines from `notify`, by node */
    char *failure;            /* of the last drain */

    /* For the drain that is under way. */
    msec deadline, next_until;
};

static inline struct ray_drains *ray_drains_of(const struct job *job)
{
    return job->module_state[MODULE_RAY_DRAIN];
}

/* Replaces the intent, which may be empty, by a drain if one is due. */
bool ray_drain_propose(const struct job *job, const struct evaluation *evaluation,
                       struct intent *intent);
/* Until when the decision has to wait for drained workers; else 0. */
msec ray_drain_wait(const struct job *job, const struct evaluation *evaluation);
/* The address of the GCS that this worker belongs to, to be freed; NULL if none may be called. */
char *ray_drain_url(const struct job *job, const struct replica *replica);
/* Notes that the step's workers need no other drain. `waits`: they are now given their time. */
void ray_drain_note(struct job *job, const struct step *step, bool waits);
