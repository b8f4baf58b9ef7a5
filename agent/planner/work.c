/* The work that a planned job has done, and what is kept of it in the journal. */
#include "agent/planner/state.h"
#include "agent/usage/usage.h"
#include "base/number.h"

#include <math.h>
#include <string.h>

/* A planned job is looked at every minute. */
static const msec longest_unwatched = 2 * MINUTE;

/* If the clock was ahead when the job was first seen, less time had passed than it showed. */
static void take_back_unseen(struct planned_job *planned, struct clock clock)
{
    msec span = time_latest(clock_to_wall(clock, planned->unseen.until) - planned->unseen.from, 0);
    if (span >= planned->unseen.span)
        return;
    double excess = planned->unseen.rate * plan_hours(planned->unseen.span - span);
    planned->progress.done = fmax(planned->progress.done - excess, 0);
    planned->unseen.span = span;
}

/* The cluster's clock may differ from ours, so its times count only where they are plausible. */
static bool follow_youngest(struct planned_job *planned, msec last_start, msec now,
                            struct clock clock)
{
    struct progress_record *progress = &planned->progress;
    /* A stored record has none if no worker ran yet, or if release 0.1.0 wrote it. */
    if (!progress->last_start && !planned->is_seen)
        progress->last_start = clock_to_wall(clock, progress->counted);
    bool is_new = clock_to_wall(clock, last_start) > progress->last_start;
    if (is_new)
        planned->joined = last_start > progress->counted && last_start < now ? last_start : now;
    progress->last_start = clock_to_wall(clock, last_start);
    return is_new;
}

/* A start begins when the job gets a new place or size, or when a worker is replaced. */
static void follow_start(struct planned_job *planned, const struct headcount *count,
                         struct plan_option current, msec now, struct clock clock)
{
    struct progress_record *progress = &planned->progress;
    bool is_first = planned->running < 0;
    bool moved = !is_first && !plan_option_equal(current, planned->started);
    bool replaced =
        follow_youngest(planned, count->last_start, now, clock) && (progress->working || is_first);
    if (moved || replaced || !progress->starting) {
        progress->starting = moved || !count->running ? now : planned->joined;
        progress->working = false;
        planned->start_counter = NAN;
    }
    planned->started = current;
}

/* A worker whose container keeps crashing, or whose node is gone, is still in the phase Running. */
static int count_training(const struct job *job, int running)
{
    VEC_FOREACH (replica, &job->workers.replicas)
        running -= replica->worker.state == WORKER_RUNNING && (!replica->ready || !replica->node);
    return int_max(running, 0);
}

static msec credit_time(struct planned_job *planned, const struct evaluation *evaluation,
                        int running, msec from)
{
    struct progress_record *progress = &planned->progress;
    if (!progress->working || evaluation->situation.stalled || evaluation->now <= from)
        return 0;
    progress->done += plan_pace_rate(&progress->pace, running) * plan_hours(evaluation->now - from);
    return evaluation->now - from;
}

static void count_by_time(struct planned_job *planned, const struct evaluation *evaluation,
                          const struct headcount *count, struct plan_option current,
                          struct clock clock)
{
    struct progress_record *progress = &planned->progress;
    bool was_watched = planned->running >= 0, was_working = progress->working;
    /* A worker that has gone since the last look may have gone at any time. */
    if (was_watched)
        credit_time(planned, evaluation, int_min(planned->running, count->running),
                    progress->counted);
    follow_start(planned, count, current, evaluation->now, clock);

    /* Nothing shows when training resumes, so a start is taken to cost at least `restart_cost`. */
    msec resumed = time_latest(progress->starting + progress->pace.restart_prior, planned->joined);
    if (!progress->working && count->running && count->running >= planned->started.size &&
        evaluation->now >= resumed)
        progress->working = true;
    if (was_watched && was_working)
        return;
    /* After an absence, it is credited only as it runs now. */
    msec span =
        credit_time(planned, evaluation, count->running, time_latest(progress->counted, resumed));
    if (!planned->is_seen) {
        planned->unseen.span = span;
        planned->unseen.until = evaluation->now;
        planned->unseen.from = clock_to_wall(clock, evaluation->now) - span;
        planned->unseen.rate = plan_pace_rate(&progress->pace, count->running);
    }
}

static void count_by_counter(const struct job *job, struct planned_job *planned,
                             const struct evaluation *evaluation, const struct headcount *count)
{
    struct progress_record *progress = &planned->progress;
    struct job_progress seen = usage_progress(job, evaluation->warm_at);
    msec span = planned->running < 0 ? 1 : evaluation->now - progress->counted;
    if (seen.work.known)
        progress->done = fmax(seen.work.value, 0);
    else if (seen.rate.known && planned->running > 0 && count->running)
        progress->done += seen.rate.value * (double)span / SECOND;

    bool advanced = seen.work.known && seen.work.value > planned->start_counter;
    if (seen.work.known && count->running >= planned->started.size)
        planned->start_counter = seen.work.value;
    if (!progress->working && count->running)
        progress->working = advanced || (seen.rate.known && seen.rate.value > 0);
}

