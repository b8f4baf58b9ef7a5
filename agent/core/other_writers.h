/* Sizes that this process did not write: the owner's, the operator's, or another gputide host's. */
#pragma once

#include "agent/core/job.h"

/* The moment in the job's gputide/last-scaled annotation; 0 if it has none of its own. */
wall_time other_writers_stamp(const struct workload *workload);
/* Makes the job's state agree with its size in the cluster, and logs who changed it. */
void other_writers_follow(struct job *job, const struct situation *situation);
/* The size that gputide last counted the job as having; 0 if the job does not say. */
int other_writers_last_size(const struct workload *workload);
/* For a job of size 0: whether a restart stopped it, and its owner then removed the note. */
bool other_writers_removed_note(const struct workload *workload);
