#include "base/number.h"
#include "tests/unit/policy/crowd.h"
#include "tests/unit/test.h"

#include <stdio.h>

enum {
    SEEDS = 1500,
    MOST_ROUNDS = 3,
};

typedef bool property(struct crowd *crowd, const struct allocation *result, struct random *random);

static void check_on_seeds(property *holds, bool with_curves)
{
    int seeds = with_curves ? SEEDS / 3 : SEEDS, failures = 0, growing = 0, shrinking = 0;
    for (int seed = 1; seed <= seeds; seed++) {
        struct random random = {(uint64_t)seed};
        struct crowd crowd = {0};
        struct allocation result;
        crowd_make_up(&crowd, &random, 2 + seed % 19, 1 + seed % 5, 2 + seed % 13);
        if (with_curves)
            crowd_make_up_curves(&crowd, &random);
        crowd_present(&crowd, NULL, &result);
        allocate(&result);
        VEC_FOREACH (demand, &result.demands) {
            growing += demand->grant.limits.ceiling > demand->size;
            shrinking += demand->grant.limits.shrink_reason != REASON_NONE;
        }
        if (!holds(&crowd, &result, &random) && failures++ < 10)
            printf("fails with seed %d%s\n", seed, with_curves ? " and curves" : "");
        allocation_clear(&result);
        crowd_clear(&crowd);
    }
    CHECK_INT(failures, 0);
    CHECK(growing > seeds && shrinking > seeds / 2);
}

static void check_on_all_seeds(property *holds)
{
    check_on_seeds(holds, false);
    check_on_seeds(holds, true);
}

static bool is_within_room(const struct crowd *crowd)
{
    struct allocation after;
    crowd_present(crowd, NULL, &after);
    bool within = true;
    for (int i = 0; i < after.room.node_count * CROWD_DIMENSIONS; i++)
        within &= after.room.free[i] >= 0;
    VEC_FOREACH (slot, &after.slots)
        within &= slot->node == NO_NODE || room_allows(&after.room, slot->kind, slot->node);
    allocation_clear(&after);
    return within;
}

static bool shares_fit(struct crowd *crowd, const struct allocation *result, struct random *random)
{
    (void)random;
    crowd_obey(crowd, result);
    return is_within_room(crowd);
}

/* Nobody gives way, and the cleared workers come in any order to any node that has room. */
static bool cleared_growth_lands(struct crowd *crowd, const struct allocation *result,
                                 struct random *random)
{
    VEC(int) kinds = {0};
    VEC_FOREACH (demand, &result->demands)
        for (int i = demand->size;
             demand->grant.limits.cleared_wish && i < demand->grant.limits.ceiling; i++)
            VEC_PUSH(&kinds, result->groups.items[demand->first_group].kind);
    struct allocation now;
    crowd_present(crowd, NULL, &now);
    bool landed = true;
    while (landed && kinds.count) {
        int *next = &kinds.items[random_between(random, 0, (int64_t)kinds.count - 1)], kind = *next;
        *next = kinds.items[--kinds.count];
        int first = (int)random_between(random, 0, now.room.node_count);
        landed = false;
        for (int i = 0; !landed && i < now.room.node_count; i++) {
            int node = (first + i) % now.room.node_count;
            landed = room_allows(&now.room, kind, node) && room_slots(&now.room, kind, node);
            if (landed)
                room_take(&now.room, kind, node, false);
        }
    }
    allocation_clear(&now);
    VEC_CLEAR(&kinds);
    return landed;
}

static bool keeps_budgets(struct crowd *crowd, const struct allocation *result,
                          struct random *random)
{
    (void)random;
    bool kept = true;
    for (int budget = 0; budget < (int)crowd->budgets.count; budget++) {
        for (int measure = 0; measure < MEASURE_COUNT; measure++) {
            int64_t before = 0, at_once = 0, in_the_end = 0;
            bool grows = false;
            VEC_FOREACH (demand, &result->demands) {
                if (demand->budgets[0] != budget && demand->budgets[1] != budget)
                    continue;
                int64_t cost = result->groups.items[demand->first_group].costs[measure];
                before += cost * demand->size;
                at_once += cost * demand->grant.limits.ceiling;
                in_the_end += cost * demand->grant.share;
                grows |= demand->grant.share > demand->size;
            }
            int64_t cap = crowd->budgets.items[budget].caps[measure];
            kept &= cap == NO_CAP ||
                    ((at_once == before || at_once <= cap) && (!grows || in_the_end <= cap));
        }
    }
    return kept;
}