void work_count(const struct job *job, struct planned_job *planned,
                const struct evaluation *evaluation, struct plan_option current)
{
    struct progress_record *progress = &planned->progress;
    struct headcount count = situation_count(&evaluation->situation);
    struct clock clock = agent_clock(job->agent);
    take_back_unseen(planned, clock);
    if (progress->by_counter != planned->goal.by_counter)
        *progress = (struct progress_record){.by_counter = planned->goal.by_counter};
    progress->pace.restart_prior = job->policy->plan->restart_cost;
    progress->pace.assumed = !progress->by_counter;
    plan_pace_take(&progress->pace, &evaluation->profile, job->policy->plan->scaling,
                   !progress->by_counter);
    /* Work is credited by time, and training resumes some time after they run. */
    if (!progress->by_counter)
        progress->pace.profile.restart.mean =
            time_latest(progress->pace.profile.restart.mean, progress->pace.restart_prior);

    /* The service was frozen, or its clock was set back while it was stopped. */
    if (llabs(evaluation->now - progress->counted) > longest_unwatched)
        planned->running = -1;
    if (progress->starting > evaluation->now)
        progress->starting = evaluation->now;

    if (progress->by_counter) {
        planned->unseen.span = 0;
        follow_start(planned, &count, current, evaluation->now, clock);
        count_by_counter(job, planned, evaluation, &count);
    } else {
        count.running = count_training(job, count.running);
        count_by_time(planned, evaluation, &count, current, clock);
    }
    planned->is_seen = true;
    planned->running = count.running;
    progress->counted = evaluation->now;
}

/* --- The journal --- */

#define MARKET(member, type) FIELD(struct plan_market, member, type)
#define PLACE(member, type) FIELD(struct place, member, type)
#define PLANNED(member, type) FIELD(struct planned_job, member, type)

static const struct field market_fields[] = {
    {"first_seen", MARKET(first_seen, MOMENT_TEXT)},
    {"last_seen", MARKET(last_seen, MOMENT_TEXT)},
    {"since", MARKET(since, MOMENT_TEXT)},
    {"offered", MARKET(offered, BOOL)},
    {"share", MARKET(share, REAL), .most = 1, .capped = true},
    {"capacity", MARKET(capacity, REAL), .most = MOST_WORKERS, .capped = true},
    {"returns", MARKET(flips[false], REAL), .most = 1e9, .capped = true},
    {"losses", MARKET(flips[true], REAL), .most = 1e9, .capped = true},
    {"expected_returns", MARKET(expected[false], REAL), .most = 1e9, .capped = true},
    {"expected_losses", MARKET(expected[true], REAL), .most = 1e9, .capped = true},
    {0},
};

static const struct field place_fields[] = {
    {"name", PLACE(name, TEXT)},
    {"spot", PLACE(spot, BOOL)},
    {"mixed", PLACE(mixed, BOOL)},
    {"has_types", PLACE(has_types, BOOL)},
    {"has_failed", PLACE(has_failed, BOOL)},
    {"selector", PLACE(selector, JSON)},
    {"price", PLACE(price, REAL), .most = 1e12, .capped = true},
    {"share", PLACE(share, REAL), .most = 1, .capped = true},
    {"seen", PLACE(seen, MOMENT_TEXT)},
    {"pool", PLACE(pool, OBJECT), .fields = pool_fields},
    {"market", PLACE(market, OBJECT), .fields = market_fields},
    {0},
};

static const struct field fields[] = {
    {"saved", PLANNED(saved_at, MOMENT_TEXT)},
    {"done", PLANNED(progress.done, REAL)},
    {"by_counter", PLANNED(progress.by_counter, BOOL)},
    {"counted", PLANNED(progress.counted, MOMENT_TEXT)},
    {"starting", PLANNED(progress.starting, MOMENT_TEXT)},
    {"last_start", PLANNED(progress.last_start, WALL_TEXT)},
    {"working", PLANNED(progress.working, BOOL)},
    {"region", PLANNED(progress.region, TEXT)},
    {"moving", PLANNED(left_stopped, WALL_TEXT)},
    {"places", FIELD_LIST(struct planned_job, places, place_count, OBJECT), .fields = place_fields},
    {0},
};

json_t *planned_job_to_json(const struct planned_job *planned, struct clock clock)
{
    return codec_write(fields, planned, clock);
}

void planned_job_from_json(struct planned_job *planned, const json_t *stored, struct clock clock)
{
    codec_read(fields, planned, stored, clock);
    planned->saved_at = 0;
    for (int i = 0; i < planned->place_count; i++)
        planned->places[i].last_price = planned->places[i].price;
}
