/*
 * The nodes that the modelled jobs of a dry run would have had, taken together.
 *
 * Each modelled worker sits in the place of some real one, at first its own. A shrink leaves places
 * vacant, and a node with none taken would go. A worker that comes later takes a vacant place on a
 * node that would still be there, as the scheduler would have it. Only if there is none does a node
 * come back, from the pool that the autoscaler has lately been buying from.
 */
#include "agent/history/bill_state.h"

#include "agent/core/agent.h"
#include "agent/history/dry_run.h"
#include "agent/prices/prices.h"
#include "providers/kube/cluster.h"

#include <math.h>
#include <string.h>

#define ROUNDING 1e-6

enum {
    MOST_MERGED = 200 /* at a time */
};

/* The workers of a new node arrive within this. */
static const msec filling = 10 * SECOND;

static void credit_tenants(const struct billed_node *node, double amount)
{
    double whole = billed_node_workers(node);
    for (struct tenancy *tenancy = node->tenancies; tenancy && whole > 0; tenancy = tenancy->next)
        tenancy->tenant->sums[TALLY_DRY_NODE_SAVING] += amount * tenancy->share / whole;
}

static double modelled_price(const struct billed_node *node)
{
    return node->would_cost > 0 && node->price > 0 ? node->would_cost : node->price;
}

static double vacancy(const struct billed_node *node)
{
    double vacant = billed_node_workers(node);
    for (const struct tenancy *tenancy = node->seated; tenancy; tenancy = tenancy->next_seated)
        vacant -= tenancy->share;
    return vacant + ROUNDING;
}

static double seated_share(const struct billed_node *node)
{
    return billed_node_workers(node) + ROUNDING - vacancy(node);
}

void bill_model_accrue(const struct billed_node *node, msec since, msec now)
{
    msec goes = node->would_go_at ? time_earliest(time_latest(node->would_go_at, since), now) : now;
    double cheaper = (node->price - modelled_price(node)) * ledger_hours(goes - since);
    double seated = seated_share(node);
    /* Its price in another pool falls on those who would sit there. */
    for (struct tenancy *worker = node->seated; worker && seated > ROUNDING;
         worker = worker->next_seated)
        worker->tenant->sums[TALLY_DRY_NODE_SAVING] += cheaper * worker->share / seated;
    credit_tenants(node, (node->seated ? 0 : cheaper) + node->price * ledger_hours(now - goes));
}

static bool would_be_there(const struct bill *bill, const struct billed_node *node)
{
    return node->seated || node->is_shared ||
           (node->was_seated && (!node->would_go_at || node->would_go_at > agent_now(bill->agent)));
}

static struct billed_node *find_seat(const struct bill *bill, const struct tenancy *worker)
{
    struct billed_node *own = worker->node, *gone = vacancy(own) >= worker->share ? own : NULL;
    if (gone && (would_be_there(bill, own) || worker->share >= 1))
        return own;
    for (struct billed_node *node = bill->nodes; node; node = node->hh.next) {
        if (!node->tenancies || vacancy(node) < worker->share ||
            !text_equal(node->pool.instance_type, own->pool.instance_type))
            continue;
        const struct kube_node *real = cluster_node(bill->agent->cluster, node->name);
        if (!real || placement_obstacle(worker->shape, &real->shape))
            continue;
        if (would_be_there(bill, node))
            return node;
        gone = gone ? gone : node;
    }
    return gone ? gone : own;
}

/* From the pool of the latest purchase. Without a recent one, spot is taken to have room. */
static void choose_pool(struct bill *bill, struct billed_node *node, const struct tenancy *worker)
{
    msec recent = agent_now(bill->agent) - MARKET_MEMORY, latest = 0;
    node->would_be = node->pool;
    for (const struct billed_node *other = bill->nodes; other; other = other->hh.next) {
        const struct kube_node *real = cluster_node(bill->agent->cluster, other->name);
        if (!real || !text_equal(other->pool.instance_type, node->pool.instance_type) ||
            placement_obstacle(worker->shape, &real->shape))
            continue;
        bool is_latest = other->born && other->born >= time_latest(recent, latest);
        if (is_latest || (!latest && !node->would_be.spot && other->pool.spot))
            node->would_be = other->pool;
        latest = is_latest ? other->born : latest;
    }
}

