/* The ledger of the real agent on the simulator, against figures worked out on paper. */
#include "agent/core/log_entry.h"
#include "agent/report/formats.h"
#include "agent/report/load.h"
#include "providers/kube/objects.h"
#include "tests/scenarios/report/reading.h"
#include "tests/unit/test.h"

#define SCENE CLEANUP(scene_clear) struct scene

#define POLICIES                                                                                   \
    "policies = ({ name = \"research\"; selector = \"team=research\"; min = 2; max = 8; rules = (" \
    "{ name = \"idle\"; when = \"gpu.util < 20\"; scale = \"min\"; },"                             \
    "{ name = \"busy\"; when = \"gpu.util > 50 and job.size < job.initial and time.hour >= 12\";"  \
    "  scale = \"initial\"; }); });"

struct scene {
    struct rig rig;
    msec resized[4];
    size_t resizes;
    json_t *report;
};

static void on_entry(void *context, const struct log_entry *entry)
{
    struct scene *scene = context;
    if (entry->type == ENTRY_RESIZE && scene->resizes < COUNT_OF(scene->resized))
        scene->resized[scene->resizes++] = loop_wall(scene->rig.loop);
}

static void start_agent(struct scene *scene, const char *mode)
{
    AUTO_FREE char *text = xasprintf("mode = '%s';" POLICIES, mode);
    CHECK(host_start(&scene->rig.host, text));
}

/* Spot costs 0.50 and on-demand 1.00. */
static void scene_open(struct scene *scene, int spot_nodes)
{
    *scene = (struct scene){0};
    rig_open_at(&scene->rig, spot_nodes, RIG_MONDAY);
    scene->rig.logged = on_entry;
    scene->rig.context = scene;
}

static void scene_clear(struct scene *scene)
{
    rig_clear(&scene->rig);
    json_decref(scene->report);
}

static void run_to(struct scene *scene, double hour)
{
    sim_run(scene->rig.sim, RIG_MONDAY + (msec)(hour * (double)HOUR) - loop_wall(scene->rig.loop));
}

static const json_t *rows_of(struct scene *scene, struct report_query query)
{
    json_decref(scene->report);
    scene->report = rig_report(&scene->rig, query);
    return json_at(scene->report, "rows");
}

static const json_t *only_row(struct scene *scene)
{
    const json_t *rows = rows_of(scene, (struct report_query){.by.job = true});
    CHECK_INT((int64_t)json_array_size(rows), 1);
    return json_array_get(rows, 0);
}

static void remove_empty_nodes(struct scene *scene, int count)
{
    struct sim_node *node;
    DL_FOREACH (scene->rig.sim->nodes, node)
        if (!node->pod && count-- > 0)
            sim_reclaim(scene->rig.sim, node, 0);
}

