/* Stands for a job's operator and launcher: its pods, and what a change of them does to training.
 */
#include "agent/replay/cluster/cluster.h"
#include "base/number.h"
#include "policy/step_list.h"

void replay_pod_bind(struct replay_cluster *cluster, const struct hosted_job *job,
                     struct replay_pod *pod, int node)
{
    if (pod->node != NO_NODE)
        cluster->nodes.items[pod->node].free += job->run->scenario_job->gpus;
    pod->node = node;
    if (node != NO_NODE)
        cluster->nodes.items[node].free -= job->run->scenario_job->gpus;
}

struct worker replay_worker(const struct replay_cluster *cluster, const struct hosted_job *job,
                            size_t index)
{
    const struct replay_pod *pod = &job->workers.items[index];
    const struct replay_node *node = replay_node_of(cluster, pod);
    bool is_ranked = job->run->scenario_job->job->launcher == LAUNCHER_TORCHRUN;
    return (struct worker){
        .index = is_ranked ? (int)index : -1,
        .state = pod->runs ? WORKER_RUNNING : WORKER_STARTING,
        .since = pod->since,
        .placed = node != NULL,
        .doomed = node && node->deadline,
        .on_demand = node && !replay_is_spot(node->pool),
        .is_host = is_ranked && !index,
    };
}

static struct replay_pod new_pod(const struct replay_cluster *cluster)
{
    return (struct replay_pod){.node = NO_NODE, .since = cluster->world->now};
}

/* A worker that has not stopped by the end of its grace period is killed. */
static msec stop_time_of(const struct hosted_job *job)
{
    const struct replay_job *given = job->run->scenario_job->job;
    return given->stop_time < given->grace ? given->stop_time : given->grace;
}

/* A worker that has run holds its GPUs while it stops. Its successor waits for a node. */
static void replace(struct replay_cluster *cluster, struct hosted_job *job, struct replay_pod *pod)
{
    const struct scenario_job *scenario_job = job->run->scenario_job;
    job->is_disturbed |= pod->runs;
    if (pod->runs && stop_time_of(job))
        VEC_PUSH(&cluster->departures,
                 (struct replay_departure){pod->node, scenario_job->gpus,
                                           cluster->world->now + stop_time_of(job)});
    else
        replay_pod_bind(cluster, job, pod, NO_NODE);
    *pod = new_pod(cluster);
}

static size_t choose_victim(const struct replay_cluster *cluster, const struct hosted_job *job)
{
    size_t victim = job->workers.count - 1;
    struct worker chosen = replay_worker(cluster, job, victim);
    for (size_t i = victim; chosen.index < 0 && i-- > 0;) {
        struct worker other = replay_worker(cluster, job, i);
        if (steps_removal_rank(&other) < steps_removal_rank(&chosen)) {
            chosen = other;
            victim = i;
        }
    }
    return victim;
}

void replay_pods_resize(struct replay_cluster *cluster, struct hosted_job *job, int size)
{
    while (job->workers.count > (size_t)size) {
        size_t victim = choose_victim(cluster, job);
        replace(cluster, job, &job->workers.items[victim]);
        job->workers.items[victim] = job->workers.items[--job->workers.count];
    }
    while (job->workers.count < (size_t)size)
        VEC_PUSH(&job->workers, new_pod(cluster));
    job->run->size = size;
}

static void lose_unsaved_work(struct hosted_job *job)
{
    job->redo += job->unsaved;
    job->unsaved = 0;
}

/* A sound worker moves up, so that a start at a smaller size gives up no good node. */
static void close_gaps(struct replay_cluster *cluster, struct hosted_job *job)
{
    size_t kept = 0;
    VEC_FOREACH (pod, &job->workers)
        if (pod->node != NO_NODE)
            job->workers.items[kept++] = *pod;
    while (kept < job->workers.count)
        job->workers.items[kept++] = new_pod(cluster);
}

void replay_pods_restart(struct replay_cluster *cluster, struct hosted_job *job)
{
    const struct replay_job *given = job->run->scenario_job->job;
    job->stopped_until = cluster->world->now + (job->run->held.size ? stop_time_of(job) : 0);
    bool saves = given->stop_time <= given->grace;
    VEC_FOREACH (pod, &job->workers) {
        if (pod->node == NO_NODE)
            continue;
        const struct replay_node *node = &cluster->nodes.items[pod->node];
        saves &= !node->deadline || node->deadline >= job->stopped_until;
        if (!replay_may_land(job, node))
            replace(cluster, job, pod);
        else if (pod->runs)
            pod->since = job->stopped_until;
    }
    close_gaps(cluster, job);
    if (!saves)
        lose_unsaved_work(job);
    job->unsaved = 0;
    job->is_disturbed = true;
}

