/* The module for a rule's `place`: its hooks. state.h has the design. */
#include "agent/preemption/preemption.h"
#include "agent/sharing/budgets.h"
#include "agent/steering/state.h"
#include "base/number.h"
#include "policy/annotations.h"
#include "policy/migration/place.h"
#include "policy/plan/plan.h"
#include "providers/kube/cluster.h"

/* Room also comes when a pod ends, of which a job that waits for it hears nothing. */
static const msec look_period = 30 * SECOND, node_settling = SECOND / 5;

static bool is_concerned(const struct job *job, const struct situation *situation)
{
    VEC_FOREACH (group, &job->workers.groups)
        if (!group->spec->shape)
            return false;
    return job->workers.groups.count && situation->barred != REASON_FINISHED &&
           !job->policy->plan->steer &&
           (policy_places(job->policy) ||
            labels_get(job->workload->annotations, ANNOTATION_PLACED));
}

static void forget_move(struct placed_job *placed)
{
    route_clear(&placed->route);
    json_decref(placed->steering);
    json_decref(placed->room_steering);
    json_decref(placed->next_note);
    placed->steering = placed->room_steering = placed->next_note = NULL;
}

static void forget(void *context, struct job *job, bool deleted)
{
    (void)deleted;
    struct placing *self = context;
    struct placed_job *placed = placed_job_of(job);
    if (!placed)
        return;
    for (int group = 0; group < MOST_GROUPS; group++)
        surveys_hold(self->surveys, &placed->surveys[group], NULL, STEERED_BY_NOTHING);
    forget_move(placed);
    place_note_clear(&placed->note);
    free(placed);
    *(struct placed_job **)job->module_state[MODULE_PLACING] = NULL;
}

static void follow_spot(const struct job *job, struct placed_job *placed)
{
    struct spot_pools pools = {0};
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->node)
            spot_pools_add(&pools, &replica->node->pool);
    placed->is_on_spot = pools.count;
    if (pools.count)
        placed->last_spot = pools;
}

static bool has_rule_for(const struct policy *policy, enum place_kind place)
{
    for (size_t i = 0; i < policy->rules.count; i++)
        if (rule_place(policy_rule(policy, i)) == place)
            return true;
    return false;
}

/* A rate of 0 on on-demand would end the very rule that took the job there. */
static bool has_left_spot(const struct job *job)
{
    const struct placed_job *placed = placed_job_of(job);
    enum place_kind at = placed->note.at;
    bool is_back = !at && !placed->is_on_spot && placed->last_spot.count &&
                   has_rule_for(job->policy, PLACE_SPOT);
    return placed->note.left.count && (at == PLACE_ON_DEMAND || at == PLACE_ELSEWHERE || is_back);
}

static void observe_rate(const struct job *job, struct facts *facts)
{
    const struct spot_pools *left = &placed_job_of(job)->note.left;
    if (has_left_spot(job))
        facts->of[FACT_PREEMPT_RATE] = preemption_rate_in(job->agent, left->items, left->count);
}

static int claimed_by_others(const struct job *job)
{
    int claimed = 0;
    for (const struct job *other = NULL; (other = agent_next_job(job->agent, other));)
        claimed += other != job && placed_job_of(other) ? placed_job_of(other)->claims : 0;
    return claimed;
}

static void prepare_move(struct placing *self, struct job *job, struct placed_job *placed)
{
    struct place_route *route = &placed->route;
    route_find(self, job, placed->to, route);
    if (route->obstacle)
        return;
    const struct selector *selector = job->workers.groups.items[0].spec->shape->node_selector;
    route->room = int_max(route->room - claimed_by_others(job), route->staying);
    placed->steering = steering_changes(selector, route->labels);
    placed->room_steering = steering_changes(selector, route->room_labels);
    placed->next_note = place_note_write(&placed->note, placed->to, route->labels);
}

