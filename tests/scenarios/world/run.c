/* Moves the world through time, and hands what the agent does to the invariants. */
#include "providers/kube/cluster.h"
#include "tests/scenarios/world/state.h"

const char *const world_count_names[WORLD_COUNTS] = {
    [WORLD_RESIZES] = "resizes",
    [WORLD_CAPPED_GROWTHS] = "growths under a cap",
    [WORLD_HEALTHY_SHRINKS] = "shrinks of healthy workers",
    [WORLD_EVICTIONS] = "evictions",
    [WORLD_MIGRATIONS] = "migrations",
    [WORLD_COMEBACKS] = "comebacks",
    [WORLD_PLANNED_JOBS] = "planned jobs",
    [WORLD_NOTICES] = "notices",
    [WORLD_DRAINS] = "drains",
    [WORLD_STUCK_PODS] = "stuck pods",
    [WORLD_FAULTS] = "faults",
    [WORLD_RESTARTS] = "restarts",
    [WORLD_EDITS] = "edits",
    [WORLD_CLOCK_STEPS] = "clock steps",
};

msec world_now(const struct world *world)
{
    return loop_steady(world->sim->loop);
}

int world_pick(struct world *world, int low, int high)
{
    return (int)random_between(&world->random, low, high);
}

struct ward *world_ward(struct world *world, const char *name)
{
    for (struct ward *ward = world->wards; ward < world->wards + JOBS; ward++)
        if (text_equal(ward->job->name, name))
            return ward;
    return NULL;
}

bool world_is_watched(const struct world *world)
{
    const struct agent *agent = world->host.agent;
    return agent && agent_is_ready(agent) && cluster_is_current(agent->cluster) &&
           !world->sim->server.down;
}

static void follow(void *context)
{
    caps_follow(context);
    removals_follow(context);
    migrations_follow(context);
    work_follow(context);
    training_follow(context);
}

static void spring(struct world *world)
{
    world->ambush = AMBUSH_SPRUNG;
    loop_stop(world->sim->loop);
}

static void on_entry(void *context, const struct log_entry *entry)
{
    struct world *world = context;
    world_record_entry(world, entry);
    losses_hear(world, entry);
    if (entry->type == ENTRY_NOTICE) {
        VEC_FOREACH (doom, &world->dooms) {
            const char *at = strstr(entry->message, doom->node);
            doom->told |= at && !strspn(at + strlen(doom->node), "0123456789");
        }
    }
    if (entry->type != ENTRY_INTENT || !entry->has_sizes)
        return;
    /* The agent may not have heard yet that a job is deleted. */
    struct ward *ward = world_ward(world, entry->job->workload->name);
    if (!ward)
        return;
    ward->intent =
        (struct intent){true, entry->from, entry->to, entry->reason, "", entry->by_restart};
    text_copy(ward->intent.rule, sizeof ward->intent.rule, entry->rule);
    if (world->ambush == AMBUSH_AT_INTENT)
        spring(world);
}

static void on_resize(void *context, struct sim_job *job, int from)
{
    struct world *world = context;
    struct ward *ward = world_ward(world, job->name);
    world_note(world, "  cluster: %s %d>%d", job->name, from, job->size);
    world->report.counts[WORLD_RESIZES]++;
    if (!ward) {
        world_violate(world, "%s was resized, though no policy selects it", job->name);
        return;
    }
    follow(world);
    if (!migrations_judge_write(world, ward, from)) {
        writes_judge(world, ward, from);
        if (job->size > from)
            caps_judge_growth(world, ward);
        else
            removals_judge_shrink(world, ward, from);
    }
    losses_note_shrink(ward);
    ward->intent.open = false;
    ward->last_write = world_now(world);
    if (world->ambush == AMBUSH_AT_WRITE)
        spring(world);
}

/* Whether a working agent has a running worker on this node in sight. */
static bool is_in_sight(const struct world *world, const struct doom *doom)
{
    const struct sim_node *node = world->sim->nodes;
    while (node && !text_equal(node->name, doom->node))
        node = node->next;
    return world_is_watched(world) && node && node->pod && node->pod->state == SIM_POD_RUNNING &&
           node->pod->job != world->outsider;
}

