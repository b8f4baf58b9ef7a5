#include "tests/unit/policy/crowd.h"

#include "base/number.h"

#include <math.h>

enum {
    POOLS = 4
};

void crowd_add_node(struct crowd *crowd, int gpus, int cpus, int pool)
{
    VEC_PUSH(&crowd->nodes,
             (struct crowd_node){{gpus * 1000LL, cpus * 1000LL, 110 * 1000LL}, .pool = pool});
}

int crowd_add_kind(struct crowd *crowd, int gpus, int cpus, unsigned pools)
{
    struct room_needs needs = {
        {{CROWD_GPUS, gpus * 1000LL}, {CROWD_CPUS, cpus * 1000LL}, {CROWD_PODS, 1000}},
        CROWD_DIMENSIONS,
        gpus,
        1,
    };
    if (!gpus)
        needs = (struct room_needs){{needs.of[CROWD_CPUS], needs.of[CROWD_PODS]}, 2, 0, 1};
    VEC_PUSH(&crowd->kinds, (struct crowd_kind){needs, pools, gpus * MONEY_UNIT + cpus});
    return (int)crowd->kinds.count - 1;
}

struct crowd_job *crowd_add_job(struct crowd *crowd, int kind, int floor, int wish)
{
    struct demand demand = {
        .key = crowd->jobs.count + 1,
        .weight = 1,
        .wish = wish,
        .floor = floor,
        .bounds = {.floor = floor, .cap = MOST_WORKERS, .step = 1},
        .fits = true,
        .shares = true,
        .ready = true,
        .patient = true,
        .max_load = 1,
        .budgets = {NOBODY, NOBODY},
    };
    VEC_PUSH(&crowd->jobs, (struct crowd_job){.demand = demand, .kind = kind});
    return &crowd->jobs.items[crowd->jobs.count - 1];
}

void crowd_slot(struct crowd *crowd, struct crowd_job *job, int node)
{
    const struct crowd_kind *kind = &crowd->kinds.items[job->kind];
    VEC_PUSH(&job->slots, (struct slot){
                              .state = node == NO_NODE ? SLOT_PENDING : SLOT_TAKEN,
                              .kind = job->kind,
                              .node = node,
                              .unschedulable = node == NO_NODE ? CROWD_NOW - HOUR : 0,
                              .costs = {kind->price, kind->needs.gpus},
                          });
}

void crowd_add_waiter(struct crowd *crowd, int kind, msec waited)
{
    VEC_PUSH(&crowd->waiters, (struct waiter){.key = crowd->waiters.count + 1,
                                              .kind = kind,
                                              .unschedulable = CROWD_NOW - waited});
}

static int pick(struct random *random, int low, int high)
{
    return (int)random_between(random, low, high);
}

static void make_up_terms(struct crowd *crowd, struct random *random, struct demand *demand)
{
    demand->priority = !pick(random, 0, 5);
    demand->weight = pick(random, 0, 2) ? 1 : pick(random, 1, 8) / 2.0;
    demand->yields = pick(random, 0, 1);
    demand->yield_after = pick(random, 0, 20) * MINUTE;
    demand->steady = !pick(random, 0, 15);
    demand->counts_free_gpus = !pick(random, 0, 9);
    demand->budgets[0] = 0;
    demand->budgets[1] =
        pick(random, 0, 2) ? NOBODY : pick(random, 1, (int)crowd->budgets.count - 1);
    if (!pick(random, 0, 4)) {
        for (int size = 1; size <= 32; size *= 2)
            demand->bounds.sizes[demand->bounds.size_count++] = size;
        demand->bounds.floor = demand->floor = bounds_at_least(&demand->bounds, demand->floor);
        demand->wish = bounds_at_least(&demand->bounds, demand->wish);
    }
}

/* A few tries at a node with room, which then counts as used in `used`. */
static int find_node(const struct crowd *crowd, struct random *random, int kind, int64_t *used)
{
    const struct crowd_kind *shape = &crowd->kinds.items[kind];
    for (int tries = 0; tries < 30; tries++) {
        size_t index = (size_t)pick(random, 0, (int)crowd->nodes.count - 1);
        const struct crowd_node *node = &crowd->nodes.items[index];
        bool fits = shape->pools >> node->pool & 1;
        for (size_t i = 0; i < CROWD_DIMENSIONS; i++)
            fits &=
                used[index * CROWD_DIMENSIONS + i] + node->foreign[i] + shape->needs.of[i].amount <=
                node->capacity[i];
        for (size_t i = 0; fits && i < CROWD_DIMENSIONS; i++)
            used[index * CROWD_DIMENSIONS + i] += shape->needs.of[i].amount;
        if (fits)
            return (int)index;
    }
    return NO_NODE;
}

