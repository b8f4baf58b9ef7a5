/*
 * Growth that a spot price justified must not stay on on-demand nodes, which is where a node
 * autoscaler puts it once spot has run out. The job's state remembers the size from before such
 * growth. On-demand workers beyond those that it had then are withdrawn, down to that size, and
 * growth backs off.
 */
#pragma once

#include "policy/forced.h"

/* Sets decision->spot if its rule would not ask for this growth at the on-demand price. */
void spot_growth_note(const struct decision_context *context, struct decision *decision);
/* Whether the room that the decision asks for would only replace lost workers of such growth. */
bool spot_growth_is_replaced(const struct situation *situation, const struct job_state *state,
                             const struct decision *decision);
/* A decision has been written. */
void spot_growth_changed(struct job_state *state, const struct decision *decision);
/* As in policy/forced.h. */
bool spot_growth_withdraw(const struct decision_context *context, struct decision *decision);
