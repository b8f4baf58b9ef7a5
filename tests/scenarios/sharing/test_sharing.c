#include "agent/api/overview.h"
#include "agent/core/alert.h"
#include "agent/sharing/state.h"
#include "tests/scenarios/rig/rig.h"
#include "tests/unit/test.h"

#define GREEDY "rules = ({ name = \"grow\"; scale = \"max\"; });"
#define POLICY(name, keys) "{ name = \"" name "\"; selector = \"team=" name "\"; " keys " }"
#define ENFORCE(policies) "mode = \"enforce\"; policies = (" policies ");"

static void check_told(struct rig *rig, const char *name, const char *reason, const char *words)
{
    AUTO_JSON *row = rig_explain(rig, name);
    CHECK_STR(json_text_at(row, "reason"), reason);
    CHECK_HAS(json_text_at(row, "message"), words);
}

static uint64_t rounds(const struct rig *rig)
{
    return ((struct sharing *)rig->host.agent->modules[MODULE_SHARING])->rounds;
}

static double spent_today(struct rig *rig)
{
    AUTO_JSON *status = overview_of_agent(rig->host.agent);
    return json_real_at(json_array_get(json_at(status, "budgets"), 0), "per_day.used", -1);
}

TEST(sharing, a_newcomer_gets_its_share_in_one_resize_each)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 10, ENFORCE(POLICY("ml", "growth = \"fit\";" GREEDY))));
    struct sim_job *first = sim_add_job(rig.sim, "first", "team=ml", 1);
    CHECK_STR(rig_play(&rig, HOUR), "grow 1>10");
    check_told(&rig, "first", "no-room", "no node that it can use has a free place");

    struct sim_job *second = sim_add_job(rig.sim, "second", "team=ml", 5);
    CHECK_STR(rig_play(&rig, HOUR), "fair-share 10>5");
    CHECK_INT(sim_running(rig.sim, first), 5);
    CHECK_INT(sim_running(rig.sim, second), 5);
    check_told(&rig, "first", "fair-share", "competes with Job/ml/second");

    uint64_t before = rounds(&rig);
    CHECK_STR(rig_play(&rig, DAY), "");
    CHECK_INT((int64_t)(rounds(&rig) - before), 0);
}

TEST(sharing, an_odd_worker_is_not_traded)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 9, ENFORCE(POLICY("ml", "growth = \"fit\";" GREEDY))));
    struct sim_job *a = sim_add_job(rig.sim, "a", "team=ml", 1);
    struct sim_job *b = sim_add_job(rig.sim, "b", "team=ml", 1);
    rig_play(&rig, HOUR);
    CHECK_INT(a->size * b->size, 20);
    CHECK_STR(rig_play(&rig, DAY), "");
}

TEST(sharing, weight_and_priority_divide_what_the_minimums_leave)
{
    RIG rig;
    REQUIRE(rig_start(
        &rig, 13,
        ENFORCE(POLICY("a", "growth = \"fit\"; weight = 3;" GREEDY) "," POLICY(
            "b", "growth = \"fit\";" GREEDY) "," POLICY("c", "growth = \"fit\"; priority = "
                                                             "1; max = 3;" GREEDY))));
    struct sim_job *a = sim_add_job(rig.sim, "a", "team=a", 1);
    struct sim_job *b = sim_add_job(rig.sim, "b", "team=b", 1);
    rig_play(&rig, HOUR);
    struct sim_job *c = sim_add_job(rig.sim, "c", "team=c", 1);
    rig_play(&rig, 2 * HOUR);
    CHECK_INT(sim_running(rig.sim, a), 7);
    CHECK_INT(sim_running(rig.sim, b), 3);
    CHECK_INT(sim_running(rig.sim, c), 3);
}

TEST(sharing, max_load_keeps_headroom_and_is_shared_too)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 10, ENFORCE(POLICY("ml", "growth = \"fit\"; max_load = 0.8;" GREEDY))));
    struct sim_job *a = sim_add_job(rig.sim, "a", "team=ml", 1);
    CHECK_STR(rig_play(&rig, HOUR), "grow 1>8");
    check_told(&rig, "a", "no-room", "max_load = 0.8");
    struct sim_job *b = sim_add_job(rig.sim, "b", "team=ml", 1);
    CHECK_STR(rig_play(&rig, HOUR), "fair-share 8>4, grow 1>4");
    CHECK_INT(a->size + b->size, 8);
}

