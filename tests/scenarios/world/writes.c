/* Each resize has its intent, and keeps to the bounds, a pause and the interval. */
#include "tests/scenarios/world/state.h"

enum {
    MOST_AT_ONCE = 20
};

static void judge_voluntary(struct world *world, const struct ward *ward)
{
    const char *name = ward->job->name, *rule = ward->intent.rule;
    if (ward->last_write && world_now(world) - ward->last_write < world->interval)
        world_violate(world, "%s was resized voluntarily %s into an interval of %s", name,
                      duration_format(world_now(world) - ward->last_write).text,
                      duration_format(world->interval).text);
    bool no_prices = world->market_back && world_now(world) - world->market_failed > 20 * MINUTE;
    bool no_usage = world->gpus_back && world_now(world) - world->gpus_failed > 20 * MINUTE;
    if ((no_prices && (text_equal(rule, "cheap") || text_equal(rule, "too-dear"))) ||
        (no_usage && ward->intent.reason == REASON_RULE && !text_equal(rule, "too-dear")))
        world_violate(world, "%s was resized by the rule %s, on facts that nobody knows", name,
                      rule);
}

/* Forced changes that undo each other take no simulated time, so the run would never end. */
static void judge_pace(struct world *world, const struct ward *ward)
{
    world->writes_at_once = ward->last_write == world_now(world) ? world->writes_at_once + 1 : 0;
    if (world->writes_at_once < MOST_AT_ONCE)
        return;
    world_violate(world, "%s is resized again and again without a pause", ward->job->name);
    loop_stop(world->sim->loop);
}

void writes_judge(struct world *world, const struct ward *ward, int from)
{
    judge_pace(world, ward);
    const struct sim_job *job = ward->job;
    const struct intent *intent = &ward->intent;
    if (!intent->open || intent->from != from || intent->to != job->size || from == job->size)
        world_violate(world, "%s went from %d to %d twice, or without an intent", job->name, from,
                      job->size);
    /* A reclaim may find the job over its maximum, and leave the rest to the next change. */
    if (job->size < ward->min || (job->size > ward->max && intent->reason != REASON_RECLAIM))
        world_violate(world, "%s was set to %d, outside %d to %d", job->name, job->size, ward->min,
                      ward->max);
    if (ward->paused)
        world_violate(world, "%s was resized while it was paused", job->name);
    if (intent->reason == REASON_RULE || intent->reason == REASON_FAIR_SHARE ||
        intent->reason == REASON_BUDGET || intent->reason == REASON_ROOM_RETURNED ||
        intent->reason == REASON_PLAN || intent->reason == REASON_NO_GAIN)
        judge_voluntary(world, ward);
}
