/*
 * Keeps gputide/status on each job, and makes Events of what `doctor` finds about it, for owners
 * who have only kubectl.
 *
 * The annotation is the only record: a warning becomes an Event as it enters it, so neither a
 * restart nor a takeover repeats one. Jobs wait in one queue, which is worked off at a fixed pace.
 */
#include "agent/core/agent.h"
#include "agent/core/log_entry.h"
#include "agent/owners/job_checks.h"
#include "policy/fixes.h"
#include "providers/operators/catalog.h"

#include <ctype.h>
#include <string.h>

#define STATUS_ANNOTATION "gputide/status"
#define PACE (SECOND / 5)
/* A reason that passes within this time is not worth a write. */
#define SETTLE (5 * SECOND)
#define SHORTEST_GAP (15 * SECOND)
#define LONGEST_GAP (10 * MINUTE)
#define QUIET (2 * MINUTE)
/* A finding counts once it is there at the second look too. */
#define SECOND_CHECK MINUTE
#define CHECK_PERIOD (10 * MINUTE)

enum {
    MOST_WARNINGS = 5,
    LONGEST_SENTENCE = 500,
};

struct job_status {
    struct agent *agent;
    struct turn *queue;
    struct timer timer;
    struct catalog_call *call;
    char *writing; /* the uid of the job that `call` is for */
    json_t *written;
    bool is_failing;
};

/* It outlives a job that loses its policy, until the annotation is removed. */
struct turn {
    char *uid;
    UT_hash_handle hh;
};

struct status_state {
    struct job *job;
    struct timer timer;
    uint64_t summary; /* of the last decision */
    msec last_write, gap;
    msec next_check;
    json_t *found;    /* at the last check */
    json_t *warnings; /* NULL until two checks agree; the annotation's then stand */
};

static void enqueue(struct job_status *self, const char *uid)
{
    struct turn *turn;
    HASH_FIND_STR(self->queue, uid, turn);
    if (turn)
        return;
    turn = NEW(struct turn);
    turn->uid = xstrdup(uid);
    HASH_ADD_KEYPTR(hh, self->queue, turn->uid, strlen(turn->uid), turn);
    if (!self->call)
        timer_start_by(&self->timer, PACE);
}

static char *dequeue(struct job_status *self)
{
    struct turn *turn = self->queue;
    char *uid = turn->uid;
    HASH_DEL(self->queue, turn);
    free(turn);
    return uid;
}

static void on_due(void *context)
{
    const struct job *job = ((struct status_state *)context)->job;
    enqueue(job->agent->modules[MODULE_JOB_STATUS], job->uid);
}

/* Readings and durations differ at every look, and are no news. */
static bool same_but_for_numbers(const char *a, const char *b)
{
    static const char number[] = "0123456789.:dhms";
    while (a && b && *a && *b) {
        if (isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
            a += strspn(a, number);
            b += strspn(b, number);
        } else if (*a++ != *b++) {
            return false;
        }
    }
    return text_equal(a, b);
}

static bool has_sentence(const json_t *sentences, const json_t *wanted)
{
    for (size_t i = 0; i < json_array_size(sentences); i++)
        if (same_but_for_numbers(json_string_value(json_array_get(sentences, i)),
                                 json_string_value(wanted)))
            return true;
    return false;
}

static bool has_all(const json_t *sentences, const json_t *wanted)
{
    for (size_t i = 0; i < json_array_size(wanted); i++)
        if (!has_sentence(sentences, json_array_get(wanted, i)))
            return false;
    return true;
}

static json_t *sentence(const char *text)
{
    char line[LONGEST_SENTENCE];
    text_copy(line, sizeof line, text);
    return json_text(line);
}

/* What bars a job is its reason, and unused annotations have Events of their own. */
static json_t *find_warnings(struct job *job, const struct evaluation *evaluation)
{
    AUTO_JSON *report = json_object();
    doctor_check_job(&(struct doctor){.report = report, .subject = report}, job, evaluation);
    json_t *found = json_array(), *finding;
    size_t i;
    json_array_foreach (json_at(report, "findings"), i, finding) {
        const char *topic = json_text_at(finding, "topic");
        if (!text_equal(json_text_at(finding, "verdict"), verdict_names[VERDICT_OK]) &&
            !text_equal(topic, reason_name(evaluation->situation.barred)) &&
            !text_equal(topic, "annotations") && json_array_size(found) < MOST_WARNINGS)
            json_array_append_new(found, sentence(json_text_at(finding, "text")));
    }
    return found;
}

