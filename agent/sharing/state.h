/* What the files of the sharing module have in common. */
#pragma once

#include "agent/core/agent.h"
#include "policy/allocate/terms.h"
#include "signals/room.h"
#include "signals/room_quota.h"

/* A node must still have this much free, or room that was promised on it is gone. */
struct reservation {
    int node, kind, dimension;
    int64_t amount;
};

struct job_result {
    bool is_made;
    uint64_t basis; /* of the demand that it answers; else 0 */
    struct grant grant;
    struct allotment groups[MOST_GROUPS]; /* in the worker set's order */
    int64_t pending_gpus;
    bool pending_uncounted;            /* there may be more */
    char *rival, *quota, *beneficiary; /* names, each NULL if the grant has none */
    VEC(struct reservation) reservations;
};

struct job_demand {
    struct demand demand;
    VEC(struct demand_group) groups; /* in the order in which they grow */
    struct {
        int place; /* in the worker set */
        int floor;
    } about[MOST_GROUPS];
    VEC(struct slot) slots;
    rate_list rates;
    VEC(struct departure) departures;
    VEC(const struct kube_pod *) unbound; /* only to be compared */
    VEC(int) kinds;                       /* that it holds */
    int64_t pending_gpus;                 /* its own */
    const char *unmodelled;

    uint64_t basis;  /* 0 while a write is changing it */
    uint64_t digest; /* of all that the allocation reads */
    bool is_eager;   /* it has something to gain or to lose in a round */
    bool is_served;  /* it has been evaluated since its result was made */
    bool is_writing; /* it is listed among those whose growth is about to be written */
    msec deferred_since;
    int entered; /* its place in the round under way, or NOBODY */

    struct job_result result;
    char *limit_words, *shrink_words; /* lent to the latest evaluation */
};

struct job_sharing {
    struct job_demand *demand; /* NULL until it is evaluated, and while nothing is shared */
};

struct sharing_round {
    struct sharing *sharing;
    struct allocation allocation;
    VEC(struct job *) jobs;            /* by demand; NULL for one that has gone since */
    VEC(uint64_t) bases;               /* by demand */
    struct text_list waiters;          /* their names, as "namespace/name" */
    VEC(const struct kube_pod *) pods; /* by waiter; only to be compared */
    struct text_list quotas;           /* what each is called */
    int64_t *free_before;              /* like room.free, and less what is leaving */
    int64_t pending_gpus;
    bool pending_uncounted, knew_quotas;
    struct task *task;
    msec began;
};

struct sharing {
    struct agent *agent;
    struct room_view *view; /* NULL while nothing is shared */
    bool sees_nodes;
    struct quotas *quotas; /* NULL unless a policy has growth = "fit" */

    struct timer timer;
    struct sharing_round *round; /* under way */
    uint64_t rounds;
    bool is_needed;   /* whether or not the room has changed */
    bool had_waiters; /* in the last round */
    size_t eager;     /* demands */
    msec rest_until;  /* on the steady clock */
    msec next_look;
    struct timer look; /* fires then */
    uint64_t room_version, preemption_version;
    struct text_list writing; /* uids */
};

static inline struct job_demand *demand_of(const struct job *job)
{
    return ((struct job_sharing *)job->module_state[MODULE_SHARING])->demand;
}

/* demand.c */

/* A job outside Kubernetes shares no room, and so takes part only under a budget. */
bool demand_takes_part(const struct job *job);
bool policy_counts_room(const struct policy *policy);
/* Whether it grows only as far as a result says. */
bool demand_is_rationed(const struct job *job, const struct evaluation *evaluation);
/* A digest of what a result takes for granted about the job. Never 0. */
uint64_t demand_basis(const struct job *job, const struct situation *situation);
/* Makes or renews the job's demand. True if that is news to the allocation. */
bool demand_update(struct sharing *self, struct job *job, const struct evaluation *evaluation);
void demand_withdraw(struct sharing *self, struct job *job);

/* slots.c */

/* Lists where the job's workers are, by its worker set as last called. */
void slots_list(struct sharing *self, struct job *job);

/* round.c */

/* A round will follow if anything turns out to have changed. */
void round_suggest(struct sharing *self);
void round_require(struct sharing *self);
/* For what changes all the time, but slowly. */
void round_require_soon(struct sharing *self);
void round_on_timer(void *context);
void round_on_look(void *context);
void round_abandon(struct sharing *self);
/* What makes the job's room uncertain, or NULL. */
const char *sharing_unmodelled(const struct sharing *self, const struct job *job);
bool sharing_node_is_closed(void *agent, const struct kube_node *node);

/* results.c */

void result_deliver(struct sharing *self, struct sharing_round *round);
void result_observe(struct sharing *self, const struct job *job, struct evaluation *evaluation);
void result_clear(struct job_result *result);

/* status.c */

/* Sets the details of the reasons that the job's result gives. */
void share_details(struct sharing *self, const struct job *job, struct evaluation *evaluation);
void share_describe_job(void *context, struct job *job, bool in_full, json_t *row);
void share_diagnose(void *context, struct job *job, const struct evaluation *evaluation,
                    struct doctor *doctor);

/* restart_room.c: sets each group's room to all that the stopped job could start with. */
void restart_room_observe(struct sharing *self, const struct job *job, struct situation *situation);
