/* Counts the nodes of each pool as time passes, which turns reclaims into preempt.rate. */
#include "agent/preemption/state.h"
#include "agent/prices/prices.h"
#include "providers/kube/cluster.h"

#define SPACE "preemption"
#define KEY "rates"
#define STORE_EVERY (10 * MINUTE)

static msec period(const struct preemption *self)
{
    return time_earliest(MINUTE, self->keys->preemption->rate_after);
}

static bool reads_rate(const struct job *job)
{
    return job->state.migration.comeback || policy_facts(job->policy) & FACT_BIT(FACT_PREEMPT_RATE);
}

static void store(struct preemption *self)
{
    AUTO_JSON *stored = rates_to_json(&self->incidents.rates, journal_clock(self->agent->journal));
    journal_put(self->agent->journal, SPACE, KEY, stored);
    self->rates_stored = agent_now(self->agent);
}

static void count_nodes(struct preemption *self)
{
    const struct cluster *cluster = self->agent->cluster;
    rates_begin_count(&self->incidents.rates, agent_now(self->agent));
    /* Time in which a reclaim could not have been seen must not thin the rate out. */
    if (cluster_is_current(cluster))
        for (const struct kube_node *node = NULL; (node = cluster_next_node(cluster, node));)
            if (node->shape.ready)
                rates_count_node(&self->incidents.rates, &node->shape.pool);
}

static void touch_readers(struct agent *agent)
{
    for (struct job *job = agent_next_job(agent, NULL); job; job = agent_next_job(agent, job))
        if (reads_rate(job))
            job_touch(job);
}

void reclaim_rate_take(void *context)
{
    struct preemption *self = context;
    count_nodes(self);
    if (agent_now(self->agent) - self->rates_stored >= STORE_EVERY)
        store(self);
    touch_readers(self->agent);
    timer_start(&self->reclaim_rate, period(self));
}

void reclaim_rate_reclaim_counted(void *context)
{
    struct preemption *self = context;
    store(self);
    /* Reclaims come in storms, and each would otherwise have the whole fleet evaluated. */
    timer_start_by(&self->reclaim_rate, SECOND);
}

static void restore(void *context, const char *key, const json_t *stored)
{
    struct preemption *self = context;
    if (text_equal(key, KEY))
        rates_from_json(&self->incidents.rates, stored, journal_clock(self->agent->journal));
}

void reclaim_rate_start(struct preemption *self)
{
    journal_load(self->agent->journal, SPACE, restore, self);
    self->rates_stored = agent_now(self->agent);
    timer_init(&self->reclaim_rate, self->agent->env.loop, reclaim_rate_take, self);
}

void reclaim_rate_stop(struct preemption *self)
{
    timer_stop(&self->reclaim_rate);
    rates_begin_count(&self->incidents.rates, agent_now(self->agent));
    store(self);
}

struct tally {
    const struct reclaim_rates *rates;
    msec now;
    VEC(struct pool) pools;
    struct exposure sum;
};

static void add_pool(struct tally *tally, const struct pool *pool)
{
    VEC_FOREACH (known, &tally->pools)
        if (known->spot == pool->spot && text_equal(known->zone, pool->zone) &&
            text_equal(known->instance_type, pool->instance_type))
            return;
    VEC_PUSH(&tally->pools, *pool);
    rates_sum(tally->rates, pool, tally->now, &tally->sum);
}

static struct fact rate_of(const struct preemption *self, struct exposure sum)
{
    return sum.node_time >= self->keys->preemption->rate_after
               ? fact_known(sum.reclaims * (double)HOUR / (double)sum.node_time, 0)
               : fact_unknown("its pools have not been watched for long enough yet");
}

void reclaim_rate_observe(struct preemption *self, const struct job *job,
                          struct evaluation *evaluation)
{
    if (!evaluation->thorough && !reads_rate(job) && !policy_plans(job->policy))
        return;
    struct tally tally = {.rates = &self->incidents.rates, .now = evaluation->now};
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->node && replica->worker.state <= WORKER_RUNNING)
            add_pool(&tally, &replica->node->pool);
    bool placed = tally.pools.count > 0;
    for (int group = 0; !placed && group < evaluation->situation.group_count; group++) {
        const struct candidate_pool *candidates;
        size_t count = prices_candidates(job, group, &candidates);
        for (size_t i = 0; i < count; i++) {
            /* Nodes are counted as they are labelled, not as they are billed. */
            struct pool pool = candidates[i].pool;
            pool.spot &= !candidates[i].presumed_spot;
            add_pool(&tally, &pool);
        }
    }
    evaluation->facts.of[FACT_PREEMPT_RATE] = rate_of(self, tally.sum);
    VEC_CLEAR(&tally.pools);
}

struct fact preemption_rate_in(const struct agent *agent, const struct pool *pools, int count)
{
    const struct preemption *self = agent->modules[MODULE_PREEMPTION];
    struct exposure sum = {0};
    for (int i = 0; i < count; i++)
        rates_sum(&self->incidents.rates, &pools[i], agent_now(agent), &sum);
    return rate_of(self, sum);
}

void preemption_note_absence(struct agent *agent, const struct pool *pool, int nodes)
{
    struct preemption *self = agent->modules[MODULE_PREEMPTION];
    rates_note_absence(&self->incidents.rates, pool, nodes, agent_now(agent));
}
