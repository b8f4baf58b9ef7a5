/*
 * The back end for Ray clusters outside Kubernetes. Each is one job, "Ray/NAME", whose size is the
 * floor that Ray's autoscaler is asked to keep. Ray does not tell its floor, so that size is the
 * one in the job's state. The workers are counted from the living nodes, and may be more than the
 * floor.
 */
#include "agent/backends/ray_config.h"
#include "agent/backends/ray_upgrade.h"
#include "agent/core/agent.h"
#include "agent/core/backend.h"
#include "agent/core/job_name.h"
#include "agent/core/state_store.h"
#include "base/io/poller.h"
#include "base/number.h"
#include "providers/kube/objects.h"
#include "providers/ray/head.h"
#include "signals/candidate_pools.h"

#include <math.h>

/* A head that is silent for this long has most likely been shut down, with its workers. */
static const msec workers_kept_for = 10 * MINUTE;

struct worker_node {
    struct node node;
    char *address;
    const struct pod_shape *shape; /* of each of its workers */
    int workers;
};

struct ray_cluster {
    struct workload workload; /* first, so that a job leads to its cluster */
    struct agent *agent;
    struct ray_head head;
    struct poller poller;
    VEC(struct worker_node) nodes;
    msec counted_at;
    const struct pod_shape *next_worker;
    struct candidate_pool pool;
    struct step_write *write; /* under way */
    bool is_checking;
    msec renew_at;
    struct ray_cluster *prev, *next;
};

struct ray {
    struct ray_cluster *clusters;
};

static struct ray_cluster *cluster_of(const struct workload *workload)
{
    return (struct ray_cluster *)workload;
}

static void clear_nodes(struct ray_cluster *cluster)
{
    VEC_FOREACH (each, &cluster->nodes) {
        free(each->node.name);
        free(each->address);
        resources_clear(&each->node.allocatable);
        pod_shape_release(each->shape);
    }
    VEC_CLEAR(&cluster->nodes);
}

/* A node is paid for whole, so its workers divide all of its price and its GPUs between them. */
static void add_node(struct ray_cluster *cluster, const struct ray_node *found)
{
    struct worker_node added = {
        .node = {.name = xstrdup(found->id),
                 .pool = cluster->pool.pool,
                 .gpus = found->gpus,
                 .is_configured = true,
                 .ready = true},
        .address = xstrdup(found->address),
        .shape = pod_shape_outside((double)found->gpus / found->workers),
        .workers = found->workers,
    };
    *resources_slot(&added.node.allocatable, "cpu") = found->workers * 1000LL;
    VEC_PUSH(&cluster->nodes, added);
}

/* The next worker is taken to be like the largest that there is, or else as `worker` says. */
static void take_nodes(struct ray_cluster *cluster, const ray_nodes *nodes)
{
    const struct ray_settings *settings = cluster->head.settings;
    double gpus = fmin(json_real_at(settings->worker, "GPU", 0), MOST_GPUS_COUNTED);
    cluster->pool = (struct candidate_pool){.nodes = (int)nodes->count, .share = !nodes->count};
    if (settings->pool)
        cluster->pool.pool = ray_pool(settings->pool);
    clear_nodes(cluster);
    VEC_FOREACH (node, nodes) {
        add_node(cluster, node);
        gpus = fmax(gpus, (double)node->gpus / node->workers);
        if (1.0 / node->workers > cluster->pool.share) {
            cluster->pool.share = 1.0 / node->workers;
            cluster->pool.gpus = node->gpus;
        }
    }
    const struct pod_shape *before = cluster->next_worker;
    cluster->next_worker = pod_shape_outside(gpus);
    pod_shape_release(before);
}

static void report(struct ray_cluster *cluster)
{
    backend_report(cluster->agent, ray_module.backend, &cluster->workload, false);
}

static void on_counted(void *context, const ray_nodes *nodes, const struct error *error)
{
    struct ray_cluster *cluster = context;
    msec now = agent_now(cluster->agent);
    if (!error || now >= cluster->counted_at + workers_kept_for)
        take_nodes(cluster, nodes);
    if (error) {
        /* A head that has restarted may have forgotten the floor. */
        cluster->renew_at = 0;
    } else {
        int workers = 0;
        VEC_FOREACH (node, nodes)
            workers += node->workers;
        cluster->counted_at = now;
        source_note(cluster->poller.source, "%d worker%s", workers, text_plural(workers));
    }
    poller_done(&cluster->poller, error);
    report(cluster);
}

static void count(void *context)
{
    ray_count(&((struct ray_cluster *)context)->head);
}

