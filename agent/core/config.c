#include "agent/core/config.h"

#include "agent/core/backend.h"
#include "agent/journal/journal.h"
#include "providers/kube/api.h"
#include "providers/kube/objects.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_POLICIES = 1000,
    LONGEST_EXTERNAL_URL = 200,
};

#define KEY(field, kind) SETTING(struct settings, field, kind)

/* It goes into chat messages as it is, and a job's name is added as the query. */
static void check_external_url(const struct settings *settings, struct faults *faults)
{
    const char *url = settings->external_url;
    if (url && (strlen(url) > LONGEST_EXTERNAL_URL || strpbrk(url, "?#@&<>{}\"")))
        setting_fault(faults, settings, "external_url",
                      "`external_url` must be the page's plain address, with no query or user "
                      "name, in at most %d characters, such as \"https://gputide.example.com\"",
                      LONGEST_EXTERNAL_URL);
}

static void check_settings(void *values, struct faults *faults)
{
    struct settings *settings = values;
    check_external_url(settings, faults);
    policies_take_version(&settings->policies, settings->version, settings, faults);
}

static const struct section agent_section = {
    .name = "agent",
    .check = check_settings,
    .size = sizeof(struct settings),
    .settings =
        (const struct setting[]){
            {KEY(version, INT), .fallback = "1"},
            {KEY(mode, WORD), .fallback = "dry-run",
             .words = (const char *const[]){"dry-run", "enforce", NULL}},
            {KEY(state_dir, PATH), .fallback = "/var/lib/gputide"},
            {KEY(external_url, URL), .later = true},
            {KEY(log_level, WORD), .fallback = "info",
             .words = (const char *const[]){"error", "warning", "info", "debug", NULL}},
            {KEY(log_format, WORD), .fallback = "text",
             .words = (const char *const[]){"text", "json", NULL}},
            {KEY(outage_after, DURATION), .fallback = "5s"},
            {KEY(kubernetes, GROUP), .section = &kube_section, .fallback = ""},
            {KEY(fleet_brake, GROUP), .section = &brake_section, .fallback = ""},
            {KEY(policies, LIST), .section = &policy_section, .most = MOST_POLICIES},
            {0},
        },
};

static struct config *read_config(const char *path, const char *text, const char *secrets_of,
                                  struct faults *faults)
{
    if (!text && access(path, F_OK) != 0 && errno == ENOENT) {
        AUTO_FREE char *line = xasprintf(
            "cannot read %s: No such file or directory; name the configuration with -c FILE", path);
        text_list_add(&faults->lines, line);
        return NULL;
    }
    const struct section *sections[MODULE_COUNT + 3] = {&agent_section, &journal_section};
    size_t count = 2;
    for (int i = 0; i < MODULE_COUNT; i++)
        if (modules[i]->settings)
            sections[count++] = modules[i]->settings;
    struct conf *conf = text ? conf_read_text(path, text, sections, faults)
                             : conf_read(path, sections, secrets_of, faults);
    if (!conf)
        return NULL;
    struct config *config = NEW(struct config);
    *config = (struct config){xstrdup(path), conf, conf_values(conf, &agent_section)};
    return config;
}

struct config *config_load_leniently(const char *path, struct faults *faults)
{
    return read_config(path, NULL, NO_SECRETS, faults);
}

static struct config *load(const char *path, const char *text, const char *secrets_of,
                           struct faults *faults)
{
    size_t earlier = faults->lines.count;
    struct config *config = read_config(path, text, secrets_of, faults);
    for (int i = 0; config && i < MODULE_COUNT; i++)
        if (modules[i]->check)
            modules[i]->check(config, faults);
    if (faults->lines.count == earlier)
        return config;
    config_free(config);
    return NULL;
}

struct config *config_load(const char *path, const char *text, struct faults *faults)
{
    return load(path, text, ALL_SECRETS, faults);
}

struct config *config_load_for(const char *path, const char *secrets_of, struct faults *faults)
{
    return load(path, NULL, secrets_of, faults);
}

void config_free(struct config *config)
{
    if (!config)
        return;
    conf_free(config->conf);
    free(config->path);
    free(config);
}

const void *config_values(const struct config *config, const struct section *section)
{
    return conf_values(config->conf, section);
}

bool config_uses_kubernetes(const struct config *config)
{
    BACKENDS_FOREACH (backend)
        if (backend->is_configured && backend->is_configured(config))
            return setting_origin(config->settings, "kubernetes");
    return true;
}

char *config_describe_newer_version(const struct config *config)
{
    const struct settings *settings = config->settings;
    CLEANUP(text_list_clear) struct text_list changes = {0};
    for (size_t i = 0; settings->version < LATEST_VERSION && i < settings->policies.count; i++)
        policy_list_newer_defaults(settings->policies.items[i], &changes);
    BACKENDS_FOREACH (backend)
        if (settings->version < LATEST_VERSION && backend->list_newer_defaults)
            backend->list_newer_defaults(config, &changes);
    if (!changes.count)
        return NULL;
    struct buf line = BUF(4 * KIB);
    buf_add_text(&line, "with `version = 2;` gputide would");
    VEC_FOREACH (change, &changes)
        buf_printf(&line, "%s %s", change == changes.items ? "" : ", and", *change);
    return buf_take(&line);
}

const struct policy *config_policy_for(const struct config *config, const char *namespace,
                                       const struct labels *labels)
{
    const struct setting_list *policies = &config->settings->policies;
    if (labels_get(labels, PLACEHOLDER_LABEL))
        return NULL;
    for (size_t i = 0; i < policies->count; i++) {
        const struct policy *policy = policies->items[i];
        if (policy_selects(policy, namespace, labels))
            return policy;
    }
    return NULL;
}

const struct policy *config_policy_named(const struct config *config, const char *name)
{
    const struct setting_list *policies = &config->settings->policies;
    for (size_t i = 0; i < policies->count; i++) {
        const struct policy *policy = policies->items[i];
        if (text_equal(policy->name, name))
            return policy;
    }
    return NULL;
}

bool config_migrates(const struct config *config)
{
    const struct setting_list *policies = &config->settings->policies;
    for (size_t i = 0; i < policies->count; i++)
        if (((const struct policy *)policies->items[i])->on_preemption == ON_PREEMPTION_MIGRATE)
            return true;
    return false;
}
