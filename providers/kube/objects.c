#include "providers/kube/objects.h"

#include "base/intern.h"
#include "providers/kube/shape.h"

#include <string.h>

#define METADATA_PATHS "metadata.labels", "metadata.creationTimestamp", "metadata.deletionTimestamp"
#define CONDITION_PATHS                                                                            \
    "status.conditions.type", "status.conditions.status", "status.conditions.reason",              \
        "status.conditions.lastTransitionTime"

const char *const kube_node_paths[] = {
    METADATA_PATHS,
    CONDITION_PATHS,
    "metadata.annotations.gputide/*",
    "spec.providerID",
    "spec.taints",
    "spec.unschedulable",
    "status.conditions.message",
    "status.allocatable",
    "metadata.annotations.karpenter.sh/do-not-*",
    "metadata.annotations.cluster-autoscaler.kubernetes.io/scale-down-*",
    NULL,
};

const char *const kube_pod_paths[] = {
    METADATA_PATHS,
    CONDITION_PATHS,
    "metadata.annotations.batch.kubernetes.io/*",
    "metadata.annotations.scheduling.k8s.io/*",
    "metadata.annotations.gang.scheduling.koordinator.sh/*",
    "metadata.annotations.pod-group.scheduling.sigs.k8s.io/*",
    "metadata.annotations.gputide/*",
    "metadata.annotations.karpenter.sh/*",
    "metadata.annotations.cluster-autoscaler.kubernetes.io/*",
    "metadata.annotations.controller.kubernetes.io/*",
    "metadata.deletionGracePeriodSeconds",
    "metadata.annotations.gpu-*",
    "metadata.ownerReferences.uid",
    "metadata.ownerReferences.kind",
    "metadata.ownerReferences.controller",
    "spec.affinity",
    "spec.containers.name",
    "spec.containers.resources",
    "spec.containers.ports.hostPort",
    "spec.hostNetwork",
    "spec.initContainers.resources",
    "spec.initContainers.restartPolicy",
    "spec.nodeName",
    "spec.nodeSelector",
    "spec.overhead",
    "spec.priority",
    "spec.priorityClassName",
    "spec.resourceClaims",
    "spec.resources",
    "spec.schedulerName",
    "spec.schedulingGates",
    "spec.tolerations",
    "spec.topologySpreadConstraints.whenUnsatisfiable",
    "status.phase",
    "status.reason",
    "status.startTime",
    NULL,
};

static const char *const node_annotations[] = {"gputide/", DO_NOT_DISRUPT, SCALE_DOWN_DISABLED,
                                               NULL};

static const char *const pod_annotations[] = {
    "batch.kubernetes.io/job-completion-index", /* first, so that it can be skipped */
    "scheduling.k8s.io/group-name",
    "gang.scheduling.koordinator.sh/",
    "pod-group.scheduling.sigs.k8s.io/",
    "gputide/",
    "karpenter.sh/",
    "cluster-autoscaler.kubernetes.io/",
    DELETION_COST,
    NULL,
};

static bool is_true(const json_t *condition)
{
    return text_equal(json_text_at(condition, "status"), "True");
}

static void read_node_conditions(struct kube_node *node, const json_t *object)
{
    const json_t *item;
    size_t i;
    json_array_foreach (json_at(object, "status.conditions"), i, item) {
        bool is_ready = text_equal(json_text_at(item, "type"), "Ready");
        if (is_ready)
            node->shape.ready = is_true(item);
        if (is_ready || is_true(item))
            VEC_PUSH(&node->conditions,
                     (struct kube_condition){.type = json_copy_text_at(item, "type"),
                                             .reason = json_copy_text_at(item, "reason"),
                                             .message = json_copy_text_at(item, "message"),
                                             .is_true = is_true(item),
                                             .since = json_time_at(item, "lastTransitionTime")});
    }
}

