#include "agent/core/state_store.h"

#include "agent/core/agent.h"
#include "agent/core/backend.h"
#include "agent/core/change.h"
#include "agent/core/events.h"
#include "agent/core/log_entry.h"
#include "base/codec.h"
#include "policy/annotations.h"

/* A rule's count survives an absence this long, and unknown facts for `settling` after it. */
static const msec short_absence = 3 * MINUTE, settling = MINUTE, pulse_period = MINUTE;
/* A job may be out of sight only because of the configuration or a missing permission. */
static const msec unmanaged_kept_for = 7 * DAY;

struct state_store {
    struct agent *agent;
    const char *space;
    json_t *unmanaged;    /* by uid: the records of jobs that are not managed now */
    wall_time last_alive; /* of the previous run, if it was counting for some rule */
    struct timer pulse;
};

static const struct field summary_fields[] = {
    {"reason", FIELD(struct decision_summary, trigger, NAME),
     FIELD_NAMES(reason_names, REASON_COUNT)},
    {"from", FIELD(struct decision_summary, from, INT)},
    {"to", FIELD(struct decision_summary, to, INT)},
    {0},
};

static const struct field refused_move_fields[] = {
    {"reason", FIELD(struct refused_move, trigger, NAME), FIELD_NAMES(reason_names, REASON_COUNT)},
    {"repeats", FIELD(struct refused_move, repeats, INT)},
    {"until", FIELD(struct refused_move, until, MOMENT)},
    {"why", FIELD(struct refused_move, why, STRING)},
    {0},
};

static const struct field job_fields[] = {
    {"stamp", FIELD(struct job, stamp, INT)},
    {"last", FIELD(struct job, last_change, OBJECT), .fields = summary_fields},
    {"unanswered", FIELD(struct job, unanswered, OBJECT), .fields = summary_fields},
    {"refused_move", FIELD(struct job, refused_move, OBJECT), .fields = refused_move_fields},
    {0},
};

static bool is_counting(const struct job_state *state)
{
    for (size_t i = 0; i < MOST_RULES; i++)
        if (state->rules[i].true_since && (!state->rules[i].active || state->rules[i].stepped))
            return true;
    return false;
}

static wall_time stored_now(const struct agent *agent)
{
    return clock_to_wall(journal_clock(agent->journal), agent_now(agent));
}

static void note_alive(struct state_store *store)
{
    AUTO_JSON *now = json_integer(stored_now(store->agent));
    journal_put(store->agent->journal, "alive", store->space, now);
}

static void pulse(void *context)
{
    struct state_store *store = context;
    for (const struct job *job = store->agent->jobs; job; job = job->hh.next) {
        if (is_counting(&job->state)) {
            note_alive(store);
            timer_start(&store->pulse, pulse_period);
            return;
        }
    }
}

static void load_record(void *context, const char *uid, const json_t *record)
{
    struct state_store *store = context;
    json_object_set_new(store->unmanaged, uid, json_deep_copy(record));
}

static void load_alive(void *context, const char *space, const json_t *moment)
{
    struct state_store *store = context;
    if (text_equal(space, store->space))
        store->last_alive = json_integer_value(moment);
}

struct state_store *state_store_new(struct agent *agent)
{
    struct state_store *store = NEW(struct state_store);
    store->agent = agent;
    store->space = agent_is_dry_run(agent) ? "dry-run-jobs" : "jobs";
    store->unmanaged = json_object();
    timer_init(&store->pulse, agent->env.loop, pulse, store);
    journal_load(agent->journal, store->space, load_record, store);
    journal_load(agent->journal, "alive", load_alive, store);
    return store;
}

void state_store_free(struct state_store *store)
{
    if (!store)
        return;
    if (timer_is_running(&store->pulse))
        note_alive(store);
    timer_stop(&store->pulse);
    json_decref(store->unmanaged);
    free(store);
}

static bool restore_state(const struct state_store *store, struct job_state *state,
                          const json_t *record)
{
    msec now = agent_now(store->agent);
    wall_time saved = json_int_at(record, "saved", 0), today = stored_now(store->agent);
    /* If the clock was set back meanwhile, the absence's length is unknown, and none is counted. */
    struct clock clock = {.offset = time_latest(saved, today) - now};
    if (!job_state_from_json(state, json_at(record, "memory"), clock))
        return false;
    bool brief = today - time_latest(store->last_alive, saved) <= short_absence;
    state->gap_until = brief && is_counting(state) ? now + settling : 0;
    for (size_t i = 0; !brief && i < MOST_RULES; i++)
        state->rules[i].true_since = 0;
    return true;
}

