/* Digests and encodings for request signing, over OpenSSL. */
#pragma once

#include "base/buf.h"

struct digest {
    unsigned char bytes[32];
};

struct digest_hex {
    char text[65];
};

struct digest crypto_sha256(const void *data, size_t size);
struct digest crypto_hmac(const void *key, size_t key_size, const void *data, size_t size);
struct digest_hex crypto_hex(struct digest digest);
/* The time that it takes says nothing of where they differ. */
bool crypto_same_secret(const char *given, const char *secret);
/* 64 unpredictable hex digits. */
struct digest_hex crypto_nonce(void);

/* The caller frees the result. */
char *base64_encode(const void *data, size_t size);
/* Appends the bytes to `out`. White space is skipped and padding is optional. */
bool base64_decode(const char *text, struct buf *out);
