/* Alerts as plain text for people. No format is given markup, so none can be injected. */
#include "providers/webhooks/format.h"

#include <string.h>

static void add_field(struct buf *out, const char *before, const char *text, size_t most,
                      webhook_escape *escape)
{
    if (!text || !*text)
        return;
    buf_add_text(out, before);
    for (size_t start = out->size; *text;) {
        size_t length = text_utf8_length(text);
        const char *stand_in = !length || text_unprintable(text) ? "?"
                               : escape                          ? escape(text)
                                                                 : NULL;
        size_t size = stand_in ? strlen(stand_in) : length;
        if (out->size - start + size > most) {
            buf_add_text(out, "...");
            return;
        }
        buf_add(out, stand_in ? stand_in : text, size);
        text += length ? length : 1;
    }
}

void webhook_add_headline(struct buf *out, const json_t *alert, webhook_escape *escape)
{
    const char *job = json_text_at(alert, "job");
    buf_printf(out, "%s[%s] %s", json_true_at(alert, "dry_run") ? "[dry run] " : "",
               webhook_has_status(alert, "resolved") ? "resolved" : json_text_at(alert, "severity"),
               json_text_at(alert, "reason"));
    add_field(out, ": ", job ? job : json_text_at(alert, "subject"), 400, escape);
}

static void add_digest(struct buf *out, const json_t *alert, webhook_escape *escape)
{
    size_t index, start = out->size;
    const json_t *line;
    json_array_foreach (json_at(alert, "details.lines"), index, line)
        if (out->size - start < 2100)
            add_field(out, index ? "\n" : "", json_string_value(line), 600, escape);
    add_field(out, "\nIn full: ", json_text_at(alert, "next"), 200, escape);
}

void webhook_add_details(struct buf *out, const json_t *alert, webhook_escape *escape)
{
    if (json_at(alert, "details.lines")) {
        add_digest(out, alert, escape);
        return;
    }
    if (webhook_has_status(alert, "resolved")) {
        msec lasted = json_time_at(alert, "time") - json_time_at(alert, "since");
        buf_printf(out, "After %s", duration_format(time_latest(lasted, 0)).text);
        add_field(out, ": ", json_text_at(alert, "resolution"), 800, escape);
        add_field(out, "\nWas: ", json_text_at(alert, "cause"), 1400, escape);
        return;
    }
    const char *url = json_text_at(alert, "url");
    size_t link = url ? strlen("\n" WEBHOOK_LINK_LABEL) + strnlen(url, WEBHOOK_LONGEST_URL) : 0;
    add_field(out, "Cause: ", json_text_at(alert, "cause"), 1400 - link, escape);
    add_field(out, "\nAction: ", json_text_at(alert, "action"), 900, escape);
    add_field(out, "\nPrice: ", json_text_at(alert, "price.summary"), 150, escape);
    add_field(out, "\nNext: ", json_text_at(alert, "next"), 500, escape);
    buf_printf(out, "\nTime: %s", time_format(json_time_at(alert, "since")).text);
    add_field(out, "\n" WEBHOOK_LINK_LABEL, url, WEBHOOK_LONGEST_URL, NULL);
}

void webhook_add_title(struct buf *out, const struct receiver *receiver, const json_t *alerts,
                       webhook_escape *escape)
{
    buf_add_text(out, "gputide");
    add_field(out, " on ", webhook_site(receiver, json_array_get(alerts, 0)), 200, escape);
    if (json_array_size(alerts) > 1)
        buf_printf(out, ": %zu alerts", json_array_size(alerts));
}

json_t *webhook_chat_text(const struct receiver *receiver, const json_t *alerts,
                          webhook_escape *escape)
{
    AUTO_BUF text = BUF(MIB);
    webhook_add_title(&text, receiver, alerts, escape);
    for (size_t i = 0; i < json_array_size(alerts); i++) {
        buf_add_text(&text, i ? "\n\n" : "\n");
        webhook_add_headline(&text, json_array_get(alerts, i), escape);
        buf_add_text(&text, "\n");
        webhook_add_details(&text, json_array_get(alerts, i), escape);
    }
    return json_text(buf_text(&text));
}

const char *webhook_escape_mention(const char *text)
{
    return *text == '@' ? "@\u200b" : NULL;
}
