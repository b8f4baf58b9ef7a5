/* Which conditions stand and who has been told of them, and what goes into the outboxes. */
#include "agent/alerts/alerts.h"

#include "agent/alerts/record.h"
#include "agent/core/findings.h"
#include "agent/standby/lease.h"

#include <string.h>

#define STANDING_SPACE "alerts"
#define REVIEW_PERIOD (5 * SECOND)
#define ORPHAN_GRACE (10 * MINUTE)
/* A severity that wavers must not page again and again, so it falls only after this long. */
#define TIME_TO_EASE (10 * MINUTE)

enum {
    MOST_DESCRIBED = 100,
    MOST_REMARKED = 10,
};

static const struct receiver *receiver_of(const struct destination *destination)
{
    return outbox_receiver(destination->outbox);
}

struct standing *alerts_find(const struct alerts *alerts, const char *key)
{
    struct standing *standing = NULL;
    if (alerts && key)
        HASH_FIND_STR(alerts->standing, key, standing);
    return standing;
}

static struct standing *hold(struct alerts *alerts, const char *key, json_t *record)
{
    struct standing *standing = NEW(struct standing);
    standing->key = xstrdup(key);
    standing->record = json_incref(record);
    standing->reason = reason_named(json_text_at(record, "reason"));
    standing->severity = alert_record_severity(record);
    standing->dry_run = json_true_at(record, "dry_run");
    standing->uid = json_text_at(record, "uid");
    HASH_ADD_KEYPTR(hh, alerts->standing, standing->key, strlen(key), standing);
    alerts->figures.standing[standing->reason][standing->severity]++;
    /* A simulated run ends when it has no timer left. */
    if (!loop_is_simulated(alerts->agent->env.loop) || alerts->destinations.count)
        timer_start_by(&alerts->review, REVIEW_PERIOD);
    return standing;
}

static void release(struct alerts *alerts, struct standing *standing)
{
    alerts->figures.standing[standing->reason][standing->severity]--;
    HASH_DEL(alerts->standing, standing);
    json_decref(standing->record);
    json_decref(standing->milder);
    text_list_clear(&standing->told);
    free(standing->key);
    free(standing);
}

void alerts_store(struct alerts *alerts, const struct standing *standing)
{
    AUTO_JSON *stored = json_pack("{sO}", "alert", standing->record);
    VEC_FOREACH (name, &standing->told)
        json_array_append_new(json_child_array(stored, "told"), json_text(*name));
    journal_put(alerts->agent->journal, STANDING_SPACE, standing->key, stored);
    if (standing->told.count)
        takeover_share_condition(alerts, standing->key, stored);
}

static bool may_send(const struct alerts *alerts)
{
    return alerts->destinations.count && !gate_is_silent(&alerts->agent->env.gate);
}

/* News of a receiver's own outage could only reach it once that is over. */
static bool is_for(const struct destination *destination, const json_t *record)
{
    return receiver_wants(receiver_of(destination), record) &&
           !text_equal(json_text_at(record, "subject"), outbox_source(destination->outbox)->name);
}

static void route(struct alerts *alerts, struct standing *standing)
{
    standing->routed = may_send(alerts);
    VEC_FOREACH (destination, &alerts->destinations) {
        const char *name = receiver_of(destination)->name;
        if (standing->routed && !text_list_has(&standing->told, name) &&
            is_for(destination, standing->record)) {
            text_list_add(&standing->told, name);
            AUTO_JSON *record = alert_record_renewal(standing->record, agent_wall(alerts->agent));
            outbox_add(destination->outbox, record);
        }
    }
    alerts_store(alerts, standing);
}

static bool hears_of_end(const struct receiver *receiver)
{
    return receiver->send_resolved || webhook_format_of(receiver)->keeps_state;
}

/*
 * A receiver that gets the `successor` needs to hear of the end only if it keeps alerts open. It
 * then opens another, which pages anew at its own severity.
 */
static void end(struct alerts *alerts, struct standing *standing, const char *how,
                const json_t *successor)
{
    AUTO_JSON *resolution = NULL;
    /* The leader answers for a condition that both hosts know of. */
    if (alerts->agent->env.gate.needs_lease && lease_other_holder(alerts->agent) &&
        shared_get(alerts->conditions, shared_id(standing->key, NULL).text))
        text_list_clear(&standing->told);
    takeover_share_condition(alerts, standing->key, NULL);
    VEC_FOREACH (destination, &alerts->destinations) {
        const struct receiver *receiver = receiver_of(destination);
        bool superseded = successor && is_for(destination, successor);
        if (!text_list_has(&standing->told, receiver->name) ||
            !(superseded ? webhook_format_of(receiver)->keeps_state : hears_of_end(receiver)))
            continue;
        if (!resolution)
            resolution =
                alert_record_resolution(standing->record, how, loop_wall(alerts->agent->env.loop));
        outbox_add(destination->outbox, resolution);
    }
    journal_put(alerts->agent->journal, STANDING_SPACE, standing->key, NULL);
    release(alerts, standing);
}

