/* HTTP exchanges with a real API server: credentials, one retry after a 401, and its errors. */
#pragma once

#include "base/buf.h"
#include "providers/kube/api.h"

struct server;
struct exchange;

/* Everything is copied. There is no overall deadline: the caller keeps one, and cancels. */
struct exchange_request {
    const char *method, *path; /* the path includes the query */
    const char *accept, *content_type, *body;
    size_t reply_limit; /* by default, that of the largest object */
    /* Optional. Asked just before each sending. */
    bool (*may_send)(void *context, struct error *error);
    void (*stream)(void *context, const char *data, size_t size);
    http_done *done; /* `error` holds the server's own message */
    void *context;
};

struct server *server_open(struct env *env, const struct kube_settings *settings,
                           struct error *error);
/* Cancel every exchange first. Accepts NULL. */
void server_close(struct server *server);

/* Calls nothing back from inside. */
struct exchange *exchange_start(struct server *server, const struct exchange_request *request);
/* Accepts NULL. Not for use inside `done`, after which the exchange is gone. */
void exchange_cancel(struct exchange *exchange);

/* An exchange went unanswered, so the connections that are idle now may be dead too. */
void server_doubt_connections(struct server *server);

/* Adds the path of a collection. `namespace` may be NULL. */
void server_add_path(struct buf *path, const struct kube_resource *resource, const char *namespace);
