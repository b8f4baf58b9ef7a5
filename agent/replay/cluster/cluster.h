/*
 * The model of a scenario that has a `cluster`: nodes that boot, are shared, are reclaimed and are
 * billed whole, and pods that wait for them.
 *
 * Time moves from one event to the next, and a tick is only the longest step. In each step (run.c):
 *   1. nodes.c gives notices, and takes away the nodes that are reclaimed or have stood empty;
 *   2. scheduler.c binds waiting pods, and has nodes bought for those that find no room;
 *   3. manage.c shows each job to policy/, with its share from sharing.c, and carries out the
 *      decision through pods.c. A baseline skips this;
 *   4. the scheduler runs again, and bill.c charges the step and credits the work.
 * Nothing here decides for gputide: a new decision needs only its inputs in manage.c's observe().
 */
#pragma once

#include "agent/replay/driven.h"
#include "base/random.h"
#include "policy/allocate/terms.h"

/* After a change, the service looks again this soon. */
#define REACTION_TIME SECOND

struct replay_node {
    int pool, gpus, free;
    msec ready;       /* it boots until then */
    msec deadline;    /* of its notice; else 0 */
    msec empty_since; /* else 0 */
    bool is_fixed, is_gone;
};

struct replay_pod {
    int node; /* NO_NODE, or one that may still be booting */
    bool runs;
    msec since;            /* it has run, or else waited */
    int rank, leaves_with; /* as in struct worker */
};

typedef VEC(struct replay_pod) replay_pods;

/* A worker that is stopping, and still holds its GPUs. */
struct replay_departure {
    int node, gpus;
    msec until;
};

/* A pod's node selector. Zeroed, it allows every pool. */
struct replay_selector {
    enum replay_capacity capacity;
    const char *zone;
};

/* A job from its arrival to its end. */
struct hosted_job {
    struct replay_run *run;
    replay_pods workers; /* by index; as many as its size */
    replay_pods placeholders;
    int steered;  /* the one pool that its pods may use, or -1 */
    bool is_gang; /* it runs only when whole */

    enum place_kind place;                       /* where a rule has put it */
    struct replay_selector selects, destination; /* its own now, and that of the move that is due */
    bool asks_elsewhere;                         /* its placeholders have the second */

    bool is_disturbed; /* a worker has come or gone since its training was last settled */
    bool is_starting;
    msec stopped_until;
    msec unsaved, redo; /* training since its last checkpoint, and what it must do again */
    int reclaimed;      /* workers given notice in this step */
    msec deferred_since;
    const char *beneficiary; /* the job that the allocation asks it to shrink for, or NULL */
};

struct replay_account {
    const struct policy *policy; /* NULL for the overall budget */
    const struct budget *budget;
    struct meter meter;
};

struct replay_cluster {
    const struct cluster_settings *settings;
    const struct replay_driver *driver;
    struct replay_world *world;
    VEC(struct replay_node) nodes; /* the place of one that is gone is used again */
    int node_count;
    VEC(struct replay_departure) departures;
    struct hosted_job *jobs;         /* as in the scenario */
    VEC(struct hosted_job *) active; /* by arrival */
    VEC(struct replay_account) accounts;
    struct random random;
    double unused_cost; /* not yet charged to a job */
    msec next;          /* when the step ends */
};

/* run.c */

void replay_cluster_simulate(struct replay_world *world, struct replay_run *runs,
                             const struct replay_driver *driver,
                             const struct replay_watcher *watcher);

static inline void replay_wake_at(struct replay_cluster *cluster, msec moment)
{
    if (moment > cluster->world->now)
        cluster->next = time_earliest(cluster->next, moment);
}

/* NULL unless the pod is on a node that is ready. */
static inline struct replay_node *replay_node_of(const struct replay_cluster *cluster,
                                                 const struct replay_pod *pod)
{
    struct replay_node *node = pod->node == NO_NODE ? NULL : &cluster->nodes.items[pod->node];
    return node && node->ready <= cluster->world->now ? node : NULL;
}

/* nodes.c */

