/* The service shares by the speeds that it measures, from readings that are noisy. */
#include "base/random.h"
#include "signals/work_reading.h"
#include "tests/scenarios/rig/rig.h"
#include "tests/unit/test.h"

#include <math.h>

#define CONFIG                                                                                     \
    "version = 2; mode = 'enforce'; policies = ({ name = 'ml'; selector = 'team=ml';"              \
    "elastic = 'assumed'; growth = 'fit'; rules = ({ name = 'grow'; scale = 'max'; }); });"
#define SCENE CLEANUP(scene_clear) struct scene

static const msec tick = MINUTE;

struct trainer {
    struct sim_job *job;
    double hours, serial; /* its whole run at size 1, and Amdahl's share */
    double done;
    int running;
    bool is_silent;
};

struct scene {
    struct rig rig;
    struct trainer trainers[3];
    int count;
    double noise;
    struct random random;
};

static void scene_clear(struct scene *scene)
{
    rig_clear(&scene->rig);
}

static struct trainer *add_trainer(struct scene *scene, const char *name, int size, double hours,
                                   double serial)
{
    struct trainer *trainer = &scene->trainers[scene->count++];
    *trainer = (struct trainer){.hours = hours, .serial = serial};
    trainer->job = sim_add_job(scene->rig.sim, name, "team=ml", size);
    return trainer;
}

static void train(struct scene *scene, struct trainer *trainer)
{
    int running = sim_running(scene->rig.sim, trainer->job);
    bool follows = running == trainer->running;
    double luck = 1 + scene->noise * (double)random_between(&scene->random, -100, 100) / 100;
    if (follows && running)
        trainer->done += luck * running / (1 + trainer->serial * (running - 1)) * tick / HOUR;
    trainer->running = running;
    struct job *job = scene->rig.host.agent ? rig_job(&scene->rig, trainer->job->name) : NULL;
    if (!job || !running || trainer->is_silent)
        return;
    struct work_reading reading = {loop_steady(scene->rig.loop), trainer->done, trainer->hours,
                                   WORK_SAMPLES, follows};
    JOB_MODULES_CALL(job, progressed, job, &reading);
    job_touch(job);
}

/* Gives the number of resizes. */
static int play(struct scene *scene, msec span)
{
    int resizes = 0;
    for (msec played = 0; played < span; played += tick) {
        for (const char *made = rig_play(&scene->rig, tick); *made; made++)
            resizes += *made == '>';
        for (int i = 0; i < scene->count; i++)
            train(scene, &scene->trainers[i]);
    }
    return resizes;
}

static const char *explained(struct scene *scene, const char *name)
{
    static char text[16 * KIB];
    AUTO_JSON *row = rig_explain(&scene->rig, name);
    AUTO_FREE char *whole = json_to_text(row);
    text_copy(text, sizeof text, whole);
    return text;
}

TEST(sharing_speed, the_shorter_job_gets_more_and_a_silent_one_its_equal_share)
{
    SCENE scene = {0};
    REQUIRE(rig_start(&scene.rig, 12, CONFIG));
    struct trainer *brief = add_trainer(&scene, "brief", 4, 100, 0);
    struct trainer *lengthy = add_trainer(&scene, "lengthy", 4, 2000, 0);
    struct trainer *silent = add_trainer(&scene, "silent", 4, 10, 0);
    silent->is_silent = true;
    CHECK_INT(play(&scene, 2 * HOUR), 2);
    CHECK_INT(brief->running, 7);
    CHECK_INT(lengthy->running, 1);
    CHECK_INT(silent->running, 4);
    CHECK_HAS(explained(&scene, "lengthy"),
              "1 by speed; an equal share is 4, and max_slowdown assures it of 1; one more worker");
    CHECK_HAS(explained(&scene, "lengthy"), "it competes with Job/ml/brief");
    CHECK_HAS(explained(&scene, "silent"), "an equal one, as its speed has not been measured");
}

TEST(sharing_speed, noise_passes_no_worker_between_like_jobs)
{
    SCENE scene = {.noise = 0.3};
    REQUIRE(rig_start(&scene.rig, 8, CONFIG));
    add_trainer(&scene, "a", 4, 500, 0.05);
    add_trainer(&scene, "b", 4, 500, 0.05);
    CHECK_INT(play(&scene, 8 * HOUR), 0);
}

TEST(sharing_speed, neither_a_kill_nor_a_dead_source_moves_a_worker)
{
    SCENE scene = {0};
    REQUIRE(rig_start(&scene.rig, 8, CONFIG));
    struct trainer *brief = add_trainer(&scene, "brief", 4, 12, 0);
    struct trainer *lengthy = add_trainer(&scene, "lengthy", 4, 120, 0);
    play(&scene, HOUR);
    CHECK_INT(brief->running, 7);
    brief->is_silent = lengthy->is_silent = true;
    host_kill(&scene.rig.host);
    REQUIRE(host_start(&scene.rig.host, CONFIG));
    CHECK_STR(rig_play(&scene.rig, DAY), "");
    job_touch(rig_job(&scene.rig, "lengthy"));
    CHECK_STR(rig_play(&scene.rig, HOUR), "");
}

TEST(sharing_speed, growth_that_made_a_job_slower_is_taken_back_for_good)
{
    SCENE scene = {0};
    REQUIRE(rig_start(&scene.rig, 2, CONFIG));
    struct trainer *trainer = add_trainer(&scene, "a", 2, 500, 2);
    play(&scene, HOUR);
    rig_add_nodes(&scene.rig, 6, true);
    CHECK_INT(play(&scene, 3 * HOUR), 2);
    CHECK_INT(trainer->running, 2);
    CHECK_HAS(explained(&scene, "a"), "by its curve it gains next to nothing beyond");
}
