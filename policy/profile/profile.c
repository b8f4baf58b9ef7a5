/* Adding measurements to a profile, and noticing when they no longer describe the job. */
#include "policy/profile/profile.h"

#include "base/number.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* In hours. */
static const double most_evidence = 2; /* so that a job that slows down is soon noticed */
static const double enough_evidence = 5.0 / 60, settled_evidence = 0.5;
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

static void add_reading(struct profile_point *point, double rate, double hours, bool is_usual)
{
    bool is_settled = point->usual && point->hours >= settled_evidence;
    double weight = hours / (point->hours + hours), gap = rate - point->rate;
    point->rate += gap * weight;
    point->variance = (1 - weight) * (point->variance + weight * pow(gap / point->rate, 2));
    point->hours = fmin(point->hours + hours, most_evidence);
    if (is_usual && !is_settled && point->hours >= enough_evidence)
        point->usual = point->rate;
}

static bool differs(double rate, double expected, double error)
{
    return fabs(log(rate / expected)) > log(drift_factor) + 2 * error;
}

static bool follow_drift(struct profile *profile, const char *gpu_type, int size, double rate,
                         double hours)
{
    struct profile_point *drift = &profile->drift;
    if (!is_at(drift, gpu_type, size) || differs(rate, drift->rate, 0))
        begin_point(drift, gpu_type, size);
    add_reading(drift, rate, hours, true);
    if (drift->hours < lasting_drift)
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
    const struct profile_point *known = profile_find(profile, gpu_type, size);
    if (!known || !known->usual || !differs(rate, known->usual, 0))
        profile->drift.size = 0;
    else if (follow_drift(profile, gpu_type, size, rate, hours))
        return true;
    add_reading(point_for(profile, gpu_type, size), rate, hours, !profile->drift.size);
    return false;
}

void profile_forget_rates(struct profile *profile)
{
    profile->count = profile->drift.size = 0;
}

/* The factor from the shared rates to the job's own; 0 if none can be told, -1 if they differ. */
static double compare(const struct profile *own, const struct profile *shared, double hours,
                      bool by_shape)
{
    double factor = 0;
    for (const struct profile_point *point = own->points; point < own->points + own->count;
         point++) {
        struct speed other = profile_speed(shared, point->gpu_type, point->size);
        if (point->hours < hours || other.basis < (by_shape ? SPEED_MEASURED : SPEED_FITTED))
            continue;
        if (!factor)
            factor = by_shape ? point->rate / other.rate : 1;
        if (differs(point->rate, other.rate * factor, other.error))
            return -1;
    }
    return factor;
}

static void share_time(struct profile_time *own, struct profile_time *shared)
{
    if (own->longest)
        *shared = *own;
    else if (shared->count)
        *own = (struct profile_time){.mean = shared->mean, .count = int_min(shared->count, 1)};
}

void profile_share(struct profile *own, struct profile *shared, msec enough, bool by_shape)
{
    share_time(&own->restart, &shared->restart);
    share_time(&own->save, &shared->save);
    double hours = fmin((double)enough / HOUR, most_evidence);
    int ready = 0;
    for (int i = 0; i < own->count; i++)
        ready += own->points[i].hours >= hours;
    if (!ready)
        return;
    /* What a job that has changed left there is out of date, whatever its shape. */
    double factor =
        own->changes || own->unit != shared->unit ? -1 : compare(own, shared, hours, by_shape);
    for (int i = 0; factor > 0 && i < shared->count && own->count < MOST_PROFILE_POINTS; i++) {
        struct profile_point point = shared->points[i];
        point.rate *= factor;
        point.usual *= factor;
        if (!profile_find(own, point.gpu_type, point.size))
            own->points[own->count++] = point;
    }
    if (!factor && ready < shared->count)
        return;
    memcpy(shared->points, own->points, sizeof own->points);
    shared->count = own->count;
    shared->unit = own->unit;
}

void profile_add_time(struct profile_time *time, msec took)
{
    time->count = int_min(time->count + 1, times_remembered);
    time->mean += (took - time->mean) / time->count;
    time->longest = time_latest(took, time->longest + (took - time->longest) / times_remembered);
}

msec profile_restart_cost(const struct profile *profile, msec guess)
{
    return profile && profile->restart.count ? profile->save.mean + profile->restart.mean : guess;
}
