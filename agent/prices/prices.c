#include "agent/prices/prices.h"

#include "agent/core/agent.h"
#include "agent/core/findings.h"
#include "agent/prices/facts.h"
#include "agent/prices/settings.h"
#include "providers/kube/cluster.h"
#include "signals/pool_history.h"

#include <math.h>

enum {
    MOST_SOURCES = 64,
    MOST_SPOT_LABELS = 64,
};

#define POOLS_SPACE "pools"

/* Nodes come and go in bursts, and each burst costs a look at every job. */
#define NODE_SETTLING (SECOND / 4)

struct prices {
    struct agent *agent;
    struct price_board *board;
    struct candidate_cache candidates;
    struct cluster *cluster; /* that `listener` is on */
    struct cluster_listener listener;
    struct timer nodes_settled;
};

struct job_prices {
    uint64_t candidates; /* their digest at the last evaluation */
};

static struct prices *prices_of(const struct agent *agent)
{
    return agent->modules[MODULE_PRICES];
}

const char *prices_currency(const struct agent *agent)
{
    return price_board_currency(prices_of(agent)->board);
}

/* Also has the pool asked for from now on. */
static struct quote prices_quote(struct agent *agent, const struct pool *pool)
{
    return price_board_quote(prices_of(agent)->board, pool);
}

struct pool prices_pool_of(const struct agent *agent, const struct node *node)
{
    return billed_pool(node, prices_settings_of(agent->config)->unlabelled_nodes);
}

static const struct candidate_pools *candidates_for(const struct job *job,
                                                    const struct managed_group *group)
{
    return candidates_of(&prices_of(job->agent)->candidates, job->workers.cluster, group->shape);
}

size_t prices_candidates(const struct job *job, int group, const struct candidate_pool **candidates)
{
    if (!job->workers.cluster) {
        *candidates = job->workers.groups.items[group].pool;
        return *candidates != NULL;
    }
    const struct candidate_pools *found = candidates_for(job, &job->workers.groups.items[group]);
    *candidates = found->items;
    return found->count;
}

struct priced_pool prices_of_replica(struct agent *agent, const struct replica *replica)
{
    const struct pod_shape *shape = replica->shape;
    struct pool pool = prices_pool_of(agent, replica->node);
    struct quote quote = replica->node->is_configured && !*pool.instance_type
                             ? (struct quote){.why = "its cluster's entry names no `pool`"}
                             : prices_quote(agent, &pool);
    return (struct priced_pool){quote, pool.spot, replica->node->gpus, shape->gpus.held,
                                cost_on_node(shape, replica->node, &quote)};
}

struct priced_pool prices_of_candidate(const struct job *job, int group,
                                       const struct candidate_pool *candidate)
{
    const struct pod_shape *shape = job->workers.groups.items[group].shape;
    struct quote quote = prices_quote(job->agent, &candidate->pool);
    /* Outside Kubernetes a worker is a whole node, unless the nodes or the quote say otherwise. */
    bool is_whole = !job->workers.cluster && !candidate->gpus && !quote.gpus;
    return (struct priced_pool){quote, candidate->pool.spot,
                                is_whole ? shape->gpus.cards : candidate->gpus, shape->gpus.held,
                                cost_in_candidate(shape, candidate, &quote)};
}

struct cost prices_of_share(struct agent *agent, const struct pool *pool, double share)
{
    struct quote quote = prices_quote(agent, pool);
    return cost_of_share(share, &quote);
}

void prices_add_provider(struct agent *agent, const struct price_provider *provider,
                         const struct price_settings *settings)
{
    price_board_add(prices_of(agent)->board, provider, settings);
}

static uint64_t digest_candidates(struct job *job)
{
    uint64_t digest = 0;
    VEC_FOREACH (group, &job->workers.groups)
        digest = hash_stable(digest, &candidates_for(job, group)->digest, sizeof digest);
    return digest;
}

static void on_nodes_settled(void *context)
{
    struct prices *self = context;
    for (struct job *job = NULL; (job = agent_next_job(self->agent, job));) {
        const struct job_prices *state = job->module_state[MODULE_PRICES];
        if (state->candidates != digest_candidates(job))
            job_touch(job);
    }
}