void crowd_make_up(struct crowd *crowd, struct random *random, int nodes, int kinds, int jobs)
{
    int gpus = 0;
    for (int i = 0; i < nodes; i++) {
        int size = (int[]){1, 4, 8, 8, 8}[pick(random, 0, 4)];
        crowd_add_node(crowd, size, size * pick(random, 6, 12), pick(random, 0, POOLS - 1));
        crowd->nodes.items[i].foreign[CROWD_CPUS] = pick(random, 0, 4) * 1000LL;
        gpus += size;
    }
    for (int i = 0; i < kinds; i++)
        crowd_add_kind(crowd, (int[]){1, 1, 1, 1, 2, 4}[pick(random, 0, 5)], pick(random, 1, 10),
                       (unsigned)pick(random, 1, (1 << POOLS) - 1));
    VEC_PUSH(&crowd->budgets,
             (struct budget_limit){{NO_CAP, gpus * pick(random, 8, 20) / 10}, false});
    for (int i = 0; i < 3; i++)
        VEC_PUSH(&crowd->budgets,
                 (struct budget_limit){{gpus * MONEY_UNIT * pick(random, 5, 30) / 100, NO_CAP},
                                       pick(random, 0, 1)});

    AUTO_FREE int64_t *used = xcalloc((size_t)nodes * CROWD_DIMENSIONS, sizeof *used);
    int usual = int_max(gpus / jobs, 1);
    for (int i = 0; i < jobs; i++) {
        int floor = pick(random, 0, 2) ? 1 : pick(random, 0, 2);
        struct crowd_job *job =
            crowd_add_job(crowd, pick(random, 0, kinds - 1), floor, pick(random, 2, 24));
        make_up_terms(crowd, random, &job->demand);
        int size =
            pick(random, 0, 3) ? pick(random, 0, 1) : pick(random, 1, int_min(4 * usual, 24));
        size = bounds_at_least(&job->demand.bounds, size);
        while ((int)job->slots.count < size)
            crowd_slot(crowd, job, find_node(crowd, random, job->kind, used));
        job->demand.wish = int_max(job->demand.wish, size);
        job->demand.least = pick(random, 0, 15) ? 0 : size;
    }
    for (int i = pick(random, 0, 2 + jobs / 20); i > 0; i--)
        crowd_add_waiter(crowd, pick(random, 0, kinds - 1), pick(random, 1, 40) * MINUTE);
}

void crowd_add_curve(struct crowd_job *job, double hours, double serial)
{
    job->hours = hours;
    job->serial = serial;
    job->demand.curve = (struct demand_curve){
        .reach = int_max(job->demand.wish, (int)job->slots.count),
        .doubt = 0.05,
        .max_slowdown = 1.5,
    };
}

void crowd_make_up_curves(struct crowd *crowd, struct random *random)
{
    VEC_FOREACH (job, &crowd->jobs) {
        struct demand_curve *curve = &job->demand.curve;
        job->demand.yields_once = true;
        if (!pick(random, 0, 3))
            continue;
        crowd_add_curve(job, pick(random, 1, 1000), pick(random, 0, 30) / 100.0);
        job->clash = pick(random, 0, 3) ? 0 : pick(random, 1, 50) / 1000.0;
        curve->reach = pick(random, int_max((int)job->slots.count, 1), curve->reach);
        curve->restart_share = pick(random, 0, 20) / 100.0;
        curve->age = job->hours * pick(random, 0, 30) / 100;
        curve->done = pick(random, 0, 4) ? pick(random, 0, 90) / 100.0 : NAN;
    }
}

void crowd_clear(struct crowd *crowd)
{
    VEC_FOREACH (job, &crowd->jobs)
        VEC_CLEAR(&job->slots);
    VEC_CLEAR(&crowd->nodes);
    VEC_CLEAR(&crowd->kinds);
    VEC_CLEAR(&crowd->jobs);
    VEC_CLEAR(&crowd->waiters);
    VEC_CLEAR(&crowd->budgets);
}

static int *permutation(size_t count, struct random *shuffle)
{
    int *order = xcalloc(count + 1, sizeof *order);
    for (int i = 0; i < (int)count; i++) {
        int other = shuffle ? pick(shuffle, 0, i) : i;
        order[i] = order[other];
        order[other] = i;
    }
    return order;
}

