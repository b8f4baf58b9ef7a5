/* The simulated cloud, which gives and reclaims nodes, and the autoscaler, which drains them. */
#include "providers/sim/internals.h"

static json_t *readiness(const struct sim *sim, const struct sim_node *node)
{
    return json_pack("[{ss ss so}]", "type", "Ready", "status", node->ready_at ? "False" : "True",
                     "lastTransitionTime", sim_now_text(sim));
}

json_t *sim_node_labels(const struct sim_zone *zone, bool spot, int gpus)
{
    return json_pack("{ss ss ss}", "node.kubernetes.io/instance-type",
                     gpus > 1 ? SIM_LARGE_INSTANCE_TYPE : SIM_INSTANCE_TYPE, SIM_ZONE_LABEL,
                     zone->name, SIM_CAPACITY_LABEL, spot ? "SPOT" : "ON_DEMAND");
}

struct sim_node *sim_launch_node(struct sim *sim, const struct sim_zone *zone, bool spot, int gpus,
                                 msec boot)
{
    struct sim_node *node = NEW(struct sim_node);
    *node = (struct sim_node){
        .zone = zone, .spot = spot, .gpus = gpus, .joined = loop_steady(sim->loop)};
    node->ready_at = boot ? node->joined + boot : 0;
    text_format(node->name, sizeof node->name, "node-%d", ++sim->nodes_made);
    DL_APPEND(sim->nodes, node);
    json_t *labels = sim_node_labels(zone, spot, gpus);
    json_set_text(labels, "kubernetes.io/hostname", node->name);
    json_t *status = json_pack("{s{ss ss ss so*} so}", "allocatable", "cpu", "4", "memory", "16Gi",
                               "pods", "110", SIM_GPU, sim->dra ? NULL : json_sprintf("%d", gpus),
                               "conditions", readiness(sim, node));
    json_t *instance = json_sprintf("aws:///%s/i-%017d", zone->name, sim->nodes_made);
    sim_server_put(&sim->server, "nodes",
                   json_pack("{s{ss so} s{so} so}", "metadata", "name", node->name, "labels",
                             labels, "spec", "providerID", instance, "status", status));
    sim_dra_publish(sim, node);
    timer_start_by(&sim->timer, 0);
    return node;
}

struct sim_node *sim_add_node(struct sim *sim, const struct sim_zone *zone, bool spot)
{
    return sim_launch_node(sim, zone, spot, 1, 0);
}

bool sim_node_is_free(const struct sim_node *node)
{
    return node->pod_count < node->gpus && !node->ready_at && !node->gone_at && !node->drain_at;
}

static void write_taints(struct sim *sim, const struct sim_node *node)
{
    json_t *taints = json_array();
    if (node->gone_at)
        json_array_append_new(taints, json_pack("{ss ss ss}", "key",
                                                "aws-node-termination-handler/spot-itn", "value",
                                                node->name, "effect", "NoSchedule"));
    if (node->drain_at)
        json_array_append_new(
            taints, json_pack("{ss ss}", "key", "karpenter.sh/disrupted", "effect", "NoSchedule"));
    sim_server_merge(&sim->server, "nodes", NULL, node->name,
                     json_pack("{s{so}}", "spec", "taints", taints));
}

void sim_reclaim(struct sim *sim, struct sim_node *node, msec notice)
{
    node->gone_at = time_earliest(node->gone_at, loop_steady(sim->loop) + notice);
    if (notice)
        write_taints(sim, node);
    timer_start_by(&sim->timer, 0);
}

void sim_drain(struct sim *sim, struct sim_node *node, msec wait)
{
    node->drain_at = time_earliest(node->drain_at, loop_steady(sim->loop) + wait);
    write_taints(sim, node);
    timer_start_by(&sim->timer, 0);
}

void sim_cancel_drain(struct sim *sim, struct sim_node *node)
{
    if (node->deleting)
        return;
    node->drain_at = 0;
    write_taints(sim, node);
    timer_start_by(&sim->timer, 0);
}

static void drain(struct sim *sim, struct sim_node *node)
{
    if (!node->deleting)
        sim_server_merge(&sim->server, "nodes", NULL, node->name,
                         json_pack("{s{so}}", "metadata", "deletionTimestamp", sim_now_text(sim)));
    node->deleting = true;
    for (struct sim_pod *pod = sim->pods; pod; pod = pod->next)
        if (pod->node == node && !sim_pod_is_protected(sim, pod))
            sim_evict_pod(sim, pod);
}

static void remove_node(struct sim *sim, struct sim_node *node)
{
    sim_server_remove(&sim->server, "nodes", NULL, node->name);
    while (node->pod)
        sim_remove_pod(sim, node->pod);
    sim_dra_withdraw(sim, node);
    DL_DELETE(sim->nodes, node);
    free(node);
}

/* If `moment` is still ahead, the controllers run again then. */
static bool has_come(struct sim *sim, msec moment)
{
    msec now = loop_steady(sim->loop);
    if (moment > now)
        timer_start_by(&sim->timer, moment - now);
    return moment && moment <= now;
}

void sim_reconcile_nodes(struct sim *sim)
{
    struct sim_node *node, *next;
    DL_FOREACH_SAFE (sim->nodes, node, next) {
        if (has_come(sim, node->ready_at)) {
            node->ready_at = 0;
            sim_server_merge(&sim->server, "nodes", NULL, node->name,
                             json_pack("{s{so}}", "status", "conditions", readiness(sim, node)));
        }
        if (has_come(sim, node->drain_at))
            drain(sim, node);
        if (has_come(sim, node->gone_at) || (node->deleting && !node->pod))
            remove_node(sim, node);
    }
}
