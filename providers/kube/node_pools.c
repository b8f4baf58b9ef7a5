#include "providers/kube/node_pools.h"

static bool on_node_pool(void *by_name, const char *uid, const json_t *pool, struct error *error)
{
    (void)error;
    if (pool)
        json_object_set_new(by_name, kube_watch_name(uid), json_deep_copy(pool));
    else
        json_object_del(by_name, kube_watch_name(uid));
    return true;
}

void node_pools_follow(struct node_pools *pools, struct kube *kube)
{
    static const struct kube_resource resource = {"karpenter.sh", "v1", "nodepools", true};
    static const char *const paths[] = {"metadata.name",
                                        "spec.disruption",
                                        "spec.replicas",
                                        "spec.template.metadata.labels",
                                        "spec.template.spec.requirements",
                                        NULL};
    if (pools->watch || !kube)
        return;
    pools->by_name = json_object();
    pools->watch = kube_watch_start(kube, &(struct kube_watch_request){.resource = &resource,
                                                                       .keep = paths,
                                                                       .optional = true,
                                                                       .quiet = true,
                                                                       .changed = on_node_pool,
                                                                       .context = pools->by_name});
}

void node_pools_stop(struct node_pools *pools)
{
    kube_watch_stop(pools->watch);
    json_decref(pools->by_name);
    *pools = (struct node_pools){0};
}
