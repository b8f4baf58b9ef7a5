#include "agent/history/bill_state.h"

#include "agent/core/agent.h"
#include "agent/history/dry_run.h"
#include "agent/prices/prices.h"
#include "providers/kube/cluster.h"

#include <math.h>
#include <string.h>

#define BILL_SPACE "bill"

static const msec sweep_period = MINUTE;
/* A longer span without a sweep means that the process stood still, and saw nothing. */
static const msec longest_span = 3 * MINUTE;
/* A node that comes this soon after another has gone may be its replacement. */
static const msec replaced_within = 15 * MINUTE;
/* A new worker looks like another workload's pod until its job has been evaluated. */
static const msec longest_evaluation = 10 * SECOND;
/* A node that is first used later than this was not bought for that worker. */
static const msec longest_boot = 30 * MINUTE;

static const struct field delay_fields[] = {
    {"boot", FIELD(struct delays, boot, INT)},
    {"removal", FIELD(struct delays, removal, INT)},
    {0},
};

static void learn(struct bill *bill, msec *delay, msec seen)
{
    *delay = time_latest(*delay ? (3 * *delay + seen) / 4 : seen, 1);
    AUTO_JSON *value = codec_write(delay_fields, &bill->delays, SAME_CLOCK);
    journal_put(bill->agent->journal, BILL_SPACE, "delays", value);
}

static struct billed_node *find(const struct bill *bill, const char *name)
{
    struct billed_node *node = NULL;
    if (name)
        HASH_FIND_STR(bill->nodes, name, node);
    return node;
}

static struct billed_node *entry_for(struct bill *bill, const char *name)
{
    struct billed_node *node = find(bill, name);
    if (!node) {
        node = NEW(struct billed_node);
        node->name = xstrdup(name);
        node->summed = agent_now(bill->agent);
        HASH_ADD_KEYPTR(hh, bill->nodes, node->name, strlen(node->name), node);
    }
    return node;
}

static void forget_node(struct bill *bill, struct billed_node *node)
{
    HASH_DEL(bill->nodes, node);
    free(node->name);
    free(node->successor);
    free(node);
}

double billed_node_workers(const struct billed_node *node)
{
    double share = 0;
    for (const struct tenancy *tenancy = node->tenancies; tenancy; tenancy = tenancy->next)
        share += tenancy->share;
    return share;
}

void bill_accrue(struct bill *bill, struct billed_node *node)
{
    msec now = agent_now(bill->agent), since = node->summed;
    node->summed = now;
    if (!bill->is_open || node->gone_at || now <= since || now - since > longest_span)
        return;
    double hours = ledger_hours(now - since);
    for (int i = 0; i < NODE_TALLIES; i++)
        bill->sums[TALLY_NODE_HOURS + i] += node->rates[i] * hours;
    if (!node->rates[0] && !node->used && node->joined && now - node->joined < longest_boot)
        node->unclaimed += node->price * hours;
    bill_model_accrue(node, since, now);
}

/* Shares of a node. On one that has GPUs, only the pods that take some are counted. */
struct occupancy {
    double all, staying, placeholders;
    bool must_move; /* a pod that is staying is no longer welcome */
};

static struct occupancy occupancy_of(const struct kube_node *node)
{
    struct occupancy occupancy = {0};
    VEC_FOREACH (slot, &node->pods) {
        const struct kube_pod *pod = *slot;
        if (node->shape.gpus && pod->shape->gpus.presence == GPUS_NONE)
            continue;
        double share = node_share(pod->shape, &node->shape);
        /* GPUs that cannot be counted may be all that it has. */
        share = isnan(share) ? node->shape.gpus > 0 : share;
        if (pod_is_placeholder(pod)) {
            occupancy.placeholders += share;
            continue;
        }
        occupancy.all += share;
        if (!pod->deleting) {
            occupancy.staying += share;
            occupancy.must_move |= node->deleting || placement_obstacle(pod->shape, &node->shape);
        }
    }
    return occupancy;
}

static void note_first_use(struct bill *bill, struct billed_node *node, bool by_jobs, msec now)
{
    node->used = true;
    if (!by_jobs)
        return;
    bill->sums[TALLY_NODE_SPEND] += node->unclaimed;
    bill->sums[TALLY_BOOTING_SPEND] += node->unclaimed;
    node->unclaimed = 0;
    if (node->joined && now - node->joined < longest_boot)
        learn(bill, &bill->delays.boot, now - node->joined);
    node->joined = 0;
}

static void set_rate(struct billed_node *node, enum tally tally, double rate)
{
    node->rates[tally - TALLY_NODE_HOURS] = rate;
}

