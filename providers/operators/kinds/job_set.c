/* JobSet. Only the parallelism of its Indexed Jobs can change, and only behind a feature gate. */
#include "providers/operators/kinds/job_set.h"

#include "base/number.h"
#include "providers/operators/kinds/batch_job.h"
#include "providers/operators/kinds/batch_rules.h"
#include "providers/operators/launcher.h"
#include "providers/operators/reading.h"

#include <string.h>

#define JOB_SPEC "spec.replicatedJobs.%zu.template.spec"
/* How soon it is noticed that the gate has been turned on. */
#define PROBE_PERIOD (10 * MINUTE)

/* -1 if there are too many. */
static int count_pods(struct workload *workload, const json_t *job)
{
    int64_t pods = (int64_t)reading_size(workload, job, "replicas", 1) *
                   reading_size(workload, job, "template.spec.parallelism", 1);
    if (pods <= MOST_WORKERS)
        return (int)pods;
    reading_verdict(workload, WORKLOAD_MALFORMED, "it has more than %d pods in one job",
                    MOST_WORKERS);
    return -1;
}

static bool has_index_for_each(const json_t *spec)
{
    return !IS_AMONG(spec, "completionMode", "NonIndexed") &&
           json_int_at(spec, "completions", -1) == json_int_at(spec, "parallelism", 1);
}

static struct worker_group *add_group(struct workload *workload, const json_t *job, int pods)
{
    const char *name = json_text_at(job, "name");
    struct worker_group *group =
        reading_group(workload, name, pods, json_at(job, "template.spec.template"));
    group->step = reading_size(workload, job, "replicas", 1);
    selector_require(group->pods, JOB_SET_LABEL("jobset-name"), workload->name);
    selector_require(group->pods, JOB_SET_LABEL("replicatedjob-name"), name);
    return group;
}

void job_set_read_fixed(struct workload *workload, const json_t *job_set)
{
    const json_t *job;
    size_t i;
    json_array_foreach (json_at(job_set, "spec.replicatedJobs"), i, job) {
        const char *name = json_text_at(job, "name");
        const char *step =
            reading_label(json_at(job, "template"), "trainer.kubeflow.org/trainjob-ancestor-step");
        int pods = count_pods(workload, job);
        if (!name || pods <= 0 || reading_group_named(workload, name) ||
            (step && text_ends(step, "-initializer")))
            continue;
        struct worker_group *group = add_group(workload, job, pods);
        if (!has_index_for_each(json_at(job, "template.spec")))
            group->removal = REMOVAL_UNSETTLED;
        launcher_read_shutdown(workload, json_at(job, "template.spec.template"));
        batch_rules_read_evictions(workload, json_at(job, "template.spec"), 0);
    }
}

/* Returns whether it is a group that can be resized. */
static bool read_replicated_job(struct workload *workload, struct launch *launch, bool is_declared,
                                const json_t *job)
{
    const char *name = json_text_at(job, "name");
    const json_t *spec = json_at(job, "template.spec"), *template = json_at(spec, "template");
    int copies = reading_size(workload, job, "replicas", 1);
    int parallelism = reading_size(workload, spec, "parallelism", 1);
    if (count_pods(workload, job) < 0)
        return false;
    /* Without completions, a change is accepted but never reaches the Jobs. */
    if (!name || !copies || !has_index_for_each(spec)) {
        workload->details->other_pods =
            int_min(workload->details->other_pods + copies * parallelism, MOST_WORKERS);
        launch_add_others(launch, workload, copies * parallelism, template);
        return false;
    }
    struct worker_group *group = add_group(workload, job, copies * parallelism);
    group->min = copies * int_min(batch_rules_least_completions(spec), int_max(parallelism, 1));
    if (!launch_add_workers(launch, workload, template) && !is_declared &&
        batch_rules_has_shards(group)) {
        group->min = group->max = group->size;
        return false;
    }
    /* A Job that fails makes the JobSet fail, or restart as a whole. Its count is not seen. */
    batch_rules_read_evictions(workload, spec, 0);
    return true;
}

/* The webhook of older releases refuses with a 403, as if a permission were missing. */
static bool is_refused_as_invalid(const json_t *answer)
{
    const char *refusal = json_text_at(answer, "refusal");
    return refusal && (json_int_at(answer, "class", 0) == ERROR_INVALID ||
                       strstr(refusal, "\"vjobset.kb.io\" denied the request"));
}

static void read_probe(struct workload *workload, const json_t *answer)
{
    const char *refusal = json_text_at(answer, "refusal");
    if (!answer)
        reading_verdict(workload, WORKLOAD_UNKNOWN,
                        "the cluster has yet to answer whether a JobSet can be resized");
    else if (is_refused_as_invalid(answer))
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                        "the cluster refuses to resize it; that takes JobSet 0.12 or later with "
                        "the feature gate ElasticJobSet turned on (%.160s)",
                        refusal);
    else if (refusal)
        reading_warn(workload,
                     "whether the feature gate ElasticJobSet is on could not be tried: %.200s",
                     refusal);
}