static void update(void *context, struct job *job, const struct evaluation *evaluation)
{
    struct placing *self = context;
    struct placed_job **slot = job->module_state[MODULE_PLACING];
    if (!is_concerned(job, &evaluation->situation)) {
        forget(self, job, false);
        return;
    }
    struct placed_job *placed = *slot = *slot ? *slot : NEW(struct placed_job);
    for (size_t group = 0; group < MOST_GROUPS; group++)
        surveys_hold(self->surveys, &placed->surveys[group],
                     group < job->workers.groups.count ? job->workers.groups.items[group].shape
                                                       : NULL,
                     STEERED_BY_PLACE);
    surveys_catch_up(self->surveys);
    follow_spot(job, placed);
    place_note_read(job, &placed->last_spot, &placed->note);
    forget_move(placed);

    const struct spot_pools *left = &placed->note.left;
    for (int i = 0; i < left->count && has_left_spot(job); i++)
        preemption_note_absence(job->agent, &left->items[i],
                                int_max(situation_size(&evaluation->situation) / left->count, 1));

    struct situation situation = evaluation->situation;
    struct facts facts = evaluation->facts;
    situation.place.at = placed->note.at;
    observe_rate(job, &facts);
    placed->to = place_foresee(job->policy, &situation, &facts, &job->state, evaluation->now);
    if (placed->to != placed->note.at)
        prepare_move(self, job, placed);
}

static void observe(void *context, const struct job *job, struct evaluation *evaluation)
{
    (void)context;
    const struct placed_job *placed = placed_job_of(job);
    if (!placed)
        return;
    const struct place_route *route = &placed->route;
    observe_rate(job, &evaluation->facts);
    evaluation->situation.place = (struct place_terms){
        .at = placed->note.at,
        .to = placed->to,
        .obstacle = route->obstacle,
        .staying = route->staying,
        .room = route->room,
        .seeks_zone = *route->avoids.zone,
    };
    if (placed->to == placed->note.at)
        return;
    evaluation->expiry = time_earliest(evaluation->expiry, evaluation->now + look_period);
    evaluation->node_selector = placed->steering;
    evaluation->place.note = placed->next_note;
    evaluation->place.room_selector = placed->room_steering;
    evaluation->place.room_avoids = *route->avoids.zone ? &route->avoids : NULL;
    evaluation->place.closes_others = !json_equal(route->labels, route->room_labels);
    enum reason reason = route->obstacle ? route->obstacle : REASON_AWAITING_PLACE;
    if (*route->trouble && !evaluation->details[reason])
        evaluation->details[reason] = route->trouble;
}

static void decided(void *context, struct job *job, const struct evaluation *evaluation)
{
    (void)context;
    struct placed_job *placed = placed_job_of(job);
    placing_alert(job, evaluation);
    if (!placed || agent_is_dry_run(job->agent))
        return;
    const struct decision *decision = &evaluation->decision;
    const struct place_terms *terms = &evaluation->situation.place;
    bool moves = decision->action && decision->place.moves;
    if (moves)
        placed->claims = int_max(decision->target - terms->held - terms->staying, 0);
    else if (!job->change && !job->state.rollout.since)
        placed->claims = 0;
    bool is_coming = moves || job->change || decision->wants_room.why == REASON_PLACE;
    if (is_coming && placed->to && placed->route.cost > 0 && !placed->route.obstacle)
        budgets_promise(job, decision->target * placed->route.cost);
}

static void on_nodes_settled(void *context)
{
    struct placing *self = context;
    for (struct job *job = NULL; (job = agent_next_job(self->agent, job));)
        if (placed_job_of(job) && placed_job_of(job)->to != placed_job_of(job)->note.at)
            job_touch(job);
}

static void on_node_changed(void *context)
{
    timer_start_by(&((struct placing *)context)->nodes_settled, node_settling);
}

static bool start(void *context, struct agent *agent, struct error *error)
{
    (void)error;
    struct placing *self = context;
    self->agent = agent;
    self->surveys = surveys_new(agent, on_node_changed, self);
    timer_init(&self->nodes_settled, agent->env.loop, on_nodes_settled, self);
    supply_watch(self->agent);
    return true;
}

static void reconfigure(void *context, const struct config *old)
{
    (void)old;
    struct placing *self = context;
    surveys_doubt_all(self->surveys);
    supply_watch(self->agent);
}

static void stop(void *context)
{
    struct placing *self = context;
    timer_stop(&self->nodes_settled);
    surveys_free(self->surveys);
}

const struct module placing_module = {
    .needs_pods = true,
    .needs = supply_needs,
    .size = sizeof(struct placing),
    .job_size = sizeof(struct placed_job *),
    .start = start,
    .reconfigure = reconfigure,
    .stop = stop,
    .update = update,
    .observe = observe,
    .decided = decided,
    .forget = forget,
    .describe_job = placing_describe_job,
    .diagnose = placing_diagnose,
};
