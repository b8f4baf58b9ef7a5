/* Adding measurements to a profile, and noticing when they no longer describe the job. */
#include "policy/profile/profile.h"

#include "base/number.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* In hours. */
static const double most_evidence = 2; /* so that a job that slows down is soon noticed */
static const double enough_evidence = 5.0 / 60;
static const double lasting_drift = 15.0 / 60; /* longer than an evaluation or a checkpoint */

static const double drift_factor = 1.25;
static const int times_remembered = 4;

static bool is_at(const struct profile_point *point, const char *gpu_type, int size)
{
    return point->size == size &&
           !strncmp(point->gpu_type, gpu_type ? gpu_type : "", MOST_GPU_TYPE - 1);
}

const struct profile_point *profile_find(const struct profile *profile, const char *gpu_type,
                                         int size)
{
    for (int i = 0; profile && i < profile->count; i++)
        if (is_at(&profile->points[i], gpu_type, size))
            return &profile->points[i];
    return NULL;
}

static void begin_point(struct profile_point *point, const char *gpu_type, int size)
{
    *point = (struct profile_point){.size = size};
    snprintf(point->gpu_type, sizeof point->gpu_type, "%s", gpu_type ? gpu_type : "");
}

/* When there is no room, the point with the least evidence makes way. */
static struct profile_point *point_for(struct profile *profile, const char *gpu_type, int size)
{
    struct profile_point *weakest = profile->points;
    for (struct profile_point *point = weakest; point < profile->points + profile->count; point++) {
        if (is_at(point, gpu_type, size))
            return point;
        if (point->hours < weakest->hours)
            weakest = point;
    }
    if (profile->count < MOST_PROFILE_POINTS)
        weakest = &profile->points[profile->count++];
    begin_point(weakest, gpu_type, size);
    return weakest;
}

static void add_reading(struct profile_point *point, double rate, double hours)
{
    double weight = hours / (point->hours + hours), gap = rate - point->rate;
    point->rate += gap * weight;
    point->variance = (1 - weight) * (point->variance + weight * pow(gap / point->rate, 2));
    point->hours = fmin(point->hours + hours, most_evidence);
    if (!point->usual && point->hours >= enough_evidence)
        point->usual = point->rate;
}

static bool differs(double rate, double expected, double error)
{
    return fabs(log(rate / expected)) > log(drift_factor) + 2 * error;
}

/* Another run may start at a size that the last never had, so there the fit is the test. */
static bool disagrees(const struct profile *profile, const char *gpu_type, int size, double rate)
{
    if (profile->inherited) {
        struct speed expected = profile_speed(profile, gpu_type, size);
        return expected.rate > 0 && differs(rate, expected.rate, expected.error);
    }
    const struct profile_point *point = profile_find(profile, gpu_type, size);
    return point && point->usual > 0 && differs(rate, point->usual, 0);
}

static bool follow_drift(struct profile *profile, const char *gpu_type, int size, double rate,
                         double hours)
{
    struct profile_point *drift = &profile->drift;
    if (!is_at(drift, gpu_type, size) || differs(rate, drift->rate, 0))
        begin_point(drift, gpu_type, size);
    add_reading(drift, rate, hours);
    if (drift->hours < lasting_drift && !profile->inherited)
        return false;
    profile->points[0] = *drift;
    profile_forget_rates(profile);
    profile->count = 1;
    profile->changes++;
    return true;
}

bool profile_add_rate(struct profile *profile, const char *gpu_type, int size, double rate,
                      msec span)
{
    if (size <= 0 || span <= 0 || !isnormal(rate) || rate < 0)
        return false;
    double hours = (double)span / HOUR;
    if (!disagrees(profile, gpu_type, size, rate))
        profile->drift.size = 0;
    else if (follow_drift(profile, gpu_type, size, rate, hours))
        return true;
    profile->inherited = false;
    add_reading(point_for(profile, gpu_type, size), rate, hours);
    return false;
}

void profile_forget_rates(struct profile *profile)
{
    profile->count = profile->drift.size = 0;
    profile->inherited = false;
}

void profile_add_time(struct profile_time *time, msec took)
{
    time->count = int_min(time->count + 1, times_remembered);
    time->mean += (took - time->mean) / time->count;
}

msec profile_restart_cost(const struct profile *profile, msec guess)
{
    return profile && profile->restart.count ? profile->save.mean + profile->restart.mean : guess;
}
