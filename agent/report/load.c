#include "agent/report/load.h"

#include "agent/core/job_name.h"
#include "agent/core/log_entry.h"
#include "agent/journal/file.h"
#include "agent/journal/journal.h"

/* A job is evaluated this soon after the service can see it. */
#define LONGEST_CATCH_UP MINUTE

enum {
    MOST_CANDIDATES = 20
};

/* Where a job's slices have got to. */
struct trail {
    char *job, *policy, *currency;
    msec end;
    bool dry_run, ended, counted;
    UT_hash_handle hh;
};

struct load {
    struct report *report;
    const struct report_query *query;
    const struct report_source *source;
    void (*take)(struct load *load, const struct slice *slice);
    struct trail *trails;
    struct timeline *timeline; /* while one is being drawn, slices go there instead */
    msec watched;              /* the end of the latest of the service's own slices */
    VEC(struct span) blind;    /* between those, also for a while before the report starts */
    size_t unreadable;
    struct text_list named; /* the jobs that the query's name fits */
};

static bool goes_on(const struct load *load)
{
    return !load->report->overflowed && !(load->source->abandoned && *load->source->abandoned);
}

static void read_slice(struct load *load, const char *job, msec start, const json_t *value)
{
    struct slice slice;
    if (slice_from_json(&slice, job, start, value))
        load->take(load, &slice);
    else if (!load->timeline)
        load->unreadable++;
}

static bool on_row(void *context, msec time, const char *subject, const json_t *value)
{
    struct load *load = context;
    /* The service may have closed a slice of the tail since it was taken. */
    const json_t *open = json_object_get(json_at(load->source->tail, "slices"), subject);
    if (json_int_at(open, "start", 0) != time || !json_int_at(value, "ms", 0))
        read_slice(load, subject, time, value);
    return goes_on(load);
}

/* Gives `take` the slices of one subject, or with NULL of all. */
static bool scan(struct load *load, const char *subject,
                 void (*take)(struct load *load, const struct slice *slice), struct error *error)
{
    struct journal_query query = {
        .stream = JOURNAL_LEDGER_STREAM,
        .subject = subject,
        .from = time_latest(load->report->since - LONGEST_SLICE, 1),
        .until = load->report->until,
    };
    load->take = take;
    if (!journal_scan(load->source->state_dir, &query, on_row, load, error)) {
        error->class = ERROR_TEMPORARY;
        return false;
    }
    const char *job;
    const json_t *open;
    json_object_foreach (json_at(load->source->tail, "slices"), job, open)
        if ((!subject || text_equal(job, subject)) && json_int_at(open, "start", 0) < query.until)
            read_slice(load, job, json_int_at(open, "start", 0), open);
    return true;
}

/* --- When the service was looking --- */

static bool note_first(void *first, msec time, const char *subject, const json_t *value)
{
    (void)subject;
    (void)value;
    *(msec *)first = time;
    return false;
}

static void note_blind_until(struct load *load, msec moment)
{
    msec start = time_latest(load->watched, load->report->since);
    if (moment > load->watched)
        VEC_PUSH(&load->blind, (struct span){load->watched, moment});
    if (moment > start)
        VEC_PUSH(&load->report->unobserved, (struct span){start, moment});
}

static void take_watch(struct load *load, const struct slice *slice)
{
    note_blind_until(load, slice->start);
    load->watched = time_latest(load->watched, slice->end);
    const struct report_query *query = load->query;
    if (slice->sums[TALLY_NODE_HOURS] > 0 && !query->job && !query->policy &&
        !query->policies.count)
        report_add(load->report, slice);
}

/* The report starts no earlier than the ledger does. */
static bool find_range(struct load *load, struct error *error)
{
    struct report *report = load->report;
    const char *job;
    const json_t *open;
    msec first = 0;
    if (!journal_scan(load->source->state_dir,
                      &(struct journal_query){.stream = JOURNAL_LEDGER_STREAM}, note_first, &first,
                      error)) {
        error->class = ERROR_TEMPORARY;
        return false;
    }
    json_object_foreach (json_at(load->source->tail, "slices"), job, open)
        first = time_earliest(first, json_int_at(open, "start", 0));
    report->until = time_earliest(load->query->until, load->source->now);
    report->since = load->query->since;
    if (first > report->since && first < report->until)
        report->since = first;
    load->watched = first == report->since ? first : report->since - LONGEST_SLICE;
    if (!scan(load, LEDGER_WATCH, take_watch, error))
        return false;
    note_blind_until(load, report->until);
    return true;
}

