#include "providers/operators/kinds/batch_job.h"

#include "base/number.h"
#include "providers/operators/kinds/batch_rules.h"
#include "providers/operators/launcher.h"
#include "providers/operators/reading.h"

#include <stdlib.h>

#define START_TIME "status.startTime"

/* It fails as soon as it is left with only indexes that have failed for good, such as "0-2". */
static int least_with_work(const json_t *job)
{
    const char *failed = json_text_at(job, "status.failedIndexes");
    if (!text_starts(failed, "0"))
        return 0;
    int next = 0;
    while (*failed) {
        char *end;
        long first = strtol(failed, &end, 10),
             last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        if (first != next || last < first || last >= MOST_WORKERS)
            break;
        next = (int)last + 1;
        failed = end + (*end == ',');
    }
    return next + 1;
}

struct worker_group *batch_job_read(struct workload *workload, const json_t *job)
{
    reading_ending_on(workload, job, "SuccessCriteriaMet", ENDING_SUCCEEDED);
    reading_ending_on(workload, job, "Complete", ENDING_SUCCEEDED);
    reading_ending_on(workload, job, "FailureTarget", ENDING_FAILED);
    reading_ending_on(workload, job, "Failed", ENDING_FAILED);

    const json_t *spec = json_at(job, "spec"), *template = json_at(spec, "template");
    int size = reading_size(workload, job, "spec.parallelism", 1);
    int completions = reading_bound(workload, job, "spec.completions", -1);
    int succeeded = reading_bound(workload, job, "status.succeeded", 0);
    struct worker_group *group = reading_group(workload, "worker", size, template);
    if (json_at(job, "spec.selector"))
        reading_selector(workload, group, job, "spec.selector");
    else if (json_text_at(job, "metadata.name"))
        selector_require(group->pods, "job-name", json_text_at(job, "metadata.name"));
    reading_size_field(workload, job, "spec.parallelism");

    if (!text_equal(json_text_at(job, "spec.completionMode"), "Indexed")) {
        group->removal = REMOVAL_UNSETTLED;
        /* The controller starts no more pods than there is work left. */
        if (completions >= 0 || succeeded)
            group->max = int_max(size, completions - succeeded);
    } else if (completions != size) {
        group->removal = REMOVAL_UNSETTLED;
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                        "an Indexed Job is elastic only while completions (%d) equals parallelism "
                        "(%d); make them equal",
                        completions, size);
    } else {
        group->min = int_max(batch_rules_least_completions(spec), least_with_work(job));
        group->min = int_min(group->min, int_max(size, 1));
        /* Dropping the last index that is still at work would complete it. */
        if (succeeded)
            group->min = group->max = size;
    }
    launcher_apply(workload, template);
    if (group->removal == REMOVAL_HIGHEST_INDEX && !workload->declared &&
        batch_rules_has_shards(group))
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC, BATCH_SHARDS);
    int uncounted = (int)json_array_size(json_at(job, "status.uncountedTerminatedPods.failed"));
    batch_rules_read_evictions(workload, spec,
                               reading_bound(workload, job, "status.failed", 0) + uncounted);
    return group;
}

void batch_job_write(struct write *patch, const struct worker_group *group, int size)
{
    write_set(patch, json_integer(size), "spec.parallelism");
    if (group->removal == REMOVAL_HIGHEST_INDEX)
        write_set(patch, json_integer(size), "spec.completions");
}

static void read_job(struct workload *workload, const struct view *view)
{
    batch_job_read(workload, view->object);
    reading_suspension(workload, view->object, "spec.suspend");
    workload->steers_when_parked = workload->steers_by_status = true;
    workload->details->has_start_time = json_text_at(view->object, START_TIME);
}

/*
 * The API server lets a Job's node selector change only while the Job has no start time. Some
 * releases also refuse the status of a Job that was resumed with its old start time. The
 * controller sets a new one on resuming in any case.
 */
static void clear_start_time(const struct workload *workload, const struct resize *resize,
                             struct writes *writes)
{
    write_set(writes_prepare_status(writes, workload, resize), json_null(), START_TIME);
}

static bool write_job(const struct workload *workload, const struct view *view,
                      const struct resize *resize, struct writes *writes, struct error *error)
{
    (void)view, (void)error;
    if (resize->clears_start_time && resize->suspension == SUSPENSION_END &&
        workload->details->has_start_time)
        clear_start_time(workload, resize, writes);
    struct write *patch = writes_patch_job(writes, KUBE_MERGE_PATCH, workload, resize);
    write_steering(patch, resize, &workload->groups.items[0], "spec.template");
    write_suspension(patch, resize, "spec.suspend");
    if (resize->suspension != SUSPENSION_BEGIN && !workload->restartable)
        batch_job_write(patch, &workload->groups.items[0], resize->sizes[0]);
    return true;
}

const struct job_kind batch_job_kind = {
    .name = "Job",
    .api_version = "batch/v1",
    .api_kind = "Job",
    .resource = {"batch", "v1", "jobs"},
    .paths = (const char *const[]){BATCH_JOB_PATHS, START_TIME, NULL},
    .index_label = COMPLETION_INDEX,
    .owns_pods = true,
    .kueue_resizes = true,
    .read = read_job,
    .write = write_job,
};
