#include "providers/ray/gcs.h"

#include <string.h>

#define LIST_NODES "ray.rpc.NodeInfoGcsService/GetAllNodeInfo"
#define DRAIN_NODE "ray.rpc.autoscaler.AutoscalerStateService/DrainNode"
#define NOT_THE_GCS "the reply is not Ray's; `gcs` must be the head's GCS port, usually 6379"

/* The fields of Ray's messages, and their values. */
enum {
    LIST_STATE = 3,
    LISTED_NODE = 2,
    NODE_ID = 1,
    NODE_STATE = 7,
    NODE_HOST_NAME = 8,
    NODE_INSTANCE_ID = 13,
    NODE_IS_HEAD = 25,
    STATE_ALIVE = 0,

    DRAIN_ID = 1,
    DRAIN_REASON = 2,
    DRAIN_MESSAGE = 3,
    DRAIN_DEADLINE = 4,
    DRAIN_ACCEPTED = 1,
    FOR_PREEMPTION = 2, /* for the only other reason, a busy node refuses */
};

enum {
    FRAME_HEADER_SIZE = 5
};

struct ray_drain {
    struct env *env;
    char *url, *token, *why;
    struct text_list names;
    wall_time deadline;
    msec ends; /* on the steady clock */
    ray_node_ids left;
    struct http_call *call;
    void (*done)(void *context, const struct error *error);
    void *context;
};

void ray_drain_cancel(struct ray_drain *drain)
{
    http_cancel(drain->call);
    free(drain->url);
    free(drain->token);
    free(drain->why);
    text_list_clear(&drain->names);
    VEC_CLEAR(&drain->left);
    free(drain);
}

static void finish(struct ray_drain *drain, const struct error *error)
{
    __typeof__(drain->done) done = drain->done;
    void *context = drain->context;
    ray_drain_cancel(drain);
    done(context, error);
}

static void call(struct ray_drain *drain, const char *method, const struct buf *message,
                 http_done *done)
{
    AUTO_BUF frame = BUF(4 * KIB);
    buf_add(&frame, (unsigned char[]){0, 0, 0, message->size >> 8 & 0xff, message->size & 0xff},
            FRAME_HEADER_SIZE);
    buf_add(&frame, message->data, message->size);
    CLEANUP(text_list_clear) struct text_list headers = {0};
    http_header(&headers, "Content-Type: application/grpc");
    http_header(&headers, "TE: trailers");
    if (drain->token)
        http_header(&headers, "Authorization: Bearer %s", drain->token);
    AUTO_FREE char *url =
        xasprintf("%s%s%s", drain->url, text_ends(drain->url, "/") ? "" : "/", method);
    msec left = drain->ends - loop_steady(drain->env->loop);
    drain->call = http_send(drain->env->http, &(struct http_request){
                                                  .url = url,
                                                  .headers = &headers,
                                                  .body = frame.data,
                                                  .body_size = frame.size,
                                                  .http2 = true,
                                                  .proxy = "",
                                                  .timeout = time_latest(left, 1),
                                                  .reply_limit = 16 * MIB,
                                                  .done = done,
                                                  .context = drain,
                                              });
}

/* A refusal comes with status 200, no message, and its code in a header. */
static bool unframe(const struct http_reply *reply, const struct error *error,
                    struct protobuf *message, struct error *failure)
{
    if (error) {
        *failure = *error;
        return false;
    }
    const char *code = http_reply_header(reply, "grpc-status");
    if (text_equal(code, "16"))
        return error_set(failure, ERROR_DENIED, "the head wants a token, or another one");
    if (code && !text_equal(code, "0"))
        return error_set(failure, ERROR_INVALID, "the head answers with gRPC status %.10s", code);
    if (reply->size < FRAME_HEADER_SIZE || reply->body[0])
        return error_set(failure, ERROR_INVALID, NOT_THE_GCS);
    *message = (struct protobuf){reply->body + FRAME_HEADER_SIZE, reply->size - FRAME_HEADER_SIZE};
    return true;
}

