#include "providers/sim/server.h"

#include "base/hash.h"

#include <inttypes.h>

struct change {
    json_t *object; /* NULL ends the first list */
    bool deleted;
    msec due; /* on the steady clock */
    struct change *prev, *next;
};

struct sim_subscription {
    const json_t *collection;
    kube_event *event;
    void (*lost)(void *context, const struct error *error);
    void *context;
    bool broken;
    struct change *changes;
    struct timer timer;
    struct sim_subscription *prev, *next;
};

static const struct error outage = {.class = ERROR_TEMPORARY,
                                    .text = "the simulated API server is down"};

struct object_key {
    char text[320];
};

static struct object_key key_of(const char *namespace, const char *name)
{
    struct object_key key;
    (void)snprintf(key.text, sizeof key.text, "%s/%s", namespace ? namespace : "", name);
    return key;
}

static void await_change(struct sim_subscription *subscription)
{
    struct timer *timer = &subscription->timer;
    if (subscription->changes)
        timer_start_by(timer, subscription->changes->due - loop_steady(timer->loop));
}

/* One a turn, because the client may unsubscribe on hearing it. */
static void deliver(void *context)
{
    struct sim_subscription *subscription = context;
    if (subscription->broken) {
        subscription->lost(subscription->context, &outage);
        return;
    }
    AUTO_FREE struct change *change = subscription->changes;
    AUTO_JSON *object = change->object;
    DL_DELETE(subscription->changes, change);
    await_change(subscription);
    subscription->event(subscription->context, object, change->deleted);
}

static void enqueue(const struct sim_server *server, struct sim_subscription *subscription,
                    json_t *object, bool deleted)
{
    if (subscription->broken)
        return;
    struct change *change = NEW(struct change);
    *change = (struct change){.object = json_incref(object),
                              .deleted = deleted,
                              .due = loop_steady(server->loop) + server->lag};
    DL_APPEND(subscription->changes, change);
    await_change(subscription);
}

static void publish(struct sim_server *server, const json_t *collection, json_t *object,
                    bool deleted)
{
    struct sim_subscription *subscription;
    DL_FOREACH (server->subscriptions, subscription)
        if (subscription->collection == collection)
            enqueue(server, subscription, object, deleted);
}

static void break_watch(struct sim_subscription *subscription)
{
    if (!subscription->broken)
        timer_start(&subscription->timer, 0);
    subscription->broken = true;
}

static struct object_key extension_key(const char *group, const char *version, const char *plural)
{
    struct object_key key;
    text_format(key.text, sizeof key.text, "%s.%s/%s", plural, group, version);
    return key;
}

void sim_server_install(struct sim_server *server, const char *group, const char *version,
                        const char *plural)
{
    json_child_object(server->objects, plural);
    json_object_set_new(server->installed, extension_key(group, version, plural).text, json_true());
}

static bool is_served(const struct sim_server *server, const struct kube_resource *resource)
{
    const char *group = resource->group;
    bool is_built_in = !strchr(group, '.') || text_ends(group, ".k8s.io");
    return is_built_in ||
           json_object_get(server->installed,
                           extension_key(group, resource->version, resource->plural).text);
}

static void *subscribe(void *self, const struct kube_resource *resource, kube_event *event,
                       void (*lost)(void *context, const struct error *error), void *context)
{
    struct sim_server *server = self;
    json_t *collection = json_object_get(server->objects, resource->plural), *object;
    if (!collection || !is_served(server, resource))
        return NULL;
    struct sim_subscription *subscription = NEW(struct sim_subscription);
    *subscription = (struct sim_subscription){
        .collection = collection, .event = event, .lost = lost, .context = context};
    timer_init(&subscription->timer, server->loop, deliver, subscription);
    DL_APPEND(server->subscriptions, subscription);
    if (server->down)
        break_watch(subscription);
    const char *key;
    json_object_foreach (collection, key, object)
        enqueue(server, subscription, object, false);
    enqueue(server, subscription, NULL, false);
    return subscription;
}

