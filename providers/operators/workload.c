#include "providers/operators/kind.h"

#include <string.h>

enum {
    RANDOM_SUFFIX_LENGTH = 5
};

bool workload_owns(const struct workload *workload, const struct kube_pod *pod)
{
    const char *owner = workload->kind->owns_pods ? workload->uid : workload->details->pods_owner;
    if (owner && pod->owner_uid)
        return text_equal(owner, pod->owner_uid);
    /* A predecessor's pod that is not leaving has been orphaned, and will be adopted. */
    return !pod->deleting || pod->created >= workload->created;
}

int workload_index_of(const struct workload *workload, const struct worker_group *group,
                      const struct kube_pod *pod)
{
    const struct job_kind *kind = workload->kind;
    if (kind->index_of)
        return kind->index_of(workload, group, pod);
    if (!kind->index_label)
        return -1;
    const char *text = labels_get(pod->labels, kind->index_label);
    text = text ? text : labels_get(pod->annotations, kind->index_label);
    /* Older controllers put the index only at the end of the name. */
    const char *dash = strrchr(pod->name, '-');
    text = text || !dash || group->removal != REMOVAL_HIGHEST_INDEX ? text : dash + 1;
    int64_t index;
    if (!text || !text_to_int(text, &index) || index < group->first_index ||
        index - group->first_index > MOST_WORKERS)
        return -1;
    return (int)(index - group->first_index);
}

bool workload_depends_on(const struct workload *workload, const struct kube_pod *pod)
{
    const char *host = workload->details->host;
    if (!host || !text_starts(pod->name, host))
        return false;
    /* The pod of an Indexed Job is named after its host name. */
    const char *rest = pod->name + strlen(host);
    return !*rest || (*rest == '-' && strlen(rest + 1) == RANDOM_SUFFIX_LENGTH);
}

bool workload_can_only_be_restored(const struct workload *workload)
{
    return (workload->can_steer || workload->parked || workload->stop_by == STOP_BY_ZERO) &&
           (workload->state == WORKLOAD_NOT_ELASTIC || workload->state == WORKLOAD_BAD_ANNOTATION);
}
