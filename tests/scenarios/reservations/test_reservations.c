/* A job of four restarts while three older pods of another team wait for its nodes. */
#include "base/number.h"
#include "tests/scenarios/rig/rig.h"
#include "tests/unit/test.h"

#define CONFIG(top, keys)                                                                          \
    "version = 2; log_level = 'error';" top                                                        \
    "policies = ({ name = 'ml'; selector = 'team=ml'; " keys " });"
#define ENFORCE "mode = 'enforce';"
#define MIGRATE "on_preemption = 'migrate';"
#define SHRINK                                                                                     \
    "resize_by = 'restart'; scale_interval = '6h'; rules = ({ name = 'less'; scale = '3'; });"
#define CROWD CLEANUP(crowd_clear) struct crowd

struct crowd {
    struct rig rig;
    struct sim_job *bert, *others;
};

static void crowd_clear(struct crowd *crowd)
{
    rig_clear(&crowd->rig);
}

static void add_bert(struct crowd *crowd, enum sim_kind kind)
{
    struct rig *rig = &crowd->rig;
    rig_open(rig, 4);
    crowd->bert = sim_create_job(
        rig->sim,
        &(struct sim_job_spec){.name = "bert", .label = "team=ml", .size = 4, .kind = kind});
    rig_play(rig, HOUR);
}

/* They want spot nodes, so an on-demand node is room for bert alone. */
static void crowd_open(struct crowd *crowd, enum sim_kind kind)
{
    add_bert(crowd, kind);
    crowd->others =
        sim_create_job(crowd->rig.sim,
                       &(struct sim_job_spec){
                           .name = "others", .label = "team=other", .size = 3, .capacity = "SPOT"});
    rig_play(&crowd->rig, MINUTE);
}

static int reservations(const struct crowd *crowd)
{
    return (int)json_object_size(crowd->rig.sim->bound_pods);
}

static void play_until_stopped(struct crowd *crowd)
{
    for (int i = 0; i < 600 && !crowd->bert->suspended; i++)
        rig_play(&crowd->rig, SECOND);
    CHECK(crowd->bert->suspended);
}

static bool start_with_spare_node(struct crowd *crowd, enum sim_kind kind, const char *config)
{
    add_bert(crowd, kind);
    rig_add_nodes(&crowd->rig, 1, true);
    return host_start(&crowd->rig.host, config);
}

static void reclaim(struct crowd *crowd, int index)
{
    struct sim *sim = crowd->rig.sim;
    sim_reclaim(sim, sim_worker(sim, crowd->bert, index)->node, 10 * MINUTE);
}

/* A notice that the scheduler knows nothing of. */
static void set_condition(struct sim *sim, const struct sim_node *node, bool is_true)
{
    sim_server_merge(&sim->server, "nodes", NULL, node->name,
                     json_pack("{s{s[{ss ss} {ss ss}]}}", "status", "conditions", "type", "Ready",
                               "status", "True", "type", "Doomed", "status",
                               is_true ? "True" : "False"));
}
#define BY_CONDITION                                                                               \
    ENFORCE "preemption = { signals = ({ condition = 'Doomed'; means = 'removal'; }); };"

TEST(reservations, a_plain_suspension_loses_three_nodes_of_four)
{
    CROWD crowd;
    crowd_open(&crowd, SIM_JOB);
    sim_suspend(crowd.rig.sim, crowd.bert, true);
    rig_play(&crowd.rig, SECOND);
    sim_suspend(crowd.rig.sim, crowd.bert, false);
    rig_play(&crowd.rig, 5 * MINUTE);
    CHECK_INT(sim_running(crowd.rig.sim, crowd.bert), 1);
}