void bill_model_consolidate(struct bill *bill)
{
    for (struct billed_node *node = bill->nodes; node; node = node->hh.next) {
        if (node->seated && *node->would_be.instance_type && !node->would_be.spot) {
            bill_accrue(bill, node);
            choose_pool(bill, node, node->seated);
            bill_reprice(bill, node);
        }
    }
}

static void seat(struct bill *bill, struct tenancy *worker, struct billed_node *node)
{
    bill_accrue(bill, node);
    if (!node->seated && node->would_go_at && node->would_go_at < agent_now(bill->agent)) {
        choose_pool(bill, node, worker);
        credit_tenants(node, -node->price * ledger_hours(bill->delays.boot));
    }
    node->would_go_at = 0;
    node->was_seated = true;
    worker->seat = node;
    DL_APPEND2(node->seated, worker, prev_seated, next_seated);
}

static void unseat(struct bill *bill, struct tenancy *worker)
{
    bill_accrue(bill, worker->seat);
    DL_DELETE2(worker->seat->seated, worker, prev_seated, next_seated);
}

static bool precedes(const struct tenancy *a, const struct tenancy *b)
{
    return a->group != b->group ? a->group < b->group : a->rank < b->rank;
}

/* Real workers have left the node, and their places with them. */
static void move_excess(struct bill *bill, struct billed_node *node)
{
    while (node->seated && vacancy(node) < 0) {
        struct tenancy *worker = node->seated;
        while (worker && worker->node == node)
            worker = worker->next_seated;
        if (!worker)
            return;
        unseat(bill, worker);
        seat(bill, worker, find_seat(bill, worker));
        bill_reprice(bill, worker->seat);
    }
}

/* As policy/nodes/whole_nodes.h has it: nodes that stay anyway, then the fullest and cheapest. */
static int by_keeping_order(const void *left, const void *right)
{
    const struct billed_node *a = *(void *const *)left, *b = *(void *const *)right;
    bool a_stays = a->seated || a->is_shared, b_stays = b->seated || b->is_shared;
    if (a_stays != b_stays)
        return b_stays - a_stays;
    if (a->leaving != b->leaving)
        return b->leaving - a->leaving;
    double a_price = modelled_price(a), b_price = modelled_price(b);
    return a_price != b_price ? (a_price < b_price ? -1 : 1) : strcmp(a->name, b->name);
}

/* Gives the lowest ranks of one group, which are all unseated, the seats that are best kept. */
static void keep_best_seats(struct tenancy *workers, const struct tenancy *end, int group)
{
    VEC(struct billed_node *) seats = {0};
    for (struct tenancy *worker = workers; worker != end; worker++) {
        if (worker->seat && worker->group == group) {
            worker->seat->leaving++;
            VEC_PUSH(&seats, worker->seat);
        }
    }
    if (seats.count)
        qsort(seats.items, seats.count, sizeof(void *), by_keeping_order);
    size_t next = 0;
    for (struct tenancy *worker = workers; worker != end; worker++) {
        if (worker->seat && worker->group == group) {
            worker->seat = seats.items[next++];
            worker->seat->leaving = 0;
        }
    }
    VEC_CLEAR(&seats);
}

static int by_seated_share(const void *left, const void *right)
{
    const struct billed_node *a = *(void *const *)left, *b = *(void *const *)right;
    double more = seated_share(a) + a->is_shared - seated_share(b) - b->is_shared;
    return fabs(more) > ROUNDING ? (more > 0 ? 1 : -1) : strcmp(a->name, b->name);
}

