#include "agent/api/web_body.h"

#include <stdatomic.h>
#include <zlib.h>

/* A larger one would keep the other clients waiting. */
#define LARGEST_TO_GZIP (16 * MIB)

enum {
    GZIP_WINDOW = 16 + MAX_WBITS, /* the 16 asks for gzip's header */
    GZIP_MEMORY_LEVEL = 8,
};

struct web_body {
    atomic_int owners;
    struct web_bytes plain, packed;
};

struct web_body *web_body_new(const char *type, struct buf *content)
{
    struct web_body *body = NEW(struct web_body);
    body->owners = 1;
    body->plain = (struct web_bytes){.type = type, .size = content->size};
    body->plain.data = buf_take(content);
    return body;
}

struct web_body *web_body_share(struct web_body *body)
{
    body->owners++;
    return body;
}

void web_body_release(struct web_body *body)
{
    if (!body || --body->owners)
        return;
    free((void *)body->plain.data);
    free((void *)body->packed.data);
    free(body);
}

static void pack(struct web_body *body)
{
    z_stream stream = {.next_in = (Bytef *)body->plain.data, .avail_in = (uInt)body->plain.size};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, GZIP_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return;
    stream.avail_out = (uInt)deflateBound(&stream, stream.avail_in);
    Bytef *room = stream.next_out = xcalloc(stream.avail_out, 1);
    if (deflate(&stream, Z_FINISH) == Z_STREAM_END)
        body->packed = (struct web_bytes){body->plain.type, xrealloc(room, stream.total_out, 1),
                                          stream.total_out, true};
    else
        free(room);
    deflateEnd(&stream);
}

struct web_bytes web_body_bytes(struct web_body *body, bool may_gzip)
{
    if (may_gzip && !body->packed.data && body->plain.size > KIB &&
        body->plain.size <= LARGEST_TO_GZIP)
        pack(body);
    return may_gzip && body->packed.data ? body->packed : body->plain;
}
