#include "agent/api/metrics.h"

#include "agent/alerts/outbox.h"
#include "agent/core/agent.h"
#include "agent/core/alert.h"
#include "agent/placeholders/placeholders.h"
#include "base/io/log.h"
#include "base/version.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Names and values in turn. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char *const directions[] = {"in", "same", "out"};

struct page {
    struct buf *out;
    const char *family;
};

void metrics_note_evaluation(struct metrics *metrics, const struct evaluation *evaluation)
{
    metrics->evaluations[evaluation->decision.reason]++;
}

static void note_outcome(struct metrics *metrics, const char *name)
{
    VEC_FOREACH (outcome, &metrics->outcomes)
        if (text_equal(outcome->name, name)) {
            outcome->count++;
            return;
        }
    VEC_PUSH(&metrics->outcomes, (struct outcome_count){xstrdup(name), 1});
}

void metrics_note_entry(struct metrics *metrics, const struct log_entry *entry, bool dry_run)
{
    int direction = 1 + (entry->to > entry->from) - (entry->to < entry->from);
    if (entry->type == ENTRY_RESIZE)
        metrics->resizes[entry->reason][direction][dry_run]++;
    else if (entry->type == ENTRY_BLOCKED)
        metrics->blocked[entry->reason]++;
    else if (entry->type == ENTRY_NOTICE)
        metrics->notices[entry->reason]++;
    else if (entry->type == ENTRY_OUTCOME && entry->outcome)
        note_outcome(metrics, entry->outcome);
}

void metrics_clear(struct metrics *metrics)
{
    VEC_FOREACH (outcome, &metrics->outcomes)
        free(outcome->name);
    VEC_CLEAR(&metrics->outcomes);
}

static void begin(struct page *page, const char *name, const char *help)
{
    page->family = name;
    buf_printf(page->out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
               text_ends(name, "_total") ? "counter" : "gauge");
}

static void add_label_value(struct buf *out, const char *text)
{
    char clean[1024];
    text_copy(clean, sizeof clean, text);
    for (const char *rest = clean; *rest;) {
        size_t plain = strcspn(rest, "\"\\");
        buf_add(out, rest, plain);
        rest += plain;
        if (*rest)
            buf_printf(out, "\\%c", *rest++);
    }
}

static void sample(struct page *page, const char *const *labels, double value)
{
    if (page->out->overflowed)
        return;
    buf_add_text(page->out, page->family);
    for (size_t i = 0; labels && labels[i]; i += 2) {
        buf_add_text(page->out, i ? "," : "{");
        buf_add_text(page->out, labels[i]);
        buf_add_text(page->out, "=\"");
        add_label_value(page->out, labels[i + 1]);
        buf_add_text(page->out, "\"");
    }
    buf_printf(page->out, "%s %.15g\n", labels ? "}" : "", value);
}

static void single(struct page *page, const char *name, const char *help, double value)
{
    begin(page, name, help);
    sample(page, NULL, value);
}

static double seconds(msec time)
{
    return (double)time / SECOND;
}

