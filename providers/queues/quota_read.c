/* Reads LocalQueues, ClusterQueues and Cohorts, in v1beta2 and v1beta1, and Volcano's Queues. */
#include "base/cluster/placement.h"
#include "providers/queues/quota.h"

#include <math.h>
#include <string.h>

/* Kueue itself allows 256 flavors and 256 resources. */
enum {
    MOST_QUOTAS = 4096
};

double quota_amount(const json_t *value)
{
    AUTO_FREE char *number = json_is_number(value) ? json_to_text(value) : NULL;
    const char *text = number ? number : json_string_value(value);
    int64_t milli;
    if (!text)
        return NAN;
    if (quantity_parse(text, &milli))
        return (double)milli;
    /* People write an enormous quota for what they do not want limited. */
    const char *suffix = text + strspn(text, "0123456789.");
    AUTO_FREE char *unit = xasprintf("0%s", suffix);
    return suffix > text && quantity_parse(unit, &milli) ? (double)INT64_MAX : NAN;
}

const struct quota *queue_quota(const struct queue *queue, const char *flavor, const char *resource)
{
    VEC_FOREACH (quota, &queue->quotas)
        if (text_equal(quota->resource, resource) && (!flavor || text_equal(quota->flavor, flavor)))
            return quota;
    return NULL;
}

static double amount_or(const json_t *value, double fallback)
{
    return value && !json_is_null(value) ? quota_amount(value) : fallback;
}

static bool add_quota(struct queue *queue, const char *flavor, const char *resource,
                      struct quota quota, struct error *error)
{
    if (queue->quotas.count >= MOST_QUOTAS)
        return error_set(error, ERROR_INVALID, "it has over %d quotas", MOST_QUOTAS);
    if (!flavor || !resource)
        return error_set(error, ERROR_INVALID, "a flavor or a resource has no name");
    if (isnan(quota.nominal + quota.used + quota.borrowing_limit + quota.lending_limit))
        return error_set(error, ERROR_INVALID, "an amount of %.80s is not a quantity", resource);
    quota.flavor = xstrdup(flavor);
    quota.resource = xstrdup(resource);
    VEC_PUSH(&queue->quotas, quota);
    return true;
}

static const json_t *find_by(const json_t *list, const char *key, const char *value)
{
    const json_t *item;
    size_t i;
    json_array_foreach (list, i, item)
        if (text_equal(json_text_at(item, key), value))
            return item;
    return NULL;
}

static bool read_flavor(struct queue *queue, const json_t *object, const json_t *flavor,
                        struct error *error)
{
    const char *name = json_text_at(flavor, "name");
    const json_t *reserved = find_by(json_at(object, "status.flavorsReservation"), "name", name);
    const json_t *item;
    size_t i;
    json_array_foreach (json_at(flavor, "resources"), i, item) {
        const char *resource = json_text_at(item, "name");
        const json_t *usage = find_by(json_at(reserved, "resources"), "name", resource);
        struct quota quota = {
            .nominal = amount_or(json_at(item, "nominalQuota"), 0),
            .used = amount_or(json_at(usage, "total"), 0),
            .borrowing_limit = amount_or(json_at(item, "borrowingLimit"), INFINITY),
            .lending_limit = amount_or(json_at(item, "lendingLimit"), INFINITY),
        };
        if (!add_quota(queue, name, resource, quota, error))
            return false;
    }
    return true;
}

static char *first_text(const json_t *object, const char *const *paths)
{
    for (; *paths; paths++) {
        const char *text = json_text_at(object, *paths);
        if (text && *text)
            return xstrdup(text);
    }
    return NULL;
}

