/* A job that can train on two instance types, whose GPUs have one price and differ in speed. */
#include "agent/placeholders/state.h"
#include "tests/scenarios/placeholders/scene.h"
#include "tests/scenarios/planner/steered.h"
#include "tests/scenarios/usage/printing.h"
#include "tests/unit/test.h"

#include <string.h>

#define PLANS(keys)                                                                                \
    "growth = 'fit'; " PAIR "on_preemption = 'alert'; scale_interval = '1m';"                      \
    "plan = { steer = true; restart_cost = '2m'; " keys " };"                                      \
    "rules = ({ name = 'deadline'; scale = 'plan'; });"

enum {
    STEPS = 3000
};

static const msec small_step = 20 * SECOND;

static bool start(struct printing *scene, const char *keys, const char *policy)
{
    if (!printing_start(scene, 2, READS_LOGS, ""))
        return false;
    struct sim *sim = scene->rig.sim;
    host_stop(&scene->rig.host);
    sim_delete_job(sim, scene->job);
    sim->market.has_large_nodes = true;
    rig_add_nodes(&scene->rig, 2, false);
    sim_launch_node(sim, scene->rig.zone, true, SIM_LARGE_GPUS, 0);
    scene->job = sim_create_job(sim, &(struct sim_job_spec){.name = "bert",
                                                            .label = "team=ml",
                                                            .size = 2,
                                                            .kind = SIM_STATEFUL_SET,
                                                            .capacity = "SPOT",
                                                            .instance_type = SIM_INSTANCE_TYPE});
    sim_annotate(sim, scene->job, "gputide/deadline", "40h");
    return printing_configure(scene, keys, policy);
}

/* Gives the types that it ran on in turn, as 's' and 'l'. A step of 0 never ends. */
static struct short_text train(struct printing *scene, msec span, msec large_step)
{
    struct short_text route = {0};
    struct sim *sim = scene->rig.sim;
    int step = 0, began = 0, length = 0;
    for (msec end = loop_wall(sim->loop) + span; loop_wall(sim->loop) < end;) {
        bool runs = sim_running(sim, scene->job) == 2;
        bool is_large = runs && sim_worker(sim, scene->job, 0)->node->gpus > 1;
        msec each = is_large ? large_step : small_step;
        if (runs && length < 9 && (!length || route.text[length - 1] != "sl"[is_large]))
            route.text[length++] = "sl"[is_large];
        sim_run(sim, runs && each ? each : 5 * SECOND);
        if (runs && each && sim_running(sim, scene->job) == 2) {
            step++;
            printing_draw(scene, "", step, STEPS, (step - began) * each, each);
            printing_say(scene, "\n");
        } else {
            printing_rotate(scene);
            began = step;
        }
    }
    return route;
}

static void check_route(const char *policy, msec large_step, const char *route, const char *told)
{
    PRINTING scene;
    REQUIRE(start(&scene, READS_LOGS, policy));
    CHECK_STR(train(&scene, 100 * MINUTE, large_step).text, route);
    CHECK_HAS(printing_explained(&scene), told);
}

TEST(planning_types, another_type_is_tried_and_kept_only_if_its_work_is_cheaper)
{
    check_route(PLANS("steer_type = true;"), small_step / 2, "sl",
                "g5.xlarge 2.00, g5.12xlarge 1.00");
    check_route(PLANS("steer_type = true;"), small_step * 2, "sls",
                "g5.xlarge 1.00, g5.12xlarge 2.00");
}

TEST(planning_types, a_type_on_which_it_does_not_train_is_left)
{
    check_route(PLANS("steer_type = true;"), 0, "sls", "g5.12xlarge gave no progress");
}

TEST(planning_types, the_owners_type_stands_without_the_key_or_without_progress)
{
    check_route(PLANS(""), small_step / 2, "s", "run 2 on spot in us-west-2a");
    PRINTING scene;
    REQUIRE(start(&scene, READS_LOGS, PLANS("steer_type = true;")));
    sim_annotate(scene.rig.sim, scene.job, "gputide/work", "30h");
    CHECK_STR(train(&scene, 40 * MINUTE, small_step / 2).text, "s");
}

static void check_preference(int doomed, bool prefers_large)
{
    LOSS_SCENE scene;
    REQUIRE(placeholder_scene_open(&scene, "mode = 'dry-run';" PLACEHOLDERS, MIGRATES));
    struct sim *sim = scene.rig.sim;
    struct profile profile = {0};
    profile_add_rate(&profile, SIM_INSTANCE_TYPE, 4, 1, HOUR);
    profile_add_rate(&profile, SIM_LARGE_INSTANCE_TYPE, 4, 2, HOUR);
    sim->market.has_large_nodes = true;
    sim_launch_node(sim, scene.rig.zone, true, SIM_LARGE_GPUS, 0);
    rig_play(&scene.rig, HOUR);
    for (int i = 0; i < doomed; i++)
        loss_scene_reclaim(&scene, i);
    rig_play(&scene.rig, SECOND / 10);

    struct job *job = rig_job(&scene.rig, "bert");
    struct evaluation evaluation;
    job_observe(job, &evaluation, false);
    evaluation.decision.wants_room.why = REASON_MIGRATE;
    evaluation.profile.profile = &profile;
    AUTO_JSON *pod = manifest_pod(placeholder_settings_of(job->agent->config), job, 0, &evaluation);
    AUTO_FREE char *text = json_to_text(json_at(pod, "spec.affinity"));
    CHECK_INT(strstr(text, "\"In\",\"values\":[\"" SIM_LARGE_INSTANCE_TYPE "\"]") != NULL,
              prefers_large);
}

TEST(planning_types, a_migration_prefers_a_faster_type_only_if_no_slow_worker_stays)
{
    check_preference(4, true);
    check_preference(1, false);
}
