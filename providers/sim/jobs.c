/* The simulated controllers of jobs, and what their owners do. */
#include "providers/sim/internals.h"

#define TORCH_WORKER "spec.pytorchReplicaSpecs.Worker"
#define TORCH_LABEL(name) "training.kubeflow.org/" name

static const struct kind {
    const char *api_version, *name, *plural;
    const char *size_path, *template_path, *suspend_path;
    const char *name_label, *index_label, *restart_policy;
} kinds[SIM_KINDS] = {
    [SIM_JOB] = {"batch/v1", "Job", "jobs", "spec.parallelism", "spec.template", "spec.suspend",
                 "job-name", "batch.kubernetes.io/job-completion-index", "Never"},
    [SIM_STATEFUL_SET] = {"apps/v1", "StatefulSet", "statefulsets", "spec.replicas",
                          "spec.template", NULL, "app", "apps.kubernetes.io/pod-index", "Always"},
    [SIM_PYTORCH_JOB] = {"kubeflow.org/v1", "PyTorchJob", "pytorchjobs", TORCH_WORKER ".replicas",
                         TORCH_WORKER ".template", "spec.runPolicy.suspend",
                         TORCH_LABEL("job-name"), TORCH_LABEL("replica-index"), "OnFailure"},
};

static const struct kind *kind_of(const struct sim_job *job)
{
    return &kinds[job->kind];
}

const json_t *sim_job_object(const struct sim *sim, const struct sim_job *job)
{
    return sim_server_get(&sim->server, kind_of(job)->plural, SIM_NAMESPACE, job->name);
}

static json_t *template_spec(const struct sim *sim, const struct sim_job *job)
{
    return json_at(json_at(sim_job_object(sim, job), kind_of(job)->template_path), "spec");
}

static char *worker_name(struct sim *sim, const struct sim_job *job, int index)
{
    if (job->kind == SIM_JOB)
        return xasprintf("%s-%d-%x", job->name, index, 0xa000U + (unsigned)sim->pods_made++);
    return xasprintf("%s-%s%d", job->name, job->kind == SIM_PYTORCH_JOB ? "worker-" : "", index);
}

static void add_worker(struct sim *sim, struct sim_job *job, int index)
{
    const struct kind *kind = kind_of(job);
    const json_t *owner = sim_job_object(sim, job);
    AUTO_FREE char *name = worker_name(sim, job, index);
    if (!owner || sim_server_get(&sim->server, "pods", SIM_NAMESPACE, name))
        return;
    AUTO_JSON *number = json_sprintf("%d", index);
    json_t *metadata = json_pack(
        "{ss ss s{ss sO} s[{ss ss sO sb}]}", "name", name, "namespace", SIM_NAMESPACE, "labels",
        kind->name_label, job->name, kind->index_label, number, "ownerReferences", "kind",
        kind->name, "name", job->name, "uid", json_at(owner, "metadata.uid"), "controller", true);
    if (job->kind == SIM_JOB)
        json_object_set(json_child_object(metadata, "annotations"), kind->index_label, number);
    if (job->kind == SIM_PYTORCH_JOB)
        json_set_text(json_at(metadata, "labels"), TORCH_LABEL("replica-type"), "worker");
    sim_add_pod(sim, job, index,
                json_pack("{so so}", "metadata", metadata, "spec",
                          json_deep_copy(template_spec(sim, job))));
}

/* Replaces the highest outdated pod, once those above it run. Only selectors change here. */
static void roll_update(struct sim *sim, const struct sim_job *job)
{
    const json_t *wanted = json_at(template_spec(sim, job), "nodeSelector");
    for (int index = job->size - 1; index >= 0; index--) {
        struct sim_pod *pod = sim_worker(sim, job, index);
        if (!pod)
            return;
        const json_t *has = json_at(sim_server_get(&sim->server, "pods", SIM_NAMESPACE, pod->name),
                                    "spec.nodeSelector");
        if ((has || wanted) && !json_equal(has, wanted))
            sim_delete_pod(sim, pod);
        if (pod->state != SIM_POD_RUNNING)
            return;
    }
}

static int pods_wanted(const struct sim_job *job)
{
    return job->suspended ? 0 : job->size;
}

static void note_start(struct sim *sim, const struct sim_job *job)
{
    const json_t *object = sim_job_object(sim, job);
    if (object && !job->suspended && !json_at(object, "status.startTime"))
        sim_server_merge(&sim->server, kind_of(job)->plural, SIM_NAMESPACE, job->name,
                         json_pack("{s{so}}", "status", "startTime", sim_now_text(sim)));
}

void sim_reconcile_jobs(struct sim *sim)
{
    struct sim_pod *pod;
    struct sim_job *job;
    DL_FOREACH (sim->pods, pod)
        if (pod->index >= pods_wanted(pod->job))
            sim_delete_pod(sim, pod);
    DL_FOREACH (sim->jobs, job) {
        for (int index = 0; index < pods_wanted(job); index++)
            if (!sim_worker(sim, job, index))
                add_worker(sim, job, index);
        if (job->kind == SIM_JOB)
            note_start(sim, job);
        if (job->kind == SIM_STATEFUL_SET && sim_job_object(sim, job))
            roll_update(sim, job);
    }
}

