/* A simulated API server: objects with versions, watches, and the faults that a real one has. */
#pragma once

#include "providers/kube/transport.h"

struct sim_subscription;

/* Embedded in its owner. */
struct sim_server {
    struct loop *loop;
    struct kube_transport transport;
    json_t *objects;   /* by plural, then "namespace/name" */
    json_t *installed; /* the extensions, as keys "plural.group/version" */
    struct sim_subscription *subscriptions;
    int64_t version;
    int64_t writes; /* that clients have made, Events included */

    bool down;
    msec lag;            /* of every watch */
    int replies_to_lose; /* these writes land, but their client is not told */
    int writes_to_throttle;

    /* A client's write has arrived. */
    void (*requested)(void *context, const struct kube_request *request);
    /* A client has changed an object. */
    void (*written)(void *context, const json_t *before, const json_t *after);
    /* A client asks to evict or delete a pod that exists. */
    void (*evicted)(void *context, const char *pod);
    /* A client has created a pod or a Job. */
    void (*created)(void *context, const json_t *object);
    void *context;

    /* Optional: answers a call for the log of a pod that exists, as a transport does. */
    json_t *(*kubelet)(void *context, const struct kube_request *request, struct error *error);
    void *kubelet_context;
};

void sim_server_init(struct sim_server *server, struct loop *loop);
void sim_server_clear(struct sim_server *server);
/* Serves a custom resource. */
void sim_server_install(struct sim_server *server, const char *group, const char *version,
                        const char *plural);
/* Going down breaks every watch. */
void sim_server_set_down(struct sim_server *server, bool down);

/* Borrowed; NULL if there is none. `namespace` is NULL for a node. */
const json_t *sim_server_get(const struct sim_server *server, const char *plural,
                             const char *namespace, const char *name);
/* These two take over their JSON. A new object gets its uid and creation time here. */
void sim_server_put(struct sim_server *server, const char *plural, json_t *object);
void sim_server_merge(struct sim_server *server, const char *plural, const char *namespace,
                      const char *name, json_t *patch);
void sim_server_remove(struct sim_server *server, const char *plural, const char *namespace,
                       const char *name);
