/* As much of Protocol Buffers' wire format as Ray's two calls need. */
#pragma once

#include "base/buf.h"

#include <stdint.h>

struct protobuf {
    const char *data;
    size_t size;
};

struct protobuf_field {
    uint64_t number;
    uint64_t value;        /* of a whole number or a flag */
    struct protobuf bytes; /* of text or a message */
};

/* Takes the next field off the message. False at its end, or with bytes left if it is damaged. */
bool protobuf_next(struct protobuf *message, struct protobuf_field *field);
void protobuf_add_number(struct buf *message, unsigned number, uint64_t value);
void protobuf_add_bytes(struct buf *message, unsigned number, const void *data, size_t size);