void sim_job_written(struct sim *sim, const json_t *before, const json_t *after)
{
    struct sim_job *job;
    const char *stamp = "metadata.annotations.gputide/last-scaled";
    DL_FOREACH (sim->jobs, job) {
        if (!text_equal(json_text_at(after, "kind"), kind_of(job)->name) ||
            !text_equal(json_text_at(after, "metadata.name"), job->name))
            continue;
        int from = job->size;
        job->size = (int)json_int_at(after, kind_of(job)->size_path, from);
        job->suspended =
            kind_of(job)->suspend_path && json_true_at(after, kind_of(job)->suspend_path);
        timer_start_by(&sim->timer, sim->controller_lag);
        bool stamped = !text_equal(json_text_at(before, stamp), json_text_at(after, stamp));
        if (sim->resized && (job->size != from || stamped))
            sim->resized(sim->context, job, from);
    }
}

static json_t *sized_spec(const struct sim_job *job)
{
    if (job->kind == SIM_PYTORCH_JOB)
        return json_pack("{s{s{si}}}", "pytorchReplicaSpecs", "Worker", "replicas", job->size);
    return job->kind == SIM_STATEFUL_SET
               ? json_pack("{ss si}", "podManagementPolicy", "Parallel", "replicas", job->size)
               : json_pack("{ss si si}", "completionMode", "Indexed", "parallelism", job->size,
                           "completions", job->size);
}

static json_t *worker_template(const struct sim_job_spec *spec)
{
    const struct kind *kind = &kinds[spec->kind];
    json_t *pod = json_pack("{ss s[{ss s{s{ss}}}]}", "restartPolicy", kind->restart_policy,
                            "containers", "name", "trainer", "resources", "limits", SIM_GPU, "1");
    if (spec->claims)
        sim_dra_ask(pod);
    if (spec->capacity)
        json_set_text(json_child_object(pod, "nodeSelector"), SIM_CAPACITY_LABEL, spec->capacity);
    if (spec->instance_type)
        json_set_text(json_child_object(pod, "nodeSelector"), "node.kubernetes.io/instance-type",
                      spec->instance_type);
    if (spec->zone)
        json_set_text(json_child_object(pod, "nodeSelector"), SIM_ZONE_LABEL, spec->zone->name);
    return json_pack("{s{s{ss}} so}", "metadata", "labels", kind->name_label, spec->name, "spec",
                     pod);
}

struct sim_job *sim_create_job(struct sim *sim, const struct sim_job_spec *spec)
{
    struct sim_job *job = NEW(struct sim_job);
    *job = (struct sim_job){
        .size = spec->size, .util = 90, .kind = spec->kind, .claims = spec->claims};
    text_copy(job->name, sizeof job->name, spec->name);
    DL_APPEND(sim->jobs, job);

    const struct kind *kind = kind_of(job);
    size_t key_length = strcspn(spec->label, "=");
    json_t *body = sized_spec(job), *workers = body;
    if (job->kind == SIM_PYTORCH_JOB) {
        sim_server_install(&sim->server, "kubeflow.org", "v1", kind->plural);
        json_object_set_new(
            body, "elasticPolicy",
            json_pack("{si si si}", "minReplicas", 1, "maxReplicas", 64, "maxRestarts", 100));
        workers = json_at(body, "pytorchReplicaSpecs.Worker");
        json_set_text(workers, "restartPolicy", kind->restart_policy);
    } else {
        json_object_set_new(body, "selector",
                            json_pack("{s{ss}}", "matchLabels", kind->name_label, job->name));
    }
    json_object_set_new(workers, "template", worker_template(spec));
    sim_server_put(&sim->server, kind->plural,
                   json_pack("{ss ss s{ss ss s{s%s} s{ss}} so}", "apiVersion", kind->api_version,
                             "kind", kind->name, "metadata", "name", job->name, "namespace",
                             SIM_NAMESPACE, "labels", spec->label, key_length,
                             spec->label + key_length + 1, "annotations", "gputide/elastic", "true",
                             "spec", body));
    timer_start_by(&sim->timer, 0);
    return job;
}

struct sim_job *sim_add_job(struct sim *sim, const char *name, const char *label, int size)
{
    return sim_create_job(sim, &(struct sim_job_spec){.name = name, .label = label, .size = size});
}

struct sim_job *sim_find_job(const struct sim *sim, const char *name)
{
    struct sim_job *job = sim->jobs;
    while (job && !text_equal(job->name, name))
        job = job->next;
    return job;
}

void sim_delete_job(struct sim *sim, struct sim_job *job)
{
    struct sim_pod *pod, *next;
    sim_server_remove(&sim->server, kind_of(job)->plural, SIM_NAMESPACE, job->name);
    DL_FOREACH_SAFE (sim->pods, pod, next)
        if (pod->job == job)
            sim_remove_pod(sim, pod);
    DL_DELETE(sim->jobs, job);
    free(job);
}

void sim_resize(struct sim *sim, struct sim_job *job, int size)
{
    job->size = size;
    sim_server_merge(&sim->server, kind_of(job)->plural, SIM_NAMESPACE, job->name,
                     json_pack("{so}", "spec", sized_spec(job)));
    timer_start_by(&sim->timer, 0);
}

void sim_suspend(struct sim *sim, struct sim_job *job, bool suspended)
{
    json_t *spec = json_pack("{sb}", "suspend", suspended);
    if (job->kind == SIM_PYTORCH_JOB)
        spec = json_pack("{so}", "runPolicy", spec);
    job->suspended = suspended;
    sim_server_merge(&sim->server, kind_of(job)->plural, SIM_NAMESPACE, job->name,
                     json_pack("{so}", "spec", spec));
    timer_start_by(&sim->timer, 0);
}

void sim_annotate(struct sim *sim, const struct sim_job *job, const char *key, const char *value)
{
    sim_server_merge(&sim->server, kind_of(job)->plural, SIM_NAMESPACE, job->name,
                     json_pack("{s{s{ss?}}}", "metadata", "annotations", key, value));
}
