#include "signals/room.h"

#include "providers/kube/cluster.h"

#include <string.h>

#define POD_SLOTS "pods"

enum {
    ONE_POD = 1000,
    /* Pods counted, or nodes tried, in one turn of the loop: about a millisecond. */
    WORK_PER_TURN = 5000,
};

/* A pod that outstays its grace period by this much is not counted on to leave. */
static const msec stuck_after = MINUTE;
/* Far above any machine, and low enough that sums and differences cannot overflow. */
static const int64_t most_amount = INT64_MAX / 8;

struct viewed_node {
    const struct kube_node *node; /* NULL if the number is not in use */
    int number;
    uint64_t key;
    bool is_listed_stale, reshaped;
    wall_time recount_at;
    int64_t capacity[MOST_DIMENSIONS], free[MOST_DIMENSIONS], leaving[MOST_DIMENSIONS];
    UT_hash_handle hh;
};

struct viewed_kind {
    const struct pod_shape *shape;
    int number;
    size_t holders;
    struct room_needs needs;
    bool too_many_needs, surveyed;
    VEC(uint64_t) eligible;
    UT_hash_handle hh;
};

struct room_view {
    struct cluster *cluster;
    struct cluster_listener listener;
    callback *changed;
    void *context;
    uint64_t version;

    struct {
        char *name;
        size_t users;
        int units_per_gpu; /* 0 unless it is known to be GPUs */
    } dimensions[MOST_DIMENSIONS];
    int dimension_count;

    VEC(struct viewed_node *) nodes;
    VEC(struct viewed_kind *) kinds; /* with NULL for the numbers not in use */
    VEC(int) unused_nodes, unused_kinds, stale_nodes;
    struct viewed_node *by_node;
    struct viewed_kind *by_shape;
    struct unbound_pod *unbound;
};

static void mark_stale(struct room_view *view, struct viewed_node *viewed)
{
    if (!viewed->is_listed_stale)
        VEC_PUSH(&view->stale_nodes, viewed->number);
    viewed->is_listed_stale = true;
}

static struct viewed_node *find_node(const struct room_view *view, const void *node)
{
    _Static_assert(offsetof(struct kube_node, shape) == 0, "a node is found by either address");
    struct viewed_node *viewed;
    HASH_FIND_PTR(view->by_node, &node, viewed);
    return viewed;
}

static struct viewed_node *add_node(struct room_view *view, const struct kube_node *node)
{
    if (!view->unused_nodes.count) {
        VEC_PUSH(&view->unused_nodes, (int)view->nodes.count);
        VEC_PUSH(&view->nodes, NEW(struct viewed_node));
    }
    int number = view->unused_nodes.items[--view->unused_nodes.count];
    struct viewed_node *viewed = view->nodes.items[number];
    viewed->node = node;
    viewed->number = number;
    viewed->key = hash_stable_text(0, node->shape.name);
    HASH_ADD_PTR(view->by_node, node, viewed);
    return viewed;
}

static void follow_node(struct room_view *view, const struct kube_node *node, bool gone)
{
    struct viewed_node *viewed = find_node(view, node);
    if (!viewed)
        viewed = add_node(view, node);
    viewed->reshaped = true;
    mark_stale(view, viewed);
    if (gone) {
        HASH_DEL(view->by_node, viewed);
        viewed->node = NULL;
        VEC_PUSH(&view->unused_nodes, viewed->number);
    }
}

static void drop_unbound(struct room_view *view, struct unbound_pod *unbound)
{
    if (unbound->kind != NO_KIND)
        room_view_release(view, unbound->kind);
    HASH_DEL(view->unbound, unbound);
    free(unbound);
}

static void follow_pod(struct room_view *view, const struct kube_pod *pod, bool gone)
{
    struct viewed_node *host = find_node(view, cluster_node(view->cluster, pod->node_name));
    if (host)
        mark_stale(view, host);
    struct unbound_pod *unbound = room_view_unbound(view, pod);
    bool waits = !gone && !pod->node_name && pod->phase == POD_PENDING && !pod->deleting &&
                 !pod->gated && !pod_is_placeholder(pod);
    view->version += waits || unbound;
    if (unbound && (!waits || (unbound->kind != NO_KIND &&
                               room_view_shape(view, unbound->kind) != pod->shape))) {
        drop_unbound(view, unbound);
        unbound = NULL;
    }
    if (waits && !unbound) {
        unbound = NEW(struct unbound_pod);
        unbound->pod = pod;
        unbound->kind = NO_KIND;
        HASH_ADD_PTR(view->unbound, pod, unbound);
    }
}

