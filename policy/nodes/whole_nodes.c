#include "policy/nodes/whole_nodes.h"

#include "base/number.h"
#include "policy/restart.h"
#include "policy/rules.h"
#include "policy/spread.h"

#include <math.h>
#include <string.h>

/* The job's seats on one node. */
struct tenancy {
    struct seat *seats;
    int count;
    int needed; /* how many must leave for that to be of use; 0 if no number would do */
    int order;  /* the lower, the sooner it is given up */
    int top;    /* its highest index */
};

typedef VEC(struct tenancy) tenancies;

static bool may_shrink(const struct scale *scale)
{
    bool is_relative = scale->kind == SCALE_BY || scale->kind == SCALE_BY_PERCENT;
    return is_relative ? scale->amount < 0
                       : scale->kind != SCALE_HOLD && scale->kind != SCALE_PLAN &&
                             scale->kind != SCALE_MAX && scale->kind != SCALE_NONE;
}

bool whole_nodes_apply(const struct policy *policy, const struct situation *situation)
{
    if (!policy->whole_nodes || !situation->counts_workers || situation->size_is_floor)
        return false;
    for (size_t i = 0; i < policy->rules.count; i++)
        if (policy_rule(policy, i)->scale && may_shrink(policy_rule(policy, i)->scale))
            return true;
    return false;
}

static int by_node(const void *left, const void *right)
{
    const struct seat *a = left, *b = right;
    if (a->node != b->node)
        return a->node < b->node ? -1 : 1;
    if (a->worker->is_host != b->worker->is_host)
        return a->worker->is_host - b->worker->is_host;
    return (a->worker < b->worker) - (a->worker > b->worker);
}

/* Few workers first, as that empties the most nodes, and then the dearest. */
static int by_leaving_order(const void *left, const void *right)
{
    const struct tenancy *a = left, *b = right;
    if (a->order != b->order)
        return a->order - b->order;
    if (a->needed != b->needed)
        return a->needed - b->needed;
    if (a->seats->price != b->seats->price)
        return a->seats->price > b->seats->price ? -1 : 1;
    return a->top != b->top ? b->top - a->top : (a->seats < b->seats) - (a->seats > b->seats);
}

static int descending(const void *left, const void *right)
{
    return *(const int *)right - *(const int *)left;
}

static void list_tenancies(struct seat *seats, size_t count, bool restarts, tenancies *list)
{
    qsort(seats, count, sizeof *seats, by_node);
    for (struct seat *seat = seats; seat < seats + count; seat++) {
        if (seat == seats || seat->node != seat[-1].node)
            VEC_PUSH(list, (struct tenancy){.seats = seat});
        struct tenancy *last = &list->items[list->count - 1];
        last->count++;
        last->top = int_max(last->top, seat->worker->index);
    }
    VEC_FOREACH (each, list) {
        const struct seat *seat = each->seats;
        bool is_awaited = seat->awaited && seat->awaited <= each->count;
        each->needed = is_awaited                            ? seat->awaited
                       : seat->neighbours == NEIGHBOURS_STAY ? 0
                                                             : each->count;
        bool holds_host = !restarts && each->needed && seat[each->needed - 1].worker->is_host;
        each->order = holds_host ? NEIGHBOURS_STAY : is_awaited ? -1 : (int)seat->neighbours;
    }
    qsort(list->items, list->count, sizeof *list->items, by_leaving_order);
}

static bool picks_by_itself(const struct situation *situation)
{
    for (int i = 0; i < situation->group_count; i++)
        if (situation->groups[i].removal == REMOVAL_UNSETTLED)
            return true;
    return false;
}

