#include "signals/logs/pattern.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

#define BLANKS " \t"
#define DIGITS "0123456789"
#define EXAMPLE "as in \"step {step}/{total}\""

static const char *const field_names[LOG_FIELD_COUNT] = {
    [LOG_STEP] = "{step}",
    [LOG_TOTAL] = "{total}",
    [LOG_SAMPLES] = "{samples}",
    [LOG_EPOCH] = "{epoch}",
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static int field_at(const char *pattern)
{
    for (int field = 0; *pattern == '{' && field < LOG_FIELD_COUNT; field++)
        if (text_starts(pattern, field_names[field]))
            return field;
    return -1;
}

bool log_pattern_check(const char *pattern, struct error *error)
{
    int uses[LOG_FIELD_COUNT] = {0};
    bool has_text = false;
    if (strlen(pattern) > LONGEST_LOG_PATTERN)
        return error_set(error, ERROR_INVALID,
                         "a pattern has at most %d characters; write * for what does not matter",
                         LONGEST_LOG_PATTERN);
    if (strpbrk(pattern, "\r\n"))
        return error_set(error, ERROR_INVALID, "a pattern describes one line; remove the line end");
    if (strstr(pattern, "\\d") || strstr(pattern, "(?") || strstr(pattern, "[0-9]"))
        return error_set(error, ERROR_INVALID,
                         "a pattern is not a regular expression; write the line as it is printed, "
                         "with * for any text, " EXAMPLE);
    for (const char *at = pattern; *at; at++) {
        int field = field_at(at);
        int length = *at == '{' ? (int)strspn(at + 1, "abcdefghijklmnopqrstuvwxyz_") : 0;
        if (field < 0 && length && at[length + 1] == '}')
            return error_set(error, ERROR_INVALID,
                             "there is no %.*s; use {step}, {samples}, {epoch} or {total}, and * "
                             "for other numbers",
                             length + 2, at);
        if (field >= 0 && uses[field]++)
            return error_set(error, ERROR_INVALID, "%s is there twice; write * for one of them",
                             field_names[field]);
        has_text |= field < 0 && !strchr(BLANKS "*", *at);
        at += field < 0 ? 0 : length + 1;
    }
    if (!uses[LOG_STEP] && !uses[LOG_SAMPLES] && !uses[LOG_EPOCH])
        return error_set(error, ERROR_INVALID,
                         "a pattern needs {step}, {samples} or {epoch}, " EXAMPLE);
    if (uses[LOG_EPOCH] && (uses[LOG_STEP] || uses[LOG_SAMPLES]))
        return error_set(error, ERROR_INVALID,
                         "{epoch} does not go with {step} or {samples}; keep the one that counts "
                         "through the whole run, and write * for the other");
    if (!has_text)
        return error_set(error, ERROR_INVALID,
                         "this would match any number; add the words around it, " EXAMPLE);
    return true;
}

const char *log_number(const char *text, double *value)
{
    const char *at = text;
    double digits = 0;
    int exponent = 0;
    for (bool in_fraction = false;; at++) {
        if (at - text > 40)
            return NULL;
        if (is_digit(*at)) {
            digits = digits * 10 + (*at - '0');
            exponent -= in_fraction;
        } else if (at == text) {
            return NULL;
        } else if (*at == '.' && !in_fraction && is_digit(at[1])) {
            in_fraction = true;
        } else if (*at != ',' || in_fraction || strspn(at + 1, DIGITS) != 3) {
            break;
        }
    }
    if ((*at == 'e' || *at == 'E') && (at[1] == '-' || at[1] == '+') && is_digit(at[2])) {
        int sign = at[1] == '-' ? -1 : 1, power = 0;
        for (at += 2; is_digit(*at) && power < 100; at++)
            power = power * 10 + (*at - '0');
        exponent += sign * power;
    }
    *value = exponent < 0 ? digits / pow(10, -exponent) : digits * pow(10, exponent);
    return *value <= 1e15 ? at : NULL;
}

/* Of the pattern up to its next star, right at `at`. Returns the end of the match, or NULL. */
static const char *match_here(const char *pattern, const char *at, double *fields)
{
    while (at && *pattern && *pattern != '*') {
        int field = field_at(pattern);
        if (field >= 0) {
            at += strspn(at, BLANKS);
            at = log_number(at + (*at == '\''), &fields[field]);
            pattern += strlen(field_names[field]);
        } else if (strchr(BLANKS, *pattern)) {
            at += strspn(at, BLANKS);
            pattern++;
        } else {
            at = *at == *pattern++ ? at + 1 : NULL;
        }
    }
    return at;
}

static const char *find_part(const char *part, const char *at, double *fields)
{
    bool is_number = field_at(part) >= 0;
    char first[] = {*part, '\0'};
    while ((at = strpbrk(at, is_number ? DIGITS : first))) {
        const char *end = match_here(part, at, fields);
        if (end)
            return end;
        at += is_number ? strspn(at, DIGITS ".") : 1;
    }
    return NULL;
}

bool log_pattern_match(const char *pattern, const char *line, double fields[LOG_FIELD_COUNT])
{
    for (int field = 0; field < LOG_FIELD_COUNT; field++)
        fields[field] = -1;
    while (line && *(pattern += strspn(pattern, BLANKS "*"))) {
        line = find_part(pattern, line, fields);
        pattern += strcspn(pattern, "*");
    }
    return line;
}
