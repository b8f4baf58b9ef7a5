#include "providers/operators/kinds/ray_cluster.h"

#include "base/number.h"
#include "providers/operators/reading.h"

#define GROUPS "spec.workerGroupSpecs"
#define GROUP GROUPS ".%zu"
#define TO_DELETE "scaleStrategy.workersToDelete"

static bool is_autoscaled(const json_t *cluster)
{
    return json_true_at(cluster, "spec.enableInTreeAutoscaling");
}

/* The bound that the owner set, which differs from the field only while that is gputide's. */
static int64_t owners_bound(const json_t *spec, const json_t *notes, const char *field,
                            int64_t fallback)
{
    int64_t bound = json_int_at(spec, field, fallback);
    const json_t *note = json_at(json_object_get(notes, json_text_at(spec, "groupName")), field);
    return json_int_at(note, "written", -1) == bound ? json_int_at(note, "owner", bound) : bound;
}

static int within(int64_t value, int top)
{
    return value < 0 ? 0 : value > top ? top : (int)value;
}

static void read_group(struct workload *workload, const json_t *cluster, const json_t *spec,
                       const json_t *notes)
{
    const char *name = json_text_at(spec, "groupName");
    if (!name) {
        reading_verdict(workload, WORKLOAD_MALFORMED, "a worker group has no groupName");
        return;
    }
    int hosts = int_max(reading_size(workload, spec, "numOfHosts", 1), 1),
        top = MOST_WORKERS / hosts;
    int least = int_min(reading_size(workload, spec, "minReplicas", 0), top);
    int most = int_min(reading_bound(workload, spec, "maxReplicas", top), top);
    /* The operator clamps without a word. */
    int size = int_clamp(reading_bound(workload, spec, "replicas", 0), least, most);
    int floor = least;
    if (is_autoscaled(cluster)) {
        size = most;
        least = within(owners_bound(spec, notes, "minReplicas", 0), top);
        most = within(owners_bound(spec, notes, "maxReplicas", INT32_MAX), top);
    }
    /* The API server fills in the widest bounds where the owner gives none. */
    workload->declared |= is_autoscaled(cluster) || (least < most && (least || most < top));
    if (json_true_at(spec, "suspend"))
        size = floor = least = most = 0;

    struct worker_group *group =
        reading_group(workload, name, size * hosts, json_at(spec, "template"));
    group->min = least * hosts;
    group->max = most * hosts;
    group->floor = floor * hosts;
    group->step = hosts;
    group->steers_bounds = is_autoscaled(cluster);
    group->removal = group->steers_bounds ? REMOVAL_UNSETTLED : REMOVAL_NAMED;
    const char *cluster_name = json_text_at(cluster, "metadata.name");
    selector_require(group->pods, "ray.io/cluster", cluster_name ? cluster_name : workload->name);
    selector_require(group->pods, "ray.io/node-type", "worker");
    selector_require(group->pods, "ray.io/group", name);
}

void ray_cluster_read(struct workload *workload, const json_t *cluster)
{
    AUTO_JSON *notes = reading_owner_bounds(workload, cluster);
    const json_t *spec;
    size_t i;
    json_array_foreach (json_at(cluster, GROUPS), i, spec)
        read_group(workload, cluster, spec, notes);
    if (!json_array_size(json_at(cluster, GROUPS)))
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC, "it has no worker group");
    if (json_true_at(cluster, "spec.suspend"))
        reading_verdict(workload, WORKLOAD_SUSPENDED, "spec.suspend is true");
    if (is_autoscaled(cluster))
        reading_warn(workload, "Ray's autoscaler owns replicas, so gputide sets only its bounds: "
                               "the size shown is maxReplicas");
    reading_size_field(workload, cluster,
                       is_autoscaled(cluster) ? GROUPS "[].maxReplicas" : GROUPS "[].replicas");
    /* The operator names a PodGroup so, and lets it follow the size. */
    struct details *details = workload->details;
    details->other_pods = 1;
    details->gang_follows = !details->gang_name;
    if (!details->gang_name)
        details->gang_name = xasprintf("ray-%s-pg", workload->name);
    workload->copes = true;
    reading_no_stop(workload, "a suspension would delete Ray's head, and every job on it");
    workload->can_steer = !IS_AMONG(cluster, "spec.upgradeStrategy.type", "Recreate");
}

static bool is_listed(const json_t *names, const char *name)
{
    const json_t *item;
    size_t i;
    json_array_foreach (names, i, item)
        if (text_equal(json_string_value(item), name))
            return true;
    return false;
}

/* Names the pod and the other hosts of its replica, which go with it. Returns how many. */
static int name_replica(json_t *names, const struct pod_set *set, const struct kube_pod *victim)
{
    const char *label = "ray.io/worker-group-replica-name";
    const char *replica = labels_get(victim->labels, label);
    int named = 0;
    VEC_FOREACH (pod, &set->pods) {
        bool goes =
            *pod == victim || (replica && text_equal(labels_get((*pod)->labels, label), replica));
        if (goes && !is_listed(names, (*pod)->name)) {
            json_array_append_new(names, json_text((*pod)->name));
            named++;
        }
    }
    return named;
}

/*
 * The operator counts every pod that is not named, even one that is leaving, and deletes any excess
 * in list order. So the names must leave no excess. They must all be this group's, too: the
 * operator deletes whatever is named.
 */
