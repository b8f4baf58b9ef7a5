/*
 * Growth that has to have nodes bought asks for the room first, and is written once all of it is
 * there. It then costs the job one restart, and leaves no worker pending.
 */
#pragma once

#include "policy/forced.h"

/* The last word on a decision: it may put off or cut its growth. `state` is the context's. */
void await_nodes(const struct decision_context *context, struct job_state *state,
                 struct decision *decision);
