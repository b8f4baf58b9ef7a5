#include "policy/allocate/terms.h"

#include "base/number.h"
#include "policy/spread.h"

static bool has_yielded(const struct policy *policy, const struct situation *situation,
                        const struct job_state *state)
{
    return policy->yields && state->owed > situation_size(situation);
}

bool terms_are_rationed(const struct policy *policy, const struct situation *situation,
                        const struct job_state *state, bool needs_room, bool has_budget)
{
    return policy->growth == GROWTH_FIT || needs_room || has_yielded(policy, situation, state) ||
           has_budget;
}

bool terms_could_differ_alone(const struct situation *situation, const struct decision *decision)
{
    return decision->wish > decision->size || situation->share.shrink_reason ||
           situation->plan.known;
}

bool terms_keep_places(const struct policy *policy)
{
    return policy_replaces(policy) || policy->on_risk == ON_RISK_MIGRATE;
}

void terms_ask_for_places(const struct policy *policy, const struct decision *decision, int place,
                          int doomed, struct demand_group *group, struct slot *slots)
{
    const struct room_request *request = &decision->wants_room;
    group->doomed = policy->on_preemption == ON_PREEMPTION_REPLACE ? doomed : 0;
    if (request->why != REASON_MIGRATE && request->why != REASON_RISK_MIGRATE)
        return;
    group->doomed = request->workers[place];
    /* A restart needs to know of a place for each worker that has none yet, too. */
    for (int i = 0; decision->migration.way == WAY_WHOLE && i < group->size; i++) {
        group->doomed += slots[i].state == SLOT_PENDING;
        if (slots[i].state != SLOT_TAKEN)
            slots[i].state = SLOT_EMPTY;
    }
}

/* Room is kept for a job that has only a short wait ahead of it. */
static bool will_grow_soon(const struct decision *alone)
{
    enum reason reason = alone->reason;
    return alone->target > alone->size &&
           (alone->action || alone->wants_room.why == REASON_COMEBACK ||
            reason == REASON_INTERVAL || reason == REASON_WARMUP || reason == REASON_IN_FLIGHT ||
            reason == REASON_CHECKPOINTING);
}

static bool must_fit(const struct terms *terms, msec *next_look)
{
    if (!terms->in_cluster)
        return false;
    if (terms->policy->growth == GROWTH_FIT || terms->needs_room ||
        terms->alone.trigger == REASON_COMEBACK)
        return true;
    if (!has_yielded(terms->policy, terms->situation, terms->state))
        return false;
    /* Pending workers would race the pod that it yielded to. Later, its rules may ask again. */
    msec until = terms->state->last_change + terms->policy->pending_timeout;
    if (terms->now < until)
        *next_look = until;
    return terms->now < until || terms->alone.trigger == REASON_ROOM_RETURNED;
}

msec terms_open_demand(const struct terms *terms, struct demand *demand)
{
    const struct policy *policy = terms->policy;
    const struct situation *situation = terms->situation;
    const struct decision *alone = &terms->alone;
    msec next_look = 0;
    *demand = (struct demand){
        .priority = policy->priority,
        .weight = policy->weight,
        .floor = terms->decision->floor,
        .least_growth = situation->gang_least_growth,
        .fits = must_fit(terms, &next_look),
        .shares = terms->in_cluster && policy->growth == GROWTH_FIT,
        .steady =
            alone->reason == REASON_RULE_HOLD || situation->frozen || situation->not_recovered,
        .ready =
            !terms->is_changing && alone->action == ACTION_RESIZE && alone->target > alone->size,
        .yields = terms->in_cluster && policy->yields,
        .yields_once = policy->share_by == SHARE_BY_SPEED && !situation->braked,
        .counts_free_gpus = policy_facts(policy) & FACT_BIT(FACT_CLUSTER_FREE_GPUS),
        .yield_after = policy->yield_after,
        .max_load = policy->max_load,
    };
    bounds_of(policy, situation, &demand->bounds);
    /* Part of the way to a hold's floor is better than none. */
    demand->bounds.floor = demand->bounds.unheld_floor;
    return next_look;
}

struct demand_group terms_add_group(const struct terms *terms, int place, int size,
                                    struct demand *demand, int *floor)
{
    const struct group_situation *group = &terms->situation->groups[place];
    const struct decision *alone = &terms->alone;
    bool is_planned = alone->trigger == REASON_PLAN || alone->trigger == REASON_SAFETY_NET;
    *floor = int_min(spread_group_floor(group), size);
    demand->size += size;
    demand->least += *floor;
    return (struct demand_group){
        .size = size,
        .most = is_planned                           ? alone->sizes[place]
                : group->at_risk && alone->voluntary ? size
                                                     : group->max,
        .step = int_max(group->step, 1),
    };
}

void terms_close_demand(const struct terms *terms, struct demand *demand)
{
    const struct situation *situation = terms->situation;
    const struct decision *alone = &terms->alone;
    demand->wish = will_grow_soon(alone) ? alone->wish : int_min(demand->size, alone->wish);
    if (terms->decision->pinned || !situation->counts_workers ||
        situation_count(situation).succeeded)
        demand->least = demand->size;
    /* A job that is left alone asks nothing of the others. */
    if (situation->barred || situation->paused)
        demand->wish = 0;
}

void terms_take_share(struct situation *situation, const struct share *limits, bool rationed)
{
    if (limits)
        situation->share = *limits;
    situation->share.rationed = rationed;
    if (!rationed) {
        situation->share.growth_limit = REASON_NONE;
        situation->share.cleared_wish = 0;
    }
}

void terms_take_room(const struct policy *policy, struct situation *situation, int place,
                     const struct allotment *allotted, bool fits, int evicted)
{
    struct group_situation *group = &situation->groups[place];
    bool replaces = policy->on_preemption == ON_PREEMPTION_REPLACE;
    bool is_hit = policy->on_preemption == ON_PREEMPTION_MIGRATE &&
                  (group->count.doomed || situation->broken_by);
    if (is_hit && !allotted->doomed)
        return; /* the result is from before the loss */
    if (replaces && group->count.doomed) {
        if (allotted->spare && !allotted->replacements)
            return; /* the result is from before the notice */
        /* The place of a worker that has been evicted already is kept too. */
        group->room = allotted->replacements + evicted;
    } else if (allotted->doomed && (is_hit || !situation->share.cleared_wish)) {
        group->room = allotted->replacements + allotted->spare;
    } else if (situation->share.cleared_wish) {
        /* Exactly what was granted, so that each group grows as it was allocated. */
        group->room = allotted->granted;
    } else if (fits || replaces) {
        group->room = allotted->granted + allotted->spare;
    } else {
        return;
    }
    group->room_known = true;
}

struct budget_limit terms_of_budget(const struct budget *budget, const struct meter *meter)
{
    money hourly = budget_is_spent(budget, meter) ? 0
                   : budget->per_hour != NO_CAP   ? budget->per_hour
                   : budget_caps_money(budget)    ? ANY_KNOWN_PRICE
                                                  : NO_CAP;
    int64_t gpus = budget->gpus == NO_CAP ? NO_CAP : (int64_t)budget->gpus * WHOLE_GPU;
    return (struct budget_limit){{hourly, gpus}, budget->shrink};
}