static void present_nodes(const struct crowd *crowd, const int *numbers, struct room *room)
{
    room_init(room, (int)crowd->nodes.count, CROWD_DIMENSIONS, (int)crowd->kinds.count);
    for (int kind = 0; kind < room->kind_count; kind++)
        room->kinds[kind].needs = crowd->kinds.items[kind].needs;
    for (int i = 0; i < room->node_count; i++) {
        const struct crowd_node *node = &crowd->nodes.items[i];
        int number = numbers[i];
        room->keys[number] = (uint64_t)i + 1;
        for (int j = 0; j < CROWD_DIMENSIONS; j++) {
            room_row(room, room->capacity, number)[j] = node->capacity[j];
            room_row(room, room->free, number)[j] = node->capacity[j] - node->foreign[j];
        }
        for (int kind = 0; kind < room->kind_count; kind++)
            if (crowd->kinds.items[kind].pools >> node->pool & 1)
                room->kinds[kind].eligible[number / 64] |= (uint64_t)1 << (number % 64);
    }
}

static void present_job(const struct crowd *crowd, const struct crowd_job *job, const int *numbers,
                        struct allocation *allocation)
{
    const struct crowd_kind *kind = &crowd->kinds.items[job->kind];
    struct room *room = &allocation->room;
    struct demand demand = job->demand;
    demand.size = (int)job->slots.count;
    demand.first_slot = allocation->slots.count;
    demand.first_group = allocation->groups.count;
    demand.group_count = 1;
    demand.curve.first_rate = allocation->rates.count;
    for (int n = 0; demand.curve.reach && n <= demand.curve.reach; n++)
        VEC_PUSH(&allocation->rates,
                 n / (1 + job->serial * (n - 1) + job->clash * n * (n - 1)) / job->hours);
    VEC_PUSH(&allocation->demands, demand);
    VEC_PUSH(&allocation->groups, (struct demand_group){.kind = job->kind,
                                                        .size = demand.size,
                                                        .most = MOST_WORKERS,
                                                        .step = 1,
                                                        .costs = {kind->price, kind->needs.gpus}});
    VEC_FOREACH (each, &job->slots) {
        struct slot slot = *each;
        slot.node = slot.node == NO_NODE ? NO_NODE : numbers[slot.node];
        for (int i = 0; slot.node != NO_NODE && i < CROWD_DIMENSIONS; i++)
            room_row(room, room->free, slot.node)[i] -= room_need_of(&kind->needs, i);
        VEC_PUSH(&allocation->slots, slot);
    }
}

void crowd_present(const struct crowd *crowd, struct random *shuffle, struct allocation *allocation)
{
    AUTO_FREE int *numbers = permutation(crowd->nodes.count, shuffle);
    AUTO_FREE int *jobs = permutation(crowd->jobs.count, shuffle);
    AUTO_FREE int *waiters = permutation(crowd->waiters.count, shuffle);
    *allocation = (struct allocation){.now = CROWD_NOW};
    present_nodes(crowd, numbers, &allocation->room);
    for (size_t i = 0; i < crowd->jobs.count; i++)
        present_job(crowd, &crowd->jobs.items[jobs[i]], numbers, allocation);
    for (size_t i = 0; i < crowd->waiters.count; i++)
        VEC_PUSH(&allocation->waiters, crowd->waiters.items[waiters[i]]);
    VEC_FOREACH (budget, &crowd->budgets)
        VEC_PUSH(&allocation->budgets, *budget);
}

void crowd_obey(struct crowd *crowd, const struct allocation *allocation)
{
    AUTO_FREE int *added = xcalloc(crowd->jobs.count + 1, sizeof *added);
    VEC_FOREACH (promise, &allocation->promises)
        added[promise->demand]++;
    for (size_t i = 0; i < crowd->jobs.count; i++) {
        struct crowd_job *job = &crowd->jobs.items[i];
        const struct demand *demand = &allocation->demands.items[i];
        job->slots.count = 0;
        for (int at = 0; at < demand->grant.share - added[i]; at++)
            crowd_slot(crowd, job, allocation->slots.items[demand->first_slot + (size_t)at].node);
        if (job->demand.least)
            job->demand.least = demand->grant.share;
    }
    VEC_FOREACH (promise, &allocation->promises)
        crowd_slot(crowd, &crowd->jobs.items[promise->demand], promise->place.node);
    crowd->waiters.count = 0;
    VEC_FOREACH (waiter, &allocation->waiters) {
        if (waiter->place.node == NO_NODE)
            crowd->waiters.items[crowd->waiters.count++] = *waiter;
        for (int i = 0; waiter->place.node != NO_NODE && i < CROWD_DIMENSIONS; i++)
            crowd->nodes.items[waiter->place.node].foreign[i] +=
                crowd->kinds.items[waiter->kind].needs.of[i].amount;
    }
}
