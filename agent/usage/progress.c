/* Progress and the user's own queries as facts, and the alerts about jobs that do not advance. */
#include "agent/core/alert.h"
#include "agent/usage/state.h"
#include "agent/usage/usage.h"

#include <math.h>

struct alert_key {
    char text[128];
};

static struct alert_key key_of(const struct job *job, enum reason reason)
{
    struct alert_key key;
    text_format(key.text, sizeof key.text, "progress/%s/%s", reason_name(reason),
                job->workload->uid);
    return key;
}

/* NULL unless progress is watched, in either way. */
static const struct progress_settings *watched(const struct usage *usage)
{
    return usage->logs.settings ? usage->logs.settings : usage->queries.plan.progress;
}

bool usage_reads_logs(const struct agent *agent)
{
    return ((const struct usage *)agent->modules[MODULE_USAGE])->logs.settings;
}

double usage_stated_work(const struct job *job)
{
    char text[40];
    double work = 0;
    text_copy(text, sizeof text, labels_get(job->workload->annotations, ANNOTATION_WORK));
    return text_to_real(text_trim(text), &work) && work > 0 ? work : 0;
}

struct job_progress usage_no_progress(const char *why)
{
    struct fact unknown = fact_unknown(why);
    return (struct job_progress){.rate = unknown, .work = unknown, .done = unknown, .eta = unknown};
}

void usage_derive_end(struct job_progress *seen, const char *why_no_total)
{
    if (!seen->work.known || !seen->total) {
        seen->done = seen->eta = seen->work.known ? fact_unknown(why_no_total) : seen->work;
        return;
    }
    double left = fmax(seen->total - seen->work.value, 0);
    seen->done = fact_known(fmin(seen->work.value / seen->total, 1), seen->work.as_of);
    seen->eta = !left                  ? fact_known(0, seen->work.as_of)
                : !seen->rate.known    ? seen->rate
                : seen->rate.value > 0 ? fact_known(left / seen->rate.value, seen->rate.as_of)
                                       : fact_unknown("the job makes no progress");
}

static struct job_progress queried_progress(const struct usage *usage, const struct job *job,
                                            msec warm_at)
{
    const struct progress_settings *settings = usage->queries.plan.progress;
    const struct subject *subject = &usage_of(job)->subject;
    if (!(subject->wanted & QUERY_BIT(QUERY_PROGRESS)))
        return usage_no_progress("no worker is running");
    struct fact answer =
        progress_feed_fact(&usage->queries, subject, QUERY_PROGRESS, agent_now(usage->agent), 0);
    if (!answer.known)
        return usage_no_progress(answer.note);
    struct job_progress seen = {
        .rate = progress_rate(&subject->progress, settings, warm_at),
        .work = settings->counter ? answer : fact_unknown("`progress` has no `counter`"),
        .total = usage_stated_work(job),
    };
    usage_derive_end(&seen, "the counter's final value is not known; annotate the job with it, "
                            "as " ANNOTATION_WORK);
    return seen;
}

struct job_progress usage_progress(const struct job *job, msec warm_at)
{
    const struct usage *usage = job->agent->modules[MODULE_USAGE];
    if (!watched(usage))
        return usage_no_progress("the configuration has no `progress` group");
    return usage->logs.settings ? usage_logged_progress(usage, job, warm_at)
                                : queried_progress(usage, job, warm_at);
}

static bool names_pods(const struct progress_plan *plan, int number)
{
    if (number == QUERY_PROGRESS)
        return promql_names_pods(plan->progress->counter ? plan->progress->counter
                                                         : plan->progress->rate);
    return promql_names_pods(((struct metric_settings *)plan->metrics.items[number])->query);
}

static void follow(struct usage *usage, struct job *job)
{
    struct job_usage *state = usage_of(job);
    struct subject *subject = &state->subject;
    const struct progress_plan *plan = &usage->queries.plan;
    subject->owner = job;
    progress_feed_follow(&usage->queries, subject, job->workload->kind_name,
                         job->workload->namespace, job->workload->name);
    if (state->policy != job->policy || !state->is_updated)
        state->metrics = usage_metrics_of(usage->settings, job->policy);
    state->policy = job->policy;

    text_list_clear(&subject->pods);
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->worker.state == WORKER_RUNNING)
            text_list_add(&subject->pods, replica->name);

    subject->wanted = state->metrics;
    if (plan->progress && subject->pods.count)
        subject->wanted |= QUERY_BIT(QUERY_PROGRESS);
    /* An empty $pods would match every series that has no such label. */
    for (int number = 0; number < MOST_METRICS && !subject->pods.count; number++)
        if (subject->wanted & QUERY_BIT(number) && names_pods(plan, number))
            subject->wanted &= ~QUERY_BIT(number);
}

static void expire_with(const struct usage *usage, struct evaluation *evaluation, struct fact fact)
{
    if (fact.known)
        evaluation->expiry =
            time_earliest(evaluation->expiry, fact.as_of + usage->gpus.settings.stale_after);
}

static void observe_metrics(const struct usage *usage, const struct job *job,
                            struct evaluation *evaluation)
{
    const struct job_usage *state = usage_of(job);
    const struct progress_plan *plan = &usage->queries.plan;
    for (int number = 0; (size_t)number < plan->metrics.count; number++) {
        if (!(state->metrics & QUERY_BIT(number)))
            continue;
        struct fact fact = fact_unknown("no worker is running");
        if (state->subject.wanted & QUERY_BIT(number))
            fact = progress_feed_fact(&usage->queries, &state->subject, number, evaluation->now,
                                      evaluation->warm_at);
        const struct metric_settings *metric = plan->metrics.items[number];
        facts_add_metric(&evaluation->facts, metric->name, fact);
        expire_with(usage, evaluation, fact);
    }
}

