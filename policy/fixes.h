/* What a job's owner can do about a reason. */
#pragma once

#include "policy/reason.h"

/* NULL if there is nothing to do but wait. */
const char *reason_fix(enum reason reason);
