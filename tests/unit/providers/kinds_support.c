#include "tests/unit/providers/kinds_support.h"

#include "base/buf.h"
#include "base/hash.h"
#include "conf/reader.h"
#include "providers/kube/transport.h"

struct listener {
    char *resource;
    kube_event *event;
    void *context;
    struct timer listed;
    struct listener *next;
};

struct bench {
    struct loop *loop;
    struct env env;
    struct kube *kube;
    struct cluster *cluster;
    struct catalog *catalog;
    const char *absent;
    struct listener *listeners;
    json_t *objects; /* by "resource/name" */
    int version;
    struct buf requests, shown;
    bool refuses, failed;
    struct error refusal, outcome;
};

static char *name_of(const struct kube_resource *resource)
{
    return xasprintf("%s%s%s", resource->plural, *resource->group ? "." : "", resource->group);
}

static void end_list(void *context)
{
    struct listener *listener = context;
    listener->event(listener->context, NULL, false);
}

static void *subscribe(void *server, const struct kube_resource *resource, kube_event *event,
                       void (*lost)(void *context, const struct error *error), void *context)
{
    (void)lost;
    struct bench *bench = server;
    /* MPIJob has two versions, and a cluster serves one. */
    if (strstr(bench->absent, resource->plural) ||
        (text_equal(resource->plural, "mpijobs") && text_equal(resource->version, "v1")))
        return NULL;
    struct listener *listener = NEW(struct listener);
    *listener =
        (struct listener){.resource = name_of(resource), .event = event, .context = context};
    timer_init(&listener->listed, bench->loop, end_list, listener);
    timer_start(&listener->listed, 0);
    LL_APPEND(bench->listeners, listener);
    return listener;
}

static void unsubscribe(void *server, void *subscription)
{
    struct bench *bench = server;
    struct listener *listener = subscription;
    LL_DELETE(bench->listeners, listener);
    timer_stop(&listener->listed);
    free(listener->resource);
    free(listener);
}

static void store(struct bench *bench, const char *resource, json_t *object)
{
    json_t *metadata = json_child_object(object, "metadata");
    const char *name = json_text_at(metadata, "name");
    AUTO_JSON *defaults = json_pack("{sssssoss}", "name", "bert", "namespace", "ml", "uid",
                                    json_sprintf("%s-uid", name ? name : "bert"),
                                    "creationTimestamp", "2026-01-01T00:00:00Z");
    json_object_update_missing(metadata, defaults);
    json_object_set_new(metadata, "resourceVersion", json_sprintf("%d", ++bench->version));
    AUTO_FREE char *key = xasprintf("%s/%s", resource, json_text_at(metadata, "name"));
    json_object_set_new(bench->objects, key, object);
}

/* Merge patches and creations take effect in the reply, and no watch hears of them. */
static json_t *answer(void *server, const struct kube_request *request, struct error *error)
{
    static const char *const verbs[] = {"GET", "POST", "PUT", "MERGE", "PATCH", "DELETE"};
    struct bench *bench = server;
    AUTO_FREE char *body = request->body ? json_to_text(request->body) : xstrdup("");
    for (char *quote = body; (quote = strchr(quote, '"'));)
        *quote = '\'';
    buf_printf(&bench->requests, "%s%s %s/%s%s%s %s\n", request->trial ? "TRY " : "",
               verbs[request->verb], request->resource->plural, request->name ? request->name : "",
               request->subresource ? "/" : "", request->subresource ? request->subresource : "",
               body);
    if (bench->refuses) {
        bench->refuses = false;
        *error = bench->refusal;
        return NULL;
    }
    AUTO_FREE char *resource = name_of(request->resource);
    AUTO_FREE char *key = xasprintf("%s/%s", resource, request->name ? request->name : "");
    json_t *object = json_deep_copy(
        request->verb == KUBE_CREATE ? request->body : json_object_get(bench->objects, key));
    if (!object) {
        error_set(error, ERROR_MISSING, "there is no %s", key);
        return NULL;
    }
    if (request->verb == KUBE_CREATE)
        json_set_text(json_child_object(object, "metadata"), "creationTimestamp",
                      time_format(loop_wall(bench->loop)).text);
    if (request->verb == KUBE_MERGE_PATCH)
        json_object_update_recursive(object, (json_t *)request->body);
    if (request->verb == KUBE_MERGE_PATCH || request->verb == KUBE_CREATE)
        store(bench, resource, json_incref(object));
    return object;
}