void alerts_send_event(struct alerts *alerts, json_t *record)
{
    VEC_FOREACH (destination, &alerts->destinations)
        if (is_for(destination, record))
            outbox_add(destination->outbox, record);
}

void alerts_send_to(struct agent *agent, const char *receiver, json_t *record)
{
    const struct alerts *alerts = agent->modules[MODULE_ALERTS];
    VEC_FOREACH (destination, &alerts->destinations)
        if (text_equal(receiver_of(destination)->name, receiver))
            outbox_add(destination->outbox, record);
}

static json_t *linked_record(const struct agent *agent, const struct alert *alert, bool dry_run)
{
    json_t *record = alert_record_new(alert, dry_run, agent_wall(agent));
    alert_record_link(record, agent->config->settings->external_url);
    return record;
}

/* Keeps `status`, repeats and the resolution true, and sends nothing. */
static void refresh(struct alerts *alerts, struct standing *standing, const struct alert *alert)
{
    bool milder = alert->severity < standing->severity;
    if (milder == (standing->milder != NULL) &&
        text_equal(alert->cause, json_text_at(standing->record, "cause")) &&
        text_equal(alert->action, json_text_at(standing->record, "action")))
        return;
    AUTO_JSON *latest = linked_record(alerts->agent, alert, standing->dry_run);
    json_t *record = alert_record_revision(standing->record, latest);
    json_decref(standing->record);
    standing->record = record;
    standing->uid = json_text_at(record, "uid");
    if (!standing->milder)
        standing->milder_since = loop_steady(alerts->agent->env.loop);
    json_decref(standing->milder);
    standing->milder = milder ? json_incref(latest) : NULL;
}

static void ease(struct alerts *alerts, struct standing *standing)
{
    AUTO_JSON *record = json_incref(standing->milder);
    AUTO_FREE char *key = xstrdup(standing->key);
    end(alerts, standing, "it has become less severe", record);
    route(alerts, hold(alerts, key, record));
}

void alert_raise(struct agent *agent, const struct alert *alert)
{
    struct alerts *alerts = agent->modules[MODULE_ALERTS];
    if (!alerts || !alerts->agent)
        return;
    bool dry_run = agent_is_dry_run(agent);
    struct standing *standing = alerts_find(alerts, alert->key);
    if (standing)
        standing->confirm_by = 0;
    if (standing && alert->severity <= standing->severity && dry_run == standing->dry_run) {
        refresh(alerts, standing, alert);
        return;
    }
    alerts->figures.raised[alert->reason][alert->severity]++;
    if (!alert->key && !alerts->destinations.count)
        return;

    AUTO_JSON *record = linked_record(agent, alert, dry_run);
    if (standing)
        end(alerts, standing, "a newer alert takes its place", record);
    if (alert->key)
        route(alerts, hold(alerts, alert->key, record));
    else if (may_send(alerts))
        alerts_send_event(alerts, record);
    else
        takeover_hold_event(alerts, record);
}

void alert_resolve(struct agent *agent, const char *key, const char *how)
{
    struct standing *standing = alerts_find(agent->modules[MODULE_ALERTS], key);
    if (standing)
        end(agent->modules[MODULE_ALERTS], standing, how, NULL);
}

bool alert_is_standing(const struct agent *agent, const char *key)
{
    return alerts_find(agent->modules[MODULE_ALERTS], key) != NULL;
}

const struct alert_figures *alert_figures(const struct agent *agent)
{
    return &((const struct alerts *)agent->modules[MODULE_ALERTS])->figures;
}

const struct outbox *alert_outbox(const struct agent *agent, size_t index)
{
    const struct alerts *alerts = agent->modules[MODULE_ALERTS];
    return index < alerts->destinations.count ? alerts->destinations.items[index].outbox : NULL;
}

/* Says why nobody is left to resolve it, if that is so. */
static const char *why_orphaned(const struct agent *agent, const struct standing *standing)
{
    const char *policy = json_text_at(standing->record, "policy");
    if (standing->uid)
        return agent_is_ready(agent) && !agent_job(agent, standing->uid)
                   ? "the job is no longer managed"
                   : NULL;
    if (policy && !config_policy_named(agent->config, policy))
        return "the policy is no longer configured";
    if (standing->reason == REASON_SOURCE_DOWN &&
        !source_find(&agent->env.sources, json_text_at(standing->record, "subject")))
        return "the source is no longer configured";
    return NULL;
}

