/*
 * Greedy and Uniform Progress are from "Can't Be Late" (Wu et al., NSDI 2024), and the scoring
 * rule from SkyNomad (NSDI 2027).
 */
#include "agent/replay/compare.h"
#include "base/number.h"

#include <math.h>

static struct plan_option on(const struct replay_run *run, int pool)
{
    return pool < 0 ? (struct plan_option){0} : (struct plan_option){pool, run->size};
}

static bool is_on(const struct replay_run *run, bool spot)
{
    return run->held.size && replay_is_spot(run->held.pool) == spot;
}

/* Stays if it is there already. */
static struct plan_option go(const struct replay_run *run, bool spot)
{
    return is_on(run, spot) ? run->held : on(run, replay_cheapest(run, spot, run->size));
}

/* A baseline's resizes are its changes of course after the first start. */
static struct plan_option counted(struct replay_run *run, struct plan_option option)
{
    struct plan_option had = run->lost.size ? run->lost : run->held;
    run->result.resizes += run->region >= 0 && !plan_option_equal(option, had);
    return option;
}

static struct plan_option choose_fixed(struct replay_run *run)
{
    return replay_place(run, run->size, false);
}

static struct plan_option choose_spot(struct replay_run *run)
{
    return go(run, true);
}

static struct plan_option choose_on_demand(struct replay_run *run)
{
    return go(run, false);
}

/* A job's standing at its fixed size, in milliseconds. */
struct standing {
    double elapsed, left, done, remaining, restart;
    double pace; /* the share of the time that it must work */
};

static struct standing standing_of(const struct replay_run *run)
{
    const struct scenario_job *scenario_job = run->scenario_job;
    /* It counts on the slowest type that it may get. */
    double rate = INFINITY;
    VEC_FOREACH (pool, &scenario_job->pools)
        rate = fmin(rate,
                    (double)replay_rate_in(run->world->scenario, scenario_job, *pool, run->size));
    double work = (double)(scenario_job->job->work * RATE_UNIT) / rate;
    return (struct standing){
        .elapsed = (double)(run->world->now - scenario_job->arrival),
        .left = (double)(scenario_job->deadline - run->world->now),
        .done = (double)run->work / rate,
        .remaining = work - (double)run->work / rate,
        .restart = (double)scenario_job->job->restart_cost,
        .pace = work / (double)time_latest(scenario_job->deadline - scenario_job->arrival, 1),
    };
}

/* Two restarts from the deadline, looking one tick ahead. */
static bool needs_net(const struct replay_run *run, const struct standing *standing)
{
    double tick = (double)run->world->scenario->settings->tick;
    return standing->left - tick < standing->remaining + 2 * standing->restart &&
           go(run, false).size;
}

static struct plan_option choose_greedy(struct replay_run *run)
{
    struct standing standing = standing_of(run);
    bool netted = is_on(run, false) || (!is_on(run, true) && needs_net(run, &standing));
    return counted(run, go(run, !netted));
}

static struct plan_option keep_pace(const struct replay_run *run, bool may_go_idle)
{
    struct standing standing = standing_of(run);
    if (is_on(run, true))
        return run->held;
    if (needs_net(run, &standing))
        return go(run, false);
    if (is_on(run, false) &&
        standing.done < (standing.elapsed + 2 * standing.restart) * standing.pace - 1e-3)
        return run->held;
    struct plan_option spot = go(run, true);
    bool behind = standing.done < standing.elapsed * standing.pace - 1e-3;
    if (!spot.size && (behind || (is_on(run, false) && !may_go_idle)))
        return go(run, false);
    return spot;
}

static struct plan_option choose_uniform(struct replay_run *run)
{
    return counted(run, keep_pace(run, false));
}

static struct plan_option choose_uniform_idling(struct replay_run *run)
{
    return counted(run, keep_pace(run, true));
}

enum {
    SPELLS_KEPT = 64
};

/* The spells for which a pool has been offered, in hours. */
struct spells {
    double age, past[SPELLS_KEPT];
    int count;
};