static void rank_workers(const struct situation *situation, const tenancies *list, bool restarts)
{
    int left[MOST_GROUPS];
    for (int i = 0; i < situation->group_count; i++)
        left[i] = situation->groups[i].size;
    VEC_FOREACH (each, list) {
        for (struct seat *seat = each->seats; seat < each->seats + each->count; seat++) {
            const struct group_situation *group = &situation->groups[seat->group];
            struct worker *worker = seat->worker;
            bool by_index = !restarts && group->removal == REMOVAL_HIGHEST_INDEX;
            bool stays = !restarts && worker->is_host;
            worker->rank = by_index ? int_max(worker->index, 0)
                           : stays  ? 0
                                    : int_max(--left[seat->group], 0);
            worker->leaves_with = by_index ? group->size - worker->rank
                                  : stays  ? group->size
                                           : each->count;
        }
    }
}

/* The largest size of the whole job that lacks the worker, as spread() shrinks its groups. */
static int size_without(const struct situation *situation, const int *order,
                        const struct seat *seat)
{
    int size = situation_size(situation);
    for (int i = situation->group_count - 1; i >= 0; i--) {
        const struct group_situation *group = &situation->groups[order[i]];
        int floor = spread_group_floor(group);
        if (order[i] == seat->group)
            return seat->worker->rank < floor ? 0 : size - group->size + seat->worker->rank;
        size -= int_max(group->size - floor, 0);
    }
    return 0;
}

static void find_sizes(const struct situation *situation, const tenancies *list,
                       struct node_terms *terms)
{
    int order[MOST_GROUPS];
    spread_order(situation, order);
    AUTO_FREE int *sizes = xcalloc(list->count + (size_t)terms->widest, sizeof *sizes);
    size_t count = 0;
    VEC_FOREACH (each, list) {
        if (!each->needed)
            continue;
        int *own = sizes + count++;
        for (int i = 0; i < each->count; i++)
            own[i] = size_without(situation, order, &each->seats[i]);
        qsort(own, (size_t)each->count, sizeof *own, descending);
        own[0] = own[each->needed - 1];
    }
    qsort(sizes, count, sizeof *sizes, descending);
    /* An unbroken run down to 0 needs no list, and nor does what the list has no room for. */
    for (; count && sizes[count - 1] <= terms->any_below; count--)
        terms->any_below = sizes[count - 1] + 1;
    if (count > MOST_NODE_SIZES) {
        count = MOST_NODE_SIZES;
        terms->any_below = sizes[count] + 1;
    }
    terms->count = (int)count;
    memcpy(terms->sizes, sizes, count * sizeof *sizes);
}

/* So many workers that some node is of use, whichever of them go. */
static void find_sure_size(const tenancies *list, struct node_terms *terms)
{
    terms->any_below = terms->of_size;
    VEC_FOREACH (each, list) {
        terms->any_below -= each->needed ? each->needed - 1 : each->count;
        for (int i = 0; i < each->count; i++)
            each->seats[i].worker->leaves_with = terms->of_size;
    }
}

/* So many workers that a node's worth of room can be merged, whichever of them go. */
static void count_on_consolidation(const struct seat *seats, size_t count, struct node_terms *terms)
{
    double least = 1;
    int size = (int)count;
    for (const struct seat *seat = seats; seat < seats + count; seat++) {
        size -= seat->consolidated <= 0;
        least = seat->consolidated > 0 ? fmin(least, seat->consolidated) : least;
    }
    terms->is_consolidated = size > 0;
    if (size * least >= 1 - 1e-6)
        terms->any_below = int_max(terms->any_below, size - (int)ceil(1 / least - 1e-6) + 1);
}

void whole_nodes_observe(const struct policy *policy, struct situation *situation, struct aim aim,
                         struct seat *seats, size_t count)
{
    struct node_terms *terms = &situation->nodes;
    if (terms->is_awaited)
        return;
    /* A worker without a lasting node would have one bought for it, which a shrink spares. */
    if (!count || (int)count != situation_size(situation) || situation_count(situation).doomed)
        return;
    int smaller[MOST_GROUPS];
    for (int i = 0; i < situation->group_count; i++)
        smaller[i] = int_max(situation->groups[i].size - 1, 0);
    bool restarts = restart_is_chosen(policy, situation, REASON_RULE, smaller);

