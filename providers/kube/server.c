#include "providers/kube/server.h"

#include "base/hash.h"
#include "providers/kube/client.h"
#include "providers/kube/credentials.h"

#include <string.h>

struct server {
    struct env *env;
    struct credentials credentials;
    struct exchange *waiting; /* for the credential plugin */
    msec doubted;             /* on the steady clock */
};

struct exchange {
    struct server *server;
    struct exchange_request request;
    struct text_list strings;
    struct http_call *call;
    struct timer start;
    unsigned generation;
    bool waiting, retried, failed;
    struct error error; /* of the plugin, once `failed` */
    struct exchange *prev, *next;
};

void exchange_cancel(struct exchange *exchange)
{
    if (!exchange)
        return;
    if (exchange->waiting)
        DL_DELETE(exchange->server->waiting, exchange);
    timer_stop(&exchange->start);
    http_cancel(exchange->call);
    text_list_clear(&exchange->strings);
    free(exchange);
}

static void finish(struct exchange *exchange, const struct http_reply *reply,
                   const struct error *error)
{
    exchange->request.done(exchange->request.context, reply, error);
    exchange_cancel(exchange);
}

static void explain(struct error *error, const struct http_reply *reply)
{
    AUTO_JSON *status = json_parse(reply->body, reply->size, NULL);
    const char *message = json_text_at(status, "message");
    msec retry_after = error->retry_after;
    if (reply->status == 401)
        error_set(error, ERROR_DENIED,
                  "HTTP 401: the API server refuses the credentials; they may have expired");
    else if (reply->status >= 300 && message)
        error_set(error, http_status_class(reply->status), "HTTP %d: %s", reply->status, message);
    error->retry_after = retry_after;
}

static bool is_refused_as_anonymous(const struct server *server, const struct http_reply *reply)
{
    return server->credentials.login.why_anonymous &&
           (reply->status == 401 ||
            (reply->status == 403 && strstr(reply->body, "system:anonymous")));
}

static void on_reply(void *context, const struct http_reply *reply, const struct error *failure)
{
    struct exchange *exchange = context;
    exchange->call = NULL;
    if (!failure) {
        finish(exchange, reply, NULL);
    } else if (reply->status == 401 && !exchange->retried &&
               credentials_refused(&exchange->server->credentials, exchange->generation)) {
        exchange->retried = true;
        timer_start(&exchange->start, 0);
    } else if (is_refused_as_anonymous(exchange->server, reply)) {
        /* A server that admits anonymous users answers 403, which would pass for a missing role. */
        struct error error;
        error_set(&error, ERROR_DENIED, "%s", exchange->server->credentials.login.why_anonymous);
        finish(exchange, &(struct http_reply){.status = 401, .body = ""}, &error);
    } else {
        struct error error = *failure;
        explain(&error, reply);
        finish(exchange, reply, &error);
    }
}

static void on_data(void *context, const char *data, size_t size)
{
    struct exchange *exchange = context;
    exchange->request.stream(exchange->request.context, data, size);
}

void server_doubt_connections(struct server *server)
{
    server->doubted = loop_steady(server->env->loop);
}

static msec longest_idle(const struct server *server)
{
    msec since = loop_steady(server->env->loop) - server->doubted;
    return server->doubted && since < 2 * MINUTE ? time_latest(since, 1) : 0;
}

static void send_now(struct exchange *exchange)
{
    const struct exchange_request *request = &exchange->request;
    const struct login *login = &exchange->server->credentials.login;
    AUTO_FREE char *url = xasprintf("%s%s", login->url, request->path);
    struct text_list headers = {0};
    http_header(&headers, "Accept: %s", request->accept ? request->accept : "application/json");
    if (request->content_type)
        http_header(&headers, "Content-Type: %s", request->content_type);
    if (login->token)
        http_header(&headers, "Authorization: Bearer %s", login->token);
    VEC_FOREACH (header, &login->headers)
        text_list_add(&headers, *header);
    struct http_tls tls = {.ca_file = login->ca_file,
                           .cert_file = login->cert_pem ? NULL : login->cert_file,
                           .key_file = login->key_pem ? NULL : login->key_file,
                           .ca_pem = login->ca_pem,
                           .cert_pem = login->cert_pem,
                           .key_pem = login->key_pem,
                           .connect_to = login->connect_to};
    exchange->generation = exchange->server->credentials.generation;
    exchange->call =
        http_send(exchange->server->env->http,
                  &(struct http_request){.method = request->method,
                                         .url = url,
                                         .headers = &headers,
                                         .body = request->body,
                                         .tls = &tls,
                                         .proxy = login->proxy,
                                         .timeout = DAY,
                                         .longest_idle = longest_idle(exchange->server),
                                         .reply_limit = request->reply_limit ? request->reply_limit
                                                                             : KUBE_LARGEST_OBJECT,
                                         .stream = request->stream ? on_data : NULL,
                                         .done = on_reply,
                                         .context = exchange});
    text_list_clear(&headers);
}

static void try_sending(void *context)
{
    struct exchange *exchange = context;
    const struct exchange_request *request = &exchange->request;
    if (exchange->failed ||
        (request->may_send && !request->may_send(request->context, &exchange->error))) {
        finish(exchange, &(struct http_reply){.body = ""}, &exchange->error);
    } else if (credentials_prepare(&exchange->server->credentials)) {
        send_now(exchange);
    } else {
        exchange->waiting = true;
        DL_APPEND(exchange->server->waiting, exchange);
    }
}

static void on_credentials(void *context, const struct error *error)
{
    struct server *server = context;
    while (server->waiting) {
        struct exchange *exchange = server->waiting;
        DL_DELETE(server->waiting, exchange);
        exchange->waiting = false;
        exchange->failed = error;
        if (error)
            exchange->error = *error;
        timer_start(&exchange->start, 0);
    }
}

struct exchange *exchange_start(struct server *server, const struct exchange_request *request)
{
    struct exchange *exchange = NEW(struct exchange);
    exchange->server = server;
    exchange->request = *request;
    struct exchange_request *own = &exchange->request;
    const char **texts[] = {&own->method, &own->path, &own->accept, &own->content_type, &own->body};
    kube_keep_texts(&exchange->strings, texts, COUNT_OF(texts));
    timer_init(&exchange->start, server->env->loop, try_sending, exchange);
    timer_start(&exchange->start, 0);
    return exchange;
}

void server_add_path(struct buf *path, const struct kube_resource *resource, const char *namespace)
{
    bool is_core = !resource->group || !*resource->group;
    const char *segments[] = {is_core ? "api" : "apis",
                              is_core ? NULL : resource->group,
                              resource->version,
                              namespace && !resource->cluster_wide ? "namespaces" : NULL,
                              resource->cluster_wide ? NULL : namespace,
                              resource->plural};
    for (size_t i = 0; i < COUNT_OF(segments); i++) {
        if (segments[i]) {
            buf_add_text(path, "/");
            buf_add_url_encoded(path, segments[i]);
        }
    }
}

struct server *server_open(struct env *env, const struct kube_settings *settings,
                           struct error *error)
{
    struct server *server = NEW(struct server);
    server->env = env;
    if (credentials_open(&server->credentials, env->loop, settings, on_credentials, server, error))
        return server;
    server_close(server);
    return NULL;
}

void server_close(struct server *server)
{
    if (!server)
        return;
    credentials_close(&server->credentials);
    free(server);
}
