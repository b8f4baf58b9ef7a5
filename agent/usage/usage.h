/*
 * GPU usage, progress and the user's own metrics.
 *
 * Three feeds in signals/ poll for them: for the GPUs of all jobs, for each job's queries, and for
 * its log. This folder turns their readings into a job's facts, and alerts about a job that does
 * not advance or whose new workers stay idle. A reading from before the job's warm-up ended, or one
 * that is stale, gives an unknown fact and never a zero.
 */
#pragma once

#include "policy/facts.h"
#include "providers/metrics/provider.h"
#include "signals/work_reading.h"

#define ANNOTATION_WORK "gputide/work"

struct agent;
struct evaluation;
struct job;

/*
 * Reads GPUs from a provider that no configuration can name, in place of any `gpu` group. Call it
 * after agent_start(). Only `section.name`, `read` and the optional `close` are used, with `self`;
 * the other settings keep their defaults.
 */
void usage_inject_provider(struct agent *agent, const struct gpu_provider *provider, void *self,
                           msec poll);

enum activity {
    ACTIVITY_UNKNOWN,
    ACTIVITY_IDLE, /* gpu.util is under `idle_below` */
    ACTIVITY_BUSY,
};

/* While a job warms up, and until its first readings after that, it counts as it did before. */
enum activity usage_activity(const struct job *job, const struct evaluation *evaluation);

struct job_progress {
    struct fact rate; /* job.rate: progress per second at the present size, after the warm-up */
    struct fact work; /* the job's own counter, in the same unit; it falls back after a restart */
    struct fact done; /* job.done */
    struct fact eta;  /* job.eta */
    double total;     /* in the unit of `work`; 0 if it is not known */
    enum work_unit unit;
};

/* All are unknown unless the configuration has a `progress` group. */
struct job_progress usage_progress(const struct job *job, msec warm_at);
/* The final value of its counter, if gputide/work gives one; else 0. */
double usage_stated_work(const struct job *job);
/* Whether the configuration has progress read from logs, which may give a total by themselves. */
bool usage_reads_logs(const struct agent *agent);
