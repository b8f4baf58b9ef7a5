/* The service learns from a job that trains in steps, and stands still for each restart. */
#include "agent/profiles/profiles.h"
#include "agent/profiles/store.h"
#include "base/random.h"
#include "signals/work_reading.h"
#include "tests/scenarios/rig/rig.h"
#include "tests/unit/test.h"

#include <math.h>

#define CONFIG(keys)                                                                               \
    "version = 2; mode = 'enforce'; policies = ({ name = 'ml'; selector = 'team=ml'; max = 8;"     \
    "elastic = 'assumed'; resize_by = 'restart'; " keys " });"
#define EFFICIENT CONFIG("rules = ({ name = 'worth-it'; scale = 'efficient'; });")
#define SCENE CLEANUP(scene_clear) struct scene

static const msec tick = 10 * SECOND, loading = 2 * MINUTE;

struct scene {
    struct rig rig;
    struct sim_job *job;
    int flat_from;
    double speed, total; /* of one worker, in steps a second; 0 for no total */
    double done, redone;
    enum work_unit unit;
    int running;
    msec resumes;
    struct buf resizes;
};

static void add_job(struct scene *scene, const char *name, int size, const char *profile)
{
    scene->job = sim_add_job(scene->rig.sim, name, "team=ml", size);
    sim_annotate(scene->rig.sim, scene->job, "gputide/profile", profile);
    scene->done = scene->running = 0;
}

static bool scene_open(struct scene *scene, const char *config, int size, int nodes)
{
    *scene = (struct scene){.flat_from = 3, .speed = 1, .unit = WORK_SAMPLES, .resizes = BUF(MIB)};
    bool started = rig_start(&scene->rig, nodes, config);
    add_job(scene, "bert", size, "bert-large");
    return started;
}

static void scene_clear(struct scene *scene)
{
    rig_clear(&scene->rig);
    buf_clear(&scene->resizes);
}

static void train(struct scene *scene)
{
    struct job *job = scene->rig.host.agent ? rig_job(&scene->rig, scene->job->name) : NULL;
    int running = sim_running(scene->rig.sim, scene->job);
    msec now = loop_steady(scene->rig.loop);
    running *= running == scene->job->size && !scene->job->suspended;
    if (running != scene->running)
        scene->resumes = now + loading;
    scene->running = running;
    if (!running || now < scene->resumes)
        return;
    bool follows = now >= scene->resumes + tick;
    scene->done += follows ? fmin(running, scene->flat_from) * scene->speed * tick / SECOND
                           : -fmin(scene->redone, scene->done);
    struct work_reading reading = {now, floor(scene->done), scene->total, scene->unit, follows};
    if (job)
        JOB_MODULES_CALL(job, progressed, job, &reading);
}

static const char *play(struct scene *scene, msec span)
{
    buf_reset(&scene->resizes);
    for (msec played = 0; played < span; played += tick) {
        const char *made = rig_play(&scene->rig, tick);
        if (*made)
            buf_printf(&scene->resizes, "%s%s", scene->resizes.size ? ", " : "", made);
        train(scene);
    }
    return buf_text(&scene->resizes);
}

static const char *explained(const struct scene *scene)
{
    static char text[16 * KIB];
    AUTO_JSON *row = rig_explain(&scene->rig, scene->job->name);
    AUTO_FREE char *whole = json_to_text(row);
    text_copy(text, sizeof text, whole);
    return text;
}

static double fact(const struct scene *scene, enum fact_id id)
{
    return rig_job(&scene->rig, scene->job->name)->facts[id];
}

TEST(profiles, a_job_settles_at_its_efficient_size_and_explain_shows_why)
{
    SCENE scene;
    REQUIRE(scene_open(&scene, EFFICIENT, 1, 8));
    CHECK_STR(play(&scene, 5 * MINUTE), "");
    CHECK_HAS(explained(&scene), "fact-unknown");
    CHECK_STR(play(&scene, 3 * HOUR), "worth-it 1>2, worth-it 2>4, worth-it 4>3");
    CHECK_HAS(explained(&scene), "its efficient size is 3: from 2 to 3 each added worker gives "
                                 "100%, and from 3 to 4 each added worker gives 0%");
    CHECK_HAS(explained(&scene), "1: 1*, 2: 2*, 3: 3*, 4: 3*, 8: 3");
    CHECK_NEAR(fact(&scene, FACT_JOB_EFFICIENCY), 1, 0.01);
    CHECK_NEAR(fact(&scene, FACT_JOB_RESTART_COST),
               (double)(SIM_POD_STOP + SIM_POD_START + loading) / SECOND, 15);
    AUTO_JSON *row = rig_explain(&scene.rig, "bert");
    CHECK_NEAR(json_real_at(row, "profile.save_seconds", 0), 20, 2);
    CHECK_INT(json_int_at(row, "profile.efficient_size", 0), 3);
}

