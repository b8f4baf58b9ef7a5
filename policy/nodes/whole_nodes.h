/*
 * A released GPU saves nothing until its node goes. With `whole_nodes`, a rule therefore shrinks a
 * job only if that empties a node, or makes room for a pod that waits.
 *
 * Whoever knows the cluster lists the job's seats, and whole_nodes_observe() works out the sizes
 * that are worth a restart. The decision then picks among them.
 *
 * Where the autoscaler merges half-empty nodes, a node's worth of GPUs anywhere does as well.
 *
 * A job that is held back for this reason alone leaves an offer in its state: the workers that it
 * would give up. Its neighbours count those as gone, so two idle jobs on one node both shrink.
 */
#pragma once

#include "policy/forced.h"

/* What the other workloads on a node are going to do. The later, the more it is kept. */
enum neighbours {
    NEIGHBOURS_GONE,    /* there are none, or they are on their way out */
    NEIGHBOURS_WILLING, /* they would leave if that emptied the node */
    NEIGHBOURS_STAY,
};

/* A wanted worker that has a node. The last four are the same for all seats of one node. */
struct seat {
    struct worker *worker;
    int group;
    double consolidated; /* its share of the node, if the autoscaler would merge that with others */
    int node;            /* any number, the same for workers that share one */
    enum neighbours neighbours;
    int awaited; /* how many of the job's workers must leave it for a waiting pod to fit; else 0 */
    double price;
};

/* The ways to choose victims that an operator's own request does not offer. */
struct aim {
    bool by_closing; /* a restart can be kept off the nodes that it is to empty */
    bool by_marking; /* pods can be marked for an operator that picks by itself */
};

/* Whether the job's seats matter at all. */
bool whole_nodes_apply(const struct policy *policy, const struct situation *situation);
/*
 * Sets situation->nodes and, if it is known which workers a shrink would remove, their ranks. The
 * rest of the situation must be complete. The seats are reordered. If `is_awaited` is set already,
 * as for a job in its queue, any shrink is of use.
 */
void whole_nodes_observe(const struct policy *policy, struct situation *situation, struct aim aim,
                         struct seat *seats, size_t count);
/* Whether the worker would go, were the job to give up `spare` workers to empty its node. */
bool whole_nodes_would_leave(const struct worker *worker, int spare);
/* Whether the shrink takes the workers in the order of their ranks. */
bool whole_nodes_pick_victims(const struct situation *situation, const struct decision *decision);

/* Moves a rule's shrink to a size that empties nodes. Gives the reason if there is none. */
enum reason whole_nodes_fit(const struct decision_context *context, struct decision *decision);
