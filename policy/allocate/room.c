#include "policy/allocate/room.h"

#include "base/cluster/placement.h"

#include <string.h>

struct keyed_node {
    uint64_t key;
    int node;
};

void room_init(struct room *room, int node_count, int dimensions, int kind_count)
{
    size_t cells = (size_t)node_count * (size_t)dimensions + 1;
    *room = (struct room){
        .node_count = node_count,
        .dimensions = dimensions,
        .kind_count = kind_count,
        .keys = xcalloc((size_t)node_count + 1, sizeof(uint64_t)),
        .capacity = xcalloc(cells, sizeof(int64_t)),
        .free = xcalloc(cells, sizeof(int64_t)),
        .leaving = xcalloc(cells, sizeof(int64_t)),
        .kinds = xcalloc((size_t)kind_count + 1, sizeof(struct room_kind)),
    };
    for (int i = 0; i < kind_count; i++)
        room->kinds[i].eligible = xcalloc(room_words(node_count), sizeof(uint64_t));
}

void room_copy(struct room *copy, const struct room *room)
{
    size_t nodes = (size_t)room->node_count;
    size_t amounts = nodes * (size_t)room->dimensions * sizeof(int64_t);
    room_init(copy, room->node_count, room->dimensions, room->kind_count);
    memcpy(copy->keys, room->keys, nodes * sizeof *room->keys);
    memcpy(copy->capacity, room->capacity, amounts);
    memcpy(copy->free, room->free, amounts);
    memcpy(copy->leaving, room->leaving, amounts);
    for (int i = 0; i < room->kind_count; i++) {
        copy->kinds[i].needs = room->kinds[i].needs;
        memcpy(copy->kinds[i].eligible, room->kinds[i].eligible,
               room_words(room->node_count) * sizeof(uint64_t));
    }
}

static int by_key(const void *left, const void *right)
{
    const struct keyed_node *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

void room_open(struct room *room)
{
    AUTO_FREE struct keyed_node *nodes = xcalloc((size_t)room->node_count + 1, sizeof *nodes);
    for (int i = 0; i < room->node_count; i++)
        nodes[i] = (struct keyed_node){room->keys[i], i};
    qsort(nodes, (size_t)room->node_count, sizeof *nodes, by_key);
    room->visits.count = 0;
    for (int i = 0; i < room->node_count; i++)
        VEC_PUSH(&room->visits, nodes[i].node);
}

void room_clear(struct room *room)
{
    for (int i = 0; i < room->kind_count; i++)
        free(room->kinds[i].eligible);
    free(room->kinds);
    free(room->keys);
    free(room->capacity);
    free(room->free);
    free(room->leaving);
    VEC_CLEAR(&room->visits);
    VEC_CLEAR(&room->gauges);
    *room = (struct room){0};
}

int64_t room_need_of(const struct room_needs *needs, int dimension)
{
    for (int i = 0; i < needs->count; i++)
        if (needs->of[i].dimension == dimension)
            return needs->of[i].amount;
    return 0;
}

static bool fits(const struct room *room, const struct room_needs *needs, int node, bool now)
{
    const int64_t *spare = room_row(room, room->free, node);
    const int64_t *leaving = room_row(room, room->leaving, node);
    for (const struct room_need *need = needs->of; need < needs->of + needs->count; need++)
        if (need->amount > spare[need->dimension] - (now ? leaving[need->dimension] : 0))
            return false;
    return true;
}

struct room_place room_find(struct room *room, int kind)
{
    struct room_kind *seeker = &room->kinds[kind];
    for (int later = 0; later < 2; later++) {
        for (size_t *at = &seeker->searched[later]; *at < room->visits.count; ++*at) {
            int node = room->visits.items[*at];
            if (room_allows(room, kind, node) && fits(room, &seeker->needs, node, !later))
                return (struct room_place){node, !later};
        }
    }
    return (struct room_place){NO_NODE, false};
}

/* The node gains (1) or loses (-1) what such a pod needs. */
static void shift(struct room *room, int kind, int node, int sign, bool is_leaving)
{
    const struct room_needs *needs = &room->kinds[kind].needs;
    for (const struct room_need *need = needs->of; need < needs->of + needs->count; need++) {
        room_row(room, room->free, node)[need->dimension] += sign * need->amount;
        if (is_leaving)
            room_row(room, room->leaving, node)[need->dimension] += sign * need->amount;
    }
    VEC_FOREACH (index, &room->gauges) {
        if (!room_allows(room, *index, node))
            continue;
        struct room_kind *gauged = &room->kinds[*index];
        double gain = (double)(sign * room_need_of(needs, gauged->needs.of[0].dimension));
        gauged->used -= gain;
        gauged->leaving += is_leaving ? gain : 0;
    }
    if (sign > 0)
        VEC_PUSH(&room->visits, node);
}

void room_take(struct room *room, int kind, int node, bool undo)
{
    shift(room, kind, node, undo ? 1 : -1, false);
}

void room_vacate(struct room *room, int kind, int node, bool undo)
{
    shift(room, kind, node, undo ? -1 : 1, true);
}

int room_slots(const struct room *room, int kind, int node)
{
    const struct room_needs *needs = &room->kinds[kind].needs;
    if (!fits(room, needs, node, true))
        return 0;
    int64_t slots = MOST_WORKERS;
    for (const struct room_need *need = needs->of; need < needs->of + needs->count; need++) {
        int64_t spare = room_row(room, room->free, node)[need->dimension] -
                        room_row(room, room->leaving, node)[need->dimension];
        if (spare / need->amount < slots)
            slots = spare / need->amount;
    }
    return (int)slots;
}

int64_t room_damage(const struct room *room, int kind, int victim)
{
    const struct room_needs *needs = &room->kinds[victim].needs;
    int64_t most = 0;
    for (const struct room_need *need = needs->of; need < needs->of + needs->count; need++) {
        int64_t taken = room_need_of(&room->kinds[kind].needs, need->dimension);
        int64_t spoiled = (taken + need->amount - 1) / need->amount;
        most = spoiled > most ? spoiled : most;
    }
    return most;
}

bool room_overlaps(const struct room *room, int kind, int other)
{
    for (size_t i = 0; i < room_words(room->node_count); i++)
        if (room->kinds[kind].eligible[i] & room->kinds[other].eligible[i])
            return true;
    return false;
}

static void start_gauge(struct room *room, int kind)
{
    struct room_kind *gauged = &room->kinds[kind];
    int dimension = gauged->needs.of[0].dimension;
    for (int node = 0; node < room->node_count; node++) {
        if (!room_allows(room, kind, node))
            continue;
        int64_t capacity = room_row(room, room->capacity, node)[dimension];
        gauged->capacity += (double)capacity;
        gauged->used += (double)(capacity - room_row(room, room->free, node)[dimension]);
        gauged->leaving += (double)room_row(room, room->leaving, node)[dimension];
    }
    gauged->gauged = true;
    VEC_PUSH(&room->gauges, kind);
}

bool room_within_load(struct room *room, int kind, double max_load, bool now)
{
    const struct room_kind *gauged = &room->kinds[kind];
    if (max_load >= 1)
        return true;
    if (!gauged->gauged)
        start_gauge(room, kind);
    double used = gauged->used + (now ? gauged->leaving : 0) + (double)gauged->needs.of[0].amount;
    /* Amounts are whole, so half of one absorbs the rounding of the product. */
    return used <= max_load * gauged->capacity + 0.5;
}
