/*
 * libmicrohttpd, on a loop of its own. The clients are accepted and timed here, because the library
 * can only turn a new one away, and only times silence: idle clients could keep a probe out.
 */
#include "agent/api/web_thread.h"

#include "base/hash.h"
#include "base/io/listener.h"

#include <errno.h>
#include <event2/event.h>
#include <microhttpd.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define MOST_UNSENT (64 * MIB)
#define LONGEST_READ (5 * SECOND)
#define LONGEST_WRITE (30 * SECOND)
#define TLS_VERSIONS "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"
#define USUAL_POLICY "default-src 'none'; style-src 'unsafe-inline'; img-src data:"

struct web_client {
    struct web_thread *thread;
    struct MHD_Connection *connection;
    enum {
        CLIENT_READING,
        CLIENT_WORKING, /* suspended, while the loop has its exchange */
        CLIENT_WRITING,
        CLIENT_CUT_OFF, /* it no longer counts, and the library has yet to notice */
    } phase;
    struct timer deadline;
    struct exchange *exchange;
    size_t unsent;
    struct web_client *prev, *next;
};

struct web_thread {
    pthread_t id;
    struct loop *loop;
    struct listener listener;
    struct MHD_Daemon *daemon;
    char *cert, *key;
    struct event *activity;
    struct timer again;
    struct mailbox *requests, *replies;
    struct web_client *clients; /* oldest first */
    size_t unsent;
};

static void run_library(void *context)
{
    struct web_thread *thread = context;
    MHD_UNSIGNED_LONG_LONG wait;
    MHD_run(thread->daemon);
    if (MHD_get_timeout(thread->daemon, &wait) == MHD_YES)
        timer_start_by(&thread->again, (msec)wait);
}

static void on_activity(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    run_library(context);
}

static void write_off(struct web_client *client)
{
    if (client->phase == CLIENT_CUT_OFF)
        return;
    client->phase = CLIENT_CUT_OFF;
    timer_stop(&client->deadline);
    client->thread->unsent -= client->unsent;
    listener_release(&client->thread->listener);
}

static void cut_off(void *context)
{
    struct web_client *client = context;
    shutdown(
        MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        SHUT_RDWR);
    write_off(client);
}

/* The newest few may be probes that have yet to ask, so a slow reader goes before them. */
static bool make_room(void *context)
{
    struct web_thread *thread = context;
    struct web_client *client, *silent = NULL, *slow = NULL;
    int unheard = 0;
    DL_FOREACH (thread->clients, client) {
        if (client->phase == CLIENT_READING && !unheard++)
            silent = client;
        if (client->phase == CLIENT_WRITING && !slow)
            slow = client;
    }
    client = slow && unheard <= WEB_MOST_CONNECTIONS / 8 ? slow : silent;
    if (client)
        cut_off(client);
    return client;
}

static void on_accept(void *context, int fd, const struct sockaddr *peer, int peer_size)
{
    struct web_thread *thread = context;
    /* It closes the socket if it fails. */
    if (MHD_add_connection(thread->daemon, fd, peer, (socklen_t)peer_size) != MHD_YES)
        listener_release(&thread->listener);
    run_library(thread);
}

static void exchange_free(struct exchange *exchange)
{
    if (!exchange)
        return;
    free(exchange->request.path);
    text_list_clear(&exchange->request.parameters);
    text_list_clear(&exchange->request.cookies);
    free(exchange->request.authorization);
    free(exchange->request.set_cookie);
    web_body_release(exchange->body);
    free(exchange);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **slot,
                          enum MHD_ConnectionNotificationCode code)
{
    struct web_thread *thread = context;
    struct web_client *client = *slot;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *slot = client = NEW(struct web_client);
        *client = (struct web_client){.thread = thread, .connection = connection};
        DL_APPEND(thread->clients, client);
        timer_init(&client->deadline, thread->loop, cut_off, client);
        timer_start(&client->deadline, LONGEST_READ);
        return;
    }
    write_off(client);
    DL_DELETE(thread->clients, client);
    exchange_free(client->exchange);
    free(client);
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static enum MHD_Result add_pair(void *list, enum MHD_ValueKind kind, const char *name,
                                const char *value)
{
    (void)kind;
    text_list_add(list, name);
    text_list_add(list, value ? value : "");
    return MHD_YES;
}

