/* What a dry run says that it would have saved, against figures worked out on paper. */
#include "agent/replay/recording.h"
#include "agent/report/formats.h"
#include "agent/report/summary.h"
#include "tests/scenarios/report/reading.h"
#include "tests/unit/test.h"

#define POLICY(most)                                                                               \
    "policies = ({ name = \"p\"; selector = \"team=ml\"; min = 2; max = " most ";"                 \
    "save_time = \"5m\"; rules = ("                                                                \
    "{ name = \"dear\"; when = \"price.ratio > 0.7\"; until = \"price.ratio < 0.6\";"              \
    "  scale = \"min\"; },"                                                                        \
    "{ name = \"idle\"; when = \"gpu.util < 20\"; for = \"30m\"; scale = \"min\"; },"              \
    "{ name = \"restore\"; when = \"job.size < job.initial and gpu.util > 50\";"                   \
    "  for = \"0s\"; scale = \"initial\"; }); });"
#define DRY_RUN "mode = 'dry-run';" POLICY("8")

/* Eight workers at 0.50 an hour, which have been busy for an hour. */
static struct sim_job *begin(struct rig *rig)
{
    CHECK(rig_start(rig, 8, DRY_RUN));
    struct sim_job *job = sim_add_job(rig->sim, "bert", "team=ml", 8);
    rig_play(rig, HOUR);
    return job;
}

static json_t *total_of(struct rig *rig)
{
    AUTO_JSON *report = rig_report(rig, (struct report_query){.by.job = true});
    return json_incref(json_array_get(json_at(report, "totals"), 0));
}

static int modelled_size(const struct rig *rig)
{
    AUTO_JSON *row = rig_explain(rig, "bert");
    return (int)json_int_at(row, "modelled_size", -1);
}

static json_t *replay(const struct rig *rig, const char *policy)
{
    struct faults faults = {0};
    struct config *config = config_load("other.conf", policy, &faults);
    text_list_clear(&faults.lines);
    if (!CHECK(config))
        return NULL;
    json_t *report = recording_replay(
        config, &(struct recording_query){.state_dir = rig->host.state_dir}, &(struct error){0});
    config_free(config);
    return report;
}

TEST(dry_run, an_idle_job_is_followed_down_and_up)
{
    RIG rig;
    struct sim_job *job = begin(&rig);
    job->util = 1;
    CHECK_STR(rig_play(&rig, 2 * HOUR), "idle 8>2");
    CHECK_INT(modelled_size(&rig), 2);
    CHECK(host_start(&rig.host, DRY_RUN));
    rig_play(&rig, 150 * MINUTE);
    job->util = 90;
    /* The log tells only what enforcing would do to the job as it really is. */
    CHECK_STR(rig_play(&rig, HOUR), "");
    CHECK_INT(modelled_size(&rig), 8);
    CHECK_INT(job->size, 8);
    host_stop(&rig.host);

    /* Six workers for four hours, whose nodes take ten minutes to go. */
    AUTO_JSON *report =
        rig_report(&rig, (struct report_query){.by = {.policy = true, .rule = true}});
    const json_t *total = json_array_get(json_at(report, "totals"), 0), *row;
    CHECK_FIGURE(total, "modelled_dry_run_saving", 6 * 4 * 0.5, 0.05);
    CHECK_FIGURE(total, "modelled_dry_run_node_saving", 6 * (4 - 1.0 / 6) * 0.5, 0.1);
    CHECK_FIGURE(total, "modelled_dry_run_restarts", 2, 0);
    CHECK_FIGURE(total, "modelled_dry_run_work_change", -0.8, 0.01);
    CHECK_FIGURE(total, "modelled_dry_run_same_work_saving", 12 - 0.8 * 0.5, 0.05);
    CHECK_FIGURE(total, "useful_work", 8 * 2, 1);
    CHECK_FIGURE(total, "modelled_on_demand_spend", 8 * 6.5, 0.1);
    CHECK_FIGURE(total, "modelled_saving", 0, 0);
    size_t index;
    CHECK_INT((int64_t)json_array_size(json_at(report, "rows")), 3);
    json_array_foreach (json_at(report, "rows"), index, row) {
        const char *rule = json_text_at(row, "rule");
        CHECK_FIGURE(row, "modelled_dry_run_saving", text_equal(rule, "idle") ? 12 : 0, 0.05);
        CHECK_FIGURE(row, "modelled_dry_run_restarts", rule != NULL, 0);
    }

    /* An edit with no bearing changes nothing. */
    const char *const policies[] = {POLICY("8"), POLICY("9")};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        AUTO_JSON *replayed = replay(&rig, policies[i]);
        double saving = json_real_at(total, "modelled_dry_run_saving", 0);
        CHECK_FIGURE(replayed, "modelled_dry_run_saving", saving, 0.01);
        CHECK_FIGURE(replayed, "modelled_dry_run_same_work_saving",
                     json_real_at(total, "modelled_dry_run_same_work_saving", 0), 0.01);
        CHECK_FIGURE(replayed, "modelled_dry_run_restarts", 2, 0);
        CHECK_FIGURE(replayed, "live.cost", json_real_at(total, "spend", 0), 0.01);
        CHECK_FIGURE(replayed, "cost", json_real_at(total, "spend", 0) - saving, 0.01);
        CHECK_INT(json_int_at(replayed, "differences", -1), 0);
    }
}

