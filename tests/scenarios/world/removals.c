/*
 * No healthy worker is removed unless a rule or a bound asks for it. The agent's reason only says
 * which of them to check; whether it holds is read from the simulator.
 */
#include "tests/scenarios/world/state.h"

/* A reading of the GPUs is used for this long at most. */
static const msec usage_life = 20 * MINUTE;

/* A drain may be called off or blocked, so it leaves a worker healthy. */
static bool is_healthy(const struct sim_pod *pod)
{
    return pod->node && !pod->node->gone_at && pod->state != SIM_POD_STOPPING;
}

static money most_price(const struct sim_node *node)
{
    const struct sim_zone *zone = node->zone;
    return !node->spot ? SIM_ON_DEMAND : zone->quoted > zone->price ? zone->quoted : zone->price;
}

static int healthy_above_min(const struct world *world, const struct ward *ward)
{
    const struct sim_pod *pod;
    int count = -ward->min;
    DL_FOREACH (world->sim->pods, pod)
        count += pod->job == ward->job && is_healthy(pod);
    return count;
}

static void set_spell(const struct world *world, struct spell *spell, bool holds)
{
    if (spell->holds || holds)
        spell->last = world_now(world);
    spell->holds = holds;
}

static bool held_within(const struct world *world, const struct spell *spell, msec span)
{
    return spell->holds || (spell->last && world_now(world) - spell->last <= span);
}

static void follow_ward(struct world *world, struct ward *ward)
{
    bool dear = false, in_the_way = false, better_off = false;
    const struct sim_pod *pod;
    DL_FOREACH (world->sim->pods, pod) {
        dear |= pod->job == ward->job && pod->node &&
                most_price(pod->node) >= SIM_ON_DEMAND * DEAR_PERCENT / 100;
        in_the_way |= pod->job != ward->job && pod->state == SIM_POD_UNSCHEDULABLE;
    }
    int gpus = 0;
    for (const struct ward *other = world->wards; other < world->wards + JOBS; other++) {
        better_off |=
            other != ward && healthy_above_min(world, other) < ward->job->size - ward->min;
        gpus += caps_cover(world, other) ? other->job->size : 0;
    }
    /* A worker costs no more than on demand, and what a day has cost is not known from above. */
    const struct caps *caps = &world->caps;
    bool over = (caps->gpus && gpus > caps->gpus) || caps->per_day ||
                (caps->per_hour && gpus * SIM_ON_DEMAND > caps->per_hour * MONEY_UNIT);
    set_spell(world, &ward->dear, dear);
    set_spell(world, &ward->idle, ward->job->util < IDLE_PERCENT);
    set_spell(world, &ward->in_the_way, in_the_way);
    set_spell(world, &ward->better_off, better_off);
    set_spell(world, &ward->over_budget, over);
}

void removals_follow(struct world *world)
{
    for (struct ward *ward = world->wards; ward < world->wards + JOBS; ward++)
        follow_ward(world, ward);
}

static bool is_asked_for(const struct world *world, const struct ward *ward, int from)
{
    int to = ward->job->size;
    bool budget_shrinks = world->caps.shrink && caps_cover(world, ward);
    bool better_off = held_within(world, &ward->better_off, NEWS) || world->by_speed;
    switch (ward->intent.reason) {
    case REASON_OUT_OF_BOUNDS:
        return from > ward->max && to == ward->max;
    case REASON_RULE:
        if (text_equal(ward->intent.rule, "too-dear"))
            return held_within(world, &ward->dear, NEWS);
        return text_equal(ward->intent.rule, "idle") && to >= from / 2 &&
               held_within(world, &ward->idle, usage_life);
    case REASON_PLAN:
    case REASON_SAFETY_NET:
        return ward == &world->wards[PLANNED];
    case REASON_YIELD:
        return world->yields && held_within(world, &ward->in_the_way, NEWS);
    case REASON_FAIR_SHARE:
        return (world->fits || budget_shrinks) && better_off;
    case REASON_NO_GAIN:
        return world->fits && training_can_slow(world, ward);
    case REASON_BUDGET:
        return budget_shrinks && (better_off || held_within(world, &ward->over_budget, NEWS));
    default:
        return false;
    }
}

/* Only a reclaim must spare a worker that is still starting. */
static bool had_to_be_spared(const struct world *world, const struct ward *ward,
                             const struct sim_pod *pod)
{
    msec since = pod->due - (ward->intent.reason == REASON_RECLAIM ? SIM_POD_START : 0);
    return is_healthy(pod) && world_now(world) - since > NEWS;
}

void removals_judge_shrink(struct world *world, const struct ward *ward, int from)
{
    for (int index = ward->job->size; index < from; index++) {
        const struct sim_pod *pod = sim_worker(world->sim, ward->job, index);
        if (!pod || !had_to_be_spared(world, ward, pod))
            continue;
        world->report.counts[WORLD_HEALTHY_SHRINKS]++;
        if (!is_asked_for(world, ward, from))
            world_violate(world, "the healthy worker %s was removed, and nothing bears out \"%s\"",
                          pod->name, reason_name(ward->intent.reason));
        return;
    }
}

void removals_judge_eviction(void *context, const struct sim_pod *pod)
{
    struct world *world = context;
    world->report.counts[WORLD_EVICTIONS]++;
    if (is_healthy(pod))
        world_violate(world, "the healthy worker %s was evicted", pod->name);
    if (!world->replaces || !world_ward(world, pod->job->name))
        world_violate(world, "%s was evicted, which no policy allows", pod->name);
}
