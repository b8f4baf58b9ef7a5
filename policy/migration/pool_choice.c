#include "policy/migration/pool_choice.h"

#include <math.h>

/* Within this of the cheapest, a wider choice of nodes is worth more. */
static const double nearly = 1.1;

/* 0 on a type that the job has not run on. */
static double rate_on(const struct profile *profile, const char *gpu_type, int size)
{
    return profile_largest_trusted(profile, gpu_type) ? profile_speed(profile, gpu_type, size).rate
                                                      : 0;
}

bool migration_prefer_pools(const struct profile *profile, int size,
                            const struct typed_offer *staying, int staying_count,
                            struct typed_offer *pools, int pool_count)
{
    double slowest = INFINITY, kept_cost = 0, least = INFINITY;
    for (int i = 0; i < staying_count; i++) {
        slowest = fmin(slowest, rate_on(profile, staying[i].gpu_type, size));
        kept_cost += staying[i].price;
    }
    bool passes_over = false;
    for (int pass = 0; pass < 2; pass++) {
        for (struct typed_offer *pool = pools; pool < pools + pool_count; pool++) {
            double rate = fmin(slowest, rate_on(profile, pool->gpu_type, size));
            if (rate <= 0 || pool->price <= 0)
                continue;
            double work_price = (kept_cost + pool->price * (size - staying_count)) / rate;
            least = fmin(least, work_price);
            pool->is_preferred = work_price <= least * nearly;
            passes_over |= pass && !pool->is_preferred;
        }
    }
    return passes_over;
}
