#include "agent/replay/compare.h"
#include "agent/replay/saving.h"
#include "base/random.h"
#include "tests/unit/test.h"

#include <math.h>
#include <string.h>

#define PRICES "instance_type,price,on_demand,gpus\none,1,3,1\nfour,4,12,4\n"
#define CAPACITY "time,instance_type,available\n"
#define AT(time) "2026-01-01T" time ":00Z,"
#define TWO_NODES "cluster = { nodes = ({ instance_type = 'four'; count = 2; }); };"
#define GROW "growth = 'fit'; rules = ({ name = 'grow'; scale = 'max'; });"
#define JOB(name, keys) "{ name = '" name "'; gpus = 1; restart_cost = '1m'; " keys " }"
#define POLICY(name, keys) "{ name = '" name "'; selector = 'any'; " keys " }"

enum {
    MOST_JOBS = 60
};

static const msec epoch = (msec)1767225600 * SECOND; /* 2026-01-01 */

struct outcome {
    struct replay_result jobs[MOST_JOBS];
    struct replay_total total;
    int sizes[MOST_JOBS]; /* that trained in the last step */
    char log[4000];       /* "MINUTE:SECOND JOB REASON FROM>TO; " for each decision that acts */
    char faults[1000], warning[300];
    msec log_until;
    double told; /* the sum of the steps' costs */
};

static void on_tick(void *context, const struct replay_tick *tick)
{
    struct outcome *outcome = context;
    const struct decision *decision = tick->run->decision;
    size_t used = strlen(outcome->log);
    int second = (int)((tick->time - epoch) / SECOND);
    outcome->sizes[tick->run->index] = tick->run->held.size;
    outcome->told += tick->cost;
    if (decision->action && (!outcome->log_until || tick->time < outcome->log_until))
        text_format(outcome->log + used, sizeof outcome->log - used, "%d:%02d %s %s %d>%d; ",
                    second / 60, second % 60, tick->run->scenario_job->job->name,
                    reason_name(decision->reason), decision->size, decision->target);
}

/* ' stands for ". */
static struct outcome play_until(msec log_until, const char *capacity, const char *settings,
                                 const char *jobs, const char *policies)
{
    struct outcome outcome = {.log_until = log_until};
    test_write_file("prices.csv", PRICES);
    test_write_file("capacity.csv", capacity ? capacity : "");
    AUTO_FREE char *text =
        xasprintf("version = 2; start = '2026-01-01T00:00:00Z'; prices = 'prices.csv'; %s %s\n"
                  "jobs = (%s);\npolicies = (%s);\n",
                  capacity ? "capacity = 'capacity.csv';" : "", settings, jobs, policies);
    test_requote(text);
    struct faults faults = {0};
    struct scenario *scenario =
        scenario_load(test_write_file("scenario.conf", text), "/no/such/file", &faults);
    if (scenario) {
        if (scenario->warnings.count)
            text_copy(outcome.warning, sizeof outcome.warning, scenario->warnings.items[0]);
        replay_simulate(scenario, &replay_policy_driver, NULL,
                        &(struct replay_watcher){on_tick, .context = &outcome}, outcome.jobs);
        outcome.total = replay_total_of(scenario->scenario_jobs.items, outcome.jobs,
                                        scenario->scenario_jobs.count);
        CHECK_NEAR(outcome.told, replay_cost(&outcome.total.sum), 1e-6);
    } else {
        text_copy(outcome.faults, sizeof outcome.faults, faults.lines.items[0]);
    }
    text_list_clear(&faults.lines);
    scenario_free(scenario);
    return outcome;
}

static struct outcome play(const char *capacity, const char *settings, const char *jobs,
                           const char *policies)
{
    struct outcome outcome = play_until(0, capacity, settings, jobs, policies);
    CHECK_STR(outcome.faults, "");
    return outcome;
}

TEST(replay_cluster, a_node_is_billed_whole_from_its_boot_until_its_removal)
{
    struct outcome outcome =
        play(NULL, "cluster = { boot_time = '3m'; empty_time = '6m'; };",
             JOB("a", "policy = 'p'; size = 3; work = '150m'; instance_types = ['four'];"),
             POLICY("p", ""));
    CHECK_INT(outcome.jobs[0].ended - epoch, (3 + 1 + 50) * MINUTE);
    CHECK_NEAR(replay_cost(&outcome.jobs[0]), 4, 1e-9);
    CHECK_NEAR(outcome.jobs[0].spot_cost, 3 * 50 / 60.0, 1e-9);
    CHECK_NEAR(outcome.jobs[0].restart_cost, 3 / 60.0, 1e-9);
}

