/* What the planner has learnt of one spot pool: how soon it tends to come and go. */
#pragma once

#include "base/time.h"

/* Never observed when zeroed. Plain values only. */
struct plan_market {
    msec first_seen, last_seen, since; /* `since` is when `offered` last changed */
    bool offered;
    double share;    /* of the recent past in which it was offered */
    double capacity; /* the workers that it usually has room for while offered */
    /* By `offered`: how often that state ended, and how often the prior expected it to. */
    double flips[2], expected[2];
};

/* `capacity` is the room now, in workers; 0 if the job could not run there. */
void plan_market_observe(struct plan_market *market, int capacity, msec now);
/* Whether it has been on offer for as long as it has been watched, or for a week. */
bool plan_market_is_steady(const struct plan_market *market);
/* The chance that a spell which has lasted `age` hours ends within the next `span` hours. */
double plan_market_flip(const struct plan_market *market, bool offered, double age, double share,
                        double span);
/* How far the share moves towards 0 or 1 in `span` hours, as a part of the way. */
double plan_market_drift(double span);

static inline double plan_hours(msec duration)
{
    return (double)duration / (double)HOUR;
}
