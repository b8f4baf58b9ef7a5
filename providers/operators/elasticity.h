/* Whether a job may be resized at all: what its owner declares, against signs of a fixed size. */
#pragma once

#include "providers/operators/kind.h"

/* Something that fixes a job's world size. Zeroed if there is none. */
struct fixed_size {
    enum {
        FIXED_NOT,
        FIXED_LIKELY,  /* code that cannot be seen may make up for it, so the owner may overrule */
        FIXED_CERTAIN, /* by the launcher itself */
    } certainty;
    char why[280];
};

/* Reads the owner's annotations. Call it before the kind reads the job. */
void elasticity_read(struct workload *workload, const json_t *object);
/* Leaves the job alone, unless its owner may overrule the sign and has done so. */
void elasticity_weigh(struct workload *workload, const struct fixed_size *sign);
/* Whether it is restartable, and what has been read so far leaves it only its present size. */
bool elasticity_is_fixed(const struct workload *workload);
/* Call it once everything is read. A restartable job of fixed size is held to that size. */
void elasticity_conclude(struct workload *workload);