/* A request through a proxy may name the whole URL. */
static const char *path_in(const char *target)
{
    const char *host = *target == '/' ? NULL : strstr(target, "://");
    return host ? strchrnul(host + strlen("://"), '/') : target;
}

static void read_request(const struct web_client *client, const char *path,
                         struct web_request *request)
{
    struct MHD_Connection *connection = client->connection;
    request->path = xstrdup(path);
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_pair, &request->parameters);
    MHD_get_connection_values(connection, MHD_COOKIE_KIND, add_pair, &request->cookies);
    request->authorization = xstrdup(header(connection, "Authorization"));
    request->over_tls =
        client->thread->cert || text_starts(header(connection, "X-Forwarded-Proto"), "https");
}

static void refuse(struct exchange *exchange, int status, const char *why)
{
    struct buf line = BUF(KIB);
    buf_printf(&line, "%s\n", why);
    web_body_release(exchange->body);
    exchange->body = web_body_new(WEB_TEXT, &line);
    exchange->status = status;
}

static bool takes_gzip(struct MHD_Connection *connection)
{
    const char *accepted = header(connection, "Accept-Encoding");
    const char *gzip = accepted ? strstr(accepted, "gzip") : NULL;
    return gzip && strchr(", ", gzip[strlen("gzip")]) && !strchr(gzip, ';');
}

/* The response borrows the body, which lasts as long as the connection. */
static enum MHD_Result respond(struct web_client *client)
{
    struct web_thread *thread = client->thread;
    struct exchange *exchange = client->exchange;
    struct web_bytes bytes = web_body_bytes(exchange->body, takes_gzip(client->connection));
    if (bytes.size > KIB && thread->unsent + bytes.size > MOST_UNSENT) {
        refuse(exchange, 503, "too much is waiting to be sent; try again");
        bytes = web_body_bytes(exchange->body, false);
    }
    client->phase = CLIENT_WRITING;
    client->unsent = bytes.size;
    thread->unsent += bytes.size;
    timer_start(&client->deadline, LONGEST_WRITE);

    const char *policy = exchange->request.content_policy;
    const char *const headers[][2] = {
        {"Content-Type", bytes.type},
        {"Content-Encoding", bytes.gzipped ? "gzip" : NULL},
        {"Allow", exchange->status == 405 ? "GET, HEAD" : NULL},
        {"WWW-Authenticate", exchange->status == 401 ? "Bearer realm=\"gputide\"" : NULL},
        {"Set-Cookie", exchange->request.set_cookie},
        {"Cache-Control", "no-store"},
        {"X-Content-Type-Options", "nosniff"},
        {"Referrer-Policy", "no-referrer"},
        {"Content-Security-Policy", policy ? policy : USUAL_POLICY},
        {"Connection", "close"},
    };
    struct MHD_Response *response =
        MHD_create_response_from_buffer(bytes.size, (void *)bytes.data, MHD_RESPMEM_PERSISTENT);
    if (!response)
        return MHD_NO;
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        if (headers[i][1])
            MHD_add_response_header(response, headers[i][0], headers[i][1]);
    enum MHD_Result result =
        MHD_queue_response(client->connection, (unsigned)exchange->status, response);
    MHD_destroy_response(response);
    return result;
}

