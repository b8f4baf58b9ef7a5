/* Nodes and pods, reduced to what decisions need. */
#pragma once

#include "base/cluster/placement.h"
#include "base/cluster/pool.h"

/* On gputide's placeholders; the second gives the uid of their job. */
#define PLACEHOLDER_LABEL "gputide/placeholder"
#define PLACEHOLDER_FOR_LABEL "gputide/placeholder-for"
/* Node autoscalers read these annotations of a pod. */
#define DO_NOT_DISRUPT "karpenter.sh/do-not-disrupt"
#define SAFE_TO_EVICT "cluster-autoscaler.kubernetes.io/safe-to-evict"
/* A ReplicaSet removes first the pods for which this is lowest. */
#define DELETION_COST "controller.kubernetes.io/pod-deletion-cost"
/* Node autoscalers read DO_NOT_DISRUPT, or this, of a node. */
#define SCALE_DOWN_DISABLED "cluster-autoscaler.kubernetes.io/scale-down-disabled"

struct kube_condition {
    char *type, *reason, *message;
    bool is_true;
    wall_time since;
};

struct kube_node {
    struct node shape;
    char *uid, *provider_id;
    struct resources devices;    /* the part of what is allocatable that comes from slices */
    wall_time created, deleting; /* 0 unless deletion has begun */
    VEC(struct kube_condition) conditions; /* Ready, and the others that are true */
    struct labels *annotations;            /* gputide's own, and those that keep it */
    VEC(struct kube_pod *) pods;           /* bound here and not finished */
};

enum pod_phase {
    POD_PENDING,
    POD_RUNNING,
    POD_SUCCEEDED,
    POD_FAILED,
    POD_UNKNOWN,
};

struct kube_pod {
    const char *uid, *namespace, *name;
    const char *node_name; /* NULL until bound */
    const char *owner_uid; /* of its controller; may be NULL */
    const struct labels *labels;
    const struct labels *annotations; /* for gangs and node autoscalers; its index, if no label */
    const struct pod_shape *shape;
    const char *priority_class; /* may be NULL */
    const char *scheduler;      /* may be NULL */
    const char *main_container; /* of several, the one that most likely trains; else NULL */
    int32_t priority;
    enum pod_phase phase;
    bool ready, gated;
    bool is_of_node;       /* a DaemonSet's or a static one: it goes with its node */
    int32_t grace_seconds; /* that its deletion gave it */
    wall_time created;
    wall_time deleting;      /* when that grace period ends; 0 unless it is being deleted */
    wall_time admitted;      /* when its kubelet took it on; else 0 */
    wall_time started;       /* when it started, or last turned Ready or unready; else 0 */
    wall_time unschedulable; /* since when the scheduler has found no place; else 0 */
    const char *disruption;  /* the reason of a true DisruptionTarget condition; else NULL */
    const char *failure;     /* status.reason, such as "Evicted"; else NULL */
};

static inline bool pod_is_placeholder(const struct kube_pod *pod)
{
    return labels_get(pod->labels, PLACEHOLDER_LABEL);
}

/* Reduces a PodSpec. Release the result; equal specs share one shape. */
const struct pod_shape *pod_shape_from_spec(const json_t *spec, struct error *error);
/* The same for a pod or a template, whose annotations can ask for GPUs too. It may be NULL. */
const struct pod_shape *pod_shape_from_pod(const json_t *pod, struct error *error);
/* Of a worker outside Kubernetes: one CPU and these GPUs, and it fits on no node here. */
const struct pod_shape *pod_shape_outside(double gpus);
/* One more release is then due. */
const struct pod_shape *pod_shape_hold(const struct pod_shape *shape);
void pod_shape_release(const struct pod_shape *shape);

/* What a node's labels say of how it is billed. */
enum capacity {
    CAPACITY_UNSTATED,
    CAPACITY_SPOT,
    CAPACITY_ON_DEMAND,
};

enum capacity labelled_capacity(const struct labels *labels);
bool is_capacity_label(const char *key, const char *value);
/* The pool that these node labels and this providerID (which may be NULL) describe. */
struct pool pool_of_node(const struct labels *labels, const char *provider_id);

/* The text at `path`, interned; NULL if it is missing or empty. */
const char *kube_intern_at(const json_t *object, const char *path);

/* What the readers below look at, as a watch's `keep`. */
extern const char *const kube_node_paths[], *const kube_pod_paths[];

/* Fills a zeroed node, all but `pods`, `gpus` and `devices`. Clear it also after a failure. */
bool kube_node_read(struct kube_node *node, const json_t *object, struct error *error);
/* Neither looks at `pods`. */
bool kube_node_equal(const struct kube_node *a, const struct kube_node *b);
void kube_node_clear(struct kube_node *node);

/* Fills a zeroed pod. `uid` and `name` are borrowed from the object. Clear it also on failure. */
bool kube_pod_read(struct kube_pod *pod, const json_t *object, struct error *error);
bool kube_pod_equal(const struct kube_pod *a, const struct kube_pod *b);
void kube_pod_clear(struct kube_pod *pod);
