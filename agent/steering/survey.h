/*
 * The cluster's room for each kind of worker, by pool. Jobs whose workers have the same shape share
 * one survey. An event only marks its node, which is counted again when somebody asks.
 */
#pragma once

#include "agent/core/agent.h"

/* The nodes of one pool that such a worker could land on. */
struct site {
    struct pool pool;
    double share;     /* of a node that the worker takes; 1 if that is not known */
    json_t *selector; /* if it is steered: the node labels that lead there */
    int nodes;        /* may be 0 */
    int64_t room;     /* workers that would fit beside the pods that are there */
};

enum steered_by {
    STEERED_BY_NOTHING,
    STEERED_BY_PLACE, /* the zone and the capacity type */
    STEERED_BY_TYPE,  /* those, and the instance type */
};

struct survey {
    const struct pod_shape *shape;
    enum steered_by steered;
    struct selector *unsteered; /* if it is steered: the rest of its node selector */
    VEC(struct site) sites;
    uint64_t version; /* grows when a site changes */
    int users;
    struct survey *prev, *next;
};

struct surveys;

/* `nodes_changed` runs on each event about a node. */
struct surveys *surveys_new(struct agent *agent, callback *nodes_changed, void *context);
/* Release every survey first. Accepts NULL. */
void surveys_free(struct surveys *surveys);
/* For when the way in which nodes are billed may have changed. */
void surveys_doubt_all(struct surveys *surveys);
void surveys_catch_up(struct surveys *surveys);

/* Makes `*held` the survey of this shape, and releases the one before. NULL only releases. */
void surveys_hold(struct surveys *surveys, struct survey **held, const struct pod_shape *shape,
                  enum steered_by steered);
/* For each site, its room if the job's own pods were not there. The caller frees it. */
int64_t *surveys_room_for(const struct surveys *surveys, const struct survey *survey,
                          const struct job *job);
