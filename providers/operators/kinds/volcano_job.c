/*
 * Volcano's Job. An unset minAvailable is stored as the size, and must then move with it. One that
 * was set is a floor. They look alike once the job has shrunk to its floor, so the floors are noted
 * in an annotation with the first write.
 *
 * Volcano's own suspension spends one of maxRetry at each resume, so the job is stopped by setting
 * all its tasks to 0 instead.
 */
#include "base/number.h"
#include "providers/operators/kinds/volcano_policies.h"
#include "providers/operators/launcher.h"
#include "providers/operators/reading.h"
#include "providers/operators/zeroing.h"

#define LABEL(name) "volcano.sh/" name

static bool is_worker(const json_t *object, const json_t *task)
{
    return json_text_at(task, "name") && !json_at(task, "partitionPolicy") &&
           (json_array_size(json_at(object, "spec.tasks")) == 1 ||
            !IS_AMONG(task, "name", "master", "mpimaster", "launcher", "chief", "ps", "evaluator",
                      "head", "driver"));
}

static int amount(const json_t *object, const char *path, int fallback)
{
    int64_t value = json_int_at(object, path, fallback);
    return value < 0 || value > MOST_WORKERS ? fallback : (int)value;
}

static bool task_follows(const json_t *task, const json_t *floors)
{
    int replicas = amount(task, "replicas", 0);
    const char *name = json_text_at(task, "name");
    const json_t *floor = name ? json_object_get(json_at(floors, "tasks"), name) : NULL;
    return amount(task, "minAvailable", replicas) == replicas &&
           !(floor && json_integer_value(floor) == replicas);
}

static bool job_follows(const json_t *object, const json_t *floors)
{
    int64_t task_minima = 0;
    bool worker_follows = false;
    const json_t *task;
    size_t i;
    json_array_foreach (json_at(object, "spec.tasks"), i, task) {
        task_minima += amount(task, "minAvailable", amount(task, "replicas", 0));
        worker_follows |= is_worker(object, task) && task_follows(task, floors);
    }
    int64_t minimum = json_int_at(object, "spec.minAvailable", task_minima);
    return minimum == task_minima && worker_follows &&
           json_int_at(floors, "minAvailable", -1) != minimum;
}

static struct worker_group *add_group(struct workload *workload, const json_t *task)
{
    const char *name = json_text_at(task, "name");
    struct worker_group *group = reading_group(
        workload, name, reading_size(workload, task, "replicas", 0), json_at(task, "template"));
    selector_require(group->pods, LABEL("job-name"), workload->name);
    selector_require(group->pods, LABEL("task-spec"), name);
    return group;
}

/* The job as it is, or as it was before gputide stopped it. A new reference. */
static json_t *as_running(const json_t *object)
{
    json_t *undone = zeroing_undone(object, "spec.tasks");
    return undone ? undone : json_incref((json_t *)object);
}

static void read_task(struct workload *workload, struct launch *launch, const json_t *object,
                      const json_t *task, const json_t *floors)
{
    int replicas = reading_size(workload, task, "replicas", 0);
    const json_t *template = json_at(task, "template");
    if (!is_worker(object, task)) {
        launch->has_coordinator |= IS_AMONG(task, "name", "ps");
        launch_add_others(launch, workload, replicas, template);
        workload->details->other_pods =
            int_min(workload->details->other_pods + replicas, MOST_WORKERS);
        return;
    }
    struct worker_group *group = add_group(workload, task);
    if (!task_follows(task, floors))
        group->min = reading_size(workload, task, "minAvailable", 0);
    workload->declared |= !task_follows(task, floors);
    launch_add_workers(launch, workload, template);
}

/* These tell each pod the job's size or its peers once, when the pod is created. */
static void read_plugins(struct launch *launch, const json_t *object)
{
    static const char *const plugins[][2] = {
        {"pytorch", "WORLD_SIZE"}, {"tensorflow", "TF_CONFIG"}, {"mpi", "MPI_HOST"}};
    for (size_t i = 0; i < COUNT_OF(plugins); i++)
        if (json_object_get(json_at(object, "spec.plugins"), plugins[i][0])) {
            launch->operator_sets_size = true;
            fixed_size_note(&launch->beside, FIXED_LIKELY,
                            "Volcano's %s plugin sets %s once, which fixes its size", plugins[i][0],
                            plugins[i][1]);
        }
}

