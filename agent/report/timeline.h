/* One job's price, size and usage over time, thinned to what a plot can show. */
#pragma once

#include "agent/history/ledger_slice.h"
#include "base/text.h"

enum series {
    SERIES_PRICE,
    SERIES_SIZE,
    SERIES_FIXED_SIZE,
    SERIES_RUNNING,
    SERIES_UTIL,
    SERIES_MODELLED_SIZE,
    SERIES_COUNT,
};

enum {
    MOST_STRETCHES = 1000,
    MOST_MARKS = 1000,
};

struct stretch {
    msec start, end;
    int size; /* at its start */
    bool unobserved;
    double sums[SERIES_COUNT], weights[SERIES_COUNT]; /* a weight of 0: not known */
};

enum mark_kind {
    MARK_RESIZE,
    MARK_REHEARSAL, /* decided, but not carried out */
    MARK_EVENT,     /* a reclaim notice, or a resize by hand */
};

struct mark {
    msec time;
    enum mark_kind kind;
    int from, to; /* -1 if it has no sizes */
    char *reason, *message;
};

/* Zeroed, but for its two texts, which it owns. */
struct timeline {
    char *job, *currency;
    VEC(struct stretch) stretches;
    msec grain;   /* stretches are merged up to this length */
    bool crowded; /* also across a change of size, as there are too many */
    VEC(struct mark) marks;
    size_t marks_dropped; /* the oldest, past MOST_MARKS */
};

/* Oldest first. A slice that has only unobserved hours is a gap. */
void timeline_add(struct timeline *timeline, const struct slice *slice, msec since, msec until);
/* From an entry of the decision log, or a replay's decision: {reason, message, from, to}. */
void timeline_mark(struct timeline *timeline, msec time, enum mark_kind kind, const json_t *entry);
void timeline_clear(struct timeline *timeline);
