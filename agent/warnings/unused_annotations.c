/* Tells of annotations that have no effect. */
#include "agent/warnings/unused_annotations.h"

#include "agent/core/agent.h"
#include "agent/core/findings.h"
#include "agent/core/log_entry.h"
#include "agent/planner/goal.h"
#include "agent/usage/settings.h"
#include "agent/usage/usage.h"
#include "policy/annotations_unused.h"
#include "providers/operators/catalog.h"

#include <string.h>

struct annotations {
    struct agent *agent;
};

struct annotated_job {
    struct text_list told;
    bool told_owner; /* a dry run and a standby record no Event */
};

static void find_in_goal(const struct job *job, struct text_list *sentences)
{
    const struct usage_settings *usage = config_values(job->agent->config, &usage_section);
    bool has_work = labels_get(job->workload->annotations, ANNOTATION_WORK);
    bool has_deadline = labels_get(job->workload->annotations, ANNOTATION_DEADLINE);
    const char *keys = has_work && has_deadline ? ANNOTATION_WORK ", like " ANNOTATION_DEADLINE ","
                       : has_work               ? ANNOTATION_WORK
                                                : ANNOTATION_DEADLINE;
    struct goal goal = {0};
    struct error error;
    /* By itself, a count is the total of job.done. */
    if (!has_deadline && (!has_work || (usage->progress && usage_stated_work(job))))
        return;
    if (!policy_plans(job->policy))
        annotations_add_unused(sentences, keys,
                               "has no effect, as policy %s has no rule with scale = \"plan\"; add "
                               "one, or label the job for a policy that has",
                               job->policy->name);
    else if (!goal_read(job, &goal, &error))
        annotations_add_unused(sentences, keys, "has no effect, as the job has no plan: %s",
                               error.text);
    else if (goal.by_counter && !usage->progress)
        annotations_add_unused(
            sentences, ANNOTATION_WORK,
            "is a count, but the configuration has no `progress` group to measure "
            "it by; write the time at size 1, such as \"48h\"");
}

static bool selects_by(const struct policy *policy, const char *label)
{
    return strstr(selector_text(policy->selector), label);
}

/* Operators may copy a job's annotations to its pods, so only those that the job lacks count. */
static void find_misplaced(const struct job *job, struct text_list *sentences)
{
    const struct workload *workload = job->workload;
    const char *key, *value;
    for (size_t cursor = 0; labels_next(workload->labels, &cursor, &key, &value);)
        if (annotation_is_owners(key) && !labels_get(workload->annotations, key) &&
            !selects_by(job->policy, key))
            annotations_add_unused(
                sentences, key, "is set as a label, where it has no effect; use kubectl annotate");
    VEC_FOREACH (replica, &job->workers.replicas)
        for (size_t cursor = 0; labels_next(replica->pod->annotations, &cursor, &key, &value);)
            if (annotation_is_owners(key) && !labels_get(workload->annotations, key))
                annotations_add_unused(
                    sentences, key,
                    "is on a pod or the pod template, where it has no effect; put "
                    "it on the %s itself",
                    workload->api_kind);
}

static void find_unused(const struct job *job, const struct evaluation *evaluation,
                        struct text_list *sentences)
{
    enum reason barred = evaluation->situation.barred;
    if (barred == REASON_FINISHED)
        return;
    bool is_never_resized = barred == REASON_NOT_ELASTIC || barred == REASON_UNDECLARED ||
                            barred == REASON_OTHER_WRITER;
    annotations_find_unused(
        &(struct annotations_review){
            .annotations = job->workload->annotations,
            .policy = job->policy,
            .situation = &evaluation->situation,
            .never_resized = is_never_resized ? evaluation->barred_why : NULL,
            .now = evaluation->now,
            .clock = agent_clock(job->agent),
            .pause_seen = job->pause_seen,
        },
        sentences);
    if (!is_never_resized)
        find_in_goal(job, sentences);
    if (!is_never_resized && job->workload->declared && !job->workload->parked &&
        !job->workload->restartable &&
        annotation_is_set(labels_get(job->workload->annotations, ANNOTATION_PREFIX "restartable")))
        annotations_add_unused(sentences, ANNOTATION_PREFIX "restartable",
                               "adds nothing to a job that can be resized; remove it");
    find_misplaced(job, sentences);
}

