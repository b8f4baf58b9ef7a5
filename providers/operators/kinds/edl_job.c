/* Paddle EDL's TrainingJob. Its size is the parallelism of the batch Job NAME-trainer. */
#include "base/number.h"
#include "providers/operators/kinds/batch_job.h"
#include "providers/operators/reading.h"
#include "providers/operators/writes.h"

#include <string.h>

#define SUFFIX "-trainer"

static char *parent_name(const json_t *job)
{
    const char *name = json_text_at(job, "metadata.name");
    return text_ends(name, SUFFIX) ? xstrndup(name, strlen(name) - strlen(SUFFIX)) : NULL;
}

static const struct relation trainer_relation = {
    .api_kind = "Job",
    .resource = {"batch", "v1", "jobs"},
    .paths = (const char *const[]){BATCH_JOB_PATHS, NULL},
    .filed_under = parent_name,
    .write_verbs = "patch",
};

static void read_edl_job(struct workload *workload, const struct view *view)
{
    const json_t *object = view->object, *trainer = json_array_get(view->companions, 0);
    int least = reading_bound(workload, object, "spec.trainer.min-instance", 1);
    int most = reading_bound(workload, object, "spec.trainer.max-instance", least);
    if (least == most || !json_true_at(object, "spec.fault_tolerant"))
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                        "it needs spec.fault_tolerant: true, and spec.trainer.min-instance below "
                        "max-instance");
    workload->declared = true;
    struct worker_group *group;
    if (trainer) {
        group = batch_job_read(workload, trainer);
        workload->details->pods_owner = xstrdup(json_text_at(trainer, "metadata.uid"));
        if (json_true_at(trainer, "spec.suspend"))
            reading_verdict(workload, WORKLOAD_SUSPENDED, "its trainer Job is suspended");
    } else {
        AUTO_JSON *template = reading_template_of(json_at(object, "spec.trainer.resources"));
        group = reading_group(workload, "worker", least, template);
        selector_require(group->pods, "paddle-job", workload->name);
        reading_verdict(workload, WORKLOAD_BUSY, "its Job %s" SUFFIX " does not exist yet",
                        workload->name);
    }
    workload->copes = true;
    reading_no_stop(workload, "EDL's controller has no way to suspend it");
    group->min = int_max(group->min, least);
    group->max = int_min(group->max, most);
    reading_warn(workload, "EDL's controller has an autoscaler of its own; unless that is off, it "
                           "will undo each resize");
}

static bool write_edl_job(const struct workload *workload, const struct view *view,
                          const struct resize *resize, struct writes *writes, struct error *error)
{
    (void)error;
    const json_t *trainer = json_array_get(view->companions, 0);
    batch_job_write(
        writes_resize_companion(writes, KUBE_MERGE_PATCH, &trainer_relation, trainer, resize),
        &workload->groups.items[0], resize->sizes[0]);
    writes_annotate_after(writes, workload, resize);
    return true;
}

const struct job_kind edl_job_kind = {
    .name = "EDLTrainingJob",
    .api_version = "paddlepaddle.org/v1",
    .api_kind = "TrainingJob",
    .resource = {"paddlepaddle.org", "v1", "trainingjobs"},
    .paths = (const char *const[]){JOB_PATHS, "spec.fault_tolerant", "spec.trainer", NULL},
    .companions = {&trainer_relation},
    .index_label = COMPLETION_INDEX,
    .keeps_object = true,
    .read = read_edl_job,
    .write = write_edl_job,
};
