/* Karpenter's NodePools, which show whether a place that has no node now could get one. */
#include "agent/steering/state.h"
#include "providers/needs.h"

static bool any_policy_places(const struct config *config)
{
    for (size_t i = 0; i < config->settings->policies.count; i++)
        if (policy_places(config->settings->policies.items[i]))
            return true;
    return false;
}

void supply_needs(const struct config *config, struct needs *needs)
{
    if (any_policy_places(config))
        needs_add_kube(needs, (struct kube_need){"karpenter.sh", "nodepools", "list watch",
                                                 .cluster_wide = true, .optional = true,
                                                 .why = "to tell whether a rule's place exists"});
}

void supply_watch(struct agent *agent)
{
    if (any_policy_places(agent->config))
        node_pools_follow(&agent->node_pools, agent->kube);
}

static bool lists(const json_t *values, const char *value)
{
    const json_t *each;
    size_t i;
    json_array_foreach (values, i, each)
        if (text_equal(json_string_value(each), value))
            return true;
    return false;
}

/* A label that it says nothing of may be one that the cloud sets. */
static bool allows_label(const json_t *pool, const char *key, const char *value)
{
    const json_t *own = json_object_get(json_at(pool, "spec.template.metadata.labels"), key);
    if (text_equal(key, "karpenter.sh/nodepool"))
        own = json_at(pool, "metadata.name");
    if (own)
        return text_equal(json_string_value(own), value);
    const json_t *requirement;
    size_t i;
    json_array_foreach (json_at(pool, "spec.template.spec.requirements"), i, requirement) {
        const char *test = json_text_at(requirement, "operator");
        bool is_listed = lists(json_at(requirement, "values"), value);
        if (text_equal(json_text_at(requirement, "key"), key) &&
            (text_equal(test, "DoesNotExist") || text_equal(test, is_listed ? "NotIn" : "In")))
            return false;
    }
    return true;
}

bool supply_is_offered(const struct placing *self, const struct pod_shape *shape,
                       const json_t *labels)
{
    const char *name, *key, *text;
    json_t *pool, *value;
    json_object_foreach (self->agent->node_pools.by_name, name, pool) {
        bool allows = true;
        json_object_foreach ((json_t *)labels, key, value)
            allows &= allows_label(pool, key, json_string_value(value));
        for (size_t cursor = 0; selector_next_equality(shape->node_selector, &cursor, &key, &text);)
            allows &= is_steered_label(key, text) || allows_label(pool, key, text);
        if (allows)
            return true;
    }
    return false;
}