static void on_node(void *context, const struct kube_node *node, bool gone)
{
    struct room_view *view = context;
    follow_node(view, node, gone);
    view->changed(view->context);
}

static void on_pod(void *context, const struct kube_pod *pod, bool gone)
{
    struct room_view *view = context;
    follow_pod(view, pod, gone);
    view->changed(view->context);
}

/* -1 if all are in use. */
static int hold_dimension(struct room_view *view, const char *name)
{
    int unused = view->dimension_count;
    for (int i = view->dimension_count - 1; i >= 0; i--) {
        if (text_equal(view->dimensions[i].name, name)) {
            view->dimensions[i].users++;
            return i;
        }
        if (!view->dimensions[i].users)
            unused = i;
    }
    if (unused == MOST_DIMENSIONS)
        return -1;
    view->dimension_count += unused == view->dimension_count;
    text_replace(&view->dimensions[unused].name, name);
    view->dimensions[unused].users = 1;
    view->dimensions[unused].units_per_gpu = 0;
    VEC_FOREACH (viewed, &view->nodes)
        mark_stale(view, *viewed);
    return unused;
}

struct room_view *room_view_new(struct cluster *cluster, callback *changed, void *context)
{
    struct room_view *view = NEW(struct room_view);
    view->cluster = cluster;
    view->changed = changed;
    view->context = context;
    hold_dimension(view, POD_SLOTS);
    if (!cluster)
        return view;
    for (const struct kube_node *node = NULL; (node = cluster_next_node(cluster, node));)
        follow_node(view, node, false);
    for (const struct kube_pod *pod = NULL; (pod = cluster_next_pod(cluster, pod));)
        if (!pod->node_name)
            follow_pod(view, pod, false);
    view->listener =
        (struct cluster_listener){.node_changed = on_node, .pod_changed = on_pod, .context = view};
    cluster_listen(cluster, &view->listener);
    return view;
}

void room_view_free(struct room_view *view)
{
    if (!view)
        return;
    if (view->cluster)
        cluster_unlisten(view->cluster, &view->listener);
    while (view->unbound)
        drop_unbound(view, view->unbound);
    HASH_CLEAR(hh, view->by_node);
    VEC_FOREACH (viewed, &view->nodes)
        free(*viewed);
    for (int i = 0; i < view->dimension_count; i++)
        free(view->dimensions[i].name);
    VEC_CLEAR(&view->nodes);
    VEC_CLEAR(&view->kinds);
    VEC_CLEAR(&view->unused_nodes);
    VEC_CLEAR(&view->unused_kinds);
    VEC_CLEAR(&view->stale_nodes);
    free(view);
}

static int64_t bounded(int64_t amount)
{
    return amount > most_amount ? most_amount : amount < -most_amount ? -most_amount : amount;
}

static void add_need(struct room_view *view, struct viewed_kind *kind, const char *name,
                     int64_t amount)
{
    int dimension = kind->needs.count < MOST_NEEDS ? hold_dimension(view, name) : -1;
    if (dimension < 0)
        kind->too_many_needs = true;
    else
        kind->needs.of[kind->needs.count++] = (struct room_need){dimension, bounded(amount)};
}

static void set_units(struct room_view *view, int dimension, int units)
{
    if (view->dimensions[dimension].units_per_gpu == units)
        return;
    view->dimensions[dimension].units_per_gpu = units;
    VEC_FOREACH (viewed, &view->nodes)
        mark_stale(view, *viewed);
}

static void list_needs(struct room_view *view, struct viewed_kind *kind)
{
    const struct resources *requests = &kind->shape->requests;
    const struct gpu_count *gpus = &kind->shape->gpus;
    if (resources_get(requests, gpus->resource)) {
        add_need(view, kind, gpus->resource, resources_get(requests, gpus->resource));
        kind->needs.gpus = gpus->cards ? gpus->cards : 1;
        kind->needs.units_per_gpu = gpus->units;
        if (kind->needs.count)
            set_units(view, kind->needs.of[0].dimension, gpus->units);
    }
    if (resources_get(requests, "cpu"))
        add_need(view, kind, "cpu", resources_get(requests, "cpu"));
    add_need(view, kind, POD_SLOTS, ONE_POD);
    VEC_FOREACH (request, requests)
        if (request->milli && !text_equal(request->name, gpus->resource) &&
            !text_equal(request->name, "cpu"))
            add_need(view, kind, request->name, request->milli);
}

