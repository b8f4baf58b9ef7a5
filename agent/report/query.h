/* What a report is asked to cover: the same words on the command line and in a URL. */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum period {
    PERIOD_NONE,
    PERIOD_DAY,
    PERIOD_WEEK,
    PERIOD_MONTH,
};

struct report_split {
    bool job, policy, rule;
    enum period period;
};

struct report_query {
    msec since, until; /* `until` is 0 for now */
    struct report_split by;
    char *job, *policy;        /* NULL for all */
    struct text_list policies; /* like `policy`, for several; empty for all */
    bool as_page;
};

/* The value given for "since", "until", "by", "job" or "policy"; NULL if there is none. */
typedef const char *report_option(const void *context, const char *name);

/* An error names an option after `prefix`. Clear the query either way. */
bool report_query_read(struct report_query *query, report_option *option, const void *context,
                       const char *prefix, msec now, struct error *error);
void report_query_clear(struct report_query *query);
/* "day", "week" or "month". */
const char *period_word(enum period period);
