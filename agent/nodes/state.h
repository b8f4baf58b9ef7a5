/*
 * What a shrink does to the bill. seats.c shows policy/nodes/whole_nodes.h who else uses a job's
 * nodes, and who waits for them. marks.c tells a Deployment which pods to drop.
 * follow.c follows the nodes that a shrink has left, and keeper.c
 * names what keeps one. nodes.c is the module.
 */
#pragma once

#include "agent/core/agent.h"
#include "policy/nodes/whole_nodes.h"
#include "providers/kube/cluster.h"

struct waiting_shape {
    const struct pod_shape *shape;
    int pods;
    UT_hash_handle hh;
};

struct waiting_pod {
    const struct kube_pod *pod;
    struct waiting_shape *shape;
    UT_hash_handle hh;
};

typedef VEC(struct job *) job_list;

struct nodes {
    struct agent *agent;
    struct cluster_listener listener;
    struct waiting_pod *waiting;  /* the scheduler has found no place for them */
    struct waiting_shape *shapes; /* theirs */
    json_t *intents;              /* by pod uid, an enum neighbours; others are taken to stay */
    json_t *returning;            /* by job uid, the nodes that it restarts on, as keys */
    job_list held;                /* by no-node-freed */
    job_list cramped; /* they would grow if there were room, and have no pod to show it */
    struct timer review;
    json_t *stored;     /* the nodes that were left, by job uid, until the job is seen */
    char kept_why[300]; /* lent to the latest evaluation */
};

struct left_node {
    char name[256];
    msec since; /* 0 until the shrink has ended */
    bool is_told;
};

struct job_nodes_state {
    VEC(struct left_node) left;
    struct text_list intents; /* its keys there */
    msec marks_refused_until;
    bool is_held, is_cramped;
};

/* Whether the pod takes what a node is bought for: its GPUs, if it has any. */
bool pod_occupies(const struct kube_pod *pod, const struct kube_node *node);

/* seats.c */

void seats_observe(struct nodes *self, const struct job *job, struct evaluation *evaluation);
/* Tells the job's neighbours which of its workers are going, or would. */
void seats_publish(struct nodes *self, struct job *job, const struct evaluation *evaluation);
void seats_withdraw(struct nodes *self, struct job *job);

/* marks.c */

void marks_needs(const struct config *config, struct needs *needs);
bool marks_are_possible(const struct job *job, msec now);
void marks_prepare(void *self, const struct job *job, const struct evaluation *evaluation,
                   struct steps *steps);

/* follow.c */

void follow_start(struct nodes *self);
void follow_phase_changed(void *context, enum agent_phase phase);
void follow_decided(struct nodes *self, struct job *job, const struct evaluation *evaluation);
void follow_describe_job(void *context, struct job *job, bool in_full, json_t *row);
void follow_forget(struct job *job, bool deleted);

/* keeper.c */

struct keeper {
    enum keeper_kind {
        KEPT_IN_USE,     /* by other work, so it is not wasted */
        KEPT_FOR_GOOD,   /* it is not a cloud's, and nothing is expected to remove it */
        KEPT_SO_FAR,     /* it may yet go by itself */
        KEPT_BY_SETTING, /* it will not, until somebody acts */
    } kind;
    msec patience; /* from the shrink until it is worth telling */
    char why[700];
};

void keeper_needs(const struct config *config, struct needs *needs);
/* Begins to read what keeper_find() needs for this node. */
void keeper_watch(struct nodes *self, const struct kube_node *node);
/* Whether its autoscaler would move its pods to fill other nodes, and so remove it. */
bool keeper_consolidates(struct nodes *self, const struct kube_node *node);
void keeper_find(const struct nodes *self, const struct kube_node *node, struct keeper *keeper);
