#include "agent/replay/sim.h"

#include "agent/replay/cluster/cluster.h"
#include "base/number.h"

#include <limits.h>
#include <math.h>

void replay_world_open(struct replay_world *world, const struct scenario *scenario)
{
    *world = (struct replay_world){
        .scenario = scenario,
        .offers = xcalloc(2 * scenario->sites.count, sizeof *world->offers),
        .usage = xcalloc(scenario->scenario_jobs.count, sizeof *world->usage),
        .profiles = xcalloc(scenario->scenario_jobs.count, sizeof(struct profile *)),
    };
    for (int pool = 0; pool < 2 * (int)scenario->sites.count; pool++)
        if (!replay_is_spot(pool) || !scenario->settings->capacity)
            world->offers[pool].capacity = INT_MAX;
    for (size_t job = 0; job < scenario->scenario_jobs.count; job++)
        world->usage[job] = (struct replay_usage){NAN, NAN};
}

void replay_world_advance(struct replay_world *world, msec now)
{
    const struct scenario *scenario = world->scenario;
    world->now = now;
    for (; world->next_event < scenario->events.count; world->next_event++) {
        const struct replay_event *event = &scenario->events.items[world->next_event];
        if (event->time > now)
            break;
        switch (event->what) {
        case CHANGE_PRICE:
            world->offers[event->subject].price = event->value;
            break;
        case CHANGE_CAPACITY:
            world->offers[event->subject].capacity = (int)event->value;
            break;
        case CHANGE_UTIL:
            world->usage[event->subject].util = event->value;
            break;
        case CHANGE_MEMORY:
            world->usage[event->subject].memory = event->value;
            break;
        }
    }
}

void replay_world_close(struct replay_world *world)
{
    free(world->offers);
    free(world->usage);
    for (size_t job = 0; job < world->scenario->scenario_jobs.count; job++)
        free(world->profiles[job]);
    free(world->profiles);
}

int replay_room(const struct replay_run *run, int pool)
{
    if (run->world->cluster)
        return replay_cluster_room(run, pool);
    const struct replay_offer *offer = &run->world->offers[pool];
    int others = offer->used - (run->held.pool == pool ? run->held.size : 0);
    return offer->price > 0 ? int_clamp(offer->capacity - others, 0, MOST_WORKERS) : 0;
}

int replay_cheapest(const struct replay_run *run, bool spot, int size)
{
    const struct replay_offer *offers = run->world->offers;
    int best = -1;
    VEC_FOREACH (pool, &run->scenario_job->pools) {
        if (replay_is_spot(*pool) != spot || offers[*pool].price <= 0 ||
            replay_room(run, *pool) < size)
            continue;
        double price = replay_worker_price(run, *pool);
        bool is_near = replay_site_of(run->world->scenario, *pool)->region == run->region;
        if (best < 0 || price < replay_worker_price(run, best) ||
            (price == replay_worker_price(run, best) && is_near))
            best = *pool;
    }
    return best;
}

int replay_fit(const struct replay_run *run, int pool, int size)
{
    int room = replay_room(run, pool);
    return room >= size ? size : int_max(bounds_at_most(&run->scenario_job->bounds, room), 0);
}

struct plan_option replay_place(const struct replay_run *run, int size, bool regroup)
{
    if (!size || (!regroup && run->held.size >= size))
        return (struct plan_option){run->held.pool, size};
    int most = 0;
    VEC_FOREACH (pool, &run->scenario_job->pools)
        if (replay_is_spot(*pool))
            most = int_max(most, replay_fit(run, *pool, size));
    if (!most) {
        int pool = replay_cheapest(run, false, size);
        return pool < 0 ? (struct plan_option){0} : (struct plan_option){pool, size};
    }
    if (!regroup && run->held.size >= most)
        return run->held;
    return (struct plan_option){replay_cheapest(run, true, most), most};
}

double replay_work_left(const struct replay_run *run)
{
    return (double)(run->scenario_job->job->work * RATE_UNIT - run->work) / RATE_UNIT /
           (double)HOUR;
}

int replay_gpus(const struct replay_run *run, int pool)
{
    int given = run->world->cluster ? run->scenario_job->gpus : run->scenario_job->job->gpus;
    return given ? given : replay_node_gpus(run->world->scenario, pool);
}

double replay_worker_price(const struct replay_run *run, int pool)
{
    double price = run->world->offers[pool].price;
    return run->world->cluster
               ? price * run->scenario_job->gpus / replay_node_gpus(run->world->scenario, pool)
               : price;
}

int replay_workers_in(const struct replay_run *run, int pool)
{
    if (run->world->cluster)
        return replay_cluster_workers(run, pool);
    return pool == run->held.pool ? run->held.size : 0;
}