/* The first span of blindness that ends after `moment`; past the last, an empty one. */
static struct span blind_span_after(const struct load *load, msec moment)
{
    size_t low = 0, high = load->blind.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (load->blind.items[middle].end > moment)
            high = middle;
        else
            low = middle + 1;
    }
    return low < load->blind.count ? load->blind.items[low]
                                   : (struct span){load->report->until, load->report->until};
}

/* --- Jobs --- */

static void deliver(struct load *load, struct trail *trail, const struct slice *slice)
{
    struct report *report = load->report;
    const struct report_query *query = load->query;
    if ((query->policy && !text_equal(slice->policy, query->policy)) ||
        (query->policies.count && !text_list_has(&query->policies, slice->policy)))
        return;
    if (load->timeline) {
        timeline_add(load->timeline, slice, report->since, report->until);
        return;
    }
    report_add(report, slice);
    if (trail->counted || slice->end <= report->since)
        return;
    trail->counted = true;
    report->job_count++;
    if (load->query->job && load->named.count < MOST_CANDIDATES)
        text_list_add(&load->named, trail->job);
}

static void deliver_gap(struct load *load, struct trail *trail, msec start, msec end)
{
    if (end <= start)
        return;
    deliver(load, trail,
            &(struct slice){.job = trail->job,
                            .policy = trail->policy,
                            .currency = trail->currency,
                            .dry_run = trail->dry_run,
                            .start = start,
                            .end = end,
                            .sums[TALLY_UNOBSERVED_HOURS] = ledger_hours(end - start)});
}

static void relabel(struct trail *trail, const struct slice *slice)
{
    if (!text_equal(trail->policy, slice->policy))
        text_replace(&trail->policy, slice->policy);
    if (!text_equal(trail->currency, slice->currency))
        text_replace(&trail->currency, slice->currency);
    trail->dry_run = slice->dry_run;
}

/* A job that never came back went while the service was not looking, at a time not known. */
static void lose_trail(struct load *load, struct trail *trail, msec until)
{

    if (!trail->ended)
        deliver_gap(load, trail, trail->end,
                    time_earliest(blind_span_after(load, trail->end).end, until));
    trail->ended = true;
}

static void take_job(struct load *load, const struct slice *slice)
{
    if (!*slice->job || (load->query->job && !job_name_matches(slice->job, load->query->job)))
        return;
    struct trail *trail;
    HASH_FIND_STR(load->trails, slice->job, trail);
    if (!trail) {
        trail = NEW(struct trail);
        *trail = (struct trail){.job = xstrdup(slice->job), .ended = true};
        HASH_ADD_KEYPTR(hh, load->trails, trail->job, strlen(trail->job), trail);
    }
    /* Another job of the same name. */
    if (slice->created > trail->end)
        lose_trail(load, trail, slice->created);
    if (!trail->ended)
        deliver_gap(load, trail, trail->end, slice->start);
    relabel(trail, slice);
    if (trail->ended && slice->created) {
        struct span blind = blind_span_after(load, slice->start - LONGEST_CATCH_UP);
        deliver_gap(load, trail, time_latest(time_latest(blind.start, trail->end), slice->created),
                    time_earliest(blind.end, slice->start));
    }
    deliver(load, trail, slice);
    trail->end = time_latest(trail->end, slice->end);
    trail->ended = slice->last;
}

static bool follow_jobs(struct load *load, const char *subject, struct error *error)
{
    bool scanned = scan(load, subject, take_job, error);
    struct trail *trail = load->trails;
    HASH_CLEAR(hh, load->trails);
    while (trail) {
        struct trail *next = trail->hh.next;
        lose_trail(load, trail, load->report->until);
        free(trail->job);
        free(trail->policy);
        free(trail->currency);
        free(trail);
        trail = next;
    }
    return scanned;
}

