/*
 * The order of a pass: pods that exist, yields, budgets that shrink, and then growth. A cut can
 * free what somebody was refused before, so a round makes passes until one cuts nothing.
 */
#include "base/number.h"
#include "policy/allocate/state.h"

#include <limits.h>

enum {
    /* Two or three are usual. Whatever this cuts short is left to the next round. */
    MOST_PASSES = 32
};

/* A waiter, or a slot that its job needs for its minimum. */
struct plea {
    msec since;
    uint64_t key;
    int demand, index;
};

typedef VEC(struct plea) plea_list;

static int by_age(const void *left, const void *right)
{
    const struct plea *a = left, *b = right;
    if (a->since != b->since)
        return time_earliest(a->since, b->since) == a->since ? -1 : 1;
    return a->key != b->key ? (a->key < b->key ? -1 : 1) : a->index - b->index;
}

static void sort_pleas(plea_list *pleas)
{
    if (pleas->count)
        qsort(pleas->items, pleas->count, sizeof *pleas->items, by_age);
}

static void count_costs(struct round *round, const struct demand *demand, const struct slot *slot)
{
    for (int i = 0; i < BUDGETS_PER_JOB; i++) {
        for (int measure = 0; demand->budgets[i] != NOBODY && measure < MEASURE_COUNT; measure++) {
            struct budget_state *budget = &round->budgets[demand->budgets[i]];
            if (slot->costs[measure] == UNPRICED)
                budget->unpriced[measure] = true;
            else
                budget->left[measure] -= slot->costs[measure];
        }
    }
}

static void admit_demand(struct round *round, int index)
{
    struct demand *demand = &round->in->demands.items[index];
    struct party *party = &round->parties[index];
    demand->grant = (struct grant){.culprit = NOBODY, .rival = NOBODY};
    *party = (struct party){
        .unit = 1,
        .own = demand->size,
        .kept = demand->size,
        .most = demand->wish,
        .least_growth = demand->least_growth,
        .useful = MOST_WORKERS,
        .assured = INT_MAX,
        .ceiling = demand->size,
        .shrink = {.for_demand = NOBODY, .for_waiter = NOBODY, .for_budget = NOBODY},
    };
    for (int i = 0; i < (int)demand->group_count; i++) {
        struct demand_group *group = round_group(round, index, i);
        group->share = group->size;
        party->unit = int_max(party->unit, round->room->kinds[group->kind].needs.gpus);
    }
    for (int position = 0; position < demand->size; position++) {
        const struct slot *slot = round_slot(round, index, position);
        party->placed += slot->node != NO_NODE;
        count_costs(round, demand, slot);
    }
}

static void open_round(struct round *round, struct allocation *in)
{
    *round = (struct round){
        .in = in,
        .room = &in->room,
        .parties = xcalloc(in->demands.count + 1, sizeof(struct party)),
        .kinds = xcalloc((size_t)in->room.kind_count + 1, sizeof(struct kind_state)),
        .budgets = xcalloc(in->budgets.count + 1, sizeof(struct budget_state)),
        .node_was_cut = xcalloc((size_t)in->room.node_count + 1, sizeof(bool)),
    };
    for (size_t i = 0; i < in->budgets.count; i++)
        for (int measure = 0; measure < MEASURE_COUNT; measure++)
            round->budgets[i].left[measure] = in->budgets.items[i].caps[measure];
    for (int i = 0; i < (int)in->demands.count; i++)
        admit_demand(round, i);
    speed_rank(round);
    VEC_FOREACH (departure, &in->departures)
        room_vacate(round->room, departure->kind, departure->node, false);
    VEC_FOREACH (waiter, &in->waiters)
        waiter->place = (struct room_place){NO_NODE, false};
    room_open(round->room);
}

