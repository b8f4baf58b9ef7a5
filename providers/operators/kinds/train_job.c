/*
 * Kubeflow Trainer's TrainJob. It cannot be resized, but it can be suspended, and given a node
 * selector meanwhile. Its pods are described by its JobSet, in which Trainer has joined it with its
 * runtime.
 */
#include "providers/operators/kinds/job_set.h"
#include "providers/operators/reading.h"
#include "providers/operators/writes.h"

#include <string.h>

#define PATCHES "spec.runtimePatches"
#define PERCENT "status.trainerStatus.progressPercentage"
#define SECONDS_LEFT "status.trainerStatus.estimatedRemainingSeconds"
#define UPDATED "status.trainerStatus.lastUpdatedTime"
#define MANAGER "gputide/steering"
#define APPLY_ROLE "; apply the role that `gputide rbac` prints"
/* How soon it is noticed that the role has been applied. */
#define PROBE_PERIOD MINUTE

static char *parent_name(const json_t *job_set)
{
    const json_t *owner = reading_controller(job_set);
    return IS_AMONG(owner, "kind", "TrainJob") ? xstrdup(json_text_at(owner, "name")) : NULL;
}

static const struct relation child_relation = {
    .api_kind = "JobSet",
    .resource = {JOB_SET_RESOURCE},
    .paths = (const char *const[]){"metadata.ownerReferences", "spec.replicatedJobs", NULL},
    .quiet = true,
    .filed_under = parent_name,
};

static const json_t *child_of(const struct workload *workload, const struct view *view)
{
    const json_t *job_set;
    size_t i;
    json_array_foreach (view->companions, i, job_set)
        if (text_equal(json_text_at(reading_controller(job_set), "uid"), workload->uid))
            return job_set;
    return NULL;
}

/* Without the JobSet, what the runtime adds is not known. */
static void read_own_nodes(struct workload *workload, const json_t *object)
{
    AUTO_JSON *template = reading_template_of(json_at(object, "spec.trainer.resourcesPerNode"));
    struct worker_group *group = reading_group(
        workload, "node", reading_size(workload, object, "spec.trainer.numNodes", 1), template);
    selector_require(group->pods, JOB_SET_LABEL("jobset-name"), workload->name);
    selector_require(group->pods, JOB_SET_LABEL("replicatedjob-name"), "node");
    reading_verdict(workload, WORKLOAD_BUSY, "its JobSet does not exist yet");
}

/* A webhook's refusal is a 403 too. */
static bool lacks_permission(const json_t *answer)
{
    const char *refusal = json_text_at(answer, "refusal");
    return refusal && json_int_at(answer, "class", 0) == ERROR_DENIED &&
           !strstr(refusal, "denied the request");
}

/* An older CRD drops the field without a word. Trainer refuses it by name while the job runs. */
static bool takes_patches(const json_t *answer)
{
    const char *refusal = json_text_at(answer, "refusal");
    return refusal ? strstr(refusal, PATCHES) != NULL : json_at(answer, "reply") != NULL;
}

static void read_progress(struct workload *workload, const json_t *object)
{
    int64_t percent = json_int_at(object, PERCENT, -1), left = json_int_at(object, SECONDS_LEFT, 0);
    if (percent >= 0 && percent <= 100)
        workload->progress = (struct own_progress){
            .updated = json_time_at(object, UPDATED),
            .done = (double)percent / 100,
            .left = left > 0 && left < LONGEST_DURATION / SECOND ? left * SECOND : 0,
        };
}

