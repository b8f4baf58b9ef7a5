/*
 * A report is the ledger's slices summed by job, policy and period, with the timelines of some
 * jobs. query.h says what it covers, and load.h reads it from the journal. Text, CSV, JSON and the
 * page all take their figures from the one table in figures.h, so they cannot disagree.
 */
#pragma once

#include "agent/history/ledger_slice.h"
#include "agent/report/query.h"
#include "agent/report/timeline.h"
#include "base/hash.h"

enum {
    MOST_REPORT_ROWS = 200000,
    MOST_TIMELINES = 24,
};

/* Currencies and dry runs always have rows of their own. */
struct report_row {
    const char *job, *policy, *rule,
        *currency; /* the first three are "" unless it is split by them */
    msec period;   /* its start, or 0 */
    bool dry_run;
    double sums[TALLY_COUNT];
    UT_hash_handle hh;
    char key[];
};

struct report_table {
    struct report_split by;
    struct report_row *rows; /* walk them by `hh.next` */
};

struct span {
    msec start, end;
};

struct report {
    msec since, until;
    json_t *results;             /* of a replay, in which every figure is modelled; else NULL */
    struct text_list notes;      /* sentences for the reader */
    VEC(struct span) unobserved; /* when the service was down, or could not see the cluster */
    struct report_table totals;
    VEC(struct report_table) tables;
    VEC(struct timeline) timelines;
    size_t job_count;
    bool overflowed; /* a table would have had more than MOST_REPORT_ROWS */
};

#define AUTO_REPORT CLEANUP(report_clear) struct report

/* Before any slice is added. */
void report_add_table(struct report *report, struct report_split by);
/* The tables of a page: by job, by policy, by rule unless it is a replay, and by the period that
 * `by` names or by day. */
void report_add_page_tables(struct report *report, struct report_split by);
/* Adds the share of it that lies between `since` and `until`, period by period. The
 * bill of the nodes goes only into tables that are split by nothing but time. */
void report_add(struct report *report, const struct slice *slice);
/* Puts the rows in order: by period, then by spend. */
void report_sort(struct report *report);
bool report_has_several_currencies(const struct report *report);
void report_clear(struct report *report);

/* For people: the rule of a row that is split by rule. */
const char *report_rule_name(const struct report_row *row);
msec report_period_start(enum period period, msec moment);
/* "2027-03-01", or for a month "2027-03". */
struct short_text report_period_name(enum period period, msec start);
/* For people, in UTC: "2027-03-01 18:00". */
struct short_text report_time(msec moment);