TEST(profiles, a_trial_that_slows_the_job_is_taken_back_though_it_frees_no_node)
{
    SCENE scene;
    REQUIRE(scene_open(&scene, EFFICIENT, 2, 0));
    scene.rig.sim->market.has_large_nodes = true;
    sim_launch_node(scene.rig.sim, scene.rig.zone, true, SIM_LARGE_GPUS, 0);
    scene.flat_from = 2;
    for (int minute = 0; minute < 100 && scene.job->size == 2; minute++)
        play(&scene, MINUTE);
    REQUIRE(scene.job->size == 4);
    scene.speed = 0.6;
    for (int minute = 0; minute < 60 && scene.job->size == 4; minute++)
        play(&scene, MINUTE);
    scene.speed = 1;
    play(&scene, HOUR);
    CHECK_INT(scene.job->size, 2);
}

TEST(profiles, noise_does_not_keep_a_job_moving)
{
    struct random random = {15};
    SCENE scene;
    REQUIRE(scene_open(&scene, EFFICIENT, 2, 8));
    int resizes = 0;
    for (int minute = 0; minute < 6 * 60; minute++) {
        scene.speed = 0.7 + 0.6 * random_share(&random);
        resizes += *play(&scene, MINUTE) != '\0';
    }
    CHECK_INT(resizes, 2);
    CHECK_INT(scene.job->size, 3);
}

TEST(profiles, a_kill_loses_no_size_that_was_measured)
{
    SCENE scene;
    REQUIRE(scene_open(&scene, EFFICIENT, 1, 8));
    CHECK_STR(play(&scene, 30 * MINUTE), "worth-it 1>2, worth-it 2>4");
    host_kill(&scene.rig.host);
    play(&scene, MINUTE);
    REQUIRE(host_start(&scene.rig.host, EFFICIENT));
    CHECK_STR(play(&scene, HOUR), "worth-it 4>3");
    host_kill(&scene.rig.host);
    REQUIRE(host_start(&scene.rig.host, EFFICIENT));
    CHECK_STR(play(&scene, HOUR), "");
}

TEST(profiles, a_job_that_changes_is_learnt_again)
{
    SCENE scene;
    REQUIRE(scene_open(&scene, EFFICIENT, 2, 8));
    CHECK_STR(play(&scene, 90 * MINUTE), "worth-it 2>4, worth-it 4>3");
    scene.speed = 0.25;
    CHECK_STR(play(&scene, 10 * MINUTE), "");
    scene.speed = 1;
    CHECK_STR(play(&scene, 30 * MINUTE), "");
    scene.speed = 0.5;
    scene.flat_from = 100;
    CHECK_STR(play(&scene, 2 * HOUR), "worth-it 3>6, worth-it 6>8");
    CHECK_HAS(explained(&scene), "\"changes\":1");
}

TEST(profiles, the_next_run_starts_from_the_last_if_it_has_the_same_name)
{
    SCENE scene;
    REQUIRE(scene_open(&scene, EFFICIENT, 1, 8));
    play(&scene, 90 * MINUTE);
    sim_delete_job(scene.rig.sim, scene.job);
    REQUIRE(host_start(&scene.rig.host, EFFICIENT));
    add_job(&scene, "again", 1, "bert-large");
    CHECK_STR(play(&scene, HOUR), "worth-it 1>3");
    sim_delete_job(scene.rig.sim, scene.job);
    add_job(&scene, "other", 1, "gpt");
    CHECK_STR(play(&scene, 20 * MINUTE), "worth-it 1>2");
}

TEST(profiles, a_job_that_is_nearly_done_is_left_alone)
{
    SCENE scene;
    REQUIRE(scene_open(&scene, EFFICIENT, 1, 8));
    scene.total = 1000;
    CHECK_STR(play(&scene, 15 * MINUTE), "");
    CHECK_HAS(explained(&scene), "too little work is left for size 2");
}

