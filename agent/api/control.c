/* The service's side of the control socket. */
#include "agent/core/control.h"

#include "agent/api/routes.h"
#include "agent/core/agent.h"
#include "agent/core/reload.h"
#include "base/io/listener.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <pwd.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_CLIENTS = 512,
    LONGEST_REQUEST = 64 * 1024,
};

static const struct timeval patience = {.tv_sec = 30};

struct connection {
    struct control_request request; /* first, so that a request leads back here */
    struct control *control;
    struct bufferevent *stream;
    json_t *arguments;
    char user[64];
    enum {
        READING,
        HANDLING,
        ANSWERED
    } stage;
    struct connection *prev, *next;
};

struct control {
    struct agent *agent;
    char *path;
    struct listener listener;
    struct connection *connections;
};

static void drop(struct connection *connection)
{
    if (connection->stage == HANDLING && connection->request.closed)
        connection->request.closed(connection->request.context);
    DL_DELETE(connection->control->connections, connection);
    listener_release(&connection->control->listener);
    bufferevent_free(connection->stream);
    json_decref(connection->arguments);
    free(connection);
}

void control_send(struct control_request *request, json_t *line)
{
    struct connection *connection = (struct connection *)request;
    AUTO_FREE char *text = json_to_text(line);
    json_decref(line);
    bufferevent_write(connection->stream, text, strlen(text));
    bufferevent_write(connection->stream, "\n", 1);
}

void control_reply(struct control_request *request, json_t *reply)
{
    ((struct connection *)request)->stage = ANSWERED;
    control_send(request, reply);
}

void control_refuse(struct control_request *request, const struct error *error)
{
    json_t *reply = json_object();
    json_set_text(reply, "refused", error->text);
    json_set_int(reply, "class", error->class);
    control_reply(request, reply);
}

static bool route(struct control_request *request, const char *command)
{
    static const struct {
        const char *command;
        void (*handle)(struct control_request *request);
    } own[] = {
        {"status", route_status},
        {"explain", route_explain},
        {"log", route_log},
        {"reload", route_reload},
    };
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        if (text_equal(own[i].command, command)) {
            own[i].handle(request);
            return true;
        }
    }
    for (int i = 0; i < MODULE_COUNT; i++) {
        void *self = request->agent->modules[i];
        for (const struct route *row = self ? modules[i]->routes : NULL; row && row->command;
             row++) {
            if (text_equal(row->command, command)) {
                row->handle(self, request);
                return true;
            }
        }
    }
    return false;
}

static void handle(struct connection *connection, const char *line, size_t size)
{
    struct error error;
    connection->stage = HANDLING;
    bufferevent_set_timeouts(connection->stream, NULL, &patience);
    connection->request.arguments = connection->arguments =
        line && size <= LONGEST_REQUEST ? json_parse(line, size, NULL) : NULL;
    const char *command = json_text_at(connection->arguments, "command");
    if (command && route(&connection->request, command))
        return;
    if (command)
        error_set(&error, ERROR_INVALID,
                  "the running service does not know \"%.80s\"; restart it if it was upgraded",
                  command);
    else
        error_set(&error, ERROR_INVALID,
                  "a request is one JSON object with a \"command\", on a line of at most 64 KiB");
    control_refuse(&connection->request, &error);
}

static void on_readable(struct bufferevent *stream, void *context)
{
    struct connection *connection = context;
    struct evbuffer *input = bufferevent_get_input(stream);
    if (connection->stage == READING) {
        size_t size = 0;
        AUTO_FREE char *line = evbuffer_readln(input, &size, EVBUFFER_EOL_LF);
        if (!line && evbuffer_get_length(input) <= LONGEST_REQUEST)
            return;
        handle(connection, line, size);
    }
    /* Reading goes on only to notice that the client has left. */
    evbuffer_drain(input, evbuffer_get_length(input));
}

static void on_sent(struct bufferevent *stream, void *context)
{
    struct connection *connection = context;
    if (connection->stage == ANSWERED && !evbuffer_get_length(bufferevent_get_output(stream)))
        drop(connection);
}

static void on_ended(struct bufferevent *stream, short what, void *context)
{
    struct connection *connection = context;
    bool unsent = evbuffer_get_length(bufferevent_get_output(stream)) > 0;
    if (!((what & BEV_EVENT_EOF) && connection->stage == ANSWERED && unsent))
        drop(connection);
}

static void name_peer(int fd, char *name, size_t size)
{
    struct ucred peer = {.uid = (uid_t)-1};
    socklen_t length = sizeof peer;
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length);
    text_format(name, size, "uid %u", (unsigned)peer.uid);

    /* getpwuid() could wait for a directory server, so only the local file is read. */
    FILE *users = fopen("/etc/passwd", "re");
    if (!users)
        return;
    struct passwd entry, *found;
    char fields[4096];
    while (fgetpwent_r(users, &entry, fields, sizeof fields, &found) == 0) {
        if (entry.pw_uid == peer.uid) {
            text_copy(name, size, entry.pw_name);
            break;
        }
    }
    (void)fclose(users);
}

static void on_client(void *context, int fd, const struct sockaddr *peer, int peer_size)
{
    (void)peer, (void)peer_size;
    struct control *control = context;
    struct bufferevent *stream =
        bufferevent_socket_new(loop_events(control->agent->env.loop), fd, BEV_OPT_CLOSE_ON_FREE);
    if (!stream) {
        listener_release(&control->listener);
        close(fd);
        return;
    }
    struct connection *connection = NEW(struct connection);
    connection->control = control;
    connection->stream = stream;
    connection->request =
        (struct control_request){.agent = control->agent, .user = connection->user};
    name_peer(fd, connection->user, sizeof connection->user);
    DL_APPEND(control->connections, connection);
    bufferevent_setcb(stream, on_readable, on_sent, on_ended, connection);
    bufferevent_set_timeouts(stream, &patience, &patience);
    bufferevent_set_max_single_write(stream, MIB);
    bufferevent_enable(stream, EV_READ);
}

struct control *control_open(struct agent *agent, const char *state_dir, struct error *error)
{
    struct control *control = NEW(struct control);
    control->agent = agent;
    control->path = xasprintf("%s/" CONTROL_SOCKET, state_dir);
    control->listener =
        (struct listener){.most = MOST_CLIENTS,
                          .accepted = on_client,
                          .busy = "{\"refused\":\"the service has too many clients; try again\"}\n",
                          .context = control};

    /* The journal's lock is held, so a socket that is there is a dead agent's. */
    unlink(control->path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int failure = fd < 0 ? errno : control_reach(fd, state_dir, true);
    /* Nobody can connect before listen(), so the mode is set in time. */
    if (!failure && chmod(control->path, 0660) == 0 &&
        listener_start(&control->listener, agent->env.loop, fd))
        return control;
    error_set(error, ERROR_DENIED, "cannot listen on %s: %s", control->path,
              strerror(failure ? failure : errno));
    if (fd >= 0)
        close(fd);
    control_close(control);
    return NULL;
}

void control_close(struct control *control)
{
    if (!control)
        return;
    struct connection *connection, *next;
    DL_FOREACH_SAFE (control->connections, connection, next) {
        struct evbuffer *output = bufferevent_get_output(connection->stream);
        evbuffer_unfreeze(output, 1);
        evbuffer_write(output, bufferevent_getfd(connection->stream));
        drop(connection);
    }
    listener_stop(&control->listener);
    unlink(control->path);
    free(control->path);
    free(control);
}
