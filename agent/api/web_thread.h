/* The server's thread, and what passes between it and the loop. Only web_server.c needs this. */
#pragma once

#include "agent/api/web_server.h"
#include "base/io/mailbox.h"

struct web_client;
struct web_thread;

/* It goes to the loop as a request, and comes back once, with its reply. */
struct exchange {
    struct web_request request; /* first, so that a request leads back here */
    int status;
    struct web_body *body;

    /* The thread's. */
    struct web_client *client;
    /* The loop's. */
    struct web_server *server;
    struct timer deadline;
    struct exchange *prev, *next;
};

/* Takes over `fd`, a bound socket. Each exchange is posted to `requests`. */
struct web_thread *web_thread_start(int fd, const struct web_options *options,
                                    struct mailbox *requests, struct error *error);
void web_thread_reply(struct web_thread *thread, struct exchange *exchange);
/* Closes every connection, and frees its exchange wherever that is. */
void web_thread_stop(struct web_thread *thread);
