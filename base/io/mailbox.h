/* Hands things to a loop from another thread, in order. */
#pragma once

#include "base/io/loop.h"

struct mailbox;

/* `receive` runs on the loop, for one item a turn. */
struct mailbox *mailbox_new(struct loop *loop, void (*receive)(void *context, void *item),
                            void *context);
/* From any thread. */
void mailbox_post(struct mailbox *mailbox, void *item);
/* Nobody may post any more. Items that are left are forgotten. */
void mailbox_free(struct mailbox *mailbox);
