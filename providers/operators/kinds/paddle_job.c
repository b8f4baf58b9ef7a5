#include "base/number.h"
#include "providers/operators/kinds/kubeflow.h"
#include "providers/operators/launcher.h"
#include "providers/operators/reading.h"

#define SPECS "spec.paddleReplicaSpecs"
#define NODES "PADDLE_NNODES"
#define FIXED_BY_OPERATOR                                                                          \
    "the operator sets " NODES " to a fixed size, which overrides --nnodes; have the command "     \
    "export " NODES "=MIN:MAX and PADDLE_MASTER=etcd://HOST:PORT before it starts the "            \
    "launcher"

static void read_paddle_job(struct workload *workload, const struct view *view)
{
    const json_t *object = view->object, *worker = kubeflow_role(object, SPECS, "Worker");
    struct worker_group *group = kubeflow_read_elastic(workload, object, SPECS);
    if (!group)
        return;
    /* The operator ignores elasticPolicy. Even one pod would be a fixed size, once it has grown. */
    int pods = int_max(group->size + workload->details->other_pods, 2);
    AUTO_JSON *template = json_deep_copy(json_at(worker, "template"));
    command_line_inject(template, NODES, json_sprintf("%d", pods));
    command_line_inject(template, "PADDLE_MASTER", json_string("one-of-its-pods"));
    AUTO_COMMAND_LINE line = {0};
    command_line_read(&line, template);
    bool is_seen = command_line_runs(&line, PADDLE_LAUNCHER);
    if (is_seen && !fixed_size_is_older_paddle(&line) &&
        command_line_count(command_line_variable(&line, NODES)) > 0)
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC, FIXED_BY_OPERATOR);
    /* A script inside the image may do just that. */
    /* With a Master, the operator runs it with parameter servers. */
    struct launch launch = {.has_coordinator = kubeflow_role(object, SPECS, "Master")};
    kubeflow_read_launchers(workload, &launch, object, SPECS,
                            is_seen ? template : json_at(worker, "template"));
    if (!is_seen)
        reading_warn(workload, FIXED_BY_OPERATOR);
    if (!kubeflow_role(object, SPECS, "Master")) {
        free(workload->details->host);
        workload->details->host = xasprintf("%s-worker-0", workload->name);
        kubeflow_warn_of_halving(workload, template);
    }
}

const struct job_kind paddle_job_kind = {
    .name = "PaddleJob",
    .api_version = "kubeflow.org/v1",
    .api_kind = "PaddleJob",
    .resource = {"kubeflow.org", "v1", "paddlejobs"},
    .paths = (const char *const[]){KUBEFLOW_PATHS, NULL},
    .index_label = KUBEFLOW_LABEL("replica-index"),
    .owns_pods = true,
    .has_scale = true,
    .read = read_paddle_job,
    .read_fixed = kubeflow_read_fixed,
    .write = kubeflow_write,
};
