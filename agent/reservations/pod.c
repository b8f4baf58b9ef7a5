/* A reservation as a pod. */
#include "agent/reservations/reservations.h"

#include "agent/core/change.h"
#include "agent/preemption/preemption.h"

const struct kube_resource reservation_resource = {"", "v1", "pods", false};

static bool all_groups_require(const struct job *job, const char *key, const char *value)
{
    VEC_FOREACH (group, &job->workers.groups) {
        struct text_list values = {0};
        selector_values(group->spec->pods, key, &values);
        bool requires = values.count == 1 && text_equal(values.items[0], value);
        text_list_clear(&values);
        if (!requires)
            return false;
    }
    return true;
}

/* The label with the job's name is also on its master or launcher, which stops and starts too. */
struct selector *reservation_job_selector(const struct job *job)
{
    const char *key, *value;
    for (int by_name = 1; by_name >= 0 && job->workers.groups.count; by_name--) {
        struct selector *selector = NULL;
        for (size_t cursor = 0; selector_next_equality(job->workers.groups.items[0].spec->pods,
                                                       &cursor, &key, &value);) {
            if ((by_name && !text_equal(value, job->workload->name)) ||
                !all_groups_require(job, key, value))
                continue;
            selector = selector ? selector : selector_new();
            selector_require(selector, key, value);
        }
        if (selector)
            return selector;
    }
    return NULL;
}

const char *reservation_read(const struct kube_pod *pod, enum reservation_type *type)
{
    const char *name = labels_get(pod->labels, RESERVATION_LABEL);
    for (*type = 0; name && *type < RESERVATION_TYPES; ++*type)
        if (text_equal(name, reservation_names[*type]))
            return labels_get(pod->labels, RESERVED_FOR_LABEL);
    return NULL;
}

wall_time reservation_end(const struct kube_pod *pod)
{
    const char *text = labels_get(pod->annotations, RESERVATION_UNTIL);
    wall_time end;
    return text && time_parse(text, &end) ? end : 0;
}

static json_t *requirement(const char *key, const char *test, json_t *values)
{
    return json_pack("{ss ss so}", "key", key, "operator", test, "values", values);
}

static json_t *term(json_t *requirements, const char *scope, json_t *namespaces)
{
    return json_pack("{ss s{so} so}", "topologyKey", HOSTNAME_LABEL, "labelSelector",
                     "matchExpressions", requirements, scope, namespaces);
}

static json_t *repel_job(const struct job *job, const struct selector *selector)
{
    json_t *requirements = json_array();
    const char *key, *value;
    for (size_t cursor = 0; selector_next_equality(selector, &cursor, &key, &value);)
        json_array_append_new(requirements, requirement(key, "In", json_pack("[s]", value)));
    return json_pack("[o]",
                     term(requirements, "namespaces", json_pack("[s]", job->workload->namespace)));
}

struct neighbours {
    const struct job *job;
    json_t *namespaces, *requirements;
};

static void admit(struct neighbours *neighbours, const struct job *other)
{
    struct selector *selector =
        other && other != neighbours->job ? reservation_job_selector(other) : NULL;
    const char *key, *value;
    if (selector && selector_next_equality(selector, &(size_t){0}, &key, &value)) {
        json_object_set_new(neighbours->namespaces, other->workload->namespace, json_true());
        json_object_set_new(neighbours->requirements, other->uid,
                            requirement(key, "NotIn", json_pack("[s]", value)));
    }
    selector_free(selector);
}

static bool has_waiting_worker(const struct job *job)
{
    VEC_FOREACH (group, &job->workers.groups)
        VEC_FOREACH (pod, &group->tracked->pods)
            if ((*pod)->unschedulable)
                return true;
    return false;
}

/*
 * Two jobs on one node may restart at once, and must not shut each other out. One whose workers
 * wait for room would take this job's, so it is admitted only if it is restarting itself.
 */
static void admit_neighbours(struct neighbours *neighbours, const struct selector *own,
                             const struct kube_node *node)
{
    bool is_shared = false;
    const struct agent *agent = neighbours->job->agent;
    VEC_FOREACH (pod, &node->pods) {
        enum reservation_type type;
        const char *uid = reservation_read(*pod, &type);
        if (uid && type == RESERVATION_KEEP)
            admit(neighbours, agent_job(agent, uid));
        is_shared |= !uid && !selector_matches(own, (*pod)->labels) &&
                     (!node->shape.gpus || (*pod)->shape->gpus.presence != GPUS_NONE);
    }
    for (const struct job *other = NULL; is_shared && (other = agent_next_job(agent, other));)
        if (preemption_job_runs_on(other, node->shape.name) &&
            (change_is_moving(other) || !has_waiting_worker(other)))
            admit(neighbours, other);
}

