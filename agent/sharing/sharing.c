/* Shares the cluster's room and the budgets between the jobs. */
#include "agent/sharing/sharing.h"

#include "agent/core/change.h"
#include "agent/preemption/preemption.h"
#include "agent/sharing/budgets.h"
#include "agent/sharing/state.h"

void sharing_reconsider(struct agent *agent)
{
    round_require(agent->modules[MODULE_SHARING]);
}

static bool any_policy(const struct config *config, bool (*test)(const struct policy *))
{
    for (size_t i = 0; i < config->settings->policies.count; i++)
        if (test(config->settings->policies.items[i]))
            return true;
    return false;
}

static bool grows_to_fit(const struct policy *policy)
{
    return policy->growth == GROWTH_FIT;
}

/* A growth that is about to be written is then decided once more, on the room as it is. */
static void warn_writers(struct sharing *self)
{
    VEC_FOREACH (uid, &self->writing) {
        struct job *job = agent_job(self->agent, *uid);
        if (job && demand_of(job))
            demand_of(job)->is_writing = false;
        if (job && job->change)
            job_touch(job);
    }
    text_list_clear(&self->writing);
}

static void on_room_changed(void *context)
{
    warn_writers(context);
    round_suggest(context);
}

static void on_quota_changed(void *context)
{
    struct sharing *self = context;
    warn_writers(self);
    if (self->eager)
        round_require(self);
}

static void drop_view(struct sharing *self)
{
    round_abandon(self);
    for (struct job *job = NULL; (job = agent_next_job(self->agent, job));)
        demand_withdraw(self, job);
    room_view_free(self->view);
    self->view = NULL;
    text_list_clear(&self->writing);
    timer_stop(&self->timer);
    timer_stop(&self->look);
}

static void open_view(struct sharing *self, bool sees_nodes)
{
    drop_view(self);
    self->sees_nodes = sees_nodes && self->agent->cluster;
    if (!self->sees_nodes && !budgets_exist(self->agent))
        return;
    self->view = room_view_new(sees_nodes ? self->agent->cluster : NULL, on_room_changed, self);
    agent_touch_all(self->agent);
    round_require(self);
}

static void reconfigure(void *context, const struct config *old)
{
    (void)old;
    struct sharing *self = context;
    struct agent *agent = self->agent;
    open_view(self, any_policy(agent->config, policy_counts_room));
    if (!agent->kube || !any_policy(agent->config, grows_to_fit)) {
        quotas_free(self->quotas);
        self->quotas = NULL;
    } else if (!self->quotas) {
        self->quotas = quotas_new(agent->kube, on_quota_changed, self);
    }
}

static bool start(void *context, struct agent *agent, struct error *error)
{
    (void)error;
    struct sharing *self = context;
    self->agent = agent;
    timer_init(&self->timer, agent->env.loop, round_on_timer, self);
    timer_init(&self->look, agent->env.loop, round_on_look, self);
    self->look.wakes_on_step = true;
    reconfigure(self, NULL);
    return true;
}

static void stop(void *context)
{
    struct sharing *self = context;
    drop_view(self);
    quotas_free(self->quotas);
}

static void needs(const struct config *config, struct needs *needs)
{
    if (any_policy(config, grows_to_fit))
        quotas_needs(needs);
}

static void observe(void *context, const struct job *job, struct evaluation *evaluation)
{
    if (demand_takes_part(job))
        result_observe(context, job, evaluation);
    if (change_is_about_to_start(job))
        restart_room_observe(context, job, &evaluation->situation);
}

static void decided(void *context, struct job *job, const struct evaluation *evaluation)
{
    struct sharing *self = context;
    if (evaluation->gang.needs_room && !self->sees_nodes)
        open_view(self, true);
    if (!self->view || !demand_takes_part(job))
        return;
    bool is_news = demand_update(self, job, evaluation);
    struct job_demand *demand = demand_of(job);
    const struct decision *decision = &evaluation->decision;
    demand->is_served = true;
    if (is_news || (decision->reason == REASON_ALLOCATING && !demand->result.grant.deferred) ||
        (self->eager && self->preemption_version != preemption_version(self->agent)))
        round_require(self);
    else if (demand->demand.curve.reach)
        round_require_soon(self);
    if (!demand->basis && decision->target > decision->size && !demand->is_writing) {
        demand->is_writing = true;
        text_list_add(&self->writing, job->uid);
    }
}

static void forget(void *context, struct job *job, bool deleted)
{
    (void)deleted;
    demand_withdraw(context, job);
    round_require(context);
}

const struct module sharing_module = {
    .needs = needs,
    .size = sizeof(struct sharing),
    .job_size = sizeof(struct job_sharing),
    .start = start,
    .reconfigure = reconfigure,
    .stop = stop,
    .observe = observe,
    .decided = decided,
    .forget = forget,
    .describe_job = share_describe_job,
    .diagnose = share_diagnose,
};
