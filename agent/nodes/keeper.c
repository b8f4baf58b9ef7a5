/* Why a node autoscaler has not removed a node. */
#include "agent/nodes/state.h"
#include "agent/reservations/reservations.h"
#include "providers/needs.h"

#define NODE_POOL_LABEL "karpenter.sh/nodepool"

/* Beyond cluster-autoscaler's ten minutes, and beyond Karpenter's checks and usual budget. */
static const msec usual_patience = 15 * MINUTE, karpenter_patience = 5 * MINUTE;
/* A pod that is the cause may be about to end. */
static const msec short_patience = MINUTE;

void keeper_needs(const struct config *config, struct needs *needs)
{
    struct situation any;
    situation_init(&any);
    for (size_t i = 0; i < config->settings->policies.count; i++) {
        if (!whole_nodes_apply(config->settings->policies.items[i], &any))
            continue;
        needs_add_kube(needs,
                       (struct kube_need){"karpenter.sh", "nodepools", "list watch",
                                          .cluster_wide = true, .optional = true, .quiet = true,
                                          .why = "to know which nodes Karpenter would remove"});
        return;
    }
}

void keeper_watch(struct nodes *self, const struct kube_node *node)
{
    if (labels_get(node->shape.labels, NODE_POOL_LABEL))
        node_pools_follow(&self->agent->node_pools, self->agent->kube);
}

static PRINTF(4, 5) bool found(struct keeper *keeper, enum keeper_kind kind, msec patience,
                               const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *why = xvasprintf(format, arguments);
    va_end(arguments);
    text_copy(keeper->why, sizeof keeper->why, why);
    keeper->kind = kind;
    keeper->patience = patience;
    return true;
}

/* Karpenter's annotation may be a duration, counted from the pod's start. */
static bool holds_off_karpenter(const struct kube_pod *pod, wall_time now)
{
    const char *value = labels_get(pod->annotations, DO_NOT_DISRUPT);
    msec lasts;
    return text_equal(value, "true") ||
           (value && duration_parse(value, &lasts) && now < pod->admitted + lasts);
}

/* The workers of a job that is restarting are about to use it. */
static bool is_kept_for_a_job(const struct kube_pod *pod)
{
    enum reservation_type type;
    return reservation_read(pod, &type) && type == RESERVATION_KEEP;
}

static bool find_pod(const struct kube_node *node, bool is_karpenters, wall_time now,
                     struct keeper *keeper)
{
    VEC_FOREACH (pod, &node->pods)
        if ((pod_occupies(*pod, node) || is_kept_for_a_job(*pod)) && !(*pod)->deleting)
            return found(keeper, KEPT_IN_USE, karpenter_patience, "pod %s/%s uses it",
                         (*pod)->namespace, (*pod)->name);
    VEC_FOREACH (each, &node->pods) {
        const struct kube_pod *pod = *each;
        const char *evictable = labels_get(pod->annotations, SAFE_TO_EVICT), *fault = NULL;
        if (pod->deleting)
            fault = now > pod->deleting ? "has outstayed its grace period" : NULL;
        else if (is_karpenters)
            fault = holds_off_karpenter(pod, now) ? "has the annotation " DO_NOT_DISRUPT : NULL;
        else if (text_equal(evictable, "false"))
            fault = "has the annotation " SAFE_TO_EVICT ": \"false\"";
        else if (!evictable && !pod->owner_uid)
            fault = "has no controller, so cluster-autoscaler does not evict it";
        if (fault)
            return found(keeper, KEPT_BY_SETTING, short_patience, "pod %s/%s %s", pod->namespace,
                         pod->name, fault);
    }
    return false;
}

static bool forbids_removal(const json_t *budget)
{
    const char *nodes = json_text_at(budget, "nodes");
    const json_t *reasons = json_at(budget, "reasons"), *reason;
    bool applies = !json_array_size(reasons);
    size_t i;
    json_array_foreach (reasons, i, reason)
        applies |= text_equal(json_string_value(reason), "Empty");
    return applies && (text_equal(nodes, "0") || text_equal(nodes, "0%"));
}

