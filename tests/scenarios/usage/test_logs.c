/* Progress from logs: the right figure, or none. A step takes two seconds unless a test says. */
#include "agent/core/alert.h"
#include "tests/scenarios/usage/printing.h"
#include "tests/unit/test.h"

#include <math.h>
#include <string.h>

#define STEP (2 * SECOND)
#define FACT(id) printing_fact(&scene, FACT_JOB_##id)
#define CHECK_RATE(want) CHECK_NEAR(FACT(RATE) / (want), 1, 0.03)
#define PATTERN "progress = { pattern = 'step {step}/{total}'; };"

static void settle(struct printing *scene)
{
    rig_play(&scene->rig, 15 * SECOND);
}

static bool alerts(const struct printing *scene, const char *reason)
{
    AUTO_FREE char *key = xasprintf("progress/%s/%s", reason, rig_job(&scene->rig, "bert")->uid);
    return alert_is_standing(scene->rig.host.agent, key);
}

/* Prints lines for the pattern. Returns how far the rate was ever off, as a share of the truth. */
static double count_up(struct printing *scene, int from, int to, int total, msec each)
{
    double worst = 0;
    for (int step = from + 1; step <= to; step++) {
        sim_run(scene->rig.sim, each);
        printing_say(scene, "step %d/%d token=hunter2\n", step, total);
        double rate = printing_fact(scene, FACT_JOB_RATE);
        if (isfinite(rate))
            worst = fmax(worst, fabs(rate * total * (double)STEP / SECOND - 1));
    }
    return worst;
}

TEST(logs, a_bar_gives_the_rate_the_fraction_and_the_time_left)
{
    for (int holds_back = 0; holds_back < 2; holds_back++) {
        PRINTING scene;
        REQUIRE(printing_start(&scene, 2, READS_LOGS, ""));
        scene.holds_back = holds_back;
        CHECK(isinf(FACT(DONE)));
        CHECK_HAS(printing_explained(&scene), "no progress line has been found");
        printing_train(&scene, "", 0, 0, 900, 2000, STEP);
        CHECK_RATE(1 / 4000.0);
        CHECK_NEAR(FACT(DONE), holds_back ? 0.39 : 0.45, holds_back ? 0.06 : 0.005);
        CHECK_NEAR(FACT(ETA), 4000 * (1 - FACT(DONE)), 80);
        CHECK_HAS(printing_explained(&scene), "reads a tqdm bar from pod bert-0");
    }
}

TEST(logs, a_slow_bar_that_is_held_back_is_no_stall_but_its_end_is)
{
    PRINTING scene;
    REQUIRE(printing_start(&scene, 2, READS_LOGS, ""));
    scene.holds_back = true;
    for (int step = 0; step < 700; step += 10) {
        printing_train(&scene, "", 0, step, step + 10, 2000, 5 * SECOND);
        CHECK(step < 300 || isfinite(FACT(RATE)));
        CHECK(!alerts(&scene, "stalled"));
    }
    CHECK_RATE(1 / 10000.0);
    rig_play(&scene.rig, 80 * MINUTE);
    CHECK(isinf(FACT(RATE)));
    CHECK(alerts(&scene, "stalled"));
}

TEST(logs, other_bars_do_not_count)
{
    PRINTING scene;
    REQUIRE(printing_start(&scene, 2, READS_LOGS, ""));
    printing_train(&scene, "Loading checkpoint shards: ", 0, 0, 4, 4, 10 * SECOND);
    printing_train(&scene, "", 0, 0, 10, 10, SECOND);
    settle(&scene);
    CHECK(isinf(FACT(DONE)));
    printing_say(&scene, "\n");
    printing_train(&scene, "", 0, 0, 200, 1000, STEP);

    printing_say(&scene, "\n");
    for (int step = 1; step <= 50; step++) {
        sim_run(scene.rig.sim, SECOND);
        printing_draw(&scene, "", step, 5000, step * SECOND, SECOND);
        printing_say(&scene, "\033[A\n");
    }
    printing_train(&scene, "", 0, 0, 50, 60, SECOND);
    CHECK_NEAR(FACT(DONE), 0.2, 1e-9);
    CHECK_RATE(1 / 2000.0);

    printing_train(&scene, "", -50, 200, 1000, 1000, STEP);
    printing_say(&scene, "\n");
    printing_train(&scene, "", 0, 0, 30, 60, SECOND);
    CHECK_NEAR(FACT(DONE), 1, 0);
    CHECK_NEAR(FACT(ETA), 0, 0);
}

