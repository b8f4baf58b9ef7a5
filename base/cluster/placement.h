/* What a pod needs and what a node offers, counted as the scheduler counts them. */
#pragma once

#include "base/cluster/gpus.h"
#include "base/cluster/labels.h"
#include "base/cluster/pool.h"

/* A worker group's size, and any bound on it, is at most this. */
enum {
    MOST_WORKERS = 100000,
    MOST_GROUPS = 16,
};

/* Which workers an operator removes when a group shrinks. */
enum removal {
    REMOVAL_HIGHEST_INDEX,
    REMOVAL_NAMED,     /* those that the request names */
    REMOVAL_UNSETTLED, /* those not yet running, then any */
};

/* How all the workers of a job are stopped together. */
enum stop_by {
    STOP_BY_NOTHING,
    STOP_BY_SUSPEND,
    STOP_BY_ZERO, /* its size is set to 0 */
};

struct resource {
    char *name;
    int64_t milli;
};

/* Sorted by name. */
struct resources {
    struct resource *items;
    size_t count;
};

enum taint_effect {
    TAINT_ANY_EFFECT, /* in tolerations only */
    TAINT_NO_SCHEDULE,
    TAINT_PREFER_NO_SCHEDULE,
    TAINT_NO_EXECUTE,
};

struct taint {
    char *key, *value;
    enum taint_effect effect;
    wall_time added; /* 0 if not given */
};

struct toleration {
    char *key;   /* NULL for every key */
    char *value; /* NULL for every value */
    enum taint_effect effect;
};

/* An entry of a pod's resourceClaims. */
struct pod_claim {
    char *name;
    char *source; /* the name of a template or, if it is shared, of a claim */
    bool is_shared;
};

/*
 * Shared between the pods and templates that have the same needs, and never changed. The shape of
 * a pod in the cluster, or of a worker set's group, is counted: its claims are among its requests.
 */
struct pod_shape {
    uint64_t digest;
    const struct pod_shape *declared; /* as the spec alone gives it; may be this one */
    struct gpu_count gpus;
    struct gpu_fraction fraction; /* counted only where no GPU is requested */
    VEC(struct pod_claim) claims;
    struct resources claim_quota; /* what its claims take, by a ResourceQuota's keys */
    const char *only_node;        /* where a shared claim's devices are; else NULL */
    /* With init containers, sidecars and overhead, and limits standing in for requests. */
    struct resources requests, limits;
    struct selector *node_selector;  /* never NULL */
    VEC(struct selector *) affinity; /* required node affinity: any one must match */
    VEC(struct toleration) tolerations;
    /* The first constraint that is not modelled, such as "pod anti-affinity"; else NULL. */
    const char *unmodelled;
    bool lacks_overhead; /* a template that names a RuntimeClass: its pods may need more */
};

/* A machine that workers run on, under any back end. */
struct node {
    char *name;
    struct pool pool;
    int gpus;           /* 0 if it has none, or their number is not known */
    bool is_configured; /* its pool comes from the configuration, and not from labels */
    struct labels *labels;
    VEC(struct taint) taints;
    struct resources allocatable;
    bool cordoned, ready;
};

/* A Kubernetes quantity such as "500m", "1.5Gi" or "1e3", in thousandths, rounded up. */
bool quantity_parse(const char *text, int64_t *milli);
/* 0 if absent. */
int64_t resources_get(const struct resources *resources, const char *name);
/* The amount of a resource, added as 0 if it was absent. Valid until the next addition. */
int64_t *resources_slot(struct resources *resources, const char *name);
void resources_clear(struct resources *resources);
bool resources_equal(const struct resources *a, const struct resources *b);

/*
 * Why the pod could not land on the node even if it were empty, such as "node selector", "taint"
 * or "cordoned"; NULL if it could.
 */
const char *placement_obstacle(const struct pod_shape *pod, const struct node *node);
