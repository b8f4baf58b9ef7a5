/* Single calls: their order, their deadline and the write gate. */
#include "base/hash.h"
#include "providers/kube/client.h"

#include <string.h>

enum {
    MOST_THROTTLED_TRIES = 3
};

static const size_t lane_widths[LANE_COUNT] = {[LANE_LEASE] = 2,
                                               [LANE_URGENT] = 16,
                                               [LANE_NORMAL] = 16,
                                               [LANE_TEXT] = KUBE_TEXTS_AT_ONCE,
                                               [LANE_BACKGROUND] = 2};

static const struct {
    const char *method, *content_type;
} verbs[] = {
    [KUBE_GET] = {"GET", NULL},
    [KUBE_CREATE] = {"POST", "application/json"},
    [KUBE_REPLACE] = {"PUT", "application/json"},
    [KUBE_MERGE_PATCH] = {"PATCH", "application/merge-patch+json"},
    [KUBE_JSON_PATCH] = {"PATCH", "application/json-patch+json"},
    [KUBE_DELETE] = {"DELETE", "application/json"},
};

struct kube_call {
    struct kube *kube;
    struct kube_request request;
    struct kube_resource resource;
    struct text_list strings;
    json_t *body;
    enum lane lane;
    msec sendable; /* on the steady clock */
    struct exchange *exchange;
    struct timer deadline, resend;
    int throttled_tries;
    bool sent, finishing;
    struct kube_call *prev, *next;
};

static void drop(struct kube_call *call)
{
    struct kube *kube = call->kube;
    if (call->sent) {
        DL_DELETE(kube->lanes[call->lane].sent, call);
        kube->lanes[call->lane].sent_count--;
    } else {
        DL_DELETE(kube->lanes[call->lane].waiting, call);
    }
    for (enum lane lane = 0; lane < LANE_COUNT; lane++)
        if (kube->lanes[lane].waiting)
            timer_start_by(&kube->dispatch, 0);
    exchange_cancel(call->exchange);
    timer_stop(&call->deadline);
    timer_stop(&call->resend);
    text_list_clear(&call->strings);
    json_decref(call->body);
    free(call);
}

void kube_cancel(struct kube_call *call)
{
    if (call && !call->finishing)
        drop(call);
}

static void finish(struct kube_call *call, const json_t *body, const struct error *error)
{
    call->finishing = true;
    if (call->request.done)
        call->request.done(call->request.context, body, error);
    drop(call);
}

static void on_deadline(void *context)
{
    struct kube_call *call = context;
    struct error error;
    /* A log that does not come is the kubelet's doing. */
    if (call->exchange && call->lane != LANE_TEXT)
        server_doubt_connections(call->kube->server);
    error_set(&error, ERROR_TEMPORARY,
              call->sent ? "the API server did not answer within %s"
                         : "not sent within %s, because earlier calls were still under way",
              duration_format(call->request.timeout).text);
    finish(call, NULL, &error);
}

static bool is_segment(const char *text)
{
    return !text || (*text && !text_equal(text, ".") && !text_equal(text, ".."));
}

static bool may_send(void *context, struct error *error)
{
    const struct kube_call *call = context;
    const struct kube_request *request = &call->request;
    /* Without its name, a call would reach the whole collection. */
    bool needs_name = request->verb != KUBE_GET && request->verb != KUBE_CREATE;
    if (!request->path && (!is_segment(request->name) || (needs_name && !request->name) ||
                           (!call->resource.cluster_wide && !is_segment(request->namespace))))
        return error_set(error, ERROR_INVALID, "the object's name or namespace is not valid");
    if (request->verb == KUBE_GET || request->trial)
        return true;
    const struct gate *gate = &call->kube->env->gate;
    return request->is_lease ? gate_allows_lease(gate, error) : gate_allows(gate, error);
}

/* A 429 was not carried out, so it is safe to repeat. On an eviction it is the answer, though. */
static bool will_resend(struct kube_call *call, const struct error *error)
{
    if (error->class != ERROR_THROTTLED || !error->retry_after ||
        text_equal(call->request.subresource, "eviction") ||
        ++call->throttled_tries > MOST_THROTTLED_TRIES ||
        loop_steady(call->kube->env->loop) + error->retry_after >= call->deadline.due)
        return false;
    timer_start(&call->resend, error->retry_after);
    return true;
}

static void on_reply(void *context, const struct http_reply *reply, const struct error *error)
{
    struct kube_call *call = context;
    struct error garbled;
    call->exchange = NULL;
    if (error && will_resend(call, error))
        return;
    AUTO_JSON *body = call->request.text_limit && !error
                          ? json_stringn_nocheck(reply->body, reply->size)
                          : json_parse(reply->body, reply->size, &garbled);
    if (!error && !body) {
        garbled.class = ERROR_TEMPORARY;
        error_prefix(&garbled, "the API server's reply");
        error = &garbled;
    }
    finish(call, body, error);
}

