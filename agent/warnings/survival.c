/* `doctor`'s checks that a job would come through a planned restart with a whole checkpoint. */
#include "agent/core/agent.h"
#include "agent/core/findings.h"
#include "agent/preemption/preemption.h"
#include "policy/migration/migration.h"
#include "policy/restart.h"
#include "providers/kube/api.h"
#include "providers/kube/objects.h"

#define TOPIC "survival"

/* Workers seldom start closer together than the first. The second is torchrun's default. */
static const msec least_last_call = 5 * SECOND, long_last_call = 30 * SECOND;
static const msec longest_warning = 2 * MINUTE;

struct survival {
    struct agent *agent;
    struct kube_watch *handlers; /* the pods of AWS's node termination handler */
    json_t *draining;            /* has the uids of those that evict as its keys */
};

static bool is_cordon_only(const json_t *pod)
{
    const json_t *container, *variable;
    size_t i, j;
    json_array_foreach (json_at(pod, "spec.containers"), i, container)
        json_array_foreach (json_at(container, "env"), j, variable)
            if (text_equal(json_text_at(variable, "name"), "CORDON_ONLY"))
                return text_equal_nocase(json_text_at(variable, "value"), "true");
    return false;
}

static bool on_handler(void *context, const char *uid, const json_t *pod, struct error *error)
{
    (void)error;
    struct survival *self = context;
    if (pod && !is_cordon_only(pod))
        json_set_bool(self->draining, uid, true);
    else
        json_object_del(self->draining, uid);
    return true;
}

static void stop(void *context)
{
    struct survival *self = context;
    kube_watch_stop(self->handlers);
    self->handlers = NULL;
    json_decref(self->draining);
    self->draining = NULL;
}

static void reconfigure(void *context, const struct config *old)
{
    (void)old;
    static const struct kube_resource pods = {"", "v1", "pods", false};
    static const char *const paths[] = {"spec.containers.env", NULL};
    struct survival *self = context;
    if (!self->agent->kube || !config_migrates(self->agent->config)) {
        stop(self);
    } else if (!self->handlers) {
        self->draining = json_object();
        self->handlers = kube_watch_start(
            self->agent->kube,
            &(struct kube_watch_request){
                .resource = &pods,
                .label_selector = "app.kubernetes.io/name=aws-node-termination-handler",
                .keep = paths,
                .optional = true,
                .quiet = true,
                .changed = on_handler,
                .context = self,
            });
    }
}

static bool start(void *context, struct agent *agent, struct error *error)
{
    (void)error;
    ((struct survival *)context)->agent = agent;
    reconfigure(context, NULL);
    return true;
}

/* Each check returns whether it has found something. */
static bool check_time(struct doctor *doctor, const struct shutdown *shutdown, msec save)
{
    bool short_grace = shutdown->grace < save || !shutdown->grace;
    bool short_wait = shutdown->torchrun_wait && shutdown->torchrun_wait < save;
    long long seconds = (time_latest(save, SECOND) + SECOND - 1) / SECOND;
    if (short_grace)
        doctor_find(doctor, VERDICT_WARNING, TOPIC,
                    "its pods are killed %s after SIGTERM, before the save (save_time %s) is done; "
                    "raise terminationGracePeriodSeconds to %lld or more",
                    duration_format(shutdown->grace).text, duration_format(save).text, seconds);
    if (short_wait)
        doctor_find(doctor, VERDICT_WARNING, TOPIC,
                    "torchrun kills the workers %s after SIGTERM, whatever the grace period, and "
                    "save_time is %s; set TORCH_ELASTIC_SHUTDOWN_TIMEOUT=%lld (PyTorch 2.12 or "
                    "later), or lower save_time if a save is quicker",
                    duration_format(shutdown->torchrun_wait).text, duration_format(save).text,
                    seconds);
    return short_grace || short_wait;
}

static bool check_signal(struct doctor *doctor, const struct shutdown *shutdown)
{
    if (shutdown->path != SIGNAL_STOPS_AT_SHELL)
        return false;
    doctor_find(doctor, VERDICT_WARNING, TOPIC,
                "a shell is its first process and may swallow SIGTERM, so that nothing is saved; "
                "start the launcher with `exec`, and not in a pipe");
    return true;
}

static bool check_launcher(struct doctor *doctor, const struct shutdown *shutdown)
{
    if (shutdown->signals_in_turn)
        doctor_find(doctor, VERDICT_WARNING, TOPIC,
                    "the deepspeed launcher signals a node's ranks one at a time, so they cannot "
                    "save together; start the script with torchrun");
    return shutdown->signals_in_turn;
}

