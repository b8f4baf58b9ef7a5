/* The Kubernetes back end: every job of every installed kind, with its pods as workers. */
#include "agent/backends/kube_steps.h"
#include "agent/backends/kube_workers.h"
#include "agent/core/agent.h"
#include "agent/core/backend.h"
#include "agent/core/log_entry.h"
#include "providers/kube/transport.h"
#include "providers/operators/catalog.h"

/* A notice is logged before the resize that answers it, which must still reach the server first. */
static const msec event_delay = 20;

struct kubernetes {
    struct agent *agent;
    struct cluster_listener listener;
};

static bool needs_restart(const struct config *old, const struct config *new)
{
    return config_uses_kubernetes(old) != config_uses_kubernetes(new) ||
           !setting_same(old->settings->kubernetes, new->settings->kubernetes) ||
           !setting_same(config_values(old, &catalog_section),
                         config_values(new, &catalog_section));
}

static bool is_listed(const struct agent *agent)
{
    return !agent->kube ||
           (cluster_is_current(agent->cluster) && catalog_is_listed(agent->catalog));
}

static const struct workload *next(const struct agent *agent, const struct workload *workload)
{
    return agent->catalog ? catalog_next(agent->catalog, workload) : NULL;
}

static bool lacks(const struct agent *agent, const char *name, const char *uid)
{
    return agent->catalog && catalog_lacks(agent->catalog, name, uid);
}

static void on_workload(void *agent, const struct workload *workload, bool gone)
{
    backend_report(agent, kube_module.backend, workload, gone);
}

static void reselect(struct agent *agent)
{
    for (const struct workload *workload = NULL; (workload = next(agent, workload));)
        on_workload(agent, workload, false);
    if (agent->kube) {
        catalog_reselect(agent->catalog);
        kube_retry_failed(agent->kube);
    }
}

static void touch_jobs_on(struct agent *agent, const char *node, bool urgently)
{
    if (agent->cluster)
        kube_touch_jobs_on(agent->cluster, node, urgently);
}

static void follow(struct job *job)
{
    job->workers.cluster = job->agent->cluster;
    kube_follow_groups(job);
}

static void find_gang(const struct job *job, struct evaluation *evaluation)
{
    size_t count = job->workers.replicas.count;
    AUTO_FREE const struct kube_pod **pods = xcalloc(count + 1, sizeof(const struct kube_pod *));
    for (size_t i = 0; i < count; i++)
        pods[i] = job->workers.replicas.items[i].pod;
    evaluation->gang = catalog_gang(job->agent->catalog, job->workload, pods, count);
    evaluation->situation.gang_floor = evaluation->gang.floor;
    evaluation->situation.gang_least_growth = evaluation->gang.least_growth;
    if (*evaluation->gang.why)
        evaluation->details[REASON_GANG] = evaluation->gang.why;
}

static bool survey(struct job *job, struct evaluation *evaluation)
{
    const struct agent *agent = job->agent;
    evaluation->expiry = kube_list_workers(&job->workers, evaluation->now, agent_clock(job->agent));
    find_gang(job, evaluation);
    return agent->ready && cluster_is_current(agent->cluster) && catalog_is_current(job->workload);
}

static void record_event(const struct log_entry *entry, const char *sentence)
{
    static const struct kube_resource events = {"", "v1", "events", false};
    struct agent *agent = entry->job->agent;
    const struct workload *workload = entry->job->workload;
    json_t *event = json_pack(
        "{ssss s{ssssssssss} s{ss} ss ss ss si}", "apiVersion", "v1", "kind", "Event",
        "involvedObject", "apiVersion", workload->api_version, "kind", workload->api_kind,
        "namespace", workload->namespace, "name", workload->name, "uid", workload->uid, "source",
        "component", "gputide", "reportingComponent", "gputide", "reason",
        reason_name(entry->reason), "type", entry->warning ? "Warning" : "Normal", "count", 1);
    char name[240], message[1024];
    text_format(name, sizeof name, "gputide.%016jx",
                (uintmax_t)random_next(loop_random(agent->env.loop)));
    text_copy(message, sizeof message, sentence);
    json_set_text(json_child_object(event, "metadata"), "name", name);
    json_set_text(event, "message", message);
    json_set_text(event, "firstTimestamp", time_format(agent_wall(agent)).text);
    json_set_text(event, "lastTimestamp", time_format(agent_wall(agent)).text);
    kube_send(agent->kube, &(struct kube_request){.verb = KUBE_CREATE,
                                                  .resource = &events,
                                                  .namespace = workload->namespace,
                                                  .body = event,
                                                  .background = true,
                                                  .delay = event_delay,
                                                  .timeout = 5 * MINUTE});
    json_decref(event);
}

static bool is_selected(void *context, const struct workload *workload)
{
    const struct agent *agent = context;
    return config_policy_for(agent->config, workload->namespace, workload->labels);
}

static void on_sync_changed(void *agent)
{
    backend_sync_changed(agent);
}

static bool start(void *context, struct agent *agent, struct error *error)
{
    struct kubernetes *self = context;
    const struct kube_transport *transport = agent->options.transport;
    const struct kube_settings *settings = agent->config->settings->kubernetes;
    self->agent = agent;
    if (!transport && !config_uses_kubernetes(agent->config))
        return true;
    agent->kube = transport ? kube_open_transport(&agent->env, transport)
                            : kube_open(&agent->env, settings, error);
    if (!agent->kube)
        return false;
    agent->cluster = cluster_new(agent->kube);
    self->listener = (struct cluster_listener){.sync_changed = on_sync_changed, .context = agent};
    cluster_listen(agent->cluster, &self->listener);
    agent->catalog =
        catalog_new(agent->kube, agent->cluster, config_values(agent->config, &catalog_section),
                    transport || !settings ? NULL : &settings->namespaces,
                    &(struct catalog_listener){on_workload, is_selected, on_sync_changed, agent});
    return true;
}

static void stop(void *context)
{
    struct kubernetes *self = context;
    struct agent *agent = self->agent;
    if (!agent->kube)
        return;
    node_pools_stop(&agent->node_pools);
    catalog_free(agent->catalog);
    cluster_unlisten(agent->cluster, &self->listener);
    cluster_free(agent->cluster);
    kube_close(agent->kube);
    agent->catalog = NULL;
    agent->cluster = NULL;
    agent->kube = NULL;
}

static const struct backend backend = {
    .needs_restart = needs_restart,
    .is_listed = is_listed,
    .next = next,
    .lacks = lacks,
    .reselect = reselect,
    .touch_jobs_on = touch_jobs_on,
    .follow = follow,
    .release = kube_release_groups,
    .survey = survey,
    .tell_owner = record_event,
    .apply = kube_step_apply,
    .check = kube_step_check,
    .cancel = kube_step_cancel,
    .has_landed = kube_step_has_landed,
    .start_command = kube_start_command,
};

const struct module kube_module = {
    .settings = &catalog_section,
    .backend = &backend,
    .size = sizeof(struct kubernetes),
    .start = start,
    .stop = stop,
};