static void follow(struct job *job)
{
    struct ray_cluster *cluster = cluster_of(job->workload);
    const struct ray_settings *settings = cluster->head.settings;
    struct worker_set *set = &job->workers;
    if (!job->remembered)
        state_store_load(job->agent->state_store, job, 0);
    set->replicas.count = set->groups.count = 0;
    VEC_PUSH(&set->groups, (struct managed_group){.spec = cluster->workload.groups.items,
                                                  .shape = cluster->next_worker,
                                                  .pool = settings->pool ? &cluster->pool : NULL});
    set->unpriced = settings->pool ? NULL : "its entry in `ray` has no `pool`, and so no price";
    set->unlisted = cluster->poller.source->state == SOURCE_OK
                        ? NULL
                        : "its head has not answered; see its source in `gputide status`";
    set->gcs_url = settings->gcs;
    set->gcs_token = settings->token;
    set->is_lenient = !ray_is_strict(job->agent->config, settings);
}

static bool survey(struct job *job, struct evaluation *evaluation)
{
    struct ray_cluster *cluster = cluster_of(job->workload);
    struct situation *situation = &evaluation->situation;
    cluster->workload.groups.items[0].size = job->state.size;
    job->workers.replicas.count = 0;
    VEC_FOREACH (each, &cluster->nodes)
        for (int i = 0; i < each->workers; i++)
            VEC_PUSH(&job->workers.replicas,
                     (struct replica){
                         .name = each->node.name,
                         .node_name = each->node.name,
                         .address = each->address,
                         .node = &each->node,
                         .shape = each->shape,
                         .ready = true,
                         .worker = {.index = -1, .state = WORKER_RUNNING, .placed = true},
                     });

    situation->size_is_floor = true;
    situation->counts_workers = false;
    /* Others use Ray's one slot for requests too, and an empty one would wipe theirs. */
    if (job->state.size && !agent_is_dry_run(job->agent)) {
        situation->floor_expired = evaluation->now >= cluster->renew_at;
        evaluation->expiry = situation->floor_expired ? 0 : cluster->renew_at;
    }
    evaluation->details[REASON_CLUSTER_UNKNOWN] = job->workers.unlisted;
    return !job->workers.unlisted;
}

/* A check has followed the request to its end, so it is of no use to ask again. */
static void on_requested(void *context, const struct error *error)
{
    struct ray_cluster *cluster = context;
    const struct step_write *write = cluster->write;
    struct error failure = error ? *error : (struct error){0};
    if (cluster->is_checking)
        failure.class = ERROR_MISSING;
    cluster->write = NULL;
    agent_job(cluster->agent, cluster->workload.uid)->state.floor.unsure = error;
    if (!error)
        cluster->renew_at = agent_now(cluster->agent) + cluster->head.settings->renew;
    write->done(write->context, error ? &failure : NULL);
}

static void send_request(struct job *job, struct step_write *write, bool is_checking)
{
    struct ray_cluster *cluster = cluster_of(job->workload);
    char name[sizeof cluster->head.job_id];
    text_format(name, sizeof name, RAY_REQUEST_PREFIX "%016jx", (uintmax_t)write->id);
    write->call = cluster;
    cluster->write = write;
    cluster->is_checking = is_checking;
    if (is_checking)
        ray_follow(&cluster->head, name);
    else
        ray_request(&cluster->head, name, write->step->to);
}

static void apply(struct job *job, struct step_write *write)
{
    send_request(job, write, false);
}

static void check(struct job *job, struct step_write *write)
{
    send_request(job, write, true);
}

static void cancel(struct job *job, struct step_write *write)
{
    (void)write;
    struct ray_cluster *cluster = cluster_of(job->workload);
    ray_cancel_request(&cluster->head);
    cluster->write = NULL;
}

static struct ray_cluster *cluster_new(struct agent *agent, const struct ray_settings *settings)
{
    struct ray_cluster *cluster = NEW(struct ray_cluster);
    struct workload *workload = &cluster->workload;
    *workload = (struct workload){
        .kind_name = "Ray",
        .name = xstrdup(settings->name),
        .restarts_allowed = -1,
        .spare_failures = -1,
        .declared = true,
    };
    workload->uid = job_name_of(workload);
    VEC_PUSH(&workload->groups, (struct worker_group){.name = xstrdup("workers"),
                                                      .max = RAY_MOST_WORKERS,
                                                      .step = 1,
                                                      .removal = REMOVAL_UNSETTLED});
    cluster->agent = agent;
    cluster->head = (struct ray_head){
        .env = &agent->env, .counted = on_counted, .requested = on_requested, .context = cluster};
    ray_upgrade_record(agent, workload->uid);
    return cluster;
}

