/* A scenario for `replay`: jobs, and a market as a list of changes in time. */
#pragma once

#include "agent/core/config.h"
#include "agent/replay/cluster/settings.h"
#include "agent/replay/speed.h"
#include "policy/budget.h"
#include "policy/plan/plan.h"
#include "providers/prices/sheet.h"

enum {
    MOST_REPLAY_SITES = 1024,
    MOST_REPLAY_TICKS = 100000000,
};

enum replay_capacity {
    REPLAY_ANY,
    REPLAY_SPOT,
    REPLAY_ON_DEMAND,
};

struct replay_job {
    struct origin origin;
    const char *name, *policy_name, *profile;
    int size, gpus, min, max;
    struct setting_ints sizes;
    bool elastic, restartable;
    enum {
        LAUNCHER_TORCHRUN,
        LAUNCHER_RAY,
    } launcher;
    msec work, deadline, arrival, restart_cost; /* `work` and `deadline` are 0 if absent */
    msec stop_time, grace, checkpoint_interval;
    money move_cost;
    struct speedup *speedup;
    struct setting_list speeds; /* of struct replay_speed */
    struct text_list zones, instance_types;
    bool progress;
    bool on_demand;
    enum replay_capacity capacity_type; /* in its own node selector */
};

struct replay_settings {
    struct origin origin;
    const char *label, *prices, *capacity, *usage;
    msec tick, duration, *start;
    int version;
    bool notices;
    double idle_below;
    struct cluster_settings *cluster; /* NULL if each worker is an instance of its own */
    struct budget *budget;
    struct setting_list jobs, policies, on_demand_prices;
};

/* One instance type in one zone. Pool 2n is site n on spot, and pool 2n+1 is it on demand. */
struct replay_site {
    const char *zone, *instance_type;
    int region, gpus;
};

struct replay_event {
    msec time;
    enum replay_change {
        CHANGE_PRICE,
        CHANGE_CAPACITY,
        CHANGE_UTIL,
        CHANGE_MEMORY,
    } what;
    int subject;  /* a pool, or for usage a job */
    double value; /* NAN for usage that is not known */
    size_t order;
};

/* A job with what the scenario makes of it. */
struct scenario_job {
    const struct replay_job *job;
    const struct policy *policy;
    struct bounds bounds;
    VEC(int) pools;            /* that it may use */
    msec submitted, arrival;   /* the second is the first tick from then on */
    msec deadline;             /* the last end of a tick that is in time; 0 for none */
    bool has_util, has_memory; /* in the usage file */

    /* In a cluster only. */
    int gpus;                                    /* of each worker */
    int shape;                                   /* the first job whose workers need the same */
    uint64_t usable[2 * MOST_REPLAY_SITES / 64]; /* `pools` as bits */
};

struct scenario {
    const struct replay_settings *settings;
    struct conf *conf;
    struct config *config;    /* NULL unless a policy comes from the configuration */
    struct price_sheet sheet; /* owns the sites' texts */
    const char *currency;
    bool has_on_demand;
    VEC(struct replay_site) sites;
    int region_count;
    VEC(struct replay_event) events; /* oldest first */
    VEC(struct scenario_job) scenario_jobs;
    VEC(int) fixed_nodes;        /* their pools */
    const struct budget *budget; /* the overall one, or NULL */
    msec start, end;
    struct text_list warnings;
};

/* `config_path` is read for policies that the scenario lacks. NULL if there is any fault. */
struct scenario *scenario_load(const char *path, const char *config_path, struct faults *faults);
void scenario_free(struct scenario *scenario);

/* For scenario_load(): reads the three tables into sites and events. */
void scenario_read_tables(struct scenario *scenario, struct faults *faults);

struct on_demand_price {
    struct origin origin;
    const char *instance_type;
    money price;
};

/* What its owner declares, before it has any worker. */
void scenario_job_situation(const struct scenario_job *scenario_job, struct situation *situation);

static inline bool scenario_job_may_use(const struct scenario_job *scenario_job, int pool)
{
    return scenario_job->usable[pool / 64] >> (pool % 64) & 1;
}

/* Work per unit of time at `size`, in RATE_UNITs, on a type that has no speed of its own. */
static inline int64_t replay_rate(const struct replay_job *job, int size)
{
    return speedup_rate(job->speedup, size);
}

int64_t replay_rate_in(const struct scenario *scenario, const struct scenario_job *scenario_job,
                       int pool, int size);

static inline bool replay_is_spot(int pool)
{
    return pool % 2 == 0;
}

static inline const struct replay_site *replay_site_of(const struct scenario *scenario, int pool)
{
    return &scenario->sites.items[pool / 2];
}

static inline int replay_node_gpus(const struct scenario *scenario, int pool)
{
    return replay_site_of(scenario, pool)->gpus ? replay_site_of(scenario, pool)->gpus : 1;
}
