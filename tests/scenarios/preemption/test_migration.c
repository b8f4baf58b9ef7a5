/* One planned restart for a loss: when it comes, at what size, and what is told of it. */
#include "tests/scenarios/preemption/scene.h"
#include "tests/unit/test.h"

#define PLANNED "event warning migrate: not moved yet: "

TEST(migration, any_worker_moves_into_room_that_is_there)
{
    for (int index = 0; index < 4; index++) {
        LOSS_SCENE scene;
        REQUIRE(loss_scene_open(&scene, SIM_PYTORCH_JOB, 4, MIGRATING, ""));
        rig_add_nodes(&scene.rig, 1, true);
        const struct sim_node *doomed = loss_scene_node(&scene, index);
        loss_scene_reclaim(&scene, index);
        CHECK_STR(loss_scene_play(&scene, SECOND),
                  PLANNED "there is room, and it moves once no more notices come\n");
        CHECK_STR(loss_scene_play(&scene, 100 * SECOND),
                  "event warning migrate: restarting the job on other nodes, with 4 workers: there "
                  "is room elsewhere\n");
        CHECK(!doomed->pod);
        CHECK_INT(loss_scene_running(&scene), 4);
        CHECK_STR(loss_scene_play(&scene, HOUR), "");
        CHECK_INT(loss_scene_restarts(&scene.rig.host), 0);
    }
}

TEST(migration, it_trains_on_until_a_node_comes)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_migrating(&scene, 0, ""));
    loss_scene_reclaim(&scene, 1);
    CHECK_STR(loss_scene_play(&scene, MINUTE), PLANNED
              "it trains on until there is room for 1 more, or until 40s before the deadline\n");
    CHECK_INT(loss_scene_running(&scene), 4);
    CHECK_STR(loss_scene_reason(&scene), "awaiting-room");
    rig_add_nodes(&scene.rig, 1, true);
    rig_play(&scene.rig, SECOND);
    CHECK_INT(loss_scene_running(&scene), 0);
    CHECK_STR(rig_play(&scene.rig, HOUR), "migrate 4>4");
    CHECK_INT(loss_scene_running(&scene), 4);
}

TEST(migration, without_room_it_goes_on_smaller_at_the_last_moment_and_comes_back)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_migrating(&scene, 0, "save_time = '20s';"));
    loss_scene_reclaim(&scene, 1);
    loss_scene_play(&scene, 89 * SECOND);
    CHECK_INT(loss_scene_running(&scene), 4);
    CHECK_HAS(loss_scene_play(&scene, 2 * SECOND), "with 3 workers instead of 4");
    CHECK_INT(loss_scene_running(&scene), 0);
    CHECK_STR(rig_play(&scene.rig, 2 * MINUTE), "migrate 4>3");
    CHECK_INT(loss_scene_running(&scene), 3);
    CHECK_STR(loss_scene_reason(&scene), "no-room");
    rig_add_nodes(&scene.rig, 3, true);
    CHECK_STR(rig_play(&scene.rig, 30 * SECOND), "comeback 3>4");
    CHECK_STR(rig_play(&scene.rig, HOUR), "");
    CHECK_INT(loss_scene_running(&scene), 4);
    CHECK_STR(loss_scene_reason(&scene), "no-rule");
}

TEST(migration, losses_that_overlap_share_one_restart)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_migrating(&scene, 1, ""));
    loss_scene_reclaim(&scene, 0);
    rig_play(&scene.rig, 3 * SECOND);
    loss_scene_reclaim(&scene, 2);
    /* The one spare node would do for either, but not for both. */
    CHECK_STR(rig_play(&scene.rig, MINUTE), "");
    CHECK_INT(loss_scene_running(&scene), 4);
    rig_add_nodes(&scene.rig, 1, true);
    CHECK_STR(rig_play(&scene.rig, HOUR), "migrate 4>4");
    CHECK_INT(loss_scene_running(&scene), 4);
}

