/* Keeps what each evaluation saw and decided, for `replay --recorded`. The journal bounds it. */
#include "agent/core/agent.h"
#include "agent/history/dry_run.h"
#include "agent/history/recorder_frame.h"
#include "agent/journal/file.h"
#include "base/hash.h"

/* How often a whole frame is written: what trimming the oldest rows can make unreadable. */
static const msec whole_period = 10 * MINUTE;

struct recorded_job {
    msec whole_at;        /* 0 until the first frame */
    wall_time whole_time; /* the same, as the clock showed it then */
    uint64_t policy, situation, decision, memory_before, memory_after;
    uint64_t metrics, holdings;
    json_t *frame; /* between `deciding` and `decided` */
};

static bool is_recorded(const struct job *job)
{
    return !job->agent->options.read_only && job->remembered;
}

static uint64_t digest_of(const json_t *value)
{
    AUTO_FREE char *text = json_to_text(value);
    return hash_stable_text(0, text);
}

/* Takes over `value`. */
static void put_if_new(json_t *frame, const char *key, json_t *value, uint64_t *last, bool whole)
{
    uint64_t digest = digest_of(value);
    if (whole || digest != *last)
        json_object_set(frame, key, value);
    *last = digest;
    json_decref(value);
}

static void put_new_facts(json_t *frame, const struct job *job, const struct facts *facts,
                          bool whole)
{
    struct recorded_job *state = job->module_state[MODULE_RECORDER];
    uint64_t metrics = 0;
    for (size_t i = 0; i < facts->metric_count; i++) {
        const struct fact *fact = &facts->metrics[i].fact;
        metrics = hash_stable_text(metrics + fact->known, facts->metrics[i].name);
        metrics = hash_stable(metrics, &fact->value, sizeof fact->value);
    }
    unsigned changed = 0;
    for (enum fact_id id = 0; id < FACT_COUNT; id++)
        if (id != FACT_JOB_AGE && (whole || fact_number(&facts->of[id]) != job->facts[id]))
            changed |= FACT_BIT(id);
    if (changed || metrics != state->metrics) {
        json_t *stored = frame_put_facts(facts);
        for (enum fact_id id = 0; id < FACT_COUNT; id++)
            if (!(changed & FACT_BIT(id)))
                json_object_del(stored, fact_name(id));
        json_object_set_new(frame, "facts", stored);
    }
    state->metrics = metrics;
}

static void put_identity(json_t *frame, const struct job *job, bool is_first)
{
    json_t *labels = json_child_object(frame, "labels");
    const char *key, *value;
    for (size_t cursor = 0; labels_next(job->workload->labels, &cursor, &key, &value);)
        json_set_text(labels, key, value);
    json_set_int(frame, "policy", (int64_t)(job->policy->origin.digest >> 1));
    json_set_bool(frame, "dry_run", agent_is_dry_run(job->agent));
    if (is_first)
        json_set_bool(frame, "first", true);
}

static void put_model(struct recorded_job *state, const struct modelled_job *modelled,
                      struct clock clock, bool whole)
{
    uint64_t digest = codec_digest(holdings_fields, &modelled->holdings);
    if (whole || digest != state->holdings)
        json_object_set_new(state->frame, "holdings",
                            codec_write(holdings_fields, &modelled->holdings, clock));
    if (whole || !state->holdings)
        json_object_set_new(state->frame, "model", model_to_json(&modelled->model, clock));
    state->holdings = digest;
}

static void deciding(void *self, struct job *job, const struct evaluation *evaluation)
{
    (void)self;
    struct recorded_job *state = job->module_state[MODULE_RECORDER];
    if (!is_recorded(job))
        return;
    struct clock clock = agent_clock(job->agent);
    bool whole = !state->whole_at || evaluation->now - state->whole_at >= whole_period ||
                 clock_to_wall(clock, state->whole_at) != state->whole_time ||
                 state->policy != job->policy->origin.digest;
    state->frame = json_object();
    if (whole) {
        put_identity(state->frame, job, !state->whole_at);
        state->whole_at = evaluation->now;
        state->whole_time = clock_to_wall(clock, evaluation->now);
        state->policy = job->policy->origin.digest;
    }
    put_if_new(state->frame, "situation", frame_put_situation(&evaluation->situation, clock),
               &state->situation, whole);
    put_new_facts(state->frame, job, &evaluation->facts, whole);
    if (dry_run_model(job))
        put_model(state, dry_run_model(job), clock, whole);
    /* What deciding does to the memory, a replay works out for itself. */
    state->memory_before = job_state_digest(&job->state);
    if (whole || state->memory_before != state->memory_after)
        json_object_set_new(state->frame, "memory", job_state_to_json(&job->state, clock));
}

static void decided(void *self, struct job *job, const struct evaluation *evaluation)
{
    (void)self;
    struct recorded_job *state = job->module_state[MODULE_RECORDER];
    AUTO_JSON *frame = state->frame;
    state->frame = NULL;
    if (!frame)
        return;
    put_if_new(frame, "decision",
               frame_put_decision(&evaluation->decision, evaluation->situation.group_count),
               &state->decision, json_at(frame, "policy"));
    state->memory_after = job_state_digest(&job->state);
    if (json_object_size(frame) || state->memory_after != state->memory_before)
        journal_append(job->agent->journal, JOURNAL_FACTS_STREAM,
                       agent_to_wall(job->agent, evaluation->now), job->name, frame);
    job_wake_at(job, state->whole_at + whole_period);
}

static void forget(void *self, struct job *job, bool deleted)
{
    (void)self, (void)deleted;
    const struct recorded_job *state = job->module_state[MODULE_RECORDER];
    AUTO_JSON *frame = json_pack("{sb}", "last", true);
    if (state->whole_at)
        journal_append(job->agent->journal, JOURNAL_FACTS_STREAM, agent_wall(job->agent), job->name,
                       frame);
}

const struct module recorder_module = {
    .size = 1,
    .job_size = sizeof(struct recorded_job),
    .deciding = deciding,
    .decided = decided,
    .forget = forget,
};
