#include "providers/operators/custom.h"
#include "providers/operators/store.h"
#include "providers/operators/writers.h"

/* How long a resource that cannot be listed, such as one whose webhook is down, delays the rest. */
#define PATIENCE MINUTE

static const struct kube_resource *resource_of(const struct watched_type *feed)
{
    return feed->kind ? &feed->kind->resource : &feed->relation->resource;
}

struct watched_type *record_feed_of(const struct record *record, const struct relation *relation)
{
    struct watched_type *feed;
    LL_FOREACH (record->feed->catalog->feeds, feed)
        if (feed->relation == relation && feed->namespace == record->feed->namespace)
            return feed;
    return NULL;
}

static void tell_currency(const struct catalog *catalog)
{
    if (catalog->listener.sync_changed)
        catalog->listener.sync_changed(catalog->listener.context);
}

static void become_listed(void *context)
{
    struct catalog *catalog = context;
    timer_stop(&catalog->patience);
    catalog->listed = true;
    tell_currency(catalog);
}

void catalog_check_listed(struct catalog *catalog)
{
    if (catalog->listed || catalog->awaited)
        return;
    const struct watched_type *feed;
    LL_FOREACH (catalog->feeds, feed)
        if (feed->settled == KUBE_WATCH_UNKNOWN)
            return;
    become_listed(catalog);
}

static bool on_object(void *context, const char *uid, const json_t *object, struct error *error)
{
    (void)error;
    struct watched_type *feed = context;
    if (object) {
        (feed->kind ? record_take : related_take)(feed, object, false);
    } else if (feed->kind) {
        struct record *record = record_find(feed->catalog, uid);
        if (record && record->feed == feed)
            record_drop(record, true);
    } else {
        struct related *related;
        HASH_FIND_STR(feed->related, uid, related);
        if (related)
            related_drop(related, true);
    }
    return true;
}

static bool depends_on(const struct record *record, const struct watched_type *feed)
{
    return record->feed->companions[0] == feed || record->feed->companions[1] == feed ||
           (feed->relation == &hpa_relation && record->feed->kind->has_scale &&
            feed->namespace == record->feed->namespace);
}

static void feed_settle(struct watched_type *feed, enum kube_watch_state state)
{
    bool as_expected = feed->settled == KUBE_WATCH_UNKNOWN && state == KUBE_WATCH_CURRENT;
    feed->settled = state;
    struct record *record, *next_record;
    HASH_ITER (hh, feed->catalog->records, record, next_record) {
        if (record->feed == feed && state == KUBE_WATCH_ABSENT)
            record_drop(record, true);
        else if (!as_expected && depends_on(record, feed))
            record_refresh(record);
    }
    struct related *related, *next;
    HASH_ITER (hh, feed->related, related, next)
        if (state == KUBE_WATCH_ABSENT)
            related_drop(related, true);
}

/* A list is the truth, whatever a reply said before it. */
static void feed_believe_watch(struct watched_type *feed)
{
    for (struct record *record = feed->catalog->records; record; record = record->hh.next)
        record->ahead &= record->feed != feed;
    for (struct related *related = feed->related; related; related = related->hh.next)
        related->ahead = false;
}

static struct watched_type *feed_start(struct catalog *catalog, const struct job_kind *kind,
                                       const struct relation *relation, const char *namespace);

static void on_state(void *context)
{
    struct watched_type *feed = context;
    struct catalog *catalog = feed->catalog;
    enum kube_watch_state state = kube_watch_state(feed->watch);
    if (state == KUBE_WATCH_UNKNOWN)
        feed_believe_watch(feed);
    else if (state != feed->settled)
        feed_settle(feed, state);
    if (state == KUBE_WATCH_CURRENT && feed->kind) {
        for (size_t i = 0; i < COUNT_OF(feed->companions); i++)
            if (feed->kind->companions[i] && !feed->companions[i])
                feed->companions[i] =
                    feed_start(catalog, NULL, feed->kind->companions[i], feed->namespace);
        if (!catalog->listed)
            timer_start(&catalog->patience, PATIENCE);
    }
    catalog_check_listed(catalog);
    tell_currency(catalog);
}

static struct watched_type *feed_start(struct catalog *catalog, const struct job_kind *kind,
                                       const struct relation *relation, const char *namespace)
{
    struct watched_type *feed = NEW(struct watched_type);
    *feed = (struct watched_type){
        .catalog = catalog, .kind = kind, .relation = relation, .namespace = namespace};
    LL_APPEND(catalog->feeds, feed);
    struct kube_watch_request request = {
        .resource = resource_of(feed),
        .namespace = namespace,
        .label_selector = kind ? NULL : relation->label_selector,
        .keep = kind ? kind->paths : relation->paths,
        .metadata_only = !kind && relation->metadata_only,
        .optional = true,
        .quiet = !kind && relation->quiet,
        .lists_jobs = kind,
        .changed = on_object,
        .state_changed = on_state,
        .context = feed,
    };
    feed->watch = kube_watch_start(catalog->kube, &request);
    return feed;
}

static void follow(struct catalog *catalog, const struct job_kind *kind,
                   const struct relation *relation)
{
    if (!catalog->namespaces.count)
        feed_start(catalog, kind, relation, NULL);
    VEC_FOREACH (namespace, &catalog->namespaces)
        feed_start(catalog, kind, relation, *namespace);
}

