#include "providers/operators/store.h"

#include "providers/operators/gang.h"
#include "providers/operators/reading.h"
#include "providers/operators/writers.h"

#include <string.h>

struct name_index *name_index_find(const struct catalog *catalog, const char *namespace,
                                   const char *name)
{
    AUTO_FREE char *key = xasprintf("%s/%s", namespace, name);
    struct name_index *by_name;
    HASH_FIND_STR(catalog->shelves, key, by_name);
    return by_name;
}

static struct name_index *name_index_get(struct catalog *catalog, const char *namespace,
                                         const char *name)
{
    struct name_index *by_name = name_index_find(catalog, namespace, name);
    if (by_name)
        return by_name;
    AUTO_FREE char *key = xasprintf("%s/%s", namespace, name);
    size_t size = strlen(key) + 1;
    by_name = xcalloc(1, sizeof *by_name + size);
    memcpy(by_name->key, key, size);
    HASH_ADD_STR(catalog->shelves, key, by_name);
    return by_name;
}

static void name_index_release(struct catalog *catalog, struct name_index *by_name)
{
    if (by_name->records.count || by_name->related)
        return;
    HASH_DEL(catalog->shelves, by_name);
    VEC_CLEAR(&by_name->records);
    free(by_name);
}

/* Moves the record from one name index, or none, to another, or none. */
static void reshelve(struct record *record, struct name_index **place, struct name_index *by_name)
{
    struct name_index *old = *place;
    if (old == by_name)
        return;
    *place = by_name;
    if (by_name)
        VEC_PUSH(&by_name->records, record);
    if (!old)
        return;
    for (size_t i = 0; i < old->records.count; i++)
        if (old->records.items[i] == record)
            old->records.items[i] = old->records.items[--old->records.count];
    name_index_release(record->feed->catalog, old);
}

static int64_t version_number(const char *text)
{
    int64_t version;
    return text && text_to_int(text, &version) ? version : 0;
}

/*
 * A reply and the watch can overtake each other. The watch is believed again as soon as it has
 * caught up, since versions do go back when a cluster is restored.
 */
static bool supersedes(const json_t *object, bool is_reply, int64_t known, bool *ahead)
{
    int64_t version = version_number(json_text_at(object, "metadata.resourceVersion"));
    if (version && (is_reply ? version <= known : *ahead && version < known))
        return false;
    *ahead = is_reply;
    return true;
}

json_t *related_object(const struct related *related)
{
    json_t *object = json_parse(related->text, strlen(related->text), NULL);
    json_set_text(object, "kind", related->feed->relation->api_kind);
    return object;
}

static json_t *parse_text(const char *text)
{
    return text ? json_parse(text, strlen(text), NULL) : NULL;
}

struct view record_view(const struct record *record)
{
    const struct watched_type *feed = record->feed;
    json_t *companions = json_array();
    struct view view = {
        .object = parse_text(record->cached->text),
        .companions = companions,
        .answer = parse_text(record->cached->answer),
        .settings = &feed->catalog->settings,
        .cluster = feed->catalog->cluster,
        .now = loop_wall(kube_env(feed->catalog->kube)->loop),
        .enforcing = kube_env(feed->catalog->kube)->gate.enforcing,
    };
    for (size_t i = 0; i < COUNT_OF(feed->companions) && feed->companions[i]; i++) {
        view.companion_states[i] = feed->companions[i]->settled;
        const struct related *related;
        LL_FOREACH (record->by_name->related, related)
            if (related->feed == feed->companions[i])
                json_array_append_new(companions, related_object(related));
    }
    return view;
}

void view_clear(struct view *view)
{
    json_decref((json_t *)view->object);
    json_decref((json_t *)view->companions);
    json_decref((json_t *)view->answer);
}

static void overrule(struct workload *workload, enum workload_state state, const char *why)
{
    if (!why || !reading_outranks(state, workload->state))
        return;
    workload->state = state;
    text_replace(&workload->why, why);
}

static void consider_others(struct record *record)
{
    struct workload *workload = &record->workload;
    workload->state = workload->details->state;
    text_replace(&workload->why, workload->details->why);
    const struct related *related;
    LL_FOREACH (record->by_name->related, related) {
        AUTO_JSON *object = related_object(related);
        AUTO_FREE char *why = writers_claim(workload, related->feed->relation, object);
        overrule(workload, WORKLOAD_OTHER_WRITER, why);
    }
    const struct watched_type *scalers = record_feed_of(record, &hpa_relation);
    if (workload->kind->has_scale && scalers && scalers->settled == KUBE_WATCH_FORBIDDEN)
        overrule(workload, WORKLOAD_UNKNOWN,
                 "an HPA may own its size, and gputide may not list them; apply the role that "
                 "`gputide rbac` prints");
    gang_review(record->feed->catalog, workload);
}

static void report(struct record *record, bool visible)
{
    const struct catalog_listener *listener = &record->feed->catalog->listener;
    bool was_reported = record->reported;
    record->reported = visible;
    if (visible || was_reported)
        listener->changed(listener->context, &record->workload, !visible);
}

static void swap_text(char **a, char **b)
{
    char *held = *a;
    *a = *b;
    *b = held;
}

