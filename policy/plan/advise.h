/*
 * The planner, from what is known of a job to the sizes that it should have. The service and replay
 * both describe their job as a `plan_job`, and then call:
 *
 *   plan_pose()     which makes the problem: sizes, pools, room and work left;
 *   plan_solve()    unless the last table still serves; this is the slow part;
 *   plan_advise()   which chooses, and turns the choice into advice for policy_decide().
 *
 * What the planner has learnt (market.h, pace.h) is the caller's to keep between calls.
 */
#pragma once

#include "policy/plan/plan.h"
#include "policy/situation.h"

/* What stopping a job's workers is taken to last: Kubernetes' default grace period. */
#define PLAN_STOP_TIME (30 * SECOND)

/* Somewhere that the job can be put: a worker group, or for a steered job a zone. */
struct plan_place {
    bool spot;
    int group, region;
    double price;         /* per worker-hour; 0 while unknown */
    const char *gpu_type; /* as the profile names it; NULL unless all its nodes have the same */
    bool has_failed;      /* the job ran on that type for long enough, and gave no rate */
    int room;             /* workers that its nodes could hold, the job's own included */
    /* For a steered job: whether its template is tied to the place, and its live workers there. */
    bool is_selected;
    int workers;
    /* Workers that the budgets allow: now, once a spent period is over, and after a stop. */
    int affordable, affordable_later, affordable_anew;
    struct plan_market market;
};

struct plan_job {
    const struct policy *policy;
    const struct situation *situation;
    int initial;
    bool steers; /* it has one group, whose node selector is changed */
    struct plan_place *places;
    int place_count;     /* at most MOST_PLAN_POOLS */
    int affordable_anew; /* as for a place, where it is in none */

    msec now, deadline; /* the deadline less any margin */
    msec look;          /* the longest time until the next decision */
    double work, done;
    const struct plan_pace *pace;
    msec stall; /* what is left of its restart */
    msec stop;  /* how long its workers take to stop */
    int region; /* where it last ran; -1 if it never has */
    double move_cost;
};

enum plan_fault {
    PLAN_SOUND,
    PLAN_NO_SIZE,
    PLAN_NO_PRICE,
    PLAN_NO_RATE, /* the advice then only starts the job, so that it can be measured */
    PLAN_NO_ROOM,
};

enum plan_cap {
    PLAN_UNCAPPED,
    PLAN_CAPPED_BY_HOLD,
    PLAN_CAPPED_BY_BUDGET,
    PLAN_CAPPED_BY_QUEUE,
};

struct plan {
    /* From plan_pose(). */
    struct plan_problem problem;
    int place_of[MOST_PLAN_POOLS]; /* for each pool of the problem */
    enum plan_fault fault;
    enum plan_cap capped_by; /* what keeps it below its own largest size... */
    int cap;                 /* ...and at how many workers */
    int asked;               /* the place that the job's spec asks for, or -1 */
    int limited;             /* a place where a budget rules out a size that has room, or -1 */
    bool can_stop;

    /* From plan_advise(). */
    struct plan_verdict verdict;
    struct plan_advice advice;
    int destination;   /* the place that the advice leads to, or -1 */
    const char *stays; /* why it is not stopped or shrunk as the verdict has it; else NULL */
};

/* By place. Workers for which there is room count as starting; those without it do not count. */
struct plan_option plan_current(const struct plan_job *job);
/* Also brings the market of each of the job's places up to now. */
void plan_pose(const struct plan_job *job, struct plan *plan);
/* Without a table where one is worth solving, only the safety net changes anything. */
void plan_advise(const struct plan_job *job, const struct plan_table *table, struct plan *plan);
void plan_clear_advice(struct plan *plan);

/* The workers that stay in the other groups when the job is in this one. */
int plan_left_elsewhere(const struct situation *situation, int group);
