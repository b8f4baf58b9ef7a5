/* What bill.c and bill_model.c share. */
#pragma once

#include "agent/history/bill.h"

enum {
    NODE_TALLIES = TALLY_RATES - TALLY_NODE_HOURS
};

struct billed_node {
    char *name;
    struct pool pool;
    struct tenancy *tenancies;
    double price; /* per hour; 0 if it is not known */
    double rates[NODE_TALLIES];
    msec summed;

    msec born, joined; /* 0 if that was not seen; `joined` also once it has had a worker */
    msec empty_since;  /* 0 unless the jobs have left it empty */
    msec shared_since; /* 0 unless other workloads use it */
    msec gone_at;
    bool used, is_shared, is_foreign, displaced;
    double unclaimed; /* its cost before any worker had run on its instance type */
    char *successor;

    /* For the modelled jobs. */
    struct tenancy *seated;
    bool was_seated;
    int leaving;          /* seats of the job that is shrinking */
    msec would_go_at;     /* 0 unless they would have emptied it */
    struct pool would_be; /* zeroed unless it would have gone and been bought again */
    double would_cost;
    UT_hash_handle hh;
};

/* As seen in this cluster; 0 until then. */
struct delays {
    msec boot;    /* from a node's joining to its first worker */
    msec removal; /* from its last pod's end until it has gone */
};

struct bill {
    struct agent *agent;
    double *sums;
    bool is_open;
    struct billed_node *nodes;
    struct text_list instance_types; /* that workers have run on */
    struct delays delays;
    struct timer sweep;
};

double billed_node_workers(const struct billed_node *node);
void bill_accrue(struct bill *bill, struct billed_node *node);
/* Takes its price and what it holds afresh. True if the price has changed. */
bool bill_reprice(struct bill *bill, struct billed_node *node);

/* The tenant's tenancies have taken the place of `old`. */
void bill_model_move(struct bill *bill, struct bill_tenant *tenant, struct tenancy *old,
                     size_t old_count);
/* An on-demand node in use has been drained, so the modelled ones may go back to spot too. */
void bill_model_consolidate(struct bill *bill);
void bill_model_review(struct bill *bill, struct billed_node *node, const struct kube_node *real);
void bill_model_accrue(const struct billed_node *node, msec since, msec now);
