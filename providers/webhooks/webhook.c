#include "providers/webhooks/format.h"

#include <string.h>

#define LONGEST_POST (15 * SECOND)

const char *const webhook_severities[] = {"info", "warning", "critical", NULL};
const char *const webhook_digests[] = {"none", "weekly", NULL};

const struct section receiver_section = {
    .name = "receiver",
    .size = sizeof(struct receiver),
    .settings =
        (const struct setting[]){
            {SETTING(struct receiver, name, NAME), .required = true},
            {SETTING(struct receiver, ca_file, PATH)},
            {SETTING(struct receiver, site, TEXT)},
            {SETTING(struct receiver, reasons, TEXTS)},
            {SETTING(struct receiver, except_reasons, TEXTS)},
            {SETTING(struct receiver, policies, TEXTS)},
            {0},
        },
    .tag = "format",
    .default_variant = "json",
    .variants =
        (const struct section *const[]){
            &json_webhook.section,
            &slack_webhook.section,
            &teams_webhook.section,
            &dingtalk_webhook.section,
            &pagerduty_webhook.section,
            &alertmanager_webhook.section,
            NULL,
        },
};

const struct setting webhook_chat_settings[] = {
    {RECEIVER_URL, .required = true}, {RECEIVER_SEVERITY("info")}, {RECEIVER_GROUP_WAIT("2s")},
    {RECEIVER_SEND_RESOLVED},         {RECEIVER_DIGEST},           {0},
};

bool webhook_has_status(const json_t *alert, const char *status)
{
    return text_equal(json_text_at(alert, "status"), status);
}

struct digest_hex webhook_identity(const struct receiver *receiver, const json_t *alert)
{
    const char *key = json_text_at(alert, "key");
    AUTO_FREE char *whole =
        xasprintf("%s\n%d\n%s", receiver->site ? receiver->site : "",
                  json_true_at(alert, "dry_run"), key ? key : json_text_at(alert, "id"));
    struct digest_hex identity = crypto_hex(crypto_sha256(whole, strlen(whole)));
    identity.text[24] = '\0';
    return identity;
}

const char *webhook_site(const struct receiver *receiver, const json_t *alert)
{
    return receiver->site ? receiver->site : json_text_at(alert, "host");
}

void webhook_compose(const struct receiver *receiver, const json_t *alerts, msec now,
                     struct webhook_message *message)
{
    const struct webhook_format *format = webhook_format_of(receiver);
    *message = (struct webhook_message){.url = BUF(MIB)};
    AUTO_JSON *taken = json_array();
    for (size_t i = 0; i < json_array_size(alerts) && i < format->most_alerts; i++)
        json_array_append(taken, json_array_get(alerts, i));
    for (;;) {
        AUTO_JSON *body = format->render(receiver, taken, now);
        message->body = json_to_text(body);
        message->count = json_array_size(taken);
        size_t size = strlen(message->body);
        if (size <= format->most_bytes || message->count <= 1)
            break;
        size_t fitting = message->count * format->most_bytes / size;
        while (json_array_size(taken) > (fitting ? fitting : 1))
            json_array_remove(taken, json_array_size(taken) - 1);
        free(message->body);
    }
    buf_add_text(&message->url, receiver->url);
    http_header(&message->headers, "Content-Type: application/json");
    if (format->address)
        format->address(receiver, taken, now, message);
}

void webhook_message_clear(struct webhook_message *message)
{
    buf_clear(&message->url);
    text_list_clear(&message->headers);
    free(message->body);
}

struct http_call *webhook_post(struct http *http, const struct receiver *receiver,
                               const struct webhook_message *message, http_done *done,
                               void *context)
{
    return http_send(http, &(struct http_request){
                               .url = buf_text(&message->url),
                               .headers = &message->headers,
                               .body = message->body,
                               .tls = &(struct http_tls){.ca_file = receiver->ca_file},
                               .timeout = LONGEST_POST,
                               .reply_limit = 256 * KIB,
                               .done = done,
                               .context = context,
                           });
}

static void add_fix(int status, struct error *error)
{
    const char *fix = NULL;
    if (status == 400 || status == 413 || status == 422) {
        fix = error->class == ERROR_INVALID ? "check that `format` suits this receiver" : NULL;
    } else if (error->class == ERROR_DENIED && status) {
        fix = "check the receiver's URL and secret";
    } else if (status / 100 == 3) {
        error->class = ERROR_MISSING;
        fix = "redirects are not followed, so give the final URL";
    } else if (error->class == ERROR_MISSING || error->class == ERROR_INVALID) {
        error->class = ERROR_MISSING;
        fix = "check the receiver's URL";
    }
    if (fix)
        text_format(error->text, sizeof error->text, "%s; %s", error->text, fix);
}

bool webhook_accepted(const struct receiver *receiver, const struct http_reply *reply,
                      const struct error *failure, struct error *error)
{
    const struct webhook_format *format = webhook_format_of(receiver);
    /* The status is the answer, even if the page that follows it is too long or is cut off. */
    bool accepted = reply->status / 100 == 2;
    if (!accepted)
        *error = *failure;
    if (format->judge)
        accepted = format->judge(reply, accepted, error);
    if (!accepted && reply->status / 100 != 2)
        add_fix(reply->status, error);
    return accepted;
}
