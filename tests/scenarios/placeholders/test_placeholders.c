#include "agent/placeholders/state.h"
#include "agent/preemption/preemption.h"
#include "agent/sharing/budgets_state.h"
#include "tests/scenarios/placeholders/scene.h"
#include "tests/unit/test.h"

#define OPEN(top, policy)                                                                          \
    LOSS_SCENE scene;                                                                              \
    REQUIRE(placeholder_scene_open(&scene, top, policy));                                          \
    struct rig *rig = &scene.rig;                                                                  \
    struct sim *sim = rig->sim

static const char *reason(const struct rig *rig)
{
    return reason_name(rig_job(rig, "bert")->decision.reason);
}

TEST(placeholders, a_job_trains_until_its_node_is_there_and_restarts_once)
{
    OPEN(PLACEHOLDERS, MIGRATES);
    loss_scene_reclaim(&scene, 1);
    CHECK_STR(rig_play(rig, 55 * SECOND), "");
    CHECK_INT(sim_running(sim, scene.job), 4);
    CHECK_INT(placeholder_count(&scene), 1);
    AUTO_JSON *explained = rig_explain(rig, "bert");
    AUTO_FREE char *text = json_to_text(explained);
    CHECK_HAS(text, "0 of 1 placeholder is placed");
    CHECK_STR(rig_play(rig, 10 * SECOND), "");
    CHECK_INT(sim_running(sim, scene.job), 0);
    CHECK_STR(rig_play(rig, 20 * MINUTE), "migrate 4>4");
    CHECK_INT(sim_running(sim, scene.job), 4);
    CHECK_INT(sim->autoscaler.bought, 1);
    CHECK_INT(placeholder_count(&scene), 0);
    CHECK_INT((int)json_array_size(sim->owners), 0);
}

TEST(placeholders, a_node_that_comes_late_is_bought_only_once)
{
    OPEN(PLACEHOLDERS, MIGRATES);
    sim->autoscaler.boot = 150 * SECOND;
    loss_scene_reclaim(&scene, 1);
    CHECK_STR(rig_play(rig, 20 * MINUTE), "migrate 4>3, comeback 3>4");
    CHECK_INT(sim_running(sim, scene.job), 4);
    CHECK_INT(sim->autoscaler.bought, 1);
}

static void check_comeback(const char *policy)
{
    OPEN(PLACEHOLDERS, policy);
    sim->autoscaler.spot_stock = 0;
    loss_scene_reclaim(&scene, 1);
    CHECK_STR(rig_play(rig, 20 * MINUTE), "migrate 4>3");
    CHECK_INT(placeholder_count(&scene), 1);
    sim->autoscaler.spot_stock = 5;
    CHECK_STR(rig_play(rig, 20 * MINUTE), "comeback 3>4");
    CHECK_INT(sim_running(sim, scene.job), 4);
    CHECK_INT(sim->autoscaler.bought, 1);
    CHECK_INT(placeholder_count(&scene), 0);
}

TEST(placeholders, a_job_comes_back_once_the_pool_has_a_node_again)
{
    check_comeback(MIGRATES);
    check_comeback(MIGRATES "budget = { gpus = 8; };");
}

TEST(placeholders, a_comeback_buys_nothing_beyond_the_budget)
{
    OPEN(PLACEHOLDERS, MIGRATES "budget = { gpus = 8; };");
    sim->autoscaler.spot_stock = 0;
    loss_scene_reclaim(&scene, 1);
    CHECK_STR(rig_play(rig, 20 * MINUTE), "migrate 4>3");
    strstr(scene.config, "gpus = 8")[strlen("gpus = ")] = '3';
    REQUIRE(host_reload(&rig->host, scene.config));
    rig_play(rig, SECOND);
    sim->autoscaler.spot_stock = 5;
    CHECK_STR(rig_play(rig, HOUR), "");
    CHECK_INT(sim->autoscaler.bought, 0);
}

TEST(placeholders, a_withdrawn_notice_takes_its_placeholder_with_it)
{
    OPEN(PLACEHOLDERS, MIGRATES);
    struct sim_node *node = loss_scene_node(&scene, 1);
    loss_scene_reclaim(&scene, 1);
    rig_play(rig, 10 * SECOND);
    CHECK_INT(placeholder_count(&scene), 1);
    node->gone_at = 0;
    sim_cancel_drain(sim, node);
    CHECK_STR(rig_play(rig, 5 * SECOND), "");
    CHECK_INT(placeholder_count(&scene), 0);
}

