/*
 * Who gives way. A job can only lose its last slots, so freeing one slot costs all those above it.
 * For fairness a job gives only while it stays better off than the taker was, which rules out
 * trading a worker back and forth.
 */
#include "base/number.h"
#include "policy/allocate/state.h"

#include <math.h>

enum {
    MOST_CUTS = 32
};

struct cut {
    int demand, to;
};

/* Cuts that together meet a want, ranked by their cost and by the donor who ends worst off. */
struct offer {
    struct cut cuts[MOST_CUTS];
    int count;
    struct ranked rank;
};

static const struct demand *demand_at(const struct round *round, int demand)
{
    return &round->in->demands.items[demand];
}

/* The largest size without this slot, or -1. */
static int size_without(const struct round *round, int index, int position)
{
    const struct demand *demand = demand_at(round, index);
    int to = bounds_at_most(&demand->bounds, position);
    /* Growth that is taken back must not leave too small a step. */
    if (to > demand->size && to < demand->size + round->parties[index].least_growth)
        to = bounds_at_most(&demand->bounds, demand->size);
    return to >= int_max(demand->least, demand->floor) ? to : -1;
}

static struct ranked rank_cut(const struct round *round, struct cut cut, bool is_yield)
{
    const struct demand *demand = demand_at(round, cut.demand);
    const struct party *party = &round->parties[cut.demand];
    int left =
        demand->fits || is_yield ? round_slot(round, cut.demand, cut.to)->placed_below : cut.to;
    return (struct ranked){
        .cost = is_yield ? (int64_t)(party->kept - cut.to) * party->unit : 0,
        .standing = standing_at(round, cut.demand, left),
        .key = demand->key,
        .demand = cut.demand,
    };
}

static bool is_bound_by(const struct round *round, const struct want *want, int index)
{
    const struct demand *demand = demand_at(round, index);
    if (index == want->taker || round->parties[index].received)
        return false;
    switch (want->type) {
    case WANT_YIELD:
        return demand->yields && want->waited >= demand->yield_after;
    case WANT_BUDGET:
        return !demand->steady &&
               (demand->budgets[0] == want->budget || demand->budgets[1] == want->budget);
    case WANT_LOAD:
        /* A job that may load the nodes further would only grow back. */
        return !demand->steady && demand->shares &&
               demand->max_load <= demand_at(round, want->taker)->max_load;
    default:
        return !demand->steady && demand->shares;
    }
}

static bool is_fair(const struct want *want, const struct ranked *rank)
{
    if (want->type == WANT_YIELD)
        return !rank->standing.below_floor;
    return want->taker == NOBODY || standing_compare(want->standing, rank->standing) < 0;
}

static bool may_cut(const struct round *round, const struct want *want, struct cut cut,
                    struct ranked *rank)
{
    if (cut.to < 0)
        return false;
    *rank = rank_cut(round, cut, want->type == WANT_YIELD);
    return is_fair(want, rank);
}

static int kept_under(const struct round *round, const struct offer *offer, int demand)
{
    for (int i = 0; i < offer->count; i++)
        if (offer->cuts[i].demand == demand)
            return offer->cuts[i].to;
    return round->parties[demand].kept;
}

static int needs_counted(const struct round *round, const struct want *want)
{
    return want->is_rough ? 1 : round->room->kinds[want->kind].needs.count;
}

/* What the node would still lack for such a pod, in each of its needs. False if nothing. */
static bool find_lack(const struct round *round, const struct want *want, int node,
                      const struct offer *offer, int64_t *lack)
{
    const struct room_needs *needs = &round->room->kinds[want->kind].needs;
    int count = needs_counted(round, want);
    const int64_t *spare = room_row(round->room, round->room->free, node);
    for (int i = 0; i < count; i++)
        lack[i] = needs->of[i].amount - spare[needs->of[i].dimension];
    for (int at = round->first_tenant[node]; offer->count && at < round->first_tenant[node + 1];
         at++) {
        struct tenant tenant = round->tenants[at];
        if (tenant.position >= round->parties[tenant.demand].kept ||
            tenant.position < kept_under(round, offer, tenant.demand))
            continue;
        int held = round_slot(round, tenant.demand, tenant.position)->kind;
        for (int i = 0; i < count; i++)
            lack[i] -= room_need_of(&round->room->kinds[held].needs, needs->of[i].dimension);
    }
    bool lacks = false;
    for (int i = 0; i < count; i++)
        lacks |= lack[i] > 0;
    return lacks;
}

