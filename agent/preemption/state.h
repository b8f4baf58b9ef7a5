/* What the files of the preemption module share. */
#pragma once

#include "agent/core/agent.h"
#include "agent/preemption/preemption.h"
#include "agent/standby/shared.h"
#include "providers/kube/annotator.h"
#include "providers/kube/cluster.h"
#include "providers/notices/provider.h"
#include "signals/preempt.h"

struct preemption_keys {
    struct origin origin;
    struct preempt_settings *preemption;
    struct setting_list notices; /* of struct notice_settings */
};

struct pool_risk {
    struct pool pool;
    char why[200];
    msec until;
    int nodes; /* that are flagged and no worse */
};

struct notice_source;

struct preemption {
    struct agent *agent;
    const struct preemption_keys *keys;
    struct incidents incidents;
    struct cluster_listener listener;
    bool listed; /* nodes have been listed at least once */
    uint64_t version;
    struct timer review;

    VEC(struct pool_risk) flags; /* raised by other modules */
    VEC(struct pool_risk) risks; /* those, and the pools of flagged nodes */
    struct timer risk_expiry, summary;

    /* Digests of pod shapes that no node with an incident admits, and when that was so. */
    VEC(uint64_t) shut_out;
    uint64_t shut_out_version;
    char growth_why[600]; /* of the latest evaluation */

    struct timer reclaim_rate;
    msec rates_stored;

    struct kube_watch *events;
    VEC(struct notice_source *) notice_sources;
    struct shared_table *notices;
    struct timer notice_sweep;

    json_t *unmanaged_losses; /* by uid, as journalled, until their jobs take them */
    struct shared_table *told_losses;
    struct annotator annotator;
};

/* preemption.c */
const struct preemption_keys *preemption_keys_of(const struct config *config);
struct outlook preemption_outlook(const struct preemption *self, const struct replica *replica);
void preemption_store(struct preemption *self, const struct incident *incident);
/* `node`, if not NULL, gets the name of the machine's Node, borrowed until the next change. */
enum notice_fate preemption_hear(struct preemption *self, const struct notice *notice,
                                 const char **node);

/* losses.c and loss_alerts.c: see loss.h. */
void losses_start(struct preemption *self);
void losses_stop(struct preemption *self);
/* Drops the records of jobs that are not there. */
void losses_prune(void *context);
void losses_update(struct preemption *self, struct job *job, const struct evaluation *evaluation);
void losses_observe(const struct job *job, struct evaluation *evaluation);
void losses_decided(struct preemption *self, struct job *job, const struct evaluation *evaluation);
void losses_acted(void *context, struct job *job, const struct change_report *report);
void losses_forget(void *context, struct job *job, bool deleted);

/* drains.c: nodes that somebody empties. They resize nothing. */
void drains_announce(struct preemption *self, struct job *job, const struct evaluation *evaluation);
bool drains_announced(const struct job *job);
/* The annotation that keeps autoscalers from evicting the pod at present, or NULL. */
const char *drains_protection(const struct kube_pod *pod, wall_time now);

/* growth.c: no growth while a new worker could land on a node that is going away. */
void growth_observe(struct preemption *self, const struct job *job, struct evaluation *evaluation);
void growth_decided(struct job *job, const struct evaluation *evaluation);

/* migration.c: what the policy needs for a migration. */
void migration_mark(struct job *job);
void migration_observe(const struct preemption *self, const struct job *job,
                       struct evaluation *evaluation);
/* Whether gputide itself has stopped this worker, with all the others. */
bool preemption_predates_stop(const struct job *job, const struct replica *replica);

/* risk.c: pools at risk. */
void risks_start(struct preemption *self);
void risks_stop(struct preemption *self);
void risks_refresh(struct preemption *self);
void risks_mark_pool(void *context, const struct pool *pool, bool *at_risk);
/* Raises a hint, or prolongs the one that stands. */
void risks_flag_pool(void *context, const struct pool *pool, const char *why, msec until);
void risks_observe(struct preemption *self, const struct job *job, struct evaluation *evaluation);
void risks_decided(struct preemption *self, const struct evaluation *evaluation);
/* Such as "g5.xlarge in us-west-2a". */
struct pool_label {
    char text[160];
} risks_label(const struct pool *pool);

/* reclaim_rate.c: the fact preempt.rate. */
void reclaim_rate_start(struct preemption *self);
void reclaim_rate_stop(struct preemption *self);
void reclaim_rate_take(void *context);
void reclaim_rate_reclaim_counted(void *context);
void reclaim_rate_observe(struct preemption *self, const struct job *job,
                          struct evaluation *evaluation);

/* notice_sources.c: notices from Events, the clouds and `gputide notify`. */
extern const struct route preemption_routes[];
/* Brings what runs in line with the configuration, and with whether nodes are listed. */
void notice_sources_arrange(struct preemption *self);
void notice_sources_stop(struct preemption *self);
void notice_sources_needs(const struct config *config, struct needs *needs);
void notice_sources_describe(const struct preemption *self, json_t *described);

/* pod_notices.c */
void pod_notices_needs(const struct config *config, struct needs *needs);
void pod_notices_write(struct preemption *self, const struct job *job,
                       const struct evaluation *evaluation);

/* shared_notices.c: notices that only one host hears. */
void shared_notices_start(struct preemption *self);
void shared_notices_stop(struct preemption *self);
/* Call it once the notice has been heard. */
void shared_notices_put(struct preemption *self, const char *node, const struct notice *notice);

/* status.c */
void preemption_describe(void *context, json_t *status);
void preemption_describe_job(void *context, struct job *job, bool in_full, json_t *row);
void preemption_diagnose(void *context, struct job *job, const struct evaluation *evaluation,
                         struct doctor *doctor);
/* The cause, and the time that is left if it is known. */
struct outlook_text {
    char text[280];
} preemption_outlook_text(struct outlook outlook, msec now);
