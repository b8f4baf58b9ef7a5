/* Policies that have to learn a job's curve, which replay hides from them. */
#include "agent/replay/driven.h"
#include "base/random.h"
#include "tests/unit/test.h"

#define EFFICIENT "rules = ({ name = 'worth-it'; scale = 'efficient'; });"
#define PRICES "instance_type,price,on_demand\ngpu,1,3\n"
#define FLAT_AT_3 "speedup = '2:2, 3:3, 64:3';"

struct told {
    struct buf text;
    bool in_full;
    msec until;  /* from the start. Up to then: */
    size_t told; /* of `text` */
    int largest; /* size that was chosen */
};

static void on_tick(void *context, const struct replay_tick *tick)
{
    struct told *told = context;
    const struct decision *decision = tick->run->decision;
    msec time = tick->time - tick->run->world->scenario->start;
    if (told->in_full)
        buf_printf(&told->text, "%lld %d %s %d %s\n", (long long)time, tick->run->index,
                   reason_name(decision->reason), decision->target,
                   tick->run->message ? tick->run->message : "");
    else if (decision->action)
        buf_printf(&told->text, "%s%d", told->text.size ? " " : "", decision->target);
    if (time <= told->until) {
        told->largest = decision->target > told->largest ? decision->target : told->largest;
        told->told = told->text.size;
    }
}

/* ' stands for ". */
static char *play(const char *prices, const char *text, struct told *told)
{
    AUTO_FREE char *whole = xasprintf("version = 2; prices = 'prices.csv'; %s", text);
    test_requote(whole);
    test_write_file("prices.csv", prices);
    struct faults faults = {0};
    struct scenario *scenario =
        scenario_load(test_write_file("scenario.conf", whole), "/no/such/file", &faults);
    told->text = BUF(16 * MIB);
    struct replay_result results[3];
    if (CHECK_STR(faults.lines.count ? faults.lines.items[0] : "", ""))
        replay_simulate(scenario, &replay_policy_driver, NULL,
                        &(struct replay_watcher){.tick = on_tick, .context = told}, results);
    text_list_clear(&faults.lines);
    scenario_free(scenario);
    return buf_take(&told->text);
}

/* The sizes that one job is given in a day. */
static const char *sizes_of(const char *job, const char *policy)
{
    static char sizes[200];
    AUTO_FREE char *text = xasprintf("tick = '5m'; duration = '24h';"
                                     "jobs = ({ name = 'a'; policy = 'p'; %s });"
                                     "policies = ({ name = 'p'; selector = 'any'; %s %s });",
                                     job, policy, EFFICIENT);
    AUTO_FREE char *told = play(PRICES, text, &(struct told){0});
    text_copy(sizes, sizeof sizes, told);
    return sizes;
}

TEST(efficient, a_job_that_is_flat_from_three_settles_there_within_three_resizes)
{
    static const char *const sizes[] = {"2 4 3", "4 3",   "6 2 3", "8 2 3",
                                        "3 2 3", "3 2 3", "4 2 3", "4 2 3"};
    for (int size = 1; size <= 8; size++) {
        AUTO_FREE char *job = xasprintf("size = %d; " FLAT_AT_3, size);
        CHECK_STR(sizes_of(job, "max = 8;"), sizes[size - 1]);
    }
}

TEST(efficient, it_doubles_while_that_pays_and_keeps_to_the_allowed_sizes)
{
    CHECK_STR(sizes_of("size = 2;", "max = 20;"), "4 8 16 20");
    CHECK_STR(sizes_of("size = 3;", "sizes = [3, 8, 24];"), "8 24");
    CHECK_STR(sizes_of("size = 4; " FLAT_AT_3, "min = 4; max = 16;"), "8 4");
    CHECK_STR(sizes_of("size = 4;", "min = 4; max = 4;"), "");
}

TEST(efficient, min_efficiency_sets_how_far_it_goes)
{
    static const char *const job = "size = 1; speedup = '2:1.9, 4:3.4, 8:5.6, 16:8.2, 32:9.7';";
    CHECK_STR(sizes_of(job, "sizes = [1, 2, 4, 8, 16, 32]; min_efficiency = 0.85;"), "2 4 2");
    CHECK_STR(sizes_of(job, "sizes = [1, 2, 4, 8, 16, 32];"), "2 4 8 4");
    CHECK_STR(sizes_of(job, "sizes = [1, 2, 4, 8, 16, 32]; min_efficiency = 0.4;"),
              "2 4 8 16 32 16");
}

TEST(efficient, a_job_that_more_workers_slow_down_ends_at_one)
{
    CHECK_STR(sizes_of("size = 2; speedup = '2:0.8, 4:0.6';", "max = 8;"), "4 1");
}

TEST(efficient, a_trial_has_to_repay_its_restarts)
{
    CHECK_STR(sizes_of("size = 2; work = '3h'; restart_cost = '30m';", "max = 4;"), "");
    CHECK_STR(sizes_of("size = 2; work = '9h'; restart_cost = '30m';", "max = 4;"), "4");
}

