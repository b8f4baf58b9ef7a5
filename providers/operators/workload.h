/* A job of any kind, as the rest of the agent sees it. */
#pragma once

#include "base/cluster/placement.h"
#include "providers/operators/shutdown.h"

struct details;
struct job_kind;
struct kube_pod;

enum workload_state {
    WORKLOAD_READY,
    WORKLOAD_BUSY, /* the operator is in the middle of something and takes no request */
    WORKLOAD_SUSPENDED,
    WORKLOAD_FINISHED,
    WORKLOAD_MALFORMED,
    WORKLOAD_BAD_ANNOTATION,
    WORKLOAD_NOT_ELASTIC,
    WORKLOAD_OTHER_WRITER,
    WORKLOAD_UNKNOWN, /* something that it depends on has not been read */
};

enum ending {
    ENDING_NONE,
    ENDING_SUCCEEDED,
    ENDING_FAILED,
};

/* Sizes count worker pods. */
struct worker_group {
    char *name;
    int size;
    int parked_size; /* what its spec says while it is parked, and `size` is 0 */
    int min, max; /* the owner's bounds and the kind's; 0 and MOST_WORKERS where there are none */
    int step;     /* the size is a multiple of this */
    enum removal removal;
    int first_index;    /* of the lowest worker */
    bool steers_bounds; /* another autoscaler picks the count inside the bounds that are written */
    int floor;          /* then the lower one, which may lie above `min`; `size` is the upper one */
    struct selector *pods;
    const struct pod_shape *shape;
};

/* What a job's status says of its progress. */
struct own_progress {
    wall_time updated; /* 0 if it says nothing */
    double done;       /* from 0 to 1 */
    msec left;         /* 0 if it gives no estimate */
};

struct workload {
    const char *kind_name; /* as users write it: "PyTorchJob" */
    char *uid, *name;
    /* These five are NULL outside Kubernetes. */
    const struct job_kind *kind;
    const char *api_version, *api_kind;
    char *namespace, *resource_version;

    struct labels *labels;
    struct labels *annotations; /* gputide's own */
    wall_time created;

    enum workload_state state;
    char *why;                 /* unless ready: the cause and the fix, in a sentence */
    struct text_list warnings; /* dangers that `doctor` and `explain` should name */
    VEC(struct worker_group) groups;

    char *size_field;   /* such as "spec.parallelism" */
    char *size_manager; /* the field manager that wrote it last; may be NULL */
    char
        *setback; /* the operator gave up on the last resize, and undid it: its reason; else NULL */
    int restarts_allowed; /* restarts that the launcher survives; -1 if a shrink costs none */
    bool sheds_lost;      /* a failed or lost worker is not replaced, and a shrink can drop it */
    bool never_finishes;  /* a pod that exits with 0 has stopped, and has not succeeded */
    bool declared;        /* it shows that it can be resized */
    char *eviction_harm;  /* how an eviction could end the job, with the fix; else NULL */
    int spare_failures;   /* pods that it can lose before its operator fails it; -1 for no limit */
    enum ending ending;   /* by its operator's account */
    wall_time ended;      /* 0 if that does not say when */
    bool can_steer, can_suspend; /* whether a resize may carry `node_selector`, or `suspension` */
    enum stop_by stop_by;
    const char *why_no_stop; /* with STOP_BY_NOTHING: a clause, not owned; may be NULL */
    bool copes;              /* its training goes on soundly when one worker is signalled */
    bool sized_at_start;     /* its workers learn the job's size only as they start */
    bool restartable;        /* it is never resized, but may be stopped and started */
    char *why_fixed;         /* the first sign that it cannot be resized; else NULL */
    bool steers_when_parked; /* `can_steer` holds only then */
    bool keeps_labels;       /* its node selector can change a label, but not lose it */
    bool steers_by_status;   /* only with a resize that `clears_start_time` */
    bool parked; /* suspended by a resize: it is ready, has size 0, and resumes when it grows */
    int epochs;  /* that its command line asks for; 0 if that does not show */
    struct own_progress progress;
    struct shutdown shutdown;
    struct details *details;
};

/* What the job's gang asks of a resize. Zeroed when there is no gang. */
struct gang_limits {
    int floor;        /* in workers */
    int least_growth; /* a smaller step up would never be scheduled */
    bool needs_room;  /* Pending workers would block replacements: grow only into free room */
    char why[160];
};

/* Whether a pod that matches the group's selector is this job's, and not a predecessor's. */
bool workload_owns(const struct workload *workload, const struct kube_pod *pod);
/* Its place in the group, counted from 0 and without gaps; -1 if it has none. */
int workload_index_of(const struct workload *workload, const struct worker_group *group,
                      const struct kube_pod *pod);
/* Whether the job ends, or cannot regroup, without this pod: the rendezvous host. */
bool workload_depends_on(const struct workload *workload, const struct kube_pod *pod);
/* Whether its annotations forbid a resize, but not a start where gputide has stopped it. */
bool workload_can_only_be_restored(const struct workload *workload);