TEST(reservations, a_shrink_by_restart_gives_up_only_the_node_that_it_meant_to)
{
    for (enum sim_kind kind = 0; kind < SIM_KINDS; kind++) {
        CROWD crowd;
        crowd_open(&crowd, kind);
        REQUIRE(host_start(&crowd.rig.host, CONFIG(ENFORCE, SHRINK)));
        CHECK_STR(rig_play(&crowd.rig, 10 * MINUTE), "less 4>3");
        CHECK_INT(sim_running(crowd.rig.sim, crowd.bert), 3);
        CHECK_INT(sim_running(crowd.rig.sim, crowd.others), 1);
        CHECK_INT(reservations(&crowd), 0);
    }
}

TEST(reservations, a_migration_keeps_the_new_node_from_pods_that_come_during_the_stop)
{
    CROWD crowd;
    struct rig *rig = &crowd.rig;
    REQUIRE(start_with_spare_node(&crowd, SIM_JOB, CONFIG(ENFORCE, MIGRATE)));
    reclaim(&crowd, 1);
    play_until_stopped(&crowd);
    CHECK_INT(reservations(&crowd), 4);
    crowd.others = sim_add_job(rig->sim, "others", "team=other", 3);
    rig_play(rig, 2 * MINUTE);
    CHECK_INT(sim_running(rig->sim, crowd.bert), 4);
    CHECK_INT(reservations(&crowd), 0);
}

TEST(reservations, a_node_without_a_taint_is_closed_until_its_notice_is_withdrawn)
{
    CROWD crowd;
    struct rig *rig = &crowd.rig;
    REQUIRE(start_with_spare_node(&crowd, SIM_JOB, CONFIG(BY_CONDITION, MIGRATE)));
    const struct sim_node *doomed = sim_worker(rig->sim, crowd.bert, 0)->node;
    set_condition(rig->sim, doomed, true);
    play_until_stopped(&crowd);
    rig_play(rig, 80 * SECOND);
    CHECK_INT(sim_running(rig->sim, crowd.bert), 4);
    CHECK(!doomed->pod);
    CHECK_INT(reservations(&crowd), 1);

    set_condition(rig->sim, doomed, false);
    rig_play(rig, 2 * SECOND);
    CHECK_INT(reservations(&crowd), 0);
}

TEST(reservations, an_evicted_worker_does_not_come_back_to_a_node_without_a_taint)
{
    CROWD crowd;
    struct rig *rig = &crowd.rig;
    REQUIRE(start_with_spare_node(&crowd, SIM_STATEFUL_SET,
                                  CONFIG(BY_CONDITION, MIGRATE "resize_by = 'in-place';")));
    const struct sim_node *doomed = sim_worker(rig->sim, crowd.bert, 2)->node;
    set_condition(rig->sim, doomed, true);
    int fewest = 4;
    for (int second = 0; second < 100; second++) {
        rig_play(rig, SECOND);
        fewest = int_min(fewest, sim_running(rig->sim, crowd.bert));
    }
    CHECK_INT(fewest, 3);
    CHECK_INT(sim_running(rig->sim, crowd.bert), 4);
    CHECK(!doomed->pod);
}

TEST(reservations, a_move_on_a_risk_hint_does_not_land_in_the_flagged_pool)
{
    CROWD crowd;
    struct rig *rig = &crowd.rig;
    add_bert(&crowd, SIM_JOB);
    rig_add_nodes(rig, 2, true);
    const struct sim_zone *calm = sim_add_zone(rig->sim, "us-west-2c", SIM_ON_DEMAND / 2);
    for (int i = 0; i < 4; i++)
        sim_add_node(rig->sim, calm, true);
    REQUIRE(host_start(
        &rig->host,
        CONFIG(ENFORCE "preemption = { signals = ({ condition = 'Doomed'; means = 'risk'; }); };",
               MIGRATE "on_risk = 'migrate';")));
    set_condition(rig->sim, rig->sim->nodes, true);
    play_until_stopped(&crowd);
    rig_play(rig, 2 * MINUTE);
    CHECK_INT(sim_running(rig->sim, crowd.bert), 4);
    for (int i = 0; i < 4; i++)
        CHECK(sim_worker(rig->sim, crowd.bert, i)->node->zone == calm);
    CHECK_INT(reservations(&crowd), 0);
}

