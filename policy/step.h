/* The steps that a decision is carried out by. Each holds everything that is written for it. */
#pragma once

#include "base/alloc.h"
#include "base/codec.h"

/* agent/actions/steps/NAME.c says how each is run. The names are stored, and must not change. */
#define STEP_TYPES(X)                                                                              \
    X(RESIZE, resize)                                                                              \
    X(FLOOR, floor)                                                                                \
    X(RENEW, renew)                                                                                \
    X(EVICT, evict)                                                                                \
    X(STOP, stop)                                                                                  \
    X(WAIT, wait)                                                                                  \
    X(START, start)                                                                                \
    X(DRAIN, drain)                                                                                \
    X(RESERVE, reserve)                                                                            \
    X(MARK, mark)

enum step_type {
#define X(id, name) STEP_##id,
    STEP_TYPES(X)
#undef X
    STEP_TYPE_COUNT
};

enum {
    MOST_STEPS = 8
};

/* What follows when a step has not succeeded by its deadline. */
enum fallback {
    FALLBACK_ABANDON, /* the list ends, and the job is judged afresh */
    FALLBACK_NEXT,    /* the next step begins */
    FALLBACK_RETRY,   /* nothing else would do, so it is tried until it succeeds */
};

struct step_group {
    char *name;
    int size; /* for STEP_FLOOR, the lower bound */
};

struct step_worker {
    char *name, *uid;
};

/* What is done to a node for a job: see agent/reservations/reservations.h. */
enum reservation_type {
    RESERVATION_KEEP,    /* only the job's pods may come */
    RESERVATION_DOOMED,  /* its pods may not, while the node is going away */
    RESERVATION_AT_RISK, /* nor here, until they have places outside the flagged pool */
    RESERVATION_VACATED, /* nor on one that a shrink is to empty */
    RESERVATION_TYPES,
};

extern const char *const reservation_names[RESERVATION_TYPES];

struct step_node {
    char *name;
    enum reservation_type type;
    int pods; /* that it is kept for */
    msec lasts;
};

struct step {
    enum step_type type;
    int from, to;                    /* totals of `groups`, before and after */
    VEC(struct step_group) groups;   /* those that are not named stay as they are */
    VEC(struct step_worker) workers; /* to evict, drain or mark, or for a shrink to remove */
    VEC(struct step_node) nodes;     /* to reserve */
    json_t *node_selector;           /* to merge into the pod template; usually NULL */
    json_t *placed;      /* with that, for gputide/placed, which goes if this has no "place" */
    bool counts_on_room; /* a start whose size had room when it was chosen */
    bool suspends;       /* it reaches size 0 by the kind's own switch */

    msec timeout; /* from its beginning to its deadline; with 0 it has one try */
    enum fallback fallback;
    bool is_alternative; /* it is skipped if the step before it has succeeded */
};

/* Empty when zeroed. */
struct steps {
    int count;
    struct step items[MOST_STEPS];
};

/* For base/codec.h. */
extern const struct field steps_fields[];

void steps_clear(struct steps *steps);
/* Whether `a` is the same as what `b` has from its step `first` on. */
bool steps_equal(const struct steps *a, const struct steps *b, int first);
