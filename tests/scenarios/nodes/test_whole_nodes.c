#include "tests/scenarios/nodes/scene.h"
#include "tests/scenarios/report/reading.h"
#include "tests/unit/test.h"

TEST(whole_nodes, a_shrink_that_empties_no_node_waits_for_a_pod_that_wants_the_room)
{
    RIG rig;
    nodes_scene_open(&rig, 1);
    REQUIRE(nodes_scene_start(&rig, "", IDLE_RULE("min")));
    nodes_scene_add(&rig, "idle", 3)->util = 1;
    nodes_scene_add(&rig, "busy", 1);
    CHECK_STR(rig_play(&rig, HOUR), "");
    CHECK_STR(nodes_scene_reason(&rig, "idle"), "no-node-freed");
    CHECK_INT(host_count(&rig.host, "that would empty no node, and no pod waits for the room (pod "
                                    "ml/busy-0"),
              1);

    /* A pod that could never run there is no reason. */
    sim_create_job(rig.sim, &(struct sim_job_spec){"other", "team=x", 1, .capacity = "ON_DEMAND"});
    CHECK_STR(rig_play(&rig, 5 * MINUTE), "");
    struct sim_job *waiting = sim_add_job(rig.sim, "waiting", "team=x", 1);
    CHECK_STR(rig_play(&rig, 5 * MINUTE), "idle 3>1");
    CHECK_INT(sim_running(rig.sim, waiting), 1);
}

TEST(whole_nodes, turned_off_it_lets_every_shrink_through)
{
    RIG rig;
    nodes_scene_open(&rig, 1);
    REQUIRE(nodes_scene_start(&rig, "", "whole_nodes = false;" IDLE_RULE("min")));
    nodes_scene_add(&rig, "idle", 4)->util = 1;
    CHECK_STR(rig_play(&rig, HOUR), "idle 4>1");
}

TEST(whole_nodes, a_restart_gives_up_the_node_that_can_go_whatever_its_indexes)
{
    for (int in_place = 0; in_place < 2; in_place++) {
        RIG rig;
        nodes_scene_open(&rig, 2);
        REQUIRE(nodes_scene_start(
            &rig, "", in_place ? "resize_by = 'in-place';" IDLE_RULE("3") : IDLE_RULE("3")));
        nodes_scene_add(&rig, "idle", 7)->util = 1;
        nodes_scene_add(&rig, "busy", 1);
        CHECK_STR(rig_play(&rig, HOUR), in_place ? "" : "idle 7>3");
        CHECK_STR(nodes_scene_layout(&rig), in_place ? "4 4" : "0 4");
    }
}

TEST(whole_nodes, a_step_smaller_than_a_node_takes_a_node)
{
    RIG rig;
    nodes_scene_open(&rig, 3);
    REQUIRE(nodes_scene_start(&rig, "", IDLE_RULE("-1")));
    nodes_scene_add(&rig, "idle", 10)->util = 1;
    CHECK_STR(rig_play(&rig, 2 * HOUR), "idle 10>8, idle 8>4");
    CHECK_STR(nodes_scene_layout(&rig), "4 0 0");
}

TEST(whole_nodes, a_rule_on_price_keeps_the_workers_whose_node_stays)
{
    RIG rig;
    nodes_scene_open(&rig, 3);
    REQUIRE(nodes_scene_start(
        &rig, "", "rules = ({ name = 'dear'; when = 'price.ratio > 0.4'; scale = '2'; });"));
    nodes_scene_add(&rig, "bert", 12);
    CHECK_STR(rig_play(&rig, HOUR), "dear 12>4");
    CHECK(host_count(&rig.host, "it goes to 4 and not 2, as only whole nodes leave the bill"));
    CHECK_STR(nodes_scene_reason(&rig, "bert"), "no-node-freed");
}

/* Each has two workers on each of two nodes. */
static void interleave(struct rig *rig, struct sim_job **first, struct sim_job **second)
{
    nodes_scene_open(rig, 2);
    *first = nodes_scene_add(rig, "first", 2);
    *second = nodes_scene_add(rig, "second", 4);
    sim_resize(rig->sim, *first, 4);
    rig_play(rig, MINUTE);
}

