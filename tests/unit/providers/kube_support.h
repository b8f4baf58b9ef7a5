/* Shared by the tests of the Kubernetes provider. */
#pragma once

#include "base/io/loop.h"
#include "base/json.h"
#include "tests/unit/test.h"

#include <string.h>

/* JSON written with single quotes, for legibility. */
PRINTF(1, 2) static inline json_t *quoted_json(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    test_requote(text);
    json_t *value = json_parse(text, strlen(text), NULL);
    test_check(value, text, __FILE__, __LINE__);
    return value;
}

static inline void stop_the_loop(void *loop)
{
    loop_stop(loop);
}

static inline void run_loop_for(struct loop *loop, msec span)
{
    struct timer timer;
    timer_init(&timer, loop, stop_the_loop, loop);
    timer_start(&timer, span);
    loop_run(loop);
    timer_stop(&timer);
}

/* Runs a real loop until the condition holds. Fails after 20 s. */
#define RUN_UNTIL(loop, condition)                                                                 \
    do {                                                                                           \
        for (msec end_ = clock_steady() + 20 * SECOND; !(condition) && clock_steady() < end_;)     \
            run_loop_for(loop, 1);                                                                 \
        CHECK(condition);                                                                          \
    } while (0)
