/* Stands for the scheduler and the node autoscaler. Jobs are served in the order of arrival. */
#include "agent/replay/cluster/cluster.h"
#include "base/number.h"

bool replay_may_use(const struct hosted_job *job, int pool)
{
    const struct replay_selector *selects = &job->selects;
    if (job->steered >= 0)
        return pool == job->steered;
    return scenario_job_may_use(job->run->scenario_job, pool) &&
           selects->capacity != (replay_is_spot(pool) ? REPLAY_ON_DEMAND : REPLAY_SPOT) &&
           (!selects->zone ||
            text_equal(replay_site_of(job->run->world->scenario, pool)->zone, selects->zone));
}

bool replay_may_land(const struct hosted_job *job, const struct replay_node *node)
{
    return !node->is_gone && !node->deadline && replay_may_use(job, node->pool);
}

static int64_t places_on_offer(const struct replay_cluster *cluster, const struct hosted_job *job,
                               int pool)
{
    int each = replay_node_gpus(cluster->world->scenario, pool) / job->run->scenario_job->gpus;
    return (int64_t)replay_nodes_on_offer(cluster, pool) * each;
}

static int count_places(const struct replay_cluster *cluster, const struct hosted_job *job)
{
    int64_t places = 0;
    VEC_FOREACH (node, &cluster->nodes)
        if (node->free && replay_may_land(job, node))
            places += node->free / job->run->scenario_job->gpus;
    VEC_FOREACH (pool, &job->run->scenario_job->pools)
        if (replay_may_use(job, *pool))
            places += places_on_offer(cluster, job, *pool);
    return places < MOST_WORKERS ? (int)places : MOST_WORKERS;
}

int replay_cluster_workers(const struct replay_run *run, int pool)
{
    const struct replay_cluster *cluster = run->world->cluster;
    int count = 0;
    VEC_FOREACH (pod, &cluster->jobs[run->index].workers)
        count += pod->node != NO_NODE && cluster->nodes.items[pod->node].pool == pool &&
                 !cluster->nodes.items[pod->node].deadline;
    return count;
}

int replay_cluster_room(const struct replay_run *run, int pool)
{
    const struct replay_cluster *cluster = run->world->cluster;
    int64_t places = replay_cluster_workers(run, pool) +
                     places_on_offer(cluster, &cluster->jobs[run->index], pool);
    VEC_FOREACH (node, &cluster->nodes)
        if (node->pool == pool && !node->deadline)
            places += node->free / run->scenario_job->gpus;
    return places < MOST_WORKERS ? (int)places : MOST_WORKERS;
}

/* The one that is ready first, and then the fullest. */
static int find_node(const struct replay_cluster *cluster, const struct hosted_job *job)
{
    const struct replay_node *best = NULL;
    msec now = cluster->world->now;
    VEC_FOREACH (node, &cluster->nodes) {
        if (node->free < job->run->scenario_job->gpus || !replay_may_land(job, node))
            continue;
        msec sooner = best ? time_latest(best->ready, now) - time_latest(node->ready, now) : 1;
        if (sooner > 0 || (!sooner && node->free < best->free))
            best = node;
    }
    return best ? (int)(best - cluster->nodes.items) : NO_NODE;
}

/* Spot before on-demand, and then the lowest price for each of the `missing` pods that it holds. */
static int buy_node(struct replay_cluster *cluster, const struct hosted_job *job, int missing)
{
    int best = -1;
    double lowest = 0;
    VEC_FOREACH (pool, &job->run->scenario_job->pools) {
        if (!replay_may_use(job, *pool) || !replay_nodes_on_offer(cluster, *pool))
            continue;
        int each = replay_node_gpus(cluster->world->scenario, *pool) / job->run->scenario_job->gpus;
        double price = cluster->world->offers[*pool].price / int_min(each, missing);
        if (best < 0 || (replay_is_spot(*pool) == replay_is_spot(best) ? price < lowest
                                                                       : replay_is_spot(*pool))) {
            best = *pool;
            lowest = price;
        }
    }
    return best < 0 ? NO_NODE : replay_nodes_buy(cluster, best);
}

