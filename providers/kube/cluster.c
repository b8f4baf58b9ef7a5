#include "providers/kube/cluster.h"

#include "base/hash.h"
#include "base/lookup.h"
#include "providers/kube/devices.h"
#include "providers/kube/pod_index.h"
#include "providers/kube/shape.h"

#include <string.h>

/* Also stands for a node that pods name but that does not exist; then only `pods` is filled. */
struct stored_node {
    struct kube_node node;
    bool exists;
    UT_hash_handle hh, by_uid;
    char name[];
};

struct stored_pod {
    struct kube_pod pod; /* its uid and name are the watch's */
    struct stored_pod *prev, *next;
};

struct cluster {
    struct kube *kube;
    struct devices devices;
    VEC(struct selector *) spot_labels;
    struct kube_watch *node_watch, *pod_watch, *added_watch;
    char *added_namespace;
    bool is_current;
    struct stored_node *nodes, *nodes_by_uid;
    uint64_t node_generation;
    struct stored_pod *pods;
    struct lookup pods_by_uid, pods_by_name;
    struct pod_index index;
    struct cluster_listener *listeners, *next_listener;
};

static const struct kube_resource pod_resource = {"", "v1", "pods", false};

/* A listener may leave, or remove another, while it is being told. */
#define EACH_LISTENER(listener, cluster)                                                           \
    for (struct cluster_listener *listener = (cluster)->listeners;                                 \
         (listener) && ((cluster)->next_listener = (listener)->next, true);                        \
         (listener) = (cluster)->next_listener)

void cluster_listen(struct cluster *cluster, struct cluster_listener *listener)
{
    DL_APPEND(cluster->listeners, listener);
}

void cluster_unlisten(struct cluster *cluster, struct cluster_listener *listener)
{
    if (!listener->prev)
        return;
    if (cluster->next_listener == listener)
        cluster->next_listener = listener->next;
    DL_DELETE(cluster->listeners, listener);
    listener->prev = listener->next = NULL;
}

static struct stored_node *find_node(const struct cluster *cluster, const char *name)
{
    struct stored_node *stored;
    HASH_FIND_STR(cluster->nodes, name, stored);
    return stored;
}

static struct stored_node *reserve_node(struct cluster *cluster, const char *name)
{
    struct stored_node *stored = find_node(cluster, name);
    if (!stored) {
        stored = xcalloc(1, sizeof *stored + strlen(name) + 1);
        memcpy(stored->name, name, strlen(name) + 1);
        HASH_ADD_STR(cluster->nodes, name, stored);
    }
    return stored;
}

static void drop_node_if_unused(struct cluster *cluster, struct stored_node *stored)
{
    if (stored->exists || stored->node.pods.count)
        return;
    HASH_DEL(cluster->nodes, stored);
    VEC_CLEAR(&stored->node.pods);
    free(stored);
}

/* Takes over `node`, and keeps the pods. */
static void replace_node(struct stored_node *stored, struct kube_node *node)
{
    node->pods = stored->node.pods;
    kube_node_clear(&stored->node);
    stored->node = *node;
}

static void announce_node(struct cluster *cluster, const struct stored_node *stored)
{
    cluster->node_generation++;
    VEC_FOREACH (pod, &stored->node.pods)
        pod_index_touch(&cluster->index, *pod);
    EACH_LISTENER (listener, cluster)
        if (listener->node_changed)
            listener->node_changed(listener->context, &stored->node, !stored->exists);
    pod_index_announce(&cluster->index);
}

static void remove_node(struct cluster *cluster, struct stored_node *stored)
{
    HASH_DELETE(by_uid, cluster->nodes_by_uid, stored);
    stored->exists = false;
    announce_node(cluster, stored);
    replace_node(stored, &(struct kube_node){0});
    drop_node_if_unused(cluster, stored);
}

static bool on_node(void *context, const char *uid, const json_t *object, struct error *error)
{
    struct cluster *cluster = context;
    struct stored_node *stored;
    if (!object) {
        HASH_FIND(by_uid, cluster->nodes_by_uid, uid, strlen(uid), stored);
        if (stored)
            remove_node(cluster, stored);
        return true;
    }
    /* A node with a bad amount is kept, with no room: its workers must not seem lost. */
    struct kube_node node = {0};
    bool accepted = kube_node_read(&node, object, error);
    if (!accepted)
        resources_clear(&node.shape.allocatable);
    devices_of_node(&cluster->devices, &node);
    node.shape.pool.spot = cluster_is_spot(cluster, node.shape.labels);
    stored = reserve_node(cluster, node.shape.name);
    if (stored->exists && kube_node_equal(&stored->node, &node)) {
        kube_node_clear(&node);
        return accepted;
    }
    if (stored->exists)
        HASH_DELETE(by_uid, cluster->nodes_by_uid, stored);
    replace_node(stored, &node);
    stored->exists = true;
    HASH_ADD_KEYPTR(by_uid, cluster->nodes_by_uid, node.uid, strlen(node.uid), stored);
    announce_node(cluster, stored);
    return accepted;
}

