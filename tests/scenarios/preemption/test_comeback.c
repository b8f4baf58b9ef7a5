/* A job that went on smaller returns to its size, unless somebody has decided otherwise. */
#include "agent/sharing/state.h"
#include "tests/scenarios/preemption/scene.h"
#include "tests/unit/test.h"

static bool lose(struct loss_scene *scene, int workers)
{
    for (int i = 0; i < workers; i++)
        loss_scene_reclaim(scene, i);
    rig_play(&scene->rig, 3 * MINUTE);
    return CHECK_INT(loss_scene_running(scene), 4 - workers);
}

static const char *add_nodes(struct loss_scene *scene, int count, msec span)
{
    rig_add_nodes(&scene->rig, count, true);
    return rig_play(&scene->rig, span);
}

TEST(comeback, part_of_the_way_waits_for_the_nodes_behind)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_migrating(&scene, 0, "") && lose(&scene, 3));
    CHECK_STR(add_nodes(&scene, 1, MINUTE), "");
    CHECK_STR(add_nodes(&scene, 1, 10 * MINUTE), "comeback 1>3");
    CHECK_STR(add_nodes(&scene, 5, HOUR), "comeback 3>4");
}

TEST(comeback, outlasts_a_crash_and_the_loss_of_the_journal)
{
    for (int keeps_journal = 0; keeps_journal < 2; keeps_journal++) {
        LOSS_SCENE scene;
        REQUIRE(loss_scene_migrating(&scene, 0, "") && lose(&scene, 1));
        host_kill(&scene.rig.host);
        rig_play(&scene.rig, MINUTE);
        struct host *host = keeps_journal ? &scene.rig.host : &scene.rig.standby;
        REQUIRE(host_start(host, scene.config));
        CHECK_STR(add_nodes(&scene, 2, HOUR), "comeback 3>4");
        CHECK(!json_at(sim_job_object(scene.rig.sim, scene.job),
                       "metadata.annotations.gputide/comeback"));
    }
}

TEST(comeback, is_finished_by_a_standby)
{
    for (msec moment = 30 * SECOND; moment < 4 * MINUTE; moment += MINUTE) {
        LOSS_SCENE scene;
        REQUIRE(
            loss_scene_open(&scene, SIM_JOB, 4, MIGRATING "lease = { namespace = 'ml'; };", ""));
        loss_scene_reclaim(&scene, 1);
        rig_play(&scene.rig, moment);
        host_kill(&scene.rig.host);
        rig_play(&scene.rig, 5 * MINUTE);
        CHECK_INT(loss_scene_running(&scene), 3);
        CHECK_STR(add_nodes(&scene, 2, 10 * MINUTE), "comeback 3>4");
    }
}

TEST(comeback, yields_to_the_owner)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_migrating(&scene, 0, "") && lose(&scene, 1));
    sim_resize(scene.rig.sim, scene.job, 2);
    CHECK_STR(add_nodes(&scene, 2, HOUR), "");
    REQUIRE(host_start(&scene.rig.host, scene.config));
    CHECK_STR(rig_play(&scene.rig, HOUR), "");
}

TEST(comeback, yields_to_a_rule_that_wants_no_more)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_migrating(
                &scene, 0,
                "min = 3; rules = ({ name = 'low'; when = 'job.size < 4'; scale = 'min'; });") &&
            lose(&scene, 1));
    CHECK_STR(add_nodes(&scene, 2, HOUR), "");
}

TEST(comeback, does_not_wait_for_the_interval_of_a_rule_that_wants_more)
{
    LOSS_SCENE scene;
    REQUIRE(
        loss_scene_migrating(&scene, 0, "max = 4; rules = ({ name = 'all'; scale = 'max'; });") &&
        lose(&scene, 1));
    CHECK_STR(add_nodes(&scene, 2, MINUTE), "comeback 3>4");
}

TEST(comeback, waits_out_a_hold_and_a_pause)
{
    static const char *const annotations[][2] = {{"gputide/hold-max", "3"},
                                                 {"gputide/pause", "true"}};
    for (size_t i = 0; i < COUNT_OF(annotations); i++) {
        LOSS_SCENE scene;
        REQUIRE(loss_scene_migrating(&scene, 0, "") && lose(&scene, 1));
        sim_annotate(scene.rig.sim, scene.job, annotations[i][0], annotations[i][1]);
        CHECK_STR(add_nodes(&scene, 2, HOUR), "");
        sim_annotate(scene.rig.sim, scene.job, annotations[i][0], NULL);
        CHECK_STR(rig_play(&scene.rig, MINUTE), "comeback 3>4");
    }
}

TEST(comeback, keeps_to_a_budget)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_migrating(&scene, 0, "growth = 'fit';") && lose(&scene, 2));
    REQUIRE(host_reload(&scene.rig.host,
                        MIGRATING "policies = ({ name = 'ml'; selector = 'team=ml'; "
                                  "budget = { gpus = 3; }; });"));
    const struct sharing *sharing = scene.rig.host.agent->modules[MODULE_SHARING];
    uint64_t before = sharing->rounds;
    CHECK_STR(add_nodes(&scene, 2, HOUR), "comeback 2>3");
    /* What it is granted must not change what it asks for, or the rounds would never end. */
    CHECK(sharing->rounds - before < 100);
    CHECK_STR(loss_scene_reason(&scene), "budget");
}

TEST(comeback, must_pay_for_its_restart_or_comes_with_the_next_migration)
{
    LOSS_SCENE scene;
    REQUIRE(
        loss_scene_open(&scene, SIM_JOB, 4, MIGRATING "preemption = { rate_after = '1m'; };", ""));
    scene.rig.sim->pod_start = 10 * MINUTE;
    loss_scene_reclaim(&scene, 0);
    rig_play(&scene.rig, 13 * MINUTE);
    AUTO_JSON *explained = rig_explain(&scene.rig, "bert");
    CHECK_INT(json_int_at(explained, "migration.comeback", 0), 4);
    double cost = rig_job(&scene.rig, "bert")->facts[FACT_JOB_RESTART_COST];
    CHECK(cost >= 619 && cost <= 622);
    CHECK_STR(add_nodes(&scene, 2, MINUTE), "");
    CHECK_STR(loss_scene_reason(&scene), "restart-cost");
    loss_scene_reclaim(&scene, 1);
    CHECK_STR(rig_play(&scene.rig, MINUTE), "migrate 3>4");
}
