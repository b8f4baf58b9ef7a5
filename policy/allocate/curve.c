#include "policy/allocate/curve.h"

#include "base/number.h"
#include "policy/migration/migration.h"

#include <math.h>

/* Even steady rates differ by this much between two starts, as on other nodes. */
static const double least_doubt = 0.05;

static struct speed speed_of(const struct terms *terms, int size)
{
    return profile_speed(terms->profile->profile, terms->profile->gpu_type, size);
}

/* In hours, as of its last reading: a source that fails must not make it seem to fall behind. */
static double age_of(const struct terms *terms)
{
    return (double)time_latest(terms->profile->read_at - terms->situation->created, 0) / HOUR;
}

/*
 * A new size is expected to last as long as the present one has, or until the job ends. So a job
 * waits for a small gain until it has forgone as much as the restart costs.
 */
static double restart_share(const struct terms *terms, double hours_left)
{
    const struct situation *situation = terms->situation;
    msec restart = restart_cost_expected(terms->policy, situation);
    msec lasted = terms->now - time_latest(terms->state->last_change, situation->created);
    return fmin((double)restart / fmax(fmin(hours_left * HOUR, (double)(lasted + restart)), 1), 1);
}

/* Above the measured sizes the job has the benefit of the doubt, or they would never be tried. */
static double hoped_rate(const struct terms *terms, int size, int largest)
{
    struct speed speed = speed_of(terms, size);
    if (size <= largest)
        return speed.rate;
    return fmin(speed.rate * (1 + speed.error), speed_of(terms, largest).rate * size / largest);
}

void curve_add(const struct terms *terms, struct demand *demand, rate_list *rates)
{
    const struct policy *policy = terms->policy;
    const struct profile_view *view = terms->profile;
    int trusted = profile_largest_trusted(view->profile, view->gpu_type);
    int reach = int_min(trusted, int_max(demand->wish, demand->size));
    /* The planner has weighed speed itself, and nodes may have been bought for a comeback. */
    if (policy->share_by != SHARE_BY_SPEED || !reach || policy_plans(policy) ||
        (terms->alone.trigger == REASON_COMEBACK && !demand->shares))
        return;

    struct speed present = speed_of(terms, int_max(situation_running(terms->situation), 1));
    double work = view->work_known ? fmax(view->work_left, present.rate * SECOND / HOUR) : 1;
    demand->curve = (struct demand_curve){
        .first_rate = rates->count,
        .reach = reach,
        .restart_share = restart_share(terms, view->work_known ? work / present.rate : INFINITY),
        .doubt = fmax(least_doubt, present.basis == SPEED_MEASURED ? 2 * present.error : 0),
        .max_slowdown = policy->max_slowdown,
        .age = age_of(terms),
        .done = view->work_known ? view->work_done / (view->work_done + work) : NAN,
        .own_size = terms->state->initial,
    };
    for (int size = 0; size <= reach; size++)
        VEC_PUSH(rates, hoped_rate(terms, size, trusted / 2) / work);
}
