/* What a report comes to, in words. The text form, the page and the digest all begin with it. */
#pragma once

#include "agent/report/report.h"

/* What the jobs cost, or would have if they had been run in another way. */
struct alternative {
    char title[48];
    double cost;         /* NAN if it is not known */
    char difference[96]; /* from what was paid; may be empty */
    char caveat[240];    /* why it is not like for like; else empty */
    bool is_paid;
};

struct summary {
    char *headline;
    VEC(struct alternative) alternatives;
    struct text_list causes; /* sentences on why they differ, and on where the money went */
};

#define AUTO_SUMMARY CLEANUP(summary_clear) struct summary

/* `total` is one of the report's totals. */
struct summary summary_of(const struct report *report, const struct report_row *total);
void summary_clear(struct summary *summary);
/* In summary_replay.c, from what `replay --json` prints. */
struct summary summary_of_replay(const json_t *results);

/* For those two files. */
void summary_add_cause(struct summary *summary, const char *format, ...) PRINTF(2, 3);
/* "1,204.50". */
struct short_text summary_money(double amount);
/* "38% less than", "5% more than" or "the same as". `other` is above 0. */
struct short_text summary_compare(double cost, double other);
