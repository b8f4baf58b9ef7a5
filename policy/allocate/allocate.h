/*
 * The step between the rules' wishes and the writes: who gets the room and the budgets, and who
 * gives way. The result does not depend on the order of the demands, the nodes or the waiting pods.
 */
#pragma once

#include "policy/allocate/room.h"
#include "policy/bounds.h"
#include "policy/budget.h"

/* A cost that is not known, in money or in GPUs. */
#define UNPRICED (-1)
#define WHOLE_GPU 1000
/* A cap on money that only an unknown price breaks. */
#define ANY_KNOWN_PRICE (INT64_MAX / 2)

enum measure {
    MEASURE_MONEY, /* per hour */
    MEASURE_GPUS,  /* WHOLE_GPU for each */
    MEASURE_COUNT,
};

enum {
    BUDGETS_PER_JOB = 2,
    NOBODY = -1,
};

/* One budget. What is in use is summed from the slots of the demands under it. */
struct budget_limit {
    int64_t caps[MEASURE_COUNT]; /* or NO_CAP */
    bool shrinks;
};

enum slot_state {
    SLOT_TAKEN,    /* by a pod on `node` */
    SLOT_PENDING,  /* its pod is not bound yet */
    SLOT_PROMISED, /* its pod is not created yet */
    SLOT_EMPTY,    /* no pod is expected */
};

/* One unit of a job's size. */
struct slot {
    enum slot_state state;
    int group, kind, node;
    bool blind;         /* the operator may remove any of its group's blind slots instead */
    bool fresh;         /* the scheduler is about to place it */
    msec unschedulable; /* since when; else 0 */
    int64_t costs[MEASURE_COUNT]; /* each may be UNPRICED */

    int placed_below; /* these are the allocation's own */
    bool is_counted, is_granted;
};

/* What one more worker takes of one of allocation.quotas. */
struct charge {
    int quota;
    int64_t amount;
};

struct demand_group {
    int kind;
    int size, most, step;
    int doomed;                   /* workers that need a place to move to */
    int64_t costs[MEASURE_COUNT]; /* of one more worker, at most */
    size_t first_charge, charge_count;

    /* Results. */
    int share;        /* its size once everybody has given way */
    int granted;      /* workers that may be added now */
    int replacements; /* places kept for the doomed */
    int spare;        /* places that nobody was promised */
};

enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_NODES,
    OBSTACLE_LOAD,
    OBSTACLE_QUOTA,   /* `culprit` is the quota */
    OBSTACLE_CAUTION, /* one step at a time */
    OBSTACLE_MONEY,   /* for these four, `culprit` is the budget */
    OBSTACLE_GPUS,
    OBSTACLE_UNPRICED,
    OBSTACLE_UNCOUNTED,
};

struct grant {
    int share; /* its size once everybody has given way */
    struct share limits;
    bool deferred; /* it could grow, but waits for other pods to land or to leave */
    enum obstacle obstacle;
    int culprit;
    int rival; /* a demand above its minimum on the same nodes, or NOBODY */
    /* Behind limits.shrink_reason; each may be NOBODY. */
    int for_demand, for_waiter, for_budget;
    int64_t free_gpus; /* on its nodes, before anybody grows */

    /* Only if some job has a curve. */
    int equal_share, assured; /* the second is served before any job's speed counts */
    bool by_speed;            /* this one has, and the rest is set */
    int useful;               /* more workers add next to nothing; else MOST_WORKERS */
    int most;                 /* it is not worth more workers now */
    int least_growth;         /* less would not repay the restart */
};

/* How a job's speed depends on its size. Zeroed, that is not known and it gets an equal share. */
struct demand_curve {
    size_t first_rate; /* in allocation.rates, one for each size from 0 to `reach` */
    int reach;
    double restart_share; /* the part of the time at a new size that its restart would take */
    double doubt;         /* relative; a smaller gain may be noise */
    double max_slowdown;
    double age, done; /* in hours, and from 0 to 1; the second is NAN if its end is not known */
    int own_size;     /* as its owner set it */
};

struct demand {
    uint64_t key; /* unique; it breaks ties */
    int priority;
    double weight;
    int size, wish;
    int floor;            /* it is served first up to this, and never cut below it */
    struct bounds bounds; /* the sizes that it may grow to */
    int least_growth;
    int least; /* it can give up no slot below this: its size, if it is pinned */

    bool fits;       /* it grows only into free room */
    bool shares;     /* it takes room from others, and gives room to them, to be fair */
    bool cautious;   /* something is not modelled: it takes from nobody, and one step at a time */
    bool unmodelled; /* nobody can tell whether a yield would let its workers land */
    bool steady;     /* it shrinks only to yield */
    bool ready;      /* nothing but its share keeps it from growing now */
    bool patient;    /* it would rather wait a moment than resize twice */
    bool yields, counts_free_gpus;
    bool yields_once; /* with a yield it gives up all that would soon cost it another */
    msec yield_after;
    double max_load;
    int budgets[BUDGETS_PER_JOB]; /* or NOBODY */
    struct demand_curve curve;

    size_t first_group, group_count; /* in the order in which they grow */
    size_t first_slot;               /* `size` of them; a shrink removes the last */

    struct grant grant; /* the result */
};

/* An unbound pod that is no demand's slot. */
struct waiter {
    uint64_t key;
    int kind;
    msec unschedulable; /* since when; else 0 */
    bool unmodelled;    /* nobody can tell whether a yield would let it land */

    struct room_place place; /* the result */
};

/* A pod that its job no longer wants, but whose deletion has not begun. */
struct departure {
    int kind, node;
};

/* A new worker's place. */
struct promise {
    int demand, group;
    struct room_place place;
};

/* Each is one over the hours that a job would still take at some size, if its end is known. */
typedef VEC(double) rate_list;

struct allocation {
    msec now;
    bool is_rehearsal; /* nothing will be written, so no growth waits for another */
    struct room room;
    VEC(struct demand) demands;
    VEC(struct demand_group) groups;
    VEC(struct slot) slots;
    rate_list rates;
    VEC(struct charge) charges;
    VEC(int64_t) quotas; /* what is left of each */
    VEC(struct budget_limit) budgets;
    VEC(struct waiter) waiters;
    VEC(struct departure) departures;

    /* Results. */
    VEC(struct promise) promises;
    int passes;
    msec next_look; /* when a pod will have waited long enough for another yield; or 0 */
};

/* Fills in the results. It uses up the room and the quotas, and places the unbound. */
void allocate(struct allocation *allocation);
void allocation_clear(struct allocation *allocation);