static void on_changed(void *context, const struct workload *workload, bool gone)
{
    (void)context, (void)gone;
    CHECK(workload->state == WORKLOAD_READY ? workload->groups.count > 0 : workload->why != NULL);
}

static bool selects(void *context, const struct workload *workload)
{
    (void)context;
    return !labels_get(workload->labels, "unselected");
}

struct bench *bench_new(const char *config, const char *absent)
{
    struct bench *bench = NEW(struct bench);
    msec start;
    time_parse("2026-01-02T00:00:00Z", &start);
    bench->loop = loop_new_simulated(start, 1);
    bench->absent = absent ? absent : "";
    bench->objects = json_object();
    bench->requests = bench->shown = BUF(MIB);
    env_init(&bench->env, bench->loop);
    bench->env.gate.enforcing = true;
    bench->kube = kube_open_transport(
        &bench->env, &(struct kube_transport){bench, answer, subscribe, unsubscribe});
    bench->cluster = cluster_new(bench->kube);

    struct faults faults = {0};
    const struct section *const sections[] = {&catalog_section, NULL};
    struct conf *conf = config ? conf_read_text("test.conf", config, sections, &faults) : NULL;
    CHECK_STR(faults.lines.count ? faults.lines.items[0] : "", "");
    bench->catalog =
        catalog_new(bench->kube, bench->cluster, conf ? conf_values(conf, &catalog_section) : NULL,
                    NULL, &(struct catalog_listener){.changed = on_changed, .selects = selects});
    if (conf)
        conf_free(conf);
    text_list_clear(&faults.lines);
    bench_run(bench, SECOND);
    CHECK(catalog_is_listed(bench->catalog));
    return bench;
}

void bench_free(struct bench **variable)
{
    struct bench *bench = *variable;
    catalog_free(bench->catalog);
    cluster_free(bench->cluster);
    kube_close(bench->kube);
    env_clear(&bench->env);
    loop_free(bench->loop);
    json_decref(bench->objects);
    buf_clear(&bench->requests);
    buf_clear(&bench->shown);
    free(bench);
}

struct catalog *bench_catalog(const struct bench *bench)
{
    return bench->catalog;
}

void bench_run(struct bench *bench, msec span)
{
    run_loop_for(bench->loop, span);
}

void bench_set_enforcing(struct bench *bench, bool enforcing)
{
    bench->env.gate.enforcing = enforcing;
}

static void tell(struct bench *bench, const char *resource, const json_t *object, bool deleted)
{
    struct listener *listener;
    LL_FOREACH (bench->listeners, listener)
        if (text_equal(listener->resource, resource))
            listener->event(listener->context, object, deleted);
    bench_run(bench, 1);
}

void bench_put(struct bench *bench, const char *resource, json_t *object)
{
    AUTO_JSON *held = json_incref(object);
    store(bench, resource, object);
    tell(bench, resource, held, false);
}

void bench_remove(struct bench *bench, const char *resource, const char *name)
{
    AUTO_FREE char *key = xasprintf("%s/%s", resource, name);
    AUTO_JSON *object = json_incref(json_object_get(bench->objects, key));
    json_object_del(bench->objects, key);
    tell(bench, resource, object, true);
}

void bench_lose(struct bench *bench, const char *resource, const char *name)
{
    AUTO_FREE char *key = xasprintf("%s/%s", resource, name);
    json_object_del(bench->objects, key);
}

