/* No growth takes the jobs under a budget past one of its caps. */
#include "base/number.h"
#include "tests/scenarios/world/state.h"

bool caps_cover(const struct world *world, const struct ward *ward)
{
    return ward && (world->caps.overall || ward != &world->wards[PLANNED]);
}

/* The agent may know either price. */
static money least_price(const struct sim_node *node)
{
    const struct sim_zone *zone = node->zone;
    return !node->spot ? SIM_ON_DEMAND : zone->quoted < zone->price ? zone->quoted : zone->price;
}

void caps_follow(struct world *world)
{
    msec time = world_now(world), day = loop_wall(world->sim->loop) / DAY;
    world->spend.today +=
        money_to_real(world->spend.rate) * (double)(time - world->spend.counted) / HOUR;
    if (day != world->spend.day)
        world->spend.today = 0;
    world->spend.day = day;
    world->spend.counted = time;
    world->spend.rate = 0;
    if (!world_is_watched(world))
        return;
    const struct sim_pod *pod;
    DL_FOREACH (world->sim->pods, pod)
        if (pod->state == SIM_POD_RUNNING && caps_cover(world, world_ward(world, pod->job->name)))
            world->spend.rate += least_price(pod->node);
}

static int known_size(const struct world *world, const struct ward *ward)
{
    if (ward->stopped_at)
        return int_min(ward->stopped_from, ward->intent.to);
    bool is_news = world_now(world) - ward->owner_resized <= NEWS;
    return is_news ? int_min(ward->job->size, ward->owner_found) : ward->job->size;
}

/* What the workers will cost once the scheduler has placed those that it can. */
static money coming_cost(struct world *world)
{
    money cost = 0;
    int unplaced = 0;
    for (const struct ward *ward = world->wards; ward < world->wards + JOBS; ward++) {
        for (int index = 0; caps_cover(world, ward) && index < known_size(world, ward); index++) {
            const struct sim_pod *pod = sim_worker(world->sim, ward->job, index);
            if (!pod || !pod->node)
                unplaced++;
            else if (world_now(world) - pod->node->joined > NEWS)
                cost += least_price(pod->node);
        }
    }
    const struct sim_node *node;
    DL_FOREACH (world->sim->nodes, node)
        if (sim_node_is_free(node) && unplaced-- > 0 && world_now(world) - node->joined > NEWS)
            cost += least_price(node);
    return cost;
}

void caps_judge_growth(struct world *world, const struct ward *ward)
{
    const struct caps *caps = &world->caps;
    const char *name = ward->job->name;
    if (!caps_cover(world, ward) || !(caps->gpus || caps->per_hour || caps->per_day))
        return;
    world->report.counts[WORLD_CAPPED_GROWTHS]++;
    int gpus = 0;
    for (const struct ward *other = world->wards; other < world->wards + JOBS; other++)
        gpus += caps_cover(world, other) ? known_size(world, other) : 0;
    if (caps->gpus && gpus > caps->gpus)
        world_violate(world, "%s grew to a total of %d GPUs, over the cap of %d", name, gpus,
                      caps->gpus);
    money cost = coming_cost(world);
    if (caps->per_hour && cost > caps->per_hour * MONEY_UNIT)
        world_violate(world, "%s grew to a total of %s an hour, over the cap of %d", name,
                      money_format(cost).text, caps->per_hour);
    /* The agent's meter follows each change a moment late. */
    if (caps->per_day && world->spend.today > caps->per_day * 1.01)
        world_violate(world, "%s grew with %.2f spent today, over the cap of %d", name,
                      world->spend.today, caps->per_day);
}
