#include "providers/operators/custom.h"

#include "providers/operators/launcher.h"
#include "providers/operators/reading.h"
#include "providers/operators/zeroing.h"

#include <string.h>

struct custom_kind {
    struct job_kind kind;
    struct custom_settings settings;
    struct text_list strings;
};

static const struct custom_settings *settings_of(const struct workload *workload)
{
    return &((const struct custom_kind *)workload->kind)->settings;
}

/* What an answer about /scale depends on: the spec, where the kind counts its changes. */
static struct short_text edition_of(const json_t *object)
{
    struct short_text edition;
    int64_t generation = json_int_at(object, "metadata.generation", 0);
    const char *version = json_text_at(object, "metadata.resourceVersion");
    if (generation)
        text_format(edition.text, sizeof edition.text, "%lld", (long long)generation);
    else
        text_format(edition.text, sizeof edition.text, "v%s", version ? version : "");
    return edition;
}

static bool is_answered(const struct view *view)
{
    return text_equal(json_text_at(view->answer, "about"), edition_of(view->object).text);
}

static int read_scale(struct workload *workload, const struct view *view)
{
    workload->details->hidden = !view->answer;
    if (json_at(view->answer, "refusal"))
        reading_verdict(
            workload, WORKLOAD_NOT_ELASTIC,
            "its /scale cannot be read (%s); if it has none, set `size` in custom_kinds",
            json_text_at(view->answer, "refusal"));
    else if (!is_answered(view))
        reading_verdict(workload, WORKLOAD_BUSY, "it has changed, and its /scale is being read");
    return reading_size(workload, view->answer, "reply.spec.replicas", 0);
}

static void read_selector(struct workload *workload, struct worker_group *group,
                          const struct view *view)
{
    const struct custom_settings *settings = settings_of(workload);
    if (settings->selector) {
        reading_selector(workload, group, view->object, settings->selector);
    } else if (settings->job_label) {
        if (settings->pod_labels) {
            selector_free(group->pods);
            group->pods = selector_parse(settings->pod_labels, NULL);
        }
        selector_require(group->pods, settings->job_label, workload->name);
    } else if (json_at(view->answer, "reply")) {
        reading_selector(workload, group, json_at(view->answer, "reply"), "status.selector");
    }
}

static void read_custom(struct workload *workload, const struct view *view)
{
    const struct custom_settings *settings = settings_of(workload);
    const json_t *object = view->object, *template = json_at(object, settings->template);
    VEC_FOREACH (type, &settings->finished) {
        enum ending ending = strstr(*type, "Fail") ? ENDING_FAILED : ENDING_SUCCEEDED;
        if (reading_condition(object, *type) || IS_AMONG(object, "status.phase", *type))
            reading_ending(workload, ending, reading_condition_time(object, *type), "it is %s",
                           *type);
    }
    AUTO_JSON *undone = settings->stops_at_zero ? zeroing_undone(object, settings->size) : NULL;
    if (settings->size && !undone && !json_at(object, settings->size))
        reading_verdict(workload, WORKLOAD_MALFORMED,
                        "it has no %s; set that, or fix `size` in custom_kinds", settings->size);
    int size = settings->size ? reading_size(workload, undone ? undone : object, settings->size, 0)
                              : read_scale(workload, view);
    if (json_at(view->answer, "refusal"))
        return;

    struct worker_group *group = reading_group(workload, "worker", size, template);
    group->removal = settings->index_label ? REMOVAL_HIGHEST_INDEX : REMOVAL_UNSETTLED;
    if (settings->min)
        group->min = reading_bound(workload, object, settings->min, 0);
    if (settings->max)
        group->max = reading_bound(workload, object, settings->max, MOST_WORKERS);
    workload->declared |=
        group->min < group->max && ((settings->min && json_at(object, settings->min)) ||
                                    (settings->max && json_at(object, settings->max)));
    read_selector(workload, group, view);
    reading_size_field(workload, object, settings->size ? settings->size : "spec.replicas");
    launcher_apply(workload, template);
    if (settings->suspend)
        reading_suspension(workload, object, settings->suspend);
    if (settings->stops_at_zero)
        reading_zeroing(workload, undone);
    workload->can_suspend &= settings->size != NULL;
    if (!workload->can_suspend && !settings->stops_at_zero)
        reading_no_stop(workload, "custom_kinds does not say how to stop it; set `size`, and "
                                  "`suspend` or `stops_at_zero`");
    workload->can_steer = template && settings->size;
    if (!template)
        reading_warn(workload,
                     "it has no pod template at %s, so the room and pools of new workers are not "
                     "known; set `template` in custom_kinds",
                     settings->template);
}

