/*
 * A seeded random world around the real agent: markets, reclaims, drains, stuck pods, faults,
 * restarts, clock steps and edits. It judges the agent from the cluster's side, on a clock that is
 * never stepped.
 */
#pragma once

#include "base/time.h"

#include <stdio.h>

enum world_count {
    WORLD_RESIZES,
    WORLD_CAPPED_GROWTHS,
    WORLD_HEALTHY_SHRINKS,
    WORLD_EVICTIONS,
    WORLD_MIGRATIONS,
    WORLD_COMEBACKS,
    WORLD_PLANNED_JOBS,
    WORLD_NOTICES,
    WORLD_DRAINS,
    WORLD_STUCK_PODS,
    WORLD_FAULTS,
    WORLD_RESTARTS,
    WORLD_EDITS,
    WORLD_CLOCK_STEPS,
    WORLD_COUNTS,
};

extern const char *const world_count_names[WORLD_COUNTS];

struct world_report {
    char violation[800]; /* the first; "" if every invariant held */
    uint64_t digest;     /* of each entry in the decision log and each write, with their times */
    int64_t counts[WORLD_COUNTS];
};

/*
 * Odd seeds have GPUs by DRA, and every third shares by speed. `folder` is created, used for the
 * journal and removed. `trace` may be NULL.
 */
struct world_report world_run(uint64_t seed, msec span, const char *folder, FILE *trace);
