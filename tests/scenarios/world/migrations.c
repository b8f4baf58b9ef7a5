/* A job that migrates is off a doomed node in time, is never left stopped, and gets its size back.
 */
#include "base/number.h"
#include "tests/scenarios/world/state.h"

/* It is to be stopped 40 s ahead, and the world is judged every ten seconds. */
#define TOO_LATE (20 * SECOND)
#define LONGEST_STOP (5 * MINUTE)
/* Longer than a warm-up and a rule's `for` together. */
#define LONGEST_COMEBACK (45 * MINUTE)

/* Whether nothing has lately kept the agent from seeing, or its writes from arriving. */
static bool is_undisturbed(const struct world *world, msec span)
{
    return world_now(world) - world->disturbed_at >= span;
}

static bool is_leaving(const struct sim_node *node)
{
    return node && (node->gone_at || node->drain_at);
}

void migrations_follow(struct world *world)
{
    const struct sim_server *server = &world->sim->server;
    if (!world_is_watched(world) || server->replies_to_lose || server->writes_to_throttle)
        world->disturbed_at = world_now(world);
    const struct sim_pod *pod;
    DL_FOREACH (world->sim->pods, pod) {
        struct ward *ward = world_ward(world, pod->job->name);
        if (ward && is_leaving(pod->node))
            ward->hit_at = world_now(world);
    }
}

static void judge_stop(struct world *world, struct ward *ward, int from)
{
    ward->stopped_at = world_now(world);
    ward->stopped_from = from;
    if (ward->paused)
        world_violate(world, "%s was stopped while it was paused", ward->job->name);
    if (ward->intent.reason != REASON_MIGRATE)
        return;
    world->report.counts[WORLD_MIGRATIONS]++;
    /* The agent may come back to a worker that is still on its way out. */
    if (!world->migrates ||
        (world_now(world) - ward->hit_at > 2 * MINUTE && is_undisturbed(world, 2 * MINUTE)))
        world_violate(world, "%s was migrated, and had lost no worker", ward->job->name);
}

bool migrations_judge_write(struct world *world, struct ward *ward, int from)
{
    const struct sim_job *job = ward->job;
    bool stops = ward->intent.by_restart && (job->suspended || !job->size);
    int had = ward->stopped_at ? ward->stopped_from : from;
    if (ward->intent.reason == REASON_COMEBACK && !stops)
        world->report.counts[WORLD_COMEBACKS]++;
    if (ward->intent.reason == REASON_MIGRATE)
        ward->owed = int_max(ward->owed, had);
    else if (ward->intent.reason != REASON_COMEBACK)
        ward->owed = 0;
    if (stops) {
        judge_stop(world, ward, from);
        return true;
    }
    if (!ward->stopped_at)
        return false;
    ward->stopped_at = 0;
    if (job->suspended || job->size > int_max(ward->max, had) ||
        job->size < int_min(ward->min, had))
        world_violate(world, "%s was started at %d, outside %d to %d", job->name, job->size,
                      ward->min, ward->max);
    if (job->size > had)
        caps_judge_growth(world, ward);
    return true;
}

static void judge_deadline(struct world *world, const struct sim_pod *pod)
{
    const struct ward *ward = world_ward(world, pod->job->name);
    if (!ward || !pod->node || !pod->node->gone_at || pod->state == SIM_POD_STOPPING ||
        pod->node->gone_at - world_now(world) > TOO_LATE || ward->paused ||
        world_now(world) - ward->touched_at < 3 * MINUTE || !is_undisturbed(world, 3 * MINUTE) ||
        pod->node->gone_at == world_now(world))
        return;
    world_violate(world, "%s is still on %s, which is about to go", pod->name, pod->node->name);
}

static bool could_come_back(const struct world *world, const struct ward *ward)
{
    int free_nodes = 0;
    const struct sim_node *node;
    DL_FOREACH (world->sim->nodes, node)
        free_nodes += sim_node_is_free(node);
    const struct caps *caps = &world->caps;
    const struct job *job = agent_find_job(world->host.agent, ward->job->name, &(struct error){0});
    return free_nodes >= ward->owed - ward->job->size && !ward->paused && !caps->gpus &&
           !caps->per_hour && !caps->per_day &&
           sim_running(world->sim, ward->job) == ward->job->size && job &&
           job->decision.reason != REASON_RESTART_COST && job->decision.reason != REASON_BACKOFF &&
           job->decision.reason != REASON_REVERTED;
}

static void judge_comeback(struct world *world, struct ward *ward)
{
    if (!world->migrates || ward->dear.holds || ward->idle.holds || ward->owed > ward->max ||
        ward->dear.last > ward->last_write - HOUR || ward->idle.last > ward->last_write - HOUR)
        ward->owed = 0;
    bool is_due =
        ward->owed > ward->job->size && is_undisturbed(world, 1) && could_come_back(world, ward);
    ward->owed_since = is_due ? time_earliest(ward->owed_since, world_now(world)) : 0;
    if (is_due && world_now(world) - ward->owed_since > LONGEST_COMEBACK &&
        is_undisturbed(world, LONGEST_COMEBACK))
        world_violate(world, "%s has room for the %d workers that it had, and stays at %d",
                      ward->job->name, ward->owed, ward->job->size);
}

void migrations_judge(struct world *world)
{
    for (struct ward *ward = world->wards; ward < world->wards + JOBS; ward++) {
        if (!ward->job->suspended && ward->job->size)
            ward->stopped_at = 0;
        if (ward->stopped_at && world_now(world) - ward->stopped_at > LONGEST_STOP &&
            is_undisturbed(world, LONGEST_STOP))
            world_violate(world, "%s was left stopped", ward->job->name);
        if (ward != &world->wards[PLANNED])
            judge_comeback(world, ward);
    }
    const struct sim_pod *pod;
    DL_FOREACH (world->sim->pods, pod)
        if (world->migrates)
            judge_deadline(world, pod);
}