static void on_node_changed(void *context, const struct kube_node *node, bool gone)
{
    struct prices *self = context;
    timer_start_by(&self->nodes_settled, NODE_SETTLING);
    /* Asked for early, so that the price is there when a job first needs it. */
    if (!gone && node->shape.gpus) {
        struct pool pool = prices_pool_of(self->agent, &node->shape);
        price_board_quote(self->board, &pool);
    }
}

static void on_prices_changed(void *context)
{
    agent_touch_all(((struct prices *)context)->agent);
}

static void flag_pool(void *context, const struct pool *pool, const char *why, msec until)
{
    const struct agent *agent = context;
    MODULES_CALL(agent, pool_flagged, pool, why, until);
}

static void on_round_ended(void *context)
{
    struct prices *self = context;
    if (self->agent->modules[MODULE_PREEMPTION])
        price_board_risks(self->board, flag_pool, self->agent);
}

static void reconfigure(void *context, const struct config *old)
{
    (void)old;
    struct prices *self = context;
    const struct prices_settings *settings = prices_settings_of(self->agent->config);
    candidate_cache_clear(&self->candidates);
    self->candidates.unlabelled = settings->unlabelled_nodes;
    if (self->cluster)
        cluster_name_spot_labels(self->cluster, &settings->spot_labels);
    price_board_configure(self->board, &settings->prices, &settings->limits);
}

static void store_pools(void *agent, const char *key, const json_t *record)
{
    journal_put(((struct agent *)agent)->journal, POOLS_SPACE, key, record);
}

static struct pool_history *load_pools(struct agent *agent)
{
    struct pool_history *history =
        pool_history_new(agent->env.loop, journal_clock(agent->journal), store_pools, agent);
    journal_load(agent->journal, POOLS_SPACE, pool_history_load, history);
    /* Otherwise `doctor` would call a price unknown that the service knows. */
    if (agent->options.read_only)
        journal_scan_state(agent->config->settings->state_dir, POOLS_SPACE, pool_history_load,
                           history, &(struct error){0});
    return history;
}

static bool start(void *context, struct agent *agent, struct error *error)
{
    (void)error;
    struct prices *self = context;
    self->agent = agent;
    self->candidates.history = load_pools(agent);
    self->board = price_board_new(&agent->env, on_prices_changed, self);
    price_board_on_round(self->board, on_round_ended);
    timer_init(&self->nodes_settled, agent->env.loop, on_nodes_settled, self);
    self->listener = (struct cluster_listener){.node_changed = on_node_changed, .context = self};
    self->cluster = agent->cluster;
    if (self->cluster)
        cluster_listen(self->cluster, &self->listener);
    reconfigure(self, NULL);
    return true;
}

static void stop(void *context)
{
    struct prices *self = context;
    if (self->cluster)
        cluster_unlisten(self->cluster, &self->listener);
    timer_stop(&self->nodes_settled);
    candidate_cache_clear(&self->candidates);
    pool_history_free(self->candidates.history);
    price_board_free(self->board);
}

static void mark(void *context, struct job *job)
{
    (void)context;
    VEC_FOREACH (replica, &job->workers.replicas)
        replica->worker.on_demand =
            replica->node && !prices_pool_of(job->agent, replica->node).spot;
}

static void observe(void *context, const struct job *job, struct evaluation *evaluation)
{
    (void)context;
    prices_observe(job, evaluation);
}

static void decided(void *context, struct job *job, const struct evaluation *evaluation)
{
    (void)context;
    (void)evaluation;
    ((struct job_prices *)job->module_state[MODULE_PRICES])->candidates = digest_candidates(job);
}

