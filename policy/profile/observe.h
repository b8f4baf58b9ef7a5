/* What a decision is told of a job's profile, in the service and in replay alike. */
#pragma once

#include "policy/profile/efficient.h"

/*
 * Sets the measured times, the worth of a comeback and the efficient size in the situation, and
 * job.efficiency and job.restart_cost among the facts. Needs the job's limits and its grace period.
 */
void profile_observe(const struct profile_view *view, const struct policy *policy,
                     const struct job_state *state, struct situation *situation,
                     struct facts *facts, struct efficient_advice *advice);
