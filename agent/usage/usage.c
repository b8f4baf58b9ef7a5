#include "agent/usage/usage.h"

#include "agent/usage/state.h"

static void touch_all(void *context)
{
    agent_touch_all(((struct usage *)context)->agent);
}

static void touch_one(void *job)
{
    job_touch(job);
}

static void tell_modules(void *owner, const struct work_reading *reading)
{
    struct job *job = owner;
    JOB_MODULES_CALL(job, progressed, job, reading);
}

static msec working_since(void *context)
{
    const struct agent *agent = ((struct usage *)context)->agent;
    msec since = 0;
    for (struct job *job = NULL; (job = agent_next_job(agent, job));)
        since = time_earliest(since, usage_of(job)->working_since);
    return since;
}

static bool are_jobs_known(void *context)
{
    const struct agent *agent = ((struct usage *)context)->agent;
    for (struct job *job = NULL; (job = agent_next_job(agent, job));)
        if (job->workers.cluster && job->queued != JOB_CLEAN && !usage_of(job)->subject.job)
            return false;
    return agent_is_ready(agent);
}

static void start_feeds(struct usage *usage)
{
    struct env *env = &usage->agent->env;
    const struct usage_settings *settings = config_values(usage->agent->config, &usage_section);
    usage->settings = settings;
    usage_start_logs(usage);
    if (!settings->gpu || usage->injected)
        return;
    const struct gpu_provider *provider = gpu_provider_of(settings->gpu);
    gpu_feed_start(&usage->gpus, env, provider, provider->open(env, settings->gpu), settings->gpu);
    const struct progress_settings *progress = usage->logs.settings ? NULL : settings->progress;
    if (progress || settings->metrics.count)
        progress_feed_start(&usage->queries, env,
                            (struct progress_plan){
                                .prometheus = (const struct prometheus_settings *)settings->gpu,
                                .progress = progress,
                                .metrics = settings->metrics,
                            });
}

static bool start(void *self, struct agent *agent, struct error *error)
{
    (void)error;
    struct usage *usage = self;
    usage->agent = agent;
    usage->gpus.listener = (struct gpu_feed_listener){touch_all, working_since, usage};
    usage->queries.listener =
        (struct progress_feed_listener){touch_one, tell_modules, are_jobs_known, usage};
    start_feeds(usage);
    return true;
}

static bool are_queries_same(const struct usage_settings *a, const struct usage_settings *b)
{
    if (!setting_same(a->progress, b->progress) || a->metrics.count != b->metrics.count)
        return false;
    for (size_t i = 0; i < a->metrics.count; i++)
        if (!setting_same(a->metrics.items[i], b->metrics.items[i]))
            return false;
    return true;
}

/* Readings outlive a reload that leaves their source alone, so that no rule's count is broken. */
static void reconfigure(void *self, const struct config *old)
{
    struct usage *usage = self;
    const struct usage_settings *before = config_values(old, &usage_section);
    const struct usage_settings *after = config_values(usage->agent->config, &usage_section);
    bool same_source = setting_same(before->gpu, after->gpu);
    /* What a failing source last said must not come back to life. */
    if (!usage->injected) {
        const char *why;
        if (!same_source || !gpu_feed_readings(&usage->gpus, &why))
            gpu_feed_forget(&usage->gpus);
        gpu_feed_stop(&usage->gpus);
    }
    if (!setting_same(before->progress, after->progress))
        usage_stop_logs(usage);
    progress_feed_stop(&usage->queries);
    if (!same_source || !are_queries_same(before, after) || usage->queries.poller.retry.failures)
        progress_feed_forget(&usage->queries);
    for (struct job *job = NULL; (job = agent_next_job(usage->agent, job));)
        if (*usage_slot(job))
            usage_of(job)->is_updated = false;
    start_feeds(usage);
}

void usage_inject_provider(struct agent *agent, const struct gpu_provider *provider, void *self,
                           msec poll)
{
    struct usage *usage = agent->modules[MODULE_USAGE];
    struct gpu_settings settings = gpu_default_settings();
    settings.poll = poll;
    settings.stale_after = time_latest(settings.stale_after, 3 * poll);
    usage->injected = true;
    progress_feed_stop(&usage->queries);
    gpu_feed_stop(&usage->gpus);
    gpu_feed_forget(&usage->gpus);
    gpu_feed_start(&usage->gpus, &agent->env, provider, self, &settings);
}

static void stop(void *self)
{
    struct usage *usage = self;
    gpu_feed_stop(&usage->gpus);
    gpu_feed_forget(&usage->gpus);
    usage_stop_logs(usage);
    progress_feed_stop(&usage->queries);
    while (usage->queries.subjects)
        progress_feed_drop(&usage->queries, usage->queries.subjects);
}

static msec first_gpu_worker(const struct worker_set *set)
{
    msec since = 0;
    VEC_FOREACH (replica, &set->replicas)
        if (replica->worker.state == WORKER_RUNNING && replica->shape->gpus.presence == GPUS_SOME)
            since = time_earliest(since, replica->worker.since);
    return since;
}