static bool could_move(const struct bill *bill, const struct tenancy *worker,
                       const struct billed_node *node)
{
    const struct kube_node *real = cluster_node(bill->agent->cluster, node->name);
    return worker->tenant->is_consolidated && real && vacancy(node) >= worker->share &&
           !placement_obstacle(worker->shape, &real->shape);
}

/* As an autoscaler would, moves the workers of the emptiest nodes to vacant places on the fullest.
 */
static void merge_nodes(struct bill *bill)
{
    VEC(struct billed_node *) nodes = {0};
    for (struct billed_node *node = bill->nodes; node; node = node->hh.next)
        if (node->seated && vacancy(node) > 2 * ROUNDING && nodes.count < MOST_MERGED)
            VEC_PUSH(&nodes, node);
    if (nodes.count)
        qsort(nodes.items, nodes.count, sizeof(void *), by_seated_share);
    for (size_t from = 0; from < nodes.count && !nodes.items[from]->is_shared; from++) {
        struct billed_node *node = nodes.items[from];
        for (size_t to = nodes.count - 1; to > from && node->seated;) {
            struct tenancy *worker = node->seated;
            if (!could_move(bill, worker, nodes.items[to])) {
                to--;
                continue;
            }
            unseat(bill, worker);
            seat(bill, worker, nodes.items[to]);
        }
        if (!node->seated)
            bill_reprice(bill, node);
    }
    VEC_CLEAR(&nodes);
}

void bill_model_move(struct bill *bill, struct bill_tenant *tenant, struct tenancy *old,
                     size_t old_count)
{
    struct tenancy *before = old, *end = old_count ? old + old_count : old;
    for (struct tenancy *worker = old; worker != end; worker++)
        if (worker->seat)
            unseat(bill, worker);
    for (int group = 0; tenant->picks_victims && group < MOST_GROUPS; group++)
        keep_best_seats(old, end, group);
    VEC_FOREACH (worker, &tenant->tenancies) {
        while (worker->rank >= 0 && before != end && precedes(before, worker))
            before++;
        bool stays =
            worker->rank >= 0 && before != end && !precedes(worker, before) && before->seat;
        if (worker->is_wanted && (stays || !old_count || worker->rank < 0))
            seat(bill, worker, stays ? before->seat : worker->node);
    }
    VEC_FOREACH (worker, &tenant->tenancies)
        if (worker->is_wanted && !worker->seat)
            seat(bill, worker, find_seat(bill, worker));
    for (struct tenancy *worker = old; worker != end; worker++)
        move_excess(bill, worker->node);
    VEC_FOREACH (worker, &tenant->tenancies)
        move_excess(bill, worker->node);
    if (tenant->is_consolidated)
        merge_nodes(bill);

    for (struct tenancy *worker = old; worker != end; worker++)
        if (worker->seat && worker->seat != worker->node)
            bill_reprice(bill, worker->seat);
    VEC_FOREACH (worker, &tenant->tenancies)
        if (worker->seat && worker->seat != worker->node)
            bill_reprice(bill, worker->seat);
}

/* Until one has been seen to go: the defaults of Karpenter and of the Cluster Autoscaler. */
static msec removal_delay(const struct bill *bill, const struct kube_node *node)
{
    if (bill->delays.removal)
        return bill->delays.removal;
    return labels_get(node->shape.labels, "karpenter.sh/nodepool") ? 30 * SECOND : 10 * MINUTE;
}

void bill_model_review(struct bill *bill, struct billed_node *node, const struct kube_node *real)
{
    bool is_modelled = false;
    for (const struct tenancy *tenancy = node->tenancies; tenancy; tenancy = tenancy->next) {
        is_modelled = tenancy->tenant->is_modelled;
        if (!is_modelled)
            break;
    }
    if (node->seated || node->is_shared || !is_modelled)
        node->would_go_at = 0;
    else if (!node->would_go_at)
        node->would_go_at =
            agent_now(bill->agent) + (node->was_seated ? removal_delay(bill, real) : filling);
    if (*node->would_be.instance_type)
        node->would_cost = prices_of_share(bill->agent, &node->would_be, 1).hourly;
}
