/*
 * The offline optimum, by a dynamic programme over (tick, configuration, work done) that holds the
 * least cost of reaching each state. A start is one step that spans its whole restart, and needs
 * the capacity to last that long. The job may always wait.
 */
#include "agent/replay/compare.h"

#include <math.h>

/* Past these, work is counted in coarser units and rounded up, which gives a lower bound. */
static const double most_updates = 4e9, most_cells_held = 32e6;
static const int64_t fewest_units_a_tick = 8;

enum {
    MOST_CONFIGURATIONS = 32000
};

struct configuration {
    int pool, size, region;
    int64_t first_gain, gain; /* the work of a start, and of each tick after it */
    int lasted;               /* ticks for which there has been room */
    double *costs;            /* by work done */
};

struct programme {
    const struct scenario *scenario;
    const struct scenario_job *scenario_job;
    VEC(struct configuration) configurations;
    int ticks, start_ticks, regions;
    int64_t work, top_gain;
    double *stopped; /* by region and work: the least cost so far, whatever was held */
    double *origins; /* the same with any move paid for, at each of the last `start_ticks` */
    double *prices;  /* by pool: what an instance would have cost until each of those ticks */
    double best;
};

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

static int64_t int64_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t int64_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t divide_up(int64_t value, int64_t by)
{
    return (value + by - 1) / by;
}

static void list_configurations(struct programme *programme, int largest)
{
    const struct scenario_job *scenario_job = programme->scenario_job;
    const struct replay_job *job = scenario_job->job;
    msec tick = programme->scenario->settings->tick;
    for (int size = bounds_at_least(&scenario_job->bounds, 1); size > 0 && size <= largest;
         size = bounds_at_least(&scenario_job->bounds, size + 1)) {
        VEC_FOREACH (pool, &scenario_job->pools) {
            int64_t rate = replay_rate_in(programme->scenario, scenario_job, *pool, size);
            int region = job->move_cost ? replay_site_of(programme->scenario, *pool)->region : 0;
            VEC_PUSH(&programme->configurations,
                     (struct configuration){
                         .pool = *pool,
                         .size = size,
                         .region = region,
                         .first_gain = (programme->start_ticks * tick - job->restart_cost) * rate,
                         .gain = tick * rate,
                     });
        }
        if (programme->configurations.count > MOST_CONFIGURATIONS)
            return;
    }
}

/* Gives the unit of work; 0 if no useful one is small enough. */
static int64_t choose_unit(const struct programme *programme, bool *exact)
{
    if (programme->configurations.count > MOST_CONFIGURATIONS)
        return 0;
    int64_t unit = 0, least_gain = INT64_MAX, work = programme->scenario_job->job->work * RATE_UNIT;
    VEC_FOREACH (configuration, &programme->configurations) {
        unit = common_divisor(common_divisor(configuration->gain, configuration->first_gain), unit);
        least_gain = int64_min(least_gain, configuration->gain);
    }
    double count = (double)programme->configurations.count + 2 * programme->regions;
    double rows = count + (double)programme->start_ticks * programme->regions;
    double cells = floor(fmin(most_updates / count / programme->ticks, most_cells_held / rows));
    *exact = (double)work / (double)unit <= cells;
    if (*exact)
        return unit;
    unit = cells < 1 ? INT64_MAX : divide_up(work, (int64_t)cells);
    return unit <= least_gain / fewest_units_a_tick ? unit : 0;
}

static double *new_rows(size_t rows, int64_t cells)
{
    double *costs = xrealloc(NULL, rows * (size_t)cells, sizeof *costs);
    for (size_t i = 0; i < rows * (size_t)cells; i++)
        costs[i] = INFINITY;
    return costs;
}

static double least(double a, double b)
{
    return a < b ? a : b;
}

/* After this many ticks, a job with less work done can no longer finish. */
static int64_t least_work(const struct programme *programme, int ticks)
{
    return int64_max(programme->work - programme->top_gain * (programme->ticks - ticks), 0);
}

static int64_t beyond_work(const struct programme *programme, int ticks)
{
    return int64_min(programme->work, programme->top_gain * ticks + 1);
}

static double *origin_row(const struct programme *programme, int tick, int region)
{
    return programme->origins +
           ((int64_t)(tick % programme->start_ticks) * programme->regions + region) *
               programme->work;
}

static void note_origins(struct programme *programme, int tick)
{
    double move = money_to_real(programme->scenario_job->job->move_cost);
    int64_t high = beyond_work(programme, tick);
    for (int64_t done = least_work(programme, tick); done < high; done++) {
        double anywhere = INFINITY;
        for (int region = 0; region < programme->regions; region++)
            anywhere = least(anywhere, programme->stopped[region * programme->work + done]);
        for (int region = 0; region < programme->regions; region++)
            origin_row(programme, tick, region)[done] =
                least(anywhere + move, programme->stopped[region * programme->work + done]);
    }
}

/* The states of `from`, as they were after `ticks`, that `gain` takes to the end. */
static void finish_from(struct programme *programme, const double *from, int ticks, int64_t gain,
                        double price)
{
    int64_t low = int64_max(programme->work - gain, least_work(programme, ticks));
    for (int64_t done = low; done < beyond_work(programme, ticks); done++)
        programme->best = least(programme->best, from[done] + price);
}

