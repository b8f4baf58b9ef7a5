/* One step of one job's growth: all of it, or none. */
#include "base/number.h"
#include "policy/allocate/state.h"

struct attempt {
    struct round *round;
    struct demand *demand;
    struct want want; /* as far as it is the same for all that the demand may lack */
    bool may_take;
    bool now; /* all that it has got so far is free already */
};

static bool refuse(struct attempt *attempt, enum obstacle obstacle, int culprit)
{
    attempt->demand->grant.obstacle = obstacle;
    attempt->demand->grant.culprit = culprit;
    return false;
}

int grow_charge_quotas(struct round *round, const struct demand_group *group, bool undo)
{
    int64_t *left = round->in->quotas.items;
    size_t end = group->first_charge + group->charge_count;
    const struct charge *charges = round->in->charges.items;
    for (size_t i = group->first_charge; !undo && i < end; i++)
        if (charges[i].amount > left[charges[i].quota])
            return charges[i].quota;
    for (size_t i = group->first_charge; i < end; i++)
        left[charges[i].quota] += undo ? charges[i].amount : -charges[i].amount;
    return NOBODY;
}

static void charge_budgets(struct round *round, const struct demand *demand,
                           const struct demand_group *group, int workers)
{
    for (int i = 0; i < BUDGETS_PER_JOB; i++)
        for (int measure = 0; demand->budgets[i] != NOBODY && measure < MEASURE_COUNT; measure++)
            if (group->costs[measure] > 0)
                round->budgets[demand->budgets[i]].left[measure] -= workers * group->costs[measure];
}

static bool afford(struct attempt *attempt, int index, enum measure measure, int64_t cost)
{
    const struct budget_limit *budget = &attempt->round->in->budgets.items[index];
    const struct budget_state *state = &attempt->round->budgets[index];
    if (budget->caps[measure] == NO_CAP || (measure == MEASURE_GPUS && !cost))
        return true;
    if (budget->caps[measure] && (state->unpriced[measure] || cost == UNPRICED))
        return refuse(attempt, measure == MEASURE_MONEY ? OBSTACLE_UNPRICED : OBSTACLE_UNCOUNTED,
                      index);
    struct want want = attempt->want;
    want.type = WANT_BUDGET;
    want.budget = index;
    want.measure = measure;
    while (!budget->caps[measure] || state->left[measure] < cost)
        if (!budget->caps[measure] || !attempt->may_take || !budget->shrinks ||
            !donors_give(attempt->round, &want))
            return refuse(attempt, measure == MEASURE_MONEY ? OBSTACLE_MONEY : OBSTACLE_GPUS,
                          index);
    attempt->now &= state->left[measure] - state->coming[measure] >= cost;
    return true;
}

static bool find_place(struct attempt *attempt, int kind, struct room_place *place)
{
    struct round *round = attempt->round;
    const struct demand *demand = attempt->demand;
    bool may_take = attempt->may_take && demand->shares && !demand->cautious;
    struct want want = attempt->want;
    want.kind = kind;
    want.type = WANT_NODE;
    while ((*place = room_find(round->room, kind)).node == NO_NODE)
        if (!may_take || !donors_give(round, &want))
            return refuse(attempt, OBSTACLE_NODES, NOBODY);
    want.type = WANT_LOAD;
    while (!room_within_load(round->room, kind, demand->max_load, false))
        if (!may_take || !donors_give(round, &want))
            return refuse(attempt, OBSTACLE_LOAD, NOBODY);
    attempt->now &= place->now && room_within_load(round->room, kind, demand->max_load, true);
    return true;
}

