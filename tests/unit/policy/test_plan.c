#include "policy/plan/table.h"
#include "tests/unit/test.h"

#include <math.h>

enum {
    SPOT,
    ON_DEMAND
};

static const msec now = 20000 * DAY;

/* One worker, with four hours of work and `hours` to do it in. Spot has been as it is for a day. */
static struct plan_problem problem_of(double hours, bool offered)
{
    struct plan_problem problem = {
        .now = now,
        .deadline = now + (msec)(hours * HOUR),
        .look = MINUTE,
        .work_left = 4,
        .pace = {.profile.scaling = 0.9, .restart_prior = 6 * MINUTE},
        .pools = {{.spot = true, .price = 1, .capacity = offered}, {.price = 3, .capacity = 1}},
        .pool_count = 2,
        .sizes = {1},
        .size_count = 1,
        .may_wait = true,
        .region = -1,
    };
    profile_add_rate(&problem.pace.profile, "", 1, 1, HOUR);
    for (msec time = now - DAY; time <= now; time += HOUR)
        plan_market_observe(&problem.pools[SPOT].market, offered, time);
    return problem;
}

static struct plan_verdict verdict_on(const struct plan_problem *problem)
{
    struct plan_verdict verdict;
    struct plan_table *table = plan_solve(problem);
    CHECK(!table || plan_table_serves(table, problem));
    plan_choose(table, problem, &verdict);
    plan_table_free(table);
    return verdict;
}

TEST(plan, takes_steady_spot_and_names_a_costlier_runner_up)
{
    struct plan_problem problem = problem_of(6, true);
    struct plan_verdict verdict = verdict_on(&problem);
    CHECK(verdict.choice.size == 1 && verdict.choice.pool == SPOT && !verdict.urgent);
    CHECK(verdict.cost >= 4.1 - 0.01 && verdict.cost < 6);
    CHECK(verdict.runner_up_cost > verdict.cost);
    CHECK_NEAR((double)verdict.slack, 114 * MINUTE, SECOND);
}

TEST(plan, waits_with_slack_and_falls_back_without)
{
    struct plan_problem problem = problem_of(12, false);
    CHECK_INT(verdict_on(&problem).choice.size, 0);

    problem = problem_of(4.11, false);
    struct plan_verdict verdict = verdict_on(&problem);
    CHECK(verdict.choice.size == 1 && verdict.choice.pool == ON_DEMAND);
    CHECK(verdict.urgent && !verdict.late);

    problem = problem_of(12, false);
    problem.may_wait = false;
    CHECK_INT(verdict_on(&problem).choice.pool, ON_DEMAND);
}

TEST(plan, says_at_once_when_the_deadline_cannot_be_met)
{
    struct plan_problem problem = problem_of(3, false);
    struct plan_verdict verdict = verdict_on(&problem);
    CHECK(verdict.late && verdict.choice.size == 1);
    CHECK_NEAR((double)verdict.slack, -66.0 * MINUTE, SECOND);
}

TEST(plan, a_job_that_only_spot_can_still_save_stays_there)
{
    struct plan_problem problem = problem_of(4.05, true);
    problem.current = (struct plan_option){SPOT, 1};
    struct plan_verdict verdict = verdict_on(&problem);
    CHECK(plan_option_equal(verdict.choice, problem.current) && !verdict.late);
}

TEST(plan, a_job_with_no_other_pool_does_not_race_to_avoid_one)
{
    struct plan_problem problem = problem_of(14, true);
    problem.may_wait = false;
    problem.pool_count = 1;
    problem.pools[SPOT].capacity = 8;
    problem.pools[SPOT].market = (struct plan_market){0};
    plan_market_observe(&problem.pools[SPOT].market, 8, now);
    problem.pace.assumed = true;
    plan_include_size(&problem, 8);
    CHECK_INT(verdict_on(&problem).choice.size, 1);
}

TEST(plan, a_restless_market_does_not_end_a_fresh_table)
{
    struct plan_problem problem = problem_of(12, false);
    problem.pools[problem.pool_count++] = problem.pools[SPOT];
    struct plan_table *table = plan_solve(&problem);
    problem.now += 10 * MINUTE;
    problem.pools[2].capacity = 1;
    plan_market_observe(&problem.pools[2].market, 1, problem.now);
    CHECK(plan_table_serves(table, &problem));
    CHECK(isfinite(plan_table_cost(table, &problem, (struct plan_option){2, 1})));
    problem.now += HOUR;
    CHECK(!plan_table_serves(table, &problem));
    plan_table_free(table);
}

TEST(plan, a_table_ends_with_what_it_was_made_from)
{
    struct plan_problem problem = problem_of(8, true), changed = problem;
    struct plan_table *table = plan_solve(&problem);
    changed.pools[SPOT].price = 1.01;
    CHECK(plan_table_serves(table, &changed));
    changed.pools[SPOT].price = 2;
    CHECK(!plan_table_serves(table, &changed));
    changed = problem;
    changed.pools[ON_DEMAND].capacity = 0;
    CHECK(!plan_table_serves(table, &changed));
    changed = problem;
    changed.now += 3 * HOUR;
    CHECK(!plan_table_serves(table, &changed));
    changed = problem;
    profile_add_rate(&changed.pace.profile, "", 1, 0.5, HOUR);
    CHECK(!plan_table_serves(table, &changed));
    plan_table_free(table);
}

