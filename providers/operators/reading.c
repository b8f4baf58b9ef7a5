#include "providers/operators/reading.h"

#include "base/number.h"
#include "providers/operators/elasticity.h"
#include "providers/operators/writers.h"

#include <signal.h>
#include <string.h>

bool reading_outranks(enum workload_state state, enum workload_state other)
{
    static const int ranks[] = {
        [WORKLOAD_READY] = 0,          [WORKLOAD_BUSY] = 1,         [WORKLOAD_UNKNOWN] = 2,
        [WORKLOAD_SUSPENDED] = 3,      [WORKLOAD_OTHER_WRITER] = 4, [WORKLOAD_NOT_ELASTIC] = 5,
        [WORKLOAD_BAD_ANNOTATION] = 6, [WORKLOAD_MALFORMED] = 7,    [WORKLOAD_FINISHED] = 8,
    };
    return ranks[state] > ranks[other];
}

/* The sentences quote users' text, so they are cut to one printable line. */
PRINTF(1, 0) static char *sentence(const char *format, va_list args)
{
    AUTO_FREE char *raw = xvasprintf(format, args);
    char line[400];
    text_copy(line, sizeof line, raw);
    return xstrdup(line);
}

void reading_verdict(struct workload *workload, enum workload_state state, const char *format, ...)
{
    struct details *details = workload->details;
    va_list args;
    va_start(args, format);
    if (state == WORKLOAD_NOT_ELASTIC && !workload->why_fixed) {
        workload->why_fixed = sentence(format, args);
    } else if (state != WORKLOAD_NOT_ELASTIC && reading_outranks(state, details->state)) {
        free(details->why);
        details->why = sentence(format, args);
        details->state = state;
    }
    va_end(args);
}

void reading_warn(struct workload *workload, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = sentence(format, args);
    va_end(args);
    text_list_add_once(&workload->warnings, text);
}

void reading_ending(struct workload *workload, enum ending ending, msec moment, const char *format,
                    ...)
{
    if (workload->ending)
        return;
    workload->ending = ending;
    workload->ended = moment;
    va_list args;
    va_start(args, format);
    /* It says more than that the job is being deleted. */
    free(workload->details->why);
    workload->details->why = sentence(format, args);
    workload->details->state = WORKLOAD_FINISHED;
    va_end(args);
}

const json_t *reading_condition_of(const json_t *object, const char *type)
{
    const json_t *conditions = json_at(object, "status.conditions");
    return json_array_get(conditions, reading_place(conditions, "type", type));
}

void reading_ending_on(struct workload *workload, const json_t *object, const char *type,
                       enum ending ending)
{
    if (!reading_condition(object, type))
        return;
    const char *reason = json_text_at(reading_condition_of(object, type), "reason");
    msec moment = reading_condition_time(object, type);
    if (ending == ENDING_FAILED && reason)
        reading_ending(workload, ending, moment, "it has failed (%.80s)", reason);
    else
        reading_ending(workload, ending, moment, "it has %s",
                       ending == ENDING_FAILED         ? "failed"
                       : text_equal(type, "Succeeded") ? "succeeded"
                                                       : "completed");
}

void reading_ending_by_phase(struct workload *workload, const json_t *object)
{
    const char *phase = json_text_at(object, "status.phase");
    if (IS_AMONG(object, "status.phase", "Succeeded", "Failed"))
        reading_ending(workload, text_equal(phase, "Failed") ? ENDING_FAILED : ENDING_SUCCEEDED,
                       json_time_at(object, "status.completionTime"), "its phase is %s", phase);
}

const int stopped_exit_codes[] = {1, 128 + SIGKILL, 128 + SIGTERM, 0};

void reading_eviction_harm(struct workload *workload, const char *format, ...)
{
    if (workload->eviction_harm)
        return;
    va_list args;
    va_start(args, format);
    workload->eviction_harm = sentence(format, args);
    va_end(args);
}

void reading_spare_failures(struct workload *workload, int count)
{
    if (workload->spare_failures < 0 || count < workload->spare_failures)
        workload->spare_failures = int_max(count, 0);
}

int reading_size(struct workload *workload, const json_t *object, const char *path, int fallback)
{
    if (!json_at(object, path))
        return fallback;
    int64_t size = json_int_at(object, path, -1);
    if (size >= 0 && size <= MOST_WORKERS)
        return (int)size;
    AUTO_FREE char *text = json_to_text(json_at(object, path));
    reading_verdict(workload, WORKLOAD_MALFORMED,
                    "%s is %.40s; make it a whole number from 0 to %d", path, text, MOST_WORKERS);
    return fallback;
}

