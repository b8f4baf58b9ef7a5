#include "tests/unit/policy/crowd.h"
#include "tests/unit/test.h"

#include <math.h>

#define CROWD CLEANUP(crowd_clear) struct crowd

static const double no_curve = -1;

/* One node, and workers of one GPU. */
static struct crowd cluster_of(int gpus)
{
    struct crowd crowd = {0};
    crowd_add_node(&crowd, gpus, 1000, 0);
    crowd_add_kind(&crowd, 1, 1, 1);
    return crowd;
}

static struct crowd_job *add_job(struct crowd *crowd, int size, double hours, double serial)
{
    struct crowd_job *job = crowd_add_job(crowd, 0, 1, 32);
    for (int i = 0; i < size; i++)
        crowd_slot(crowd, job, 0);
    if (hours > 0)
        crowd_add_curve(job, hours, serial);
    return job;
}

static struct grant grant_of(const struct crowd *crowd, int job)
{
    struct allocation allocation;
    crowd_present(crowd, NULL, &allocation);
    allocate(&allocation);
    struct grant grant = allocation.demands.items[job].grant;
    allocation_clear(&allocation);
    return grant;
}

static int share_of(const struct crowd *crowd, int job)
{
    return grant_of(crowd, job).share;
}

TEST(allocate_speed, workers_go_to_the_job_that_scales_better)
{
    CROWD crowd = cluster_of(16);
    add_job(&crowd, 8, 100, 0);
    add_job(&crowd, 8, 100, 0.4);
    struct grant poor = grant_of(&crowd, 1);
    CHECK_INT(poor.equal_share, 8);
    CHECK_INT(poor.share, 2);
    CHECK_INT(poor.limits.shrink_reason, REASON_FAIR_SHARE);
    CHECK_INT(poor.for_demand, 0);
    CHECK_INT(share_of(&crowd, 0), 14);
}

TEST(allocate_speed, the_job_with_less_work_left_gets_more)
{
    CROWD crowd = cluster_of(16);
    add_job(&crowd, 1, 100, 0);
    add_job(&crowd, 1, 300, 0);
    CHECK_INT(share_of(&crowd, 0), 12);
}

TEST(allocate_speed, like_jobs_share_by_weight_and_priority_comes_first)
{
    CROWD crowd = cluster_of(16);
    add_job(&crowd, 1, 100, 0)->demand.weight = 3;
    add_job(&crowd, 1, 100, 0);
    CHECK_INT(share_of(&crowd, 0), 12);
    add_job(&crowd, 1, 100000, 0.1)->demand.priority = 1;
    CHECK_INT(share_of(&crowd, 2), 14);
}

TEST(allocate_speed, a_job_with_no_known_end_is_as_urgent_as_the_others)
{
    for (int hours = 1; hours <= 1000; hours *= 1000) {
        CROWD crowd = cluster_of(16);
        add_job(&crowd, 1, 30, 0);
        add_job(&crowd, 1, hours, 0)->demand.curve.done = NAN;
        CHECK_INT(share_of(&crowd, 1), 8);
    }
}

TEST(allocate_speed, a_job_without_a_curve_keeps_an_equal_share)
{
    CROWD crowd = cluster_of(18);
    add_job(&crowd, 1, no_curve, 0);
    add_job(&crowd, 16, 1, 0);
    add_job(&crowd, 1, 1000, 0);
    CHECK_INT(share_of(&crowd, 0), 6);
    CHECK_INT(share_of(&crowd, 1), 11);
}

TEST(allocate_speed, jobs_without_curves_do_not_trade_an_odd_worker)
{
    for (int first = 4; first <= 5; first++) {
        CROWD crowd = cluster_of(13);
        add_job(&crowd, first, no_curve, 0);
        add_job(&crowd, 9 - first, no_curve, 0);
        add_job(&crowd, 4, 100, 0)->demand.wish = 4;
        CHECK_INT(share_of(&crowd, 0), first);
        CHECK_INT(share_of(&crowd, 1), 9 - first);
    }
}

TEST(allocate_speed, a_job_that_has_fallen_behind_gets_its_equal_share_back)
{
    /* On its equal share of 8, the long job would take 100 hours. */
    static const struct {
        double age, done;
        int share;
    } cases[] = {{0, 0, 1}, {30, 0, 1}, {41, 0, 4}, {50, 0, 8}, {500, 0, 8}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CROWD crowd = cluster_of(16);
        add_job(&crowd, 15, 1, 0);
        struct demand_curve *curve = &add_job(&crowd, 1, 800, 0)->demand.curve;
        curve->age = cases[i].age;
        curve->done = cases[i].done;
        CHECK_INT(share_of(&crowd, 1), cases[i].share);
    }
}

TEST(allocate_speed, a_job_with_no_known_end_keeps_its_part_of_its_speed)
{
    CROWD crowd = cluster_of(16);
    add_job(&crowd, 8, 100, 0);
    add_job(&crowd, 8, 100, 0.2)->demand.curve.done = NAN;
    CHECK_INT(grant_of(&crowd, 1).assured, 4); /* 2.5 times the speed of one, against 3.3 with 8 */
    CHECK_INT(share_of(&crowd, 1), 4);
}

