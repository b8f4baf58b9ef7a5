/* Keeps growth within what Kueue or Volcano would admit, and notices when they stop a job. */
#include "agent/core/findings.h"
#include "agent/queues/state.h"
#include "base/number.h"
#include "providers/operators/writers.h"

#include <string.h>

/* How long a queue's status may take to show a change. */
static const msec status_lag = 5 * SECOND;
/* A busy queue's status changes many times a second. */
static const msec review_delay = SECOND / 4;

static struct queued_job **slot_of(const struct job *job)
{
    return job->module_state[MODULE_QUEUES];
}

static void review(void *context)
{
    struct queues *queues = context;
    bool needed[QUEUE_SYSTEM_COUNT] = {0};
    const struct queued_job *queued;
    DL_FOREACH (queues->jobs, queued) {
        needed[queued->admission.system] = true;
        bool matters = queued->ceiling.size < queued->job->policy->max ||
                       !queued_job_holds_any(queued) || queued->job->state.spare;
        if (matters && queued->job->workload->state != WORKLOAD_SUSPENDED)
            job_touch(queued->job);
    }
    for (int system = 0; system < QUEUE_SYSTEM_COUNT; system++) {
        if (needed[system])
            continue;
        queue_watch_stop(queues->watches[system]);
        queues->watches[system] = NULL;
    }
}

static void review_soon(void *context)
{
    timer_start_by(&((struct queues *)context)->review, review_delay);
}

static void on_queue_changed(void *context)
{
    struct queues *queues = context;
    const struct queued_job *queued;
    /* Growth that is about to be written is judged again. */
    DL_FOREACH (queues->jobs, queued)
        if (queued->job->change)
            job_touch(queued->job);
    review_soon(queues);
}

static void forget(void *self, struct job *job, bool deleted)
{
    (void)deleted;
    struct queues *queues = self;
    struct queued_job *queued = *slot_of(job);
    if (!queued)
        return;
    DL_DELETE(queues->jobs, queued);
    admission_clear(&queued->admission);
    free(queued);
    *slot_of(job) = NULL;
    review_soon(queues);
}

static struct admission read_admission(const struct job *job)
{
    const struct worker_set *set = &job->workers;
    struct group_pods groups[MOST_GROUPS] = {0};
    struct admission admission = {0};
    for (size_t i = 0; i < set->groups.count; i++)
        groups[i].group = set->groups.items[i].spec;
    VEC_FOREACH (replica, &set->replicas)
        VEC_PUSH(&groups[replica->group].pods, replica->pod);
    admission_read(&admission, job->workload, groups, set->groups.count,
                   *slot_of(job) ? &(*slot_of(job))->admission : NULL);
    for (size_t i = 0; i < set->groups.count; i++)
        VEC_CLEAR(&groups[i].pods);
    return admission;
}

static void watch_system(struct queues *queues, const struct admission *admission)
{
    struct queue_watch **watch = &queues->watches[admission->system];
    if (*watch && text_equal(queue_watch_version(*watch), admission->version))
        return;
    queue_watch_stop(*watch);
    *watch = queue_watch_start(queues->agent->kube, admission->system, admission->version,
                               on_queue_changed, queues);
}

/* Takes over the admission. What a job holds when it is first seen is taken to be reported. */
static struct queued_job *follow(struct queues *queues, struct job *job, struct admission admission)
{
    struct queued_job *queued = *slot_of(job);
    msec now = loop_steady(queues->agent->env.loop);
    if (!queued) {
        queued = *slot_of(job) = NEW(struct queued_job);
        queued->job = job;
        DL_APPEND(queues->jobs, queued);
    }
    const struct admission *old = &queued->admission;
    for (size_t i = 0; i < admission.groups.count && i < old->groups.count; i++)
        if (admission.groups.items[i].held > old->groups.items[i].held && old->current)
            queued->settles_at = now + status_lag;
    if (now >= queued->settles_at)
        queued->settles_at = 0;
    for (size_t i = 0; i < admission.groups.count; i++) {
        int held = admission.groups.items[i].held;
        queued->reported[i] = queued->settles_at ? int_min(queued->reported[i], held) : held;
    }
    admission_clear(&queued->admission);
    queued->admission = admission;
    watch_system(queues, &admission);
    return queued;
}

