/* A placeholder has what the scheduler reads of a worker, and nothing else of it. */
#include "agent/placeholders/state.h"
#include "agent/preemption/preemption.h"
#include "agent/prices/prices.h"
#include "agent/reservations/reservations.h"
#include "agent/sharing/sharing.h"
#include "policy/migration/pool_choice.h"

#include <inttypes.h>
#include <string.h>

#define REQUIRED "requiredDuringSchedulingIgnoredDuringExecution"
#define PREFERRED "preferredDuringSchedulingIgnoredDuringExecution"
#define ZONE_LABEL "topology.kubernetes.io/zone"
#define TYPE_LABEL "node.kubernetes.io/instance-type"

/* Both usually mean one worker to a node. */
static bool wants_own_node(const struct pod_shape *shape)
{
    return text_equal(shape->unmodelled, "pod anti-affinity") ||
           text_equal(shape->unmodelled, "host ports");
}

const char *manifest_obstacle(const struct placeholder_settings *settings, const struct job *job,
                              int group)
{
    const struct pod_shape *shape = job->workers.groups.items[group].spec->shape;
    if (!shape || (!shape->requests.count && !shape->claims.count))
        return "its workers request no resources";
    VEC_FOREACH (claim, &shape->claims) {
        if (claim->is_shared)
            return "its workers share a resource claim, which ties them to one node";
        if (!text_equal(settings->namespace, job->workload->namespace))
            return "its workers use a resource claim template, which a pod in another namespace "
                   "cannot";
    }
    if (shape->fraction.is_asked)
        return "its workers get a part of a GPU from a scheduler of their own";
    if (shape->unmodelled && !wants_own_node(shape))
        return "its workers require pod affinity or a topology spread, which a pod with other "
               "labels cannot stand in for";
    return NULL;
}

static const json_t *room_selector(const struct evaluation *evaluation)
{
    bool moves = evaluation->decision.wants_room.why == REASON_PLACE;
    return moves ? evaluation->place.room_selector : evaluation->room_selector;
}

static const struct pool *room_avoids(const struct evaluation *evaluation)
{
    bool moves = evaluation->decision.wants_room.why == REASON_PLACE;
    return moves ? evaluation->place.room_avoids : evaluation->room_avoids;
}

struct short_text manifest_terms(const struct job *job, int group,
                                 const struct evaluation *evaluation)
{
    AUTO_FREE char *selector =
        room_selector(evaluation) ? json_to_text(room_selector(evaluation)) : NULL;
    uint64_t digest =
        hash_stable_text(job->workers.groups.items[group].spec->shape->digest, selector);
    if (room_avoids(evaluation))
        digest = hash_stable(digest, room_avoids(evaluation), sizeof(struct pool));
    struct short_text terms;
    text_format(terms.text, sizeof terms.text, "%016" PRIx64, digest);
    return terms;
}

json_t *manifest_spot_selector(const struct job *job)
{
    static const char karpenters[] = "karpenter.sh/capacity-type";
    const struct pod_shape *shape = job->workers.groups.items[0].shape;
    const char *key, *value, *found = NULL, *found_value = NULL;
    for (const struct kube_node *node = NULL;
         (node = cluster_next_node(job->agent->cluster, node));) {
        const struct labels *labels = node->shape.labels;
        if (!shape || !selector_matches(shape->node_selector, labels))
            continue;
        /* Any node of Karpenter's shows the label, even while it has none on spot. */
        if (labels_get(labels, karpenters))
            return json_pack("{ss}", karpenters, "spot");
        for (size_t cursor = 0; !found && node->shape.gpus && node->shape.pool.spot &&
                                labels_next(labels, &cursor, &key, &value);) {
            found = is_capacity_label(key, value) ? key : NULL;
            found_value = value;
        }
    }
    return found ? json_pack("{ss}", found, found_value) : NULL;
}

