/* Which labels lead to a place, how much room is there, and what stands in the way. */
#include "agent/backends/kube_steps.h"
#include "agent/placeholders/placeholders.h"
#include "agent/preemption/preemption.h"
#include "agent/prices/prices.h"
#include "agent/sharing/budgets.h"
#include "agent/steering/state.h"
#include "base/number.h"
#include "providers/kube/cluster.h"

#include <string.h>

#define NEEDS_PLACEHOLDERS "set `placeholders`, so that nodes are bought before it moves"

void route_clear(struct place_route *route)
{
    json_decref(route->labels);
    json_decref(route->room_labels);
    memset(route, 0, sizeof *route);
}

static void bar(struct place_route *route, enum reason obstacle, const char *trouble)
{
    if (route->obstacle)
        return;
    route->obstacle = obstacle;
    text_copy(route->trouble, sizeof route->trouble, trouble);
}

static const char *zone_of(const json_t *labels)
{
    return json_string_value(json_object_get(labels, STEERED_ZONE));
}

static bool names_capacity(const json_t *labels)
{
    return json_object_size(labels) > (zone_of(labels) != NULL);
}

/* --- The labels --- */

/* The first capacity label among `labels` that has a value for both kinds, with that for `spot`. */
static json_t *counterpart(const json_t *labels, bool spot)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)labels, key, value)
        if (capacity_label_value(key, spot))
            return json_pack("{ss}", key, capacity_label_value(key, spot));
    return NULL;
}

/* The label that the job or its nodes use already, unless only nodes with another one exist. */
static json_t *capacity_labels(const struct placed_job *placed, bool spot)
{
    const struct survey *survey = placed->surveys[0];
    json_t *usual = counterpart(placed->note.own, spot);
    usual = usual ? usual : counterpart(placed->note.set, spot);
    VEC_FOREACH (site, &survey->sites)
        usual = usual ? usual : counterpart(site->selector, spot);
    const struct site *other = NULL;
    VEC_FOREACH (site, &survey->sites) {
        if (!site->nodes || site->pool.spot != spot || !names_capacity(site->selector))
            continue;
        if (usual && steered_labels_include(site->selector, usual))
            return usual;
        other = other && other->room >= site->room ? other : site;
    }
    if (!other)
        return usual;
    json_decref(usual);
    json_t *labels = json_deep_copy(other->selector);
    json_object_del(labels, STEERED_ZONE);
    return labels;
}

/* The owner's zone stays: the job's volumes may be tied to it. NULL if no label is known. */
static json_t *with_capacity(const struct placed_job *placed, bool spot)
{
    json_t *labels = capacity_labels(placed, spot);
    if (labels && zone_of(placed->note.own))
        json_set_text(labels, STEERED_ZONE, zone_of(placed->note.own));
    return labels;
}

/* A selector that allows both kinds proves no room on spot. */
static json_t *own_kind(const struct placed_job *placed, bool left_spot)
{
    json_t *labels =
        left_spot && !names_capacity(placed->note.own) ? with_capacity(placed, true) : NULL;
    return labels ? labels : json_deep_copy(placed->note.own);
}

static bool is_left_zone(const struct job *job, const struct placed_job *placed, const char *zone)
{
    for (int i = 0; i < placed->note.left.count; i++)
        if (text_equal(placed->note.left.items[i].zone, zone))
            return true;
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->node && text_equal(replica->node->pool.zone, zone))
            return true;
    return text_equal(zone_of(placed->note.own), zone);
}

static bool is_usable(const struct job *job, const struct site *site, const json_t *labels)
{
    return site->nodes && steered_labels_include(site->selector, labels) &&
           !preemption_pool_at_risk(job->agent, &site->pool);
}

/* Where its placeholders have landed, or else the zone with the most room. */
static const char *choose_zone(const struct job *job, const struct placed_job *placed,
                               const json_t *kind)
{
    CLEANUP(text_list_clear) struct text_list held = {0};
    placeholders_nodes(job, &held);
    const struct site *best = NULL;
    VEC_FOREACH (site, &placed->surveys[0]->sites) {
        const char *zone = zone_of(site->selector);
        if (!zone || !is_usable(job, site, kind) || is_left_zone(job, placed, zone))
            continue;
        VEC_FOREACH (name, &held)
            if (text_equal(cluster_node(job->agent->cluster, *name)->shape.pool.zone, zone))
                return zone;
        best = best && best->room >= site->room ? best : site;
    }
    return best ? zone_of(best->selector) : NULL;
}

