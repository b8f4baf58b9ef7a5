/* What is known about a job, by the names that rules use. Unknown is never zero. */
#pragma once

#include "base/time.h"

#include <stddef.h>

enum fact_id {
    FACT_PRICE_NODE,
    FACT_PRICE_GPU,
    FACT_PRICE_RATIO,
    FACT_OFFER_NODE,
    FACT_OFFER_GPU,
    FACT_OFFER_RATIO,
    FACT_GPU_UTIL,
    FACT_GPU_MEMORY,
    FACT_PREEMPT_NOTICES,
    FACT_PREEMPT_RISK,
    FACT_PREEMPT_RATE,
    FACT_CLUSTER_FREE_GPUS,
    FACT_CLUSTER_PENDING_GPUS,
    FACT_JOB_SIZE,
    FACT_JOB_INITIAL,
    FACT_JOB_PENDING,
    FACT_JOB_AGE, /* in seconds */
    FACT_JOB_COST,
    FACT_JOB_ON_DEMAND,
    FACT_JOB_PRICE_RATIO,
    FACT_JOB_RATE,
    FACT_JOB_DONE, /* from 0 to 1 */
    FACT_JOB_ETA,  /* in seconds */
    FACT_JOB_EFFICIENCY,
    FACT_JOB_RESTART_COST, /* in seconds */
    FACT_TIME_HOUR,
    FACT_TIME_WEEKDAY,
    FACT_COUNT,
};

#define FACT_BIT(id) (1U << (id))
/* The readings that start afresh after a warm-up, and that a job without workers lacks. */
#define FACTS_OF_WORKERS                                                                           \
    (FACT_BIT(FACT_GPU_UTIL) | FACT_BIT(FACT_GPU_MEMORY) | FACT_BIT(FACT_JOB_RATE) |               \
     FACT_BIT(FACT_JOB_EFFICIENCY) | FACT_BIT(FACT_JOB_ETA))
/* What a worker costs, or the next one would. */
#define FACTS_OF_PRICES (FACT_BIT(FACT_OFFER_RATIO + 1) - FACT_BIT(FACT_PRICE_NODE))

enum {
    MOST_METRICS = 32
};

struct fact {
    bool known;
    double value;
    msec as_of; /* when it was read; 0 for what is always current */
    /* For people: why it is unknown, or how it was found. Borrowed until the next observation. */
    const char *note;
};

/* All unknown when zeroed. */
struct facts {
    struct fact of[FACT_COUNT];
    size_t metric_count;
    struct {
        const char *name; /* without "metric."; borrowed */
        struct fact fact;
    } metrics[MOST_METRICS];
};

/* Unknown if the value is not finite. */
struct fact fact_known(double value, msec as_of);
struct fact fact_unknown(const char *why);

/* The value or, if it is unknown, infinity: for keeping and comparing facts in little room. */
double fact_number(const struct fact *fact);

const char *fact_name(enum fact_id id);
/* Four significant digits, or all of a large whole number. */
struct short_text fact_format(double value);
/* By its full name, such as "gpu.util" or "metric.loss". Never NULL. */
const struct fact *facts_find(const struct facts *facts, const char *name);
void facts_add_metric(struct facts *facts, const char *name, struct fact fact);
