/* The simulated scheduler and kubelets. */
#include "providers/sim/internals.h"

#include "providers/kube/objects.h"

static void patch_pod(struct sim *sim, const struct sim_pod *pod, json_t *patch)
{
    sim_server_merge(&sim->server, "pods", pod->namespace, pod->name, patch);
}

static json_t *condition(const struct sim *sim, const char *type, bool holds, const char *reason)
{
    return json_pack("{ss ss ss* so}", "type", type, "status", holds ? "True" : "False", "reason",
                     reason, "lastTransitionTime", sim_now_text(sim));
}

static json_t *pod_status(const char *phase, json_t *only_condition)
{
    return json_pack("{s{ss s[o]}}", "status", "phase", phase, "conditions", only_condition);
}

void sim_add_pod(struct sim *sim, struct sim_job *job, int index, json_t *object)
{
    struct sim_pod *pod = NEW(struct sim_pod);
    *pod = (struct sim_pod){.job = job, .index = index};
    text_copy(pod->name, sizeof pod->name, json_text_at(object, "metadata.name"));
    text_copy(pod->namespace, sizeof pod->namespace, json_text_at(object, "metadata.namespace"));
    DL_APPEND(sim->pods, pod);
    json_set_text(json_child_object(object, "status"), "phase", "Pending");
    sim_server_put(&sim->server, "pods", object);
}

void sim_remove_pod(struct sim *sim, struct sim_pod *pod)
{
    sim_server_remove(&sim->server, "pods", pod->namespace, pod->name);
    if (pod->node) {
        sim_dra_release(sim, pod);
        pod->node->pod = NULL;
        pod->node->pod_count--;
        for (struct sim_pod *other = sim->pods; other && pod->node->pod_count; other = other->next)
            if (other != pod && other->node == pod->node)
                pod->node->pod = other;
    }
    DL_DELETE(sim->pods, pod);
    free(pod);
    timer_start_by(&sim->timer, 0);
}

void sim_delete_pod(struct sim *sim, struct sim_pod *pod)
{
    if (pod->state == SIM_POD_STOPPING)
        return;
    pod->state = SIM_POD_STOPPING;
    pod->due = loop_steady(sim->loop) +
               (pod->node && pod->job != &sim->no_job ? sim->pod_stop + pod->lingers : 0);
    patch_pod(sim, pod,
              json_pack("{s{ss si}}", "metadata", "deletionTimestamp",
                        time_format(loop_wall(sim->loop) + SIM_POD_GRACE).text,
                        "deletionGracePeriodSeconds", (int)(SIM_POD_GRACE / SECOND)));
    timer_start_by(&sim->timer, 0);
}

void sim_evict_pod(struct sim *sim, struct sim_pod *pod)
{
    if (pod->state == SIM_POD_STOPPING)
        return;
    json_t *object =
        json_deep_copy(sim_server_get(&sim->server, "pods", pod->namespace, pod->name));
    json_array_append_new(json_child_array(json_child_object(object, "status"), "conditions"),
                          condition(sim, "DisruptionTarget", true, "EvictionByEvictionAPI"));
    sim_server_put(&sim->server, "pods", object);
    sim_delete_pod(sim, pod);
}

void sim_protect(struct sim *sim, struct sim_pod *pod, bool protected)
{
    patch_pod(sim, pod,
              json_pack("{s{s{ss?}}}", "metadata", "annotations", "karpenter.sh/do-not-disrupt",
                        protected ? "true" : NULL));
    timer_start_by(&sim->timer, 0);
}

bool sim_pod_is_protected(struct sim *sim, const struct sim_pod *pod)
{
    const json_t *object = sim_server_get(&sim->server, "pods", pod->namespace, pod->name);
    const char *value =
        json_string_value(json_object_get(json_at(object, "metadata.annotations"), DO_NOT_DISRUPT));
    msec lasts;
    if (!value || !duration_parse(value, &lasts))
        return text_equal(value, "true");
    msec left = json_time_at(object, "status.startTime") + lasts - loop_wall(sim->loop);
    if (left > 0)
        timer_start_by(&sim->timer, left);
    return left > 0;
}