TEST(reservations, after_a_refusal_only_the_doomed_worker_is_stopped)
{
    CROWD crowd;
    struct rig *rig = &crowd.rig;
    crowd_open(&crowd, SIM_JOB);
    rig_add_nodes(rig, 1, false);
    rig->host.refusals[0] = (struct refusal){KUBE_CREATE, "pods", ERROR_DENIED, .times = 4};
    REQUIRE(host_start(&rig->host, CONFIG(ENFORCE, MIGRATE)));
    const struct sim_pod *sound = sim_worker(rig->sim, crowd.bert, 0);
    AUTO_FREE char *name = xstrdup(sound->name);
    reclaim(&crowd, 1);
    rig_play(rig, 3 * MINUTE);
    CHECK_STR(sim_worker(rig->sim, crowd.bert, 0)->name, name);
    CHECK_INT(sim_running(rig->sim, crowd.bert), 4);
    CHECK_INT(host_count(&rig->host, "not-reserved"), 1);
    CHECK(host_count(&rig->host, "could take its nodes"));
}

static msec time_to_stop(int refusals)
{
    CROWD crowd;
    struct rig *rig = &crowd.rig;
    add_bert(&crowd, SIM_JOB);
    rig_add_nodes(rig, 1, true);
    rig->host.refusals[0] = (struct refusal){KUBE_CREATE, "pods", ERROR_DENIED, .times = refusals};
    CHECK(host_start(&rig->host, CONFIG(ENFORCE, MIGRATE)));
    rig_play(rig, MINUTE);
    reclaim(&crowd, 1);
    msec noticed = loop_steady(rig->loop);
    play_until_stopped(&crowd);
    return loop_steady(rig->loop) - noticed;
}

TEST(reservations, a_refusal_does_not_delay_a_stop_when_no_pod_waits)
{
    CHECK_INT(time_to_stop(ALWAYS), time_to_stop(0));
}

TEST(reservations, they_outlast_a_long_grace_period)
{
    CROWD crowd;
    struct rig *rig = &crowd.rig;
    crowd_open(&crowd, SIM_JOB);
    sim_server_merge(&rig->sim->server, "jobs", SIM_NAMESPACE, "bert",
                     json_pack("{s{s{s{si}}}}", "spec", "template", "spec",
                               "terminationGracePeriodSeconds", 1800));
    REQUIRE(host_start(&rig->host, CONFIG(ENFORCE, SHRINK)));
    play_until_stopped(&crowd);
    host_kill(&rig->host);
    rig_play(rig, 30 * MINUTE);
    CHECK_INT(sim_running(rig->sim, crowd.others), 1);
}

TEST(reservations, lost_replies_make_no_second_pod)
{
    CROWD crowd;
    crowd_open(&crowd, SIM_JOB);
    crowd.rig.host.refusals[0] =
        (struct refusal){KUBE_CREATE, "pods", ERROR_TEMPORARY, .times = 3, .lands = true};
    REQUIRE(host_start(&crowd.rig.host, CONFIG(ENFORCE, SHRINK)));
    play_until_stopped(&crowd);
    CHECK_INT(reservations(&crowd), 3 + 1);
    CHECK_INT(host_count(&crowd.rig.host, "not-reserved"), 0);
}

TEST(reservations, none_is_made_in_a_dry_run_or_when_they_are_turned_off)
{
    static const char *const configs[] = {
        CONFIG("", SHRINK), CONFIG(ENFORCE "reservations = { enabled = false; };", SHRINK)};
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        CROWD crowd;
        add_bert(&crowd, SIM_JOB);
        REQUIRE(host_start(&crowd.rig.host, configs[i]));
        for (int second = 0; second < 600 && !reservations(&crowd); second += 5)
            rig_play(&crowd.rig, 5 * SECOND);
        CHECK_INT(reservations(&crowd), 0);
        CHECK_INT(crowd.bert->size, i ? 3 : 4);
    }
}

