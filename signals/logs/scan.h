/* Finds the progress lines in a piece of a pod's log. Only their numbers leave this file. */
#pragma once

#include "base/alloc.h"
#include "base/time.h"

enum {
    LONGEST_LOG_LINE = 4096 /* between two line ends or carriage returns; the rest is not read */
};

/* Once a job has printed one form, those before it no longer count. */
enum log_form {
    LOG_NOTHING,
    LOG_OTHER_BAR,    /* an evaluation or a download: it shows only that the job is alive */
    LOG_TRAINER_LINE, /* {'loss': 0.69, ..., 'epoch': 0.5} */
    LOG_BAR,
    LOG_EPOCH_BAR,
    LOG_MEGATRON,
    LOG_PATTERN,
};

struct log_forms {
    bool built_in;
    const char *pattern; /* may be NULL */
};

struct log_line {
    enum log_form form;
    double step, samples, epoch; /* -1 where it has none */
    double total, epochs;        /* 0 where it has none */
    msec elapsed, remaining;     /* by a bar's own account */
    /*
     * It was printed no later than this, by its node's clock; 0 if nothing says when. A runtime
     * stamps only whole lines, and a bar is drawn many times in one.
     */
    wall_time printed_by;
};

struct log_scan {
    VEC(struct log_line) lines;
    size_t line_ends;
    wall_time newest; /* timestamp; 0 if there is none */
};

/* `text` is as pods/log gives it with timestamps. Clear `scan->lines` afterwards. */
void log_scan(const char *text, size_t size, const struct log_forms *forms, struct log_scan *scan);

static inline bool log_form_is_bar(enum log_form form)
{
    return form == LOG_BAR || form == LOG_EPOCH_BAR;
}

/* For people, as in "reads a tqdm bar". */
const char *log_form_name(enum log_form form);
