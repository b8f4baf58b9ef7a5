/*
 * What each job is told. The scheduler picks its own nodes, so small workers could break up the
 * room that was found for large ones. Growth is cleared only if all the pods on their way land
 * whichever nodes it picks; the rest is deferred until they have.
 */
#include "base/number.h"
#include "policy/allocate/state.h"

enum {
    MOST_CONTENDERS = 64
};

/* The kinds of the pods that are on their way. */
struct contest {
    struct {
        int kind;
        int64_t workers;
        int64_t demand; /* its own workers, and the places that the others could spoil */
    } of[MOST_CONTENDERS];
    int count;
};

struct candidate {
    bool patient;
    struct standing standing;
    int unit;
    uint64_t key;
    int demand;
};

/* What the nodes of one kind look like once everybody is served. */
struct outlook {
    bool known;
    int spare;
    int rivals[2];
};

void grants_survey(struct round *round)
{
    for (int kind = 0; kind < round->room->kind_count; kind++) {
        struct kind_state *state = &round->kinds[kind];
        for (int node = 0; node < round->room->node_count; node++) {
            int slots =
                room_allows(round->room, kind, node) ? room_slots(round->room, kind, node) : 0;
            state->slots += slots;
            state->most_slots = int_max(state->most_slots, slots);
        }
    }
}

static int64_t free_gpus_for(const struct round *round, int demand)
{
    const struct room *room = round->room;
    int64_t gpus = 0;
    for (size_t word = 0; word < room_words(room->node_count); word++) {
        uint64_t counted = 0;
        for (int i = 0; i < (int)round->in->demands.items[demand].group_count; i++) {
            const struct room_kind *kind = &room->kinds[round_group(round, demand, i)->kind];
            uint64_t nodes = kind->needs.gpus ? kind->eligible[word] & ~counted : 0;
            int dimension = kind->needs.of[0].dimension;
            for (counted |= nodes; nodes; nodes &= nodes - 1) {
                int node = (int)word * 64 + __builtin_ctzll(nodes);
                int64_t spare = room_row(room, room->free, node)[dimension] -
                                room_row(room, room->leaving, node)[dimension];
                gpus += spare > 0 ? spare / 1000 / int_max(kind->needs.units_per_gpu, 1) : 0;
            }
        }
    }
    return gpus;
}

void grants_count_free_gpus(struct round *round)
{
    AUTO_FREE int *counted_for = xcalloc((size_t)round->room->kind_count + 1, sizeof(int));
    struct demand *demands = round->in->demands.items;
    for (int i = 0; i < (int)round->in->demands.count; i++) {
        if (!demands[i].counts_free_gpus)
            continue;
        int *like =
            demands[i].group_count == 1 ? &counted_for[round_group(round, i, 0)->kind] : NULL;
        demands[i].grant.free_gpus =
            like && *like ? demands[*like - 1].grant.free_gpus : free_gpus_for(round, i);
        if (like)
            *like = i + 1;
    }
}

static int64_t damage(const struct round *round, int kind, int victim)
{
    if (kind == victim)
        return 1;
    if (!room_overlaps(round->room, kind, victim))
        return 0;
    int64_t spoiled = room_damage(round->room, kind, victim);
    int most = int_max(round->kinds[victim].most_slots, 1);
    return spoiled < most ? spoiled : most;
}

static int64_t demand_on(const struct round *round, const struct contest *contest, int kind)
{
    int64_t demand = 0;
    for (int i = 0; i < contest->count; i++)
        if (contest->of[i].kind == kind)
            return contest->of[i].demand;
    for (int i = 0; i < contest->count; i++)
        demand += contest->of[i].workers * damage(round, contest->of[i].kind, kind);
    return demand;
}

static bool is_safe(const struct round *round, const struct contest *contest, int kind, int workers)
{
    if (contest->count == MOST_CONTENDERS ||
        demand_on(round, contest, kind) + workers > round->kinds[kind].slots)
        return false;
    for (int i = 0; i < contest->count; i++) {
        int victim = contest->of[i].kind;
        int64_t spoiled = workers * damage(round, kind, victim);
        if (spoiled && contest->of[i].demand + spoiled > round->kinds[victim].slots)
            return false;
    }
    return true;
}