/* Why what was said about the job's progress no longer holds; NULL if it may. */
static const char *acquittal(const struct usage *usage, const struct job *job, enum reason reason)
{
    if (!watched(usage))
        return "progress is no longer watched";
    if (usage_of(job)->verdict.advancing)
        return "the job makes progress again";
    if (!job->state.size || job->workload->state == WORKLOAD_FINISHED ||
        job->workload->state == WORKLOAD_SUSPENDED)
        return "the job no longer runs";
    bool owner_resized = job->state.before == job->state.size;
    return reason == REASON_NOT_RECOVERED && owner_resized ? "its owner has resized the job" : NULL;
}

/* The standing alert is the memory: it outlasts a failing source, and a restart of the agent. */
static bool still_stands(const struct usage *usage, const struct job *job, enum reason reason)
{
    return !acquittal(usage, job, reason) &&
           alert_is_standing(usage->agent, key_of(job, reason).text);
}

void usage_update_queries(struct usage *usage, struct job *job, const struct evaluation *evaluation)
{
    struct job_usage *state = usage_of(job);
    state->verdict = (struct progress_verdict){0};
    if (usage->queries.plan.prometheus)
        follow(usage, job);
    if (!watched(usage))
        return;
    struct progress *progress = &state->subject.progress;
    bool runs = state->subject.wanted & QUERY_BIT(QUERY_PROGRESS);
    if (usage->logs.settings) {
        usage_update_logs(usage, job, evaluation->now);
        progress = &state->log.track.progress;
        runs = state->log.running_since;
    }
    if (!runs)
        progress_break(progress);
    state->verdict = progress_judge(progress, watched(usage), &job->state, job->policy->warmup,
                                    evaluation->warm_at);
    text_format(state->detail, sizeof state->detail, "no progress has been seen for %s",
                duration_format(state->verdict.flat_for).text);
}

static void observe_progress(const struct usage *usage, const struct job *job,
                             struct evaluation *evaluation)
{
    const struct job_usage *state = usage_of(job);
    const struct progress_verdict *verdict = &state->verdict;
    struct situation *situation = &evaluation->situation;
    situation->stalled =
        verdict->flat || verdict->stalled || still_stands(usage, job, REASON_STALLED);
    situation->not_recovered =
        verdict->not_recovered || still_stands(usage, job, REASON_NOT_RECOVERED);
    if (verdict->flat_for >= SECOND) {
        evaluation->details[REASON_STALLED] = state->detail;
        evaluation->details[REASON_NOT_RECOVERED] = state->detail;
    }
}

void usage_observe_queries(const struct usage *usage, const struct job *job,
                           struct evaluation *evaluation)
{
    if (usage->queries.plan.prometheus)
        observe_metrics(usage, job, evaluation);
    if (watched(usage))
        observe_progress(usage, job, evaluation);
    struct job_progress progress = usage_progress(job, evaluation->warm_at);
    evaluation->facts.of[FACT_JOB_RATE] = progress.rate;
    evaluation->facts.of[FACT_JOB_DONE] = progress.done;
    evaluation->facts.of[FACT_JOB_ETA] = progress.eta;
    /* Each read of a log is followed by an evaluation, also one that fails. */
    if (!usage->logs.settings)
        expire_with(usage, evaluation, progress.rate);
}

static void raise_about(struct job *job, enum reason reason, enum severity severity,
                        const char *cause, const char *action)
{
    struct alert_key key = key_of(job, reason);
    alert_raise(job->agent, &(struct alert){
                                .key = key.text,
                                .reason = reason,
                                .severity = severity,
                                .job = job,
                                .cause = cause,
                                .action = action,
                            });
}

static bool resolve_if_acquitted(const struct usage *usage, const struct job *job,
                                 enum reason reason)
{
    const char *how = acquittal(usage, job, reason);
    if (how)
        alert_resolve(usage->agent, key_of(job, reason).text, how);
    return how != NULL;
}

void usage_alert(void *self, struct job *job, const struct evaluation *evaluation)
{
    const struct usage *usage = self;
    static const struct progress_verdict none;
    const struct progress_verdict *verdict = *usage_slot(job) ? &usage_of(job)->verdict : &none;
    const struct fact *util = &evaluation->facts.of[FACT_GPU_UTIL];
    bool busy = util->known && util->value > usage->gpus.settings.busy_above;

    /* Until the job has been seen whole, its state is a blank. */
    if (!job->remembered)
        return;
    if (!resolve_if_acquitted(usage, job, REASON_NOT_RECOVERED) && verdict->not_recovered) {
        AUTO_FREE char *cause =
            xasprintf("its workers run, but progress has not returned in the %s since the resize "
                      "from %d to %d settled",
                      duration_format(evaluation->now - job->state.settled).text, job->state.before,
                      job->state.size);
        raise_about(
            job, REASON_NOT_RECOVERED, SEVERITY_CRITICAL, cause,
            "voluntary changes are stopped until it makes progress or its owner resizes it");
    }
    if (!resolve_if_acquitted(usage, job, REASON_STALLED) && verdict->stalled && busy &&
        !evaluation->situation.not_recovered) {
        AUTO_FREE char *cause = xasprintf(
            "its GPUs are %.0f%% busy, but it has made no progress for %s; it may hang in "
            "a collective",
            util->value, duration_format(verdict->flat_for).text);
        raise_about(job, REASON_STALLED, SEVERITY_WARNING, cause,
                    "it will not be grown until it makes progress");
    }
}