static unsigned hash_uid(const char *uid)
{
    return hash_seeded(&uid, sizeof uid);
}

static unsigned hash_name(const char *namespace, const char *name)
{
    return 31 * hash_seeded(namespace, strlen(namespace)) + hash_seeded(name, strlen(name));
}

static const char *occupied_node(const struct kube_pod *pod)
{
    return pod->phase == POD_SUCCEEDED || pod->phase == POD_FAILED ? NULL : pod->node_name;
}

static void enter_node(struct cluster *cluster, struct kube_pod *pod)
{
    if (!occupied_node(pod))
        return;
    struct kube_node *node = &reserve_node(cluster, pod->node_name)->node;
    VEC_PUSH(&node->pods, pod);
}

static void leave_node(struct cluster *cluster, const struct kube_pod *pod)
{
    if (!occupied_node(pod))
        return;
    struct stored_node *stored = find_node(cluster, pod->node_name);
    struct kube_pod **slot = stored->node.pods.items;
    while (*slot != pod)
        slot++;
    *slot = stored->node.pods.items[--stored->node.pods.count];
    drop_node_if_unused(cluster, stored);
}

static void announce_pod(struct cluster *cluster, const struct kube_pod *pod, bool gone)
{
    EACH_LISTENER (listener, cluster)
        if (listener->pod_changed)
            listener->pod_changed(listener->context, pod, gone);
    pod_index_announce(&cluster->index);
}

static void add_pod(struct cluster *cluster, const struct kube_pod *read)
{
    struct stored_pod *stored = NEW(struct stored_pod);
    struct kube_pod *pod = &stored->pod;
    *pod = *read;
    DL_APPEND(cluster->pods, stored);
    lookup_add(&cluster->pods_by_uid, hash_uid(pod->uid), stored);
    lookup_add(&cluster->pods_by_name, hash_name(pod->namespace, pod->name), stored);
    enter_node(cluster, pod);
    pod_index_add(&cluster->index, pod);
    announce_pod(cluster, pod, false);
}

static void update_pod(struct cluster *cluster, struct kube_pod *pod, struct kube_pod *read)
{
    bool moved = occupied_node(pod) != occupied_node(read);
    bool relabelled = !labels_equal(pod->labels, read->labels);
    if (moved)
        leave_node(cluster, pod);
    if (relabelled)
        pod_index_remove(&cluster->index, pod);
    kube_pod_clear(pod);
    *pod = *read;
    if (moved)
        enter_node(cluster, pod);
    (relabelled ? pod_index_add : pod_index_touch)(&cluster->index, pod);
    announce_pod(cluster, pod, false);
}

static void remove_pod(struct cluster *cluster, struct stored_pod *stored)
{
    struct kube_pod *pod = &stored->pod;
    DL_DELETE(cluster->pods, stored);
    lookup_remove(&cluster->pods_by_uid, hash_uid(pod->uid), stored);
    lookup_remove(&cluster->pods_by_name, hash_name(pod->namespace, pod->name), stored);
    leave_node(cluster, pod);
    pod_index_remove(&cluster->index, pod);
    announce_pod(cluster, pod, true);
    kube_pod_clear(pod);
    free(stored);
}

/* True if its shape has changed. */
static bool count_pod(const struct cluster *cluster, struct kube_pod *pod)
{
    const struct pod_shape *before = pod->shape;
    pod->shape = devices_of_pod(&cluster->devices, pod);
    bool changed = pod->shape != before;
    pod_shape_release(before);
    return changed;
}

