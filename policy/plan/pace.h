/* A job's profile as the planner reads it: with guesses where nothing has been measured. */
#pragma once

#include "policy/profile/profile.h"

/* Knows nothing when zeroed. Plain values only, as tables are solved on another thread. */
struct plan_pace {
    struct profile profile;
    char gpu_type[MOST_GPU_TYPE];
    bool assumed; /* rates cannot be measured, so the guesses are taken for true */
    msec restart_prior;
};

/* Copies what is known now. Work that is `in_hours` is by definition done at rate 1 at size 1. */
void plan_pace_take(struct plan_pace *pace, const struct profile_view *view, double scaling,
                    bool in_hours);

/* The best guess on the type that it runs on; 0 while no size has been measured. */
double plan_pace_rate(const struct plan_pace *pace, int size);
msec plan_pace_restart(const struct plan_pace *pace);
/* The same for the safety net, which a few quick restarts must not lull. */
msec plan_pace_slow_restart(const struct plan_pace *pace);
