/*
 * Backward induction over (time step, home pool, mode, market state, work left).
 *
 * A mode is waiting, a size in the home pool, or a size on demand. The market state is that of the
 * home pool: offered or not, for how long, and its recent share. Other pools enter only as a chance
 * to move, which keeps the table linear in their number. A cell holds the expected cost of keeping
 * the mode for one step and choosing well afterwards. A start is the same with the restart added to
 * the work left.
 */
#pragma once

#include "policy/plan/plan.h"

enum {
    AGES = 6,
    SHARES = 4,
    STATES = 2 * AGES * SHARES,
    MOST_HOMES = 5,
    MOST_MODES = 2 + 2 * MOST_PLAN_SIZES,
    MOST_EDGES = 6,
    LANES = 8, /* rows are worked in blocks of this many cells, which compilers vectorise */
    FEWEST_STEPS = 24,
};

struct plan_mode {
    bool spot;
    struct plan_option option;
    double rate, price; /* work and money per hour */
};

struct plan_home {
    int pool;
    double work_price;
    struct plan_mode modes[MOST_MODES]; /* those that are not on spot are the same in every home */
    struct plan_edges {
        int count, to[MOST_EDGES];
        float chance[MOST_EDGES];
    } * edges; /* by state; only while the table is being filled */
};

struct plan_table {
    struct plan_home homes[MOST_HOMES];
    int home_count, mode_count;

    bool has_net;             /* else on-demand prices are only what lateness is taken to cost */
    double restart;           /* hours */
    struct plan_mode fastest; /* on demand: what the safety net runs */
    double step, cell;        /* hours; work */
    double head_start;        /* hours by which step 0 began before the problem's `now` */
    int steps, kept, cells;
    struct plan_slice {
        int low, width; /* the cells that can be reached */
        float *costs;   /* by home, mode, state and cell */
    } * slices;         /* of the first `kept` steps */
    /* Once it is condensed, in place of the slices. */
    struct plan_outlook {
        float *costs; /* by moment and option */
        msec from, spacing;
        /* How things stood at the first moment. */
        struct plan_option current;
        double work_left, rate;
        msec stall;
        int region;
        uint64_t offered; /* a bit for each pool */
    } outlook;

    struct plan_problem problem; /* last, for the same reason as its pools */
};

/* The expected cost of finishing if the job takes `option` now; INFINITY if it was not weighed. */
double plan_table_cost(const struct plan_table *table, const struct plan_problem *problem,
                       struct plan_option option);
/*
 * Waiting on the strength of a wasteful size to catch up with is a bet that loses. So nothing
 * counts on a size whose work costs much more than that of a smaller one which is fast enough.
 */
int plan_largest_on_demand(const struct plan_problem *problem, int pool);
/* Whether some on-demand pool can take the job. */
bool plan_has_net(const struct plan_problem *problem);

/* The rest is shared by table.c, which lays the table out, induce.c and outlook.c. */

int plan_age_bucket(double age);
int plan_age_after_flip(double step);
double plan_share_place(double share);
int plan_usual_room(const struct plan_problem *problem, const struct plan_pool *pool);
int plan_present_room(const struct plan_problem *problem, const struct plan_pool *pool);
double plan_top_rate(const struct plan_table *table);
struct plan_slice plan_band_at(const struct plan_table *table, int step);
void plan_induce(struct plan_table *table);
void plan_table_drop_slices(struct plan_table *table);
double plan_table_hours_left(const struct plan_table *table, msec now);
bool plan_outlook_holds(const struct plan_table *table, const struct plan_problem *problem);
double plan_outlook_cost(const struct plan_table *table, const struct plan_problem *problem,
                         struct plan_option option);

/* At the end of the problem, and so of a table. */
static inline size_t plan_unused_bytes(const struct plan_problem *problem)
{
    return (size_t)(MOST_PLAN_POOLS - problem->pool_count) * sizeof(struct plan_pool);
}

static inline int state_of(bool offered, int age, int share)
{
    return (offered * AGES + age) * SHARES + share;
}

static inline bool is_offered(int state)
{
    return state >= STATES / 2;
}

static inline double work_at(const struct plan_table *table, int cell)
{
    return cell * table->cell;
}

/* What it costs to go to on-demand now and stay there. */
static inline double net_cost(const struct plan_table *table, double work)
{
    return table->fastest.price * (work / table->fastest.rate + table->restart);
}

static inline bool is_net_mode(const struct plan_table *table, const struct plan_mode *mode)
{
    return !mode->spot && plan_option_equal(mode->option, table->fastest.option);
}

static inline size_t row_index(const struct plan_table *table, int home, int mode, int state)
{
    return ((size_t)home * (size_t)table->mode_count + (size_t)mode) * STATES + (size_t)state;
}

/* Hours until the option gives work, if a start takes `restart`. */
static inline double stall_before(const struct plan_problem *problem, struct plan_option option,
                                  double restart)
{
    if (plan_option_equal(option, problem->current))
        return plan_hours(problem->stall);
    bool leaves = problem->current.size && option.pool != problem->current.pool;
    return restart + (leaves ? plan_hours(problem->stop) : 0);
}

static inline double move_cost(const struct plan_problem *problem, int from_region, int to_pool)
{
    return from_region >= 0 && from_region != problem->pools[to_pool].region ? problem->move_cost
                                                                             : 0;
}