TEST(allocate_speed, no_job_is_stopped_for_a_faster_one)
{
    CROWD crowd = cluster_of(8);
    add_job(&crowd, 4, 1, 0);
    struct demand *slow = &add_job(&crowd, 4, 100000, 0)->demand;
    slow->floor = slow->bounds.floor = 0;
    CHECK_INT(share_of(&crowd, 1), 1);
}

TEST(allocate_speed, a_small_gain_or_a_dear_restart_moves_nothing)
{
    CROWD crowd = cluster_of(16);
    add_job(&crowd, 8, 100, 0);
    add_job(&crowd, 8, 130, 0);
    CHECK_INT(share_of(&crowd, 0), 8);
    crowd.jobs.items[1].hours = 400;
    CHECK(share_of(&crowd, 0) > 8);
    VEC_FOREACH (job, &crowd.jobs)
        job->demand.curve.restart_share = 0.3;
    CHECK_INT(share_of(&crowd, 0), 8);
}

TEST(allocate_speed, free_gpus_are_taken_only_if_they_repay_the_restart)
{
    for (int gpus = 22; gpus <= 23; gpus++) {
        CROWD crowd = cluster_of(gpus);
        add_job(&crowd, 20, 100, 0)->demand.curve.restart_share = 0.1;
        CHECK_INT(share_of(&crowd, 0), gpus == 23 ? 23 : 20);
    }
    CROWD crowd = cluster_of(32);
    add_job(&crowd, 2, 100, 0)->demand.curve.restart_share = 1;
    CHECK_INT(grant_of(&crowd, 0).limits.growth_limit, REASON_NO_GAIN);
    CHECK_INT(share_of(&crowd, 0), 2);
}

TEST(allocate_speed, a_minimum_is_reached_whatever_the_curve_says)
{
    CROWD crowd = cluster_of(8);
    struct demand *demand = &add_job(&crowd, 1, 100, 2)->demand;
    demand->floor = demand->bounds.floor = 3;
    demand->curve.restart_share = 1;
    CHECK_INT(grant_of(&crowd, 0).limits.ceiling, 3);
}

TEST(allocate_speed, growth_stops_where_the_curve_ends_or_flattens)
{
    CROWD crowd = cluster_of(32);
    struct crowd_job *job = add_job(&crowd, 2, 100, 0.5);
    CHECK_INT(share_of(&crowd, 0), 9);
    CHECK_INT(grant_of(&crowd, 0).limits.growth_limit, REASON_NO_GAIN);

    job->serial = 0;
    job->demand.curve.reach = 20;
    add_job(&crowd, 1, 100000, 0);
    CHECK_INT(share_of(&crowd, 0), 20);
    crowd.jobs.items[0].demand.curve.reach = 4;
    CHECK_INT(share_of(&crowd, 0), 16); /* an equal share takes no curve */
}

TEST(allocate_speed, growth_that_slowed_a_job_is_taken_back_but_not_the_owners)
{
    CROWD crowd = cluster_of(32);
    struct crowd_job *job = add_job(&crowd, 16, 100, 0);
    job->clash = 0.05;
    struct share limits = grant_of(&crowd, 0).limits;
    CHECK_INT(limits.shrink_reason, REASON_NO_GAIN);
    CHECK_INT(limits.shrink_to, 4);
    job->demand.curve.own_size = 16;
    CHECK_INT(grant_of(&crowd, 0).limits.shrink_reason, REASON_NONE);
    job->demand.curve.own_size = 1;
    job->demand.steady = true;
    CHECK_INT(grant_of(&crowd, 0).limits.shrink_reason, REASON_NONE);
}

TEST(allocate_speed, a_budget_is_divided_by_speed_and_without_a_cap_nothing_is)
{
    CROWD crowd = cluster_of(32);
    VEC_PUSH(&crowd.budgets, (struct budget_limit){{NO_CAP, 16}, true});
    add_job(&crowd, 8, 100, 0);
    add_job(&crowd, 8, 100, 0.4);
    VEC_FOREACH (job, &crowd.jobs) {
        job->demand.fits = job->demand.shares = false;
        job->demand.budgets[0] = 0;
    }
    CHECK_INT(share_of(&crowd, 0), 14);
    CHECK_INT(share_of(&crowd, 1), 2);
    crowd.budgets.items[0].caps[MEASURE_GPUS] = NO_CAP;
    CHECK_INT(share_of(&crowd, 1), 32);
}

TEST(allocate_speed, one_yield_settles_what_would_have_cost_more_restarts)
{
    for (int once = 0; once < 2; once++) {
        CROWD crowd = cluster_of(8);
        add_job(&crowd, 8, no_curve, 0);
        struct crowd_job *newcomer = add_job(&crowd, 0, no_curve, 0);
        for (int i = 0; i < 6; i++)
            crowd_slot(&crowd, newcomer, NO_NODE);
        VEC_FOREACH (job, &crowd.jobs) {
            job->demand.yields = true;
            job->demand.yields_once = once;
        }
        CHECK_INT(grant_of(&crowd, 0).limits.shrink_reason, REASON_YIELD);
        CHECK_INT(grant_of(&crowd, 0).limits.shrink_to, once ? 4 : 7);
        CHECK_INT(grant_of(&crowd, 1).limits.shrink_to, once ? 4 : 0);
    }
}
