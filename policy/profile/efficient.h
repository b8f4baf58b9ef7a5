/*
 * `scale = "efficient"`: the largest size whose added workers still give `min_efficiency`.
 *
 * It keeps no state. The measured sizes alone say which is the best of them and whether another is
 * worth a trial, so a trial ends when its size has been measured, and none is made twice.
 */
#pragma once

#include "policy/job_state.h"
#include "policy/profile/profile.h"

enum efficient_why {
    EFFICIENT_UNKNOWN, /* no size has been measured for long enough */
    EFFICIENT_MEASURING,
    EFFICIENT_TRIAL,
    EFFICIENT_BEST,
    EFFICIENT_TOO_LATE, /* another size is wanted, but would not repay its restarts */
    EFFICIENT_RESUMES,  /* with too little known to choose, it goes back to the size that it had */
};

/* The workers between two measured sizes; zeroed if there are none to speak of. */
struct efficient_step {
    int from, to;
    double gain;
};

struct efficient_advice {
    enum efficient_why why;
    int size; /* 0 if it is not known */
    int wanted;
    struct efficient_step passed, failed; /* up to the best measured size, and beyond it */
};

void efficient_advise(const struct profile_view *view, const struct policy *policy,
                      const struct situation *situation, const struct job_state *state,
                      struct efficient_advice *advice);
/* A clause for the decision's sentence. */
void efficient_describe(const struct efficient_advice *advice, char *text, size_t size);
