#include "agent/replay/compare.h"
#include "agent/replay/saving.h"
#include "base/random.h"
#include "tests/unit/test.h"

#include <math.h>
#include <string.h>

#define AUTO_SCENARIO CLEANUP(free_scenario) struct scenario
#define PLAN "rules = ({ name = \"deadline\"; scale = \"plan\"; });"
#define PRICES "instance_type,price,on_demand\ngpu,1,3\n"
#define CAPACITY "time,zone,instance_type,available\n"

static const msec epoch = (msec)1767225600 * SECOND; /* 2026-01-01 */
static char faults_text[2000];

static void free_scenario(struct scenario **scenario)
{
    scenario_free(*scenario);
}

/* ' stands for ". NULL leaves the faults in `faults_text`. */
static struct scenario *load(const char *prices, const char *capacity, const char *settings,
                             const char *job, const char *policy)
{
    test_write_file("prices.csv", prices);
    test_write_file("capacity.csv", capacity ? capacity : "");
    AUTO_FREE char *text =
        xasprintf("prices = \"prices.csv\"; %s %s\n"
                  "jobs = ({ name = \"a\"; policy = \"p\"; %s });\n"
                  "policies = ({ name = \"p\"; selector = \"any\"; %s });\n",
                  capacity ? "capacity = \"capacity.csv\";" : "", settings, job, policy);
    test_requote(text);
    struct faults faults = {0};
    struct scenario *scenario =
        scenario_load(test_write_file("scenario.conf", text), "/no/such/file", &faults);
    AUTO_BUF all = BUF(MIB);
    for (size_t i = 0; i < faults.lines.count; i++)
        buf_printf(&all, "%s | ", faults.lines.items[i]);
    text_copy(faults_text, sizeof faults_text, buf_text(&all));
    text_list_clear(&faults.lines);
    return scenario;
}

static struct replay_result play(const struct scenario *scenario)
{
    struct replay_result results[2];
    replay_simulate(scenario, &replay_policy_driver, NULL, NULL, results);
    return results[0];
}

TEST(replay, ticks_are_billed_whole_and_a_start_yields_no_work)
{
    AUTO_SCENARIO *scenario =
        load(PRICES, NULL, "", "size = 2; work = \"1h\"; restart_cost = \"12m\";", "");
    REQUIRE(scenario);
    struct replay_result result = play(scenario);
    CHECK_INT(result.ended - scenario->start, 50 * MINUTE);
    CHECK_NEAR(replay_cost(&result), 2 * 50 / 60.0, 1e-9);
    CHECK_NEAR(result.restart_cost, 2 * 12 / 60.0, 1e-9);
    CHECK(result.finished && !result.resizes && result.restarts == 1);
}

TEST(replay, a_ceiling_shrinks_after_its_wait_and_the_restart_is_paid)
{
    AUTO_SCENARIO *scenario =
        load("time,instance_type,price,on_demand\n2026-01-01T00:00:00Z,gpu,1,3\n"
             "2026-01-01T02:00:00Z,gpu,2.4,3\n",
             NULL, "duration = \"4h\";", "size = 4; restart_cost = \"10m\";",
             "rules = ({ name = \"dear\"; when = \"price.ratio > 0.7\"; for = \"30m\"; scale = "
             "\"min\"; });");
    REQUIRE(scenario);
    struct replay_result result = play(scenario);
    CHECK_INT(result.resizes, 1);
    CHECK_NEAR(replay_cost(&result), 4 * 2 + 4 * 0.5 * 2.4 + 1.5 * 2.4, 1e-9);
    CHECK_NEAR(result.work_hours, 4 * (2.5 - 1 / 6.0) + 1.5 - 1 / 6.0, 1e-9);
}