TEST(placeholders, room_on_a_doomed_node_without_a_taint_does_not_count)
{
    OPEN(PLACEHOLDERS, MIGRATES);
    struct sim_node *spare = sim_add_node(sim, rig->zone, true);
    rig_play(rig, SECOND);
    loss_scene_notify(&rig->host, spare, "removal");
    loss_scene_reclaim(&scene, 1);
    CHECK_STR(rig_play(rig, 50 * SECOND), "");
    CHECK_INT(sim_running(sim, scene.job), 4);
    CHECK_STR(rig_play(rig, 20 * MINUTE), "migrate 4>4");
    CHECK_INT(sim->autoscaler.bought, 1);
    CHECK_INT(placeholder_count(&scene), 0);
}

static void check_growth(const char *policy, int spare)
{
    OPEN(PLACEHOLDERS, policy);
    /* The autoscaler becomes known by what it answers. */
    sim_server_put(&sim->server, "events",
                   json_pack("{s{ss ss} s{ss} ss}", "metadata", "name", "e", "namespace", "gputide",
                             "involvedObject", "kind", "Pod", "reason", "TriggeredScaleUp"));
    rig_add_nodes(rig, spare, true);
    REQUIRE(placeholder_await(&scene));
    CHECK_STR(rig_play(rig, 50 * SECOND), "");
    CHECK_STR(reason(rig), "awaiting-nodes");
    CHECK_INT(placeholder_count(&scene), 3);
    CHECK_STR(rig_play(rig, 15 * SECOND), "more 4>7");
    CHECK_STR(rig_play(rig, HOUR), "");
    CHECK_INT(sim_running(sim, scene.job), 7);
    CHECK_INT(sim->autoscaler.bought, 3 - spare);
    CHECK_INT(placeholder_count(&scene), 0);
}

TEST(placeholders, growth_waits_for_all_its_nodes)
{
    check_growth(GROWS_TO(7), 0);
    check_growth(GROWS_TO(7), 1);
    check_growth(GROWS_TO(7) "budget = { gpus = 7; };", 0);
}

TEST(placeholders, growth_waits_for_nothing_with_room_or_without_an_autoscaler)
{
    for (int spare = 1; spare <= 3; spare += 2) {
        OPEN(PLACEHOLDERS, GROWS_TO(7));
        sim->autoscaler.boot = 0;
        rig_add_nodes(rig, spare, true);
        CHECK_STR(rig_play(rig, 6 * MINUTE), "more 4>7");
        CHECK_INT((int)json_array_size(sim->owners), 0);
    }
}

TEST(placeholders, growth_takes_what_the_autoscaler_can_give)
{
    OPEN(PLACEHOLDERS, GROWS_TO(7));
    sim->autoscaler.spot_stock = 2;
    REQUIRE(placeholder_await(&scene));
    CHECK_STR(rig_play(rig, 2 * MINUTE), "more 4>6");
    CHECK_INT(sim_running(sim, scene.job), 6);
}

TEST(placeholders, growth_in_a_sold_out_pool_gets_its_nodes_as_soon_as_they_are_back)
{
    OPEN(PLACEHOLDERS, GROWS_TO(7));
    sim->autoscaler.spot_stock = 0;
    REQUIRE(placeholder_await(&scene));
    CHECK_STR(rig_play(rig, 29 * MINUTE + 30 * SECOND), "");
    CHECK_STR(reason(rig), "awaiting-nodes");
    sim->autoscaler.spot_stock = 3;
    CHECK_STR(rig_play(rig, 70 * SECOND), "more 4>7");
}

TEST(placeholders, growth_that_gets_no_node_frees_its_budget_and_never_touches_the_job)
{
    OPEN(PLACEHOLDERS, GROWS_TO(7) "budget = { gpus = 7; };");
    sim->autoscaler.spot_stock = 0;
    REQUIRE(placeholder_await(&scene));
    CHECK_STR(rig_play(rig, 14 * MINUTE), "");
    CHECK_INT(placeholder_count(&scene), 3);
    CHECK_STR(rig_play(rig, 2 * MINUTE), "");
    CHECK_STR(reason(rig), "backoff");
    CHECK_INT(placeholder_count(&scene), 0);
    sim->autoscaler.spot_stock = 3;
    CHECK_STR(rig_play(rig, HOUR), "more 4>7");
}