TEST(sharing, a_job_yields_after_the_wait_and_takes_the_room_back)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 4, ENFORCE(POLICY("ml", "min = 2; yield_after = \"10m\";"))));
    sim_add_job(rig.sim, "bert", "team=ml", 4);
    CHECK_STR(rig_play(&rig, HOUR), "");
    struct sim_job *guest = sim_add_job(rig.sim, "guest", "team=web", 1);
    CHECK_STR(rig_play(&rig, 9 * MINUTE), "");
    CHECK_STR(rig_play(&rig, 2 * MINUTE), "yield 4>3");
    CHECK_STR(rig_play(&rig, 3 * HOUR), "");
    CHECK_INT(sim_running(rig.sim, guest), 1);

    sim_resize(rig.sim, guest, 4);
    CHECK_STR(rig_play(&rig, HOUR), "yield 3>2");
    sim_resize(rig.sim, guest, 0);
    CHECK_STR(rig_play(&rig, HOUR), "room-returned 2>4");
}

TEST(sharing, a_managed_job_is_yielded_to_only_up_to_its_minimum)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 8,
                      ENFORCE(POLICY("ml", "yield_after = \"1m\";") "," POLICY(
                          "late", "min = 2; pending_timeout = \"1d\";"))));
    sim_add_job(rig.sim, "bert", "team=ml", 8);
    CHECK_STR(rig_play(&rig, HOUR), "");
    struct sim_job *late = sim_add_job(rig.sim, "late", "team=late", 6);
    CHECK_STR(rig_play(&rig, 3 * HOUR), "yield 8>6");
    CHECK_INT(sim_running(rig.sim, late), 2);
}

TEST(sharing, a_paused_job_gives_nothing)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 4, ENFORCE(POLICY("ml", "growth = \"fit\"; yield_after = \"1m\";"))));
    struct sim_job *paused = sim_add_job(rig.sim, "paused", "team=ml", 4);
    sim_annotate(rig.sim, paused, "gputide/pause", "true");
    CHECK_STR(rig_play(&rig, HOUR), "");
    sim_add_job(rig.sim, "guest", "team=web", 1);
    CHECK_STR(rig_play(&rig, HOUR), "");
    sim_annotate(rig.sim, paused, "gputide/pause", NULL);
    CHECK_STR(rig_play(&rig, SECOND), "yield 4>3");
}

TEST(sharing, a_node_that_is_being_reclaimed_is_no_room)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 2, ENFORCE(POLICY("ml", "growth = \"fit\";" GREEDY))));
    sim_add_job(rig.sim, "bert", "team=ml", 2);
    CHECK_STR(rig_play(&rig, HOUR), "");
    sim_reclaim(rig.sim, sim_add_node(rig.sim, rig.zone, true), 2 * MINUTE);
    CHECK_STR(rig_play(&rig, MINUTE), "");
    AUTO_JSON *row = rig_explain(&rig, "bert");
    AUTO_FREE char *text = json_to_text(row);
    CHECK_HAS(text, "of 3 nodes: 2 short of nvidia.com/gpu, 1 ruled out (being reclaimed)");
}

TEST(sharing, rules_see_free_and_pending_gpus)
{
    RIG rig;
    REQUIRE(
        rig_start(&rig, 6,
                  ENFORCE(POLICY("ml", "rules = ("
                                       "{ name = \"queue\"; when = \"cluster.pending_gpus >= 2\";"
                                       "  scale = \"-2\"; },"
                                       "{ name = \"spare\"; when = \"cluster.free_gpus > 1\";"
                                       "  scale = \"+1\"; });"))));
    sim_add_job(rig.sim, "bert", "team=ml", 3);
    CHECK_STR(rig_play(&rig, 2 * HOUR), "spare 3>4, spare 4>5");
    sim_add_job(rig.sim, "guest", "team=web", 3);
    CHECK_STR(rig_play(&rig, 2 * HOUR), "queue 5>3");
}

