/*
 * Workers that a spot price justified would be withdrawn from on-demand nodes, at the cost of a
 * second restart. So when they move or come back, only the room on spot counts.
 */
#include "agent/reservations/reservations.h"

#include "agent/core/change.h"
#include "agent/preemption/preemption.h"
#include "agent/prices/prices.h"
#include "base/number.h"
#include "signals/room.h"

/* Those that were on demand before the growth may be so again. */
static bool is_bound_to_spot(const struct job *job, const struct situation *situation, int group)
{
    int on_demand = 0;
    if (!job->state.spot.is_meant || !situation->has_spot_price || !job->workers.cluster ||
        situation->place.at == PLACE_ON_DEMAND)
        return false;
    VEC_FOREACH (replica, &job->workers.replicas)
        on_demand += replica->group == group && replica->worker.state <= WORKER_RUNNING &&
                     replica->worker.on_demand && !replica->worker.doomed &&
                     !replica->worker.displaced;
    return on_demand >= job->state.spot.on_demand[group];
}

static int places_on_spot(const struct job *job, int group, int most)
{
    const struct pod_shape *shape = reservation_worker_shape(job, group);
    int count = 0;
    for (const struct kube_node *node = NULL;
         count < most && (node = cluster_next_node(job->workers.cluster, node));)
        if (!node->deleting && prices_pool_of(job->agent, &node->shape).spot &&
            !preemption_node_doomed(job->agent, node) && !placement_obstacle(shape, &node->shape))
            count += room_places(shape, node, most - count);
    return count;
}

void spot_room_observe(const struct job *job, struct evaluation *evaluation)
{
    struct situation *situation = &evaluation->situation;
    bool is_owed = job->state.migration.comeback > situation_size(situation);
    for (int i = 0; i < situation->group_count; i++) {
        struct group_situation *group = &situation->groups[i];
        bool needs_room = is_owed || group->count.staying < group->size || group->count.flagged;
        if (!needs_room || !group->room_known || !is_bound_to_spot(job, situation, i))
            continue;
        int anywhere = job->state.spot.from[i] - group->count.staying;
        int barred = group->room - int_max(places_on_spot(job, i, group->room), anywhere);
        if (barred <= 0)
            continue;
        /* A start keeps the size that was planned, and only takes no more. */
        if (change_has_stopped(job))
            situation->restart.claimed += barred;
        else
            group->room -= barred;
        /* The job hears nothing of a spot node while there is other room. */
        evaluation->expiry = time_earliest(evaluation->expiry, evaluation->now + 10 * SECOND);
    }
}

bool spot_room_suffices(const struct job *job, const struct evaluation *evaluation)
{
    const struct decision *decision = &evaluation->decision;
    if (decision->place.moves ||
        (decision->trigger != REASON_MIGRATE && decision->trigger != REASON_RISK_MIGRATE &&
         decision->trigger != REASON_COMEBACK))
        return false;
    bool is_bound = false;
    for (int i = 0; i < evaluation->situation.group_count; i++) {
        const struct group_situation *group = &evaluation->situation.groups[i];
        int placing = decision->sizes[i] - group->count.staying +
                      (decision->trigger == REASON_RISK_MIGRATE) * group->count.flagged_staying;
        if (placing <= 0)
            continue;
        is_bound = is_bound_to_spot(job, &evaluation->situation, i) &&
                   decision->sizes[i] > job->state.spot.from[i];
        if (!is_bound || !group->room_known || group->room < placing)
            return false;
    }
    return is_bound;
}
