#include "providers/operators/settings.h"

#include "base/buf.h"
#include "providers/needs.h"
#include "providers/operators/custom.h"
#include "providers/operators/gang.h"
#include "providers/operators/writers.h"

enum {
    MOST_CUSTOM_KINDS = 32
};

const struct job_kind *const job_kinds[] = {
#define X(kind) &(kind),
    JOB_KINDS(X)
#undef X
        NULL,
};

const struct relation *const catalog_relations[] = {
    &hpa_relation,          &keda_relation,        &kueue_relation,        &older_kueue_relation,
    &coscheduling_relation, &koordinator_relation, &volcano_gang_relation, NULL,
};

const struct kube_resource definitions_resource = {
    "apiextensions.k8s.io", "v1", "customresourcedefinitions", .cluster_wide = true};

bool catalog_settings_enable(const struct catalog_settings *settings, const struct job_kind *kind)
{
    if (!settings)
        return true;
    for (size_t i = 0; i < settings->custom_kinds.count; i++)
        if (custom_kind_replaces(settings->custom_kinds.items[i], kind))
            return false;
    VEC_FOREACH (name, &settings->kinds)
        if (text_equal_nocase(*name, kind->name))
            return true;
    return !settings->kinds.count;
}

static void check_kind_name(const struct catalog_settings *settings, const char *name,
                            struct faults *faults)
{
    struct suggestion suggestion = {.typed = name};
    AUTO_BUF all = BUF(KIB);
    for (const struct job_kind *const *kind = job_kinds; *kind; kind++) {
        if (text_equal_nocase(name, (*kind)->name))
            return;
        suggestion_offer(&suggestion, (*kind)->name);
        if (kind == job_kinds || !text_equal((*kind)->name, kind[-1]->name))
            buf_printf(&all, "%s%s", all.size ? ", " : "", (*kind)->name);
    }
    for (size_t i = 0; i < settings->custom_kinds.count; i++)
        if (text_equal_nocase(name, custom_kind_name(settings->custom_kinds.items[i])))
            return;
    if (suggestion.best)
        setting_fault(faults, settings, "kinds",
                      "kinds: unknown kind \"%.60s\"; did you mean \"%s\"?", name, suggestion.best);
    else
        setting_fault(
            faults, settings, "kinds",
            "kinds: unknown kind \"%.60s\"; describe it in custom_kinds, or use one of %s", name,
            buf_text(&all));
}

static void check(void *values, struct faults *faults)
{
    const struct catalog_settings *settings = values;
    VEC_FOREACH (name, &settings->kinds)
        check_kind_name(settings, *name, faults);
}

const struct section catalog_section = {
    .name = "job kinds",
    .size = sizeof(struct catalog_settings),
    .settings =
        (const struct setting[]){
            {SETTING(struct catalog_settings, kinds, TEXTS)},
            {SETTING(struct catalog_settings, custom_kinds, LIST), .section = &custom_kind_section,
             .most = MOST_CUSTOM_KINDS},
            {SETTING(struct catalog_settings, et_name_victims, BOOL), .fallback = "false"},
            {0},
        },
    .check = check,
};

static void need(struct needs *needs, const struct kube_resource *resource, const char *part,
                 const char *verbs, bool writes, const char *why)
{
    AUTO_FREE char *name = xasprintf("%s%s", resource->plural, part);
    bool built_in = text_equal(resource->group, "batch") || text_equal(resource->group, "apps") ||
                    text_equal(resource->group, "autoscaling");
    needs_add_kube(needs, (struct kube_need){.group = resource->group,
                                             .resource = name,
                                             .verbs = verbs,
                                             .cluster_wide = resource->cluster_wide,
                                             .writes = writes,
                                             .optional = !built_in,
                                             .why = why});
}

static void need_kind(struct needs *needs, const struct job_kind *kind)
{
    AUTO_FREE char *to_follow = xasprintf("to follow each %s", kind->name);
    AUTO_FREE char *to_resize =
        xasprintf("to %s each %s", kind->only_restarts ? "restart" : "resize", kind->name);
    need(needs, &kind->resource, "", "get list watch", false, to_follow);
    size_t first_added = needs->kube.count;
    need(needs, &kind->resource, "", "patch", true, to_resize);
    if (kind->writes_scale) {
        need(needs, &kind->resource, "/scale", "get", false, to_follow);
        need(needs, &kind->resource, "/scale", "patch", true, to_resize);
    }
    for (size_t i = 0; i < COUNT_OF(kind->companions) && kind->companions[i]; i++) {
        const struct relation *companion = kind->companions[i];
        need(needs, &companion->resource, "", "get list watch", false, to_follow);
        if (companion->write_verbs)
            need(needs, &companion->resource, "", companion->write_verbs, true, to_resize);
        if (companion->writes_status)
            need(needs, &companion->resource, "/status", "patch", true, to_resize);
    }
    for (size_t i = first_added; i < needs->kube.count; i++)
        needs->kube.items[i].quiet = kind->only_restarts;
}

void catalog_needs(const void *settings, struct needs *needs)
{
    const struct catalog_settings *given = settings;
    for (const struct job_kind *const *kind = job_kinds; *kind; kind++)
        if (catalog_settings_enable(given, *kind))
            need_kind(needs, *kind);
    for (size_t i = 0; given && i < given->custom_kinds.count; i++) {
        struct job_kind *kind = custom_kind_new(given->custom_kinds.items[i]);
        need_kind(needs, kind);
        custom_kind_free(kind);
    }
    for (const struct relation *const *relation = catalog_relations; *relation; relation++)
        need(needs, &(*relation)->resource, "", "list watch", false, (*relation)->why);
    need(needs, &definitions_resource, "", "list watch", false,
         "to notice an operator that is installed later");
}

void catalog_start_time_needs(const void *settings, struct needs *needs)
{
    if (catalog_settings_enable(settings, &batch_job_kind))
        need(needs, &batch_job_kind.resource, "/status", "patch", true,
             "to clear the start time of a Job that is restarted");
}
