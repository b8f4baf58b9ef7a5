/* A rule's `place`, under the real agent. */
#include "agent/core/alert.h"
#include "tests/scenarios/rig/rig.h"
#include "tests/unit/test.h"

#define ENFORCE "mode = 'enforce';"
#define ASKS "placeholders = { namespace = 'gputide'; };"
#define DEAR                                                                                       \
    "{ name = 'dear'; when = 'time.hour >= 9 and time.hour < 12'; for = '0s'; place = '%s'; }"
#define CAPACITY "eks.amazonaws.com/capacityType"

struct scene {
    struct rig rig;
    struct sim_job *job;
    char config[1000];
};

#define SCENE CLEANUP(scene_clear) struct scene

static void scene_clear(struct scene *scene)
{
    rig_clear(&scene->rig);
}

/* At 08:10, with two workers of fixed size on spot. */
static void add_job(struct scene *scene, enum sim_kind kind, const char *capacity, int on_demand)
{
    struct rig *rig = &scene->rig;
    rig_open(rig, 2);
    scene->job = sim_create_job(
        rig->sim,
        &(struct sim_job_spec){
            .name = "bert", .label = "team=ml", .size = 2, .kind = kind, .capacity = capacity});
    sim_annotate(rig->sim, scene->job, "gputide/restartable", "true");
    sim_annotate(rig->sim, scene->job, "gputide/elastic", "false");
    rig_play(rig, 10 * MINUTE);
    rig_add_nodes(rig, on_demand, false);
}

static bool configure(struct scene *scene, const char *top, const char *keys, const char *rules)
{
    struct host *host = &scene->rig.host;
    text_format(scene->config, sizeof scene->config,
                "version = 2; log_level = 'error'; %s"
                "policies = ({ name = 'ml'; selector = 'team=ml'; %s rules = (%s); });",
                top, keys, rules);
    return (host->agent ? host_reload : host_start)(host, scene->config);
}

/* The rule is active from 09:00 to 12:00. */
static bool by_the_clock(struct scene *scene, const char *top, const char *keys, const char *place)
{
    AUTO_FREE char *rule = xasprintf(DEAR, place);
    return configure(scene, top, keys, rule);
}

static int running_on(const struct scene *scene, bool spot)
{
    int count = 0;
    for (const struct sim_pod *pod = scene->rig.sim->pods; pod; pod = pod->next)
        count += pod->job == scene->job && pod->state == SIM_POD_RUNNING && pod->node->spot == spot;
    return count;
}

static const char *selects(const struct scene *scene, const char *key)
{
    const json_t *object = sim_job_object(scene->rig.sim, scene->job);
    const char *path = scene->job->kind == SIM_PYTORCH_JOB
                           ? "spec.pytorchReplicaSpecs.Worker.template.spec.nodeSelector"
                           : "spec.template.spec.nodeSelector";
    const char *value = json_string_value(json_object_get(json_at(object, path), key));
    return value ? value : "";
}

static bool has_note(const struct scene *scene)
{
    return json_object_get(
        json_at(sim_job_object(scene->rig.sim, scene->job), "metadata.annotations"),
        "gputide/placed");
}

static void check_told(const struct scene *scene, const char *words)
{
    AUTO_JSON *row = rig_explain(&scene->rig, "bert");
    AUTO_FREE char *text = json_to_text(row);
    CHECK_HAS(text, words);
}

static bool is_alerting(const struct scene *scene)
{
    return alert_figures(scene->rig.host.agent)->standing[REASON_NO_PLACE][SEVERITY_WARNING];
}

static void reclaim_spot(struct scene *scene, msec notice)
{
    for (struct sim_node *node = scene->rig.sim->nodes; node; node = node->next)
        if (node->spot && !node->gone_at)
            sim_reclaim(scene->rig.sim, node, notice);
}

