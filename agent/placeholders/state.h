/* What the files of the placeholders module share. */
#pragma once

#include "agent/core/agent.h"
#include "agent/placeholders/placeholders.h"
#include "providers/kube/annotator.h"
#include "providers/kube/cluster.h"

#define PLACEHOLDER_JOB "gputide/job"
#define PLACEHOLDER_GROUP "gputide/group"
#define PLACEHOLDER_TERMS "gputide/terms"
#define PLACEHOLDER_OWNER "gputide/owner"

struct placeholder_settings {
    struct origin origin;
    const char *namespace, *image, *priority_class;
    int max;
    msec expire_after;
};

/* A write to a placeholder. It is remembered for a while after its reply, until the watch shows it.
 */
struct pod_write {
    struct placeholders *self;
    enum kube_verb verb;
    char *job_uid;
    int group;
    struct kube_call *call;
    msec forget_at; /* 0 until the reply */
    UT_hash_handle hh;
    char key[]; /* "namespace/name" */
};

/* The Job whose end takes the placeholders with it. */
struct owner {
    char name[48];
    char *uid; /* NULL if there is none yet */
    msec asked, retry_at;
    struct kube_call *call;
};

struct placeholders {
    struct agent *agent;
    const struct placeholder_settings *settings; /* NULL while they are off */
    struct pod_set *pods;
    struct cluster_listener listener;
    struct pod_write *writes;
    struct owner owner;
    struct timer sweep;
    uint64_t refused;
    char *refusal, *protection_refusal; /* while they stand */
    msec refused_at;

    struct kube_watch *events;
    bool has_autoscaler; /* one has answered a pod here */
    json_t *declined;    /* by the name of a placeholder: why it gets no node */

    json_t *spot_selector; /* lent to the latest evaluation */

    struct annotator annotator;
    struct kube_watch *node_claims;
    json_t *drifted; /* the names of nodes, by the uids of their claims */

    char waiting_why[400]; /* of the latest evaluation */
};

struct job_placeholders {
    enum reason why; /* of the latest request */
    msec until;
    msec changed_at;         /* when the job was last seen in a change */
    msec rest_until;         /* none is created before this... */
    bool is_refused;         /* ...because the last one was refused */
    bool is_capped;          /* `max` kept it from having all that it asked for */
    int handed[MOST_GROUPS]; /* places given up to workers that have yet to take them */
};

static inline struct job_placeholders *placeholders_of(const struct job *job)
{
    return job->module_state[MODULE_PLACEHOLDERS];
}

/* placeholders.c */

const struct placeholder_settings *placeholder_settings_of(const struct config *config);
bool placeholders_may_write(const struct placeholders *self);
/* False while an autoscaler is not known to serve the job. */
bool placeholders_have_autoscaler(const struct placeholders *self, const struct job *job);

/* demand.c */

/* Of one group of one job. */
struct tally {
    int held;     /* on nodes that its workers can use */
    int waiting;  /* for a node */
    int released; /* held until a deletion that is on its way */
    int declined; /* those of them that an autoscaler will buy nothing for */
    const char *declined_why;
};

struct tally demand_tally(const struct job *job, int group);
void demand_observe(struct placeholders *self, const struct job *job,
                    struct evaluation *evaluation);
void demand_decided(struct placeholders *self, struct job *job,
                    const struct evaluation *evaluation);

/* manifest.c */

/* Why no placeholder can stand for a worker of the group; else NULL. */
const char *manifest_obstacle(const struct placeholder_settings *settings, const struct job *job,
                              int group);
/* Differs if placeholders that were made earlier would no longer do. */
struct short_text manifest_terms(const struct job *job, int group,
                                 const struct evaluation *evaluation);
/* A pod that lacks only its name and its owner. */
json_t *manifest_pod(const struct placeholder_settings *settings, const struct job *job, int group,
                     const struct evaluation *evaluation);
/* The node selector that keeps its placeholders on spot; NULL if no node shows a label for it. */
json_t *manifest_spot_selector(const struct job *job);
json_t *manifest_owner(const struct config *config, const char *name);

/* pods.c */

/* The job that it is for, if that is managed here. */
struct job *pods_job_of(const struct placeholders *self, const struct kube_pod *pod);
bool pods_is_leaving(const struct placeholders *self, const struct kube_pod *pod);
/* Those that were asked for and are not seen yet. Without a job, of all. */
int pods_unseen(const struct placeholders *self, const struct job *job, int group);
/* False if none can be created yet. The jobs that wait are then evaluated again. */
bool pods_have_owner(struct placeholders *self);
void pods_create(struct placeholders *self, struct job *job, int group, json_t *manifest);
void pods_delete(struct placeholders *self, const struct kube_pod *pod);
/* Keeps it from expiring. */
void pods_renew(struct placeholders *self, const struct kube_pod *pod);
void pods_seen(struct placeholders *self, const struct kube_pod *pod);
void pods_forget_old_writes(struct placeholders *self);
void pods_drop_owner(struct placeholders *self);
void pods_stop(struct placeholders *self);

/* protect.c */

void protect_arrange(struct placeholders *self);
void protect_stop(struct placeholders *self);
void protect_needs(const struct config *config, struct needs *needs);
void protect_check(const struct config *config, struct faults *faults);
void protect_decided(struct placeholders *self, struct job *job,
                     const struct evaluation *evaluation);
void protect_lift(struct placeholders *self, const struct job *job);
/* Why the job's workers are not protected although its policy asks for it; else NULL. */
const char *protect_obstacle(const struct placeholders *self, const struct job *job,
                             const struct situation *situation);

/* status.c */

/* Each is said once, and stands until it is called with NULL. */
void status_note_refusal(struct placeholders *self, const char *why);
void status_note_protection_refusal(struct placeholders *self, const char *why);
void status_describe(void *context, json_t *status);
void status_describe_job(void *context, struct job *job, bool in_full, json_t *row);
void status_diagnose(void *context, struct job *job, const struct evaluation *evaluation,
                     struct doctor *doctor);
