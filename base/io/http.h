/* The one HTTP client: asynchronous, bounded in time and size, and never following redirects. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/io/loop.h"
#include "base/text.h"

struct http;
struct http_call;

/* Each piece is a path or PEM text. Without a CA, the system's is used. */
struct http_tls {
    const char *ca_file, *cert_file, *key_file;
    const char *ca_pem, *cert_pem, *key_pem;
    const char *connect_to; /* "::ADDRESS:", to verify the URL's name but connect elsewhere */
};

struct http_reply {
    int status; /* 0 if no reply came */
    const char *body;
    size_t size;
    const struct http_call *call;
};

/*
 * Called exactly once unless the call is cancelled, and never from inside http_send().
 * `error` is NULL for a whole 2xx reply. Its text holds no URL, header or body.
 */
typedef void http_done(void *context, const struct http_reply *reply, const struct error *error);

/* Everything is copied. */
struct http_request {
    const char *method; /* default: GET, or POST with a body */
    const char *url;
    const struct text_list *headers; /* from http_header() */
    const char *body;
    size_t body_size; /* default: its length as text */
    bool http2;       /* from the first byte, as gRPC has it */
    const struct http_tls *tls;
    const char *proxy;  /* default: from the environment; "" for none */
    msec timeout;       /* for the whole call; default 30 s */
    msec longest_idle;  /* of a connection that may be reused; default about two minutes */
    size_t reply_limit; /* default 4 MiB; does not apply to what is streamed */
    /* Takes the body of a 2xx reply piece by piece. It may cancel the call. */
    void (*stream)(void *context, const char *data, size_t size);
    http_done *done;
    void *context;
};

struct http *http_new(struct loop *loop);
/* Cancels whatever is still under way. */
void http_free(struct http *http);

/* Adds one header. Line breaks in it become spaces. */
void http_header(struct text_list *headers, const char *format, ...) PRINTF(2, 3);
struct http_call *http_send(struct http *http, const struct http_request *request);
/* Accepts NULL. The call is gone after this, or once `done` has returned. */
void http_cancel(struct http_call *call);
/* Valid during `done`; NULL if absent. */
const char *http_reply_header(const struct http_reply *reply, const char *name);

/*
 * Overwrites the credential of `header`, a Bearer or Basic Authorization, wherever `text` quotes
 * it. Other headers do nothing. The body of a refusal has had this done already.
 */
void http_conceal(char *text, const char *header);

enum error_class http_status_class(int status);
/* "host" or "host:port" as a Host header has it; NULL unless `url` is http or https. */
char *http_url_authority(const char *url);
/* The same without the port. */
char *http_url_host(const char *url);
/* Whether nobody on the network can read what is sent: it is https, or on loopback. */
bool http_url_is_private(const char *url);
