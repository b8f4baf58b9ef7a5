/* What a job holds and pays per hour now, and what it would at its owner's size on spot. */
#pragma once

#include "agent/core/job.h"
#include "agent/history/ledger_nodes.h"
#include "agent/history/ledger_slice.h"

/* Zeroed at first. */
struct ledger_rates {
    double of[TALLY_RATES];
    /* Workers that the job gave up because the market took them. That saves nothing. */
    int forced_out;
    struct job_nodes nodes;
    char *rule; /* or else the reason, of the last resize; NULL at its owner's size */

    /* Where a worker last ran on spot: it prices the fixed size while none does. */
    struct pool spot_pool;
    double spot_share;
};

/* True if `forced_out` or the places that were left have changed. */
bool ledger_rates_take(struct ledger_rates *rates, struct job *job,
                       const struct evaluation *evaluation, const struct bill *bill);