void replay_pods_preempt(struct replay_cluster *cluster, struct hosted_job *job)
{
    replay_pods_restart(cluster, job);
    VEC_FOREACH (pod, &job->workers)
        replace(cluster, job, pod);
}

void replay_pods_evict(struct replay_cluster *cluster, struct hosted_job *job, int most)
{
    for (size_t i = 0; i < job->workers.count && most > 0; i++) {
        struct worker worker = replay_worker(cluster, job, i);
        if (worker.doomed && !worker.is_host) {
            replace(cluster, job, &job->workers.items[i]);
            most--;
        }
    }
}

void replay_pods_reserve(struct replay_cluster *cluster, struct hosted_job *job, int count)
{
    replay_pods *spare = &job->placeholders;
    struct replay_pod *worker = job->workers.items;
    for (size_t waiting = job->workers.count; spare->count > (size_t)count;) {
        struct replay_pod *placeholder = &spare->items[--spare->count];
        int node = placeholder->node;
        replay_pod_bind(cluster, job, placeholder, NO_NODE);
        for (; waiting && worker->node != NO_NODE; waiting--)
            worker++;
        if (waiting && node != NO_NODE && replay_may_land(job, &cluster->nodes.items[node]))
            replay_pod_bind(cluster, job, worker, node);
    }
    while (spare->count < (size_t)count)
        VEC_PUSH(spare, new_pod(cluster));
    /* A baseline has none, and no decision to ask. */
    if (!count)
        return;
    struct hosted_job asker = replay_place_asker(job);
    VEC_FOREACH (pod, spare)
        if (pod->node != NO_NODE && !replay_may_land(&asker, &cluster->nodes.items[pod->node]))
            replay_pod_bind(cluster, job, pod, NO_NODE);
}

void replay_pods_lose_node(struct replay_cluster *cluster, struct hosted_job *job, int node)
{
    struct replay_run *run = job->run;
    VEC_FOREACH (pod, &job->placeholders)
        if (pod->node == node)
            *pod = new_pod(cluster);
    VEC_FOREACH (pod, &job->workers) {
        if (pod->node != node)
            continue;
        pod->node = NO_NODE;
        if (!pod->runs)
            continue;
        run->result.evictions += !run->lost.size;
        run->lost = (struct plan_option){cluster->nodes.items[node].pool, run->lost.size + 1};
        job->is_disturbed = true;
        lose_unsaved_work(job);
        *pod = new_pod(cluster);
    }
}

/* Training is synchronous, so the slowest type sets the pace. */
static int64_t rate_of(const struct replay_cluster *cluster, const struct hosted_job *job, int size)
{
    int64_t slowest = INT64_MAX;
    int last = -1;
    VEC_FOREACH (pod, &job->workers) {
        if (!pod->runs || cluster->nodes.items[pod->node].pool == last)
            continue;
        last = cluster->nodes.items[pod->node].pool;
        int64_t rate = replay_rate_in(cluster->world->scenario, job->run->scenario_job, last, size);
        slowest = rate < slowest ? rate : slowest;
    }
    return slowest;
}

static void start_training(struct replay_cluster *cluster, struct hosted_job *job)
{
    struct replay_run *run = job->run;
    run->rate = rate_of(cluster, job, run->held.size);
    run->stop = time_latest(job->stopped_until - cluster->world->now, 0);
    run->stall = run->stop + run->scenario_job->job->restart_cost + job->redo;
    /* Changes that overlap share one restart. */
    run->result.restarts += !job->is_starting;
    job->is_starting = true;
    replay_note_start(run);
}

void replay_pods_settle(struct replay_cluster *cluster, struct hosted_job *job)
{
    struct replay_run *run = job->run;
    struct plan_option running = {0};
    VEC_FOREACH (pod, &job->workers) {
        const struct replay_node *node = replay_node_of(cluster, pod);
        if (!node)
            continue;
        job->is_disturbed |= !pod->runs;
        if (!pod->runs)
            *pod =
                (struct replay_pod){.node = pod->node,
                                    .runs = true,
                                    .since = time_latest(cluster->world->now, job->stopped_until)};
        running.pool = running.size++ ? running.pool : node->pool;
    }
    if (running.size < (int)job->workers.count)
        running.size =
            job->is_gang ? 0 : int_max(bounds_at_most(&run->scenario_job->bounds, running.size), 0);
    job->is_disturbed |= running.size != run->held.size;
    run->held = running.size ? running : (struct plan_option){0};
    if (job->is_disturbed && running.size)
        start_training(cluster, job);
    job->is_disturbed = false;
}

void replay_pods_clear(struct replay_cluster *cluster, struct hosted_job *job)
{
    replay_pods_reserve(cluster, job, 0);
    VEC_FOREACH (pod, &job->workers)
        replay_pod_bind(cluster, job, pod, NO_NODE);
    VEC_CLEAR(&job->workers);
    VEC_CLEAR(&job->placeholders);
}