static bool find_setting(const struct kube_node *node, const char *name, const json_t *pool,
                         struct keeper *keeper)
{
    const char *after = json_text_at(pool, "spec.disruption.consolidateAfter");
    const json_t *budget;
    size_t i;
    msec wait = 0;
    if (json_at(pool, "spec.replicas"))
        return found(keeper, KEPT_BY_SETTING, 0, "NodePool %s has a fixed number of replicas",
                     name);
    if (text_equal(after, "Never"))
        return found(keeper, KEPT_BY_SETTING, 0, "NodePool %s has consolidateAfter: Never", name);
    if (after)
        duration_parse(after, &wait);
    json_array_foreach (json_at(pool, "spec.disruption.budgets"), i, budget) {
        const char *schedule = json_text_at(budget, "schedule");
        if (forbids_removal(budget))
            return found(keeper, KEPT_BY_SETTING, schedule ? wait + karpenter_patience : 0,
                         "NodePool %s has a disruption budget of 0 nodes%s%s", name,
                         schedule ? " on the schedule " : "", schedule ? schedule : "");
    }
    bool only_empty =
        text_equal(json_text_at(pool, "spec.disruption.consolidationPolicy"), "WhenEmpty");
    VEC_FOREACH (pod, &node->pods)
        if (only_empty && !(*pod)->is_of_node && !(*pod)->deleting)
            return found(keeper, KEPT_BY_SETTING, short_patience,
                         "pod %s/%s runs there, and NodePool %s has consolidationPolicy: WhenEmpty",
                         (*pod)->namespace, (*pod)->name, name);
    return wait && found(keeper, KEPT_SO_FAR, wait + karpenter_patience,
                         "NodePool %s has consolidateAfter: %s", name, after);
}

bool keeper_consolidates(struct nodes *self, const struct kube_node *node)
{
    keeper_watch(self, node);
    const char *name = labels_get(node->shape.labels, NODE_POOL_LABEL);
    const json_t *pool = name ? json_object_get(self->agent->node_pools.by_name, name) : NULL;
    struct keeper keeper = {.kind = KEPT_SO_FAR};
    if (!pool || text_equal(labels_get(node->annotations, DO_NOT_DISRUPT), "true"))
        return false;
    VEC_FOREACH (pod, &node->pods)
        if (holds_off_karpenter(*pod, agent_wall(self->agent)) && !is_kept_for_a_job(*pod))
            return false;
    find_setting(node, name, pool, &keeper);
    return keeper.kind == KEPT_SO_FAR;
}

static bool has_taint(const struct kube_node *node, const char *key)
{
    VEC_FOREACH (taint, &node->shape.taints)
        if (text_equal(taint->key, key))
            return true;
    return false;
}

void keeper_find(const struct nodes *self, const struct kube_node *node, struct keeper *keeper)
{
    const char *name = labels_get(node->shape.labels, NODE_POOL_LABEL);
    const json_t *pool = name ? json_object_get(self->agent->node_pools.by_name, name) : NULL;
    const char *annotation = name ? DO_NOT_DISRUPT : SCALE_DOWN_DISABLED;
    if (find_pod(node, name, agent_wall(self->agent), keeper))
        return;
    if (node->deleting)
        found(keeper, KEPT_SO_FAR, usual_patience, "its deletion has begun and not ended");
    else if (text_equal(labels_get(node->annotations, annotation), "true"))
        found(keeper, KEPT_BY_SETTING, 0, "it has the annotation %s", annotation);
    else if (pool && find_setting(node, name, pool, keeper))
        return;
    else if (name)
        found(keeper, KEPT_SO_FAR, usual_patience,
              "Karpenter has not removed it; see NodePool %s, and the node's Events", name);
    else if (has_taint(node, "DeletionCandidateOfClusterAutoscaler"))
        found(keeper, KEPT_SO_FAR, usual_patience,
              "cluster-autoscaler finds it unneeded, and waits for --scale-down-unneeded-time and "
              "--scale-down-delay-after-add");
    else if (node->shape.pool.cloud)
        found(keeper, KEPT_SO_FAR, usual_patience,
              "no autoscaler has marked it for removal; see the minimum size of its node group");
    else
        found(keeper, KEPT_FOR_GOOD, usual_patience, "no node autoscaler is known to manage it");
}
