/* Whether a job advances, and how fast, from readings of its counter, rate or log. */
#pragma once

#include "base/setting.h"
#include "policy/job_state.h"
#include "providers/metrics/promql.h"
#include "signals/work_reading.h"

/* The top-level group `progress`. */
struct progress_settings {
    struct origin origin;
    struct promql_template *counter, *rate; /* one of the two, unless the logs are read */
    bool logs;
    char *pattern;
    msec window, stall_after, recover_within;
};

/* Accepts NULL. */
static inline bool progress_reads_logs(const struct progress_settings *settings)
{
    return settings && (settings->logs || settings->pattern);
}

enum {
    PROGRESS_MARKS = 12
};

struct progress_mark {
    msec time;
    double value;
};

/* Zeroed at first. */
struct progress {
    struct progress_mark latest;                /* its time is 0 after a break in the readings */
    struct progress_mark marks[PROGRESS_MARKS]; /* of a counter, spread over the window */
    size_t mark_count;
    msec heard;      /* the last answer, even an empty one */
    msec flat_since; /* answers have shown no advance since then; 0 after a break */
    msec advanced;   /* it is known to have advanced after this moment */

    int size;           /* as last judged */
    bool owes_recovery; /* it was advancing when it was resized, and has not done so since */
};

struct progress_verdict {
    bool advancing;     /* since the warm-up, and recently */
    bool flat;          /* over the window: growing would be pointless */
    bool stalled;       /* for `stall_after` */
    bool not_recovered; /* for `recover_within`, after a resize */
    msec flat_for;
};

/* `value` is NULL if the query found no series. Silence for `longest_gap` is a break. */
void progress_add(struct progress *progress, const struct progress_settings *settings, msec time,
                  const double *value, msec longest_gap);
/* Nothing is known about the time since the last reading. */
void progress_break(struct progress *progress);
/* The readings were taken this much earlier than was thought. */
void progress_move_back(struct progress *progress, msec span);

struct fact progress_rate(const struct progress *progress, const struct progress_settings *settings,
                          msec warm_at);
/* Also notes a change of size. Judges by the times of the readings, so silence proves nothing. */
struct progress_verdict progress_judge(struct progress *progress,
                                       const struct progress_settings *settings,
                                       const struct job_state *state, msec warmup, msec warm_at);
