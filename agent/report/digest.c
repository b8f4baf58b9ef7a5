/*
 * Sends last week's report to the receivers that ask for a digest. The week that each last got is a
 * shared record, so that neither a restart nor a standby sends it again.
 */
#include "agent/alerts/alerts.h"
#include "agent/alerts/record.h"
#include "agent/report/figures.h"
#include "agent/report/formats.h"
#include "agent/report/load.h"
#include "agent/report/summary.h"

#include <math.h>

#define WEEK (7 * DAY)

/* By then the week's last slices are in the journal. */
static const msec after_week = 5 * MINUTE;
static const msec look_period = 5 * MINUTE;

enum {
    MOST_NAMED = 5
};

struct digests {
    struct agent *agent;
    struct shared_table *sent; /* by receiver: {"until": the end of that week} */
    struct timer timer;

    /* One is built at a time. While `task` runs, the rest is its own. */
    struct task *task;
    char *receiver, *state_dir;
    struct report_query query;
    atomic_bool abandoned;
    json_t *details; /* NULL if it failed */
    struct error error;
};

static void add_line(json_t *lines, const char *format, ...) PRINTF(2, 3);

static void add_line(json_t *lines, const char *format, ...)
{
    AUTO_FORMATTED(text, format);
    char line[500];
    text_copy(line, sizeof line, text);
    json_array_append_new(lines, json_text(line));
}

static void name_dearest(const struct report *report, json_t *lines)
{
    const struct report_row *row = report->tables.items[0].rows;
    for (int named = 0; row && named < MOST_NAMED; row = row->hh.next, named++) {
        double work = figure_value(row, row->dry_run ? FIGURE_DRY_WORK_CHANGE : FIGURE_WORK_CHANGE);
        double saving = figure_value(row, row->dry_run ? FIGURE_DRY_SAVING : FIGURE_SAVING);
        AUTO_BUF line = BUF(KIB);
        if (isnan(saving))
            buf_add_text(&line, "saving not known");
        else
            buf_printf(&line, "%s %s", row->dry_run ? "would have saved" : "saved",
                       summary_money(saving).text);
        if (fabs(work) >= 0.05)
            buf_printf(&line, ", with %s GPU-hours %s work", figure_format(fabs(work), 1).text,
                       work < 0 ? "less" : "more");
        add_line(lines, "- %.120s: paid %s, %s", row->job, figure_text(row, FIGURE_SPEND).text,
                 buf_text(&line));
    }
}

static json_t *details_of(const struct report *report)
{
    json_t *details = json_object(), *lines = json_child_array(details, "lines");
    json_set_time(details, "since", report->since);
    json_set_time(details, "until", report->until);
    for (const struct report_row *total = report->totals.rows; total; total = total->hh.next) {
        AUTO_SUMMARY summary = summary_of(report, total);
        add_line(lines, "%s", summary.headline);
        VEC_FOREACH (cause, &summary.causes)
            add_line(lines, "%s", *cause);
        json_array_append_new(json_child_array(details, "totals"),
                              report_row_to_json(total, (struct report_split){0}));
    }
    msec blind = 0;
    VEC_FOREACH (span, &report->unobserved)
        blind += span->end - span->start;
    if (!report->totals.rows)
        add_line(lines, "The ledger has no job in that week.");
    if (blind >= HOUR)
        add_line(lines, "No figure covers the %s in which the service saw nothing.",
                 duration_format(blind - blind % MINUTE).text);
    if (report->tables.items[0].rows)
        add_line(lines, "The jobs that spent the most:");
    name_dearest(report, lines);
    return details;
}

static void build(void *context)
{
    struct digests *self = context;
    AUTO_REPORT report = {0};
    const struct report_source source = {
        .state_dir = self->state_dir, .now = self->query.until, .abandoned = &self->abandoned};
    if (report_load(&report, &self->query, &source, &self->error))
        self->details = details_of(&report);
}

static wall_time sent_until(const struct digests *self, const char *receiver)
{
    return json_int_at(shared_get(self->sent, shared_id(receiver, NULL).text), "until", 0);
}

