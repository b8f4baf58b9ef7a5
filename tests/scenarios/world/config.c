/* Random configurations. */
#include "tests/scenarios/world/state.h"

static void draft_caps(struct world *world)
{
    struct caps *caps = &world->caps;
    int kinds = world_pick(world, 0, 3) ? world_pick(world, 1, 7) : 0;
    caps->overall = world_pick(world, 0, 1);
    caps->shrink = kinds && world_pick(world, 0, 1);
    caps->gpus = kinds & 1 ? world_pick(world, 7, 13) : 0;
    caps->per_hour = kinds & 2 ? world_pick(world, 4, 8) : 0;
    caps->per_day = kinds & 4 ? world_pick(world, 20, 110) : 0;
    world->spend.today = 0;
}

static char *budget_text(const struct caps *caps)
{
    struct buf text = BUF(KIB);
    if (caps->gpus)
        buf_printf(&text, "gpus = %d; ", caps->gpus);
    if (caps->per_hour)
        buf_printf(&text, "per_hour = %d; ", caps->per_hour);
    if (caps->per_day)
        buf_printf(&text, "per_day = %d; ", caps->per_day);
    AUTO_FREE char *keys = buf_take(&text);
    return keys && *keys
               ? xasprintf("budget = { %sshrink = %s; };", keys, caps->shrink ? "true" : "false")
               : xstrdup("");
}

/* The keys that both policies have. */
static char *draft_manner(struct world *world)
{
    static const char *const reactions[] = {"replace", "migrate", "scale-in", "alert", "migrate"};
    int warmup = world_pick(world, 0, 6), reaction = world_pick(world, 0, 4);
    world->interval = world_pick(world, 1, 40) * MINUTE;
    world->migrates = text_equal(reactions[reaction], "migrate");
    world->replaces = reaction == 0 || world->migrates;
    world->disturbed_at = world_now(world);
    world->fits = !world_pick(world, 0, 2) != world->by_speed;
    world->yields = !world_pick(world, 0, 3);
    return xasprintf(
        "scale_interval = \"%s\"; warmup = \"%dm\"; on_preemption = \"%s\"; growth = \"%s\"; %s%s",
        duration_format(world->interval).text, warmup, reactions[reaction],
        world->fits ? "fit" : "request", world->yields ? "yield_after = \"5m\";" : "",
        world->by_speed ? " share_by = \"speed\";" : "");
}

static char *draft_ruled(struct world *world)
{
    int min = world_pick(world, 1, 3), max = world_pick(world, 4, 7);
    int ceiling = world_pick(world, 6, 8), idle = world_pick(world, 0, 20),
        step = world_pick(world, 1, 3);
    for (struct ward *ward = world->wards; ward < world->wards + RULED_JOBS; ward++) {
        ward->min = min;
        ward->max = max;
    }
    return xasprintf(
        "name = \"ruled\"; selector = \"team=ml\"; min = %d; max = %d; rules = (\n"
        "  { name = \"too-dear\"; when = \"price.ratio > 0.%d\"; until = \"price.ratio < 0.%d\";\n"
        "    scale = \"min\"; },\n"
        "  { name = \"idle\"; when = \"gpu.util < %d\"; for = \"%dm\"; scale = \"-50%%\"; },\n"
        "  { name = \"cheap\"; when = \"offer.ratio < 0.4 and gpu.util > 70\";\n"
        "    scale = \"+%d\"; },\n"
        "  { name = \"restore\"; when = \"job.size < job.initial and gpu.util > 50\";\n"
        "    scale = \"initial\"; }%s);",
        min, max, ceiling, DEAR_PERCENT, IDLE_PERCENT, idle, step,
        world->by_speed ? ", { name = \"grow\"; scale = \"max\"; }" : "");
}

/* A small `restart_cost` leaves no margin in which too much credit could hide. */
static char *draft_planned(struct world *world)
{
    struct ward *ward = &world->wards[PLANNED];
    ward->min = world_pick(world, 0, 1);
    ward->max = world_pick(world, 2, 4);
    return xasprintf("name = \"planned\"; selector = \"team=due\"; min = %d; max = %d;\n"
                     "  plan = { scaling = 1; restart_cost = \"%s\"; };\n"
                     "  rules = ({ name = \"deadline\"; scale = \"plan\"; });",
                     ward->min, ward->max, world_pick(world, 0, 3) ? "1s" : "5m");
}

void world_draft_config(struct world *world)
{
    /* A budget outlives most edits, or a day's cap would seldom be reached. */
    if (!world->config || !world_pick(world, 0, 4))
        draft_caps(world);
    AUTO_FREE char *budget = budget_text(&world->caps);
    AUTO_FREE char *manner = draft_manner(world);
    AUTO_FREE char *ruled = draft_ruled(world);
    AUTO_FREE char *planned = draft_planned(world);
    AUTO_FREE char *body = xasprintf("%s\npolicies = ({ %s\n  %s %s },\n{ %s\n  %s });",
                                     world->caps.overall ? budget : "", ruled, manner,
                                     world->caps.overall ? "" : budget, planned, manner);
    free(world->config);
    world->config = xasprintf("mode = \"enforce\"; log_level = \"error\"; %s", body);
    world_note(world, "configuration: %s", body);
}
