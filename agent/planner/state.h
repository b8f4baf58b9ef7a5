/*
 * The planner in the service. The choice itself is made by policy/plan/advise.h, as in replay.
 *
 * Each real evaluation brings the job's places (places.c) and its work done (work.c) up to date,
 * describes the job to the planner (pose.c), and keeps the answer. `explain` only reads that
 * answer. Tables are solved in a task (tables.c); until a job has one, only its safety net acts.
 * Limits that the choice does not weigh take slack away afterwards (limits.c).
 */
#pragma once

#include "agent/core/agent.h"
#include "agent/planner/goal.h"
#include "agent/steering/survey.h"
#include "policy/plan/advise.h"

#include <math.h>

#define PLANS_SPACE "plans"

enum {
    MOST_PLACES = MOST_GROUPS
};

/* Somewhere that the planner can put the job: a worker group, or under `steer` a zone. */
struct place {
    char name[128];
    int group;
    bool spot;
    bool mixed;       /* its workers could land on spot or on demand */
    bool has_types;   /* they could land on several instance types */
    bool has_failed;  /* the job ran on its type for long enough, and gave no rate */
    json_t *selector; /* under `steer`: the node labels that lead there */
    double price;     /* per worker-hour; 0 while unknown */
    double last_price;
    struct pool pool; /* the most expensive that its workers could land in */
    double share;     /* of such a node that a worker takes */
    int room;         /* workers of this job that its nodes could hold, its own included */
    int affordable;   /* workers that the budgets allow it there */
    msec seen;        /* when it last had a node */
    struct plan_market market;
};

/* What outlasts the service. */
struct progress_record {
    double done;
    bool by_counter;
    msec counted;          /* `done` is as of then */
    msec starting;         /* when the start that is under way, or the last, began */
    bool working;          /* that start is over */
    wall_time last_start;  /* of the youngest worker */
    struct plan_pace pace; /* taken from the profile at each look */
    char region[32];       /* where it last ran */
};

struct planned_job {
    struct job *job;
    char trouble[300]; /* why there is no plan; "" if there is one */
    struct goal goal;
    msec margin; /* by which the plan aims to beat the deadline */
    struct progress_record progress;
    int running;  /* as of progress.counted; -1 if that was before the service started */
    bool is_seen; /* its work has been counted since the service started */
    msec joined;  /* when the youngest worker started, by this host's clock */
    /* The time before the job was first seen, which only the time of day can measure. */
    struct {
        wall_time from;
        msec until, span;
        double rate;
    } unseen;
    double start_counter; /* the counter when the start began */
    struct plan_option started;
    msec trial_since; /* it has run in `trial_place`, whose type has no rate yet; else 0 */
    int trial_place;

    struct place places[MOST_PLACES];
    int place_count;
    bool steers, steers_type;
    struct survey *surveys[MOST_GROUPS];
    uint64_t surveyed; /* the sum of their versions, as `places` has them */
    msec saved_at;

    struct plan plan;
    json_t *steering; /* the changes of its node selector that the plan needs; may be NULL */
    struct plan_table *table;
    bool wants_table;
    struct planned_job *prev, *next; /* among those that wait for one */
    msec next_look;                  /* 0 if it has no plan to renew */
    struct {
        char cause[160]; /* what leaves it the least slack; "" if only its bounds do */
        const char *fix;
        bool may_pass; /* it is late only if the limit stays */
    } limit;
    enum reason share_limit; /* what the allocation last answered to its growth */
    int share_ceiling;
    wall_time left_stopped; /* by version 0.1, which journalled no steps for a move; else 0 */
    char summary[300];
};

static inline struct planned_job *planned_job_of(const struct job *job)
{
    return *(struct planned_job **)job->module_state[MODULE_PLANNER];
}

static inline money place_cost(const struct place *place)
{
    return llround(place->price * MONEY_UNIT);
}

/* limits.c */

/* Takes from the verdict the slack that the job cannot count on. */
void limits_apply(const struct job *job, struct planned_job *planned,
                  const struct situation *situation);
void limits_note_share(struct job *job, struct planned_job *planned,
                       const struct evaluation *evaluation);

/* places.c */

/* NULL if the job's node selector can be steered; else why not, with the fix. */
const char *places_why_not_steered(const struct job *job, bool can_stop);
/* Brings the places, their prices and their room up to date. */
void places_survey(struct surveys *surveys, struct job *job, struct planned_job *planned,
                   const struct evaluation *evaluation);
/* Whether its nodes or their room have changed since. */
bool places_are_stale(const struct planned_job *planned);
/* The place of a replica that is bound to a node, or -1. */
int places_of_replica(const struct job *job, const struct planned_job *planned,
                      const struct replica *replica);
/* The changes that would tie the pod template to the place; empty if it is. */
json_t *places_steering(const struct job *job, const struct place *place);
void places_clear(struct surveys *surveys, struct planned_job *planned);

/* pose.c */

bool pose_may_suspend(const struct job *job);
/* Suspension is how a job with a minimum of its own has size 0. The sizes between stay barred. */
void pose_allow_suspension(const struct job *job, struct situation *situation);
/* Counts the job's work and poses its problem. `posed` and `places` are for plan_advise(). */
void pose_job(struct job *job, struct planned_job *planned, const struct evaluation *evaluation,
              struct plan_job *posed, struct plan_place places[MOST_PLACES]);

/* tables.c */

struct plan_tables {
    struct agent *agent;
    struct task *task;
    struct planned_job *queue, *solving;
    size_t held, spare; /* bytes in whole tables, and left for the one being solved */
    struct plan_problem problem, basis;
    struct plan_table *solved;
};

/* The table for the job's problem, or NULL. One that is missing is solved, and the job touched. */
const struct plan_table *tables_find(struct plan_tables *tables, struct planned_job *planned);
void tables_forget(struct plan_tables *tables, struct planned_job *planned);
void tables_stop(struct plan_tables *tables);

/* work.c */

/* Adds the work since the last call. `current` is by place. */
void work_count(const struct job *job, struct planned_job *planned,
                const struct evaluation *evaluation, struct plan_option current);
json_t *planned_job_to_json(const struct planned_job *planned, struct clock clock);
void planned_job_from_json(struct planned_job *planned, const json_t *stored, struct clock clock);

/* status.c */

void planning_summarize(struct planned_job *planned);
void planning_alert(struct job *job, const struct evaluation *evaluation);
void planning_describe_job(void *self, struct job *job, bool in_full, json_t *row);
void planning_diagnose(void *self, struct job *job, const struct evaluation *evaluation,
                       struct doctor *doctor);