TEST(sharing, a_dry_run_foresees_the_shares_and_comes_to_rest)
{
    RIG rig;
    REQUIRE(rig_start(
        &rig, 10,
        "policies = (" POLICY("ml", "growth = \"fit\"; scale_interval = \"0s\";" GREEDY) ");"));
    sim_add_job(rig.sim, "a", "team=ml", 1);
    sim_add_job(rig.sim, "b", "team=ml", 1);
    CHECK_STR(rig_play(&rig, HOUR), "grow 1>5, grow 1>5");
    uint64_t before = rounds(&rig);
    CHECK_STR(rig_play(&rig, HOUR), "");
    CHECK_INT((int64_t)(rounds(&rig) - before), 0);
    CHECK_INT(rig.sim->server.writes, 0);
}

TEST(sharing, nothing_runs_where_nothing_is_shared)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 4, ENFORCE(POLICY("ml", "max = 3;" GREEDY))));
    sim_add_job(rig.sim, "bert", "team=ml", 1);
    CHECK_STR(rig_play(&rig, HOUR), "grow 1>3");
    const struct sharing *sharing = rig.host.agent->modules[MODULE_SHARING];
    CHECK(!sharing->view && !sharing->quotas && !sharing->rounds);

    const char *fit = ENFORCE(POLICY("ml", "max = 9; growth = \"fit\";" GREEDY));
    REQUIRE(host_reload(&rig.host, fit));
    CHECK_STR(rig_play(&rig, HOUR), "grow 3>4");
}

TEST(budgets, growth_stops_at_the_tighter_cap)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 20,
                      "budget = { gpus = 9; };" ENFORCE(POLICY(
                          "a", "budget = { per_hour = 1.7; };" GREEDY) "," POLICY("b", GREEDY))));
    struct sim_job *a = sim_add_job(rig.sim, "a", "team=a", 1);
    struct sim_job *b = sim_add_job(rig.sim, "b", "team=b", 1);
    rig_play(&rig, HOUR);
    CHECK_INT(a->size, 3);
    CHECK_INT(b->size, 6);
    check_told(&rig, "b", "budget", "the overall budget has used 9 of 9 GPUs");
    CHECK(alert_is_standing(rig.host.agent, "budget/overall/gpus/reached"));

    sim_resize(rig.sim, b, 0);
    CHECK_STR(rig_play(&rig, HOUR), "");
    check_told(&rig, "a", "budget", "the budget of policy a has used 1.50 of 1.70 USD per hour");
    CHECK(alert_is_standing(rig.host.agent, "budget/policy/a/per_hour/reached"));
    CHECK(!alert_is_standing(rig.host.agent, "budget/overall/gpus/reached"));

    rig.zone->price = SIM_ON_DEMAND * 9 / 10;
    CHECK_STR(rig_play(&rig, 3 * HOUR), "");
}

TEST(budgets, shrinking_is_opt_in_and_stops_at_the_minimum)
{
    RIG rig;
    REQUIRE(rig_start(
        &rig, 8, ENFORCE(POLICY("ml", "min = 3; budget = { per_hour = 4; shrink = true; };"))));
    sim_add_job(rig.sim, "bert", "team=ml", 8);
    CHECK_STR(rig_play(&rig, HOUR), "");
    rig.zone->price = SIM_ON_DEMAND * 8 / 10;
    CHECK_STR(rig_play(&rig, HOUR), "budget 8>5");
    rig.zone->price = SIM_ON_DEMAND * 3 / 2;
    CHECK_STR(rig_play(&rig, HOUR), "budget 5>3");
    rig.zone->price = SIM_ON_DEMAND / 2;
    CHECK_STR(rig_play(&rig, 2 * HOUR), "room-returned 3>8");
}