static void note_sent(struct digests *self, const char *receiver, wall_time until)
{
    AUTO_JSON *record = json_pack("{sI}", "until", (json_int_t)until);
    shared_put(self->sent, shared_id(receiver, NULL).text, record);
}

static void send_digest(struct digests *self)
{
    struct agent *agent = self->agent;
    struct short_text since = report_period_name(PERIOD_DAY, self->query.since);
    struct short_text until = report_period_name(PERIOD_DAY, self->query.until);
    AUTO_FREE char *subject = xasprintf("the week of %s", since.text);
    AUTO_FREE char *next = xasprintf("gputide report --since %sT00:00:00Z --until %sT00:00:00Z",
                                     since.text, until.text);
    const struct alert alert = {
        .reason = REASON_DIGEST,
        .subject = subject,
        .cause = json_string_value(json_array_get(json_at(self->details, "lines"), 0)),
        .next = next,
        .extra = self->details,
    };
    AUTO_JSON *record = alert_record_new(&alert, agent_is_dry_run(agent), agent_wall(agent));
    alerts_send_to(agent, self->receiver, record);
    note_sent(self, self->receiver, self->query.until);
}

static void on_built(void *context)
{
    struct digests *self = context;
    bool is_wanted = !self->abandoned && !gate_is_standby(&self->agent->env.gate) &&
                     sent_until(self, self->receiver) < self->query.until;
    if (is_wanted && self->details)
        send_digest(self);
    else if (is_wanted)
        log_warning("the digest for %s is put off: %s", self->receiver, self->error.text);
    timer_start(&self->timer, self->details ? 0 : HOUR);
    self->task = NULL;
    json_decref(self->details);
    self->details = NULL;
    report_query_clear(&self->query);
}

static void begin(struct digests *self, const struct receiver *receiver, wall_time until)
{
    self->query = (struct report_query){.since = until - WEEK, .until = until, .by.job = true};
    VEC_FOREACH (policy, &receiver->policies)
        text_list_add(&self->query.policies, *policy);
    text_replace(&self->receiver, receiver->name);
    text_replace(&self->state_dir, self->agent->config->settings->state_dir);
    self->task = task_start(self->agent->env.loop, build, on_built, self);
}

static void look(void *context)
{
    struct digests *self = context;
    struct agent *agent = self->agent;
    const struct alert_settings *settings = config_values(agent->config, &alert_section);
    wall_time until = report_period_start(PERIOD_WEEK, agent_wall(agent) - after_week);
    VEC_FOREACH (item, &settings->alerts) {
        const struct receiver *receiver = *item;
        if (self->task || receiver->digest == DIGEST_NONE)
            continue;
        timer_start(&self->timer, look_period);
        wall_time sent = sent_until(self, receiver->name);
        if (gate_is_standby(&agent->env.gate) || sent == until || sent == until + WEEK)
            continue;
        /* A new receiver begins with the week that is running, as does one after a wrong clock. */
        if (!sent || sent > until)
            note_sent(self, receiver->name, until);
        else
            begin(self, receiver, until);
    }
}

static void reconfigure(void *context, const struct config *old)
{
    (void)old;
    struct digests *self = context;
    if (!self->agent->options.read_only)
        timer_start(&self->timer, SECOND);
}

static void on_lead(void *context)
{
    reconfigure(context, NULL);
}

static bool start(void *context, struct agent *agent, struct error *error)
{
    (void)error;
    static const struct shared_kind sent = {
        .name = "digest", .space = "digests", .fills_to = 200 * KIB, .leads = on_lead};
    struct digests *self = context;
    self->agent = agent;
    timer_init(&self->timer, agent->env.loop, look, self);
    self->sent = shared_open(agent, &sent, self);
    reconfigure(self, NULL);
    return true;
}

static void stop(void *context)
{
    struct digests *self = context;
    self->abandoned = true;
    if (self->task)
        task_finish(self->task);
    timer_stop(&self->timer);
    shared_close(self->sent);
    free(self->receiver);
    free(self->state_dir);
}

const struct module digest_module = {
    .size = sizeof(struct digests),
    .start = start,
    .reconfigure = reconfigure,
    .stop = stop,
};
