/* The body of a reply. It never changes, so any number of replies can share it, on any thread. */
#pragma once

#include "base/buf.h"

#define WEB_HTML "text/html; charset=utf-8"
#define WEB_JSON "application/json"
#define WEB_TEXT "text/plain; charset=utf-8"

struct web_body;

struct web_bytes {
    const char *type; /* a literal */
    const void *data;
    size_t size;
    bool gzipped;
};

/* Takes over what `content` holds. */
struct web_body *web_body_new(const char *type, struct buf *content);
struct web_body *web_body_share(struct web_body *body);
/* Accepts NULL. */
void web_body_release(struct web_body *body);

/* For the server's thread alone. It compresses a body once, for the first client that takes gzip.
 */
struct web_bytes web_body_bytes(struct web_body *body, bool may_gzip);
