/* The loop's side of the server. */
#include "agent/api/web_thread.h"

#include "base/hash.h"

#include <errno.h>
#include <event2/util.h>
#include <string.h>
#include <unistd.h>

#define LONGEST_WORK MINUTE

struct web_server {
    struct loop *loop;
    web_handler *handle;
    void *context;
    struct mailbox *requests;
    struct web_thread *thread;
    struct exchange *unanswered;
};

static const char *value_in(const struct text_list *pairs, const char *name)
{
    for (size_t i = 0; i + 1 < pairs->count; i += 2)
        if (text_equal(pairs->items[i], name))
            return pairs->items[i + 1];
    return NULL;
}

const char *web_parameter(const struct web_request *request, const char *name)
{
    return value_in(&request->parameters, name);
}

const char *web_cookie(const struct web_request *request, const char *name)
{
    return value_in(&request->cookies, name);
}

void web_reply_with(struct web_request *request, int status, struct web_body *body)
{
    struct exchange *exchange = (struct exchange *)request;
    exchange->status = status;
    exchange->body = web_body_share(body);
    timer_stop(&exchange->deadline);
    DL_DELETE(exchange->server->unanswered, exchange);
    web_thread_reply(exchange->server->thread, exchange);
}

void web_reply(struct web_request *request, int status, const char *type, const char *data,
               size_t size)
{
    struct buf content = BUF(size);
    if (size)
        buf_add(&content, data, size);
    struct web_body *body = web_body_new(type, &content);
    web_reply_with(request, status, body);
    web_body_release(body);
}

void web_reply_line(struct web_request *request, int status, const char *format, ...)
{
    AUTO_FORMATTED(text, format);
    AUTO_FREE char *line = xasprintf("%s\n", text);
    web_reply(request, status, WEB_TEXT, line, strlen(line));
}

static void abandon(struct web_request *request)
{
    if (request->closed)
        request->closed(request->context);
}

static void on_deadline(void *context)
{
    abandon(context);
    web_reply_line(context, 503, "the page took over %s to make",
                   duration_format(LONGEST_WORK).text);
}

static void on_request(void *context, void *item)
{
    struct web_server *server = context;
    struct exchange *exchange = item;
    exchange->server = server;
    DL_APPEND(server->unanswered, exchange);
    timer_init(&exchange->deadline, server->loop, on_deadline, exchange);
    timer_start(&exchange->deadline, LONGEST_WORK);
    server->handle(server->context, &exchange->request);
}

static int bind_socket(const struct web_address *address, struct error *error)
{
    int fd = socket(address->socket.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && evutil_make_listen_socket_reuseable(fd) == 0 &&
        bind(fd, (const struct sockaddr *)&address->socket, (socklen_t)address->size) == 0)
        return fd;
    error_set(error, ERROR_TEMPORARY,
              "cannot listen on %s: %s; set `listen` to an address of this host and a free "
              "port above 1023",
              address->text, strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

struct web_server *web_server_open(struct loop *loop, const struct web_options *options,
                                   struct error *error)
{
    int fd = bind_socket(options->address, error);
    if (fd < 0)
        return NULL;
    struct web_server *server = NEW(struct web_server);
    *server =
        (struct web_server){.loop = loop, .handle = options->handle, .context = options->context};
    server->requests = mailbox_new(loop, on_request, server);
    server->thread = web_thread_start(fd, options, server->requests, error);
    if (server->thread)
        return server;
    mailbox_free(server->requests);
    free(server);
    return NULL;
}

void web_server_close(struct web_server *server)
{
    if (!server)
        return;
    struct exchange *exchange;
    DL_FOREACH (server->unanswered, exchange) {
        timer_stop(&exchange->deadline);
        abandon(&exchange->request);
    }
    web_thread_stop(server->thread);
    mailbox_free(server->requests);
    free(server);
}