/* --- Timelines --- */

static bool on_entry(void *context, msec time, const char *subject, const json_t *entry)
{
    (void)subject;
    struct load *load = context;
    const char *type = json_text_at(entry, "type");
    if (text_equal(type, "notice"))
        timeline_mark(load->timeline, time, MARK_EVENT, entry);
    else if (text_equal(type, "resize"))
        timeline_mark(load->timeline, time,
                      json_true_at(entry, "dry_run") ? MARK_REHEARSAL : MARK_RESIZE, entry);
    return goes_on(load);
}

static bool mark_decisions(struct load *load, struct error *error)
{
    const char *job = load->timeline->job;
    struct journal_query query = {.stream = JOURNAL_LOG_STREAM,
                                  .subject = job,
                                  .from = load->report->since,
                                  .until = load->report->until};
    if (!load->source->decisions)
        return journal_scan(load->source->state_dir, &query, on_entry, load, error);
    size_t index;
    const json_t *decision;
    json_array_foreach (load->source->decisions, index, decision)
        if (text_equal(json_text_at(decision, "job"), job))
            timeline_mark(load->timeline, json_time_at(decision, "time"), MARK_REHEARSAL, decision);
    return true;
}

static bool has_timeline(const struct report *report, const char *job)
{
    VEC_FOREACH (timeline, &report->timelines)
        if (text_equal(timeline->job, job))
            return true;
    return false;
}

static bool draw_most_expensive(struct load *load, struct error *error)
{
    struct report *report = load->report;
    for (const struct report_row *row = report->tables.items[0].rows;
         row && report->timelines.count < MOST_TIMELINES; row = row->hh.next) {
        if (has_timeline(report, row->job))
            continue;
        VEC_PUSH(&report->timelines,
                 (struct timeline){.job = xstrdup(row->job), .currency = xstrdup(row->currency)});
        load->timeline = &report->timelines.items[report->timelines.count - 1];
        if (!follow_jobs(load, row->job, error) || !mark_decisions(load, error))
            return false;
    }
    return true;
}

static bool check_outcome(struct load *load, struct error *error)
{
    const struct report_query *query = load->query;
    struct report *report = load->report;
    if (report->overflowed)
        return error_set(error, ERROR_INVALID,
                         "the report has over %d rows; ask for a shorter time, longer periods or "
                         "one policy",
                         MOST_REPORT_ROWS);
    if (!goes_on(load))
        return error_set(error, ERROR_TEMPORARY, "the report is no longer wanted");
    if (load->named.count > 1)
        return job_name_ambiguous(query->job, &load->named, error);
    if (!report->job_count && (query->job || query->policy))
        return error_set(error, ERROR_INVALID,
                         "the ledger has no job%s%.100s%s%s%.100s%s from %s to %s; a report on all "
                         "jobs lists those that it has",
                         query->job ? " \"" : "", query->job ? query->job : "",
                         query->job ? "\"" : "", query->policy ? " under the policy \"" : "",
                         query->policy ? query->policy : "", query->policy ? "\"" : "",
                         time_format(report->since).text, time_format(report->until).text);
    if (load->unreadable) {
        AUTO_FREE char *note = xasprintf(
            "%zu rows of the ledger could not be read, and are left out.", load->unreadable);
        text_list_add(&report->notes, note);
    }
    return true;
}

bool report_load(struct report *report, const struct report_query *query,
                 const struct report_source *source, struct error *error)
{
    struct load load = {.report = report, .query = query, .source = source};
    if (query->as_page)
        report_add_page_tables(report, query->by);
    else
        report_add_table(report, query->by);
    bool loaded =
        find_range(&load, error) && follow_jobs(&load, NULL, error) && check_outcome(&load, error);
    text_list_clear(&load.named);
    report_sort(report);
    loaded = loaded && (!query->as_page || draw_most_expensive(&load, error));
    VEC_CLEAR(&load.blind);
    return loaded;
}
