/* What the live planner does. */
#include "agent/holds/overrides.h"
#include "tests/scenarios/planner/steered.h"
#include "tests/unit/test.h"

/* Ends between the halves of a move, before the agent has seen the old workers go. */
static bool play_until_stopped(struct rig *rig)
{
    const struct sim_job *bert = sim_find_job(rig->sim, "bert");
    rig->sim->server.lag = 5 * SECOND;
    for (msec played = 0; played < HOUR && bert->size; played += SECOND)
        rig_play(rig, SECOND);
    return CHECK_STR(rig_play(rig, SECOND), "") && CHECK_INT(bert->size, 0);
}

TEST(planning, a_move_is_finished_after_a_crash_between_its_halves)
{
    for (msec absence = 0; absence <= 20 * MINUTE; absence += 20 * MINUTE) {
        RIG rig;
        steered_start(&rig, 2, "ON_DEMAND", PAIR);
        steered_set_goal(&rig, "bert", "20h", "14h");
        REQUIRE(play_until_stopped(&rig));
        host_kill(&rig.host);
        rig_play(&rig, absence);
        steered_configure(&rig, PAIR);
        CHECK_HAS(rig_play(&rig, MINUTE), "plan 2>2");
        CHECK_INT(steered_running_on(&rig, "SPOT"), 2);
    }
}

TEST(planning, a_job_is_not_stopped_to_wait_while_its_budget_would_keep_it_stopped)
{
    for (int evicted = 0; evicted < 2; evicted++) {
        RIG rig;
        steered_start(&rig, 2, evicted ? "SPOT" : "ON_DEMAND", PAIR "budget = { per_day = 0.1; };");
        steered_set_goal(&rig, "bert", "4h", "30h");
        steered_lose(&rig, "SPOT");
        CHECK_STR(rig_play(&rig, 40 * MINUTE), "");
        steered_check_told(&rig, "its budget would not let it start again");
        steered_configure(&rig, PAIR "budget = { per_day = 100; };");
        CHECK_STR(rig_play(&rig, MINUTE), "plan 2>0");
    }
}

TEST(planning, a_job_is_not_stopped_or_left_too_small_while_its_growth_is_paused)
{
    for (int shrinks = 0; shrinks < 2; shrinks++) {
        RIG rig;
        struct error error;
        steered_start(&rig, 4, shrinks ? "SPOT" : "ON_DEMAND", "min = 0; sizes = [0, 1, 4];");
        struct override *pause = overrides_add(
            rig.host.agent, &(struct override){.kind = OVERRIDE_PAUSE_OUT, .user = "ann"}, &error);
        REQUIRE(pause);
        steered_lose(&rig, "SPOT");
        rig_add_nodes(&rig, shrinks, true);
        steered_set_goal(&rig, "bert", shrinks ? "40h" : "4h", "30h");
        CHECK_STR(rig_play(&rig, 10 * MINUTE), "");
        steered_check_told(&rig, "its growth is paused");
        overrides_remove(rig.host.agent, pause, "resumed");
        CHECK_STR(rig_play(&rig, MINUTE), shrinks ? "plan 4>1" : "plan 4>0");
    }
}

TEST(planning, a_freeze_holds_the_stop_and_not_the_safety_net)
{
    RIG rig;
    steered_start(&rig, 2, "SPOT", PAIR "freeze = ({ from = \"08:00\"; until = \"20:00\"; });");
    steered_set_goal(&rig, "bert", "4h", "4h");
    steered_lose(&rig, "SPOT");
    CHECK_STR(rig_play(&rig, 30 * MINUTE), "");
    steered_check_told(&rig, "frozen");
    CHECK_STR(rig_play(&rig, HOUR), "safety-net 2>2");
    CHECK_INT(steered_running_on(&rig, "ON_DEMAND"), 2);
}

TEST(planning, a_budget_bars_a_costlier_pool_at_the_same_size)
{
    RIG rig;
    steered_start(&rig, 2, "SPOT", FIXED "budget = { per_hour = 1.5; };");
    steered_set_goal(&rig, "bert", "4h", "3h");
    rig_play(&rig, MINUTE);
    steered_lose(&rig, "SPOT");
    CHECK_STR(rig_play(&rig, 35 * MINUTE), "");
    AUTO_FREE char *alert = steered_alerted(&rig);
    CHECK_HAS(alert, "its budget allows 1 in on-demand in us-west-2a; raise its budget");

    steered_configure(&rig, FIXED "budget = { per_hour = 2; };");
    CHECK_STR(rig_play(&rig, MINUTE), "safety-net 2>2");
    CHECK_INT(steered_running_on(&rig, "ON_DEMAND"), 2);
}

TEST(planning, the_safety_net_counts_only_on_what_the_budget_allows)
{
    RIG rig;
    steered_start(&rig, 4, "SPOT", "min = 0; sizes = [0, 2, 4]; budget = { per_hour = 2.5; };");
    steered_set_goal(&rig, "bert", "8h", "5h");
    rig_play(&rig, MINUTE);
    steered_lose(&rig, "SPOT");
    /* Four could wait for two hours more. */
    rig_play(&rig, 35 * MINUTE);
    CHECK_INT(steered_running_on(&rig, "ON_DEMAND"), 2);
    steered_check_told(&rig, "its budget allows 2 in on-demand");
    AUTO_FREE char *alert = steered_alerted(&rig);
    CHECK(!alert);
}

TEST(planning, two_jobs_do_not_both_take_what_a_budget_has_left)
{
    RIG rig;
    steered_start(&rig, 2, "SPOT", FIXED "budget = { per_hour = 3; };");
    steered_add_job(&rig, "vit", 2, "SPOT");
    rig_play(&rig, 10 * MINUTE);
    steered_set_goal(&rig, "bert", "4h", "1h");
    steered_set_goal(&rig, "vit", "4h", "1h");
    steered_lose(&rig, "SPOT");
    rig_play(&rig, 5 * MINUTE);
    CHECK_INT(steered_running_on(&rig, "ON_DEMAND"), 2);
}
