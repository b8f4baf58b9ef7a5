/*
 * The cluster's room, kept as numbers. An event only marks what it touches; the counting is done
 * when somebody asks, a little at a time.
 */
#pragma once

#include "base/hash.h"
#include "policy/allocate/room.h"
#include "providers/kube/cluster.h"

struct room_view;

/* A pod that is to run but has no node. Nobody gives way to a placeholder, so it is none. */
struct unbound_pod {
    const struct kube_pod *pod;
    int kind;       /* NO_KIND until room_view_kind_of() */
    msec fit_since; /* the rest is for the caller to keep */
    bool hopeless;
    uint64_t mark;
    UT_hash_handle hh;
};

enum {
    NO_KIND = -1
};

/* `changed` runs on every event. Without a cluster the view has no nodes, and only knows kinds. */
struct room_view *room_view_new(struct cluster *cluster, callback *changed, void *context);
/* Accepts NULL. */
void room_view_free(struct room_view *view);

/* The number of this shape in a copy. It lasts until it is released as often as it was held. */
int room_view_hold(struct room_view *view, const struct pod_shape *shape);
void room_view_release(struct room_view *view, int kind);
const struct pod_shape *room_view_shape(const struct room_view *view, int kind);
/* The first constraint of the kind that is not modelled, or NULL. */
const char *room_view_unmodelled(const struct room_view *view, int kind);

/* The number of this node in a copy, or NO_NODE. */
int room_view_number(const struct room_view *view, const struct node *node);
/* NULL if it is gone. */
const struct kube_node *room_view_node(const struct room_view *view, int number);

/* In the order in which they were seen; start with NULL. */
struct unbound_pod *room_view_next_unbound(const struct room_view *view,
                                           const struct unbound_pod *after);
/* `pod` is only compared. NULL if it is not unbound. */
struct unbound_pod *room_view_unbound(const struct room_view *view, const struct kube_pod *pod);
int room_view_kind_of(struct room_view *view, struct unbound_pod *unbound);

/* Counts some of what has changed. False if more remains. */
bool room_view_catch_up(struct room_view *view, wall_time now);
/* Grows when the room or the unbound pods turn out to have changed. */
uint64_t room_view_version(const struct room_view *view);
/* When a pod that is being deleted will count as stuck; 0 for never. */
wall_time room_view_next_look(const struct room_view *view);

typedef bool room_node_test(void *context, const struct kube_node *node);
/* Once caught up. No kind is eligible for the nodes that `is_closed`. */
void room_view_copy(const struct room_view *view, room_node_test *is_closed, void *context,
                    struct room *room);
/* What is free on a node at this moment, by the pods that are bound to it. */
int64_t room_view_free_now(struct room_view *view, int number, int dimension, wall_time now);

/* The first resource of which the node has too little left for the pod, or NULL. */
const char *room_shortage(const struct pod_shape *pod, const struct kube_node *node);
/* For how many more such pods it has enough left, up to `most`. */
int room_places(const struct pod_shape *pod, const struct kube_node *node, int most);