/* With a view, the job is read anew. */
static void publish(struct record *record, const struct view *view)
{
    struct workload *workload = &record->workload, old = {0};
    if (view) {
        old = *workload;
        workload_read(workload, record->feed->kind, view);
        /* Others keep these three pointers. */
        swap_text(&workload->uid, &old.uid);
        swap_text(&workload->namespace, &old.namespace);
        swap_text(&workload->name, &old.name);
        const char *gang = workload->details->gang_name;
        reshelve(record, &record->gang_name_index,
                 gang && !text_equal(gang, workload->name)
                     ? name_index_get(record->feed->catalog, workload->namespace, gang)
                     : NULL);
    }
    consider_others(record);
    report(record, !workload->details->hidden);
    workload_clear(&old);
    if (record->cached)
        clean_ups_consider(record);
}

void record_refresh(struct record *record)
{
    if (!record->cached) {
        publish(record, NULL);
        return;
    }
    struct view view = record_view(record);
    if (view.object)
        publish(record, &view);
    view_clear(&view);
}

struct record *record_find(const struct catalog *catalog, const char *uid)
{
    struct record *record = NULL;
    if (uid)
        HASH_FIND_STR(catalog->records, uid, record);
    return record;
}

static struct record *record_new(struct watched_type *feed, const json_t *object)
{
    struct record *record = NEW(struct record);
    struct workload *workload = &record->workload;
    record->feed = feed;
    workload->uid = xstrdup(json_text_at(object, "metadata.uid"));
    workload->namespace = xstrdup(json_text_at(object, "metadata.namespace"));
    workload->name = xstrdup(json_text_at(object, "metadata.name"));
    HASH_ADD_KEYPTR(hh, feed->catalog->records, workload->uid, strlen(workload->uid), record);
    reshelve(record, &record->by_name,
             name_index_get(feed->catalog, workload->namespace, workload->name));
    if (feed->kind->keeps_object)
        clean_ups_start(record);
    return record;
}

static bool is_identified(const json_t *object)
{
    return json_text_at(object, "metadata.uid") && json_text_at(object, "metadata.namespace") &&
           json_text_at(object, "metadata.name");
}

void record_take(struct watched_type *feed, const json_t *object, bool is_reply)
{
    if (!is_identified(object))
        return;
    struct record *record = record_find(feed->catalog, json_text_at(object, "metadata.uid"));
    if (!record && !is_reply)
        record = record_new(feed, object);
    /* A CRD that serves two versions shows each job twice. */
    if (!record || record->feed != feed ||
        !supersedes(object, is_reply, version_number(record->workload.resource_version),
                    &record->ahead))
        return;
    if (!record->cached) {
        publish(record, &(struct view){.object = object, .settings = &feed->catalog->settings});
        return;
    }
    free(record->cached->text);
    record->cached->text = json_to_text(object);
    struct view view = record_view(record);
    json_decref((json_t *)view.object);
    view.object = json_incref((json_t *)object);
    publish(record, &view);
    view_clear(&view);
}

void record_drop(struct record *record, bool reports)
{
    HASH_DEL(record->feed->catalog->records, record);
    if (reports)
        report(record, false);
    if (record->cached)
        clean_ups_stop(record);
    reshelve(record, &record->gang_name_index, NULL);
    reshelve(record, &record->by_name, NULL);
    workload_clear(&record->workload);
    free(record);
}

static void refresh_name_index(const struct name_index *by_name)
{
    /* Backwards, because a refresh may take the record off this name index. */
    for (size_t i = by_name->records.count; i > 0; i--)
        record_refresh(by_name->records.items[i - 1]);
}

void related_drop(struct related *related, bool reports)
{
    struct name_index *by_name = related->by_name;
    struct catalog *catalog = related->feed->catalog;
    bool has_records = by_name->records.count;
    HASH_DEL(related->feed->related, related);
    LL_DELETE(by_name->related, related);
    free(related->uid);
    free(related->name);
    free(related->text);
    free(related);
    if (!has_records)
        name_index_release(catalog, by_name);
    else if (reports)
        refresh_name_index(by_name);
}

void related_take(struct watched_type *feed, const json_t *object, bool is_reply)
{
    if (!is_identified(object))
        return;
    const char *uid = json_text_at(object, "metadata.uid");
    const char *namespace = json_text_at(object, "metadata.namespace");
    AUTO_FREE char *name = feed->relation->filed_under(object);
    struct related *related;
    HASH_FIND_STR(feed->related, uid, related);
    if (related && !supersedes(object, is_reply, related->version, &related->ahead))
        return;
    if (related && (!name || related->by_name != name_index_find(feed->catalog, namespace, name))) {
        related_drop(related, true);
        related = NULL;
    }
    if (!name)
        return;
    if (!related) {
        related = NEW(struct related);
        *related = (struct related){
            .feed = feed,
            .by_name = name_index_get(feed->catalog, namespace, name),
            .uid = xstrdup(uid),
            .name = xstrdup(json_text_at(object, "metadata.name")),
            .ahead = is_reply,
        };
        HASH_ADD_KEYPTR(hh, feed->related, related->uid, strlen(related->uid), related);
        LL_PREPEND(related->by_name->related, related);
    }
    related->version = version_number(json_text_at(object, "metadata.resourceVersion"));
    free(related->text);
    related->text = json_to_text(object);
    refresh_name_index(related->by_name);
}
