#include "base/io/http.h"

#include "base/hash.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <event2/event.h>
#include <string.h>

/* A fast stream is paused at this size, which bounds both memory and the length of a turn. */
#define STREAM_STEP (96 * KIB)

struct http {
    struct loop *loop;
    CURLM *multi;
    struct timer timer;
    struct http_call *calls;
    struct http_call *waiting; /* calls with streamed data to hand over */
};

struct http_call {
    struct http *http;
    CURL *easy;
    struct curl_slist *headers, *connect_to;
    struct buf body, streamed;
    void (*stream)(void *context, const char *data, size_t size);
    http_done *done;
    void *context;
    bool is_waiting, is_paused, finishing;
    char fault[CURL_ERROR_SIZE];
    struct http_call *prev, *next, *waiting_prev, *waiting_next;
};

static int status_of(const struct http_call *call)
{
    long status = 0;
    curl_easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

static void stop_waiting(struct http_call *call)
{
    if (call->is_waiting)
        DL_DELETE2(call->http->waiting, call, waiting_prev, waiting_next);
    call->is_waiting = false;
}

void http_cancel(struct http_call *call)
{
    if (!call || call->finishing)
        return;
    stop_waiting(call);
    DL_DELETE(call->http->calls, call);
    curl_multi_remove_handle(call->http->multi, call->easy);
    curl_easy_cleanup(call->easy);
    curl_slist_free_all(call->headers);
    curl_slist_free_all(call->connect_to);
    buf_clear(&call->body);
    buf_clear(&call->streamed);
    free(call);
}

const char *http_reply_header(const struct http_reply *reply, const char *name)
{
    struct curl_header *header;
    if (!reply->call || curl_easy_header(reply->call->easy, name, 0, CURLH_HEADER, -1, &header))
        return NULL;
    return header->value;
}

enum error_class http_status_class(int status)
{
    switch (status) {
    case 401:
    case 403:
        return ERROR_DENIED;
    case 404:
    case 410:
        return ERROR_MISSING;
    case 409:
        return ERROR_CONFLICT;
    case 429:
        return ERROR_THROTTLED;
    default:
        return status >= 500 || status == 408 ? ERROR_TEMPORARY : ERROR_INVALID;
    }
}

void http_conceal(char *text, const char *header)
{
    static const char letters[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~+/=";
    if (!text_starts(header, "Authorization: Bearer ") &&
        !text_starts(header, "Authorization: Basic "))
        return;
    /* Its start is enough to find it by, as a quotation may be cut short. */
    const char *credential = strrchr(header, ' ') + 1;
    char start[9];
    text_copy(start, sizeof start, credential);
    for (char *at = text; strlen(start) == sizeof start - 1 && (at = strstr(at, start));) {
        size_t size = 0;
        while (credential[size] && at[size] == credential[size])
            size++;
        size += strspn(at + size, letters);
        memset(at, '*', size);
        at += size;
    }
}

static void finish(struct http_call *call, CURLcode result)
{
    /* A gateway may quote the request that it refuses, and callers quote the gateway. */
    if (call->body.data && status_of(call) / 100 != 2)
        for (const struct curl_slist *header = call->headers; header; header = header->next)
            http_conceal(call->body.data, header->data);
    struct http_reply reply = {status_of(call), buf_text(&call->body), call->body.size, call};
    struct error error;
    bool failed = result != CURLE_OK || reply.status / 100 != 2;
    if (call->body.overflowed) {
        error_set(&error, ERROR_INVALID, "the reply is over the limit of %zu KiB",
                  call->body.limit / KIB);
    } else if (result != CURLE_OK) {
        bool untrusted = result == CURLE_PEER_FAILED_VERIFICATION;
        error_set(&error, untrusted ? ERROR_DENIED : ERROR_TEMPORARY, "%s",
                  *call->fault ? call->fault : curl_easy_strerror(result));
    } else if (failed) {
        curl_off_t seconds = 0;
        curl_easy_getinfo(call->easy, CURLINFO_RETRY_AFTER, &seconds);
        error_set(&error, http_status_class(reply.status), "HTTP %d", reply.status);
        error.retry_after = seconds > 0 && seconds < DAY ? seconds * SECOND : 0;
    }
    call->finishing = true;
    call->done(call->context, &reply, failed ? &error : NULL);
    call->finishing = false;
    http_cancel(call);
}

/* Callbacks run here, outside libcurl, so that they may start and cancel calls. */
static void drive(struct http *http, curl_socket_t socket, int readiness)
{
    int count;
    curl_multi_socket_action(http->multi, socket, readiness, &count);
    while (http->waiting) {
        struct http_call *call = http->waiting;
        AUTO_BUF data = call->streamed;
        call->streamed = BUF(data.limit);
        stop_waiting(call);
        if (call->is_paused) {
            call->is_paused = false;
            curl_easy_pause(call->easy, CURLPAUSE_CONT);
        }
        call->stream(call->context, data.data, data.size);
    }
    for (CURLMsg *message; (message = curl_multi_info_read(http->multi, &count));) {
        char *call;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &call);
        finish((struct http_call *)call, message->data.result);
    }
}

static void on_socket_ready(evutil_socket_t socket, short what, void *context)
{
    drive(context, socket,
          (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(void *context)
{
    drive(context, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *easy, curl_socket_t socket, int want, void *context, void *watcher)
{
    (void)easy;
    struct http *http = context;
    if (watcher)
        event_free(watcher);
    watcher = NULL;
    if (want != CURL_POLL_REMOVE) {
        int what = (want & CURL_POLL_IN ? EV_READ : 0) | (want & CURL_POLL_OUT ? EV_WRITE : 0);
        watcher = event_new(loop_events(http->loop), socket, (short)(what | EV_PERSIST),
                            on_socket_ready, http);
        event_add(watcher, NULL);
    }
    curl_multi_assign(http->multi, socket, watcher);
    return 0;
}

static int set_timer(CURLM *multi, long delay, void *context)
{
    (void)multi;
    struct http *http = context;
    /* The loop counts whole milliseconds. libcurl, if woken a little early, does not ask again. */
    if (delay < 0)
        timer_stop(&http->timer);
    else
        timer_start(&http->timer, delay ? delay + 2 : 0);
    return 0;
}

static size_t on_data(char *data, size_t size, size_t count, void *context)
{
    struct http_call *call = context;
    size *= count;
    if (!call->stream || status_of(call) / 100 != 2)
        return buf_add(&call->body, data, size) ? size : 0;
    if (call->streamed.size >= STREAM_STEP) {
        call->is_paused = true;
        return CURL_WRITEFUNC_PAUSE;
    }
    if (!call->is_waiting)
        DL_APPEND2(call->http->waiting, call, waiting_prev, waiting_next);
    call->is_waiting = true;
    return buf_add(&call->streamed, data, size) ? size : 0;
}

struct http *http_new(struct loop *loop)
{
    struct http *http = NEW(struct http);
    http->loop = loop;
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(http->multi = curl_multi_init()))
        abort();
    timer_init(&http->timer, loop, on_timer, http);
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETDATA, http);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERDATA, http);
    return http;
}

void http_free(struct http *http)
{
    if (!http)
        return;
    while (http->calls)
        http_cancel(http->calls);
    curl_multi_cleanup(http->multi);
    timer_stop(&http->timer);
    curl_global_cleanup();
    free(http);
}

void http_header(struct text_list *headers, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *header = xvasprintf(format, args);
    va_end(args);
    text_copy(header, strlen(header) + 1, header);
    VEC_PUSH(headers, header);
}

static void set_pem(CURL *easy, CURLoption option, const char *pem)
{
    if (pem) {
        struct curl_blob blob = {(void *)pem, strlen(pem), CURL_BLOB_COPY};
        curl_easy_setopt(easy, option, &blob);
    }
}

static void set_tls(struct http_call *call, const struct http_tls *tls)
{
    /* A CA folder would turn off libcurl's CA cache, and widen trust beyond a named CA. */
    curl_easy_setopt(call->easy, CURLOPT_CAPATH, NULL);
    if (!tls)
        return;
    if (tls->ca_file || tls->ca_pem)
        curl_easy_setopt(call->easy, CURLOPT_CAINFO, tls->ca_file);
    curl_easy_setopt(call->easy, CURLOPT_SSLCERT, tls->cert_file);
    curl_easy_setopt(call->easy, CURLOPT_SSLKEY, tls->key_file);
    set_pem(call->easy, CURLOPT_CAINFO_BLOB, tls->ca_pem);
    set_pem(call->easy, CURLOPT_SSLCERT_BLOB, tls->cert_pem);
    set_pem(call->easy, CURLOPT_SSLKEY_BLOB, tls->key_pem);
    if (tls->connect_to) {
        call->connect_to = curl_slist_append(NULL, tls->connect_to);
        curl_easy_setopt(call->easy, CURLOPT_CONNECT_TO, call->connect_to);
    }
}

static void set_options(struct http_call *call, const struct http_request *request)
{
    CURL *easy = call->easy;
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->body_size)
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE, (long)request->body_size);
    if (request->body)
        curl_easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, request->body);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, call->headers);
    curl_easy_setopt(easy, CURLOPT_PROXY, request->proxy);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "gputide/" PACKAGE_VERSION);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, request->timeout ? request->timeout : 30 * SECOND);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, 10 * SECOND);
    if (request->longest_idle)
        curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, (long)(request->longest_idle / SECOND));
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* A connection per call: one that dies or is flooded then holds up nothing else. */
    curl_easy_setopt(
        easy, CURLOPT_HTTP_VERSION,
        (long)(request->http2 ? CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE : CURL_HTTP_VERSION_1_1));
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, (long)request->http2);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, (long)request->http2);
    /* Otherwise a timeout waits for a slow name lookup, and stalls the loop. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, call->fault);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, call);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, call);
    set_tls(call, request->tls);
}

struct http_call *http_send(struct http *http, const struct http_request *request)
{
    struct http_call *call = NEW(struct http_call);
    *call = (struct http_call){
        .http = http,
        .easy = curl_easy_init(),
        .headers = curl_slist_append(NULL, "Expect:"),
        .body = BUF(request->reply_limit ? request->reply_limit : 4 * MIB),
        .streamed = BUF(64 * MIB),
        .stream = request->stream,
        .done = request->done,
        .context = request->context,
    };
    if (!call->easy)
        abort();
    for (size_t i = 0; request->headers && i < request->headers->count; i++)
        call->headers = curl_slist_append(call->headers, request->headers->items[i]);
    set_options(call, request);
    DL_APPEND(http->calls, call);
    curl_multi_add_handle(http->multi, call->easy);
    return call;
}

char *http_url_authority(const char *url)
{
    CURLU *parsed = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL, *authority = NULL;
    if (!curl_url_set(parsed, CURLUPART_URL, url, 0) &&
        !curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) &&
        !curl_url_get(parsed, CURLUPART_HOST, &host, 0) &&
        (text_equal(scheme, "http") || text_equal(scheme, "https"))) {
        curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_NO_DEFAULT_PORT);
        authority = port ? xasprintf("%s:%s", host, port) : xstrdup(host);
    }
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parsed);
    return authority;
}

char *http_url_host(const char *url)
{
    char *host = http_url_authority(url), *colon = host ? strrchr(host, ':') : NULL;
    if (colon && !strchr(colon, ']'))
        *colon = '\0';
    return host;
}

bool http_url_is_private(const char *url)
{
    AUTO_FREE char *host = http_url_host(url);
    unsigned char address[4];
    return host && (strncasecmp(url, "https:", 6) == 0 || text_equal_nocase(host, "localhost") ||
                    text_equal(host, "[::1]") ||
                    (inet_pton(AF_INET, host, address) == 1 && address[0] == 127));
}