static bool add_worker(struct attempt *attempt, int index)
{
    struct round *round = attempt->round;
    const struct demand *demand = attempt->demand;
    struct demand_group *group = round_group(round, attempt->want.taker, index);
    struct room_place place = {NO_NODE, true};
    int quota = grow_charge_quotas(round, group, false);
    if (quota != NOBODY)
        return refuse(attempt, OBSTACLE_QUOTA, quota);
    bool possible = true;
    for (int i = 0; i < BUDGETS_PER_JOB; i++)
        for (int measure = 0; demand->budgets[i] != NOBODY && measure < MEASURE_COUNT; measure++)
            possible =
                possible && afford(attempt, demand->budgets[i], measure, group->costs[measure]);
    if (!possible || (demand->fits && !find_place(attempt, group->kind, &place))) {
        grow_charge_quotas(round, group, true);
        return false;
    }
    if (demand->fits)
        room_take(round->room, group->kind, place.node, false);
    charge_budgets(round, demand, group, 1);
    group->share++;
    VEC_PUSH(&round->moves,
             (struct move){.demand = attempt->want.taker, .group = index, .place = place});
    return true;
}

static void reconsider_donors(struct round *round, const struct demand *demand)
{
    for (size_t i = 0; i < demand->group_count; i++) {
        int kind = round->in->groups.items[demand->first_group + i].kind;
        queue_rewind(&round->kinds[kind].for_nodes);
        queue_rewind(&round->kinds[kind].for_load);
    }
    for (int i = 0; i < BUDGETS_PER_JOB; i++)
        for (int measure = 0; demand->budgets[i] != NOBODY && measure < MEASURE_COUNT; measure++)
            queue_rewind(&round->budgets[demand->budgets[i]].donors[measure]);
}

static void roll_back(struct attempt *attempt, size_t mark)
{
    struct round *round = attempt->round;
    bool had_cut = false;
    while (round->moves.count > mark) {
        const struct move *move = &round->moves.items[--round->moves.count];
        if (move->group == NOBODY) {
            donors_undo(round, move);
            had_cut = true;
            continue;
        }
        struct demand_group *group = round_group(round, move->demand, move->group);
        if (move->place.node != NO_NODE)
            room_take(round->room, group->kind, move->place.node, true);
        grow_charge_quotas(round, group, true);
        charge_budgets(round, attempt->demand, group, -1);
        group->share--;
    }
    if (had_cut)
        reconsider_donors(round, attempt->demand);
}

static bool add_workers(struct attempt *attempt, int group, int count)
{
    size_t mark = attempt->round->moves.count;
    bool now = attempt->now;
    while (count > 0 && add_worker(attempt, group))
        count--;
    if (count) {
        roll_back(attempt, mark);
        attempt->now = now;
    }
    return !count;
}

/* What is free, in any group, comes before what another job would have to give. */
static bool add_to_groups(struct attempt *attempt, int missing)
{
    for (int pass = attempt->demand->group_count == 1; pass < 2; pass++) {
        attempt->may_take = pass;
        for (int i = 0; i < (int)attempt->demand->group_count; i++) {
            const struct demand_group *group = round_group(attempt->round, attempt->want.taker, i);
            while (missing >= group->step && group->share + group->step <= group->most &&
                   add_workers(attempt, i, group->step))
                missing -= group->step;
        }
    }
    if (missing)
        roll_back(attempt, 0);
    return !missing;
}

void grow_commit(struct round *round)
{
    VEC_FOREACH (move, &round->moves) {
        if (move->group != NOBODY)
            continue;
        struct party *party = &round->parties[move->demand];
        for (int i = party->kept; i < int_min(move->kept, party->own); i++)
            if (round_slot(round, move->demand, i)->node != NO_NODE)
                round->node_was_cut[round_slot(round, move->demand, i)->node] = true;
        party->ceiling =
            int_clamp(party->kept, round->in->demands.items[move->demand].size, party->ceiling);
        round->has_cut = true;
        takers_enter(round, move->demand);
    }
    round->moves.count = 0;
}