TEST(report, a_day_adds_up)
{
    SCENE scene;
    scene_open(&scene, 8);
    struct sim_job *job = sim_add_job(scene.rig.sim, "bert", "team=research", 8);
    start_agent(&scene, "enforce");
    run_to(&scene, 4);
    job->util = 5;
    run_to(&scene, 6);
    remove_empty_nodes(&scene, 4);
    run_to(&scene, 8);
    host_stop(&scene.rig.host);
    scene.rig.zone->price = SIM_ON_DEMAND * 6 / 10;
    run_to(&scene, 10);
    start_agent(&scene, "enforce");
    run_to(&scene, 14);
    for (int i = 0; i < 4; i++)
        sim_add_node(scene.rig.sim, scene.rig.zone, true);
    job->util = 90;
    run_to(&scene, 24);
    REQUIRE(scene.resizes == 2);

    /* 8 workers until the six have stopped, 2 until it grows, then 8; 08:00 to 10:00 is not seen.
     */
    double shrunk = ledger_hours(scene.resized[0] + SIM_POD_STOP - RIG_MONDAY);
    double grown = ledger_hours(scene.resized[1] - RIG_MONDAY);
    double early = 8 * shrunk + 2 * (8 - shrunk), late = 2 * (grown - 10) + 8 * (24 - grown);
    double spend = 0.5 * early + 0.6 * late, fixed = 8 * (8 * 0.5 + 14 * 0.6);
    const json_t *row = only_row(&scene);
    CHECK_STR(json_text_at(row, "job"), "Job/ml/bert");
    CHECK_STR(json_text_at(row, "currency"), "USD");
    CHECK_FIGURE(row, "observed_hours", 22, 0.001);
    CHECK_FIGURE(row, "unobserved_hours", 2, 0.001);
    CHECK_FIGURE(row, "gpu_hours", early + late, 0.01);
    CHECK_FIGURE(row, "running_gpu_hours",
                 early + late - ledger_hours(14 * SIM_POD_START + 6 * SIM_POD_STOP), 0.01);
    CHECK_FIGURE(row, "spend", spend, 0.01);
    CHECK_FIGURE(row, "modelled_fixed_spend", fixed, 0.01);
    CHECK_FIGURE(row, "modelled_saving", fixed - spend, 0.01);
    CHECK_FIGURE(row, "released_gpu_hours", 8 * 22 - early - late, 0.01);
    /* Four of the six nodes went at 06:00. */
    CHECK_FIGURE(row, "freed_node_hours", 4 * (2 + grown - 10), 0.01);
    CHECK_FIGURE(row, "modelled_freed_node_saving", 4 * (2 * 0.5 + (grown - 10) * 0.6), 0.01);
    CHECK_FIGURE(row, "resizes", 2, 0);
    CHECK_FIGURE(row, "minutes_lost", (double)(SIM_POD_STOP + SIM_POD_START) / MINUTE, 0.05);
    CHECK_FIGURE(row, "unpriced_hours", 0, 0.001);
    CHECK(json_is_null(json_object_get(row, "work")) &&
          json_is_null(json_object_get(row, "cost_per_work")));
    CHECK_STR(json_text_at(scene.report, "basis.minutes_lost"), "modelled");
    CHECK_STR(json_text_at(scene.report, "basis.spend"), "measured");

    /* Two minutes into a slice, and into the outage. */
    row = json_array_get(
        rows_of(&scene, (struct report_query){.since = RIG_MONDAY + 7 * HOUR + 2 * MINUTE,
                                              .until = RIG_MONDAY + 9 * HOUR}),
        0);
    CHECK_FIGURE(row, "spend", 58.0 / 60, 0.001);
    CHECK_FIGURE(row, "unobserved_hours", 1, 0.001);
    CHECK_FIGURE(row, "gpu_util", 5, 0.001);
    CHECK_FIGURE(row, "resizes", 0, 0);

    AUTO_REPORT report = {0};
    AUTO_BUF page = BUF(LARGEST_PAGE);
    rig_load_report(&scene.rig, (struct report_query){.as_page = true}, &report);
    report_write_page(&report, &page);
    CHECK_HAS(buf_text(&page), "Unobserved from 2027-03-01 08:00 to 2027-03-01 10:00");
    CHECK_HAS(buf_text(&page), "<b>8 → 2</b>");
    CHECK_HAS(buf_text(&page), "<b>2 → 8</b>");

    /* A replay's decisions stand in for the live ones. */
    AUTO_REPORT replayed = {0};
    AUTO_JSON *decisions = json_pack("[{ss ss si si}]", "time", "2027-03-01T03:00:00Z", "job",
                                     "Job/ml/bert", "from", 8, "to", 4);
    struct report_source source = {
        .state_dir = scene.rig.host.state_dir, .now = RIG_MONDAY + DAY, .decisions = decisions};
    REQUIRE(report_load(&replayed, &(struct report_query){.since = RIG_MONDAY, .as_page = true},
                        &source, &(struct error){0}));
    buf_reset(&page);
    report_write_page(&replayed, &page);
    CHECK_HAS(buf_text(&page), "<b>8 → 4 (not made)</b>");
    CHECK_HAS(buf_text(&page), "Decisions and events: 1<");
}