TEST(replay_cluster, a_shrink_saves_only_the_nodes_that_it_empties)
{
    for (int size = 4; size <= 5; size++) {
        AUTO_FREE char *policy = xasprintf(
            POLICY(
                "p",
                "whole_nodes = false; warmup = '1h'; rules = ({ name = 'less'; scale = '%d'; });"),
            size);
        struct outcome outcome =
            play(NULL, "duration = '3h'; cluster = { boot_time = '0s'; empty_time = '59m30s'; };",
                 JOB("a", "policy = 'p'; size = 8; instance_types = ['four'];"), policy);
        CHECK_INT(outcome.sizes[0], size);
        CHECK_NEAR(replay_cost(&outcome.jobs[0]), size == 4 ? 4 * (3 + 2) : 4 * (3 + 3), 1e-9);
    }
}

TEST(replay_cluster, jobs_of_fixed_size_queue_whole_and_a_small_one_passes)
{
    struct outcome outcome =
        play(NULL, TWO_NODES,
             JOB("a", "policy = 'p'; elastic = false; size = 6; work = '6h';") "," JOB(
                 "b", "policy = 'p'; elastic = false; size = 4; work = '1h'; arrival = "
                      "'1m';") "," JOB("c", "policy = 'p'; elastic = false; size = 2; work = "
                                            "'20m'; arrival = '2m';") "," JOB("d", "policy = 'p'; "
                                                                                   "elastic = "
                                                                                   "false; size = "
                                                                                   "9; work = "
                                                                                   "'1m';"),
             POLICY("p", GROW));
    CHECK_INT(outcome.jobs[0].ended - epoch, 61 * MINUTE);
    CHECK_INT(outcome.jobs[1].ended - epoch, (61 + 16) * MINUTE);
    CHECK_INT(outcome.jobs[2].ended - epoch, 13 * MINUTE);
    CHECK(!outcome.jobs[3].finished && outcome.jobs[3].ended < epoch + 2 * HOUR);
    CHECK_HAS(outcome.warning, "job \"d\" will never run: it needs 9 workers of 1 GPU, and the "
                               "nodes that it may use hold 8");
    CHECK_STR(outcome.log, "");
}

TEST(replay_cluster, a_job_that_has_had_its_gpu_time_gives_way_to_a_new_one)
{
    struct outcome outcome = play(
        NULL,
        "cluster = { demote_after = '4h'; nodes = ({ instance_type = 'four'; count = 2; }); };",
        JOB("a", "policy = 'p'; elastic = false; size = 8; work = '8h';") "," JOB(
            "b", "policy = 'p'; elastic = false; size = 4; work = '1h'; arrival = '1m';"),
        POLICY("p", ""));
    CHECK_INT(outcome.jobs[1].ended - epoch, (30 + 16) * MINUTE + 30 * SECOND);
    CHECK(outcome.jobs[0].finished && outcome.jobs[0].restarts == 2);
}

TEST(replay_cluster, room_is_shared_by_priority_and_weight)
{
    static const struct {
        const char *keys;
        int first, second;
    } cases[] = {{"", 4, 4}, {"weight = 5;", 2, 6}, {"priority = 1;", 1, 7}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *policies =
            xasprintf(POLICY("p", GROW) "," POLICY("q", GROW "%s"), cases[i].keys);
        struct outcome outcome =
            play(NULL, "duration = '3h';" TWO_NODES,
                 JOB("a", "policy = 'p';") "," JOB("b", "policy = 'q'; arrival = '1h';"), policies);
        CHECK_HAS(outcome.log, "5:00 a rule 1>8; ");
        CHECK_INT(outcome.sizes[0], cases[i].first);
        CHECK_INT(outcome.sizes[1], cases[i].second);
    }
}

static struct outcome play_long_and_short(const char *keys)
{
    AUTO_BUF jobs = BUF(KIB);
    buf_add_text(&jobs, JOB("long", "policy = 'p'; size = 8; work = '200h';"));
    for (int i = 0; i < 3; i++)
        buf_printf(&jobs, "," JOB("s%d", "policy = 'p'; size = 4; work = '40h'; arrival = '%dh';"),
                   i, 1 + 6 * i);
    AUTO_FREE char *policy = xasprintf(POLICY("p", GROW "%s"), keys);
    return play(NULL, TWO_NODES, buf_text(&jobs), policy);
}