TEST(place, a_job_goes_to_on_demand_and_gets_its_own_selector_back)
{
    for (int i = 0; i < 2 * SIM_KINDS; i++) {
        SCENE scene;
        const char *own = i % 2 ? "SPOT" : NULL;
        add_job(&scene, (enum sim_kind)(i / 2), own, 2);
        REQUIRE(by_the_clock(&scene, ENFORCE, "", "on-demand"));
        CHECK_STR(rig_play(&scene.rig, 45 * MINUTE), "");
        CHECK_STR(rig_play(&scene.rig, HOUR), "place 2>2");
        CHECK_INT(running_on(&scene, false), 2);
        CHECK_STR(selects(&scene, CAPACITY), "ON_DEMAND");
        check_told(&scene, "a rule moved it to on-demand");
        CHECK_STR(rig_play(&scene.rig, 4 * HOUR), "place 2>2");
        CHECK_INT(running_on(&scene, true), 2);
        CHECK_STR(selects(&scene, CAPACITY), own ? own : "");
        CHECK(!has_note(&scene));
    }
}

TEST(place, it_returns_only_when_spot_has_room_for_all)
{
    SCENE scene;
    add_job(&scene, SIM_PYTORCH_JOB, NULL, 2);
    REQUIRE(by_the_clock(&scene, ENFORCE, "", "on-demand"));
    CHECK_STR(rig_play(&scene.rig, 2 * HOUR), "place 2>2");
    reclaim_spot(&scene, 0);
    rig_add_nodes(&scene.rig, 1, true);
    CHECK_STR(rig_play(&scene.rig, 4 * HOUR), "");
    check_told(&scene, "there is proven room for only 1 of its 2 workers");
    rig_add_nodes(&scene.rig, 1, true);
    CHECK_STR(rig_play(&scene.rig, 5 * MINUTE), "place 2>2");
    CHECK_INT(running_on(&scene, true), 2);
}

TEST(place, placeholders_prove_the_room_and_too_few_nodes_are_not_kept)
{
    SCENE scene;
    add_job(&scene, SIM_PYTORCH_JOB, "SPOT", 0);
    struct sim *sim = scene.rig.sim;
    sim->autoscaler = (struct sim_autoscaler){.boot = 3 * MINUTE, .on_demand_stock = 2};
    REQUIRE(by_the_clock(&scene, ENFORCE ASKS, "", "on-demand"));
    CHECK_STR(rig_play(&scene.rig, 52 * MINUTE), "");
    CHECK_INT(running_on(&scene, true), 2);
    CHECK_STR(rig_play(&scene.rig, 8 * MINUTE), "place 2>2");
    CHECK_INT(running_on(&scene, false), 2);
    CHECK_INT(sim->autoscaler.bought, 2);

    reclaim_spot(&scene, 0);
    sim->autoscaler.spot_stock = 1;
    CHECK_STR(rig_play(&scene.rig, 3 * HOUR + 15 * MINUTE), "");
    check_told(&scene, "place-backoff");
    for (const struct sim_pod *pod = sim->pods; pod; pod = pod->next)
        CHECK(pod->job == scene.job);
    sim->autoscaler.spot_stock = 2;
    CHECK_STR(rig_play(&scene.rig, HOUR), "place 2>2");
    CHECK_INT(running_on(&scene, true), 2);
}

TEST(place, a_reclaim_and_the_move_share_one_restart)
{
    SCENE scene;
    add_job(&scene, SIM_PYTORCH_JOB, "SPOT", 0);
    scene.rig.sim->autoscaler =
        (struct sim_autoscaler){.boot = MINUTE, .spot_stock = 9, .on_demand_stock = 9};
    REQUIRE(configure(&scene, ENFORCE ASKS, "",
                      "{ name = 'hit'; when = 'preempt.notices > 0'; until = 'job.age > 90000'; "
                      "for = '0s'; place = 'on-demand'; }"));
    rig_play(&scene.rig, MINUTE);
    sim_reclaim(scene.rig.sim, sim_worker(scene.rig.sim, scene.job, 1)->node, 2 * MINUTE);
    CHECK_STR(rig_play(&scene.rig, HOUR), "migrate 2>2");
    CHECK_INT(running_on(&scene, false), 2);
    CHECK_INT(scene.rig.sim->autoscaler.bought, 2);
}

