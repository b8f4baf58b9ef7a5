/* Accepts clients on a socket, up to a limit, without ever spinning the loop. */
#pragma once

#include "base/io/loop.h"

struct sockaddr;

/* Embedded in its owner, who sets the first fields before starting it. */
struct listener {
    int most; /* clients at once */
    /* The owner takes over `fd`, which does not block, and calls listener_release() when it goes.
     */
    void (*accepted)(void *context, int fd, const struct sockaddr *peer, int peer_size);
    /* Optional: at the limit, hangs up on a client and gives true, so that the new one gets in. */
    bool (*make_room)(void *context);
    const char *busy; /* optional: sent to a client that is turned away */
    void *context;

    int count;
    struct evconnlistener *socket;
    struct timer resume;
};

/* Takes over `fd`, which is bound and does not block. If it fails, errno says why and `fd` is left.
 */
bool listener_start(struct listener *listener, struct loop *loop, int fd);
/* Harmless on one that has not started. */
void listener_stop(struct listener *listener);
void listener_release(struct listener *listener);