const struct kube_pod *bench_pod(struct bench *bench, const char *name, const char *phase,
                                 const char *metadata)
{
    PUT(bench, "pods", "{'metadata':{'name':'%s',%s},'spec':{%s},'status':{'phase':'%s'}}", name,
        metadata, text_equal(phase, "Pending") ? "" : "'nodeName':'node'", phase);
    return cluster_pod(bench->cluster, "ml", name);
}

const struct workload *bench_job(const struct bench *bench, const char *name)
{
    const struct workload *workload = NULL;
    while ((workload = catalog_next(bench->catalog, workload)) && !text_equal(workload->name, name))
        continue;
    return workload;
}

struct gang_limits bench_gang(const struct bench *bench)
{
    struct pod_set set = {0};
    for (const struct kube_pod *pod = NULL; (pod = cluster_next_pod(bench->cluster, pod));)
        VEC_PUSH(&set.pods, pod);
    struct gang_limits limits =
        catalog_gang(bench->catalog, bench_job(bench, "bert"), set.pods.items, set.pods.count);
    VEC_CLEAR(&set.pods);
    return limits;
}

static void on_resized(void *context, const struct error *error)
{
    struct bench *bench = context;
    bench->failed = error;
    if (error)
        bench->outcome = *error;
}

const char *bench_resize(struct bench *bench, struct resize resize)
{
    bench->failed = true;
    error_set(&bench->outcome, ERROR_TEMPORARY, "the call never ended");
    catalog_resize(bench->catalog, bench_job(bench, "bert"), &resize, on_resized, bench);
    bench_run(bench, 10);
    return bench->failed ? bench->outcome.text : NULL;
}

const char *bench_reread(struct bench *bench)
{
    on_resized(bench, &(struct error){.class = ERROR_TEMPORARY, .text = "the call never ended"});
    catalog_reread(bench->catalog, bench_job(bench, "bert"), on_resized, bench);
    bench_run(bench, 10);
    return bench->failed ? bench->outcome.text : NULL;
}

enum error_class bench_error_class(const struct bench *bench)
{
    return bench->outcome.class;
}

void bench_touch(struct bench *bench, const char *resource)
{
    AUTO_FREE char *key = xasprintf("%s/bert", resource);
    store(bench, resource, json_deep_copy(json_object_get(bench->objects, key)));
}

const char *bench_requests(struct bench *bench)
{
    buf_clear(&bench->shown);
    bench->shown = bench->requests;
    bench->requests = BUF(MIB);
    return buf_text(&bench->shown);
}

void bench_refuse(struct bench *bench, enum error_class class)
{
    bench_refuse_with(bench, class, "refused on purpose");
}

void bench_refuse_with(struct bench *bench, enum error_class class, const char *text)
{
    bench->refuses = true;
    error_set(&bench->refusal, class, "%s", text);
}

void check_readings(const struct reading *rows, size_t count)
{
    AUTO_BENCH *bench = bench_new(NULL, NULL);
    for (const struct reading *row = rows; row < rows + count; row++) {
        PUT(bench, row->resource, "%s", row->object);
        const struct workload *job = bench_job(bench, "bert");
        REQUIRE(job);
        const char *said = job->why ? job->why : job->warnings.count ? job->warnings.items[0] : "";
        bool right = job->state == row->state && (row->said ? !!strstr(said, row->said) : !*said);
        if (right && job->state == WORKLOAD_READY) {
            const struct worker_group *group = &job->groups.items[0];
            right = group->size == row->size && group->min == row->min && group->max == row->max;
        }
        AUTO_FREE char *story =
            xasprintf("%s: state %d, from %d to %d, \"%s\"", row->object, job->state,
                      job->groups.count ? job->groups.items[0].min : 0,
                      job->groups.count ? job->groups.items[0].max : 0, said);
        test_check(right, story, __FILE__, __LINE__);
        bench_remove(bench, row->resource, "bert");
        CHECK(!bench_job(bench, "bert"));
    }
}