TEST(report, a_day_that_was_not_seen_is_not_a_zero)
{
    SCENE scene;
    scene_open(&scene, 2);
    sim_add_job(scene.rig.sim, "bert", "team=research", 2);
    start_agent(&scene, "enforce");
    run_to(&scene, 1);
    host_stop(&scene.rig.host);
    run_to(&scene, 50);
    /* The same while the service is still stopped, and once it is back. */
    for (int back = 0; back < 2; back++) {
        const json_t *rows = rows_of(&scene, (struct report_query){.by.period = PERIOD_DAY});
        CHECK_INT((int64_t)json_array_size(rows), 3);
        CHECK_FIGURE(json_array_get(rows, 0), "unobserved_hours", 23, 0.001);
        const json_t *tuesday = json_array_get(rows, 1);
        CHECK_STR(json_text_at(tuesday, "period"), "2027-03-02");
        CHECK_FIGURE(tuesday, "unobserved_hours", 24, 0.001);
        CHECK(json_is_null(json_object_get(tuesday, "spend")) &&
              json_is_null(json_object_get(tuesday, "resizes")));
        if (!back)
            start_agent(&scene, "enforce");
        run_to(&scene, 51 + back);
    }
    const json_t *rows = rows_of(&scene, (struct report_query){.since = RIG_MONDAY + 40 * HOUR});
    CHECK_FIGURE(json_array_get(rows, 0), "unobserved_hours", 10, 0.001);
}

TEST(report, an_api_outage_is_unobserved_and_a_price_outage_unpriced)
{
    SCENE scene;
    scene_open(&scene, 4);
    sim_add_job(scene.rig.sim, "bert", "team=research", 4);
    scene.rig.sim->market.down = true;
    start_agent(&scene, "enforce");
    run_to(&scene, 1);
    const json_t *row = only_row(&scene);
    CHECK_FIGURE(row, "unpriced_hours", 1, 0.001);
    CHECK_FIGURE(row, "gpu_hours", 4, 0.01);
    CHECK(json_is_null(json_object_get(row, "spend")) &&
          json_is_null(json_object_get(row, "modelled_saving")));

    run_to(&scene, 2);
    sim_server_set_down(&scene.rig.sim->server, true);
    run_to(&scene, 4);
    sim_server_set_down(&scene.rig.sim->server, false);
    scene.rig.sim->market.down = false;
    run_to(&scene, 6);
    row = only_row(&scene);
    double observed = json_real_at(row, "observed_hours", 0);
    CHECK_FIGURE(row, "unobserved_hours", 2, 0.1);
    CHECK_FIGURE(row, "unobserved_hours", 6 - observed, 0.001);
    CHECK_FIGURE(row, "spend", 4 * 0.5 * (observed - json_real_at(row, "unpriced_hours", 0)),
                 0.001);
}

TEST(report, a_dry_run_is_marked_and_saves_nothing_yet)
{
    SCENE scene;
    scene_open(&scene, 8);
    sim_add_job(scene.rig.sim, "bert", "team=research", 8)->util = 0;
    start_agent(&scene, "dry-run");
    run_to(&scene, 2);
    host_stop(&scene.rig.host);
    start_agent(&scene, "enforce");
    run_to(&scene, 3);
    const json_t *rows = rows_of(&scene, (struct report_query){.by.policy = true});
    const json_t *dry = json_array_get(rows, 0), *enforced = json_array_get(rows, 1);
    CHECK(json_true_at(dry, "dry_run") && json_is_false(json_at(enforced, "dry_run")));
    CHECK_FIGURE(dry, "spend", 8, 0.01);
    CHECK_FIGURE(dry, "modelled_saving", 0, 0);
    CHECK_FIGURE(dry, "resizes", 0, 0);
    CHECK_FIGURE(dry, "dry_run_resizes", 1, 0);
    CHECK_FIGURE(enforced, "resizes", 1, 0);
}

