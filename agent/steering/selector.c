#include "agent/steering/selector.h"

#include "providers/kube/objects.h"

bool is_steered_label(const char *key, const char *value)
{
    return text_equal(key, STEERED_ZONE) || is_capacity_label(key, value);
}

json_t *steered_labels_of_node(const struct labels *labels)
{
    json_t *steered = json_object();
    const char *key, *value;
    for (size_t cursor = 0; labels_next(labels, &cursor, &key, &value);)
        if (is_steered_label(key, value))
            json_set_text(steered, key, value);
    return steered;
}

json_t *steered_labels_of_selector(const struct selector *selector)
{
    json_t *steered = json_object();
    const char *key, *value;
    for (size_t cursor = 0; selector_next_equality(selector, &cursor, &key, &value);)
        if (is_steered_label(key, value))
            json_set_text(steered, key, value);
    return steered;
}

json_t *steering_changes(const struct selector *selector, const json_t *wanted)
{
    json_t *changes = json_deep_copy(wanted);
    const char *key, *value;
    for (size_t cursor = 0; selector_next_equality(selector, &cursor, &key, &value);) {
        const char *new_value = json_string_value(json_object_get(changes, key));
        if (text_equal(new_value, value))
            json_object_del(changes, key);
        else if (!new_value && is_steered_label(key, value))
            json_object_set_new(changes, key, json_null());
    }
    return changes;
}

bool steered_labels_include(const json_t *labels, const json_t *wanted)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)wanted, key, value)
        if (!json_equal(value, json_object_get(labels, key)))
            return false;
    return true;
}

bool steered_labels_drop(const json_t *labels, const json_t *wanted)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)labels, key, value)
        if (!json_object_get(wanted, key))
            return true;
    return false;
}

bool steered_label_has_other_values(const char *key)
{
    return text_equal(key, STEERED_ZONE) || text_equal(key, STEERED_TYPE) ||
           capacity_label_value(key, true);
}

json_t *steered_labels_for_keeper(const struct selector *selector, const json_t *wanted)
{
    AUTO_JSON *present = steered_labels_of_selector(selector);
    if (steered_labels_drop(present, wanted))
        return NULL;
    json_t *labels = json_object(), *value;
    const char *key;
    json_object_foreach ((json_t *)wanted, key, value)
        if (json_object_get(present, key) || steered_label_has_other_values(key))
            json_object_set(labels, key, value);
    return labels;
}

const char *capacity_label_value(const char *key, bool spot)
{
    static const struct {
        const char *key, *spot, *on_demand;
    } pairs[] = {
        {"karpenter.sh/capacity-type", "spot", "on-demand"},
        {"eks.amazonaws.com/capacityType", "SPOT", "ON_DEMAND"},
        {"cloud.google.com/gke-provisioning", "spot", "standard"},
        {"kubernetes.azure.com/priority", "spot", "regular"},
        {"node-lifecycle", "spot", "on-demand"},
        {"lifecycle", "Ec2Spot", "OnDemand"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (text_equal(key, pairs[i].key))
            return spot ? pairs[i].spot : pairs[i].on_demand;
    return NULL;
}
