/* What `status`, `explain`, `doctor` and alerts say about placeholders. */
#include "agent/core/alert.h"
#include "agent/core/findings.h"
#include "agent/core/log_entry.h"
#include "agent/placeholders/state.h"

#define TOPIC "placeholders"

/* `*standing` keeps the first cause. The alert outlasts a restart, and so is not repeated. */
static void note(struct placeholders *self, const char *key, char **standing, const char *cause,
                 const char *action)
{
    struct agent *agent = self->agent;
    if (!cause) {
        text_replace(standing, NULL);
        alert_resolve(agent, key, "it is no longer refused");
        return;
    }
    if (*standing)
        return;
    *standing = xstrdup(cause);
    AUTO_FREE char *message = xasprintf("%s; %s", cause, action);
    if (!alert_is_standing(agent, key))
        log_entry_add(agent, &(struct log_entry){.type = ENTRY_NOTICE,
                                                 .reason = REASON_PLACEHOLDER_REFUSED,
                                                 .subject = TOPIC,
                                                 .message = message,
                                                 .warning = true});
    alert_raise(agent, &(struct alert){.key = key,
                                       .reason = REASON_PLACEHOLDER_REFUSED,
                                       .severity = SEVERITY_WARNING,
                                       .subject = TOPIC,
                                       .cause = cause,
                                       .action = action,
                                       .next = "gputide doctor"});
}

void status_note_refusal(struct placeholders *self, const char *why)
{
    AUTO_FREE char *cause = why ? xasprintf("a placeholder in namespace %s was refused: %s",
                                            self->settings->namespace, why)
                                : NULL;
    self->refused_at = why ? agent_now(self->agent) : 0;
    note(self, "placeholders", &self->refusal, cause,
         "jobs move and grow without waiting for one, and their workers ask for nodes themselves");
}

void status_note_protection_refusal(struct placeholders *self, const char *why)
{
    AUTO_FREE char *cause = why ? xasprintf("a worker's protection cannot be set: %s", why) : NULL;
    note(self, "protection", &self->protection_refusal, cause,
         "Karpenter may evict that worker before its job has moved");
}

struct placeholder_figures placeholders_figures(const struct agent *agent)
{
    const struct placeholders *self = agent->modules[MODULE_PLACEHOLDERS];
    struct placeholder_figures figures = {0};
    if (!self)
        return figures;
    figures.refused = self->refused;
    if (self->pods)
        VEC_FOREACH (pod, &self->pods->pods)
            *((*pod)->node_name ? &figures.placed : &figures.waiting) += !(*pod)->deleting;
    return figures;
}

void status_describe(void *context, json_t *status)
{
    const struct placeholders *self = context;
    if (!self->settings)
        return;
    struct placeholder_figures figures = placeholders_figures(self->agent);
    json_t *described = json_child_object(status, "placeholders");
    json_set_text(described, "namespace", self->settings->namespace);
    json_set_int(described, "placed", figures.placed);
    json_set_int(described, "waiting", figures.waiting);
    json_set_int(described, "max", self->settings->max);
    json_set_text(described, "refusal", self->refusal);
    if (figures.placed || figures.waiting)
        module_remark(status, TOPIC, "%d placed and %d waiting for a node in namespace %s, of %d",
                      figures.placed, figures.waiting, self->settings->namespace,
                      self->settings->max);
    if (self->refusal)
        module_remark(status, TOPIC, "%s", self->refusal);
    if (self->protection_refusal)
        module_remark(status, TOPIC, "%s", self->protection_refusal);
}

static void describe_pod(const struct placeholders *self, const struct kube_pod *pod, bool in_full,
                         json_t *row)
{
    const struct kube_node *node = cluster_node(self->agent->cluster, pod->node_name);
    const char *declined = json_string_value(json_object_get(self->declined, pod->name));
    json_t *described = json_append_object(json_child_array(row, "placeholders"));
    json_set_text(described, "name", pod->name);
    json_set_text(described, "node", pod->node_name);
    if (node)
        json_set_bool(described, "spot", node->shape.pool.spot);
    if (!in_full)
        return;
    if (node)
        module_remark(row, "placeholder", "%s/%s is on the %snode %s", pod->namespace, pod->name,
                      node->shape.pool.spot ? "spot " : "", pod->node_name);
    else
        module_remark(row, "placeholder", "%s/%s waits for a node%s%s", pod->namespace, pod->name,
                      declined ? "; the autoscaler says: " : "", declined ? declined : "");
}

void status_describe_job(void *context, struct job *job, bool in_full, json_t *row)
{
    const struct placeholders *self = context;
    if (!self->pods)
        return;
    VEC_FOREACH (pod, &self->pods->pods)
        if (pods_job_of(self, *pod) == job && !pods_is_leaving(self, *pod))
            describe_pod(self, *pod, in_full, row);
    if (in_full && placeholders_of(job)->is_capped)
        module_remark(row, "placeholder", "it lacks some, as placeholders.max is %d",
                      self->settings->max);
}

static void diagnose_absence(const struct placeholders *self, struct doctor *doctor)
{
    const struct setting_list *policies = &self->agent->config->settings->policies;
    bool migrates = false, has_karpenter = false;
    for (size_t i = 0; i < policies->count; i++)
        migrates |=
            ((const struct policy *)policies->items[i])->on_preemption == ON_PREEMPTION_MIGRATE;
    for (const struct kube_node *node = NULL;
         (node = cluster_next_node(self->agent->cluster, node));)
        has_karpenter |= labels_get(node->shape.labels, "karpenter.sh/nodepool") != NULL;
    if (migrates)
        doctor_find(doctor, has_karpenter ? VERDICT_WARNING : VERDICT_OK, TOPIC,
                    "they are off, so no node is bought during a warning: without free room a job "
                    "waits for one or restarts twice; with a node autoscaler, add placeholders = { "
                    "namespace = \"gputide\"; };");
}

static void diagnose_job(const struct placeholders *self, const struct job *job,
                         const struct evaluation *evaluation, struct doctor *doctor)
{
    for (int i = 0; i < evaluation->situation.group_count; i++) {
        const char *obstacle = manifest_obstacle(self->settings, job, i);
        if (obstacle) {
            doctor_find(doctor, VERDICT_WARNING, TOPIC,
                        "it gets none, as %s; keep a spare node for it", obstacle);
            break;
        }
    }
    if (!job->policy->protect_workers)
        return;
    const char *obstacle = protect_obstacle(self, job, &evaluation->situation);
    if (obstacle)
        doctor_find(doctor, VERDICT_WARNING, "protection",
                    "Karpenter may evict its workers, as %s; see `gputide explain %s`", obstacle,
                    job->name);
    else
        doctor_find(
            doctor, VERDICT_OK, "protection",
            "Karpenter's drain waits for it to migrate, and its nodes are not consolidated");
}

void status_diagnose(void *context, struct job *job, const struct evaluation *evaluation,
                     struct doctor *doctor)
{
    const struct placeholders *self = context;
    if (!self->agent->cluster)
        return;
    if (job && self->settings)
        diagnose_job(self, job, evaluation, doctor);
    else if (!job && self->settings)
        doctor_find(
            doctor, VERDICT_OK, TOPIC,
            "up to %d in namespace %s have nodes bought ahead; they go within %s if gputide "
            "stops",
            self->settings->max, self->settings->namespace,
            duration_format(self->settings->expire_after).text);
    else if (!job)
        diagnose_absence(self, doctor);
}
