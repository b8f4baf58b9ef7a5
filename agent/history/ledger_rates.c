#include "agent/history/ledger_rates.h"

#include "agent/core/change.h"
#include "agent/history/dry_run.h"
#include "agent/prices/prices.h"
#include "agent/usage/usage.h"
#include "base/number.h"

#include <string.h>

struct holding {
    int placed, unpriced, on_spot;
    double spot_spend;
    int with_on_demand_price;
    double at_on_demand_price;
};

/* Of that worker per hour, were its node on demand; 0 if not known. */
static double on_demand_cost(const struct priced_pool *pool)
{
    if (!pool->spot || !pool->quote.known || !pool->quote.price)
        return pool->spot ? 0 : pool->cost.hourly;
    return pool->cost.hourly * (double)pool->quote.on_demand / (double)pool->quote.price;
}

static struct holding count_holding(struct ledger_rates *rates, struct job *job)
{
    struct holding holding = {0};
    VEC_FOREACH (replica, &job->workers.replicas) {
        if (!replica_holds_node(replica))
            continue;
        const struct pod_shape *shape = replica->shape;
        double gpus = shape->gpus.held;
        bool runs = replica->worker.state == WORKER_RUNNING;
        holding.placed++;
        if (shape->gpus.unknown)
            rates->of[TALLY_UNCOUNTED_HOURS] = 1;
        rates->of[TALLY_GPU_HOURS] += gpus;
        rates->of[TALLY_RUNNING_GPU_HOURS] += runs ? gpus : 0;
        rates->of[TALLY_WORKER_HOURS] += runs;

        struct pool pool = prices_pool_of(job->agent, replica->node);
        struct priced_pool priced = prices_of_replica(job->agent, replica);
        struct cost own = priced.cost;
        if (own.unknown) {
            holding.unpriced++;
            continue;
        }
        double cost = own.hourly;
        rates->of[TALLY_SPEND] += cost;
        if (on_demand_cost(&priced) > 0) {
            holding.with_on_demand_price++;
            holding.at_on_demand_price += on_demand_cost(&priced);
        }
        if (pool.spot) {
            holding.on_spot++;
            holding.spot_spend += cost;
            rates->spot_pool = pool;
            rates->spot_share = node_share(shape, replica->node);
        } else {
            rates->of[TALLY_ON_DEMAND_SPEND] += cost;
        }
    }
    return holding;
}

/* Of one worker per hour; 0 if not known. */
static double spot_price(const struct ledger_rates *rates, struct job *job,
                         const struct holding *holding)
{
    if (holding->on_spot)
        return holding->spot_spend / holding->on_spot;
    double cheapest = rates->spot_pool.spot
                          ? prices_of_share(job->agent, &rates->spot_pool, rates->spot_share).hourly
                          : 0;
    if (cheapest > 0)
        return cheapest;
    for (int group = 0; group < (int)job->workers.groups.count; group++) {
        const struct candidate_pool *candidates;
        size_t count = prices_candidates(job, group, &candidates);
        for (size_t i = 0; i < count; i++) {
            if (!candidates[i].pool.spot)
                continue;
            double cost = prices_of_candidate(job, group, &candidates[i]).cost.hourly;
            if (cost > 0 && (cheapest <= 0 || cost < cheapest))
                cheapest = cost;
        }
    }
    return cheapest;
}

/* Of one worker per hour; 0 if not known. */
static double on_demand_price(struct job *job, const struct holding *holding)
{
    if (holding->placed)
        return holding->with_on_demand_price == holding->placed
                   ? holding->at_on_demand_price / holding->placed
                   : 0;
    const struct candidate_pool *candidates;
    size_t count = prices_candidates(job, 0, &candidates);
    double cheapest = 0;
    for (size_t i = 0; i < count; i++) {
        struct priced_pool pool = prices_of_candidate(job, 0, &candidates[i]);
        if (on_demand_cost(&pool) > 0 && (cheapest <= 0 || on_demand_cost(&pool) < cheapest))
            cheapest = on_demand_cost(&pool);
    }
    return cheapest;
}

static void take_model(double *of, const struct modelled_job *modelled)
{
    of[TALLY_DRY_HOURS] = 1;
    of[TALLY_DRY_WORKER_HOURS] = model_size(&modelled->model);
    of[TALLY_DRY_SAVING] = modelled->hourly.saving;
    of[TALLY_DRY_SAME_WORK_SAVING] = modelled->hourly.same_work_saving;
    of[TALLY_DRY_NODE_SAVING] = -modelled->growth_cost;
    of[TALLY_DRY_WORK_CHANGE] = modelled->hourly.work;
    of[TALLY_DRY_UNPRICED_HOURS] = modelled->unpriced;
}

