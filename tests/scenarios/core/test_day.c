#include "tests/scenarios/rig/rig.h"
#include "tests/unit/test.h"

TEST(day, ends_at_the_first_size_without_flapping)
{
    RIG rig;
    REQUIRE(rig_start_shipped(&rig, 8, "conf/gputide.conf"));
    struct sim_job *job = sim_add_job(rig.sim, "bert", "team=research", 8);
    struct sim_job *bystander = sim_add_job(rig.sim, "other", "team=vision", 1);
    CHECK_STR(rig_play(&rig, 3 * HOUR), "");

    sim_add_node(rig.sim, rig.zone, true);
    CHECK_STR(rig_play(&rig, HOUR), "");
    sim_reclaim(rig.sim, sim_worker(rig.sim, job, 7)->node, 2 * MINUTE);
    CHECK_STR(rig_play(&rig, 21 * SECOND), "");
    CHECK_STR(rig_play(&rig, 4 * MINUTE), "migrate 8>7");
    sim_add_node(rig.sim, rig.zone, true);
    CHECK_STR(rig_play(&rig, 4 * HOUR), "comeback 7>8");

    rig.zone->price = SIM_ON_DEMAND * 9 / 10;
    CHECK_STR(rig_play(&rig, HOUR), "too-dear 8>2");
    for (int i = 0; i < 8; i++) {
        rig.zone->price = SIM_ON_DEMAND * (i % 2 ? 72 : 65) / 100;
        CHECK_STR(rig_play(&rig, 15 * MINUTE), "");
    }
    rig.zone->price = SIM_ON_DEMAND / 2;
    CHECK_STR(rig_play(&rig, 4 * HOUR), "restore 2>8");

    job->util = bystander->util = 2;
    CHECK_STR(rig_play(&rig, HOUR), "idle 8>4, idle 4>2");
    job->util = 90;
    CHECK_STR(rig_play(&rig, 8 * HOUR), "restore 2>8");
    CHECK_INT(sim_running(rig.sim, job), 8);
    CHECK_INT(bystander->size, 1);
}

TEST(day, outages_resize_nothing)
{
    RIG rig;
    REQUIRE(rig_start_shipped(&rig, 8, "conf/gputide.conf"));
    struct sim_job *job = sim_add_job(rig.sim, "bert", "team=research", 4);
    CHECK_STR(rig_play(&rig, HOUR), "");

    rig.sim->gpus_down = rig.sim->market.down = true;
    job->util = 0;
    rig.zone->price = SIM_ON_DEMAND;
    CHECK_STR(rig_play(&rig, HOUR), "");
    sim_server_set_down(&rig.sim->server, true);
    rig.sim->gpus_down = rig.sim->market.down = false;
    CHECK_STR(rig_play(&rig, HOUR), "");
    sim_server_set_down(&rig.sim->server, false);
    CHECK_STR(rig_play(&rig, HOUR), "too-dear 4>2");
}

TEST(day, a_lost_reply_makes_one_resize)
{
    RIG rig;
    REQUIRE(rig_start_shipped(&rig, 8, "conf/gputide.conf"));
    struct sim_job *job = sim_add_job(rig.sim, "bert", "team=research", 8);
    rig.sim->server.replies_to_lose = 1;
    rig.sim->server.lag = 2 * SECOND;
    job->util = 0;
    CHECK_STR(rig_play(&rig, 30 * MINUTE), "idle 8>4");
    CHECK_INT(job->size, 4);
    job->util = 90;
    CHECK_STR(rig_play(&rig, HOUR), "restore 4>8");
}

TEST(day, a_slow_clock_hides_no_notice)
{
    RIG rig;
    REQUIRE(rig_start_shipped(&rig, 4, "conf/gputide.conf"));
    struct sim_job *job = sim_add_job(rig.sim, "bert", "team=research", 4);
    CHECK_STR(rig_play(&rig, 10 * MINUTE), "");
    loop_step_simulated_clock(rig.loop, -HOUR);
    sim_reclaim(rig.sim, sim_worker(rig.sim, job, 3)->node, 2 * MINUTE);
    CHECK_STR(rig_play(&rig, 2 * MINUTE), "migrate 4>3");
}

TEST(day, a_dry_run_writes_nothing)
{
    RIG rig;
    REQUIRE(rig_start_shipped(&rig, 4, "conf/gputide.conf"));
    const char *text = "policies = ({ name = \"p\"; selector = \"team=research\";"
                       "rules = ({ name = \"small\"; scale = \"min\"; }); });";
    REQUIRE(host_reload(&rig.host, text));
    struct sim_job *job = sim_add_job(rig.sim, "bert", "team=research", 4);
    CHECK_HAS(rig_play(&rig, HOUR), "small 4>1");
    sim_reclaim(rig.sim, sim_worker(rig.sim, job, 3)->node, 2 * MINUTE);
    CHECK_HAS(rig_play(&rig, MINUTE), "reclaim 4>3");
    CHECK_INT(rig.sim->server.writes, 0);
}