TEST(replay_cluster, by_speed_short_jobs_end_sooner_and_the_long_one_no_later)
{
    struct outcome equal = play_long_and_short("share_by = 'equal';");
    struct outcome speed = play_long_and_short("");
    CHECK(speed.total.mean_completion < 0.85 * equal.total.mean_completion);
    CHECK(speed.jobs[0].ended < equal.jobs[0].ended + HOUR);
}

/* Short jobs keep coming at a pace that could fill the cluster, so the long one never wins a bid.
 */
TEST(replay_cluster, max_slowdown_bounds_the_delay_of_a_job_that_is_always_outbid)
{
    static const char *const keys[] = {"share_by = 'equal';", "max_slowdown = 1.2;",
                                       "max_slowdown = 100;"};
    double hours[COUNT_OF(keys)];
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        AUTO_FREE char *policies = xasprintf(POLICY("p", GROW "%s") "," POLICY("q", GROW), keys[i]);
        AUTO_BUF jobs = BUF(8 * KIB);
        buf_add_text(&jobs, JOB("long", "policy = 'p'; size = 8; work = '24h';"));
        for (int n = 0; n < MOST_JOBS - 1; n++)
            buf_printf(
                &jobs,
                "," JOB("s%d", "policy = 'q'; stop_time = '0s'; work = '8h'; arrival = '%dh';"), n,
                n);
        struct outcome outcome = play(NULL, TWO_NODES, buf_text(&jobs), policies);
        hours[i] = (double)(outcome.jobs[0].ended - epoch) / HOUR;
    }
    /* The load rises meanwhile, which makes the delay look a little smaller than it is. Slow stops
     * would overload the cluster, and an equal share would shrink along with the job. */
    CHECK(hours[1] < 1.23 * hours[0]);
    CHECK(hours[2] > 1.3 * hours[0]);
}

TEST(replay_cluster, a_curve_that_no_job_has_met_changes_no_decision)
{
    struct outcome outcomes[2];
    for (int i = 0; i < 2; i++) {
        AUTO_FREE char *jobs = xasprintf(
            JOB("a", "policy = 'p'; size = 4; work = '40h'; speedup = '4:4, 8:%s';") "," JOB(
                "b", "policy = 'p'; size = 4; work = '10h';"),
            i ? "8" : "2");
        outcomes[i] = play(NULL, TWO_NODES, jobs, POLICY("p", GROW));
    }
    const char *growth = strstr(outcomes[0].log, ">8; ");
    REQUIRE(growth);
    CHECK(!strncmp(outcomes[0].log, outcomes[1].log, (size_t)(growth - outcomes[0].log) + 4));
    CHECK_HAS(growth, "a no-gain 8>4; ");
    CHECK(!strstr(outcomes[1].log, "no-gain"));
}

TEST(replay_cluster, a_job_yields_to_one_that_waits_and_takes_the_room_back)
{
    struct outcome outcome =
        play(NULL, "duration = '3h';" TWO_NODES,
             JOB("a", "policy = 'p'; size = 8;") "," JOB(
                 "b", "policy = 'q'; elastic = false; size = 3; arrival = '1h'; work = '3h';"),
             POLICY("p", "yield_after = '2m';") "," POLICY("q", ""));
    CHECK_STR(outcome.log, "62:00 a yield 8>5; 123:30 a room-returned 5>8; ");
}

TEST(replay_cluster, budgets_cap_gpus_and_money)
{
    const char *jobs = JOB("a", "policy = 'p';") "," JOB("b", "policy = 'p';");
    struct outcome outcome =
        play(NULL, "duration = '2h'; budget = { gpus = 6; };" TWO_NODES, jobs, POLICY("p", GROW));
    CHECK(outcome.sizes[0] == 3 && outcome.sizes[1] == 3);
    outcome = play(NULL, "duration = '2h';" TWO_NODES, jobs,
                   POLICY("p", GROW "budget = { per_hour = 12; };"));
    CHECK(outcome.sizes[0] == 2 && outcome.sizes[1] == 2);
    outcome = play(NULL, "duration = '25h';" TWO_NODES, JOB("a", "policy = 'p'; size = 8;"),
                   POLICY("p", "budget = { per_day = 48; shrink = true; };"));
    CHECK_STR(outcome.log, "120:00 a budget 8>1; 1440:00 a room-returned 1>8; ");
}