static bool write_custom(const struct workload *workload, const struct view *view,
                         const struct resize *resize, struct writes *writes, struct error *error)
{
    (void)view, (void)error;
    const struct custom_settings *settings = settings_of(workload);
    if (!settings->size) {
        writes_scale(writes, workload, resize);
        return true;
    }
    struct write *patch = writes_patch_job(writes, KUBE_MERGE_PATCH, workload, resize);
    if (settings->stops_at_zero)
        zeroing_write_size(patch, workload, resize, settings->size);
    else if (resize->suspension != SUSPENSION_BEGIN)
        write_set(patch, json_integer(resize->sizes[0]), "%s", settings->size);
    write_steering(patch, resize, &workload->groups.items[0], settings->template);
    if (settings->suspend)
        write_suspension(patch, resize, settings->suspend);
    return true;
}

static void ask_for_scale(const struct workload *workload, const struct view *view,
                          struct writes *writes)
{
    /* A selector appears only once the operator has seen the job, and a refusal may be fixed. */
    bool is_complete = json_at(view->answer, "reply.status.selector") ||
                       (json_at(view->answer, "reply") && workload->groups.count);
    if (is_answered(view) && is_complete)
        return;
    struct write *get = writes_get(writes, NULL, workload->name);
    get->subresource = "scale";
    get->inquiry = xstrdup(edition_of(view->object).text);
}

static const char *keep(struct custom_kind *custom, const char *text)
{
    if (!text)
        return NULL;
    text_list_add(&custom->strings, text);
    return custom->strings.items[custom->strings.count - 1];
}

struct job_kind *custom_kind_new(const void *values)
{
    static const char *const paths[] = {JOB_PATHS, "spec", "status", NULL};
    const struct custom_settings *given = values;
    struct custom_kind *custom = NEW(struct custom_kind);
    struct custom_settings *settings = &custom->settings;
    *settings = *given;
    settings->origin = (struct origin){0};
    const char **texts[] = {&settings->name,      &settings->api_version, &settings->plural,
                            &settings->size,      &settings->min,         &settings->max,
                            &settings->template,  &settings->selector,    &settings->suspend,
                            &settings->job_label, &settings->pod_labels,  &settings->index_label};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = keep(custom, *texts[i]);
    settings->finished = (struct text_list){0};
    VEC_FOREACH (type, &given->finished)
        text_list_add(&settings->finished, *type);
    if (!settings->finished.count) {
        text_list_add(&settings->finished, "Succeeded");
        text_list_add(&settings->finished, "Completed");
        text_list_add(&settings->finished, "Failed");
    }

    size_t slash = strcspn(settings->api_version, "/");
    AUTO_FREE char *group = xstrndup(settings->api_version, slash);
    custom->kind = (struct job_kind){
        .name = settings->name,
        .api_version = settings->api_version,
        .api_kind = settings->name,
        .resource = {keep(custom, group), settings->api_version + slash + 1, settings->plural},
        .paths = paths,
        .index_label = settings->index_label,
        .has_scale = true,
        .writes_scale = !settings->size,
        .keeps_object = !settings->size,
        .read = read_custom,
        .write = write_custom,
        .clean_up = settings->size ? NULL : ask_for_scale,
    };
    return &custom->kind;
}

void custom_kind_free(struct job_kind *kind)
{
    struct custom_kind *custom = (struct custom_kind *)kind;
    text_list_clear(&custom->settings.finished);
    text_list_clear(&custom->strings);
    free(custom);
}