static void write_process(struct page *page, const struct agent *agent)
{
    struct rusage usage;
    char line[200];
    single(page, "process_start_time_seconds", "When the service started.",
           seconds(agent_to_wall(agent, agent->started)));
    if (getrusage(RUSAGE_SELF, &usage) == 0)
        single(page, "process_cpu_seconds_total", "User and system CPU time.",
               (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                   (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6);
    FILE *pages = fopen("/proc/self/statm", "re");
    if (!pages)
        return;
    const char *resident = fgets(line, sizeof line, pages) ? strchr(line, ' ') : NULL;
    if (resident)
        single(page, "process_resident_memory_bytes", "Resident memory.",
               strtod(resident, NULL) * (double)sysconf(_SC_PAGESIZE));
    fclose(pages);
}

static void write_agent(struct page *page, const struct agent *agent)
{
    begin(page, "gputide_build_info", "The version, as a label.");
    sample(page, LABELS("version", gputide_version), 1);
    single(page, "gputide_ready", "1 once the cluster has been read.", agent_is_ready(agent));
    single(page, "gputide_dry_run", "1 in a dry run.", agent_is_dry_run(agent));
    single(page, "gputide_standby", "1 on a host that waits for the Lease.",
           gate_is_standby(&agent->env.gate));
    single(page, "gputide_decision_lag_seconds", "How overdue the most overdue evaluation is.",
           seconds(agent_lag(agent)));
    single(page, "gputide_journal_working", "0 while the journal cannot be written.",
           journal_is_working(agent->journal));
    single(page, "gputide_log_lines_dropped_total",
           "Lines that standard error did not take in time.", (double)log_lines_dropped());
}

static void write_sources(struct page *page, const struct agent *agent)
{
    const struct source *source, *list = agent->env.sources.list;
    begin(page, "gputide_source_up",
          "1 if the source works, 0 if it fails or has not answered yet.");
    DL_FOREACH (list, source)
        sample(page, LABELS("source", source->name), source->state == SOURCE_OK);
    begin(page, "gputide_source_last_success_timestamp_seconds", "When the source last worked.");
    DL_FOREACH (list, source)
        if (source->last_ok)
            sample(page, LABELS("source", source->name),
                   seconds(agent_to_wall(agent, source->last_ok)));
    begin(page, "gputide_source_failures_total", "Failed tries.");
    DL_FOREACH (list, source)
        sample(page, LABELS("source", source->name), (double)source->failures);
    begin(page, "gputide_source_refused_total", "Objects, rows and series that were set aside.");
    DL_FOREACH (list, source)
        sample(page, LABELS("source", source->name), (double)source->refused);
}

static void write_by_reason(struct page *page, const char *name, const char *help,
                            const uint64_t *counts)
{
    begin(page, name, help);
    for (enum reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
        sample(page, LABELS("reason", reason_name(reason)), (double)counts[reason]);
}

static void write_decisions(struct page *page, const struct metrics *metrics, bool dry_run)
{
    write_by_reason(page, "gputide_evaluations_total", "Evaluations, by the reason they ended in.",
                    metrics->evaluations);
    write_by_reason(page, "gputide_blocked_total",
                    "Wanted changes that met something in their way.", metrics->blocked);
    write_by_reason(page, "gputide_notices_total",
                    "Things that happened to jobs, such as reclaims and manual resizes.",
                    metrics->notices);

    /* A counter that first appears at 1 hides that step from rate(), so likely ones start at 0. */
    begin(page, "gputide_resizes_total", "Resizes written, or in a dry run only logged.");
    for (enum reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
        for (size_t way = 0; way < COUNT_OF(directions); way++)
            for (int dry = 0; dry < 2; dry++)
                if (metrics->resizes[reason][way][dry] ||
                    (reason < REASON_MANUAL_RESIZE && dry == dry_run))
                    sample(page,
                           LABELS("reason", reason_name(reason), "direction", directions[way],
                                  "dry_run", dry ? "true" : "false"),
                           (double)metrics->resizes[reason][way][dry]);
    begin(page, "gputide_outcomes_total", "How changes ended.");
    VEC_FOREACH (outcome, &metrics->outcomes)
        sample(page, LABELS("outcome", outcome->name), (double)outcome->count);
}

static void write_alert_counts(struct page *page, const uint64_t counts[][SEVERITY_COUNT])
{
    for (enum reason reason = 0; reason < REASON_COUNT; reason++)
        for (int severity = 0; severity < SEVERITY_COUNT; severity++)
            if (counts[reason][severity])
                sample(
                    page,
                    LABELS("reason", reason_name(reason), "severity", webhook_severities[severity]),
                    (double)counts[reason][severity]);
}

static void write_alerts(struct page *page, const struct agent *agent)
{
    static const char *const families[][2] = {
        {"gputide_alerts_queued", "Alerts that wait for the receiver."},
        {"gputide_alerts_oldest_queued_seconds", "How long the oldest of them has waited."},
        {"gputide_alerts_delivered_total", "Alerts that the receiver accepted."},
        {"gputide_alerts_dropped_total", "Alerts that were given up."},
    };
    begin(page, "gputide_alerts_raised_total",
          "Alerts raised, whether or not a receiver took them.");
    write_alert_counts(page, alert_figures(agent)->raised);
    begin(page, "gputide_alerts_standing", "Conditions that have not been resolved.");
    write_alert_counts(page, alert_figures(agent)->standing);

    for (size_t family = 0; family < COUNT_OF(families); family++) {
        const struct outbox *outbox;
        begin(page, families[family][0], families[family][1]);
        for (size_t i = 0; (outbox = alert_outbox(agent, i)); i++) {
            struct outbox_figures figures = outbox_figures(outbox);
            double values[] = {(double)figures.queued,
                               figures.oldest ? seconds(agent_now(agent) - figures.oldest) : 0,
                               (double)figures.delivered, (double)figures.dropped};
            sample(page, LABELS("receiver", outbox_receiver(outbox)->name), values[family]);
        }
    }
}

/* Prometheus keeps the label `job` for itself. `label` may be NULL. */
static void job_sample(struct page *page, const struct job *job, const char *label,
                       const char *text, double value)
{
    if (job->evaluated)
        sample(page, LABELS("workload", job->name, "policy", job->policy->name, label, text),
               value);
}

static void write_jobs(struct page *page, const struct agent *agent)
{
    static const struct {
        const char *name, *help;
        size_t offset;
    } sizes[] = {
        {"gputide_job_workers", "The job's size.", offsetof(struct decision, size)},
        {"gputide_job_target_workers", "The size that is wanted.",
         offsetof(struct decision, target)},
        {"gputide_job_min_workers", "The least size allowed.", offsetof(struct decision, floor)},
        {"gputide_job_max_workers", "The greatest size allowed.", offsetof(struct decision, cap)},
    };
    const struct job *job = NULL;
    size_t count = 0;
    begin(page, "gputide_job_reason", "The reason that the job's last evaluation ended in.");
    for (; (job = agent_next_job(agent, job)); count++)
        job_sample(page, job, "reason", reason_name(job->decision.reason), 1);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        begin(page, sizes[i].name, sizes[i].help);
        while ((job = agent_next_job(agent, job)))
            job_sample(page, job, NULL, NULL,
                       *(const int *)((const char *)&job->decision + sizes[i].offset));
    }

    /* The others are as old as the last evaluation, or repeat what is above. */
    unsigned shown = ~(FACT_BIT(FACT_JOB_AGE) | FACT_BIT(FACT_TIME_HOUR) |
                       FACT_BIT(FACT_TIME_WEEKDAY) | FACT_BIT(FACT_JOB_SIZE));
    begin(page, "gputide_job_fact", "A fact as the last evaluation saw it; absent if unknown.");
    while ((job = agent_next_job(agent, job)))
        for (enum fact_id id = 0; id < FACT_COUNT; id++)
            if (job->evaluated && isfinite(job->facts[id]) && (shown & FACT_BIT(id)))
                job_sample(page, job, "fact", fact_name(id), job->facts[id]);
    single(page, "gputide_jobs", "Jobs that a policy selects.", (double)count);
}

static void write_placeholders(struct page *page, const struct agent *agent)
{
    struct placeholder_figures figures = placeholders_figures(agent);
    begin(page, "gputide_placeholders", "Pods that hold a node, or wait for one, for a job.");
    sample(page, LABELS("state", "placed"), figures.placed);
    sample(page, LABELS("state", "waiting"), figures.waiting);
    single(page, "gputide_placeholder_refusals_total", "Writes for placeholders that were refused.",
           (double)figures.refused);
}

void metrics_write(const struct metrics *metrics, const struct agent *agent, struct buf *out)
{
    struct page page = {.out = out};
    write_agent(&page, agent);
    write_process(&page, agent);
    write_sources(&page, agent);
    write_decisions(&page, metrics, agent_is_dry_run(agent));
    write_alerts(&page, agent);
    write_placeholders(&page, agent);
    write_jobs(&page, agent);
}