bool kube_node_read(struct kube_node *node, const json_t *object, struct error *error)
{
    const json_t *item;
    size_t i;
    node->shape.name = json_copy_text_at(object, "metadata.name");
    node->uid = json_copy_text_at(object, "metadata.uid");
    node->provider_id = xstrdup(json_text_at(object, "spec.providerID"));
    node->shape.labels = labels_from_json(json_at(object, "metadata.labels"), NULL);
    node->annotations =
        labels_from_json_among(json_at(object, "metadata.annotations"), node_annotations);
    node->shape.pool = pool_of_node(node->shape.labels, node->provider_id);
    node->created = json_time_at(object, "metadata.creationTimestamp");
    node->deleting = json_time_at(object, "metadata.deletionTimestamp");
    node->shape.cordoned = json_true_at(object, "spec.unschedulable");
    json_array_foreach (json_at(object, "spec.taints"), i, item)
        VEC_PUSH(&node->shape.taints,
                 (struct taint){.key = json_copy_text_at(item, "key"),
                                .value = json_copy_text_at(item, "value"),
                                .effect = shape_read_effect(item, TAINT_NO_SCHEDULE),
                                .added = json_time_at(item, "timeAdded")});
    read_node_conditions(node, object);
    if (!shape_read_resources(&node->shape.allocatable, json_at(object, "status.allocatable"),
                              error))
        return error_prefix(error, "status.allocatable");
    return true;
}

static bool shapes_equal(const struct node *a, const struct node *b)
{
    if (a->cordoned != b->cordoned || !labels_equal(a->labels, b->labels) ||
        a->taints.count != b->taints.count)
        return false;
    for (size_t i = 0; i < a->taints.count; i++) {
        const struct taint *x = &a->taints.items[i], *y = &b->taints.items[i];
        if (!text_equal(x->key, y->key) || !text_equal(x->value, y->value) ||
            x->effect != y->effect || x->added != y->added)
            return false;
    }
    return resources_equal(&a->allocatable, &b->allocatable);
}

bool kube_node_equal(const struct kube_node *a, const struct kube_node *b)
{
    if (!shapes_equal(&a->shape, &b->shape) || !text_equal(a->provider_id, b->provider_id) ||
        a->deleting != b->deleting || !labels_equal(a->annotations, b->annotations) ||
        a->conditions.count != b->conditions.count)
        return false;
    for (size_t i = 0; i < a->conditions.count; i++) {
        const struct kube_condition *x = &a->conditions.items[i], *y = &b->conditions.items[i];
        if (!text_equal(x->type, y->type) || !text_equal(x->reason, y->reason) ||
            !text_equal(x->message, y->message) || x->is_true != y->is_true || x->since != y->since)
            return false;
    }
    return true;
}

void kube_node_clear(struct kube_node *node)
{
    VEC_FOREACH (taint, &node->shape.taints) {
        free(taint->key);
        free(taint->value);
    }
    VEC_CLEAR(&node->shape.taints);
    VEC_FOREACH (condition, &node->conditions) {
        free(condition->type);
        free(condition->reason);
        free(condition->message);
    }
    VEC_CLEAR(&node->conditions);
    resources_clear(&node->shape.allocatable);
    resources_clear(&node->devices);
    labels_free(node->shape.labels);
    labels_free(node->annotations);
    free(node->shape.name);
    free(node->uid);
    free(node->provider_id);
}

static enum pod_phase read_phase(const char *phase)
{
    static const char *const names[] = {"Pending", "Running", "Succeeded", "Failed"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_equal(phase, names[i]))
            return (enum pod_phase)i;
    return phase ? POD_UNKNOWN : POD_PENDING;
}

static void read_pod_conditions(struct kube_pod *pod, const json_t *object)
{
    const json_t *item;
    size_t i;
    json_array_foreach (json_at(object, "status.conditions"), i, item) {
        const char *type = json_text_at(item, "type"), *reason = json_text_at(item, "reason");
        if (text_equal(type, "Ready")) {
            pod->ready = is_true(item);
            if (pod->ready || pod->phase == POD_RUNNING)
                pod->started = time_latest(pod->started, json_time_at(item, "lastTransitionTime"));
        } else if (text_equal(type, "DisruptionTarget") && is_true(item) && !pod->disruption) {
            pod->disruption = intern_text(reason ? reason : "");
        } else if (text_equal(type, "PodScheduled") && !is_true(item) && !pod->node_name &&
                   text_equal(reason, "Unschedulable")) {
            pod->unschedulable =
                time_latest(pod->created, json_time_at(item, "lastTransitionTime"));
        }
    }
}

