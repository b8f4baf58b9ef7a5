/* JSON, signed as Standard Webhooks specifies. One alert a message, so that its id never changes.
 */
#include "providers/webhooks/format.h"

#include <string.h>

#define KEY_PREFIX "whsec_"

static bool decode_key(const char *secret, struct buf *key)
{
    const char *encoded = text_starts(secret, KEY_PREFIX) ? secret + strlen(KEY_PREFIX) : secret;
    return base64_decode(encoded, key) && key->size >= 24 && key->size <= 64;
}

static void check_key(const struct receiver *receiver, const char *name, const char *secret,
                      struct faults *faults)
{
    AUTO_BUF key = BUF(KIB);
    if (text_starts(secret, KEY_PREFIX) && !decode_key(secret, &key))
        setting_fault(faults, receiver, name,
                      "after \"" KEY_PREFIX "\" a key is 24 to 64 bytes in base64; make one with "
                      "`echo " KEY_PREFIX "$(openssl rand -base64 32)`");
}

static void check(void *values, struct faults *faults)
{
    const struct receiver *receiver = values;
    check_key(receiver, "secret", receiver->secret, faults);
    check_key(receiver, "old_secret", receiver->old_secret, faults);
}

static json_t *render(const struct receiver *receiver, const json_t *alerts, msec now)
{
    (void)now;
    json_t *alert = json_copy(json_array_get(alerts, 0)), *body = json_object();
    AUTO_FREE char *type = xasprintf("alert.%s", json_text_at(alert, "status"));
    json_set_text(alert, "site", receiver->site);
    json_set_text(body, "type", type);
    json_set_text(body, "timestamp", json_text_at(alert, "time"));
    json_object_set_new(body, "data", alert);
    return body;
}

static void add_signature(struct buf *out, const char *secret, const char *content)
{
    if (!secret)
        return;
    AUTO_BUF key = BUF(KIB);
    struct digest digest = decode_key(secret, &key)
                               ? crypto_hmac(key.data, key.size, content, strlen(content))
                               : crypto_hmac(secret, strlen(secret), content, strlen(content));
    AUTO_FREE char *signature = base64_encode(digest.bytes, sizeof digest.bytes);
    buf_printf(out, " v1,%s", signature);
}

static void address(const struct receiver *receiver, const json_t *alerts, msec now,
                    struct webhook_message *message)
{
    const char *id = json_text_at(json_array_get(alerts, 0), "id");
    long long seconds = now / SECOND;
    AUTO_FREE char *content = xasprintf("%s.%lld.%s", id, seconds, message->body);
    AUTO_BUF signatures = BUF(KIB);
    add_signature(&signatures, receiver->secret, content);
    add_signature(&signatures, receiver->old_secret, content);
    http_header(&message->headers, "webhook-id: %s", id);
    http_header(&message->headers, "webhook-timestamp: %lld", seconds);
    if (signatures.size)
        http_header(&message->headers, "webhook-signature:%s", signatures.data);
}

static const struct setting settings[] = {
    {RECEIVER_URL, .required = true},
    {SETTING(struct receiver, secret, SECRET)},
    {SETTING(struct receiver, old_secret, SECRET)},
    {RECEIVER_SEVERITY("info")},
    {RECEIVER_SEND_RESOLVED},
    {RECEIVER_DIGEST},
    {0},
};

const struct webhook_format json_webhook = {
    .section = {.name = "json",
                .size = sizeof(struct receiver),
                .settings = settings,
                .check = check},
    .most_alerts = 1,
    .render = render,
    .address = address,
};
