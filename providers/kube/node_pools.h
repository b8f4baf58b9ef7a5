/* Karpenter's NodePools. They are watched only once somebody needs them. */
#pragma once

#include "providers/kube/api.h"

/* Zeroed, it has none. */
struct node_pools {
    struct kube_watch *watch;
    json_t *by_name;
};

/* Does nothing if they are followed already. Without Karpenter or the permission, none is seen. */
void node_pools_follow(struct node_pools *pools, struct kube *kube);
void node_pools_stop(struct node_pools *pools);