/* Sets its rates from what it holds now. */
static void review(struct bill *bill, struct billed_node *node)
{
    const struct kube_node *real = cluster_node(bill->agent->cluster, node->name);
    msec now = agent_now(bill->agent);
    bill_accrue(bill, node);
    memset(node->rates, 0, sizeof node->rates);
    if (!real || node->gone_at)
        return;
    struct occupancy occupancy = occupancy_of(real);
    double workers = fmin(billed_node_workers(node), 1);
    /* The pods of a job that has just been deleted are nobody's. */
    double others = fmax((node->tenancies ? occupancy.all : occupancy.staying) - workers, 0);
    others = others < 1e-6 ? 0 : fmin(others, 1 - workers);
    double placeholders = fmin(occupancy.placeholders, 1 - workers - others);
    bool by_jobs = node->tenancies || placeholders > 0, is_empty = !by_jobs && others <= 0;
    if (!is_empty)
        note_first_use(bill, node, by_jobs, now);
    node->shared_since = others > 0 ? time_earliest(node->shared_since, now) : 0;
    node->is_shared = node->shared_since && now - node->shared_since >= longest_evaluation;
    if (by_jobs || node->is_shared)
        node->is_foreign = !by_jobs;
    node->empty_since = is_empty && node->used ? time_earliest(node->empty_since, now) : 0;
    bill_model_review(bill, node, real);
    if (!by_jobs && (!is_empty || node->is_foreign ||
                     !text_list_has(&bill->instance_types, node->pool.instance_type)))
        return;

    bool is_booting = is_empty && !node->used && (!real->shape.ready || !real->shape.gpus);
    set_rate(node, TALLY_NODE_HOURS, 1);
    set_rate(node, TALLY_UNPRICED_NODE_HOURS, node->price <= 0);
    set_rate(node, TALLY_NODE_SPEND, node->price);
    set_rate(node, TALLY_OTHERS_SPEND, node->price * others);
    set_rate(node, TALLY_PLACEHOLDER_SPEND, node->price * placeholders);
    set_rate(node,
             is_booting ? TALLY_BOOTING_SPEND
             : is_empty ? TALLY_EMPTY_SPEND
                        : TALLY_UNUSED_SPEND,
             node->price * (1 - workers - others - placeholders));
}

bool bill_reprice(struct bill *bill, struct billed_node *node)
{
    const struct kube_node *real = cluster_node(bill->agent->cluster, node->name);
    if (!real || !bill->is_open)
        return false;
    struct pool pool = prices_pool_of(bill->agent, &real->shape);
    double before = node->price;
    bill_accrue(bill, node);
    node->pool = pool;
    if (node->tenancies)
        text_list_add_once(&bill->instance_types, pool.instance_type);
    /* To ask for a price is to have it fetched from then on. */
    if (real->shape.gpus || text_list_has(&bill->instance_types, pool.instance_type))
        node->price = prices_of_share(bill->agent, &pool, 1).hourly;
    review(bill, node);
    return node->price != before;
}

static void sweep(void *context)
{
    struct bill *bill = context;
    msec now = agent_now(bill->agent);
    struct billed_node *node, *next;
    HASH_ITER (hh, bill->nodes, node, next) {
        if (cluster_node(bill->agent->cluster, node->name)) {
            node->gone_at = 0;
            bill_reprice(bill, node);
            continue;
        }
        node->gone_at = time_earliest(node->gone_at, now);
        if (!node->tenancies && !node->seated && now - node->gone_at > 2 * replaced_within)
            forget_node(bill, node);
    }
    timer_start(&bill->sweep, sweep_period);
}

void bill_settle(struct bill *bill)
{
    for (struct billed_node *node = bill->nodes; node; node = node->hh.next)
        bill_accrue(bill, node);
}

void bill_open(struct bill *bill)
{
    const struct cluster *cluster = bill->agent->cluster;
    if (!cluster || bill->is_open)
        return;
    bill_settle(bill);
    bill->is_open = true;
    for (const struct kube_node *node = NULL; (node = cluster_next_node(cluster, node));)
        entry_for(bill, node->shape.name);
    sweep(bill);
}

void bill_close(struct bill *bill)
{
    bill_settle(bill);
    bill->is_open = false;
    timer_stop(&bill->sweep);
}

static void note_arrival(struct bill *bill, struct billed_node *node, const struct kube_node *real)
{
    node->born = node->joined = agent_now(bill->agent);
    node->gone_at = 0;
    node->used = node->is_foreign = node->displaced = false;
    for (struct billed_node *old = bill->nodes; old; old = old->hh.next) {
        if (old->gone_at && !old->successor && node->joined - old->gone_at <= replaced_within &&
            text_equal(old->pool.instance_type, real->shape.pool.instance_type)) {
            old->successor = xstrdup(node->name);
            return;
        }
    }
}

void bill_note_node(struct bill *bill, const struct kube_node *real, bool gone)
{
    if (!bill->is_open)
        return;
    msec now = agent_now(bill->agent);
    struct billed_node *node = find(bill, real->shape.name);
    if (!gone && (!node || node->gone_at))
        note_arrival(bill, node = entry_for(bill, real->shape.name), real);
    if (!node)
        return;
    struct occupancy occupancy = occupancy_of(real);
    if (occupancy.staying > 0)
        node->displaced = gone || occupancy.must_move;
    if (!gone) {
        bill_reprice(bill, node);
        return;
    }
    bill_accrue(bill, node);
    node->gone_at = now;
    node->would_go_at = 0;
    if (node->displaced && !node->pool.spot)
        bill_model_consolidate(bill);
    if (node->empty_since && !node->displaced && node->rates[0] > 0)
        learn(bill, &bill->delays.removal, now - node->empty_since);
}