TEST(place, the_recipe_sits_out_a_storm_and_an_outage)
{
    SCENE scene;
    struct rig *rig = &scene.rig;
    REQUIRE(rig_start_shipped(rig, 2, "conf/recipes/stormy-spot.conf"));
    rig_add_nodes(rig, 2, false);
    scene.job =
        sim_create_job(rig->sim, &(struct sim_job_spec){.name = "bert",
                                                        .label = "gputide/recipe=stormy-spot",
                                                        .size = 2,
                                                        .kind = SIM_STATEFUL_SET,
                                                        .capacity = "SPOT"});
    sim_annotate(rig->sim, scene.job, "gputide/restartable", "true");
    sim_annotate(rig->sim, scene.job, "gputide/elastic", "false");
    rig_play(rig, HOUR);
    reclaim_spot(&scene, 2 * MINUTE);
    rig_add_nodes(rig, 2, true);
    CHECK_HAS(rig_play(rig, HOUR), "place 2>2");
    CHECK_INT(running_on(&scene, false), 2);
    /* No spot node is left to watch, and the rate has to fall all the same. */
    for (struct sim_node *node = rig->sim->nodes; node; node = node->next)
        if (node->spot)
            sim_drain(rig->sim, node, 0);
    CHECK_STR(rig_play(rig, 6 * HOUR), "");
    CHECK(rig_job(rig, "bert")->facts[FACT_PREEMPT_RATE] > 0.1);
    CHECK_STR(rig_play(rig, 2 * HOUR), "");
    check_told(&scene, "wants to move back to its own place");
    rig_add_nodes(rig, 2, true);
    CHECK_STR(rig_play(rig, HOUR), "place 2>2");
    CHECK(rig_job(rig, "bert")->facts[FACT_PREEMPT_RATE] < 0.1);

    reclaim_spot(&scene, 0);
    CHECK_HAS(rig_play(rig, 15 * MINUTE), "place 2>2");
    CHECK_INT(running_on(&scene, false), 2);
    rig_add_nodes(rig, 2, true);
    CHECK_STR(rig_play(rig, 15 * MINUTE), "");
    CHECK_STR(rig_play(rig, HOUR), "place 2>2");
}

TEST(place, workers_that_are_slow_to_start_are_not_moved)
{
    SCENE scene;
    add_job(&scene, SIM_PYTORCH_JOB, "SPOT", 2);
    REQUIRE(configure(&scene, ENFORCE, "",
                      "{ name = 'dry'; when = 'job.pending > 0'; place = 'on-demand'; }"));
    scene.rig.sim->pod_start = 14 * MINUTE;
    sim_delete_pod(scene.rig.sim, sim_worker(scene.rig.sim, scene.job, 1));
    CHECK_STR(rig_play(&scene.rig, 30 * MINUTE), "");
    CHECK_INT(running_on(&scene, true), 2);
}

TEST(place, a_place_that_cannot_be_had_is_named_and_the_job_runs_on)
{
    for (int i = 0; i < 2; i++) {
        SCENE scene;
        add_job(&scene, SIM_PYTORCH_JOB, "SPOT", 0);
        REQUIRE(by_the_clock(&scene, i == 1 ? ENFORCE ASKS : ENFORCE, "", "on-demand"));
        rig_play(&scene.rig, MINUTE);
        check_told(&scene, "no node could take its workers with " CAPACITY "=ON_DEMAND");
        CHECK_STR(rig_play(&scene.rig, 2 * HOUR), "");
        CHECK_INT(running_on(&scene, true), 2);
        CHECK(is_alerting(&scene));
        CHECK_STR(rig_play(&scene.rig, 2 * HOUR), "");
        CHECK(!is_alerting(&scene));
    }
}

