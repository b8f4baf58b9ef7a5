/*
 * A day beside a node autoscaler, once as a dry run and once enforced. The bill is worked out from
 * the lives of the nodes, without the agent.
 */
#include "tests/scenarios/report/reading.h"
#include "tests/unit/test.h"

#define POLICY                                                                                     \
    "version = 2; policies = ({ name = 'p'; selector = 'team=ml'; elastic = 'assumed'; min = 2;"   \
    "max = 8; rules = ("                                                                           \
    "{ name = 'idle'; when = 'gpu.util < 20'; for = '10m'; scale = 'min'; },"                      \
    "{ name = 'restore'; when = 'job.size < job.initial and gpu.util > 50'; scale = 'initial'; }"  \
    "); });"

static const msec step = 10 * SECOND, boot = 2 * MINUTE, removed_after = 3 * MINUTE;

static const struct {
    const char *name;
    int size, node_gpus;
    int idle_from; /* for four hours, and again twelve hours later */
} jobs[] = {
    {"a", 8, 1, 1}, {"b", 6, 1, 3}, {"c", 4, 1, 6}, {"d", 8, 4, 2}, {"e", 8, 4, 5}, {"f", 6, 4, 7},
};

enum {
    MOST_NODES = 1000
};

struct day {
    struct rig rig;
    msec elapsed;
    msec empty_for[MOST_NODES]; /* by the node's number */
    double bill, useful_work;
    int on_demand_nodes;
    json_t *total;
    double shrinks, migrations;
};

static msec *empty_for(struct day *day, const struct sim_node *node)
{
    return &day->empty_for[strtol(node->name + strlen("node-"), NULL, 10) % MOST_NODES];
}

static int gpus_wanted(const struct sim *sim, int node_gpus)
{
    int wanted = 0;
    for (const struct sim_pod *pod = sim->pods; pod; pod = pod->next)
        wanted += pod->state == SIM_POD_UNSCHEDULABLE &&
                  jobs[pod->job->name[0] - 'a'].node_gpus == node_gpus;
    for (const struct sim_node *node = sim->nodes; node; node = node->next)
        wanted -= node->gpus == node_gpus && node->ready_at && !node->gone_at ? node_gpus : 0;
    return wanted;
}

/* Spot has no large nodes from 10:00 to 13:00. */
static void autoscale(struct day *day)
{
    struct sim *sim = day->rig.sim;
    for (int gpus = 1; gpus <= SIM_LARGE_GPUS; gpus *= SIM_LARGE_GPUS) {
        bool is_dry = gpus > 1 && day->elapsed >= 10 * HOUR && day->elapsed < 13 * HOUR;
        while (gpus_wanted(sim, gpus) > 0) {
            sim_launch_node(sim, day->rig.zone, !is_dry, gpus, boot);
            day->on_demand_nodes += is_dry;
        }
    }
    for (struct sim_node *node = sim->nodes; node; node = node->next) {
        *empty_for(day, node) = node->pod || node->ready_at ? 0 : *empty_for(day, node) + step;
        if (*empty_for(day, node) == removed_after)
            sim_drain(sim, node, 0);
    }
}

/* Every 40 minutes, the node of some worker that every size has. */
static void reclaim(struct day *day)
{
    if (day->elapsed % (40 * MINUTE) != 20 * MINUTE)
        return;
    struct sim *sim = day->rig.sim;
    size_t turn = (size_t)(day->elapsed / (40 * MINUTE));
    struct sim_job *job = sim_find_job(sim, jobs[turn % COUNT_OF(jobs)].name);
    const struct sim_pod *pod = sim_worker(sim, job, (int)(turn / COUNT_OF(jobs) % 2));
    if (pod && pod->node && pod->node->spot)
        sim_reclaim(sim, pod->node, 2 * MINUTE);
}