void bill_note_pod(struct bill *bill, const struct kube_pod *pod)
{
    struct billed_node *node = bill->is_open ? find(bill, pod->node_name) : NULL;
    if (node)
        review(bill, node);
}

static void review_tenancies(struct bill *bill, const struct tenancy *tenancies, size_t count)
{
    for (size_t i = 0; bill->is_open && i < count; i++) {
        struct billed_node *node = tenancies[i].node;
        size_t types = bill->instance_types.count;
        /* The empty nodes hear of a new price, or of a new instance type, from no job. */
        if (bill_reprice(bill, node) || types != bill->instance_types.count)
            timer_start_by(&bill->sweep, SECOND / 4);
    }
}

/* Takes over `fresh`. */
static void replace_tenancies(struct bill *bill, struct bill_tenant *tenant,
                              struct bill_tenant *fresh)
{
    __typeof__(tenant->tenancies) old = tenant->tenancies;
    VEC_FOREACH (tenancy, &old) {
        bill_accrue(bill, tenancy->node);
        DL_DELETE(tenancy->node->tenancies, tenancy);
    }
    tenant->tenancies = fresh->tenancies;
    tenant->digest = fresh->digest;
    VEC_FOREACH (tenancy, &tenant->tenancies) {
        bill_accrue(bill, tenancy->node);
        DL_APPEND(tenancy->node->tenancies, tenancy);
    }
    bill_model_move(bill, tenant, old.items, old.count);
    review_tenancies(bill, tenant->tenancies.items, tenant->tenancies.count);
    review_tenancies(bill, old.items, old.count);
    VEC_FOREACH (tenancy, &old)
        pod_shape_release(tenancy->shape);
    VEC_CLEAR(&old);
}

void bill_place(struct bill *bill, struct bill_tenant *tenant, const struct job *job, double spend)
{
    if (!job->workers.cluster)
        return;
    const struct modelled_job *modelled = dry_run_model(job);
    struct bill_tenant fresh = {.digest = hash_stable(modelled != NULL, &spend, sizeof spend)};
    if (modelled)
        fresh.digest = hash_stable(fresh.digest + modelled->is_consolidated, modelled->model.sizes,
                                   sizeof modelled->model.sizes);
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica_holds_node(replica))
            fresh.digest = hash_stable_text(fresh.digest + (uint64_t)replica->worker.index,
                                            replica->node->name);
    if (fresh.digest == tenant->digest)
        return;
    tenant->is_modelled = modelled;
    tenant->is_consolidated = modelled && modelled->is_consolidated;
    tenant->picks_victims = modelled && modelled->picks_victims;
    int counted[MOST_GROUPS] = {0};
    VEC_FOREACH (replica, &job->workers.replicas) {
        if (!replica_holds_node(replica))
            continue;
        int rank = dry_run_rank(job, replica, counted);
        VEC_PUSH(&fresh.tenancies,
                 (struct tenancy){.node = entry_for(bill, replica->node->name),
                                  .tenant = tenant,
                                  .share = fmax(node_share(replica->shape, replica->node), 0),
                                  .shape = pod_shape_hold(replica->shape),
                                  .group = replica->group,
                                  .rank = rank,
                                  .is_wanted =
                                      modelled && rank < modelled->model.sizes[replica->group]});
    }
    replace_tenancies(bill, tenant, &fresh);
}

void bill_leave(struct bill *bill, struct bill_tenant *tenant)
{
    replace_tenancies(bill, tenant, &(struct bill_tenant){0});
}

bool bill_was_replaced(const struct bill *bill, const char *name, bool known)
{
    const struct billed_node *node = find(bill, name);
    if (!node)
        return known;
    const struct billed_node *successor = find(bill, node->successor);
    return node->displaced || (successor && !successor->used && !successor->gone_at);
}

bool bill_is_foreign(const struct bill *bill, const char *name)
{
    const struct billed_node *node = find(bill, name);
    return node && !node->rates[0] && (!node->gone_at || node->displaced);
}

static void load_delays(void *delays, const char *key, const json_t *value)
{
    (void)key;
    codec_read(delay_fields, delays, value, SAME_CLOCK);
}

struct bill *bill_new(struct agent *agent, double *sums)
{
    struct bill *bill = NEW(struct bill);
    bill->agent = agent;
    bill->sums = sums;
    timer_init(&bill->sweep, agent->env.loop, sweep, bill);
    journal_load(agent->journal, BILL_SPACE, load_delays, &bill->delays);
    return bill;
}

void bill_free(struct bill *bill)
{
    timer_stop(&bill->sweep);
    struct billed_node *node, *next;
    HASH_ITER (hh, bill->nodes, node, next)
        forget_node(bill, node);
    text_list_clear(&bill->instance_types);
    free(bill);
}
