/* A node autoscaler, and the controllers that end a Job of no pods and collect what it owns. */
#include "providers/sim/internals.h"

static void tell(struct sim *sim, struct sim_pod *pod, const char *reason, const char *message)
{
    if (pod->told == reason)
        return;
    pod->told = reason;
    sim_server_put(&sim->server, "events",
                   json_pack("{s{so ss} s{ss ss} ss ss}", "metadata", "name",
                             json_sprintf("%s.%s", pod->name, reason), "namespace", pod->namespace,
                             "involvedObject", "kind", "Pod", "name", pod->name, "reason", reason,
                             "message", message));
}

static bool suits(const struct sim *sim, const struct sim_order *order, const struct sim_pod *pod)
{
    AUTO_JSON *labels = sim_node_labels(order->zone, order->spot, 1);
    return sim_pod_selects(sim, pod, labels);
}

/* Spot before on-demand, and the first zone that will do. */
static bool place_order(struct sim *sim, const struct sim_pod *pod)
{
    struct sim_autoscaler *autoscaler = &sim->autoscaler;
    struct sim_order order = {.due = loop_steady(sim->loop) + autoscaler->boot, .is_claimed = true};
    for (int spot = 1; spot >= 0; spot--) {
        order.spot = spot;
        DL_FOREACH (sim->market.zones, order.zone) {
            int *stock = spot ? &autoscaler->spot_stock : &autoscaler->on_demand_stock;
            if (!*stock || !suits(sim, &order, pod))
                continue;
            --*stock;
            autoscaler->bought++;
            VEC_PUSH(&autoscaler->orders, order);
            return true;
        }
    }
    return false;
}

static bool claim_order(struct sim *sim, const struct sim_pod *pod)
{
    VEC_FOREACH (order, &sim->autoscaler.orders)
        if (!order->is_claimed && suits(sim, order, pod))
            return order->is_claimed = true;
    return false;
}

static void buy(struct sim *sim)
{
    struct sim_pod *pod;
    VEC_FOREACH (order, &sim->autoscaler.orders)
        order->is_claimed = false;
    DL_FOREACH (sim->pods, pod) {
        if (pod->state != SIM_POD_UNSCHEDULABLE)
            continue;
        if (claim_order(sim, pod) || place_order(sim, pod))
            tell(sim, pod, "TriggeredScaleUp", "pod triggered scale-up");
        else
            tell(sim, pod, "NotTriggerScaleUp", "max node group size reached");
    }
}

void sim_reconcile_autoscaler(struct sim *sim)
{
    struct sim_autoscaler *autoscaler = &sim->autoscaler;
    msec now = loop_steady(sim->loop);
    if (!autoscaler->boot)
        return;
    if (now >= autoscaler->next_look) {
        buy(sim);
        autoscaler->next_look = now + SECOND;
    }
    size_t kept = 0;
    VEC_FOREACH (order, &autoscaler->orders) {
        if (order->due <= now)
            sim_add_node(sim, order->zone, order->spot);
        else
            autoscaler->orders.items[kept++] = *order;
    }
    autoscaler->orders.count = kept;
    timer_start_by(&sim->timer, autoscaler->next_look - now);
}

static void collect(struct sim *sim, const json_t *owner)
{
    struct sim_pod *pod, *next;
    DL_FOREACH_SAFE (sim->pods, pod, next) {
        const json_t *object = sim_server_get(&sim->server, "pods", pod->namespace, pod->name);
        const json_t *reference = json_array_get(json_at(object, "metadata.ownerReferences"), 0);
        if (json_equal(json_at(reference, "uid"), json_at(owner, "metadata.uid")))
            sim_remove_pod(sim, pod);
    }
    sim_server_remove(&sim->server, "jobs", json_text_at(owner, "metadata.namespace"),
                      json_text_at(owner, "metadata.name"));
}

void sim_reconcile_owners(struct sim *sim)
{
    for (size_t i = json_array_size(sim->owners); i--;) {
        const json_t *owner = json_array_get(sim->owners, i);
        msec left = json_time_at(owner, "metadata.creationTimestamp") - loop_wall(sim->loop) +
                    json_int_at(owner, "spec.activeDeadlineSeconds", 0) * SECOND;
        if (left > 0) {
            timer_start_by(&sim->timer, left);
        } else {
            collect(sim, owner);
            json_array_remove(sim->owners, i);
        }
    }
}
