/* Gives policy/allocate/ the simulated nodes, workers and budgets, as agent/sharing/ the real. */
#include "agent/replay/cluster/cluster.h"
#include "base/hash.h"
#include "policy/allocate/curve.h"

#include <math.h>

static void open_account(struct replay_cluster *cluster, const struct policy *policy,
                         const struct budget *budget)
{
    VEC_FOREACH (account, &cluster->accounts)
        if (account->policy == policy)
            return;
    if (budget)
        VEC_PUSH(&cluster->accounts, (struct replay_account){.policy = policy, .budget = budget});
}

void replay_budgets_open(struct replay_cluster *cluster)
{
    const struct scenario *scenario = cluster->world->scenario;
    open_account(cluster, NULL, scenario->budget);
    VEC_FOREACH (scenario_job, &scenario->scenario_jobs)
        open_account(cluster, scenario_job->policy, scenario_job->policy->budget);
}

static bool covers(const struct replay_account *account, const struct hosted_job *job)
{
    return !account->policy || account->policy == job->run->scenario_job->policy;
}

static money cost_in(const struct hosted_job *job, int pool)
{
    double price = replay_worker_price(job->run, pool);
    return price > 0 ? llround(price * MONEY_UNIT) : UNPRICED;
}

static money hourly_cost(const struct replay_cluster *cluster, const struct hosted_job *job,
                         const replay_pods *pods)
{
    money sum = 0;
    VEC_FOREACH (pod, pods) {
        const struct replay_node *node = replay_node_of(cluster, pod);
        money cost = node ? cost_in(job, node->pool) : 0;
        sum += cost == UNPRICED ? 0 : cost;
    }
    return sum;
}

void replay_budgets_meter(struct replay_cluster *cluster)
{
    VEC_FOREACH (account, &cluster->accounts) {
        struct meter *meter = &account->meter;
        meter->rate = 0;
        VEC_FOREACH (job, &cluster->active)
            if (covers(account, *job))
                meter->rate += hourly_cost(cluster, *job, &(*job)->workers) +
                               hourly_cost(cluster, *job, &(*job)->placeholders);
        replay_wake_at(cluster, meter_next_event(meter, SAME_CLOCK, meter->day.spent,
                                                 (double)account->budget->per_day));
        replay_wake_at(cluster, meter_next_event(meter, SAME_CLOCK, meter->month.spent,
                                                 (double)account->budget->per_month));
    }
}

/* Of one more worker, in the most expensive pool that it could land in. */
static money next_worker_cost(const struct replay_cluster *cluster, const struct hosted_job *job)
{
    if (job->steered >= 0)
        return cost_in(job, job->steered);
    money most = UNPRICED;
    VEC_FOREACH (pool, &job->run->scenario_job->pools)
        if (cost_in(job, *pool) > most && replay_may_use(job, *pool) &&
            (cluster->settings->autoscaler || replay_cluster_room(job->run, *pool)))
            most = cost_in(job, *pool);
    /* Where nothing can be bought and every node is full, a place is another job's to give. */
    VEC_FOREACH (node, &cluster->nodes)
        if (replay_may_land(job, node) && cost_in(job, node->pool) > most)
            most = cost_in(job, node->pool);
    return most;
}

static int within(int most, int64_t cap, int64_t used, int64_t each)
{
    if (cap == NO_CAP)
        return most;
    int64_t more = each > 0 && cap > used ? (cap - used) / each : 0;
    return more < most ? (int)more : most;
}

int replay_budgets_room(const struct replay_cluster *cluster, const struct hosted_job *job)
{
    int most = MOST_WORKERS;
    VEC_FOREACH (account, &cluster->accounts) {
        if (!covers(account, job))
            continue;
        int64_t gpus = 0;
        VEC_FOREACH (other, &cluster->active) {
            size_t pods =
                (*other)->workers.count + (*other == job ? 0 : (*other)->placeholders.count);
            gpus += covers(account, *other) ? (int64_t)pods * (*other)->run->scenario_job->gpus : 0;
        }
        struct budget_limit limit = terms_of_budget(account->budget, &account->meter);
        most = within(most, limit.caps[MEASURE_GPUS], gpus * WHOLE_GPU,
                      (int64_t)job->run->scenario_job->gpus * WHOLE_GPU);
        most = within(most, limit.caps[MEASURE_MONEY],
                      account->meter.rate - hourly_cost(cluster, job, &job->placeholders),
                      next_worker_cost(cluster, job));
    }
    return most;
}

