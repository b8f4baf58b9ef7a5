/* The planner's problem and its solution. advise.h is the way in. */
#pragma once

#include "base/money.h"
#include "policy/bounds.h"
#include "policy/plan/market.h"
#include "policy/plan/pace.h"

enum {
    MOST_PLAN_POOLS = 64,
    MOST_PLAN_SIZES = 6,
};

struct plan_settings {
    struct origin origin;
    msec restart_cost, margin;
    double scaling;
    money move_cost;
    bool steer, steer_type, suspend;
};
extern const struct section plan_section;

struct plan_pool {
    bool spot;
    int region;                   /* any number from 0; a move between two costs `move_cost` */
    double price;                 /* per worker-hour */
    int capacity;                 /* the most workers that the job could have there now */
    char gpu_type[MOST_GPU_TYPE]; /* as the profile names it */
    double guess; /* if the job has not run on that type, what scales the profile's rates; else 0 */
    bool has_failed; /* it was tried, and gave no rate */
    struct plan_market market;
};

/* Zeroed, it is waiting. */
struct plan_option {
    int pool, size;
};

/* Plain values only, so that a copy can be solved on another thread. */
struct plan_problem {
    msec now, deadline;
    msec look;   /* the longest time until the next decision */
    msec margin; /* by which `deadline` is early */
    msec warmup; /* from a start until a rate can be measured */
    double work_left;
    struct plan_pace pace;

    int sizes[MOST_PLAN_SIZES], size_count; /* ascending, above 0 */
    bool may_wait;
    double move_cost;

    struct plan_option current; /* where it runs; of size 0 if it does not */
    msec stall;                 /* what is left of its restart */
    msec stop;                  /* what leaving a pool in which it runs adds to a restart */
    int region;                 /* where it last ran; -1 if it never has */

    int pool_count;
    struct plan_pool pools[MOST_PLAN_POOLS]; /* last: a condensed table keeps only those in use */
};

struct plan_verdict {
    bool known;   /* false if it has no option, or no rate to go by */
    bool urgent;  /* going on as it is would risk the deadline */
    bool trial;   /* the size or GPU type is chosen to measure its rate */
    bool late;    /* the deadline will be missed whatever is done */
    bool has_net; /* some on-demand pool can take the job */
    struct plan_option choice, runner_up;
    double cost, runner_up_cost; /* expected, from now to the end; NAN if not known */
    msec slack; /* how long it could still go without working; negative when late */
};

struct plan_table;

/* Sets `sizes` and `may_wait`. Without a maximum, the job is not planned above `initial`. */
void plan_take_bounds(struct plan_problem *problem, const struct bounds *bounds, int initial);

/* Puts `size` among the sizes, in place of the nearest if they are full. */
void plan_include_size(struct plan_problem *problem, int size);

/* Sets each pool's `guess`, once the pools and the pace are there. */
void plan_guess_types(struct plan_problem *problem);
/* The best guess, in work per hour; 0 for waiting, and while nothing has been measured. */
double plan_rate(const struct plan_problem *problem, struct plan_option option);
/* The rate that a deadline may count on; 0 if that size has not been measured on that type. */
double plan_proven_rate(const struct plan_problem *problem, struct plan_option option);
/* What a unit of work costs there, which is how pools are ranked. INFINITY without a rate. */
double plan_work_price(const struct plan_problem *problem, struct plan_option option);
bool plan_same_type(const struct plan_pool *a, const struct plan_pool *b);
/* True of one pool of each type. */
bool plan_is_cheapest_of_type(const struct plan_problem *problem, int pool);

/* False without a spot pool, or without time to spare: there is then nothing to weigh. */
bool plan_is_worth_solving(const struct plan_problem *problem);
/* The slow half: expected costs from here to the deadline. NULL unless it is worth solving. */
struct plan_table *plan_solve(const struct plan_problem *problem);
/* Whether the table may still be used for this problem. Both of these accept NULL. */
bool plan_table_serves(const struct plan_table *table, const struct plan_problem *problem);
void plan_table_free(struct plan_table *table);
/* Replaces the table by a small one, which serves only while nothing happens to `problem`. */
struct plan_table *plan_table_condense(struct plan_table *table,
                                       const struct plan_problem *problem);
/*
 * What to solve for `problem`, given the last table or NULL: that table's own problem if it would
 * have served had it been whole. So condensing costs time, and does not change the choices.
 */
void plan_table_basis(const struct plan_table *table, const struct plan_problem *problem,
                      struct plan_problem *basis);
/* The bytes that condensing would free. Accepts NULL. */
size_t plan_table_size(const struct plan_table *table);

/* The quick half. With no table, options are priced as if nothing would ever change. */
void plan_choose(const struct plan_table *table, const struct plan_problem *problem,
                 struct plan_verdict *verdict);

static inline bool plan_option_equal(struct plan_option a, struct plan_option b)
{
    return a.size == b.size && (!a.size || a.pool == b.pool);
}