TEST(migration, a_node_that_is_doomed_while_the_job_is_stopped_gets_no_worker)
{
    for (int crashes = 0; crashes < 2; crashes++) {
        LOSS_SCENE scene;
        REQUIRE(loss_scene_migrating(&scene, 2, ""));
        const struct sim_node *second = loss_scene_node(&scene, 2);
        loss_scene_reclaim(&scene, 0);
        rig_play(&scene.rig, 15 * SECOND);
        REQUIRE(scene.job->suspended);
        /* Nothing taints this one. */
        loss_scene_notify(&scene.rig.host, second, "removal");
        rig_play(&scene.rig, 2 * SECOND);
        if (crashes) {
            host_kill(&scene.rig.host);
            REQUIRE(host_start(&scene.rig.host, scene.config));
        }
        CHECK_STR(rig_play(&scene.rig, 20 * SECOND), "migrate 4>4");
        CHECK(!second->pod);
        CHECK_STR(rig_play(&scene.rig, 3 * MINUTE), "");
        CHECK_INT(loss_scene_running(&scene), 4);
    }
}

TEST(migration, a_service_that_is_stopping_stops_no_job_that_it_could_not_start)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_migrating(&scene, 1, ""));
    loss_scene_reclaim(&scene, 1);
    rig_play(&scene.rig, 2 * SECOND);
    agent_hurry_moves(scene.rig.host.agent);
    sim_drain(scene.rig.sim, loss_scene_node(&scene, 1), 0);
    rig_play(&scene.rig, 2 * SECOND);
    CHECK(!scene.job->suspended);
    REQUIRE(host_start(&scene.rig.host, scene.config));
    CHECK_STR(rig_play(&scene.rig, 2 * MINUTE), "migrate 4>4");
}

TEST(migration, two_jobs_do_not_count_on_the_same_node)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_migrating(&scene, 3, ""));
    struct sim_job *other = sim_add_job(scene.rig.sim, "vit", "team=ml", 2);
    rig_play(&scene.rig, 5 * MINUTE);
    loss_scene_reclaim(&scene, 1);
    sim_reclaim(scene.rig.sim, sim_worker(scene.rig.sim, other, 0)->node, 2 * MINUTE);
    rig_play(&scene.rig, 4 * MINUTE);
    CHECK_INT(scene.job->size + other->size, 5);
    CHECK_INT(loss_scene_running(&scene) + sim_running(scene.rig.sim, other), 5);
}

static void set_taint(struct loss_scene *scene, const struct sim_node *node, const char *key)
{
    json_t *taints =
        key ? json_pack("[{ss ss}]", "key", key, "effect", "NoSchedule") : json_array();
    sim_server_merge(&scene->rig.sim->server, "nodes", NULL, node->name,
                     json_pack("{s{so}}", "spec", "taints", taints));
}

TEST(migration, a_notice_that_is_withdrawn_in_time_costs_nothing)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_migrating(&scene, 0, ""));
    const struct sim_pod *worker = sim_worker(scene.rig.sim, scene.job, 1);
    set_taint(&scene, worker->node, "aws-node-termination-handler/spot-itn");
    CHECK_HAS(loss_scene_play(&scene, MINUTE), PLANNED);
    set_taint(&scene, worker->node, NULL);
    CHECK_STR(loss_scene_play(&scene, HOUR), "event info migrate: the migration is called off\n");
    CHECK(sim_worker(scene.rig.sim, scene.job, 1) == worker);
    CHECK_INT(loss_scene_restarts(&scene.rig.host), 0);
    CHECK_STR(loss_scene_reason(&scene), "no-rule");
}

TEST(migration, a_drain_that_gets_there_first_stops_all_workers_at_once)
{
    for (int spare = 0; spare < 2; spare++) {
        LOSS_SCENE scene;
        REQUIRE(loss_scene_migrating(&scene, spare, ""));
        loss_scene_reclaim(&scene, 1);
        sim_drain(scene.rig.sim, loss_scene_node(&scene, 1), 0);
        CHECK_HAS(loss_scene_play(&scene, SECOND / 2), "migrate: restarting the job");
        CHECK_INT(loss_scene_running(&scene), 0);
        CHECK_STR(rig_play(&scene.rig, HOUR), spare ? "migrate 4>4" : "migrate 4>3");
        CHECK_INT(loss_scene_running(&scene), 3 + spare);
    }
}

