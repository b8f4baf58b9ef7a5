/*
 * Karpenter evicts a node's pods as soon as it hears a notice, which signals one worker alone. Its
 * annotation holds that off, and the preemption module then takes a drain for a removal, so that
 * the job migrates. The annotation is a duration, and runs out unless an agent renews it.
 */
#include "agent/placeholders/state.h"
#include "agent/preemption/preemption.h"

#include <inttypes.h>

/* It is renewed while a drain that begins could still be held off for all of its time. */
static const msec lasts = 2 * PROTECTED_DRAIN_TIME + MINUTE;
static const msec renewal_lead = PROTECTED_DRAIN_TIME + MINUTE;
static const msec recheck = 5 * SECOND;

static bool any_policy_protects(const struct config *config)
{
    const struct setting_list *policies = &config->settings->policies;
    for (size_t i = 0; i < policies->count; i++)
        if (((const struct policy *)policies->items[i])->protect_workers)
            return true;
    return false;
}

void protect_check(const struct config *config, struct faults *faults)
{
    const struct setting_list *policies = &config->settings->policies;
    for (size_t i = 0; i < policies->count; i++) {
        const struct policy *policy = policies->items[i];
        if (policy->protect_workers && !placeholder_settings_of(config))
            setting_fault(faults, policy, "protect_workers",
                          "Karpenter buys no replacement for a protected worker; add placeholders "
                          "= { namespace = \"gputide\"; }; at the top of the file");
        else if (policy->protect_workers && policy->on_preemption != ON_PREEMPTION_MIGRATE)
            setting_fault(faults, policy, "protect_workers",
                          "nothing would move a protected worker off its node; set on_preemption = "
                          "\"migrate\"");
    }
}

void protect_needs(const struct config *config, struct needs *needs)
{
    if (!any_policy_protects(config))
        return;
    needs_add_kube(needs, (struct kube_need){"", "pods", "patch", .writes = true,
                                             .why = "to protect workers from Karpenter's drain"});
    needs_add_kube(needs, (struct kube_need){"karpenter.sh", "nodeclaims", "list watch",
                                             .cluster_wide = true, .writes = true, .optional = true,
                                             .why = "to let Karpenter replace drifted nodes"});
}

static bool on_node_claim(void *context, const char *uid, const json_t *claim, struct error *error)
{
    (void)error;
    struct placeholders *self = context;
    const char *node = NULL;
    const json_t *condition;
    size_t i;
    json_array_foreach (json_at(claim, "status.conditions"), i, condition)
        if (text_equal(json_text_at(condition, "type"), "Drifted") &&
            text_equal(json_text_at(condition, "status"), "True"))
            node = json_text_at(claim, "status.nodeName");
    const char *before = json_string_value(json_object_get(self->drifted, uid));
    if (text_equal(node, before))
        return true;
    job_touch_all_on(self->agent, node ? node : before, false);
    if (node)
        json_set_text(self->drifted, uid, node);
    else
        json_object_del(self->drifted, uid);
    return true;
}

void protect_stop(struct placeholders *self)
{
    kube_watch_stop(self->node_claims);
    self->node_claims = NULL;
    json_object_clear(self->drifted);
}

void protect_arrange(struct placeholders *self)
{
    static const struct kube_resource claims = {"karpenter.sh", "v1", "nodeclaims", true};
    static const char *const paths[] = {"status.nodeName", "status.conditions.type",
                                        "status.conditions.status", NULL};
    if (!self->pods || !any_policy_protects(self->agent->config)) {
        protect_stop(self);
        status_note_protection_refusal(self, NULL);
    } else if (!self->node_claims) {
        self->node_claims = kube_watch_start(self->agent->kube,
                                             &(struct kube_watch_request){.resource = &claims,
                                                                          .keep = paths,
                                                                          .optional = true,
                                                                          .quiet = true,
                                                                          .changed = on_node_claim,
                                                                          .context = self});
    }
}