static void read_phase(struct workload *workload, const json_t *object)
{
    const char *path = "status.state.phase", *phase = json_text_at(object, path);
    msec moment = json_time_at(object, "status.state.lastTransitionTime");
    if (IS_AMONG(object, path, "Completing", "Completed"))
        reading_ending(workload, ENDING_SUCCEEDED, moment, "its phase is %s", phase);
    if (IS_AMONG(object, path, "Terminating", "Terminated", "Failed"))
        reading_ending(workload, ENDING_FAILED, moment, "its phase is %s", phase);
    /* It can be resumed, and without such a policy its owner has suspended it. */
    if (IS_AMONG(object, path, "Aborting", "Aborted") &&
        volcano_policies_take(object, "AbortJob")) {
        workload->ending = ENDING_FAILED;
        workload->ended = moment;
    }
    if (IS_AMONG(object, path, "Aborting", "Aborted"))
        reading_verdict(workload, WORKLOAD_SUSPENDED, "its phase is %s", phase);
    if (IS_AMONG(object, path, "Restarting"))
        reading_verdict(workload, WORKLOAD_BUSY, "Volcano is restarting it");
}

static void read_stop(struct workload *workload, const json_t *object, bool is_zeroed)
{
    reading_zeroing(workload, is_zeroed);
    /* Its master stops too, so even an elastic one is never merely resized to 0. */
    workload->stop_by = STOP_BY_SUSPEND;
    workload->can_suspend = true;
    const json_t *task;
    size_t i;
    json_array_foreach (json_at(object, "spec.tasks"), i, task) {
        if (json_at(task, "partitionPolicy"))
            reading_no_stop(workload, "a task with a partitionPolicy cannot be set to 0");
        if (volcano_policies_answer_stop(object, task))
            reading_no_stop(workload, "its policies would answer the stopped pods as evicted or "
                                      "failed; remove those for PodEvicted and PodFailed");
    }
}

static void read_volcano_job(struct workload *workload, const struct view *view)
{
    AUTO_JSON *object = as_running(view->object);
    const json_t *task;
    read_phase(workload, object);
    struct launch launch = {0};
    AUTO_JSON *floors = reading_owner_bounds(workload, object);
    size_t i;
    json_array_foreach (json_at(object, "spec.tasks"), i, task)
        read_task(workload, &launch, object, task, floors);
    read_plugins(&launch, object);
    launch_conclude(&launch, workload);
    volcano_policies_read(workload, object);
    if (!workload->groups.count)
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                        "each of its tasks is a coordinator or has a partitionPolicy, which fixes "
                        "its size");
    reading_size_field(workload, object, "spec.tasks[].replicas");
    read_stop(workload, object, object != view->object);
    struct details *details = workload->details;
    details->gang_follows = job_follows(object, floors);
    if (!details->gang_follows)
        details->gang_minimum = reading_bound(workload, object, "spec.minAvailable", 0);
    int pods = details->other_pods;
    VEC_FOREACH (group, &workload->groups)
        pods = int_min(pods + group->size, MOST_WORKERS);
    /* At its floor, only the note shows that it once had more. */
    workload->declared |= json_at(object, "spec.minAvailable") && !details->gang_follows &&
                          (details->gang_minimum < pods || json_at(floors, "minAvailable"));
}

static void read_fixed(struct workload *workload, const struct view *view)
{
    AUTO_JSON *object = as_running(view->object);
    const json_t *task;
    size_t i;
    json_array_foreach (json_at(object, "spec.tasks"), i, task) {
        if (is_worker(object, task) || !json_text_at(task, "name"))
            continue;
        add_group(workload, task);
        launcher_read_shutdown(workload, json_at(task, "template"));
    }
}

