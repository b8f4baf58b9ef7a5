#include "signals/logs/bar.h"

#include "base/text.h"
#include "signals/logs/pattern.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define CURSOR_UP "\033[A"

/* Some downloads count their bytes as "it". Nothing trains this fast for this long. */
static const double most_steps = 1e6, most_steps_a_second = 1000;

/* These three pass a NULL on. */
static const char *skip(const char *at, const char *text)
{
    return text_starts(at, text) ? at + strlen(text) : NULL;
}

static const char *read_number(const char *at, double *value)
{
    return at ? log_number(at + strspn(at, " "), value) : NULL;
}

/* "09", "01:09" or "2:01:09". */
static const char *read_span(const char *at, msec *span)
{
    double seconds = 0, part = 0;
    for (int parts = 0; parts < 3 && (at = read_number(at, &part)); parts++, at++) {
        seconds = seconds * 60 + part;
        if (*at != ':') {
            *span = (msec)fmin(seconds * SECOND, (double)LONGEST_DURATION);
            return at;
        }
    }
    return NULL;
}

static bool starts_with_any(const char *text, const char *words)
{
    for (size_t length; (length = strcspn(words, " ")); words += length + !!words[length])
        if (strncasecmp(text, words, length) == 0)
            return true;
    return false;
}

/* Launchers put tags in front, such as "[default0]:" or "[1,0]<stderr>:", and terminals codes. */
static const char *skip_tags(const char *at, const char *end)
{
    while (at < end) {
        const char *last = *at == '['          ? strchr(at, ']')
                           : *at == '<'        ? strchr(at, '>')
                           : *at == '('        ? strchr(at, ')')
                           : *at == '\033'     ? strpbrk(at, LETTERS)
                           : strchr(" :", *at) ? at
                                               : NULL;
        if (!last || last >= end)
            break;
        at = last + 1;
    }
    return at;
}

/* A figure such as "val_loss=0.3" does not make it another bar. */
static bool names_other_work(const char *at, const char *end)
{
    for (; at < end; at += strcspn(at, LETTERS)) {
        size_t length = strspn(at, LETTERS);
        if (starts_with_any(at, "eval val test predict load data") && at[length] != '_')
            return true;
        at += length;
    }
    return false;
}

static void read_title(const char *line, const char *end, struct log_line *read)
{
    const char *title = skip_tags(line, end);
    if (names_other_work(line, end) ||
        (title < end && !starts_with_any(title, "train epoch step iter loss")))
        return;
    read->form = LOG_BAR;
    for (const char *at = title; at < end && read->form == LOG_BAR; at++) {
        const char *number = strncasecmp(at, "epoch", 5) == 0 ? at + 5 : NULL;
        number = number ? number + strspn(number, " :[") : end;
        if (number < end && (number = log_number(number, &read->epoch))) {
            read->form = LOG_EPOCH_BAR;
            if (!read_number(skip(number, "/"), &read->epochs))
                read->epochs = 0;
        }
    }
}

/* " 5.00it/s" or " 2.00s/it". Bytes and examples are loaded, not trained on. */
static bool counts_steps(const char *at, const struct log_line *read)
{
    double speed = 0;
    const char *unit = read_number(at, &speed);
    if (!unit)
        return false;
    bool is_inverse = text_starts(unit, "s/");
    unit += is_inverse ? 2 : 0;
    return starts_with_any(unit + strspn(unit, " "), "it/ it] it, iter step batch epoch update") &&
           (is_inverse || read->total < most_steps || speed < most_steps_a_second);
}

bool log_bar_read(const char *line, struct log_line *read)
{
    const char *sign = strstr(line, "%|"), *digits = sign;
    while (digits && digits > line && strchr(DIGITS, digits[-1]))
        digits--;
    double percent = 0;
    if (!sign || log_number(digits, &percent) != sign)
        return false;
    const char *at = read_number(skip(strchr(sign + 2, '|'), "|"), &read->step);
    at = read_number(skip(at, "/"), &read->total);
    at = skip(read_span(skip(at, " ["), &read->elapsed), "<");
    const char *end = at ? strchr(at, ']') : NULL;
    /* The log may join two halves that do not belong together. */
    if (!end || !read->step || read->step > read->total ||
        fabs(100 * read->step / read->total - percent) > 1)
        return false;
    read->form = LOG_OTHER_BAR;
    at = skip(read_span(at, &read->remaining), ",");
    /* A bar within another, as an evaluation's is, moves the cursor back up. */
    if (counts_steps(at, read) && !strstr(end, CURSOR_UP))
        read_title(line, digits, read);
    return true;
}