double replay_cost(const struct replay_result *result)
{
    return result->spot_cost + result->on_demand_cost + result->restart_cost + result->move_cost +
           result->unused_cost;
}

static void hold(struct replay_world *world, struct replay_run *run, struct plan_option option)
{
    world->offers[run->held.pool].used -= run->held.size;
    run->held = option.size ? option : (struct plan_option){0};
    world->offers[run->held.pool].used += run->held.size;
}

static void evict(struct replay_world *world, struct replay_run *run)
{
    run->lost = (struct plan_option){0};
    if (!run->held.size || replay_room(run, run->held.pool) >= run->held.size)
        return;
    run->lost = run->held;
    run->result.evictions++;
    hold(world, run, (struct plan_option){0});
}

/* Workers that are stopping are billed where they are, and the new ones only after them. */
static msec stop_workers(struct replay_run *run)
{
    msec stop = run->stops && run->held.size ? run->scenario_job->job->stop_time : 0;
    run->result.restart_cost +=
        run->world->offers[run->held.pool].price * run->held.size * plan_hours(stop);
    run->stops = false;
    return stop;
}

void replay_note_start(struct replay_run *run)
{
    int region = replay_site_of(run->world->scenario, run->held.pool)->region;
    if (run->region >= 0 && region != run->region)
        run->result.move_cost += money_to_real(run->scenario_job->job->move_cost);
    run->region = region;
    run->result.largest = int_max(run->result.largest, run->held.size);
}

static void start(struct replay_run *run, msec stop)
{
    run->rate =
        replay_rate_in(run->world->scenario, run->scenario_job, run->held.pool, run->held.size);
    run->stop = stop;
    run->stall = stop + run->scenario_job->job->restart_cost;
    run->result.restarts++;
    replay_note_start(run);
}

msec replay_train(struct replay_run *run, msec span)
{
    const struct replay_job *job = run->scenario_job->job;
    struct replay_result *result = &run->result;
    msec stalled = run->stall < span ? run->stall : span;
    run->stall -= stalled;
    result->stalled += stalled;
    int64_t work = (span - stalled) * run->rate;
    if (job->work) {
        int64_t left = job->work * RATE_UNIT - run->work;
        result->finished = work >= left;
        work = result->finished ? left : work;
        run->work += work;
    }
    double hours = (double)work / RATE_UNIT / (double)HOUR;
    result->work_hours += hours;
    /* Usage that is not known counts as busy. */
    if (!(run->world->usage[run->index].util < run->world->scenario->settings->idle_below))
        result->useful_work += hours;
    return stalled;
}

static void bill(struct replay_run *run)
{
    struct replay_result *result = &run->result;
    msec tick = run->world->scenario->settings->tick;
    msec stopping = time_latest(run->stall - run->scenario_job->job->restart_cost, 0);
    msec stalled = replay_train(run, tick);
    double hourly = run->world->offers[run->held.pool].price * run->held.size;
    result->restart_cost += hourly * plan_hours(time_latest(stalled - stopping, 0));
    *(replay_is_spot(run->held.pool) ? &result->spot_cost : &result->on_demand_cost) +=
        hourly * plan_hours(tick - stalled);
    result->gpu_hours += plan_hours(tick) * run->held.size * replay_gpus(run, run->held.pool);
}

bool replay_lacks_prices(const struct replay_run *run, const struct replay_driver *driver)
{
    return (driver->avoids_spot || replay_cheapest(run, true, 0) < 0) &&
           (driver->avoids_on_demand || replay_cheapest(run, false, 0) < 0);
}

static void tell(const struct replay_watcher *watcher, const struct replay_run *run,
                 const struct replay_result *before)
{
    const struct replay_world *world = run->world;
    int pool = run->held.size ? run->held.pool : replay_cheapest(run, true, 0);
    watcher->tick(watcher->context,
                  &(struct replay_tick){
                      .run = run,
                      .time = world->now,
                      .span = run->span,
                      .price = pool < 0 ? 0 : world->offers[pool].price,
                      .util = run->held.size ? world->usage[run->index].util : NAN,
                      .cost = replay_cost(&run->result) - replay_cost(before),
                      .work_hours = run->result.work_hours - before->work_hours,
                      .useful_work = run->result.useful_work - before->useful_work,
                  });
}

static const char *type_held(const struct replay_run *run)
{
    const struct scenario *scenario = run->world->scenario;
    const char *type = replay_site_of(scenario, run->held.pool)->instance_type;
    if (run->world->cluster && scenario->sites.count > 1)
        VEC_FOREACH (pool, &run->scenario_job->pools)
            if (!text_equal(replay_site_of(scenario, *pool)->instance_type, type) &&
                replay_workers_in(run, *pool))
                return "mixed";
    return type;
}

