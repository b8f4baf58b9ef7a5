/* The top-level keys `gpu`, `progress` and `metrics`. */
#pragma once

#include "agent/core/config.h"
#include "signals/progress_feed.h"

#define FACTS_OF_PROGRESS                                                                          \
    (FACT_BIT(FACT_JOB_RATE) | FACT_BIT(FACT_JOB_DONE) | FACT_BIT(FACT_JOB_ETA))

struct usage_settings {
    struct origin origin;
    struct gpu_settings *gpu;           /* may be NULL */
    struct progress_settings *progress; /* may be NULL */
    struct setting_list metrics;
};

extern const struct section usage_section;

/* Refuses a rule that reads a fact with no source. */
void usage_check(const struct config *config, struct faults *faults);
void usage_needs(const struct config *config, struct needs *needs);
/* The QUERY_BITs of the metrics that a policy's rules read. */
uint64_t usage_metrics_of(const struct usage_settings *settings, const struct policy *policy);
