#include "base/io/listener.h"

#include <event2/listener.h>
#include <string.h>
#include <unistd.h>

static void pause_for(struct listener *listener, msec span)
{
    evconnlistener_disable(listener->socket);
    timer_start(&listener->resume, span);
}

static void resume(void *context)
{
    evconnlistener_enable(((struct listener *)context)->socket);
}

static void on_accept(struct evconnlistener *socket, evutil_socket_t fd, struct sockaddr *peer,
                      int peer_size, void *context)
{
    (void)socket;
    struct listener *listener = context;
    if (listener->count >= listener->most &&
        !(listener->make_room && listener->make_room(listener->context))) {
        if (listener->busy)
            send(fd, listener->busy, strlen(listener->busy), MSG_NOSIGNAL | MSG_DONTWAIT);
        close(fd);
        return;
    }
    /* libevent accepts for as long as clients queue, and frees their sockets only afterwards. */
    if (++listener->count == listener->most)
        pause_for(listener, 2);
    listener->accepted(listener->context, fd, peer, peer_size);
}

/* Out of descriptors, the socket would stay readable for ever. */
static void on_accept_failed(struct evconnlistener *socket, void *context)
{
    (void)socket;
    pause_for(context, SECOND);
}

bool listener_start(struct listener *listener, struct loop *loop, int fd)
{
    timer_init(&listener->resume, loop, resume, listener);
    listener->socket =
        evconnlistener_new(loop_events(loop), on_accept, listener,
                           LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 2 * listener->most, fd);
    if (listener->socket)
        evconnlistener_set_error_cb(listener->socket, on_accept_failed);
    return listener->socket;
}

void listener_stop(struct listener *listener)
{
    if (!listener->socket)
        return;
    timer_stop(&listener->resume);
    evconnlistener_free(listener->socket);
    listener->socket = NULL;
}

void listener_release(struct listener *listener)
{
    listener->count--;
}