static void contend(const struct round *round, struct contest *contest, int kind, int workers)
{
    int at = 0;
    while (at < contest->count && contest->of[at].kind != kind)
        at++;
    if (!workers || at == MOST_CONTENDERS)
        return;
    if (at == contest->count) {
        contest->of[at].demand = demand_on(round, contest, kind);
        contest->of[at].kind = kind;
        contest->of[at].workers = 0;
        contest->count++;
    }
    contest->of[at].workers += workers;
    for (int i = 0; i < contest->count; i++)
        contest->of[i].demand += workers * damage(round, kind, contest->of[i].kind);
}

static void clear_or_defer(struct round *round, struct contest *contest, int index)
{
    struct demand *demand = &round->in->demands.items[index];
    bool safe = !demand->patient || demand->grant.share == round->parties[index].ceiling;
    for (int i = 0; safe && demand->fits && i < (int)demand->group_count; i++) {
        const struct demand_group *group = round_group(round, index, i);
        safe = !group->granted || is_safe(round, contest, group->kind, group->granted);
    }
    safe |= round->in->is_rehearsal;
    demand->grant.deferred = !safe;
    demand->grant.limits.cleared_wish = safe ? demand->wish : 0;
    /* Also if it has to wait: a job that gave way to it must not grow back into its place. */
    for (int i = 0; demand->fits && i < (int)demand->group_count; i++)
        contend(round, contest, round_group(round, index, i)->kind,
                round_group(round, index, i)->granted);
}

/* Those that have waited for long, then the worst off, then the workers hardest to place. */
static int by_turn(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->patient != b->patient)
        return a->patient ? 1 : -1;
    int order = standing_compare(a->standing, b->standing);
    if (order)
        return order;
    return a->unit != b->unit ? b->unit - a->unit : (a->key > b->key) - (a->key < b->key);
}

/* Room that pods are leaving for somebody must not be nibbled at meanwhile. */
static void contend_for_awaited_room(struct round *round, struct contest *contest)
{
    VEC_FOREACH (promise, &round->in->promises) {
        int node = promise->place.node;
        if (!promise->place.now && !round->node_was_cut[node] &&
            round->in->demands.items[promise->demand].ready &&
            round->parties[promise->demand].own == round->in->demands.items[promise->demand].size)
            round->kinds[round_group(round, promise->demand, promise->group)->kind].stale++;
    }
    for (int kind = 0; kind < round->room->kind_count; kind++)
        contend(round, contest, kind, round->kinds[kind].stale);
}

static void clear_growth(struct round *round)
{
    VEC(struct candidate) candidates = {0};
    for (int i = 0; i < (int)round->in->demands.count; i++) {
        const struct demand *demand = &round->in->demands.items[i];
        if (demand->ready && round->parties[i].ceiling > demand->size)
            VEC_PUSH(&candidates,
                     (struct candidate){demand->patient, standing_at(round, i, demand->size),
                                        round->parties[i].unit, demand->key, i});
    }
    if (!candidates.count)
        return;
    qsort(candidates.items, candidates.count, sizeof *candidates.items, by_turn);
    struct contest contest = {0};
    for (int kind = 0; kind < round->room->kind_count; kind++)
        contend(round, &contest, kind, round->kinds[kind].fresh);
    size_t next = 0;
    for (; next < candidates.count && !candidates.items[next].patient; next++)
        clear_or_defer(round, &contest, candidates.items[next].demand);
    contend_for_awaited_room(round, &contest);
    for (; next < candidates.count; next++)
        clear_or_defer(round, &contest, candidates.items[next].demand);
    VEC_CLEAR(&candidates);
}

