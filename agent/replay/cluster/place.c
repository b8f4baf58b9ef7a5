/* Stands for agent/steering/: where a rule's `place` leads, and how much room is proven there. */
#include "policy/migration/place.h"
#include "agent/replay/cluster/cluster.h"
#include "base/number.h"

static struct replay_selector own_selector(const struct hosted_job *job)
{
    return (struct replay_selector){.capacity = job->run->scenario_job->job->capacity_type};
}

struct hosted_job replay_place_asker(const struct hosted_job *job)
{
    struct hosted_job asker = *job;
    if (job->asks_elsewhere)
        asker.selects = job->destination;
    else if (((const struct driven *)job->run->state)->decision.spot.is_meant)
        asker.selects.capacity = REPLAY_SPOT;
    return asker;
}

static bool has_worker_in(const struct replay_cluster *cluster, const struct hosted_job *job,
                          const char *zone)
{
    VEC_FOREACH (pod, &job->workers) {
        const struct replay_node *node = replay_node_of(cluster, pod);
        if (node && text_equal(replay_site_of(cluster->world->scenario, node->pool)->zone, zone))
            return true;
    }
    return false;
}

/* The one that it has begun to get nodes in, or else that with the most room. */
static const char *choose_zone(const struct replay_cluster *cluster, const struct hosted_job *job)
{
    const char *best = NULL;
    int most = -1;
    if (job->asks_elsewhere && job->destination.zone && job->placeholders.count &&
        job->placeholders.items[0].node != NO_NODE)
        return job->destination.zone;
    VEC_FOREACH (pool, &job->run->scenario_job->pools) {
        const char *zone = replay_site_of(cluster->world->scenario, *pool)->zone;
        bool is_spot = own_selector(job).capacity != REPLAY_ON_DEMAND;
        if (replay_is_spot(*pool) == is_spot && !has_worker_in(cluster, job, zone) &&
            replay_cluster_room(job->run, *pool) > most) {
            most = replay_cluster_room(job->run, *pool);
            best = zone;
        }
    }
    return best;
}

/* A selector that allows both kinds proves no room on spot. */
static struct replay_selector find_destination(const struct replay_cluster *cluster,
                                               const struct hosted_job *job, enum place_kind to)
{
    struct replay_selector selector = own_selector(job);
    if (to == PLACE_ON_DEMAND)
        selector.capacity = REPLAY_ON_DEMAND;
    else if (to == PLACE_SPOT || (!selector.capacity && job->place != PLACE_SPOT))
        selector.capacity = REPLAY_SPOT;
    selector.zone = to == PLACE_ELSEWHERE ? choose_zone(cluster, job) : NULL;
    return selector;
}

static enum reason find_obstacle(const struct replay_cluster *cluster,
                                 const struct hosted_job *there)
{
    enum reason obstacle = REASON_NO_PLACE;
    VEC_FOREACH (pool, &there->run->scenario_job->pools) {
        if (!replay_may_use(there, *pool) || cluster->world->offers[*pool].price <= 0)
            continue;
        if (!replay_budgets_allow_move(cluster, there, *pool))
            return REASON_BUDGET;
        obstacle = REASON_NONE;
    }
    return obstacle;
}

static void count_room(const struct replay_cluster *cluster, const struct hosted_job *there,
                       struct place_terms *terms)
{
    VEC_FOREACH (pod, &there->workers) {
        const struct replay_node *node = replay_node_of(cluster, pod);
        terms->staying += node && replay_may_land(there, node);
    }
    for (size_t i = 0; there->asks_elsewhere && i < there->placeholders.count; i++) {
        const struct replay_pod *pod = &there->placeholders.items[i];
        const struct replay_node *node = replay_node_of(cluster, pod);
        terms->held += node && replay_may_land(there, node);
        terms->coming += !node && pod->node != NO_NODE;
        terms->declined += pod->node == NO_NODE;
    }
    terms->room = terms->staying + terms->held + replay_free_places(cluster, there);
    terms->can_ask = cluster->settings->placeholders;
}

void replay_place_observe(const struct replay_cluster *cluster, struct hosted_job *job)
{
    struct driven *driven = job->run->state;
    const struct policy *policy = job->run->scenario_job->policy;
    struct place_terms *terms = &driven->situation.place;
    if (!policy_places(policy))
        return;
    /* The nodes that it came back from were closed to it only for its start. */
    if (!job->place && !driven->state.rollout.since)
        job->selects = own_selector(job);
    *terms = (struct place_terms){.at = job->place};
    terms->to = place_foresee(policy, &driven->situation, &driven->facts, &driven->state,
                              cluster->world->now);
    if (terms->to == terms->at)
        return;
    job->destination = find_destination(cluster, job, terms->to);
    struct hosted_job there = *job;
    there.selects = job->destination;
    terms->obstacle = terms->to == PLACE_ELSEWHERE && !job->destination.zone
                          ? REASON_NO_PLACE
                          : find_obstacle(cluster, &there);
    if (!terms->obstacle)
        count_room(cluster, &there, terms);
}

void replay_place_follow(struct hosted_job *job)
{
    const struct decision *decision = job->run->decision;
    job->asks_elsewhere = decision->wants_room.why == REASON_PLACE;
    if (!decision->action || !decision->place.moves)
        return;
    job->place = decision->place.to;
    job->selects = job->destination;
}
