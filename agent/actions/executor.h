/*
 * Everything that changes a job goes through here. A change is a decision and its list of steps,
 * which policy/step_list.h makes. The executor takes one step at a time:
 *
 *   1. It journals the whole list, with the step that is next, and waits for the disk.
 *   2. It has the step applied, under a precondition, so that a repeat never takes effect twice.
 *   3. If the reply is lost or the agent stops, it finds out whether the step is done.
 *   4. A step that fails is retried, with back-off, until its deadline; then comes its fallback.
 *
 * The first step is dropped if the decision no longer holds once it is journalled. The later ones
 * are not: a job that was stopped is started. It carries those steps in a note on itself, from
 * which another host takes them up. A dry run goes no further than the log.
 *
 * A restart is one change. From its stop until its start the job reads as having the size that it
 * had, and the change is logged and accounted for when the start is written.
 *
 * agent/core/change.h is the interface, and steps/ has one file for each type of step.
 */
#pragma once

#include "agent/core/agent.h"
#include "agent/core/change.h"
#include "agent/core/events.h"
#include "agent/core/step_write.h"
#include "base/retry.h"

struct step_kind {
    /* As in agent/core/backend.h. Without `apply`, the step only waits until it is done. */
    void (*apply)(struct job *job, struct step_write *write);
    void (*check)(struct job *job, struct step_write *write);
    void (*cancel)(struct job *job, struct step_write *write);
    /* Whether the job, as it has just been surveyed, shows that it is done. */
    bool (*is_done)(const struct job *job, const struct step_write *write);
    /* Optional: brings the job's state up to date, and says what was done. */
    void (*succeeded)(struct job *job, struct change_event change_event, msec when);
    /* For a step that stops and starts no worker. It has no intent in the log, and no interval. */
    void (*tell_dry_run)(struct job *job, struct change_event change_event);
    /* It leaves the job as it is and cannot fail. The decision is checked again after it. */
    bool prepares;
};

#define X(id, name) extern const struct step_kind name##_step;
STEP_TYPES(X)
#undef X

/* What is journalled of a change. */
struct intent {
    struct decision decision; /* its target follows the size that a start is fitted to */
    char *rule, *why;
    char *setback; /* why a restart falls back to the job as it was; else NULL */
    int wanted;    /* the size of a start before it was cut to the room; else 0 */
    struct steps steps;
    int present;
    msec deadline;     /* of the present step */
    wall_time stopped; /* the stamp of the step that stopped the job; else 0 */
    struct step_write write;
};

/* executor.c */

/* NULL if no change is open. */
const struct intent *change_intent(const struct job *job);

/* intent.c */

void intent_clear(struct intent *intent);
json_t *intent_to_json(const struct job *job, const struct intent *intent);
void intent_from_json(const struct job *job, struct intent *intent, const json_t *stored);

/* stopped.c */

/* What the job is to say about itself while the present step has it stopped. */
char *intent_to_note(const struct job *job, const struct intent *intent);
/* The steps that such a note on the job has left to do. False if it is unsound or lapsed. */
bool intent_from_note(const struct job *job, struct intent *intent);
/* Whether nobody has started, stopped or ended the job since the intent stopped it. */
bool intent_holds_job(const struct job *job, const struct intent *intent);
/* The sizes of the job's groups in one of the two starts. False if its groups are others now. */
bool intent_sizes(const struct job *job, const struct intent *intent, bool as_it_was, int *sizes);
/* Says why the open change no longer holds the job. */
void stopped_tell_taken(const struct job *job, struct change_event change_event);

/* dry_run.c */

void dry_run_tell(struct job *job, struct change_event change_event, msec now);

/* propose.c */

/* Fills the zeroed intent with what should be done after this evaluation. False for nothing. */
bool intent_propose(const struct job *job, const struct evaluation *evaluation,
                    struct intent *intent);
/* Gives a proposed intent its sentence and its rule. */
void intent_describe(const struct job *job, const struct evaluation *evaluation,
                     struct intent *intent);
/* Fits the start, which is the present step, to things as they are. False if no worker is left. */
bool intent_refit(struct job *job, const struct evaluation *evaluation, struct intent *intent);

/* backoff.c: a job's failed writes. It gives when to try again, and when to raise the alarm. */

void backoff_note_failure(struct job *job, const struct decision *decision,
                          const struct error *error);
/* When this may next be tried; 0 for at once. */
msec backoff_until(const struct job *job, const struct decision *decision);
bool backoff_lost_conflict(const struct job *job);
const char *backoff_alarm(const struct job *job);
void backoff_clear(struct job *job);
/* A restart has failed, and may have cost the job time, so the next for that trigger waits much
 * longer. */
void backoff_note_refused_move(struct job *job, enum reason trigger, const char *why);
void backoff_clear_moves(struct job *job);

/* steps/resize.c, for the other steps that a back end writes */

void step_apply(struct job *job, struct step_write *write);
void step_check(struct job *job, struct step_write *write);
void step_cancel(struct job *job, struct step_write *write);
bool step_has_landed(const struct job *job, const struct step_write *write);
void step_resized(struct job *job, struct change_event change_event, msec when);
#define WRITTEN_BY_BACKEND                                                                         \
    .apply = step_apply, .check = step_check, .cancel = step_cancel, .is_done = step_has_landed

/* steps/wait.c */

/* Whether the operator has yet to delete one of the job's workers. */
bool wait_has_unstopped_worker(const struct job *job);
/* When the last worker that may still be saving is sure to be gone; 0 if there is none. */
msec wait_grace_ends(const struct job *job);

/* steps/floor.c */

/* False once another writer has undone this floor so often that one more would be a fight. */
bool floor_is_worth_writing(struct job *job, const struct decision *decision);