TEST(logs, the_rate_doubles_with_the_job_though_its_steps_do_not)
{
    PRINTING scene;
    REQUIRE(printing_start(&scene, 2, READS_LOGS, ""));
    printing_train(&scene, "", 0, 0, 200, 4000, STEP);
    CHECK_RATE(1 / 8000.0);
    sim_resize(scene.rig.sim, scene.job, 4);
    rig_play(&scene.rig, MINUTE);
    CHECK(isinf(FACT(RATE)));
    printing_say(&scene, "\n");
    printing_train(&scene, "", 0, 0, 200, 2000, STEP);
    CHECK_RATE(1 / 4000.0);
}

TEST(logs, epochs_need_their_number_to_give_a_fraction)
{
    PRINTING scene;
    REQUIRE(printing_start(&scene, 2, READS_LOGS, ""));
    for (int epoch = 0; epoch < 5; epoch++) {
        AUTO_FREE char *title = xasprintf("Epoch %d: ", epoch);
        printing_train(&scene, title, 0, 0, epoch < 4 ? 50 : 25, 50, STEP);
    }
    settle(&scene);
    CHECK_RATE(1 / 100.0);
    CHECK(isinf(FACT(DONE)));
    CHECK_HAS(printing_explained(&scene), "the number of epochs is not known");
    sim_annotate(scene.rig.sim, scene.job, "gputide/work", "10");
    settle(&scene);
    CHECK_NEAR(FACT(DONE), 0.45, 1e-9);
    CHECK(!strstr(printing_explained(&scene), "has no effect"));
}

TEST(logs, a_bar_that_starts_again_does_not_cover_the_run)
{
    PRINTING scene;
    REQUIRE(printing_start(&scene, 2, READS_LOGS, ""));
    for (int epoch = 0; epoch < 5; epoch++)
        printing_train(&scene, "", 0, 0, epoch < 4 ? 50 : 25, 50, STEP);
    CHECK_RATE(1 / 100.0);
    CHECK(isinf(FACT(DONE)));
}

TEST(logs, megatron_is_found_on_the_last_rank_and_counted_in_samples)
{
    PRINTING scene;
    REQUIRE(printing_start(&scene, 6, READS_LOGS, ""));
    scene.rank = 5;
    for (int step = 10; step <= 300; step += 10) {
        rig_play(&scene.rig, 10 * STEP);
        printing_say(&scene, " iteration %8d/%8d | consumed samples: %12d |\n", step, 1200,
                     512 * step);
    }
    settle(&scene);
    CHECK_RATE(256);
    CHECK_NEAR(FACT(DONE), 0.25, 1e-9);
    CHECK_HAS(printing_explained(&scene), "iteration lines from pod bert-5");
}

TEST(logs, nothing_that_happens_to_a_log_gives_a_wrong_rate)
{
    for (int sign = -1; sign <= 1; sign++) {
        PRINTING scene;
        REQUIRE(printing_start(&scene, 5, PATTERN, ""));
        scene.skew = sign * 10 * MINUTE;
        CHECK_NEAR(count_up(&scene, 0, 200, 5000, STEP), 0, 0.03);
        CHECK_RATE(1 / 10000.0);

        printing_rotate(&scene);
        CHECK_NEAR(count_up(&scene, 200, 230, 5000, STEP), 0, 0.03);
        CHECK_RATE(1 / 10000.0);

        /* An evaluation's line, and half of one. */
        printing_say(&scene, "step 5/20\n");
        sim_run(scene.rig.sim, STEP);
        printing_say(&scene, "step 2/5000\n");
        CHECK_NEAR(count_up(&scene, 231, 400, 5000, STEP), 0, 0.03);

        /* It resumes from a checkpoint at step 300, by running through the steps before it. */
        rig_play(&scene.rig, 20 * SECOND);
        for (int step = 30; step <= 300; step += 30) {
            sim_run(scene.rig.sim, SECOND / 2);
            printing_say(&scene, "step %d/5000\n", step);
        }
        CHECK_NEAR(count_up(&scene, 300, 450, 5000, STEP), 0, 0.03);
        CHECK_RATE(1 / 10000.0);

        scene.rank = 2;
        CHECK_NEAR(count_up(&scene, 450, 620, 5000, STEP), 0, 0.03);
        CHECK_RATE(1 / 10000.0);
        CHECK_HAS(printing_explained(&scene), "from pod bert-2");
        CHECK(!strstr(printing_explained(&scene), "hunter2"));
    }
}

