/* How long a job trains nothing when it is restarted: from the stop until all its workers run. */
#pragma once

#include "policy/job_state.h"

/* The job has been started after a stop. */
void restart_cost_note_start(struct job_state *state, msec now);
/* Gives when to call it again if nothing happens; else 0. */
msec restart_cost_follow(struct job_state *state, const struct situation *situation, msec now);
/* As measured or, until then, a cautious guess. */
msec restart_cost_expected(const struct job_state *state, const struct policy *policy,
                           const struct situation *situation);
