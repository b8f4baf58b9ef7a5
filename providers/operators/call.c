/* Sends a series of writes, and folds each reply into the store. */
#include "providers/operators/store.h"

struct catalog_call {
    struct catalog *catalog;
    char *uid;
    struct writes writes;
    size_t next;
    struct kube_call *request;
    struct timer timer;
    bool failed, rereading;
    struct error failure;
    char *refused_version;   /* that a JSON patch was made for, if it was found invalid */
    uint64_t refused_tests;  /* the same, for one that has tests in place of a version */
    int sizes[MOST_GROUPS];  /* that a resize asks for */
    struct writes postponed; /* its best-effort write, while a conflict is looked into */
    bool busy, cancelled;    /* listeners may cancel it while a reply is being folded in */
    catalog_done *done;
    void *context;
    struct catalog_call *prev_call, *next_call;
};

void catalog_cancel(struct catalog_call *call)
{
    if (!call)
        return;
    call->cancelled = true;
    if (call->busy)
        return;
    DL_DELETE2(call->catalog->calls, call, prev_call, next_call);
    kube_cancel(call->request);
    timer_stop(&call->timer);
    writes_clear(&call->writes);
    writes_clear(&call->postponed);
    free(call->refused_version);
    free(call->uid);
    free(call);
}

static void finish(struct catalog_call *call)
{
    struct error failure = call->failure;
    bool failed = call->failed;
    catalog_done *done = call->done;
    void *context = call->context;
    catalog_cancel(call);
    done(context, failed ? &failure : NULL);
}

static void fail(struct catalog_call *call, const struct error *error)
{
    if (!call->failed)
        call->failure = *error;
    call->failed = true;
}

static void add_rereading(struct writes *writes, const struct record *record)
{
    const struct cached_object *cached = record->cached;
    if (cached && cached->unsure)
        writes_get(writes, cached->unsure, cached->unsure_name);
    const struct related *related;
    LL_FOREACH (record->by_name->related, related)
        if (related->feed == record->feed->companions[0] ||
            related->feed == record->feed->companions[1])
            writes_get(writes, related->feed->relation, related->name);
    writes_get(writes, NULL, record->workload.name);
    if (record->feed->kind->writes_scale) {
        struct write *scale = writes_get(writes, NULL, record->workload.name);
        scale->subresource = "scale";
        scale->inquiry = xstrdup("");
    }
}

static void keep_answer(struct record *record, const struct write *write, const json_t *body,
                        const struct error *error)
{
    AUTO_JSON *answer = json_object();
    json_set_text(answer, "about", write->inquiry);
    json_set_time(answer, "at", loop_wall(kube_env(record->feed->catalog->kube)->loop));
    if (error) {
        json_set_text(answer, "refusal", error->text);
        json_set_int(answer, "class", error->class);
    } else if (write->subresource) {
        json_object_set(answer, "reply", (json_t *)body);
    } else if (write->kept) {
        json_object_set(answer, "reply", json_at(body, write->kept));
    }
    free(record->cached->answer);
    record->cached->answer = json_to_text(answer);
    record_refresh(record);
}

static void forget_companion(struct record *record, const struct write *write)
{
    struct related *related;
    LL_FOREACH (record->by_name->related, related) {
        if (related->feed->relation == write->companion && text_equal(related->name, write->name)) {
            related_drop(related, true);
            return;
        }
    }
}

static bool is_refusal(const struct error *error)
{
    return error->class == ERROR_INVALID || error->class == ERROR_DENIED ||
           error->class == ERROR_MISSING;
}

/* Returns the error that still stands afterwards, or NULL. */
static const struct error *fold(struct record *record, const struct write *write,
                                const json_t *body, const struct error *error, struct error *own)
{
    bool only_asks = write->trial || write->verb == KUBE_GET;
    if (write->inquiry && (!error || (only_asks && is_refusal(error)))) {
        keep_answer(record, write, body, error);
        return NULL;
    }
    if (write->companion) {
        bool missing = error && error->class == ERROR_MISSING;
        if (write->verb == KUBE_DELETE ? !error || missing : write->verb == KUBE_GET && missing) {
            forget_companion(record, write);
            return NULL;
        }
        struct watched_type *feed = record_feed_of(record, write->companion);
        if (!error && feed)
            related_take(feed, body, true);
        return error;
    }
    if (error)
        return error;
    if (!text_equal(json_text_at(body, "metadata.uid"), record->workload.uid)) {
        error_set(own, ERROR_MISSING, "it has been replaced by another job of the same name");
        return own;
    }
    record_take(record->feed, body, true);
    return NULL;
}

