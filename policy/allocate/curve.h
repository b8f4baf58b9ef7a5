/* From a job's profile to the curve by which it shares. */
#pragma once

#include "policy/allocate/terms.h"

/* After terms_close_demand(). Appends the rates, unless the job is to get an equal share. */
void curve_add(const struct terms *terms, struct demand *demand, rate_list *rates);
