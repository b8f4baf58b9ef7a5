/*
 * Receivers of alerts, one file a format. An alert here is the JSON object that docs/alerts.md
 * shows as `data`; its texts are single lines of UTF-8.
 */
#pragma once

#include "base/io/http.h"
#include "base/json.h"
#include "base/setting.h"

enum {
    WEBHOOK_LONGEST_URL = 700 /* of an alert's `url`, which needs no escaping in any format */
};

enum digest_period {
    DIGEST_NONE,
    DIGEST_WEEKLY,
};

/* One item of `alerts`. */
struct receiver {
    struct origin origin;
    const char *name, *url, *ca_file, *site;
    const char *secret, *old_secret; /* what the format signs or authenticates with */
    int min_severity;                /* a position in webhook_severities */
    struct text_list reasons, except_reasons, policies;
    msec group_wait;
    bool send_resolved;
    enum digest_period digest;
};

struct webhook_message {
    struct buf url;
    struct text_list headers;
    char *body;
    size_t count; /* of the alerts in it */
};

struct webhook_format {
    struct section section;
    size_t most_alerts, most_bytes; /* in one message */
    msec spacing;                   /* from one reply to the next message */
    msec repeat;                    /* of standing alerts, for a receiver that forgets them */
    bool keeps_state;               /* an alert stays open there until it is resolved */
    json_t *(*render)(const struct receiver *receiver, const json_t *alerts, msec now);
    /* Optional. Completes the URL and the headers. */
    void (*address)(const struct receiver *receiver, const json_t *alerts, msec now,
                    struct webhook_message *message);
    /* Optional. Reads the reply, and may set or reword `error`. */
    bool (*judge)(const struct http_reply *reply, bool accepted, struct error *error);
};

extern const struct section receiver_section;
extern const char *const webhook_severities[], *const webhook_digests[];

static inline const struct webhook_format *webhook_format_of(const struct receiver *receiver)
{
    return (const struct webhook_format *)receiver->origin.section;
}

/* Takes as many of the first `alerts` as fit in one message, and at least one. */
void webhook_compose(const struct receiver *receiver, const json_t *alerts, msec now,
                     struct webhook_message *message);
void webhook_message_clear(struct webhook_message *message);
struct http_call *webhook_post(struct http *http, const struct receiver *receiver,
                               const struct webhook_message *message, http_done *done,
                               void *context);
/* For `done`. ERROR_INVALID means that this message was refused, and that others may pass. */
bool webhook_accepted(const struct receiver *receiver, const struct http_reply *reply,
                      const struct error *failure, struct error *error);
