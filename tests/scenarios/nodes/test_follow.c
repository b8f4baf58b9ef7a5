#include "tests/scenarios/nodes/scene.h"
#include "tests/scenarios/rig/receiver.h"
#include "tests/unit/test.h"

#include <string.h>

/* The job leaves the second of two nodes, of which `patch` has been merged into the object. */
static struct sim_node *shrink(struct rig *rig, struct test_receiver *receiver, const char *patch)
{
    nodes_scene_open(rig, 2);
    struct sim_node *node = rig->sim->nodes->next;
    sim_server_merge(&rig->sim->server, "nodes", NULL, node->name, json_loads(patch, 0, NULL));
    CHECK(receiver_open(receiver, rig));
    CHECK(nodes_scene_start(rig, receiver->config, IDLE_RULE("4")));
    struct sim_job *job = nodes_scene_add(rig, "bert", 8);
    job->util = 1;
    for (int minute = 0; minute < 60 && job->size > 4; minute++)
        receiver_play(receiver, MINUTE);
    return node;
}

static bool is_kept_by(const struct rig *rig, const char *words)
{
    AUTO_JSON *row = rig_explain(rig, "bert");
    const char *why = json_text_at(json_array_get(json_at(row, "left_nodes"), 0), "kept_by");
    return why && strstr(why, words);
}

TEST(left_nodes, an_annotation_is_named_until_the_node_goes_also_across_a_restart)
{
    RIG rig;
    RECEIVER receiver;
    struct sim_node *node =
        shrink(&rig, &receiver,
               "{\"metadata\": {\"annotations\": "
               "{\"cluster-autoscaler.kubernetes.io/scale-down-disabled\": \"true\"}}}");
    CHECK(strstr(receiver_play(&receiver, 5 * MINUTE), "firing warning node-kept"));
    REQUIRE(nodes_scene_start(&rig, receiver.config, IDLE_RULE("4")));
    CHECK_STR(receiver_play(&receiver, HOUR), "");
    CHECK(is_kept_by(&rig, "scale-down-disabled"));

    sim_reclaim(rig.sim, node, 0);
    CHECK(strstr(receiver_play(&receiver, 2 * MINUTE), "resolved"));
    CHECK_INT(host_count(&rig.host, "node-freed"), 1);
    CHECK(!is_kept_by(&rig, ""));
}

TEST(left_nodes, other_work_on_it_is_named_and_is_no_alarm)
{
    RIG rig;
    RECEIVER receiver;
    shrink(&rig, &receiver, "{}");
    rig_play(&rig, 3 * MINUTE);
    CHECK(is_kept_by(&rig, "minimum size of its node group"));
    sim_add_job(rig.sim, "other", "team=x", 1);
    rig_play(&rig, SECOND);
    CHECK(is_kept_by(&rig, "pod ml/other-0"));
    CHECK_STR(receiver_play(&receiver, HOUR), "");
    CHECK_INT(host_count(&rig.host, "node-kept"), 1);
}

TEST(left_nodes, the_setting_of_a_node_pool_is_named)
{
    static const char *const cases[][2] = {
        {"{\"consolidateAfter\": \"Never\"}", "NodePool gpus has consolidateAfter: Never"},
        {"{\"consolidateAfter\": \"1h\"}", "consolidateAfter: 1h"},
        {"{\"budgets\": [{\"nodes\": \"0\"}]}", "a disruption budget of 0 nodes"},
        {"{\"budgets\": [{\"nodes\": \"0\", \"reasons\": [\"Drifted\"]}]}", "has not removed it"},
        {"{\"consolidateAfter\": 7, \"budgets\": [null, {\"nodes\": 0}]}", "has not removed it"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        RIG rig;
        RECEIVER receiver;
        shrink(&rig, &receiver,
               "{\"metadata\": {\"labels\": {\"karpenter.sh/nodepool\": \"gpus\"}}}");
        sim_server_install(&rig.sim->server, "karpenter.sh", "v1", "nodepools");
        sim_server_put(&rig.sim->server, "nodepools",
                       json_pack("{s{ss} s{so}}", "metadata", "name", "gpus", "spec", "disruption",
                                 json_loads(cases[i][0], 0, NULL)));
        CHECK(strstr(receiver_play(&receiver, 80 * MINUTE), "node-kept"));
        CHECK(is_kept_by(&rig, cases[i][1]));
    }
}
