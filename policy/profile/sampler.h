/* Turns what is seen of a running job, its workers and its progress, into a profile. */
#pragma once

#include "policy/profile/profile.h"

/* The job's workers at one moment. */
struct sampler_look {
    msec now;
    msec warmup, warm_at;
    msec window; /* of `progress`; 0 if there is none */
    int size;
    int training; /* workers that run; 0 while others are leaving, or some are known to idle */
    const char *gpu_type;
    wall_time youngest; /* the start of the last worker to start */
    bool stopped;       /* by gputide, for a restart */
    bool has_pods;      /* one has yet to exit */
    bool is_broken;     /* a worker has been stopped by something else */
    bool is_changing;   /* by gputide's doing */
    bool is_held_up;    /* it waits for room or is suspended, which no restart is to blame for */
    bool times_changes; /* without progress, time any change by its pods, and not only a stop */
};

struct sampler_mark {
    msec time; /* 0 if there is none */
    double done;
};

/* Zeroed at first. */
struct sampler {
    struct sampler_look look; /* the last; its `gpu_type` points to nothing */
    char gpu_type[MOST_GPU_TYPE];
    msec warm_at;

    struct sampler_mark sample; /* where the next rate is taken from */
    struct sampler_mark latest, advanced;
    msec usual_gap; /* between two advances */

    struct sampler_restart {
        msec began; /* 0 unless one is being timed */
        msec stopped, save;
        bool is_own, by_pods, has_saved, save_counts;
        msec ran;   /* from `began` until all workers ran; 0 until then */
        msec stall; /* the longest time without an advance */
        struct sampler_mark before;
        double rate_before;
        msec redone;
    } restart;
};

/* Whether that look may add anything to the profile, which can be NULL while this is false. */
bool sampler_needs_profile(const struct sampler *sampler, const struct sampler_look *look);

enum sampler_news {
    SAMPLER_NOTHING,
    SAMPLER_RATE,
    SAMPLER_TIMED,   /* a restart or a save */
    SAMPLER_CHANGED, /* the job has, and its rates were forgotten */
};

enum sampler_news sampler_look(struct sampler *sampler, struct profile *profile,
                               const struct sampler_look *look);
/* `follows`: from the same process as the reading before. `compares`: its unit suits all sizes. */
enum sampler_news sampler_read(struct sampler *sampler, struct profile *profile, msec time,
                               double done, bool follows, bool compares);
/* Nothing is known of the time since the last reading. */
void sampler_break(struct sampler *sampler);