TEST(place, budgets_pauses_and_dry_runs_keep_the_job_where_it_is)
{
    SCENE scene;
    struct rig *rig = &scene.rig;
    add_job(&scene, SIM_PYTORCH_JOB, "SPOT", 2);
    REQUIRE(by_the_clock(&scene, ENFORCE, "budget = { per_hour = 1.5; };", "on-demand"));
    CHECK_STR(rig_play(rig, HOUR), "");
    check_told(&scene, "would cost too much there");

    sim_annotate(rig->sim, scene.job, "gputide/pause", "true");
    rig_play(rig, SECOND);
    REQUIRE(by_the_clock(&scene, ENFORCE, "budget = { per_hour = 2.0; };", "on-demand"));
    CHECK_STR(rig_play(rig, 20 * MINUTE), "");

    host_stop(&rig->host);
    REQUIRE(by_the_clock(&scene, "", "budget = { per_hour = 2.0; };", "on-demand"));
    sim_annotate(rig->sim, scene.job, "gputide/pause", NULL);
    CHECK_STR(rig_play(rig, HOUR), "place 2>2");
    CHECK_INT(running_on(&scene, true), 2);
    CHECK(!has_note(&scene));

    host_stop(&rig->host);
    REQUIRE(by_the_clock(&scene, ENFORCE, "budget = { per_hour = 2.0; };", "on-demand"));
    CHECK_STR(rig_play(rig, 20 * MINUTE), "place 2>2");
    CHECK_INT(running_on(&scene, false), 2);
}

TEST(place, a_move_outlasts_a_kill_at_any_step_and_the_loss_of_the_journal)
{
    for (int steps = 1; steps <= 12; steps++) {
        SCENE scene;
        struct rig *rig = &scene.rig;
        add_job(&scene, SIM_PYTORCH_JOB, "SPOT", 2);
        rig_play(rig, 49 * MINUTE);
        REQUIRE(by_the_clock(&scene, ENFORCE, "", "on-demand"));
        rig_play(rig, 30 * SECOND);
        rig->host.steps_to_live = (steps + 1) / 2;
        rig_play(rig, 3 * MINUTE);
        if (rig->host.agent)
            host_kill(&rig->host);
        rig->host.steps_to_live = 0;
        struct host *next = steps % 2 ? &rig->host : &rig->standby;
        REQUIRE(host_start(next, scene.config));
        rig_play(rig, 20 * MINUTE);
        CHECK_INT(running_on(&scene, false), 2);
        CHECK(has_note(&scene));
        loop_step_simulated_clock(rig->loop, 3 * HOUR);
        CHECK_STR(rig_play(rig, 15 * MINUTE), "place 2>2");
        CHECK_STR(selects(&scene, CAPACITY), "SPOT");
    }
}

TEST(place, a_job_comes_back_when_its_rule_is_removed_or_its_new_nodes_go)
{
    for (int loses = 0; loses < 2; loses++) {
        SCENE scene;
        add_job(&scene, SIM_PYTORCH_JOB, "SPOT", 2);
        REQUIRE(by_the_clock(&scene, ENFORCE, "", "on-demand"));
        CHECK_STR(rig_play(&scene.rig, HOUR), "place 2>2");
        if (!loses)
            REQUIRE(configure(&scene, ENFORCE, "", ""));
        for (struct sim_node *node = scene.rig.sim->nodes; loses && node; node = node->next)
            if (!node->spot)
                sim_reclaim(scene.rig.sim, node, 0);
        CHECK_HAS(rig_play(&scene.rig, 30 * MINUTE), "place 2>2");
        CHECK_INT(running_on(&scene, true), 2);
    }
}

TEST(place, a_selector_that_the_owner_sets_meanwhile_is_theirs)
{
    SCENE scene;
    add_job(&scene, SIM_STATEFUL_SET, NULL, 2);
    REQUIRE(by_the_clock(&scene, ENFORCE, "", "on-demand"));
    CHECK_STR(rig_play(&scene.rig, 3 * HOUR + 45 * MINUTE), "place 2>2");
    sim_server_merge(&scene.rig.sim->server, "statefulsets", SIM_NAMESPACE, "bert",
                     json_pack("{s{s{s{s{ss}}}}}", "spec", "template", "spec", "nodeSelector",
                               CAPACITY, "SPOT"));
    CHECK_STR(rig_play(&scene.rig, HOUR), "");
    CHECK_STR(selects(&scene, CAPACITY), "SPOT");
}