TEST(replay_cluster, the_slowest_type_sets_the_pace)
{
    for (int size = 4; size <= 5; size++) {
        AUTO_FREE char *job = xasprintf(
            JOB("a", "policy = 'p'; size = %d; speeds = ({ instance_type = 'four'; speedup = "
                     "'1:2, 8:16'; });"),
            size);
        struct outcome outcome =
            play(NULL,
                 "duration = '61m'; tick = '1m'; cluster = { nodes = ({ instance_type = 'four'; }, "
                 "{ instance_type = 'one'; }); };",
                 job, POLICY("p", ""));
        /* The fullest node is taken first, so the slow one is always in use. */
        CHECK_NEAR(outcome.jobs[0].work_hours, size, 1e-9);
    }
    struct outcome fast = play(NULL, "duration = '61m'; tick = '1m';" TWO_NODES,
                               JOB("a", "policy = 'p'; size = 4; speeds = ({ instance_type = "
                                        "'four'; speedup = '1:2, 8:16'; });"),
                               POLICY("p", ""));
    CHECK_NEAR(fast.jobs[0].work_hours, 8, 1e-9);
}

/* One of four nodes gets its notice after an hour. */
static struct outcome reclaim(const char *cluster, const char *job, const char *policy,
                              const char *later)
{
    AUTO_FREE char *capacity =
        xasprintf(CAPACITY AT("00:00") "one,4\n" AT("01:00") "one,3\n%s", later);
    AUTO_FREE char *settings = xasprintf("duration = '3h'; cluster = { %s };", cluster);
    AUTO_FREE char *jobs = xasprintf(
        JOB("a",
            "policy = 'p'; size = 4; instance_types = ['one']; checkpoint_interval = '40m'; %s"),
        job);
    AUTO_FREE char *policies = xasprintf(POLICY("p", "on_preemption = '%s';"), policy);
    return play(capacity, settings, jobs, policies);
}

TEST(replay_cluster, a_job_trains_until_its_new_node_is_there_and_restarts_once)
{
    for (int seed = 1; seed <= 6; seed++) {
        AUTO_FREE char *cluster =
            xasprintf("boot_time = '1m'; placeholders = true; seed = %d;", seed);
        struct outcome moved = reclaim(cluster, "", "migrate", "");
        CHECK_STR(moved.log, "61:00 a migrate 4>4; ");
        CHECK(moved.jobs[0].restarts == 2 && !moved.jobs[0].evictions);
        CHECK_NEAR(moved.jobs[0].work_hours, 4 * (180 - 2 - 1.5) / 60, 1e-9);
    }
}

TEST(replay_cluster, a_reclaim_that_nothing_answers_loses_the_unsaved_work)
{
    struct outcome hit = reclaim("boot_time = '1m';", "", "alert", "");
    CHECK_STR(hit.log, "");
    CHECK_INT(hit.jobs[0].evictions, 1);
    /* It trained for 60 minutes, waited for one, started for one, and did 20 again. */
    CHECK_NEAR(hit.jobs[0].work_hours, 4 * (180 - 2 - 2 - 20) / 60.0, 1e-9);
}

TEST(replay_cluster, a_save_that_is_cut_short_loses_the_unsaved_work)
{
    struct outcome cut = reclaim("boot_time = '1m'; placeholders = true;",
                                 "stop_time = '5m'; grace = '30s';", "migrate", "");
    CHECK_STR(cut.log, "61:00 a migrate 4>4; ");
    CHECK_NEAR(cut.jobs[0].work_hours, 4 * (180 - 2 - 1.5 - 19) / 60, 1e-9);
}

TEST(replay_cluster, a_shrink_answers_a_notice_only_on_the_last_worker)
{
    int answered = 0;
    for (int seed = 1; seed <= 16; seed++) {
        AUTO_FREE char *cluster = xasprintf("seed = %d;", seed);
        answered += !reclaim(cluster, "", "scale-in", "").jobs[0].evictions;
        CHECK_STR(reclaim(cluster, "launcher = 'ray';", "scale-in", "").log,
                  "60:00 a reclaim 4>3; ");
    }
    CHECK(answered > 0 && answered < 8);
}

TEST(replay_cluster, without_a_node_it_goes_on_smaller_and_comes_back)
{
    struct outcome outcome = reclaim("boot_time = '1m'; placeholders = true;", "on_demand = false;",
                                     "migrate", AT("02:00") "one,4\n");
    CHECK_STR(outcome.log, "61:20 a migrate 4>3; 121:00 a comeback 3>4; ");
    CHECK_INT(outcome.jobs[0].evictions, 0);
}

