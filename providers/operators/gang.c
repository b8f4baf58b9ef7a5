#include "providers/operators/gang.h"

#include "base/number.h"
#include "providers/operators/reading.h"
#include "providers/operators/store.h"

#define KOORDINATOR "gang.scheduling.koordinator.sh/"
#define OLDER_GANG "pod-group.scheduling.sigs.k8s.io"

/* Which members count towards the minimum when a further pod is scheduled. */
enum match_policy {
    MATCH_EXISTING, /* Volcano: also those that have succeeded */
    MATCH_ONLY_WAITING,
    MATCH_WAITING_AND_RUNNING,
    MATCH_ONCE_SATISFIED,
};

struct gang {
    bool found, follows;
    char name[80];
    int minimum;
    enum match_policy policy;
    const struct relation *unread; /* its pods name a PodGroup, and these cannot be read */
};

static char *own_name(const json_t *object)
{
    return xstrdup(json_text_at(object, "metadata.name"));
}

static const char *const pod_group_paths[] = {
    "spec.minMember",
    "spec.queue",
    "metadata.ownerReferences.uid",
    "metadata.ownerReferences.controller",
    "metadata.annotations." KOORDINATOR "*",
    "metadata.annotations." OLDER_GANG "/*",
    NULL,
};

#define POD_GROUPS(group, version)                                                                 \
    {                                                                                              \
        .api_kind = "PodGroup", .resource = {group, version, "podgroups"},                         \
        .paths = pod_group_paths, .filed_under = own_name,                                         \
        .why = "to keep jobs above their gang's minimum",                                          \
    }
const struct relation coscheduling_relation = POD_GROUPS("scheduling.x-k8s.io", "v1alpha1");
const struct relation koordinator_relation = POD_GROUPS("scheduling.sigs.k8s.io", "v1alpha1");
const struct relation volcano_gang_relation = POD_GROUPS("scheduling.volcano.sh", "v1beta1");

static enum match_policy policy_named(const char *name, enum match_policy fallback)
{
    return text_equal(name, "only-waiting")          ? MATCH_ONLY_WAITING
           : text_equal(name, "waiting-and-running") ? MATCH_WAITING_AND_RUNNING
           : text_equal(name, "once-satisfied")      ? MATCH_ONCE_SATISFIED
                                                     : fallback;
}

static void read_pod_group(struct gang *gang, const struct workload *workload,
                           const struct related *related, bool named_by_pods)
{
    const struct relation *relation = related->feed->relation;
    AUTO_JSON *object = related_object(related);
    const char *owner = json_text_at(reading_controller(object), "uid");
    bool owned = owner && (text_equal(owner, workload->uid) ||
                           text_equal(owner, workload->details->pods_owner));
    if (owner && !owned && !named_by_pods)
        return;
    const char *policy = reading_annotation(object, KOORDINATOR "match-policy");
    policy = policy ? policy : reading_annotation(object, OLDER_GANG "/match-policy");
    int64_t minimum = json_int_at(object, "spec.minMember", 1);
    *gang = (struct gang){
        .found = true,
        .follows = owned && workload->details->gang_follows,
        .minimum = minimum < 0              ? 0
                   : minimum > MOST_WORKERS ? MOST_WORKERS
                                            : (int)minimum,
        .policy =
            policy_named(policy, relation == &volcano_gang_relation  ? MATCH_EXISTING
                                 : relation == &koordinator_relation ? MATCH_ONCE_SATISFIED
                                                                     : MATCH_WAITING_AND_RUNNING),
    };
    text_copy(gang->name, sizeof gang->name, related->name);
}