TEST(reservations, without_an_agent_the_owner_can_start_the_job_and_they_end_by_themselves)
{
    for (int resumes = 0; resumes < 2; resumes++) {
        CROWD crowd;
        struct rig *rig = &crowd.rig;
        crowd_open(&crowd, SIM_JOB);
        REQUIRE(host_start(&rig->host, CONFIG(ENFORCE, SHRINK)));
        play_until_stopped(&crowd);
        host_kill(&rig->host);
        rig_play(rig, MINUTE);
        sim_suspend(rig->sim, crowd.bert, !resumes);
        rig_play(rig, 10 * MINUTE);
        CHECK_INT(sim_running(rig->sim, crowd.bert), resumes ? 3 : 0);
        CHECK_INT(sim_running(rig->sim, crowd.others), resumes ? 1 : 3);
    }
}

TEST(reservations, those_of_a_job_that_was_deleted_meanwhile_are_swept_up)
{
    CROWD crowd;
    struct rig *rig = &crowd.rig;
    crowd_open(&crowd, SIM_JOB);
    REQUIRE(host_start(&rig->host, CONFIG(ENFORCE, SHRINK)));
    play_until_stopped(&crowd);
    host_kill(&rig->host);
    sim_delete_job(rig->sim, crowd.bert);
    rig_play(rig, SECOND);
    REQUIRE(host_start(&rig->standby, CONFIG(ENFORCE, SHRINK)));
    rig_play(rig, 5 * SECOND);
    CHECK_INT(reservations(&crowd), 0);
}

enum recovery {
    RESTART,
    RESTART_WITHOUT_JOURNAL,
    STANDBY,
    RECOVERIES
};

/* False if the restart was over before that step. */
static bool kill_at(int step, enum recovery recovery)
{
    const char *config =
        recovery == STANDBY ? CONFIG(ENFORCE "lease = {};", SHRINK) : CONFIG(ENFORCE, SHRINK);
    CROWD crowd;
    struct rig *rig = &crowd.rig;
    crowd_open(&crowd, SIM_JOB);
    /* A journal that is never read again is cheaper in memory. */
    rig->standby.state_dir = NULL;
    if (recovery != RESTART)
        rig->host.state_dir = NULL;
    sim_annotate(rig->sim, crowd.bert, "gputide/pause", "true");
    CHECK(host_start(&rig->host, config));
    rig_play(rig, SECOND);
    CHECK(recovery != STANDBY || host_start(&rig->standby, config));
    rig_play(rig, 10 * SECOND);
    rig->host.steps_to_live = step;
    sim_annotate(rig->sim, crowd.bert, "gputide/pause", NULL);
    for (int i = 0; i < 80 && rig->host.agent; i++)
        rig_play(rig, 5 * SECOND);
    bool killed = !rig->host.agent;
    rig->host.steps_to_live = 0;
    rig_play(rig, 30 * SECOND);
    if (killed && recovery != STANDBY)
        CHECK(host_start(recovery == RESTART ? &rig->host : &rig->standby, config));
    rig_play(rig, 8 * MINUTE);
    bool right = CHECK_INT(sim_running(rig->sim, crowd.bert), 3);
    right &= CHECK_INT(crowd.bert->size, 3);
    right &= CHECK_INT(reservations(&crowd), 0);
    if (!right)
        (void)fprintf(stderr, "step %d:\n%s--\n%s", step, host_log(&rig->host),
                      host_log(&rig->standby));
    return killed && right;
}

TEST(reservations, a_kill_at_any_step_costs_no_node_and_leaves_no_pod)
{
    for (enum recovery recovery = 0; recovery < RECOVERIES; recovery++) {
        int step = 1;
        while (kill_at(step, recovery))
            step++;
        /* Before and after each of three creations, a stop, a start and three deletions. */
        CHECK(step > 16);
    }
}