    tenancies list = {0};
    list_tenancies(seats, count, restarts, &list);
    terms->of_size = (int)count;
    VEC_FOREACH (each, &list) {
        terms->widest = int_max(terms->widest, each->count);
        terms->is_awaited |= each->seats->awaited && each->needed == each->seats->awaited;
    }
    terms->is_ranked = restarts ? aim.by_closing : aim.by_marking || !picks_by_itself(situation);
    if (terms->is_ranked) {
        rank_workers(situation, &list, restarts);
        find_sizes(situation, &list, terms);
    } else {
        find_sure_size(&list, terms);
    }
    count_on_consolidation(seats, count, terms);
    VEC_CLEAR(&list);
}

bool whole_nodes_would_leave(const struct worker *worker, int spare)
{
    return worker->leaves_with && worker->leaves_with <= spare;
}

/* Room for another job has been worked out with the operator's own order. */
bool whole_nodes_pick_victims(const struct situation *situation, const struct decision *decision)
{
    return situation->nodes.is_ranked && decision->target < decision->size &&
           (decision->trigger == REASON_RULE || decision->trigger == REASON_BUDGET);
}

/* The smallest size from `least` up that is of use; MOST_WORKERS if there is none. */
static int useful_from(const struct node_terms *terms, int least)
{
    if (least < terms->any_below)
        return least;
    for (int i = terms->count; i-- > 0;)
        if (terms->sizes[i] >= least)
            return terms->sizes[i];
    return MOST_WORKERS;
}

static bool reads_prices(const struct rule *rule)
{
    unsigned facts = expr_facts(rule->when);
    return facts & FACTS_OF_PRICES && !(facts & FACTS_OF_WORKERS);
}

/* False if the job may not have that size. */
static bool take_size(const struct decision_context *context, int target, struct decision *decision)
{
    int sizes[MOST_GROUPS];
    if (!bounds_allow(&context->bounds, target) ||
        spread(context->situation, &context->bounds, target, false, sizes,
               &(enum reason){REASON_NONE}) != target)
        return false;
    memcpy(decision->sizes, sizes, (size_t)context->situation->group_count * sizeof *sizes);
    decision->target = decision->wish = target;
    decision->limit = REASON_NO_NODE_FREED;
    return true;
}

enum reason whole_nodes_fit(const struct decision_context *context, struct decision *decision)
{
    const struct node_terms *terms = &context->situation->nodes;
    int size = context->size, target = decision->target;
    /* A modelled job can be larger than the real one, on nodes that would be its own. */
    if (decision->trigger != REASON_RULE || target >= size || size > terms->of_size ||
        !context->policy->whole_nodes)
        return REASON_NONE;
    const struct rule *rule = policy_rule(context->policy, (size_t)decision->rule);
    int useful = useful_from(terms, target);
    if (useful < size) {
        /* Workers on a node that stays cost nothing more, so their price is no reason to go. */
        int kept = bounds_at_most(&context->bounds, useful);
        if (kept > target && reads_prices(rule) && !terms->is_awaited)
            take_size(context, kept, decision);
        return REASON_NONE;
    }
    /* A step smaller than a node would otherwise never move. It does not stop the job. */
    int least = target;
    if (rule_is_relative(rule) && target)
        least = int_max(target - terms->widest + 1, int_max(context->bounds.floor, 1));
    for (int further = target - 1; further >= least; further--)
        if (useful_from(terms, further) < size && take_size(context, further, decision))
            return REASON_NONE;
    /* A trial that slowed the job down is taken back, whatever that frees. */
    int faster = context->situation->faster_size;
    if (rule->scale->kind == SCALE_EFFICIENT && faster && faster >= target && faster < size &&
        take_size(context, faster, decision)) {
        decision->limit = faster == target ? REASON_NONE : REASON_NO_NODE_FREED;
        return REASON_NONE;
    }
    decision->spare = size - least;
    decision->wish = size;
    return REASON_NO_NODE_FREED;
}
