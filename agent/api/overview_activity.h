/* What a job's row says of how it is doing, beside the decision. The live page is drawn from it. */
#pragma once

#include "agent/core/job.h"

/* Adds `figures` and, where they apply, `doomed`, `change` and `rollout`. */
void overview_add_activity(json_t *row, const struct job *job, const struct evaluation *evaluation);
