/* From quotes to price.*, offer.* and job.cost. The service and replay both get them here. */
#pragma once

#include "base/json.h"
#include "policy/facts.h"
#include "signals/cost.h"

/* A pool, as one worker has it or would get it. */
struct priced_pool {
    struct quote quote;
    bool spot;
    int node_gpus;      /* 0 to take the quote's */
    double worker_gpus; /* 0 if not known */
    struct cost cost;   /* of that worker */
};

/* Sums over a job's placed workers. Zeroed, there are none. */
struct price_sums {
    /* Each is unknown as soon as one of its terms is. */
    struct price_sum {
        double sum, weight;
        msec as_of;
        const char *why;
    } node, gpu, ratio, cost, on_demand_cost;
    int on_demand; /* workers */
};

void price_sums_add(struct price_sums *sums, const struct priced_pool *pool, int workers);
/* `offer` is where one more worker would go. It also stands in for workers that are not placed. */
void price_facts_set(struct facts *facts, const struct price_sums *placed,
                     const struct priced_pool *offer);
bool price_facts_are_spot(const struct price_sums *placed, const struct priced_pool *offer);

/*
 * What a job really pays, over its spot and on-demand workers together, with a `summary` for
 * people. `facts` are as from fact_number(). NULL if it pays nothing, or that is not known.
 */
json_t *price_facts_blend(const double *facts);