void state_store_load(struct state_store *store, struct job *job, int size)
{
    const struct agent *agent = store->agent;
    const json_t *record = json_object_get(store->unmanaged, job->uid);
    job->remembered = true;
    if (record && restore_state(store, &job->state, record)) {
        codec_read(job_fields, job, record, journal_clock(agent->journal));
        change_restore(job, json_at(record, "intent"));
    } else {
        job_state_init(&job->state, size);
        /* What was lost may have been a resize a moment ago. */
        if (record || (journal_damaged_file(agent->journal) &&
                       agent_from_wall(agent, job->workload->created) <= agent->started))
            job->state.last_change = agent->started;
    }
    json_object_del(store->unmanaged, job->uid);
}

static json_t *record_of(const struct job *job)
{
    json_t *record = codec_write(job_fields, job, journal_clock(job->agent->journal));
    json_set_text(record, "job", job->name);
    json_set_int(record, "saved", stored_now(job->agent));
    json_object_set_new(record, "memory",
                        job_state_to_json(&job->state, journal_clock(job->agent->journal)));
    if (change_id(job))
        json_object_set_new(record, "intent", change_to_json(job));
    return record;
}

void state_store_save(struct state_store *store, struct job *job)
{
    const uint64_t rest[] = {(uint64_t)job->stamp, change_id(job)};
    uint64_t digest = hash_stable(job_state_digest(&job->state), rest, sizeof rest);
    if (!job->remembered || digest == job->stored)
        return;
    job->stored = digest;
    AUTO_JSON *record = record_of(job);
    journal_put(store->agent->journal, store->space, job->uid, record);
    if (is_counting(&job->state))
        timer_start_by(&store->pulse, pulse_period);
}

void state_store_release(struct state_store *store, struct job *job)
{
    state_store_save(store, job);
    if (job->remembered && (store->agent->ready || !job->workers.cluster))
        json_object_set_new(store->unmanaged, job->uid, record_of(job));
}

void state_store_import(struct state_store *store, const char *uid, json_t *record)
{
    json_object_set(store->unmanaged, uid, record);
    journal_put(store->agent->journal, store->space, uid, record);
}

void state_store_forget(struct state_store *store, const char *uid)
{
    if (json_object_del(store->unmanaged, uid) == 0 || agent_job(store->agent, uid))
        journal_put(store->agent->journal, store->space, uid, NULL);
}

static void abandon_intent(struct state_store *store, const char *uid, json_t *record)
{
    log_entry_add(store->agent, &(struct log_entry){
                                    .type = ENTRY_OUTCOME,
                                    .reason = reason_named(json_text_at(record, "intent.reason")),
                                    .subject = json_text_at(record, "job"),
                                    .outcome = "gone",
                                    .message = "the job is no longer there",
                                });
    json_object_del(record, "intent");
    journal_put(store->agent->journal, store->space, uid, record);
}

/* It was stopped for a restart, and has left its policy while no agent ran. */
static void tell_if_left_stopped(struct state_store *store, const struct workload *workload)
{
    const json_t *record = json_object_get(store->unmanaged, workload->uid);
    if (json_at(record, "intent") && !agent_job(store->agent, workload->uid) &&
        labels_get(workload->annotations, ANNOTATION_STOPPED))
        event_left_unselected(store->agent, json_text_at(record, "job"));
}

void state_store_prune(struct state_store *store)
{
    struct agent *agent = store->agent;
    AUTO_JSON *present = json_object();
    BACKENDS_FOREACH (backend)
        for (const struct workload *workload = NULL; (workload = backend->next(agent, workload));)
            if (json_object_get(store->unmanaged, workload->uid)) {
                json_object_set_new(present, workload->uid, json_true());
                tell_if_left_stopped(store, workload);
            }

    const char *uid;
    json_t *record;
    void *next;
    json_object_foreach_safe(store->unmanaged, next, uid, record)
    {
        if (json_object_get(present, uid))
            continue;
        if (json_at(record, "intent"))
            abandon_intent(store, uid, record);
        if (stored_now(agent) - json_int_at(record, "saved", 0) > unmanaged_kept_for) {
            journal_put(agent->journal, store->space, uid, NULL);
            json_object_del(store->unmanaged, uid);
        }
    }
}
