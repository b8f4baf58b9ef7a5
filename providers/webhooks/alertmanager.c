/* Alertmanager's API v2. Labels are an alert's identity, and what is not repeated lapses. */
#include "providers/webhooks/format.h"

#include <string.h>

#define API_PATH "/api/v2/alerts"
#define REPEAT MINUTE
#define LAPSES_AFTER (5 * REPEAT)

static void copy_text(json_t *to, const char *name, const json_t *alert, const char *key)
{
    if (json_text_at(alert, key))
        json_set_text(to, name, json_text_at(alert, key));
}

static void add_alert(json_t *item, const struct receiver *receiver, const json_t *alert, msec now)
{
    static const char *const as_labels[] = {"reason", "severity", "namespace", "policy", "subject"};
    json_t *labels = json_child_object(item, "labels");
    AUTO_FREE char *name = xasprintf("gputide-%s", json_text_at(alert, "reason"));
    json_set_text(labels, "alertname", name);
    json_set_text(labels, "service", "gputide");
    json_set_text(labels, "condition", webhook_identity(receiver, alert).text);
    json_set_text(labels, "dry_run", json_true_at(alert, "dry_run") ? "true" : "false");
    for (size_t i = 0; i < COUNT_OF(as_labels); i++)
        copy_text(labels, as_labels[i], alert, as_labels[i]);
    copy_text(labels, "workload", alert, "job");
    if (receiver->site)
        json_set_text(labels, "site", receiver->site);

    AUTO_BUF summary = BUF(MIB);
    json_t *annotations = json_child_object(item, "annotations");
    webhook_add_headline(&summary, alert, NULL);
    json_set_text(annotations, "summary", buf_text(&summary));
    copy_text(annotations, "description", alert, "cause");
    copy_text(annotations, "action", alert, "action");
    copy_text(annotations, "price", alert, "price.summary");
    copy_text(annotations, "next", alert, "next");
    copy_text(annotations, "resolution", alert, "resolution");
    copy_text(annotations, "host", alert, "host");
    copy_text(item, "generatorURL", alert, "url");

    msec end =
        webhook_has_status(alert, "resolved") ? json_time_at(alert, "time") : now + LAPSES_AFTER;
    json_set_time(item, "startsAt", time_earliest(json_time_at(alert, "since"), end));
    json_set_time(item, "endsAt", end);
}

static json_t *render(const struct receiver *receiver, const json_t *alerts, msec now)
{
    json_t *body = json_array();
    for (size_t i = 0; i < json_array_size(alerts); i++)
        add_alert(json_append_object(body), receiver, json_array_get(alerts, i), now);
    return body;
}

/* The URL may be the server's, or that of the API itself. */
static void address(const struct receiver *receiver, const json_t *alerts, msec now,
                    struct webhook_message *message)
{
    (void)alerts, (void)now;
    size_t query = strcspn(receiver->url, "?#"), size = query;
    while (size && receiver->url[size - 1] == '/')
        size--;
    buf_reset(&message->url);
    buf_add(&message->url, receiver->url, size);
    if (!text_ends(buf_text(&message->url), API_PATH))
        buf_add_text(&message->url, API_PATH);
    buf_add_text(&message->url, receiver->url + query);
    if (receiver->secret)
        http_header(&message->headers, "Authorization: Bearer %s", receiver->secret);
}

static const struct setting settings[] = {
    {RECEIVER_URL, .required = true},
    {SETTING_AS("token", struct receiver, secret, SECRET)},
    {RECEIVER_SEVERITY("warning")},
    {0},
};

const struct webhook_format alertmanager_webhook = {
    .section = {.name = "alertmanager", .size = sizeof(struct receiver), .settings = settings},
    .most_alerts = 64,
    .most_bytes = 256 * KIB,
    .repeat = REPEAT,
    .keeps_state = true,
    .render = render,
    .address = address,
};
