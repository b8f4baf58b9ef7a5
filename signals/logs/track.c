#include "signals/logs/track.h"

#include <math.h>
#include <stdlib.h>

/* A bar counts whole seconds, and the processes of one pod print a little apart. */
static const msec blur = 2 * SECOND;
/* Lines this close together were held in a buffer, and only the last is on time. */
static const msec same_flush = 100;
static const msec told_spacing = 10 * SECOND;
/* No resize makes a job this much faster. */
static const double most_speed_up = 16;

enum {
    DRAWINGS_HELD_BACK = 250 /* about as many as fit in 16 KiB */
};

/* --- Which lines count --- */

static double fraction_of(const struct log_line *line)
{
    return line->total ? line->step / line->total : 0;
}

/* Whether the process that printed the latest reading began before the pods last changed. */
static bool may_have_restarted(const struct log_track *track)
{
    return track->reading.time - track->line.elapsed < track->changed;
}

/* The total changes with the job's size, but an evaluation has one of its own too. */
static bool takes_over(const struct log_track *track, const struct log_line *line, msec time)
{
    const struct log_line *own = &track->line;
    if (line->form != LOG_BAR)
        return line->total > own->total || may_have_restarted(track) ||
               time - track->reading.time > HOUR;
    msec length = line->elapsed + line->remaining;
    bool resumes = line->step >= 10 && line->elapsed < line->remaining / 100 &&
                   fraction_of(line) >= fraction_of(own) / 2;
    return resumes || line->elapsed > HOUR ||
           length > time_latest(own->elapsed + own->remaining, time - track->first.time) ||
           (may_have_restarted(track) && own->step < own->total &&
            (double)length * most_speed_up > (double)own->remaining);
}

static bool counts(const struct log_track *track, const struct log_line *line, msec time)
{
    if (line->form <= LOG_OTHER_BAR || line->form != track->line.form)
        return line->form > track->line.form && line->form > LOG_OTHER_BAR;
    return line->form == LOG_EPOCH_BAR || line->total == track->line.total ||
           takes_over(track, line, time);
}

static bool is_same_bar(const struct log_line *earlier, const struct log_line *later)
{
    return log_form_is_bar(later->form) && later->form == earlier->form &&
           later->total == earlier->total && later->epoch == earlier->epoch &&
           later->step >= earlier->step && later->elapsed >= earlier->elapsed;
}

/* --- What they say --- */

static void measure(const struct log_track *track, const struct log_line *line,
                    struct work_reading *reading)
{
    if (line->form == LOG_EPOCH_BAR) {
        bool from_one = line->epochs && !track->counts_from_zero;
        reading->unit = WORK_EPOCHS;
        reading->done = fmax(line->epoch - from_one, 0) + fraction_of(line);
        reading->total = line->epochs;
    } else if (line->form == LOG_BAR && track->laps) {
        reading->unit = WORK_EPOCHS;
        reading->done = track->laps + fraction_of(line);
    } else if (line->samples >= 0) {
        reading->unit = WORK_SAMPLES;
        reading->done = line->samples;
        reading->total = line->step < 0   ? line->total
                         : line->step > 0 ? line->samples / line->step * line->total
                                          : 0;
    } else if (line->step < 0) {
        reading->unit = WORK_EPOCHS;
        reading->done = line->epoch;
        reading->total = line->total;
    } else {
        reading->unit = line->total ? WORK_FRACTION : WORK_STEPS;
        reading->done = line->total ? fraction_of(line) : line->step;
        reading->total = line->total ? 1 : 0;
    }
}

static bool begins_next_lap(const struct log_track *track, const struct log_line *line)
{
    const struct log_line *own = &track->line;
    return line->form == LOG_BAR && own->form == LOG_BAR && line->total == own->total &&
           own->remaining <= blur && fraction_of(line) < fraction_of(own) - 0.5 &&
           !track->is_trainer && !track->is_new_pod;
}

/* A script that resumes may run through the steps that it has done, without training on them. */
static bool is_skipping(const struct log_track *track, const struct work_reading *reading)
{
    const struct work_reading *before = &track->reading;
    double seconds = (double)time_latest(reading->time - before->time, SECOND) / SECOND;
    if (before->done >= track->high)
        return false;
    return track->pace ? (reading->done - before->done) / seconds > most_speed_up * track->pace
                       : reading->done >= track->high;
}

