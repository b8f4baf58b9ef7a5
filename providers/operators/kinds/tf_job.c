#include "providers/operators/kinds/kubeflow.h"
#include "providers/operators/reading.h"

#define SPECS "spec.tfReplicaSpecs"

static void read_tf_job(struct workload *workload, const struct view *view)
{
    const json_t *object = view->object;
    if (!kubeflow_read(workload, object, SPECS, NULL, KUBEFLOW_LABEL("replica-type")))
        return;
    if (!json_true_at(object, "spec.enableDynamicWorker"))
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                        "the operator fails the job when a worker is removed; create it with "
                        "spec.enableDynamicWorker: true");
    const char *restart = json_text_at(kubeflow_role(object, SPECS, "Worker"), "restartPolicy");
    if (text_equal(restart, "ExitCode"))
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                        "under restartPolicy ExitCode a removed worker's exit code can fail the "
                        "job; give the workers restartPolicy: OnFailure");
    if (!restart || text_equal(restart, "Never"))
        kubeflow_shed_failed(workload, object);
    if (!kubeflow_role(object, SPECS, "PS"))
        reading_warn(workload, "it has no parameter server, and a dynamic worker is told only of "
                               "those: its workers will not find each other");
    const json_t *template = json_at(kubeflow_role(object, SPECS, "Worker"), "template");
    workload->declared |= json_true_at(object, "spec.enableDynamicWorker");
    struct launch launch = {.has_coordinator = kubeflow_role(object, SPECS, "PS")};
    kubeflow_read_launchers(workload, &launch, object, SPECS, template);
    /* Without a chief, worker 0 is one. */
    if (!kubeflow_role(object, SPECS, "Chief") && !kubeflow_role(object, SPECS, "Master")) {
        free(workload->details->host);
        workload->details->host = xasprintf("%s-worker-0", workload->name);
        kubeflow_warn_of_halving(workload, template);
    }
}

const struct job_kind tf_job_kind = {
    .name = "TFJob",
    .api_version = "kubeflow.org/v1",
    .api_kind = "TFJob",
    .resource = {"kubeflow.org", "v1", "tfjobs"},
    .paths = (const char *const[]){KUBEFLOW_PATHS, NULL},
    .index_label = KUBEFLOW_LABEL("replica-index"),
    .owns_pods = true,
    .read = read_tf_job,
    .read_fixed = kubeflow_read_fixed,
    .write = kubeflow_write,
};
