/*
 * What equal shares would give each job: an allocation of a copy in which all start from their
 * minimums. That hardly depends on what they hold now, so acting on it does not change it.
 */
#include "base/number.h"
#include "policy/allocate/state.h"

#define COPY_ALL(to, from)                                                                         \
    for (size_t item = 0; item < (from)->count; item++)                                            \
    VEC_PUSH(to, (from)->items[item])

static void give_back(struct allocation *copy, const struct demand *demand, const struct slot *slot)
{
    struct demand_group *group = &copy->groups.items[demand->first_group + (size_t)slot->group];
    group->size--;
    if (slot->node != NO_NODE && demand->shares)
        room_take(&copy->room, slot->kind, slot->node, true);
    if (slot->state != SLOT_TAKEN && slot->state != SLOT_PENDING)
        return;
    const struct charge *charges = copy->charges.items;
    for (size_t i = group->first_charge; i < group->first_charge + group->charge_count; i++)
        copy->quotas.items[charges[i].quota] += charges[i].amount;
}

static void start_over(struct allocation *copy, struct demand *demand, int useful)
{
    struct slot *slots = copy->slots.items;
    demand->wish =
        int_min(demand->least_growth > MOST_WORKERS ? demand->size : demand->wish, useful);
    while (demand_is_divided(copy, demand) && !demand->steady &&
           demand->size > int_max(demand->least, demand->floor))
        give_back(copy, demand, &slots[demand->first_slot + (size_t)--demand->size]);
    for (size_t i = 0; !demand->shares && i < (size_t)demand->size; i++)
        if (slots[demand->first_slot + i].node == NO_NODE)
            slots[demand->first_slot + i].state = SLOT_EMPTY;
    demand->least = demand->size;
    demand->least_growth = 0;
    demand->curve = (struct demand_curve){0};
    demand->cautious = demand->ready = demand->counts_free_gpus = false;
}

static int by_standing(const void *left, const void *right)
{
    return standing_compare(*(const struct standing *)left, *(const struct standing *)right);
}

/* A worker that a job has won only by a tie is not owed to it, unless it has that worker now. */
static void take_shares(struct round *round, const struct demand *results)
{
    int count = (int)round->in->demands.count;
    AUTO_FREE struct standing *refused = xcalloc((size_t)count, sizeof *refused);
    size_t refusals = 0;
    for (int i = 0; i < count; i++)
        if (results[i].grant.share < results[i].wish)
            refused[refusals++] = standing_at(round, i, results[i].grant.share);
    qsort(refused, refusals, sizeof *refused, by_standing);
    for (int i = 0; i < count; i++) {
        struct demand *demand = &round->in->demands.items[i];
        int share = results[i].grant.share, less = bounds_at_most(&demand->bounds, share - 1);
        struct standing last = standing_at(round, i, less);
        bool is_odd = less >= int_max(demand->floor, 1) && demand->size < share &&
                      bsearch(&last, refused, refusals, sizeof *refused, by_standing);
        demand->grant.equal_share = is_odd ? less : share;
    }
}

void equal_find_shares(struct round *round)
{
    const struct allocation *in = round->in;
    struct allocation copy = {.now = in->now};
    room_copy(&copy.room, &in->room);
    COPY_ALL(&copy.demands, &in->demands);
    COPY_ALL(&copy.groups, &in->groups);
    COPY_ALL(&copy.slots, &in->slots);
    COPY_ALL(&copy.charges, &in->charges);
    COPY_ALL(&copy.quotas, &in->quotas);
    COPY_ALL(&copy.budgets, &in->budgets);
    COPY_ALL(&copy.departures, &in->departures);
    VEC_FOREACH (group, &copy.groups)
        group->doomed = 0;
    for (size_t i = 0; i < copy.demands.count; i++)
        start_over(&copy, &copy.demands.items[i], round->parties[i].useful);
    allocate(&copy);
    take_shares(round, copy.demands.items);
    allocation_clear(&copy);
}