static void count(struct day *day)
{
    const struct sim *sim = day->rig.sim;
    double hours = (double)step / HOUR;
    for (const struct sim_node *node = sim->nodes; node; node = node->next)
        day->bill +=
            hours * node->gpus * money_to_real(node->spot ? node->zone->price : SIM_ON_DEMAND);
    for (const struct sim_pod *pod = sim->pods; pod; pod = pod->next)
        day->useful_work += pod->state == SIM_POD_RUNNING && pod->job->util > 50 ? hours : 0;
}

static void play(struct day *day, const char *mode)
{
    struct rig *rig = &day->rig;
    rig_open_at(rig, 0, RIG_MONDAY);
    rig->sim->market.has_large_nodes = true;
    AUTO_FREE char *config = xasprintf("mode = '%s';" POLICY, mode);
    CHECK(host_start(&rig->host, config));
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        sim_create_job(rig->sim,
                       &(struct sim_job_spec){jobs[i].name, "team=ml", jobs[i].size,
                                              .instance_type = jobs[i].node_gpus > 1
                                                                   ? SIM_LARGE_INSTANCE_TYPE
                                                                   : SIM_INSTANCE_TYPE});
    for (; day->elapsed < DAY; day->elapsed += step) {
        int hour = (int)(day->elapsed / HOUR);
        for (size_t i = 0; i < COUNT_OF(jobs); i++)
            sim_find_job(rig->sim, jobs[i].name)->util =
                (hour + 12 - jobs[i].idle_from) % 12 < 4 ? 1 : 90;
        rig->zone->price = SIM_ON_DEMAND * (hour < 16 ? 40 : 50) / 100;
        reclaim(day);
        autoscale(day);
        count(day);
        sim_run(rig->sim, step);
    }
    AUTO_JSON *report =
        rig_report(rig, (struct report_query){.by = {.policy = true, .rule = true}});
    size_t index;
    const json_t *row;
    json_array_foreach (json_at(report, "rows"), index, row) {
        const char *rule = json_text_at(row, "rule");
        double resizes = json_real_at(row, "resizes", 0);
        day->shrinks += text_equal(rule, "idle") ? resizes : 0;
        day->migrations += text_equal(rule, "migrate") ? resizes : 0;
    }
    day->total = json_incref(json_array_get(json_at(report, "totals"), 0));
    rig_clear(rig);
}

static void check_bill(const struct day *day)
{
    static const char *const parts[] = {"spend", "node_unused_spend", "node_booting_spend",
                                        "node_empty_spend"};
    double sum = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        sum += json_real_at(day->total, parts[i], 0);
    CHECK_FIGURE(day->total, "node_spend", day->bill, 0.005 * day->bill);
    CHECK_NEAR(sum, day->bill, 0.005 * day->bill);
    CHECK(json_real_at(day->total, "node_unused_spend", 0) > 0.02 * day->bill);
    CHECK(json_real_at(day->total, "node_booting_spend", 0) > 0);
    CHECK_FIGURE(day->total, "useful_work", day->useful_work, 0.02 * day->useful_work);
    CHECK(day->on_demand_nodes > 0);
}

TEST(report, a_dry_run_forecasts_the_bill_of_an_enforced_day)
{
    AUTO_FREE struct day *dry = NEW(struct day), *enforced = NEW(struct day);
    play(dry, "dry-run");
    play(enforced, "enforce");
    check_bill(dry);
    check_bill(enforced);
    double saved = dry->bill - enforced->bill;
    CHECK(saved > 0.1 * dry->bill);
    CHECK_FIGURE(dry->total, "modelled_dry_run_node_saving", saved, 0.15 * saved);
    /* The real jobs restart too when a lost worker comes back, so that is left out. */
    CHECK_FIGURE(dry->total, "modelled_dry_run_restarts", 2 * enforced->shrinks, 1);
    /* Roughly, as other jobs share the nodes that are reclaimed. */
    CHECK_FIGURE(dry->total, "modelled_dry_run_migrations", enforced->migrations,
                 0.3 * enforced->migrations);
    CHECK(json_real_at(enforced->total, "node_empty_spend", 0) > 0);
    json_decref(dry->total);
    json_decref(enforced->total);
}