TEST(whole_nodes, two_idle_jobs_empty_the_node_that_they_share)
{
    static const char *const policies[] = {IDLE_RULE("2"), IDLE_RULE("-1"),
                                           "resize_by = 'in-place';" IDLE_RULE("2")};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        RIG rig;
        struct sim_job *first, *second;
        interleave(&rig, &first, &second);
        REQUIRE(nodes_scene_start(&rig, "", policies[i]));
        first->util = 1;
        CHECK_STR(rig_play(&rig, HOUR), "");
        second->util = 1;
        CHECK_STR(rig_play(&rig, HOUR), "idle 4>2, idle 4>2");
        CHECK_STR(nodes_scene_layout(&rig), "4 0");
    }
}

TEST(whole_nodes, a_neighbour_that_is_paused_or_restarting_is_not_counted_on)
{
    RIG rig;
    struct sim_job *first, *second;
    interleave(&rig, &first, &second);
    REQUIRE(nodes_scene_start(&rig, "", IDLE_RULE("2")));
    sim_annotate(rig.sim, second, "gputide/pause", "true");
    first->util = second->util = 1;
    CHECK_STR(rig_play(&rig, HOUR), "");

    second->util = 90;
    sim_annotate(rig.sim, second, "gputide/pause", NULL);
    sim_annotate(rig.sim, second, "gputide/max", "3");
    CHECK_STR(rig_play(&rig, 10 * MINUTE), "out-of-bounds 4>3");
}

static int modelled_size(const struct rig *rig, const char *name)
{
    AUTO_JSON *row = rig_explain(rig, name);
    return (int)json_int_at(row, "modelled_size", -1);
}

TEST(whole_nodes, a_dry_run_models_the_same)
{
    RIG rig;
    struct sim_job *first, *second;
    interleave(&rig, &first, &second);
    REQUIRE(nodes_scene_start(&rig, "mode = 'dry-run';", IDLE_RULE("2")));
    first->util = 1;
    rig_play(&rig, HOUR);
    CHECK_INT(modelled_size(&rig, "first"), 4);
    second->util = 1;
    rig_play(&rig, HOUR);
    CHECK_INT(modelled_size(&rig, "first"), 2);
    CHECK_INT(modelled_size(&rig, "second"), 2);
}

/* Eight idle workers, two on each of four nodes that busy ones share. */
static void spread_over_a_pool(struct rig *rig, const char *mode, const char *disruption)
{
    nodes_scene_open(rig, 0);
    sim_server_install(&rig->sim->server, "karpenter.sh", "v1", "nodepools");
    sim_server_put(&rig->sim->server, "nodepools",
                   json_pack("{s{ss} s{so}}", "metadata", "name", "gpus", "spec", "disruption",
                             json_loads(disruption, 0, NULL)));
    struct sim_job *idle = nodes_scene_add(rig, "idle", 0), *busy = nodes_scene_add(rig, "busy", 0);
    for (int i = 1; i <= 4; i++) {
        struct sim_node *node = sim_launch_node(rig->sim, rig->zone, true, SIM_LARGE_GPUS, 0);
        sim_server_merge(
            &rig->sim->server, "nodes", NULL, node->name,
            json_pack("{s{s{ss}}}", "metadata", "labels", "karpenter.sh/nodepool", "gpus"));
        sim_resize(rig->sim, idle, 2 * i);
        sim_resize(rig->sim, busy, 2 * i);
        rig_play(rig, MINUTE);
    }
    idle->util = 1;
    CHECK(nodes_scene_start(rig, mode, IDLE_RULE("2")));
}

TEST(whole_nodes, a_nodes_worth_of_room_is_enough_where_karpenter_consolidates)
{
    static const char *const cases[][2] = {
        {"{\"consolidateAfter\": \"1m\"}", "idle 8>2"},
        {"{\"consolidateAfter\": \"Never\"}", ""},
        {"{\"consolidationPolicy\": \"WhenEmpty\"}", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        RIG rig;
        spread_over_a_pool(&rig, "", cases[i][0]);
        CHECK_STR(rig_play(&rig, HOUR), cases[i][1]);
    }
}

TEST(whole_nodes, a_dry_run_forecasts_that_consolidation)
{
    RIG rig;
    spread_over_a_pool(&rig, "mode = 'dry-run';", "{}");
    rig_play(&rig, 2 * HOUR);
    AUTO_JSON *report = rig_report(&rig, (struct report_query){.by.job = true});
    const json_t *total = json_array_get(json_at(report, "totals"), 0);
    /* Of the six places, four make a node. */
    double released = json_real_at(total, "modelled_dry_run_saving", 0);
    CHECK(released > 5);
    CHECK_FIGURE(total, "modelled_dry_run_node_saving", released * 4 / 6, 0.1);
}