int reading_bound(struct workload *workload, const json_t *object, const char *path, int fallback)
{
    if (json_int_at(object, path, 0) > MOST_WORKERS)
        return MOST_WORKERS;
    return reading_size(workload, object, path, fallback);
}

struct worker_group *reading_group(struct workload *workload, const char *name, int size,
                                   const json_t *template)
{
    struct error error;
    const struct pod_shape *shape = pod_shape_from_pod(template, &error);
    if (!shape) {
        reading_verdict(workload, WORKLOAD_MALFORMED, "its pod template cannot be read: %s",
                        error.text);
        shape = pod_shape_from_pod(NULL, &error);
    }
    __typeof__(workload->groups) *groups = &workload->groups;
    /* Most jobs have one group, and there may be very many jobs. */
    groups->items = xrealloc(groups->items, groups->count + 1, sizeof *groups->items);
    groups->items[groups->count] = (struct worker_group){
        .name = xstrdup(name),
        .size = size,
        .max = MOST_WORKERS,
        .step = 1,
        .pods = selector_new(),
        .shape = shape,
    };
    groups->capacity = ++groups->count;
    shutdown_read_grace(&workload->shutdown, template);

    const char *gang = reading_label(template, "scheduling.x-k8s.io/pod-group");
    gang = gang ? gang : reading_label(template, "pod-group.scheduling.sigs.k8s.io");
    gang = gang ? gang : reading_annotation(template, "scheduling.k8s.io/group-name");
    if (gang)
        text_replace(&workload->details->gang_name, gang);
    return &groups->items[groups->count - 1];
}

json_t *reading_template_of(const json_t *resources)
{
    return json_pack("{s{s[{sO*}]}}", "spec", "containers", "resources", resources);
}

void reading_selector(struct workload *workload, struct worker_group *group, const json_t *object,
                      const char *path)
{
    struct error error = {.text = "it is missing"};
    const json_t *source = json_at(object, path);
    struct selector *selector = json_is_string(source)
                                    ? selector_parse(json_string_value(source), &error)
                                : json_is_object(source) ? selector_from_json(source, &error)
                                                         : NULL;
    if (!selector) {
        reading_verdict(workload, WORKLOAD_MALFORMED, "its pod selector, %s, cannot be read: %s",
                        path, error.text);
        return;
    }
    selector_free(group->pods);
    group->pods = selector;
}

/* A path that goes into a list is followed as far as the list. */
static bool manages(const json_t *fields, const char *path)
{
    while (fields && *path && *path != '[') {
        char key[128];
        size_t size = strcspn(path, ".[");
        text_format(key, sizeof key, "f:%.*s", (int)size, path);
        fields = json_object_get(fields, key);
        path += size + (path[size] == '.');
    }
    return fields;
}

void reading_size_field(struct workload *workload, const json_t *object, const char *path)
{
    text_replace(&workload->size_field, path);
    const json_t *entry, *latest = NULL;
    size_t i;
    json_array_foreach (json_at(object, "metadata.managedFields"), i, entry)
        if (manages(json_at(entry, "fieldsV1"), path) &&
            json_time_at(entry, "time") >= json_time_at(latest, "time"))
            latest = entry;
    text_replace(&workload->size_manager, json_text_at(latest, "manager"));
}

bool reading_is_set_by_another(const json_t *object, const char *path)
{
    const json_t *entry;
    size_t i;
    json_array_foreach (json_at(object, "metadata.managedFields"), i, entry)
        if (manages(json_at(entry, "fieldsV1"), path) && !IS_AMONG(entry, "manager", "gputide"))
            return true;
    return false;
}

/* Writing true over true leaves no trace, so an owner removes the note of a restart instead. */
static bool is_kept_stopped(const struct workload *workload)
{
    const char *last_size = labels_get(workload->annotations, "gputide/last-size");
    return last_size && !text_equal(last_size, "0") &&
           !labels_get(workload->annotations, "gputide/stopped");
}

void reading_suspension(struct workload *workload, const json_t *object, const char *path)
{
    workload->can_suspend = true;
    workload->stop_by = STOP_BY_SUSPEND;
    if (!json_true_at(object, path))
        return;
    /* The annotation stays behind when the owner resumes the job by hand. */
    workload->parked = reading_annotation(object, PARKED_ANNOTATION) &&
                       !is_kept_stopped(workload) && !reading_is_set_by_another(object, path);
    if (!workload->parked)
        reading_verdict(workload, WORKLOAD_SUSPENDED, "%s is true", path);
}

void reading_no_stop(struct workload *workload, const char *why)
{
    workload->why_no_stop = workload->why_no_stop ? workload->why_no_stop : why;
}