void replay_end_step(struct replay_run *run, const struct replay_watcher *watcher,
                     const struct replay_result *before, msec span)
{
    run->span = span;
    run->trained = run->held.size;
    if (run->held.size)
        run->trained_on = type_held(run);
    if (run->is_watched)
        tell(watcher, run, before);
    free(run->message);
    run->message = NULL;
}

void replay_show_progress(const struct replay_world *world, const struct replay_watcher *watcher)
{
    const struct scenario *scenario = world->scenario;
    if (watcher && watcher->progress)
        watcher->progress(watcher->context, (double)(world->now - scenario->start) /
                                                (double)(scenario->end - scenario->start));
}

static void take_turn(struct replay_world *world, struct replay_run *run,
                      const struct replay_driver *driver, const struct replay_watcher *watcher)
{
    const struct scenario *scenario = world->scenario;
    struct replay_result before = run->result;
    struct plan_option option = driver->choose(run);
    bool changes = !plan_option_equal(option, run->held);
    msec stop = stop_workers(run);
    hold(world, run, option);
    if (changes && option.size)
        start(run, stop);
    if (option.size)
        bill(run);
    else if (run->size && replay_lacks_prices(run, driver))
        run->result.unpriced += scenario->settings->tick;
    replay_end_step(run, watcher, &before, scenario->settings->tick);

    /* Unless the length is set, work that is under way is seen through, so that it is all billed.
     */
    msec ended = run->result.ended = world->now + scenario->settings->tick;
    bool goes_on = run->scenario_job->job->work && option.size && !scenario->settings->duration &&
                   (ended - scenario->start) / scenario->settings->tick < MOST_REPLAY_TICKS &&
                   ended - scenario->end < LONGEST_DURATION;
    run->over = run->result.finished || (ended >= scenario->end && !goes_on);
}

static void close_run(const struct replay_driver *driver, struct replay_run *run)
{
    struct replay_result *result = &run->result;
    msec deadline = run->scenario_job->deadline;
    result->missed_deadline =
        deadline && (result->finished ? result->ended > deadline : result->ended >= deadline);
    if (driver->stop)
        driver->stop(run);
    free(run->state);
}

static void take_ticks(struct replay_world *world, struct replay_run *runs,
                       const struct replay_driver *driver, const struct replay_watcher *watcher)
{
    const struct scenario *scenario = world->scenario;
    size_t count = scenario->scenario_jobs.count;
    bool busy = true;
    for (msec now = scenario->start; busy; now += scenario->settings->tick) {
        replay_world_advance(world, now);
        /* Where capacity is short, the jobs listed last lose theirs first. */
        for (size_t i = count; i-- > 0;)
            if (runs[i].over)
                hold(world, &runs[i], (struct plan_option){0});
        for (size_t i = count; i-- > 0;)
            evict(world, &runs[i]);
        busy = false;
        for (struct replay_run *run = runs; run < runs + count; run++) {
            if (!run->over && now >= run->scenario_job->arrival)
                take_turn(world, run, driver, watcher);
            busy |= !run->over;
        }
        replay_show_progress(world, watcher);
    }
}

void replay_simulate(const struct scenario *scenario, const struct replay_driver *driver,
                     const int *sizes, const struct replay_watcher *watcher,
                     struct replay_result *results)
{
    struct replay_world world;
    replay_world_open(&world, scenario);
    size_t count = scenario->scenario_jobs.count;
    AUTO_FREE struct replay_run *runs = xcalloc(count, sizeof *runs);
    for (size_t i = 0; i < count; i++)
        runs[i] = (struct replay_run){
            .world = &world,
            .scenario_job = &scenario->scenario_jobs.items[i],
            .index = (int)i,
            .region = -1,
            .over = scenario->scenario_jobs.items[i].arrival >= scenario->end,
            .size = sizes ? sizes[i] : scenario->scenario_jobs.items[i].job->size,
            .state = xcalloc(1, driver->size + 1),
            .is_watched = watcher && watcher->tick,
        };

    if (scenario->settings->cluster)
        replay_cluster_simulate(&world, runs, driver, watcher);
    else
        take_ticks(&world, runs, driver, watcher);
    for (size_t i = 0; i < count; i++) {
        if (watcher && watcher->ended)
            watcher->ended(watcher->context, &runs[i]);
        close_run(driver, &runs[i]);
        results[i] = runs[i].result;
    }
    replay_world_close(&world);
}
