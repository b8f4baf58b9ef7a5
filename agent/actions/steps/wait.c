/*
 * Waits until the workers of a stopped job are gone. A successor that started sooner could read a
 * checkpoint that is still being written, and would find no room on its predecessor's node.
 */
#include "agent/actions/executor.h"
#include "providers/kube/cluster.h"

/* An operator that removes its pods in turn needs a moment to go from one to the next. */
static const msec between_pods = 10 * SECOND;

static bool is_on_dead_node(const struct job *job, const struct replica *replica)
{
    const struct kube_node *node = cluster_node(job->workers.cluster, replica->node_name);
    if (!node)
        return replica->node_name;
    VEC_FOREACH (condition, &node->conditions)
        if (text_equal(condition->type, "Ready"))
            return !condition->is_true;
    return false;
}

/* A pod whose containers have ended can be kept for a while by a finalizer. */
static bool may_be_saving(const struct job *job, const struct replica *replica)
{
    return replica->worker.state == WORKER_LEAVING && replica->pod->phase != POD_SUCCEEDED &&
           replica->pod->phase != POD_FAILED && !is_on_dead_node(job, replica);
}

bool wait_has_unstopped_worker(const struct job *job)
{
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->worker.state <= WORKER_RUNNING)
            return true;
    return false;
}

msec wait_grace_ends(const struct job *job)
{
    wall_time last = 0;
    VEC_FOREACH (replica, &job->workers.replicas)
        if (may_be_saving(job, replica))
            last = time_latest(last, replica->pod->deleting + between_pods);
    return agent_from_wall(job->agent, last);
}

static bool is_done(const struct job *job, const struct step_write *write)
{
    (void)write;
    return !wait_has_unstopped_worker(job) && !wait_grace_ends(job);
}

const struct step_kind wait_step = {.is_done = is_done};
