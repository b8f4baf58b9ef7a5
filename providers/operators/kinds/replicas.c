#include "providers/operators/kinds/replicas.h"

#include "providers/operators/launcher.h"
#include "providers/operators/reading.h"
#include "providers/operators/zeroing.h"

struct worker_group *replicas_read(struct workload *workload, const json_t *object)
{
    const json_t *template = json_at(object, "spec.template");
    AUTO_JSON *undone = zeroing_undone(object, "spec.replicas");
    int size = reading_size(workload, undone ? undone : object, "spec.replicas", 1);
    struct worker_group *group = reading_group(workload, "worker", size, template);
    reading_selector(workload, group, object, "spec.selector");
    reading_size_field(workload, object, "spec.replicas");
    launcher_apply(workload, template);
    workload->can_steer = workload->never_finishes = true;
    reading_zeroing(workload, undone);
    return group;
}

/* Not through /scale, which could not carry the annotations in the same write. */
bool replicas_write(const struct workload *workload, const struct view *view,
                    const struct resize *resize, struct writes *writes, struct error *error)
{
    (void)view, (void)error;
    struct write *patch = writes_patch_job(writes, KUBE_MERGE_PATCH, workload, resize);
    zeroing_write_size(patch, workload, resize, "spec.replicas");
    write_steering(patch, resize, &workload->groups.items[0], "spec.template");
    return true;
}