TEST(report, workers_that_the_market_took_are_no_saving)
{
    SCENE scene;
    scene_open(&scene, 4);
    struct sim_job *job = sim_add_job(scene.rig.sim, "bert", "team=research", 4);
    start_agent(&scene, "enforce");
    run_to(&scene, 1);
    sim_reclaim(scene.rig.sim, sim_worker(scene.rig.sim, job, 3)->node, 2 * MINUTE);
    run_to(&scene, 2);
    host_stop(&scene.rig.host);
    start_agent(&scene, "enforce");
    run_to(&scene, 3);
    CHECK_INT(job->size, 3);
    const json_t *row = only_row(&scene);
    CHECK_FIGURE(row, "gpu_hours", 4 + 2 * 3, 0.01);
    CHECK_FIGURE(row, "modelled_saving", 0, 0.001);
    CHECK_FIGURE(row, "released_gpu_hours", 0, 0.001);
    CHECK_FIGURE(row, "freed_node_hours", 0, 0.001);
}

TEST(report, on_demand_workers_cost_more_than_the_fixed_size)
{
    SCENE scene;
    scene_open(&scene, 2);
    sim_add_node(scene.rig.sim, scene.rig.zone, false);
    /* The fourth worker waits for a node, and would at any size. */
    sim_add_job(scene.rig.sim, "bert", "team=research", 4);
    start_agent(&scene, "dry-run");
    run_to(&scene, 2);
    const json_t *row = only_row(&scene);
    CHECK_FIGURE(row, "spend", 2 * (0.5 + 0.5 + 1), 0.01);
    CHECK_FIGURE(row, "on_demand_spend", 2, 0.01);
    CHECK_FIGURE(row, "modelled_saving", -1, 0.01);
}

/* The job shrinks to two at about 01:00, and leaves two nodes. */
static void shrink_and_leave_two(struct scene *scene)
{
    scene_open(scene, 4);
    struct sim_job *job = sim_add_job(scene->rig.sim, "bert", "team=research", 4);
    start_agent(scene, "enforce");
    run_to(scene, 1);
    job->util = 1;
    run_to(scene, 2);
    CHECK_INT(job->size, 2);
}

TEST(report, a_node_that_another_workload_had_to_leave_was_not_freed)
{
    SCENE scene;
    shrink_and_leave_two(&scene);
    struct sim_job *other = sim_add_job(scene.rig.sim, "other", "team=other", 1);
    run_to(&scene, 3);
    sim_drain(scene.rig.sim, sim_worker(scene.rig.sim, other, 0)->node, MINUTE);
    remove_empty_nodes(&scene, 1);
    run_to(&scene, 3.5);
    rig_add_nodes(&scene.rig, 1, true);
    run_to(&scene, 4);
    start_agent(&scene, "enforce");
    run_to(&scene, 5);
    CHECK_FIGURE(only_row(&scene), "freed_node_hours", 2, 0.05);
}

TEST(report, an_empty_node_that_was_replaced_was_not_freed_and_is_still_paid_for)
{
    SCENE scene;
    shrink_and_leave_two(&scene);
    remove_empty_nodes(&scene, 2);
    run_to(&scene, 2.02);
    rig_add_nodes(&scene.rig, 1, true);
    run_to(&scene, 4);
    CHECK_FIGURE(only_row(&scene), "freed_node_hours", 2, 0.05);
    const json_t *total = json_array_get(json_at(scene.report, "totals"), 0);
    double bill = 0.5 * (4 * 2 + 3 * 2 - 0.02);
    CHECK_FIGURE(total, "node_spend", bill, 0.01);
    CHECK_FIGURE(total, "node_empty_spend", bill - json_real_at(total, "spend", 0), 0.01);
}