TEST(placeholders, they_are_bounded_and_count_against_the_budget)
{
    OPEN("placeholders = { namespace = 'gputide'; max = 2; };",
         GROWS_TO(9) "budget = { gpus = 20; };");
    REQUIRE(placeholder_await(&scene));
    rig_play(rig, 30 * SECOND);
    CHECK_INT(placeholder_count(&scene), 2);
    CHECK_INT(budgets_of(rig->host.agent)->accounts.items[0].use.gpus, 6 * WHOLE_GPU);
    CHECK_STR(rig_play(rig, 10 * MINUTE), "more 4>9");
    CHECK_INT(sim->autoscaler.bought, 5);
}

TEST(placeholders, a_notice_comes_before_growth_at_the_bound)
{
    OPEN("placeholders = { namespace = 'gputide'; max = 1; };", MIGRATES GROWS_TO(5));
    sim->autoscaler.spot_stock = 0;
    struct sim_node *node = sim_add_node(sim, rig->zone, true);
    sim_annotate(sim, sim_add_job(sim, "gpt", "team=ml", 1), "gputide/max", "1");
    REQUIRE(placeholder_await(&scene));
    sim_reclaim(sim, node, 2 * MINUTE);
    rig_play(rig, SECOND);
    CHECK_INT(placeholder_count(&scene), 1);
    CHECK_HAS(json_text_at(placeholder_object(&scene), "metadata.name"), "gpt-");
}

TEST(placeholders, a_pod_that_waits_does_not_take_the_node_in_the_handover)
{
    const char *const policies[] = {MIGRATES GROWS_TO(5), MIGRATES,
                                    MIGRATES "resize_by = 'in-place';"};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        OPEN(PLACEHOLDERS, policies[i]);
        sim->autoscaler.spot_stock = 1;
        if (i)
            loss_scene_reclaim(&scene, 1);
        REQUIRE(placeholder_await(&scene));
        struct sim_job *rival = sim_add_job(sim, "rival", "team=none", 1);
        rig_play(rig, 5 * MINUTE);
        CHECK_INT(sim_running(sim, scene.job), i ? 4 : 5);
        CHECK_INT(sim_running(sim, rival), 0);
    }
}

TEST(placeholders, nobody_yields_to_one)
{
    OPEN(PLACEHOLDERS, GROWS_TO(5) "yield_after = '10s';");
    sim->autoscaler.spot_stock = 0;
    REQUIRE(placeholder_await(&scene));
    CHECK_STR(rig_play(rig, 10 * MINUTE), "");
}

TEST(placeholders, they_expire_after_a_crash_unless_an_agent_adopts_them)
{
    OPEN(PLACEHOLDERS, GROWS_TO(6));
    sim->autoscaler.spot_stock = 0;
    REQUIRE(placeholder_await(&scene));
    AUTO_JSON *first = json_deep_copy(json_at(placeholder_object(&scene), "metadata.uid"));
    host_kill(&rig->host);
    rig_play(rig, MINUTE);
    REQUIRE(host_start(&rig->host, scene.config));
    rig_play(rig, 10 * MINUTE);
    CHECK_INT(placeholder_count(&scene), 2);
    CHECK(json_equal(json_at(placeholder_object(&scene), "metadata.uid"), first));
    host_kill(&rig->host);
    rig_play(rig, 3 * MINUTE);
    CHECK_INT(placeholder_count(&scene), 0);
}

TEST(placeholders, a_standby_adopts_them)
{
    OPEN(PLACEHOLDERS "lease = {};", MIGRATES);
    loss_scene_reclaim(&scene, 1);
    rig_play(rig, 5 * SECOND);
    host_kill(&rig->host);
    CHECK_STR(rig_play(rig, 20 * MINUTE), "migrate 4>4");
    CHECK_INT(sim->autoscaler.bought, 1);
    CHECK_INT(placeholder_count(&scene), 0);
}

TEST(placeholders, they_go_with_their_job_or_their_key)
{
    for (int deletes = 0; deletes < 2; deletes++) {
        OPEN(PLACEHOLDERS, GROWS_TO(6));
        REQUIRE(placeholder_await(&scene));
        if (deletes)
            sim_delete_job(sim, scene.job);
        else
            CHECK(host_reload(&rig->host, "mode = 'enforce'; policies = ({ name = 'ml'; selector "
                                          "= 'team=ml'; });"));
        rig_play(rig, SECOND);
        CHECK_INT(placeholder_count(&scene), 0);
    }
}