void replay_nodes_open(struct replay_cluster *cluster);
void replay_nodes_advance(struct replay_cluster *cluster);
/* How many more nodes the autoscaler could buy in the pool. */
int replay_nodes_on_offer(const struct replay_cluster *cluster, int pool);
int replay_nodes_buy(struct replay_cluster *cluster, int pool);
/* Once the step's pods are bound: notes which nodes are empty, and when the next one changes. */
void replay_nodes_settle(struct replay_cluster *cluster);

/* scheduler.c */

void replay_schedule(struct replay_cluster *cluster);
bool replay_may_use(const struct hosted_job *job, int pool);
bool replay_may_land(const struct hosted_job *job, const struct replay_node *node);
/* Its workers that are in the pool, on sound nodes. */
int replay_cluster_workers(const struct replay_run *run, int pool);
/* Those, and as many as would find or be bought a node there. */
int replay_cluster_room(const struct replay_run *run, int pool);

/* pods.c */

void replay_pod_bind(struct replay_cluster *cluster, const struct hosted_job *job,
                     struct replay_pod *pod, int node);
/* The worker as policy/ sees it. */
struct worker replay_worker(const struct replay_cluster *cluster, const struct hosted_job *job,
                            size_t index);
void replay_pods_resize(struct replay_cluster *cluster, struct hosted_job *job, int size);
/* Stops all workers together. Those whose nodes are still good for them start there again. */
void replay_pods_restart(struct replay_cluster *cluster, struct hosted_job *job);
/* Stops all workers, which then wait for nodes again. */
void replay_pods_preempt(struct replay_cluster *cluster, struct hosted_job *job);
/* Evicts up to `most` doomed workers. */
void replay_pods_evict(struct replay_cluster *cluster, struct hosted_job *job, int most);
/* Waiting workers take the places of its placeholders first. */
void replay_pods_reserve(struct replay_cluster *cluster, struct hosted_job *job, int count);
void replay_pods_lose_node(struct replay_cluster *cluster, struct hosted_job *job, int node);
/* Starts the workers whose nodes are ready, and restarts the training if they have changed. */
void replay_pods_settle(struct replay_cluster *cluster, struct hosted_job *job);
void replay_pods_clear(struct replay_cluster *cluster, struct hosted_job *job);

/* manage.c */

void replay_manage(struct replay_cluster *cluster);

/* place.c */

void replay_place_observe(const struct replay_cluster *cluster, struct hosted_job *job);
/* Takes the decision's move as written, before its workers are restarted. */
void replay_place_follow(struct hosted_job *job);
/* A copy of the job that may land where its placeholders may. */
struct hosted_job replay_place_asker(const struct hosted_job *job);

/* placeholders.c */

int replay_free_places(const struct replay_cluster *cluster, const struct hosted_job *job);
/* Adds their room to the situation, once it has its share. */
void replay_placeholders_observe(const struct replay_cluster *cluster,
                                 const struct hosted_job *job);
/* Keeps as many as the decision asks for. */
void replay_placeholders_follow(struct replay_cluster *cluster, struct hosted_job *job);

/* seats.c */

/* Sets what the situation says of its nodes. */
void replay_seats_observe(const struct replay_cluster *cluster, struct hosted_job *job);
/* Before a shrink: puts last the workers whose nodes it is to empty. */
void replay_seats_order(struct hosted_job *job);

/* sharing.c */

void replay_budgets_open(struct replay_cluster *cluster);
/* Charges the step that has passed, and sets the rate of the one that begins. */
void replay_budgets_meter(struct replay_cluster *cluster);
/* How many more workers the job's budgets allow, beside the placeholders of others. */
int replay_budgets_room(const struct replay_cluster *cluster, const struct hosted_job *job);
/* Whether they allow all its workers in the pool, in place of those that it has. */
bool replay_budgets_allow_move(const struct replay_cluster *cluster, const struct hosted_job *job,
                               int pool);
/* Puts each job's share and room into its situation. */
void replay_share(struct replay_cluster *cluster);

/* bill.c */

/* Charges every node for the step, and lets each job train. */
void replay_bill(struct replay_cluster *cluster, msec span);
/* Charges the bought nodes that the last job leaves, until they are removed. */
void replay_bill_remainder(struct replay_cluster *cluster, struct hosted_job *last);
