#include "providers/operators/kinds/kubeflow.h"
#include "providers/operators/launcher.h"
#include "providers/operators/reading.h"

#include <string.h>

#define SPECS "spec.pytorchReplicaSpecs"

static void find_host(struct workload *workload, const json_t *object)
{
    const char *host = json_text_at(object, "spec.elasticPolicy.rdzvHost");
    workload->details->host =
        host ? xstrndup(host, strcspn(host, ".:")) : xasprintf("%s-worker-0", workload->name);
}

static bool runs_script_directly(const json_t *template)
{
    AUTO_COMMAND_LINE line = {0};
    command_line_read(&line, template);
    VEC_FOREACH (word, &line.words)
        if (text_ends(*word, ".sh"))
            return false;
    return command_line_runs(&line, PYTHON) && !command_line_flag(&line, "-m") &&
           command_line_starts_with(&line, PYTHON " sh bash");
}

static void read_pytorch_job(struct workload *workload, const struct view *view)
{
    const json_t *object = view->object, *worker = kubeflow_role(object, SPECS, "Worker");
    struct worker_group *group = kubeflow_read_elastic(workload, object, SPECS);
    if (!group)
        return;
    if (json_at(object, "spec.elasticPolicy.metrics"))
        reading_verdict(workload, WORKLOAD_OTHER_WRITER,
                        "spec.elasticPolicy.metrics makes the operator keep the "
                        "HorizontalPodAutoscaler %s, which owns its size; remove the metrics to "
                        "hand it over",
                        workload->name);
    if (IS_AMONG(object, "spec.elasticPolicy.rdzvBackend", "static"))
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                        STATIC_RENDEZVOUS "set spec.elasticPolicy.rdzvBackend to c10d");
    workload->restarts_allowed =
        reading_bound(workload, object, "spec.elasticPolicy.maxRestarts", 0);
    find_host(workload, object);

    const json_t *template = json_at(worker, "template");
    bool has_master = kubeflow_role(object, SPECS, "Master");
    struct launch launch = {.operator_sets_range = true};
    launch.operator_sets_size = has_master && runs_script_directly(template);
    if (launch.operator_sets_size)
        fixed_size_note(&launch.beside, FIXED_LIKELY,
                        "its workers run no launcher, and the operator gives them a fixed "
                        "WORLD_SIZE; start them with torchrun");
    kubeflow_read_launchers(workload, &launch, object, SPECS, template);
    if (has_master)
        reading_warn(workload, "its Master counts as one of torchrun's nodes, so at maxReplicas "
                               "one worker stays idle; an elastic job needs no Master");
    else if (launcher_may_exit_cleanly(template))
        reading_warn(workload, "the operator ends it as Succeeded if any worker exits with 0, even "
                               "one that a shrink removes; " EXIT_WITH_ERROR ", as torchrun does "
                               "when it is the container's command");
}

const struct job_kind pytorch_job_kind = {
    .name = "PyTorchJob",
    .api_version = "kubeflow.org/v1",
    .api_kind = "PyTorchJob",
    .resource = {"kubeflow.org", "v1", "pytorchjobs"},
    .paths = (const char *const[]){KUBEFLOW_PATHS, NULL},
    .index_label = KUBEFLOW_LABEL("replica-index"),
    .owns_pods = true,
    .has_scale = true,
    .read = read_pytorch_job,
    .read_fixed = kubeflow_read_fixed,
    .write = kubeflow_write,
};
