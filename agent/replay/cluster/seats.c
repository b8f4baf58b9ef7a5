/* Shows policy/nodes/whole_nodes.h who else uses a job's nodes, and who waits for them. */
#include "agent/replay/cluster/cluster.h"
#include "base/number.h"
#include "policy/nodes/whole_nodes.h"

static bool waits_for_room(const struct hosted_job *job)
{
    const struct decision *decision = &((const struct driven *)job->run->state)->decision;
    VEC_FOREACH (pod, &job->workers)
        if (pod->node == NO_NODE)
            return true;
    return decision->wish > decision->size &&
           (decision->reason == REASON_NO_ROOM || decision->reason == REASON_FAIR_SHARE);
}

static void add_neighbour(const struct replay_cluster *cluster, const struct hosted_job *job,
                          const struct hosted_job *other, const int *free_later, struct seat *uses)
{
    int spare = ((const struct driven *)other->run->state)->state.spare;
    VEC_FOREACH (pod, &other->workers) {
        if (pod->node == NO_NODE || uses[pod->node].neighbours == NEIGHBOURS_STAY)
            continue;
        const struct worker worker = {.leaves_with = pod->leaves_with};
        uses[pod->node].neighbours =
            whole_nodes_would_leave(&worker, spare) ? NEIGHBOURS_WILLING : NEIGHBOURS_STAY;
    }
    VEC_FOREACH (pod, &other->placeholders)
        if (pod->node != NO_NODE)
            uses[pod->node].neighbours = NEIGHBOURS_STAY;
    if (!waits_for_room(other))
        return;
    int own = job->run->scenario_job->gpus;
    VEC_FOREACH (pod, &job->workers) {
        int lacking = other->run->scenario_job->gpus - free_later[pod->node];
        int leaving = (lacking + own - 1) / own, *awaited = &uses[pod->node].awaited;
        if (lacking > 0 && replay_may_land(other, &cluster->nodes.items[pod->node]))
            *awaited = *awaited ? int_min(*awaited, leaving) : leaving;
    }
}

void replay_seats_observe(const struct replay_cluster *cluster, struct hosted_job *job)
{
    struct situation *situation = &((struct driven *)job->run->state)->situation;
    const struct policy *policy = job->run->scenario_job->policy;
    size_t count = job->workers.count;
    situation->has_spot_price = replay_cheapest(job->run, true, 0) >= 0;
    situation->nodes = (struct node_terms){0};
    if (!count || !whole_nodes_apply(policy, situation))
        return;
    VEC_FOREACH (pod, &job->workers)
        if (!replay_node_of(cluster, pod))
            return;

    AUTO_FREE struct seat *uses = xcalloc(cluster->nodes.count, sizeof *uses);
    AUTO_FREE int *free_later = xcalloc(cluster->nodes.count, sizeof *free_later);
    for (size_t i = 0; i < cluster->nodes.count; i++)
        free_later[i] = cluster->nodes.items[i].free;
    VEC_FOREACH (departure, &cluster->departures)
        free_later[departure->node] += departure->gpus;
    VEC_FOREACH (other, &cluster->active)
        if (*other != job)
            add_neighbour(cluster, job, *other, free_later, uses);

    AUTO_FREE struct worker *workers = xcalloc(count, sizeof *workers);
    AUTO_FREE struct seat *seats = xcalloc(count, sizeof *seats);
    for (size_t i = 0; i < count; i++) {
        int node = job->workers.items[i].node;
        workers[i] = replay_worker(cluster, job, i);
        seats[i] = uses[node];
        seats[i].worker = &workers[i];
        seats[i].node = node;
        seats[i].price = cluster->world->offers[cluster->nodes.items[node].pool].price;
    }
    whole_nodes_observe(policy, situation, (struct aim){.by_closing = true}, seats, count);
    for (size_t i = 0; i < count; i++) {
        job->workers.items[i].rank = workers[i].rank;
        job->workers.items[i].leaves_with = workers[i].leaves_with;
    }
}

static int by_rank(const void *left, const void *right)
{
    return ((const struct replay_pod *)left)->rank - ((const struct replay_pod *)right)->rank;
}

void replay_seats_order(struct hosted_job *job)
{
    const struct replay_cluster *cluster = job->run->world->cluster;
    const struct driven *driven = job->run->state;
    bool to_spot =
        driven->decision.trigger == REASON_ON_DEMAND &&
        (driven->decision.by_restart || driven->situation.groups[0].removal == REMOVAL_NAMED);
    for (size_t i = 0; to_spot && i < job->workers.count; i++) {
        struct worker worker = replay_worker(cluster, job, i);
        job->workers.items[i].rank = (int)i + (worker.on_demand || !worker.placed) * MOST_WORKERS;
    }
    if (to_spot || whole_nodes_pick_victims(&driven->situation, &driven->decision))
        qsort(job->workers.items, job->workers.count, sizeof *job->workers.items, by_rank);
}
