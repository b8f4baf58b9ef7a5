#include "tests/scenarios/nodes/scene.h"
#include "tests/unit/test.h"

#define GROWS(when, scale)                                                                         \
    "max = 6; rules = ({ name = 'cheap'; when = '" when "'; scale = '" scale "'; });"
#define CHEAP(scale) GROWS("offer.ratio < 0.6", scale)
#define PLACEHOLDERS "placeholders = { namespace = 'gputide'; };"

/* Two workers on spot, at half price. The autoscaler falls back on on-demand after `spot_stock`. */
static struct sim_job *begin(struct rig *rig, int spot_stock, const char *top, const char *policy)
{
    rig_open(rig, 2);
    rig->sim->autoscaler =
        (struct sim_autoscaler){.boot = MINUTE, .spot_stock = spot_stock, .on_demand_stock = 100};
    CHECK(nodes_scene_start(rig, top, policy));
    return nodes_scene_add(rig, "bert", 2);
}

/* While the service is stopped, a worker is replaced on demand. */
static struct sim_job *grow_and_lose_unseen(struct rig *rig)
{
    struct sim_job *job = begin(rig, 2, "", CHEAP("4"));
    CHECK_STR(rig_play(rig, 20 * MINUTE), "cheap 2>4");
    host_stop(&rig->host);
    sim_reclaim(rig->sim, sim_worker(rig->sim, job, 1)->node, 0);
    rig_play(rig, 5 * MINUTE);
    return job;
}

static int on_demand(const struct rig *rig)
{
    return (int)rig_job(rig, "bert")->facts[FACT_JOB_ON_DEMAND];
}

TEST(spot_growth, what_lands_on_demand_is_withdrawn_without_a_restart_and_backs_off)
{
    RIG rig;
    struct sim_job *job = begin(&rig, 1, "", CHEAP("max"));
    const struct sim_pod *first = sim_worker(rig.sim, job, 0);
    char name[sizeof first->name];
    text_copy(name, sizeof name, first->name);
    CHECK_STR(rig_play(&rig, 20 * MINUTE), "cheap 2>6, on-demand-growth 6>3");
    CHECK_STR(sim_worker(rig.sim, job, 0)->name, name);
    CHECK_STR(nodes_scene_reason(&rig, "bert"), "backoff");
    CHECK_INT(on_demand(&rig), 0);
    /* After 30 minutes, and then after an hour more. */
    CHECK_STR(rig_play(&rig, 70 * MINUTE), "cheap 3>6, on-demand-growth 6>3");
}

TEST(spot_growth, placeholders_ask_for_spot_alone)
{
    RIG rig;
    begin(&rig, 1, PLACEHOLDERS, CHEAP("max"));
    CHECK_STR(rig_play(&rig, HOUR), "cheap 2>3");
    CHECK_INT(rig.sim->autoscaler.on_demand_stock, 100);
}

TEST(spot_growth, free_room_on_demand_is_closed_to_it)
{
    RIG rig;
    begin(&rig, 2, PLACEHOLDERS, CHEAP("4"));
    rig_add_nodes(&rig, 2, false);
    CHECK_STR(rig_play(&rig, HOUR), "cheap 2>4");
    CHECK_INT(on_demand(&rig), 0);
}

TEST(spot_growth, growth_that_the_on_demand_price_would_justify_too_stays)
{
    static const char *const policies[] = {GROWS("offer.gpu < 1.5", "4"),
                                           GROWS("job.size < 4", "4"),
                                           GROWS("offer.ratio < 0.6 or job.size > 0", "4")};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        RIG rig;
        begin(&rig, 0, "", policies[i]);
        CHECK_STR(rig_play(&rig, 30 * MINUTE), "cheap 2>4");
        AUTO_JSON *row = rig_explain(&rig, "bert");
        CHECK_STR(json_text_at(row, "price.summary"),
                  "3.00 an hour, 0.75 a GPU-hour, 75% of on-demand; 2 workers are on demand");
    }
}

TEST(spot_growth, a_replacement_on_demand_goes_too_also_after_a_restart_of_the_service)
{
    RIG rig;
    struct sim_job *job = grow_and_lose_unseen(&rig);
    REQUIRE(nodes_scene_start(&rig, "", CHEAP("4")));
    CHECK_STR(rig_play(&rig, 10 * MINUTE), "on-demand-growth 4>3");
    CHECK_INT(sim_running(rig.sim, job), 3);
    CHECK_INT(on_demand(&rig), 0);
}

