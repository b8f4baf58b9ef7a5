/* How fast a simulated job truly works. A policy never reads this, only the progress it gives. */
#pragma once

#include "base/setting.h"

enum {
    RATE_UNIT = 1000, /* rates count thousandths of the rate at which `work` is stated */
};

/* A job's rates on one instance type. */
struct replay_speed {
    struct origin origin;
    const char *instance_type;
    struct speedup *speedup;
};

extern const struct section replay_speed_section;

/* Reads "2:1.9, 4:3.4" into a `struct speedup`, which the caller frees. */
void *speedup_parse(const char *text, struct error *error);
/* Work per unit of time at `size`, in RATE_UNITs. NULL is linear. */
int64_t speedup_rate(const struct speedup *speedup, int size);