static void unsubscribe(void *self, void *handle)
{
    struct sim_server *server = self;
    struct sim_subscription *subscription = handle;
    struct change *change, *next;
    DL_FOREACH_SAFE (subscription->changes, change, next) {
        json_decref(change->object);
        free(change);
    }
    timer_stop(&subscription->timer);
    DL_DELETE(server->subscriptions, subscription);
    free(subscription);
}

const json_t *sim_server_get(const struct sim_server *server, const char *plural,
                             const char *namespace, const char *name)
{
    return json_object_get(json_object_get(server->objects, plural), key_of(namespace, name).text);
}

void sim_server_put(struct sim_server *server, const char *plural, json_t *object)
{
    json_t *collection = json_object_get(server->objects, plural);
    json_t *metadata = json_child_object(object, "metadata");
    json_object_set_new(metadata, "resourceVersion", json_sprintf("%" PRId64, ++server->version));
    if (!json_object_get(metadata, "uid")) {
        json_object_set_new(metadata, "uid", json_sprintf("sim-%" PRId64, server->version));
        json_set_text(metadata, "creationTimestamp", time_format(loop_wall(server->loop)).text);
    }
    struct object_key key =
        key_of(json_text_at(metadata, "namespace"), json_text_at(metadata, "name"));
    json_object_set_new(collection, key.text, object);
    publish(server, collection, object, false);
}

/* RFC 7386, into a new object: watches still hold the old one, and the two share what is equal. */
static json_t *merged(const json_t *target, const json_t *patch)
{
    if (!json_is_object(patch))
        return json_deep_copy(patch);
    json_t *result = json_is_object(target) ? json_copy((json_t *)target) : json_object();
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)patch, key, value) {
        if (json_is_null(value))
            json_object_del(result, key);
        else
            json_object_set_new(result, key, merged(json_object_get(target, key), value));
    }
    return result;
}

void sim_server_merge(struct sim_server *server, const char *plural, const char *namespace,
                      const char *name, json_t *patch)
{
    /* The version is about to change, so the metadata must not be shared. */
    json_child_object(patch, "metadata");
    sim_server_put(server, plural, merged(sim_server_get(server, plural, namespace, name), patch));
    json_decref(patch);
}

void sim_server_remove(struct sim_server *server, const char *plural, const char *namespace,
                       const char *name)
{
    json_t *collection = json_object_get(server->objects, plural);
    struct object_key key = key_of(namespace, name);
    publish(server, collection, json_object_get(collection, key.text), true);
    json_object_del(collection, key.text);
}

static json_t *refuse(struct error *error, enum error_class class, const char *why)
{
    error_set(error, class, "%s", why);
    return NULL;
}

static bool is_outdated(const json_t *body, const json_t *object, const char *path)
{
    const char *expected = json_text_at(body, path);
    return expected && !text_equal(expected, json_text_at(object, path));
}

static bool is_for_namesake(const struct kube_request *request, const json_t *object)
{
    const char *uid = json_text_at(request->body, "deleteOptions.preconditions.uid");
    return uid && !text_equal(uid, json_text_at(object, "metadata.uid"));
}

static json_t *change_object(struct sim_server *server, const struct kube_request *request,
                             const json_t *existing, struct error *error)
{
    const char *plural = request->resource->plural;
    if (is_outdated(request->body, existing, "metadata.resourceVersion") ||
        is_outdated(request->body, existing, "metadata.uid") || is_for_namesake(request, existing))
        return refuse(error, ERROR_CONFLICT, "the object has been modified");
    if (text_equal(plural, "pods") &&
        (request->verb == KUBE_DELETE || text_equal(request->subresource, "eviction"))) {
        if (!request->trial)
            server->evicted(server->context, request->name);
        return json_object();
    }
    if ((request->subresource && !text_equal(request->subresource, "status")) ||
        request->verb != KUBE_MERGE_PATCH)
        return refuse(error, ERROR_INVALID, "the simulator takes only merge patches and evictions");
    if (text_equal(plural, "jobs") && json_at(request->body, "spec.template") &&
        json_at(existing, "status.startTime"))
        return refuse(error, ERROR_INVALID, "spec.template: field is immutable");
    if (request->trial)
        return merged(existing, request->body);
    AUTO_JSON *before = json_incref((json_t *)existing);
    sim_server_merge(server, plural, request->namespace, request->name,
                     json_deep_copy(request->body));
    json_t *after =
        json_deep_copy(sim_server_get(server, plural, request->namespace, request->name));
    server->written(server->context, before, after);
    return after;
}