/* How much of the lack a pod of kind `held` would make up: up to 1 for each need. */
static double relief(const struct round *round, const struct want *want, const int64_t *lack,
                     int held)
{
    const struct room_needs *needs = &round->room->kinds[want->kind].needs;
    int count = needs_counted(round, want);
    double sum = 0;
    for (int i = 0; i < count; i++) {
        if (lack[i] <= 0)
            continue;
        int64_t freed = room_need_of(&round->room->kinds[held].needs, needs->of[i].dimension);
        sum += fmin((double)freed / (double)lack[i], 1);
    }
    return sum;
}

/* Adds the cut that helps most for its harm. */
static bool extend(const struct round *round, const struct want *want, int node,
                   const int64_t *lack, struct offer *offer)
{
    struct cut best = {NOBODY, 0};
    struct ranked best_rank = {0}, rank;
    double best_price = 0;
    for (int at = round->first_tenant[node]; at < round->first_tenant[node + 1]; at++) {
        struct tenant tenant = round->tenants[at];
        int kept = kept_under(round, offer, tenant.demand);
        if (tenant.position >= kept || !is_bound_by(round, want, tenant.demand))
            continue;
        struct cut cut = {tenant.demand, size_without(round, tenant.demand, tenant.position)};
        if (!may_cut(round, want, cut, &rank))
            continue;
        int held = round_slot(round, tenant.demand, tenant.position)->kind;
        double helps = relief(round, want, lack, held);
        if (helps <= 0)
            continue;
        double price = rank.cost ? (kept - cut.to) / helps * round->parties[cut.demand].unit : 0;
        rank.cost = 0;
        if (best.demand == NOBODY || price < best_price ||
            (price == best_price && donors_hurt_less(&rank, &best_rank))) {
            best = cut;
            best_rank = rank;
            best_price = price;
        }
    }
    int slot = 0;
    while (slot < offer->count && offer->cuts[slot].demand != best.demand)
        slot++;
    if (best.demand == NOBODY || slot == MOST_CUTS)
        return false;
    offer->cuts[slot] = best;
    offer->count += slot == offer->count;
    return true;
}

static void rank_offer(const struct round *round, const struct want *want, struct offer *offer)
{
    int64_t cost = 0;
    for (int i = 0; i < offer->count; i++) {
        struct ranked rank = rank_cut(round, offer->cuts[i], want->type == WANT_YIELD);
        cost += rank.cost;
        if (!i || standing_compare(rank.standing, offer->rank.standing) < 0)
            offer->rank = rank;
    }
    offer->rank.cost = cost;
}

static bool offer_node(const struct round *round, const struct want *want, int node,
                       struct offer *offer)
{
    int64_t lack[MOST_NEEDS];
    offer->count = 0;
    while (find_lack(round, want, node, offer, lack))
        if (!extend(round, want, node, lack, offer))
            return false;
    /* With the GPUs free already, any slot may bring what else a pod lacks. */
    if (!offer->count)
        return want->is_rough;
    /* A later cut may have made an earlier one needless. */
    for (int i = offer->count - 2; i >= 0; i--) {
        struct cut cut = offer->cuts[i];
        offer->cuts[i].to = round->parties[cut.demand].kept;
        if (!find_lack(round, want, node, offer, lack))
            cut = offer->cuts[--offer->count];
        offer->cuts[i] = cut;
    }
    rank_offer(round, want, offer);
    return true;
}

static bool suffices_alone(const struct round *round, const struct want *want,
                           const struct slot *slot)
{
    if (want->type == WANT_BUDGET)
        return slot->costs[want->measure] > 0;
    if (want->is_rough ? slot->node == NO_NODE : !room_allows(round->room, want->kind, slot->node))
        return false;
    const struct room_needs *needs = &round->room->kinds[want->kind].needs;
    const struct room_needs *held = &round->room->kinds[slot->kind].needs;
    if (want->type == WANT_LOAD)
        return room_need_of(held, needs->of[0].dimension) > 0;
    const int64_t *spare = room_row(round->room, round->room->free, slot->node);
    for (const struct room_need *need = needs->of; need < needs->of + needs_counted(round, want);
         need++)
        if (need->amount > spare[need->dimension] + room_need_of(held, need->dimension))
            return false;
    return true;
}

/*
 * Where the operator picks the workers, it may pick every useless one first. Gives the position
 * that is then reached, or -1, and puts a useful slot on top to stand for the one that goes.
 */
