/* mpi-operator's MPIJob, and the older one that the training operator serves under the same name.
 */
#include "base/number.h"
#include "providers/operators/kinds/kubeflow.h"
#include "providers/operators/launcher.h"
#include "providers/operators/reading.h"

#define SPECS "spec.mpiReplicaSpecs"

static struct worker_group *read_workers(struct workload *workload, const json_t *object,
                                         const char *operator_name, const char *role_label)
{
    struct worker_group *group = kubeflow_read(workload, object, SPECS, operator_name, role_label);
    if (!group)
        return NULL;
    launcher_apply_horovod(workload, group,
                           json_at(kubeflow_role(object, SPECS, "Launcher"), "template"),
                           reading_size(workload, object, "spec.slotsPerWorker", 1));
    kubeflow_shed_failed(workload, object);
    return group;
}

static void read_mpi_job(struct workload *workload, const struct view *view)
{
    struct worker_group *group =
        read_workers(workload, view->object, "mpi-operator", KUBEFLOW_LABEL("job-role"));
    if (!group || !json_true_at(view->object, "spec.runLauncherAsWorker"))
        return;
    /* The launcher takes index 0, and one worker's share of the processes. */
    group->first_index = 1;
    group->min = int_max(group->min - 1, 1);
    group->max = group->max < MOST_WORKERS ? int_max(group->max - 1, 1) : MOST_WORKERS;
    reading_warn(workload, "with runLauncherAsWorker the operator removes one worker too many in "
                           "a shrink, and then recreates it");
}

static void read_older_mpi_job(struct workload *workload, const struct view *view)
{
    read_workers(workload, view->object, NULL, KUBEFLOW_LABEL("replica-type"));
    if (!IS_AMONG(kubeflow_role(view->object, SPECS, "Worker"), "restartPolicy", "ExitCode"))
        reading_eviction_harm(workload, "the training operator fails an MPIJob when one of its "
                                        "workers ends with an error, as an evicted one does; run "
                                        "it under mpi-operator, as kubeflow.org/v2beta1");
    /* A CRD that knows the field fills it in. */
    if (!json_at(view->object, "spec.runPolicy.suspend"))
        reading_no_stop(workload, "its controller may not know spec.runPolicy.suspend; if it does, "
                                  "set that to false");
}

#define MPI_JOB(version, reader)                                                                   \
    {                                                                                              \
        .name = "MPIJob", .api_version = "kubeflow.org/" version, .api_kind = "MPIJob",            \
        .resource = {"kubeflow.org", version, "mpijobs"},                                          \
        .paths = (const char *const[]){KUBEFLOW_PATHS, NULL},                                      \
        .index_label = KUBEFLOW_LABEL("replica-index"), .owns_pods = true, .read = (reader),       \
        .write = kubeflow_write,                                                                   \
    }
const struct job_kind mpi_job_kind = MPI_JOB("v2beta1", read_mpi_job);
const struct job_kind older_mpi_job_kind = MPI_JOB("v1", read_older_mpi_job);