bool replay_budgets_allow_move(const struct replay_cluster *cluster, const struct hosted_job *job,
                               int pool)
{
    money own = hourly_cost(cluster, job, &job->workers);
    money after = (money)job->workers.count * cost_in(job, pool);
    VEC_FOREACH (account, &cluster->accounts) {
        money cap = terms_of_budget(account->budget, &account->meter).caps[MEASURE_MONEY];
        money others = account->meter.rate - own - hourly_cost(cluster, job, &job->placeholders);
        if (covers(account, job) && cap != NO_CAP && after > own && others + after > cap)
            return false;
    }
    return true;
}

struct round {
    struct replay_cluster *cluster;
    struct allocation allocation;
    VEC(const struct hosted_job *) kinds; /* the first job of each */
    int64_t pending_gpus;
};

static int kind_of(struct round *round, const struct hosted_job *job)
{
    VEC_FOREACH (other, &round->kinds)
        if ((*other)->run->scenario_job->shape == job->run->scenario_job->shape &&
            (*other)->steered == job->steered &&
            (*other)->selects.capacity == job->selects.capacity &&
            (*other)->selects.zone == job->selects.zone)
            return (int)(other - round->kinds.items);
    VEC_PUSH(&round->kinds, job);
    return (int)round->kinds.count - 1;
}

/* A node that is booting is not in the cluster yet. */
static void copy_room(struct round *round)
{
    const struct replay_cluster *cluster = round->cluster;
    struct room *room = &round->allocation.room;
    room_init(room, (int)cluster->nodes.count, 1, (int)round->kinds.count);
    for (int kind = 0; kind < room->kind_count; kind++) {
        int gpus = round->kinds.items[kind]->run->scenario_job->gpus;
        room->kinds[kind].needs = (struct room_needs){.of = {{0, gpus}}, .count = 1, .gpus = gpus};
    }
    for (int i = 0; i < room->node_count; i++) {
        const struct replay_node *node = &cluster->nodes.items[i];
        room->keys[i] = (uint64_t)i;
        if (node->ready > cluster->world->now)
            continue;
        room->capacity[i] = node->gpus;
        room->free[i] = node->free;
        for (int kind = 0; kind < room->kind_count; kind++)
            if (replay_may_land(round->kinds.items[kind], node))
                room->kinds[kind].eligible[i / 64] |= (uint64_t)1 << (i % 64);
    }
    VEC_FOREACH (departure, &cluster->departures) {
        room->free[departure->node] += departure->gpus;
        room->leaving[departure->node] += departure->gpus;
    }
}

static void add_slots(struct round *round, const struct hosted_job *job,
                      const struct demand_group *group)
{
    VEC_FOREACH (pod, &job->workers) {
        const struct replay_node *node = replay_node_of(round->cluster, pod);
        round->pending_gpus += node ? 0 : job->run->scenario_job->gpus;
        VEC_PUSH(&round->allocation.slots,
                 (struct slot){
                     .state = node ? SLOT_TAKEN : SLOT_PENDING,
                     .kind = group->kind,
                     .node = node ? pod->node : NO_NODE,
                     .unschedulable = node ? 0 : pod->since,
                     .costs[MEASURE_MONEY] =
                         node ? cost_in(job, node->pool) : group->costs[MEASURE_MONEY],
                     .costs[MEASURE_GPUS] = group->costs[MEASURE_GPUS],
                 });
    }
}