TEST(dry_run, a_busy_job_has_to_make_up_its_work)
{
    RIG rig;
    begin(&rig);
    rig_play(&rig, 9 * HOUR);
    rig.zone->price = SIM_ON_DEMAND * 8 / 10;
    rig_play(&rig, HOUR);
    rig.zone->price = SIM_ON_DEMAND * 65 / 100;
    rig_play(&rig, HOUR);
    CHECK_INT(modelled_size(&rig), 2);
    AUTO_JSON *total = total_of(&rig);
    double lost = -json_real_at(total, "modelled_dry_run_work_change", 0);
    double saving = json_real_at(total, "modelled_dry_run_saving", 0);
    CHECK_NEAR(lost, 6 * 2, 0.6);
    CHECK_NEAR(saving, 6 * (0.8 + 0.65), 0.5);
    CHECK_FIGURE(total, "modelled_dry_run_same_work_saving", saving - lost * 0.52, 0.2);

    AUTO_REPORT report = {0};
    AUTO_BUF page = BUF(LARGEST_PAGE);
    rig_load_report(&rig, (struct report_query){.as_page = true}, &report);
    report_write_page(&report, &page);
    CHECK_HAS(buf_text(&page), "The jobs would have done less work: on the same work");
    CHECK_HAS(buf_text(&page), "not like for like: it would have done 12.");
}

/* Two nodes, each with three idle workers and one pod of another workload, for four hours. */
static void share_nodes(struct rig *rig, const char *config)
{
    rig_open(rig, 0);
    rig->sim->market.has_large_nodes = true;
    struct sim_job *job = sim_add_job(rig->sim, "bert", "team=ml", 0);
    struct sim_job *other = sim_add_job(rig->sim, "other", "team=other", 0);
    for (int i = 1; i <= 2; i++) {
        sim_launch_node(rig->sim, rig->zone, true, SIM_LARGE_GPUS, 0);
        sim_resize(rig->sim, job, 3 * i);
        sim_resize(rig->sim, other, i);
        rig_play(rig, MINUTE);
    }
    job->util = 1;
    CHECK(host_start(&rig->host, config));
    rig_play(rig, 4 * HOUR);
}

static void check_headline(struct rig *rig, struct report_query query, const char *expected)
{
    AUTO_REPORT report = {0};
    rig_load_report(rig, query, &report);
    AUTO_SUMMARY summary = summary_of(&report, report.totals.rows);
    CHECK_HAS(summary.headline, expected);
}

TEST(report, a_shrink_that_empties_no_node_is_not_called_a_saving)
{
    RIG rig;
    share_nodes(&rig, "mode = 'enforce';" POLICY("8"));
    host_stop(&rig.host);
    check_headline(&rig, (struct report_query){.by.job = true},
                   "That is 50% less than on demand, and about the same "
                   "as at fixed size on spot.");
    /* One job has no bill of its own. */
    check_headline(&rig, (struct report_query){.by.job = true, .job = "bert"},
                   "at fixed size on spot. Of that saving, 0.00 was on nodes that then went.");
}

TEST(report, a_busy_job_that_was_shrunk_is_compared_by_its_useful_work)
{
    RIG rig;
    REQUIRE(
        rig_start(&rig, 4,
                  "mode = 'enforce'; policies = ({ name = 'p'; selector = 'team=ml';"
                  "rules = ({ name = 'dear'; when = 'price.ratio > 0.4'; scale = '2'; }); });"));
    sim_add_job(rig.sim, "bert", "team=ml", 4);
    rig_play(&rig, 4 * HOUR);
    host_stop(&rig.host);
    /* Its empty nodes stay, so it pays as much for half of the work. */
    check_headline(&rig, (struct report_query){.by.job = true},
                   "% more than at fixed size on spot.");
}

TEST(dry_run, a_node_that_others_keep_is_not_emptied)
{
    RIG rig;
    share_nodes(&rig, DRY_RUN);
    host_stop(&rig.host);
    check_headline(&rig, (struct report_query){.by.job = true},
                   "nodes cost 12.00 USD. Enforced, the policies would have saved 0.00 (0%)");
    AUTO_JSON *total = total_of(&rig);
    CHECK_FIGURE(total, "modelled_dry_run_saving", 4 * 0.5 * 3.45, 0.1);
    CHECK_FIGURE(total, "modelled_dry_run_node_saving", 0, 0);
    CHECK_FIGURE(total, "node_spend", 8 * 0.5 * 4, 0.02);
    CHECK_FIGURE(total, "node_others_spend", 2 * 0.5 * 4, 0.02);
}