static int reach_blindly(struct round *round, const struct want *want, int demand, int top)
{
    struct slot *last = round_slot(round, demand, top), *useful = NULL;
    int useless = 0;
    for (int position = top; position >= 0; position--) {
        struct slot *slot = round_slot(round, demand, position);
        if (!slot->blind || slot->group != last->group)
            continue;
        if (!suffices_alone(round, want, slot))
            useless++;
        else if (!useful)
            useful = slot;
    }
    if (!useful)
        return -1;
    struct slot moved = *useful;
    moved.placed_below = last->placed_below;
    last->placed_below = useful->placed_below;
    *useful = *last;
    *last = moved;
    return top - useless;
}

/* The least harmful way in which one of this donor's slots helps. */
static bool find_offer(struct round *round, const struct want *want, int demand, struct offer *best)
{
    bool by_node = want->type == WANT_NODE || want->type == WANT_YIELD;
    int tried_node = NO_NODE, tried_group = NOBODY;
    struct offer offer;
    bool has_best = false;
    for (int position = round->parties[demand].kept - 1; position >= 0; position--) {
        const struct slot *slot = round_slot(round, demand, position);
        struct cut cut = {demand, size_without(round, demand, position)};
        if (!may_cut(round, want, cut, &offer.rank) ||
            (has_best && compare_harm(&offer.rank, &best->rank) >= 0))
            break;
        bool found = false;
        offer.count = 1;
        offer.cuts[0] = cut;
        if (!by_node) {
            found = suffices_alone(round, want, slot);
        } else if (slot->blind && slot->group != tried_group) {
            tried_group = slot->group;
            offer.cuts[0].to =
                size_without(round, demand, reach_blindly(round, want, demand, position));
            found = may_cut(round, want, offer.cuts[0], &offer.rank);
        } else if (!slot->blind && slot->node != tried_node &&
                   (want->is_rough ? slot->node != NO_NODE
                                   : tenants_could_free(round, want->kind, slot->node))) {
            tried_node = slot->node;
            found = offer_node(round, want, slot->node, &offer);
        }
        if (found && (!has_best || compare_harm(&offer.rank, &best->rank) < 0)) {
            *best = offer;
            has_best = true;
        }
    }
    return has_best;
}

static void vacate_slot(struct round *round, int demand, int position, bool undo)
{
    const struct slot *slot = round_slot(round, demand, position);
    int64_t sign = undo ? -1 : 1;
    struct demand_group *group = round_group(round, demand, slot->group);
    /* What a worker that does not exist yet was to have is free at once. */
    bool exists = position < round->parties[demand].own;
    group->share -= (int)sign;
    if (!exists) {
        group->granted -= (int)sign * slot->is_granted;
        grow_charge_quotas(round, group, !undo);
    }
    if (slot->node != NO_NODE) {
        if (exists)
            room_vacate(round->room, slot->kind, slot->node, undo);
        else
            room_take(round->room, slot->kind, slot->node, !undo);
        tenants_count(round, slot, (int)-sign);
        round->parties[demand].placed -= (int)sign;
    }
    for (int i = 0; i < BUDGETS_PER_JOB; i++) {
        int budget = demand_at(round, demand)->budgets[i];
        for (int measure = 0; budget != NOBODY && measure < MEASURE_COUNT; measure++) {
            int64_t refund = slot->costs[measure] > 0 ? sign * slot->costs[measure] : 0;
            round->budgets[budget].left[measure] += refund;
            round->budgets[budget].coming[measure] += exists ? refund : 0;
        }
    }
}

static void apply(struct round *round, const struct want *want, struct cut cut)
{
    struct party *party = &round->parties[cut.demand];
    VEC_PUSH(&round->moves, (struct move){.demand = cut.demand,
                                          .group = NOBODY,
                                          .kept = party->kept,
                                          .shrink = party->shrink});
    while (party->kept > cut.to)
        vacate_slot(round, cut.demand, --party->kept, false);
    enum reason reason = want->type == WANT_YIELD ? REASON_YIELD
                         : want->taker == NOBODY  ? REASON_BUDGET
                                                  : REASON_FAIR_SHARE;
    if (!want->is_due || cut.to >= party->own)
        return;
    /* A yield skips the waits that the other shrinks must keep, so it may take no more with it. */
    if (reason == REASON_YIELD || party->shrink.reason != REASON_YIELD)
        party->shrink = (struct shrink){reason, cut.to, want->taker, want->waiter,
                                        want->type == WANT_BUDGET ? want->budget : NOBODY};
    else if (demand_at(round, cut.demand)->yields_once)
        party->shrink.to = cut.to;
}