/* Keeps the two that hold most above their minimums, so that each of them can name the other. */
static void note_rival(const struct round *round, int *rivals, int demand)
{
    const struct demand *demands = round->in->demands.items;
    for (int i = 0; i < 2 && demand != NOBODY && demand != rivals[i]; i++) {
        int held = rivals[i];
        int lead = held == NOBODY ? 1
                                  : (demands[demand].grant.share - demands[demand].floor) -
                                        (demands[held].grant.share - demands[held].floor);
        if (lead > 0 || (lead == 0 && demands[demand].key < demands[held].key)) {
            rivals[i] = demand;
            demand = held;
        }
    }
}

static void note_holder(const struct round *round, int *holders, int demand, int node)
{
    const struct demand *holder = &round->in->demands.items[demand];
    if (node != NO_NODE && holder->shares && holder->grant.share > holder->floor)
        note_rival(round, holders + 2 * (size_t)node, demand);
}

/* Two for each node. */
static int *find_holders(const struct round *round)
{
    size_t count = 2 * (size_t)round->room->node_count;
    int *holders = xcalloc(count + 1, sizeof *holders);
    for (size_t i = 0; i < count; i++)
        holders[i] = NOBODY;
    for (int demand = 0; demand < (int)round->in->demands.count; demand++)
        for (int position = 0; position < round->parties[demand].kept; position++)
            note_holder(round, holders, demand, round_slot(round, demand, position)->node);
    return holders;
}

static struct outlook look_out(const struct round *round, const int *holders, int kind)
{
    struct outlook outlook = {true, 0, {NOBODY, NOBODY}};
    for (int node = 0; node < round->room->node_count; node++) {
        if (!room_allows(round->room, kind, node))
            continue;
        outlook.spare = int_min(outlook.spare + room_slots(round->room, kind, node), MOST_WORKERS);
        note_rival(round, outlook.rivals, holders[2 * (size_t)node]);
        note_rival(round, outlook.rivals, holders[2 * (size_t)node + 1]);
    }
    return outlook;
}

static enum reason limit_of(const struct demand *demand, const struct party *party)
{
    const struct grant *grant = &demand->grant;
    int ceiling = party->ceiling;
    if (ceiling >= demand->wish)
        return REASON_NONE;
    if (ceiling >= party->most)
        return REASON_NO_GAIN;
    if (grant->obstacle >= OBSTACLE_MONEY)
        return REASON_BUDGET;
    bool is_crowded = grant->obstacle <= OBSTACLE_LOAD;
    if (!demand->fits)
        return grant->share > ceiling ? REASON_FAIR_SHARE : REASON_ALLOWED_SIZES;
    return is_crowded && demand->shares && grant->rival != NOBODY ? REASON_FAIR_SHARE
                                                                  : REASON_NO_ROOM;
}

static void write_grant(struct round *round, int index)
{
    struct demand *demand = &round->in->demands.items[index];
    const struct party *party = &round->parties[index];
    struct grant *grant = &demand->grant;
    grant->limits = (struct share){
        .growth_limit = limit_of(demand, party),
        .ceiling = party->ceiling,
        .shrink_reason = party->shrink.reason,
        .shrink_to = party->shrink.to,
    };
    grant->for_demand = party->shrink.for_demand;
    grant->for_waiter = party->shrink.for_waiter;
    grant->for_budget = party->shrink.for_budget;
}

void grants_issue(struct round *round)
{
    struct demand *demands = round->in->demands.items;
    int count = (int)round->in->demands.count;
    for (int i = 0; i < count; i++)
        demands[i].grant.share = round->parties[i].kept + round->parties[i].added;
    AUTO_FREE int *holders = find_holders(round);
    AUTO_FREE struct outlook *outlooks =
        xcalloc((size_t)round->room->kind_count + 1, sizeof *outlooks);
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < (int)demands[i].group_count; j++) {
            struct demand_group *group = round_group(round, i, j);
            struct outlook *outlook = &outlooks[group->kind];
            if (!outlook->known)
                *outlook = look_out(round, holders, group->kind);
            group->spare = outlook->spare;
            if (demands[i].grant.rival == NOBODY)
                demands[i].grant.rival = outlook->rivals[outlook->rivals[0] == i];
        }
        write_grant(round, i);
    }
    clear_growth(round);
}
