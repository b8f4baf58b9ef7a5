/*
 * A read-only HTTP server: one GET or HEAD a connection. libmicrohttpd runs on a thread of its own,
 * so handshakes, compression and slow clients cost the loop nothing. Handlers run on the loop, one
 * request a turn, so a health check that is answered shows that the loop turns.
 */
#pragma once

#include "agent/api/web_address.h"
#include "agent/api/web_body.h"
#include "base/io/loop.h"
#include "base/text.h"

enum {
    WEB_MOST_CONNECTIONS = 256,
    WEB_LARGEST_REQUEST = 8192,
};

struct web_server;

struct web_request {
    char *path;                           /* decoded, without the query */
    struct text_list parameters, cookies; /* names and values, in turn */
    char *authorization;                  /* the header; may be NULL */
    bool over_tls;                        /* to this server, or to a proxy that says so */

    /* A handler that answers later sets this, and must not use the request once it has run. */
    callback *closed;
    void *context;
    /* For the reply. Without a content policy, a page may use inline styles and no script. */
    char *set_cookie;
    const char *content_policy;
};

/* It must end the request, now or later. */
typedef void web_handler(void *context, struct web_request *request);

/* Everything is copied. */
struct web_options {
    const struct web_address *address;
    const char *cert, *key; /* PEM; both or neither */
    web_handler *handle;
    void *context;
};

struct web_server *web_server_open(struct loop *loop, const struct web_options *options,
                                   struct error *error);
/* Accepts NULL. */
void web_server_close(struct web_server *server);

/* NULL if absent. */
const char *web_parameter(const struct web_request *request, const char *name);
const char *web_cookie(const struct web_request *request, const char *name);

/* These end the request. The first shares the body, and the second copies it. */
void web_reply_with(struct web_request *request, int status, struct web_body *body);
void web_reply(struct web_request *request, int status, const char *type, const char *data,
               size_t size);
void web_reply_line(struct web_request *request, int status, const char *format, ...) PRINTF(3, 4);