TEST(report, a_placeholder_s_node_is_billed_apart)
{
    SCENE scene;
    scene_open(&scene, 2);
    sim_add_job(scene.rig.sim, "bert", "team=research", 2);
    start_agent(&scene, "enforce");
    run_to(&scene, 1);
    const struct sim_node *node =
        sim_launch_node(scene.rig.sim, scene.rig.zone, true, 1, HOUR / 10);
    run_to(&scene, 1.1);
    sim_server_put(&scene.rig.sim->server, "pods",
                   json_pack("{s{ss ss s{ss}} s{ss s[{s{s{ss}}}]} s{ss}}", "metadata", "name",
                             "ahead", "namespace", SIM_NAMESPACE, "labels", PLACEHOLDER_LABEL,
                             "bert", "spec", "nodeName", node->name, "containers", "resources",
                             "limits", "nvidia.com/gpu", "1", "status", "phase", "Running"));
    run_to(&scene, 2);
    only_row(&scene);
    const json_t *total = json_array_get(json_at(scene.report, "totals"), 0);
    CHECK_FIGURE(total, "node_spend", 5 * 0.5, 0.005);
    CHECK_FIGURE(total, "node_booting_spend", 0.1 * 0.5, 0.005);
    CHECK_FIGURE(total, "node_placeholder_spend", 0.9 * 0.5, 0.005);
}

TEST(report, a_job_that_has_gone_is_not_unobserved)
{
    SCENE scene;
    scene_open(&scene, 4);
    sim_add_job(scene.rig.sim, "seen", "team=research", 2);
    sim_add_job(scene.rig.sim, "unseen", "team=research", 2);
    start_agent(&scene, "enforce");
    run_to(&scene, 1);
    sim_server_remove(&scene.rig.sim->server, "jobs", SIM_NAMESPACE, "seen");
    run_to(&scene, 2);
    host_stop(&scene.rig.host);
    sim_server_remove(&scene.rig.sim->server, "jobs", SIM_NAMESPACE, "unseen");
    run_to(&scene, 3);
    start_agent(&scene, "enforce");
    run_to(&scene, 5);
    const json_t *rows = rows_of(&scene, (struct report_query){.by.job = true});
    CHECK_FIGURE(json_array_get(rows, 0), "observed_hours", 2, 0.001);
    CHECK_FIGURE(json_array_get(rows, 0), "unobserved_hours", 1, 0.001);
    CHECK_FIGURE(json_array_get(rows, 1), "observed_hours", 1, 0.001);
    CHECK_FIGURE(json_array_get(rows, 1), "unobserved_hours", 0, 0);
    CHECK(!json_array_size(rows_of(&scene, (struct report_query){.since = RIG_MONDAY + 4 * HOUR})));
}

TEST(report, a_clock_step_adds_no_hours)
{
    SCENE scene;
    scene_open(&scene, 2);
    sim_add_job(scene.rig.sim, "bert", "team=research", 2);
    start_agent(&scene, "enforce");
    run_to(&scene, 1.02);
    loop_step_simulated_clock(scene.rig.loop, 5 * HOUR);
    sim_run(scene.rig.sim, HOUR);
    loop_step_simulated_clock(scene.rig.loop, -30 * MINUTE);
    sim_run(scene.rig.sim, HOUR);
    CHECK_FIGURE(only_row(&scene), "gpu_hours", 2 * 3.02, 0.01);
}

TEST(report, a_step_ahead_and_back_adds_no_hours_and_no_gap)
{
    SCENE scene;
    scene_open(&scene, 2);
    sim_add_job(scene.rig.sim, "bert", "team=research", 2);
    start_agent(&scene, "enforce");
    run_to(&scene, 1.02);
    loop_step_simulated_clock(scene.rig.loop, 5 * HOUR);
    sim_run(scene.rig.sim, MINUTE);
    loop_step_simulated_clock(scene.rig.loop, -5 * HOUR);
    sim_run(scene.rig.sim, MINUTE);
    run_to(&scene, 8);
    const json_t *row = only_row(&scene);
    CHECK_FIGURE(row, "gpu_hours", 2 * 8, 0.01);
    CHECK_FIGURE(row, "unobserved_hours", 0, 0.02);
}
