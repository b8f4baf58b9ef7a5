/* The service on the simulator and `replay` are given one story, and must make the same changes. */
#include "agent/replay/sim.h"
#include "tests/scenarios/rig/rig.h"
#include "tests/unit/test.h"

#include <string.h>

#define GROW "growth = 'fit'; max = 8; rules = ({ name = 'grow'; scale = 'max'; });"

static void note_change(void *changes, const struct replay_tick *tick)
{
    const struct decision *decision = tick->run->decision;
    const char *cause = decision->reason == REASON_RULE ? "grow" : reason_name(decision->reason);
    if (decision->action)
        buf_printf(changes, "%s%s %d>%d", *buf_text(changes) ? ", " : "", cause, decision->size,
                   decision->target);
}

static void replay(const char *keys, struct buf *changes)
{
    test_write_file("prices.csv", "instance_type,price,on_demand\ngpu,0.5,1\n");
    AUTO_FREE char *text =
        xasprintf("version = 2; prices = 'prices.csv'; duration = '3h'; %s", keys);
    test_requote(text);
    struct faults faults = {0};
    struct scenario *scenario =
        scenario_load(test_write_file("scenario.conf", text), "/no/such/file", &faults);
    text_list_clear(&faults.lines);
    REQUIRE(scenario);
    struct replay_result results[2];
    replay_simulate(scenario, &replay_policy_driver, NULL,
                    &(struct replay_watcher){.tick = note_change, .context = changes}, results);
    scenario_free(scenario);
}

static bool serve(struct rig *rig, int nodes, const char *policies)
{
    AUTO_FREE char *config = xasprintf("version = 2; mode = 'enforce'; %s", policies);
    return rig_start(rig, nodes, config);
}

static void add_served(struct rig *rig, msec span, struct buf *changes)
{
    const char *made = rig_play(rig, span);
    buf_printf(changes, "%s%s", *made && *buf_text(changes) ? ", " : "", made);
}

TEST(sharing_replay, a_newcomer_gets_the_same_share_in_both)
{
    static const char *const cases[][2] = {
        {GROW, GROW},
        {GROW, GROW "weight = 5;"},
        {GROW, GROW "priority = 1;"},
        {GROW "budget = { gpus = 3; };", GROW},
        {GROW "yield_after = '2m';", "min = 2;"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *policies = xasprintf("policies = ({ name = 'p'; selector = 'team=p'; %s },"
                                             "{ name = 'q'; selector = 'team=q'; %s });",
                                             cases[i][0], cases[i][1]);
        AUTO_FREE char *keys =
            xasprintf("cluster = { nodes = ({ instance_type = 'gpu'; count = 8; }); }; %s"
                      "jobs = ({ name = 'a'; policy = 'p'; size = 2; }, { name = 'b'; policy = "
                      "'q'; size = 2; arrival = '1h'; });",
                      policies);
        AUTO_BUF replayed = BUF(KIB);
        replay(keys, &replayed);

        RIG rig;
        AUTO_BUF served = BUF(KIB);
        REQUIRE(serve(&rig, 8, policies));
        sim_add_job(rig.sim, "a", "team=p", 2);
        add_served(&rig, HOUR, &served);
        sim_add_job(rig.sim, "b", "team=q", 2);
        add_served(&rig, 2 * HOUR, &served);
        CHECK(strchr(buf_text(&served), ','));
        CHECK_STR(buf_text(&replayed), buf_text(&served));
    }
}

TEST(sharing_replay, a_job_migrates_and_comes_back_the_same_in_both)
{
    const char *policies =
        "policies = ({ name = 'p'; selector = 'team=p'; on_preemption = 'migrate'; });";
    test_write_file("capacity.csv", "time,instance_type,available\n2026-01-01T00:00:00Z,gpu,4\n"
                                    "2026-01-01T01:00:00Z,gpu,3\n2026-01-01T02:00:00Z,gpu,4\n");
    AUTO_FREE char *keys =
        xasprintf("capacity = 'capacity.csv'; cluster = { placeholders = true; }; %s"
                  "jobs = ({ name = 'a'; policy = 'p'; size = 4; on_demand = false; });",
                  policies);
    AUTO_BUF replayed = BUF(KIB);
    replay(keys, &replayed);

    RIG rig;
    AUTO_BUF served = BUF(KIB);
    REQUIRE(serve(&rig, 4, policies));
    struct sim_job *job = sim_add_job(rig.sim, "a", "team=p", 4);
    add_served(&rig, HOUR, &served);
    sim_reclaim(rig.sim, sim_worker(rig.sim, job, 1)->node, 2 * MINUTE);
    add_served(&rig, HOUR, &served);
    rig_add_nodes(&rig, 1, true);
    add_served(&rig, HOUR, &served);
    CHECK_STR(buf_text(&served), "migrate 4>3, comeback 3>4");
    CHECK_STR(buf_text(&replayed), buf_text(&served));
}
