/* A job that a policy selects. */
#pragma once

#include "agent/core/module.h"
#include "base/hash.h"
#include "base/io/loop.h"
#include "policy/decide.h"
#include "policy/profile/profile.h"
#include "signals/worker_set.h"

/* Enough of a decision to tell whether the next one is news. */
struct decision_summary {
    enum reason reason, trigger;
    int from, to;
};

/* The last move, if it ended with the job started where it had been. */
struct refused_move {
    enum reason trigger;
    int repeats;
    msec until; /* none is begun for that trigger before this */
    char *why;
};

struct job {
    struct agent *agent;
    const struct backend *backend;
    const struct workload *workload;
    char *uid;
    char *name; /* "Kind/namespace/name", or without a namespace "Kind/name" */
    const struct policy *policy;
    struct worker_set workers;
    struct job_state state;
    struct decision decision; /* the latest */
    double facts[FACT_COUNT]; /* that it was made on; see fact_number() */
    bool remembered;          /* `state` is filled in: the job has been seen whole */
    bool evaluated, finished, brake_exempt;
    bool seen_stopped; /* for a restart, which may be another host's */
    bool deselected;   /* no policy selects it now; it keeps the last until its move has ended */
    uint64_t stored;   /* digest of what was last journalled */
    wall_time stamp;   /* the value of gputide/last-scaled that `state` accounts for */

    struct change *change;   /* from its intent until its last step has ended */
    struct backoff *backoff; /* of a write that keeps failing */
    struct refused_move refused_move;
    struct {
        int to, writes;
        enum reason reason;
    } floor; /* the lower bound that its autoscaler was last to be given */
    struct decision_summary unanswered; /* a write that was given up, and may still be on its way */
    struct decision_summary last_change; /* in a dry run, the last that would have been made */
    bool dry_run_told;                   /* `last_change` is still what a dry run would do */
    struct decision_summary last_blocked;
    enum reason alerting; /* the standing alert about this job, if any */
    bool alerts_reviewed; /* those from before a restart have been ended or kept */
    msec checkpointing_since;
    msec pause_seen;          /* a gputide/pause that is a duration counts from then */
    struct text_list evicted; /* uids of the pods that were */
    void *module_state[MODULE_COUNT];

    struct timer timer;
    enum {
        JOB_CLEAN,
        JOB_DUE,
        JOB_URGENT
    } queued;
    struct job *prev, *next;
    UT_hash_handle hh;
};

/* One look at a job. It borrows from the cluster and the modules, so it must not outlive the turn.
 */
struct evaluation {
    msec now;
    msec warm_at;  /* usage and progress readings from before this do not count */
    bool thorough; /* somebody is asking: also find the facts that no rule reads, and fill notes */
    struct situation situation;
    struct gang_limits gang;
    struct facts facts;
    msec expiry; /* of an annotation or a grace period; 0 if none expires */
    struct decision decision;
    struct profile_view profile;
    const char *efficient_detail; /* for the sentence, if a rule with that `scale` wins */
    /* For the steps: the changes that lead to where the planner or a rule wants it; may be NULL. */
    const json_t *node_selector;
    struct {
        const json_t *note;          /* see `placed` in a step */
        const json_t *room_selector; /* these two take the place of those below, for its room */
        const struct pool *room_avoids;
        bool closes_others; /* its new selector also allows nodes outside that room */
    } place;
    /* Optional: where the room that it asks for has to be, beyond what its template says. */
    const json_t *room_selector; /* changes to the node selector; null removes a key */
    const struct pool *room_avoids;
    bool may_suspend;
    bool left_stopped; /* by version 0.1, halfway through a move */
    /* Optional: a module's own words for a reason, added to the sentence when it is the one given.
     */
    const char *details[REASON_COUNT];
    char barred_why[400];
    char may_lose_nodes_why[200]; /* a clause, if the situation says so */
};

/* Whether its back end has its first list, so that it can be evaluated. */
bool job_is_listed(const struct job *job);
/* Evaluate it again soon, because something it depends on has changed. */
void job_touch(struct job *job);
/* The same, ahead of all other jobs: for a reclaim notice. */
void job_touch_urgently(struct job *job);
/* Touches each job that has an unfinished pod on the node. */
void job_touch_all_on(struct agent *agent, const char *node, bool urgently);
/* Evaluate it again at `moment` at the latest. Lasts until the next evaluation. */
void job_wake_at(struct job *job, msec moment);

/* Gathers its situation and facts. Decides nothing and writes nothing. */
void job_observe(struct job *job, struct evaluation *evaluation, bool thorough);
/* What would be decided now, after job_observe(). It leaves the job's state alone. */
void job_foresee(const struct job *job, struct evaluation *evaluation);
/* The sentence that explains evaluation->decision. The caller frees it. */
char *job_describe(const struct job *job, const struct evaluation *evaluation);
/* The part of it that says when and how a migration answers a loss. */
char *job_describe_migration(const struct job *job, const struct evaluation *evaluation);

/* The rest is for the core. */

struct job *job_new(struct agent *agent, const struct backend *backend,
                    const struct workload *workload, const struct policy *policy);
/* The workload or the policy has changed. */
void job_follow(struct job *job, const struct policy *policy);
struct decision_summary decision_summary_of(const struct decision *decision);
/* It was carried out or, in a dry run, would have been. */
void job_remember_change(struct job *job, const struct decision *decision);
void job_free(struct job *job, bool deleted);
/* Observes, decides and acts. It may free the job. */
void job_evaluate(struct job *job);
/* The first half of job_observe(): the situation as the cluster alone gives it. */
void job_survey(struct job *job, struct evaluation *evaluation, bool thorough);
/* The second half: what depends on the job's state, and what the modules add. */
void job_gather_facts(struct job *job, struct evaluation *evaluation, bool is_real);
/* The policy's decision, less what cannot be written now. Advances the timers in `state`. */
void job_decide(const struct job *job, struct job_state *state, struct evaluation *evaluation);
