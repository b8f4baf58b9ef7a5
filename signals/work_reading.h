/* How much work a job had done at one moment, whichever source says so. */
#pragma once

#include "base/time.h"

/* The journal has these numbers: add at the end. */
enum work_unit {
    WORK_COUNTED,  /* whatever the user's query counts */
    WORK_FRACTION, /* of this run: `total` is 1 */
    WORK_SAMPLES,
    WORK_EPOCHS,
    WORK_STEPS, /* with no total. A step may grow with the job, so two sizes do not compare */
};

/*
 * A job's readings come in the order of their times. One from a log has the time at which it was
 * printed, so it may arrive late, even after a resize. The last before a stop and the first after
 * it are never left out. `done` stands still while a query's counter does, and falls back when
 * training resumes from a checkpoint.
 */
struct work_reading {
    msec time;
    double done;
    double total; /* 0 if it is not known */
    enum work_unit unit;
    /* A rate may be taken from the one before: same unit, same process, and no step back. */
    bool follows;
};
