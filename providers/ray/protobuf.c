#include "providers/ray/protobuf.h"

enum wire_type {
    VARINT = 0,
    FIXED_64 = 1,
    SIZED = 2,
    FIXED_32 = 5,
};

static bool take_varint(struct protobuf *message, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && message->size; shift += 7) {
        unsigned char byte = (unsigned char)*message->data++;
        message->size--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

bool protobuf_next(struct protobuf *message, struct protobuf_field *field)
{
    struct protobuf rest = *message;
    uint64_t tag;
    if (!take_varint(&rest, &tag))
        return false;
    *field = (struct protobuf_field){.number = tag >> 3};
    uint64_t type = tag & 7, size = type == FIXED_64 ? 8 : type == FIXED_32 ? 4 : 0;
    if (type == VARINT || type == SIZED ? !take_varint(&rest, type == SIZED ? &size : &field->value)
                                        : !size)
        return false;
    if (size > rest.size)
        return false;
    field->bytes = (struct protobuf){rest.data, size};
    *message = (struct protobuf){rest.data + size, rest.size - size};
    return true;
}

static void add_varint(struct buf *message, uint64_t value)
{
    do {
        unsigned char byte = (unsigned char)((value & 0x7f) | (value > 0x7f ? 0x80 : 0));
        buf_add(message, &byte, 1);
        value >>= 7;
    } while (value);
}

void protobuf_add_number(struct buf *message, unsigned number, uint64_t value)
{
    add_varint(message, number << 3 | VARINT);
    add_varint(message, value);
}

void protobuf_add_bytes(struct buf *message, unsigned number, const void *data, size_t size)
{
    add_varint(message, number << 3 | SIZED);
    add_varint(message, size);
    buf_add(message, data, size);
}