static void lead_elsewhere(const struct job *job, const struct placed_job *placed,
                           struct place_route *route)
{
    const struct place_note *note = &placed->note;
    route->room_labels = own_kind(placed, note->left.count);
    json_object_del(route->room_labels, STEERED_ZONE);
    const char *zone = choose_zone(job, placed, route->room_labels);
    route->labels = json_deep_copy(note->own);
    if (zone) {
        json_set_text(route->labels, STEERED_ZONE, zone);
        json_set_text(route->room_labels, STEERED_ZONE, zone);
        return;
    }
    zone = note->left.count ? note->left.items[0].zone : zone_of(note->own);
    VEC_FOREACH (replica, &job->workers.replicas)
        zone = replica->node ? replica->node->pool.zone : zone;
    text_copy(route->avoids.zone, sizeof route->avoids.zone, zone ? zone : "");
    if (!*route->avoids.zone)
        bar(route, REASON_NO_PLACE, "its nodes have no label " STEERED_ZONE);
}

/* Gives each label that a move added the value that it has where the job came from. */
static void fill_added_labels(const struct place_note *note, json_t *labels)
{
    const char *key;
    json_t *value;
    json_object_foreach (note->set, key, value) {
        const char *before = !text_equal(key, STEERED_ZONE)
                                 ? capacity_label_value(key, note->at != PLACE_SPOT)
                             : note->left.count ? note->left.items[0].zone
                                                : json_string_value(value);
        if (before && !json_object_get(labels, key))
            json_set_text(labels, key, before);
    }
}

static void choose_labels(const struct job *job, enum place_kind to, struct place_route *route)
{
    const struct placed_job *placed = placed_job_of(job);
    const struct place_note *note = &placed->note;
    if (to == PLACE_ELSEWHERE) {
        lead_elsewhere(job, placed, route);
    } else if (to == PLACE_OWN) {
        route->labels = json_deep_copy(note->own);
        route->room_labels =
            own_kind(placed, note->at == PLACE_ON_DEMAND ||
                                 (note->at == PLACE_ELSEWHERE && note->left.count));
    } else {
        route->labels = with_capacity(placed, to == PLACE_SPOT);
        route->room_labels = json_incref(route->labels);
    }
    if (route->labels && job->workload->keeps_labels) {
        fill_added_labels(note, route->labels);
        json_object_update(route->room_labels, route->labels);
    }
}

/* --- The room --- */

static money dearer(money cost, money other)
{
    return cost == UNPRICED || other == UNPRICED ? UNPRICED : cost > other ? cost : other;
}

/* Without a node there, it is taken to get the types that it has had. */
static money estimate_cost(struct job *job, enum place_kind to)
{
    const struct placed_job *placed = placed_job_of(job);
    money cost = 0;
    VEC_FOREACH (site, &placed->surveys[0]->sites) {
        struct pool pool = site->pool;
        bool is_known = false;
        VEC_FOREACH (replica, &job->workers.replicas)
            is_known |=
                replica->node && text_equal(replica->node->pool.instance_type, pool.instance_type);
        for (int i = 0; i < placed->note.left.count; i++)
            is_known |= text_equal(placed->note.left.items[i].instance_type, pool.instance_type);
        pool.spot = to == PLACE_SPOT || (to != PLACE_ON_DEMAND && placed->note.left.count);
        if (is_known)
            cost =
                dearer(cost, budgets_charge(job, prices_of_share(job->agent, &pool, site->share)));
    }
    return cost ? cost : UNPRICED;
}

/* Its groups may compete for the same nodes, so each must find room for the whole job. */
static void count_room(const struct placing *self, struct job *job, struct place_route *route)
{
    const struct placed_job *placed = placed_job_of(job);
    route->room = MOST_WORKERS;
    for (size_t group = 0; group < job->workers.groups.count; group++) {
        const struct survey *survey = placed->surveys[group];
        AUTO_FREE int64_t *rooms = surveys_room_for(self->surveys, survey, job);
        int64_t room = 0;
        for (size_t i = 0; i < survey->sites.count; i++) {
            const struct site *site = &survey->sites.items[i];
            if (!is_usable(job, site, route->room_labels))
                continue;
            route->has_nodes = true;
            room += rooms[i];
            route->cost =
                dearer(route->cost,
                       budgets_charge(job, prices_of_share(job->agent, &site->pool, site->share)));
        }
        route->room = room < route->room ? (int)room : route->room;
    }
    VEC_FOREACH (replica, &job->workers.replicas)
        route->staying += replica->node && replica->worker.state <= WORKER_RUNNING &&
                          !replica->worker.doomed &&
                          labels_include(replica->node->labels, route->room_labels);
}

/* --- Obstacles --- */