/* A pod is repelled by any one term: for its namespace, or for lacking one of the job's labels. */
static json_t *repel_others(const struct job *job, const struct selector *selector,
                            const struct kube_node *node)
{
    AUTO_JSON *namespace_set = json_pack("{sb}", job->workload->namespace, true);
    AUTO_JSON *by_neighbour = json_object();
    admit_neighbours(&(struct neighbours){job, namespace_set, by_neighbour}, selector, node);
    AUTO_JSON *namespaces = json_array();
    const char *key, *value, *name;
    json_t *item;
    json_object_foreach (namespace_set, name, item)
        json_array_append_new(namespaces, json_string(name));

    json_t *elsewhere =
        requirement("kubernetes.io/metadata.name", "NotIn", json_incref(namespaces));
    json_t *terms = json_pack("[o]", term(json_array(), "namespaceSelector",
                                          json_pack("{s[o]}", "matchExpressions", elsewhere)));
    for (size_t cursor = 0; selector_next_equality(selector, &cursor, &key, &value);) {
        json_t *requirements = json_pack("[o]", requirement(key, "NotIn", json_pack("[s]", value)));
        json_object_foreach (by_neighbour, name, item)
            json_array_append(requirements, item);
        json_array_append_new(terms, term(requirements, "namespaces", json_incref(namespaces)));
    }
    return terms;
}

static const char *priority_class_of(const struct job *job)
{
    const struct kube_pod *highest = NULL;
    VEC_FOREACH (group, &job->workers.groups)
        VEC_FOREACH (pod, &group->tracked->pods)
            if (!highest || (*pod)->priority > highest->priority)
                highest = *pod;
    return highest ? highest->priority_class : NULL;
}

/*
 * A kept node belongs to the job, and must not look idle to a node autoscaler. A closed one is to
 * go as soon as it can: drains and autoscalers do not stop for a pod that its node controls.
 */
static json_t *metadata_of(const struct job *job, const struct step_node *reserved,
                           const struct kube_node *node, wall_time until)
{
    const struct workload *workload = job->workload;
    bool keeps = reserved->type == RESERVATION_KEEP;
    json_t *owner = keeps
                        ? json_pack("{ss ss ss ss}", "apiVersion", workload->api_version, "kind",
                                    workload->api_kind, "name", workload->name, "uid", job->uid)
                        : json_pack("{ss ss ss ss sb}", "apiVersion", "v1", "kind", "Node", "name",
                                    node->shape.name, "uid", node->uid, "controller", true);
    json_t *annotations =
        json_pack("{ss ss so ss ss*}", RESERVATION_JOB, job->name, RESERVATION_UNTIL,
                  time_format(until).text, RESERVATION_PODS, json_sprintf("%d", reserved->pods),
                  SAFE_TO_EVICT, keeps ? "false" : "true", DO_NOT_DISRUPT, keeps ? "true" : NULL);
    return json_pack("{s{ss ss ss} so s[o]}", "labels", RESERVED_FOR_LABEL, job->uid,
                     RESERVATION_LABEL, reservation_names[reserved->type],
                     "sidecar.istio.io/inject", "false", "annotations", annotations,
                     "ownerReferences", owner);
}

/* It meets the restricted Pod Security Standard. A quota refuses a pod that states no amounts. */
json_t *reservation_container(const char *image)
{
    AUTO_JSON *nothing = json_pack("{ss ss}", "cpu", "0", "memory", "0");
    return json_pack("{ss ss s{sO sO} s{sb sb si s{s[s]} s{ss}}}", "name", "reservation", "image",
                     image, "resources", "requests", nothing, "limits", nothing, "securityContext",
                     "allowPrivilegeEscalation", false, "runAsNonRoot", true, "runAsUser", 65535,
                     "capabilities", "drop", "ALL", "seccompProfile", "type", "RuntimeDefault");
}

json_t *reservation_pod(const struct job *job, const struct step_node *reserved, const char *name)
{
    const struct agent *agent = job->agent;
    const struct kube_node *node = cluster_node(agent->cluster, reserved->name);
    struct selector *selector = node ? reservation_job_selector(job) : NULL;
    if (!selector)
        return NULL;
    json_t *terms = reserved->type == RESERVATION_KEEP ? repel_others(job, selector, node)
                                                       : repel_job(job, selector);
    selector_free(selector);
    json_t *metadata = metadata_of(job, reserved, node, agent_wall(agent) + reserved->lasts);
    json_set_text(metadata, "name", name);
    json_t *spec = json_pack(
        "{ss sI si ss sb sb ss* s[{ss}] s{s{so}} s[o]}", "nodeName", reserved->name,
        "activeDeadlineSeconds", (json_int_t)(reserved->lasts / SECOND),
        "terminationGracePeriodSeconds", 0, "restartPolicy", "Always",
        "automountServiceAccountToken", false, "enableServiceLinks", false, "priorityClassName",
        priority_class_of(job), "tolerations", "operator", "Exists", "affinity", "podAntiAffinity",
        "requiredDuringSchedulingIgnoredDuringExecution", terms, "containers",
        reservation_container(reservation_settings_of(agent->config)->image));
    return json_pack("{ss ss so so}", "apiVersion", "v1", "kind", "Pod", "metadata", metadata,
                     "spec", spec);
}