TEST(replay, rules_and_freezes_follow_the_time_zone)
{
    /* The trace starts at nine on a Thursday there. */
    AUTO_SCENARIO *scenario =
        load("time,instance_type,price,on_demand\n2026-01-01T00:00:00Z,gpu,1,3\n", NULL,
             "duration = \"6h\";", "size = 1;",
             "max = 4; timezone = \"Asia/Tokyo\";"
             "freeze = ({ from = \"12:00\"; until = \"14:00\"; });"
             "rules = ({ name = \"late\"; for = \"0s\"; scale = \"max\";"
             "when = \"time.hour >= 10 and time.hour < 13 and time.weekday == 4\"; },"
             "{ name = \"else\"; scale = \"min\"; });");
    REQUIRE(CHECK_STR(faults_text, ""));
    struct replay_result result = play(scenario);
    CHECK_INT(result.resizes, 2);
    CHECK_NEAR(replay_cost(&result), 1 + 4 * 4 + 1, 1e-9);
}

TEST(replay, idle_gpus_shrink_a_job_and_missing_usage_does_not)
{
    const char *rules =
        "rules = ({ name = \"idle\"; when = \"gpu.util < 20\"; scale = \"-50%\"; });";
    const char *settings = "usage = \"usage.csv\"; duration = \"3h\";";
    test_write_file("usage.csv", "time,job,gpu_util\n2026-01-01T00:00:00Z,a,90\n"
                                 "2026-01-01T01:00:00Z,a,3%\n");
    AUTO_SCENARIO *idle = load(PRICES, NULL, settings, "size = 4;", rules);
    test_write_file("usage.csv", "time,job,gpu_util\n2026-01-01T00:00:00Z,a,\n");
    AUTO_SCENARIO *unread = load(PRICES, NULL, settings, "size = 4;", rules);
    REQUIRE(idle && unread);
    CHECK_INT(play(idle).resizes, 2);
    CHECK_INT(play(unread).resizes, 0);
}

static struct replay_saving saving_against(const struct scenario *scenario, const char *name)
{
    struct replay_result ours = play(scenario), theirs;
    CHECK(!replay_run_baseline(scenario, replay_baseline_named(name), NULL, &theirs));
    struct replay_total policy = replay_total_of(scenario->scenario_jobs.items, &ours, 1);
    struct replay_total baseline = replay_total_of(scenario->scenario_jobs.items, &theirs, 1);
    return replay_saving_of(&policy, &baseline);
}

TEST(replay, idle_time_is_no_useful_work_so_an_idle_rule_saves)
{
    test_write_file("usage.csv", "time,job,gpu_util\n2026-01-01T00:00:00Z,a,90\n"
                                 "2026-01-01T06:00:00Z,a,2\n2026-01-01T18:00:00Z,a,90\n");
    AUTO_SCENARIO *scenario = load(
        PRICES, NULL, "usage = 'usage.csv'; duration = '24h';", "size = 8; restart_cost = '0s';",
        "min = 2; rules = ({ name = 'idle'; when = 'gpu.util < 20'; for = '0s'; scale = 'min'; },"
        "{ name = 'busy'; scale = 'initial'; });");
    REQUIRE(CHECK_STR(faults_text, ""));
    CHECK_NEAR(play(scenario).useful_work, 8 * 12, 1e-6);
    CHECK_NEAR(play(scenario).work_hours, 8 * 12 + 2 * 12, 1e-6);
    struct replay_saving saving = saving_against(scenario, FIXED_ON_SPOT);
    CHECK_NEAR(saving.amount, 6 * 12, 1e-6);
    CHECK_NEAR(saving.per_work, 0.375, 1e-6);
    CHECK_STR(saving.caveat, "");
}

TEST(replay, a_baseline_that_is_cheaper_for_waiting_says_so)
{
    AUTO_SCENARIO *scenario =
        load(PRICES, CAPACITY "2026-01-01T00:00:00Z,z,gpu,0\n2026-01-01T02:00:00Z,z,gpu,1\n", "",
             "work = '55m';", "");
    REQUIRE(CHECK_STR(faults_text, ""));
    CHECK_STR(saving_against(scenario, FIXED_ON_SPOT).caveat,
              "took 3.0 times as long to finish a job");
}

