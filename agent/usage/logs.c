/* Progress that a job reports by itself: in its log, or in a TrainJob's status. */
#include "agent/core/findings.h"
#include "agent/usage/state.h"
#include "providers/operators/kind.h"

#include <string.h>

#define NO_LINE "no progress line has been found in its workers' logs"
#define BY_STATUS "from the job's status"

static bool is_running(const struct kube_pod *pod)
{
    return pod->phase == POD_RUNNING && !pod->deleting;
}

/* As their names hold their indexes, this is the order of the ranks. */
static int by_name(const void *left, const void *right)
{
    const struct kube_pod *const *a = left, *const *b = right;
    return strverscmp((*a)->name, (*b)->name);
}

static bool is_worker(const struct log_pods *pods, const struct kube_pod *pod)
{
    VEC_FOREACH (worker, &pods->workers)
        if (*worker == pod)
            return true;
    return false;
}

/* A master, a head or a launcher is in no worker group. MPI's belongs to a Job of its own. */
static void list_others(const struct job *job, struct log_pods *pods)
{
    const struct workload *workload = job->workload;
    bool is_mpi = text_equal(workload->api_kind, "MPIJob");
    for (const struct kube_pod *pod = NULL; (pod = cluster_next_pod(job->agent->cluster, pod));) {
        bool is_own =
            text_equal(pod->owner_uid, workload->uid) ||
            (is_mpi && text_equal(pod->namespace, workload->namespace) &&
             text_equal(labels_get(pod->labels, "training.kubeflow.org/job-name"), workload->name));
        if (is_own && is_running(pod) && !is_worker(pods, pod))
            VEC_PUSH(&pods->others, pod);
    }
}

static void list_pods(void *owner, bool with_others, struct log_pods *pods)
{
    const struct job *job = owner;
    VEC_FOREACH (group, &job->workers.groups)
        VEC_FOREACH (pod, &group->tracked->pods)
            if (is_running(*pod) && workload_owns(job->workload, *pod))
                VEC_PUSH(&pods->workers, *pod);
    if (pods->workers.count > 1)
        qsort(pods->workers.items, pods->workers.count, sizeof(const struct kube_pod *), by_name);
    bool has_operator = strchr(job->workload->kind->resource.group, '.');
    if (with_others && has_operator)
        list_others(job, pods);
}

static bool are_all_tried(void *context)
{
    const struct agent *agent = ((struct usage *)context)->agent;
    for (struct job *job = NULL; (job = agent_next_job(agent, job));)
        if (job->workers.cluster && !log_feed_has_tried(&usage_of(job)->log))
            return false;
    return agent_is_ready(agent);
}

void usage_start_logs(struct usage *usage)
{
    const struct progress_settings *settings = usage->settings->progress;
    if (!progress_reads_logs(settings) || !usage->agent->kube)
        return;
    if (usage->logs.settings) {
        usage->logs.settings = settings;
        return;
    }
    usage->logs.listener = (struct log_feed_listener){usage->queries.listener.answered,
                                                      usage->queries.listener.progressed, list_pods,
                                                      are_all_tried, usage};
    log_feed_start(&usage->logs, usage->agent->kube, usage->agent->cluster, settings);
}

void usage_stop_logs(struct usage *usage)
{
    for (struct job *job = NULL; usage->logs.subjects && (job = agent_next_job(usage->agent, job));)
        if (*usage_slot(job))
            log_feed_drop(&usage_of(job)->log);
    log_feed_stop(&usage->logs);
}

static uint64_t digest_pods(const struct job *job)
{
    uint64_t digest = 0;
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->worker.state == WORKER_RUNNING)
            digest = hash_stable(hash_stable_text(digest, replica->pod->uid),
                                 &replica->pod->started, sizeof replica->pod->started);
    return digest;
}