TEST(migration, a_plain_drain_costs_one_restart_and_no_worker)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_migrating(&scene, 0, ""));
    sim_drain(scene.rig.sim, loss_scene_node(&scene, 1), MINUTE);
    CHECK_HAS(loss_scene_play(&scene, 59 * SECOND), "all are restarted once it evicts one");
    CHECK_INT(loss_scene_running(&scene), 4);
    CHECK_HAS(loss_scene_play(&scene, 2 * SECOND), "a drain has stopped a worker");
    CHECK_STR(rig_play(&scene.rig, MINUTE), "migrate 4>4");
    rig_add_nodes(&scene.rig, 1, true);
    CHECK_STR(rig_play(&scene.rig, HOUR), "");
    CHECK_INT(loss_scene_running(&scene), 4);
    CHECK_INT(loss_scene_restarts(&scene.rig.host), 0);
}

TEST(migration, a_machine_that_is_gone_is_answered_at_once)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_migrating(&scene, 1, ""));
    struct sim_node *node = loss_scene_node(&scene, 2);
    set_taint(&scene, node, "node.kubernetes.io/out-of-service");
    CHECK_HAS(loss_scene_play(&scene, SECOND / 2), "restarting the job on other nodes, with 4");
    sim_reclaim(scene.rig.sim, node, 0);
    CHECK_STR(rig_play(&scene.rig, HOUR), "migrate 4>4");
    CHECK_INT(loss_scene_running(&scene), 4);
}

TEST(migration, a_worker_that_vanishes_is_done_without_until_there_is_room)
{
    static const struct {
        const char *policy, *resizes, *way_back;
        int index;
    } cases[] = {
        {"", "", "", 1},
        {"", "pending-timeout 4>3", "comeback 3>4", 3},
        {"sizes = [2, 4];", "pending-timeout 4>2", "comeback 2>4", 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        LOSS_SCENE scene;
        REQUIRE(loss_scene_migrating(&scene, 0, cases[i].policy));
        sim_reclaim(scene.rig.sim, loss_scene_node(&scene, cases[i].index), 0);
        CHECK_STR(rig_play(&scene.rig, 17 * MINUTE), cases[i].resizes);
        rig_add_nodes(&scene.rig, 1, true);
        CHECK_STR(rig_play(&scene.rig, 2 * MINUTE), cases[i].way_back);
        CHECK_INT(loss_scene_running(&scene), 4);
    }
}

TEST(migration, a_checkpoint_is_left_to_finish_while_there_is_time)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_migrating(&scene, 1, ""));
    sim_annotate(scene.rig.sim, scene.job, "gputide/checkpointing", "true");
    loss_scene_reclaim(&scene, 1);
    CHECK_HAS(loss_scene_play(&scene, 79 * SECOND), "until its checkpoint is written");
    CHECK_INT(loss_scene_running(&scene), 4);
    CHECK_HAS(loss_scene_play(&scene, 2 * SECOND), "no more time to wait");
}

TEST(migration, a_worker_on_a_cordoned_node_needs_a_place_too)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_migrating(&scene, 1, ""));
    sim_drain(scene.rig.sim, loss_scene_node(&scene, 0), HOUR);
    loss_scene_reclaim(&scene, 1);
    CHECK_HAS(loss_scene_play(&scene, MINUTE), "until there is room for 1 more");
    CHECK_STR(rig_play(&scene.rig, 10 * MINUTE), "migrate 4>3");
    CHECK_INT(loss_scene_running(&scene), 3);
}