void donors_cut(struct round *round, int demand, struct shrink shrink)
{
    apply(round, &(struct want){.taker = NOBODY}, (struct cut){demand, shrink.to});
    round->parties[demand].shrink = shrink;
    grow_commit(round);
}

void donors_undo(struct round *round, const struct move *cut)
{
    struct party *party = &round->parties[cut->demand];
    while (party->kept < cut->kept)
        vacate_slot(round, cut->demand, party->kept++, true);
    party->shrink = cut->shrink;
    lineups_restore(round, cut->demand);
}

bool donors_rank(const struct round *round, int demand, bool is_yield, struct ranked *rank)
{
    struct cut cut = {demand, size_without(round, demand, round->parties[demand].kept - 1)};
    if (cut.to < 0)
        return false;
    struct ranked smallest = rank_cut(round, cut, is_yield);
    rank->cost = smallest.cost;
    rank->standing = smallest.standing;
    return true;
}

static struct donor_queue *queue_for(struct round *round, const struct want *want)
{
    if (want->type == WANT_BUDGET)
        return &round->budgets[want->budget].donors[want->measure];
    struct kind_state *kind = &round->kinds[want->kind];
    return want->type == WANT_NODE   ? &kind->for_nodes
           : want->type == WANT_LOAD ? &kind->for_load
                                     : &kind->for_yield;
}

static bool is_for_gpus(const struct round *round, const struct want *want)
{
    return (want->type == WANT_NODE || want->type == WANT_YIELD) &&
           round->room->kinds[want->kind].needs.gpus;
}

/* Moves the donor to the least harm at which it could help anybody who shares the donor list. */
static void demote(struct round *round, const struct want *want, struct donor_queue *queue,
                   int demand)
{
    struct want rough = {
        .type = want->type,
        .kind = want->kind,
        .waited = INT64_MAX,
        .taker = NOBODY,
        .is_rough = true,
    };
    struct offer offer;
    bool helps = is_for_gpus(round, want)
                     ? find_offer(round, &rough, demand, &offer)
                     : donors_rank(round, demand, want->type == WANT_YIELD, &offer.rank);
    queue_demote(queue, demand, helps ? &offer.rank : NULL);
}

/* False if it cannot help. Else it has an offer as good as its rank, or gets a worse rank. */
static bool appraise(struct round *round, const struct want *want, struct ranked *donor,
                     struct offer *offer)
{
    offer->count = 0;
    int64_t least_cost =
        want->type == WANT_YIELD ? tenants_least_lack(round, want->kind, donor) : 0;
    if (least_cost > donor->cost) {
        donor->cost = least_cost;
        return true;
    }
    if (!find_offer(round, want, donor->demand, offer))
        return false;
    if (compare_harm(&offer->rank, donor) > 0) {
        donor->cost = offer->rank.cost;
        donor->standing = offer->rank.standing;
        offer->count = 0;
    }
    return true;
}

/* Takers come ever better off and pods ever younger, so a donor that fails once is dropped. */
bool donors_give(struct round *round, const struct want *want)
{
    bool is_yield = want->type == WANT_YIELD, by_node = is_yield || want->type == WANT_NODE;
    struct donor_queue *queue = queue_for(round, want);
    if (!queue->list)
        queue->list =
            donor_list_for(round, is_yield,
                           is_for_gpus(round, want) ? round->room->kinds[want->kind].needs.of[0]
                                                    : (struct room_need){0});
    struct offer offer = {0};
    while (!offer.count) {
        const struct ranked *first = queue_first(queue);
        if (!first || (!is_yield && !is_fair(want, first)))
            return false;
        struct ranked donor = queue_take(queue, first);
        if (queue_is_done_with(queue, donor.demand) || !is_bound_by(round, want, donor.demand) ||
            (by_node && !tenants_within_reach(round, want->kind, &donor)))
            continue;
        bool helps = appraise(round, want, &donor, &offer);
        for (int i = 0; i < offer.count; i++)
            apply(round, want, offer.cuts[i]);
        if (offer.count)
            helps = donors_rank(round, donor.demand, is_yield, &donor);
        demote(round, want, queue, donor.demand);
        if (helps && !queue_is_done_with(queue, donor.demand))
            ranking_push(&queue->aside, donor, donors_hurt_less);
    }
    return true;
}