static void record_step(struct attempt *attempt, int target)
{
    struct round *round = attempt->round;
    struct party *party = &round->parties[attempt->want.taker];
    party->received = true;
    party->added = target - party->kept;
    party->must_wait |= !attempt->now || party_own(party) < attempt->demand->size;
    if (!party->must_wait)
        party->ceiling = target;
    VEC_FOREACH (move, &round->moves) {
        if (move->group == NOBODY)
            continue;
        round_group(round, move->demand, move->group)->granted += !party->must_wait;
        VEC_PUSH(&round->gains,
                 (struct gain){move->demand, move->group, {move->place.node, !party->must_wait}});
    }
    grow_commit(round);
}

static bool is_capped(const struct allocation *in, const struct demand *demand)
{
    for (int i = 0; i < BUDGETS_PER_JOB; i++)
        for (int measure = 0; demand->budgets[i] != NOBODY && measure < MEASURE_COUNT; measure++)
            if (in->budgets.items[demand->budgets[i]].caps[measure] != NO_CAP &&
                in->budgets.items[demand->budgets[i]].caps[measure] != ANY_KNOWN_PRICE)
                return true;
    return false;
}

bool demand_is_divided(const struct allocation *in, const struct demand *demand)
{
    return demand->shares || (!demand->fits && is_capped(in, demand));
}

static void grant_wish(struct attempt *attempt)
{
    struct round *round = attempt->round;
    struct demand *demand = attempt->demand;
    struct party *party = &round->parties[attempt->want.taker];
    for (int i = 0; i < (int)demand->group_count; i++) {
        struct demand_group *group = round_group(round, attempt->want.taker, i);
        for (int j = 0; j < BUDGETS_PER_JOB; j++)
            if (demand->budgets[j] != NOBODY && group->share < group->most &&
                !afford(attempt, demand->budgets[j], MEASURE_MONEY,
                        group->costs[MEASURE_MONEY] == UNPRICED ? UNPRICED : 0))
                return;
    }
    for (int i = 0; i < (int)demand->group_count; i++) {
        struct demand_group *group = round_group(round, attempt->want.taker, i);
        int more =
            int_clamp(group->most - group->share, 0, demand->wish - party->kept - party->added);
        more -= more % group->step;
        group->granted += more;
        group->share += more;
        party->added += more;
    }
    if (party_own(party) == demand->size)
        party->ceiling = demand->wish;
}

bool grow_one_step(struct round *round, int index)
{
    struct demand *demand = &round->in->demands.items[index];
    struct party *party = &round->parties[index];
    int size = party->kept + party->added;
    bool has_grown = size > party_own(party);
    int target =
        bounds_at_least(&demand->bounds, size + (has_grown ? 1 : int_max(party->least_growth, 1)));
    if (target < 0 || target > party->most || !demand->group_count)
        return false;
    struct attempt attempt = {
        .round = round,
        .demand = demand,
        .want = {.taker = index,
                 .waiter = NOBODY,
                 .standing = standing_now(round, index),
                 .is_due = demand->ready && party_own(party) == demand->size},
        .now = true,
    };
    /* With nothing to count down, there is no need to go worker by worker. */
    if (!demand->fits && !is_capped(round->in, demand)) {
        grant_wish(&attempt);
        return false;
    }
    if (demand->cautious && has_grown)
        return refuse(&attempt, OBSTACLE_CAUTION, NOBODY);

    bool is_plain = demand->fits && demand->group_count == 1;
    int *hopeless = &round->kinds[round_group(round, index, 0)->kind].hopeless_step;
    if (is_plain && *hopeless && target - size >= *hopeless)
        return refuse(&attempt, OBSTACLE_NODES, NOBODY);
    if (!add_to_groups(&attempt, target - size)) {
        if (is_plain && demand->shares && !demand->cautious &&
            demand->grant.obstacle == OBSTACLE_NODES)
            *hopeless = target - size;
        return false;
    }
    refuse(&attempt, OBSTACLE_NONE, NOBODY);
    record_step(&attempt, target);
    return true;
}