TEST(place, elsewhere_is_another_zone)
{
    SCENE scene;
    add_job(&scene, SIM_PYTORCH_JOB, "SPOT", 2);
    const struct sim_zone *other = sim_add_zone(scene.rig.sim, "us-west-2c", SIM_ON_DEMAND / 2);
    for (int i = 0; i < 2; i++)
        sim_add_node(scene.rig.sim, other, true);
    REQUIRE(by_the_clock(&scene, ENFORCE, "", "elsewhere"));
    CHECK_STR(rig_play(&scene.rig, 3 * HOUR), "place 2>2");
    CHECK_INT(running_on(&scene, true), 2);
    CHECK_STR(selects(&scene, "topology.kubernetes.io/zone"), "us-west-2c");
    CHECK_STR(rig_play(&scene.rig, HOUR), "place 2>2");
    CHECK_STR(selects(&scene, "topology.kubernetes.io/zone"), "");
}

TEST(place, two_jobs_do_not_stop_for_the_same_free_nodes)
{
    SCENE scene;
    add_job(&scene, SIM_PYTORCH_JOB, "SPOT", 2);
    rig_add_nodes(&scene.rig, 2, true);
    const struct sim_job *vit =
        sim_create_job(scene.rig.sim, &(struct sim_job_spec){.name = "vit",
                                                             .label = "team=ml",
                                                             .size = 2,
                                                             .kind = SIM_PYTORCH_JOB,
                                                             .capacity = "SPOT"});
    REQUIRE(by_the_clock(&scene, ENFORCE, "", "on-demand"));
    CHECK_STR(rig_play(&scene.rig, HOUR), "place 2>2");
    CHECK_INT(sim_running(scene.rig.sim, vit) + sim_running(scene.rig.sim, scene.job), 4);
}

TEST(place, a_rule_with_a_size_too_costs_one_restart_and_hides_no_later_rule)
{
    SCENE scene;
    add_job(&scene, SIM_PYTORCH_JOB, "SPOT", 2);
    sim_annotate(scene.rig.sim, scene.job, "gputide/elastic", "true");
    REQUIRE(
        configure(&scene, ENFORCE, "",
                  "{ name = 'dear'; when = 'time.hour >= 9'; for = '0s'; place = 'on-demand'; },"
                  "{ name = 'small'; when = 'time.hour >= 9'; for = '0s'; scale = '1'; }"));
    CHECK_STR(rig_play(&scene.rig, 2 * HOUR), "small 2>1");
    CHECK_INT(running_on(&scene, false), 1);
}

TEST(place, the_planner_moves_a_job_of_fixed_size)
{
    for (int waits = 0; waits < 2; waits++) {
        SCENE scene;
        struct rig *rig = &scene.rig;
        add_job(&scene, SIM_PYTORCH_JOB, "SPOT", 2);
        sim_annotate(rig->sim, scene.job, "gputide/work", "8h");
        sim_annotate(rig->sim, scene.job, "gputide/deadline", "8h");
        REQUIRE(configure(&scene, ENFORCE,
                          waits ? "min = 0; plan = { steer = true; scaling = 1; };"
                                : "plan = { steer = true; scaling = 1; };",
                          "{ name = 'deadline'; scale = 'plan'; }"));
        CHECK_STR(rig_play(rig, 20 * MINUTE), "");
        reclaim_spot(&scene, 0);
        rig_play(rig, 30 * MINUTE);
        CHECK_INT(running_on(&scene, false), waits ? 0 : 2);
        rig_play(rig, waits ? 3 * HOUR : 0);
        CHECK_INT(running_on(&scene, false), 2);
        CHECK_INT(scene.job->size, 2);
    }
}