TEST(replay, an_unknown_price_makes_the_saving_unknown)
{
    AUTO_SCENARIO *scenario =
        load("time,instance_type,price,on_demand\n2026-01-01T00:00:00Z,gpu,1,\n"
             "2026-01-01T01:00:00Z,gpu,1,3\n",
             NULL, "duration = '2h';", "", "");
    REQUIRE(CHECK_STR(faults_text, ""));
    struct replay_saving saving = saving_against(scenario, FIXED_ON_DEMAND);
    CHECK(isnan(saving.amount) && isnan(saving.per_work));
    CHECK_HAS(saving.caveat, "a price was not known for 1h");
    CHECK_NEAR(saving_against(scenario, FIXED_ON_SPOT).amount, 0, 1e-9);
}

TEST(replay, completion_counts_from_arrival_and_is_unknown_until_all_have_finished)
{
    for (int hours = 2; hours <= 3; hours++) {
        AUTO_FREE char *settings = xasprintf("duration = '%dh';", hours);
        AUTO_SCENARIO *scenario = load(
            PRICES, NULL, settings,
            "work = '55m'; }, { name = 'b'; policy = 'p'; arrival = '25m'; work = '115m';", "");
        REQUIRE(CHECK_STR(faults_text, ""));
        struct replay_result results[2];
        replay_simulate(scenario, &replay_policy_driver, NULL, NULL, results);
        double mean = replay_total_of(scenario->scenario_jobs.items, results, 2).mean_completion;
        CHECK(hours == 2 ? isnan(mean) : mean == (60 + 125) * 30);
    }
}

TEST(replay, spot_that_is_not_on_offer_is_no_reason_to_grow_on_demand)
{
    const char *rules =
        "max = 4; rules = ({ name = \"cheap\"; when = \"offer.ratio < 0.4\"; scale = \"max\"; });";
    AUTO_SCENARIO *dry =
        load(PRICES, CAPACITY "2026-01-01T00:00:00Z,z,gpu,0\n", "duration = \"2h\";", "", rules);
    AUTO_SCENARIO *ample =
        load(PRICES, CAPACITY "2026-01-01T00:00:00Z,z,gpu,4\n", "duration = \"2h\";", "", rules);
    REQUIRE(dry && ample);
    CHECK_INT(play(dry).resizes, 0);
    CHECK_INT(play(ample).resizes, 1);
}

TEST(replay, a_fact_that_the_files_never_give_is_warned_of)
{
    const char *rules = "rules = ({ name = \"r\"; scale = \"min\";"
                        "when = \"gpu.util < 20 or price.ratio > 0.7\"; });";
    const char *settings = "usage = \"usage.csv\";";
    test_write_file("usage.csv", "time,job,load\n2026-01-01T00:00:00Z,a,90\n");
    AUTO_SCENARIO *lacking = load("instance_type,price\ngpu,1\n", NULL, settings, "", rules);
    test_write_file("usage.csv", "time,job,gpu_util\n2026-01-01T00:00:00Z,a,90\n");
    AUTO_SCENARIO *whole = load(PRICES, NULL, settings, "", rules);
    REQUIRE(lacking && whole && lacking->warnings.count == 2);
    CHECK_HAS(lacking->warnings.items[0], "gpu_util in the usage file");
    CHECK_HAS(lacking->warnings.items[1], "the column on_demand");
    CHECK_INT(whole->warnings.count, 0);
}

TEST(replay, jobs_share_capacity_and_the_last_loses_first)
{
    AUTO_SCENARIO *scenario = load(
        PRICES, CAPACITY "2026-01-01T00:00:00Z,z,gpu,4\n2026-01-01T01:00:00Z,z,gpu,2\n",
        "duration = \"2h\";", "size = 2; }, { name = \"b\"; policy = \"p\"; size = 2;", "min = 2;");
    REQUIRE(scenario);
    struct replay_result results[2];
    replay_simulate(scenario, &replay_policy_driver, NULL, NULL, results);
    CHECK_NEAR(replay_cost(&results[0]), 2 * 2, 1e-9);
    CHECK_NEAR(replay_cost(&results[1]), 2 + 2 * 3, 1e-9);
    CHECK_INT(results[1].evictions, 1);
}

