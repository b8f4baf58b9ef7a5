/* Stands for agent/placeholders/: pods that have nodes bought while a job trains on. */
#include "agent/replay/cluster/cluster.h"
#include "base/number.h"

int replay_free_places(const struct replay_cluster *cluster, const struct hosted_job *job)
{
    int places = 0;
    VEC_FOREACH (node, &cluster->nodes)
        if (node->ready <= cluster->world->now && replay_may_land(job, node))
            places += node->free / job->run->scenario_job->gpus;
    return places;
}

/* The allocation sees held nodes as taken. The budgets were asked before they were bought. */
static void add_share(const struct hosted_job *job, int held)
{
    struct driven *driven = job->run->state;
    struct share *share = &driven->situation.share;
    if (share->growth_limit != REASON_NO_ROOM)
        return;
    share->ceiling = int_max(share->ceiling, (int)job->workers.count) + held;
    share->cleared_wish = driven_foresee(job->run).wish;
}

void replay_placeholders_observe(const struct replay_cluster *cluster, const struct hosted_job *job)
{
    struct driven *driven = job->run->state;
    struct group_situation *group = &driven->situation.groups[0];
    if (!cluster->settings->placeholders)
        return;
    int held = 0, declined = 0;
    VEC_FOREACH (pod, &job->placeholders) {
        if (job->asks_elsewhere)
            break;
        const struct replay_node *node = replay_node_of(cluster, pod);
        held += node && !node->deadline;
        declined += pod->node == NO_NODE;
        group->room_coming += !node && pod->node != NO_NODE;
    }
    group->room += held;
    group->room_known |= held > 0;
    struct hosted_job asker = job->asks_elsewhere ? *job : replay_place_asker(job);
    group->places = held + replay_free_places(cluster, &asker);
    if (held && driven->decision.wants_room.why == REASON_COMEBACK)
        add_share(job, held);
    driven->situation.supply = !cluster->settings->autoscaler    ? SUPPLY_UNKNOWN
                               : declined && !group->room_coming ? SUPPLY_EXHAUSTED
                                                                 : SUPPLY_ON_REQUEST;
}

/* A replacement takes a worker's place in the budgets, and growth has been cleared with them. */
static int count_wanted(const struct replay_cluster *cluster, const struct hosted_job *job)
{
    const struct decision *decision = job->run->decision;
    const struct room_request *request = &decision->wants_room;
    if (!cluster->settings->placeholders || !request->why || decision->action)
        return 0;
    if (request->why != REASON_COMEBACK)
        return request->workers[0];
    if (job->run->scenario_job->policy->growth == GROWTH_FIT)
        return 0;
    return int_min(request->workers[0], replay_budgets_room(cluster, job));
}

void replay_placeholders_follow(struct replay_cluster *cluster, struct hosted_job *job)
{
    int count = count_wanted(cluster, job);
    if (count != (int)job->placeholders.count)
        replay_wake_at(cluster, cluster->world->now + REACTION_TIME);
    replay_pods_reserve(cluster, job, count);
}
