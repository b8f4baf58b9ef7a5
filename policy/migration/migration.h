/*
 * Migration: one planned restart that takes a job off the nodes that it is losing.
 *
 * The job trains on through the warning, while room is asked for. It moves once that room is there,
 * at the last moment that leaves it time to save, or as soon as anything else stops a worker. All
 * workers stop together and start again at the largest allowed size that fits. A job that cannot be
 * stopped as a whole, or need not be, loses only its doomed workers: that is the lighter way.
 *
 * comeback.h brings a job that went on smaller back to its size. A risk hint can start the same
 * restart, but only into room that is there.
 */
#pragma once

#include "policy/forced.h"

/* Between the end of the save and the deadline. */
#define MIGRATION_MARGIN (10 * SECOND)

/* How long the job's workers need from SIGTERM until they have saved. */
msec migration_save_time(const struct policy *policy, const struct situation *situation);
/* How long a restart keeps the job from training: as measured or, until then, a cautious guess. */
msec restart_cost_expected(const struct policy *policy, const struct situation *situation);
enum migration_way migration_way(const struct policy *policy, const struct situation *situation);
/* Whether a move might only put workers on the doomed nodes again. */
bool migration_could_return(const struct situation *situation);

/* Notes in `state` what has befallen the job. Call it before each decision. */
void migration_follow(struct job_state *state, const struct policy *policy,
                      const struct situation *situation, msec now);

/*
 * Each gives the decision's reason, with or without an action. With NONE it has nothing to say,
 * and the decision goes on.
 */
enum reason migration_answer_loss(const struct decision_context *context,
                                  struct decision *decision);
/* Cuts a job that cannot train without its missing workers down to those that have a node. */
enum reason migration_stop_waiting(const struct decision_context *context,
                                   struct decision *decision);
enum reason migration_answer_risk(const struct decision_context *context,
                                  struct decision *decision);

/* describe.c */

/* Says why, if the reason is one of a migration's. */
bool migration_describe(const struct policy *policy, const struct situation *situation,
                        const struct job_state *state, const struct decision *decision,
                        enum reason reason, struct buf *out);
/* When and how it answers a loss, for a reader who has just been told of that loss. */
void migration_describe_plan(const struct policy *policy, const struct situation *situation,
                             const struct job_state *state, const struct decision *decision,
                             struct buf *out);