static void read_job_set(struct workload *workload, const struct view *view)
{
    const json_t *object = view->object, *job;
    reading_ending_on(workload, object, "Completed", ENDING_SUCCEEDED);
    reading_ending_on(workload, object, "Failed", ENDING_FAILED);
    size_t i;
    struct launch launch = {0};
    bool is_declared = workload->declared, has_workers = false;
    json_array_foreach (json_at(object, "spec.replicatedJobs"), i, job)
        has_workers |= read_replicated_job(workload, &launch, is_declared, job);
    launch_conclude(&launch, workload);
    if (workload->groups.count && !has_workers)
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC, BATCH_SHARDS);
    if (!workload->groups.count)
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                        "none of its replicated jobs is Indexed with completions equal to "
                        "parallelism; set both in the job's template");
    if (view->answer || !elasticity_is_fixed(workload))
        read_probe(workload, view->answer);
    reading_size_field(workload, object, "spec.replicatedJobs[].template.spec.parallelism");
    reading_suspension(workload, object, "spec.suspend");
    /* JobSet merges a new selector into those of its Jobs. */
    workload->steers_when_parked = workload->keeps_labels = true;
}

static void read_fixed(struct workload *workload, const struct view *view)
{
    job_set_read_fixed(workload, view->object);
}

static void set_parallelism(struct write *patch, size_t place, int parallelism)
{
    write_set(patch, json_integer(parallelism), JOB_SPEC ".parallelism", place);
    write_set(patch, json_integer(parallelism), JOB_SPEC ".completions", place);
}

static size_t place_of(const struct view *view, const struct worker_group *group)
{
    return reading_place(json_at(view->object, "spec.replicatedJobs"), "name", group->name);
}

static bool write_job_set(const struct workload *workload, const struct view *view,
                          const struct resize *resize, struct writes *writes, struct error *error)
{
    (void)error;
    struct write *patch = writes_patch_job(writes, KUBE_JSON_PATCH, workload, resize);
    for (size_t i = 0; i < workload->groups.count; i++) {
        const struct worker_group *group = &workload->groups.items[i];
        size_t place = place_of(view, group);
        if (resize->suspension != SUSPENSION_BEGIN && resize->sizes[i] != group->size &&
            !workload->restartable)
            set_parallelism(patch, place, resize->sizes[i] / group->step);
        AUTO_FREE char *template = xasprintf(JOB_SPEC ".template", place);
        if (reading_trains(workload, group))
            write_steering(patch, resize, group, template);
    }
    write_suspension(patch, resize, "spec.suspend");
    return true;
}

static void probe(const struct workload *workload, const struct view *view, struct writes *writes)
{
    /* Its size is another's to write, or is fixed whatever the answer. */
    if (!workload->can_suspend || (workload->restartable && !view->answer))
        return;
    if (!workload->groups.count || workload->state == WORKLOAD_FINISHED ||
        (view->answer && !json_at(view->answer, "refusal")))
        return;
    msec wait = view->answer ? json_time_at(view->answer, "at") + PROBE_PERIOD - view->now : 0;
    if (wait > 0) {
        writes->again = wait;
        return;
    }
    size_t place = place_of(view, &workload->groups.items[0]);
    const json_t *job = json_array_get(json_at(view->object, "spec.replicatedJobs"), place);
    int parallelism = (int)json_int_at(job, "template.spec.parallelism", 1);
    set_parallelism(writes_probe(writes, workload), place, parallelism + 1);
}

/* A step removes the top index of every Job, so those come last. */
int job_set_index_of(const struct workload *workload, const struct worker_group *group,
                     const struct kube_pod *pod)
{
    (void)workload;
    const char *index_text = labels_get(pod->labels, COMPLETION_INDEX);
    index_text = index_text ? index_text : labels_get(pod->annotations, COMPLETION_INDEX);
    const char *job_text = labels_get(pod->labels, JOB_SET_LABEL("job-index"));
    int64_t index, job = 0;
    if (!index_text || !text_to_int(index_text, &index) ||
        (job_text && !text_to_int(job_text, &job)) || job < 0 || job >= group->step || index < 0 ||
        index > MOST_WORKERS / group->step)
        return -1;
    return (int)(index * group->step + job);
}

const struct job_kind job_set_kind = {
    .name = "JobSet",
    .api_version = "jobset.x-k8s.io/v1alpha2",
    .api_kind = "JobSet",
    .resource = {JOB_SET_RESOURCE},
    .paths = (const char *const[]){JOB_PATHS, "spec.replicatedJobs", "spec.suspend",
                                   CONDITION_PATHS, NULL},
    .keeps_object = true,
    .read = read_job_set,
    .read_fixed = read_fixed,
    .write = write_job_set,
    .clean_up = probe,
    .index_of = job_set_index_of,
};