TEST(profiles, work_that_is_done_again_counts_and_a_wait_for_room_does_not)
{
    SCENE scene;
    REQUIRE(scene_open(&scene, CONFIG("pending_timeout = '2h';"), 2, 2));
    play(&scene, HOUR);
    sim_resize(scene.rig.sim, scene.job, 3);
    play(&scene, 30 * MINUTE);
    rig_add_nodes(&scene.rig, 1, true);
    play(&scene, 20 * MINUTE);
    CHECK(!isfinite(fact(&scene, FACT_JOB_RESTART_COST)));

    scene.redone = 3 * 600;
    sim_delete_pod(scene.rig.sim, sim_worker(scene.rig.sim, scene.job, 1));
    play(&scene, 20 * MINUTE);
    CHECK_NEAR(fact(&scene, FACT_JOB_RESTART_COST),
               600 + (double)(SIM_POD_START + loading) / SECOND, 30);
}

TEST(profiles, a_migration_goes_by_the_save_that_was_measured)
{
    SCENE scene;
    REQUIRE(scene_open(&scene, CONFIG("save_time = '100s';"), 4, 4));
    scene.rig.sim->pod_stop = 10 * SECOND;
    play(&scene, 20 * MINUTE);
    sim_reclaim(scene.rig.sim, sim_worker(scene.rig.sim, scene.job, 1)->node, 2 * MINUTE);
    CHECK_STR(play(&scene, 30 * SECOND), "migrate 4>3");
    play(&scene, 20 * MINUTE);
    sim_reclaim(scene.rig.sim, sim_worker(scene.rig.sim, scene.job, 1)->node, 2 * MINUTE);
    play(&scene, 90 * SECOND);
    CHECK_INT(scene.running, 3);
    CHECK_STR(play(&scene, 20 * SECOND), "migrate 3>2");
}

TEST(profiles, a_comeback_is_made_only_for_workers_that_help)
{
    for (int helps = 0; helps < 2; helps++) {
        SCENE scene;
        REQUIRE(scene_open(&scene, CONFIG(""), 4, 4));
        scene.flat_from = helps ? 4 : 3;
        scene.total = 20000;
        play(&scene, 20 * MINUTE);
        sim_reclaim(scene.rig.sim, sim_worker(scene.rig.sim, scene.job, 1)->node, 2 * MINUTE);
        CHECK_STR(play(&scene, 20 * MINUTE), "migrate 4>3");
        rig_add_nodes(&scene.rig, 1, true);
        CHECK_STR(play(&scene, 10 * MINUTE), helps ? "comeback 3>4" : "");
        if (!helps)
            CHECK_HAS(explained(&scene), "restart-cost");
    }
}

TEST(profiles, a_job_with_no_rate_still_comes_back_after_a_loss)
{
    SCENE scene;
    REQUIRE(scene_open(&scene, EFFICIENT, 4, 4));
    rig_play(&scene.rig, 20 * MINUTE);
    sim_reclaim(scene.rig.sim, sim_worker(scene.rig.sim, scene.job, 1)->node, 2 * MINUTE);
    CHECK_STR(rig_play(&scene.rig, 20 * MINUTE), "migrate 4>3");
    rig_add_nodes(&scene.rig, 1, true);
    CHECK_STR(rig_play(&scene.rig, HOUR), "comeback 3>4");
    CHECK_STR(rig_play(&scene.rig, HOUR), "");
}

TEST(profiles, shared_ones_are_kept_by_namespace_and_bounded_in_number_and_age)
{
    SCENE scene;
    REQUIRE(scene_open(&scene, EFFICIENT, 1, 1));
    play(&scene, 15 * MINUTE);
    struct job job = *rig_job(&scene.rig, "bert");
    struct workload workload = *job.workload;
    struct profile_store *store = job.agent->modules[MODULE_PROFILES];
    struct profile known = *profiles_view(&job).profile, fresh = {0};
    profile_add_time(&known.restart, MINUTE);
    profile_store_share(store, &job, &known, false);

    job.workload = &workload;
    workload.namespace = "elsewhere";
    profile_store_share(store, &job, &fresh, false);
    CHECK_INT(fresh.restart.count, 0);
    for (int i = 0; i < MOST_SHARED_PER_NAMESPACE + 10; i++) {
        AUTO_JSON *annotations = json_pack("{so}", "gputide/profile", json_sprintf("p%d", i));
        struct labels *labels = labels_from_json(annotations, NULL);
        workload.annotations = labels;
        profile_store_share(store, &job, &known, false);
        labels_free(labels);
    }
    CHECK_INT(json_object_size(store->shared), MOST_SHARED_PER_NAMESPACE + 1);
    profile_store_share(store, rig_job(&scene.rig, "bert"), &fresh, false);
    CHECK_INT(fresh.restart.mean, MINUTE);

    sim_delete_job(scene.rig.sim, scene.job);
    host_stop(&scene.rig.host);
    loop_step_simulated_clock(scene.rig.loop, 91 * DAY);
    rig_play(&scene.rig, MINUTE);
    REQUIRE(host_start(&scene.rig.host, EFFICIENT));
    store = scene.rig.host.agent->modules[MODULE_PROFILES];
    CHECK_INT(json_object_size(store->shared), 0);
}