int room_view_hold(struct room_view *view, const struct pod_shape *shape)
{
    struct viewed_kind *kind;
    HASH_FIND_PTR(view->by_shape, &shape, kind);
    if (!kind) {
        if (!view->unused_kinds.count) {
            VEC_PUSH(&view->unused_kinds, (int)view->kinds.count);
            VEC_PUSH(&view->kinds, NULL);
        }
        kind = NEW(struct viewed_kind);
        kind->shape = pod_shape_hold(shape);
        kind->number = view->unused_kinds.items[--view->unused_kinds.count];
        view->kinds.items[kind->number] = kind;
        HASH_ADD_PTR(view->by_shape, shape, kind);
        list_needs(view, kind);
    }
    kind->holders++;
    return kind->number;
}

void room_view_release(struct room_view *view, int number)
{
    struct viewed_kind *kind = view->kinds.items[number];
    if (--kind->holders)
        return;
    for (int i = 0; i < kind->needs.count; i++)
        view->dimensions[kind->needs.of[i].dimension].users--;
    HASH_DEL(view->by_shape, kind);
    view->kinds.items[number] = NULL;
    VEC_PUSH(&view->unused_kinds, number);
    pod_shape_release(kind->shape);
    VEC_CLEAR(&kind->eligible);
    free(kind);
}

const struct pod_shape *room_view_shape(const struct room_view *view, int kind)
{
    return view->kinds.items[kind]->shape;
}

const char *room_view_unmodelled(const struct room_view *view, int number)
{
    const struct viewed_kind *kind = view->kinds.items[number];
    if (kind->shape->lacks_overhead && !kind->shape->unmodelled)
        return "a RuntimeClass before it has seen a worker";
    return kind->too_many_needs ? "that many different resources" : kind->shape->unmodelled;
}

int room_view_number(const struct room_view *view, const struct node *node)
{
    const struct viewed_node *viewed = find_node(view, node);
    return viewed ? viewed->number : NO_NODE;
}

const struct kube_node *room_view_node(const struct room_view *view, int number)
{
    return view->nodes.items[number]->node;
}

struct unbound_pod *room_view_next_unbound(const struct room_view *view,
                                           const struct unbound_pod *after)
{
    return after ? after->hh.next : view->unbound;
}

struct unbound_pod *room_view_unbound(const struct room_view *view, const struct kube_pod *pod)
{
    struct unbound_pod *unbound;
    HASH_FIND_PTR(view->unbound, &pod, unbound);
    return unbound;
}

int room_view_kind_of(struct room_view *view, struct unbound_pod *unbound)
{
    if (unbound->kind == NO_KIND)
        unbound->kind = room_view_hold(view, unbound->pod->shape);
    return unbound->kind;
}

/* `units` of the resource make a GPU; 0 if it is none. */
static int64_t request_of(const struct kube_pod *pod, const char *name, int units)
{
    if (text_equal(name, POD_SLOTS))
        return ONE_POD;
    const struct gpu_count *gpus = &pod->shape->gpus;
    int64_t amount = resources_get(&pod->shape->requests, name);
    /* A percentage and a whole GPU are taken from the same cards. */
    if (!amount && units && (units > 1 || gpus->units > 1))
        return (int64_t)(gpus->held * units * 1000);
    return bounded(amount);
}

static void recount(struct room_view *view, struct viewed_node *viewed, wall_time now)
{
    const struct kube_node *node = viewed->node;
    viewed->recount_at = 0;
    for (int i = 0; i < view->dimension_count; i++) {
        const char *name = view->dimensions[i].name;
        int units = view->dimensions[i].units_per_gpu;
        int64_t capacity = node ? bounded(resources_get(&node->shape.allocatable, name)) : 0;
        int64_t spare = capacity, leaving = 0;
        for (size_t j = 0; node && j < node->pods.count; j++) {
            const struct kube_pod *pod = node->pods.items[j];
            if (pod->deleting && now < pod->deleting + stuck_after) {
                leaving = bounded(leaving + request_of(pod, name, units));
                viewed->recount_at = time_earliest(viewed->recount_at, pod->deleting + stuck_after);
            } else {
                spare = bounded(spare - request_of(pod, name, units));
            }
        }
        view->version += spare != viewed->free[i] || leaving != viewed->leaving[i];
        viewed->capacity[i] = capacity;
        viewed->free[i] = spare;
        viewed->leaving[i] = leaving;
    }
}

static void try_node(struct viewed_kind *kind, const struct viewed_node *viewed)
{
    while (kind->eligible.count < room_words(viewed->number))
        VEC_PUSH(&kind->eligible, 0);
    uint64_t *word = &kind->eligible.items[viewed->number / 64];
    uint64_t bit = (uint64_t)1 << (viewed->number % 64);
    bool allowed = viewed->node && !placement_obstacle(kind->shape, &viewed->node->shape);
    *word = allowed ? *word | bit : *word & ~bit;
}

