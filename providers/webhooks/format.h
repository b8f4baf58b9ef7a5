/* What the formats share. */
#pragma once

#include "base/crypto.h"
#include "providers/webhooks/webhook.h"

extern const struct webhook_format json_webhook, slack_webhook, teams_webhook, dingtalk_webhook,
    pagerduty_webhook, alertmanager_webhook;

#define RECEIVER_URL SETTING(struct receiver, url, SECRET_URL)
#define RECEIVER_SEVERITY(word)                                                                    \
    SETTING(struct receiver, min_severity, WORD), .words = webhook_severities, .fallback = (word)
#define RECEIVER_GROUP_WAIT(duration)                                                              \
    SETTING(struct receiver, group_wait, DURATION), .fallback = (duration), .most = HOUR
#define RECEIVER_SEND_RESOLVED SETTING(struct receiver, send_resolved, BOOL), .fallback = "true"
#define RECEIVER_DIGEST                                                                            \
    SETTING(struct receiver, digest, WORD), .words = webhook_digests, .fallback = "none"

/* Begins the last line of an alert's details, if it has a `url`. */
#define WEBHOOK_LINK_LABEL "Page: "

/* The keys of a chat that takes nothing but a secret URL. */
extern const struct setting webhook_chat_settings[];

bool webhook_has_status(const json_t *alert, const char *status);
/* The same for every message about one condition, on either host of a pair. */
struct digest_hex webhook_identity(const struct receiver *receiver, const json_t *alert);
/* The receiver's `site`, or else the host that raised the alert. */
const char *webhook_site(const struct receiver *receiver, const json_t *alert);

/* Gives the stand-in for the character at `text`, or NULL to keep it. */
typedef const char *webhook_escape(const char *text);

/*
 * An alert as plain text: one line, and the lines below it. After `escape`, which may be NULL,
 * both together are under 3,400 bytes.
 */
void webhook_add_headline(struct buf *out, const json_t *alert, webhook_escape *escape);
void webhook_add_details(struct buf *out, const json_t *alert, webhook_escape *escape);
/* The first line of a chat message, under 300 bytes. */
void webhook_add_title(struct buf *out, const struct receiver *receiver, const json_t *alerts,
                       webhook_escape *escape);
/* A whole chat message. */
json_t *webhook_chat_text(const struct receiver *receiver, const json_t *alerts,
                          webhook_escape *escape);
/* Parts an '@' from the name after it, invisibly, so that it mentions nobody. */
const char *webhook_escape_mention(const char *text);