TEST(profiles, what_the_planner_of_release_0_1_learnt_is_taken_over)
{
    SCENE scene;
    REQUIRE(scene_open(&scene, EFFICIENT, 2, 8));
    rig_play(&scene.rig, 2 * MINUTE);
    struct agent *agent = scene.rig.host.agent;
    AUTO_JSON *old = json_loads("{\"by_counter\": true, \"restart\": 90000, \"restarts\": 2,"
                                " \"rates\": [{\"size\": 2, \"rate\": 7200, \"hours\": 1},"
                                "  {\"size\": 4, \"rate\": 13680, \"hours\": 1}]}",
                                0, NULL);
    json_set_moment(old, "saved", agent_now(agent), agent_clock(agent));
    journal_put(agent->journal, "plans", rig_job(&scene.rig, "bert")->uid, old);
    REQUIRE(host_start(&scene.rig.host, CONFIG("")));
    rig_play(&scene.rig, MINUTE);
    CHECK_HAS(explained(&scene), "2: 2*, 4: 3.8*");
    CHECK_HAS(explained(&scene), "at each size on g5");
    CHECK_NEAR(fact(&scene, FACT_JOB_RESTART_COST), 90, 0);
}

TEST(profiles, growth_that_finds_no_room_gives_way_to_a_trial_of_fewer_workers)
{
    SCENE scene;
    REQUIRE(scene_open(
        &scene, CONFIG("growth = 'fit'; rules = ({ name = 'worth-it'; scale = 'efficient'; });"), 4,
        4));
    CHECK_STR(play(&scene, 2 * HOUR), "worth-it 4>2, worth-it 2>3");
}

TEST(profiles, a_spell_of_readings_in_another_unit_keeps_the_curve)
{
    SCENE scene;
    REQUIRE(scene_open(&scene, EFFICIENT, 2, 8));
    CHECK_STR(play(&scene, HOUR), "worth-it 2>4, worth-it 4>3");
    scene.unit = WORK_EPOCHS;
    CHECK_STR(play(&scene, 10 * MINUTE), "");
    scene.unit = WORK_SAMPLES;
    CHECK_STR(play(&scene, 30 * MINUTE), "");
    CHECK_HAS(explained(&scene), "2: 2*, 3: 3*, 4: 3*");
}

TEST(profiles, steps_without_a_total_give_no_curve)
{
    SCENE scene;
    REQUIRE(scene_open(&scene, EFFICIENT, 2, 8));
    scene.unit = WORK_STEPS;
    CHECK_STR(play(&scene, HOUR), "");
    CHECK_HAS(explained(&scene), "steps with no total");
}

TEST(profiles, a_rule_that_needs_progress_and_a_bad_name_are_pointed_out)
{
    struct faults faults = {0};
    CHECK(!config_load("gputide.conf",
                       "kubernetes = { }; policies = ({ name = \"ml\"; selector = \"a=b\";"
                       "  rules = ({ name = \"r\"; scale = \"efficient\"; }); });",
                       &faults));
    CHECK_HAS(faults.lines.count ? faults.lines.items[0] : "", "add progress = { logs = true; }");
    text_list_clear(&faults.lines);

    SCENE scene;
    REQUIRE(scene_open(&scene, EFFICIENT, 1, 1));
    sim_annotate(scene.rig.sim, scene.job, "gputide/profile", "two words");
    play(&scene, 5 * MINUTE);
    CHECK_HAS(explained(&scene), "gputide/profile has no effect");
}