TEST(plan, learns_which_pool_is_fickle)
{
    struct plan_market steady = {0}, fickle = {0};
    for (int tick = 0; tick < 600; tick++) {
        plan_market_observe(&steady, tick % 100 < 50, now + 10 * MINUTE * tick);
        plan_market_observe(&fickle, tick % 2, now + 10 * MINUTE * tick);
    }
    CHECK(plan_market_flip(&fickle, true, 1, 0.5, 0.2) >
          2 * plan_market_flip(&steady, true, 1, 0.5, 0.2));
}

TEST(plan, learns_rates_and_restarts)
{
    struct plan_pace pace = {.profile.scaling = 0.9, .restart_prior = 10 * MINUTE};
    CHECK_NEAR(plan_pace_rate(&pace, 4), 0, 0);
    profile_add_rate(&pace.profile, "", 1, 1, HOUR);
    CHECK_NEAR(plan_pace_rate(&pace, 4), pow(4, 0.9), 1e-9);
    CHECK_NEAR(plan_proven_rate(&(struct plan_problem){.pace = pace}, (struct plan_option){0, 4}),
               0, 0);
    profile_add_rate(&pace.profile, "", 4, 2, HOUR);
    CHECK_NEAR(plan_pace_rate(&pace, 2), 1.5, 1e-9);
    CHECK(plan_pace_rate(&pace, 16) < 4);

    profile_add_time(&pace.profile.restart, 2 * MINUTE);
    CHECK_INT(plan_pace_restart(&pace), 2 * MINUTE);
    CHECK_INT(plan_pace_slow_restart(&pace), 10 * MINUTE);
    profile_add_time(&pace.profile.restart, 40 * MINUTE);
    CHECK_INT(plan_pace_slow_restart(&pace), 21 * MINUTE);
}

TEST(plan, weighs_a_few_sizes_from_the_least_to_the_most)
{
    struct plan_problem problem = {0};
    plan_take_bounds(&problem, &(struct bounds){.floor = 0, .cap = 32, .step = 1}, 4);
    CHECK(problem.may_wait && problem.size_count == MOST_PLAN_SIZES);
    for (int i = 0; i < problem.size_count; i++)
        CHECK_INT(problem.sizes[i], 1 << i);
    plan_include_size(&problem, 20);
    CHECK(problem.sizes[4] == 20 && problem.sizes[5] == 32);
    plan_take_bounds(&problem, &(struct bounds){.floor = 2, .cap = MOST_WORKERS, .step = 2}, 4);
    CHECK(!problem.may_wait && problem.size_count == 2 && problem.sizes[1] == 4);
}

TEST(plan, the_net_allows_for_stopping_workers_that_may_have_started)
{
    for (int offered = 0; offered < 2; offered++) {
        struct plan_problem problem = problem_of(4, offered);
        problem.deadline += problem.look + problem.pace.restart_prior + 10 * SECOND;
        CHECK(!verdict_on(&problem).urgent);
        problem.stop = 30 * SECOND;
        struct plan_verdict verdict = verdict_on(&problem);
        CHECK(verdict.urgent && verdict.choice.pool == ON_DEMAND && verdict.choice.size == 1);
    }
}

TEST(plan, a_condensed_table_gives_the_same_costs_until_something_happens)
{
    for (int offered = 0; offered < 2; offered++) {
        struct plan_problem problem = problem_of(9, offered);
        problem.current = (struct plan_option){SPOT, offered};
        struct plan_table *whole = plan_solve(&problem);
        struct plan_table *small = plan_table_condense(plan_solve(&problem), &problem);
        CHECK(plan_table_size(whole) > 0 && plan_table_size(small) == 0);
        for (int minute = 0; minute < 100; minute++) {
            struct plan_verdict exact, near;
            if (!CHECK(plan_table_serves(small, &problem)))
                break;
            plan_choose(whole, &problem, &exact);
            plan_choose(small, &problem, &near);
            CHECK(plan_option_equal(near.choice, exact.choice));
            CHECK_NEAR(near.cost, exact.cost, exact.cost / 50);
            problem.now += MINUTE;
            problem.work_left -= offered / 60.0;
            plan_market_observe(&problem.pools[SPOT].market, offered, problem.now);
        }
        struct plan_problem news[3] = {problem, problem, problem};
        plan_market_observe(&news[0].pools[SPOT].market, !offered, problem.now);
        news[1].current = (struct plan_option){ON_DEMAND, 1};
        news[2].work_left -= 0.1;
        for (size_t i = 0; i < COUNT_OF(news); i++)
            CHECK(!plan_table_serves(small, &news[i]));

        struct plan_problem basis;
        plan_table_basis(small, &news[1], &basis);
        plan_table_free(small);
        small = plan_table_condense(plan_solve(&basis), &news[1]);
        CHECK(basis.now == now && plan_table_serves(small, &news[1]));
        CHECK_NEAR(plan_table_cost(small, &news[1], news[1].current),
                   plan_table_cost(whole, &news[1], news[1].current), 1e-4);
        plan_table_free(whole);
        plan_table_free(small);
    }
}