static void advance(struct programme *programme, struct configuration *configuration, int tick,
                    double tick_price, double start_price)
{
    double *costs = configuration->costs;
    double *stopped = programme->stopped + configuration->region * programme->work;
    int began = tick + 1 - programme->start_ticks;
    bool keeps = configuration->lasted > programme->start_ticks;
    const double *origin = origin_row(programme, began, configuration->region);
    if (keeps)
        finish_from(programme, costs, tick, configuration->gain, tick_price);
    finish_from(programme, origin, began, configuration->first_gain, start_price);

    int64_t low = least_work(programme, tick + 1);
    int64_t keeps_from = keeps ? least_work(programme, tick) + configuration->gain : INT64_MAX;
    int64_t starts_from = least_work(programme, began) + configuration->first_gain;
    for (int64_t done = beyond_work(programme, tick + 1) - 1; done >= low; done--) {
        double cost =
            done >= keeps_from ? costs[done - configuration->gain] + tick_price : INFINITY;
        if (done >= starts_from)
            cost = least(cost, origin[done - configuration->first_gain] + start_price);
        costs[done] = cost;
        stopped[done] = least(stopped[done], cost);
    }
}

static void run_programme(struct programme *programme, const struct replay_watcher *watcher)
{
    const struct scenario *scenario = programme->scenario;
    msec step = scenario->settings->tick;
    size_t pools = 2 * scenario->sites.count, kept = (size_t)programme->start_ticks + 1;
    struct replay_world world;
    replay_world_open(&world, scenario);
    for (int region = 0; region < programme->regions; region++)
        programme->stopped[region * programme->work] = 0;

    for (int tick = 0; tick < programme->ticks; tick++) {
        replay_world_advance(&world, programme->scenario_job->arrival + tick * step);
        note_origins(programme, tick);
        const double *until_now = programme->prices + (size_t)tick % kept * pools;
        double *until_next = programme->prices + ((size_t)tick + 1) % kept * pools;
        const double *until_start = programme->prices + ((size_t)tick + 2) % kept * pools;
        for (size_t pool = 0; pool < pools; pool++)
            until_next[pool] = until_now[pool] + world.offers[pool].price * plan_hours(step);

        VEC_FOREACH (configuration, &programme->configurations) {
            int pool = configuration->pool, size = configuration->size;
            bool has_room = world.offers[pool].price > 0 && world.offers[pool].capacity >= size;
            configuration->lasted = has_room ? configuration->lasted + 1 : 0;
            if (configuration->lasted >= programme->start_ticks)
                advance(programme, configuration, tick,
                        world.offers[pool].price * plan_hours(step) * size,
                        (until_next[pool] - until_start[pool]) * size);
        }
        if (watcher && watcher->progress)
            watcher->progress(watcher->context, (double)tick / programme->ticks);
    }
    replay_world_close(&world);
}

static void solve(struct programme *programme, int64_t unit, const struct replay_watcher *watcher)
{
    size_t count = programme->configurations.count, regions = (size_t)programme->regions;
    size_t starts = (size_t)programme->start_ticks;
    programme->work = divide_up(programme->scenario_job->job->work * RATE_UNIT, unit);
    AUTO_FREE double *rows = new_rows(count + regions + regions * starts, programme->work);
    AUTO_FREE double *prices =
        xcalloc((starts + 1) * 2 * programme->scenario->sites.count, sizeof *prices);
    for (size_t i = 0; i < count; i++) {
        struct configuration *configuration = &programme->configurations.items[i];
        configuration->gain = divide_up(configuration->gain, unit);
        configuration->first_gain = divide_up(configuration->first_gain, unit);
        configuration->costs = rows + i * (size_t)programme->work;
        programme->top_gain = int64_max(programme->top_gain, configuration->gain);
    }
    programme->top_gain = int64_min(programme->top_gain, programme->work);
    programme->stopped = rows + count * (size_t)programme->work;
    programme->origins = programme->stopped + regions * (size_t)programme->work;
    programme->prices = prices;
    run_programme(programme, watcher);
}

const char *replay_optimum(const struct scenario *scenario, const struct scenario_job *scenario_job,
                           msec until, int largest, const struct replay_watcher *watcher,
                           struct replay_optimum *optimum)
{
    const struct replay_job *job = scenario_job->job;
    msec tick = scenario->settings->tick;
    if (scenario->settings->cluster)
        return NOT_IN_CLUSTER;
    if (!job->work)
        return "needs work for every job";
    struct programme programme = {
        .scenario = scenario,
        .scenario_job = scenario_job,
        .ticks = (int)int64_min((until - scenario_job->arrival) / tick, MOST_REPLAY_TICKS),
        .start_ticks = (int)(job->restart_cost / tick) + 1,
        .regions = job->move_cost ? scenario->region_count : 1,
        .best = INFINITY,
    };
    list_configurations(&programme, largest);
    bool possible = until > scenario_job->arrival && programme.configurations.count;
    int64_t unit = possible ? choose_unit(&programme, &optimum->exact) : 0;
    if (unit)
        solve(&programme, unit, watcher);
    VEC_CLEAR(&programme.configurations);
    optimum->cost = programme.best;
    if (possible && !unit)
        return "is too large to work out; lengthen tick, or allow fewer sizes or pools";
    return isfinite(programme.best) ? NULL : "does not exist: no schedule meets the deadline";
}
