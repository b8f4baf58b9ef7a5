/* What a job kind supplies: how to read its objects, and which writes resize them. */
#pragma once

#include "providers/kube/api.h"
#include "providers/kube/objects.h"
#include "providers/operators/catalog.h"

/* gputide's notes on the job, which are kept out of workload->annotations. */
#define OWNER_BOUNDS_ANNOTATION "gputide/owner-bounds"
#define PARKED_ANNOTATION "gputide/suspended"
#define LOST_ANNOTATION "gputide/lost-workers"
/* On the requests that gputide creates: the uid of the job that they are for. */
#define REQUEST_LABEL "gputide/job-uid"

/* Starts the `paths` of every kind. */
#define JOB_PATHS                                                                                  \
    "metadata.labels", "metadata.annotations.g*", "metadata.annotations.G*",                       \
        "metadata.annotations.kueue.x-k8s.io/*", "metadata.creationTimestamp",                     \
        "metadata.deletionTimestamp", "metadata.generation", "metadata.ownerReferences",           \
        "metadata.managedFields.manager", "metadata.managedFields.time",                           \
        "metadata.managedFields.fieldsV1.f:spec"

#define CONDITION_PATHS                                                                            \
    "status.conditions.type", "status.conditions.status", "status.conditions.reason",              \
        "status.conditions.lastTransitionTime"

struct catalog_settings;
struct writes;

/* Objects of another resource that say something about a job in their namespace. */
struct relation {
    const char *api_kind;
    struct kube_resource resource;
    const char *label_selector;
    const char *const *paths;
    bool metadata_only;
    bool quiet; /* a job that needs it says that it cannot be listed; no source fails */
    /* The name under which the object is filed, usually its job's; NULL ignores it. Allocated. */
    char *(*filed_under)(const json_t *object);
    bool writes_status;
    const char *write_verbs; /* of a companion that is written */
    const char *why;         /* any other is read */
};

/* Everything that is known about one job. The fields after `settings` need `keeps_object`. */
struct view {
    const json_t *object;
    const json_t *companions; /* an array; each member has its "kind" */
    const json_t *answer;     /* to its last inquiry: "about", "at", and "reply" or "refusal" */
    const struct catalog_settings *settings;
    struct cluster *cluster;
    wall_time now;
    bool enforcing;
    /* By the place of each of the kind's companions. */
    enum kube_watch_state companion_states[2];
};

/* The part of a workload that only this folder reads. */
struct details {
    enum workload_state state; /* by its own account, before other writers are considered */
    char *why;
    char *host;       /* the host name of the rendezvous store */
    char *pods_owner; /* the uid of its pods' controller, where that is another object */
    char *gang_name;  /* of the PodGroup that it is expected to have */
    int gang_minimum; /* in pods, if the job itself fixes one */
    int other_pods;   /* members of its gang that are in no worker group */
    bool gang_follows, gang_warned;
    int64_t generation; /* 0 if it has none */
    bool has_annotations;
    bool has_start_time;
    bool may_restart;  /* by gputide/restartable */
    bool said_elastic; /* by gputide/elastic */
    bool elastic_under_kueue;
    bool hidden; /* it is part of another job, or cannot be described yet */
    /* Where indexes have gaps: its workers' own indexes, ascending, and where to find them. */
    VEC(int) numbers;
    int first_added; /* from this index on they belong to growth that is under way; else 0 */
    struct text_list templates; /* of a Kubeflow kind: the path of each group's */
    const struct cluster *cluster;
};

struct job_kind {
    const char *name;
    const char *api_version, *api_kind;
    struct kube_resource resource;
    const char *const *paths;
    const struct relation *companions[2];
    const char *index_label;
    bool owns_pods;     /* directly, as their controller */
    bool has_scale;     /* an HPA can target it */
    bool writes_scale;  /* its size is written through /scale */
    bool kueue_resizes; /* Kueue can treat it as elastic */
    bool keeps_object;  /* otherwise `write` is given no view, and there is no `clean_up` */
    bool always_gang;   /* its operator always makes a PodGroup */
    /* It is never resized. Older roles lack what it needs, which each job says for itself. */
    bool only_restarts;

    /* Adds groups and verdicts. The metadata is already filled in. */
    void (*read)(struct workload *workload, const struct view *view);
    /* Optional, for a restartable job of fixed size: adds the pods that a resize leaves alone. */
    void (*read_fixed)(struct workload *workload, const struct view *view);
    /* Called for a ready job, with sizes that it can have. */
    bool (*write)(const struct workload *workload, const struct view *view,
                  const struct resize *resize, struct writes *writes, struct error *error);
    /* Optional: inquiries and tidying that a selected job needs now. */
    void (*clean_up)(const struct workload *workload, const struct view *view,
                     struct writes *writes);
    /* Optional, where `index_label` does not tell. */
    int (*index_of)(const struct workload *workload, const struct worker_group *group,
                    const struct kube_pod *pod);
};

#define JOB_KINDS(X)                                                                               \
    X(pytorch_job_kind)                                                                            \
    X(tf_job_kind)                                                                                 \
    X(paddle_job_kind)                                                                             \
    X(mpi_job_kind)                                                                                \
    X(older_mpi_job_kind)                                                                          \
    X(train_job_kind)                                                                              \
    X(et_job_kind)                                                                                 \
    X(edl_job_kind)                                                                                \
    X(volcano_job_kind)                                                                            \
    X(dlrover_job_kind)                                                                            \
    X(job_set_kind)                                                                                \
    X(ray_cluster_kind)                                                                            \
    X(ray_job_kind)                                                                                \
    X(batch_job_kind)                                                                              \
    X(stateful_set_kind)                                                                           \
    X(deployment_kind)

#define X(kind) extern const struct job_kind kind;
JOB_KINDS(X)
#undef X