/* The mean remainder of the past spells that lasted this long; with none, its age and an hour. */
static double lifetime(const struct spells *spells)
{
    double sum = 0;
    int count = 0;
    for (int i = 0; i < int_min(spells->count, SPELLS_KEPT); i++) {
        if (spells->past[i] > spells->age) {
            sum += spells->past[i] - spells->age;
            count++;
        }
    }
    return count ? sum / count : spells->age + 1;
}

static void follow_spell(struct spells *spells, bool offered, double hours)
{
    if (!offered && spells->age > 0)
        spells->past[spells->count++ % SPELLS_KEPT] = spells->age;
    spells->age = offered ? spells->age + hours : 0;
}

static double score_of(const struct replay_run *run, int pool, double value, double life)
{
    const struct replay_job *job = run->scenario_job->job;
    double price = run->world->offers[pool].price * run->size;
    if (plan_option_equal(on(run, pool), run->held))
        return value - price;
    bool moves =
        run->region >= 0 && replay_site_of(run->world->scenario, pool)->region != run->region;
    return value * fmax(life - plan_hours(job->restart_cost), 0) / life - price -
           (moves ? money_to_real(job->move_cost) / life : 0);
}

static struct plan_option choose_by_score(struct replay_run *run)
{
    struct spells **spells = run->state;
    const struct scenario_job *scenario_job = run->scenario_job;
    if (!*spells)
        *spells = xcalloc(scenario_job->pools.count, sizeof **spells);
    struct standing standing = standing_of(run);
    int reference = replay_cheapest(run, false, 0);
    double achieved = standing.done > 0 ? standing.done / standing.elapsed : standing.pace;
    double value = reference < 0 ? 1e9
                                 : run->world->offers[reference].price * run->size *
                                       standing.remaining / fmax(standing.left, 1) / achieved;

    double best_score = 0, hours_left = fmax(standing.left / (double)HOUR, 0.01);
    int best = -1;
    for (size_t i = 0; i < scenario_job->pools.count; i++) {
        int pool = scenario_job->pools.items[i];
        bool offered = replay_room(run, pool) >= run->size;
        follow_spell(&(*spells)[i], offered, plan_hours(run->world->scenario->settings->tick));
        double life = replay_is_spot(pool) ? fmin(lifetime(&(*spells)[i]), hours_left) : hours_left;
        double score = offered ? score_of(run, pool, value, life) : 0;
        if (score > best_score) {
            best_score = score;
            best = pool;
        }
    }
    if (needs_net(run, &standing))
        return counted(run, is_on(run, true) ? run->held : go(run, false));
    /* As in its authors' code, a spot instance is given up only for a better one. */
    return counted(run, best < 0 && is_on(run, true) ? run->held : on(run, best));
}

static void forget_spells(struct replay_run *run)
{
    free(*(struct spells **)run->state);
}

static const struct replay_driver fixed = {.choose = choose_fixed, .runs_in_cluster = true};
static const struct replay_driver spot_only = {
    .choose = choose_spot, .avoids_on_demand = true, .runs_in_cluster = true};
static const struct replay_driver on_demand_only = {
    .choose = choose_on_demand, .avoids_spot = true, .runs_in_cluster = true};
static const struct replay_driver greedy = {.choose = choose_greedy};
static const struct replay_driver uniform = {.choose = choose_uniform};
static const struct replay_driver uniform_idling = {.choose = choose_uniform_idling};
static const struct replay_driver scoring = {
    .size = sizeof(struct spells *), .choose = choose_by_score, .stop = forget_spells};

