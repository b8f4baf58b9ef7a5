/*
 * Under the policy that was in force, a job is followed frame by frame, and each decision is
 * checked against the live one. Under any other, and in a dry run, its figures are those of a
 * modelled job (policy/model/model.h).
 */
#include "agent/replay/recording.h"

#include "agent/core/job_name.h"
#include "agent/history/recorder_frame.h"
#include "agent/journal/file.h"
#include "agent/journal/journal.h"
#include "base/hash.h"
#include "base/io/loop.h"
#include "base/number.h"
#include "policy/model/model.h"
#include "policy/plan/market.h"
#include "policy/schedule/schedule.h"

#include <math.h>
#include <string.h>

enum {
    MOST_LISTED = 100000
};

/* Whole frames come more often than this, so a longer silence means that the service was away. */
static const msec longest_silence = 15 * MINUTE;
/* Reading starts this much early, so that a whole frame precedes the first that counts. */
static const msec lead_in = 11 * MINUTE;

/* One side of the comparison. */
struct tally {
    json_t *last; /* decision */
    int resizes;
    double worker_hours, cost;
};

/* What the model would have done to a job that ran in a dry run. */
struct forecast {
    double hours, unpriced_hours;
    struct model_effect effect;
    int restarts, migrations;
};

struct track {
    char *name;
    bool open;            /* a whole frame has been read, and the service has not stopped since */
    bool dry_run, is_own; /* `is_own`: under another policy than the live one */
    bool is_modelled;
    const struct policy *policy;
    msec time, next_look;

    struct situation seen;
    bool ends_move; /* version 0.1 decided on the start of a move, and skipped hysteresis for it */
    json_t *stored_facts, *live_decision;
    struct facts facts;
    int live_initial;
    struct holdings holdings;
    bool has_holdings; /* they were recorded, as in a dry run; else they are estimated */
    double live_cost;  /* per hour, as last known; 0 until then */
    double worker_price;
    bool was_priced;

    struct job_state state; /* of the live job */
    struct model model;
    struct model_effect hourly;
    bool unpriced;
    struct forecast forecast;
    struct tally replayed, live;
    int evaluations, differences;
    bool was_own;
    UT_hash_handle hh;
};

struct recording {
    const struct config *config;
    const struct recording_query *query;
    struct track *tracks;
    json_t *decisions, *live_decisions;
    msec first, last, started;
    int damaged;
};

static bool counts(const struct recording *recording, msec time)
{
    return time >= recording->query->from;
}

/* A dry run, or a write that is retried, gives the same decision again. It is listed once. */
static json_t *list_if_new(struct recording *recording, const struct track *track,
                           struct tally *tally, json_t *decision, msec time)
{
    if (reason_named(json_text_at(decision, "reason")) == REASON_RENEWAL)
        return NULL;
    bool is_new = json_at(decision, "sizes") && !json_equal(decision, tally->last);
    if (is_new || !json_at(decision, "motive")) {
        json_decref(tally->last);
        tally->last = json_incref(decision);
    }
    json_t *list = tally == &track->live ? recording->live_decisions : recording->decisions;
    if (!is_new || !counts(recording, time))
        return NULL;
    tally->resizes++;
    if (json_array_size(list) == MOST_LISTED)
        return NULL;
    json_t *row = json_append_object(list);
    json_set_time(row, "time", time);
    json_set_text(row, "job", track->name);
    json_set_text(row, "reason", json_text_at(decision, "reason"));
    json_set_int(row, "from", json_int_at(decision, "from", 0));
    json_set_int(row, "to", json_int_at(decision, "to", 0));
    return row;
}

static void list_replayed(struct recording *recording, struct track *track,
                          const struct situation *situation, const struct facts *facts,
                          const struct job_state *state, const struct decision *decision, msec now)
{
    AUTO_JSON *stored = frame_put_decision(decision, situation->group_count);
    json_t *row = list_if_new(recording, track, &track->replayed, stored, now);
    if (row) {
        AUTO_BUF message = BUF(8 * KIB);
        policy_describe(track->policy, situation, facts, state, decision, &message);
        json_set_text(row, "message", buf_text(&message));
    }
}