TEST(replay_cluster, a_budget_does_not_keep_a_job_from_the_node_that_was_bought_for_it)
{
    struct outcome outcome =
        reclaim("boot_time = '1m'; placeholders = true; }; budget = { gpus = 4;",
                "on_demand = false;", "migrate", AT("02:00") "one,4\n");
    CHECK_STR(outcome.log, "61:20 a migrate 4>3; 121:00 a comeback 3>4; ");
}

TEST(replay_cluster, with_placeholders_growth_is_written_once_its_nodes_are_there)
{
    struct outcome outcome =
        play(NULL, "duration = '1h'; cluster = { boot_time = '2m'; placeholders = true; };",
             JOB("a", "policy = 'p'; instance_types = ['one'];"),
             POLICY("p", "rules = ({ name = 'more'; scale = '3'; });"));
    CHECK_STR(outcome.log, "9:00 a rule 1>3; ");
    CHECK_INT(outcome.sizes[0], 3);
}

TEST(replay_cluster, a_restartable_job_waits_whole)
{
    struct outcome outcome =
        reclaim("boot_time = '1m'; placeholders = true;", "on_demand = false; restartable = true;",
                "migrate", AT("02:00") "one,4\n");
    CHECK_STR(outcome.log, "61:20 a migrate 4>4; ");
    CHECK_NEAR(outcome.jobs[0].work_hours, 4 * (59 + 1 / 3.0 + 58) / 60, 1e-9);
}

TEST(replay_cluster, a_resize_by_restart_also_waits_for_the_stop)
{
    for (int restarts = 0; restarts < 2; restarts++) {
        AUTO_FREE char *policy =
            xasprintf(POLICY("p", "whole_nodes = false; resize_by = '%s'; rules = ({ name = "
                                  "'less'; scale = '2'; });"),
                      restarts ? "restart" : "in-place");
        struct outcome outcome =
            play(NULL, "duration = '1h';" TWO_NODES, JOB("a", "policy = 'p'; size = 4;"), policy);
        CHECK_INT(outcome.jobs[0].stalled, 2 * MINUTE + 30 * SECOND * restarts);
    }
}

TEST(replay_cluster, the_planner_meets_its_deadline_on_nodes_that_boot)
{
    struct outcome outcome = play(
        CAPACITY AT("00:00") "four,1\n" AT("01:00") "four,0\n" AT("03:00") "four,1\n",
        "cluster = { };",
        JOB("a",
            "policy = 'p'; size = 4; work = '14h'; deadline = '5h'; instance_types = ['four'];"),
        POLICY("p", "min = 0; max = 4; sizes = [0, 4]; plan = { margin = '10m'; };"
                    "rules = ({ name = 'plan'; scale = 'plan'; });"));
    CHECK(outcome.jobs[0].finished && !outcome.jobs[0].missed_deadline);
    CHECK(outcome.jobs[0].spot_cost > 8 && outcome.jobs[0].on_demand_cost < 2 * 12);
}

TEST(replay_cluster, changing_the_future_changes_no_decision_before_it)
{
    struct random random = {5};
    int later_differences = 0;
    for (int round = 0; round < 6; round++) {
        struct outcome early[2], whole[2];
        uint64_t past = random_next(&random);
        for (int pass = 0; pass < 2; pass++) {
            AUTO_BUF capacity = BUF(MIB);
            struct random shared = {past};
            buf_add_text(&capacity, CAPACITY);
            for (int row = 0; row < 24; row++)
                buf_printf(&capacity, "%s,%s,%d\n", time_format(epoch + 10 * MINUTE * row).text,
                           row % 2 ? "one" : "four",
                           (int)random_between(row < 12 ? &shared : &random, 0, 4));
            AUTO_FREE char *jobs = xasprintf(
                JOB("a",
                    "policy = 'p'; size = 6; work = '%dh'; on_demand = "
                    "false;") "," JOB("b",
                                      "policy = 'p'; size = 3; arrival = '30m'; restartable = "
                                      "true;") "," JOB("c",
                                                       "policy = 'p'; size = %d; arrival = '%dm';"),
                40 + pass, 2 + pass, 120 + pass);
            const char *settings = "duration = '4h'; cluster = { placeholders = true; };";
            const char *policy = POLICY("p", GROW "on_preemption = 'migrate';");
            early[pass] = play_until(epoch + 2 * HOUR, buf_text(&capacity), settings, jobs, policy);
            whole[pass] = play(buf_text(&capacity), settings, jobs, policy);
        }
        CHECK(*early[0].log);
        CHECK_STR(early[0].log, early[1].log);
        later_differences += !text_equal(whole[0].log, whole[1].log);
    }
    CHECK(later_differences >= 4);
}