static void update_gpus(struct usage *usage, struct job *job, const struct evaluation *evaluation)
{
    struct job_usage *state = usage_of(job);
    const char *why = NULL;
    struct gpu_view view = {
        .readings = gpu_feed_readings(&usage->gpus, &why),
        .settings = &usage->gpus.settings,
        .workers = &job->workers,
        .now = evaluation->now,
        .clock = agent_clock(job->agent),
        .warm_at = evaluation->warm_at,
    };
    if (usage->gpus.provider)
        state->working_since = first_gpu_worker(&job->workers);
    if (!view.readings) {
        state->gpus = (struct gpu_usage){.util = fact_unknown(why), .memory = fact_unknown(why)};
        state->join.idle_since = 0;
        state->new_workers_idle = false;
        return;
    }
    gpu_usage_take(&state->gpus, &view);
    if (state->gpus.util.known)
        state->activity =
            state->gpus.util.value < view.settings->idle_below ? ACTIVITY_IDLE : ACTIVITY_BUSY;
    if (state->gpus.expires)
        job_wake_at(job, state->gpus.expires);
    state->new_workers_idle =
        evaluation->situation.counts_workers && join_watch_failed(&state->join, &view, &job->state);
}

static void update(void *self, struct job *job, const struct evaluation *evaluation)
{
    struct usage *usage = self;
    if (!usage->gpus.provider && !usage->logs.settings && !*usage_slot(job))
        return;
    update_gpus(usage, job, evaluation);
    usage_update_queries(usage, job, evaluation);
    usage_of(job)->is_updated = true;
}

static void observe(void *self, const struct job *job, struct evaluation *evaluation)
{
    const struct usage *usage = self;
    const struct job_usage *state = *usage_slot(job);
    struct fact *facts = evaluation->facts.of;
    if (!state || !state->is_updated) {
        const char *why = "the job has not been evaluated yet";
        gpu_feed_readings(&usage->gpus, &why);
        facts[FACT_GPU_UTIL] = facts[FACT_GPU_MEMORY] = fact_unknown(why);
        facts[FACT_JOB_RATE] = facts[FACT_JOB_DONE] = facts[FACT_JOB_ETA] =
            usage_progress(job, 0).rate;
        return;
    }
    facts[FACT_GPU_UTIL] = state->gpus.util;
    facts[FACT_GPU_MEMORY] = state->gpus.memory;
    evaluation->situation.new_workers_idle = state->new_workers_idle;
    usage_observe_queries(usage, job, evaluation);
}

enum activity usage_activity(const struct job *job, const struct evaluation *evaluation)
{
    const struct usage *usage = job->agent->modules[MODULE_USAGE];
    const struct job_usage *state = *usage_slot(job);
    const struct gpu_settings *settings = &usage->gpus.settings;
    bool is_current = evaluation->facts.of[FACT_GPU_UTIL].known ||
                      evaluation->now < evaluation->warm_at + settings->stale_after;
    return state && is_current ? state->activity : ACTIVITY_UNKNOWN;
}

static void forget(void *self, struct job *job, bool deleted)
{
    (void)deleted;
    AUTO_FREE struct job_usage *state = *usage_slot(job);
    if (state) {
        progress_feed_drop(&((struct usage *)self)->queries, &state->subject);
        log_feed_drop(&state->log);
    }
    *usage_slot(job) = NULL;
}

static void describe(void *self, json_t *status)
{
    const struct usage *usage = self;
    const char *why;
    const struct gpu_readings *readings = gpu_feed_readings(&usage->gpus, &why);
    if (!readings)
        return;
    json_t *gpu = json_child_object(status, "gpu");
    json_set_int(gpu, "gpus", (int64_t)readings->card_count);
    json_set_int(gpu, "pods", HASH_COUNT(readings->pods));
    json_set_moment(gpu, "read", readings->began, agent_clock(usage->agent));
}

static void describe_job(void *self, struct job *job, bool in_full, json_t *row)
{
    const struct job_usage *state = *usage_slot(job);
    const struct usage *usage = self;
    if (in_full && usage->logs.settings)
        usage_describe_logs(usage, job, row);
    if (!usage->gpus.provider || !state || !state->gpus.gpus)
        return;
    json_t *gpu = json_child_object(row, "gpu");
    json_set_int(gpu, "gpus", state->gpus.gpus);
    json_set_real(gpu, "coverage", (double)state->gpus.by_gap[GAP_NONE] / state->gpus.gpus);
    if (in_full && state->join.idle_since)
        module_remark(row, "gpu", "the new workers have been idle since %s, while the others work",
                      time_format(agent_to_wall(job->agent, state->join.idle_since)).text);
}

const struct module usage_module = {
    .needs_pods = true,
    .settings = &usage_section,
    .check = usage_check,
    .needs = usage_needs,
    .size = sizeof(struct usage),
    .job_size = sizeof(struct job_usage *),
    .start = start,
    .reconfigure = reconfigure,
    .stop = stop,
    .update = update,
    .observe = observe,
    .decided = usage_alert,
    .forget = forget,
    .describe = describe,
    .describe_job = describe_job,
    .diagnose = usage_diagnose,
};