static void read_train_job(struct workload *workload, const struct view *view)
{
    const json_t *object = view->object;
    reading_ending_on(workload, object, "Complete", ENDING_SUCCEEDED);
    reading_ending_on(workload, object, "Failed", ENDING_FAILED);
    reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                    "Kubeflow Trainer refuses or ignores a change of spec.trainer.numNodes%s",
                    workload->details->may_restart
                        ? ""
                        : "; to have it migrated at its size, annotate it with "
                          "gputide/restartable: \"true\"");
    job_set_read_fixed(workload, child_of(workload, view));
    if (!workload->groups.count)
        read_own_nodes(workload, object);
    read_progress(workload, object);
    reading_size_field(workload, object, "spec.trainer.numNodes");
    reading_suspension(workload, object, "spec.suspend");
    if (view->companion_states[0] == KUBE_WATCH_FORBIDDEN)
        reading_no_stop(workload, "gputide may not list JobSets" APPLY_ROLE);
    /* The role for a dry run has no such permission either. */
    if (view->enforcing && lacks_permission(view->answer))
        reading_no_stop(workload, "gputide may not patch TrainJobs" APPLY_ROLE);
    workload->steers_when_parked = json_at(object, PATCHES) || takes_patches(view->answer);
    workload->keeps_labels = true;
}

static void steer_replicated_job(json_t *jobs, const char *name, const json_t *changes)
{
    json_t *job = json_array_get(jobs, reading_place(jobs, "name", name)), *value;
    if (!job)
        json_set_text(job = json_append_object(jobs), "name", name);
    json_t *selector = job;
    static const char *const path[] = {"template", "spec", "template", "spec", "nodeSelector"};
    for (size_t i = 0; i < COUNT_OF(path); i++)
        selector = json_child_object(selector, path[i]);
    const char *key;
    json_object_foreach ((json_t *)changes, key, value)
        json_is_null(value) ? json_object_del(selector, key)
                            : json_object_set(selector, key, value);
}

/* Other managers' patches stay as they are. A later one wins, so a new one goes last. */
static json_t *steered_patches(const struct workload *workload, const json_t *object,
                               const json_t *changes)
{
    const json_t *present = json_at(object, PATCHES);
    json_t *patches = json_is_array(present) ? json_deep_copy(present) : json_array();
    json_t *own = json_array_get(patches, reading_place(patches, "manager", MANAGER));
    if (!own)
        json_set_text(own = json_append_object(patches), "manager", MANAGER);
    json_t *template = json_child_object(json_child_object(own, "trainingRuntimeSpec"), "template");
    json_t *jobs = json_child_array(json_child_object(template, "spec"), "replicatedJobs");
    VEC_FOREACH (group, &workload->groups)
        if (reading_trains(workload, group))
            steer_replicated_job(jobs, group->name, changes);
    return patches;
}

static bool write_train_job(const struct workload *workload, const struct view *view,
                            const struct resize *resize, struct writes *writes, struct error *error)
{
    (void)error;
    struct write *patch = writes_patch_job(writes, KUBE_MERGE_PATCH, workload, resize);
    if (json_object_size(resize->node_selector))
        write_set(patch, steered_patches(workload, view->object, resize->node_selector), PATCHES);
    write_suspension(patch, resize, "spec.suspend");
    return true;
}

/* One trial shows whether gputide may write the job, and whether it could steer it. */
static void probe(const struct workload *workload, const struct view *view, struct writes *writes)
{
    if (!workload->details->may_restart || workload->state == WORKLOAD_FINISHED ||
        (view->answer && !lacks_permission(view->answer)))
        return;
    msec wait = view->answer ? json_time_at(view->answer, "at") + PROBE_PERIOD - view->now : 0;
    if (wait > 0) {
        writes->again = wait;
        return;
    }
    struct write *trial = writes_probe(writes, workload);
    trial->kept = PATCHES;
    write_set(trial, json_pack("[{ss}]", "manager", MANAGER), PATCHES);
}

const struct job_kind train_job_kind = {
    .name = "TrainJob",
    .api_version = "trainer.kubeflow.org/v1alpha1",
    .api_kind = "TrainJob",
    .resource = {"trainer.kubeflow.org", "v1alpha1", "trainjobs"},
    .paths = (const char *const[]){JOB_PATHS, "spec.trainer.numNodes",
                                   "spec.trainer.resourcesPerNode", "spec.suspend", PATCHES,
                                   PERCENT, SECONDS_LEFT, UPDATED, CONDITION_PATHS, NULL},
    .companions = {&child_relation},
    .keeps_object = true,
    .only_restarts = true,
    .read = read_train_job,
    .write = write_train_job,
    .clean_up = probe,
    .index_of = job_set_index_of,
};
