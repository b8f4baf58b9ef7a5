/* The sum of a run over its jobs, and what a policy saves against a baseline. */
#pragma once

#include "agent/replay/sim.h"

struct replay_total {
    struct replay_result sum; /* of the amounts and counts */
    int deadlines, missed_deadlines;
    double mean_completion; /* in seconds; NAN unless every job that has work finished */
};

/* `results` has one for each job from `first` on. */
struct replay_total replay_total_of(const struct scenario_job *first,
                                    const struct replay_result *results, size_t count);
/* NAN if it did no useful work. */
double replay_cost_per_work(const struct replay_total *total);

/* Both figures are NAN if either run lacked a price. */
struct replay_saving {
    double amount;   /* the baseline's cost less the policy's */
    double per_work; /* the share of the baseline's cost for each hour of useful work */
    /*
     * Why the two runs are not alike, to follow the baseline's name: "missed 1 deadline". Empty if
     * they are. Whatever shows a figure shows this beside it.
     */
    char caveat[200];
};

struct replay_saving replay_saving_of(const struct replay_total *policy,
                                      const struct replay_total *baseline);