static void close_pass(struct round *round)
{
    for (int i = 0; i < round->room->kind_count; i++) {
        queue_clear(&round->kinds[i].for_nodes);
        queue_clear(&round->kinds[i].for_load);
        queue_clear(&round->kinds[i].for_yield);
        round->kinds[i].hopeless_step = 0;
    }
    for (size_t i = 0; i < round->in->budgets.count; i++)
        for (int measure = 0; measure < MEASURE_COUNT; measure++)
            queue_clear(&round->budgets[i].donors[measure]);
    lineups_clear(round);
    tenants_clear(round);
    gains_slot(round);
    round->takers.count = 0;
    VEC_FOREACH (demand, &round->in->demands) {
        struct party *party = &round->parties[demand - round->in->demands.items];
        party->received = party->added > 0;
        party->next_unplaced = 0;
    }
}

static void close_round(struct round *round)
{
    VEC_CLEAR(&round->takers);
    VEC_CLEAR(&round->moves);
    VEC_CLEAR(&round->gains);
    VEC_CLEAR(&round->bids);
    VEC_CLEAR(&round->yields);
    free(round->new_slots);
    free(round->parties);
    free(round->kinds);
    free(round->budgets);
    free(round->node_was_cut);
}

static struct room_place reserve(struct round *round, int kind)
{
    struct room_place place = room_find(round->room, kind);
    if (place.node != NO_NODE)
        room_take(round->room, kind, place.node, false);
    return place;
}

static bool reserve_slot(struct round *round, int demand, struct slot *slot)
{
    slot->node = reserve(round, slot->kind).node;
    if (slot->node == NO_NODE)
        return false;
    round->parties[demand].placed++;
    ++*(slot->fresh ? &round->kinds[slot->kind].fresh : &round->kinds[slot->kind].stale);
    return true;
}

/* Keeps a place for each waiter that has one. The others become pleas. */
static void place_waiters(struct round *round, plea_list *pleas)
{
    VEC_FOREACH (waiter, &round->in->waiters)
        if (waiter->place.node == NO_NODE)
            VEC_PUSH(pleas, (struct plea){waiter->unschedulable, waiter->key, NOBODY,
                                          (int)(waiter - round->in->waiters.items)});
    sort_pleas(pleas);
    size_t unmet = 0;
    VEC_FOREACH (plea, pleas) {
        struct waiter *waiter = &round->in->waiters.items[plea->index];
        waiter->place = reserve(round, waiter->kind);
        if (waiter->place.node != NO_NODE)
            round->kinds[waiter->kind].stale += waiter->unschedulable != 0;
        else if (waiter->unschedulable && !waiter->unmodelled)
            pleas->items[unmet++] = *plea;
    }
    pleas->count = unmet;
}

/* The demand's next slot that lacks a node and expects one, or NULL. */
static struct slot *next_unplaced(struct round *round, int demand)
{
    struct party *party = &round->parties[demand];
    for (; party->next_unplaced < party->kept; party->next_unplaced++) {
        struct slot *slot = round_slot(round, demand, party->next_unplaced);
        if (slot->node == NO_NODE && (slot->state == SLOT_PENDING || slot->state == SLOT_PROMISED))
            return slot;
    }
    return NULL;
}

/* The scheduler gives these their room whatever is decided here. */
static void place_unbound_workers(struct round *round)
{
    for (int demand = 0; demand < (int)round->in->demands.count; demand++)
        if (next_unplaced(round, demand))
            takers_enter(round, demand);
    for (int demand; (demand = takers_next(round)) != NOBODY;) {
        struct slot *slot = next_unplaced(round, demand);
        if (slot->state == SLOT_PENDING ||
            grow_charge_quotas(round, round_group(round, demand, slot->group), false) == NOBODY) {
            slot->state = SLOT_PENDING; /* so that its quota is charged once */
            reserve_slot(round, demand, slot);
        }
        round->parties[demand].next_unplaced++;
        if (next_unplaced(round, demand))
            takers_enter(round, demand);
    }
    for (size_t demand = 0; demand < round->in->demands.count; demand++)
        round->parties[demand].next_unplaced = 0;
}

static void keep_places_for_doomed(struct round *round)
{
    for (int demand = 0; demand < (int)round->in->demands.count; demand++)
        for (int i = 0; i < (int)round->in->demands.items[demand].group_count; i++)
            if (round_group(round, demand, i)->doomed)
                takers_enter(round, demand);
    for (int demand; (demand = takers_next(round)) != NOBODY;) {
        for (int i = 0; i < (int)round->in->demands.items[demand].group_count; i++) {
            struct demand_group *group = round_group(round, demand, i);
            for (; group->replacements < group->doomed && room_find(round->room, group->kind).now;
                 group->replacements++)
                reserve(round, group->kind);
        }
    }
}