static json_t *workers_to_delete(const struct workload *workload, const struct view *view,
                                 const struct worker_group *group, const json_t *spec,
                                 const struct resize *resize, int size)
{
    struct pod_set set = reading_pods(workload, group, view);
    json_t *names = json_array();
    int excess = (int)set.pods.count - size;
    VEC_FOREACH (pod, &set.pods)
        if (!reading_is_alive(*pod) || is_listed(json_at(spec, TO_DELETE), (*pod)->name))
            excess -= name_replica(names, &set, *pod);
    VEC_FOREACH (victim, &resize->victims)
        if (excess > 0 && selector_matches(group->pods, (*victim)->labels))
            excess -= name_replica(names, &set, *victim);
    for (int running_too = 0; running_too < 2; running_too++)
        VEC_FOREACH (pod, &set.pods)
            if (excess > 0 && (running_too || (*pod)->phase == POD_PENDING))
                excess -= name_replica(names, &set, *pod);
    VEC_CLEAR(&set.pods);
    return names;
}

static void set_strategy(struct write *patch, size_t place, json_t *names)
{
    write_set(patch, json_pack("{so}", "workersToDelete", names), GROUP ".scaleStrategy", place);
}

static void set_bound(struct write *patch, size_t place, const json_t *spec, json_t *notes,
                      const char *field, int64_t fallback, int value)
{
    json_int_t owners = owners_bound(spec, notes, field, fallback);
    const char *group = json_text_at(spec, "groupName");
    json_t *note = json_child_object(notes, group);
    if (value == owners)
        json_object_del(note, field);
    else
        json_object_set_new(note, field, json_pack("{sIsi}", "owner", owners, "written", value));
    if (!json_object_size(note))
        json_object_del(notes, group);
    write_set(patch, json_integer(value), GROUP ".%s", place, field);
}

void ray_cluster_write(const struct workload *workload, const struct view *view,
                       const json_t *cluster, const struct resize *resize, struct write *patch)
{
    AUTO_JSON *notes = reading_owner_bounds(NULL, cluster);
    for (size_t i = 0; i < workload->groups.count; i++) {
        const struct worker_group *group = &workload->groups.items[i];
        const json_t *spec = json_array_get(json_at(cluster, GROUPS), i);
        AUTO_FREE char *template = xasprintf(GROUP ".template", i);
        write_steering(patch, resize, group, template);
        int size = resize->sizes[i], replicas = size / group->step;
        if (group->steers_bounds && !json_true_at(spec, "suspend")) {
            int floor =
                int_clamp(resize->floors ? resize->floors[i] : group->floor, group->min, size);
            if (size != group->size)
                set_bound(patch, i, spec, notes, "maxReplicas", INT32_MAX, replicas);
            if (floor != group->floor)
                set_bound(patch, i, spec, notes, "minReplicas", 0, floor / group->step);
        }
        if (group->steers_bounds || size == group->size)
            continue;
        write_set(patch, json_integer(replicas), GROUP ".replicas", i);
        if (size < group->size)
            set_strategy(patch, i, workers_to_delete(workload, view, group, spec, resize, size));
    }
    if (is_autoscaled(cluster))
        write_owner_bounds(patch, notes);
}

void ray_cluster_tidy(const struct workload *workload, const struct view *view,
                      const struct relation *relation, const json_t *cluster, struct writes *writes)
{
    if (workload->state != WORKLOAD_READY || is_autoscaled(cluster))
        return;
    struct write *patch = NULL;
    const json_t *spec, *name;
    size_t i, j;
    json_array_foreach (json_at(cluster, GROUPS), i, spec) {
        bool lingers = !cluster_is_current(view->cluster);
        json_array_foreach (json_at(spec, TO_DELETE), j, name)
            lingers |= json_is_string(name) &&
                       cluster_pod(view->cluster, workload->namespace, json_string_value(name));
        if (!json_array_size(json_at(spec, TO_DELETE)))
            continue;
        if (lingers) {
            writes->again = SECOND;
            continue;
        }
        if (!patch)
            patch = relation ? writes_patch(writes, KUBE_JSON_PATCH, relation, cluster)
                             : writes_patch_job(writes, KUBE_JSON_PATCH, workload, NULL);
        set_strategy(patch, i, json_array());
    }
}

static void read_ray_cluster(struct workload *workload, const struct view *view)
{
    ray_cluster_read(workload, view->object);
    /* It bears its RayJob's labels, and would be counted twice. */
    if (IS_AMONG(reading_controller(view->object), "kind", "RayJob")) {
        workload->details->hidden = true;
        reading_verdict(workload, WORKLOAD_OTHER_WRITER, "it is part of a RayJob");
    }
}

static bool write_ray_cluster(const struct workload *workload, const struct view *view,
                              const struct resize *resize, struct writes *writes,
                              struct error *error)
{
    (void)error;
    ray_cluster_write(workload, view, view->object, resize,
                      writes_patch_job(writes, KUBE_JSON_PATCH, workload, resize));
    return true;
}

static void tidy(const struct workload *workload, const struct view *view, struct writes *writes)
{
    ray_cluster_tidy(workload, view, NULL, view->object, writes);
}

const struct job_kind ray_cluster_kind = {
    .name = "RayCluster",
    .api_version = "ray.io/v1",
    .api_kind = "RayCluster",
    .resource = {"ray.io", "v1", "rayclusters"},
    .paths = (const char *const[]){RAY_CLUSTER_PATHS, NULL},
    .owns_pods = true,
    .kueue_resizes = true,
    .keeps_object = true,
    .read = read_ray_cluster,
    .write = write_ray_cluster,
    .clean_up = tidy,
};
