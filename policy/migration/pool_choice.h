/* Which instance types a migrating job's new workers should get. */
#pragma once

#include "policy/profile/profile.h"

/* Workers that stay, or a pool that could take those that move. */
struct typed_offer {
    const char *gpu_type;
    double price;      /* of one worker, per hour */
    bool is_preferred; /* the answer, for a pool */
};

/*
 * Marks the pools that make the whole job's work cheapest, or nearly. Its workers go at the pace of
 * the slowest. False if the profile gives no reason to prefer some pools to others.
 */
bool migration_prefer_pools(const struct profile *profile, int size,
                            const struct typed_offer *staying, int staying_count,
                            struct typed_offer *pools, int pool_count);
