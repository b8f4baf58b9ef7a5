#include "policy/step_list.h"

#include "base/number.h"
#include "policy/nodes/whole_nodes.h"
#include "policy/restart.h"

#include <string.h>

enum {
    DISPENSABLE_RANKS = 5
};

static struct step *add_step(struct steps *steps, enum step_type type)
{
    struct step *step = &steps->items[steps->count++];
    *step = (struct step){.type = type};
    return step;
}

static void set_sizes(const struct step_context *context, const int *sizes, struct step *step)
{
    for (int i = 0; i < context->situation->group_count; i++) {
        VEC_PUSH(&step->groups, (struct step_group){xstrdup(context->group_names[i]), sizes[i]});
        step->to += sizes[i];
    }
}

static void name_worker(struct step *step, const struct listed_worker *listed)
{
    VEC_PUSH(&step->workers, (struct step_worker){xstrdup(listed->name), xstrdup(listed->uid)});
}

static void steer(const struct step_context *context, struct step *step)
{
    if (json_object_size(context->node_selector))
        step->node_selector = json_deep_copy(context->node_selector);
}

/* The rendezvous host goes only with everyone else. */
int steps_removal_rank(const struct worker *worker)
{
    return worker->is_host                    ? DISPENSABLE_RANKS
           : worker->state == WORKER_FAILED   ? 0
           : worker->doomed                   ? 1
           : worker->state == WORKER_STARTING ? 2
           : worker->at_risk                  ? 3
                                              : 4;
}

static bool is_candidate(const struct listed_worker *listed, int group)
{
    return listed->group == group && !listed->deleting && listed->worker.state != WORKER_SUCCEEDED;
}

/* A withdrawal from on-demand nodes takes those workers, and the ones that have no node yet. */
static int rank_for(const struct decision *decision, const struct worker *worker)
{
    bool is_withdrawn = decision->trigger == REASON_ON_DEMAND && !worker->is_host &&
                        (worker->on_demand || !worker->placed);
    return is_withdrawn ? 0 : steps_removal_rank(worker);
}

static void choose_victims(const struct step_context *context, const struct decision *decision,
                           int group, struct step *step)
{
    int size = decision->sizes[group], excess = -size;
    if (whole_nodes_pick_victims(context->situation, decision)) {
        VEC_FOREACH (listed, &context->workers)
            if (is_candidate(listed, group) &&
                (listed->worker.state == WORKER_FAILED || listed->worker.rank >= size))
                name_worker(step, listed);
        return;
    }
    VEC_FOREACH (listed, &context->workers)
        excess += is_candidate(listed, group);
    for (int rank = 0; rank < DISPENSABLE_RANKS + !size; rank++) {
        for (size_t i = context->workers.count; excess > 0 && i-- > 0;) {
            const struct listed_worker *listed = &context->workers.items[i];
            if (is_candidate(listed, group) && rank_for(decision, &listed->worker) == rank) {
                name_worker(step, listed);
                excess--;
            }
        }
    }
}

/* NULL if evicting this doomed worker now would help. `taken` places are promised already. */
static const char *find_obstacle(const struct step_context *context,
                                 const struct listed_worker *listed, int taken)
{
    const struct group_situation *group = &context->situation->groups[listed->group];
    if (context->situation->sheds_lost)
        return "its operator does not replace a deleted worker";
    if (context->eviction_harm)
        return context->eviction_harm;
    bool migrates = context->policy->on_preemption == ON_PREEMPTION_MIGRATE;
    if (listed->could_return && !(migrates && context->situation->can_close_nodes))
        return "the doomed node is not cordoned or tainted, so the new pod could land there again";
    /* It picks its moment by the room itself. */
    if (migrates)
        return NULL;
    if (!group->room_known)
        return "the room on other nodes is still being counted; it is evicted if there is some";
    if (group->room <= taken)
        return "no other node has room for it";
    return NULL;
}

/* Names the workers that can go in `step`, unless that is NULL. */
static bool choose_evictions(const struct step_context *context, struct step *step,
                             const char **last_obstacle)
{
    bool any = false;
    int taken[MOST_GROUPS] = {0};
    /* The replacement of a worker that is on its way out has not claimed its room yet. */
    VEC_FOREACH (listed, &context->workers)
        taken[listed->group] += listed->evicted;
    VEC_FOREACH (listed, &context->workers) {
        if (!listed->worker.doomed || listed->worker.state > WORKER_RUNNING ||
            listed->worker.is_host || listed->evicted)
            continue;
        const char *obstacle = find_obstacle(context, listed, taken[listed->group]);
        if (obstacle) {
            *last_obstacle = obstacle;
            continue;
        }
        taken[listed->group]++;
        any = true;
        if (step)
            name_worker(step, listed);
    }
    return any;
}

bool steps_can_evict(const struct step_context *context, const char **obstacle)
{
    *obstacle = NULL;
    return choose_evictions(context, NULL, obstacle);
}

/* What follows the stop of a restart. Running as it was is better than not running. */
static const struct step after_stop[] = {
    /* This is the operator's time to delete the workers. Each then has its grace period. */
    {.type = STEP_WAIT, .timeout = MINUTE, .fallback = FALLBACK_NEXT},
    {.type = STEP_START, .timeout = MINUTE, .fallback = FALLBACK_NEXT},
    {.type = STEP_START, .fallback = FALLBACK_RETRY, .is_alternative = true},
};

/* Gives the first of the two starts. */
static struct step *add_start(const struct step_context *context, const int *sizes,
                              const int *before, struct steps *steps)
{
    struct step *added = &steps->items[steps->count];
    memcpy(added, after_stop, sizeof after_stop);
    steps->count += (int)COUNT_OF(after_stop);
    set_sizes(context, sizes, &added[1]);
    set_sizes(context, before, &added[2]);
    return &added[1];
}