static void check(struct status_state *state, const struct evaluation *evaluation)
{
    json_t *found = find_warnings(state->job, evaluation), *each;
    size_t i;
    if (state->found) {
        json_decref(state->warnings);
        state->warnings = json_array();
        json_array_foreach (found, i, each)
            if (has_sentence(state->found, each))
                json_array_append(state->warnings, each);
    }
    bool is_settled = state->found && has_all(state->found, found);
    state->next_check = evaluation->now + (is_settled ? CHECK_PERIOD : SECOND_CHECK);
    json_decref(state->found);
    state->found = found;
}

static json_t *status_of(const struct job *job, const struct evaluation *evaluation,
                         json_t *warnings)
{
    const struct decision *decision = &evaluation->decision;
    const char *fix = reason_fix(decision->reason);
    AUTO_FREE char *message = job_describe(job, evaluation);
    json_t *status =
        json_pack("{ss ss so ss*}", "policy", job->policy->name, "reason",
                  reason_name(decision->reason), "message", sentence(message), "fix", fix);
    if (!evaluation->situation.barred) {
        json_set_int(status, "min", decision->floor);
        json_set_int(status, "max", decision->cap);
    }
    if (json_array_size(warnings))
        json_object_set(status, "warnings", warnings);
    json_set_text(status, "time", time_format(agent_wall(job->agent)).text);
    return status;
}

static bool is_news(const json_t *status, const json_t *shown)
{
    static const char *const exact[] = {"policy", "reason", "min", "max"};
    for (size_t i = 0; i < COUNT_OF(exact); i++) {
        const json_t *ours = json_at(status, exact[i]), *theirs = json_at(shown, exact[i]);
        if (ours != theirs && !json_equal(ours, theirs))
            return true;
    }
    return !same_but_for_numbers(json_text_at(status, "message"), json_text_at(shown, "message")) ||
           !has_all(json_at(status, "warnings"), json_at(shown, "warnings")) ||
           !has_all(json_at(shown, "warnings"), json_at(status, "warnings"));
}

static void on_written(void *context, const struct error *error)
{
    struct job_status *self = context;
    struct job *job = agent_job(self->agent, self->writing);
    self->call = NULL;
    if (self->queue)
        timer_start(&self->timer, PACE);
    if (error && error->class != ERROR_MISSING && !self->is_failing)
        log_warning("cannot write " STATUS_ANNOTATION ": %s", error->text);
    self->is_failing = error;
    if (!job)
        return;
    struct status_state *state = job->module_state[MODULE_JOB_STATUS];
    if (error && state->job)
        timer_start_by(&state->timer, time_latest(state->gap, SHORTEST_GAP));
    for (size_t i = 0; !error && i < json_array_size(self->written); i++)
        log_entry_add(self->agent,
                      &(struct log_entry){
                          .type = ENTRY_NOTICE,
                          .reason = REASON_JOB_WARNING,
                          .job = job,
                          .message = json_string_value(json_array_get(self->written, i)),
                          .warning = true,
                          .tell_owner = true,
                      });
}

/* A NULL `status` removes the annotation. */
static void write_status(struct job_status *self, const char *uid, const json_t *status,
                         const json_t *shown)
{
    AUTO_FREE char *text = status ? json_to_text(status) : NULL;
    json_t *warning;
    size_t i;
    json_array_clear(self->written);
    json_array_foreach (json_at(status, "warnings"), i, warning)
        if (!has_sentence(json_at(shown, "warnings"), warning))
            json_array_append(self->written, warning);
    text_replace(&self->writing, uid);
    self->call =
        catalog_annotate(self->agent->catalog, uid, STATUS_ANNOTATION, text, on_written, self);
}

/* The gap grows while a job keeps changing, and is short again after a quiet time. */
static void note_write(struct status_state *state, msec now)
{
    bool is_restless = state->last_write && now - state->last_write < state->gap + QUIET;
    state->gap = is_restless ? time_earliest(2 * state->gap, LONGEST_GAP) : SHORTEST_GAP;
    state->last_write = now;
}