static void follow_live(struct recording *recording, struct track *track, msec now)
{
    struct decision decision;
    track->facts.of[FACT_JOB_AGE] =
        fact_known((double)time_latest(now - track->seen.created, 0) / SECOND, 0);
    track->seen.plan.urgent |= track->ends_move;
    policy_decide(track->policy, &track->seen, &track->facts, &track->state, now, &decision);
    if (track->ends_move && decision.trigger == REASON_SAFETY_NET) {
        decision.trigger = REASON_PLAN;
        decision.reason = decision.action ? REASON_PLAN : decision.reason;
    }
    /* These two come from the service's own state, after the policy has spoken. */
    enum reason live = reason_named(json_text_at(track->live_decision, "reason"));
    if (decision.action && (live == REASON_WRITE_FAILED || live == REASON_JOURNAL_FAULT)) {
        decision.action = ACTION_NONE;
        decision.reason = live;
    }
    if (!track->is_modelled)
        list_replayed(recording, track, &track->seen, &track->facts, &track->state, &decision, now);
    if (counts(recording, now)) {
        AUTO_JSON *stored = frame_put_decision(&decision, track->seen.group_count);
        track->evaluations++;
        track->differences += !json_equal(stored, track->live_decision);
    }
}

static void add_effect(struct model_effect *sum, const struct model_effect *effect, double times)
{
    sum->saving += effect->saving * times;
    sum->same_work_saving += effect->same_work_saving * times;
    sum->work += effect->work * times;
}

static void follow_model(struct recording *recording, struct track *track, msec now)
{
    struct situation situation = track->seen;
    struct facts facts = track->facts;
    msec schedule_turn = 0;
    if (situation.barred == REASON_CLUSTER_UNKNOWN || situation.barred == REASON_MALFORMED) {
        track->hourly = (struct model_effect){0};
        return;
    }
    if (track->policy && track->is_own) {
        situation.frozen = false;
        situation.frozen_until = 0;
        schedule_turn = schedule_observe(track->policy, now, SAME_CLOCK, &situation, &facts);
    }
    const struct real_job real = {.situation = &situation,
                                  .facts = &facts,
                                  .holdings = &track->holdings,
                                  .initial = track->live_initial,
                                  .is_dry_run = track->dry_run && !situation.size_is_floor};
    struct model_turn turn;
    model_follow(&track->model, track->policy, &real, now, &turn);
    track->hourly = turn.hourly;
    track->unpriced = turn.unpriced;
    track->next_look = time_earliest(turn.next_look, schedule_turn);
    if (!track->policy)
        return;
    list_replayed(recording, track, &turn.situation, &turn.facts, &turn.state, &turn.decision, now);
    if (!counts(recording, now))
        return;
    track->evaluations += track->is_own;
    if (track->dry_run) {
        track->forecast.restarts += turn.resized;
        track->forecast.migrations += turn.migrated;
        add_effect(&track->forecast.effect, &turn.once, 1);
    }
}

static void spend(const struct recording *recording, struct track *track, msec until)
{
    double hours =
        plan_hours(time_latest(until - time_latest(track->time, recording->query->from), 0));
    int live = situation_size(&track->seen);
    track->time = until;
    if (track->seen.barred == REASON_FINISHED || track->seen.barred == REASON_SUSPENDED)
        return;
    track->live.worker_hours += live * hours;
    track->live.cost += track->live_cost * hours;
    track->replayed.worker_hours += (track->is_modelled ? model_size(&track->model) : live) * hours;
    track->replayed.cost +=
        (track->live_cost - (track->is_modelled ? track->hourly.saving : 0)) * hours;
    if (!track->dry_run || !track->is_modelled || track->seen.size_is_floor)
        return;
    track->forecast.hours += hours;
    track->forecast.unpriced_hours += track->unpriced ? hours : 0;
    add_effect(&track->forecast.effect, &track->hourly, hours);
}

/* Between frames nothing changed but the time, which another policy may be waiting for. */
static void pass_time(struct recording *recording, struct track *track, msec until)
{
    if (!track->open || until - track->time > longest_silence) {
        track->open = false;
        return;
    }
    while (track->is_modelled && track->policy && track->next_look > track->time &&
           track->next_look < until) {
        spend(recording, track, track->next_look);
        follow_model(recording, track, track->time);
    }
    spend(recording, track, until);
}

/* A whole frame says which policy was in force. */
static void take_identity(const struct recording *recording, struct track *track,
                          const json_t *frame)
{
    struct labels *labels = labels_from_json(json_at(frame, "labels"), NULL);
    AUTO_FREE char *namespace = job_name_namespace(track->name);
    track->policy = config_policy_for(recording->config, namespace, labels);
    labels_free(labels);
    bool was_own = track->is_own;
    track->is_own = !track->policy ||
                    json_int_at(frame, "policy", 0) != (int64_t)(track->policy->origin.digest >> 1);
    track->was_own |= track->is_own;
    track->dry_run = json_true_at(frame, "dry_run");
    /* Under the live policy the service's own model is taken up again after a break. */
    track->is_modelled &= track->is_own || (track->dry_run && track->open && !was_own);
    /* Nothing was seen meanwhile, so no rule has been holding. */
    for (size_t i = 0; !track->open && i < MOST_RULES; i++)
        track->model.state.rules[i].true_since = 0;
    track->open = true;
    track->has_holdings = false;
    json_object_clear(track->stored_facts);
}