static bool on_definition(void *context, const char *uid, const json_t *object, struct error *error)
{
    (void)uid, (void)error;
    const struct catalog *catalog = context;
    const struct watched_type *feed;
    LL_FOREACH (catalog->feeds, feed) {
        char name[320];
        text_format(name, sizeof name, "%s.%s", resource_of(feed)->plural,
                    resource_of(feed)->group);
        if (feed->settled != KUBE_WATCH_CURRENT && feed->settled != KUBE_WATCH_UNKNOWN &&
            text_equal(name, json_text_at(object, "metadata.name")))
            kube_watch_retry(feed->watch);
    }
    return true;
}

struct catalog *catalog_new(struct kube *kube, struct cluster *cluster, const void *settings,
                            const struct text_list *namespaces,
                            const struct catalog_listener *listener)
{
    const struct catalog_settings *given = settings;
    struct catalog *catalog = NEW(struct catalog);
    *catalog = (struct catalog){.kube = kube, .cluster = cluster, .listener = *listener};
    catalog->settings.et_name_victims = given && given->et_name_victims;
    timer_init(&catalog->patience, kube_env(kube)->loop, become_listed, catalog);
    for (size_t i = 0; namespaces && i < namespaces->count; i++)
        text_list_add_once(&catalog->namespaces, namespaces->items[i]);

    for (const struct relation *const *relation = catalog_relations; *relation; relation++)
        follow(catalog, NULL, *relation);
    for (const struct job_kind *const *kind = job_kinds; *kind; kind++)
        if (catalog_settings_enable(given, *kind))
            follow(catalog, *kind, NULL);
    for (size_t i = 0; given && i < given->custom_kinds.count; i++) {
        struct job_kind *kind = custom_kind_new(given->custom_kinds.items[i]);
        VEC_PUSH(&catalog->custom_kinds, kind);
        follow(catalog, kind, NULL);
    }
    struct kube_watch_request definitions = {
        .resource = &definitions_resource,
        .keep = (const char *const[]){"metadata.name", NULL},
        .metadata_only = true,
        .optional = true,
        .changed = on_definition,
        .context = catalog,
    };
    catalog->definitions = kube_watch_start(kube, &definitions);
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    catalog->listed = true;
    timer_stop(&catalog->patience);
    kube_watch_stop(catalog->definitions);
    struct watched_type *feed, *next_feed;
    LL_FOREACH (catalog->feeds, feed) {
        kube_watch_stop(feed->watch);
        struct related *related, *next;
        HASH_ITER (hh, feed->related, related, next)
            related_drop(related, false);
    }
    struct record *record, *next_record;
    HASH_ITER (hh, catalog->records, record, next_record)
        record_drop(record, false);
    while (catalog->calls)
        catalog_cancel(catalog->calls);
    LL_FOREACH_SAFE (catalog->feeds, feed, next_feed)
        free(feed);
    VEC_FOREACH (kind, &catalog->custom_kinds)
        custom_kind_free(*kind);
    VEC_CLEAR(&catalog->custom_kinds);
    text_list_clear(&catalog->namespaces);
    free(catalog);
}

void catalog_reselect(struct catalog *catalog)
{
    for (struct record *record = catalog->records; record; record = record->hh.next)
        if (record->cached)
            clean_ups_consider(record);
}

bool catalog_is_listed(const struct catalog *catalog)
{
    return catalog->listed;
}

static bool is_in_touch(const struct watched_type *feed)
{
    return feed && kube_watch_state(feed->watch) != KUBE_WATCH_UNKNOWN;
}

bool catalog_is_current(const struct workload *workload)
{
    const struct watched_type *feed = record_of(workload)->feed;
    for (size_t i = 0; i < COUNT_OF(feed->companions); i++)
        if (feed->kind->companions[i] && !is_in_touch(feed->companions[i]))
            return false;
    return kube_watch_state(feed->watch) == KUBE_WATCH_CURRENT &&
           (!feed->kind->has_scale ||
            is_in_touch(record_feed_of(record_of(workload), &hpa_relation)));
}

bool catalog_lacks(const struct catalog *catalog, const char *full_name, const char *uid)
{
    bool watched = false;
    const struct watched_type *feed;
    LL_FOREACH (catalog->feeds, feed) {
        if (!feed->kind)
            continue;
        AUTO_FREE char *prefix = feed->namespace
                                     ? xasprintf("%s/%s/", feed->kind->name, feed->namespace)
                                     : xasprintf("%s/", feed->kind->name);
        if (!text_starts(full_name, prefix))
            continue;
        enum kube_watch_state state = kube_watch_state(feed->watch);
        if (state == KUBE_WATCH_UNKNOWN || state == KUBE_WATCH_FORBIDDEN)
            return false;
        /* A server that has just started may lack a resource for a moment. */
        watched |= state == KUBE_WATCH_CURRENT;
    }
    return watched && !record_find(catalog, uid);
}

const struct workload *catalog_next(const struct catalog *catalog, const struct workload *workload)
{
    const struct record *record = workload ? record_of(workload)->hh.next : catalog->records;
    while (record && !record->reported)
        record = record->hh.next;
    return record ? &record->workload : NULL;
}