static bool read_kueue(struct queue *queue, const json_t *object, struct error *error)
{
    queue->parent =
        first_text(object, (const char *const[]){"spec.clusterQueue", "spec.cohortName",
                                                 "spec.cohort", "spec.parentName", NULL});
    const json_t *active = find_by(json_at(object, "status.conditions"), "type", "Active");
    const char *reason = json_text_at(active, "reason");
    if (text_equal(json_text_at(active, "status"), "False"))
        queue->closed = xasprintf("is not active (%.60s)", reason ? reason : "it gives no reason");
    else if (text_equal(json_text_at(object, "spec.queueingStrategy"), "StrictFIFO") &&
             json_int_at(object, "status.pendingWorkloads", 0) > 0)
        queue->closed = xstrdup("admits in strict order, and a workload is waiting");

    const json_t *group, *flavor;
    size_t i, j;
    json_array_foreach (json_at(object, "spec.resourceGroups"), i, group)
        json_array_foreach (json_at(group, "flavors"), j, flavor)
            if (!read_flavor(queue, object, flavor, error))
                return false;
    return true;
}

static bool read_volcano(struct queue *queue, const json_t *object, struct error *error)
{
    /* The root's capability is just what the present nodes add up to. */
    const char *parent = json_text_at(object, "spec.parent");
    queue->parent = parent && *parent && !text_equal(parent, "root") ? xstrdup(parent) : NULL;
    const char *state = json_text_at(object, "status.state"), *resource;
    if (state && !text_equal(state, "Open"))
        queue->closed = xasprintf("is %.60s", state);

    json_t *value;
    json_object_foreach (json_at(object, "spec.capability"), resource, value) {
        struct quota quota = {
            .nominal = quota_amount(value),
            .used = amount_or(json_object_get(json_at(object, "status.allocated"), resource), 0),
        };
        bool unlimited =
            quota.nominal <= 0 && (text_equal(resource, "cpu") || text_equal(resource, "memory"));
        if (!unlimited && !add_quota(queue, "", resource, quota, error))
            return false;
    }
    return true;
}

static void drop(struct queue_set *set, struct queue *queue)
{
    HASH_DELETE(by_name, set->by_name[queue->type], queue);
    HASH_DELETE(by_uid, set->by_uid[queue->type], queue);
    VEC_FOREACH (quota, &queue->quotas) {
        free(quota->flavor);
        free(quota->resource);
    }
    VEC_CLEAR(&queue->quotas);
    free(queue->uid);
    free(queue->name);
    free(queue->parent);
    free(queue->closed);
    free(queue);
}

bool queue_set_put(struct queue_set *set, enum queue_type type, const char *uid,
                   const json_t *object, struct error *error)
{
    struct queue *queue;
    HASH_FIND(by_uid, set->by_uid[type], uid, strlen(uid), queue);
    if (queue)
        drop(set, queue);
    const char *name = json_text_at(object, "metadata.name");
    const char *namespace = json_text_at(object, "metadata.namespace");
    if (!name)
        return true;
    queue = NEW(struct queue);
    queue->type = type;
    queue->uid = xstrdup(uid);
    queue->name =
        type == QUEUE_LOCAL && namespace ? xasprintf("%s/%s", namespace, name) : xstrdup(name);
    queue->is_awaited = json_int_at(object, "status.pendingWorkloads", 0) > 0 ||
                        json_int_at(object, "status.pending", 0) > 0;
    queue->unreadable = !(type == QUEUE_VOLCANO ? read_volcano : read_kueue)(queue, object, error);
    HASH_ADD_KEYPTR(by_name, set->by_name[type], queue->name, strlen(queue->name), queue);
    HASH_ADD_KEYPTR(by_uid, set->by_uid[type], queue->uid, strlen(queue->uid), queue);
    return !queue->unreadable;
}

void queue_set_clear(struct queue_set *set, enum queue_type type)
{
    struct queue *queue, *next;
    HASH_ITER (by_name, set->by_name[type], queue, next)
        drop(set, queue);
}

const struct queue *queue_find(const struct queue_set *set, enum queue_type type, const char *name)
{
    const struct queue *queue = NULL;
    if (name)
        HASH_FIND(by_name, set->by_name[type], name, strlen(name), queue);
    return queue;
}
