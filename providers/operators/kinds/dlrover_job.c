/*
 * DLRover's ElasticJob. Its master takes the size from the newest manual ScalePlan, and replays
 * them all when it restarts, so the newest is kept and older ones of gputide's are deleted.
 */
#include "providers/operators/launcher.h"
#include "providers/operators/reading.h"
#include "providers/operators/writes.h"

#include <string.h>

#define LABEL(name) "elasticjob.dlrover/" name
#define PLANNED_SIZE "spec.replicaResourceSpecs.worker.replicas"

static char *job_name(const json_t *plan)
{
    return text_equal(reading_label(plan, "scale-type"), "manual")
               ? xstrdup(reading_label(plan, LABEL("name")))
               : NULL;
}

static const struct relation plan_relation = {
    .api_kind = "ScalePlan",
    .resource = {"elastic.iml.github.io", "v1alpha1", "scaleplans"},
    .label_selector = "scale-type=manual",
    .paths = (const char *const[]){JOB_PATHS, PLANNED_SIZE, NULL},
    .filed_under = job_name,
    .write_verbs = "create delete",
};

static bool is_later(const json_t *plan, const json_t *other)
{
    msec gap = json_time_at(plan, "metadata.creationTimestamp") -
               json_time_at(other, "metadata.creationTimestamp");
    return gap ? gap > 0
               : strcmp(json_text_at(plan, "metadata.name"), json_text_at(other, "metadata.name")) >
                     0;
}

static const json_t *newest_plan(const struct workload *workload, const struct view *view)
{
    const json_t *plan, *newest = NULL;
    size_t i;
    json_array_foreach (view->companions, i, plan) {
        const char *job = reading_label(plan, REQUEST_LABEL);
        /* The master ignores a size of 0. */
        if ((!job || text_equal(job, workload->uid)) && json_int_at(plan, PLANNED_SIZE, 0) > 0 &&
            (!newest || is_later(plan, newest)))
            newest = plan;
    }
    return newest;
}

static void read_dlrover_job(struct workload *workload, const struct view *view)
{
    const json_t *object = view->object, *worker = json_at(object, "spec.replicaSpecs.worker");
    reading_ending_by_phase(workload, object);
    workload->declared = true;
    if (json_true_at(object, "spec.suspend"))
        reading_verdict(workload, WORKLOAD_SUSPENDED, "spec.suspend is true");
    if (view->companion_states[0] == KUBE_WATCH_ABSENT)
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                        "DLRover can be resized from outside only through ScalePlans, which this "
                        "cluster does not serve; that takes the CRD of DLRover 0.4, and a master "
                        "no later than 0.5.1");
    if (!IS_AMONG(object, "status.phase", "Running"))
        reading_verdict(workload, WORKLOAD_BUSY, "its master is not running");
    if (!worker)
        return;

    const json_t *plan = newest_plan(workload, view);
    int initial = reading_size(workload, worker, "replicas", 1);
    /* The master tells each worker the starting size. */
    AUTO_JSON *template = json_deep_copy(json_at(worker, "template"));
    command_line_inject(template, "NODE_NUM", json_sprintf("%d", initial));
    struct worker_group *group = reading_group(
        workload, "worker", reading_size(workload, plan, PLANNED_SIZE, initial), template);
    group->min = 1;
    selector_require(group->pods, LABEL("name"), workload->name);
    selector_require(group->pods, LABEL("replica-type"), "worker");
    launcher_apply(workload, template);
    workload->copes = true;
    reading_no_stop(workload, "its master holds its state, and a suspension would delete that");
    if (json_int_at(worker, "restartCount", -1) == 0)
        reading_eviction_harm(workload,
                              "with its workers' restartCount at 0, the master replaces no "
                              "evicted worker, and can fail the job; raise restartCount");
    reading_size_field(workload, plan, PLANNED_SIZE);
    reading_warn(workload, "a master of DLRover 0.6 or later accepts ScalePlans and ignores them");
}

static bool write_dlrover_job(const struct workload *workload, const struct view *view,
                              const struct resize *resize, struct writes *writes,
                              struct error *error)
{
    (void)error;
    /* Plans are numbered, so that a repeat is refused and a replay comes in order. */
    int64_t last = 0;
    const json_t *other;
    size_t i;
    json_array_foreach (view->companions, i, other) {
        const char *dash = strrchr(json_text_at(other, "metadata.name"), '-');
        int64_t number;
        if (reading_label(other, REQUEST_LABEL) && dash && text_to_int(dash + 1, &number) &&
            number > last && number < INT32_MAX)
            last = number;
    }
    AUTO_FREE char *suffix = xasprintf("gputide-%.8s-%06d", workload->uid, (int)last + 1);

    /* This patch changes nothing; it is the precondition. */
    writes_patch_job(writes, KUBE_MERGE_PATCH, workload, NULL);
    json_t *plan = writes_create(writes, &plan_relation, workload, suffix);
    json_t *metadata = json_child_object(plan, "metadata");
    json_set_text(json_child_object(metadata, "labels"), LABEL("name"), workload->name);
    json_set_text(json_child_object(metadata, "labels"), "scale-type", "manual");
    json_object_set_new(metadata, "ownerReferences",
                        json_pack("[{ssssssss}]", "apiVersion", workload->api_version, "kind",
                                  workload->api_kind, "name", workload->name, "uid",
                                  workload->uid));
    json_object_set_new(plan, "spec",
                        json_pack("{sss{s{si}}}", "ownerJob", workload->name,
                                  "replicaResourceSpecs", "worker", "replicas", resize->sizes[0]));
    writes_annotate_after(writes, workload, resize);
    return true;
}

static void tidy(const struct workload *workload, const struct view *view, struct writes *writes)
{
    const json_t *plan, *newest = newest_plan(workload, view);
    size_t i;
    json_array_foreach (view->companions, i, plan)
        if (plan != newest && reading_label(plan, REQUEST_LABEL) &&
            !json_at(plan, "metadata.deletionTimestamp"))
            writes_delete(writes, &plan_relation, plan);
}

/* The workers that were added last go first. Each takes a new number, at the end of its name. */
static int index_of(const struct workload *workload, const struct worker_group *group,
                    const struct kube_pod *pod)
{
    const char *dash = strrchr(pod->name, '-');
    int64_t number;
    if (!dash || !text_to_int(dash + 1, &number) || number > MOST_WORKERS)
        return -1;
    /* The master has replaced it, or given up on it. */
    if (!reading_is_alive(pod))
        return group->size;
    int earlier = 0;
    for (int i = 0; i < number; i++) {
        char name[320];
        text_format(name, sizeof name, "%.*s-%d", (int)(dash - pod->name), pod->name, i);
        earlier +=
            reading_is_alive(cluster_pod(workload->details->cluster, workload->namespace, name));
    }
    return earlier;
}

const struct job_kind dlrover_job_kind = {
    .name = "ElasticJob",
    .api_version = "elastic.iml.github.io/v1alpha1",
    .api_kind = "ElasticJob",
    .resource = {"elastic.iml.github.io", "v1alpha1", "elasticjobs"},
    .paths = (const char *const[]){JOB_PATHS, "spec.replicaSpecs.worker", "spec.suspend",
                                   "status.phase", "status.completionTime", NULL},
    .companions = {&plan_relation},
    .keeps_object = true,
    .read = read_dlrover_job,
    .write = write_dlrover_job,
    .clean_up = tidy,
    .index_of = index_of,
};
