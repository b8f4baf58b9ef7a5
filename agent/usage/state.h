/* What the files of the usage module share. */
#pragma once

#include "agent/core/agent.h"
#include "agent/usage/settings.h"
#include "agent/usage/usage.h"
#include "signals/gpu.h"
#include "signals/gpu_feed.h"
#include "signals/logs/feed.h"

struct usage {
    struct agent *agent;
    const struct usage_settings *settings;
    struct gpu_feed gpus;
    bool injected;
    struct progress_feed queries;
    struct log_feed logs;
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
    struct log_subject log;
    struct work_reading status_reading; /* the last from a TrainJob's status */
    bool status_changed;                /* that was taken as its percentage changed */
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
struct job_progress usage_no_progress(const char *why);
/* Sets `done` and `eta` from the rest. */
void usage_derive_end(struct job_progress *seen, const char *why_no_total);
void usage_update_queries(struct usage *usage, struct job *job,
                          const struct evaluation *evaluation);
void usage_observe_queries(const struct usage *usage, const struct job *job,
                           struct evaluation *evaluation);
void usage_alert(void *self, struct job *job, const struct evaluation *evaluation);

/* In logs.c. */
/* If the configuration asks for it. A feed that runs already keeps what it has read. */
void usage_start_logs(struct usage *usage);
void usage_stop_logs(struct usage *usage);
void usage_update_logs(struct usage *usage, struct job *job, msec now);
struct job_progress usage_logged_progress(const struct usage *usage, const struct job *job,
                                          msec warm_at);
void usage_describe_logs(const struct usage *usage, const struct job *job, json_t *row);
void usage_diagnose_logs(const struct usage *usage, const struct job *job, msec warm_at,
                         struct doctor *doctor);

/* In doctor.c. */
void usage_diagnose(void *self, struct job *job, const struct evaluation *evaluation,
                    struct doctor *doctor);
