#include "agent/report/report.h"

#include "base/buf.h"

#include <string.h>
#include <time.h>

void report_add_table(struct report *report, struct report_split by)
{
    VEC_PUSH(&report->tables, (struct report_table){.by = by});
}

void report_add_page_tables(struct report *report, struct report_split by)
{
    report_add_table(report, (struct report_split){.job = true, .policy = true});
    report_add_table(report, (struct report_split){.policy = true});
    if (!report->results)
        report_add_table(report, (struct report_split){.policy = true, .rule = true});
    report_add_table(report, (struct report_split){.period = by.period ? by.period : PERIOD_DAY});
}

msec report_period_start(enum period period, msec moment)
{
    msec day = moment - moment % DAY;
    if (period == PERIOD_WEEK)
        return day - (day / DAY + 3) % 7 * DAY; /* 1970 began on a Thursday */
    if (period == PERIOD_MONTH) {
        time_t seconds = (time_t)(day / SECOND);
        struct tm civil;
        return gmtime_r(&seconds, &civil) ? day - (civil.tm_mday - 1) * DAY : day;
    }
    return period == PERIOD_DAY ? day : 0;
}

struct short_text report_period_name(enum period period, msec start)
{
    struct short_text name = time_format(start);
    name.text[period == PERIOD_MONTH ? 7 : 10] = '\0';
    return name;
}

const char *report_rule_name(const struct report_row *row)
{
    return *row->rule ? row->rule : "(not resized)";
}

struct short_text report_time(msec moment)
{
    struct short_text text = time_format(moment);
    text.text[10] = ' ';
    text.text[16] = '\0';
    return text;
}

static struct report_row *row_for(struct report_table *table, const struct slice *slice,
                                  msec moment)
{
    msec period = report_period_start(table->by.period, moment);
    const char *texts[] = {table->by.job ? slice->job : "", table->by.policy ? slice->policy : "",
                           table->by.rule && slice->rule ? slice->rule : "", slice->currency};
    size_t places[COUNT_OF(texts)];
    AUTO_BUF key = BUF(SIZE_MAX / 2);
    buf_add(&key, &period, sizeof period);
    buf_add(&key, &slice->dry_run, sizeof slice->dry_run);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        places[i] = key.size;
        buf_add(&key, texts[i], strlen(texts[i]) + 1);
    }
    struct report_row *row;
    HASH_FIND(hh, table->rows, key.data, key.size, row);
    if (row || HASH_COUNT(table->rows) >= MOST_REPORT_ROWS)
        return row;
    row = xcalloc(1, sizeof *row + key.size);
    memcpy(row->key, key.data, key.size);
    row->job = row->key + places[0];
    row->policy = row->key + places[1];
    row->rule = row->key + places[2];
    row->currency = row->key + places[3];
    row->period = period;
    row->dry_run = slice->dry_run;
    HASH_ADD_KEYPTR(hh, table->rows, row->key, key.size, row);
    return row;
}

static void add_share(struct report *report, struct report_table *table, const struct slice *slice,
                      struct span part)
{
    struct report_row *row = row_for(table, slice, part.start);
    if (!row) {
        report->overflowed = true;
        return;
    }
    msec whole = slice->end - slice->start;
    double share = whole ? (double)(part.end - part.start) / (double)whole : 1;
    for (int i = 0; i < TALLY_COUNT; i++) {
        bool at_start = i == TALLY_RESIZES || i == TALLY_DRY_RESIZES || i == TALLY_DRY_RESTARTS;
        row->sums[i] += slice->sums[i] * (at_start ? part.start == slice->start : share);
    }
}

void report_add(struct report *report, const struct slice *slice)
{
    msec end = slice->end < report->until ? slice->end : report->until;
    struct span part = {time_latest(slice->start, report->since), 0};
    bool is_moment = slice->start == slice->end && part.start == end && end < report->until;
    if (part.start >= end && !is_moment)
        return;
    do {
        part.end = time_earliest(end, report_period_start(PERIOD_DAY, part.start) + DAY);
        add_share(report, &report->totals, slice, part);
        VEC_FOREACH (table, &report->tables)
            if (*slice->job || !(table->by.job || table->by.policy))
                add_share(report, table, slice, part);
        part.start = part.end;
    } while (part.start < end);
}

static int in_order(const struct report_row *a, const struct report_row *b)
{
    if (a->period != b->period)
        return a->period < b->period ? -1 : 1;
    if (strcmp(a->currency, b->currency))
        return strcmp(a->currency, b->currency);
    static const enum tally weights[] = {TALLY_SPEND, TALLY_GPU_HOURS};
    for (size_t i = 0; i < COUNT_OF(weights); i++)
        if (a->sums[weights[i]] != b->sums[weights[i]])
            return a->sums[weights[i]] > b->sums[weights[i]] ? -1 : 1;
    if (strcmp(a->job, b->job))
        return strcmp(a->job, b->job);
    return strcmp(a->policy, b->policy) ? strcmp(a->policy, b->policy) : strcmp(a->rule, b->rule);
}

static void sort_table(struct report_table *table)
{
    HASH_SORT(table->rows, in_order);
}

void report_sort(struct report *report)
{
    sort_table(&report->totals);
    VEC_FOREACH (table, &report->tables)
        sort_table(table);
}

bool report_has_several_currencies(const struct report *report)
{
    for (const struct report_row *row = report->totals.rows; row; row = row->hh.next)
        if (!text_equal(row->currency, report->totals.rows->currency))
            return true;
    return false;
}

static void clear_table(struct report_table *table)
{
    HASH_FREE_ALL(table->rows);
}

void report_clear(struct report *report)
{
    clear_table(&report->totals);
    VEC_FOREACH (table, &report->tables)
        clear_table(table);
    VEC_FOREACH (timeline, &report->timelines)
        timeline_clear(timeline);
    VEC_CLEAR(&report->tables);
    VEC_CLEAR(&report->timelines);
    VEC_CLEAR(&report->unobserved);
    text_list_clear(&report->notes);
    json_decref(report->results);
}
