/*
 * The bill of the jobs' nodes, whole, from when each joins the cluster until it has gone.
 *
 * A node counts while it holds a managed worker or a placeholder. While it is empty it counts if
 * workers have run on its instance type, unless another workload was the last to use it. In a dry
 * run the bill also knows which nodes the modelled jobs, taken together, would have emptied.
 */
#pragma once

#include "agent/core/job.h"
#include "agent/history/ledger_slice.h"

struct bill;
struct kube_node;
struct kube_pod;

/* One worker on one node. */
struct tenancy {
    struct billed_node *node;
    struct bill_tenant *tenant;
    double share;
    struct tenancy *prev, *next;

    const struct pod_shape *shape;
    int group, rank;
    bool is_wanted;           /* the modelled job has it too */
    struct billed_node *seat; /* and there it would be */
    struct tenancy *prev_seated, *next_seated;
};

/* A job's part in it. Zeroed at first. */
struct bill_tenant {
    double *sums; /* gets TALLY_DRY_NODE_SAVING */
    VEC(struct tenancy) tenancies;
    uint64_t digest;
    bool is_modelled, is_consolidated;
    bool picks_victims; /* in the change that is being made */
};

/* It adds to the nodes' tallies in `sums`, up to a minute late, while it is open. */
struct bill *bill_new(struct agent *agent, double *sums);
/* Every tenant must have left. */
void bill_free(struct bill *bill);
void bill_open(struct bill *bill);
void bill_close(struct bill *bill);
/* Brings all sums up to now. */
void bill_settle(struct bill *bill);

void bill_note_node(struct bill *bill, const struct kube_node *node, bool gone);
void bill_note_pod(struct bill *bill, const struct kube_pod *pod);
/* After each evaluation. `spend` is the job's per hour, whose change tells of a new price. */
void bill_place(struct bill *bill, struct bill_tenant *tenant, const struct job *job, double spend);
void bill_leave(struct bill *bill, struct bill_tenant *tenant);

/*
 * Whether a node that has gone was only replaced: its pods had to move, or another like it came
 * and stands unused. `known` is the answer once the node has been forgotten.
 */
bool bill_was_replaced(const struct bill *bill, const char *node, bool known);
/* Whether only other workloads use it, or did when it was replaced. It is then on no bill. */
bool bill_is_foreign(const struct bill *bill, const char *node);
