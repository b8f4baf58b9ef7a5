#include "agent/replay/cluster/settings.h"

#include "agent/replay/scenario.h"
#include "base/number.h"

struct fixed_nodes {
    struct origin origin;
    const char *instance_type, *zone;
    int count;
};

static const struct section nodes_section = {
    .name = "set of nodes",
    .size = sizeof(struct fixed_nodes),
    .settings =
        (const struct setting[]){
            {SETTING(struct fixed_nodes, instance_type, TEXT), .required = true},
            {SETTING(struct fixed_nodes, zone, TEXT)},
            {SETTING(struct fixed_nodes, count, INT), .fallback = "1", .least = 1,
             .most = MOST_REPLAY_NODES},
            {0},
        },
};

static void check_cluster(void *values, struct faults *faults)
{
    struct cluster_settings *cluster = values;
    if (!setting_is_given(cluster, "autoscaler"))
        cluster->autoscaler = !cluster->nodes.count;
    if (!cluster->autoscaler && !cluster->nodes.count)
        setting_fault(faults, cluster, "autoscaler",
                      "this cluster could never have a node; list nodes, or remove autoscaler");
}

#define KEY(field, kind) SETTING(struct cluster_settings, field, kind)

const struct section replay_cluster_section = {
    .name = "cluster",
    .size = sizeof(struct cluster_settings),
    .check = check_cluster,
    .settings =
        (const struct setting[]){
            {KEY(nodes, LIST), .section = &nodes_section, .most = MOST_REPLAY_SITES},
            {KEY(autoscaler, BOOL)},
            {KEY(boot_time, DURATION), .fallback = "90s", .most = DAY},
            {KEY(empty_time, DURATION), .fallback = "1m", .most = DAY},
            {KEY(notice, DURATION), .fallback = "2m", .most = DAY},
            {KEY(demote_after, DURATION), .least = SECOND},
            {KEY(placeholders, BOOL), .fallback = "false"},
            {KEY(seed, INT), .fallback = "1", .least = 0, .most = 1e9},
            {0},
        },
};

/* The first on-demand pool that fits, or -1. */
static int find_pool(const struct scenario *scenario, const struct fixed_nodes *nodes)
{
    VEC_FOREACH (site, &scenario->sites)
        if (text_equal(site->instance_type, nodes->instance_type) &&
            (!nodes->zone || text_equal(site->zone, nodes->zone)))
            return 2 * (int)(site - scenario->sites.items) + 1;
    return -1;
}

static bool is_priced(const struct scenario *scenario, int pool)
{
    VEC_FOREACH (event, &scenario->events)
        if (event->what == CHANGE_PRICE && event->subject == pool)
            return true;
    return false;
}

static void warn_of_jobs_that_never_fit(struct scenario *scenario)
{
    VEC_FOREACH (job, &scenario->scenario_jobs) {
        int places = 0;
        VEC_FOREACH (pool, &scenario->fixed_nodes)
            if (scenario_job_may_use(job, *pool))
                places += replay_node_gpus(scenario, *pool) / job->gpus;
        int least = int_max(job->bounds.floor, 1);
        if (places >= least)
            continue;
        AUTO_FREE char *warning = xasprintf("job \"%s\" will never run: it needs %d worker%s of %d "
                                            "GPU%s, and the nodes that it may "
                                            "use hold %d; add nodes, or lower its size or gpus",
                                            job->job->name, least, text_plural(least), job->gpus,
                                            text_plural(job->gpus), places);
        text_list_add(&scenario->warnings, warning);
    }
}

void scenario_place_nodes(struct scenario *scenario, struct faults *faults)
{
    const struct cluster_settings *cluster = scenario->settings->cluster;
    for (size_t i = 0; cluster && i < cluster->nodes.count; i++) {
        const struct fixed_nodes *nodes = cluster->nodes.items[i];
        int pool = find_pool(scenario, nodes);
        if (pool < 0)
            setting_fault(faults, nodes, "instance_type",
                          "the price file has no such instance type%s; spell it as the file does",
                          nodes->zone ? " in that zone" : "");
        else if (!is_priced(scenario, pool))
            setting_fault(faults, nodes, "instance_type",
                          "these nodes are billed on demand; give their type an on_demand price in "
                          "the price file, or in on_demand_prices");
        else if (scenario->fixed_nodes.count + (size_t)nodes->count > MOST_REPLAY_NODES)
            setting_fault(faults, nodes, "count", "a cluster has at most %d nodes; list fewer",
                          MOST_REPLAY_NODES);
        else
            for (int n = 0; n < nodes->count; n++)
                VEC_PUSH(&scenario->fixed_nodes, pool);
    }
    if (cluster && !cluster->autoscaler && !faults->lines.count)
        warn_of_jobs_that_never_fit(scenario);
}
