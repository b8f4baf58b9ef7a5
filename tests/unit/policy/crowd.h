/* A made-up cluster full of jobs, for the tests and the benchmark of the allocation step. */
#pragma once

#include "base/random.h"
#include "policy/allocate/allocate.h"

enum {
    CROWD_GPUS,
    CROWD_CPUS,
    CROWD_PODS,
    CROWD_DIMENSIONS,
};

struct crowd_node {
    int64_t capacity[CROWD_DIMENSIONS], foreign[CROWD_DIMENSIONS];
    int pool;
};

struct crowd_kind {
    struct room_needs needs;
    unsigned pools; /* a bit for each that it may land in */
    money price;
};

/* With one worker group. */
struct crowd_job {
    struct demand demand;
    int kind;
    VEC(struct slot) slots;
    /* With a demand.curve: its rate is n / (1 + serial * (n - 1) + clash * n * (n - 1)). */
    double hours, serial, clash; /* the first is its time left at size 1 */
};

/* Empty when zeroed. */
struct crowd {
    VEC(struct crowd_node) nodes;
    VEC(struct crowd_kind) kinds;
    VEC(struct crowd_job) jobs;
    VEC(struct waiter) waiters;
    VEC(struct budget_limit) budgets;
};

#define CROWD_NOW (1000 * DAY)

void crowd_add_node(struct crowd *crowd, int gpus, int cpus, int pool);
int crowd_add_kind(struct crowd *crowd, int gpus, int cpus, unsigned pools);
/* It grows to fit, shares, is ready, and has no worker yet. */
struct crowd_job *crowd_add_job(struct crowd *crowd, int kind, int floor, int wish);
/* With NO_NODE, the worker has been unschedulable for an hour. */
void crowd_slot(struct crowd *crowd, struct crowd_job *job, int node);
void crowd_add_waiter(struct crowd *crowd, int kind, msec waited);
/* Mixed nodes, shapes, terms and budgets, with most of the room in use. */
void crowd_make_up(struct crowd *crowd, struct random *random, int nodes, int kinds, int jobs);
/* It has just begun, restarts in no time, and has been measured at every size that it may have. */
void crowd_add_curve(struct crowd_job *job, double hours, double serial);
/* For three jobs in four. */
void crowd_make_up_curves(struct crowd *crowd, struct random *random);
void crowd_clear(struct crowd *crowd);

/* With `shuffle`, jobs, nodes and waiters are listed in another order. Keys are indexes + 1. */
void crowd_present(const struct crowd *crowd, struct random *shuffle,
                   struct allocation *allocation);
/* Makes an unshuffled allocation come true. */
void crowd_obey(struct crowd *crowd, const struct allocation *allocation);