void reading_zeroing(struct workload *workload, bool is_zeroed)
{
    workload->parked = is_zeroed && !is_kept_stopped(workload);
    if (is_zeroed && !workload->parked)
        reading_verdict(workload, WORKLOAD_SUSPENDED, "its owner keeps it at size 0");
    workload->can_suspend = is_zeroed || elasticity_is_fixed(workload);
    workload->stop_by = workload->can_suspend ? STOP_BY_SUSPEND : STOP_BY_ZERO;
}

const struct worker_group *reading_group_named(const struct workload *workload, const char *name)
{
    VEC_FOREACH (group, &workload->groups)
        if (text_equal(group->name, name))
            return group;
    return NULL;
}

bool reading_trains(const struct workload *workload, const struct worker_group *group)
{
    VEC_FOREACH (other, &workload->groups)
        if (other->shape->gpus.presence > group->shape->gpus.presence)
            return false;
    return true;
}

static void ignore_change(void *context)
{
    (void)context;
}

struct pod_set reading_pods(const struct workload *workload, const struct worker_group *group,
                            const struct view *view)
{
    struct pod_set found = {0};
    struct pod_set *tracked =
        cluster_track(view->cluster, workload->namespace, group->pods, ignore_change, NULL);
    VEC_FOREACH (pod, &tracked->pods)
        VEC_PUSH(&found.pods, *pod);
    cluster_untrack(view->cluster, tracked);
    return found;
}

bool reading_is_alive(const struct kube_pod *pod)
{
    return pod && !pod->deleting && pod->phase <= POD_RUNNING;
}

bool reading_is_among(const json_t *object, const char *path, const char *const *words)
{
    for (; *words; words++)
        if (text_equal(json_text_at(object, path), *words))
            return true;
    return false;
}

size_t reading_place(const json_t *list, const char *key, const char *name)
{
    size_t place = 0;
    while (place < json_array_size(list) &&
           !text_equal(json_text_at(json_array_get(list, place), key), name))
        place++;
    return place;
}

bool reading_condition(const json_t *object, const char *type)
{
    return IS_AMONG(reading_condition_of(object, type), "status", "True");
}

msec reading_condition_time(const json_t *object, const char *type)
{
    return json_time_at(reading_condition_of(object, type), "lastTransitionTime");
}

const json_t *reading_controller(const json_t *object)
{
    const json_t *owner;
    size_t i;
    json_array_foreach (json_at(object, "metadata.ownerReferences"), i, owner)
        if (json_true_at(owner, "controller"))
            return owner;
    return NULL;
}

const char *reading_label(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(json_at(object, "metadata.labels"), key));
}

const char *reading_annotation(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(json_at(object, "metadata.annotations"), key));
}

json_t *reading_owner_bounds(struct workload *workload, const json_t *object)
{
    const char *text = reading_annotation(object, OWNER_BOUNDS_ANNOTATION);
    json_t *bounds = text ? json_parse(text, strlen(text), NULL) : json_object();
    if (json_is_object(bounds))
        return bounds;
    if (workload)
        reading_verdict(workload, WORKLOAD_MALFORMED,
                        "the annotation " OWNER_BOUNDS_ANNOTATION " is damaged; set the job's "
                        "bounds as you want them, then remove it");
    json_decref(bounds);
    return json_object();
}

static struct labels *steering_annotations(const json_t *object)
{
    AUTO_JSON *annotations = json_copy(json_at(object, "metadata.annotations"));
    json_object_del(annotations, OWNER_BOUNDS_ANNOTATION);
    json_object_del(annotations, PARKED_ANNOTATION);
    json_object_del(annotations, LOST_ANNOTATION);
    /* More than our prefix, so that its misspellings are seen. */
    return labels_from_json_among(annotations, (const char *const[]){"g", "G", NULL});
}

static void clear_groups(struct workload *workload)
{
    VEC_FOREACH (group, &workload->groups) {
        free(group->name);
        selector_free(group->pods);
        pod_shape_release(group->shape);
    }
    VEC_CLEAR(&workload->groups);
}

