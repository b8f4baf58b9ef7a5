/* A profile in the journal, and as the commands print it. */
#include "base/cluster/placement.h"
#include "base/codec.h"
#include "base/number.h"
#include "base/text.h"
#include "policy/profile/profile.h"

#include <math.h>

#define POINT(member, type) FIELD(struct profile_point, member, type)
#define PROFILE(member, type) FIELD(struct profile, member, type)

static const struct field point_fields[] = {
    {"gpu_type", POINT(gpu_type, TEXT)},
    {"size", POINT(size, INT), .most = MOST_WORKERS},
    {"rate", POINT(rate, REAL), .most = 1e300},
    {"variance", POINT(variance, REAL), .most = 1e6, .capped = true},
    {"hours", POINT(hours, REAL), .most = 100, .capped = true},
    {"usual", POINT(usual, REAL), .most = 1e300},
    {0},
};

/* Release 0.1 kept the first three in the planner's record, under the same keys. */
static const struct field fields[] = {
    {"rates", FIELD_LIST(struct profile, points, count, OBJECT), .fields = point_fields},
    {"restart", PROFILE(restart.mean, INT), .most = DAY},
    {"restarts", PROFILE(restart.count, INT), .most = 100},
    {"longest_restart", PROFILE(restart.longest, INT), .most = DAY},
    {"save", PROFILE(save.mean, INT), .most = DAY},
    {"saves", PROFILE(save.count, INT), .most = 100},
    {"longest_save", PROFILE(save.longest, INT), .most = DAY},
    {"changes", PROFILE(changes, INT)},
    {"unit", PROFILE(unit, INT)},
    {0},
};

json_t *profile_to_json(const struct profile *profile)
{
    return codec_write(fields, profile, SAME_CLOCK);
}

void profile_from_json(struct profile *profile, const json_t *stored)
{
    *profile = (struct profile){0};
    codec_read(fields, profile, stored, SAME_CLOCK);
    /* The fit relies on each size being there once, and on none being zero. */
    int read = profile->count;
    profile->count = 0;
    for (const struct profile_point *point = profile->points; point < profile->points + read;
         point++)
        if (point->size && isnormal(point->rate) &&
            !profile_find(profile, point->gpu_type, point->size))
            profile->points[profile->count++] = *point;
}

/* The next size above `size` that is worth showing: measured, a power of two, or the last. */
static int next_shown(const struct profile *profile, const char *gpu_type, int size, int last)
{
    int next = 1;
    while (next <= size)
        next *= 2;
    for (const struct profile_point *point = profile->points;
         point < profile->points + profile->count; point++)
        if (point->size > size && text_equal(point->gpu_type, gpu_type))
            next = int_min(next, point->size);
    return int_min(next, last);
}

static void describe_curve(const struct profile *profile, const char *gpu_type, msec per,
                           json_t *curves)
{
    int last = profile_largest_trusted(profile, gpu_type), below = 0;
    size_t index;
    json_t *curve;
    json_array_foreach (curves, index, curve)
        if (text_equal(json_text_at(curve, "gpu_type"), gpu_type))
            return;
    if (!last)
        return;
    curve = json_append_object(curves);
    json_set_text(curve, "gpu_type", gpu_type);
    for (int size = 0; size < last;) {
        size = next_shown(profile, gpu_type, size, last);
        struct speed speed = profile_speed(profile, gpu_type, size);
        if (speed.basis < SPEED_FITTED)
            continue;
        json_t *point = json_append_object(json_child_array(curve, "points"));
        json_set_int(point, "size", size);
        json_set_real(point, "rate", speed.rate * (double)per / HOUR);
        json_set_real(point, "error", round(speed.error * 1000) / 1000);
        json_set_bool(point, "measured", speed.basis == SPEED_MEASURED);
        if (below) {
            double gain =
                profile_gain(below, profile_speed(profile, gpu_type, below).rate, size, speed.rate);
            json_set_real(point, "efficiency", round(gain * 100) / 100);
        }
        below = size;
    }
}

json_t *profile_describe(const struct profile_view *view, msec per)
{
    const struct profile *profile = view->profile;
    if (!profile ||
        !(profile->count || profile->restart.count || profile->save.count || profile->changes))
        return NULL;
    char present[MOST_GPU_TYPE];
    text_format(present, sizeof present, "%s", view->gpu_type ? view->gpu_type : "");
    json_t *described = json_object(), *curves = json_child_array(described, "curves");
    json_set_text(described, "gpu_type", present);
    describe_curve(profile, present, per, curves);
    for (int i = 0; i < profile->count; i++)
        describe_curve(profile, profile->points[i].gpu_type, per, curves);
    if (profile->restart.count)
        json_set_real(described, "restart_seconds",
                      (double)profile_restart_cost(profile, 0) / SECOND);
    if (profile->save.count)
        json_set_real(described, "save_seconds", (double)profile->save.mean / SECOND);
    json_set_int(described, "changes", profile->changes);
    return described;
}
