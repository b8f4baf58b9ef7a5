#include "agent/history/ledger_nodes.h"

#include "agent/prices/prices.h"
#include "base/intern.h"
#include "providers/kube/cluster.h"

#include <math.h>
#include <string.h>

static int by_node(const void *a, const void *b)
{
    return strcmp(((const struct used_node *)a)->node, ((const struct used_node *)b)->node);
}

static uint64_t digest_of(const struct worker_set *set)
{
    uint64_t digest = 0;
    VEC_FOREACH (replica, &set->replicas)
        if (replica_holds_node(replica))
            digest = hash_stable_text(digest, replica->node->name);
    return digest;
}

static void note_departures(struct job_nodes *nodes, const struct worker_set *set, size_t released)
{
    __typeof__(nodes->held) before = nodes->held;
    nodes->held.count = 0;
    nodes->held.capacity = set->replicas.count;
    nodes->held.items = xcalloc(set->replicas.count, sizeof(struct used_node));
    VEC_FOREACH (replica, &set->replicas)
        if (replica_holds_node(replica))
            VEC_PUSH(&nodes->held,
                     (struct used_node){intern_text(replica->node->name),
                                        fmax(node_share(replica->shape, replica->node), 0), false});
    if (nodes->held.count > 1)
        qsort(nodes->held.items, nodes->held.count, sizeof(struct used_node), by_node);

    size_t next = 0;
    VEC_FOREACH (used, &before) {
        while (next < nodes->held.count && by_node(&nodes->held.items[next], used) < 0)
            next++;
        bool kept = next < nodes->held.count && !by_node(&nodes->held.items[next], used);
        next += kept;
        if (!kept && nodes->left.count < released)
            VEC_PUSH(&nodes->left, *used);
        else
            intern_release(used->node);
    }
    VEC_CLEAR(&before);
}

/* A job that grows takes back the places that are still there before it needs new nodes. */
static void take_back(struct job_nodes *nodes, const struct cluster *cluster, size_t released)
{
    for (int any = 0; any < 2; any++)
        for (size_t i = nodes->left.count; i-- > 0 && nodes->left.count > released;)
            if (any || cluster_node(cluster, nodes->left.items[i].node)) {
                intern_release(nodes->left.items[i].node);
                nodes->left.items[i] = nodes->left.items[--nodes->left.count];
            }
}

bool job_nodes_follow(struct job_nodes *nodes, const struct worker_set *set, int released,
                      bool all_placed)
{
    if (!set->cluster)
        return false;
    size_t count = nodes->left.count;
    uint64_t digest = digest_of(set);
    take_back(nodes, set->cluster, (size_t)released);
    if (all_placed && digest != nodes->digest) {
        note_departures(nodes, set, (size_t)released);
        nodes->digest = digest;
    }
    return nodes->left.count != count;
}

bool job_nodes_note_replaced(struct job_nodes *nodes, const struct cluster *cluster,
                             const struct bill *bill)
{
    bool changed = false;
    VEC_FOREACH (used, &nodes->left) {
        bool replaced = cluster && !cluster_node(cluster, used->node) &&
                        bill_was_replaced(bill, used->node, used->replaced);
        changed |= replaced != used->replaced;
        used->replaced = replaced;
    }
    return changed;
}

struct freed job_nodes_freed(const struct job_nodes *nodes, const struct cluster *cluster)
{
    struct freed freed = {0};
    VEC_FOREACH (used, &nodes->left)
        if (cluster && !cluster_node(cluster, used->node) && !used->replaced) {
            freed.workers++;
            freed.nodes += used->share;
        }
    return freed;
}

const struct field used_node_fields[] = {
    {"node", FIELD(struct used_node, node, BORROWED)},
    {"share", FIELD(struct used_node, share, REAL)},
    {"replaced", FIELD(struct used_node, replaced, BOOL)},
    {0},
};

void job_nodes_adopt(struct job_nodes *nodes)
{
    VEC_FOREACH (used, &nodes->left)
        used->node = intern_text(used->node ? used->node : "");
}

void job_nodes_clear(struct job_nodes *nodes)
{
    VEC_FOREACH (used, &nodes->held)
        intern_release(used->node);
    VEC_FOREACH (used, &nodes->left)
        intern_release(used->node);
    VEC_CLEAR(&nodes->held);
    VEC_CLEAR(&nodes->left);
    nodes->digest = 0;
}
