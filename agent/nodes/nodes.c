/* The module, and what it keeps of the cluster. */
#include "agent/history/dry_run.h"
#include "agent/nodes/state.h"

static void on_review(void *context)
{
    struct nodes *self = context;
    VEC_FOREACH (job, &self->held)
        job_touch(*job);
}

static void drop_waiting(struct nodes *self, struct waiting_pod *listed)
{
    if (!--listed->shape->pods) {
        HASH_DEL(self->shapes, listed->shape);
        pod_shape_release(listed->shape->shape);
        free(listed->shape);
    }
    HASH_DEL(self->waiting, listed);
    free(listed);
}

/* True if no pod of its shape was waiting before. */
static bool list_waiting(struct nodes *self, const struct kube_pod *pod, bool waits)
{
    struct waiting_pod *listed;
    HASH_FIND_PTR(self->waiting, &pod, listed);
    if (listed && waits && listed->shape->shape == pod->shape)
        return false;
    if (listed)
        drop_waiting(self, listed);
    if (!waits)
        return false;
    listed = NEW(struct waiting_pod);
    listed->pod = pod;
    HASH_ADD_PTR(self->waiting, pod, listed);
    HASH_FIND_PTR(self->shapes, &pod->shape, listed->shape);
    if (!listed->shape) {
        struct waiting_shape *added = listed->shape = NEW(struct waiting_shape);
        added->shape = pod_shape_hold(pod->shape);
        HASH_ADD_PTR(self->shapes, shape, added);
    }
    return !listed->shape->pods++;
}

static void on_pod(void *context, const struct kube_pod *pod, bool gone)
{
    struct nodes *self = context;
    bool waits = !gone && pod->unschedulable && !pod->node_name && !pod->deleting;
    bool has_left = pod->node_name && (gone || pod->deleting || pod->phase >= POD_SUCCEEDED);
    if (list_waiting(self, pod, waits) && self->held.count)
        timer_start_by(&self->review, SECOND);
    if (has_left && self->held.count)
        job_touch_all_on(self->agent, pod->node_name, false);
}

static void list_job(job_list *list, struct job *job, bool *is_listed, bool belongs)
{
    if (belongs && !*is_listed)
        VEC_PUSH(list, job);
    for (size_t i = 0; !belongs && *is_listed && i < list->count; i++)
        if (list->items[i] == job)
            list->items[i] = list->items[--list->count];
    *is_listed = belongs;
}

static void observe(void *context, const struct job *job, struct evaluation *evaluation)
{
    seats_observe(context, job, evaluation);
}

static void decided(void *context, struct job *job, const struct evaluation *evaluation)
{
    struct nodes *self = context;
    struct job_nodes_state *state = job->module_state[MODULE_NODES];
    const struct decision *decision = &evaluation->decision;
    const struct modelled_job *modelled = dry_run_model(job);
    bool is_cramped = decision->wish > decision->size &&
                      (decision->reason == REASON_NO_ROOM || decision->reason == REASON_FAIR_SHARE);
    if (is_cramped && !state->is_cramped && self->held.count)
        timer_start_by(&self->review, SECOND);
    list_job(&self->cramped, job, &state->is_cramped, is_cramped);
    list_job(&self->held, job, &state->is_held,
             job->state.spare || (modelled && modelled->model.state.spare));
    seats_publish(self, job, evaluation);
    follow_decided(self, job, evaluation);
}

static void forget(void *context, struct job *job, bool deleted)
{
    struct nodes *self = context;
    struct job_nodes_state *state = job->module_state[MODULE_NODES];
    list_job(&self->cramped, job, &state->is_cramped, false);
    list_job(&self->held, job, &state->is_held, false);
    seats_withdraw(self, job);
    follow_forget(job, deleted);
}

static void needs(const struct config *config, struct needs *needs)
{
    marks_needs(config, needs);
    keeper_needs(config, needs);
}

static bool start(void *context, struct agent *agent, struct error *error)
{
    (void)error;
    struct nodes *self = context;
    self->agent = agent;
    self->intents = json_object();
    self->returning = json_object();
    follow_start(self);
    timer_init(&self->review, agent->env.loop, on_review, self);
    self->listener = (struct cluster_listener){.pod_changed = on_pod, .context = self};
    if (agent->cluster)
        cluster_listen(agent->cluster, &self->listener);
    return true;
}

static void stop(void *context)
{
    struct nodes *self = context;
    if (self->agent->cluster)
        cluster_unlisten(self->agent->cluster, &self->listener);
    timer_stop(&self->review);
    while (self->waiting)
        drop_waiting(self, self->waiting);
    json_decref(self->stored);
    json_decref(self->intents);
    json_decref(self->returning);
    VEC_CLEAR(&self->held);
    VEC_CLEAR(&self->cramped);
}

const struct module nodes_module = {
    .needs_pods = true,
    .needs = needs,
    .size = sizeof(struct nodes),
    .job_size = sizeof(struct job_nodes_state),
    .start = start,
    .phase_changed = follow_phase_changed,
    .stop = stop,
    .observe = observe,
    .decided = decided,
    .prepare = marks_prepare,
    .forget = forget,
    .describe_job = follow_describe_job,
};
