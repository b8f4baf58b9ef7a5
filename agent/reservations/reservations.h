/*
 * Reservations keep a job's nodes while all of its workers are stopped, and keep its new workers
 * off nodes that are going away.
 *
 * A reservation is a pod that requests nothing, is bound to its node from the start, and has a
 * required anti-affinity, which schedulers apply to every pod that comes later. One that keeps a
 * node repels all pods but the job's. One that closes a node repels the job's. So no node and no
 * worker is changed, and nothing has to be handed over when the job starts again. It has the
 * workers' priority, so whatever may preempt them may preempt it. The kubelet ends it at a
 * deadline, whether or not an agent is left to delete it.
 *
 * choose.c puts a step in front of a restart or an eviction, step.c creates its pods, and sweep.c
 * deletes them, going only by what the cluster shows. This header is what those files share.
 */
#pragma once

#include "agent/core/agent.h"
#include "policy/step.h"
#include "providers/kube/cluster.h"

#define RESERVED_FOR_LABEL "gputide/reserved-for" /* the job's uid */
#define RESERVATION_LABEL "gputide/reservation"   /* one of reservation_names */
#define RESERVATION_JOB "gputide/job"
#define RESERVATION_PODS "gputide/pods"
#define RESERVATION_UNTIL "gputide/until"
#define HOSTNAME_LABEL "kubernetes.io/hostname"

struct reservation_settings {
    struct origin origin;
    bool enabled;
    const char *image;
};

struct listed_pod {
    const struct kube_pod *pod;
    msec delete_after; /* for a reservation: its deletion has been asked for, and is not repeated */
    UT_hash_handle hh;
};

struct reservations {
    struct agent *agent;
    struct cluster_listener listener;
    struct listed_pod *pods;    /* the reservations */
    struct listed_pod *waiting; /* the pods that no scheduler has placed yet */
    int unknown_schedulers;     /* those of them whose scheduler may ignore reservations */
    struct timer sweep;
};

struct job_reservations {
    struct batch *batch; /* the pods that are being created */
    char *refusal;       /* the last, which counts until `refused_until` */
    msec refused_until;
    const struct pod_shape *shapes[MOST_GROUPS]; /* of its workers before the last stop, or NULL */
};

extern const struct kube_resource reservation_resource;

const struct reservation_settings *reservation_settings_of(const struct config *config);
/* Whether the configuration lets gputide reserve nodes for the jobs of this policy. */
bool reservations_are_allowed(const struct config *config, const struct policy *policy);

/* pod.c */

/* Matches the job's pods, also those that are no workers. NULL if no labels tell them apart. */
struct selector *reservation_job_selector(const struct job *job);
/* One that idles, and that the restricted level of Pod Security admits. Placeholders use it too. */
json_t *reservation_container(const char *image);
/* NULL if the node is gone. */
json_t *reservation_pod(const struct job *job, const struct step_node *reserved, const char *name);
/* The job's uid if the pod is a reservation, with its type; else NULL. */
const char *reservation_read(const struct kube_pod *pod, enum reservation_type *type);
wall_time reservation_end(const struct kube_pod *pod);

/* choose.c */

void reservations_prepare(void *self, const struct job *job, const struct evaluation *evaluation,
                          struct steps *steps);
/* What the group's next worker will ask for, also while the job is stopped. */
const struct pod_shape *reservation_worker_shape(const struct job *job, int group);
/* Just before a start, closes the nodes that were doomed while the job was stopped. */
void reservations_close_late(void *self, struct job *job, const struct evaluation *evaluation);
/* Sets the `places` of a job that is about to grow, as that goes by a restart only with room. */
void reservations_count_places(const struct job *job, struct evaluation *evaluation);

/* spot_room.c */

/* Takes the on-demand nodes out of the room for workers that a spot price justified. */
void spot_room_observe(const struct job *job, struct evaluation *evaluation);
/* Whether the decision places such workers, and all of them fit on spot. */
bool spot_room_suffices(const struct job *job, const struct evaluation *evaluation);

/* step.c */

/* Creates the step's pods, and waits for none. */
void reservations_create(struct job *job, const struct step *step, uint64_t id);
void reservations_cancel(struct job *job);

/* sweep.c */

void reservations_sweep(void *self);
