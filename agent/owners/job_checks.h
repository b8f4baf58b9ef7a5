/* What `doctor` finds about one job. The service makes the same checks for the job's owner. */
#pragma once

#include "agent/core/findings.h"
#include "agent/core/job.h"

/* `evaluation` is a thorough one, with its decision. */
void doctor_check_job(struct doctor *doctor, struct job *job, const struct evaluation *evaluation);
