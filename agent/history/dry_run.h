/* In a dry run, follows each job at the size that it would have had: see policy/model/model.h. */
#pragma once

#include "agent/core/job.h"
#include "policy/model/model.h"

/* A node that joined longer ago says nothing of what can be bought now. */
#define MARKET_MEMORY HOUR

struct modelled_job {
    struct model model;
    /* These are of the present evaluation: the first from `deciding`, the rest from `decided`. */
    struct holdings holdings;
    struct model_effect hourly, once;
    double growth_cost;
    bool is_consolidated; /* as last known */
    bool resized, picks_victims, migrated, unpriced;
};

/* NULL unless the job is modelled in the present evaluation. */
const struct modelled_job *dry_run_model(const struct job *job);
/* A group of this size or less lacks the worker; -1 if it is unwanted. `counted` starts as zeros.
 */
int dry_run_rank(const struct job *job, const struct replica *replica, int counted[MOST_GROUPS]);