TEST(replay_cluster, keys_that_cannot_work_are_refused_with_the_fix)
{
    static const char *const cases[][3] = {
        {"cluster = { autoscaler = false; };", "", "could never have a node"},
        {"cluster = { nodes = ({ instance_type = 'two'; }); };", "", "no such instance type"},
        {"cluster = { }; notices = true;", "", "set cluster.notice"},
        {"cluster = { };", "gpus = 8;", "no node that it may use has 8 GPUs"},
        {"cluster = { };", "restartable = true; elastic = true;", "has a fixed size"},
        {"cluster = { };", "min = 4; max = 2;", "no size is allowed"},
        {"", "speeds = ({ instance_type = 'two'; speedup = '1:2'; });", "no such instance type"},
        {"", "restartable = true;", "restartable needs a cluster"},
        {"budget = { gpus = 1; };", "", "a budget needs a cluster"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *settings = xasprintf("duration = '1h'; %s", cases[i][0]);
        AUTO_FREE char *job = xasprintf("{ name = 'a'; policy = 'p'; %s }", cases[i][1]);
        struct outcome outcome = play_until(0, NULL, settings, job, POLICY("p", ""));
        CHECK_HAS(outcome.faults, cases[i][2]);
    }
}

TEST(replay_cluster, jobs_that_share_a_node_empty_it_together_or_not_at_all)
{
    for (int both = 0; both < 2; both++) {
        struct outcome outcome = play(
            NULL, "duration = '3h'; cluster = { boot_time = '0s'; };",
            both ? JOB("a", "policy = 'p'; size = 6; instance_types = ['four'];") "," JOB(
                       "b", "policy = 'q'; size = 2; instance_types = ['four'];")
                 : JOB("a", "policy = 'p'; size = 6; instance_types = ['four'];") "," JOB(
                       "b", "policy = 'r'; size = 2; instance_types = ['four'];"),
            POLICY("p", "rules = ({ name = 'less'; scale = '4'; });") "," POLICY(
                "q", "min = 0; rules = ({ name = 'less'; scale = '0'; });") "," POLICY("r", ""));
        CHECK_INT(outcome.sizes[0], both ? 4 : 6);
        CHECK_INT(outcome.sizes[1], both ? 0 : 2);
    }
}

TEST(replay_cluster, a_rule_places_a_job_on_demand_until_spot_has_room_for_all)
{
    for (int is_capped = 0; is_capped < 2; is_capped++) {
        struct outcome outcome =
            play(CAPACITY AT("00:00") "one,2\n" AT("01:00") "one,0\n" AT("02:00") "one,1\n" AT(
                     "03:00") "one,2\n",
                 is_capped ? "cluster = { placeholders = true; }; duration = '9h'; budget = { "
                             "per_hour = 5.0; };"
                           : "cluster = { placeholders = true; }; duration = '9h';",
                 JOB("a", "policy = 'p'; size = 2; restartable = true; capacity_type = 'spot'; "
                          "work = '12h'; instance_types = ['one'];"),
                 POLICY("p", "rules = ({ name = 'dry'; when = 'job.pending > 0'; for = '10m'; "
                             "place = 'on-demand'; });"));
        CHECK(outcome.jobs[0].finished);
        CHECK_STR(outcome.log,
                  is_capped ? "61:20 a migrate 2>2; "
                            : "61:20 a migrate 2>2; 72:51 a place 2>2; 199:30 a place 2>2; ");
        CHECK_NEAR(outcome.jobs[0].on_demand_cost, is_capped ? 0 : 2 * 3 * 2.0, 1.5);
    }
}

TEST(replay_cluster, growth_for_a_spot_price_does_not_stay_on_demand)
{
    for (int placeholders = 0; placeholders < 2; placeholders++) {
        struct outcome outcome = play(
            CAPACITY AT("00:00") "one,3\n",
            placeholders ? "duration = '25m'; cluster = { placeholders = true; };"
                         : "duration = '25m'; cluster = {};",
            JOB("a", "policy = 'p'; size = 2; instance_types = ['one'];"),
            POLICY("p", "rules = ({ name = 'cheap'; when = 'offer.ratio < 0.4'; scale = '5'; });"));
        CHECK_HAS(outcome.log, placeholders ? "a rule 2>3" : "a on-demand-growth 5>3");
        CHECK_INT(outcome.sizes[0], 3);
    }
}