/* It is called once the headers are in, and again when the connection is resumed. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *target, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **slot)
{
    (void)version, (void)upload, (void)slot;
    struct web_thread *thread = context;
    struct web_client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (client->phase == CLIENT_CUT_OFF)
        return MHD_NO;
    if (*upload_size) {
        *upload_size = 0;
        return MHD_YES;
    }
    if (client->exchange)
        return respond(client);

    struct exchange *exchange = client->exchange = NEW(struct exchange);
    const char *path = path_in(target);
    if (MHD_get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size >
        WEB_LARGEST_REQUEST)
        refuse(exchange, 431, "the request is over 8192 bytes");
    else if (!text_equal(method, "GET") && !text_equal(method, "HEAD"))
        refuse(exchange, 405, "this port is read-only");
    else if (*path != '/')
        refuse(exchange, 400, "the path must start with /");
    if (exchange->status)
        return respond(client);

    read_request(client, path, &exchange->request);
    exchange->client = client;
    client->phase = CLIENT_WORKING;
    timer_stop(&client->deadline);
    MHD_suspend_connection(connection);
    mailbox_post(thread->requests, exchange);
    return MHD_YES;
}

/* NULL ends the thread. */
static void on_reply(void *context, void *item)
{
    struct web_thread *thread = context;
    struct exchange *exchange = item;
    if (!exchange) {
        loop_stop(thread->loop);
        return;
    }
    exchange->client->phase = CLIENT_WRITING;
    timer_start(&exchange->client->deadline, LONGEST_WRITE);
    MHD_resume_connection(exchange->client->connection);
    run_library(thread);
}

static void close_library(struct web_thread *thread)
{
    struct web_client *client;
    DL_FOREACH (thread->clients, client) {
        if (client->phase == CLIENT_WORKING)
            MHD_resume_connection(client->connection);
        write_off(client);
    }
    if (thread->activity)
        event_free(thread->activity);
    if (thread->daemon)
        MHD_stop_daemon(thread->daemon);
}

static void thread_free(struct web_thread *thread)
{
    close_library(thread);
    listener_stop(&thread->listener);
    timer_stop(&thread->again);
    mailbox_free(thread->replies);
    loop_free(thread->loop);
    free(thread->cert);
    free(thread->key);
    free(thread);
}

static bool open_library(struct web_thread *thread)
{
    struct MHD_OptionItem tls[] = {
        {thread->cert ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, thread->cert},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, thread->key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_VERSIONS},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME |
                     (thread->cert ? MHD_USE_TLS : 0);
    thread->daemon =
        MHD_start_daemon(flags, 0, NULL, NULL, on_request, thread, MHD_OPTION_NOTIFY_CONNECTION,
                         on_connection, thread, MHD_OPTION_ARRAY, tls, MHD_OPTION_END);
    if (!thread->daemon)
        return false;
    int fd = MHD_get_daemon_info(thread->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    thread->activity =
        event_new(loop_events(thread->loop), fd, EV_READ | EV_PERSIST, on_activity, thread);
    return thread->activity && event_add(thread->activity, NULL) == 0;
}

static void *run(void *context)
{
    loop_run(((struct web_thread *)context)->loop);
    return NULL;
}

static bool launch(struct web_thread *thread)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int failure = pthread_create(&thread->id, NULL, run, thread);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    errno = failure;
    return !failure;
}

struct web_thread *web_thread_start(int fd, const struct web_options *options,
                                    struct mailbox *requests, struct error *error)
{
    struct web_thread *thread = NEW(struct web_thread);
    *thread = (struct web_thread){
        .loop = loop_new(),
        .listener = {.most = WEB_MOST_CONNECTIONS,
                     .accepted = on_accept,
                     .make_room = make_room,
                     .context = thread},
        .cert = xstrdup(options->cert),
        .key = xstrdup(options->key),
        .requests = requests,
    };
    thread->replies = mailbox_new(thread->loop, on_reply, thread);
    timer_init(&thread->again, thread->loop, run_library, thread);
    bool listens = open_library(thread) && listener_start(&thread->listener, thread->loop, fd);
    if (listens && launch(thread))
        return thread;
    error_set(error, ERROR_TEMPORARY, "cannot listen on %s: %s", options->address->text,
              strerror(errno));
    if (!listens)
        close(fd);
    thread_free(thread);
    return NULL;
}

void web_thread_reply(struct web_thread *thread, struct exchange *exchange)
{
    mailbox_post(thread->replies, exchange);
}

void web_thread_stop(struct web_thread *thread)
{
    mailbox_post(thread->replies, NULL);
    pthread_join(thread->id, NULL);
    thread_free(thread);
}
