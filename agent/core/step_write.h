/* One step as the executor hands it to a back end. */
#pragma once

#include "base/error.h"
#include "policy/step.h"

/* It stays valid until `done` has run or the call is cancelled. */
struct step_write {
    const struct step *step;
    /* These are journalled before the write, and are the same after a restart. */
    uint64_t id;
    wall_time stamp; /* 0 until the step is about to be sent */
    int restarts;    /* that the job has spent once it is written */
    char *stop_note; /* for STEP_STOP: what the job is to say about its start */

    int size;       /* that the job counts as having: a restart's stop leaves that as it was */
    bool urgent;    /* it answers a reclaim notice */
    bool contended; /* the last try lost a conflict */
    /* Called once, and never from inside a hook. */
    void (*done)(void *context, const struct error *error);
    void *context;
    void *call; /* for whoever has it under way */
};
