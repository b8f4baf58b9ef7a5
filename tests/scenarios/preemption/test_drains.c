/* How long a drain or a doomed node keeps a job from growing. */
#include "agent/core/agent.h"
#include "tests/scenarios/rig/rig.h"
#include "tests/unit/test.h"

struct scene {
    struct rig rig;
    struct sim_job *job;
};

static void scene_clear(struct scene *scene)
{
    rig_clear(&scene->rig);
}

#define SCENE CLEANUP(scene_clear) struct scene

/* A settled job of three, on the first three of five nodes. */
static bool begin(struct scene *scene)
{
    bool started = rig_start(
        &scene->rig, 5,
        "mode = 'enforce'; policies = ({ name = 'ml'; selector = 'team=ml'; max = 4; });");
    scene->job = sim_add_job(scene->rig.sim, "bert", "team=ml", 3);
    rig_play(&scene->rig, HOUR);
    return started;
}

static const char *ask_for_four(struct scene *scene, msec span)
{
    sim_annotate(scene->rig.sim, scene->job, "gputide/hold-min", "4");
    return rig_play(&scene->rig, span);
}

static void patch_node(struct scene *scene, const char *node, json_t *patch)
{
    sim_server_merge(&scene->rig.sim->server, "nodes", NULL, node, patch);
    rig_play(&scene->rig, SECOND);
}

static void taint(struct scene *scene, const char *node, const char *key, const char *effect)
{
    patch_node(scene, node,
               json_pack("{s{s[{ss ss}]}}", "spec", "taints", "key", key, "effect", effect));
}

static void protect(struct scene *scene, const char *key, const char *value)
{
    sim_server_merge(&scene->rig.sim->server, "pods", SIM_NAMESPACE,
                     sim_worker(scene->rig.sim, scene->job, 2)->name,
                     json_pack("{s{s{ss}}}", "metadata", "annotations", key, value));
}

TEST(drains, growth_leaves_a_drained_worker_its_room_but_not_for_ever)
{
    SCENE scene;
    REQUIRE(begin(&scene));
    taint(&scene, "node-3", "karpenter.sh/disrupted", "NoSchedule");
    CHECK_STR(ask_for_four(&scene, 9 * MINUTE), "");
    CHECK_STR(rig_play(&scene.rig, HOUR), "hold 3>4");
}

TEST(drains, only_a_protection_that_is_in_force_lets_growth_go_on)
{
    static const struct {
        const char *key, *value, *resizes;
    } cases[] = {
        {"karpenter.sh/do-not-disrupt", "true", "hold 3>4"},
        {"karpenter.sh/do-not-disrupt", "1h30m", "hold 3>4"},
        {"karpenter.sh/do-not-disrupt", "30m", ""},
        {"karpenter.sh/do-not-disrupt", "2d", ""},
        {"karpenter.sh/do-not-disrupt", "false", ""},
        {"karpenter.sh/do-not-disrupt", "", ""},
        {"cluster-autoscaler.kubernetes.io/safe-to-evict", "false", "hold 3>4"},
        {"cluster-autoscaler.kubernetes.io/safe-to-evict", "true", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCENE scene;
        REQUIRE(begin(&scene));
        protect(&scene, cases[i].key, cases[i].value);
        taint(&scene, "node-3", "karpenter.sh/disrupted", "NoSchedule");
        CHECK_STR(ask_for_four(&scene, MINUTE), cases[i].resizes);
    }
}

TEST(drains, a_free_doomed_node_stops_growth_only_if_the_scheduler_would_use_it)
{
    SCENE scene;
    REQUIRE(begin(&scene));
    taint(&scene, "node-5", "aws-node-termination-handler/spot-itn", "PreferNoSchedule");
    CHECK_STR(ask_for_four(&scene, MINUTE), "");
    sim_server_merge(&scene.rig.sim->server, "nodes", NULL, "node-5",
                     json_pack("{s{sb}}", "spec", "unschedulable", true));
    CHECK_STR(rig_play(&scene.rig, 5 * SECOND), "hold 3>4");
}

TEST(drains, a_doomed_node_that_is_full_does_not_stop_growth)
{
    SCENE scene;
    REQUIRE(begin(&scene));
    sim_add_job(scene.rig.sim, "other", "team=web", 1);
    rig_play(&scene.rig, MINUTE);
    taint(&scene, "node-4", "aws-node-termination-handler/spot-itn", "PreferNoSchedule");
    CHECK_STR(ask_for_four(&scene, 5 * SECOND), "hold 3>4");
}

TEST(drains, a_node_that_is_deleted_at_the_end_of_its_drain_shrinks_nothing)
{
    SCENE scene;
    REQUIRE(begin(&scene));
    taint(&scene, "node-3", "ToBeDeletedByClusterAutoscaler", "NoSchedule");
    sim_server_remove(&scene.rig.sim->server, "nodes", NULL, "node-3");
    CHECK_STR(rig_play(&scene.rig, MINUTE), "");
}