static void add_restart(const struct step_context *context, const struct decision *decision,
                        struct steps *steps)
{
    static const int none[MOST_GROUPS];
    const struct situation *situation = context->situation;
    bool moves = reason_is_planned(decision->trigger) && situation->plan.moves;
    int before[MOST_GROUPS];
    for (int i = 0; i < situation->group_count; i++)
        before[i] = situation->groups[i].size;
    struct step *stop = add_step(steps, STEP_STOP);
    stop->from = decision->size;
    /* The planner's settings say whether it may suspend a job that it moves. */
    stop->suspends = moves && situation->plan.by_stop
                         ? context->may_suspend
                         : situation->restart.stop_by == STOP_BY_SUSPEND;
    set_sizes(context, none, stop);
    struct step *start = add_start(context, decision->sizes, before, steps);
    if (decision->place.moves)
        start->placed = json_deep_copy(context->placed);
    if (moves || decision->place.moves)
        steer(context, start);
    else
        start->counts_on_room = restart_has_room(situation, decision->sizes);
}

static bool starts_these_groups(const struct step_context *context, const struct step *step)
{
    int total = 0;
    if (step->groups.count != (size_t)context->situation->group_count)
        return false;
    for (size_t i = 0; i < step->groups.count; i++) {
        if (!text_equal(step->groups.items[i].name, context->group_names[i]))
            return false;
        total += step->groups.items[i].size;
    }
    return total && total == step->to;
}

bool steps_accept_start(const struct step_context *context, struct steps *steps)
{
    if (steps->count != (int)COUNT_OF(after_stop))
        return false;
    for (int i = 0; i < steps->count; i++) {
        struct step *step = &steps->items[i];
        if (step->type != after_stop[i].type || step->workers.count ||
            (step->type == STEP_START && !starts_these_groups(context, step)))
            return false;
        struct step accepted = after_stop[i];
        accepted.to = step->to;
        accepted.counts_on_room = step->counts_on_room;
        accepted.groups = step->groups;
        accepted.node_selector = step->node_selector;
        accepted.placed = step->placed;
        *step = accepted;
    }
    return true;
}

void steps_for_start(const struct step_context *context, int before, struct steps *steps)
{
    const int *sizes = context->situation->plan.sizes;
    bool is_known = before && context->situation->group_count == 1;
    steer(context, add_start(context, sizes, is_known ? &before : sizes, steps));
}

void steps_for_decision(const struct step_context *context, const struct decision *decision,
                        struct steps *steps)
{
    const struct situation *situation = context->situation;
    if (decision->action == ACTION_REPLACE) {
        choose_evictions(context, add_step(steps, STEP_EVICT), &(const char *){NULL});
        return;
    }
    if (decision->by_restart) {
        add_restart(context, decision, steps);
        return;
    }
    struct step *step = add_step(steps, decision->trigger == REASON_RENEWAL            ? STEP_RENEW
                                        : decision->target || situation->size_is_floor ? STEP_RESIZE
                                                                                       : STEP_STOP);
    step->from = decision->size;
    set_sizes(context, decision->sizes, step);
    for (int i = 0; i < situation->group_count; i++)
        if (situation->groups[i].removal == REMOVAL_NAMED &&
            decision->sizes[i] < situation->groups[i].size)
            choose_victims(context, decision, i, step);
    step->suspends = !decision->target && context->may_suspend;
    if (reason_is_planned(decision->trigger) && decision->target && context->can_steer &&
        !context->placed)
        steer(context, step);
}

const struct step *steps_find_start(const struct steps *steps, bool as_it_was)
{
    for (const struct step *step = steps->items; step < steps->items + steps->count; step++)
        if (step->type == STEP_START && step->is_alternative == as_it_was)
            return step;
    return NULL;
}

/* The policy's default minimum is left out: it would keep an idle cluster from going to zero. */
static int wanted_floor(const struct step_context *context, const struct decision *decision)
{
    const struct situation *situation = context->situation;
    int least = setting_is_given(context->policy, "min") ? context->policy->min : 0;
    least = int_max(least, int_max(situation->own_min, situation->hold_min));
    return int_min(least, decision->floor);
}

/* Groups that are raised already keep their share, so that running workers stay. */
static int spread_floor(const struct step_context *context, int wanted, int *floors)
{
    const struct situation *situation = context->situation;
    int total = 0;
    for (int i = 0; i < situation->group_count; i++)
        total += floors[i] = situation->groups[i].min;
    for (int beyond_present = 0; beyond_present < 2; beyond_present++) {
        for (int i = 0; i < situation->group_count; i++) {
            const struct group_situation *group = &situation->groups[i];
            int most = beyond_present ? group->size : int_min(context->floors[i], group->size);
            int missing = (wanted - total + group->step - 1) / group->step * group->step;
            int more = int_max(int_min(missing, most - floors[i]), 0);
            floors[i] += more;
            total += more;
        }
    }
    return total;
}

void steps_for_floor(const struct step_context *context, const struct decision *decision,
                     struct steps *steps)
{
    const struct situation *situation = context->situation;
    if (situation->barred || situation->paused || decision->reason == REASON_BOUNDS_CONFLICT ||
        decision->reason == REASON_REVERTED)
        return;
    int floors[MOST_GROUPS], present = 0;
    int total = spread_floor(context, wanted_floor(context, decision), floors);
    for (int i = 0; i < situation->group_count; i++)
        present += context->floors[i];
    if (total == present || (total > present ? situation->paused_out : situation->paused_in))
        return;
    struct step *step = add_step(steps, STEP_FLOOR);
    step->from = present;
    set_sizes(context, floors, step);
}
