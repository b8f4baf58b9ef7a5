/* The lives of nodes: bought, booting, given notice, and gone. */
#include "agent/replay/cluster/cluster.h"
#include "base/number.h"

static int add_node(struct replay_cluster *cluster, int pool, msec ready, bool is_fixed)
{
    int gpus = replay_node_gpus(cluster->world->scenario, pool);
    struct replay_node node = {
        .pool = pool, .gpus = gpus, .free = gpus, .ready = ready, .is_fixed = is_fixed};
    if ((size_t)cluster->node_count++ == cluster->nodes.count) {
        VEC_PUSH(&cluster->nodes, node);
        return cluster->node_count - 1;
    }
    int place = 0;
    while (!cluster->nodes.items[place].is_gone)
        place++;
    cluster->nodes.items[place] = node;
    return place;
}

void replay_nodes_open(struct replay_cluster *cluster)
{
    VEC_FOREACH (pool, &cluster->world->scenario->fixed_nodes)
        add_node(cluster, *pool, 0, true);
}

int replay_nodes_on_offer(const struct replay_cluster *cluster, int pool)
{
    const struct replay_offer *offer = &cluster->world->offers[pool];
    if (!cluster->settings->autoscaler || offer->price <= 0 ||
        (replay_is_spot(pool) ? cluster->driver->avoids_spot : cluster->driver->avoids_on_demand))
        return 0;
    return int_clamp(offer->capacity - offer->used, 0, MOST_REPLAY_NODES - cluster->node_count);
}

int replay_nodes_buy(struct replay_cluster *cluster, int pool)
{
    cluster->world->offers[pool].used++;
    return add_node(cluster, pool, cluster->world->now + cluster->settings->boot_time, false);
}

static void remove_node(struct replay_cluster *cluster, struct replay_node *node)
{
    VEC_FOREACH (job, &cluster->active)
        replay_pods_lose_node(cluster, *job, (int)(node - cluster->nodes.items));
    cluster->world->offers[node->pool].used -= !node->deadline;
    cluster->node_count--;
    *node = (struct replay_node){.is_gone = true};
}

/* Any of the pool's nodes may be the one. From its notice on it takes none of the capacity. */
static void give_notice(struct replay_cluster *cluster, int pool)
{
    int64_t chosen = random_between(&cluster->random, 1, cluster->world->offers[pool].used--);
    VEC_FOREACH (node, &cluster->nodes) {
        if (node->is_gone || node->pool != pool || node->deadline || --chosen)
            continue;
        bool is_booting = node->ready > cluster->world->now;
        node->deadline = cluster->world->now + (is_booting ? 0 : cluster->settings->notice);
        VEC_FOREACH (job, &cluster->active)
            VEC_FOREACH (pod, &(*job)->workers)
                (*job)->reclaimed += replay_node_of(cluster, pod) == node;
        return;
    }
}

static void end_departures(struct replay_cluster *cluster)
{
    size_t kept = 0;
    VEC_FOREACH (departure, &cluster->departures) {
        if (departure->until > cluster->world->now)
            cluster->departures.items[kept++] = *departure;
        else
            cluster->nodes.items[departure->node].free += departure->gpus;
    }
    cluster->departures.count = kept;
}

void replay_nodes_advance(struct replay_cluster *cluster)
{
    const struct replay_world *world = cluster->world;
    for (int pool = 0; pool < 2 * (int)world->scenario->sites.count; pool++)
        while (world->offers[pool].used > world->offers[pool].capacity)
            give_notice(cluster, pool);
    VEC_FOREACH (departure, &cluster->departures)
        departure->until =
            time_earliest(departure->until, cluster->nodes.items[departure->node].deadline);
    end_departures(cluster);
    VEC_FOREACH (node, &cluster->nodes)
        if ((node->deadline && node->deadline <= world->now) ||
            (node->empty_since && node->empty_since + cluster->settings->empty_time <= world->now))
            remove_node(cluster, node);
}

void replay_nodes_settle(struct replay_cluster *cluster)
{
    msec now = cluster->world->now;
    VEC_FOREACH (node, &cluster->nodes) {
        if (node->is_gone || node->is_fixed)
            continue;
        bool is_empty = node->ready <= now && node->free == node->gpus;
        node->empty_since = is_empty ? time_earliest(node->empty_since, now) : 0;
        if (is_empty && node->empty_since + cluster->settings->empty_time <= now) {
            remove_node(cluster, node);
            continue;
        }
        replay_wake_at(cluster, node->ready);
        replay_wake_at(cluster, node->deadline);
        if (is_empty)
            replay_wake_at(cluster, node->empty_since + cluster->settings->empty_time);
    }
    VEC_FOREACH (departure, &cluster->departures)
        replay_wake_at(cluster, departure->until);
}
