/* What the policy remembers of one job between evaluations. Plain values only. */
#pragma once

#include "base/codec.h"
#include "policy/migration/plan.h"
#include "policy/situation.h"

/* After this many, the agent stops resizing the job. */
enum {
    REVERTS_TOLERATED = 2
};

struct rule_state {
    uint32_t key; /* of the rule's definition, so that an edited rule starts afresh */
    bool active;
    bool stepped;    /* it has used up its readings, and must hold for `for` again */
    msec true_since; /* 0 unless `when` is true */
};

/* A change, from its write until its workers run. */
struct rollout {
    msec since; /* 0 if there is none */
    int from, to;
};

enum rollout_end {
    ROLLOUT_GOES_ON,
    ROLLOUT_DONE,
    ROLLOUT_TIMED_OUT,
};

/* Of a job whose size is a floor. */
struct floor_state {
    int ruled;   /* what the rules alone ask for */
    bool held;   /* a hold, or the end of one, last moved the floor that is wanted */
    bool unsure; /* the autoscaler may have another floor than `size` */
};

/* See policy/nodes/spot_growth.h. */
struct spot_growth {
    bool is_meant;              /* there is some */
    int from[MOST_GROUPS];      /* the sizes before it */
    int on_demand[MOST_GROUPS]; /* the workers that were on demand already */
};

extern const struct field spot_growth_fields[];

struct job_state {
    int size;    /* as last seen or written */
    int initial; /* as its owner last set it */
    int before;  /* the size before the last change */
    int grown;   /* a bit for each group that the last change grew; 0 if none, or not known */
    int owed;    /* the size that it gave up to others and may take back; else 0 */
    int spare;   /* as in its last decision; not stored */
    msec last_change, settled;
    struct rollout rollout;
    msec short_since; /* when a change was written whose workers have not all run yet; else 0 */
    bool was_whole;   /* all its workers have run at its present size */
    /* A worker without a pod has no age, so these stand in: see situation_vacancies(). */
    int vacancies;
    msec vacant_since, last_vacated; /* since when there is one, and when their number last rose */

    msec awaits_nodes_since; /* for a growth that is due; else 0 */
    msec backoff_until;
    int withdrawals; /* in a row */
    bool grew_idle;  /* the last change took back workers that never joined */
    int restarts_spent, reverts;
    msec loss_began, loss_latest;       /* the first and last notice of the loss last charged */
    msec changes[MOST_CHANGES_PER_DAY]; /* voluntary ones, newest first */
    msec gap_until; /* after a quick restart, unknown facts break no count before this */
    struct floor_state floor;
    struct spot_growth spot;
    struct migration_state migration;
    struct place_state place;
    struct rule_state rules[MOST_RULES];
};

struct decision;

void job_state_init(struct job_state *state, int size);

/* The decision has been written to the cluster. */
void job_state_changed(struct job_state *state, const struct policy *policy,
                       const struct decision *decision, msec now);
/* The decision changed no size, being a dry run or an eviction: only its interval starts. */
void job_state_start_interval(struct job_state *state, const struct decision *decision, msec now);
/* Growth has come to nothing, and waits the longer the more often that has happened. */
void job_state_back_off(struct job_state *state, const struct policy *policy, msec now);
/* Somebody else set the size. True if that undid the agent's own change. */
bool job_state_resized_by_owner(struct job_state *state, const struct policy *policy, int size,
                                msec now);
/* Ends the change in flight if its workers run or its time is up. Call before policy_decide(). */
enum rollout_end job_state_follow(struct job_state *state, const struct policy *policy,
                                  const struct situation *situation, msec now);
/* When the longest-missing worker is overdue, whatever its index; 0 if none is missing. */
msec job_state_missing_at(const struct job_state *state, const struct policy *policy,
                          const struct situation *situation);

/* Usage and progress readings from before this moment say nothing about the job as it is. */
msec job_state_warm_at(const struct job_state *state, const struct policy *policy,
                       const struct situation *situation);

/* Changes whenever job_state_to_json() would. */
uint64_t job_state_digest(const struct job_state *state);
json_t *job_state_to_json(const struct job_state *state, struct clock clock);
bool job_state_from_json(struct job_state *state, const json_t *stored, struct clock clock);