/* Whole percents are coarse, so a reading is taken at the moment that one changes. */
static void pass_on_status(const struct usage *usage, struct job *job, msec now)
{
    struct job_usage *state = usage_of(job);
    const struct own_progress *status = &job->workload->progress;
    struct work_reading *last = &state->status_reading;
    if (!status->updated || (last->time && status->done == last->done))
        return;
    bool is_first = !last->time;
    *last = (struct work_reading){
        .time = now,
        .done = status->done,
        .total = 1,
        .unit = WORK_FRACTION,
        .follows = state->status_changed && status->done > last->done &&
                   last->time >= state->log.running_since,
    };
    state->status_changed = !is_first;
    if (!is_first && !state->log.track.reading.time)
        usage->logs.listener.progressed(job, last);
}

void usage_update_logs(struct usage *usage, struct job *job, msec now)
{
    log_feed_follow(&usage->logs, &usage_of(job)->log, job, job->workload->namespace,
                    digest_pods(job));
    pass_on_status(usage, job, now);
}

/* --- The facts --- */

/* One that the job has passed is not its total. */
static double total_of(const struct job *job, const struct log_track *track)
{
    const struct work_reading *reading = &track->reading;
    double total = reading->total;
    if (!total && !track->laps)
        total = usage_stated_work(job);
    if (!total && !track->laps && reading->unit == WORK_EPOCHS)
        total = job->workload->epochs;
    return reading->done <= total * 1.001 ? total : 0;
}

static const char *why_no_total(const struct log_track *track)
{
    if (track->laps)
        return "the bar starts again and again, so it does not cover the run; title it \"Epoch N\"";
    switch (track->reading.unit) {
    case WORK_EPOCHS:
        return "the number of epochs is not known; annotate the job with it, as " ANNOTATION_WORK;
    case WORK_SAMPLES:
        return "the number of samples is not known; annotate the job with it, as " ANNOTATION_WORK;
    default:
        return "the number of steps is not known; add {total} to `pattern`";
    }
}

static struct job_progress read_log(const struct usage *usage, const struct job *job, msec warm_at)
{
    const struct progress_settings *settings = usage->logs.settings;
    const struct log_subject *log = &usage_of(job)->log;
    const struct log_track *track = &log->track;
    const struct work_reading *reading = &track->reading;
    msec now = agent_now(usage->agent);
    bool is_late = now - reading->time > log_track_patience(track, settings->window);
    if (log->failures && (is_late || !reading->time))
        return usage_no_progress(log->problem);
    if (!reading->time)
        return usage_no_progress(log->running_since ? NO_LINE : "no worker is running");
    if (log_track_is_doubtful(track, settings))
        return usage_no_progress("the last bar ended too soon to be sure that it was the training");
    if (log->running_since && !log->read &&
        now - log->running_since > log_track_patience(track, settings->stall_after))
        return usage_no_progress(NO_LINE " since they changed");

    struct job_progress seen = {
        .rate = !log->running_since ? fact_unknown("no worker is running")
                : is_late ? fact_unknown("the log has shown no progress for longer than `window`")
                          : progress_rate(&track->progress, settings, warm_at),
        .work = fact_known(reading->done, reading->time),
        .total = total_of(job, track),
        .unit = reading->unit,
    };
    usage_derive_end(&seen, why_no_total(track));
    return seen;
}

static struct job_progress read_status(const struct usage *usage, const struct job *job,
                                       msec warm_at)
{
    const struct own_progress *status = &job->workload->progress;
    msec now = agent_now(usage->agent);
    msec updated = time_earliest(agent_from_wall(usage->agent, status->updated), now);
    struct job_progress seen = usage_no_progress("the job's status has no recent estimate");
    seen.work = seen.done = fact_known(status->done, updated);
    seen.total = 1;
    seen.unit = WORK_FRACTION;
    seen.done.note = BY_STATUS;
    if (status->left > 0 && status->done < 1 && updated >= warm_at &&
        now - updated <= usage->logs.settings->window && usage_of(job)->log.running_since) {
        seen.eta = fact_known((double)status->left / SECOND, updated);
        seen.rate = fact_known((1 - status->done) / seen.eta.value, updated);
        seen.eta.note = seen.rate.note = BY_STATUS;
    }
    return seen;
}

