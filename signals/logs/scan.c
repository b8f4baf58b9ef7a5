#include "signals/logs/scan.h"

#include "signals/logs/bar.h"
#include "signals/logs/pattern.h"

#include <string.h>

enum {
    SHORTEST_BUILT_IN = 20
};

static const struct {
    enum log_form form;
    const char *pattern;
} built_in[] = {
    {LOG_MEGATRON, "iteration {step}/{total} | consumed samples: {samples} |"},
    {LOG_MEGATRON, "iteration {step}/{total} | elapsed time per iteration"},
    {LOG_TRAINER_LINE, "{'loss':*'epoch': {epoch}*}"},
    {LOG_TRAINER_LINE, "{'train_runtime':*'epoch': {epoch}*}"},
};

const char *log_form_name(enum log_form form)
{
    static const char *const names[] = {
        [LOG_TRAINER_LINE] = "the epoch in Trainer's lines",
        [LOG_BAR] = "a tqdm bar",
        [LOG_EPOCH_BAR] = "a bar for each epoch",
        [LOG_MEGATRON] = "Megatron's iteration lines",
        [LOG_PATTERN] = "the lines that match `pattern`",
    };
    return names[form];
}

static bool match(const char *pattern, enum log_form form, const char *line, struct log_line *read)
{
    double fields[LOG_FIELD_COUNT];
    if (!log_pattern_match(pattern, line, fields))
        return false;
    *read = (struct log_line){
        .form = form,
        .step = fields[LOG_STEP],
        .samples = fields[LOG_SAMPLES],
        .epoch = fields[LOG_EPOCH],
        .total = fields[LOG_TOTAL] > 0 ? fields[LOG_TOTAL] : 0,
    };
    double count = read->step >= 0 ? read->step : read->samples >= 0 ? read->samples : read->epoch;
    return fields[LOG_TOTAL] < 0 || (read->total && count <= read->total);
}

/* A line that has not ended may stop in the middle of a number. A bar shows that it is whole. */
static bool read_line(const char *line, bool has_ended, const struct log_forms *forms,
                      struct log_line *read)
{
    if (forms->pattern && has_ended && match(forms->pattern, LOG_PATTERN, line, read))
        return true;
    /* Leaving out short lines bounds how many are looked at in one turn of the loop. */
    if (!forms->built_in || strnlen(line, SHORTEST_BUILT_IN) < SHORTEST_BUILT_IN)
        return false;
    *read = (struct log_line){.samples = -1, .epoch = -1};
    if (log_bar_read(line, read))
        return true;
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        if (match(built_in[i].pattern, built_in[i].form, line, read))
            return true;
    return false;
}

/* Returns the length of the timestamp and its blank, or 0. */
static size_t read_timestamp(const char *at, const char *end, wall_time *time)
{
    char text[40] = "";
    size_t left = (size_t)(end - at);
    const char *blank = memchr(at, ' ', left < sizeof text ? left : sizeof text);
    if (!blank || blank - at < 20 || at[10] != 'T')
        return 0;
    memcpy(text, at, (size_t)(blank - at));
    return time_parse(text, time) && *time > 0 ? (size_t)(blank - at) + 1 : 0;
}

static void scan_line(const char *at, const char *end, bool has_ended, wall_time stamp,
                      const struct log_forms *forms, struct log_scan *scan)
{
    char line[LONGEST_LOG_LINE + 1];
    for (const char *next; at < end; at = next + 1) {
        next = memchr(at, '\r', (size_t)(end - at));
        next = next ? next : end;
        size_t size = (size_t)(next - at);
        if (!size)
            continue;
        bool fits = size <= LONGEST_LOG_LINE;
        size = fits ? size : LONGEST_LOG_LINE;
        memcpy(line, at, size);
        line[size] = '\0';
        struct log_line read;
        if (read_line(line, fits && (has_ended || next < end), forms, &read)) {
            read.printed_by = stamp;
            VEC_PUSH(&scan->lines, read);
        }
        stamp = 0;
    }
}

void log_scan(const char *text, size_t size, const struct log_forms *forms, struct log_scan *scan)
{
    *scan = (struct log_scan){0};
    size_t stamped = 0;
    for (const char *at = text, *end = text + size, *next; at < end; at = next + 1) {
        next = memchr(at, '\n', (size_t)(end - at));
        scan->line_ends += next != NULL;
        next = next ? next : end;
        wall_time stamp = 0;
        size_t length = read_timestamp(at, next, &stamp);
        if (length) {
            for (; stamped < scan->lines.count; stamped++)
                if (!scan->lines.items[stamped].printed_by)
                    scan->lines.items[stamped].printed_by = stamp;
            scan->newest = stamp;
        }
        scan_line(at + length, next, next < end, length ? stamp : 0, forms, scan);
    }
}