static void repeat(struct alerts *alerts, struct destination *destination, msec now)
{
    const struct receiver *receiver = receiver_of(destination);
    msec period = webhook_format_of(receiver)->repeat;
    if (!period || now < destination->repeat_at || outbox_figures(destination->outbox).queued)
        return;
    destination->repeat_at = now + period;
    for (struct standing *standing = alerts->standing; standing; standing = standing->hh.next)
        if (text_list_has(&standing->told, receiver->name))
            outbox_repeat(destination->outbox, standing->record);
}

static void review(void *context)
{
    struct alerts *alerts = context;
    msec now = loop_steady(alerts->agent->env.loop);
    struct standing *standing, *next;
    HASH_ITER (hh, alerts->standing, standing, next) {
        const char *why = why_orphaned(alerts->agent, standing);
        standing->orphaned_since = why ? time_earliest(standing->orphaned_since, now) : 0;
        if (why && now - standing->orphaned_since >= ORPHAN_GRACE)
            end(alerts, standing, why, NULL);
        else if (standing->confirm_by && now >= standing->confirm_by &&
                 agent_is_ready(alerts->agent))
            end(alerts, standing, "the host that has taken over does not find it", NULL);
        else if (standing->milder && now - standing->milder_since >= TIME_TO_EASE)
            ease(alerts, standing);
        else if (!standing->routed && !why && may_send(alerts))
            route(alerts, standing);
    }
    if (may_send(alerts))
        VEC_FOREACH (destination, &alerts->destinations)
            repeat(alerts, destination, now);
    if (alerts->standing)
        timer_start(&alerts->review, REVIEW_PERIOD);
}

static struct outbox *take_outbox(struct alerts *alerts, const char *name)
{
    VEC_FOREACH (destination, &alerts->destinations) {
        struct outbox *outbox = destination->outbox;
        if (outbox && text_equal(outbox_receiver(outbox)->name, name)) {
            destination->outbox = NULL;
            return outbox;
        }
    }
    return NULL;
}

static void reconfigure(void *self, const struct config *old)
{
    (void)old;
    struct alerts *alerts = self;
    struct agent *agent = alerts->agent;
    const struct alert_settings *settings = config_values(agent->config, &alert_section);
    if (agent->options.read_only)
        return;

    __typeof__(alerts->destinations) destinations = {0};
    VEC_FOREACH (item, &settings->alerts) {
        const struct receiver *receiver = *item;
        struct outbox *outbox = take_outbox(alerts, receiver->name);
        if (outbox)
            outbox_configure(outbox, receiver);
        else
            outbox = outbox_open(&agent->env, agent->journal, alerts->undelivered, receiver);
        VEC_PUSH(&destinations, (struct destination){.outbox = outbox});
    }
    VEC_FOREACH (destination, &alerts->destinations)
        if (destination->outbox)
            outbox_close(destination->outbox, true);
    VEC_CLEAR(&alerts->destinations);
    alerts->destinations = destinations;

    for (struct standing *standing = alerts->standing; standing; standing = standing->hh.next)
        standing->routed = false;
    if (alerts->standing && destinations.count)
        timer_start_by(&alerts->review, 0);
    heartbeat_configure(&alerts->heartbeat, agent, settings->heartbeat);
}

struct standing *alerts_restore(struct alerts *alerts, const char *key, const json_t *stored)
{
    json_t *record = json_at(stored, "alert"), *told = json_at(stored, "told");
    struct standing *standing = alerts_find(alerts, key);
    if (!standing)
        standing = hold(alerts, key, record);
    for (size_t i = 0; i < json_array_size(told); i++) {
        const char *name = json_string_value(json_array_get(told, i));
        if (name && !text_list_has(&standing->told, name))
            text_list_add(&standing->told, name);
    }
    return standing;
}

static void restore_standing(void *context, const char *key, const json_t *value)
{
    struct alerts *alerts = context;
    if (alert_record_is_sound(json_at(value, "alert")))
        alerts_restore(alerts, key, value);
    else
        journal_put(alerts->agent->journal, STANDING_SPACE, key, NULL);
}

static void restore_letter(void *context, const char *key, const json_t *value)
{
    struct alerts *alerts = context;
    if (alert_record_is_sound(value))
        VEC_FOREACH (destination, &alerts->destinations)
            if (outbox_restore(destination->outbox, key, value))
                return;
    log_warning("the undelivered alert %s is dropped: no receiver can take it", key);
    journal_put(alerts->agent->journal, OUTBOX_SPACE, key, NULL);
}