static void bind_pods(struct replay_cluster *cluster, struct hosted_job *job, replay_pods *pods,
                      int missing)
{
    VEC_FOREACH (pod, pods) {
        if (pod->node != NO_NODE || missing <= 0)
            continue;
        int node = find_node(cluster, job);
        node = node == NO_NODE ? buy_node(cluster, job, missing) : node;
        if (node == NO_NODE)
            return;
        replay_pod_bind(cluster, job, pod, node);
        missing--;
    }
}

static int count_unbound(const replay_pods *pods)
{
    int count = 0;
    VEC_FOREACH (pod, pods)
        count += pod->node == NO_NODE;
    return count;
}

static bool is_demoted(const struct replay_cluster *cluster, const struct hosted_job *job)
{
    return cluster->settings->demote_after && job->is_gang &&
           job->run->result.gpu_hours >= plan_hours(cluster->settings->demote_after);
}

/* The places for `job` that `other` holds, if it has to give way. */
static int places_to_take(const struct replay_cluster *cluster, const struct hosted_job *job,
                          const struct hosted_job *other)
{
    int gpus = 0;
    for (size_t i = 0; is_demoted(cluster, other) && i < other->workers.count; i++) {
        const struct replay_node *node = replay_node_of(cluster, &other->workers.items[i]);
        gpus += node && replay_may_land(job, node) ? other->run->scenario_job->gpus : 0;
    }
    return gpus / job->run->scenario_job->gpus;
}

/* The latest to arrive go first, and none does unless that makes enough room. */
static void preempt_demoted(struct replay_cluster *cluster, const struct hosted_job *job,
                            int lacking)
{
    int possible = 0;
    VEC_FOREACH (other, &cluster->active)
        possible += places_to_take(cluster, job, *other);
    if (possible < lacking || cluster->departures.count)
        return;
    for (size_t i = cluster->active.count; lacking > 0 && i-- > 0;) {
        int places = places_to_take(cluster, job, cluster->active.items[i]);
        if (places)
            replay_pods_preempt(cluster, cluster->active.items[i]);
        lacking -= places;
    }
}

/* As under a gang scheduler, a job takes no GPU unless it gets a size at which it can run. */
static void bind_workers(struct replay_cluster *cluster, struct hosted_job *job)
{
    /* A pod that waits for a node to boot takes any place that is free sooner. */
    VEC_FOREACH (pod, &job->workers)
        if (!replay_node_of(cluster, pod))
            replay_pod_bind(cluster, job, pod, NO_NODE);
    int missing = count_unbound(&job->workers), bound = (int)job->workers.count - missing;
    int places = missing ? count_places(cluster, job) : 0;
    if (places < missing && cluster->settings->demote_after && job->is_gang &&
        !is_demoted(cluster, job)) {
        preempt_demoted(cluster, job, missing - places);
        places = count_places(cluster, job);
    }
    if (places < missing)
        missing = job->is_gang
                      ? 0
                      : bounds_at_most(&job->run->scenario_job->bounds, bound + places) - bound;
    bind_pods(cluster, job, &job->workers, missing);
}

void replay_schedule(struct replay_cluster *cluster)
{
    for (int demoted = 0; demoted < 2; demoted++)
        VEC_FOREACH (job, &cluster->active)
            if (is_demoted(cluster, *job) == demoted)
                bind_workers(cluster, *job);
    VEC_FOREACH (job, &cluster->active) {
        if (!(*job)->placeholders.count)
            continue;
        struct hosted_job asker = replay_place_asker(*job);
        bind_pods(cluster, &asker, &(*job)->placeholders, count_unbound(&(*job)->placeholders));
    }
    VEC_FOREACH (job, &cluster->active)
        replay_pods_settle(cluster, *job);
}
