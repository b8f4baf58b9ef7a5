/* The module: its settings, and what it tells the policy and people about a job's nodes. */
#include "agent/reservations/reservations.h"

#include "agent/core/findings.h"
#include "policy/restart.h"
#include "providers/needs.h"
#include "signals/room.h"

struct top_settings {
    struct origin origin;
    struct reservation_settings *reservations;
};

static const struct section reservations_section = {
    .name = "reservations",
    .size = sizeof(struct reservation_settings),
    .settings =
        (const struct setting[]){
            {SETTING(struct reservation_settings, enabled, BOOL), .fallback = "true"},
            {SETTING(struct reservation_settings, image, TEXT),
             .fallback = "registry.k8s.io/pause:3.10"},
            {0},
        },
};

static const struct section top_section = {
    .size = sizeof(struct top_settings),
    .settings =
        (const struct setting[]){
            {SETTING(struct top_settings, reservations, GROUP), .section = &reservations_section,
             .fallback = ""},
            {0},
        },
};

const struct reservation_settings *reservation_settings_of(const struct config *config)
{
    return ((const struct top_settings *)config_values(config, &top_section))->reservations;
}

bool reservations_are_allowed(const struct config *config, const struct policy *policy)
{
    return reservation_settings_of(config)->enabled && policy_restarts(policy);
}

static void needs(const struct config *config, struct needs *needs)
{
    const struct setting_list *policies = &config->settings->policies;
    for (size_t i = 0; i < policies->count; i++) {
        if (!reservations_are_allowed(config, policies->items[i]))
            continue;
        needs_add_kube(
            needs, (struct kube_need){.group = "",
                                      .resource = "pods",
                                      .verbs = "create delete",
                                      .writes = true,
                                      .why = "to keep waiting pods from taking a restarting job's "
                                             "nodes, and its workers off doomed ones"});
        return;
    }
}

/* Why the job's nodes cannot be reserved; NULL if they can. */
static const char *find_obstacle(const struct job *job, msec now)
{
    const struct job_reservations *state = job->module_state[MODULE_RESERVATIONS];
    if (!reservation_settings_of(job->agent->config)->enabled)
        return "`reservations` is turned off";
    if (!policy_restarts(job->policy))
        return "its policy has neither `on_preemption = \"migrate\"` nor `resize_by`";
    if (now < state->refused_until)
        return "the API server has refused a reservation";
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->node && !labels_get(replica->node->labels, HOSTNAME_LABEL))
            return "a node of it lacks the label " HOSTNAME_LABEL;
    VEC_FOREACH (group, &job->workers.groups)
        if (!selector_next_equality(group->spec->pods, &(size_t){0}, &(const char *){NULL},
                                    &(const char *){NULL}))
            return "its pod selector has no `matchLabels`";
    return NULL;
}

/* Volcano and YuniKorn run the default scheduler's filters, and the others are builds of it. */
static bool honours_reservations(const struct kube_pod *pod)
{
    static const char *const schedulers[] = {
        "default-scheduler", "gke.io/optimize-utilization-scheduler",
        "koord-scheduler",   "scheduler-plugins-scheduler",
        "volcano",           "yunikorn",
    };
    for (size_t i = 0; i < COUNT_OF(schedulers); i++)
        if (text_equal(pod->scheduler, schedulers[i]))
            return true;
    return !pod->scheduler;
}

/* A pod of lower priority would be preempted again. */
static bool could_take_a_node(const struct job *job, const struct kube_pod *pod)
{
    if (pod->gated || text_equal(labels_get(pod->labels, PLACEHOLDER_FOR_LABEL), job->uid))
        return false;
    VEC_FOREACH (group, &job->workers.groups)
        if (text_equal(pod->namespace, job->workload->namespace) &&
            selector_matches(group->spec->pods, pod->labels))
            return false;
    VEC_FOREACH (replica, &job->workers.replicas) {
        const struct kube_node *node = cluster_node(job->workers.cluster, replica->node_name);
        if (node && !replica->worker.doomed && pod->priority >= replica->pod->priority &&
            !placement_obstacle(pod->shape, &node->shape) && room_shortage(pod->shape, node))
            return true;
    }
    return false;
}

