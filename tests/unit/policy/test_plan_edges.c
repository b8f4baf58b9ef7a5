/* The planner with little to go by, with more than it can hold, and with a table that has aged. */
#include "policy/plan/plan.h"
#include "tests/unit/test.h"

#include <math.h>
#include <string.h>

static const msec now = 20000 * DAY;

/* Four hours of work for one worker, and six to do it in. Pool 0 is on demand, and the rest spot.
 */
static struct plan_problem problem_with(int spot_pools)
{
    struct plan_problem problem = {
        .now = now,
        .deadline = now + 6 * HOUR,
        .look = MINUTE,
        .work_left = 4,
        .pace = {.profile.scaling = 0.9, .restart_prior = 6 * MINUTE},
        .pools = {{.price = 3, .capacity = 1}},
        .pool_count = 1 + spot_pools,
        .sizes = {1},
        .size_count = 1,
        .may_wait = true,
    };
    profile_add_rate(&problem.pace.profile, "", 1, 1, HOUR);
    for (int i = 1; i <= spot_pools; i++) {
        problem.pools[i] = (struct plan_pool){.spot = true, .price = 1 + i / 1000.0, .capacity = 1};
        for (msec time = now - DAY; time <= now; time += HOUR)
            plan_market_observe(&problem.pools[i].market, 1, time);
    }
    return problem;
}

TEST(plan_edges, there_is_no_plan_without_work_a_size_a_rate_or_a_place)
{
    for (int lack = 0; lack <= 4; lack++) {
        struct plan_problem problem = problem_with(0);
        problem.may_wait = false;
        if (lack == 1)
            problem.work_left = 0;
        if (lack == 2)
            plan_take_bounds(&problem, &(struct bounds){.step = 1, .cap = 4, .conflict = true}, 1);
        if (lack == 3)
            problem.pace.profile.count = 0;
        if (lack == 4)
            problem.pools[0].capacity = 0;
        struct plan_verdict verdict;
        CHECK(!plan_solve(&problem));
        plan_choose(NULL, &problem, &verdict);
        CHECK_INT(verdict.known, !lack);
        CHECK(!verdict.urgent || !lack);
    }
}

TEST(plan_edges, the_present_size_joins_the_sizes_and_displaces_neither_end)
{
    struct plan_problem problem = {.sizes = {2, 4, 8, 16}, .size_count = 4};
    const int added[] = {0, 4, 6, 32, 31};
    for (size_t i = 0; i < COUNT_OF(added); i++)
        plan_include_size(&problem, added[i]);
    CHECK_INT(problem.size_count, MOST_PLAN_SIZES);
    CHECK(!memcmp(problem.sizes, (int[]){2, 4, 6, 8, 31, 32}, sizeof problem.sizes));
}

TEST(plan_edges, a_job_is_not_moved_only_because_its_pool_ranks_low)
{
    struct plan_problem problem = problem_with(8);
    problem.current = (struct plan_option){8, 1};
    struct plan_table *table = plan_solve(&problem);
    struct plan_verdict verdict;
    plan_choose(table, &problem, &verdict);
    CHECK(table && plan_option_equal(verdict.choice, problem.current));
    plan_table_free(table);
}

TEST(plan_edges, a_size_on_trial_is_kept_until_it_has_been_measured)
{
    struct plan_problem problem = problem_with(0);
    problem.pools[0].capacity = 2;
    problem.current = (struct plan_option){0, 2};
    plan_include_size(&problem, 2);
    problem.pace.profile.scaling = 0.7;
    struct plan_verdict verdict;
    plan_choose(NULL, &problem, &verdict);
    CHECK(verdict.choice.size == 2 && verdict.trial && verdict.runner_up.size == 1);
    profile_add_rate(&problem.pace.profile, "", 2, 1.6, HOUR);
    plan_choose(NULL, &problem, &verdict);
    CHECK_INT(verdict.choice.size, 1);
}

TEST(plan_edges, a_table_stops_serving_when_what_it_was_solved_for_changes)
{
    const struct plan_problem solved = problem_with(1);
    struct plan_problem changed[10];
    for (size_t i = 0; i < COUNT_OF(changed); i++)
        changed[i] = solved;
    changed[0].now -= MINUTE;
    changed[1].deadline += HOUR;
    changed[2].pool_count--;
    changed[3].size_count--;
    changed[4].may_wait = false;
    changed[5].work_left += 1;
    changed[6].pace.restart_prior *= 3;
    changed[7].sizes[0] = 2;
    changed[8].pools[0].spot = true;
    changed[9].pools[1].price *= 2;
    struct plan_table *table = plan_solve(&solved);
    CHECK(plan_table_serves(table, &solved));
    for (size_t i = 0; i < COUNT_OF(changed); i++)
        CHECK_INT(plan_table_serves(table, &changed[i]) ? (int)i : -1, -1);
    plan_table_free(table);
}

TEST(plan_edges, a_reading_that_is_no_rate_teaches_nothing)
{
    struct plan_pace pace = {.profile.scaling = 1};
    profile_add_rate(&pace.profile, "", 0, 1, HOUR);
    profile_add_rate(&pace.profile, "", 1, 1, 0);
    profile_add_rate(&pace.profile, "", 1, NAN, HOUR);
    profile_add_rate(&pace.profile, "", 1, -1, HOUR);
    CHECK_INT(pace.profile.count, 0);
    profile_add_rate(&pace.profile, "", 4, 8, HOUR);
    CHECK_NEAR(plan_pace_rate(&pace, 2), 4, 1e-9);
    CHECK_NEAR(plan_proven_rate(&(struct plan_problem){.pace = pace}, (struct plan_option){0, 2}),
               0, 0);
}

TEST(plan_edges, the_least_measured_size_makes_way_for_a_new_one)
{
    struct plan_pace pace = {0};
    for (int size = 1; size <= MOST_PROFILE_POINTS + 1; size++)
        profile_add_rate(&pace.profile, "", size, size, size == 7 ? MINUTE : HOUR);
    for (int size = 1; size <= MOST_PROFILE_POINTS + 1; size++)
        CHECK_NEAR(
            plan_proven_rate(&(struct plan_problem){.pace = pace}, (struct plan_option){0, size}),
            size == 7 ? 0 : size, 1e-9);
}

TEST(plan_edges, a_market_starts_afresh_when_the_clock_goes_back)
{
    struct plan_market market = problem_with(1).pools[1].market;
    plan_market_observe(&market, 1, now - 7 * DAY);
    CHECK_INT(market.since, now - 7 * DAY);
    CHECK_NEAR(market.share, 0.5, 1e-9);
}
