/*
 * The live picture of nodes and pods. A pointer to either stays valid, and its fields change in
 * place, until listeners have been told that it is gone.
 */
#pragma once

#include "providers/kube/api.h"
#include "providers/kube/objects.h"

struct cluster;

/* Embedded in its owner. Every callback is optional. */
struct cluster_listener {
    void (*node_changed)(void *context, const struct kube_node *node, bool gone);
    void (*pod_changed)(void *context, const struct kube_pod *pod, bool gone);
    callback *sync_changed;
    callback *counting_changed; /* cluster_count_shape() may give other answers */
    void *context;
    struct cluster_listener *prev, *next;
};

/* The pods of one namespace that match a selector, kept up to date. */
struct pod_set {
    VEC(const struct kube_pod *) pods;
};

struct cluster *cluster_new(struct kube *kube);
/* Untrack every set first. Accepts NULL. */
void cluster_free(struct cluster *cluster);
/* Whether nodes and pods are listed and their watches are alive. */
bool cluster_is_current(const struct cluster *cluster);

/* Also follows the pods of one namespace that is not among the configured ones. NULL ends that. */
void cluster_add_namespace(struct cluster *cluster, const char *namespace);
/* Of those pods, which never keep the cluster from being current; current if there are none. */
enum kube_watch_state cluster_added_state(const struct cluster *cluster);

/* Also follows resource claims, and is not current until their first lists are answered. */
void cluster_follow_claims(struct cluster *cluster);
/* Copies the entries of gpu_resources, and counts every pod and node again. */
void cluster_name_gpus(struct cluster *cluster, const struct text_list *names);
/*
 * The counted shape of one more pod like `shape`; release it. What a spec leaves open about its
 * GPUs is taken from `like`, which may be NULL.
 */
const struct pod_shape *cluster_count_shape(const struct cluster *cluster, const char *namespace,
                                            const struct pod_shape *shape,
                                            const struct kube_pod *like);

/* Nodes that match one of these valid selectors are spot, whatever else their labels say. */
void cluster_name_spot_labels(struct cluster *cluster, const struct text_list *selectors);
bool cluster_is_spot(const struct cluster *cluster, const struct labels *labels);

void cluster_listen(struct cluster *cluster, struct cluster_listener *listener);
void cluster_unlisten(struct cluster *cluster, struct cluster_listener *listener);

/* NULL if there is none, or `name` is NULL. */
const struct kube_node *cluster_node(const struct cluster *cluster, const char *name);
const struct kube_pod *cluster_pod(const struct cluster *cluster, const char *namespace,
                                   const char *name);
/* Start with NULL; NULL ends the walk. */
const struct kube_node *cluster_next_node(const struct cluster *cluster,
                                          const struct kube_node *node);
const struct kube_pod *cluster_next_pod(const struct cluster *cluster, const struct kube_pod *pod);
/* Grows whenever a node comes, goes or changes in anything that is kept. For caches. */
uint64_t cluster_node_generation(const struct cluster *cluster);

/*
 * Copies the selector. `changed` runs when a member comes, goes or changes, and when a member's
 * node does, but never from inside this call.
 */
struct pod_set *cluster_track(struct cluster *cluster, const char *namespace,
                              const struct selector *selector, callback *changed, void *context);
void cluster_untrack(struct cluster *cluster, struct pod_set *set);
/*
 * For each unfinished pod on the node, which may be gone, visits the context of its sets that were
 * given `changed`. `visit` must not track or untrack.
 */
void cluster_visit_sets_on(struct cluster *cluster, const char *node, callback *changed,
                           callback *visit);
