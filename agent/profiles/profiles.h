/*
 * A profile for every job. policy/profile/ does the measuring and the fitting; this module shows it
 * the job's workers and progress, hands the result to each evaluation, and keeps it (store.h).
 * A GPU type is an instance type, which is what prices and the planner's pools go by.
 */
#pragma once

#include "policy/profile/profile.h"

struct job;

/* Valid until the job's next evaluation or reading. */
struct profile_view profiles_view(const struct job *job);