/* Of any of the three resources if `only` is NULL. */
static void find_pod_group(struct gang *gang, const struct catalog *catalog,
                           const struct workload *workload, const char *name,
                           const struct relation *only)
{
    const struct name_index *by_name =
        name ? name_index_find(catalog, workload->namespace, name) : NULL;
    const struct related *related;
    LL_FOREACH (by_name ? by_name->related : NULL, related) {
        const struct relation *relation = related->feed->relation;
        if (!gang->found && (only ? relation == only : relation->filed_under == own_name))
            read_pod_group(gang, workload, related, only);
    }
    const struct watched_type *feed =
        name && only ? record_feed_of(record_of(workload), only) : NULL;
    if (feed && kube_watch_state(feed->watch) != KUBE_WATCH_CURRENT &&
        feed->settled != KUBE_WATCH_ABSENT)
        gang->unread = only;
}

const char *gang_volcano_group(const struct kube_pod *pod)
{
    return labels_get(pod->annotations, "scheduling.k8s.io/group-name");
}

static void find_by_pod(struct gang *gang, const struct catalog *catalog,
                        const struct workload *workload, const struct kube_pod *pod)
{
    find_pod_group(gang, catalog, workload,
                   labels_get(pod->labels, "scheduling.x-k8s.io/pod-group"),
                   &coscheduling_relation);
    find_pod_group(gang, catalog, workload, labels_get(pod->labels, OLDER_GANG),
                   &koordinator_relation);
    find_pod_group(gang, catalog, workload, gang_volcano_group(pod), &volcano_gang_relation);

    /* Koordinator also takes a gang that is described on the pods alone. */
    const char *name = labels_get(pod->annotations, KOORDINATOR "name");
    const char *least = labels_get(pod->annotations, KOORDINATOR "min-available");
    if (!name) {
        name = labels_get(pod->labels, OLDER_GANG "/name");
        least = labels_get(pod->labels, OLDER_GANG "/min-available");
    }
    int64_t minimum;
    if (name && least && text_to_int(least, &minimum) && minimum >= 0) {
        *gang = (struct gang){.found = true,
                              .minimum = minimum > MOST_WORKERS ? MOST_WORKERS : (int)minimum,
                              .policy = MATCH_ONCE_SATISFIED};
        text_copy(gang->name, sizeof gang->name, name);
    }
    const char *policy = labels_get(pod->annotations, KOORDINATOR "match-policy");
    policy = policy ? policy : labels_get(pod->annotations, OLDER_GANG "/match-policy");
    gang->policy = policy_named(policy, gang->policy);
}

struct members {
    int size;   /* of the groups that the pods are in */
    int others; /* the rest of the gang */
    int bound, succeeded;
    const struct kube_pod *oldest;
};

static bool has_member(const struct worker_group *group, const struct kube_pod *const *pods,
                       size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (selector_matches(group->pods, pods[i]->labels))
            return true;
    return false;
}

static struct members count_members(const struct workload *workload,
                                    const struct kube_pod *const *pods, size_t count)
{
    struct members members = {.others = workload->details->other_pods};
    VEC_FOREACH (group, &workload->groups) {
        bool managed = !count || workload->groups.count == 1 || has_member(group, pods, count);
        *(managed ? &members.size : &members.others) += group->size;
    }
    for (size_t i = 0; i < count; i++) {
        members.succeeded += pods[i]->phase == POD_SUCCEEDED;
        members.bound += pods[i]->node_name && pods[i]->phase <= POD_RUNNING && !pods[i]->deleting;
        if (!members.oldest || pods[i]->created < members.oldest->created)
            members.oldest = pods[i];
    }
    return members;
}

/* The fewest added workers with which the scheduler would let any of them through. */
static int least_growth(const struct gang *gang, const struct members *members)
{
    int unfinished = int_max(members->size - members->succeeded, 0);
    switch (gang->policy) {
    case MATCH_ONLY_WAITING:
        return gang->minimum - (members->bound ? int_max(unfinished - members->bound, 0)
                                               : unfinished + members->others);
    case MATCH_ONCE_SATISFIED:
        return members->bound ? 0 : gang->minimum - unfinished - members->others;
    case MATCH_WAITING_AND_RUNNING:
        return gang->minimum - unfinished - members->others;
    default:
        return gang->minimum - members->size - members->others;
    }
}