const struct replay_baseline replay_baselines[] = {
    {FIXED_WITH_FALLBACK, &fixed, AT_OWN_SIZE, false},
    {"always-maximum", &fixed, AT_MOST, false},
    {FIXED_ON_SPOT, &spot_only, AT_OWN_SIZE, false},
    {FIXED_ON_DEMAND, &on_demand_only, AT_OWN_SIZE, false},
    {"greedy", &greedy, AT_OWN_SIZE, true},
    {"uniform-progress", &uniform, AT_OWN_SIZE, true},
    {"uniform-progress-idling", &uniform_idling, AT_OWN_SIZE, true},
    {"best-fixed-size", &uniform, AT_BEST_SIZE, true},
    {"skynomad-rule", &scoring, AT_OWN_SIZE, true},
    {0},
};

const struct replay_baseline *replay_baseline_named(const char *name)
{
    const struct replay_baseline *baseline = replay_baselines;
    while (baseline->name && !text_equal(baseline->name, name))
        baseline++;
    return baseline->name ? baseline : NULL;
}

static int own_size(const struct scenario_job *scenario_job)
{
    int size = bounds_at_most(&scenario_job->bounds, scenario_job->job->size);
    return size > 0 ? size : int_max(bounds_at_least(&scenario_job->bounds, 1), 1);
}

/* Tries the jobs' first sizes together, then their second, and leaves the best of each. */
static void find_best_sizes(const struct scenario *scenario, const struct replay_driver *driver,
                            const struct replay_watcher *watcher, int *best)
{
    size_t count = scenario->scenario_jobs.count;
    AUTO_FREE int *sizes = xcalloc(count, sizeof *sizes);
    AUTO_FREE struct replay_result *results = xcalloc(2 * count, sizeof *results);
    AUTO_FREE struct plan_problem *problem = NEW(struct plan_problem);
    for (int rank = 0; rank < MOST_PLAN_SIZES; rank++) {
        bool untried = false;
        for (size_t i = 0; i < count; i++) {
            const struct scenario_job *scenario_job = &scenario->scenario_jobs.items[i];
            plan_take_bounds(problem, &scenario_job->bounds, scenario_job->job->size);
            untried |= rank < problem->size_count;
            sizes[i] = rank < problem->size_count ? problem->sizes[rank] : best[i];
        }
        if (!untried)
            break;
        replay_simulate(scenario, driver, sizes, watcher, results);
        for (size_t i = 0; i < count; i++) {
            struct replay_result *tried = &results[i], *kept = &results[count + i];
            if (!rank || (tried->missed_deadline != kept->missed_deadline
                              ? kept->missed_deadline
                              : replay_cost(tried) < replay_cost(kept))) {
                *kept = *tried;
                best[i] = sizes[i];
            }
        }
    }
}

static bool has_on_demand(const struct scenario *scenario)
{
    VEC_FOREACH (event, &scenario->events)
        if (event->what == CHANGE_PRICE && !replay_is_spot(event->subject))
            return true;
    return false;
}

const char *replay_run_baseline(const struct scenario *scenario,
                                const struct replay_baseline *baseline,
                                const struct replay_watcher *watcher, struct replay_result *results)
{
    AUTO_FREE int *sizes = xcalloc(scenario->scenario_jobs.count, sizeof *sizes);
    for (size_t i = 0; i < scenario->scenario_jobs.count; i++) {
        const struct scenario_job *scenario_job = &scenario->scenario_jobs.items[i];
        if (scenario->settings->cluster && !baseline->driver->runs_in_cluster)
            return NOT_IN_CLUSTER;
        if (baseline->needs_deadline && !scenario_job->deadline)
            return "needs work and a deadline for every job";
        if (baseline->sizing == AT_MOST && scenario_job->bounds.cap == MOST_WORKERS)
            return "needs a max in every policy";
        if (baseline->driver == &on_demand_only &&
            (!scenario_job->job->on_demand || !has_on_demand(scenario)))
            return "needs on-demand prices that every job may use";
        sizes[i] = baseline->sizing == AT_MOST ? scenario_job->bounds.cap : own_size(scenario_job);
    }
    if (baseline->sizing == AT_BEST_SIZE)
        find_best_sizes(scenario, baseline->driver, watcher, sizes);
    replay_simulate(scenario, baseline->driver, sizes, watcher, results);
    return NULL;
}
