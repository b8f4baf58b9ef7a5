/* PagerDuty's Events API v2: one event a message, 120 a minute. */
#include "providers/webhooks/format.h"

static json_t *payload_of(const struct receiver *receiver, json_t *alert)
{
    AUTO_BUF headline = BUF(MIB);
    char summary[1024];
    const char *cause = json_text_at(alert, "cause"), *job = json_text_at(alert, "job");
    webhook_add_headline(&headline, alert, NULL);
    text_format(summary, sizeof summary, "%s: %s", buf_text(&headline), cause ? cause : "");
    return json_pack("{ss ss ss ss ss ss* ss* sO}", "summary", summary, "source",
                     webhook_site(receiver, alert), "severity", json_text_at(alert, "severity"),
                     "timestamp", json_text_at(alert, "time"), "class",
                     json_text_at(alert, "reason"), "component",
                     job ? job : json_text_at(alert, "subject"), "group",
                     json_text_at(alert, "policy"), "custom_details", alert);
}

static json_t *render(const struct receiver *receiver, const json_t *alerts, msec now)
{
    (void)now;
    json_t *alert = json_array_get(alerts, 0), *event = json_object();
    bool resolved = webhook_has_status(alert, "resolved");
    AUTO_FREE char *key = xasprintf("gputide-%s", webhook_identity(receiver, alert).text);
    json_set_text(event, "routing_key", receiver->secret);
    json_set_text(event, "event_action", resolved ? "resolve" : "trigger");
    json_set_text(event, "dedup_key", key);
    if (!resolved) {
        json_set_text(event, "client", "gputide");
        json_object_set_new(event, "payload", payload_of(receiver, alert));
    }
    if (!resolved && json_text_at(alert, "url"))
        json_object_set_new(
            event, "links",
            json_pack("[{ss ss}]", "href", json_text_at(alert, "url"), "text", "Open in gputide"));
    return event;
}

/* Every event is within PagerDuty's limits, so a 400 is about the key, and the alert can wait. */
static bool judge(const struct http_reply *reply, bool accepted, struct error *error)
{
    if (reply->status == 400)
        error_set(error, ERROR_DENIED,
                  "HTTP 400; check that routing_key is the key of an Events API v2 integration");
    return accepted;
}

static const struct setting settings[] = {
    {RECEIVER_URL, .fallback = "https://events.pagerduty.com/v2/enqueue"},
    {SETTING_AS("routing_key", struct receiver, secret, SECRET), .required = true},
    {RECEIVER_SEVERITY("critical")},
    {0},
};

const struct webhook_format pagerduty_webhook = {
    .section = {.name = "pagerduty", .size = sizeof(struct receiver), .settings = settings},
    .most_alerts = 1,
    .spacing = 550,
    .keeps_state = true,
    .render = render,
    .judge = judge,
};