static void review(struct job_status *self, struct job *job)
{
    struct status_state *state = job->module_state[MODULE_JOB_STATUS];
    const char *text = labels_get(job->workload->annotations, STATUS_ANNOTATION);
    AUTO_JSON *shown = text ? json_parse(text, strlen(text), NULL) : NULL;
    struct evaluation evaluation;
    msec now = agent_now(self->agent);
    bool checks = now >= state->next_check && !job->finished;
    job_observe(job, &evaluation, checks);
    job_foresee(job, &evaluation);
    enum reason reason = evaluation.decision.reason;
    bool is_changing = job->change || evaluation.decision.action;
    bool is_blind = reason == REASON_CLUSTER_UNKNOWN || reason == REASON_STANDBY;
    if (checks && !is_changing && !is_blind)
        check(state, &evaluation);
    AUTO_JSON *status = status_of(job, &evaluation,
                                  job->finished     ? NULL
                                  : state->warnings ? state->warnings
                                                    : json_at(shown, "warnings"));
    worker_set_release(&job->workers);
    if (!job->finished)
        timer_start(&state->timer, time_latest(state->next_check - now, SETTLE));
    if (is_blind || (job->finished && !text) || !is_news(status, shown))
        return;
    if (is_changing || now < state->last_write + state->gap) {
        timer_start_by(&state->timer, time_latest(state->last_write + state->gap - now, SETTLE));
        return;
    }
    note_write(state, now);
    write_status(self, job->uid, status, shown);
}

static void take_turn(void *context)
{
    struct job_status *self = context;
    AUTO_FREE char *uid = dequeue(self);
    struct job *job = agent_job(self->agent, uid);
    if (gate_allows(&self->agent->env.gate, NULL)) {
        if (job && job->policy->job_status && job->evaluated)
            review(self, job);
        else if (!job || !job->policy->job_status)
            write_status(self, uid, NULL, NULL);
    }
    if (self->queue && !self->call)
        timer_start(&self->timer, PACE);
}

static void decided(void *self, struct job *job, const struct evaluation *evaluation)
{
    (void)self;
    struct status_state *state = job->module_state[MODULE_JOB_STATUS];
    const struct decision *decision = &evaluation->decision;
    const char *shown = labels_get(job->workload->annotations, STATUS_ANNOTATION);
    if (!gate_allows(&job->agent->env.gate, NULL) || (!job->policy->job_status && !shown)) {
        state->summary = 0;
        return;
    }
    if (!state->job) {
        state->job = job;
        timer_init(&state->timer, job->agent->env.loop, on_due, state);
    }
    int64_t parts[] = {decision->reason,
                       decision->trigger,
                       decision->rule,
                       decision->floor,
                       decision->cap,
                       shown != NULL,
                       (int64_t)job->policy->origin.digest};
    uint64_t summary = hash_stable(0, parts, sizeof parts);
    if (summary != state->summary)
        timer_start_by(&state->timer, SETTLE);
    state->summary = summary;
}

static void forget(void *self, struct job *job, bool deleted)
{
    struct status_state *state = job->module_state[MODULE_JOB_STATUS];
    const struct workload *workload = job->workload;
    timer_stop(&state->timer);
    json_decref(state->found);
    json_decref(state->warnings);
    if (!deleted && labels_get(workload->annotations, STATUS_ANNOTATION) &&
        !config_policy_for(job->agent->config, workload->namespace, workload->labels))
        enqueue(self, job->uid);
}

static bool start(void *context, struct agent *agent, struct error *error)
{
    (void)error;
    struct job_status *self = context;
    self->agent = agent;
    self->written = json_array();
    timer_init(&self->timer, agent->env.loop, take_turn, self);
    return true;
}

static void stop(void *context)
{
    struct job_status *self = context;
    timer_stop(&self->timer);
    catalog_cancel(self->call);
    while (self->queue)
        free(dequeue(self));
    free(self->writing);
    json_decref(self->written);
}

const struct module job_status_module = {
    .needs_pods = true,
    .size = sizeof(struct job_status),
    .job_size = sizeof(struct status_state),
    .start = start,
    .stop = stop,
    .decided = decided,
    .forget = forget,
};