static void add_pleas_for_minimums(struct round *round, plea_list *pleas)
{
    for (int index = 0; index < (int)round->in->demands.count; index++) {
        const struct demand *demand = &round->in->demands.items[index];
        int missing = demand->unmodelled ? 0 : demand->floor - round->parties[index].placed;
        for (int position = 0; missing > 0 && position < round->parties[index].kept; position++) {
            const struct slot *slot = round_slot(round, index, position);
            if (slot->node == NO_NODE && slot->unschedulable) {
                VEC_PUSH(pleas, (struct plea){slot->unschedulable, demand->key, index, position});
                missing--;
            }
        }
    }
}

static void hear_plea(struct round *round, const struct plea *plea)
{
    struct slot *slot =
        plea->demand == NOBODY ? NULL : round_slot(round, plea->demand, plea->index);
    struct want want = {
        .type = WANT_YIELD,
        .kind = slot ? slot->kind : round->in->waiters.items[plea->index].kind,
        .waited = round->in->now - plea->since,
        .taker = plea->demand,
        .waiter = slot ? NOBODY : plea->index,
        .is_due = true,
    };
    if (slot && plea->index >= round->parties[plea->demand].kept)
        return;
    if (room_find(round->room, want.kind).node == NO_NODE) {
        if (!donors_give(round, &want))
            return;
        if (!round->kinds[want.kind].is_yielded_to)
            VEC_PUSH(&round->yields, want);
        round->kinds[want.kind].is_yielded_to = true;
    }
    if (slot) {
        reserve_slot(round, plea->demand, slot);
        tenants_number_slots(round, plea->demand);
    } else {
        round->in->waiters.items[plea->index].place = reserve(round, want.kind);
    }
    grow_commit(round);
}

static void find_next_look(struct round *round, const plea_list *pleas)
{
    struct allocation *in = round->in;
    VEC_FOREACH (yielder, &round->yielders) {
        /* The oldest plea that is still too young for this job. */
        msec yield_after = in->demands.items[yielder->demand].yield_after;
        size_t low = 0, high = pleas->count;
        while (low < high) {
            size_t middle = (low + high) / 2;
            if (pleas->items[middle].since + yield_after > in->now)
                high = middle;
            else
                low = middle + 1;
        }
        if (low < pleas->count)
            in->next_look = time_earliest(in->next_look, pleas->items[low].since + yield_after);
    }
}

static void shrink_to_budgets(struct round *round)
{
    for (int index = 0; index < (int)round->in->budgets.count; index++) {
        const struct budget_limit *budget = &round->in->budgets.items[index];
        for (int measure = 0; budget->shrinks && measure < MEASURE_COUNT; measure++) {
            struct want want = {
                .type = WANT_BUDGET,
                .budget = index,
                .measure = measure,
                .taker = NOBODY,
                .waiter = NOBODY,
                .is_due = true,
            };
            while (budget->caps[measure] != NO_CAP && round->budgets[index].left[measure] < 0 &&
                   donors_give(round, &want))
                grow_commit(round);
        }
    }
}

static void take_back_harmful_growth(struct round *round)
{
    for (int index = 0; index < (int)round->in->demands.count; index++) {
        const struct party *party = &round->parties[index];
        if (party->back_to && party->back_to < party->kept)
            donors_cut(round, index,
                       (struct shrink){REASON_NO_GAIN, party->back_to, NOBODY, NOBODY, NOBODY});
    }
}

/* A worker that the scheduler has turned down may be owed its place by a job that is better off. */
static bool place_by_fairness(struct round *round, int index, struct slot *slot)
{
    struct demand *demand = &round->in->demands.items[index];
    struct want want = {
        .type = WANT_NODE,
        .kind = slot->kind,
        .taker = index,
        .waiter = NOBODY,
        .standing = standing_now(round, index),
        .is_due = true,
    };
    bool may_take = demand->shares && !demand->cautious &&
                    round->parties[index].next_unplaced < round->parties[index].most;
    if (!slot->unschedulable || (room_find(round->room, slot->kind).node == NO_NODE &&
                                 (!may_take || !donors_give(round, &want)))) {
        demand->grant.obstacle = OBSTACLE_NODES;
        return false;
    }
    round->parties[index].received = round->parties[index].must_wait = true;
    grow_commit(round);
    return reserve_slot(round, index, slot);
}

