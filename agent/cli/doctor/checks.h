/* The checks of `doctor` that belong to no module. */
#pragma once

#include "agent/core/agent.h"
#include "agent/core/findings.h"

/* Asks the API server about each permission. Runs the loop until it has answered. */
void doctor_check_access(struct doctor *doctor, struct agent *agent);
/* Asks the service that runs on `state_dir`, if one does. */
void doctor_check_service(struct doctor *doctor, const char *state_dir);
