/* What the files of the allocation step share. */
#pragma once

#include "policy/allocate/allocate.h"

/* What entitles a job to one more worker, strongest first. */
enum claim {
    CLAIM_ASSURED,
    CLAIM_BID,
    CLAIM_LEFTOVER,
};

/* How well off a job is. It never gets worse off by having more workers. */
struct standing {
    bool below_floor;
    unsigned char claim; /* an enum claim */
    int priority;
    double level; /* GPUs above its floor, over its weight; for CLAIM_BID, the bid negated */
};

struct ranked {
    int64_t cost; /* for a yield: the GPUs that are given up */
    struct standing standing;
    uint64_t key;
    int demand, version;
    int first_reach, reach_count; /* for a donor: the nodes of the slots that it can give */
};

typedef bool ranked_before(const struct ranked *a, const struct ranked *b);

struct ranking {
    struct ranked *items;
    size_t count, capacity;
};

/* The donors that may still help with one kind of want. */
struct donor_queue {
    struct donor_list *list;
    int passed;           /* its place in that */
    struct ranking aside; /* donors behind that place, by the harm of meeting this want */
};

struct shrink {
    enum reason reason;
    int to;
    int for_demand, for_waiter, for_budget;
};

struct party {
    int unit;               /* the GPUs of a worker, and at least 1 */
    int own;                /* its slots that exist and that no earlier pass has cut */
    struct slot *new_slots; /* after those: what it has gained in earlier passes */
    int kept;               /* the first of all these, which are not cut */
    int placed;             /* of those, the ones that have a node */
    int added;              /* workers that have no slot yet */
    int next_unplaced;      /* no slot below this is still to be tried */
    bool received;          /* it has gained in this pass, so it gives nothing */
    int version;            /* of its entry among the takers */
    struct shrink shrink;

    int most, least_growth; /* the demand's wish and step, or as its curve narrows them */
    int useful, assured;
    int back_to;              /* the size at which it was faster; else 0 */
    int first_bid, bid_count; /* for each worker above `assured` */

    int ceiling;
    bool must_wait; /* a step needs what is not free yet, and so do all later ones */
};

struct kind_state {
    struct donor_queue for_nodes, for_load, for_yield;
    int hopeless_step; /* no step this large can be had; else 0 */
    int64_t slots;     /* before anything is placed */
    int most_slots;    /* on one node */
    bool is_yielded_to;
    int fresh, stale; /* unbound pods that were given a place */
};

struct budget_state {
    int64_t left[MEASURE_COUNT], coming[MEASURE_COUNT]; /* the second is part of the first */
    bool unpriced[MEASURE_COUNT];
    struct donor_queue donors[MEASURE_COUNT];
};

struct tenant {
    int demand, position;
};

/* Either a worker was added at `place`, or the demand was cut from `kept`. */
struct move {
    int demand, group; /* the group is NOBODY for a cut */
    struct room_place place;
    int kept;
    struct shrink shrink;
};

/* A worker added in this pass. `place.now` says that it need not wait. */
struct gain {
    int demand, group;
    struct room_place place;
};

/* What somebody lacks. */
struct want {
    enum {
        WANT_NODE,
        WANT_LOAD,
        WANT_YIELD,
        WANT_BUDGET,
    } type;
    int kind;
    int budget;
    enum measure measure;
    msec waited;
    int taker;  /* or NOBODY */
    int waiter; /* or NOBODY */
    struct standing standing;
    bool is_rough; /* only the GPUs count, on any node */
    bool is_due;   /* the shrink is asked for now, and not merely foreseen */
};

struct round {
    struct allocation *in;
    struct room *room;
    struct party *parties;
    struct kind_state *kinds;
    struct budget_state *budgets;
    struct ranking takers, donors, yielders;
    struct tenant *tenants; /* by node */
    int *first_tenant;
    int64_t *givable; /* like room->free: what the donors hold */
    VEC(struct donor_list *) lineups;
    VEC(int) reach;
    VEC(double) bids;
    bool *node_was_cut;
    VEC(struct move) moves; /* of the step being tried */
    VEC(struct gain) gains;
    VEC(struct want) yields; /* the first that was met, of each kind */
    struct slot *new_slots;
    size_t new_slot_count;
    bool has_cut; /* in this pass */
};

/* The slots that exist and are not cut. */
static inline int party_own(const struct party *party)
{
    return party->kept < party->own ? party->kept : party->own;
}

static inline struct slot *round_slot(const struct round *round, int demand, int position)
{
    const struct party *party = &round->parties[demand];
    if (position >= party->own)
        return &party->new_slots[position - party->own];
    return &round->in->slots.items[round->in->demands.items[demand].first_slot + (size_t)position];
}

