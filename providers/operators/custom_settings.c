/* The keys of an entry in `custom_kinds`, and their checks. */
#include "providers/operators/custom.h"

#include <string.h>

#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789"
#define PATH_LETTERS LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ_-."

enum {
    LONGEST_TEXT = 253
};

const char *custom_kind_name(const void *settings)
{
    return ((const struct custom_settings *)settings)->name;
}

bool custom_kind_replaces(const void *values, const struct job_kind *kind)
{
    const struct custom_settings *settings = values;
    AUTO_FREE char *group = xasprintf("%s/", kind->resource.group);
    return text_starts(settings->api_version, group) &&
           text_equal(settings->plural, kind->resource.plural);
}

static bool consists_of(const char *text, size_t size, const char *letters)
{
    return size && size <= LONGEST_TEXT && strspn(text, letters) >= size;
}

static void check_path(const struct custom_settings *settings, const char *key, const char *path,
                       bool is_written, struct faults *faults)
{
    if (!path)
        return;
    bool rooted = text_starts(path, "spec.") || (!is_written && text_starts(path, "status."));
    bool indexes = false;
    for (const char *dot = strchr(path, '.'); dot; dot = strchr(dot + 1, '.'))
        indexes |= strchr("0123456789.", dot[1]) != NULL;
    if (!rooted || indexes || !consists_of(path, strlen(path), PATH_LETTERS))
        setting_fault(faults, settings, key,
                      "%s: \"%.60s\" is not a path; join field names with dots, starting at spec%s "
                      "and passing through no list, as in \"spec.workers.replicas\", in at most %d "
                      "characters",
                      key, path, is_written ? "" : " or status", LONGEST_TEXT);
}

static void check_label(const struct custom_settings *settings, const char *key, const char *label,
                        struct faults *faults)
{
    if (label && !consists_of(label, strlen(label), PATH_LETTERS "/"))
        setting_fault(faults, settings, key,
                      "%s: \"%.60s\" is not the key of a label, such as \"example.com/job-name\"",
                      key, label);
}

static void check_resource(const struct custom_settings *settings, struct faults *faults)
{
    const char *version = settings->api_version, *plural = settings->plural;
    const char *slash = version ? strchr(version, '/') : NULL;
    if (version && (!slash || !consists_of(version, (size_t)(slash - version), LOWER ".-") ||
                    *version == '.' || !consists_of(slash + 1, strlen(slash + 1), LOWER)))
        setting_fault(faults, settings, "api_version",
                      "api_version: \"%.60s\" is not a group and version, such as "
                      "\"example.com/v1\"",
                      version);
    if (plural && !consists_of(plural, strlen(plural), LOWER "-"))
        setting_fault(faults, settings, "plural",
                      "plural: \"%.60s\" is not a resource name; copy the NAME column of `kubectl "
                      "api-resources`",
                      plural);
}

static void check(void *values, struct faults *faults)
{
    const struct custom_settings *settings = values;
    check_resource(settings, faults);
    check_path(settings, "size", settings->size, true, faults);
    check_path(settings, "template", settings->template, true, faults);
    check_path(settings, "suspend", settings->suspend, true, faults);
    check_path(settings, "min", settings->min, false, faults);
    check_path(settings, "max", settings->max, false, faults);
    check_path(settings, "selector", settings->selector, false, faults);
    check_label(settings, "job_label", settings->job_label, faults);
    check_label(settings, "index_label", settings->index_label, faults);

    struct error error;
    struct selector *labels =
        settings->pod_labels ? selector_parse(settings->pod_labels, &error) : NULL;
    if (settings->pod_labels && !labels)
        setting_fault(faults, settings, "pod_labels", "pod_labels: %s", error.text);
    else if (labels && !settings->job_label)
        setting_fault(faults, settings, "pod_labels",
                      "pod_labels only narrows job_label; set that too");
    selector_free(labels);
    if (settings->selector && settings->job_label)
        setting_fault(faults, settings, "job_label",
                      "selector and job_label both say which pods are workers; keep one");
    if (settings->stops_at_zero && !settings->size)
        setting_fault(faults, settings, "stops_at_zero",
                      "stops_at_zero needs size, the path of the field that is set to 0");
    else if (settings->stops_at_zero && settings->suspend)
        setting_fault(faults, settings, "stops_at_zero",
                      "suspend and stops_at_zero both say how to stop a job; keep one");
    if (settings->size && !settings->selector && !settings->job_label)
        setting_fault(faults, settings, "size",
                      "with size, also say which pods are workers: set selector to the path of "
                      "the job's pod selector, or job_label to the label that holds its name");
}

#define TEXT_SETTING(key) SETTING(struct custom_settings, key, TEXT)

const struct section custom_kind_section = {
    .name = "custom kind",
    .size = sizeof(struct custom_settings),
    .settings =
        (const struct setting[]){
            {SETTING(struct custom_settings, name, NAME), .required = true},
            {TEXT_SETTING(api_version), .required = true},
            {TEXT_SETTING(plural), .required = true},
            {TEXT_SETTING(size)},
            {TEXT_SETTING(min)},
            {TEXT_SETTING(max)},
            {TEXT_SETTING(template), .fallback = "spec.template"},
            {TEXT_SETTING(selector)},
            {TEXT_SETTING(job_label)},
            {TEXT_SETTING(pod_labels)},
            {TEXT_SETTING(index_label)},
            {TEXT_SETTING(suspend)},
            {SETTING(struct custom_settings, stops_at_zero, BOOL), .fallback = "false"},
            {SETTING(struct custom_settings, finished, TEXTS)},
            {0},
        },
    .check = check,
};
