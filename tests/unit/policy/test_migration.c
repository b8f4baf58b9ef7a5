/* The choices of a migration that depend on more than the simulator shows. */
#include "tests/unit/policy/trial.h"
#include "tests/unit/test.h"

#define MIGRATE "on_preemption='migrate';"

/* With a notice that leaves `left`, and no room. */
static void doom(struct trial *job, const char *workers, msec left)
{
    trial_workers(job, workers);
    job->situation.restart.stop_by = STOP_BY_SUSPEND;
    job->situation.groups[0].room_known = true;
    job->situation.grace = 30 * SECOND;
    job->situation.deadline = job->now + left;
}

TEST(migrate, acts_by_the_best_known_save_time)
{
    static const struct {
        const char *policy;
        msec measured, ahead;
    } cases[] = {
        {MIGRATE, 0, 40 * SECOND},
        {MIGRATE "save_time='0s';", 0, 10 * SECOND},
        {MIGRATE "save_time='1m';", 5 * SECOND, 15 * SECOND},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        TRIAL(job, cases[i].policy, 4);
        doom(&job, "rdrr", 2 * MINUTE);
        job.situation.save_time = cases[i].measured;
        CHECK_STR(trial_step(&job), "awaiting-room");
        CHECK_INT(job.decision.wants_room.workers[0], 1);
        CHECK_INT(job.situation.deadline - job.decision.next_look, cases[i].ahead);
        job.now = job.decision.next_look;
        CHECK_STR(trial_step(&job), "migrate");
        CHECK_INT(trial_size(&job), 3);
    }
}

TEST(migrate, a_late_worker_does_not_join_a_script_that_needs_one_signal_for_all)
{
    TRIAL(job, MIGRATE, 4);
    doom(&job, "rdrr", 0);
    job.situation.regroups = true;
    job.situation.groups[0].room_coming = 1;
    CHECK_STR(trial_step(&job), "migrate");
    CHECK_INT(trial_size(&job), 3);
}

TEST(migrate, a_node_on_its_way_is_waited_for_as_long_as_a_restart_takes)
{
    for (int regroups = 0; regroups < 2; regroups++) {
        TRIAL(job, MIGRATE "resize_by='restart';", 4);
        doom(&job, "rdrr", 0);
        job.situation.regroups = job.situation.restart.copes = regroups;
        job.situation.groups[0].room_coming = 1;
        CHECK_STR(trial_step(&job), "migrate");
        CHECK_HAS(trial_words(&job), "1 will wait for a node");
        trial_workers(&job, "rrrp");
        trial_run(&job, 90 * SECOND);
        CHECK_INT(trial_size(&job), 4);
        trial_step(&job);
        CHECK_INT(trial_size(&job), regroups ? 4 : 3);

        /* Losing the worker for good does not hold the comeback off. */
        job.situation.groups[0].room_coming = 0;
        trial_run(&job, 16 * MINUTE);
        CHECK_INT(trial_size(&job), 3);
        CHECK(job.decision.wants_room.why == REASON_COMEBACK);
        job.situation.groups[0].room = 1;
        CHECK_STR(trial_step(&job), "comeback");
    }
}

TEST(migrate, a_launcher_is_not_left_to_train_at_a_size_that_is_not_allowed)
{
    TRIAL(job, MIGRATE "sizes=[2,4];", 4);
    doom(&job, "rdrr", 0);
    job.situation.regroups = true;
    job.situation.groups[0].room_coming = 1;
    CHECK_STR(trial_step(&job), "migrate");
    CHECK_INT(trial_size(&job), 2);
}

TEST(migrate, a_comeback_whose_workers_find_no_node_backs_off)
{
    TRIAL(job, MIGRATE, 4);
    doom(&job, "rdrr", 0);
    trial_step(&job);
    job.situation.groups[0].room = 1;
    job.now += MINUTE;
    CHECK_STR(trial_step(&job), "comeback");
    trial_workers(&job, "rrrp");
    trial_run(&job, 20 * MINUTE);
    CHECK_INT(job.resizes, 3);
    CHECK_STR(trial_step(&job), "backoff");
    CHECK(!job.decision.wants_room.why);
}

TEST(migrate, says_why_it_takes_the_lighter_way)
{
    static const struct {
        const char *workers, *reason, *words;
        bool stops, copes, may_lose_nodes, can_replace;
    } cases[] = {
        {"rdrr", "reclaim-replace", "cannot be stopped as a whole", false, false, false, true},
        {"rdrr", "reclaim-replace", "copes when a worker leaves", true, true, false, true},
        {"rdrr", "reclaim-replace", "other pods would take", true, false, true, true},
        {"rrrd", "reclaim", "other pods would take", true, false, true, true},
        {"rdrr", "migrate", "no more time to wait", true, false, true, false},
        {"rdrr", "reclaim-no-shrink", "none can be dropped or evicted", true, true, false, false},
        {"Hrrr", "migrate", "no more time to wait", true, true, true, true},
        {"Hrrr", "rendezvous-host", "no resize can help", false, false, false, true},
        {"sdrr", "reclaim-no-shrink", "is finishing", true, false, false, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        TRIAL(job, MIGRATE, 4);
        doom(&job, cases[i].workers, 0);
        job.situation.restart.stop_by = cases[i].stops ? STOP_BY_SUSPEND : STOP_BY_NOTHING;
        job.situation.restart.copes = cases[i].copes;
        job.situation.may_lose_nodes = cases[i].may_lose_nodes;
        job.situation.can_replace = cases[i].can_replace;
        struct situation before = job.situation;
        CHECK_STR(trial_step(&job), cases[i].reason);
        job.situation = before;
        CHECK_HAS(trial_words(&job), cases[i].words);
        CHECK(job.decision.by_restart == (job.decision.reason == REASON_MIGRATE));
    }
}

TEST(migrate, a_pause_stops_it_and_a_pause_of_shrinking_keeps_the_size)
{
    TRIAL(job, MIGRATE, 4);
    doom(&job, "rdrr", 0);
    job.situation.paused = true;
    CHECK_STR(trial_step(&job), "paused");
    job.situation.paused = false;
    job.situation.paused_in = true;
    CHECK_STR(trial_step(&job), "migrate");
    CHECK_INT(trial_size(&job), 4);
}

TEST(migrate, a_comeback_passes_no_ceiling_that_it_cannot_see_but_needs_no_usage)
{
    TRIAL(job,
          MIGRATE "rules=({name='dear'; when='price.ratio > 0.7'; scale='min';},"
                  "{name='idle'; when='gpu.util < 20'; scale='-50%';});",
          4);
    doom(&job, "rdrr", 0);
    trial_step(&job);
    job.situation.groups[0].room = 1;
    CHECK_STR(trial_step(&job), "fact-unknown");
    trial_set(&job, FACT_PRICE_RATIO, 0.8);
    CHECK_STR(trial_step(&job), "rule-counting");
    trial_set(&job, FACT_PRICE_RATIO, 0.5);
    CHECK_STR(trial_step(&job), "comeback");
}
