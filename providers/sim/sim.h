/*
 * A simulated cluster and spot market: nodes with one or four GPUs, a scheduler, an autoscaler,
 * Indexed Jobs, StatefulSets and PyTorchJobs. The agent reaches it through the same interfaces as
 * the real things. Its controllers act on the server's objects, so they honour a client's sizes,
 * node selectors and suspensions alike.
 */
#pragma once

#include "providers/metrics/provider.h"
#include "providers/prices/provider.h"
#include "providers/sim/server.h"

#define SIM_NAMESPACE "ml"
#define SIM_INSTANCE_TYPE "g5.xlarge"
#define SIM_LARGE_INSTANCE_TYPE "g5.12xlarge"
#define SIM_LARGE_GPUS 4 /* at as many times the price */
#define SIM_ON_DEMAND MONEY_UNIT
#define SIM_POD_START (45 * SECOND)
#define SIM_POD_GRACE (30 * SECOND)
#define SIM_POD_STOP (20 * SECOND)

struct sim_zone {
    char name[32];
    money price;  /* of a spot node; change it at will */
    money quoted; /* what a client was last told */
    struct sim_zone *prev, *next;
};

struct sim_node {
    char name[32];
    const struct sim_zone *zone;
    bool spot;
    int gpus, pod_count;
    struct sim_pod *pod; /* one of them */
    /* These four are on the steady clock. */
    msec joined;
    msec ready_at; /* 0 unless it is booting */
    msec gone_at;  /* 0 unless it is being reclaimed */
    msec drain_at; /* 0 unless the autoscaler has chosen it */
    bool deleting; /* the drain can no longer be called off */
    struct sim_node *prev, *next;
};

struct sim_pod {
    char name[96], namespace[64];
    struct sim_job *job; /* sim->no_job for one that a client has created */
    int index;
    struct sim_node *node;
    enum {
        SIM_POD_NEW,
        SIM_POD_UNSCHEDULABLE,
        SIM_POD_STARTING,
        SIM_POD_RUNNING,
        SIM_POD_STOPPING,
    } state;
    msec due;         /* on the steady clock: when it will have started or stopped */
    msec lingers;     /* this much longer once it is deleted; set it at will */
    const char *told; /* what the autoscaler last answered it */
    struct sim_pod *prev, *next;
};

enum sim_kind {
    SIM_JOB,
    /* It replaces a pod only once that is gone, and all of them in turn if its template changes. */
    SIM_STATEFUL_SET,
    /* A custom resource. Create the first one before a client starts. */
    SIM_PYTORCH_JOB,
    SIM_KINDS,
};

struct sim_job_spec {
    const char *name;
    const char *label; /* its one label, as "key=value" */
    int size;
    enum sim_kind kind;
    bool claims; /* its GPUs come from a claim template; needs sim_use_dra() */
    /* Optional: its node selector. */
    const char *capacity; /* "SPOT" or "ON_DEMAND" */
    const struct sim_zone *zone;
    const char *instance_type;
};

struct sim_job {
    char name[64];
    enum sim_kind kind;
    bool claims, suspended;
    int size;
    double util; /* of its GPUs, 0 to 100; change it at will */
    struct sim_job *prev, *next;
};

struct sim_market {
    struct price_settings settings;
    struct sim_zone *zones;
    bool down;
    bool has_large_nodes; /* it quotes them too */
};

struct sim_order {
    struct sim_zone *zone;
    bool spot, is_claimed;
    msec due;
};

/* Buys a node for each pod that finds none. Set the first three at will. */
struct sim_autoscaler {
    msec boot; /* 0 turns it off */
    int spot_stock, on_demand_stock;
    int bought;
    msec next_look;
    VEC(struct sim_order) orders;
};

struct sim {
    struct loop *loop;
    struct sim_server server;
    struct sim_market market;
    bool gpus_down;
    bool dra;
    msec pod_start, pod_stop; /* how long they take; change them at will */
    msec controller_lag;      /* from a write to a job until its controller acts; 0 at first */

    struct sim_node *nodes;
    struct sim_pod *pods;
    struct sim_job *jobs;
    json_t *bound_pods; /* those that clients have created: each one's deadline, by name */
    struct sim_job no_job;
    json_t *owners; /* the Jobs that clients have created */
    struct sim_autoscaler autoscaler;
    int nodes_made, pods_made;
    struct timer timer;

    /* Optional: a client has set a job's size, which may be the size that it had. */
    void (*resized)(void *context, struct sim_job *job, int from);
    /* Optional: a client is evicting this pod. */
    void (*evicted)(void *context, const struct sim_pod *pod);
    /* Optional: the controllers have run, so pods and nodes may have changed. */
    void (*reconciled)(void *context);
    /* Optional: a client's write has reached the server, which may yet refuse it. */
    void (*requested)(void *context, const struct kube_request *request);
    void *context;
};

/* The first takes sim->market.settings, and the second the sim itself. */
extern const struct price_provider sim_prices;
extern const struct gpu_provider sim_gpus;

struct sim *sim_new(struct loop *loop);
/* Stop its clients first. */
void sim_free(struct sim *sim);
/* Runs the loop for this long, unless something stops it sooner. */
void sim_run(struct sim *sim, msec span);

/* GPUs are then published in resource slices. Call it before adding nodes or clients. */
void sim_use_dra(struct sim *sim);

/* An AWS zone, such as "us-west-2a". */
struct sim_zone *sim_add_zone(struct sim *sim, const char *name, money price);
struct sim_node *sim_add_node(struct sim *sim, const struct sim_zone *zone, bool spot);
/* It is not ready until `boot` has passed. A large one needs a cluster without DRA. */
struct sim_node *sim_launch_node(struct sim *sim, const struct sim_zone *zone, bool spot, int gpus,
                                 msec boot);
/* Whether the scheduler would put a pod there. */
bool sim_node_is_free(const struct sim_node *node);
/* Taints it as the termination handler does, and takes it away after `notice`, which may be 0. */
void sim_reclaim(struct sim *sim, struct sim_node *node, msec notice);
/* As Karpenter: taints it, evicts its pod after `wait` unless that is protected, and removes it. */
void sim_drain(struct sim *sim, struct sim_node *node, msec wait);
/* Does nothing once the node is being deleted. */
void sim_cancel_drain(struct sim *sim, struct sim_node *node);

struct sim_job *sim_create_job(struct sim *sim, const struct sim_job_spec *spec);
/* A plain Indexed Job. */
struct sim_job *sim_add_job(struct sim *sim, const char *name, const char *label, int size);
struct sim_job *sim_find_job(const struct sim *sim, const char *name);
/* Borrowed from the server. */
const json_t *sim_job_object(const struct sim *sim, const struct sim_job *job);
/* What its owner does with kubectl. A NULL value removes the annotation. */
void sim_resize(struct sim *sim, struct sim_job *job, int size);
/* A StatefulSet cannot be suspended. */
void sim_suspend(struct sim *sim, struct sim_job *job, bool suspended);
void sim_annotate(struct sim *sim, const struct sim_job *job, const char *key, const char *value);
/* Its pods go at once, and `job` is freed. */
void sim_delete_job(struct sim *sim, struct sim_job *job);
void sim_delete_pod(struct sim *sim, struct sim_pod *pod);
/* Sets or removes karpenter.sh/do-not-disrupt. */
void sim_protect(struct sim *sim, struct sim_pod *pod, bool protected);

/* The pod with this index that is not stopping, or NULL. */
struct sim_pod *sim_worker(const struct sim *sim, const struct sim_job *job, int index);
int sim_running(const struct sim *sim, const struct sim_job *job);