static void decided(void *self, struct job *job, const struct evaluation *evaluation)
{
    (void)self;
    struct annotated_job *state = job->module_state[MODULE_ANNOTATIONS];
    if (evaluation->situation.barred == REASON_CLUSTER_UNKNOWN)
        return;
    struct text_list sentences = {0};
    bool tells_owner = gate_allows(&job->agent->env.gate, NULL);
    find_unused(job, evaluation, &sentences);
    VEC_FOREACH (sentence, &sentences)
        if (!text_list_has(&state->told, *sentence) || (tells_owner && !state->told_owner))
            log_entry_add(job->agent, &(struct log_entry){.type = ENTRY_NOTICE,
                                                          .reason = REASON_ANNOTATION_UNUSED,
                                                          .job = job,
                                                          .message = *sentence,
                                                          .warning = true,
                                                          .tell_owner = true});
    text_list_clear(&state->told);
    *state = (struct annotated_job){sentences, tells_owner};
}

static void forget(void *self, struct job *job, bool deleted)
{
    (void)self, (void)deleted;
    text_list_clear(&((struct annotated_job *)job->module_state[MODULE_ANNOTATIONS])->told);
}

static void describe_job(void *self, struct job *job, bool in_full, json_t *row)
{
    (void)self, (void)in_full;
    const struct annotated_job *state = job->module_state[MODULE_ANNOTATIONS];
    VEC_FOREACH (sentence, &state->told)
        json_array_append_new(json_child_array(row, "warnings"), json_text(*sentence));
}

static bool is_steered(const struct workload *workload)
{
    CLEANUP(text_list_clear) struct text_list strays = {0};
    const char *key, *value;
    for (size_t cursor = 0; labels_next(workload->annotations, &cursor, &key, &value);)
        if (annotation_is_owners(key) &&
            (annotation_is_set(value) || !text_equal(key, ANNOTATION_PREFIX "elastic")))
            return true;
    annotations_find_strays(workload->annotations, &strays);
    return strays.count;
}

/* These get no Event: they are not ours to touch, and another installation may manage them. */
static void diagnose_unselected(const struct agent *agent, struct doctor *doctor)
{
    const struct workload *first = NULL, *each = NULL;
    int count = 0;
    while (agent->catalog && (each = catalog_next(agent->catalog, each)))
        if (!agent_job(agent, each->uid) && each->state != WORKLOAD_FINISHED &&
            each->state != WORKLOAD_OTHER_WRITER && is_steered(each) && !count++)
            first = each;
    if (count)
        doctor_find(doctor, VERDICT_WARNING, "annotations",
                    "they have no effect on %d job%s that no policy selects, such as %s/%s/%s; add "
                    "the labels that a policy's selector matches",
                    count, text_plural(count), first->kind_name, first->namespace, first->name);
}

static void diagnose(void *context, struct job *job, const struct evaluation *evaluation,
                     struct doctor *doctor)
{
    const struct annotations *self = context;
    CLEANUP(text_list_clear) struct text_list sentences = {0};
    if (job)
        find_unused(job, evaluation, &sentences);
    else if (agent_is_ready(self->agent))
        diagnose_unselected(self->agent, doctor);
    VEC_FOREACH (sentence, &sentences)
        doctor_find(doctor, VERDICT_WARNING, "annotations", "%s", *sentence);
}

void annotations_diagnose_barred(struct doctor *doctor, struct job *job,
                                 const struct evaluation *evaluation)
{
    diagnose(job->agent->modules[MODULE_ANNOTATIONS], job, evaluation, doctor);
}

static bool start(void *self, struct agent *agent, struct error *error)
{
    (void)error;
    ((struct annotations *)self)->agent = agent;
    return true;
}

const struct module annotations_module = {
    .needs_pods = true,
    .size = sizeof(struct annotations),
    .job_size = sizeof(struct annotated_job),
    .start = start,
    .decided = decided,
    .forget = forget,
    .describe_job = describe_job,
    .diagnose = diagnose,
};
