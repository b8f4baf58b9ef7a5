#include "tests/scenarios/rig/rig.h"
#include "tests/scenarios/world/world.h"
#include "tests/unit/test.h"

TEST(world, keeps_the_invariants_and_replays_exactly)
{
    struct world_report first = world_run(1, 18 * HOUR, test_scratch_path("world"), NULL);
    struct world_report again = world_run(1, 18 * HOUR, test_scratch_path("world"), NULL);
    CHECK_STR(first.violation, "");
    for (int i = 0; i < WORLD_COUNTS; i++)
        if (!first.counts[i] && i != WORLD_EVICTIONS && i != WORLD_COMEBACKS &&
            i != WORLD_CLOCK_STEPS)
            CHECK_STR(world_count_names[i], "something that happened");
    CHECK(first.digest == again.digest);
}

TEST(world, a_clock_step_before_the_first_list_shortens_no_interval)
{
    RIG rig;
    rig_open(&rig, 8);
    struct sim_job *job = sim_add_job(rig.sim, "bert", "team=ml", 8);
    const char *text = "mode = 'enforce'; policies = ({ name = 'p'; selector = 'team=ml';"
                       "scale_interval = '1h'; pending_timeout = '1d';"
                       "rules = ({ name = 'less'; scale = '-1'; }); });";
    CHECK(host_start(&rig.host, text));
    rig_play(&rig, 10 * MINUTE);
    CHECK_INT(job->size, 7);

    host_stop(&rig.host);
    CHECK(host_start(&rig.host, text));
    loop_step_simulated_clock(rig.loop, 2 * HOUR);
    rig_play(&rig, 50 * MINUTE);
    CHECK_INT(job->size, 7);
    rig_play(&rig, 10 * MINUTE);
    CHECK_INT(job->size, 6);
}

TEST(world, keeps_them_when_it_shares_by_speed)
{
    struct world_report report = world_run(3, 6 * HOUR, test_scratch_path("world"), NULL);
    CHECK_STR(report.violation, "");
    CHECK(report.counts[WORLD_RESIZES] > 0);
}