TEST(replay, bad_rows_and_keys_are_named_by_line)
{
    CHECK(!load(PRICES,
                CAPACITY "2026-01-01T00:00:00Z,z,gpu,1\nsoon,z,gpu,1\n"
                         "2026-01-01T02:00:00Z,z,gpu,-1\n",
                "", "", ""));
    CHECK_HAS(faults_text, "capacity.csv:3: ");
    CHECK_HAS(faults_text, "capacity.csv:4: available is \"-1\"");
    CHECK(!load(PRICES "gpu,free,3\n", NULL, "", "", ""));
    CHECK_HAS(faults_text, "prices.csv:3: ");
    CHECK(!load("instance_type,price,currency\na,1,USD\nb,1,EUR\n", NULL, "", "", ""));
    CHECK_HAS(faults_text, "prices.csv:3: this price is in EUR");
    CHECK(!load(PRICES, NULL, "", "", PLAN));
    CHECK_HAS(faults_text, "scenario.conf:2: policy \"p\" plans");
    CHECK(!load(PRICES, NULL, "", "speedup = \"4:3, 2:2\";", ""));
    CHECK_HAS(faults_text, "cannot read the speedup");
    CHECK(!load(PRICES, NULL, "duration = \"1h\";", "zones = [\"mars\"];", ""));
    CHECK_HAS(faults_text, "no pool in these zones");
    CHECK(!load(PRICES, NULL, "", "", ""));
    CHECK_HAS(faults_text, "set duration");
}

/* --- Random markets --- */

enum {
    MOST_TICKS = 200
};

struct market {
    int ticks, zones;
    int available[2][MOST_TICKS];
    double price[2][MOST_TICKS];
};

static void draw_market(struct market *market, struct random *random, int from, int most)
{
    for (int zone = 0; zone < market->zones; zone++) {
        for (int tick = from; tick < market->ticks; tick++) {
            bool stays = tick > from && random_share(random) < 0.7;
            market->available[zone][tick] =
                stays ? market->available[zone][tick - 1] : (int)random_between(random, 0, most);
            market->price[zone][tick] =
                stays ? market->price[zone][tick - 1]
                      : 1 + 0.02 * (double)random_between(random, 0, 1) + zone * 0.3;
        }
    }
}

static struct scenario *load_market(const struct market *market, const char *job,
                                    const char *policy)
{
    AUTO_BUF prices = BUF(MIB);
    AUTO_BUF capacity = BUF(MIB);
    buf_add_text(&prices, "time,zone,instance_type,price,on_demand\n");
    buf_add_text(&capacity, CAPACITY);
    for (int zone = 0; zone < market->zones; zone++) {
        for (int tick = 0; tick < market->ticks; tick++) {
            struct short_text time = time_format(epoch + 10 * MINUTE * tick);
            buf_printf(&prices, "%s,region-%da,gpu,%.2f,3\n", time.text, zone,
                       market->price[zone][tick]);
            buf_printf(&capacity, "%s,region-%da,gpu,%d\n", time.text, zone,
                       market->available[zone][tick]);
        }
    }
    return load(buf_text(&prices), buf_text(&capacity), "", job, policy);
}

/* Every schedule, tick by tick, with its own statement of the cost model. */
static double search(const struct market *market, const struct replay_job *job, int tick, int held,
                     int zone_before, msec stall, int64_t work)
{
    if (work >= job->work * RATE_UNIT)
        return 0;
    if (tick == market->ticks)
        return INFINITY;
    double best = search(market, job, tick + 1, -1, zone_before, 0, work);
    for (int option = 0; option < market->zones * 4; option++) {
        int zone = option / 4, size = option % 2 + 1;
        bool spot = option / 2 % 2;
        if (spot && market->available[zone][tick] < size)
            continue;
        msec due = option == held ? stall : job->restart_cost;
        msec lost = due < 10 * MINUTE ? due : 10 * MINUTE;
        double cost = size * (spot ? market->price[zone][tick] : 3) / 6 +
                      (zone_before >= 0 && zone != zone_before) * money_to_real(job->move_cost);
        if (cost < best)
            best = fmin(best, cost + search(market, job, tick + 1, option, zone, due - lost,
                                            work + (10 * MINUTE - lost) * replay_rate(job, size)));
    }
    return best;
}

