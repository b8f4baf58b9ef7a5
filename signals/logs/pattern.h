/*
 * A description of a log line, such as "step {step}/{total}". `*` stands for any text, and a blank
 * for any number of blanks. Nothing is tried twice, so a line costs at most its length times the
 * pattern's.
 */
#pragma once

#include "base/error.h"

enum {
    LONGEST_LOG_PATTERN = 200
};

enum log_field {
    LOG_STEP,
    LOG_TOTAL,
    LOG_SAMPLES,
    LOG_EPOCH,
    LOG_FIELD_COUNT,
};

bool log_pattern_check(const char *pattern, struct error *error);
/* The pattern may match anywhere in the line. A field that it lacks is -1. */
bool log_pattern_match(const char *pattern, const char *line, double fields[LOG_FIELD_COUNT]);
/* Reads a number such as 12, 0.5, 1,200 or 5e-3, up to 10^15. Returns its end, or NULL. */
const char *log_number(const char *text, double *value);
