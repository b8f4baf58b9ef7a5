#include "policy/profile/sampler.h"

#include "base/text.h"

enum {
    SAMPLES_PER_WINDOW = 10,
    PAUSE_IN_GAPS = 4,
};

/* A job that stands still for longer is broken, and not restarting. */
static const msec longest_restart = 2 * HOUR;

static bool is_whole(const struct sampler_look *look)
{
    return look->size && look->training >= look->size && !look->stopped;
}

static bool is_disturbed(const struct sampler_look *last, const struct sampler_look *look)
{
    return look->training != last->training || look->youngest != last->youngest ||
           look->stopped != last->stopped || (!look->training && look->size != last->size);
}

bool sampler_needs_profile(const struct sampler *sampler, const struct sampler_look *look)
{
    return sampler->restart.began || (sampler->look.now && is_disturbed(&sampler->look, look) &&
                                      (look->stopped || look->is_changing));
}

static void begin_restart(struct sampler *sampler, const struct profile *profile,
                          const struct sampler_look *look)
{
    const struct sampler_look *last = &sampler->look;
    bool was_advancing = sampler->advanced.time && last->training &&
                         look->now - sampler->advanced.time < look->window + 2 * sampler->usual_gap;
    bool is_own = look->stopped || look->is_changing;
    if (!was_advancing && !is_own)
        return;
    sampler->restart = (struct sampler_restart){
        .began = look->now,
        .is_own = is_own,
        .by_pods = look->stopped || !last->size || look->times_changes,
        .before = was_advancing ? sampler->advanced : (struct sampler_mark){0},
        .rate_before = profile_speed(profile, sampler->gpu_type, last->training).rate,
    };
    if (!was_advancing)
        sampler->advanced.time = 0;
}

static enum sampler_news end_restart(struct sampler *sampler, struct profile *profile, msec took)
{
    /* The cost is the sum of the two means, whether or not this restart had a save to time. */
    msec save = sampler->restart.save_counts ? sampler->restart.save : profile->save.mean;
    sampler->restart.began = 0;
    profile_add_time(&profile->restart, time_earliest(time_latest(took - save, SECOND), DAY));
    return SAMPLER_TIMED;
}

static enum sampler_news follow_save(struct sampler *sampler, struct profile *profile,
                                     const struct sampler_look *look)
{
    struct sampler_restart *restart = &sampler->restart;
    if (look->stopped && !restart->stopped) {
        restart->stopped = look->now;
        restart->is_own = restart->by_pods = true;
        /* A job that is still loading, or has lost a worker, has nothing to save or cannot. */
        restart->save_counts = is_whole(&sampler->look) && !sampler->look.is_broken &&
                               !look->is_broken && look->now >= sampler->warm_at;
    }
    if (!restart->stopped || restart->has_saved || (look->stopped && look->has_pods))
        return SAMPLER_NOTHING;
    restart->has_saved = true;
    restart->save = time_earliest(time_latest(look->now - restart->stopped, 1), DAY);
    if (!restart->save_counts)
        return SAMPLER_NOTHING;
    profile_add_time(&profile->save, restart->save);
    return SAMPLER_TIMED;
}

static enum sampler_news follow_restart(struct sampler *sampler, struct profile *profile,
                                        const struct sampler_look *look)
{
    struct sampler_restart *restart = &sampler->restart;
    enum sampler_news news = follow_save(sampler, profile, look);
    if (look->is_held_up || look->now - restart->began > longest_restart) {
        restart->began = 0;
        return news;
    }
    if (!is_whole(look) || look->now == restart->began) {
        restart->ran = 0;
        return news;
    }
    restart->ran = time_earliest(restart->ran, look->now - restart->began);
    /* Progress tells the whole cost, if any comes. */
    if (restart->before.time || sampler->advanced.time ||
        (look->window && look->now < sampler->warm_at + look->window))
        return news;
    if (restart->by_pods)
        return end_restart(sampler, profile, restart->ran);
    restart->began = 0;
    return news;
}