TEST(logs, a_master_is_read_though_it_is_no_worker)
{
    PRINTING scene;
    REQUIRE(printing_start(&scene, 1, PATTERN, ""));
    struct sim *sim = scene.rig.sim;
    sim_delete_job(sim, scene.job);
    scene.job = sim_create_job(
        sim, &(struct sim_job_spec){
                 .name = "bert", .label = "team=ml", .size = 2, .kind = SIM_PYTORCH_JOB});
    REQUIRE(printing_configure(&scene, PATTERN, ""));
    rig_play(&scene.rig, MINUTE);
    json_t *master = json_deep_copy(
        sim_server_get(&sim->server, "pods", SIM_NAMESPACE, sim_worker(sim, scene.job, 0)->name));
    json_set_text(json_at(master, "metadata"), "name", scene.pod = "bert-master-0");
    json_object_del(json_at(master, "metadata"), "uid");
    json_object_del(json_at(master, "metadata"), "labels");
    sim_server_put(&sim->server, "pods", master);
    count_up(&scene, 0, 20, 100, STEP);
    CHECK_HAS(printing_explained(&scene), "from pod bert-master-0");
}

TEST(logs, where_all_workers_print_one_is_read)
{
    PRINTING scene;
    REQUIRE(printing_start(&scene, 3, PATTERN, ""));
    for (int step = 1; step <= 12; step++) {
        rig_play(&scene.rig, 2 * MINUTE - 900);
        for (scene.rank = 0; scene.rank < 3; scene.rank++) {
            printing_say(&scene, "step %d/100\n", step);
            sim_run(scene.rig.sim, 300);
            printing_say(&scene, "step %d/100\n", step);
        }
    }
    settle(&scene);
    CHECK_RATE(1 / 12000.0);
    int before = scene.reads;
    rig_play(&scene.rig, MINUTE);
    CHECK_INT(scene.reads - before, 6);
}

TEST(logs, a_new_agent_knows_at_once_and_a_reload_forgets_nothing)
{
    PRINTING scene;
    REQUIRE(printing_start(&scene, 2, READS_LOGS, ""));
    host_stop(&scene.rig.host);
    scene.holds_back = true;
    printing_train(&scene, "", 0, 0, 10000, 20000, STEP);
    printing_say(&scene, "\n");
    REQUIRE(printing_configure(&scene, READS_LOGS, ""));
    rig_play(&scene.rig, 2 * SECOND);
    CHECK_NEAR(FACT(DONE), 0.5, 0);
    CHECK_RATE(1 / 40000.0);

    printing_rotate(&scene);
    REQUIRE(host_reload(&scene.rig.host,
                        "mode = 'enforce';" READS_LOGS
                        "policies = ({ name = 'ml'; selector = 'team=ml'; max = 5; });"));
    settle(&scene);
    CHECK_NEAR(FACT(DONE), 0.5, 0);
    REQUIRE(host_reload(&scene.rig.host, "policies = ({ name = 'ml'; selector = 'team=ml'; });"));
    int before = scene.reads;
    rig_play(&scene.rig, MINUTE);
    CHECK(isinf(FACT(DONE)));
    CHECK_INT(scene.reads, before);
}