static bool set_out(struct track *track, const json_t *frame)
{
    const json_t *model = json_at(frame, "model");
    if (track->is_modelled || !(track->is_own || model))
        return true;
    track->is_modelled = true;
    if (!track->is_own)
        return model_from_json(&track->model, model, SAME_CLOCK);
    model_start(&track->model, &track->seen, &track->state);
    return json_at(frame, "memory") && json_at(frame, "situation");
}

static void take_prices(struct track *track)
{
    const struct fact *cost = &track->facts.of[FACT_JOB_COST];
    struct headcount count = situation_count(&track->seen);
    if (cost->known) {
        track->live_cost = cost->value;
        track->was_priced |= cost->value > 0;
    }
    if (cost->known && count.running && count.running == situation_size(&track->seen) &&
        !count.surplus)
        track->worker_price = cost->value / count.running;
}

/* Each worker at the mean price, and on a node of its own. */
static void estimate_holdings(struct track *track)
{
    struct holdings *holdings = &track->holdings;
    int size = situation_size(&track->seen);
    double cost = size ? fmin(track->worker_price, track->live_cost / size) : 0;
    holdings->places.count = 0;
    holdings->idle = false;
    holdings->worker_gpus = 1;
    for (int group = 0; group < track->seen.group_count; group++) {
        for (int rank = 0; rank < track->seen.groups[group].size; rank++) {
            int node = (int)holdings->places.count;
            VEC_PUSH(&holdings->places,
                     (struct place){group, rank, node, cost, track->worker_price <= 0, false});
        }
    }
}

static bool take_frame(const struct recording *recording, struct track *track, const json_t *frame)
{
    if (json_at(frame, "policy"))
        take_identity(recording, track, frame);
    const json_t *situation = json_at(frame, "situation"), *state = json_at(frame, "memory");
    const json_t *holdings = json_at(frame, "holdings");
    if (holdings) {
        VEC_CLEAR(&track->holdings.places);
        track->holdings = (struct holdings){0};
        track->has_holdings = true;
    }
    if ((situation && !frame_take_situation(&track->seen, situation)) ||
        (state && !job_state_from_json(&track->state, state, SAME_CLOCK)) ||
        (holdings && !codec_read(holdings_fields, &track->holdings, holdings, SAME_CLOCK)) ||
        !set_out(track, frame))
        return false;
    if (situation)
        track->ends_move = json_object_get(situation, "plan.continues") && !track->seen.plan.urgent;
    track->live_initial = track->state.initial;

    json_object_update(track->stored_facts, json_at(frame, "facts"));
    frame_take_facts(&track->facts, track->stored_facts);
    take_prices(track);
    if (track->is_modelled && !track->has_holdings)
        estimate_holdings(track);
    if (json_at(frame, "decision")) {
        json_decref(track->live_decision);
        track->live_decision = json_deep_copy(json_at(frame, "decision"));
    }
    return true;
}

static struct track *track_of(struct recording *recording, const char *name)
{
    struct track *track;
    HASH_FIND_STR(recording->tracks, name, track);
    if (!track) {
        track = NEW(struct track);
        track->name = xstrdup(name);
        track->stored_facts = json_object();
        HASH_ADD_KEYPTR(hh, recording->tracks, track->name, strlen(track->name), track);
    }
    return track;
}

static void show_progress(struct recording *recording, msec time)
{
    const struct recording_query *query = recording->query;
    msec end = query->until ? query->until : recording->started;
    if (query->progress && recording->first && end > recording->first)
        query->progress(query->context,
                        (double)(time - recording->first) / (double)(end - recording->first));
}

static bool on_frame(void *context, msec time, const char *subject, const json_t *frame)
{
    struct recording *recording = context;
    if (!subject || (recording->query->job && !job_name_matches(subject, recording->query->job)))
        return true;
    struct track *track = track_of(recording, subject);
    track->open &= !json_true_at(frame, "first");
    pass_time(recording, track, time);
    track->time = time;
    track->open &= !json_true_at(frame, "last");
    if (!track->open && !json_at(frame, "policy"))
        return true;
    if (!take_frame(recording, track, frame)) {
        recording->damaged++;
        track->open = track->is_modelled = false;
        return true;
    }
    if (counts(recording, time)) {
        recording->first = time_earliest(recording->first, time);
        recording->last = time_latest(recording->last, time);
    }
    list_if_new(recording, track, &track->live, track->live_decision, time);
    if (!track->is_own)
        follow_live(recording, track, time);
    if (track->is_modelled)
        follow_model(recording, track, time);
    show_progress(recording, time);
    return true;
}

