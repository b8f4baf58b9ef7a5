/* Nodes are billed whole. What no worker holds of them is spread over the jobs that are there. */
#include "agent/replay/cluster/cluster.h"

/* Gives what its workers' parts of their nodes cost. */
static double bill_job(struct replay_cluster *cluster, struct hosted_job *job, msec span)
{
    struct replay_run *run = job->run;
    struct replay_result *result = &run->result;
    msec working = run->held.size ? span - replay_train(run, span) : 0;
    msec interval = run->scenario_job->job->checkpoint_interval;
    job->unsaved = interval ? (job->unsaved + working) % interval : 0;
    job->redo = job->redo < run->stall ? job->redo : run->stall;
    job->is_starting &= !run->held.size || run->stall;

    double cost = 0;
    VEC_FOREACH (pod, &job->workers) {
        if (!pod->runs)
            continue;
        int pool = cluster->nodes.items[pod->node].pool;
        double price = replay_worker_price(run, pool);
        *(replay_is_spot(pool) ? &result->spot_cost : &result->on_demand_cost) +=
            price * plan_hours(working);
        result->restart_cost += price * plan_hours(span - working);
        result->gpu_hours += plan_hours(span) * run->scenario_job->gpus;
        cost += price * plan_hours(span);
    }
    return cost;
}

static double weight_of(const struct hosted_job *job)
{
    return (double)(job->workers.count ? job->workers.count : 1) * job->run->scenario_job->gpus;
}

void replay_bill(struct replay_cluster *cluster, msec span)
{
    bool is_priced = true;
    VEC_FOREACH (node, &cluster->nodes) {
        double price = node->is_gone ? 0 : cluster->world->offers[node->pool].price;
        cluster->unused_cost += price * plan_hours(span);
        is_priced &= node->is_gone || price > 0;
    }
    double weights = 0;
    VEC_FOREACH (job, &cluster->active) {
        struct replay_run *run = (*job)->run;
        cluster->unused_cost -= bill_job(cluster, *job, span);
        weights += weight_of(*job);
        if (!is_priced ||
            (run->size && !run->held.size && replay_lacks_prices(run, cluster->driver)))
            run->result.unpriced += span;
    }
    VEC_FOREACH (job, &cluster->active)
        (*job)->run->result.unused_cost += cluster->unused_cost * weight_of(*job) / weights;
    if (cluster->active.count)
        cluster->unused_cost = 0;
}

void replay_bill_remainder(struct replay_cluster *cluster, struct hosted_job *last)
{
    VEC_FOREACH (node, &cluster->nodes) {
        if (node->is_gone || node->is_fixed)
            continue;
        msec empty =
            node->empty_since ? node->empty_since : time_latest(node->ready, cluster->next);
        msec gone = time_earliest(empty + cluster->settings->empty_time, node->deadline);
        last->run->result.unused_cost += cluster->world->offers[node->pool].price *
                                         plan_hours(time_latest(gone - cluster->next, 0));
    }
}
