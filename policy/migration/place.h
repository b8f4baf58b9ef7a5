/*
 * A rule's `place`: one planned restart that takes a job to on-demand, to spot or to another zone,
 * and one more that brings it back once no rule places it.
 *
 * The job is stopped only when its room there is proven, as free room or by placeholders. A restart
 * that is due anyway, for a reclaim or a shrink, makes the move as well.
 */
#pragma once

#include "policy/forced.h"

/* Where the job should be, given each rule's enum rule_status. */
struct place_plan place_choose(const struct policy *policy, const struct situation *situation,
                               const unsigned char *rule_status, const struct job_state *state,
                               msec now);
/* The same ahead of a decision, for whoever has to fill in situation->place. */
enum place_kind place_foresee(const struct policy *policy, const struct situation *situation,
                              const struct facts *facts, const struct job_state *state, msec now);

/* What a voluntary restart at the present size would have to wait for. */
struct place_wait {
    enum reason reason;
    msec until;
};

/* Amends a finished decision whose `place.to` is not where the job is. */
void place_answer(const struct decision_context *context, struct place_wait wait,
                  struct job_state *state, struct decision *decision);
/* A move has come to nothing, and the next waits the longer the more often that has happened. */
void place_back_off(struct job_state *state, const struct policy *policy, msec now);

/* "to on-demand", and so on. */
const char *place_direction(enum place_kind place);