static bool can_follow(const struct log_track *track, const struct log_line *line,
                       const struct work_reading *reading)
{
    const struct log_line *own = &track->line;
    if (line->form != own->form || line->total != own->total || track->is_new_pod ||
        reading->unit != track->reading.unit || reading->done < track->reading.done ||
        is_skipping(track, reading))
        return false;
    if (is_same_bar(own, line))
        return true;
    bool is_next_bar = line->epoch > own->epoch || begins_next_lap(track, line);
    return (is_next_bar || !log_form_is_bar(line->form)) &&
           (track->reading.time >= track->changed || reading->time < track->changed);
}

/* Another process of the same pod, a little behind. */
static bool is_echo(const struct log_track *track, const struct log_line *line,
                    const struct work_reading *reading)
{
    const struct log_line *own = &track->line;
    if (line->form != own->form || line->total != own->total || track->is_new_pod ||
        reading->unit != track->reading.unit)
        return false;
    if (reading->done == track->reading.done)
        return line->elapsed >= own->elapsed / 2;
    if (log_form_is_bar(line->form) && line->epoch == own->epoch && line->step > own->step)
        return line->elapsed < own->elapsed && line->elapsed > own->elapsed / 2;
    return reading->done < track->reading.done && reading->time - track->reading.time < blur &&
           reading->done > track->reading.done * 0.9;
}

static void note_break(struct log_track *track, const struct work_reading *reading)
{
    const struct work_reading *before = &track->reading;
    msec span = before->time - track->first.time;
    if (reading->unit != before->unit) {
        track->high = track->pace = 0;
    } else if (reading->done < before->done) {
        track->high = before->done;
        if (span > 0)
            track->pace = (before->done - track->first.done) * SECOND / (double)span;
    }
    track->first = *reading;
    track->progress.latest.time = 0;
    track->progress.mark_count = 0;
}

/*
 * A bar's own clock is better than `reading->time`, which is only the latest that it can be. If
 * that proves the earlier readings to be placed too late, they move. Returns by how much.
 */
static msec keep_bar_time(struct log_track *track, const struct log_line *line,
                          struct work_reading *reading)
{
    msec by_bar = track->reading.time + line->elapsed - track->line.elapsed;
    msec late = time_latest(by_bar - reading->time, 0);
    reading->time = by_bar - late;
    if (late) {
        progress_move_back(&track->progress, late);
        track->first.time -= late;
        track->reading.time -= late;
    }
    return late;
}

static bool take(struct log_track *track, const struct progress_settings *settings,
                 const struct log_line *line, msec time)
{
    struct work_reading reading = {.time = time};
    track->counts_from_zero |= line->form == LOG_EPOCH_BAR && !line->epoch;
    if (line->total != track->line.total && !may_have_restarted(track))
        track->laps = 0;
    track->laps += begins_next_lap(track, line);
    measure(track, line, &reading);
    if (is_echo(track, line, &reading))
        return false;
    msec moved = !track->is_new_pod && is_same_bar(&track->line, line)
                     ? keep_bar_time(track, line, &reading)
                     : 0;
    reading.follows = can_follow(track, line, &reading);
    if (reading.follows)
        reading.time = time_latest(reading.time, track->reading.time);
    else
        note_break(track, &reading);
    progress_add(&track->progress, settings, reading.time, &reading.done, LONGEST_DURATION);
    reading.follows &= moved <= blur;
    track->reading = reading;
    track->line = *line;
    track->is_new_pod = false;
    return true;
}

/* --- When they were printed --- */

/* The latest that each line can have been printed: a bar's next drawing bounds it too. */
static msec *find_times(const struct log_piece *piece)
{
    const struct log_line *lines = piece->scan->lines.items, *next_bar = NULL;
    msec *times = xrealloc(NULL, piece->scan->lines.count + 1, sizeof *times), time = piece->now;
    for (size_t i = piece->scan->lines.count; i-- > 0;) {
        const struct log_line *line = &lines[i];
        time = time_earliest(time, clock_from_wall(piece->clock, line->printed_by));
        if (next_bar && log_form_is_bar(line->form)) {
            msec between = next_bar->elapsed;
            if (is_same_bar(line, next_bar))
                between -= line->elapsed;
            else if (line->form != LOG_EPOCH_BAR || next_bar->epoch <= line->epoch)
                between = 0;
            time = time_earliest(time, time_latest(times[next_bar - lines] - between, 1));
        }
        next_bar = log_form_is_bar(line->form) ? line : next_bar;
        times[i] = time;
    }
    return times;
}

static bool is_same_line(const struct log_line *a, const struct log_line *b)
{
    return a->form == b->form && a->step == b->step && a->samples == b->samples &&
           a->epoch == b->epoch && a->total == b->total && a->elapsed == b->elapsed;
}

