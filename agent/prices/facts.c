/* Finds the quotes of a job's workers and of its best offer. */
#include "agent/prices/facts.h"

#include "agent/core/agent.h"
#include "agent/prices/prices.h"

struct offer {
    struct priced_pool pool;
    bool at_risk;
};

/* A hidden price may be the lowest: to pass it over would let a failing source raise the offer. */
static bool competes(const struct offer *offer)
{
    return offer->pool.quote.known || offer->pool.quote.hidden;
}

/* A pool at risk is on offer only if nothing else is. A hidden price costs 0, and so wins. */
static bool is_better(const struct offer *offer, const struct offer *than)
{
    if (competes(offer) != competes(than))
        return competes(offer);
    return offer->at_risk != than->at_risk ? !offer->at_risk
                                           : offer->pool.cost.at_most < than->pool.cost.at_most;
}

static struct offer find_offer(const struct job *job, int group)
{
    struct offer best = {.pool.quote.why = "no node could take a worker, and its node selector "
                                           "names no instance type"};
    if (job->workers.unpriced)
        best.pool.quote.why = job->workers.unpriced;
    const struct candidate_pool *candidates;
    size_t count = prices_candidates(job, group, &candidates);
    for (size_t i = 0; i < count; i++) {
        struct offer offer = {.pool = prices_of_candidate(job, group, &candidates[i])};
        MODULES_CALL(job->agent, mark_pool, &candidates[i].pool, &offer.at_risk);
        if (!i || is_better(&offer, &best))
            best = offer;
    }
    return best;
}

void prices_observe(const struct job *job, struct evaluation *evaluation)
{
    struct offer best = {.pool.quote.why = "the job has no worker group"};
    for (int group = 0; group < (int)job->workers.groups.count && group < MOST_GROUPS; group++) {
        struct offer offer = find_offer(job, group);
        evaluation->situation.groups[group].price = offer.pool.cost.at_most;
        if (!group || is_better(&offer, &best))
            best = offer;
    }
    struct price_sums placed = {0};
    VEC_FOREACH (replica, &job->workers.replicas) {
        if (!replica_holds_node(replica))
            continue;
        struct priced_pool pool = prices_of_replica(job->agent, replica);
        price_sums_add(&placed, &pool, 1);
    }
    evaluation->situation.has_spot_price = price_facts_are_spot(&placed, &best.pool);
    price_facts_set(&evaluation->facts, &placed, &best.pool);
    struct fact *of = evaluation->facts.of;
    if (job->workers.unlisted)
        of[FACT_JOB_COST] = of[FACT_JOB_ON_DEMAND] = of[FACT_JOB_PRICE_RATIO] =
            fact_unknown(job->workers.unlisted);
}