static void observe(void *context, const struct job *job, struct evaluation *evaluation)
{
    const struct reservations *self = context;
    const struct job_reservations *state = job->module_state[MODULE_RESERVATIONS];
    struct situation *situation = &evaluation->situation;
    spot_room_observe(job, evaluation);
    if (!policy_restarts(job->policy) && !restart_is_wanted(job->policy, situation))
        return;
    const char *obstacle = find_obstacle(job, evaluation->now);
    situation->can_close_nodes = !obstacle;
    if (!situation->barred && restart_is_wanted(job->policy, situation))
        reservations_count_places(job, evaluation);
    if (evaluation->now < state->refused_until)
        evaluation->expiry = time_earliest(evaluation->expiry, state->refused_until);
    if (!obstacle && !self->unknown_schedulers)
        return;
    for (const struct listed_pod *each = self->waiting; each; each = each->hh.next) {
        const struct kube_pod *pod = each->pod;
        if ((!obstacle && honours_reservations(pod)) || !could_take_a_node(job, pod))
            continue;
        situation->may_lose_nodes = true;
        text_format(evaluation->may_lose_nodes_why, sizeof evaluation->may_lose_nodes_why,
                    "the waiting pod %s/%s could take its nodes, as %s", pod->namespace, pod->name,
                    obstacle ? obstacle : "that pod's scheduler may ignore reservations");
        /* The job hears nothing when that pod stops waiting. */
        evaluation->expiry = time_earliest(evaluation->expiry, evaluation->now + 10 * SECOND);
        return;
    }
}

static void describe_job(void *context, struct job *job, bool in_full, json_t *row)
{
    const struct reservations *self = context;
    const struct job_reservations *state = job->module_state[MODULE_RESERVATIONS];
    int kept = 0, closed = 0;
    for (const struct listed_pod *each = in_full ? self->pods : NULL; each; each = each->hh.next) {
        enum reservation_type type;
        if (text_equal(reservation_read(each->pod, &type), job->uid))
            ++*(type == RESERVATION_KEEP ? &kept : &closed);
    }
    if (kept || closed)
        module_remark(row, "nodes", "%d kept for it, and %d closed to it", kept, closed);
    if (in_full && agent_now(job->agent) < state->refused_until)
        module_remark(row, "nodes", "they could not be reserved: %s", state->refusal);
}

static void diagnose(void *context, struct job *job, const struct evaluation *evaluation,
                     struct doctor *doctor)
{
    (void)context;
    const char *obstacle =
        job && policy_restarts(job->policy) ? find_obstacle(job, evaluation->now) : NULL;
    if (obstacle)
        doctor_find(doctor, VERDICT_WARNING, "restart",
                    "its nodes cannot be reserved, as %s. While other pods wait for them, gputide "
                    "avoids stopping all workers; and a new worker may land on a doomed node that "
                    "has no taint. Change that to have them reserved",
                    obstacle);
}

/* True if it was added or removed. */
static bool list_pod(struct listed_pod **table, const struct kube_pod *pod, bool belongs)
{
    struct listed_pod *listed;
    HASH_FIND_PTR(*table, &pod, listed);
    if (belongs == (listed != NULL))
        return false;
    if (belongs) {
        listed = NEW(struct listed_pod);
        listed->pod = pod;
        HASH_ADD_PTR(*table, pod, listed);
    } else {
        HASH_DEL(*table, listed);
        free(listed);
    }
    return true;
}

static void on_pod(void *context, const struct kube_pod *pod, bool gone)
{
    struct reservations *self = context;
    bool waits = !gone && !pod->node_name && !pod->deleting && pod->phase == POD_PENDING;
    if (list_pod(&self->waiting, pod, waits) && !honours_reservations(pod))
        self->unknown_schedulers += waits ? 1 : -1;
    list_pod(&self->pods, pod, !gone && reservation_read(pod, &(enum reservation_type){0}));
    if (self->pods)
        timer_start_by(&self->sweep, 100);
}

static bool start(void *context, struct agent *agent, struct error *error)
{
    (void)error;
    struct reservations *self = context;
    self->agent = agent;
    timer_init(&self->sweep, agent->env.loop, reservations_sweep, self);
    self->listener = (struct cluster_listener){.pod_changed = on_pod, .context = self};
    if (agent->cluster)
        cluster_listen(agent->cluster, &self->listener);
    return true;
}

static void stop(void *context)
{
    struct reservations *self = context;
    if (self->agent->cluster)
        cluster_unlisten(self->agent->cluster, &self->listener);
    timer_stop(&self->sweep);
    HASH_FREE_ALL(self->pods);
    HASH_FREE_ALL(self->waiting);
}

static void forget(void *context, struct job *job, bool deleted)
{
    (void)context, (void)deleted;
    struct job_reservations *state = job->module_state[MODULE_RESERVATIONS];
    reservations_cancel(job);
    for (int i = 0; i < MOST_GROUPS; i++)
        pod_shape_release(state->shapes[i]);
    free(state->refusal);
}

const struct module reservations_module = {
    .settings = &top_section,
    .needs_pods = true,
    .needs = needs,
    .size = sizeof(struct reservations),
    .job_size = sizeof(struct job_reservations),
    .start = start,
    .stop = stop,
    .observe = observe,
    .decided = reservations_close_late,
    .prepare = reservations_prepare,
    .forget = forget,
    .describe_job = describe_job,
    .diagnose = diagnose,
};
