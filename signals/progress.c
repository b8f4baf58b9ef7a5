#include "signals/progress.h"

#include <string.h>

void progress_break(struct progress *progress)
{
    progress->latest.time = progress->flat_since = 0;
    progress->mark_count = 0;
}

void progress_move_back(struct progress *progress, msec span)
{
    for (size_t i = 0; i < progress->mark_count; i++)
        progress->marks[i].time -= span;
    if (progress->latest.time)
        progress->latest.time = time_latest(progress->latest.time - span, 1);
}

static void add_mark(struct progress *progress, const struct progress_settings *settings,
                     struct progress_mark mark)
{
    /* Spaced so that the marks always reach back past the window. */
    msec spacing = settings->window / (PROGRESS_MARKS - 2);
    if (progress->mark_count &&
        mark.time - progress->marks[progress->mark_count - 1].time < spacing)
        return;
    if (progress->mark_count == PROGRESS_MARKS)
        memmove(progress->marks, progress->marks + 1, --progress->mark_count * sizeof mark);
    progress->marks[progress->mark_count++] = mark;
}

void progress_add(struct progress *progress, const struct progress_settings *settings, msec time,
                  const double *value, msec longest_gap)
{
    if (time - progress->heard >= longest_gap)
        progress_break(progress);
    progress->heard = time;
    if (!progress->flat_since)
        progress->flat_since = time;
    if (!value) {
        progress->latest.time = 0;
        progress->mark_count = 0;
        return;
    }

    struct progress_mark previous = progress->latest;
    progress->latest = (struct progress_mark){time, *value};
    if (settings->rate ? *value > 0 : previous.time && *value > previous.value) {
        progress->advanced = settings->rate ? time : previous.time;
        progress->flat_since = time;
    }
    /* Whether it advanced while its series was missing is not known. */
    if (!previous.time && !progress->owes_recovery)
        progress->flat_since = time;
    /* A counter falls back when training resumes from a checkpoint. */
    if (*value < previous.value)
        progress->mark_count = 0;
    add_mark(progress, settings, progress->latest);
}

struct fact progress_rate(const struct progress *progress, const struct progress_settings *settings,
                          msec warm_at)
{
    struct progress_mark latest = progress->latest;
    if (!latest.time || latest.time < warm_at)
        return fact_unknown("not read since the warm-up");
    if (settings->rate)
        return fact_known(latest.value, latest.time);

    /* The newest mark that spans the window, or else the oldest that counts. */
    const struct progress_mark *from = NULL;
    for (const struct progress_mark *mark = progress->marks;
         mark < progress->marks + progress->mark_count; mark++)
        if (mark->time >= warm_at && (!from || latest.time - mark->time >= settings->window))
            from = mark;
    if (!from || latest.time - from->time < settings->window / 2)
        return fact_unknown("the counter has been read for less than half of `window`");
    double seconds = (double)(latest.time - from->time) / (double)SECOND;
    return fact_known((latest.value - from->value) / seconds, latest.time);
}

static void note_resize(struct progress *progress, const struct progress_settings *settings,
                        const struct job_state *state)
{
    if (progress->size == state->size)
        return;
    progress->size = state->size;
    /* An idle job that is shrunk had no progress to lose. An owner's own resize is not judged. */
    bool was_advancing =
        progress->advanced && state->last_change - progress->advanced < settings->window;
    progress->owes_recovery =
        (was_advancing || progress->owes_recovery) && state->size && state->before != state->size;
}

static msec flat_after(const struct progress *progress, msec start)
{
    return progress->flat_since ? progress->heard - time_latest(progress->flat_since, start) : -1;
}

struct progress_verdict progress_judge(struct progress *progress,
                                       const struct progress_settings *settings,
                                       const struct job_state *state, msec warmup, msec warm_at)
{
    note_resize(progress, settings, state);
    if (state->rollout.since)
        return (struct progress_verdict){0};

    /* Not `warm_at`, which workers that keep crashing would put off for ever. */
    msec resumed = state->settled + warmup;
    bool has_advanced = progress->advanced && progress->advanced >= resumed;
    if (has_advanced)
        progress->owes_recovery = false;

    struct fact rate = progress_rate(progress, settings, warm_at);
    msec flat_for = flat_after(progress, progress->owes_recovery ? resumed : warm_at);
    return (struct progress_verdict){
        .advancing = has_advanced && progress->heard - progress->advanced < settings->stall_after,
        .flat = rate.known && rate.value <= 0,
        .stalled =
            !progress->owes_recovery && progress->latest.time && flat_for >= settings->stall_after,
        .not_recovered = progress->owes_recovery && flat_for >= settings->recover_within,
        .flat_for = time_latest(flat_for, 0),
    };
}
