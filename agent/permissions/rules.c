/* Gathers the permissions that a configuration needs, and merges them into rules. */
#include "agent/permissions/rules.h"

#include "agent/actions/needs.h"
#include "agent/backends/kube_steps.h"
#include "agent/core/module.h"
#include "providers/operators/catalog.h"

#include <string.h>

static struct role_rule *find(const struct role *role, const struct kube_need *need,
                              const char *namespace, const char *name)
{
    VEC_FOREACH (rule, &role->rules)
        if (text_equal(rule->namespace, namespace) && text_equal(rule->name, name) &&
            text_equal(rule->group, need->group) && text_equal(rule->resource, need->resource))
            return rule;
    return NULL;
}

static void grant_verb(struct role *role, const struct kube_need *need, const char *namespace,
                       const char *verb)
{
    /* A rule cannot limit `create` to a name, except on a subresource. */
    bool nameless = text_equal(verb, "create") && !strchr(need->resource, '/');
    const char *name = nameless ? NULL : need->name;
    struct role_rule *rule = find(role, need, NULL, NULL);
    if (!rule || !text_list_has(&rule->verbs, verb))
        rule = find(role, need, namespace, name);
    if (!rule) {
        VEC_PUSH(&role->rules, (struct role_rule){.namespace = namespace,
                                                  .group = need->group,
                                                  .resource = need->resource,
                                                  .name = name,
                                                  .optional = true});
        rule = &role->rules.items[role->rules.count - 1];
    }
    if (need->writes && !text_list_has(&rule->verbs, verb))
        text_list_add(&rule->write_verbs, verb);
    text_list_add_once(&rule->verbs, verb);
    text_list_add_once(&rule->whys, need->why);
    rule->optional &= need->optional;
    if (!need->quiet)
        text_list_add_once(&rule->reviewed_verbs, verb);
}

static void grant_need(struct role *role, const struct kube_need *need,
                       const struct text_list *namespaces)
{
    AUTO_FREE char *verbs = xstrdup(need->verbs);
    for (char *rest = verbs, *verb; (verb = strsep(&rest, " "));) {
        if (need->cluster_wide || need->namespace || !namespaces->count)
            grant_verb(role, need, need->cluster_wide ? NULL : need->namespace, verb);
        else
            VEC_FOREACH (namespace, namespaces)
                grant_verb(role, need, *namespace, verb);
    }
}

void role_gather(struct role *role, const struct config *config, bool writes)
{
    const struct kube_settings *kubernetes = config->settings->kubernetes;
    struct needs *needs = &role->needs;
    kube_needs(kubernetes, needs);
    catalog_needs(config_values(config, &catalog_section), needs);
    evict_needs(config, needs);
    kube_step_needs(config, needs);
    for (int i = 0; i < MODULE_COUNT; i++)
        if (modules[i]->needs)
            modules[i]->needs(config, needs);

    if (!config_uses_kubernetes(config))
        needs->kube.count = 0;

    /* Reads come first, so that a verb counts as a write only if a dry run can do without it. */
    for (int pass = 0; pass <= writes; pass++)
        VEC_FOREACH (need, &needs->kube)
            if (need->writes == pass)
                grant_need(role, need, &kubernetes->namespaces);
    size_t kept = 0;
    VEC_FOREACH (need, &needs->cloud)
        if (writes || !need->writes)
            needs->cloud.items[kept++] = *need;
    needs->cloud.count = kept;
}

void role_clear(struct role *role)
{
    VEC_FOREACH (rule, &role->rules) {
        text_list_clear(&rule->verbs);
        text_list_clear(&rule->write_verbs);
        text_list_clear(&rule->reviewed_verbs);
        text_list_clear(&rule->whys);
    }
    VEC_CLEAR(&role->rules);
    needs_clear(&role->needs);
}

static void append_once(json_t *array, const char *text)
{
    const json_t *item;
    size_t i;
    json_array_foreach (array, i, item)
        if (text_equal(json_string_value(item), text))
            return;
    json_array_append_new(array, json_text(text));
}

json_t *role_cloud_policy(const struct role *role, const char *cloud)
{
    bool is_gcp = text_equal(cloud, "gcp");
    AUTO_JSON *by_resource = json_object();
    VEC_FOREACH (need, &role->needs.cloud)
        if (text_equal(need->cloud, cloud))
            append_once(
                json_child_array(by_resource, need->resource && !is_gcp ? need->resource : "*"),
                need->action);
    if (!json_object_size(by_resource))
        return NULL;
    if (is_gcp)
        return json_pack("{ss ss sO}", "title", "gputide", "stage", "GA", "includedPermissions",
                         json_object_get(by_resource, "*"));
    if (text_equal(cloud, "azure"))
        return json_pack("{ss ss s[] sO s[s]}", "Name", "gputide", "Description",
                         "What gputide reads", "Actions", "DataActions",
                         json_object_get(by_resource, "*"), "AssignableScopes",
                         "/subscriptions/SUBSCRIPTION_ID");

    json_t *policy = json_pack("{ss}", "Version", text_equal(cloud, "aws") ? "2012-10-17" : "1");
    const char *resource;
    json_t *actions;
    json_object_foreach (by_resource, resource, actions)
        json_array_append_new(json_child_array(policy, "Statement"),
                              json_pack("{ss sO so}", "Effect", "Allow", "Action", actions,
                                        "Resource", json_text(resource)));
    return policy;
}
