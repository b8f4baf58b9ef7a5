/* DingTalk's group robots: 20,000 bytes a message, 20 messages a minute. */
#include "providers/webhooks/format.h"

#include <string.h>

static json_t *render(const struct receiver *receiver, const json_t *alerts, msec now)
{
    (void)now;
    return json_pack("{ss s{so}}", "msgtype", "text", "text", "content",
                     webhook_chat_text(receiver, alerts, webhook_escape_mention));
}

static void address(const struct receiver *receiver, const json_t *alerts, msec now,
                    struct webhook_message *message)
{
    (void)alerts;
    if (!receiver->secret)
        return;
    AUTO_FREE char *content = xasprintf("%lld\n%s", (long long)now, receiver->secret);
    struct digest digest =
        crypto_hmac(receiver->secret, strlen(receiver->secret), content, strlen(content));
    AUTO_FREE char *signature = base64_encode(digest.bytes, sizeof digest.bytes);
    buf_printf(&message->url, "%ctimestamp=%lld", strchr(receiver->url, '?') ? '&' : '?',
               (long long)now);
    buf_add_parameter(&message->url, "sign", signature);
}

/* Failures come as HTTP 200. Their `errmsg` may quote the token, so only the code is told. */
static bool judge(const struct http_reply *reply, bool accepted, struct error *error)
{
    if (!accepted)
        return false;
    AUTO_JSON *answer = json_parse(reply->body, reply->size, NULL);
    if (!json_is_integer(json_at(answer, "errcode")))
        return error_set(error, ERROR_MISSING,
                         "the reply has no errcode; check that the URL is a DingTalk robot's");
    long long code = json_int_at(answer, "errcode", 0);
    switch (code) {
    case 0:
        return true;
    case -1:
        return error_set(error, ERROR_TEMPORARY, "DingTalk error -1: it is busy");
    case 130101:
    case 410100:
    case 660026:
        error_set(error, ERROR_THROTTLED,
                  "DingTalk error %lld: too many messages; give gputide a robot of its own", code);
        error->retry_after = 10 * MINUTE;
        return false;
    case 310000:
        return error_set(error, ERROR_DENIED,
                         "DingTalk error 310000: the robot's security settings refuse it; check "
                         "the secret, the keyword (\"gputide\" works) and the allowed addresses");
    default:
        /* The 4301xx codes are about what a message says. */
        if (code / 100 == 4301)
            return error_set(error, ERROR_INVALID, "DingTalk error %lld: it refuses the text",
                             code);
        return error_set(error, ERROR_DENIED,
                         "DingTalk error %lld; check the robot and its access_token", code);
    }
}

static const struct setting settings[] = {
    {RECEIVER_URL, .required = true},
    {SETTING(struct receiver, secret, SECRET)},
    {RECEIVER_SEVERITY("info")},
    {RECEIVER_GROUP_WAIT("2s")},
    {RECEIVER_SEND_RESOLVED},
    {RECEIVER_DIGEST},
    {0},
};

const struct webhook_format dingtalk_webhook = {
    .section = {.name = "dingtalk", .size = sizeof(struct receiver), .settings = settings},
    .most_alerts = 50,
    .most_bytes = 18000,
    .spacing = 3200,
    .render = render,
    .address = address,
    .judge = judge,
};