/* A start at the top of the launcher's range waits for no last call. */
static bool check_last_call(struct doctor *doctor, const struct shutdown *shutdown,
                            const struct situation *situation)
{
    bool below_top = false;
    for (int i = 0; i < situation->group_count; i++)
        below_top |= situation->groups[i].size < situation->groups[i].max;
    bool is_short = shutdown->last_call < least_last_call;
    bool is_long =
        below_top ? shutdown->last_call >= long_last_call : shutdown->last_call > long_last_call;
    if (!shutdown->has_last_call || (!is_short && !is_long))
        return false;
    doctor_find(doctor, VERDICT_WARNING, TOPIC,
                "torchrun's last_call_timeout is %s, so %s; set --rdzv-conf=last_call_timeout=10",
                duration_format(shutdown->last_call).text,
                is_short ? "a worker that starts a little late costs a second restart"
                         : "each start below its largest size waits that long");
    return true;
}

static bool check_save_time(struct doctor *doctor, const struct policy *policy, msec save)
{
    if (policy->has_save_time || save + MIGRATION_MARGIN < longest_warning)
        return false;
    doctor_find(doctor, VERDICT_WARNING, TOPIC,
                "its save is taken to last %s, so it stops as soon as a notice comes; set "
                "save_time if a save is quicker, and it trains on while a node is found",
                duration_format(save).text);
    return true;
}

static bool is_drained_by_karpenter(const struct replica *replica, wall_time now)
{
    return replica->node && replica->node->pool.spot &&
           labels_get(replica->node->labels, "karpenter.sh/nodepool") &&
           !preemption_resists_karpenter(replica->pod, now);
}

static bool check_drains(struct doctor *doctor, const struct survival *self, const struct job *job)
{
    bool on_spot = false, by_karpenter = false;
    VEC_FOREACH (replica, &job->workers.replicas) {
        on_spot |= replica->node && replica->node->pool.spot;
        by_karpenter |= is_drained_by_karpenter(replica, agent_wall(self->agent));
    }
    bool by_handler = on_spot && json_object_size(self->draining);
    if (by_karpenter)
        doctor_find(doctor, VERDICT_WARNING, TOPIC,
                    "Karpenter drains a node as soon as it hears a notice, which races with the "
                    "migration and signals one worker first; set its policy's protect_workers, "
                    "which holds that drain back");
    if (by_handler)
        doctor_find(doctor, VERDICT_WARNING, TOPIC,
                    "the AWS node termination handler drains a node at the notice, which races "
                    "with the migration and signals one worker first; run it with cordonOnly=true "
                    "and taintNode=true");
    return by_karpenter || by_handler;
}

static void diagnose(void *context, struct job *job, const struct evaluation *evaluation,
                     struct doctor *doctor)
{
    if (!job || !job->workload->shutdown.known)
        return;
    const struct shutdown *shutdown = &job->workload->shutdown;
    const struct situation *situation = &evaluation->situation;
    bool migrates = job->policy->on_preemption == ON_PREEMPTION_MIGRATE;
    if (!migrates && !restart_is_wanted(job->policy, situation))
        return;
    msec save = migration_save_time(job->policy, situation);
    /* A save that was cut short measures too little, and migration's own figure has a margin. */
    msec needed = job->policy->has_save_time ? job->policy->save_time
                  : situation->save_time     ? evaluation->profile.profile->save.longest
                                             : save;
    bool found = check_time(doctor, shutdown, needed);
    found |= check_signal(doctor, shutdown);
    found |= check_launcher(doctor, shutdown);
    found |= check_last_call(doctor, shutdown, situation);
    found |= migrates && check_save_time(doctor, job->policy, save);
    found |= migrates && !situation->restart.copes && check_drains(doctor, context, job);
    if (!found)
        doctor_find(doctor, VERDICT_OK, TOPIC, "its workers have %s to save after SIGTERM%s",
                    duration_format(time_earliest(shutdown->grace, shutdown->torchrun_wait)).text,
                    shutdown->path == SIGNAL_UNSEEN
                        ? ", if the image's entry point or script passes it on with `exec`"
                        : "");
}

const struct module survival_module = {
    .needs_pods = true,
    .size = sizeof(struct survival),
    .start = start,
    .reconfigure = reconfigure,
    .stop = stop,
    .diagnose = diagnose,
};