TEST(budgets, a_days_spend_outlives_a_restart_and_ends_at_midnight)
{
    RIG rig;
    const char *config = "budget = { per_day = 10; };" ENFORCE(POLICY("ml", "max = 6;" GREEDY));
    REQUIRE(rig_start(&rig, 8, config));
    struct sim_job *job = sim_add_job(rig.sim, "bert", "team=ml", 4);
    sim_annotate(rig.sim, job, "gputide/max", "4");
    CHECK_STR(rig_play(&rig, 2 * HOUR), "");
    CHECK_NEAR(spent_today(&rig), 4, 0.02);

    host_stop(&rig.host);
    rig_play(&rig, HOUR);
    REQUIRE(host_start(&rig.host, config));
    struct agent *agent = rig.host.agent;
    rig_play(&rig, 55 * MINUTE);
    CHECK(!alert_is_standing(agent, "budget/overall/per_day/near"));
    rig_play(&rig, 10 * MINUTE);
    CHECK(alert_is_standing(agent, "budget/overall/per_day/near"));
    CHECK(!alert_is_standing(agent, "budget/overall/per_day/reached"));
    rig_play(&rig, HOUR);
    CHECK(alert_is_standing(agent, "budget/overall/per_day/reached"));

    sim_annotate(rig.sim, job, "gputide/max", NULL);
    CHECK_STR(rig_play(&rig, 10 * HOUR), "");
    check_told(&rig, "bert", "budget", "of 10.00 USD today");
    CHECK_STR(rig_play(&rig, HOUR), "grow 4>6");
    CHECK(!alert_is_standing(agent, "budget/overall/per_day/reached"));
}

TEST(budgets, one_that_is_removed_ends_its_alerts_and_starts_afresh_if_it_returns)
{
    RIG rig;
    const char *capped = "budget = { per_day = 10; };" ENFORCE(POLICY("ml", ""));
    REQUIRE(rig_start(&rig, 4, capped));
    sim_add_job(rig.sim, "bert", "team=ml", 4);
    rig_play(&rig, 6 * HOUR);
    CHECK(alert_is_standing(rig.host.agent, "budget/overall/per_day/reached"));
    REQUIRE(host_reload(&rig.host, ENFORCE(POLICY("ml", ""))));
    rig_play(&rig, MINUTE);
    CHECK(!alert_is_standing(rig.host.agent, "budget/overall/per_day/reached"));
    REQUIRE(host_reload(&rig.host, capped));
    rig_play(&rig, HOUR);
    CHECK_NEAR(spent_today(&rig), 2, 0.1);
}

TEST(budgets, a_cap_on_the_month_alone_stops_growth_past_midnight)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 4, "budget = { per_month = 10; };" ENFORCE(POLICY("ml", ""))));
    struct sim_job *job = sim_add_job(rig.sim, "bert", "team=ml", 2);
    rig_play(&rig, DAY);
    sim_annotate(rig.sim, job, "gputide/hold-min", "4");
    CHECK_STR(rig_play(&rig, DAY), "");
    check_told(&rig, "bert", "budget", "this month");
}

TEST(budgets, days_still_end_after_a_clock_that_ran_ahead_is_corrected)
{
    RIG rig;
    REQUIRE(
        rig_start(&rig, 4, "budget = { per_day = 60; shrink = true; };" ENFORCE(POLICY("ml", ""))));
    sim_add_job(rig.sim, "bert", "team=ml", 4);
    rig_play(&rig, HOUR);
    loop_step_simulated_clock(rig.loop, 365 * DAY);
    rig_play(&rig, HOUR);
    loop_step_simulated_clock(rig.loop, -365 * DAY);
    CHECK_STR(rig_play(&rig, 3 * DAY), "");
    CHECK_NEAR(spent_today(&rig), 10 * 2, 0.02);
}

TEST(budgets, an_unknown_price_is_not_free_and_shrinks_nothing)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 8,
                      "budget = { per_day = 1000; per_hour = 3; shrink = true; };" ENFORCE(
                          POLICY("ml", GREEDY))));
    struct sim_job *job = sim_add_job(rig.sim, "bert", "team=ml", 4);
    sim_annotate(rig.sim, job, "gputide/max", "4");
    rig_play(&rig, HOUR);
    rig.sim->market.down = true;
    CHECK_STR(rig_play(&rig, 4 * HOUR), "");
    sim_annotate(rig.sim, job, "gputide/max", NULL);
    CHECK_STR(rig_play(&rig, HOUR), "");
    check_told(&rig, "bert", "budget", "the price of a worker under it is unknown");
    CHECK(alert_is_standing(rig.host.agent, "budget/overall/price/unknown"));
    CHECK_NEAR(spent_today(&rig), 12, 0.02);
    rig.sim->market.down = false;
    CHECK_STR(rig_play(&rig, HOUR), "grow 4>6");
}