TEST(efficient, a_second_run_goes_straight_to_what_the_first_found)
{
    static const char *const cases[][2] = {
        {"profile = 'x'; " FLAT_AT_3, "2 4 3 3"},
        {"profile = 'y'; " FLAT_AT_3, "2 4 3 2 4 3"},
        {"profile = 'x'; speedup = '1:2, 8:16';", "2 4 3 2 4 8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *text =
            xasprintf("tick = '5m'; duration = '12h';"
                      "jobs = ({ name = 'a'; policy = 'p'; profile = 'x'; " FLAT_AT_3 " },"
                      "        { name = 'b'; policy = 'p'; arrival = '6h'; %s });"
                      "policies = ({ name = 'p'; selector = 'any'; max = 8; " EFFICIENT " });",
                      cases[i][0]);
        AUTO_FREE char *told = play(PRICES, text, &(struct told){0});
        CHECK_STR(told, cases[i][1]);
    }
}

TEST(efficient, on_any_curve_it_soon_leaves_the_job_alone)
{
    struct random random = {15};
    for (int round = 0; round < 60; round++) {
        AUTO_BUF job = BUF(KIB);
        buf_printf(&job, "size = %d; speedup = '1:1", (int)random_between(&random, 1, 32));
        double rate = 1;
        for (int size = 2; size <= 32; size += 1 + size / 3) {
            rate *= 0.9 + 0.65 * random_share(&random);
            buf_printf(&job, ", %d:%.3f", size, rate);
        }
        buf_add_text(&job, "';");
        AUTO_FREE char *policy =
            xasprintf("max = 32; min_efficiency = 0.%d;", (int)random_between(&random, 1, 9));
        const char *sizes = sizes_of(job.data, policy);
        int resizes = *sizes != '\0';
        for (const char *at = sizes; *at; at++)
            resizes += *at == ' ';
        if (resizes > 9)
            CHECK_STR(sizes, "at most nine sizes");
        CHECK(resizes > 0);
    }
}

/* --- No decision may depend on what comes after it --- */

/* Up to `until`, and at sizes up to `known`, it follows `past`; beyond them, `future`. */
static char *play_world(int way, uint64_t past, uint64_t future, int known, struct told *told)
{
    static const char *const ways[][3] = {
        {"", "", EFFICIENT},
        {"", "deadline = '4h';", "rules = ({ name = 'due'; scale = 'plan'; });"},
        {"cluster = { };", "", EFFICIENT},
        {"cluster = { };", "",
         "growth = 'fit'; yield_after = '0s'; rules = ({ name = 'all'; scale = 'max'; });"},
    };
    struct random early = {past}, late = {future};
    AUTO_BUF prices = BUF(MIB), capacity = BUF(MIB), jobs = BUF(MIB);
    buf_add_text(&prices, "time,zone,instance_type,price,on_demand\n");
    buf_add_text(&capacity, "time,zone,instance_type,available\n");
    for (msec time = 0; time <= 4 * HOUR; time += 30 * MINUTE) {
        struct random *random = time <= told->until ? &early : &late;
        struct short_text at = time_format((msec)1767225600 * SECOND + time);
        buf_printf(&prices, "%s,z,gpu,1.%d,3\n", at.text, (int)random_between(random, 0, 9));
        buf_printf(&capacity, "%s,z,gpu,%d\n", at.text,
                   random_between(random, 0, 4) ? 24 : (int)random_between(random, 0, 11));
    }
    early = (struct random){past + 1};
    for (int job = 0; job < (way < 2 ? 1 : 3); job++) {
        buf_printf(&jobs, "%s{ name = 'j%d'; policy = 'p'; size = 1; gpus = 1; work = '12h'; %s",
                   job ? ", " : "", job, ways[way][1]);
        buf_add_text(&jobs, "profile = 'x'; speedup = '1:1");
        for (int size = 2, rate = 100; size <= 16; size++) {
            int early_gain = (int)random_between(&early, 0, 29),
                late_gain = (int)random_between(&late, 0, 89);
            rate += size <= known ? 100 - early_gain - 3 * size : late_gain;
            buf_printf(&jobs, ", %d:%.2f", size, rate / 100.0);
        }
        buf_add_text(&jobs, "'; }");
    }
    test_write_file("capacity.csv", capacity.data);
    AUTO_FREE char *text =
        xasprintf("capacity = 'capacity.csv'; tick = '10m'; duration = '4h'; %s jobs = (%s);"
                  "policies = ({ name = 'p'; selector = 'any'; sizes = [1, 2, 4, 8, 16]; %s });",
                  ways[way][0], jobs.data, ways[way][2]);
    return play(prices.data, text, told);
}

TEST(foresight, changing_a_trace_or_a_curve_after_a_tick_changes_no_decision_up_to_it)
{
    struct random random = {15};
    int differed = 0, hid_sizes = 0;
    for (int round = 0; round < 16; round++) {
        uint64_t past = random_next(&random);
        msec until = random_between(&random, 1, round < 8 ? 4 : 16) * 10 * MINUTE;
        struct told first = {.in_full = true, .until = until}, second = first;
        AUTO_FREE char *one = play_world(round % 4, past, past, 16, &first);
        AUTO_FREE char *other = play_world(round % 4, past, past + 7, first.largest, &second);
        differed += !text_equal(one, other);
        hid_sizes += first.largest < 16;
        REQUIRE(first.told > 0);
        one[first.told] = other[second.told] = '\0';
        CHECK_STR(other, one);
    }
    /* The test would be empty if such changes never mattered. */
    CHECK(differed >= 4);
    CHECK(hid_sizes >= 4);
}