TEST(dry_run, a_reclaim_that_the_real_job_gets_over_is_no_saving)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 4,
                      "version = 2; policies = ({ name = 'p'; selector = 'team=ml';"
                      "elastic = 'assumed'; min = 1; });"));
    struct sim_job *job = sim_add_job(rig.sim, "bert", "team=ml", 4);
    rig_play(&rig, HOUR);
    sim_reclaim(rig.sim, sim_worker(rig.sim, job, 1)->node, 2 * MINUTE);
    rig_play(&rig, 4 * MINUTE);
    rig_add_nodes(&rig, 1, true);
    rig_play(&rig, HOUR);
    AUTO_JSON *total = total_of(&rig);
    CHECK_INT(modelled_size(&rig), 4);
    CHECK_FIGURE(total, "modelled_dry_run_saving", 0, 0);
    CHECK_FIGURE(total, "modelled_dry_run_restarts", 0, 0);
    CHECK_FIGURE(total, "modelled_dry_run_migrations", 1, 0);
}

TEST(dry_run, growth_for_a_spot_price_waits_while_nodes_are_bought_on_demand)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 4,
                      "version = 2; policies = ({ name = 'p'; selector = 'team=ml'; min = 1;"
                      "elastic = 'assumed'; rules = ("
                      "{ name = 'idle'; when = 'gpu.util < 20'; scale = 'min'; },"
                      "{ name = 'restore'; when = 'gpu.util > 50 and offer.ratio < 0.7';"
                      "  scale = 'initial'; }); });"));
    struct sim_job *job = sim_add_job(rig.sim, "bert", "team=ml", 4);
    job->util = 1;
    rig_play(&rig, HOUR);
    rig_add_nodes(&rig, 1, false);
    job->util = 90;
    rig_play(&rig, 20 * MINUTE);
    CHECK_INT(modelled_size(&rig), 1);
    rig_add_nodes(&rig, 1, true);
    rig_play(&rig, 11 * MINUTE);
    CHECK_INT(modelled_size(&rig), 4);
}

TEST(dry_run, nodes_come_back_on_demand_until_the_autoscaler_returns_to_spot)
{
    RIG rig;
    struct sim_job *job = begin(&rig);
    job->util = 1;
    rig_play(&rig, 2 * HOUR);
    struct sim_node *dear = sim_launch_node(rig.sim, rig.zone, false, 1, 0);
    sim_add_job(rig.sim, "other", "team=other", 1);
    rig_play(&rig, MINUTE);
    job->util = 90;
    rig_play(&rig, 10 * MINUTE);
    double savings[3];
    for (size_t i = 0; i < COUNT_OF(savings); i++) {
        AUTO_JSON *total = total_of(&rig);
        savings[i] = json_real_at(total, "modelled_dry_run_node_saving", 0);
        if (i == 1) {
            sim_launch_node(rig.sim, rig.zone, true, 1, 0);
            sim_drain(rig.sim, dear, MINUTE);
        }
        rig_play(&rig, 54 * MINUTE);
    }
    CHECK_NEAR(savings[1] - savings[0], -6 * 0.5, 0.1);
    CHECK_NEAR(savings[2] - savings[1], 0, 0.6);
}

TEST(dry_run, the_owner_s_size_replaces_the_modelled_one)
{
    RIG rig;
    struct sim_job *job = begin(&rig);
    job->util = 1;
    rig_play(&rig, HOUR);
    CHECK_INT(modelled_size(&rig), 2);
    for (int i = 0; i < 3; i++) {
        sim_resize(rig.sim, job, i == 1 ? 8 : 6);
        rig_play(&rig, 20 * MINUTE);
        CHECK_INT(modelled_size(&rig), job->size);
        rig_play(&rig, HOUR);
        CHECK_INT(modelled_size(&rig), 2);
    }
}

TEST(dry_run, a_model_does_not_outlast_enforcing)
{
    RIG rig;
    struct sim_job *job = begin(&rig);
    job->util = 1;
    rig_play(&rig, HOUR);
    job->util = 30;
    CHECK(host_start(&rig.host, "mode = 'enforce';" POLICY("8")));
    rig_play(&rig, HOUR);
    CHECK_INT(modelled_size(&rig), -1);
    CHECK(host_start(&rig.host, DRY_RUN));
    rig_play(&rig, MINUTE);
    CHECK_INT(modelled_size(&rig), 8);
}

TEST(dry_run, without_a_price_the_saving_is_unknown)
{
    RIG rig;
    rig_open(&rig, 8);
    rig.sim->market.down = true;
    sim_add_job(rig.sim, "bert", "team=ml", 8)->util = 1;
    REQUIRE(host_start(&rig.host, DRY_RUN));
    rig_play(&rig, 3 * HOUR);
    AUTO_JSON *total = total_of(&rig), *replayed = replay(&rig, POLICY("8"));
    static const char *const unknown[] = {"modelled_dry_run_saving", "modelled_dry_run_node_saving",
                                          "modelled_on_demand_spend", "node_spend"};
    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        CHECK(json_is_null(json_object_get(total, unknown[i])));
    CHECK(json_is_null(json_object_get(replayed, "modelled_dry_run_saving")));
    CHECK_FIGURE(total, "modelled_dry_run_restarts", 1, 0);
}
