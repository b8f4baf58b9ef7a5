/*
 * Migration: one planned restart that takes a job off the nodes that it is losing.
 *
 * The job trains on through the warning, while room is asked for. It moves once that room is there,
 * at the last moment that leaves it time to save, or as soon as anything else stops a worker. All
 * workers stop together and start again at the largest allowed size that fits. A job that cannot be
 * stopped as a whole, or need not be, loses only its doomed workers.
 */
#pragma once

#include "policy/situation.h"

/* Between the end of the save and the deadline. */
#define MIGRATION_MARGIN (10 * SECOND)

/* How long the job's workers need from SIGTERM until they have saved. */
msec migration_save_time(const struct policy *policy, const struct situation *situation);
