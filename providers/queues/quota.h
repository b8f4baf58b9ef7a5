/* Queues and their quotas, in one form for Kueue and Volcano, and how much of a quota is free. */
#pragma once

#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"

enum queue_type {
    QUEUE_LOCAL,
    QUEUE_CLUSTER,
    QUEUE_COHORT,
    QUEUE_VOLCANO,
    QUEUE_TYPE_COUNT,
};

/* Of queues above or below one another. */
enum {
    MOST_QUEUE_LEVELS = 32
};

/* Amounts are in thousandths. They are reals, as the sum of two quotas may exceed 64 bits. */
struct quota {
    char *flavor; /* "" under Volcano */
    char *resource;
    double nominal, used;
    double borrowing_limit, lending_limit; /* infinite if there is none */
};

struct queue {
    enum queue_type type;
    char *uid;
    char *name;   /* "namespace/name" for a LocalQueue */
    char *parent; /* its ClusterQueue, cohort or parent Queue; may be NULL */
    char *closed; /* why it admits nothing now; else NULL */
    bool unreadable;
    bool is_awaited; /* a job waits to be admitted */
    VEC(struct quota) quotas;
    UT_hash_handle by_name, by_uid;
};

/* Empty when zeroed. */
struct queue_set {
    struct queue *by_name[QUEUE_TYPE_COUNT], *by_uid[QUEUE_TYPE_COUNT];
};

/* Replaces the queue with this uid; a NULL object removes it. After an error it is `unreadable`. */
bool queue_set_put(struct queue_set *set, enum queue_type type, const char *uid,
                   const json_t *object, struct error *error);
void queue_set_clear(struct queue_set *set, enum queue_type type);
/* Both give NULL if there is none. A NULL `flavor` finds the first that covers the resource. */
const struct queue *queue_find(const struct queue_set *set, enum queue_type type, const char *name);
const struct quota *queue_quota(const struct queue *queue, const char *flavor,
                                const char *resource);

/* An amount that a job has asked of a queue, and that the queue's status may not show yet. */
struct charge {
    const struct queue *queue;
    const char *flavor, *resource;
    double amount;
};

struct charges {
    struct charge *items;
    size_t count, capacity;
};

struct headroom {
    const struct queue *queue; /* that sets the limit: the one asked about, or a Volcano parent */
    double nominal;
    double own;     /* free, with nothing borrowed and nothing taken back from a borrower */
    double in_all;  /* free, with what can be borrowed */
    bool lent;      /* part of its unused quota is in use by others */
    bool uncertain; /* a queue that it depends on is unreadable, or they form a loop */
};

/* For a ClusterQueue or a Volcano Queue. Where nothing limits the resource, it is infinite. */
struct headroom queue_headroom(const struct queue_set *set, const struct queue *queue,
                               const char *flavor, const char *resource,
                               const struct charges *charges);
/* A quantity in thousandths; NAN if it is none. */
double quota_amount(const json_t *value);