static void note_gate(struct queues *queues, const struct job *job,
                      const struct admission *admission)
{
    if (!writers_kueue_ties(job->workload).annotated || admission->system != QUEUE_SYSTEM_KUEUE ||
        admission->unproven || job->workload->created < queues->gate.created)
        return;
    text_replace(&queues->gate.witness, job->name);
    queues->gate.created = job->workload->created;
    queues->gate.on = !admission->ignored;
}

/* The advice to annotate a job is good only while Kueue's gate is on. */
static void tell_of_gate(const struct queues *queues, const struct job *job,
                         struct evaluation *evaluation)
{
    char *why = evaluation->barred_why;
    if (evaluation->situation.barred != REASON_OTHER_WRITER || !text_ends(why, KUEUE_GATE) ||
        writers_kueue_ties(job->workload).annotated)
        return;
    size_t used = strlen(why), left = sizeof evaluation->barred_why - used;
    if (queues->gate.witness)
        text_format(why + used, left, ", which %s, as %s shows",
                    queues->gate.on ? "is on" : "is off and must be turned on first",
                    queues->gate.witness);
    else
        text_format(why + used, left,
                    "; check first that it is on, which before Kueue 0.18 it "
                    "is not by default");
}

/* Volcano suspends nothing: it places no worker of a gang that has become too large for its queue.
 */
static void follow_volcano(struct queued_job *queued, const struct situation *situation)
{
    const struct job *job = queued->job;
    msec now = loop_steady(job->agent->env.loop);
    if (queued->admission.system != QUEUE_SYSTEM_VOLCANO || situation->barred ||
        !queued->ceiling.outgrown || queued_job_holds_any(queued) ||
        situation_size(situation) <= job->state.initial)
        queued->stops_at = 0;
    else if (!queued->stops_at)
        queued->stops_at = now + 2 * status_lag;
}

static void update(void *self, struct job *job, const struct evaluation *evaluation)
{
    struct queues *queues = self;
    struct admission admission = job->finished ? (struct admission){0} : read_admission(job);
    if (!admission.system) {
        forget(queues, job, false);
        return;
    }
    note_gate(queues, job, &admission);
    struct queued_job *queued = follow(queues, job, admission);
    queued->ceiling = queues_find_ceiling(queues, queued);
    follow_volcano(queued, &evaluation->situation);
}

static void observe(void *self, const struct job *job, struct evaluation *evaluation)
{
    struct situation *situation = &evaluation->situation;
    const struct queued_job *queued = *slot_of(job);
    tell_of_gate(self, job, evaluation);
    if (!queued)
        return;
    const struct admission *admission = &queued->admission;
    const char *words = queued->ceiling.words;
    situation->queue_ceiling = queued->ceiling.size;
    situation->queue_stopped = admission->stopped;
    situation->nodes.is_awaited = queued->ceiling.is_awaited;
    evaluation->details[REASON_QUEUE_QUOTA] = evaluation->details[REASON_QUEUE_STOPPED] = words;
    if (!evaluation->details[REASON_PENDING_TIMEOUT] &&
        queued->ceiling.size <= situation_size(situation))
        evaluation->details[REASON_PENDING_TIMEOUT] = words;

    if (queued->stops_at && evaluation->now >= queued->stops_at) {
        situation->barred = REASON_SUSPENDED;
        situation->queue_stopped = true;
        text_format(evaluation->barred_why, sizeof evaluation->barred_why,
                    "it is too large for its queue: %s", words);
    }
    if (admission->unproven && !situation->barred) {
        situation->barred = REASON_CLUSTER_UNKNOWN;
        text_format(evaluation->barred_why, sizeof evaluation->barred_why,
                    "Kueue might stop it after a resize, and only its Workload would tell; %s",
                    admission->current
                        ? "it has none: check that Kueue manages it, or remove its queue-name label"
                        : "Workloads cannot be listed: see `gputide doctor`");
    }
}

