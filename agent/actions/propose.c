/* Describes a job to policy/step_list.h, and picks what is to be done next. */
#include "agent/actions/executor.h"
#include "agent/core/other_writers.h"
#include "policy/step_list.h"
#include "providers/kube/objects.h"

#define STEP_CONTEXT CLEANUP(context_clear) struct step_context

static void context_clear(struct step_context *context)
{
    VEC_CLEAR(&context->workers);
}

static struct step_context context_of(const struct job *job, const struct evaluation *evaluation)
{
    struct step_context context = {
        .policy = job->policy,
        .situation = &evaluation->situation,
        .eviction_harm = job->workload->eviction_harm,
        .node_selector = evaluation->node_selector,
        .can_steer = job->workload->can_steer,
        .may_suspend = evaluation->may_suspend,
    };
    for (size_t i = 0; i < job->workers.groups.count; i++) {
        context.group_names[i] = job->workers.groups.items[i].spec->name;
        context.floors[i] = job->workers.groups.items[i].spec->floor;
    }
    VEC_FOREACH (replica, &job->workers.replicas) {
        const struct kube_pod *pod = replica->pod;
        if (pod)
            VEC_PUSH(&context.workers,
                     (struct listed_worker){
                         .name = pod->name,
                         .uid = pod->uid,
                         .group = replica->group,
                         .worker = replica->worker,
                         .deleting = pod->deleting,
                         .evicted = text_list_has(&job->evicted, pod->uid),
                         .could_return = replica->worker.doomed && replica->node &&
                                         !placement_obstacle(pod->shape, replica->node),
                     });
    }
    return context;
}

void change_observe_evictions(const struct job *job, struct evaluation *evaluation)
{
    if (!policy_replaces(job->policy) || !situation_count(&evaluation->situation).doomed)
        return;
    STEP_CONTEXT context = context_of(job, evaluation);
    evaluation->situation.can_replace =
        steps_can_evict(&context, &evaluation->details[REASON_RECLAIM_NO_SHRINK]);
}

/* A move that no journal of this host has: another host's, or one that version 0.1 began. */
static bool propose_start(const struct job *job, const struct evaluation *evaluation,
                          struct intent *intent)
{
    const struct situation *situation = &evaluation->situation;
    if (situation_size(situation) || !situation->group_count || !job->remembered ||
        agent_is_dry_run(job->agent) || gate_is_standby(&job->agent->env.gate) ||
        situation->barred == REASON_CLUSTER_UNKNOWN)
        return false;
    STEP_CONTEXT context = context_of(job, evaluation);
    bool found = intent_from_note(job, intent) && steps_accept_start(&context, &intent->steps);
    if (!found && evaluation->left_stopped && situation->plan.known && situation->plan.sizes[0]) {
        steps_clear(&intent->steps);
        steps_for_start(&context, job->state.before, &intent->steps);
        intent->decision = (struct decision){
            .action = ACTION_RESIZE, .reason = REASON_PLAN, .trigger = REASON_PLAN};
        intent->stopped = time_latest(other_writers_stamp(job->workload), 1);
        found = intent_holds_job(job, intent);
    }
    struct bounds bounds;
    bounds_of(job->policy, situation, &bounds);
    if (found && steps_fit_starts(&intent->steps, &bounds))
        return true;
    steps_clear(&intent->steps);
    intent->stopped = 0;
    return false;
}

static bool propose_floor(const struct job *job, const struct evaluation *evaluation,
                          struct intent *intent)
{
    if (!job->workers.groups.count || !job->workers.groups.items[0].spec->steers_bounds)
        return false;
    STEP_CONTEXT context = context_of(job, evaluation);
    steps_for_floor(&context, &evaluation->decision, &intent->steps);
    bool held = evaluation->situation.hold_min || job->floor.reason == REASON_HOLD;
    enum reason trigger = held ? REASON_HOLD : REASON_OUT_OF_BOUNDS;
    intent->decision = (struct decision){
        .action = ACTION_FLOOR,
        .reason = trigger,
        .trigger = trigger,
        .size = intent->steps.items[0].from,
        .target = intent->steps.items[0].to,
    };
    return intent->steps.count;
}

bool intent_propose(const struct job *job, const struct evaluation *evaluation,
                    struct intent *intent)
{
    if (!evaluation->decision.action)
        return propose_start(job, evaluation, intent) || propose_floor(job, evaluation, intent);
    STEP_CONTEXT context = context_of(job, evaluation);
    intent->decision = evaluation->decision;
    steps_for_decision(&context, &intent->decision, &intent->steps);
    return true;
}