static json_t *idle_spec(const struct config *config)
{
    const char *image = placeholder_settings_of(config)->image;
    json_t *container =
        reservation_container(image ? image : reservation_settings_of(config)->image);
    json_set_text(container, "name", "placeholder");
    return json_pack("{s[o] ss si sb sb}", "containers", container, "restartPolicy", "Never",
                     "terminationGracePeriodSeconds", 0, "automountServiceAccountToken", false,
                     "enableServiceLinks", false);
}

json_t *manifest_owner(const struct config *config, const char *name)
{
    const struct placeholder_settings *settings = placeholder_settings_of(config);
    return json_pack("{ss ss s{ss s{ss}} s{si si si s{so}}}", "apiVersion", "batch/v1", "kind",
                     "Job", "metadata", "name", name, "labels", PLACEHOLDER_LABEL, "owner", "spec",
                     "parallelism", 0, "activeDeadlineSeconds",
                     (int)(settings->expire_after / SECOND), "ttlSecondsAfterFinished", 0,
                     "template", "spec", idle_spec(config));
}

/* Devices need limits, and quotas and LimitRanges may ask for the others. */
static void add_resources(json_t *spec, const struct pod_shape *shape)
{
    json_t *resources =
        json_child_object(json_array_get(json_at(spec, "containers"), 0), "resources");
    json_t *amounts = json_child_object(resources, "requests");
    json_object_set(resources, "limits", amounts);
    VEC_FOREACH (request, &shape->requests) {
        bool is_whole = request->milli % 1000 == 0;
        if (request->milli)
            json_object_set_new(amounts, request->name,
                                json_sprintf("%" PRId64 "%s",
                                             request->milli / (is_whole ? 1000 : 1),
                                             is_whole ? "" : "m"));
    }
    VEC_FOREACH (claim, &shape->claims) {
        json_t *entry = json_append_object(json_child_array(spec, "resourceClaims"));
        json_set_text(entry, "name", claim->name);
        json_set_text(entry, "resourceClaimTemplateName", claim->source);
        json_set_text(json_append_object(json_child_array(resources, "claims")), "name",
                      claim->name);
    }
}

static void add_tolerations(json_t *spec, const struct pod_shape *shape)
{
    static const char *const effects[] = {
        [TAINT_NO_SCHEDULE] = "NoSchedule",
        [TAINT_PREFER_NO_SCHEDULE] = "PreferNoSchedule",
        [TAINT_NO_EXECUTE] = "NoExecute",
    };
    VEC_FOREACH (each, &shape->tolerations) {
        /* Admission adds these with a time limit, which a shape does not keep. */
        if (each->effect == TAINT_NO_EXECUTE && text_starts(each->key, "node.kubernetes.io/"))
            continue;
        json_array_append_new(json_child_array(spec, "tolerations"),
                              json_pack("{ss* ss ss* ss*}", "key", each->key, "operator",
                                        each->value ? "Equal" : "Exists", "value", each->value,
                                        "effect", effects[each->effect]));
    }
}

static void add_node_selector(json_t *spec, const struct pod_shape *shape, const json_t *changes)
{
    json_t *selector = json_child_object(spec, "nodeSelector"), *change;
    const char *key, *value;
    for (size_t cursor = 0; selector_next_equality(shape->node_selector, &cursor, &key, &value);)
        json_set_text(selector, key, value);
    json_object_foreach ((json_t *)changes, key, change) {
        if (json_is_null(change))
            json_object_del(selector, key);
        else
            json_object_set(selector, key, change);
    }
}

static void exclude(json_t *excluded, const char *key, const char *value)
{
    if (value && *value)
        json_set_bool(json_child_object(excluded, key), value, true);
}