static void proceed(void *context);

static void on_reply(void *context, const json_t *body, const struct error *error)
{
    struct catalog_call *call = context;
    call->request = NULL;
    const struct write *write = &call->writes.list.items[call->next++];
    struct record *record = record_find(call->catalog, call->uid);
    struct error own;
    call->busy = true;
    if (record)
        error = fold(record, write, body, error, &own);
    call->busy = false;
    if (call->cancelled) {
        catalog_cancel(call);
        return;
    }
    if (record && !error && write->companion && write->companion == record->cached->unsure &&
        text_equal(write->name, record->cached->unsure_name))
        record->cached->unsure = NULL;

    if (write->prepares && !error && write[1].verb == KUBE_MERGE_PATCH)
        json_set_text(json_at(write[1].body, "metadata"), "resourceVersion",
                      json_text_at(body, "metadata.resourceVersion"));

    if (error && !write->best_effort && !(write->prepares && is_refusal(error))) {
        /* A JSON patch that no longer fits its object is refused before the version is looked at.
         */
        if (write->verb == KUBE_JSON_PATCH && error->class == ERROR_INVALID) {
            text_replace(&call->refused_version,
                         json_text_at(json_array_get(write->body, 0), "value"));
            call->refused_tests = write->tested;
        }
        bool rereads =
            record && !call->rereading && (error->class == ERROR_CONFLICT || call->refused_version);
        fail(call, error);
        struct write *last = &call->writes.list.items[call->writes.list.count - 1];
        if (rereads && last->best_effort) {
            VEC_PUSH(&call->postponed.list, *last);
            call->writes.list.count--;
        }
        writes_clear(&call->writes);
        call->next = 0;
        call->rereading = rereads;
        if (rereads)
            add_rereading(&call->writes, record);
    }
    proceed(call);
}

static bool is_present_version(const struct record *record, const char *version)
{
    int64_t number = 0;
    text_to_int(version, &number);
    const struct related *related;
    LL_FOREACH (record->by_name->related, related)
        if (related->version == number)
            return true;
    return text_equal(record->workload.resource_version, version);
}

static bool passes_tests(const struct record *record, const char *uid, uint64_t tested)
{
    const struct related *related;
    LL_FOREACH (record->by_name->related, related) {
        AUTO_JSON *object = text_equal(related->uid, uid) ? related_object(related) : NULL;
        if (object)
            return tested == (uint64_t)json_int_at(object, "metadata.generation", 0);
    }
    return tested == writes_tested_digest(&record->workload);
}

/* A write that is sent again over a new connection conflicts with itself, and has succeeded. */
static void resume_if_landed(struct catalog_call *call, const struct workload *workload)
{
    bool landed = workload->groups.count;
    for (size_t i = 0; i < workload->groups.count; i++)
        landed &= workload->groups.items[i].size == call->sizes[i];
    if (!landed)
        return;
    writes_clear(&call->writes);
    call->writes = call->postponed;
    call->postponed = (struct writes){0};
    call->next = 0;
    call->failed = false;
}