static bool start(void *self, struct agent *agent, struct error *error)
{
    (void)error;
    struct alerts *alerts = self;
    alerts->agent = agent;
    timer_init(&alerts->review, agent->env.loop, review, alerts);
    takeover_start(alerts);
    reconfigure(alerts, NULL);
    journal_load(agent->journal, STANDING_SPACE, restore_standing, alerts);
    journal_load(agent->journal, OUTBOX_SPACE, restore_letter, alerts);
    return true;
}

static void stop(void *self)
{
    struct alerts *alerts = self;
    timer_stop(&alerts->review);
    heartbeat_configure(&alerts->heartbeat, NULL, NULL);
    VEC_FOREACH (destination, &alerts->destinations)
        outbox_close(destination->outbox, false);
    VEC_CLEAR(&alerts->destinations);
    while (alerts->standing)
        release(alerts, alerts->standing);
    takeover_stop(alerts);
    alerts->agent = NULL;
}

static void forget(void *self, struct job *job, bool deleted)
{
    struct alerts *alerts = self;
    struct standing *standing, *next;
    HASH_ITER (hh, alerts->standing, standing, next)
        if (deleted && text_equal(standing->uid, job->workload->uid))
            end(alerts, standing, "the job was deleted", NULL);
}

static void list_standing(const struct alerts *alerts, enum severity severity, json_t *status,
                          json_t *listed)
{
    for (const struct standing *standing = alerts->standing;
         standing && json_array_size(listed) < MOST_DESCRIBED; standing = standing->hh.next) {
        if (standing->severity != severity)
            continue;
        const json_t *record = standing->record;
        const char *job = json_text_at(record, "job");
        const char *about = job ? job : json_text_at(record, "subject");
        json_array_append_new(listed, json_deep_copy(record));
        if (json_array_size(listed) <= MOST_REMARKED)
            module_remark(status, "alerts", "%s %s%s%s, since %s", json_text_at(record, "severity"),
                          json_text_at(record, "reason"), about ? " on " : "", about ? about : "",
                          time_format(json_time_at(record, "since")).text);
    }
}

static void describe_job(void *self, struct job *job, bool in_full, json_t *row)
{
    if (!in_full)
        return;
    json_t *listed = json_child_array(row, "alerts");
    for (const struct standing *standing = ((const struct alerts *)self)->standing; standing;
         standing = standing->hh.next)
        if (text_equal(standing->uid, job->uid))
            json_array_append_new(listed, json_deep_copy(standing->record));
}

static void describe(void *self, json_t *status)
{
    const struct alerts *alerts = self;
    json_t *described = json_child_object(status, "alerts");
    json_t *listed = json_child_array(described, "standing");
    size_t count = HASH_COUNT(alerts->standing);
    json_set_int(described, "standing_count", (int64_t)count);
    /* The worst first, so that they are not among those left out. */
    for (int severity = SEVERITY_CRITICAL; severity >= SEVERITY_INFO; severity--)
        list_standing(alerts, (enum severity)severity, status, listed);
    if (count > MOST_REMARKED)
        module_remark(status, "alerts", "and %zu more", count - MOST_REMARKED);

    json_t *receivers = json_child_array(described, "receivers");
    VEC_FOREACH (destination, &alerts->destinations) {
        struct outbox_figures figures = outbox_figures(destination->outbox);
        const char *name = receiver_of(destination)->name;
        json_t *row = json_append_object(receivers);
        json_set_text(row, "name", name);
        json_set_int(row, "queued", (int64_t)figures.queued);
        json_set_int(row, "delivered", (int64_t)figures.delivered);
        json_set_int(row, "dropped", (int64_t)figures.dropped);
        if (figures.queued)
            module_remark(status, "alerts", "%zu waiting for %s since %s", figures.queued, name,
                          time_format(agent_to_wall(alerts->agent, figures.oldest)).text);
    }
}

static void diagnose(void *self, struct job *job, const struct evaluation *evaluation,
                     struct doctor *doctor)
{
    (void)evaluation;
    const struct alerts *alerts = self;
    const struct alert_settings *settings = config_values(alerts->agent->config, &alert_section);
    size_t count = settings->alerts.count;
    if (job)
        return;
    if (count)
        doctor_find(doctor, VERDICT_OK, "alerts",
                    "%zu receiver%s, not tried here; `gputide test-alert` sends a real message",
                    count, text_plural((int64_t)count));
    else
        doctor_find(doctor, VERDICT_WARNING, "alerts",
                    "nobody hears of reclaims or outages; add a receiver to `alerts`");
}

const struct module alerts_module = {
    .settings = &alert_section,
    .check = alert_settings_check,
    .size = sizeof(struct alerts),
    .start = start,
    .reconfigure = reconfigure,
    .stop = stop,
    .forget = forget,
    .describe = describe,
    .describe_job = describe_job,
    .diagnose = diagnose,
};
