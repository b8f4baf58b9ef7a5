#include "agent/alerts/record.h"

#include "agent/core/job.h"
#include "base/crypto.h"
#include "providers/webhooks/webhook.h"
#include "signals/price_facts.h"

#include <string.h>
#include <unistd.h>

/* With these, a JSON message stays under the 20 kB that Standard Webhooks advises. */
enum {
    LONGEST_NAME = 500,
    LONGEST_SENTENCE = 1200,
    LARGEST_DETAILS = 6000,
};

static void set_line(json_t *record, const char *key, const char *text, size_t most)
{
    char line[LONGEST_SENTENCE + 1];
    text_copy(line, most + 1, text);
    json_set_text(record, key, *line ? line : NULL);
}

static void stamp(json_t *record, const char *status, wall_time now)
{
    AUTO_FREE char *id = xasprintf("msg_%.24s", crypto_nonce().text);
    json_set_text(record, "id", id);
    json_set_text(record, "status", status);
    json_set_time(record, "time", now);
}

/* People paste this into a shell, so a name that is more than a plain word is left out. */
static char *default_command(const struct job *job)
{
    static const char plain[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_./";
    if (job && !job->name[strspn(job->name, plain)])
        return xasprintf("gputide explain %s", job->name);
    return xstrdup("gputide status");
}

static void set_subject(json_t *record, const struct alert *alert)
{
    const struct job *job = alert->job;
    const struct workload *workload = job ? job->workload : NULL;
    set_line(record, "job", job ? job->name : NULL, LONGEST_NAME);
    set_line(record, "namespace", workload ? workload->namespace : NULL, LONGEST_NAME);
    set_line(record, "uid", workload ? workload->uid : NULL, LONGEST_NAME);
    set_line(record, "subject", job ? NULL : alert->subject, LONGEST_NAME);
    set_line(record, "policy", job && job->policy ? job->policy->name : alert->policy,
             LONGEST_NAME);
}

/* A field that does not fit, such as a long list of workers, is left out alone. */
static json_t *details_of(const json_t *extra)
{
    AUTO_JSON *all = json_deep_copy(extra);
    json_t *details = json_object(), *value;
    const char *key;
    size_t used = 0;
    json_object_foreach (all, key, value) {
        AUTO_FREE char *text = json_to_text(value);
        size_t size = strlen(key) + strlen(text) + strlen("\"\":,");
        if (used + size <= LARGEST_DETAILS) {
            json_object_set(details, key, value);
            used += size;
        }
    }
    return details;
}

json_t *alert_record_new(const struct alert *alert, bool dry_run, wall_time now)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    AUTO_FREE char *command = alert->next ? xstrdup(alert->next) : default_command(alert->job);

    json_t *record = json_object();
    stamp(record, alert->key ? "firing" : "event", now);
    json_set_time(record, "since", now);
    set_line(record, "key", alert->key, LONGEST_SENTENCE);
    json_set_text(record, "reason", reason_name(alert->reason));
    json_set_text(record, "severity", webhook_severities[alert->severity]);
    json_set_bool(record, "dry_run", dry_run);
    set_line(record, "host", *host ? host : "unnamed", LONGEST_NAME);
    set_subject(record, alert);
    set_line(record, "cause", alert->cause, LONGEST_SENTENCE);
    set_line(record, "action", alert->action, LONGEST_SENTENCE);
    set_line(record, "next", command, LONGEST_NAME);
    json_t *price = alert->job ? price_facts_blend(alert->job->facts) : NULL;
    if (price)
        json_object_set_new(record, "price", price);
    json_object_set_new(record, "details", details_of(alert->extra));
    return record;
}

void alert_record_link(json_t *record, const char *page_url)
{
    if (!page_url)
        return;
    AUTO_FREE char *fleet = xasprintf("%s%s", page_url, text_ends(page_url, "/") ? "" : "/");
    AUTO_FREE char *job = xstrdup(json_text_at(record, "job"));
    AUTO_BUF url = BUF(WEBHOOK_LONGEST_URL);
    buf_add_text(&url, fleet);
    for (char *rest = job, *part; (part = strsep(&rest, "/"));) {
        buf_add_text(&url, part == job ? "?job=" : "/");
        buf_add_url_encoded(&url, part);
    }
    json_set_text(record, "url", url.overflowed ? fleet : buf_text(&url));
}

json_t *alert_record_renewal(json_t *record, wall_time now)
{
    json_t *renewal = json_copy(record);
    json_set_time(renewal, "time", now);
    return renewal;
}

json_t *alert_record_revision(json_t *record, const json_t *latest)
{
    static const char *const words[] = {"cause", "action", "next", "details"};
    json_t *revision = json_copy(record);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        json_object_set(revision, words[i], json_object_get(latest, words[i]));
    return revision;
}

json_t *alert_record_resolution(json_t *record, const char *how, wall_time now)
{
    json_t *resolution = json_copy(record);
    stamp(resolution, "resolved", now);
    set_line(resolution, "resolution", how, LONGEST_NAME);
    return resolution;
}

bool alert_record_is_sound(const json_t *record)
{
    static const char *const needed[] = {"id", "status", "reason", "severity", "host"};
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (!json_text_at(record, needed[i]))
            return false;
    return json_time_at(record, "time") && json_time_at(record, "since");
}

bool alert_record_is_resolution(const json_t *record)
{
    return text_equal(json_text_at(record, "status"), "resolved");
}

enum severity alert_record_severity(const json_t *record)
{
    enum severity severity = SEVERITY_CRITICAL;
    while (severity && !text_equal(webhook_severities[severity], json_text_at(record, "severity")))
        severity--;
    return severity;
}