static void proceed(void *context)
{
    struct catalog_call *call = context;
    struct record *record = record_find(call->catalog, call->uid);
    if (record && call->postponed.list.count && call->next == call->writes.list.count)
        resume_if_landed(call, &record->workload);
    bool all_sent = call->next == call->writes.list.count;
    if (!record && !all_sent)
        fail(call, &(struct error){.class = ERROR_MISSING, .text = "the job is gone"});
    if (record && all_sent && call->refused_version &&
        (call->refused_tests ? !passes_tests(record, call->refused_version, call->refused_tests)
                             : !is_present_version(record, call->refused_version)))
        call->failure.class = ERROR_CONFLICT;
    if (!record || all_sent) {
        finish(call);
        return;
    }
    const struct write *write = &call->writes.list.items[call->next];
    if (write->verb == KUBE_CREATE) {
        record->cached->unsure = write->companion;
        text_replace(&record->cached->unsure_name, write->name);
    }
    struct kube_request request = {
        .verb = write->verb,
        .resource = write->companion ? &write->companion->resource : &record->feed->kind->resource,
        .namespace = record->workload.namespace,
        .name = write->verb == KUBE_CREATE ? NULL : write->name,
        .subresource = write->subresource,
        .body = write->body,
        .trial = write->trial,
        .urgent = call->writes.urgent,
        .background = !call->writes.urgent &&
                      (call->writes.annotates || write->trial || write->verb == KUBE_DELETE),
        .done = on_reply,
        .context = call,
    };
    call->request = kube_send(call->catalog->kube, &request);
}

struct catalog_call *call_start(struct record *record, struct writes *writes, catalog_done *done,
                                void *context)
{
    struct catalog *catalog = record->feed->catalog;
    struct catalog_call *call = NEW(struct catalog_call);
    *call = (struct catalog_call){
        .catalog = catalog,
        .uid = xstrdup(record->workload.uid),
        .writes = *writes,
        .done = done,
        .context = context,
    };
    *writes = (struct writes){0};
    DL_APPEND2(catalog->calls, call, prev_call, next_call);
    timer_init(&call->timer, kube_env(catalog->kube)->loop, proceed, call);
    if (call->writes.list.count)
        proceed(call);
    else
        timer_start(&call->timer, 0);
    return call;
}

/* A job that Kueue has stopped may be made smaller, so that its queue admits it again. */
static bool shrinks_while_queued(const struct workload *workload, const struct resize *resize)
{
    bool allowed = workload->state == WORKLOAD_SUSPENDED && workload->details->elastic_under_kueue;
    for (size_t i = 0; i < workload->groups.count; i++)
        allowed &= resize->sizes[i] <= workload->groups.items[i].size;
    return allowed;
}

/* The last line of defence: whatever the policy thinks, these writes would harm the job. */
static bool check_resize(const struct workload *workload, const struct resize *resize,
                         struct error *error)
{
    if (workload->state != WORKLOAD_READY && !shrinks_while_queued(workload, resize) &&
        !(resize->restores && workload_can_only_be_restored(workload)))
        return error_set(error, ERROR_CONFLICT, "%s", workload->why);
    if (json_object_size(resize->node_selector) && !workload->can_steer)
        return error_set(error, ERROR_INVALID, "the node selector of this %s cannot be changed",
                         workload->kind_name);
    if (resize->suspension != SUSPENSION_KEEP && !workload->can_suspend)
        return error_set(error, ERROR_INVALID, "this %s cannot be suspended", workload->kind_name);
    for (size_t i = 0; i < workload->groups.count && resize->suspension != SUSPENSION_BEGIN; i++) {
        const struct worker_group *group = &workload->groups.items[i];
        int size = resize->sizes[i];
        /* In a suspended job that is 0, and the group comes back as it was. */
        if (size == group->size || resize->restores)
            continue;
        /* A job that is outside its bounds may be moved towards them. */
        bool too_small = size < group->min && (size < group->size || workload->parked);
        bool too_large = size > group->max && size > group->size;
        if (too_small || too_large || size % group->step)
            return error_set(error, ERROR_INVALID,
                             "%s cannot have %d workers: it takes from %d to %d, in steps of %d",
                             group->name, size, group->min, group->max, group->step);
    }
    return true;
}

/* A suspended job keeps the size that it had, and reads as 0. */
static struct resize with_suspension(const struct workload *workload, const struct resize *resize)
{
    struct resize full = *resize;
    int total = 0;
    for (size_t i = 0; i < workload->groups.count; i++)
        total += resize->sizes[i];
    if (workload->parked && resize->suspension == SUSPENSION_KEEP)
        full.suspension = total ? SUSPENSION_END : SUSPENSION_BEGIN;
    return full;
}