TEST(spot_growth, workers_that_were_on_demand_before_and_an_owners_growth_stay)
{
    RIG rig;
    struct sim_job *job = begin(&rig, 0, "", CHEAP("4"));
    sim_resize(rig.sim, job, 3);
    rig_play(&rig, 3 * MINUTE);
    rig.sim->autoscaler.spot_stock = 1;
    CHECK_STR(rig_play(&rig, 20 * MINUTE), "cheap 3>4");
    sim_annotate(rig.sim, job, "gputide/min", "6");
    CHECK_STR(rig_play(&rig, 20 * MINUTE), "out-of-bounds 4>6");
    CHECK_INT(on_demand(&rig), 3);
}

TEST(spot_growth, a_standby_knows_of_it)
{
    RIG rig;
    struct sim_job *job = grow_and_lose_unseen(&rig);
    REQUIRE(host_start(&rig.standby,
                       "version = 2; mode = 'enforce'; policies = ({ name = 'ml'; "
                       "selector = 'team=ml'; elastic = 'assumed'; " CHEAP("4") " });"));
    CHECK_STR(rig_play(&rig, 10 * MINUTE), "on-demand-growth 4>3");
    CHECK_INT(sim_running(rig.sim, job), 3);
}

TEST(spot_growth, a_reclaim_of_it_buys_no_node_on_demand_and_costs_one_restart)
{
    for (int has_room = 0; has_room < 2; has_room++) {
        RIG rig;
        struct sim_job *job = begin(&rig, 2, PLACEHOLDERS, CHEAP("4"));
        CHECK_STR(rig_play(&rig, 20 * MINUTE), "cheap 2>4");
        sim_reclaim(rig.sim, sim_worker(rig.sim, job, 1)->node, 2 * MINUTE);
        CHECK_STR(rig_play(&rig, 5 * MINUTE), "migrate 4>3");
        rig_add_nodes(&rig, has_room, false);
        CHECK_STR(rig_play(&rig, 5 * MINUTE), "");
        CHECK_INT(rig.sim->autoscaler.on_demand_stock, 100);
        rig_add_nodes(&rig, 1, true);
        CHECK_STR(rig_play(&rig, 5 * MINUTE), "comeback 3>4");
        CHECK_INT(on_demand(&rig), 0);
    }
}

TEST(spot_growth, a_migration_and_a_comeback_count_only_the_room_on_spot)
{
    static const char *const tops[] = {"", PLACEHOLDERS};
    for (size_t i = 0; i < COUNT_OF(tops); i++) {
        RIG rig;
        struct sim_job *job = begin(&rig, 2, tops[i], CHEAP("4"));
        CHECK_STR(rig_play(&rig, 20 * MINUTE), "cheap 2>4");
        rig_add_nodes(&rig, 2, false);
        sim_reclaim(rig.sim, sim_worker(rig.sim, job, 1)->node, 2 * MINUTE);
        CHECK_STR(rig_play(&rig, 8 * MINUTE), "migrate 4>3");
        rig_add_nodes(&rig, 1, true);
        CHECK_STR(rig_play(&rig, 5 * MINUTE), "comeback 3>4");
        CHECK_INT(on_demand(&rig), 0);
    }
}

TEST(spot_growth, a_migration_takes_a_spot_node_beside_a_free_one_on_demand)
{
    RIG rig;
    struct sim_job *job = begin(&rig, 2, "", CHEAP("4"));
    CHECK_STR(rig_play(&rig, 20 * MINUTE), "cheap 2>4");
    rig_add_nodes(&rig, 1, false);
    rig_add_nodes(&rig, 1, true);
    sim_reclaim(rig.sim, sim_worker(rig.sim, job, 1)->node, 2 * MINUTE);
    CHECK_STR(rig_play(&rig, 8 * MINUTE), "migrate 4>4");
    CHECK_INT(sim_running(rig.sim, job), 4);
    CHECK_INT(on_demand(&rig), 0);
}

TEST(spot_growth, a_migration_takes_room_on_demand_for_the_size_from_before_it)
{
    RIG rig;
    struct sim_job *job = begin(&rig, 2, "", CHEAP("4"));
    CHECK_STR(rig_play(&rig, 20 * MINUTE), "cheap 2>4");
    rig_add_nodes(&rig, 3, false);
    for (int i = 0; i < 3; i++)
        sim_reclaim(rig.sim, sim_worker(rig.sim, job, i)->node, 2 * MINUTE);
    CHECK_STR(rig_play(&rig, 5 * MINUTE), "migrate 4>2");
    CHECK_INT(sim_running(rig.sim, job), 2);
}