static size_t count_seen(const struct log_track *track, const struct log_scan *scan)
{
    for (size_t i = 0; i < scan->lines.count; i++)
        if (is_same_line(&scan->lines.items[i], &track->last_seen))
            return i + 1;
    return 0;
}

static bool is_held_back(const struct log_scan *scan, const msec *times, size_t i)
{
    const struct log_line *line = &scan->lines.items[i], *next = line + 1;
    return !log_form_is_bar(line->form) && i + 1 < scan->lines.count && next->form == line->form &&
           next->total == line->total && times[i + 1] - times[i] < same_flush;
}

/* --- A piece at a time --- */

struct telling {
    log_reading_callback *tell;
    void *context;
    struct work_reading pending; /* its time is 0 if there is none */
};

static void flush(struct log_track *track, struct telling *telling)
{
    struct work_reading *pending = &telling->pending;
    if (!pending->time)
        return;
    pending->follows &= !track->owes_break;
    track->owes_break = pending->time <= track->told && !pending->follows;
    if (pending->time > track->told) {
        track->told = pending->time;
        telling->tell(telling->context, pending);
    }
    pending->time = 0;
}

static void pass_on(struct log_track *track, struct telling *telling)
{
    if (!track->reading.follows)
        flush(track, telling);
    telling->pending = track->reading;
    if (!track->reading.follows || track->reading.time - track->told >= told_spacing)
        flush(track, telling);
}

/* How long the newest lines may have been in coming, for a job whose habits are not known yet. */
static msec guess_wait(const struct log_track *track, const struct log_scan *scan,
                       const msec *times)
{
    int left = log_form_is_bar(track->line.form) ? DRAWINGS_HELD_BACK : 2;
    msec from = track->reading.time;
    for (size_t i = scan->lines.count; i-- > 0 && left;) {
        if (scan->lines.items[i].form == track->line.form) {
            from = time_earliest(from, times[i]);
            left--;
        }
    }
    return time_earliest(track->reading.time - from + 1, HOUR);
}

void log_track_add(struct log_track *track, const struct progress_settings *settings,
                   const struct log_piece *piece, log_reading_callback *tell, void *context)
{
    const struct log_scan *scan = piece->scan;
    struct progress *progress = &track->progress;
    AUTO_FREE msec *times = find_times(piece);
    struct telling telling = {.tell = tell, .context = context};
    bool is_alive = piece->has_gaps, was_new_pod = track->is_new_pod, has_news = false;
    for (size_t i = count_seen(track, scan); i < scan->lines.count; i++) {
        const struct log_line *line = &scan->lines.items[i];
        track->is_trainer |= line->form == LOG_TRAINER_LINE;
        if (line->form != LOG_OTHER_BAR)
            track->last_seen = *line;
        if (!counts(track, line, times[i])) {
            /* Workers that crash as they start print their loading bars again and again. */
            is_alive |= line->form != LOG_OTHER_BAR || !progress->owes_recovery;
        } else if (!is_held_back(scan, times, i) && take(track, settings, line, times[i])) {
            has_news = true;
            pass_on(track, &telling);
        }
    }
    flush(track, &telling);
    if (has_news) {
        /* The wait for a restart is no habit of the job. */
        bool is_first = track->arrived <= track->changed;
        msec wait = is_first ? guess_wait(track, scan, times) : piece->now - track->arrived;
        track->beat = time_latest(wait, track->beat * 9 / 10);
        track->arrived = piece->now;
    }
    if (!track->reading.time)
        return;
    /* A runtime may hold a bar back for as long as it has done before. */
    progress->heard = time_latest(progress->heard, piece->now - 2 * track->beat);
    if (is_alive || (was_new_pod && has_news) || !progress->flat_since)
        progress->flat_since = piece->now;
}

void log_track_move(struct log_track *track)
{
    track->is_new_pod = true;
    track->last_seen = (struct log_line){0};
}

static void ignore(void *context, const struct work_reading *reading)
{
    (void)context, (void)reading;
}

msec log_track_peek(const struct log_track *track, const struct progress_settings *settings,
                    const struct log_piece *piece)
{
    struct log_track trial = *track;
    log_track_move(&trial);
    log_track_add(&trial, settings, piece, ignore, NULL);
    return trial.is_new_pod ? 0 : trial.reading.time;
}

msec log_track_patience(const struct log_track *track, msec least)
{
    return time_latest(least, 3 * track->beat);
}

bool log_track_is_doubtful(const struct log_track *track, const struct progress_settings *settings)
{
    const struct log_line *line = &track->line;
    return line->form == LOG_BAR && line->step == line->total && !track->is_trainer &&
           line->elapsed < settings->window / 2;
}