static bool affinity_allows(const struct pod_shape *shape, const json_t *labels)
{
    VEC_FOREACH (term, &shape->affinity) {
        bool allows = true;
        const char *key;
        json_t *value;
        json_object_foreach ((json_t *)labels, key, value) {
            CLEANUP(text_list_clear) struct text_list values = {0};
            selector_values(*term, key, &values);
            allows &= !values.count || text_list_has(&values, json_string_value(value));
        }
        if (allows)
            return true;
    }
    return !shape->affinity.count;
}

static bool can_be_undone(const struct job *job, const json_t *labels)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)labels, key, value)
        if (!json_object_get(placed_job_of(job)->note.own, key) &&
            !steered_label_has_other_values(key))
            return false;
    return true;
}

static const char *why_not_steered(const struct job *job, const struct place_route *route)
{
    const struct workload *workload = job->workload;
    const struct pod_shape *first = job->workers.groups.items[0].spec->shape;
    AUTO_JSON *present = steered_labels_of_selector(first->node_selector);
    if (workload->stop_by == STOP_BY_NOTHING || job->workers.groups.items[0].spec->steers_bounds)
        return "it cannot be stopped as a whole";
    if (!workload->can_steer && !workload->steers_when_parked)
        return "its node selector cannot be changed; use a kind that allows it, such as a Job";
    const char *lack = kube_steering_lack(job);
    if (lack)
        return lack;
    if (!route->labels)
        return "no node that it could use has a label for its capacity type; add such a node";
    if (workload->keeps_labels &&
        (steered_labels_drop(present, route->labels) || !can_be_undone(job, route->labels)))
        return "a JobSet's selector cannot lose a label; give the spot and the on-demand nodes one "
               "capacity label, and select by that";
    VEC_FOREACH (group, &job->workers.groups) {
        AUTO_JSON *labels = steered_labels_of_selector(group->spec->shape->node_selector);
        if (!json_equal(labels, present))
            return "its groups select different zones or capacity types; give them the same";
        if (!affinity_allows(group->spec->shape, route->labels))
            return "its node affinity rules that out; select the capacity type or zone in "
                   "nodeSelector instead";
    }
    return NULL;
}

static void check_supply(const struct placing *self, const struct job *job,
                         struct place_route *route)
{
    AUTO_BUF wanted = BUF(KIB);
    const char *key;
    json_t *value;
    json_object_foreach (route->room_labels, key, value)
        buf_printf(&wanted, " %s=%s", key, json_string_value(value));
    if (*route->avoids.zone)
        buf_printf(&wanted, " outside %s", route->avoids.zone);

    bool knows_pools = json_object_size(self->agent->node_pools.by_name);
    bool is_offered =
        supply_is_offered(self, job->workers.groups.items[0].spec->shape, route->room_labels);
    bool can_ask = placeholders_are_configured(job->agent);
    if (is_offered && can_ask)
        return;
    text_format(route->trouble, sizeof route->trouble, "no node%s could take its workers%s%s; %s",
                knows_pools && !is_offered ? " and no NodePool" : "",
                json_object_size(route->room_labels) ? " with" : "", buf_text(&wanted),
                is_offered    ? NEEDS_PLACEHOLDERS
                : knows_pools ? "add such a NodePool"
                : can_ask     ? "add such a node pool, unless it only has no node at present"
                              : "add such nodes, or " NEEDS_PLACEHOLDERS);
    route->obstacle = knows_pools || !can_ask ? REASON_NO_PLACE : REASON_NONE;
}

static void check_budgets(struct job *job, struct place_route *route)
{
    int size = 0;
    VEC_FOREACH (group, &job->workers.groups)
        size += group->spec->size;
    bool is_priced = budgets_price(job);
    if (is_priced && route->cost == UNPRICED)
        bar(route, REASON_BUDGET, "the price there is not known; see `gputide prices`");
    else if (is_priced && budgets_room(job, 0, route->cost, false) < size)
        bar(route, REASON_BUDGET, "its workers would cost too much there; raise the budget");
}

void route_find(const struct placing *self, struct job *job, enum place_kind to,
                struct place_route *route)
{
    route_clear(route);
    choose_labels(job, to, route);
    const char *why_not = why_not_steered(job, route);
    if (why_not)
        bar(route, REASON_NO_PLACE, why_not);
    if (route->obstacle)
        return;
    if (!*route->avoids.zone)
        count_room(self, job, route);
    if (!route->has_nodes) {
        route->cost = estimate_cost(job, to);
        check_supply(self, job, route);
    }
    /* A price that is not known does not keep it from its owner's own place. */
    if (to != PLACE_OWN || route->cost != UNPRICED)
        check_budgets(job, route);
}