static void describe(void *context, json_t *status)
{
    const struct prices *self = context;
    json_set_text(status, "currency", price_board_currency(self->board));
    struct text_list suspects = {0};
    price_board_suspects(self->board, &suspects);
    for (size_t i = 0; i < suspects.count && i < SOURCE_REFUSALS_KEPT; i++)
        module_remark(status, "prices", "%s", suspects.items[i]);
    text_list_clear(&suspects);

    const struct price_feed *feed;
    for (size_t i = 0; (feed = price_board_feed(self->board, i)); i++) {
        size_t foreign = 0;
        const char *other = NULL;
        VEC_FOREACH (row, &feed->sheet.rows) {
            if (!row->fault && !text_equal(row->currency, price_board_currency(self->board))) {
                foreign++;
                other = row->currency;
            }
        }
        if (foreign)
            module_remark(status, "prices",
                          "%s has %zu unused price%s in %s, as amounts are counted in %s; convert "
                          "the prices, or set `currency`",
                          feed->poller.source->name, foreign, text_plural((int64_t)foreign), other,
                          price_board_currency(self->board));
    }
}

static void describe_job(void *context, struct job *job, bool in_full, json_t *row)
{
    const struct prices *self = context;
    json_t *blend = job->evaluated ? price_facts_blend(job->facts) : NULL;
    json_object_set_new(row, "price", blend ? blend : json_null());
    if (blend && in_full)
        module_remark(row, "price", "%s", json_text_at(blend, "summary"));
    for (size_t group = 0; in_full && group < job->workers.groups.count; group++) {
        VEC_FOREACH (candidate, candidates_for(job, &job->workers.groups.items[group])) {
            struct quote quote = price_board_quote(self->board, &candidate->pool);
            json_t *pool = json_append_object(json_child_array(row, "pools"));
            json_set_text(pool, "group", job->workers.groups.items[group].spec->name);
            json_set_text(pool, "zone", candidate->pool.zone);
            json_set_text(pool, "instance_type", candidate->pool.instance_type);
            json_set_bool(pool, "spot", candidate->pool.spot);
            json_set_int(pool, "nodes", candidate->nodes);
            json_set_real(pool, "price", quote.known ? money_to_real(quote.price) : NAN);
            json_set_real(pool, "on_demand",
                          quote.on_demand ? money_to_real(quote.on_demand) : NAN);
            json_set_text(pool, "currency", quote.currency);
            json_set_text(pool, "why", quote.why);
        }
    }
}

static void diagnose_labels(const struct prices *self, struct doctor *doctor)
{
    const struct prices_settings *settings = prices_settings_of(self->agent->config);
    if (!self->cluster || settings->spot_labels.count ||
        setting_is_given(settings, "unlabelled_nodes"))
        return;
    for (const struct kube_node *node = NULL; (node = cluster_next_node(self->cluster, node));) {
        /* Google and Azure label spot nodes only, so there no label is an answer. */
        if (!node->shape.gpus || labelled_capacity(node->shape.labels) ||
            node->shape.pool.cloud == CLOUD_GCP || node->shape.pool.cloud == CLOUD_AZURE)
            continue;
        doctor_find(doctor, VERDICT_WARNING, "price",
                    "no label says whether node %s is spot, so it counts as %s; label it with "
                    "karpenter.sh/capacity-type, or set `spot_labels` or `unlabelled_nodes`",
                    node->shape.name,
                    prices_pool_of(self->agent, &node->shape).spot ? "spot" : "on-demand");
        return;
    }
}

static bool has_karpenter_nodes(const struct prices *self, const struct pod_shape *shape)
{
    for (const struct kube_node *node = NULL; (node = cluster_next_node(self->cluster, node));)
        if (labels_get(node->shape.labels, "karpenter.sh/nodepool") &&
            !placement_obstacle(shape, &node->shape))
            return true;
    return false;
}

/* A node autoscaler leaves no free room, and buys a node only for a pod that is waiting. */
static void diagnose_fit(const struct prices *self, struct job *job, struct doctor *doctor)
{
    if (job->policy->growth != GROWTH_FIT || !self->cluster)
        return;
    VEC_FOREACH (group, &job->workers.groups) {
        const struct candidate_pools *candidates = candidates_for(job, group);
        bool has_nodes = candidates->count && candidates->items[0].nodes;
        if (group->shape && (!has_nodes || has_karpenter_nodes(self, group->shape))) {
            doctor_find(doctor, VERDICT_WARNING, "growth",
                        "%s, and growth = \"fit\" never asks for a new node, so the job can only "
                        "get smaller; set growth = \"request\"",
                        has_nodes ? "Karpenter removes its nodes once they are empty"
                                  : "no node can take a worker now");
            return;
        }
    }
}

