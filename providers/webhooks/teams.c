/* Microsoft Teams, through a Workflows webhook: 28 KB a message, four messages a second. */
#include "providers/webhooks/format.h"

#include <string.h>

/* A TextRun takes no Markdown, but it does expand {{DATE()}}, and Teams looks for <at> tags. */
static const char *escape(const char *text)
{
    if (*text == '{' && text[1] == '{')
        return "{\u200b";
    return *text == '<' ? "<\u200b" : webhook_escape_mention(text);
}

/* Returns the new block's one run of text. */
static json_t *add_line(json_t *body, const char *text, const char *spacing)
{
    json_t *block = json_append_object(body);
    json_set_text(block, "type", "RichTextBlock");
    json_set_text(block, "spacing", spacing);
    json_t *run = json_append_object(json_child_array(block, "inlines"));
    json_set_text(run, "type", "TextRun");
    json_set_text(run, "text", text);
    return run;
}

static const char *colour(const json_t *alert)
{
    const char *severity = json_text_at(alert, "severity");
    if (webhook_has_status(alert, "resolved"))
        return "Good";
    if (text_equal(severity, "critical"))
        return "Attention";
    return text_equal(severity, "warning") ? "Warning" : "Default";
}

static void add_alert(json_t *body, const json_t *alert)
{
    AUTO_BUF text = BUF(MIB);
    webhook_add_headline(&text, alert, escape);
    json_t *headline = add_line(body, buf_text(&text), "Medium");
    json_set_text(headline, "weight", "Bolder");
    json_set_text(headline, "color", colour(alert));

    buf_reset(&text);
    webhook_add_details(&text, alert, escape);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        if (text_starts(line, WEBHOOK_LINK_LABEL))
            json_object_set_new(add_line(body, line, "None"), "selectAction",
                                json_pack("{ss ss}", "type", "Action.OpenUrl", "url",
                                          line + strlen(WEBHOOK_LINK_LABEL)));
        else if (*line)
            add_line(body, line, "None");
}

static json_t *render(const struct receiver *receiver, const json_t *alerts, msec now)
{
    (void)now;
    AUTO_BUF title = BUF(MIB);
    json_t *body = json_array();
    webhook_add_title(&title, receiver, alerts, escape);
    add_line(body, buf_text(&title), "None");
    for (size_t i = 0; i < json_array_size(alerts); i++)
        add_alert(body, json_array_get(alerts, i));
    return json_pack("{ss s[{ss s{ss ss ss s{ss} so}}]}", "type", "message", "attachments",
                     "contentType", "application/vnd.microsoft.card.adaptive", "content", "$schema",
                     "http://adaptivecards.io/schemas/adaptive-card.json", "type", "AdaptiveCard",
                     "version", "1.2", "msteams", "width", "Full", "body", body);
}

const struct webhook_format teams_webhook = {
    .section = {.name = "teams",
                .size = sizeof(struct receiver),
                .settings = webhook_chat_settings},
    .most_alerts = 30,
    .most_bytes = 14000, /* Teams counts UTF-16 */
    .spacing = SECOND,
    .render = render,
};