bool sim_pod_selects(const struct sim *sim, const struct sim_pod *pod, const json_t *labels)
{
    const json_t *object = sim_server_get(&sim->server, "pods", pod->namespace, pod->name);
    const char *key;
    const json_t *value;
    json_object_foreach (json_at(object, "spec.nodeSelector"), key, value)
        if (!json_equal(value, json_object_get(labels, key)))
            return false;
    const json_t *terms = json_at(object, "spec.affinity.nodeAffinity."
                                          "requiredDuringSchedulingIgnoredDuringExecution."
                                          "nodeSelectorTerms");
    bool matches = !terms;
    for (size_t i = 0; !matches && i < json_array_size(terms); i++) {
        struct selector *selector = selector_from_node_term(json_array_get(terms, i), NULL);
        struct labels *read = labels_from_json(labels, NULL);
        matches = selector && selector_matches(selector, read);
        labels_free(read);
        selector_free(selector);
    }
    return matches;
}

static bool is_selected(const struct sim *sim, const struct sim_node *node,
                        const struct sim_pod *pod)
{
    const json_t *object = sim_server_get(&sim->server, "nodes", NULL, node->name);
    return sim_pod_selects(sim, pod, json_at(object, "metadata.labels"));
}

static void schedule(struct sim *sim, struct sim_pod *pod)
{
    struct sim_node *node = sim->nodes;
    while (node &&
           !(sim_node_is_free(node) && is_selected(sim, node, pod) && !sim_repels(sim, node, pod)))
        node = node->next;
    if (node) {
        node->pod = pod;
        node->pod_count++;
        pod->node = node;
        pod->state = SIM_POD_STARTING;
        pod->due = loop_steady(sim->loop) + sim->pod_start;
        sim_dra_allocate(sim, pod);
        json_t *patch = pod_status("Pending", condition(sim, "PodScheduled", true, NULL));
        json_set_text(json_child_object(patch, "spec"), "nodeName", node->name);
        json_object_set_new(json_at(patch, "status"), "startTime", sim_now_text(sim));
        patch_pod(sim, pod, patch);
    } else if (pod->state == SIM_POD_NEW) {
        pod->state = SIM_POD_UNSCHEDULABLE;
        patch_pod(sim, pod,
                  pod_status("Pending", condition(sim, "PodScheduled", false, "Unschedulable")));
    }
}

void sim_reconcile_pods(struct sim *sim)
{
    struct sim_pod *pod, *next;
    msec now = loop_steady(sim->loop);
    DL_FOREACH_SAFE (sim->pods, pod, next) {
        if (pod->state == SIM_POD_STOPPING && pod->due <= now) {
            sim_remove_pod(sim, pod);
        } else if (pod->state == SIM_POD_STARTING && pod->due <= now) {
            pod->state = SIM_POD_RUNNING;
            /* A rolling update may be waiting for it. */
            timer_start_by(&sim->timer, 0);
            patch_pod(sim, pod, pod_status("Running", condition(sim, "Ready", true, NULL)));
        }
    }
    DL_FOREACH (sim->pods, pod) {
        if (pod->state < SIM_POD_STARTING)
            schedule(sim, pod);
        if (pod->state == SIM_POD_STARTING || pod->state == SIM_POD_STOPPING)
            timer_start_by(&sim->timer, pod->due - now);
    }
}

struct sim_pod *sim_worker(const struct sim *sim, const struct sim_job *job, int index)
{
    struct sim_pod *pod;
    DL_FOREACH (sim->pods, pod)
        if (pod->job == job && pod->index == index && pod->state != SIM_POD_STOPPING)
            return pod;
    return NULL;
}

int sim_running(const struct sim *sim, const struct sim_job *job)
{
    const struct sim_pod *pod;
    int count = 0;
    DL_FOREACH (sim->pods, pod)
        count += pod->job == job && pod->state == SIM_POD_RUNNING;
    return count;
}
