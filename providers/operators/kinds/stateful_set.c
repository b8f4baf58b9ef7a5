#include "providers/operators/kinds/replicas.h"
#include "providers/operators/reading.h"

static void read_stateful_set(struct workload *workload, const struct view *view)
{
    const json_t *object = view->object;
    struct worker_group *group = replicas_read(workload, object);
    group->first_index = reading_size(workload, object, "spec.ordinals.start", 0);
    if (!text_equal(json_text_at(object, "spec.podManagementPolicy"), "Parallel")) {
        reading_warn(workload, "its pods come and go one at a time, and a resize stalls behind an "
                               "unready one; create it with podManagementPolicy: Parallel");
        reading_no_stop(
            workload, "its pods stop one at a time; create it with podManagementPolicy: Parallel");
    }
    if (text_equal(json_text_at(object, "spec.persistentVolumeClaimRetentionPolicy.whenScaled"),
                   "Delete")) {
        reading_warn(workload, "a shrink deletes the volumes of the workers that go; set "
                               "persistentVolumeClaimRetentionPolicy.whenScaled to Retain");
        reading_no_stop(workload, "a stop would delete its volumes; set "
                                  "persistentVolumeClaimRetentionPolicy.whenScaled to Retain");
    }
}

const struct job_kind stateful_set_kind = {
    .name = "StatefulSet",
    .api_version = "apps/v1",
    .api_kind = "StatefulSet",
    .resource = {"apps", "v1", "statefulsets"},
    .paths = (const char *const[]){JOB_PATHS, "spec", NULL},
    .index_label = "apps.kubernetes.io/pod-index",
    .owns_pods = true,
    .has_scale = true,
    .read = read_stateful_set,
    .write = replicas_write,
};
