#include "base/io/mailbox.h"

#include "base/alloc.h"
#include "base/hash.h"

#include <event2/event.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct letter {
    void *item;
    struct letter *prev, *next;
};

struct mailbox {
    void (*receive)(void *context, void *item);
    void *context;
    int fd; /* counts the letters */
    struct event *arrival;
    pthread_mutex_t lock;
    struct letter *letters;
};

static void *take(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    struct letter *letter = mailbox->letters;
    DL_DELETE(mailbox->letters, letter);
    pthread_mutex_unlock(&mailbox->lock);
    void *item = letter->item;
    free(letter);
    return item;
}

static void on_arrival(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct mailbox *mailbox = context;
    eventfd_t one;
    if (eventfd_read(fd, &one) == 0)
        mailbox->receive(mailbox->context, take(mailbox));
}

struct mailbox *mailbox_new(struct loop *loop, void (*receive)(void *context, void *item),
                            void *context)
{
    struct mailbox *mailbox = NEW(struct mailbox);
    mailbox->receive = receive;
    mailbox->context = context;
    mailbox->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    if (mailbox->fd < 0)
        abort();
    pthread_mutex_init(&mailbox->lock, NULL);
    mailbox->arrival =
        event_new(loop_events(loop), mailbox->fd, EV_READ | EV_PERSIST, on_arrival, mailbox);
    event_add(mailbox->arrival, NULL);
    return mailbox;
}

void mailbox_post(struct mailbox *mailbox, void *item)
{
    struct letter *letter = NEW(struct letter);
    letter->item = item;
    pthread_mutex_lock(&mailbox->lock);
    DL_APPEND(mailbox->letters, letter);
    pthread_mutex_unlock(&mailbox->lock);
    eventfd_write(mailbox->fd, 1);
}

void mailbox_free(struct mailbox *mailbox)
{
    while (mailbox->letters)
        take(mailbox);
    event_free(mailbox->arrival);
    close(mailbox->fd);
    pthread_mutex_destroy(&mailbox->lock);
    free(mailbox);
}
