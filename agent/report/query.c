#include "agent/report/query.h"

#include "base/text.h"

#include <string.h>

#define USUAL_SPAN (30 * DAY)

const char *period_word(enum period period)
{
    return (const char *const[]){"", "day", "week", "month"}[period];
}

static bool read_word(struct report_split *by, const char *word)
{
    /* A job's row names its policy. */
    if (text_equal_nocase(word, "job"))
        return by->job = by->policy = true;
    if (text_equal_nocase(word, "policy"))
        return by->policy = true;
    /* A rule's name is its policy's own. */
    if (text_equal_nocase(word, "rule"))
        return by->rule = by->policy = true;
    for (enum period period = PERIOD_DAY; period <= PERIOD_MONTH && !by->period; period++)
        if (text_equal_nocase(word, period_word(period))) {
            by->period = period;
            return true;
        }
    return false;
}

static bool read_split(struct report_split *by, const char *text)
{
    AUTO_FREE char *words = xstrdup(text);
    for (char *rest = words, *word; (word = strsep(&rest, ","));)
        if (!read_word(by, text_trim(word)))
            return false;
    return true;
}

bool report_query_read(struct report_query *query, report_option *option, const void *context,
                       const char *prefix, msec now, struct error *error)
{
    *query = (struct report_query){.job = xstrdup(option(context, "job")),
                                   .policy = xstrdup(option(context, "policy"))};
    const char *names[] = {"since", "until"};
    msec *moments[] = {&query->since, &query->until};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *text = option(context, names[i]);
        if (!text)
            continue;
        if (!time_parse_typed(text, now, moments[i]))
            return error_set(error, ERROR_INVALID, "%s%s is \"%.100s\"; give " TYPED_TIME_FORMS,
                             prefix, names[i], text);
        *moments[i] = time_latest(*moments[i], 1);
    }
    msec end = time_earliest(query->until, now);
    if (!query->since)
        query->since = time_latest(end - USUAL_SPAN, 1);
    if (query->since >= end)
        return error_set(error, ERROR_INVALID,
                         "%ssince is %s, which is not before %s; give an earlier time", prefix,
                         time_format(query->since).text, time_format(end).text);

    const char *by = option(context, "by");
    return read_split(&query->by, by ? by : "job") ||
           error_set(
               error, ERROR_INVALID,
               "%sby is \"%.100s\"; give job, policy, rule, day, week or month, or one period with "
               "the others, such as policy,month",
               prefix, by);
}

void report_query_clear(struct report_query *query)
{
    free(query->job);
    free(query->policy);
    text_list_clear(&query->policies);
    *query = (struct report_query){0};
}