static void diagnose(void *context, struct job *job, const struct evaluation *evaluation,
                     struct doctor *doctor)
{
    const struct prices *self = context;
    bool has_sources = price_board_feed(self->board, 0);
    if (!job) {
        if (has_sources)
            diagnose_labels(self, doctor);
        return;
    }
    diagnose_fit(self, job, doctor);
    const struct fact *facts = evaluation->facts.of;
    for (int id = FACT_PRICE_NODE; id <= FACT_JOB_PRICE_RATIO; id++) {
        bool is_ours = id <= FACT_OFFER_RATIO || id >= FACT_JOB_COST;
        if (is_ours && !facts[id].known && (policy_facts(job->policy) & FACT_BIT(id))) {
            doctor_find(doctor, VERDICT_PROBLEM, "price", "a rule reads %s, which is unknown: %s",
                        fact_name(id), facts[id].note);
            return;
        }
    }
    const struct fact *price = &facts[FACT_PRICE_NODE];
    if (price->known)
        doctor_find(doctor, VERDICT_OK, "price", "%.4g %s per node-hour", price->value,
                    price_board_currency(self->board));
    else if (has_sources)
        doctor_find(doctor, VERDICT_WARNING, "price", "its cost is unknown: %s", price->note);
}

static void add_needs(const struct config *config, struct needs *needs)
{
    const struct setting_list *sources = &prices_settings_of(config)->prices;
    for (size_t i = 0; i < sources->count; i++) {
        const struct price_provider *provider = price_provider_of(sources->items[i]);
        if (provider && provider->needs)
            provider->needs(sources->items[i], needs);
    }
}

static void check_settings(void *values, struct faults *faults)
{
    struct prices_settings *settings = values;
    price_currency_check(settings->limits.currency, values, faults);
    VEC_FOREACH (text, &settings->spot_labels) {
        struct error error;
        struct selector *selector = selector_parse(*text, &error);
        if (!selector)
            setting_fault(faults, values, "spot_labels", "spot_labels: %s", error.text);
        else if (!*selector_text(selector))
            setting_fault(
                faults, values, "spot_labels",
                "spot_labels has an empty entry; write a label, such as \"lifecycle=spot\"");
        selector_free(selector);
    }
    /* Whoever names the label of spot nodes has said what the others are. */
    if (settings->spot_labels.count && settings->unlabelled_nodes == UNLABELLED_AUTO)
        settings->unlabelled_nodes = UNLABELLED_ON_DEMAND;
}

static const struct section section = {
    .name = "prices",
    .size = sizeof(struct prices_settings),
    .settings =
        (const struct setting[]){
            {SETTING(struct prices_settings, prices, LIST), .section = &price_section,
             .most = MOST_SOURCES},
            {SETTING_AS("currency", struct prices_settings, limits.currency, TEXT)},
            {SETTING_AS("max_price_jump", struct prices_settings, limits.max_jump, REAL),
             .fallback = "10", .least = 1.1, .most = 1e9},
            {SETTING_AS("price_jump_hold", struct prices_settings, limits.jump_hold, DURATION),
             .fallback = "15m"},
            {SETTING(struct prices_settings, spot_labels, TEXTS), .most = MOST_SPOT_LABELS},
            {SETTING(struct prices_settings, unlabelled_nodes, WORD), .fallback = "auto",
             .words = (const char *const[]){"auto", "spot", "on-demand", NULL}},
            {0},
        },
    .check = check_settings,
};

const struct prices_settings *prices_settings_of(const struct config *config)
{
    return config_values(config, &section);
}

const struct module prices_module = {
    .settings = &section,
    .needs = add_needs,
    .size = sizeof(struct prices),
    .job_size = sizeof(struct job_prices),
    .start = start,
    .reconfigure = reconfigure,
    .stop = stop,
    .mark = mark,
    .observe = observe,
    .decided = decided,
    .describe = describe,
    .describe_job = describe_job,
    .diagnose = diagnose,
};
