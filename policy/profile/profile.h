/*
 * What has been measured of one job: its rate at each size and GPU type, and how long it takes to
 * restart and to save. Rates are work per hour, in whatever unit the job's progress has.
 *
 * Between and near the measured sizes, the time for a unit of work is taken to be a / size + b.
 * Real curves bend away from any formula, so the fit is local, and good for one doubling only.
 */
#pragma once

#include "base/json.h"

enum {
    MOST_PROFILE_POINTS = 32,
    MOST_GPU_TYPE = 48, /* a longer name counts by its start */
};

struct profile_point {
    char gpu_type[MOST_GPU_TYPE]; /* "" if it is not known */
    int size;
    double rate;
    double variance; /* of the readings, relative to `rate` */
    double hours;    /* of evidence */
    double usual;    /* `rate` over its first half hour; 0 until there is enough evidence */
};

/* Of the last few. */
struct profile_time {
    msec mean;
    msec longest; /* 0 if only another run has been timed */
    int count;
};

/* Knows nothing when zeroed. Plain values only. */
struct profile {
    struct profile_point points[MOST_PROFILE_POINTS];
    int count;
    struct profile_time restart; /* from when the old workers had gone until it trained again */
    struct profile_time save;    /* from SIGTERM until all workers had gone */

    /* Readings in a row that disagree with what is known. */
    struct profile_point drift;
    int changes; /* how often the job was found changed, and its rates forgotten */
    int unit;    /* the caller's number for the unit of work */

    /* With one size measured, the rate grows as the size to this power; 0 for a usual value. */
    double scaling;
};

enum speed_basis {
    SPEED_UNKNOWN, /* nothing has been measured, and `rate` is 0 */
    SPEED_GUESSED, /* beyond one doubling, or on a GPU type that it has not run on */
    SPEED_FITTED,  /* within a factor of two of a measured size */
    SPEED_MEASURED,
};

struct speed {
    double rate;
    double error; /* one standard deviation, relative to `rate` */
    enum speed_basis basis;
};

/* What policy code is told of a job. */
struct profile_view {
    const struct profile *profile; /* NULL in a zeroed view, which knows nothing */
    const char *gpu_type;          /* that it runs on, or last ran on */
    bool work_known;
    double work_left, work_done; /* in the unit of the rates */
    msec read_at;                /* of those two */
};

/* The job ran at `rate` for `span`. True if that showed it to have changed. */
bool profile_add_rate(struct profile *profile, const char *gpu_type, int size, double rate,
                      msec span);
void profile_add_time(struct profile_time *time, msec took);
/* Its rates no longer apply, as when its progress is counted in another unit. */
void profile_forget_rates(struct profile *profile);
/*
 * Has a job's profile and that of its earlier runs learn from each other, if their rates agree at
 * the sizes that the job has had for `enough`. If they do not, the job's replace the others.
 * `by_shape`: each run has a scale of its own, as when rates are fractions of the run.
 */
void profile_share(struct profile *own, struct profile *shared, msec enough, bool by_shape);

/* As the journal stores it. */
json_t *profile_to_json(const struct profile *profile);
void profile_from_json(struct profile *profile, const json_t *stored);
/* For `explain` and `replay`, with rates for each `per`. NULL if nothing is known. */
json_t *profile_describe(const struct profile_view *view, msec per);

/* These accept a NULL profile, which knows nothing, and a NULL type, which is "". */

/* NULL if that size has not been measured on that type. */
const struct profile_point *profile_find(const struct profile *profile, const char *gpu_type,
                                         int size);
struct speed profile_speed(const struct profile *profile, const char *gpu_type, int size);
/* Twice the largest size measured on that type; 0 if none has been. */
int profile_largest_trusted(const struct profile *profile, const char *gpu_type);
/* What a worker added between two sizes gives, over what each gave at the smaller. */
double profile_gain(int from, double from_rate, int to, double to_rate);
/* The time without work: the save and the start, as measured; or else `guess`. */
msec profile_restart_cost(const struct profile *profile, msec guess);
