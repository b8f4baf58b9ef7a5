/* What policy/migration/ needs to know of a job's nodes. */
#include "policy/migration/migration.h"

#include "agent/preemption/state.h"
#include "base/number.h"
#include "signals/room.h"

/* A pod's times have whole seconds, and the reply to a write can follow the pods that it made. */
#define IMPRECISION (2 * SECOND)

static bool was_made_since(const struct job *job, const struct replica *replica, msec moment)
{
    return !moment || agent_from_wall(job->agent, replica->pod->created) + IMPRECISION > moment;
}

void migration_mark(struct job *job)
{
    const struct policy *policy = job->policy;
    if (policy->on_preemption != ON_PREEMPTION_MIGRATE && policy->on_risk != ON_RISK_MIGRATE)
        return;
    VEC_FOREACH (replica, &job->workers.replicas) {
        const struct node *node = replica->node;
        replica->worker.displaced =
            !node || placement_obstacle(replica->shape, node) ||
            preemption_node_doomed(job->agent,
                                   cluster_node(job->agent->cluster, replica->node_name));
        replica->worker.flagged = node && preemption_pool_at_risk(job->agent, &node->pool);
    }
}

static bool has_successor(const struct job *job, const struct replica *lost, msec since)
{
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica != lost && replica->group == lost->group &&
            replica->worker.index == lost->worker.index && !replica->worker.doomed &&
            replica->worker.state == WORKER_RUNNING && was_made_since(job, replica, since))
            return true;
    return false;
}

/* Whether the job has had to do without this worker, by no doing of gputide's. */
static bool was_stopped(const struct job *job, const struct situation *situation,
                        const struct replica *replica, struct outlook outlook)
{
    const struct group_situation *group = &situation->groups[replica->group];
    const struct worker *worker = &replica->worker;
    if (outlook.class < NOTICE_DRAIN || worker->state == WORKER_SUCCEEDED ||
        worker->state == WORKER_STARTING || preemption_predates_stop(job, replica) ||
        text_list_has(&job->evicted, replica->pod->uid) ||
        (group->removal == REMOVAL_HIGHEST_INDEX && worker->index >= group->size))
        return false;
    if (worker->state == WORKER_RUNNING)
        return outlook.class == NOTICE_GONE;
    return group->count.running < group->size && !has_successor(job, replica, outlook.since);
}

bool preemption_predates_stop(const struct job *job, const struct replica *replica)
{
    const struct migration_state *state = &job->state.migration;
    return state->is_stopped || !was_made_since(job, replica, state->stopped_at);
}

static void observe_loss(const struct preemption *self, const struct job *job,
                         struct situation *situation)
{
    msec moved_at = job->state.migration.moved_at;
    int doomed = 0, came_back = 0;
    VEC_FOREACH (replica, &job->workers.replicas) {
        struct outlook outlook = preemption_outlook(self, replica);
        if (was_stopped(job, situation, replica, outlook) && situation->broken_by != REASON_RECLAIM)
            situation->broken_by = replica->worker.doomed ? REASON_RECLAIM : REASON_NODE_REMOVAL;
        if (!replica->worker.doomed || replica->worker.state > WORKER_RUNNING)
            continue;
        doomed++;
        situation->doom_is_open |=
            replica->node && !placement_obstacle(replica->shape, replica->node);
        came_back +=
            moved_at && outlook.since <= moved_at && was_made_since(job, replica, moved_at);
        /* What has no deadline may happen at any moment. */
        situation->deadline =
            time_earliest(situation->deadline, outlook.deadline ? outlook.deadline : outlook.since);
    }
    situation->came_back_to_doom = doomed && came_back == doomed;
}

/* At most this many workers could land in flagged pools. */
static int room_at_risk(const struct preemption *self, const struct pod_shape *shape)
{
    int room = 0;
    for (const struct kube_node *node = NULL;
         shape && (node = cluster_next_node(self->agent->cluster, node));) {
        if (!preemption_pool_at_risk(self->agent, &node->shape.pool) ||
            preemption_node_doomed(self->agent, node) || placement_obstacle(shape, &node->shape) ||
            room_shortage(shape, node))
            continue;
        int64_t most = MOST_WORKERS;
        VEC_FOREACH (request, &shape->requests) {
            int64_t fitting =
                request->milli > 0
                    ? resources_get(&node->shape.allocatable, request->name) / request->milli
                    : 0;
            most = fitting > 0 && fitting < most ? fitting : most;
        }
        room = int_min(room + (int)most, MOST_WORKERS);
    }
    return room;
}

static void observe_risk(const struct preemption *self, const struct job *job,
                         struct situation *situation)
{
    if (job->policy->on_risk != ON_RISK_MIGRATE || !situation_count(situation).flagged)
        return;
    situation->risk_lasts = self->keys->preemption->risk_lasts;
    VEC_FOREACH (risk, &self->risks)
        situation->risk_until = time_latest(situation->risk_until, risk->until);
    for (int i = 0; i < situation->group_count; i++)
        situation->groups[i].room_at_risk = room_at_risk(self, job->workers.groups.items[i].shape);
}

void migration_observe(const struct preemption *self, const struct job *job,
                       struct evaluation *evaluation)
{
    struct situation *situation = &evaluation->situation;
    const struct shutdown *shutdown = &job->workload->shutdown;
    situation->grace = shutdown->known ? shutdown->grace : 30 * SECOND;
    situation->regroups = !job->workload->sized_at_start && !job->workload->restartable;
    if (self->incidents.by_node)
        observe_loss(self, job, situation);
    observe_risk(self, job, situation);
}
