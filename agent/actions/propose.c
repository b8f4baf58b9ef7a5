/* Describes a job to policy/step_list.h, and picks what is to be done next. */
#include "agent/actions/executor.h"
#include "agent/actions/ray_drain.h"
#include "agent/core/other_writers.h"
#include "base/number.h"
#include "policy/restart.h"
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
        .placed = evaluation->place.note,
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

/* A restart that this host's journal lacks: another host's, or one that version 0.1 began. */
static bool propose_start(const struct job *job, const struct evaluation *evaluation,
                          struct intent *intent)
{
    const struct situation *situation = &evaluation->situation;
    if ((situation_size(situation) && !situation->restart.stopped) || !situation->group_count ||
        !job->remembered || agent_is_dry_run(job->agent) ||
        gate_is_standby(&job->agent->env.gate) || situation->barred == REASON_CLUSTER_UNKNOWN)
        return false;
    bool found = intent_from_note(job, intent);
    if (!found && evaluation->left_stopped && situation->plan.known && situation->plan.sizes[0]) {
        STEP_CONTEXT context = context_of(job, evaluation);
        steps_clear(&intent->steps);
        steps_for_start(&context, job->state.before, &intent->steps);
        intent->decision.reason = intent->decision.trigger = REASON_PLAN;
        intent->stopped = time_latest(other_writers_stamp(job->workload), 1);
        found = intent_holds_job(job, intent);
    }
    if (found && (job->state.size || restart_may_start(job->policy, situation))) {
        intent->decision.action = ACTION_RESIZE;
        intent->decision.by_restart = true;
        intent->decision.size = job->state.size;
        intent->decision.spot = job->state.spot;
        intent->decision.target = steps_find_start(&intent->steps, false)->to;
        return true;
    }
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

static bool propose_change(const struct job *job, const struct evaluation *evaluation,
                           struct intent *intent)
{
    if (!evaluation->decision.action)
        return propose_start(job, evaluation, intent) || propose_floor(job, evaluation, intent);
    STEP_CONTEXT context = context_of(job, evaluation);
    intent->decision = evaluation->decision;
    steps_for_decision(&context, &intent->decision, &intent->steps);
    return true;
}

bool intent_propose(const struct job *job, const struct evaluation *evaluation,
                    struct intent *intent)
{
    bool proposed = propose_change(job, evaluation, intent);
    return ray_drain_propose(job, evaluation, intent) || proposed;
}

void intent_describe(const struct job *job, const struct evaluation *evaluation,
                     struct intent *intent)
{
    const struct decision *decision = &evaluation->decision;
    if (intent->stopped)
        intent->why = xstrdup("it was stopped for a restart, which is now finished");
    if (!decision->action)
        return;
    intent->why = job_describe(job, evaluation);
    if (decision->trigger == REASON_RULE || decision->trigger == REASON_PLAN)
        intent->rule = xstrdup(policy_rule(job->policy, (size_t)decision->rule)->name);
    else if (decision->place.moves && decision->place.rule >= 0)
        intent->rule = xstrdup(policy_rule(job->policy, (size_t)decision->place.rule)->name);
}

/* A suspended job's size can still be edited, and the start would undo that. */
static bool take_owners_sizes(const struct job *job, const struct intent *intent, int *sizes)
{
    int before[MOST_GROUPS], total = 0;
    bool differs = false;
    if (!job->workload->parked || !intent->decision.size ||
        !intent_sizes(job, intent, true, before))
        return false;
    for (size_t i = 0; i < job->workers.groups.count; i++) {
        total += job->workers.groups.items[i].spec->parked_size;
        differs |= job->workers.groups.items[i].spec->parked_size != before[i];
    }
    for (size_t i = 0; differs && total && i < job->workers.groups.count; i++)
        sizes[i] = job->workers.groups.items[i].spec->parked_size;
    return differs && total;
}

bool intent_refit(struct job *job, const struct evaluation *evaluation, struct intent *intent)
{
    const struct situation *situation = &evaluation->situation;
    struct decision *decision = &intent->decision;
    struct step *start = &intent->steps.items[intent->present];
    int planned = decision->target = start->to;
    if (!restart_may_start(job->policy, situation))
        return false;
    if (!intent_sizes(job, intent, start->is_alternative, decision->sizes) || start->is_alternative)
        return true;
    bool by_owner = take_owners_sizes(job, intent, decision->sizes);
    const char *cause = by_owner ? "its owner has set that size"
                                 : restart_refit(job->policy, situation, decision->trigger,
                                                 start->counts_on_room, decision->sizes);
    start->to = 0;
    for (size_t i = 0; i < start->groups.count; i++)
        start->to += start->groups.items[i].size = decision->sizes[i];
    decision->target = start->to;
    if (by_owner)
        job->state.initial = start->to;
    if (start->to == planned)
        return true;
    if (!by_owner && start->to < planned && decision->trigger != REASON_MIGRATE)
        intent->wanted = int_max(intent->wanted, int_min(planned, decision->size));
    char *why = xasprintf("%s; it starts at %d and not %d, as %s", intent->why ? intent->why : "",
                          start->to, planned, cause);
    free(intent->why);
    intent->why = why;
    return true;
}