static bool has_drifted(const struct placeholders *self, const char *node)
{
    const char *uid;
    const json_t *name;
    json_object_foreach (self->drifted, uid, name)
        if (text_equal(json_string_value(name), node))
            return true;
    return false;
}

/* Only the next notice shows whether a refusal still stands, and that lifts the protection anew. */
static bool is_refused(const struct placeholders *self)
{
    return self->refused_at && agent_now(self->agent) < self->refused_at + PROTECTED_DRAIN_TIME;
}

const char *protect_obstacle(const struct placeholders *self, const struct job *job,
                             const struct situation *situation)
{
    enum reason barred = situation->barred;
    if (situation->paused)
        return "it is paused";
    if ((barred && barred != REASON_IN_FLIGHT && barred != REASON_OPERATOR_BUSY) ||
        job->decision.reason == REASON_REVERTED || job->decision.reason == REASON_BOUNDS_CONFLICT)
        return "gputide may not move it";
    for (int i = 0; i < situation->group_count; i++)
        if (manifest_obstacle(self->settings, job, i))
            return "it can have no placeholders";
    return is_refused(self) ? "placeholders are being refused" : NULL;
}

static void lift(struct placeholders *self, const struct kube_pod *pod)
{
    if (preemption_is_own_protection(pod) && !pod->deleting)
        annotator_set(&self->annotator, pod, DO_NOT_DISRUPT, NULL);
}

void protect_lift(struct placeholders *self, const struct job *job)
{
    VEC_FOREACH (group, &job->workers.groups)
        VEC_FOREACH (pod, &group->tracked->pods)
            lift(self, *pod);
}

/* Gives when to look again. Karpenter counts the duration from the pod's start. */
static msec protect(struct placeholders *self, const struct kube_pod *pod, bool is_draining)
{
    wall_time now = agent_wall(self->agent);
    const char *value = labels_get(pod->annotations, DO_NOT_DISRUPT);
    msec duration = 0;
    /* Its owner's annotation is left alone. One that holds off a drain already is left to end. */
    if (value && (!preemption_is_own_protection(pod) || is_draining))
        return 0;
    if (value && duration_parse(value, &duration) && now < pod->admitted + duration - renewal_lead)
        return agent_from_wall(self->agent, pod->admitted + duration - renewal_lead);
    /* In whole minutes, so that a write that is under way is not replaced at each look. */
    char text[40];
    text_format(text, sizeof text, "%" PRId64 "m" OWN_PROTECTION_SUFFIX,
                (time_latest(now - pod->admitted, 0) + lasts) / MINUTE + 1);
    annotator_set(&self->annotator, pod, DO_NOT_DISRUPT, text);
    return agent_now(self->agent) + recheck;
}

void protect_decided(struct placeholders *self, struct job *job,
                     const struct evaluation *evaluation)
{
    if (evaluation->situation.barred == REASON_CLUSTER_UNKNOWN)
        return;
    bool is_asked = job->policy->protect_workers && self->pods;
    bool protects = is_asked && !protect_obstacle(self, job, &evaluation->situation);
    if (is_asked && is_refused(self))
        job_wake_at(job, evaluation->now + MINUTE);
    VEC_FOREACH (replica, &job->workers.replicas) {
        const struct kube_pod *pod = replica->pod;
        const struct kube_node *node =
            protects ? cluster_node(job->agent->cluster, pod->node_name) : NULL;
        bool is_draining = node && preemption_node_doomed(job->agent, node);
        /*
         * Karpenter would never begin to replace a drifted node with a protected pod. Once it has,
         * it first waits for the new node, which leaves the time to protect the pod again.
         */
        if (node && pod->admitted && replica->worker.state <= WORKER_RUNNING &&
            (is_draining || !has_drifted(self, pod->node_name))) {
            job_wake_at(job, protect(self, pod, is_draining));
        } else {
            lift(self, pod);
        }
    }
    const struct error *error = &self->annotator.error;
    if (is_asked && error->class != ERROR_THROTTLED && (error->class || !*error->text))
        status_note_protection_refusal(self, *error->text ? error->text : NULL);
}
