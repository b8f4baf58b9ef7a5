/*
 * Alerts. Modules raise them through core/alert.h, and this folder delivers them.
 *
 * An event is sent once. A condition has a key and stands until it is resolved; alerts.c keeps the
 * conditions, and who has been told of each. Either kind becomes a record (record.h), which the
 * filters (settings.h) route into one journalled queue for each receiver (outbox.h).
 *
 * A standby sends nothing, but keeps what it would have sent. takeover.c shares the queues and the
 * conditions with it, so that as the new leader it sends what is missing and repeats nothing.
 */
#pragma once

#include "agent/alerts/heartbeat.h"
#include "agent/alerts/outbox.h"
#include "agent/core/agent.h"
#include "agent/core/alert.h"

struct standing {
    char *key;
    json_t *record;
    enum reason reason;
    enum severity severity;
    bool dry_run;
    const char *uid;       /* of its job, in `record`; may be NULL */
    struct text_list told; /* receivers, by name */
    bool routed;           /* offered to all the present receivers */
    msec orphaned_since;   /* on the steady clock */
    json_t *milder;        /* what it becomes if it stays less severe */
    msec milder_since;
    msec confirm_by; /* inherited from the other host, and not yet raised on this one */
    UT_hash_handle hh;
};

struct destination {
    struct outbox *outbox;
    msec repeat_at; /* on the steady clock */
};

struct alerts {
    struct agent *agent;
    struct standing *standing;
    VEC(struct destination) destinations;
    struct alert_figures figures;
    struct heartbeat heartbeat;
    struct timer review;

    struct shared_table *undelivered, *conditions;
    json_t *held; /* events that were raised while this host had to be silent */
};

/* alerts.c */
struct standing *alerts_find(const struct alerts *alerts, const char *key);
/* Makes it stand, if it does not, and notes who has been told. `stored` is as journalled. */
struct standing *alerts_restore(struct alerts *alerts, const char *key, const json_t *stored);
void alerts_store(struct alerts *alerts, const struct standing *standing);
void alerts_send_event(struct alerts *alerts, json_t *record);
/* To that receiver alone, whatever its filters. */
void alerts_send_to(struct agent *agent, const char *receiver, json_t *record);

/* takeover.c */
void takeover_start(struct alerts *alerts);
void takeover_stop(struct alerts *alerts);
/* `stored` is NULL once the condition has ended. */
void takeover_share_condition(struct alerts *alerts, const char *key, json_t *stored);
void takeover_hold_event(struct alerts *alerts, json_t *record);