/* The API leaves out an empty string, but not every writer does. */
const char *kube_intern_at(const json_t *object, const char *path)
{
    const char *text = json_text_at(object, path);
    return intern_text(text && *text ? text : NULL);
}

/* A GPU is an extended resource or a claim, and a sidecar has neither. */
static const char *find_main_container(const json_t *containers)
{
    const json_t *container, *limit;
    const char *resource;
    size_t i;
    if (json_array_size(containers) < 2)
        return NULL;
    json_array_foreach (containers, i, container) {
        bool has_device = json_at(container, "resources.claims");
        json_object_foreach (json_at(container, "resources.limits"), resource, limit)
            has_device |= strchr(resource, '/') != NULL;
        if (has_device)
            return kube_intern_at(container, "name");
    }
    return kube_intern_at(json_array_get(containers, 0), "name");
}

bool kube_pod_read(struct kube_pod *pod, const json_t *object, struct error *error)
{
    const json_t *metadata = json_at(object, "metadata"), *owner;
    size_t i;
    pod->uid = json_text_at(metadata, "uid");
    pod->name = json_text_at(metadata, "name");
    pod->namespace = kube_intern_at(metadata, "namespace");
    if (!pod->uid || !pod->name || !pod->namespace)
        return error_set(error, ERROR_INVALID, "it lacks a uid, a name or a namespace");
    pod->node_name = kube_intern_at(object, "spec.nodeName");
    json_array_foreach (json_at(metadata, "ownerReferences"), i, owner) {
        if (pod->owner_uid || !json_true_at(owner, "controller"))
            continue;
        const char *kind = json_text_at(owner, "kind");
        pod->owner_uid = kube_intern_at(owner, "uid");
        pod->is_of_node = text_equal(kind, "DaemonSet") || text_equal(kind, "Node");
    }
    pod->labels = labels_from_json(json_at(metadata, "labels"), NULL);
    bool index_is_label = labels_get(pod->labels, pod_annotations[0]);
    pod->annotations =
        labels_from_json_among(json_at(metadata, "annotations"), pod_annotations + index_is_label);
    pod->priority = (int32_t)json_int_at(object, "spec.priority", 0);
    pod->priority_class = kube_intern_at(object, "spec.priorityClassName");
    pod->scheduler = kube_intern_at(object, "spec.schedulerName");
    pod->main_container = find_main_container(json_at(object, "spec.containers"));
    pod->phase = read_phase(json_text_at(object, "status.phase"));
    pod->gated = json_array_size(json_at(object, "spec.schedulingGates")) > 0;
    pod->created = json_time_at(metadata, "creationTimestamp");
    pod->deleting = json_time_at(metadata, "deletionTimestamp");
    int64_t grace = json_int_at(metadata, "deletionGracePeriodSeconds", 0);
    pod->grace_seconds = grace > 0 && grace < INT32_MAX ? (int32_t)grace : 0;
    pod->started = pod->admitted = json_time_at(object, "status.startTime");
    pod->failure = kube_intern_at(object, "status.reason");
    read_pod_conditions(pod, object);
    pod->shape = pod_shape_from_pod(object, error);
    return pod->shape;
}

bool kube_pod_equal(const struct kube_pod *a, const struct kube_pod *b)
{
    return a->node_name == b->node_name && a->owner_uid == b->owner_uid && a->shape == b->shape &&
           a->phase == b->phase && a->ready == b->ready && a->gated == b->gated &&
           a->deleting == b->deleting && a->started == b->started && a->admitted == b->admitted &&
           a->unschedulable == b->unschedulable && a->disruption == b->disruption &&
           a->failure == b->failure && labels_equal(a->labels, b->labels) &&
           labels_equal(a->annotations, b->annotations);
}

void kube_pod_clear(struct kube_pod *pod)
{
    intern_release(pod->namespace);
    intern_release(pod->node_name);
    intern_release(pod->owner_uid);
    intern_release(pod->priority_class);
    intern_release(pod->scheduler);
    intern_release(pod->main_container);
    intern_release(pod->disruption);
    intern_release(pod->failure);
    labels_free((struct labels *)pod->labels);
    labels_free((struct labels *)pod->annotations);
    pod_shape_release(pod->shape);
}