static void add_demand(struct round *round, const struct hosted_job *job)
{
    struct replay_cluster *cluster = round->cluster;
    struct allocation *allocation = &round->allocation;
    const struct scenario_job *scenario_job = job->run->scenario_job;
    const struct driven *driven = job->run->state;
    struct terms terms = {
        .policy = scenario_job->policy,
        .situation = &driven->situation,
        .state = &driven->state,
        .decision = &terms.alone,
        .profile = &driven->profile,
        .alone = driven_foresee(job->run),
        .now = allocation->now,
        .in_cluster = true,
    };

    struct demand demand;
    replay_wake_at(cluster, terms_open_demand(&terms, &demand));
    struct demand_group group =
        terms_add_group(&terms, 0, (int)job->workers.count, &demand, &(int){0});
    terms_close_demand(&terms, &demand);
    curve_add(&terms, &demand, &allocation->rates);
    demand.key = hash_stable_text(0, scenario_job->job->name);
    demand.patient = !job->deferred_since || terms.now < job->deferred_since + GROWTH_PATIENCE;
    demand.budgets[0] = demand.budgets[1] = NOBODY;
    VEC_FOREACH (account, &cluster->accounts)
        if (covers(account, job))
            demand.budgets[account->policy != NULL] = (int)(account - cluster->accounts.items);
    demand.first_group = allocation->groups.count;
    demand.group_count = 1;
    demand.first_slot = allocation->slots.count;
    group.kind = kind_of(round, job);
    group.costs[MEASURE_MONEY] = cluster->accounts.count ? next_worker_cost(cluster, job) : 0;
    group.costs[MEASURE_GPUS] = (int64_t)scenario_job->gpus * WHOLE_GPU;
    add_slots(round, job, &group);
    if (group.size)
        terms_ask_for_places(terms.policy, &terms.alone, 0, terms.situation->groups[0].count.doomed,
                             &group, &allocation->slots.items[demand.first_slot]);
    VEC_PUSH(&allocation->groups, group);
    VEC_PUSH(&allocation->demands, demand);
}

/* The demand was made before these were counted, so a change calls for another round. */
static void set_room_fact(struct replay_cluster *cluster, struct driven *driven, enum fact_id id,
                          int64_t gpus, const struct policy *policy)
{
    struct fact *fact = &driven->facts.of[id];
    if (policy_facts(policy) & FACT_BIT(id) && fact_number(fact) != (double)gpus)
        replay_wake_at(cluster, cluster->world->now + REACTION_TIME);
    *fact = fact_known((double)gpus, 0);
}

static void deliver(struct round *round, struct hosted_job *job, const struct demand *demand)
{
    struct replay_cluster *cluster = round->cluster;
    const struct policy *policy = job->run->scenario_job->policy;
    const struct demand_group *group = &round->allocation.groups.items[demand->first_group];
    struct driven *driven = job->run->state;
    struct situation *situation = &driven->situation;
    bool has_budget = demand->budgets[0] != NOBODY || demand->budgets[1] != NOBODY;
    terms_take_share(situation, &demand->grant.limits,
                     terms_are_rationed(policy, situation, &driven->state, false, has_budget));
    terms_take_room(
        policy, situation, 0,
        &(struct allotment){group->granted, group->replacements, group->spare, group->doomed},
        demand->fits, 0);
    int taker = demand->grant.for_demand;
    job->beneficiary = taker == NOBODY || cluster->active.items[taker] == job
                           ? NULL
                           : cluster->active.items[taker]->run->scenario_job->job->name;
    job->deferred_since =
        demand->grant.deferred ? time_earliest(job->deferred_since, cluster->world->now) : 0;
    if (job->deferred_since)
        replay_wake_at(cluster, job->deferred_since + GROWTH_PATIENCE);

    int own_pending =
        (demand->size - situation->groups[0].count.running) * job->run->scenario_job->gpus;
    set_room_fact(cluster, driven, FACT_CLUSTER_FREE_GPUS, demand->grant.free_gpus, policy);
    set_room_fact(cluster, driven, FACT_CLUSTER_PENDING_GPUS, round->pending_gpus - own_pending,
                  policy);
}

void replay_share(struct replay_cluster *cluster)
{
    struct round round = {.cluster = cluster, .allocation.now = cluster->world->now};
    struct allocation *allocation = &round.allocation;
    VEC_FOREACH (account, &cluster->accounts) {
        meter_read(&account->meter, allocation->now, SAME_CLOCK);
        VEC_PUSH(&allocation->budgets, terms_of_budget(account->budget, &account->meter));
    }
    VEC_FOREACH (job, &cluster->active)
        add_demand(&round, *job);
    copy_room(&round);
    allocate(allocation);
    for (size_t i = 0; i < cluster->active.count; i++)
        deliver(&round, cluster->active.items[i], &allocation->demands.items[i]);
    replay_wake_at(cluster, allocation->next_look);
    allocation_clear(allocation);
    VEC_CLEAR(&round.kinds);
}
