/* Where a job's workers sit, and what became of the nodes under those that it released. */
#pragma once

#include "agent/history/bill.h"
#include "base/codec.h"
#include "signals/worker_set.h"

struct used_node {
    const char *node; /* interned */
    double share;     /* of the node */
    bool replaced;    /* it has gone, and another has taken its place */
};

/* Empty when zeroed. */
struct job_nodes {
    VEC(struct used_node) held, left;
    uint64_t digest; /* of `held` */
};

struct freed {
    int workers;
    double nodes;
};

/* Keeps at most `released` places that were left. True if those have changed. Until
 * `all_placed`, a place that is vacant may yet be taken again. */
bool job_nodes_follow(struct job_nodes *nodes, const struct worker_set *set, int released,
                      bool all_placed);
/* True if the verdict on one of the nodes that were left has changed. */
bool job_nodes_note_replaced(struct job_nodes *nodes, const struct cluster *cluster,
                             const struct bill *bill);
/* The places that were left whose nodes have gone from the cluster, and were not replaced. */
struct freed job_nodes_freed(const struct job_nodes *nodes, const struct cluster *cluster);

extern const struct field used_node_fields[];
/* Takes over the names in `left` once they have been read. */
void job_nodes_adopt(struct job_nodes *nodes);
void job_nodes_clear(struct job_nodes *nodes);