/* Every field that a stop sets to 0. A master goes too, as its exit would end the job. */
static json_t *counts_of(const json_t *object)
{
    static const char *const keys[] = {"replicas", "minAvailable"};
    json_t *counts = json_object();
    json_object_set(counts, "spec.minAvailable", json_at(object, "spec.minAvailable"));
    const json_t *task;
    size_t i;
    json_array_foreach (json_at(object, "spec.tasks"), i, task) {
        for (size_t j = 0; j < COUNT_OF(keys); j++) {
            AUTO_FREE char *path = xasprintf("spec.tasks.%zu.%s", i, keys[j]);
            json_object_set(counts, path, json_at(task, keys[j]));
        }
    }
    return counts;
}

static bool write_sizes(const struct workload *workload, const json_t *object,
                        const struct resize *resize, struct write *patch, struct error *error)
{
    const struct details *details = workload->details;
    const json_t *tasks = json_at(object, "spec.tasks");
    AUTO_JSON *floors = reading_owner_bounds(NULL, object);
    AUTO_JSON *noted = json_object();
    int total = details->other_pods, moved = 0;
    for (size_t i = 0; i < workload->groups.count; i++) {
        const struct worker_group *group = &workload->groups.items[i];
        size_t place = reading_place(tasks, "name", group->name);
        const json_t *task = json_array_get(tasks, place);
        int before = amount(task, "replicas", 0);
        /* A group that a start does not name comes back as it was. */
        int size =
            resize->suspension == SUSPENSION_END && !resize->sizes[i] ? before : resize->sizes[i];
        bool follows = task_follows(task, floors);
        total += size;
        moved += follows ? size - before : 0;
        if (!follows)
            json_set_int(json_child_object(noted, "tasks"), group->name,
                         amount(task, "minAvailable", 0));
        if (size == before)
            continue;
        write_set(patch, json_integer(size), "spec.tasks.%zu.replicas", place);
        if (follows && json_at(task, "minAvailable"))
            write_set(patch, json_integer(size), "spec.tasks.%zu.minAvailable", place);
    }
    if (total < details->gang_minimum)
        return error_set(error, ERROR_INVALID, "it cannot have %d pods: its minAvailable is %d",
                         total, details->gang_minimum);
    if (!details->gang_follows)
        json_set_int(noted, "minAvailable", details->gang_minimum);
    else if (json_at(object, "spec.minAvailable"))
        write_set(patch, json_integer(amount(object, "spec.minAvailable", 0) + moved),
                  "spec.minAvailable");
    write_owner_bounds(patch, noted);
    return true;
}

static bool write_volcano_job(const struct workload *workload, const struct view *view,
                              const struct resize *resize, struct writes *writes,
                              struct error *error)
{
    AUTO_JSON *object = as_running(view->object);
    AUTO_JSON *counts = counts_of(object);
    struct write *patch = writes_patch_job(writes, KUBE_JSON_PATCH, workload, resize);
    if (resize->suspension == SUSPENSION_BEGIN)
        zeroing_begin(patch, counts);
    if (resize->suspension == SUSPENSION_END)
        zeroing_end(patch, counts);
    return resize->suspension == SUSPENSION_BEGIN || workload->restartable ||
           write_sizes(workload, object, resize, patch, error);
}

const struct job_kind volcano_job_kind = {
    .name = "VolcanoJob",
    .api_version = "batch.volcano.sh/v1alpha1",
    .api_kind = "Job",
    .resource = {"batch.volcano.sh", "v1alpha1", "jobs"},
    .paths = (const char *const[]){JOB_PATHS, "spec.tasks", "spec.minAvailable", "spec.policies",
                                   "spec.plugins", "spec.maxRetry", "spec.minSuccess",
                                   "status.state", "status.retryCount", NULL},
    .index_label = LABEL("task-index"),
    .owns_pods = true,
    .always_gang = true,
    .keeps_object = true,
    .read = read_volcano_job,
    .read_fixed = read_fixed,
    .write = write_volcano_job,
};