enum sampler_news sampler_look(struct sampler *sampler, struct profile *profile,
                               const struct sampler_look *look)
{
    bool is_first = !sampler->look.now;
    if (!is_first && is_disturbed(&sampler->look, look) && !sampler->restart.began)
        begin_restart(sampler, profile, look);
    enum sampler_news news =
        sampler->restart.began ? follow_restart(sampler, profile, look) : SAMPLER_NOTHING;
    if (!is_first && is_disturbed(&sampler->look, look)) {
        sampler->sample.time = 0;
        sampler->warm_at = look->now + look->warmup;
    } else if (is_first) {
        sampler->warm_at = look->warm_at;
    }
    if (look->training)
        text_format(sampler->gpu_type, sizeof sampler->gpu_type, "%s", look->gpu_type);
    sampler->look = *look;
    sampler->look.gpu_type = NULL;
    return news;
}

static void note_stall(struct sampler *sampler, struct sampler_mark reading)
{
    struct sampler_restart *restart = &sampler->restart;
    /* The last lines of the old workers may be read after the restart was seen to begin. */
    if (restart->before.time && reading.time <= restart->began) {
        restart->before = reading;
        return;
    }
    msec since = sampler->advanced.time ? sampler->advanced.time : restart->began;
    restart->stall = time_latest(restart->stall, reading.time - since);
    /* A count that starts from nothing in each process says nothing of work that was lost. */
    double redone = restart->before.done - sampler->latest.done;
    if (redone > 0 && redone < sampler->latest.done && restart->rate_before > 0 &&
        redone / restart->rate_before < 24)
        restart->redone =
            time_latest(restart->redone, (msec)(redone / restart->rate_before * HOUR));
}

static enum sampler_news end_stall(struct sampler *sampler, struct profile *profile)
{
    struct sampler_restart *restart = &sampler->restart;
    msec took = restart->stall - sampler->usual_gap + restart->redone;
    /* A pod that was unready for a moment need not have restarted anything. */
    if (restart->is_own || took > sampler->usual_gap)
        return end_restart(sampler, profile, took);
    restart->began = 0;
    return SAMPLER_NOTHING;
}

static enum sampler_news take_sample(struct sampler *sampler, struct profile *profile,
                                     struct sampler_mark reading)
{
    msec span = reading.time - sampler->sample.time;
    if (!sampler->sample.time)
        sampler->sample = reading;
    if (sampler->sample.time == reading.time || span < sampler->look.window / SAMPLES_PER_WINDOW)
        return SAMPLER_NOTHING;
    double rate = (reading.done - sampler->sample.done) * HOUR / (double)span;
    sampler->sample = reading;
    return profile_add_rate(profile, sampler->gpu_type, sampler->look.training, rate, span)
               ? SAMPLER_CHANGED
               : SAMPLER_RATE;
}

enum sampler_news sampler_read(struct sampler *sampler, struct profile *profile, msec time,
                               double done, bool follows, bool compares)
{
    struct sampler_mark reading = {time, done};
    bool advances = follows && sampler->latest.time && reading.done > sampler->latest.done;
    bool is_warm =
        sampler->look.training && !sampler->look.stopped && reading.time >= sampler->warm_at;
    msec gap = sampler->advanced.time ? reading.time - sampler->advanced.time : 0;
    if (reading.time - sampler->restart.began > longest_restart)
        sampler->restart.began = 0;
    if (advances && sampler->restart.began)
        note_stall(sampler, reading);
    sampler->latest = reading;
    /* A hang, or a long evaluation, says nothing of how the job scales. */
    if (!follows || !compares ||
        (advances && gap > time_latest(sampler->look.window, PAUSE_IN_GAPS * sampler->usual_gap)))
        sampler->sample.time = 0;
    if (!advances)
        return SAMPLER_NOTHING;
    sampler->advanced = reading;

    enum sampler_news news = SAMPLER_NOTHING;
    if (!sampler->restart.began && gap)
        sampler->usual_gap += (gap - sampler->usual_gap) / (sampler->usual_gap ? PAUSE_IN_GAPS : 1);
    else if (sampler->restart.began && is_warm && reading.time > sampler->restart.began)
        news = end_stall(sampler, profile);
    enum sampler_news rated = is_warm && compares ? take_sample(sampler, profile, reading) : news;
    return rated > news ? rated : news;
}

void sampler_break(struct sampler *sampler)
{
    sampler->restart.began = sampler->sample.time = sampler->latest.time = sampler->advanced.time =
        0;
}
