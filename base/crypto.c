#include "base/crypto.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <string.h>

struct digest crypto_sha256(const void *data, size_t size)
{
    struct digest digest;
    if (!EVP_Digest(data, size, digest.bytes, NULL, EVP_sha256(), NULL))
        abort();
    return digest;
}

struct digest crypto_hmac(const void *key, size_t key_size, const void *data, size_t size)
{
    struct digest digest;
    if (!HMAC(EVP_sha256(), key ? key : "", (int)key_size, data, size, digest.bytes, NULL))
        abort();
    return digest;
}

struct digest_hex crypto_hex(struct digest digest)
{
    struct digest_hex hex = {""};
    for (size_t i = 0; i < sizeof digest.bytes; i++) {
        hex.text[2 * i] = "0123456789abcdef"[digest.bytes[i] >> 4];
        hex.text[2 * i + 1] = "0123456789abcdef"[digest.bytes[i] & 15];
    }
    return hex;
}

bool crypto_same_secret(const char *given, const char *secret)
{
    struct digest a = crypto_sha256(given, strlen(given)),
                  b = crypto_sha256(secret, strlen(secret));
    return CRYPTO_memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

struct digest_hex crypto_nonce(void)
{
    struct digest digest;
    if (RAND_bytes(digest.bytes, sizeof digest.bytes) != 1)
        abort();
    return crypto_hex(digest);
}

char *base64_encode(const void *data, size_t size)
{
    unsigned char *text = xcalloc((size + 2) / 3 * 4 + 1, 1);
    EVP_EncodeBlock(text, data, (int)size);
    return (char *)text;
}

bool base64_decode(const char *text, struct buf *out)
{
    AUTO_FREE unsigned char *digits = xcalloc(strlen(text) + 4, 1);
    size_t count = 0;
    for (; *text && *text != '='; text++)
        if (!isspace((unsigned char)*text))
            digits[count++] = (unsigned char)*text;
    if (text[strspn(text, "= \t\r\n")] || count % 4 == 1)
        return false;

    /* EVP_DecodeBlock wants whole groups, and counts their padding as bytes. */
    size_t size = count * 3 / 4;
    while (count % 4)
        digits[count++] = '=';
    AUTO_FREE unsigned char *bytes = xcalloc(count, 1);
    return EVP_DecodeBlock(bytes, digits, (int)count) >= 0 && buf_add(out, bytes, size);
}