static json_t *create_object(struct sim_server *server, const struct kube_request *request,
                             struct error *error)
{
    const char *name = json_text_at(request->body, "metadata.name");
    const char *plural = request->resource->plural;
    if (sim_server_get(server, plural, request->namespace, name))
        return refuse(error, ERROR_CONFLICT, "it already exists");
    json_t *object = json_deep_copy(request->body);
    json_set_text(json_at(object, "metadata"), "namespace", request->namespace);
    sim_server_put(server, plural, object);
    json_t *reply = json_deep_copy(object);
    if (!text_equal(plural, "leases"))
        server->created(server->context, reply);
    return reply;
}

static json_t *serve(struct sim_server *server, const struct kube_request *request,
                     struct error *error)
{
    const char *plural = request->resource ? request->resource->plural : "";
    if (request->verb == KUBE_CREATE && text_equal(plural, "events"))
        return json_deep_copy(request->body);
    if (request->verb == KUBE_CREATE && !request->name &&
        (text_equal(plural, "leases") || text_equal(plural, "pods") || text_equal(plural, "jobs")))
        return create_object(server, request, error);
    const json_t *existing =
        request->name ? sim_server_get(server, plural, request->namespace, request->name) : NULL;
    if (!existing)
        return refuse(error, ERROR_MISSING, "the simulated cluster has no such object");
    if (text_equal(request->subresource, "log"))
        return server->kubelet ? server->kubelet(server->kubelet_context, request, error)
                               : json_string("");
    return request->verb == KUBE_GET ? json_deep_copy(existing)
                                     : change_object(server, request, existing, error);
}

static json_t *answer(void *self, const struct kube_request *request, struct error *error)
{
    struct sim_server *server = self;
    bool writes = request->verb != KUBE_GET && !request->trial;
    bool matters = writes && !request->background;
    if (server->down)
        return refuse(error, outage.class, outage.text);
    if (writes)
        server->requested(server->context, request);
    if (matters && server->writes_to_throttle) {
        server->writes_to_throttle--;
        return refuse(error, ERROR_THROTTLED, "too many requests");
    }
    json_t *reply = serve(server, request, error);
    server->writes += writes && reply;
    if (!matters || !reply || !server->replies_to_lose)
        return reply;
    server->replies_to_lose--;
    json_decref(reply);
    return refuse(error, ERROR_TEMPORARY, "the connection broke before the reply came");
}

void sim_server_set_down(struct sim_server *server, bool down)
{
    struct sim_subscription *subscription;
    server->down = down;
    DL_FOREACH (server->subscriptions, subscription)
        if (down)
            break_watch(subscription);
}

void sim_server_init(struct sim_server *server, struct loop *loop)
{
    static const char *const plurals[] = {
        "nodes",      "pods",           "events",
        "jobs",       "deployments",    "statefulsets",
        "configmaps", "resourcequotas", "horizontalpodautoscalers",
        "leases"};
    *server = (struct sim_server){
        .loop = loop,
        .transport = {server, answer, subscribe, unsubscribe},
        .objects = json_object(),
        .installed = json_object(),
    };
    for (size_t i = 0; i < COUNT_OF(plurals); i++)
        json_child_object(server->objects, plurals[i]);
}

void sim_server_clear(struct sim_server *server)
{
    json_decref(server->objects);
    json_decref(server->installed);
}
