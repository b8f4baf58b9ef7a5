/*
 * A job that lost workers returns to the size that it had, with no rule. Whatever would have made
 * it smaller without the loss ends that claim: its owner, a rule, a hold or another job's need.
 */
#pragma once

#include "policy/forced.h"

/* Whether what the rules and the shares have decided so far leaves it free to return. */
bool comeback_is_due(const struct decision_context *context, const struct decision *decision);
/* Proposes the whole way back, room or not. Gives what speaks against that, or NONE. */
enum reason comeback_propose(const struct decision_context *context, struct decision *decision);
/* Asks for the room that the proposal needs, and cuts it down to the room that is there. */
enum reason comeback_fit(const struct decision_context *context, struct decision *decision);
/* Ends the claim if the decision shows that it has been overruled. */
void comeback_review(struct job_state *state, const struct policy *policy,
                     const struct decision *decision);