static bool keeps_bounds(struct crowd *crowd, const struct allocation *result,
                         struct random *random)
{
    (void)crowd;
    (void)random;
    bool kept = true;
    VEC_FOREACH (demand, &result->demands) {
        const struct share *limits = &demand->grant.limits;
        const int sizes[] = {demand->grant.share, limits->ceiling,
                             limits->shrink_reason ? limits->shrink_to : demand->size};
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            kept &= sizes[i] >= int_max(demand->floor, demand->least) && sizes[i] <= demand->wish &&
                    bounds_allow(&demand->bounds, sizes[i]);
        kept &= limits->shrink_reason != REASON_YIELD || demand->yields;
        kept &= !demand->steady || !limits->shrink_reason || limits->shrink_reason == REASON_YIELD;
    }
    return kept;
}

static bool ignores_order(struct crowd *crowd, const struct allocation *result,
                          struct random *random)
{
    struct allocation shuffled;
    crowd_present(crowd, random, &shuffled);
    allocate(&shuffled);
    bool same = true;
    VEC_FOREACH (demand, &shuffled.demands) {
        const struct grant *a = &demand->grant, *b = &result->demands.items[demand->key - 1].grant;
        same &= a->share == b->share && a->limits.ceiling == b->limits.ceiling &&
                a->limits.growth_limit == b->limits.growth_limit &&
                a->limits.shrink_reason == b->limits.shrink_reason &&
                a->limits.shrink_to == b->limits.shrink_to &&
                a->limits.cleared_wish == b->limits.cleared_wish && a->free_gpus == b->free_gpus;
    }
    allocation_clear(&shuffled);
    return same;
}

static bool comes_to_rest(struct crowd *crowd, const struct allocation *result,
                          struct random *random)
{
    (void)random;
    struct allocation next;
    crowd_obey(crowd, result);
    crowd_present(crowd, NULL, &next);
    allocate(&next);
    bool rests = true;
    VEC_FOREACH (demand, &next.demands)
        rests &= demand->grant.share == demand->size && !demand->grant.limits.shrink_reason;
    allocation_clear(&next);
    return rests;
}

TEST(allocate_property, shares_never_pass_the_room)
{
    check_on_all_seeds(shares_fit);
}

TEST(allocate_property, cleared_growth_lands_whichever_nodes_are_picked)
{
    check_on_all_seeds(cleared_growth_lands);
}

TEST(allocate_property, growth_never_passes_a_budget)
{
    check_on_all_seeds(keeps_budgets);
}

TEST(allocate_property, minimums_and_allowed_sizes_are_kept)
{
    check_on_all_seeds(keeps_bounds);
}

TEST(allocate_property, the_order_of_the_input_does_not_matter)
{
    check_on_all_seeds(ignores_order);
}

TEST(allocate_property, a_large_cluster_rests_after_one_round)
{
    for (uint64_t seed = 1; seed <= 6; seed++) {
        struct random random = {seed};
        struct crowd crowd = {0};
        struct allocation result;
        crowd_make_up(&crowd, &random, 200, 40, 400);
        crowd_present(&crowd, NULL, &result);
        allocate(&result);
        CHECK(ignores_order(&crowd, &result, &random));
        CHECK(comes_to_rest(&crowd, &result, &random));
        CHECK(is_within_room(&crowd));
        allocation_clear(&result);
        crowd_clear(&crowd);
    }
}

TEST(allocate_property, it_rests_after_one_round)
{
    check_on_seeds(comes_to_rest, false);
}

/* The restart that a job has paid no longer counts in the next round, which may move it on. */
static bool rests_soon(struct crowd *crowd, const struct allocation *result, struct random *random)
{
    crowd_obey(crowd, result);
    bool rests = false;
    for (int round = 0; !rests && round < MOST_ROUNDS; round++) {
        struct allocation next;
        crowd_present(crowd, NULL, &next);
        allocate(&next);
        rests = comes_to_rest(crowd, &next, random);
        allocation_clear(&next);
    }
    return rests;
}

TEST(allocate_property, with_curves_no_worker_goes_back_and_forth)
{
    check_on_seeds(rests_soon, true);
}
