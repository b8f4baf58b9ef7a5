/* The job's rate in each pool. */
#include "policy/plan/plan.h"

#include <math.h>
#include <string.h>

/* Of the guess. It is not 0, so that such a pool is still better than none. */
static const double failed_rate = 0.01;

bool plan_same_type(const struct plan_pool *a, const struct plan_pool *b)
{
    return strcmp(a->gpu_type, b->gpu_type) == 0;
}

bool plan_is_cheapest_of_type(const struct plan_problem *problem, int pool)
{
    const struct plan_pool *own = &problem->pools[pool];
    for (const struct plan_pool *other = problem->pools;
         other < problem->pools + problem->pool_count; other++)
        if ((other->price < own->price || (other->price == own->price && other < own)) &&
            plan_same_type(other, own))
            return false;
    return true;
}

double plan_rate(const struct plan_problem *problem, struct plan_option option)
{
    const struct plan_pool *pool = &problem->pools[option.pool];
    double rate = profile_speed(&problem->pace.profile, pool->gpu_type, option.size).rate;
    return pool->guess > 0 ? rate * pool->guess : rate;
}

double plan_proven_rate(const struct plan_problem *problem, struct plan_option option)
{
    if (problem->pace.assumed)
        return plan_rate(problem, option);
    const struct profile_point *point =
        profile_find(&problem->pace.profile, problem->pools[option.pool].gpu_type, option.size);
    return point ? point->rate : 0;
}

double plan_work_price(const struct plan_problem *problem, struct plan_option option)
{
    double rate = plan_rate(problem, option);
    return rate > 0 ? problem->pools[option.pool].price * option.size / rate : INFINITY;
}

static double least_price(const struct plan_problem *problem, const struct plan_pool *like,
                          bool spot)
{
    double least = INFINITY;
    for (int i = 0; i < problem->pool_count; i++)
        if (problem->pools[i].spot == spot && plan_same_type(&problem->pools[i], like))
            least = fmin(least, problem->pools[i].price);
    return least;
}

/* List prices say more of speed than spot prices do. 1 if the two have neither in common. */
static double price_ratio(const struct plan_problem *problem, const struct plan_pool *a,
                          const struct plan_pool *b)
{
    for (int spot = 0; spot < 2; spot++) {
        double ratio = least_price(problem, a, spot) / least_price(problem, b, spot);
        if (isnormal(ratio))
            return ratio;
    }
    return 1;
}

/* A type that has not been tried is taken to give as much for its price as those that have. */
void plan_guess_types(struct plan_problem *problem)
{
    const struct profile *profile = &problem->pace.profile;
    struct plan_pool *pools = problem->pools;
    for (int i = 0; i < problem->pool_count; i++)
        pools[i].guess = profile->count && !profile_largest_trusted(profile, pools[i].gpu_type);
    for (int i = 0; i < problem->pool_count && problem->size_count; i++) {
        if (!pools[i].guess)
            continue;
        double own = plan_rate(problem, (struct plan_option){i, problem->sizes[0]}), logs = 0;
        int count = 0;
        for (int known = 0; known < problem->pool_count; known++) {
            if (pools[known].guess)
                continue;
            double rate = plan_rate(problem, (struct plan_option){known, problem->sizes[0]});
            logs += log(rate / own * price_ratio(problem, &pools[i], &pools[known]));
            count++;
        }
        pools[i].guess = (count ? exp(logs / count) : 1) * (pools[i].has_failed ? failed_rate : 1);
    }
}
