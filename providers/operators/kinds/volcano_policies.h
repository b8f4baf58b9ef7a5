/* What a Volcano job's lifecycle policies do when a worker leaves, or waits for a node. */
#pragma once

#include "providers/operators/kind.h"

/* Call it once the groups are added, with their other bounds. */
void volcano_policies_read(struct workload *workload, const json_t *job);
/* Whether a policy of the job or of a task takes this action. */
bool volcano_policies_take(const json_t *job, const char *action);
/* Whether a policy acts when a pod of this task is deleted. */
bool volcano_policies_answer_stop(const json_t *job, const json_t *task);