/* Label values, by key. A node that avoids those of any one key is in none of the pools. */
static json_t *pools_to_avoid(const struct job *job, const struct pod_shape *shape,
                              const struct pool *named)
{
    struct agent *agent = job->agent;
    json_t *excluded = json_object();
    if (named) {
        exclude(excluded, ZONE_LABEL, named->zone);
        exclude(excluded, TYPE_LABEL, named->instance_type);
    }
    for (const struct kube_node *node = NULL; (node = cluster_next_node(agent->cluster, node));) {
        const struct labels *labels = node->shape.labels;
        struct pool pool = prices_pool_of(agent, &node->shape);
        if (!preemption_pool_at_risk(agent, &pool) ||
            !selector_matches(shape->node_selector, labels))
            continue;
        exclude(excluded, ZONE_LABEL, labels_get(labels, ZONE_LABEL));
        exclude(excluded, TYPE_LABEL, labels_get(labels, TYPE_LABEL));
        const char *key, *value;
        for (size_t cursor = 0; pool.spot && labels_next(labels, &cursor, &key, &value);)
            if (is_capacity_label(key, value))
                exclude(excluded, key, value);
    }
    return excluded;
}

typedef VEC(struct typed_offer) typed_offers;

/* A type is ranked by its cheapest pool, which is the one that an autoscaler tries first. */
static void add_offer(typed_offers *offers, struct typed_offer offer)
{
    if (offer.price <= 0 || !*offer.gpu_type)
        return;
    VEC_FOREACH (other, offers) {
        if (text_equal(other->gpu_type, offer.gpu_type)) {
            other->price = offer.price < other->price ? offer.price : other->price;
            return;
        }
    }
    VEC_PUSH(offers, offer);
}

/* The instance types, as keys, that its profile speaks for. Empty if it has no preference. */
static json_t *types_to_prefer(const struct job *job, int group,
                               const struct evaluation *evaluation)
{
    typed_offers pools = {0}, staying = {0};
    const struct candidate_pool *candidates;
    for (size_t i = prices_candidates(job, group, &candidates); i-- > 0;) {
        const struct candidate_pool *each = &candidates[i];
        add_offer(&pools,
                  (struct typed_offer){
                      .gpu_type = each->pool.instance_type,
                      .price = prices_of_share(job->agent, &each->pool, each->share).hourly});
    }
    int size = situation_size(&evaluation->situation), placed = 0;
    VEC_FOREACH (replica, &job->workers.replicas) {
        if (!replica->node || replica->worker.state > WORKER_RUNNING)
            continue;
        struct typed_offer own = {.gpu_type = replica->node->pool.instance_type,
                                  .price = prices_of_replica(job->agent, replica).cost.hourly};
        add_offer(&pools, own);
        placed++;
        if (!replica->worker.doomed)
            VEC_PUSH(&staying, own);
    }
    /* Once workers have stopped, it is not known which nodes they will return to. */
    json_t *types = json_object();
    if (placed == size && migration_prefer_pools(evaluation->profile.profile, size, staying.items,
                                                 (int)staying.count, pools.items, (int)pools.count))
        VEC_FOREACH (pool, &pools)
            if (pool->is_preferred)
                json_set_bool(types, pool->gpu_type, true);
    VEC_CLEAR(&pools);
    VEC_CLEAR(&staying);
    return types;
}

static json_t *with_values(const json_t *term, const char *key, const char *relation,
                           json_t *values)
{
    json_t *narrower = json_deep_copy(term), *list = json_array(), *unused;
    const char *value;
    json_object_foreach (values, value, unused)
        json_array_append_new(list, json_string(value));
    json_array_append_new(
        json_child_array(narrower, "matchExpressions"),
        json_pack("{ss ss so}", "key", key, "operator", relation, "values", list));
    return narrower;
}

static void add_preference(json_t *affinity, int weight, json_t *term)
{
    json_array_append_new(json_child_array(affinity, PREFERRED),
                          json_pack("{si so}", "weight", weight, "preference", term));
}

/*
 * Doomed nodes are not named here: Karpenter buys nothing for a pod whose affinity names nodes.
 * After a notice any node is better than none, so flagged pools are then only less preferred.
 */
