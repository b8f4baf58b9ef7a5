/* The steps of time in a cluster, and the arrivals and ends of its jobs. */
#include "agent/replay/cluster/cluster.h"

struct course {
    struct replay_cluster cluster;
    const struct replay_watcher *watcher;
    struct hosted_job **arrivals;
    size_t count, arrived;
    struct replay_result *before; /* by job, as the step began */
    msec last_busy;               /* when a job last trained, or a node booted */
};

static msec submitted(const struct hosted_job *job)
{
    return job->run->scenario_job->submitted;
}

static int by_arrival(const void *left, const void *right)
{
    const struct hosted_job *a = *(struct hosted_job *const *)left;
    const struct hosted_job *b = *(struct hosted_job *const *)right;
    if (submitted(a) != submitted(b))
        return submitted(a) < submitted(b) ? -1 : 1;
    return a->run->index - b->run->index;
}

static void admit(struct course *course)
{
    struct replay_cluster *cluster = &course->cluster;
    for (; course->arrived < course->count; course->arrived++) {
        struct hosted_job *job = course->arrivals[course->arrived];
        if (submitted(job) > cluster->world->now) {
            replay_wake_at(cluster, submitted(job));
            return;
        }
        replay_pods_resize(cluster, job, job->run->size);
        VEC_PUSH(&cluster->active, job);
        course->last_busy = cluster->world->now;
    }
}

static void wake_at_finish(struct replay_cluster *cluster, const struct replay_run *run)
{
    int64_t left = run->scenario_job->job->work * RATE_UNIT - run->work;
    if (left > 0 && run->held.size)
        replay_wake_at(cluster,
                       cluster->world->now + run->stall + (left + run->rate - 1) / run->rate);
}

/* Unless the length is set, jobs are seen through for as long as any of them gets on. */
static bool is_over(const struct course *course, const struct replay_run *run)
{
    const struct scenario *scenario = run->world->scenario;
    msec ended = course->cluster.next, tick = scenario->settings->tick;
    msec patience = tick + course->cluster.settings->boot_time + run->scenario_job->job->stop_time;
    bool goes_on = run->scenario_job->job->work && !scenario->settings->duration &&
                   ended <= course->last_busy + patience &&
                   (ended - scenario->start) / tick < MOST_REPLAY_TICKS &&
                   ended - scenario->end < LONGEST_DURATION;
    return run->result.finished || (ended >= scenario->end && !goes_on);
}

static void end_step(struct course *course)
{
    struct replay_cluster *cluster = &course->cluster;
    size_t staying = 0;
    VEC_FOREACH (job, &cluster->active)
        if ((*job)->run->held.size)
            course->last_busy = cluster->next;
    VEC_FOREACH (job, &cluster->active) {
        (*job)->run->result.ended = cluster->next;
        (*job)->run->over = is_over(course, (*job)->run);
        staying += !(*job)->run->over;
    }
    if (!staying && course->arrived == course->count && cluster->active.count &&
        cluster->active.items[0]->run->result.finished)
        replay_bill_remainder(cluster, cluster->active.items[0]);

    size_t kept = 0;
    VEC_FOREACH (each, &cluster->active) {
        struct hosted_job *job = *each;
        replay_end_step(job->run, course->watcher, &course->before[job->run->index],
                        cluster->next - cluster->world->now);
        course->before[job->run->index] = job->run->result;
        job->run->lost = (struct plan_option){0};
        job->reclaimed = 0;
        if (job->run->over)
            replay_pods_clear(cluster, job);
        else
            cluster->active.items[kept++] = job;
    }
    cluster->active.count = kept;
}

static void take_step(struct course *course, msec now)
{
    struct replay_cluster *cluster = &course->cluster;
    const struct scenario *scenario = cluster->world->scenario;
    msec tick = scenario->settings->tick;
    cluster->next = now + tick - (now - scenario->start) % tick;
    replay_world_advance(cluster->world, now);
    if (cluster->world->next_event < scenario->events.count)
        replay_wake_at(cluster, scenario->events.items[cluster->world->next_event].time);
    replay_nodes_advance(cluster);
    admit(course);
    replay_schedule(cluster);
    if (cluster->driver == &replay_policy_driver) {
        replay_manage(cluster);
        replay_schedule(cluster);
        replay_budgets_meter(cluster);
    }
    replay_nodes_settle(cluster);
    VEC_FOREACH (job, &cluster->active)
        wake_at_finish(cluster, (*job)->run);
    replay_bill(cluster, cluster->next - now);
    end_step(course);
}

void replay_cluster_simulate(struct replay_world *world, struct replay_run *runs,
                             const struct replay_driver *driver,
                             const struct replay_watcher *watcher)
{
    const struct scenario *scenario = world->scenario;
    size_t count = scenario->scenario_jobs.count;
    AUTO_FREE struct hosted_job *jobs = xcalloc(count, sizeof *jobs);
    AUTO_FREE struct hosted_job **arrivals = xcalloc(count, sizeof(struct hosted_job *));
    AUTO_FREE struct replay_result *before = xcalloc(count, sizeof *before);
    struct course course = {.watcher = watcher, .arrivals = arrivals, .before = before};
    struct replay_cluster *cluster = &course.cluster;
    *cluster = (struct replay_cluster){
        .settings = scenario->settings->cluster,
        .driver = driver,
        .world = world,
        .jobs = jobs,
        .random = {(uint64_t)scenario->settings->cluster->seed},
    };
    for (size_t i = 0; i < count; i++) {
        jobs[i] = (struct hosted_job){
            .run = &runs[i],
            .steered = -1,
            .selects.capacity = driver == &replay_policy_driver
                                    ? runs[i].scenario_job->job->capacity_type
                                    : REPLAY_ANY,
            .is_gang = driver != &replay_policy_driver || !runs[i].scenario_job->job->elastic,
        };
        if (submitted(&jobs[i]) < scenario->end)
            arrivals[course.count++] = &jobs[i];
    }
    qsort(arrivals, course.count, sizeof(struct hosted_job *), by_arrival);

    world->cluster = cluster;
    replay_nodes_open(cluster);
    replay_budgets_open(cluster);
    for (msec now = scenario->start; course.arrived < course.count || cluster->active.count;
         now = cluster->next) {
        take_step(&course, now);
        replay_show_progress(world, watcher);
    }
    world->cluster = NULL;
    VEC_CLEAR(&cluster->nodes);
    VEC_CLEAR(&cluster->departures);
    VEC_CLEAR(&cluster->active);
    VEC_CLEAR(&cluster->accounts);
}
