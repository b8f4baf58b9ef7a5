/* Every job in the cluster, of every installed kind, and the one way to resize them. */
#pragma once

#include "providers/kube/cluster.h"
#include "providers/operators/workload.h"

struct catalog;
struct catalog_call;
struct needs;

/* The top-level keys that describe job kinds. */
extern const struct section catalog_section;
/* `settings` are the values of catalog_section. */
void catalog_needs(const void *settings, struct needs *needs);
/* What a resize needs if it `clears_start_time`. */
void catalog_start_time_needs(const void *settings, struct needs *needs);
#define JOB_STATUS_RESOURCE "jobs/status.batch"

enum suspension {
    SUSPENSION_KEEP,
    SUSPENSION_BEGIN,
    SUSPENSION_END,
};

/* Everything is copied. */
struct resize {
    int sizes[MOST_GROUPS]; /* absolute, for each of the workload's groups */
    const int *floors;      /* the same for groups that steer bounds; NULL keeps them */
    VEC(const struct kube_pod *) victims; /* for REMOVAL_NAMED: exactly those to go */
    json_t *annotations;        /* to set on the job with the same write; null removes one */
    json_t *node_selector;      /* to merge into the pod template; usually NULL */
    enum suspension suspension; /* when it begins, `sizes` are ignored */
    msec pending_timeout;
    bool urgent;            /* it answers a reclaim notice */
    bool restores;          /* it stops a job for a restart, or starts it as gputide found it */
    bool clears_start_time; /* of a batch Job that it resumes, through the Job's status */
    /* The last try lost a conflict. This one is not to fail merely because the status changes. */
    bool contended;
};

struct catalog_listener {
    /* A workload keeps its address, and changes in place, until it is reported gone. */
    void (*changed)(void *context, const struct workload *workload, bool gone);
    /* Whether a policy selects it. Only such jobs are probed or tidied up after. */
    bool (*selects)(void *context, const struct workload *workload);
    callback *sync_changed;
    void *context;
};

/* On success the workload already shows the change. CONFLICT: it had changed, and is re-read. */
typedef void catalog_done(void *context, const struct error *error);

/*
 * `settings` are the values of catalog_section. No `namespaces`, or NULL, means all. What is needed
 * of both is copied.
 */
struct catalog *catalog_new(struct kube *kube, struct cluster *cluster, const void *settings,
                            const struct text_list *namespaces,
                            const struct catalog_listener *listener);
void catalog_free(struct catalog *catalog);
/* What `selects` answers may have changed. */
void catalog_reselect(struct catalog *catalog);
/* Whether every kind has been listed once, or found absent or forbidden. */
bool catalog_is_listed(const struct catalog *catalog);
/* Whether the watches that this workload depends on are alive. */
bool catalog_is_current(const struct workload *workload);
/* Whether live watches prove that this job, named "Kind/namespace/name", does not exist. */
bool catalog_lacks(const struct catalog *catalog, const char *full_name, const char *uid);
/* Start with NULL; NULL ends the walk. */
const struct workload *catalog_next(const struct catalog *catalog, const struct workload *workload);

/* `pods` are the job's workers, finished ones included. */
struct gang_limits catalog_gang(const struct catalog *catalog, const struct workload *workload,
                                const struct kube_pod *const *pods, size_t count);

/*
 * Writes only if the job is still as it was seen, so a repeat never takes effect twice. `done` is
 * never called from inside.
 */
struct catalog_call *catalog_resize(struct catalog *catalog, const struct workload *workload,
                                    const struct resize *resize, catalog_done *done, void *context);
/*
 * A kubectl command that brings back the job's present sizes once it has been stopped, and sets
 * these annotations. The caller frees it. NULL if no one patch of the job would do.
 */
char *catalog_start_command(const struct workload *workload, bool suspended, json_t *annotations);
/*
 * Sets one annotation, or with a NULL `value` removes it, behind all other calls. A resize that
 * overtakes it does not conflict with it. NULL, and no call of `done`, if the job is gone.
 */
struct catalog_call *catalog_annotate(struct catalog *catalog, const char *uid, const char *key,
                                      const char *value, catalog_done *done, void *context);
/* Reads the job afresh, to learn whether a write whose reply was lost has landed. */
struct catalog_call *catalog_reread(struct catalog *catalog, const struct workload *workload,
                                    catalog_done *done, void *context);
/* Accepts NULL. Cancel a workload's calls when it is reported gone. */
void catalog_cancel(struct catalog_call *call);
