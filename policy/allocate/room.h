/* The nodes as plain numbers, on which scheduling is tried out. */
#pragma once

#include "base/alloc.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    MOST_DIMENSIONS = 32, /* resources that are told apart, the pod slot included */
    MOST_NEEDS = 12,      /* of those, in one pod */
    NO_NODE = -1,
};

struct room_need {
    int dimension;
    int64_t amount; /* above 0 */
};

/* What the pods of one shape need. The first need is their GPUs, or else their CPUs. */
struct room_needs {
    struct room_need of[MOST_NEEDS];
    int count;
    int gpus;
    int units_per_gpu; /* of the first need; 0 stands for 1 */
};

struct room_kind {
    struct room_needs needs;
    uint64_t *eligible; /* a bit for each node that such a pod may land on */

    size_t searched[2]; /* how much of `visits` has no place for it: now, and later */
    bool gauged;        /* the rest is kept, in its first need, over its nodes */
    double capacity, used, leaving;
};

/* Amounts are by node, then dimension: see room_row(). */
struct room {
    int node_count, dimensions, kind_count;
    uint64_t *keys; /* nodes are tried in the order of these */
    int64_t *capacity;
    int64_t *free;    /* once the pods that are leaving have left */
    int64_t *leaving; /* the part of `free` that they still hold */
    struct room_kind *kinds;

    VEC(int) visits; /* every node, and then each again whenever it gains room */
    VEC(int) gauges; /* the kinds that are gauged */
};

struct room_place {
    int node; /* or NO_NODE */
    bool now; /* it is free already */
};

/* All amounts start at 0, and no node is eligible. */
void room_init(struct room *room, int node_count, int dimensions, int kind_count);
/* Call it once the amounts are filled in, before anything is placed. */
void room_open(struct room *room);
/* Of one that is not open yet. */
void room_copy(struct room *copy, const struct room *room);
void room_clear(struct room *room);

static inline size_t room_words(int node_count)
{
    return (size_t)node_count / 64 + 1;
}

static inline int64_t *room_row(const struct room *room, int64_t *amounts, int node)
{
    return amounts + (size_t)node * (size_t)room->dimensions;
}

static inline bool room_allows(const struct room *room, int kind, int node)
{
    return node >= 0 && room->kinds[kind].eligible[node / 64] >> (node % 64) & 1;
}

int64_t room_need_of(const struct room_needs *needs, int dimension);

/* The first node with room now, or else the first that will have it. Takes nothing. */
struct room_place room_find(struct room *room, int kind);
/* A pod takes a place or, with `undo`, never did. */
void room_take(struct room *room, int kind, int node, bool undo);
/* A pod starts to leave or, with `undo`, stays after all. */
void room_vacate(struct room *room, int kind, int node, bool undo);

/* How many more such pods a node holds now, eligible or not. */
int room_slots(const struct room *room, int kind, int node);
/* The most places for `victim` that one pod of `kind` can spoil, wherever it lands. */
int64_t room_damage(const struct room *room, int kind, int victim);
bool room_overlaps(const struct room *room, int kind, int other);
/* Whether one more such pod keeps its nodes within `max_load`: now, or later. */
bool room_within_load(struct room *room, int kind, double max_load, bool now);
