/* What a decision says of a migration, and what the job's state keeps of one. */
#pragma once

#include "base/time.h"

/* All but the first are reasons for the lighter way. */
enum migration_way {
    WAY_WHOLE,
    WAY_CANNOT_STOP,
    WAY_STOP_REFUSED,
    WAY_TOLD_IN_PLACE,
    WAY_COPES,
    WAY_KEEPS_NODES,
};

/* Why it happens now. */
enum migration_cue {
    CUE_NONE,
    CUE_ROOM,
    CUE_LAST_MOMENT,
    CUE_WORKER_STOPPED,
    CUE_NO_NODE_CAME,
};

struct migration_plan {
    enum migration_way way;
    enum migration_cue cue;
    int lacking;  /* workers that have to move, and have no place yet */
    int waiting;  /* workers that it starts with although they have none */
    msec horizon; /* until the next reclaim or its end, if that is too soon for a comeback */
};

struct migration_state {
    int comeback;      /* the size that it had before a loss; 0 once it is back, or need not be */
    bool is_hit;       /* the workers that it lacks were lost, and are no growth of gputide's */
    msec broken_at;    /* when something else was found to have stopped a worker; else 0 */
    bool only_drained; /* that was a drain */
    msec moved_at, risk_moved_at;

    msec stopped_at; /* when gputide last stopped all of its workers */
    bool is_stopped; /* and has yet to start them */
};
