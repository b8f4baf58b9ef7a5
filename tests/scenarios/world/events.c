/* What happens to the cluster, the market and the agent. */
#include "base/number.h"
#include "tests/scenarios/world/state.h"

void world_start_agent(struct world *world)
{
    world_note(world, "the agent starts");
    world->agent_back = 0;
    if (!host_start(&world->host, world->config))
        world_violate(world, "the agent does not start: %s", world->host.error.text);
}

void world_stop_agent(struct world *world)
{
    bool killed = world_pick(world, 0, 2);
    world_note(world, "the agent %s", killed ? "is killed" : "stops");
    if (killed)
        losses_note_kill(world);
    if (killed)
        host_kill(&world->host);
    else
        host_stop(&world->host);
    world->ambush = AMBUSH_NONE;
    world->agent_back =
        world_now(world) + (world_pick(world, 0, 3) ? 2 : world_pick(world, 1, 3600)) * SECOND;
    world->report.counts[WORLD_RESTARTS]++;
}

static void edit_config(struct world *world)
{
    world_draft_config(world);
    world->report.counts[WORLD_EDITS]++;
    if (world->host.agent && !host_reload(&world->host, world->config))
        world_violate(world, "a sound edit was refused: %s", world->host.error.text);
}

static void join_node(struct world *world)
{
    struct sim_node *node;
    int count;
    DL_COUNT(world->sim->nodes, node, count);
    const struct sim_zone *zone = world->zones[world_pick(world, 0, ZONES - 1)];
    if (count < MOST_NODES)
        world_note(world, "%s joins",
                   sim_add_node(world->sim, zone, world_pick(world, 0, 7))->name);
}

/* NULL is likelier the fewer nodes there are. */
static struct sim_node *pick_node(struct world *world)
{
    struct sim_node *node = world->sim->nodes;
    for (int skip = world_pick(world, 0, MOST_NODES - 1); node && skip; skip--)
        node = node->next;
    return node;
}

static void reclaim_node(struct world *world)
{
    struct sim_node *node = pick_node(world);
    if (!node || node->gone_at)
        return;
    msec notice = world_pick(world, 0, 4) ? 2 * MINUTE : 0;
    world_note(world, "%s (%s) goes in %s", node->name, node->pod ? node->pod->name : "empty",
               duration_format(notice).text);
    sim_reclaim(world->sim, node, notice);
    struct doom doom = {.gone_at = node->gone_at};
    text_copy(doom.node, sizeof doom.node, node->name);
    VEC_PUSH(&world->dooms, doom);
}

static void drain_node(struct world *world)
{
    struct sim_node *node = pick_node(world);
    if (!node || node->drain_at)
        return;
    msec wait = world_pick(world, 0, world_pick(world, 0, 1) ? 90 : 7200) * SECOND;
    bool protected = node->pod && !world_pick(world, 0, 2);
    world_note(world, "%s (%s%s) is drained in %s", node->name,
               node->pod ? node->pod->name : "empty", protected ? ", protected" : "",
               duration_format(wait).text);
    if (protected)
        sim_protect(world->sim, node->pod, true);
    sim_drain(world->sim, node, wait);
    world->report.counts[WORLD_DRAINS]++;
}

/* Each drain is called off, or else loses what blocks it. */
static void end_drains(struct world *world)
{
    struct sim_node *node;
    DL_FOREACH (world->sim->nodes, node) {
        if (!node->drain_at)
            continue;
        world_note(world, "the drain of %s %s", node->name,
                   node->deleting ? "goes on" : "is called off");
        if (node->deleting && node->pod)
            sim_protect(world->sim, node->pod, false);
        sim_cancel_drain(world->sim, node);
    }
}

/* It is deleted now, or sticks when a shrink or a drain next takes it. */
static void stick_pod(struct world *world)
{
    const struct sim_node *node = pick_node(world);
    if (!node || !node->pod || node->pod->state == SIM_POD_STOPPING)
        return;
    bool at_once = world_pick(world, 0, 1);
    node->pod->lingers = world_pick(world, 1, world_pick(world, 0, 1) ? 600 : 12 * 3600) * SECOND;
    world_note(world, "%s %s for %s", node->pod->name,
               at_once ? "is deleted, and sticks" : "will stick",
               duration_format(node->pod->lingers).text);
    if (at_once)
        sim_delete_pod(world->sim, node->pod);
    world->report.counts[WORLD_STUCK_PODS]++;
}

static void break_something(struct world *world)
{
    struct sim *sim = world->sim;
    int kind = world_pick(world, 0, 5), amount = world_pick(world, 1, MOST_LAG);
    msec back = world_now(world) + amount * SECOND;
    world_note(world, "fault %d of size %d", kind, amount);
    world->report.counts[WORLD_FAULTS]++;
    if (kind == 0) {
        sim_server_set_down(&sim->server, true);
        world->server_back = world_now(world) + amount * SECOND / 5;
    } else if (kind == 1 && !world->market_back) {
        sim->market.down = true;
        world->market_failed = world_now(world);
        world->market_back = back;
    } else if (kind == 2 && !world->gpus_back) {
        sim->gpus_down = true;
        world->gpus_failed = world_now(world);
        world->gpus_back = back;
    } else if (kind == 3) {
        sim->server.replies_to_lose = 1 + amount % 2;
    } else if (kind == 4) {
        sim->server.writes_to_throttle = 1 + amount % 5;
    } else if (kind == 5) {
        sim->server.lag = amount % 2 ? amount : 0;
    }
}

