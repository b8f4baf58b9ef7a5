#include "policy/plan/market.h"

#include <math.h>

/*
 * The prior: a spell ends at `rate` an hour when it is an hour old, less often as it ages, and more
 * often the more it goes against the recent past. docs/performance.md says how it was fitted.
 */
static const struct {
    double rate, ageing, by_share;
} prior[2] = {
    [false] = {1.1, 0.56, 1.9},
    [true] = {1.0, 0.55, -1.8},
};

/* In hours. */
static const double youth = 0.1, first_memory = 6, share_memory = 32, flip_memory = 168,
                    capacity_memory = 6;
static const double longest_gap = 2;
/* The prior weighs as much as this many flips. */
static const double prior_weight = 30;
/* A wait for the first nodes that is this short is their boot, and no outage. */
static const msec first_nodes = 15 * MINUTE;

static double expected_flips(bool offered, double age, double share, double span)
{
    double power = 1 - prior[offered].ageing;
    return prior[offered].rate * exp(prior[offered].by_share * (share - 0.5)) *
           (pow(age + youth + span, power) - pow(age + youth, power)) / power;
}

void plan_market_observe(struct plan_market *market, int capacity, msec now)
{
    bool offered = capacity > 0, was = market->offered;
    if (!market->first_seen || now < market->last_seen)
        *market = (struct plan_market){now, now, now, was = offered, .share = 0.5};

    /* Nobody watched a longer gap, so it is no evidence. */
    double span = fmin(plan_hours(now - market->last_seen), longest_gap);
    double age = plan_hours(market->last_seen - market->since), kept = exp(-span / flip_memory);
    for (int i = 0; i < 2; i++) {
        market->flips[i] *= kept;
        market->expected[i] *= kept;
    }
    market->expected[was] -= expm1(-expected_flips(was, age, market->share, span));
    market->flips[was] += offered != was;

    double memory = fmin(share_memory, first_memory + plan_hours(now - market->first_seen));
    market->share -= (was - market->share) * expm1(-span / memory);
    if (offered)
        market->capacity += (capacity - market->capacity) *
                            (market->capacity > 0 ? -expm1(-span / capacity_memory) : 1);
    if (offered != was)
        market->since = now;
    market->offered = offered;
    market->last_seen = now;
}

bool plan_market_is_steady(const struct plan_market *market)
{
    bool never_lost = !market->flips[true] && market->since - market->first_seen <= first_nodes;
    return market->offered &&
           (never_lost || plan_hours(market->last_seen - market->since) >= flip_memory);
}

double plan_market_flip(const struct plan_market *market, bool offered, double age, double share,
                        double span)
{
    double learnt =
        (market->flips[offered] + prior_weight) / (market->expected[offered] + prior_weight);
    return fmin(-expm1(-expected_flips(offered, age, share, span)) * learnt, 1);
}

double plan_market_drift(double span)
{
    return -expm1(-span / share_memory);
}
