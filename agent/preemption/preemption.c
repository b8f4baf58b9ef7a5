/* The preemption module: it keeps the incidents, and marks the workers that they concern. */
#include "agent/preemption/loss.h"
#include "providers/kube/cluster.h"

#define INCIDENTS "incidents"

static const struct section keys_section = {
    .name = "preemption",
    .size = sizeof(struct preemption_keys),
    .settings =
        (const struct setting[]){
            {SETTING(struct preemption_keys, preemption, GROUP), .fallback = "",
             .section = &preempt_section},
            {SETTING(struct preemption_keys, notices, LIST), .section = &notice_section,
             .most = 64},
            {0},
        },
};

const struct preemption_keys *preemption_keys_of(const struct config *config)
{
    return config_values(config, &keys_section);
}

bool preemption_node_doomed(const struct agent *agent, const struct kube_node *node)
{
    const struct preemption *self = agent->modules[MODULE_PREEMPTION];
    const struct incident *incident =
        self ? incidents_on(&self->incidents, node->shape.name) : NULL;
    return incident && incident->class >= NOTICE_DRAIN;
}

uint64_t preemption_version(const struct agent *agent)
{
    const struct preemption *self = agent->modules[MODULE_PREEMPTION];
    return self ? self->version : 0;
}

struct outlook preemption_outlook(const struct preemption *self, const struct replica *replica)
{
    struct outlook outlook =
        incident_outlook(incidents_on(&self->incidents, replica->pod->node_name), replica->pod->uid,
                         agent_now(self->agent));
    /* gputide holds this drain back, so nobody else is going to move the worker. */
    if (outlook.class == NOTICE_DRAIN && preemption_is_own_protection(replica->pod)) {
        outlook.class = NOTICE_REMOVAL;
        outlook.deadline = time_earliest(outlook.deadline, outlook.since + PROTECTED_DRAIN_TIME);
    }
    return outlook;
}

struct outlook preemption_job_outlook(const struct job *job)
{
    struct outlook first = {0};
    VEC_FOREACH (replica, &job->workers.replicas) {
        if (!replica->worker.doomed || replica->worker.state > WORKER_RUNNING)
            continue;
        struct outlook outlook =
            preemption_outlook(job->agent->modules[MODULE_PREEMPTION], replica);
        if (!first.class || time_earliest(first.deadline, outlook.deadline) != first.deadline)
            first = outlook;
    }
    return first;
}

void preemption_store(struct preemption *self, const struct incident *incident)
{
    AUTO_JSON *stored = incident->evidence.count
                            ? incident_to_json(incident, journal_clock(self->agent->journal))
                            : NULL;
    journal_put(self->agent->journal, INCIDENTS, incident->node, stored);
}

bool preemption_job_runs_on(const struct job *job, const char *node)
{
    if (!job->workers.cluster)
        return false;
    VEC_FOREACH (group, &job->workers.groups)
        VEC_FOREACH (pod, &group->tracked->pods)
            if (text_equal((*pod)->node_name, node))
                return true;
    return false;
}

static bool concerns_a_pod(const struct incident *incident)
{
    VEC_FOREACH (evidence, &incident->evidence)
        if (evidence->pod)
            return true;
    return false;
}

static void incident_changed(void *context, struct incident *incident, enum notice_class before)
{
    struct preemption *self = context;
    struct agent *agent = self->agent;
    bool is_loss = incident->class >= NOTICE_REMOVAL || concerns_a_pod(incident);
    if (incident->class != before) {
        self->version++;
        log_debug("node %s: %s", incident->node,
                  incident->class ? notice_class_names[incident->class] : "no notice stands");
    }
    preemption_store(self, incident);
    if (incident->pool_risk_until || self->risks.count)
        risks_refresh(self);

    job_touch_all_on(agent, incident->node, is_loss);
    if (self->incidents.next_review)
        timer_start_by(&self->review, self->incidents.next_review - agent_now(agent));
}

static const struct kube_node *find_node(void *context, const char *name)
{
    return cluster_node(context, name);
}

static void review(void *context)
{
    struct preemption *self = context;
    msec now = agent_now(self->agent);
    if (!cluster_is_current(self->agent->cluster))
        return;
    incidents_review(&self->incidents, find_node, self->agent->cluster, now);
    timer_start(&self->review, time_earliest(self->incidents.next_review, now + MINUTE) - now);
}

static void node_changed(void *context, const struct kube_node *node, bool gone)
{
    struct preemption *self = context;
    incidents_see_node(&self->incidents, node, gone, agent_now(self->agent));
}

static void pod_changed(void *context, const struct kube_pod *pod, bool gone)
{
    struct preemption *self = context;
    struct cluster *cluster = self->agent->cluster;
    if (gone || !pod->disruption || !pod->node_name || !self->listed)
        return;
    /* A failed pod keeps its condition for good: only the moment at which it fails is news. */
    bool finished = pod->phase == POD_FAILED || pod->phase == POD_SUCCEEDED;
    if (finished && (pod->deleting || !cluster_is_current(cluster)))
        return;
    incidents_see_pod(&self->incidents, pod, cluster_node(cluster, pod->node_name),
                      agent_now(self->agent));
}

static void survey(struct preemption *self)
{
    struct cluster *cluster = self->agent->cluster;
    for (const struct kube_node *node = NULL; (node = cluster_next_node(cluster, node));)
        node_changed(self, node, false);
    for (const struct kube_pod *pod = NULL; (pod = cluster_next_pod(cluster, pod));)
        if (pod->phase != POD_FAILED && pod->phase != POD_SUCCEEDED)
            pod_changed(self, pod, false);
}