static void check_none_beats(const struct scenario *scenario, double optimum)
{
    struct replay_result result = play(scenario);
    CHECK(result.missed_deadline || replay_cost(&result) >= optimum - 1e-9);
    for (const struct replay_baseline *baseline = replay_baselines; baseline->name; baseline++)
        if (!replay_run_baseline(scenario, baseline, NULL, &result))
            CHECK(result.missed_deadline || replay_cost(&result) >= optimum - 1e-9);
}

TEST(replay, the_optimum_matches_exhaustive_search_and_nothing_beats_it)
{
    static const char *const restarts[] = {"0s", "4m", "10m", "12m", "21m"};
    struct random random = {1};
    int feasible = 0;
    for (int round = 0; round < 30; round++) {
        struct market market = {.ticks = round % 2 ? 5 : 7, .zones = round % 2 + 1};
        draw_market(&market, &random, 0, 2);
        AUTO_FREE char *job =
            xasprintf("work = \"%dm\"; deadline = \"%dm\"; restart_cost = \"%s\"; move_cost = 0.1;"
                      "speedup = \"2:1.5\";",
                      (int)random_between(&random, 5, 65), market.ticks * 10, restarts[round % 5]);
        AUTO_SCENARIO *scenario =
            load_market(&market, job, round % 3 ? "min = 0; max = 2;" : "min = 0; max = 2;" PLAN);
        REQUIRE(scenario);
        const struct scenario_job *scenario_job = scenario->scenario_jobs.items;
        struct replay_optimum optimum;
        const char *why_not =
            replay_optimum(scenario, scenario_job, scenario_job->deadline, 2, NULL, &optimum);
        double searched = search(&market, scenario_job->job, 0, -1, -1, 0, 0);
        REQUIRE(why_not ? isinf(searched) : isfinite(searched));
        if (why_not)
            continue;
        feasible++;
        CHECK(optimum.exact);
        CHECK_NEAR(optimum.cost, searched, 1e-9);
        check_none_beats(scenario, optimum.cost);
    }
    CHECK(feasible > 15);
}

TEST(replay, the_planner_meets_every_deadline_that_on_demand_could)
{
    static const char *const restarts[] = {"3m", "12m", "45m"};
    struct random random = {2};
    for (int round = 0; round < 9; round++) {
        struct market market = {.ticks = 30, .zones = round % 2 + 1};
        draw_market(&market, &random, 0, 1);
        AUTO_FREE char *job =
            xasprintf("work = \"%dm\"; deadline = \"5h\"; restart_cost = \"%s\";",
                      (int)random_between(&random, 120, 255), restarts[round % 3]);
        AUTO_SCENARIO *scenario =
            load_market(&market, job, round < 7 ? "min = 0; max = 1;" PLAN : "max = 1;" PLAN);
        REQUIRE(scenario);
        CHECK(!play(scenario).missed_deadline);
    }
}

TEST(replay, the_net_does_not_count_on_a_rate_that_it_has_not_measured)
{
    AUTO_SCENARIO *scenario =
        load(PRICES, CAPACITY "2026-01-01T00:00:00Z,z,gpu,0\n", "",
             "work = \"3h\"; deadline = \"5h\"; restart_cost = \"5m\"; speedup = \"8:0.5\";",
             "min = 0; max = 8; sizes = [0, 1, 8];" PLAN);
    REQUIRE(scenario);
    CHECK(!play(scenario).missed_deadline);
}

TEST(replay, a_job_that_scales_badly_costs_little_more_for_being_elastic)
{
    struct random random = {4};
    for (int round = 0; round < 3; round++) {
        struct market market = {.ticks = 48, .zones = 1};
        draw_market(&market, &random, 0, 1);
        for (int tick = 0; tick < market.ticks; tick++)
            market.available[0][tick] *= 16;
        AUTO_SCENARIO *scenario =
            load_market(&market,
                        "size = 4; work = \"15h\"; deadline = \"8h\"; restart_cost = \"12m\";"
                        "speedup = \"4:2.4, 8:2.8, 16:3\";",
                        "min = 0; max = 16; sizes = [0, 4, 8, 16];" PLAN);
        REQUIRE(scenario);
        struct replay_result result = play(scenario);
        double on_demand_at_4 = 4 * 3 * 6.5;
        CHECK(!result.missed_deadline && replay_cost(&result) < 1.1 * on_demand_at_4);
    }
}

