/* Tells a doomed pod why and when it goes, in an annotation that the downward API can show it. */
#include "agent/preemption/state.h"

#define POD_ANNOTATION "gputide/preemption"

void pod_notices_needs(const struct config *config, struct needs *needs)
{
    if (config_migrates(config))
        needs_add_kube(needs, (struct kube_need){.group = "",
                                                 .resource = "pods",
                                                 .verbs = "patch",
                                                 .writes = true,
                                                 .optional = true,
                                                 .why = "to tell a worker of its reclaim notice"});
}

static char *describe(const struct preemption *self, const struct replica *replica)
{
    struct outlook outlook = preemption_outlook(self, replica);
    AUTO_JSON *notice = json_object();
    json_set_text(notice, "cause", outlook.cause);
    /* In whole seconds, so that the clocks' drift rewrites nothing. */
    wall_time deadline =
        (agent_to_wall(self->agent, outlook.deadline) + SECOND / 2) / SECOND * SECOND;
    json_set_text(notice, "deadline", outlook.deadline ? time_format(deadline).text : NULL);
    return json_to_text(notice);
}

void pod_notices_write(struct preemption *self, const struct job *job,
                       const struct evaluation *evaluation)
{
    if (job->policy->on_preemption != ON_PREEMPTION_MIGRATE ||
        evaluation->situation.barred == REASON_CLUSTER_UNKNOWN)
        return;
    VEC_FOREACH (replica, &job->workers.replicas) {
        if (replica->worker.state > WORKER_LEAVING)
            continue;
        AUTO_FREE char *notice = replica->worker.doomed ? describe(self, replica) : NULL;
        annotator_set(&self->annotator, replica->pod, POD_ANNOTATION, notice);
    }
}