TEST(placeholders, a_dry_run_creates_none)
{
    OPEN("mode = 'dry-run';" PLACEHOLDERS, MIGRATES GROWS_TO(6) "protect_workers = true;");
    CHECK_HAS(rig_play(rig, 6 * MINUTE), "more 4>6");
    loss_scene_reclaim(&scene, 1);
    rig_play(rig, 10 * MINUTE);
    CHECK_INT(sim->server.writes, 0);
}

TEST(placeholders, a_refusal_is_said_once_and_holds_nothing_up)
{
    const char *const refused[] = {"pods", "jobs"};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        OPEN(PLACEHOLDERS, GROWS_TO(6));
        rig->host.refusals[0] =
            (struct refusal){KUBE_CREATE, refused[i], ERROR_DENIED, .times = ALWAYS};
        CHECK_STR(rig_play(rig, 6 * MINUTE), "more 4>6");
        sim_resize(sim, scene.job, 4);
        sim_delete_job(sim, scene.job);
        scene.job = sim_add_job(sim, "gpt", "team=ml", 4);
        sim_reclaim(sim, sim->nodes, 0);
        CHECK_STR(rig_play(rig, HOUR), "more 4>6");
        CHECK_INT(host_count(&rig->host, "placeholder-refused"), 1);
    }
}

TEST(placeholders, one_has_the_workers_shape_and_avoids_flagged_pools)
{
    OPEN(PLACEHOLDERS, GROWS_TO(5));
    struct sim_zone *other = sim_add_zone(sim, "us-west-2b", SIM_ON_DEMAND / 2);
    sim_add_node(sim, other, true);
    sim_add_job(sim, "other", "team=none", 1);
    loss_scene_notify(&rig->host, loss_scene_node(&scene, 0), "risk");
    REQUIRE(placeholder_await(&scene));
    AUTO_FREE char *spec = json_to_text(json_at(placeholder_object(&scene), "spec"));
    CHECK_HAS(spec, "\"nvidia.com/gpu\":\"1\"");
    CHECK_STR(rig_play(rig, 5 * MINUTE), "more 4>5");
    CHECK(loss_scene_node(&scene, 4)->zone == other);
}

static json_t *manifest_for(const struct rig *rig, const json_t *selector,
                            const struct pool *avoided)
{
    struct job *job = rig_job(rig, "bert");
    struct evaluation evaluation;
    job_observe(job, &evaluation, false);
    evaluation.room_selector = selector;
    evaluation.room_avoids = avoided;
    return manifest_pod(placeholder_settings_of(job->agent->config), job, 0, &evaluation);
}

static bool admits(const json_t *manifest, const struct rig *rig, const struct sim_node *node)
{
    const struct pod_shape *shape = pod_shape_from_pod(manifest, NULL);
    bool fits =
        !placement_obstacle(shape, &cluster_node(rig->host.agent->cluster, node->name)->shape);
    pod_shape_release(shape);
    return fits;
}

TEST(placeholders, a_request_can_narrow_where_they_land)
{
    OPEN(PLACEHOLDERS, "");
    const struct sim_node *on_demand = sim_add_node(sim, rig->zone, false);
    const struct sim_node *elsewhere =
        sim_add_node(sim, sim_add_zone(sim, "us-west-2b", SIM_ON_DEMAND / 2), true);
    rig_play(rig, SECOND);
    AUTO_JSON *selector = json_pack("{ss}", "eks.amazonaws.com/capacityType", "ON_DEMAND");
    AUTO_JSON *selecting = manifest_for(rig, selector, NULL);
    CHECK(admits(selecting, rig, on_demand) && !admits(selecting, rig, sim->nodes));
    AUTO_JSON *avoiding =
        manifest_for(rig, NULL, &cluster_node(rig->host.agent->cluster, "node-1")->shape.pool);
    CHECK(admits(avoiding, rig, elsewhere) && !admits(avoiding, rig, sim->nodes));
    CHECK(!json_equal(json_at(selecting, "metadata"), json_at(avoiding, "metadata")));
}

