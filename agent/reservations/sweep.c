/* Deletes the reservations that have done their work, whichever host made them. */
#include "agent/reservations/reservations.h"

#include "agent/core/change.h"
#include "agent/preemption/preemption.h"
#include "policy/annotations.h"
#include "providers/kube/api.h"

static const msec sweep_interval = SECOND, repeat_after = 30 * SECOND;

static bool is_not_to_run(const struct job *job)
{
    return job->workload->state == WORKLOAD_SUSPENDED || job->workload->state == WORKLOAD_FINISHED;
}

/* A job that another host has stopped has the note before this host has a change for it. */
static bool is_restarting(const struct job *job)
{
    if (change_is_moving(job))
        return true;
    VEC_FOREACH (group, &job->workers.groups)
        if (group->spec->size)
            return false;
    return !is_not_to_run(job) && labels_get(job->workload->annotations, ANNOTATION_STOPPED);
}

static bool has_its_place(const struct kube_pod *pod)
{
    return pod->node_name && !pod->deleting && pod->phase != POD_FAILED;
}

static bool awaits_workers(const struct job *job)
{
    if (is_not_to_run(job))
        return false;
    VEC_FOREACH (group, &job->workers.groups) {
        int placed = 0;
        VEC_FOREACH (pod, &group->tracked->pods)
            placed += has_its_place(*pod);
        if (placed < group->spec->size)
            return true;
    }
    return false;
}

static bool is_filled(const struct job *job, const struct kube_pod *reservation,
                      const struct kube_node *node)
{
    const char *text = labels_get(reservation->annotations, RESERVATION_PODS);
    struct selector *selector = reservation_job_selector(job);
    int64_t missing = 0;
    if (text && selector && text_to_int(text, &missing) && missing > 0)
        VEC_FOREACH (pod, &node->pods)
            missing -= text_equal((*pod)->namespace, reservation->namespace) &&
                       has_its_place(*pod) && selector_matches(selector, (*pod)->labels);
    selector_free(selector);
    return missing <= 0;
}

static bool is_needed(const struct agent *agent, const struct kube_pod *pod)
{
    enum reservation_type type;
    const char *uid = reservation_read(pod, &type);
    const struct kube_node *node = cluster_node(agent->cluster, pod->node_name);
    const struct job *job = agent_job(agent, uid);
    if (!node || pod->phase == POD_FAILED || pod->phase == POD_SUCCEEDED ||
        agent_wall(agent) >= reservation_end(pod))
        return false;
    /* A job that no policy here selects may be another agent's. */
    if (!job || !job->workers.cluster) {
        const char *name = labels_get(pod->annotations, RESERVATION_JOB);
        return name && !agent_lacks_job(agent, name, uid);
    }
    if (type == RESERVATION_DOOMED)
        return preemption_node_doomed(agent, node);
    if (type == RESERVATION_AT_RISK)
        return (preemption_pool_at_risk(agent, &node->shape.pool) || policy_places(job->policy)) &&
               (is_restarting(job) || awaits_workers(job));
    if (type == RESERVATION_VACATED)
        return job->change || is_restarting(job) || awaits_workers(job);
    /* It would hold up a drain. */
    if (node->shape.cordoned || preemption_node_doomed(agent, node))
        return false;
    return job->change || is_restarting(job) || (awaits_workers(job) && !is_filled(job, pod, node));
}

static void delete_pod(const struct agent *agent, const struct kube_pod *pod)
{
    AUTO_JSON *options =
        json_pack("{si s{ss}}", "gracePeriodSeconds", 0, "preconditions", "uid", pod->uid);
    kube_send(agent->kube, &(struct kube_request){.verb = KUBE_DELETE,
                                                  .resource = &reservation_resource,
                                                  .namespace = pod->namespace,
                                                  .name = pod->name,
                                                  .body = options});
}

void reservations_sweep(void *context)
{
    struct reservations *self = context;
    const struct agent *agent = self->agent;
    msec now = agent_now(agent);
    if (!self->pods)
        return;
    timer_start(&self->sweep, sweep_interval);
    if (!agent->ready || !cluster_is_current(agent->cluster) ||
        !gate_allows(&agent->env.gate, NULL))
        return;
    for (struct listed_pod *each = self->pods; each; each = each->hh.next) {
        if (now < each->delete_after || is_needed(agent, each->pod))
            continue;
        each->delete_after = now + repeat_after;
        delete_pod(agent, each->pod);
    }
}