struct gang_limits catalog_gang(const struct catalog *catalog, const struct workload *workload,
                                const struct kube_pod *const *pods, size_t count)
{
    const struct details *details = workload->details;
    struct members members = count_members(workload, pods, count);
    struct gang gang = {0};
    if (members.oldest)
        find_by_pod(&gang, catalog, workload, members.oldest);
    if (!gang.found && !gang.unread)
        find_pod_group(&gang, catalog, workload, details->gang_name, NULL);

    struct gang_limits limits = {0};
    if (gang.unread) {
        limits = (struct gang_limits){.floor = members.size, .least_growth = MOST_WORKERS + 1};
        text_format(limits.why, sizeof limits.why,
                    "its gang's minimum is unknown, as podgroups.%s cannot be read",
                    gang.unread->resource.group);
    } else if (gang.follows && gang.policy == MATCH_ONLY_WAITING) {
        limits.least_growth = members.bound ? MOST_WORKERS + 1 : 0;
        text_format(limits.why, sizeof limits.why,
                    "its gang needs all its pods to be waiting (only-waiting), so no added worker "
                    "would be scheduled");
    } else if (gang.follows ||
               (!gang.found && workload->kind->always_gang && details->gang_follows)) {
        limits.needs_room = true;
        text_format(limits.why, sizeof limits.why,
                    "its gang's minimum follows its size, so it grows only into free room");
    } else if (gang.found) {
        gang.minimum = int_max(gang.minimum, details->gang_minimum);
        limits.floor = int_max(gang.minimum - members.others, 0);
        limits.least_growth = int_max(least_growth(&gang, &members), 0);
        text_format(limits.why, sizeof limits.why, "its gang, %s, needs %d pod%s%s", gang.name,
                    gang.minimum, text_plural(gang.minimum),
                    gang.policy == MATCH_ONLY_WAITING ? " to be waiting at once (only-waiting)"
                                                      : "");
    } else if (details->gang_minimum) {
        limits.floor = int_max(details->gang_minimum - members.others, 0);
        text_format(limits.why, sizeof limits.why, "its minAvailable is %d", details->gang_minimum);
    }
    return limits;
}

static char *queue_of_group(const struct workload *workload, const char *name)
{
    const struct catalog *catalog = record_of(workload)->feed->catalog;
    const struct name_index *by_name =
        name ? name_index_find(catalog, workload->namespace, name) : NULL;
    const struct related *related;
    LL_FOREACH (by_name ? by_name->related : NULL, related) {
        if (related->feed->relation != &volcano_gang_relation)
            continue;
        AUTO_JSON *object = related_object(related);
        const char *queue = json_text_at(object, "spec.queue");
        return xstrdup(queue && *queue ? queue : "default");
    }
    return NULL;
}

char *gang_volcano_queue(const struct workload *workload, const struct kube_pod *pod)
{
    if (pod)
        return queue_of_group(workload, gang_volcano_group(pod));
    char name[400];
    text_format(name, sizeof name, "%s-%s", workload->name, workload->uid);
    return queue_of_group(workload,
                          workload->kind->always_gang ? name : workload->details->gang_name);
}

void gang_review(const struct catalog *catalog, struct workload *workload)
{
    struct details *details = workload->details;
    struct gang gang = {0};
    if (details->gang_follows)
        find_pod_group(&gang, catalog, workload, details->gang_name, NULL);
    bool warns = details->gang_follows && !workload->restartable &&
                 (gang.follows || workload->kind->always_gang);
    if (warns == details->gang_warned)
        return;
    details->gang_warned = warns;
    if (warns)
        reading_warn(workload, "growing also raises its gang's minimum, and while added workers "
                               "are Pending no lost one is replaced; set minAvailable to the "
                               "fewest pods that it can run with");
    else
        free(workload->warnings.items[--workload->warnings.count]);
}
