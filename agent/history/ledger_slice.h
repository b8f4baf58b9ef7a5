/* One row of the ledger: what a job held, paid and did over a short span. */
#pragma once

#include "base/json.h"

enum tally {
    /* Rates, summed over time in hours. The journal has them in this order: add at the end. */
    TALLY_WORKER_HOURS,
    TALLY_GPU_HOURS,
    TALLY_RUNNING_GPU_HOURS,
    TALLY_SPEND,
    TALLY_FIXED_SPEND,
    TALLY_PRICE, /* of one worker, over TALLY_PRICE_HOURS */
    TALLY_PRICE_HOURS,
    TALLY_UTIL, /* over TALLY_UTIL_GPU_HOURS */
    TALLY_UTIL_GPU_HOURS,
    TALLY_SAVING,
    TALLY_RELEASED_GPU_HOURS,
    TALLY_FREED_GPU_HOURS,
    TALLY_FREED_NODE_HOURS,
    TALLY_FREED_SAVING,
    TALLY_ON_DEMAND_SPEND,
    TALLY_UNPRICED_HOURS,
    TALLY_UNCOMPARED_HOURS,
    TALLY_MODELLED_LOST_HOURS,
    TALLY_UNCOUNTED_HOURS,
    TALLY_USEFUL_WORK, /* over TALLY_USAGE_HOURS */
    TALLY_USAGE_HOURS,
    TALLY_FIXED_ON_DEMAND_SPEND, /* over TALLY_FIXED_ON_DEMAND_HOURS */
    TALLY_FIXED_ON_DEMAND_HOURS,
    TALLY_ON_DEMAND_PREMIUM,
    TALLY_WORK_CHANGE,
    TALLY_UNFREED_SAVING, /* of released workers whose nodes were not seen to go */
    TALLY_CEDED_SAVING,   /* the part of that on nodes that only other workloads still use */
    /* Of the job that a dry run models. */
    TALLY_DRY_HOURS,
    TALLY_DRY_WORKER_HOURS,
    TALLY_DRY_SAVING,
    TALLY_DRY_SAME_WORK_SAVING,
    TALLY_DRY_NODE_SAVING,
    TALLY_DRY_WORK_CHANGE,
    TALLY_DRY_UNPRICED_HOURS,
    /* Of whole nodes, in the service's own slices. The last five are parts of the spend. */
    TALLY_NODE_HOURS,
    TALLY_UNPRICED_NODE_HOURS,
    TALLY_NODE_SPEND,
    TALLY_UNUSED_SPEND,
    TALLY_BOOTING_SPEND,
    TALLY_EMPTY_SPEND,
    TALLY_PLACEHOLDER_SPEND,
    TALLY_OTHERS_SPEND,
    TALLY_RATES,

    /* Amounts, which the journal has by name. Resizes belong to the slice's first moment. */
    TALLY_WORK = TALLY_RATES,
    TALLY_LOST_HOURS,
    TALLY_RESIZES,
    TALLY_DRY_RESIZES,
    TALLY_DRY_RESTARTS,
    TALLY_DRY_MIGRATIONS,
    TALLY_STORED,

    /* Worked out when the ledger is read. */
    TALLY_HOURS = TALLY_STORED,
    TALLY_UNOBSERVED_HOURS,
    TALLY_WORK_HOURS,
    TALLY_COSTED_WORK, /* work whose cost is known, and that cost */
    TALLY_COSTED_SPEND,
    TALLY_FIXED_WORK, /* the same at the fixed size */
    TALLY_FIXED_WORK_SPEND,
    TALLY_COUNT,
};

/* The subject of the slices that say when the service could see the cluster, and its bill. */
#define LEDGER_WATCH ""
#define LONGEST_SLICE (4 * HOUR)

/* Its texts are borrowed. */
struct slice {
    const char *job, *policy, *currency;
    const char *rule; /* or else the reason, of its last resize; NULL or "" at its owner's size */
    wall_time start, end;
    wall_time created; /* the job's, in the first slice after a break; else 0 */
    int size, fixed_size;
    bool dry_run;
    bool has_work; /* its progress was read */
    bool last;     /* the job ended here, or is no longer managed */
    double sums[TALLY_COUNT];
};

static inline double ledger_hours(msec span)
{
    return (double)span / (double)HOUR;
}

/* All but the job and the start, which are the row's subject and time. */
json_t *slice_to_json(const struct slice *slice);
/* Fills the sums that are worked out, too. False if `value` is no slice. */
bool slice_from_json(struct slice *slice, const char *job, wall_time start, const json_t *value);