static void put_tally(json_t *row, const struct tally *tally)
{
    json_set_real(row, "cost", round(tally->cost * 1e6) / 1e6);
    json_set_int(row, "resizes", tally->resizes);
    json_set_real(row, "worker_hours", round(tally->worker_hours * 1e6) / 1e6);
}

static void add_tally(struct tally *sum, const struct tally *tally)
{
    sum->cost += tally->cost;
    sum->resizes += tally->resizes;
    sum->worker_hours += tally->worker_hours;
}

static void add_forecast(struct forecast *sum, const struct forecast *forecast)
{
    sum->hours += forecast->hours;
    sum->unpriced_hours += forecast->unpriced_hours;
    sum->restarts += forecast->restarts;
    sum->migrations += forecast->migrations;
    add_effect(&sum->effect, &forecast->effect, 1);
}

static void put_forecast(json_t *row, const struct forecast *forecast)
{
    if (forecast->hours <= 0)
        return;
    const struct model_effect *effect = &forecast->effect;
    double known =
        saving_is_known(effect->saving, forecast->hours, forecast->unpriced_hours) ? 1 : NAN;
    json_set_real(row, "modelled_dry_run_saving", known * round(effect->saving * 1e6) / 1e6);
    json_set_real(row, "modelled_dry_run_same_work_saving",
                  known * round(effect->same_work_saving * 1e6) / 1e6);
    json_set_int(row, "modelled_dry_run_restarts", forecast->restarts);
    json_set_int(row, "modelled_dry_run_migrations", forecast->migrations);
}

static json_t *report_of(const struct recording *recording)
{
    json_t *report = json_object(), *jobs = json_child_array(report, "jobs");
    struct tally replayed = {0}, live = {0};
    struct forecast forecast = {0};
    int evaluations = 0, differences = 0;
    for (const struct track *track = recording->tracks; track; track = track->hh.next) {
        if (!track->evaluations && track->live.worker_hours <= 0)
            continue;
        json_t *row = json_append_object(jobs);
        json_set_text(row, "job", track->name);
        json_set_text(row, "policy", track->policy ? track->policy->name : NULL);
        json_set_bool(row, "same_policy", !track->was_own);
        json_set_bool(row, "dry_run", track->dry_run);
        json_set_bool(row, "priced", track->was_priced);
        put_tally(row, &track->replayed);
        put_tally(json_child_object(row, "live"), &track->live);
        put_forecast(row, &track->forecast);
        add_forecast(&forecast, &track->forecast);
        add_tally(&replayed, &track->replayed);
        add_tally(&live, &track->live);
        evaluations += track->evaluations;
        differences += track->differences;
    }
    json_set_time(report, "start", recording->first);
    json_set_time(report, "end", recording->last);
    put_tally(report, &replayed);
    put_tally(json_child_object(report, "live"), &live);
    put_forecast(report, &forecast);
    json_set_int(report, "evaluations", evaluations);
    json_set_int(report, "differences", differences);
    json_set_int(report, "damaged_frames", recording->damaged);
    json_object_set(report, "decisions", recording->decisions);
    json_object_set(json_at(report, "live"), "decisions", recording->live_decisions);
    return report;
}

json_t *recording_replay(const struct config *config, const struct recording_query *query,
                         struct error *error)
{
    AUTO_JSON *decisions = json_array(), *live_decisions = json_array();
    struct recording recording = {
        .config = config,
        .query = query,
        .decisions = decisions,
        .live_decisions = live_decisions,
        .started = clock_wall(),
    };
    const struct journal_query frames = {
        .stream = JOURNAL_FACTS_STREAM,
        .from = time_latest(query->from - lead_in, 0),
        .until = query->until,
    };
    bool read = journal_scan(query->state_dir, &frames, on_frame, &recording, error);
    for (struct track *track = recording.tracks; track; track = track->hh.next)
        if (track->time < recording.last)
            pass_time(&recording, track, recording.last);
    json_t *report = read ? report_of(&recording) : NULL;

    struct track *track = recording.tracks;
    HASH_CLEAR(hh, recording.tracks);
    for (struct track *next; track; track = next) {
        next = track->hh.next;
        json_decref(track->stored_facts);
        json_decref(track->live_decision);
        json_decref(track->replayed.last);
        json_decref(track->live.last);
        VEC_CLEAR(&track->holdings.places);
        free(track->name);
        free(track);
    }
    return report;
}