TEST(migration, it_starts_at_the_largest_allowed_size_or_waits_whole)
{
    static const struct {
        const char *policy, *resizes;
    } cases[] = {{"sizes = [1, 2, 4];", "migrate 4>2"}, {"sizes = [4, 8];", "migrate 4>4"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        LOSS_SCENE scene;
        REQUIRE(loss_scene_migrating(&scene, 0, cases[i].policy));
        loss_scene_reclaim(&scene, 0);
        CHECK_STR(rig_play(&scene.rig, HOUR), cases[i].resizes);
        rig_add_nodes(&scene.rig, 1, true);
        rig_play(&scene.rig, 3 * MINUTE);
        CHECK_INT(loss_scene_running(&scene), 4);
    }
}

TEST(migration, a_job_of_fixed_size_waits_whole)
{
    LOSS_SCENE scene;
    REQUIRE(
        loss_scene_migrating(&scene, 0, "rules = ({ name = 'all'; scale = 'max'; }); max = 4;"));
    sim_annotate(scene.rig.sim, scene.job, "gputide/elastic", NULL);
    sim_annotate(scene.rig.sim, scene.job, "gputide/restartable", "true");
    rig_play(&scene.rig, SECOND);
    REQUIRE(host_reload(&scene.rig.host,
                        MIGRATING "policies = ({ name = 'ml'; selector = 'team=ml'; max = 2; });"));
    CHECK_STR(rig_play(&scene.rig, HOUR), "");
    CHECK_STR(loss_scene_reason(&scene), "fixed-size");
    loss_scene_reclaim(&scene, 2);
    CHECK_STR(rig_play(&scene.rig, 2 * HOUR), "migrate 4>4");
    CHECK(!scene.job->suspended);
    CHECK_INT(loss_scene_running(&scene), 3);
    rig_add_nodes(&scene.rig, 1, true);
    CHECK_STR(rig_play(&scene.rig, MINUTE), "");
    CHECK_INT(loss_scene_running(&scene), 4);
}

TEST(migration, the_lighter_way_stops_only_the_doomed_worker_and_says_why)
{
    static const struct {
        int spare, index;
        const char *action;
    } cases[] = {
        {1, 1, "reclaim-replace: evicting the doomed workers"},
        {0, 1, "reclaim-replace: evicting the doomed workers"},
        {0, 3, "reclaim: shrinking from 4 to 3"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        LOSS_SCENE scene;
        REQUIRE(loss_scene_migrating(&scene, cases[i].spare, "resize_by = 'in-place';"));
        const struct sim_pod *sound = sim_worker(scene.rig.sim, scene.job, 0);
        const struct sim_node *doomed = loss_scene_node(&scene, cases[i].index);
        loss_scene_reclaim(&scene, cases[i].index);
        CHECK_HAS(loss_scene_play(&scene, SECOND), "as the job is to be resized in place");
        AUTO_JSON *explained = rig_explain(&scene.rig, "bert");
        CHECK_STR(json_text_at(explained, "migration.way"), "lighter");
        const char *heard = loss_scene_play(&scene, 110 * SECOND);
        CHECK_HAS(heard, cases[i].action);
        CHECK_HAS(heard, "as the job is to be resized in place");
        CHECK(!doomed->pod);
        rig_play(&scene.rig, HOUR);
        rig_add_nodes(&scene.rig, 1, true);
        rig_play(&scene.rig, 2 * MINUTE);
        CHECK_INT(loss_scene_running(&scene), 4);
        CHECK(sim_worker(scene.rig.sim, scene.job, 0) == sound);
        CHECK_INT(loss_scene_restarts(&scene.rig.host), 1);
    }
}

TEST(migration, a_node_that_nothing_closes_causes_no_run_of_restarts)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_migrating(&scene, 1, ""));
    scene.rig.host.refusals[0] =
        (struct refusal){KUBE_CREATE, "pods", ERROR_DENIED, .times = ALWAYS};
    loss_scene_notify(&scene.rig.host, loss_scene_node(&scene, 1), "removal");
    CHECK_STR(rig_play(&scene.rig, 9 * MINUTE), "migrate 4>4");
}

TEST(migration, a_dry_run_tells_what_it_would_do)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_open(&scene, SIM_JOB, 4, "version = 2;", ""));
    loss_scene_reclaim(&scene, 1);
    CHECK_HAS(loss_scene_play(&scene, MINUTE), "dry run: not moved yet");
    CHECK_STR(
        loss_scene_play(&scene, 50 * SECOND),
        "event warning migrate: dry run: would restart the job on other nodes, with 3 workers "
        "instead of 4: there is no more time to wait; 3 is the largest allowed size that fits\n");
    CHECK_INT(loss_scene_running(&scene), 4);
}

TEST(migration, a_hint_moves_a_job_once_and_only_into_a_pool_that_is_not_flagged)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_migrating(&scene, 4, "on_risk = 'migrate';"));
    struct sim *sim = scene.rig.sim;
    const struct sim_zone *second = sim_add_zone(sim, "us-west-2b", SIM_ON_DEMAND / 2);
    const struct sim_zone *third = sim_add_zone(sim, "us-west-2c", SIM_ON_DEMAND / 2);
    loss_scene_notify(&scene.rig.host, loss_scene_node(&scene, 1), "risk");
    for (int i = 0; i < 4; i++) {
        CHECK_STR(rig_play(&scene.rig, MINUTE), "");
        sim_add_node(sim, second, true);
    }
    CHECK_STR(rig_play(&scene.rig, 2 * MINUTE), "risk-migrate 4>4");
    for (int i = 0; i < 4; i++) {
        CHECK(loss_scene_node(&scene, i)->zone == second);
        sim_add_node(sim, third, true);
    }
    rig_play(&scene.rig, 10 * MINUTE);
    loss_scene_notify(&scene.rig.host, loss_scene_node(&scene, 0), "risk");
    CHECK_STR(rig_play(&scene.rig, 18 * MINUTE), "");
    CHECK_STR(rig_play(&scene.rig, 3 * MINUTE), "risk-migrate 4>4");
}