TEST(logs, a_log_that_cannot_be_read_is_unknown_and_no_stall)
{
    static const char *const cases[][2] = {
        {"HTTP 403: forbidden", "apply the role"},
        {"HTTP 500: unsupported log format: hunter2", "cannot be read (HTTP 500)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        PRINTING scene;
        REQUIRE(printing_start(&scene, 2, PATTERN, ""));
        count_up(&scene, 0, 100, 5000, STEP);
        scene.fail = cases[i][0];
        rig_play(&scene.rig, 30 * MINUTE);
        CHECK(isinf(FACT(RATE)) && isinf(FACT(DONE)));
        CHECK_HAS(printing_explained(&scene), cases[i][1]);
        CHECK_HAS(host_log(&scene.rig.host), cases[i][1]);
        CHECK(!host_count(&scene.rig.host, "hunter2") && !alerts(&scene, "stalled"));
        scene.fail = NULL;
        count_up(&scene, 1000, 1050, 5000, STEP);
        CHECK_NEAR(FACT(DONE), 0.21, 0.003);
    }
}

TEST(logs, a_flood_that_hides_the_progress_is_no_stall)
{
    PRINTING scene;
    REQUIRE(printing_start(&scene, 1, "progress = { logs = true; stall_after = '1m'; };", ""));
    printing_train(&scene, "", 0, 0, 50, 1000, STEP);
    for (int round = 0; round < 30; round++) {
        for (int line = 0; line < 600; line++)
            printing_say(&scene, "x\n");
        rig_play(&scene.rig, 5 * SECOND);
    }
    CHECK(!alerts(&scene, "stalled"));
    rig_play(&scene.rig, 3 * MINUTE);
    CHECK(alerts(&scene, "stalled"));
}

TEST(logs, a_job_that_prints_nothing_after_a_resize_has_not_recovered)
{
    PRINTING scene;
    REQUIRE(printing_start(&scene, 2, READS_LOGS,
                           "resize_by = 'restart'; rules = ({ name = 'half'; "
                           "when = 'job.done > 0.2'; for = '0s'; scale = '3'; });"));
    printing_train(&scene, "", 0, 0, 201, 1000, STEP);
    CHECK_STR(rig_play(&scene.rig, 10 * MINUTE), "half 2>3");
    CHECK(!alerts(&scene, "not-recovered"));
    rig_play(&scene.rig, 10 * MINUTE);
    CHECK(alerts(&scene, "not-recovered"));
    CHECK(isinf(FACT(DONE)));
}

TEST(logs, a_deadline_needs_no_work_annotation)
{
    const char *policy = "min = 2; max = 2; rules = ({ name = 'due'; scale = 'plan'; });";
    PRINTING scene;
    REQUIRE(printing_start(&scene, 2, READS_LOGS, policy));
    sim_annotate(scene.rig.sim, scene.job, "gputide/deadline", "10h");
    settle(&scene);
    CHECK_HAS(printing_explained(&scene), "its work is not known, as no progress line");
    printing_train(&scene, "", 0, 0, 360, 3600, STEP);
    settle(&scene);
    AUTO_JSON *row = rig_explain(&scene.rig, "bert");
    CHECK_NEAR(json_number_value(json_at(row, "plan.work_done")), 0.1, 1e-4);
    CHECK_NEAR(json_number_value(json_at(row, "plan.slack_seconds")), 7.8 * 3600, 0.3 * 3600);
    CHECK_HAS(printing_explained(&scene), "0.1 of 1 done (measured)");
    CHECK(!strstr(printing_explained(&scene), "has no effect"));

    /* The plan outlasts the service and the log. */
    host_stop(&scene.rig.host);
    printing_rotate(&scene);
    REQUIRE(printing_configure(&scene, READS_LOGS, policy));
    settle(&scene);
    CHECK(isinf(FACT(DONE)));
    CHECK_HAS(printing_explained(&scene), "0.1 of 1 done (measured)");
}

static void report_status(struct printing *scene, int percent, int seconds_left)
{
    sim_server_merge(&scene->rig.sim->server, "trainjobs", SIM_NAMESPACE, "bert",
                     json_pack("{s{s{si si ss}}}", "status", "trainerStatus", "progressPercentage",
                               percent, "estimatedRemainingSeconds", seconds_left,
                               "lastUpdatedTime", time_format(loop_wall(scene->rig.loop)).text));
    settle(scene);
}

TEST(logs, a_train_job_gives_its_progress_in_its_status)
{
    PRINTING scene;
    REQUIRE(printing_start(&scene, 1, READS_LOGS, ""));
    struct sim_server *server = &scene.rig.sim->server;
    AUTO_JSON *pod = json_deep_copy(sim_server_get(server, "pods", SIM_NAMESPACE,
                                                   sim_worker(scene.rig.sim, scene.job, 0)->name));
    sim_delete_job(scene.rig.sim, scene.job);
    json_object_set_new(pod, "metadata",
                        json_pack("{ss ss s{ss ss}}", "name", "bert-node-0-0", "namespace",
                                  SIM_NAMESPACE, "labels", "jobset.sigs.k8s.io/jobset-name", "bert",
                                  "jobset.sigs.k8s.io/replicatedjob-name", "node"));
    sim_server_install(server, "trainer.kubeflow.org", "v1alpha1", "trainjobs");
    sim_server_put(server, "trainjobs",
                   json_pack("{s{ss ss s{ss}}}", "metadata", "name", "bert", "namespace",
                             SIM_NAMESPACE, "labels", "team", "ml"));
    sim_server_put(server, "pods", json_incref(pod));
    REQUIRE(printing_configure(&scene, READS_LOGS, ""));
    rig_play(&scene.rig, MINUTE);

    report_status(&scene, 250, 900);
    CHECK(isinf(FACT(DONE)));
    report_status(&scene, 25, 900);
    CHECK_NEAR(FACT(DONE), 0.25, 0);
    CHECK_NEAR(FACT(ETA), 900, 0);
    CHECK_RATE(1 / 1200.0);
    CHECK_HAS(printing_explained(&scene), "reads status.trainerStatus");
    rig_play(&scene.rig, 6 * MINUTE);
    CHECK(isinf(FACT(ETA)) && isinf(FACT(RATE)));
}