static bool is_being_annotated(const struct catalog *catalog, const struct workload *workload)
{
    for (const struct catalog_call *call = catalog->calls; call; call = call->next_call)
        if (call->writes.annotates && text_equal(call->uid, workload->uid))
            return true;
    return false;
}

struct catalog_call *catalog_annotate(struct catalog *catalog, const char *uid, const char *key,
                                      const char *value, catalog_done *done, void *context)
{
    struct record *record = record_find(catalog, uid);
    if (!record)
        return NULL;
    AUTO_JSON *annotations = json_pack("{ss?}", key, value);
    struct writes writes = {.annotates = true};
    writes_annotate_after(&writes, &record->workload, &(struct resize){.annotations = annotations});
    writes.list.items->best_effort = false;
    return call_start(record, &writes, done, context);
}

struct catalog_call *catalog_resize(struct catalog *catalog, const struct workload *workload,
                                    const struct resize *resize, catalog_done *done, void *context)
{
    struct record *record = record_of(workload);
    struct resize full = with_suspension(workload, resize);
    full.contended |= is_being_annotated(catalog, workload);
    struct view view = record->cached ? record_view(record) : (struct view){0};
    struct writes writes = {0};
    struct error error;
    bool planned = check_resize(workload, &full, &error) &&
                   workload->kind->write(workload, &view, &full, &writes, &error);
    view_clear(&view);
    if (!planned)
        writes_clear(&writes);
    writes.urgent = resize->urgent;
    struct catalog_call *call = call_start(record, &writes, done, context);
    memcpy(call->sizes, resize->sizes, sizeof call->sizes);
    if (!planned)
        fail(call, &error);
    return call;
}

static char *patch_command(const struct workload *workload, const struct write *write)
{
    const struct kube_resource *resource = &workload->kind->resource;
    bool is_merge = write->verb == KUBE_MERGE_PATCH;
    /* The precondition goes. */
    if (is_merge)
        json_object_del(json_at(write->body, "metadata"), "resourceVersion");
    else
        json_array_remove(write->body, 0);
    AUTO_FREE char *patch = json_to_text(write->body);
    struct buf command = BUF(64 * KIB);
    buf_printf(&command, "kubectl -n %s patch %s.%s %s%s --type %s -p '", workload->namespace,
               resource->plural, resource->group, workload->name,
               write->subresource ? " --subresource scale" : "", is_merge ? "merge" : "json");
    for (const char *at = patch; *at; at++)
        *at == '\'' ? buf_add_text(&command, "\\u0027") : buf_add(&command, at, 1);
    buf_add_text(&command, "'");
    return buf_take(&command);
}

char *catalog_start_command(const struct workload *workload, bool suspended, json_t *annotations)
{
    struct record *record = record_of(workload);
    struct worker_group groups[MOST_GROUPS];
    struct details details = *workload->details;
    struct workload stopped = *workload;
    struct resize resize = {.annotations = annotations,
                            .suspension = suspended ? SUSPENSION_END : SUSPENSION_KEEP};
    details.has_annotations = true;
    stopped.details = &details;
    stopped.groups.items = groups;
    for (size_t i = 0; i < workload->groups.count; i++) {
        groups[i] = workload->groups.items[i];
        resize.sizes[i] = groups[i].size;
        groups[i].size = 0;
    }
    struct view view = record->cached ? record_view(record) : (struct view){0};
    CLEANUP(writes_clear) struct writes writes = {0};
    bool planned = workload->kind->write(&stopped, &view, &resize, &writes, &(struct error){0});
    view_clear(&view);
    const struct write *first = writes.list.items;
    bool is_whole =
        planned && first && !first->companion && (writes.list.count == 1 || first[1].best_effort);
    return is_whole ? patch_command(workload, first) : NULL;
}

struct catalog_call *catalog_reread(struct catalog *catalog, const struct workload *workload,
                                    catalog_done *done, void *context)
{
    (void)catalog;
    struct writes writes = {.urgent = true};
    add_rereading(&writes, record_of(workload));
    struct catalog_call *call = call_start(record_of(workload), &writes, done, context);
    call->rereading = true;
    return call;
}
