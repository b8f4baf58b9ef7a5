/* A job's rate at sizes that it has not had. */
#include "base/number.h"
#include "policy/profile/profile.h"

#include <math.h>
#include <string.h>

static const double usual_scaling = 0.8;
/* Relative errors. */
static const double least_error = 0.01; /* two runs at one size are never quite alike */
static const double bend = 0.08;        /* of the formula, over one doubling */
static const double prior_error = 0.3;  /* of `scaling`, over one doubling */
static const double other_type_error = 0.7;

/* The points of one GPU type. */
struct curve {
    const struct profile_point *points[MOST_PROFILE_POINTS];
    int count;
    double scaling;
};

static void take_curve(const struct profile *profile, const char *gpu_type, struct curve *curve)
{
    curve->count = 0;
    curve->scaling = profile && profile->scaling > 0 ? profile->scaling : usual_scaling;
    for (int i = 0; profile && i < profile->count; i++)
        if (!strncmp(profile->points[i].gpu_type, gpu_type ? gpu_type : "", MOST_GPU_TYPE - 1))
            curve->points[curve->count++] = &profile->points[i];
}

/* Readings a minute apart are taken as independent. */
static double error_of(const struct profile_point *point)
{
    return sqrt(least_error * least_error + point->variance / fmax(point->hours * 60, 1));
}

static double doublings(int a, int b)
{
    return fabs(log2((double)a / b));
}

/* The point that is nearest to `size` on one side of it; NULL if there is none. */
static const struct profile_point *neighbour(const struct curve *curve, int size, int side)
{
    const struct profile_point *found = NULL;
    for (int i = 0; i < curve->count; i++) {
        const struct profile_point *point = curve->points[i];
        if ((point->size - size) * side > 0 && (!found || (point->size - found->size) * side < 0))
            found = point;
    }
    return found;
}

static struct speed interpolate(const struct profile_point *low, const struct profile_point *high,
                                int size)
{
    double along = (1.0 / low->size - 1.0 / size) / (1.0 / low->size - 1.0 / high->size);
    double below = doublings(size, low->size), above = doublings(size, high->size);
    return (struct speed){
        1 / ((1 - along) / low->rate + along / high->rate),
        hypot(fmax(error_of(low), error_of(high)), 2 * bend * below * above / (below + above)),
        fmin(below, above) <= 1 ? SPEED_FITTED : SPEED_GUESSED,
    };
}

/*
 * Each other point says what share of the time at `from` is parallel. One that is very close says
 * little, because of noise, and so does one that is far, because curves bend.
 */
static struct speed extrapolate(const struct curve *curve, const struct profile_point *from,
                                int size)
{
    double ratio = (double)size / from->size, distance = doublings(size, from->size);
    struct speed speed = {.basis = distance <= 1 ? SPEED_FITTED : SPEED_GUESSED};
    if (curve->count == 1) {
        speed.rate = from->rate * pow(ratio, curve->scaling);
        speed.error = hypot(error_of(from), prior_error * distance);
        return speed;
    }
    double weights = 0, parallel = 0;
    for (int i = 0; i < curve->count; i++) {
        const struct profile_point *point = curve->points[i];
        if (point == from)
            continue;
        double time = from->rate / point->rate, lever = (double)from->size / point->size - 1;
        double noise = hypot(error_of(from), error_of(point)) * time / lever;
        double misfit = bend * pow(doublings(point->size, from->size), 2);
        double weight = 1 / (noise * noise + misfit * misfit);
        parallel += weight * (time - 1) / lever;
        weights += weight;
    }
    /* No guess is better than linear, and none has fewer workers go faster. */
    parallel = fmin(fmax(parallel / weights, ratio > 1 ? -0.25 : 0), 1);
    double time = parallel / ratio + 1 - parallel;
    speed.rate = from->rate / time;
    speed.error = hypot(hypot(error_of(from), bend * distance),
                        fmin(fabs(1 / ratio - 1) / sqrt(weights) / time, prior_error * distance));
    return speed;
}

static struct speed speed_on(const struct curve *curve, int size)
{
    for (int i = 0; i < curve->count; i++)
        if (curve->points[i]->size == size)
            return (struct speed){curve->points[i]->rate, error_of(curve->points[i]),
                                  SPEED_MEASURED};
    const struct profile_point *low = neighbour(curve, size, -1), *high = neighbour(curve, size, 1);
    if (!low && !high)
        return (struct speed){0};
    return low && high ? interpolate(low, high, size) : extrapolate(curve, low ? low : high, size);
}

static void take_longest_curve(const struct profile *profile, struct curve *longest)
{
    take_curve(profile, profile->points[0].gpu_type, longest);
    for (int i = 1; i < profile->count && longest->count * 2 < profile->count; i++) {
        struct curve curve;
        take_curve(profile, profile->points[i].gpu_type, &curve);
        if (curve.count > longest->count)
            *longest = curve;
    }
}

struct speed profile_speed(const struct profile *profile, const char *gpu_type, int size)
{
    if (!profile || !profile->count || size <= 0)
        return (struct speed){0};
    struct curve own, other;
    take_curve(profile, gpu_type, &own);
    struct speed speed = speed_on(&own, size);
    if (own.count > 1 || own.count == profile->count || speed.basis == SPEED_MEASURED)
        return speed;

    /* Another type's curve says more than the prior does. */
    take_longest_curve(profile, &other);
    struct speed like = speed_on(&other, size);
    if (!own.count)
        return (struct speed){like.rate, hypot(like.error, other_type_error), SPEED_GUESSED};
    speed.rate = own.points[0]->rate * like.rate / speed_on(&other, own.points[0]->size).rate;
    return speed;
}

int profile_largest_trusted(const struct profile *profile, const char *gpu_type)
{
    struct curve curve;
    int largest = 0;
    take_curve(profile, gpu_type, &curve);
    for (int i = 0; i < curve.count; i++)
        largest = int_max(largest, curve.points[i]->size);
    return 2 * largest;
}

double profile_gain(int from, double from_rate, int to, double to_rate)
{
    return (to_rate / from_rate - 1) / ((double)to / from - 1);
}
