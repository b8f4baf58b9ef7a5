/*
 * Whoever drains a node also moves its pods, and an autoscaler brings a node for them. A shrink
 * would only lose the job a worker, so a job is told of a drain and otherwise left alone.
 */
#include "agent/core/alert.h"
#include "agent/core/log_entry.h"
#include "agent/preemption/state.h"
#include "policy/migration/migration.h"
#include "providers/kube/objects.h"

#include <string.h>

/* The first sign of a drain can come just ahead of the interruption or the taint behind it. */
#define SETTLING (2 * SECOND)

enum {
    WORKERS_NAMED = 3
};

bool preemption_resists_karpenter(const struct kube_pod *pod, wall_time now)
{
    const char *value = labels_get(pod->annotations, DO_NOT_DISRUPT);
    msec lasts;
    /* Karpenter passes over a duration that Go cannot read, such as one in days. */
    bool timed = value && value[strspn(value, "0123456789.hms")] == 0 &&
                 duration_parse(value, &lasts) && (!pod->admitted || now < pod->admitted + lasts);
    return timed || text_equal(value, "true");
}

bool preemption_is_own_protection(const struct kube_pod *pod)
{
    return text_ends(labels_get(pod->annotations, DO_NOT_DISRUPT), OWN_PROTECTION_SUFFIX);
}

const char *drains_protection(const struct kube_pod *pod, wall_time now)
{
    if (preemption_resists_karpenter(pod, now))
        return DO_NOT_DISRUPT;
    return text_equal(labels_get(pod->annotations, SAFE_TO_EVICT), "false") ? SAFE_TO_EVICT : NULL;
}

struct alert_key {
    char text[128];
};

static struct alert_key key_of(const struct job *job)
{
    struct alert_key key;
    text_format(key.text, sizeof key.text, "node-removal %s", job->uid);
    return key;
}

bool drains_announced(const struct job *job)
{
    return alert_is_standing(job->agent, key_of(job).text);
}

struct drained {
    int count, exposed; /* all, and those that nothing protects */
    bool host_exposed;
    bool doomed; /* other workers have a notice */
    msec since;
    struct buf cause;
};

static void gather(struct preemption *self, const struct job *job, msec now,
                   struct drained *drained)
{
    VEC_FOREACH (replica, &job->workers.replicas) {
        struct outlook outlook = preemption_outlook(self, replica);
        if (replica->worker.state > WORKER_RUNNING)
            continue;
        drained->doomed |= replica->worker.doomed;
        if (outlook.class != NOTICE_DRAIN)
            continue;
        const char *protection = drains_protection(replica->pod, agent_wall(self->agent));
        drained->exposed += !protection;
        drained->host_exposed |= !protection && replica->worker.is_host;
        drained->since = time_earliest(drained->since, outlook.since);
        if (++drained->count > WORKERS_NAMED)
            continue;
        buf_printf(&drained->cause, "%s%s %s on node %s: %s", drained->count > 1 ? "; " : "",
                   replica->worker.is_host ? "rendezvous host" : "worker", replica->pod->name,
                   replica->pod->node_name, preemption_outlook_text(outlook, now).text);
        if (protection)
            buf_printf(&drained->cause, ", held off by %s", protection);
    }
    if (drained->count > WORKERS_NAMED)
        buf_printf(&drained->cause, "; and %d more", drained->count - WORKERS_NAMED);
}

static void tell(struct job *job, const struct situation *situation, const struct drained *drained)
{
    bool restarts = job->policy->on_preemption == ON_PREEMPTION_MIGRATE && !situation->barred &&
                    !situation->paused && migration_way(job->policy, situation) == WAY_WHOLE;
    const char *harm = drained->host_exposed ? "the job depends on its rendezvous host"
                       : drained->exposed    ? job->workload->eviction_harm
                                             : NULL;
    AUTO_FREE char *action =
        xasprintf("not resized: this is a drain, and whoever began it moves the workers%s%s%s",
                  restarts ? "; all are restarted once it evicts one, so that each can save" : "",
                  harm ? "; an eviction can end this job: " : "", harm ? harm : "");
    AUTO_FREE char *message = xasprintf("%s; %s", buf_text(&drained->cause), action);
    if (!drains_announced(job))
        log_entry_add(job->agent, &(struct log_entry){.type = ENTRY_NOTICE,
                                                      .reason = REASON_NODE_REMOVAL,
                                                      .job = job,
                                                      .message = message,
                                                      .warning = harm != NULL,
                                                      .tell_owner = true});
    alert_raise(job->agent, &(struct alert){.key = key_of(job).text,
                                            .reason = REASON_NODE_REMOVAL,
                                            .severity = harm ? SEVERITY_WARNING : SEVERITY_INFO,
                                            .job = job,
                                            .cause = buf_text(&drained->cause),
                                            .action = action});
}

void drains_announce(struct preemption *self, struct job *job, const struct evaluation *evaluation)
{
    enum reason barred = evaluation->situation.barred;
    if (!job->remembered || barred == REASON_CLUSTER_UNKNOWN)
        return;
    struct drained drained = {.cause = BUF(8 * KIB)};
    if (self->incidents.by_node && barred != REASON_FINISHED)
        gather(self, job, evaluation->now, &drained);
    if (drained.count && evaluation->now < drained.since + SETTLING)
        job_wake_at(job, drained.since + SETTLING);
    else if (drained.count)
        tell(job, &evaluation->situation, &drained);
    else if (!drained.doomed)
        alert_resolve(job->agent, key_of(job).text,
                      "none of its workers runs on a node that is being drained");
    buf_clear(&drained.cause);
}
