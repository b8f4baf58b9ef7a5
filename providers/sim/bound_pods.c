/* Pods that a client creates with a node and no GPU, and the anti-affinity that they impose. */
#include "providers/sim/internals.h"

#include "base/cluster/labels.h"

#define ANTI_AFFINITY "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution"

static const json_t *pod_named(const struct sim *sim, const char *name)
{
    return sim_server_get(&sim->server, "pods", SIM_NAMESPACE, name);
}

static void set_phase(struct sim *sim, const char *name, const char *phase)
{
    if (!text_equal(json_text_at(pod_named(sim, name), "status.phase"), phase))
        sim_server_merge(&sim->server, "pods", SIM_NAMESPACE, name,
                         json_pack("{s{ss}}", "status", "phase", phase));
}

void sim_add_bound_pod(struct sim *sim, const json_t *object)
{
    msec lasts = json_int_at(object, "spec.activeDeadlineSeconds", DAY / SECOND) * SECOND;
    json_set_int(sim->bound_pods, json_text_at(object, "metadata.name"),
                 loop_steady(sim->loop) + lasts);
    timer_start_by(&sim->timer, 0);
}

void sim_remove_bound_pod(struct sim *sim, const char *name)
{
    if (!json_object_get(sim->bound_pods, name))
        return;
    sim_server_remove(&sim->server, "pods", SIM_NAMESPACE, name);
    json_object_del(sim->bound_pods, name);
    timer_start_by(&sim->timer, 0);
}

/* No garbage is collected, and a pod that has passed its deadline stays as a failed one. */
void sim_reconcile_bound_pods(struct sim *sim)
{
    const char *name;
    json_t *end;
    json_object_foreach (sim->bound_pods, name, end) {
        msec left = json_integer_value(end) - loop_steady(sim->loop);
        set_phase(sim, name, left > 0 ? "Running" : "Failed");
        if (left > 0)
            timer_start_by(&sim->timer, left);
    }
}

static bool matches(const json_t *label_selector, const json_t *pairs)
{
    struct selector *selector = label_selector ? selector_from_json(label_selector, NULL) : NULL;
    struct labels *labels = labels_from_json(pairs, NULL);
    bool is_match = selector && selector_matches(selector, labels);
    labels_free(labels);
    selector_free(selector);
    return is_match;
}

static bool covers_namespace(const json_t *term)
{
    const json_t *namespace, *listed = json_at(term, "namespaces");
    size_t i;
    json_array_foreach (listed, i, namespace)
        if (text_equal(json_string_value(namespace), SIM_NAMESPACE))
            return true;
    AUTO_JSON *labels = json_pack("{ss}", "kubernetes.io/metadata.name", SIM_NAMESPACE);
    const json_t *selector = json_at(term, "namespaceSelector");
    return selector ? matches(selector, labels) : !json_array_size(listed);
}

bool sim_repels(const struct sim *sim, const struct sim_node *node, const struct sim_pod *pod)
{
    const char *name;
    const json_t *end, *term;
    size_t i;
    json_object_foreach (sim->bound_pods, name, end) {
        const json_t *bound = pod_named(sim, name);
        if (!text_equal(json_text_at(bound, "spec.nodeName"), node->name) ||
            text_equal(json_text_at(bound, "status.phase"), "Failed"))
            continue;
        json_array_foreach (json_at(bound, ANTI_AFFINITY), i, term)
            if (covers_namespace(term) &&
                matches(json_at(term, "labelSelector"),
                        json_at(pod_named(sim, pod->name), "metadata.labels")))
                return true;
    }
    return false;
}
