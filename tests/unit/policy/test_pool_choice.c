#include "policy/migration/pool_choice.h"
#include "tests/unit/test.h"

TEST(pool_choice, a_dearer_type_wins_if_the_whole_job_gains)
{
    struct profile profile = {0};
    struct typed_offer pools[] = {{.gpu_type = "fast", .price = 2},
                                  {.gpu_type = "slow", .price = 1},
                                  {.gpu_type = "untried", .price = 0.1}};
    CHECK(!migration_prefer_pools(NULL, 2, NULL, 0, pools, 3));
    profile_add_rate(&profile, "slow", 2, 1, HOUR);
    CHECK(!migration_prefer_pools(&profile, 2, NULL, 0, pools, 3));

    profile_add_rate(&profile, "fast", 2, 3, HOUR);
    CHECK(migration_prefer_pools(&profile, 2, NULL, 0, pools, 3));
    CHECK(pools[0].is_preferred && !pools[1].is_preferred && !pools[2].is_preferred);

    /* A worker that stays on the slow type would hold the new one back. */
    const struct typed_offer slow = pools[1], untried = pools[2];
    CHECK(migration_prefer_pools(&profile, 2, &slow, 1, pools, 3));
    CHECK(!pools[0].is_preferred && pools[1].is_preferred);
    CHECK(!migration_prefer_pools(&profile, 2, &untried, 1, pools, 3));
}