static void note_choice(void *choices, const struct replay_tick *tick)
{
    const struct replay_run *run = tick->run;
    ((int *)choices)[(tick->time - epoch) / (10 * MINUTE)] = (int)run->decision->reason * 10000 +
                                                             run->size * 1000 +
                                                             run->held.pool * 10 + run->held.size;
}

TEST(replay, changing_a_trace_after_a_tick_changes_no_decision_up_to_it)
{
    static const char *const policies[] = {
        "min = 0; max = 2;" PLAN,
        "max = 2; rules = ({ name = \"dear\"; when = \"price.node > 1.01\"; scale = \"min\"; },"
        "{ name = \"room\"; when = \"cluster.free_gpus > 0\"; scale = \"max\"; });",
    };
    struct random random = {3};
    int later_differences = 0;
    for (int round = 0; round < 6; round++) {
        struct market market = {.ticks = 24, .zones = round / 4 + 1};
        int cut = (int)random_between(&random, 2, 12), choices[2][MOST_TICKS] = {{0}};
        for (int pass = 0; pass < 2; pass++) {
            draw_market(&market, &random, pass * (cut + 1), 2);
            AUTO_SCENARIO *scenario =
                load_market(&market, "work = \"200m\"; deadline = \"4h\";", policies[round % 2]);
            REQUIRE(scenario);
            struct replay_result result;
            replay_simulate(scenario, &replay_policy_driver, NULL,
                            &(struct replay_watcher){note_choice, .context = choices[pass]},
                            &result);
        }
        CHECK(memcmp(choices[0], choices[1], (size_t)(cut + 1) * sizeof(int)) == 0);
        later_differences += memcmp(choices[0], choices[1], sizeof choices[0]) != 0;
    }
    CHECK(later_differences >= 4);
}

TEST(replay, with_notices_a_policy_shrinks_before_the_eviction)
{
    for (int notices = 0; notices < 2; notices++) {
        AUTO_FREE char *settings =
            xasprintf("duration = \"2h\"; notices = %s;", notices ? "true" : "false");
        AUTO_SCENARIO *scenario =
            load(PRICES, CAPACITY "2026-01-01T00:00:00Z,a,gpu,4\n2026-01-01T01:00:00Z,a,gpu,3\n",
                 settings, "size = 4;", "pending_timeout = \"5h\";");
        REQUIRE(CHECK_STR(faults_text, ""));
        CHECK_INT(play(scenario).resizes, notices);
    }
}

TEST(replay, a_start_is_taken_or_refused_with_an_example)
{
    AUTO_SCENARIO *scenario =
        load(PRICES, NULL, "start = \"2026-01-01T01:00:00Z\"; duration = \"1h\";", "size = 1;", "");
    REQUIRE(scenario);
    CHECK_INT(scenario->start, epoch + HOUR);
    CHECK(!load(PRICES, NULL, "start = \"noon\"; duration = \"1h\";", "size = 1;", ""));
    CHECK_HAS(faults_text, "\"noon\" is not a time; write it as");
}

TEST(replay, a_site_without_a_price_is_named_and_too_many_are_refused)
{
    AUTO_SCENARIO *scenario =
        load(PRICES, CAPACITY "2026-01-01T00:00:00Z,a,gpu,4\n2026-01-01T00:00:00Z,a,tpu,4\n",
             "duration = \"1h\";", "size = 1;", "");
    REQUIRE(scenario && scenario->warnings.count);
    CHECK_HAS(scenario->warnings.items[0], "tpu in a has no price");

    AUTO_BUF prices = BUF(MIB);
    buf_add_text(&prices, "instance_type,price,on_demand\n");
    for (int i = 0; i <= MOST_REPLAY_SITES; i++)
        buf_printf(&prices, "gpu%d,1,3\n", i);
    CHECK(!load(buf_text(&prices), NULL, "duration = \"1h\";", "size = 1;", ""));
    CHECK_HAS(faults_text, "more than 1024 pairs");
}