static inline struct demand_group *round_group(const struct round *round, int demand, int group)
{
    return &round->in->groups.items[round->in->demands.items[demand].first_group + (size_t)group];
}

/* Below 0 if `a` is worse off, and so served first. */
static inline int standing_compare(struct standing a, struct standing b)
{
    if (a.below_floor != b.below_floor)
        return a.below_floor ? -1 : 1;
    if (a.priority != b.priority)
        return a.priority > b.priority ? -1 : 1;
    if (a.claim != b.claim)
        return a.claim < b.claim ? -1 : 1;
    return a.level < b.level ? -1 : a.level > b.level;
}

/* Below 0 if `a` hurts less. */
static inline int compare_harm(const struct ranked *a, const struct ranked *b)
{
    return a->cost != b->cost ? (a->cost < b->cost ? -1 : 1)
                              : standing_compare(b->standing, a->standing);
}

static inline bool donors_hurt_less(const struct ranked *a, const struct ranked *b)
{
    int order = compare_harm(a, b);
    return order ? order < 0 : a->key > b->key;
}

/* rank.c */

struct standing standing_at(const struct round *round, int demand, int workers);
struct standing standing_now(const struct round *round, int demand);
void ranking_push(struct ranking *heap, struct ranked entry, ranked_before *before);
struct ranked ranking_pop(struct ranking *heap, ranked_before *before);
/* Enters the demand, or moves it, among those who are served in turn. */
void takers_enter(struct round *round, int demand);
/* The worst off, or NOBODY. */
int takers_next(struct round *round);

/* speed.c */

/* Sets what each party is assured of and bids. Before the room is touched. */
void speed_rank(struct round *round);

/* equal.c */

/* Sets each grant's equal_share. */
void equal_find_shares(struct round *round);

/* donors.c */

/* Sets the harm of its smallest cut, which no offer of its own can beat. False if it has none. */
bool donors_rank(const struct round *round, int demand, bool is_yield, struct ranked *rank);
/* Cuts the jobs that can best spare what is wanted. False if none can. */
bool donors_give(struct round *round, const struct want *want);
/* Cuts one job for good, whatever its standing. */
void donors_cut(struct round *round, int demand, struct shrink shrink);
void donors_undo(struct round *round, const struct move *cut);

/* donor_queue.c */

/* Wants that are not for a node's GPUs share the donor list whose amount is 0. */
struct donor_list *donor_list_for(struct round *round, bool is_yield, struct room_need gpus);
/* After a cut of this demand has been undone. */
void lineups_restore(struct round *round, int demand);
void lineups_clear(struct round *round);
/* The donor that may hurt least, or NULL. */
const struct ranked *queue_first(struct donor_queue *queue);
struct ranked queue_take(struct donor_queue *queue, const struct ranked *first);
/* The donor is out of the donor list, or will come up in it again. */
bool queue_is_done_with(const struct donor_queue *queue, int demand);
/* For all who share the donor list: it cannot give for less harm than `bound`, or with NULL at all.
 */
void queue_demote(struct donor_queue *queue, int demand, const struct ranked *bound);
/* Donors that were passed over may be of use again. */
void queue_rewind(struct donor_queue *queue);
void queue_clear(struct donor_queue *queue);

/* tenants.c */

void tenants_gather(struct round *round);
void tenants_clear(struct round *round);
/* After one of the demand's slots has got a node. */
void tenants_number_slots(struct round *round, int demand);
/* The slot can be given (1), or no longer (-1). */
void tenants_count(struct round *round, const struct slot *slot, int sign);
/* Whether such a pod would fit if all who can gave way: on a node, or on any of a donor's. */
bool tenants_could_free(const struct round *round, int kind, int node);
bool tenants_within_reach(const struct round *round, int kind, const struct ranked *donor);
/* The fewest GPUs that would have to be freed on one of those nodes. */
int64_t tenants_least_lack(const struct round *round, int kind, const struct ranked *donor);

/* grow.c */

/* Whether it has to share something that runs out: room, or a budget. */
bool demand_is_divided(const struct allocation *in, const struct demand *demand);
/* Moves the demand to its next allowed size, if that can be had. */
bool grow_one_step(struct round *round, int demand);
/* Takes the quota of one worker, or with `undo` returns it. NOBODY, or the quota that is short. */
int grow_charge_quotas(struct round *round, const struct demand_group *group, bool undo);
/* The moves made so far stand. */
void grow_commit(struct round *round);

/* gains.c */

/* Ends a pass. */
void gains_slot(struct round *round);
/* After the last pass. */
void gains_promise(struct round *round);

/* grant.c */

/* Before anything is placed. */
void grants_survey(struct round *round);
/* Once the pods that exist have their places. */
void grants_count_free_gpus(struct round *round);
void grants_issue(struct round *round);
