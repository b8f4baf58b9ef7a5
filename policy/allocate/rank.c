/* Who is served first. */
#include "base/number.h"
#include "policy/allocate/state.h"

struct standing standing_at(const struct round *round, int index, int workers)
{
    const struct demand *demand = &round->in->demands.items[index];
    const struct party *party = &round->parties[index];
    int bid = workers - party->assured;
    struct standing standing = {
        .below_floor = workers < demand->floor,
        .claim = bid < 0                  ? CLAIM_ASSURED
                 : bid < party->bid_count ? CLAIM_BID
                                          : CLAIM_LEFTOVER,
        .priority = demand->priority,
        .level = (double)int_max(workers - demand->floor, 0) * party->unit / demand->weight,
    };
    if (standing.claim == CLAIM_BID)
        standing.level = -round->bids.items[party->first_bid + bid];
    return standing;
}

struct standing standing_now(const struct round *round, int demand)
{
    const struct party *party = &round->parties[demand];
    int held = round->in->demands.items[demand].fits ? party->placed : party->kept;
    return standing_at(round, demand, held + party->added);
}

static void rise(struct ranking *heap, size_t at, struct ranked entry, ranked_before *before)
{
    for (; at && before(&entry, &heap->items[(at - 1) / 2]); at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = entry;
}

void ranking_push(struct ranking *heap, struct ranked entry, ranked_before *before)
{
    VEC_PUSH(heap, entry);
    rise(heap, heap->count - 1, entry, before);
}

struct ranked ranking_pop(struct ranking *heap, ranked_before *before)
{
    struct ranked first = heap->items[0], last = heap->items[--heap->count];
    size_t at = 0;
    /* The last entry nearly always belongs at the bottom, so it is compared on the way back up. */
    for (size_t child = 1; child < heap->count; at = child, child = 2 * at + 1) {
        child += child + 1 < heap->count && before(&heap->items[child + 1], &heap->items[child]);
        heap->items[at] = heap->items[child];
    }
    rise(heap, at, last, before);
    return first;
}

static bool is_worse_off(const struct ranked *a, const struct ranked *b)
{
    int order = standing_compare(a->standing, b->standing);
    return order ? order < 0 : a->key < b->key;
}

void takers_enter(struct round *round, int demand)
{
    struct ranked entry = {
        .standing = standing_now(round, demand),
        .key = round->in->demands.items[demand].key,
        .demand = demand,
        .version = ++round->parties[demand].version,
    };
    ranking_push(&round->takers, entry, is_worse_off);
}

int takers_next(struct round *round)
{
    while (round->takers.count) {
        struct ranked entry = ranking_pop(&round->takers, is_worse_off);
        if (entry.version == round->parties[entry.demand].version)
            return entry.demand;
    }
    return NOBODY;
}
