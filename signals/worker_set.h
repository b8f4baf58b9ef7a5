/* A job's managed groups and their workers, as its back end lists them. Signals make facts of it.
 */
#pragma once

#include "policy/situation.h"
#include "providers/operators/workload.h"

struct candidate_pool;

/* Its place in the worker set is its place in the situation. */
struct managed_group {
    const struct worker_group *spec;
    const struct pod_shape *shape;     /* of its next worker: the spec's, counted */
    const struct candidate_pool *pool; /* outside Kubernetes: its one pool, if that is known */
    struct pod_set *tracked;           /* its pods; NULL outside Kubernetes */
    char *selector;                    /* of `tracked` */
};

struct replica {
    const char *name;
    const char *node_name;         /* NULL until it is placed */
    const struct node *node;       /* NULL if it is not placed, or its node is gone */
    const struct pod_shape *shape; /* its needs and its GPUs */
    const struct kube_pod *pod;    /* NULL outside Kubernetes */
    const char *address;           /* outside Kubernetes: its node's; else NULL */
    bool ready;
    int group;
    struct worker worker;
};

/* Whether it takes up room on a node, and so costs money. */
bool replica_holds_node(const struct replica *replica);

struct worker_set {
    const struct workload *workload;
    struct cluster *cluster; /* NULL outside Kubernetes */
    VEC(struct managed_group) groups;
    VEC(struct replica) replicas; /* by group, then index; valid until the cluster next changes */

    /* Outside Kubernetes. The first two say why, with the fix, and are else NULL. */
    const char *unpriced; /* its nodes can have no price */
    const char *unlisted; /* its workers are not known now, and may be more than `replicas` */
    const char *gcs_url, *gcs_token; /* for draining its nodes; either may be NULL */
    bool is_lenient; /* budgets leave out what is not known of it, instead of closing */
};

/* A warning, to be freed, if replicas count as running but are not Ready; else NULL. */
char *worker_set_describe_unready(const struct worker_set *set);
/* Frees the list of replicas until the next call. */
void worker_set_release(struct worker_set *set);