TEST(placeholders, workers_with_claims_get_them_only_in_their_own_namespace)
{
    for (int is_own = 0; is_own < 2; is_own++) {
        RIG rig;
        rig_open(&rig, 0);
        sim_use_dra(rig.sim);
        rig_add_nodes(&rig, 1, true);
        sim_create_job(rig.sim, &(struct sim_job_spec){
                                    .name = "bert", .label = "team=ml", .size = 1, .claims = true});
        AUTO_FREE char *config =
            xasprintf("mode = 'enforce'; placeholders = { namespace = '%s'; }; "
                      "policies = ({ name = 'ml'; selector = 'team=ml'; " GROWS_TO(2) " });",
                      is_own ? SIM_NAMESPACE : "gputide");
        REQUIRE(host_start(&rig.host, config));
        CHECK_STR(rig_play(&rig, 12 * MINUTE), is_own ? "" : "more 1>2");
        AUTO_JSON *manifest = manifest_for(&rig, NULL, NULL);
        CHECK_INT((int)json_array_size(json_at(manifest, "spec.resourceClaims")), 1);
        CHECK_INT(placeholders_figures(rig.host.agent).waiting, is_own);
    }
}

#define PROTECTS MIGRATES "protect_workers = true;"

static const char *protection(const struct loss_scene *scene, int index)
{
    const struct sim *sim = scene->rig.sim;
    const json_t *pod = sim_server_get(&sim->server, "pods", SIM_NAMESPACE,
                                       sim_worker(sim, scene->job, index)->name);
    return json_string_value(
        json_object_get(json_at(pod, "metadata.annotations"), "karpenter.sh/do-not-disrupt"));
}

TEST(protection, a_drain_waits_for_the_migration)
{
    for (int reclaims = 0; reclaims < 2; reclaims++) {
        OPEN(PLACEHOLDERS, PROTECTS);
        rig_play(rig, 2 * HOUR);
        sim_drain(sim, loss_scene_node(&scene, 1), SECOND);
        if (reclaims)
            loss_scene_reclaim(&scene, 1);
        CHECK_STR(rig_play(rig, 55 * SECOND), "");
        CHECK_INT(sim_running(sim, scene.job), 4);
        CHECK_STR(rig_play(rig, 20 * MINUTE), "migrate 4>4");
        CHECK_INT(sim->autoscaler.bought, 1);
        CHECK_HAS(protection(&scene, 1), OWN_PROTECTION_SUFFIX);
    }
}

TEST(protection, a_drain_ends_without_a_node_and_without_an_agent)
{
    for (int kills = 0; kills < 2; kills++) {
        OPEN(PLACEHOLDERS, PROTECTS);
        sim->autoscaler.spot_stock = 0;
        if (kills)
            host_kill(&rig->host);
        sim_drain(sim, loss_scene_node(&scene, 1), SECOND);
        rig_play(rig, kills ? 13 * MINUTE : 5 * MINUTE);
        CHECK(!sim_server_get(&sim->server, "nodes", NULL, "node-2"));
    }
}

TEST(protection, it_is_lifted_from_a_job_that_is_not_moved_and_an_owners_is_kept)
{
    OPEN(PLACEHOLDERS, PROTECTS);
    sim_protect(sim, sim_worker(sim, scene.job, 0), true);
    sim_annotate(sim, scene.job, "gputide/pause", "true");
    rig_play(rig, SECOND);
    CHECK(!protection(&scene, 1));
    sim_annotate(sim, scene.job, "gputide/pause", NULL);
    rig_play(rig, SECOND);
    CHECK(protection(&scene, 1) != NULL);
    sim_server_merge(&sim->server, "jobs", SIM_NAMESPACE, "bert",
                     json_pack("{s{s{ss}}}", "metadata", "labels", "team", "other"));
    rig_play(rig, SECOND);
    CHECK(!protection(&scene, 1));
    CHECK_STR(protection(&scene, 0), "true");
}

TEST(protection, the_key_needs_placeholders_and_migration)
{
    RIG rig;
    CHECK(!rig_start(&rig, 1, "policies = ({ name = 'a'; selector = 'a'; " PROTECTS " });"));
    CHECK_HAS(rig.host.error.text, "add placeholders");
    CHECK(!host_start(&rig.host, PLACEHOLDERS
                      "policies = ({ name = 'a'; selector = 'a'; protect_workers = true; });"));
    CHECK_HAS(rig.host.error.text, "set on_preemption");
}