static void act_as_owner(struct world *world, struct ward *ward)
{
    ward->touched_at = world_now(world);
    ward->owed = 0;
    if (ward->paused || !world_pick(world, 0, 3)) {
        ward->paused = !ward->paused;
        sim_annotate(world->sim, ward->job, "gputide/pause", ward->paused ? "true" : NULL);
    } else {
        bool again = world_now(world) - ward->owner_resized <= NEWS;
        ward->owner_found = again ? int_min(ward->owner_found, ward->job->size) : ward->job->size;
        ward->owner_resized = world_now(world);
        sim_resize(world->sim, ward->job, world_pick(world, 1, 8));
    }
    world_note(world, "the owner leaves %s at %d%s", ward->job->name, ward->job->size,
               ward->paused ? ", paused" : "");
}

/* An agent that did not see a step cannot tell it from time that has passed, so it sees each. */
static void step_clock(struct world *world)
{
    msec step = world_pick(world, -7200, 7200) * SECOND;
    world_note(world, "the clock steps by %d s", (int)(step / SECOND));
    loop_step_simulated_clock(world->sim->loop, step);
    world->spend.today = 0;
    world->ambush = AMBUSH_NONE;
    sim_run(world->sim, 1);
    world->report.counts[WORLD_CLOCK_STEPS]++;
}

void world_stir(struct world *world)
{
    struct ward *ward = &world->wards[world_pick(world, 0, JOBS - 1)];
    int roll = world_pick(world, 0, 99);
    if (roll < 14) {
        struct sim_zone *zone = world->zones[world_pick(world, 0, ZONES - 1)];
        zone->price =
            SIM_ON_DEMAND * world_pick(world, 20, world_pick(world, 0, 2) ? 60 : 100) / 100;
        world_note(world, "%s costs %s", zone->name, money_format(zone->price).text);
    } else if (roll < 25) {
        ward->job->util =
            world_pick(world, 0, 2) ? world_pick(world, 60, 100) : world_pick(world, 0, 25);
        world_note(world, "%s is %.0f%% busy", ward->job->name, ward->job->util);
    } else if (roll < 38) {
        reclaim_node(world);
    } else if (roll < 44) {
        drain_node(world);
    } else if (roll < 47) {
        end_drains(world);
    } else if (roll < 51) {
        stick_pod(world);
    } else if (roll < 70) {
        join_node(world);
    } else if (roll < 83) {
        break_something(world);
    } else if (roll < 85) {
        sim_resize(world->sim, world->outsider, world_pick(world, 0, 3));
        world_note(world, "%s asks for %d", world->outsider->name, world->outsider->size);
    } else if (roll < 89) {
        act_as_owner(world, ward);
    } else if (roll < 92) {
        edit_config(world);
    } else if (!world->host.agent) {
        return;
    } else if (roll < 94) {
        step_clock(world);
    } else if (roll < 97) {
        world_stop_agent(world);
    } else {
        world->ambush = world_pick(world, 0, 1) ? AMBUSH_AT_INTENT : AMBUSH_AT_WRITE;
    }
}

static bool is_over(const struct world *world, msec *back)
{
    bool over = *back && *back <= world_now(world);
    *back = over ? 0 : *back;
    return over;
}

void world_fix(struct world *world)
{
    if (is_over(world, &world->server_back))
        sim_server_set_down(&world->sim->server, false);
    world->sim->market.down &= !is_over(world, &world->market_back);
    world->sim->gpus_down &= !is_over(world, &world->gpus_back);
    if (is_over(world, &world->agent_back))
        world_start_agent(world);
}

/* It takes the place of the last one. */
void world_submit_planned_job(struct world *world)
{
    struct ward *ward = &world->wards[PLANNED];
    if (ward->job)
        sim_delete_job(world->sim, ward->job);
    AUTO_FREE char *name = xasprintf("t5-%d", (int)++world->report.counts[WORLD_PLANNED_JOBS]);
    struct sim_job_spec spec = {
        .name = name, .label = "team=due", .size = 2, .kind = SIM_STATEFUL_SET};
    spec.claims = world->sim->dra;
    *ward =
        (struct ward){.job = sim_create_job(world->sim, &spec), .min = ward->min, .max = ward->max};
    ward->owner_resized = world_now(world);
    world->work = (__typeof__(world->work)){.goal = world_pick(world, 4, 24) * HOUR};
    msec due = world->work.goal * world_pick(world, 4, 20) / 10;
    sim_annotate(world->sim, ward->job, "gputide/work", duration_format(world->work.goal).text);
    sim_annotate(world->sim, ward->job, "gputide/deadline", duration_format(due).text);
    world_note(world, "%s has %s of work, due in %s", name, duration_format(world->work.goal).text,
               duration_format(due).text);
}

void world_populate(struct world *world)
{
    struct sim *sim = world->sim;
    struct sim_job_spec specs[RULED_JOBS] = {
        {.name = "bert"},
        {.name = "llama", .kind = SIM_STATEFUL_SET, .claims = sim->dra},
        {.name = "vit", .claims = sim->dra},
    };
    world->zones[0] = sim_add_zone(sim, "us-west-2a", SIM_ON_DEMAND / 2);
    world->zones[1] = sim_add_zone(sim, "us-west-2b", SIM_ON_DEMAND / 3);
    for (int i = 0; i < MOST_NODES; i++)
        join_node(world);
    for (int i = 0; i < RULED_JOBS; i++) {
        specs[i].label = "team=ml";
        specs[i].size = world_pick(world, 2, 4);
        world->wards[i].job = sim_create_job(sim, &specs[i]);
    }
    world->outsider = sim_create_job(
        sim,
        &(struct sim_job_spec){.name = "serving", .label = "team=web", .kind = SIM_STATEFUL_SET});
    world_submit_planned_job(world);
}
