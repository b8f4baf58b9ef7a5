/* What a policy is compared with: baselines in the same simulator, and the offline optimum. */
#pragma once

#include "agent/replay/sim.h"

#define FIXED_WITH_FALLBACK "fixed-size"
#define NOT_IN_CLUSTER "is not modelled in a cluster"
#define FIXED_ON_SPOT "spot-only"
#define FIXED_ON_DEMAND "on-demand-only"

struct replay_baseline {
    const char *name;
    const struct replay_driver *driver;
    enum {
        AT_OWN_SIZE,
        AT_MOST,
        AT_BEST_SIZE, /* of those that the planner would weigh, in hindsight */
    } sizing;
    bool needs_deadline;
};

/* Ends in {0}. */
extern const struct replay_baseline replay_baselines[];
/* NULL if there is none. */
const struct replay_baseline *replay_baseline_named(const char *name);

/* Fills a result for each job. Gives NULL, or why the baseline does not apply. */
const char *replay_run_baseline(const struct scenario *scenario,
                                const struct replay_baseline *baseline,
                                const struct replay_watcher *watcher,
                                struct replay_result *results);

struct replay_optimum {
    double cost;
    bool exact; /* else a lower bound */
};

/*
 * The least that the job's work could cost by `until`, alone in the market and knowing the future,
 * at its allowed sizes up to `largest`. Gives NULL, or why there is no answer.
 */
const char *replay_optimum(const struct scenario *scenario, const struct scenario_job *scenario_job,
                           msec until, int largest, const struct replay_watcher *watcher,
                           struct replay_optimum *optimum);