struct job_progress usage_logged_progress(const struct usage *usage, const struct job *job,
                                          msec warm_at)
{
    struct job_progress seen = read_log(usage, job, warm_at);
    return seen.done.known || !job->workload->progress.updated ? seen
                                                               : read_status(usage, job, warm_at);
}

/* --- For people: what is read and where, and never the text --- */

static const char *unit_name(enum work_unit unit)
{
    static const char *const names[] = {
        [WORK_FRACTION] = "fractions of the run",
        [WORK_SAMPLES] = "samples",
        [WORK_STEPS] = "steps",
        [WORK_EPOCHS] = "epochs",
    };
    return names[unit];
}

/* Without figures it stays the same, as a warning must if it is to be told once. */
static char *describe(const struct usage *usage, const struct job *job,
                      const struct job_progress *seen, bool with_figures)
{
    const struct log_subject *log = &usage_of(job)->log;
    AUTO_BUF text = BUF(4 * KIB);
    if (!seen->work.known)
        return xstrdup(seen->work.note);
    if (text_equal(seen->done.note, BY_STATUS))
        buf_add_text(&text, "reads status.trainerStatus");
    else
        buf_printf(&text, "reads %s from pod %s", log_form_name(log->track.line.form), log->pod);
    buf_printf(&text, ", in %s", unit_name(seen->unit));
    msec age = agent_now(usage->agent) - seen->work.as_of;
    struct short_text ago = duration_format(age - age % SECOND);
    if (with_figures && seen->done.known)
        buf_printf(&text, ": %.1f%% done, %s ago", 100 * seen->done.value, ago.text);
    else if (with_figures)
        buf_printf(&text, ": %s, %s ago", fact_format(seen->work.value).text, ago.text);
    if (!seen->done.known)
        buf_printf(&text, "; %s", seen->done.note);
    return buf_take(&text);
}

void usage_describe_logs(const struct usage *usage, const struct job *job, json_t *row)
{
    const struct log_subject *log = &usage_of(job)->log;
    struct job_progress seen = usage_logged_progress(usage, job, 0);
    AUTO_FREE char *text = describe(usage, job, &seen, true);
    module_remark(row, "progress", "%s", text);
    if (!seen.work.known)
        return;
    json_t *progress = json_child_object(row, "progress");
    json_set_text(progress, "pod", text_equal(seen.done.note, BY_STATUS) ? NULL : log->pod);
    json_set_text(progress, "unit", unit_name(seen.unit));
    json_set_real(progress, "work", seen.work.value);
    if (seen.total)
        json_set_real(progress, "total", seen.total);
}

void usage_diagnose_logs(const struct usage *usage, const struct job *job, msec warm_at,
                         struct doctor *doctor)
{
    const struct log_subject *log = &usage_of(job)->log;
    struct job_progress seen = usage_logged_progress(usage, job, 0);
    AUTO_FREE char *text = describe(usage, job, &seen, seen.done.known);
    unsigned facts = policy_facts(job->policy);
    bool is_needed = facts & (FACT_BIT(FACT_JOB_DONE) | FACT_BIT(FACT_JOB_ETA)) ||
                     (facts & FACT_BIT(FACT_JOB_RATE) && !seen.work.known);
    bool is_starting = !log->running_since ||
                       (agent_now(usage->agent) < warm_at && !log->failures && !seen.work.known);
    enum verdict verdict = seen.done.known || is_starting ? VERDICT_OK
                           : is_needed                    ? VERDICT_PROBLEM
                                                          : VERDICT_WARNING;
    doctor_find(doctor, verdict, "progress", "%s%s", text,
                text_equal(text, NO_LINE)
                    ? "; set `pattern`, or print a tqdm bar (under Lightning, TQDMProgressBar). "
                      "A bar may be held back until 16 KiB of it are drawn"
                    : "");
}