static bool on_pod(void *context, const char *uid, const json_t *object, struct error *error)
{
    struct cluster *cluster = context;
    struct stored_pod *stored;
    unsigned hash = hash_uid(uid);
    for (size_t cursor = 0; (stored = lookup_next(&cluster->pods_by_uid, hash, &cursor));)
        if (stored->pod.uid == uid)
            break;
    if (!object) {
        if (stored)
            remove_pod(cluster, stored);
        return true;
    }
    struct kube_pod read = {0};
    bool accepted = kube_pod_read(&read, object, error);
    read.uid = uid;
    read.name = kube_watch_name(uid);
    if (accepted)
        count_pod(cluster, &read);
    if (!accepted || (stored && kube_pod_equal(&stored->pod, &read)))
        kube_pod_clear(&read);
    else if (stored)
        update_pod(cluster, &stored->pod, &read);
    else
        add_pod(cluster, &read);
    return accepted;
}

static void on_state(void *context)
{
    struct cluster *cluster = context;
    bool is_current = kube_watch_state(cluster->node_watch) == KUBE_WATCH_CURRENT &&
                      kube_watch_state(cluster->pod_watch) == KUBE_WATCH_CURRENT &&
                      (!cluster->devices.dra || dra_is_settled(cluster->devices.dra));
    if (cluster->is_current == is_current)
        return;
    cluster->is_current = is_current;
    EACH_LISTENER (listener, cluster)
        if (listener->sync_changed)
            listener->sync_changed(listener->context);
}

static void recount_pod(struct cluster *cluster, struct kube_pod *pod)
{
    if (!pod || !count_pod(cluster, pod))
        return;
    pod_index_touch(&cluster->index, pod);
    announce_pod(cluster, pod, false);
}

static void recount_named_pod(void *context, const char *namespace, const char *name)
{
    recount_pod(context, (struct kube_pod *)cluster_pod(context, namespace, name));
}

static void recount_node(void *context, const char *name)
{
    struct cluster *cluster = context;
    struct stored_node *stored = name ? find_node(cluster, name) : NULL;
    if (stored && stored->exists && devices_of_node(&cluster->devices, &stored->node))
        announce_node(cluster, stored);
}

static void recount(struct cluster *cluster, bool every_pod)
{
    for (struct stored_node *stored = cluster->nodes; stored; stored = stored->hh.next)
        recount_node(cluster, stored->name);
    for (struct stored_pod *stored = cluster->pods; stored; stored = stored->next)
        if (every_pod || pod_shape_has_claims(stored->pod.shape))
            recount_pod(cluster, &stored->pod);
    EACH_LISTENER (listener, cluster)
        if (listener->counting_changed)
            listener->counting_changed(listener->context);
}

static void on_claims_changed(void *context)
{
    recount(context, false);
    on_state(context);
}

void cluster_follow_claims(struct cluster *cluster)
{
    cluster->devices.dra =
        dra_new(cluster->kube,
                (struct dra_listener){recount_node, recount_named_pod, on_claims_changed, cluster});
}

void cluster_name_gpus(struct cluster *cluster, const struct text_list *names)
{
    if (!names->count && !cluster->devices.names.count)
        return;
    text_list_clear(&cluster->devices.names);
    VEC_FOREACH (name, names)
        text_list_add(&cluster->devices.names, *name);
    recount(cluster, true);
}

bool cluster_is_spot(const struct cluster *cluster, const struct labels *labels)
{
    VEC_FOREACH (selector, &cluster->spot_labels)
        if (selector_matches(*selector, labels))
            return true;
    return labelled_capacity(labels) == CAPACITY_SPOT;
}

static void clear_spot_labels(struct cluster *cluster)
{
    VEC_FOREACH (selector, &cluster->spot_labels)
        selector_free(*selector);
    VEC_CLEAR(&cluster->spot_labels);
}

void cluster_name_spot_labels(struct cluster *cluster, const struct text_list *selectors)
{
    clear_spot_labels(cluster);
    VEC_FOREACH (text, selectors)
        VEC_PUSH(&cluster->spot_labels, selector_parse(*text, &(struct error){0}));
    for (struct stored_node *stored = cluster->nodes; stored; stored = stored->hh.next) {
        struct kube_node *node = &stored->node;
        if (stored->exists &&
            node->shape.pool.spot != cluster_is_spot(cluster, node->shape.labels)) {
            node->shape.pool.spot = !node->shape.pool.spot;
            announce_node(cluster, stored);
        }
    }
}

const struct pod_shape *cluster_count_shape(const struct cluster *cluster, const char *namespace,
                                            const struct pod_shape *shape,
                                            const struct kube_pod *like)
{
    static const struct devices none;
    return devices_of_next(cluster ? &cluster->devices : &none, namespace, shape, like);
}