/* Progressive filling: whoever is worst off takes the next step, until nobody can. */
static void fill(struct round *round)
{
    for (int index = 0; index < (int)round->in->demands.count; index++) {
        const struct demand *demand = &round->in->demands.items[index];
        if (round->parties[index].most > round->parties[index].kept + round->parties[index].added ||
            (demand->fits && next_unplaced(round, index)))
            takers_enter(round, index);
    }
    for (int index; (index = takers_next(round)) != NOBODY;) {
        struct slot *slot =
            round->in->demands.items[index].fits ? next_unplaced(round, index) : NULL;
        if (slot ? place_by_fairness(round, index, slot) : grow_one_step(round, index))
            takers_enter(round, index);
    }
}

/* The scheduler could give them the room that is being yielded, and each would cost a restart. */
static void withdraw_placeless_workers(struct round *round, int index)
{
    const struct demand *demand = &round->in->demands.items[index];
    const struct party *party = &round->parties[index];
    if (!round->yields.count || !demand->shares || !demand->yields || !demand->yields_once ||
        party->kept + party->added > party->own || party->shrink.reason == REASON_YIELD)
        return;
    const struct slot *slots = round->in->slots.items + demand->first_slot;
    int to = demand->size;
    while (to > int_max(demand->least, demand->floor) && slots[to - 1].node == NO_NODE &&
           slots[to - 1].unschedulable)
        to--;
    to = bounds_at_least(&demand->bounds, to);
    if (to < 0 || to >= demand->size)
        return;
    int kind = slots[to].kind;
    to = party->shrink.reason ? int_min(to, party->shrink.to) : to;
    VEC_FOREACH (want, &round->yields) {
        if (want->waited >= demand->yield_after && room_overlaps(round->room, kind, want->kind)) {
            donors_cut(round, index,
                       (struct shrink){REASON_YIELD, to, want->taker, want->waiter, NOBODY});
            return;
        }
    }
}

static void make_pass(struct round *round, bool is_first)
{
    plea_list pleas = {0};
    round->has_cut = false;
    place_waiters(round, &pleas);
    place_unbound_workers(round);
    if (is_first) {
        grants_count_free_gpus(round);
        keep_places_for_doomed(round);
    }

    tenants_gather(round);
    take_back_harmful_growth(round);
    add_pleas_for_minimums(round, &pleas);
    sort_pleas(&pleas);
    VEC_FOREACH (plea, &pleas)
        hear_plea(round, plea);
    find_next_look(round, &pleas);
    shrink_to_budgets(round);
    fill(round);
    bool is_settled = !round->has_cut;
    for (int index = 0; is_settled && index < (int)round->in->demands.count; index++)
        withdraw_placeless_workers(round, index);

    VEC_CLEAR(&pleas);
    close_pass(round);
}

void allocate(struct allocation *allocation)
{
    struct round round;
    open_round(&round, allocation);
    grants_survey(&round);
    do
        make_pass(&round, !allocation->passes);
    while (++allocation->passes < MOST_PASSES && round.has_cut);
    gains_promise(&round);
    grants_issue(&round);
    close_round(&round);
}

void allocation_clear(struct allocation *allocation)
{
    room_clear(&allocation->room);
    VEC_CLEAR(&allocation->demands);
    VEC_CLEAR(&allocation->groups);
    VEC_CLEAR(&allocation->slots);
    VEC_CLEAR(&allocation->rates);
    VEC_CLEAR(&allocation->charges);
    VEC_CLEAR(&allocation->quotas);
    VEC_CLEAR(&allocation->budgets);
    VEC_CLEAR(&allocation->waiters);
    VEC_CLEAR(&allocation->departures);
    VEC_CLEAR(&allocation->promises);
}