static void check_groups(struct workload *workload)
{
    bool usable = workload->groups.count && workload->groups.count <= MOST_GROUPS;
    if (workload->groups.count > MOST_GROUPS)
        reading_verdict(workload, WORKLOAD_MALFORMED,
                        "it has %zu worker groups, and at most %d are supported",
                        workload->groups.count, MOST_GROUPS);
    VEC_FOREACH (group, &workload->groups) {
        if (group->min > group->max)
            reading_verdict(workload, WORKLOAD_MALFORMED,
                            "its bounds leave no size for %s: at least %d, but at most %d",
                            group->name, group->min, group->max);
        /* An empty selector would count every pod in the namespace as a worker. */
        if (!*selector_text(group->pods)) {
            reading_verdict(workload, WORKLOAD_MALFORMED, "it has no selector for its pods");
            usable = false;
        }
        for (const struct worker_group *other = group + 1;
             usable && other < workload->groups.items + workload->groups.count; other++)
            if (text_equal(other->name, group->name))
                reading_verdict(workload, WORKLOAD_MALFORMED,
                                "two of its groups are named %s; rename one", group->name);
    }
    if (usable)
        return;
    if (workload->details->state == WORKLOAD_READY)
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC, "it has no workers to resize");
    clear_groups(workload);
}

static void check_companions(struct workload *workload, const struct view *view)
{
    for (size_t i = 0; i < COUNT_OF(view->companion_states) && workload->kind->companions[i]; i++) {
        const struct kube_resource *resource = &workload->kind->companions[i]->resource;
        if (view->companion_states[i] == KUBE_WATCH_ABSENT)
            reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                            "it is resized through %s.%s, which this cluster does not serve; "
                            "install that CRD",
                            resource->plural, resource->group);
        if (view->companion_states[i] == KUBE_WATCH_FORBIDDEN)
            reading_verdict(workload, WORKLOAD_UNKNOWN,
                            "it is resized through %s.%s, which gputide may not list; apply the "
                            "role that `gputide rbac` prints",
                            resource->plural, resource->group);
    }
}

static void conclude_stops(struct workload *workload)
{
    if (workload->stop_by == STOP_BY_NOTHING)
        reading_no_stop(workload, "its kind has no way to stop all workers together");
    if (workload->why_no_stop) {
        workload->stop_by = STOP_BY_NOTHING;
        /* What gputide has suspended it must be able to resume. */
        workload->can_suspend &= workload->parked;
    }
    workload->steers_when_parked &= workload->can_suspend;
    workload->can_steer |= workload->steers_when_parked && workload->parked;
}

void workload_read(struct workload *workload, const struct job_kind *kind, const struct view *view)
{
    const json_t *object = view->object;
    *workload = (struct workload){
        .kind = kind,
        .kind_name = kind->name,
        .api_version = kind->api_version,
        .api_kind = kind->api_kind,
        .uid = json_copy_text_at(object, "metadata.uid"),
        .namespace = json_copy_text_at(object, "metadata.namespace"),
        .name = json_copy_text_at(object, "metadata.name"),
        .resource_version = json_copy_text_at(object, "metadata.resourceVersion"),
        .labels = labels_from_json(json_at(object, "metadata.labels"), NULL),
        .annotations = steering_annotations(object),
        .created = json_time_at(object, "metadata.creationTimestamp"),
        .restarts_allowed = -1,
        .spare_failures = -1,
        .details = NEW(struct details),
    };
    workload->details->cluster = view->cluster;
    workload->details->generation = json_int_at(object, "metadata.generation", 0);
    workload->details->has_annotations = json_at(object, "metadata.annotations");
    if (json_at(object, "metadata.deletionTimestamp"))
        reading_verdict(workload, WORKLOAD_FINISHED, "it is being deleted");
    elasticity_read(workload, object);
    kind->read(workload, view);
    if (kind->read_fixed && elasticity_is_fixed(workload))
        kind->read_fixed(workload, view);
    check_companions(workload, view);
    writers_read(workload, object);
    check_groups(workload);
    conclude_stops(workload);
    elasticity_conclude(workload);
    VEC_FOREACH (group, &workload->groups) {
        group->parked_size = group->size;
        group->size = workload->parked ? 0 : group->size;
    }
    if (!workload->size_field)
        workload->size_field = xstrdup("spec");
    workload->state = workload->details->state;
    workload->why = xstrdup(workload->details->why);
}

void workload_clear(struct workload *workload)
{
    struct details *details = workload->details;
    if (details) {
        free(details->why);
        free(details->host);
        free(details->pods_owner);
        free(details->gang_name);
        VEC_CLEAR(&details->numbers);
        text_list_clear(&details->templates);
        free(details);
    }
    free(workload->uid);
    free(workload->namespace);
    free(workload->name);
    free(workload->resource_version);
    labels_free(workload->labels);
    labels_free(workload->annotations);
    free(workload->why);
    free(workload->why_fixed);
    text_list_clear(&workload->warnings);
    clear_groups(workload);
    free(workload->size_field);
    free(workload->size_manager);
    free(workload->eviction_harm);
    free(workload->setback);
    *workload = (struct workload){0};
}
