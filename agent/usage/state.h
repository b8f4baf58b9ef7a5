/* What the files of the usage module share. */
#pragma once

#include "agent/core/agent.h"
#include "agent/usage/settings.h"
#include "agent/usage/usage.h"
#include "signals/gpu.h"
#include "signals/gpu_feed.h"

struct usage {
    struct agent *agent;
    const struct usage_settings *settings;
    struct gpu_feed gpus;
    bool injected;
    struct progress_feed queries;
};

struct job_usage {
    bool is_updated; /* under the present configuration */
    struct gpu_usage gpus;
    bool new_workers_idle;
    enum activity activity; /* as last known */
    msec working_since;     /* of its longest-running GPU worker; 0 if none runs */
    struct join_watch join;

    struct subject subject;
    const struct policy *policy; /* that `metrics` was found for */
    uint64_t metrics;
    struct progress_verdict verdict;
    char detail[120];
};

/* Holds NULL until the state is first needed: it is large, and useless without a source. */
static inline struct job_usage **usage_slot(const struct job *job)
{
    return job->module_state[MODULE_USAGE];
}

static inline struct job_usage *usage_of(const struct job *job)
{
    struct job_usage **slot = usage_slot(job);
    if (!*slot)
        *slot = NEW(struct job_usage);
    return *slot;
}

/* In progress.c. */
void usage_update_queries(struct usage *usage, struct job *job,
                          const struct evaluation *evaluation);
void usage_observe_queries(const struct usage *usage, const struct job *job,
                           struct evaluation *evaluation);
void usage_alert(void *self, struct job *job, const struct evaluation *evaluation);

/* In doctor.c. */
void usage_diagnose(void *self, struct job *job, const struct evaluation *evaluation,
                    struct doctor *doctor);