static void follow_dooms(struct world *world, msec span)
{
    size_t kept = 0;
    VEC_FOREACH (doom, &world->dooms)
        doom->seeable = is_in_sight(world, doom);
    msec end = world_now(world) + span;
    sim_run(world->sim, span);
    VEC_FOREACH (doom, &world->dooms) {
        bool long_enough = world_now(world) == end && span >= 10 * SECOND;
        if (doom->seeable && long_enough && is_in_sight(world, doom) && !doom->told)
            world_violate(world, "the notice for %s was lost", doom->node);
        world->report.counts[WORLD_NOTICES] += doom->told && doom->gone_at <= world_now(world);
        if (doom->gone_at > world_now(world))
            world->dooms.items[kept++] = *doom;
    }
    world->dooms.count = kept;
}

static void pass_time(struct world *world, msec span)
{
    for (msec end = world_now(world) + span; world_now(world) < end && !*world->report.violation;) {
        msec stops[] = {world->agent_back,
                        world->server_back,
                        world->market_back,
                        world->gpus_back,
                        world->dooms.count ? world_now(world) + 10 * SECOND : 0,
                        world->by_speed ? world_now(world) + 5 * MINUTE : 0};
        msec next = end;
        for (size_t i = 0; i < COUNT_OF(stops); i++)
            next = time_earliest(next, stops[i]);
        follow(world);
        follow_dooms(world, next - world_now(world));
        follow(world);
        training_report(world);
        work_judge(world);
        losses_judge(world);
        migrations_judge(world);
        if (world->ambush == AMBUSH_SPRUNG)
            world_stop_agent(world);
        world_fix(world);
    }
}

/* Once nothing more goes wrong, nothing may be left hanging. */
static void judge_calm(struct world *world)
{
    world->ambush = AMBUSH_NONE;
    pass_time(world, 3 * HOUR);
    const struct agent *agent = world->host.agent;
    int seen = 0;
    if (*world->report.violation)
        return;
    for (const struct job *job = NULL; (job = agent_next_job(agent, job)); seen++) {
        const struct ward *ward = world_ward(world, job->workload->name);
        enum reason reason = job->decision.reason;
        bool no_share =
            reason == REASON_BUDGET || reason == REASON_NO_ROOM || reason == REASON_FAIR_SHARE;
        bool astray = (ward->job->size < ward->min && !no_share) || ward->job->size > ward->max;
        if (reason == REASON_CLUSTER_UNKNOWN || reason == REASON_JOURNAL_FAULT ||
            job->decision.size != ward->job->size ||
            (astray && reason != REASON_PAUSED && reason != REASON_REVERTED))
            world_violate(world, "%s is stuck at %d: %s", job->name, ward->job->size,
                          reason_name(reason));
    }
    if (seen != JOBS)
        world_violate(world, "the agent sees %d jobs of %d", seen, JOBS);
}

struct world_report world_run(uint64_t seed, msec span, const char *folder, FILE *trace)
{
    struct world world = {.random = {~seed}, .trace = trace, .by_speed = seed % 3 == 0};
    struct loop *loop = loop_new_simulated(START, seed);
    struct sim *sim = world.sim = sim_new(loop);
    host_init(&world.host, sim, folder);
    world.host.logged = on_entry;
    world.host.context = &world;
    world.host.gpu_poll = 2 * MINUTE;
    sim->resized = on_resize;
    sim->evicted = removals_judge_eviction;
    sim->reconciled = follow;
    sim->requested = world_record_request;
    sim->context = &world;
    if (seed % 2)
        sim_use_dra(sim);
    world_populate(&world);
    world_draft_config(&world);
    world_start_agent(&world);

    /* Troubles often come together, so half of the gaps between them are seconds long. */
    for (msec end = world_now(&world) + span;
         world_now(&world) < end && !*world.report.violation;) {
        if (world.work.run >= world.work.goal)
            world_submit_planned_job(&world);
        world_stir(&world);
        pass_time(&world, world_pick(&world, 1, world_pick(&world, 0, 1) ? 30000 : 2400000));
    }
    judge_calm(&world);

    host_clear(&world.host);
    sim_free(sim);
    loop_free(loop);
    VEC_CLEAR(&world.dooms);
    text_list_clear(&world.alerted);
    free(world.config);
    return world.report;
}