/* Workers that wait for a node would have waited at the fixed size too. */
static int fixed_workers(int placed, int size, int initial, int released)
{
    if (released)
        return int_min(placed, size) + released;
    return size > initial ? int_min(placed, initial) : placed;
}

bool ledger_rates_take(struct ledger_rates *rates, struct job *job,
                       const struct evaluation *evaluation, const struct bill *bill)
{
    double *of = rates->of;
    memset(of, 0, sizeof rates->of);
    struct holding holding = count_holding(rates, job);
    int size = situation_size(&evaluation->situation), initial = job->state.initial;
    bool is_restarting = change_is_moving(job);
    bool parked_by_owner = (job->workload->state == WORKLOAD_SUSPENDED && !is_restarting) ||
                           job->workload->state == WORKLOAD_FINISHED;

    int forced_out = rates->forced_out;
    /* The watch may not show a change yet that the job's state has. */
    rates->forced_out = int_clamp(forced_out, 0, initial - int_min(size, job->state.size));
    int released = parked_by_owner ? 0 : int_max(initial - size - rates->forced_out, 0);
    bool all_placed = parked_by_owner || !job->state.rollout.since || holding.placed >= size;
    bool changed =
        !is_restarting && job_nodes_follow(&rates->nodes, &job->workers, released, all_placed);
    changed |= job_nodes_note_replaced(&rates->nodes, job->workers.cluster, bill);

    int fixed = fixed_workers(holding.placed, size, initial, released);
    const struct pod_shape *next = job->workers.groups.items[0].shape;
    double worker_gpus = holding.placed ? of[TALLY_GPU_HOURS] / holding.placed : next->gpus.held;
    if (!holding.placed && released && next->gpus.unknown)
        of[TALLY_UNCOUNTED_HOURS] = 1;
    struct freed freed = job_nodes_freed(&rates->nodes, job->workers.cluster);
    of[TALLY_RELEASED_GPU_HOURS] = int_max(fixed - holding.placed, 0) * worker_gpus;
    of[TALLY_FREED_GPU_HOURS] = freed.workers * worker_gpus;
    of[TALLY_FREED_NODE_HOURS] = freed.nodes;

    double spot = spot_price(rates, job, &holding);
    bool priced = !holding.unpriced;
    of[TALLY_UNPRICED_HOURS] = !priced;
    of[TALLY_PRICE] = !priced ? 0 : holding.placed ? of[TALLY_SPEND] / holding.placed : spot;
    of[TALLY_PRICE_HOURS] = of[TALLY_PRICE] > 0;
    /* A floor is no size, so there is no fixed one to compare with. */
    if (priced && (spot > 0 || !fixed) && !evaluation->situation.size_is_floor) {
        of[TALLY_FIXED_SPEND] = fixed * spot;
        of[TALLY_SAVING] = of[TALLY_FIXED_SPEND] - of[TALLY_SPEND];
        of[TALLY_FREED_SAVING] = freed.workers * spot;
        of[TALLY_UNFREED_SAVING] = int_max(fixed - holding.placed - freed.workers, 0) * spot;
        VEC_FOREACH (used, &rates->nodes.left)
            of[TALLY_CEDED_SAVING] += bill_is_foreign(bill, used->node) ? spot : 0;
        of[TALLY_ON_DEMAND_PREMIUM] =
            of[TALLY_ON_DEMAND_SPEND] - (holding.placed - holding.on_spot) * spot;
        double on_demand = fixed ? on_demand_price(job, &holding) : 0;
        of[TALLY_FIXED_ON_DEMAND_SPEND] = fixed * on_demand;
        of[TALLY_FIXED_ON_DEMAND_HOURS] = on_demand > 0 || !fixed;
    } else {
        of[TALLY_UNCOMPARED_HOURS] = 1;
    }

    const struct fact *util = &evaluation->facts.of[FACT_GPU_UTIL];
    if (util->known) {
        of[TALLY_UTIL_GPU_HOURS] = of[TALLY_RUNNING_GPU_HOURS];
        of[TALLY_UTIL] = util->value * of[TALLY_UTIL_GPU_HOURS];
    }
    enum activity activity = usage_activity(job, evaluation);
    of[TALLY_USAGE_HOURS] = activity != ACTIVITY_UNKNOWN;
    of[TALLY_USEFUL_WORK] = activity == ACTIVITY_BUSY ? of[TALLY_RUNNING_GPU_HOURS] : 0;
    if (activity != ACTIVITY_IDLE && !evaluation->situation.size_is_floor)
        of[TALLY_WORK_CHANGE] = (holding.placed - fixed) * worker_gpus;
    if (dry_run_model(job))
        take_model(of, dry_run_model(job));
    /* The old workers train on while new ones wait for a node. */
    of[TALLY_MODELLED_LOST_HOURS] = job->state.rollout.since && size && holding.placed >= size;
    return changed || rates->forced_out != forced_out;
}
