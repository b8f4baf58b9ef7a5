/*
 * Evicts doomed workers early, so that they start elsewhere. The Eviction API honours disruption
 * budgets. Each request names its pod's uid, so a repeat can harm no successor.
 */
#include "agent/actions/executor.h"
#include "agent/actions/needs.h"
#include "providers/kube/api.h"
#include "providers/kube/objects.h"
#include "providers/needs.h"

struct eviction {
    struct job *job;
    struct step_write *write;
    size_t left; /* the last goes first */
    struct kube_call *call;
};

static void evict_next(struct eviction *eviction);

static void on_evicted(void *context, const json_t *body, const struct error *error)
{
    (void)body;
    struct eviction *eviction = context;
    struct step_write *write = eviction->write;
    /* A pod that is gone, or has been replaced under the same name, needs no eviction. */
    if (error && (error->class == ERROR_MISSING || error->class == ERROR_CONFLICT))
        error = NULL;
    if (!error)
        text_list_add(&eviction->job->evicted, write->step->workers.items[--eviction->left].uid);
    if (!error && eviction->left) {
        evict_next(eviction);
        return;
    }
    free(eviction);
    write->done(write->context, error);
}

static void evict_next(struct eviction *eviction)
{
    static const struct kube_resource pods = {"", "v1", "pods", false};
    const char *namespace = eviction->job->workload->namespace;
    const struct step_worker *worker = &eviction->write->step->workers.items[eviction->left - 1];
    AUTO_JSON *body = json_pack("{ss ss s{ssss} s{s{ss}}}", "apiVersion", "policy/v1", "kind",
                                "Eviction", "metadata", "name", worker->name, "namespace",
                                namespace, "deleteOptions", "preconditions", "uid", worker->uid);
    eviction->call = kube_send(eviction->job->agent->kube, &(struct kube_request){
                                                               .verb = KUBE_CREATE,
                                                               .resource = &pods,
                                                               .namespace = namespace,
                                                               .name = worker->name,
                                                               .subresource = "eviction",
                                                               .body = body,
                                                               .urgent = true,
                                                               .done = on_evicted,
                                                               .context = eviction,
                                                           });
}

static void apply(struct job *job, struct step_write *write)
{
    struct eviction *eviction = write->call = NEW(struct eviction);
    *eviction = (struct eviction){job, write, write->step->workers.count, NULL};
    evict_next(eviction);
}

static void cancel(struct job *job, struct step_write *write)
{
    (void)job;
    struct eviction *eviction = write->call;
    kube_cancel(eviction->call);
    free(eviction);
}

static bool is_done(const struct job *job, const struct step_write *write)
{
    VEC_FOREACH (worker, &write->step->workers)
        VEC_FOREACH (replica, &job->workers.replicas)
            if (!replica->pod->deleting && text_equal(replica->pod->uid, worker->uid))
                return false;
    return true;
}

static void succeeded(struct job *job, struct change_event change_event, msec when)
{
    job_state_start_interval(&job->state, change_event.decision, when);
    /* The outcome of a resize in flight is still to be told under its own reason. */
    if (!job->state.rollout.since)
        job_remember_change(job, change_event.decision);
    event_change(job, change_event);
}

const struct step_kind evict_step = {
    .apply = apply,
    .cancel = cancel,
    .is_done = is_done,
    .succeeded = succeeded,
};

void change_forget_departed(struct job *job)
{
    struct text_list present = {0};
    for (size_t i = 0; job->evicted.count && i < job->workers.replicas.count; i++)
        if (text_list_has(&job->evicted, job->workers.replicas.items[i].pod->uid))
            text_list_add(&present, job->workers.replicas.items[i].pod->uid);
    text_list_clear(&job->evicted);
    job->evicted = present;
}

void evict_needs(const struct config *config, struct needs *needs)
{
    const struct setting_list *policies = &config->settings->policies;
    for (size_t i = 0; i < policies->count; i++) {
        const struct policy *policy = policies->items[i];
        if (policy_replaces(policy)) {
            needs_add_kube(needs, (struct kube_need){.group = "",
                                                     .resource = "pods/eviction",
                                                     .verbs = "create",
                                                     .writes = true,
                                                     .why = "to replace doomed workers early"});
            return;
        }
    }
}