static void cluster_free(struct ray *self, struct ray_cluster *cluster)
{
    DL_DELETE(self->clusters, cluster);
    ray_cancel_count(&cluster->head);
    poller_stop(&cluster->poller);
    clear_nodes(cluster);
    pod_shape_release(cluster->next_worker);
    labels_free(cluster->workload.labels);
    free(cluster->workload.groups.items[0].name);
    VEC_CLEAR(&cluster->workload.groups);
    free(cluster->workload.name);
    free(cluster->workload.uid);
    free(cluster);
}

/* A cluster whose entry has changed is counted afresh, and is told its floor again. */
static void configure(struct ray_cluster *cluster, const struct ray_settings *settings)
{
    bool is_same = setting_same(cluster->head.settings, settings);
    if (cluster->head.settings && !is_same) {
        ray_cancel_count(&cluster->head);
        poller_stop(&cluster->poller);
    }
    cluster->head.settings = settings;
    if (is_same)
        return;
    labels_free(cluster->workload.labels);
    cluster->workload.labels = ray_labels(settings);
    cluster->renew_at = 0;
    take_nodes(cluster, &(ray_nodes){0});
    poller_start(&cluster->poller,
                 source_open(&cluster->agent->env.sources, "ray/%s", settings->name),
                 settings->poll, count, cluster);
}

/* Its state and its holds are kept, in case it returns. */
static void abandon(struct ray *self, struct ray_cluster *cluster)
{
    struct job *job = agent_job(cluster->agent, cluster->workload.uid);
    int floor = int_max(job->state.size, cluster->write ? cluster->write->step->to : 0);
    if (floor && !agent_is_dry_run(cluster->agent))
        log_warning("%s is no longer configured, and keeps its floor of %d; to clear that, call "
                    "request_resources() on it with no arguments",
                    job->name, floor);
    job_free(job, false);
    cluster_free(self, cluster);
}

static void reselect(struct agent *agent)
{
    struct ray *self = agent->modules[MODULE_RAY];
    struct ray removed = *self;
    const struct setting_list *list = ray_list(agent->config);
    self->clusters = NULL;
    for (size_t i = 0; i < list->count; i++) {
        const struct ray_settings *settings = list->items[i];
        struct ray_cluster *cluster = removed.clusters;
        while (cluster && !text_equal(cluster->workload.name, settings->name))
            cluster = cluster->next;
        if (cluster)
            DL_DELETE(removed.clusters, cluster);
        else
            cluster = cluster_new(agent, settings);
        DL_APPEND(self->clusters, cluster);
        configure(cluster, settings);
        report(cluster);
    }
    while (removed.clusters)
        abandon(&removed, removed.clusters);
}

static bool is_configured(const struct config *config)
{
    return ray_list(config)->count;
}

/* The configuration is the list, so these jobs do not wait for Kubernetes. */
static bool is_listed(const struct agent *agent)
{
    (void)agent;
    return true;
}

static const struct workload *next(const struct agent *agent, const struct workload *workload)
{
    const struct ray *self = agent->modules[MODULE_RAY];
    const struct ray_cluster *cluster = workload ? cluster_of(workload)->next : self->clusters;
    return cluster ? &cluster->workload : NULL;
}

static bool start(void *self, struct agent *agent, struct error *error)
{
    (void)self, (void)error;
    reselect(agent);
    return true;
}

static void stop(void *context)
{
    struct ray *self = context;
    while (self->clusters)
        cluster_free(self, self->clusters);
}

static void describe_job(void *self, struct job *job, bool in_full, json_t *row)
{
    (void)self;
    if (!in_full || job->backend != ray_module.backend)
        return;
    for (enum fact_id id = 0; id < FACT_COUNT; id++)
        if (!(ray_facts(cluster_of(job->workload)->head.settings) & FACT_BIT(id)))
            json_object_del(json_at(row, "facts"), fact_name(id));
    module_remark(row, "ray", "the size is a floor: Ray's autoscaler may run more workers");
}

static const struct backend backend = {
    .is_configured = is_configured,
    .list_newer_defaults = ray_list_newer_defaults,
    .is_listed = is_listed,
    .next = next,
    .reselect = reselect,
    .follow = follow,
    .survey = survey,
    .apply = apply,
    .check = check,
    .cancel = cancel,
};

const struct module ray_module = {
    .settings = &ray_top_section,
    .backend = &backend,
    .check = ray_check,
    .size = sizeof(struct ray),
    .start = start,
    .stop = stop,
    .describe_job = describe_job,
};