static void add_node_affinity(json_t *spec, const struct job *job, int group,
                              const struct pod_shape *shape, const struct evaluation *evaluation)
{
    bool insists = evaluation->decision.wants_room.why != REASON_MIGRATE;
    AUTO_JSON *excluded = pools_to_avoid(job, shape, room_avoids(evaluation));
    AUTO_JSON *own = json_array(), *narrowed = json_array(), *any = json_object();
    VEC_FOREACH (selector, &shape->affinity)
        json_array_append_new(own, selector_to_node_term(*selector));
    const char *key;
    json_t *values;
    json_object_foreach (excluded, key, values)
        for (size_t i = 0; insists && (!i || i < json_array_size(own)); i++)
            json_array_append_new(narrowed,
                                  with_values(json_array_size(own) ? json_array_get(own, i) : any,
                                              key, "NotIn", values));

    json_t *terms = json_array_size(narrowed) ? narrowed : own;
    json_t *affinity = json_child_object(json_child_object(spec, "affinity"), "nodeAffinity");
    if (json_array_size(terms))
        json_object_set(json_child_object(affinity, REQUIRED), "nodeSelectorTerms", terms);
    if (insists)
        return;
    /* Karpenter tries one preference at a time, the heaviest first, so that one includes the other.
     */
    values = json_object_get(excluded, ZONE_LABEL);
    AUTO_JSON *elsewhere = values ? with_values(any, ZONE_LABEL, "NotIn", values) : json_object();
    AUTO_JSON *types = types_to_prefer(job, group, evaluation);
    if (values)
        add_preference(affinity, 1, json_incref(elsewhere));
    if (json_object_size(types))
        add_preference(affinity, 2, with_values(elsewhere, TYPE_LABEL, "In", types));
}

static json_t *apart_from(const char *namespace, json_t *selector)
{
    return json_pack("{ss s[s] so}", "topologyKey", "kubernetes.io/hostname", "namespaces",
                     namespace, "labelSelector", selector);
}

/* A pod's anti-affinity also repels those that it names, until it has been handed over. */
static void add_anti_affinity(json_t *spec, const struct placeholder_settings *settings,
                              const struct job *job, int group)
{
    json_t *workers = selector_to_node_term(job->workers.groups.items[group].spec->pods);
    json_t *fellows = json_pack("{s{ss}}", "matchLabels", PLACEHOLDER_FOR_LABEL, job->uid);
    json_object_set_new(json_child_object(spec, "affinity"), "podAntiAffinity",
                        json_pack("{s[oo]}", REQUIRED,
                                  apart_from(job->workload->namespace, workers),
                                  apart_from(settings->namespace, fellows)));
}

json_t *manifest_pod(const struct placeholder_settings *settings, const struct job *job, int group,
                     const struct evaluation *evaluation)
{
    const struct pod_shape *counted = sharing_next_worker(&job->workers, group);
    const struct pod_shape *shape = counted->declared;
    json_t *spec = idle_spec(job->agent->config);
    add_resources(spec, shape);
    add_tolerations(spec, shape);
    add_node_selector(spec, shape, room_selector(evaluation));
    add_node_affinity(spec, job, group, shape, evaluation);
    if (wants_own_node(shape))
        add_anti_affinity(spec, settings, job, group);
    if (settings->priority_class)
        json_set_text(spec, "priorityClassName", settings->priority_class);
    pod_shape_release(counted);

    json_t *annotations = json_pack("{so so ss ss ss}", PLACEHOLDER_JOB, json_text(job->name),
                                    PLACEHOLDER_GROUP, json_sprintf("%d", group), PLACEHOLDER_TERMS,
                                    manifest_terms(job, group, evaluation).text, DO_NOT_DISRUPT,
                                    "true", SAFE_TO_EVICT, "false");
    return json_pack("{ss ss s{s{ss ss} so} so}", "apiVersion", "v1", "kind", "Pod", "metadata",
                     "labels", PLACEHOLDER_LABEL, "true", PLACEHOLDER_FOR_LABEL, job->uid,
                     "annotations", annotations, "spec", spec);
}