struct cluster *cluster_new(struct kube *kube)
{
    static const struct kube_resource nodes = {"", "v1", "nodes", true};
    struct cluster *cluster = NEW(struct cluster);
    cluster->kube = kube;
    struct kube_watch_request request = {.resource = &nodes,
                                         .keep = kube_node_paths,
                                         .changed = on_node,
                                         .state_changed = on_state,
                                         .context = cluster};
    cluster->node_watch = kube_watch_start(kube, &request);
    request.resource = &pod_resource;
    request.keep = kube_pod_paths;
    request.changed = on_pod;
    cluster->pod_watch = kube_watch_start(kube, &request);
    return cluster;
}

void cluster_add_namespace(struct cluster *cluster, const char *namespace)
{
    struct stored_pod *stored, *next;
    if (cluster->added_watch)
        DL_FOREACH_SAFE (cluster->pods, stored, next)
            if (text_equal(stored->pod.namespace, cluster->added_namespace))
                remove_pod(cluster, stored);
    kube_watch_stop(cluster->added_watch);
    text_replace(&cluster->added_namespace, namespace);
    struct kube_watch_request request = {.resource = &pod_resource,
                                         .namespace = namespace,
                                         .keep = kube_pod_paths,
                                         .optional = true,
                                         .quiet = true,
                                         .changed = on_pod,
                                         .context = cluster};
    cluster->added_watch = namespace ? kube_watch_start(cluster->kube, &request) : NULL;
}

enum kube_watch_state cluster_added_state(const struct cluster *cluster)
{
    return cluster->added_watch ? kube_watch_state(cluster->added_watch) : KUBE_WATCH_CURRENT;
}

void cluster_free(struct cluster *cluster)
{
    if (!cluster)
        return;
    cluster->listeners = NULL;
    while (cluster->pods)
        remove_pod(cluster, cluster->pods->prev);
    while (cluster->nodes_by_uid)
        remove_node(cluster, cluster->nodes_by_uid);
    clear_spot_labels(cluster);
    dra_free(cluster->devices.dra);
    text_list_clear(&cluster->devices.names);
    kube_watch_stop(cluster->node_watch);
    kube_watch_stop(cluster->pod_watch);
    cluster_add_namespace(cluster, NULL);
    free(cluster);
}

bool cluster_is_current(const struct cluster *cluster)
{
    return cluster->is_current;
}

const struct kube_node *cluster_node(const struct cluster *cluster, const char *name)
{
    const struct stored_node *stored = name ? find_node(cluster, name) : NULL;
    return stored && stored->exists ? &stored->node : NULL;
}

const struct kube_pod *cluster_pod(const struct cluster *cluster, const char *namespace,
                                   const char *name)
{
    if (!namespace || !name)
        return NULL;
    const struct kube_pod *pod;
    unsigned hash = hash_name(namespace, name);
    for (size_t cursor = 0; (pod = lookup_next(&cluster->pods_by_name, hash, &cursor));)
        if (strcmp(pod->name, name) == 0 && strcmp(pod->namespace, namespace) == 0)
            break;
    return pod;
}

const struct kube_node *cluster_next_node(const struct cluster *cluster,
                                          const struct kube_node *node)
{
    const struct stored_node *next =
        node ? ((const struct stored_node *)node)->hh.next : cluster->nodes;
    while (next && !next->exists)
        next = next->hh.next;
    return next ? &next->node : NULL;
}

const struct kube_pod *cluster_next_pod(const struct cluster *cluster, const struct kube_pod *pod)
{
    const struct stored_pod *next = pod ? ((const struct stored_pod *)pod)->next : cluster->pods;
    return next ? &next->pod : NULL;
}

uint64_t cluster_node_generation(const struct cluster *cluster)
{
    return cluster->node_generation;
}

struct pod_set *cluster_track(struct cluster *cluster, const char *namespace,
                              const struct selector *selector, callback *changed, void *context)
{
    return pod_index_track(&cluster->index, cluster, namespace, selector, changed, context);
}

void cluster_visit_sets_on(struct cluster *cluster, const char *node, callback *changed,
                           callback *visit)
{
    const struct stored_node *stored = find_node(cluster, node);
    if (stored)
        VEC_FOREACH (pod, &stored->node.pods)
            pod_index_visit(&cluster->index, *pod, changed, visit);
}

void cluster_untrack(struct cluster *cluster, struct pod_set *set)
{
    if (set)
        pod_index_untrack(&cluster->index, set);
}