static void sync_changed(void *context)
{
    struct preemption *self = context;
    reclaim_rate_take(self);
    if (!cluster_is_current(self->agent->cluster))
        return;
    if (!self->listed) {
        self->listed = true;
        survey(self);
        notice_sources_arrange(self);
    }
    review(self);
    risks_refresh(self);
}

static const struct kube_node *node_of_machine(const struct cluster *cluster, const char *machine)
{
    const struct kube_node *node = cluster_node(cluster, machine);
    if (node)
        return node;
    while ((node = cluster_next_node(cluster, node)))
        if (preempt_is_instance(node->provider_id, machine))
            break;
    return node;
}

enum notice_fate preemption_hear(struct preemption *self, const struct notice *notice,
                                 const char **name)
{
    struct cluster *cluster = self->agent->cluster;
    if (!self->listed)
        return NOTICE_UNSURE;
    const struct kube_node *node = node_of_machine(cluster, notice->machine);
    if (!node && !incidents_about(&self->incidents, notice->machine))
        return cluster_is_current(cluster) ? NOTICE_FOREIGN : NOTICE_UNSURE;
    if (name)
        *name = node ? node->shape.name : notice->machine;
    incidents_hear(&self->incidents, notice, node, agent_now(self->agent));
    return NOTICE_TAKEN;
}

static void restore(void *context, const char *node, const json_t *stored)
{
    struct preemption *self = context;
    incidents_restore(&self->incidents, node, stored, journal_clock(self->agent->journal));
}

static bool start(void *context, struct agent *agent, struct error *error)
{
    (void)error;
    struct preemption *self = context;
    self->agent = agent;
    self->keys = preemption_keys_of(agent->config);
    self->incidents = (struct incidents){.settings = self->keys->preemption,
                                         .clock = loop_live_clock(agent->env.loop),
                                         .changed = incident_changed,
                                         .reclaim_counted = reclaim_rate_reclaim_counted,
                                         .context = self};
    risks_start(self);
    losses_start(self);
    if (!agent->cluster)
        return true;
    self->annotator.kube = agent->kube;
    timer_init(&self->review, agent->env.loop, review, self);
    self->review.wakes_on_step = true;
    journal_load(agent->journal, INCIDENTS, restore, self);
    reclaim_rate_start(self);
    shared_notices_start(self);
    notice_sources_arrange(self);
    self->listener = (struct cluster_listener){.node_changed = node_changed,
                                               .pod_changed = pod_changed,
                                               .sync_changed = sync_changed,
                                               .context = self};
    cluster_listen(agent->cluster, &self->listener);
    return true;
}

static void reconfigure(void *context, const struct config *old)
{
    struct preemption *self = context;
    self->keys = preemption_keys_of(self->agent->config);
    self->incidents.settings = self->keys->preemption;
    if (!self->agent->cluster)
        return;
    notice_sources_arrange(self);
    if (self->listed && !setting_same(self->keys->preemption, preemption_keys_of(old)->preemption))
        survey(self);
}

static void phase_changed(void *context, enum agent_phase phase)
{
    if (phase == AGENT_RUNNING)
        losses_prune(context);
}

static void stop(void *context)
{
    struct preemption *self = context;
    if (self->listener.context) {
        cluster_unlisten(self->agent->cluster, &self->listener);
        notice_sources_stop(self);
        shared_notices_stop(self);
        reclaim_rate_stop(self);
    }
    annotator_clear(&self->annotator);
    losses_stop(self);
    risks_stop(self);
    VEC_CLEAR(&self->shut_out);
    timer_stop(&self->review);
    incidents_clear(&self->incidents);
}

static void mark(void *context, struct job *job)
{
    struct preemption *self = context;
    migration_mark(job);
    if (!self->incidents.by_node)
        return;
    VEC_FOREACH (replica, &job->workers.replicas) {
        enum notice_class class = preemption_outlook(self, replica).class;
        replica->worker.doomed = class >= NOTICE_REMOVAL;
        replica->worker.at_risk = class == NOTICE_RISK || class == NOTICE_DRAIN;
    }
}

static void update(void *context, struct job *job, const struct evaluation *evaluation)
{
    losses_update(context, job, evaluation);
}

static void observe(void *context, const struct job *job, struct evaluation *evaluation)
{
    migration_observe(context, job, evaluation);
    losses_observe(job, evaluation);
    risks_observe(context, job, evaluation);
    growth_observe(context, job, evaluation);
    reclaim_rate_observe(context, job, evaluation);
}

static void decided(void *context, struct job *job, const struct evaluation *evaluation)
{
    losses_decided(context, job, evaluation);
    drains_announce(context, job, evaluation);
    risks_decided(context, evaluation);
    growth_decided(job, evaluation);
    pod_notices_write(context, job, evaluation);
}

static void add_needs(const struct config *config, struct needs *needs)
{
    notice_sources_needs(config, needs);
    pod_notices_needs(config, needs);
}

const struct module preemption_module = {
    .needs_pods = true,
    .settings = &keys_section,
    .needs = add_needs,
    .size = sizeof(struct preemption),
    .job_size = sizeof(struct loss),
    .start = start,
    .phase_changed = phase_changed,
    .reconfigure = reconfigure,
    .stop = stop,
    .mark = mark,
    .update = update,
    .observe = observe,
    .decided = decided,
    .acted = losses_acted,
    .forget = losses_forget,
    .pool_flagged = risks_flag_pool,
    .mark_pool = risks_mark_pool,
    .describe = preemption_describe,
    .describe_job = preemption_describe_job,
    .diagnose = preemption_diagnose,
    .routes = preemption_routes,
};