TEST(budgets, bad_settings_are_refused)
{
    static const char *const cases[][2] = {
        {"budget = { warn_at = 0.5; };", "the budget caps nothing"},
        {"budget = { per_day = -1; };", "per_day"},
        {"budget = { gpus = 2.5; };", "gpus"},
        {"budget = { per_week = 5; };", "per_week"},
        {"policies = (" POLICY("ml", "weight = 0;") ");", "weight"},
        {"policies = (" POLICY("ml", "max_load = 80;") ");", "max_load"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct faults faults = {0};
        config_free(config_load("test.conf", cases[i][0], &faults));
        if (CHECK(faults.lines.count))
            CHECK_HAS(faults.lines.items[0], cases[i][1]);
        text_list_clear(&faults.lines);
    }
}

/* The simulator serves no extensions, so these two pass for built-in resources. */
static void put(struct rig *rig, const char *plural, const char *quoted)
{
    AUTO_FREE char *text = xstrdup(quoted);
    test_requote(text);
    sim_server_put(&rig->sim->server, plural, json_loads(text, 0, NULL));
}

#define ONE_GPU "'containers':[{'name':'pytorch','resources':{'limits':{'nvidia.com/gpu':'1'}}}]"
#define OF_TORCH                                                                                   \
    "'namespace':'ml','ownerReferences':[{'kind':'PyTorchJob','name':'torch','uid':'t',"           \
    "'controller':true}]"

/* What a dry run under growth = "request" would do with one worker of up to nine, on four nodes. */
static void check_torch_grows(bool has_gang, int target)
{
    RIG rig;
    rig_open(&rig, 4);
    sim_server_install(&rig.sim->server, "kubeflow.org", "v1", "pytorchjobs");
    sim_server_install(&rig.sim->server, "scheduling.x-k8s.io", "v1alpha1", "podgroups");
    put(&rig, "pytorchjobs",
        "{'apiVersion':'kubeflow.org/v1','kind':'PyTorchJob','metadata':{'name':'torch',"
        "'namespace':'ml','uid':'t','creationTimestamp':'2027-01-01T00:00:00Z',"
        "'labels':{'team':'ml'}},'spec':{'elasticPolicy':{'minReplicas':1,'maxReplicas':9},"
        "'pytorchReplicaSpecs':{'Worker':{'replicas':1,'template':{'spec':{" ONE_GPU "}}}}}}");
    put(&rig, "pods",
        "{'metadata':{'name':'torch-worker-0'," OF_TORCH ",'labels':{"
        "'training.kubeflow.org/job-name':'torch','training.kubeflow.org/replica-type':'worker',"
        "'training.kubeflow.org/operator-name':'pytorchjob-controller',"
        "'training.kubeflow.org/replica-index':'0'}},'spec':{'nodeName':'node-1'," ONE_GPU "},"
        "'status':{'phase':'Running','conditions':[{'type':'Ready','status':'True',"
        "'lastTransitionTime':'2027-01-01T00:00:00Z'}]}}");
    if (has_gang)
        put(&rig, "podgroups", "{'metadata':{'name':'torch'," OF_TORCH "},'spec':{'minMember':1}}");
    REQUIRE(host_start(&rig.host, "policies = (" POLICY("ml", GREEDY) ");"));
    rig_play(&rig, HOUR);
    AUTO_JSON *row = rig_explain(&rig, "torch");
    CHECK_INT(json_int_at(row, "target", 0), target);
}

TEST(sharing, a_gang_that_follows_the_size_grows_only_into_free_room)
{
    check_torch_grows(false, 9);
    check_torch_grows(true, 4);
}
