/* What the service would know and remember of one simulated job, with or without a cluster. */
#pragma once

#include "agent/replay/sim.h"
#include "policy/plan/advise.h"
#include "policy/profile/observe.h"
#include "signals/price_facts.h"

struct planning {
    struct plan_job job;
    struct plan_place places[MOST_PLAN_POOLS]; /* in the order of the job's pools */
    struct plan_pace pace;
    struct plan plan;
    struct plan_table *table;
};

struct learning {
    struct profile profile, *shared; /* the second may be NULL */
    struct efficient_advice advice;
    msec stalled; /* of the present restart, so far */
    msec warm_at;
    int restarts_timed;
    /* The result as it was at the last look. */
    msec stalled_before;
    int restarts_before;
    double work_before;
};

struct driven {
    struct situation situation;
    struct facts facts;
    struct job_state state;
    struct decision decision;
    unsigned wanted; /* the facts that the rules read */
    int steered;     /* the pool that the plan has tied it to, or -1 */
    msec started, pending_since;
    struct reclaim_hour {
        int64_t number;
        double reclaims, spot_hours;
    } hours[24], day; /* the last ones, as the service keeps them, and their sum */
    struct learning learning;
    struct profile_view profile; /* what the policy may know, as of driven_observe() */
    struct planning *planning;
};

/* driven.c */

void driven_begin(struct replay_run *run);
void driven_stop(struct replay_run *run);
/* Adds `workers` in a pool to the sums behind price.* and job.cost. */
void driven_add_price(const struct replay_run *run, int pool, int workers, struct price_sums *sums);
/* Since the last step it lost `reclaimed` of its `on_spot` workers. */
void driven_note_reclaims(const struct replay_run *run, int reclaimed, int on_spot);
/* Sets all facts but cluster.* and preempt.rate, once the workers have been counted. */
void driven_observe(const struct replay_run *run, const struct price_sums *placed);
/* What it would decide now. Changes nothing. */
struct decision driven_foresee(const struct replay_run *run);
/* Puts the decision into words, if the run is watched. */
void driven_describe(struct replay_run *run);
/* Takes a decision to resize as written. Gives the pool that the job is now tied to, or -1. */
int driven_change(struct replay_run *run);

/* learning.c */

void learning_begin(const struct replay_run *run);
/* For the report; NULL if nothing was learnt. */
json_t *learning_describe(const struct replay_run *run);
/* Adds the last step to the profile, and tells the situation and the facts. Once for each step. */
void learning_follow(const struct replay_run *run);

/* planning.c */

struct planning *planning_begin(const struct replay_run *run);
/* Gives the situation the planner's advice. */
void planning_advise(const struct replay_run *run);
