/*
 * Drains Ray nodes through the head's GCS, as `ray drain-node` does. The dashboard has no route for
 * that. A draining node takes no new work, is reported to Ray Train, and exits once it is idle.
 */
#pragma once

#include "base/io/env.h"
#include "providers/ray/protobuf.h"

enum {
    RAY_NODE_ID_SIZE = 28
};

struct ray_node_id {
    char bytes[RAY_NODE_ID_SIZE];
};

typedef VEC(struct ray_node_id) ray_node_ids;

/* Everything is copied. */
struct ray_drain_request {
    const char *url, *token; /* the token may be NULL */
    /* Each is a node's ID in hexadecimal, or its host name or instance ID, as a pod's name is. */
    const struct text_list *names;
    const char *why;
    wall_time deadline; /* when the nodes go; 0 if that is not known */
    msec timeout;       /* for all of it */
    /* Never called from inside ray_drain(). It is an error if no node has any of the names. */
    void (*done)(void *context, const struct error *error);
    void *context;
};

struct ray_drain;

/* It passes the write gate. A repeat does no harm, and nothing takes a drain back. */
struct ray_drain *ray_drain(struct env *env, const struct ray_drain_request *request);
void ray_drain_cancel(struct ray_drain *drain);

/* Adds the living workers that have these names, from a GetAllNodeInfoReply. False if damaged. */
bool ray_find_nodes(struct protobuf reply, const struct text_list *names, ray_node_ids *found);