static bool is_named(struct protobuf text, bool in_hex, const struct text_list *names)
{
    AUTO_BUF name = BUF(KIB);
    for (size_t i = 0; i < text.size && !name.overflowed; i++)
        buf_printf(&name, in_hex ? "%02x" : "%c", (unsigned char)text.data[i]);
    return text_list_has(names, buf_text(&name));
}

bool ray_find_nodes(struct protobuf reply, const struct text_list *names, ray_node_ids *found)
{
    for (struct protobuf_field listed, field; protobuf_next(&reply, &listed);) {
        struct ray_node_id id;
        bool has_id = false, named = false, spared = false;
        while (listed.number == LISTED_NODE && protobuf_next(&listed.bytes, &field)) {
            if (field.number == NODE_ID && field.bytes.size == sizeof id.bytes) {
                memcpy(id.bytes, field.bytes.data, sizeof id.bytes);
                has_id = true;
            }
            if (field.number == NODE_ID || field.number == NODE_HOST_NAME ||
                field.number == NODE_INSTANCE_ID)
                named |= is_named(field.bytes, field.number == NODE_ID, names);
            spared |= (field.number == NODE_IS_HEAD || field.number == NODE_STATE) && field.value;
        }
        if (listed.number == LISTED_NODE && listed.bytes.size)
            return false;
        if (has_id && named && !spared)
            VEC_PUSH(found, id);
    }
    return !reply.size;
}

static void drain_next(struct ray_drain *drain);

static void on_drained(void *context, const struct http_reply *reply, const struct error *error)
{
    struct ray_drain *drain = context;
    struct error failure = {.class = ERROR_INVALID, .text = "Ray has refused the drain"};
    struct protobuf message = {0};
    bool accepted = false;
    drain->call = NULL;
    unframe(reply, error, &message, &failure);
    for (struct protobuf_field field; protobuf_next(&message, &field);)
        accepted |= field.number == DRAIN_ACCEPTED && field.value;
    if (accepted && drain->left.count)
        drain_next(drain);
    else
        finish(drain, accepted ? NULL : &failure);
}

static void drain_next(struct ray_drain *drain)
{
    struct error error;
    if (!gate_allows(&drain->env->gate, &error)) {
        finish(drain, &error);
        return;
    }
    AUTO_BUF message = BUF(KIB);
    protobuf_add_bytes(&message, DRAIN_ID, drain->left.items[--drain->left.count].bytes,
                       RAY_NODE_ID_SIZE);
    protobuf_add_number(&message, DRAIN_REASON, FOR_PREEMPTION);
    protobuf_add_bytes(&message, DRAIN_MESSAGE, drain->why, strnlen(drain->why, 200));
    protobuf_add_number(&message, DRAIN_DEADLINE, (uint64_t)time_latest(drain->deadline, 0));
    call(drain, DRAIN_NODE, &message, on_drained);
}

static void on_listed(void *context, const struct http_reply *reply, const struct error *error)
{
    struct ray_drain *drain = context;
    struct error failure;
    struct protobuf message = {0};
    drain->call = NULL;
    if (!unframe(reply, error, &message, &failure))
        finish(drain, &failure);
    else if (!ray_find_nodes(message, &drain->names, &drain->left))
        finish(drain, &(struct error){.class = ERROR_INVALID, .text = NOT_THE_GCS});
    else if (!drain->left.count)
        finish(drain, &(struct error){.class = ERROR_MISSING,
                                      .text = "the head knows no living worker of that name"});
    else
        drain_next(drain);
}

struct ray_drain *ray_drain(struct env *env, const struct ray_drain_request *request)
{
    struct ray_drain *drain = NEW(struct ray_drain);
    *drain = (struct ray_drain){
        .env = env,
        .url = xstrdup(request->url),
        .token = xstrdup(request->token),
        .why = xstrdup(request->why),
        .deadline = request->deadline,
        .ends = loop_steady(env->loop) + request->timeout,
        .done = request->done,
        .context = request->context,
    };
    VEC_FOREACH (name, request->names)
        text_list_add(&drain->names, *name);
    AUTO_BUF message = BUF(KIB);
    protobuf_add_number(&message, LIST_STATE, STATE_ALIVE);
    call(drain, LIST_NODES, &message, on_listed);
    return drain;
}