TEST(migration, a_hint_for_the_pool_of_many_jobs_obeys_the_fleet_brake)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 6,
                      "version = 2; mode = 'enforce'; policies = ({ name = 'ml'; "
                      "selector = 'team=ml'; elastic = 'assumed'; on_risk = 'migrate'; });"));
    for (char name[] = "a"; *name < 'a' + 6; ++*name)
        sim_add_job(rig.sim, name, "team=ml", 1);
    rig_play(&rig, 10 * MINUTE);
    const struct sim_zone *other = sim_add_zone(rig.sim, "us-west-2b", SIM_ON_DEMAND / 2);
    for (int i = 0; i < 6; i++)
        sim_add_node(rig.sim, other, true);
    loss_scene_notify(&rig.host, sim_worker(rig.sim, rig.sim->jobs, 0)->node, "risk");
    rig_play(&rig, 3 * MINUTE);
    int braked = 0;
    for (struct sim_job *job = rig.sim->jobs; job; job = job->next)
        braked += rig_job(&rig, job->name)->decision.reason == REASON_FLEET_BRAKE;
    CHECK_INT(braked, 2);
    rig_play(&rig, 15 * MINUTE);
    for (struct sim_job *job = rig.sim->jobs; job; job = job->next)
        CHECK(sim_worker(rig.sim, job, 0)->node->zone == other);
}

TEST(migration, two_jobs_that_move_at_once_do_not_swap_their_doomed_nodes)
{
    for (char slower[] = "a"; *slower <= 'b'; ++*slower) {
        RIG rig;
        REQUIRE(rig_start(&rig, 2,
                          "version = 2; mode = 'enforce'; policies = ({ name = 'ml'; "
                          "selector = 'team=ml'; elastic = 'assumed'; });"));
        sim_add_job(rig.sim, "a", "team=ml", 1);
        sim_add_job(rig.sim, "b", "team=ml", 1);
        rig_play(&rig, 10 * MINUTE);
        const struct sim_zone *other = sim_add_zone(rig.sim, "us-west-2b", SIM_ON_DEMAND / 2);
        sim_add_node(rig.sim, other, true);
        sim_add_node(rig.sim, other, true);
        rig_play(&rig, MINUTE);
        ((struct sim_pod *)sim_worker(rig.sim, sim_find_job(rig.sim, slower), 0))->lingers =
            5 * SECOND;
        for (struct sim_job *job = rig.sim->jobs; job; job = job->next)
            loss_scene_notify(&rig.host, sim_worker(rig.sim, job, 0)->node, "reclaim");
        CHECK_STR(rig_play(&rig, 100 * SECOND), "migrate 1>1, migrate 1>1");
        for (struct sim_job *job = rig.sim->jobs; job; job = job->next) {
            const struct sim_pod *pod = sim_worker(rig.sim, job, 0);
            CHECK(pod && pod->node && pod->node->zone == other);
        }
    }
}

TEST(migration, a_hint_moves_a_job_of_a_version_1_file_that_asks_only_for_that)
{
    LOSS_SCENE scene;
    REQUIRE(loss_scene_open(&scene, SIM_JOB, 4, "mode = 'enforce';", "on_risk = 'migrate';"));
    const struct sim_zone *other = sim_add_zone(scene.rig.sim, "us-west-2b", SIM_ON_DEMAND / 2);
    for (int i = 0; i < 4; i++)
        sim_add_node(scene.rig.sim, other, true);
    loss_scene_notify(&scene.rig.host, loss_scene_node(&scene, 1), "risk");
    CHECK_STR(rig_play(&scene.rig, 2 * MINUTE), "risk-migrate 4>4");
    CHECK(loss_scene_node(&scene, 0)->zone == other);
}
