/* The planner in replay, where GPU types differ in speed and where the market never fails. */
#include "agent/replay/compare.h"
#include "tests/unit/test.h"

#include <string.h>

#define TWO_TYPES "instance_type,price,on_demand\nsmall,1,3\nlarge,2,6\n"
#define ONE_TYPE "instance_type,price,on_demand\nsmall,1,3\n"
#define HOURS(work, deadline) "work = '" #work "h'; deadline = '" #deadline "h';"
#define SPEEDS(small, large)                                                                       \
    "speeds = ({ instance_type = 'small'; speedup = '1:" #small "'; },"                            \
    "          { instance_type = 'large'; speedup = '1:" #large "'; });"

enum {
    MOST_TICKS = 400
};

struct outcome {
    char types[MOST_TICKS + 1]; /* by tick: the type's initial, a capital on demand; or '.' */
    int ticks;
    struct replay_result result;
    double cost, optimum;
};

static void note_tick(void *context, const struct replay_tick *tick)
{
    struct outcome *outcome = context;
    struct plan_option held = tick->run->held;
    bool is_large = *replay_site_of(tick->run->world->scenario, held.pool)->instance_type == 'l';
    if (outcome->ticks < MOST_TICKS)
        outcome->types[outcome->ticks++] =
            ".SLsl"[held.size ? 1 + is_large + 2 * replay_is_spot(held.pool) : 0];
}

/* `capacity` has further rows, from the start of 2026 on. */
static void play(struct outcome *outcome, const char *prices, const char *capacity, const char *job,
                 const char *policy)
{
    AUTO_FREE char *rows = xasprintf("time,instance_type,available\n2026-01-01T00:00:00Z,small,8\n"
                                     "2026-01-01T00:00:00Z,large,8\n%s",
                                     capacity);
    test_write_file("prices.csv", prices);
    test_write_file("capacity.csv", rows);
    AUTO_FREE char *text =
        xasprintf("prices = 'prices.csv'; capacity = 'capacity.csv';"
                  "jobs = ({ name = 'a'; policy = 'p'; restart_cost = '12m'; %s });"
                  "policies = ({ name = 'p'; selector = 'any'; %s rules = ({ name = 'r'; scale = "
                  "'plan'; }); });",
                  job, policy);
    test_requote(text);
    struct faults faults = {0};
    struct scenario *scenario =
        scenario_load(test_write_file("scenario.conf", text), "/no/such/file", &faults);
    text_list_clear(&faults.lines);
    *outcome = (struct outcome){0};
    REQUIRE(scenario);
    replay_simulate(scenario, &replay_policy_driver, NULL,
                    &(struct replay_watcher){.tick = note_tick, .context = outcome},
                    &outcome->result);
    const struct scenario_job *own = scenario->scenario_jobs.items;
    struct replay_optimum optimum = {0};
    CHECK(!replay_optimum(scenario, own, own->deadline, 1, NULL, &optimum));
    CHECK(outcome->result.finished && !outcome->result.missed_deadline);
    outcome->cost = replay_cost(&outcome->result);
    outcome->optimum = optimum.cost;
    scenario_free(scenario);
}

static char type_at_half(const struct outcome *outcome)
{
    return outcome->types[outcome->ticks / 2];
}

TEST(replay_types, the_type_whose_work_is_cheapest_wins_whatever_its_price)
{
    struct outcome outcome;
    play(&outcome, TWO_TYPES, "", HOURS(60, 70) SPEEDS(1, 4), "min = 0; max = 1;");
    CHECK_INT(type_at_half(&outcome), 'l');
    CHECK(outcome.cost < 1.05 * outcome.optimum);
    play(&outcome, TWO_TYPES, "", HOURS(30, 40) SPEEDS(1, 1), "min = 0; max = 1;");
    CHECK_INT(type_at_half(&outcome), 's');
    CHECK(outcome.cost < 1.08 * outcome.optimum);
}

TEST(replay_types, a_short_job_tries_no_second_type)
{
    struct outcome outcome;
    play(&outcome, TWO_TYPES, "", HOURS(2, 4) SPEEDS(1, 1), "min = 0; max = 1;");
    CHECK_INT(outcome.result.restarts, 1);
}

TEST(replay_types, a_late_job_tries_a_type_that_was_guessed_slower)
{
    struct outcome outcome;
    play(&outcome, TWO_TYPES, "2026-01-01T00:00:00Z,small,0\n", HOURS(8, 10) SPEEDS(1, 0.5),
         "min = 0; max = 1;");
    CHECK_INT(type_at_half(&outcome), 'S');
}

TEST(replay_types, the_safety_net_takes_the_type_that_is_fast_enough)
{
    struct outcome outcome;
    play(&outcome, TWO_TYPES, "2026-01-01T02:00:00Z,small,0\n2026-01-01T02:00:00Z,large,0\n",
         HOURS(12, 10) SPEEDS(1, 1.5), "min = 0; max = 1;");
    CHECK_HAS(outcome.types, "LLLL");
}

TEST(replay_types, no_choice_depends_on_a_speed_or_an_outage_that_has_not_been_seen)
{
    struct outcome slow, fast, outage;
    play(&slow, TWO_TYPES, "", HOURS(30, 40) SPEEDS(0.2, 1), "min = 0; max = 1;");
    play(&fast, TWO_TYPES, "", HOURS(30, 40) SPEEDS(1, 1), "min = 0; max = 1;");
    size_t tried = strcspn(slow.types, "sS");
    CHECK(tried > 0 && slow.types[tried] && !strncmp(slow.types, fast.types, tried + 2));
    CHECK(type_at_half(&slow) == 'l' && type_at_half(&fast) == 's');
    play(&outage, TWO_TYPES, "2026-01-01T10:00:00Z,small,0\n", HOURS(30, 40) SPEEDS(1, 1),
         "min = 0; max = 1;");
    CHECK(!strncmp(outage.types, fast.types, 60) && outage.types[60] != fast.types[60]);
}

TEST(replay_types, outages_are_insured_against_only_once_there_has_been_one)
{
    static const char job[] = HOURS(24, 30) "speedup = '2:1.85, 4:3.45';";
    struct outcome calm, shaken;
    play(&calm, ONE_TYPE, "", job, "min = 1; sizes = [1, 2, 4];");
    CHECK(calm.cost < 1.03 * calm.optimum);
    CHECK(calm.ticks > 23 * 6);
    play(&shaken, ONE_TYPE, "2026-01-01T02:00:00Z,small,0\n2026-01-01T03:00:00Z,small,8\n", job,
         "min = 1; sizes = [1, 2, 4];");
    CHECK(shaken.ticks < 16 * 6);
}