static void write_path(struct buf *path, const struct kube_request *request)
{
    if (request->path) {
        buf_add_text(path, request->path);
    } else {
        server_add_path(path, request->resource, request->namespace);
        if (request->name) {
            buf_add_text(path, "/");
            buf_add_url_encoded(path, request->name);
        }
        if (request->subresource)
            buf_printf(path, "/%s", request->subresource);
    }
    if (request->query)
        buf_printf(path, "?%s", request->query);
    if (request->verb == KUBE_GET)
        return;
    if (!strchr(buf_text(path), '?'))
        buf_add_text(path, "?");
    if (request->verb != KUBE_DELETE)
        buf_add_parameter(path, "fieldManager", "gputide");
    if (request->trial)
        buf_add_parameter(path, "dryRun", "All");
}

static void send_to_server(void *context)
{
    struct kube_call *call = context;
    const struct kube_request *request = &call->request;
    AUTO_BUF path = BUF(SIZE_MAX);
    write_path(&path, request);
    /* The server ignores the query of a deletion that has a body. */
    if (request->trial && request->verb == KUBE_DELETE && call->body)
        json_object_set_new(call->body, "dryRun", json_pack("[s]", "All"));
    AUTO_FREE char *body = call->body ? json_to_text(call->body) : NULL;
    call->exchange = exchange_start(
        call->kube->server,
        &(struct exchange_request){.method = verbs[request->verb].method,
                                   .path = buf_text(&path),
                                   .content_type = body ? verbs[request->verb].content_type : NULL,
                                   .body = body,
                                   .reply_limit = request->text_limit,
                                   .may_send = may_send,
                                   .done = on_reply,
                                   .context = call});
}

static void send_to_transport(struct kube_call *call)
{
    const struct kube_transport *transport = &call->kube->transport;
    struct error error = {0};
    AUTO_JSON *body = may_send(call, &error)
                          ? transport->answer(transport->server, &call->request, &error)
                          : NULL;
    finish(call, body, body ? NULL : &error);
}

static struct kube_call *next_to_send(const struct kube *kube)
{
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        if (kube->lanes[lane].waiting && kube->lanes[lane].sent_count < lane_widths[lane])
            return kube->lanes[lane].waiting;
        if (lane != LANE_LEASE && kube->lanes[lane].waiting)
            break;
    }
    return NULL;
}

static void dispatch(void *context)
{
    struct kube *kube = context;
    for (struct kube_call *call; (call = next_to_send(kube));) {
        msec early = call->sendable - loop_steady(kube->env->loop);
        if (early > 0) {
            timer_start_by(&kube->dispatch, early);
            return;
        }
        DL_DELETE(kube->lanes[call->lane].waiting, call);
        DL_APPEND(kube->lanes[call->lane].sent, call);
        kube->lanes[call->lane].sent_count++;
        call->sent = true;
        if (!kube->server) {
            /* One a turn, so that the events of a write can come before the next write. */
            send_to_transport(call);
            return;
        }
        send_to_server(call);
    }
}

struct kube_call *kube_send(struct kube *kube, const struct kube_request *request)
{
    struct kube_call *call = NEW(struct kube_call);
    struct kube_request *own = &call->request;
    call->kube = kube;
    *own = *request;
    own->body = call->body = json_deep_copy(request->body);
    own->timeout = request->timeout ? request->timeout : 15 * SECOND;
    const char **texts[] = {&own->namespace, &own->name, &own->subresource, &own->path,
                            &own->query};
    kube_keep_texts(&call->strings, texts, COUNT_OF(texts));
    if (request->resource) {
        call->resource = kube_keep_resource(&call->strings, request->resource);
        own->resource = &call->resource;
    }
    call->lane = own->is_lease     ? LANE_LEASE
                 : own->text_limit ? LANE_TEXT
                 : own->background ? LANE_BACKGROUND
                 : own->urgent     ? LANE_URGENT
                                   : LANE_NORMAL;
    call->sendable = loop_steady(kube->env->loop) + own->delay;
    DL_APPEND(kube->lanes[call->lane].waiting, call);
    timer_init(&call->resend, kube->env->loop, send_to_server, call);
    timer_init(&call->deadline, kube->env->loop, on_deadline, call);
    timer_start(&call->deadline, own->timeout);
    timer_start_by(&kube->dispatch, 0);
    return call;
}

void kube_calls_open(struct kube *kube)
{
    timer_init(&kube->dispatch, kube->env->loop, dispatch, kube);
}

void kube_calls_close(struct kube *kube)
{
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        struct kube_call *call, *next;
        DL_FOREACH_SAFE (kube->lanes[lane].waiting, call, next)
            drop(call);
        DL_FOREACH_SAFE (kube->lanes[lane].sent, call, next)
            drop(call);
    }
    timer_stop(&kube->dispatch);
}
