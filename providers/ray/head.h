/*
 * A Ray head's dashboard. It has no route for request_resources(), so a floor is set by a short job
 * that calls it. One count and one request may be under way at a time.
 */
#pragma once

#include "base/io/env.h"
#include "providers/ray/settings.h"

/* Of the name of each job that gputide submits. */
#define RAY_REQUEST_PREFIX "gputide-"

/* A living node that can hold a worker. */
struct ray_node {
    char id[64], address[64];
    int workers; /* how many times a worker's resources fit into it */
    int gpus;
};

/* Together they hold at most MOST_WORKERS. */
typedef VEC(struct ray_node) ray_nodes;

/* Embedded in its owner, who sets the first five fields. */
struct ray_head {
    struct env *env;
    const struct ray_settings *settings;
    void (*counted)(void *context, const ray_nodes *nodes, const struct error *error);
    /* After an error it is not known which floor Ray has. */
    void (*requested)(void *context, const struct error *error);
    void *context;

    struct http_call *count_call, *job_call;
    struct timer timer;
    char job_id[48];
    msec deadline; /* on the steady clock */
    bool stopping;
    struct error failure;
};

void ray_count(struct ray_head *head);
/* Asks for at least `workers`; 0 withdraws the request. It passes the write gate. */
void ray_request(struct ray_head *head, const char *job_id, int workers);
/* Sees to its end a request that was under way when the agent stopped. */
void ray_follow(struct ray_head *head, const char *job_id);
/* Each may be called when nothing is under way. */
void ray_cancel_count(struct ray_head *head);
void ray_cancel_request(struct ray_head *head);

/* From a reply of /api/v0/nodes. It adds to `nodes`. */
bool ray_read_nodes(const json_t *reply, const json_t *worker, ray_nodes *nodes,
                    struct error *error);
