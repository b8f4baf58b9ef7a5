/*
 * The model that scores policies and baselines alike. Each tick a job waits, or holds some
 * instances of one pool and is billed for the whole tick. Any change of those costs a restart.
 * In a scenario with a `cluster`, cluster/cluster.h places and bills the workers instead.
 */
#pragma once

#include "agent/replay/scenario.h"
#include "policy/decide.h"

struct replay_offer {
    double price; /* per instance-hour; 0 while it has none */
    int capacity, used;
};

/* The market at one moment. */
struct replay_world {
    const struct scenario *scenario;
    msec now;
    struct replay_offer *offers; /* by pool */
    struct replay_usage {
        double util, memory;   /* NAN if not known */
    } * usage;                 /* by job */
    struct profile **profiles; /* that jobs share, by the first job to name each; else NULL */
    size_t next_event;
    struct replay_cluster *cluster; /* NULL if there is none */
};

struct replay_result {
    double spot_cost, on_demand_cost, restart_cost, move_cost,
        unused_cost;    /* these add up to the cost */
    double work_hours;  /* at size 1 */
    double useful_work; /* the part of that in which its GPUs were not idle */
    double gpu_hours;
    msec stalled;
    msec unpriced; /* it wanted workers, and no pool that it could use had a price */
    msec ended;    /* the end of its last tick */
    int resizes, restarts, evictions, largest;
    bool finished, missed_deadline;
};

/* One job on its way through the scenario. */
struct replay_run {
    const struct replay_world *world;
    const struct scenario_job *scenario_job;
    int index;
    struct plan_option held; /* `pool` counts the scenario's pools */
    struct plan_option lost; /* what it was evicted from at the start of this tick */
    int region;              /* where it last ran; -1 if it never has */
    int64_t rate;            /* of what it holds */
    msec span;               /* of the last step */
    int trained;             /* the size that it had then */
    const char *trained_on;  /* the instance type that it last ran on, or "mixed"; else NULL */
    msec stall;              /* what is left of its restart */
    msec stop;               /* the part of that restart which its old workers took to stop */
    int64_t work;            /* done, in milliseconds times RATE_UNIT */
    struct replay_result result;
    bool over;

    int size;    /* for the driver: the size that it is to keep */
    bool stops;  /* set by the driver for one tick: what it holds is stopped as a whole first */
    void *state; /* the driver's, zeroed at its `size` */
    /* Set by a driver that decides by a policy, for one tick. The sentence only if watched. */
    const struct decision *decision;
    bool is_watched;
    char *message;
};

struct replay_driver {
    size_t size;
    /* What to hold for this tick; it must fit replay_room(). Counts its own resizes. */
    struct plan_option (*choose)(struct replay_run *run);
    void (*stop)(struct replay_run *run); /* optional */
    bool avoids_spot, avoids_on_demand;
    bool runs_in_cluster; /* where `choose` is not called */
};

/* Runs the job's policy through the code that the service uses. */
extern const struct replay_driver replay_policy_driver;

/* One tick of one job, for timelines. */
struct replay_tick {
    const struct replay_run *run;
    msec time, span;
    double price; /* per instance-hour, of the pool held or else the cheapest on spot; 0 if none */
    double util;  /* NAN if not known */
    double cost, work_hours, useful_work; /* of this tick */
};

/* The callbacks are optional. */
struct replay_watcher {
    void (*tick)(void *context, const struct replay_tick *tick);
    void (*progress)(void *context, double share); /* called often */
    void *context;
    void (*ended)(void *context, const struct replay_run *run);
};

/* Fills a result for each job. `sizes`, by job, may be NULL for each job's own. */
void replay_simulate(const struct scenario *scenario, const struct replay_driver *driver,
                     const int *sizes, const struct replay_watcher *watcher,
                     struct replay_result *results);
double replay_cost(const struct replay_result *result);

void replay_world_open(struct replay_world *world, const struct scenario *scenario);
/* Only forwards. */
void replay_world_advance(struct replay_world *world, msec now);
void replay_world_close(struct replay_world *world);

/* For drivers. */

/* The most instances that the job could hold in the pool, its own included. */
int replay_room(const struct replay_run *run, int pool);
/* Among its pools of that kind with room for `size`; -1 if there is none. */
int replay_cheapest(const struct replay_run *run, bool spot, int size);
/*
 * Where a scheduler would put `size` workers: as many as fit on spot, in the pool that takes the
 * most, and on demand only if none fit. The job stays put if it can, unless it may `regroup`.
 */
struct plan_option replay_place(const struct replay_run *run, int size, bool regroup);
/* The most of `size` workers that could run in the pool, as an allowed size or 0. */
int replay_fit(const struct replay_run *run, int pool, int size);
/* In hours at size 1. */
double replay_work_left(const struct replay_run *run);
int replay_gpus(const struct replay_run *run, int pool);
/* Per hour: its GPUs' part of a node. 0 while that has no price. */
double replay_worker_price(const struct replay_run *run, int pool);
int replay_workers_in(const struct replay_run *run, int pool);

/* For the cluster's model, which has steps of its own. */

void replay_note_start(struct replay_run *run);
/* Credits the work of what it holds. Gives how much of `span` a restart took. */
msec replay_train(struct replay_run *run, msec span);
bool replay_lacks_prices(const struct replay_run *run, const struct replay_driver *driver);
/* Tells the watcher what has been added to the result since it was `before`. */
void replay_end_step(struct replay_run *run, const struct replay_watcher *watcher,
                     const struct replay_result *before, msec span);
void replay_show_progress(const struct replay_world *world, const struct replay_watcher *watcher);