/* Gives the work that it took. */
static size_t refresh_node(struct room_view *view, struct viewed_node *viewed, wall_time now)
{
    size_t work = 1 + (viewed->node ? viewed->node->pods.count : 0);
    recount(view, viewed, now);
    if (viewed->reshaped) {
        VEC_FOREACH (kind, &view->kinds)
            if (*kind)
                try_node(*kind, viewed);
        work += view->kinds.count;
        view->version++;
    }
    viewed->is_listed_stale = viewed->reshaped = false;
    return work;
}

bool room_view_catch_up(struct room_view *view, wall_time now)
{
    size_t work = 0;
    VEC_FOREACH (viewed, &view->nodes)
        if ((*viewed)->recount_at && (*viewed)->recount_at <= now)
            mark_stale(view, *viewed);
    while (view->stale_nodes.count) {
        if (work > WORK_PER_TURN)
            return false;
        int number = view->stale_nodes.items[--view->stale_nodes.count];
        work += refresh_node(view, view->nodes.items[number], now);
    }
    VEC_FOREACH (kind, &view->kinds) {
        if (!*kind || (*kind)->surveyed)
            continue;
        if (work > WORK_PER_TURN)
            return false;
        VEC_FOREACH (viewed, &view->nodes)
            try_node(*kind, *viewed);
        (*kind)->surveyed = true;
        work += view->nodes.count;
    }
    return true;
}

uint64_t room_view_version(const struct room_view *view)
{
    return view->version;
}

wall_time room_view_next_look(const struct room_view *view)
{
    wall_time next = 0;
    VEC_FOREACH (viewed, &view->nodes)
        next = time_earliest(next, (*viewed)->recount_at);
    return next;
}

void room_view_copy(const struct room_view *view, room_node_test *is_closed, void *context,
                    struct room *room)
{
    room_init(room, (int)view->nodes.count, view->dimension_count, (int)view->kinds.count);
    size_t row = (size_t)view->dimension_count * sizeof(int64_t);
    AUTO_FREE uint64_t *open = xcalloc(room_words(room->node_count), sizeof *open);
    for (int i = 0; i < room->node_count; i++) {
        const struct viewed_node *viewed = view->nodes.items[i];
        room->keys[i] = viewed->key;
        memcpy(room_row(room, room->capacity, i), viewed->capacity, row);
        memcpy(room_row(room, room->free, i), viewed->free, row);
        memcpy(room_row(room, room->leaving, i), viewed->leaving, row);
        if (viewed->node && !is_closed(context, viewed->node))
            open[i / 64] |= (uint64_t)1 << (i % 64);
    }
    for (int i = 0; i < room->kind_count; i++) {
        const struct viewed_kind *kind = view->kinds.items[i];
        if (!kind)
            continue;
        room->kinds[i].needs = kind->needs;
        for (size_t word = 0; word < kind->eligible.count; word++)
            room->kinds[i].eligible[word] = kind->eligible.items[word] & open[word];
    }
}

int64_t room_view_free_now(struct room_view *view, int number, int dimension, wall_time now)
{
    struct viewed_node *viewed = view->nodes.items[number];
    if (viewed->is_listed_stale)
        recount(view, viewed, now);
    return viewed->free[dimension] - viewed->leaving[dimension];
}

/* How many times `wanted` is left of a resource. */
static int64_t times_left(const struct kube_node *node, const struct pod_shape *shape,
                          const char *name, int64_t wanted)
{
    int units = text_equal(name, shape->gpus.resource) ? shape->gpus.units : 0;
    int64_t spare = bounded(resources_get(&node->shape.allocatable, name));
    VEC_FOREACH (pod, &node->pods)
        spare = bounded(spare - request_of(*pod, name, units));
    return !wanted ? INT64_MAX : spare > 0 ? spare / wanted : 0;
}

const char *room_shortage(const struct pod_shape *pod, const struct kube_node *node)
{
    VEC_FOREACH (request, &pod->requests)
        if (!times_left(node, pod, request->name, request->milli))
            return request->name;
    return times_left(node, pod, POD_SLOTS, ONE_POD) ? NULL : "pod slots";
}

int room_places(const struct pod_shape *pod, const struct kube_node *node, int most)
{
    int64_t places = times_left(node, pod, POD_SLOTS, ONE_POD);
    VEC_FOREACH (request, &pod->requests) {
        int64_t times = times_left(node, pod, request->name, request->milli);
        places = times < places ? times : places;
    }
    return places < most ? (int)places : most;
}