/* From this moment, what it is about to ask for is free to no other job. */
static void decided(void *self, struct job *job, const struct evaluation *evaluation)
{
    struct queues *queues = self;
    struct queued_job *queued = *slot_of(job);
    if (!queued)
        return;
    const struct decision *decision = &evaluation->decision;
    msec now = loop_steady(queues->agent->env.loop);
    if (!job->change && decision->action) {
        memcpy(queued->granted, decision->sizes, sizeof queued->granted);
        if (decision->target > decision->size && !agent_is_dry_run(queues->agent))
            queued->settles_at = now + status_lag;
    }
    int unreported = 0;
    for (size_t i = 0; i < queued->admission.groups.count; i++)
        unreported += int_max(queued_job_asks(queued, i) - queued->reported[i], 0);
    if (unreported != queued->unreported || (queued->was_settling && !queued->settles_at))
        review_soon(queues);
    queued->unreported = unreported;
    queued->was_settling = queued->settles_at;
    if (queued->settles_at)
        job_wake_at(job, evaluation->now + queued->settles_at - now);
    if (queued->stops_at > now)
        job_wake_at(job, evaluation->now + queued->stops_at - now);
}

/* A job far below its ceiling is not evaluated each time that its queue changes. */
static struct ceiling present_ceiling(const struct queues *queues, const struct queued_job *queued)
{
    bool is_current = queued->admission.groups.count <= queued->job->workers.groups.count;
    return is_current ? queues_find_ceiling(queues, queued) : queued->ceiling;
}

static void describe_job(void *self, struct job *job, bool in_full, json_t *row)
{
    const struct queued_job *queued = *slot_of(job);
    if (!queued)
        return;
    struct ceiling ceiling = present_ceiling(self, queued);
    const struct admission *admission = &queued->admission;
    json_t *queue = json_child_object(row, "queue");
    json_set_text(queue, "system", admission->system == QUEUE_SYSTEM_KUEUE ? "kueue" : "volcano");
    json_set_text(queue, "name", admission->queue);
    json_set_text(queue, "local_queue", admission->local_queue);
    json_set_bool(queue, "quota_known", !ceiling.blind);
    json_object_set_new(queue, "ceiling",
                        ceiling.size < MOST_WORKERS ? json_integer(ceiling.size) : json_null());
    if (in_full)
        module_remark(row, "queue", "%s", ceiling.words);
}

static void diagnose(void *self, struct job *job, const struct evaluation *evaluation,
                     struct doctor *doctor)
{
    const struct queued_job *queued = job ? *slot_of(job) : NULL;
    if (!queued)
        return;
    struct ceiling ceiling = present_ceiling(self, queued);
    if (queued->admission.ignored)
        doctor_find(doctor, VERDICT_PROBLEM, "queue",
                    "Kueue ignores its elastic-job annotation; turn on Kueue's feature "
                    "gate " KUEUE_GATE ", and create the job again");
    if (ceiling.blind || ceiling.size >= MOST_WORKERS || evaluation->situation.barred)
        doctor_find(doctor,
                    ceiling.blind || queued->admission.stopped ? VERDICT_WARNING : VERDICT_OK,
                    "queue", "%s", ceiling.words);
    else
        doctor_find(doctor, VERDICT_OK, "queue", "it would be admitted at up to size %d: %s",
                    ceiling.size, ceiling.words);
}

static void needs(const struct config *config, struct needs *list)
{
    (void)config;
    queue_watch_needs(list);
}

static bool start(void *self, struct agent *agent, struct error *error)
{
    (void)error;
    struct queues *queues = self;
    queues->agent = agent;
    timer_init(&queues->review, agent->env.loop, review, queues);
    return true;
}

static void stop(void *self)
{
    struct queues *queues = self;
    for (int system = 0; system < QUEUE_SYSTEM_COUNT; system++)
        queue_watch_stop(queues->watches[system]);
    timer_stop(&queues->review);
    free(queues->gate.witness);
}

const struct module queues_module = {
    .needs_pods = true,
    .needs = needs,
    .size = sizeof(struct queues),
    .job_size = sizeof(struct queued_job *),
    .start = start,
    .stop = stop,
    .update = update,
    .observe = observe,
    .decided = decided,
    .forget = forget,
    .describe_job = describe_job,
    .diagnose = diagnose,
};
