#include "policy/plan/table.h"

#include "base/number.h"

#include <math.h>
#include <string.h>

static const double age_edges[AGES + 1] = {0, 1 / 6.0, 0.5, 1.25, 3, 8, 24}; /* hours */
static const double least_share = 0.1, share_spacing = 0.8 / (SHARES - 1);
static const double finest_step = 1 / 6.0, shortest_use = 2, longest_use = 6; /* hours */
/* Worked in one solution: at the finest step, or else at a coarser one. */
static const double most_fine_cells = 4.5e6, most_cells = 2e6;
static const double fewest_cells = 32;
static const double most_waste = 1.25;
static const double tolerance = 0.03; /* of prices and rates, before a table is out of date */
/* Each pool's own rows cover its flips; only its worth as a place to move to goes stale. */
static const msec flip_patience = HOUR;

static const double unsafe_markup = 4; /* stands in for the on-demand price where there is none */

/* --- The market as a Markov chain --- */

int plan_age_bucket(double age)
{
    int bucket = 0;
    while (bucket < AGES - 1 && age >= age_edges[bucket + 1] - 1e-9)
        bucket++;
    return bucket;
}

int plan_age_after_flip(double step)
{
    return plan_age_bucket((step - finest_step) / 2);
}

double plan_share_place(double share)
{
    return fmin(fmax((share - least_share) / share_spacing, 0), SHARES - 1);
}

static void add_edges(struct plan_edges *edges, int state, int drifted, double drift, double chance)
{
    for (int moved = 0; moved < 2; moved++) {
        edges->to[edges->count] = state + moved * drifted;
        edges->chance[edges->count] = (float)(chance * (moved ? drift : 1 - drift));
        edges->count += edges->chance[edges->count] > 0;
    }
}

static void chain_home(struct plan_home *home, const struct plan_market *market, double step)
{
    for (int state = 0; state < STATES; state++) {
        bool offered = is_offered(state);
        int age = state / SHARES % AGES, place = state % SHARES, side = offered ? 1 : -1;
        double share = least_share + place * share_spacing;
        double width = age_edges[age + 1] - age_edges[age];
        double typical = age_edges[age] + fmax(width - step, 0) / 2;
        double flip = fmin(plan_market_flip(market, offered, typical, share, step), 0.95);
        double drift = fmin(fabs(offered - share) * plan_market_drift(step) / share_spacing, 1);
        if (place + side < 0 || place + side >= SHARES)
            drift = 0;
        double ageing = age == AGES - 1 ? 0 : fmin(step / width, 1);
        int older = int_min(int_max(age + 1, plan_age_bucket(typical + step)), AGES - 1);

        struct plan_edges *edges = &home->edges[state];
        add_edges(edges, state_of(!offered, plan_age_after_flip(step), place), side, drift, flip);
        add_edges(edges, state, side, drift, (1 - flip) * (1 - ageing));
        add_edges(edges, state_of(offered, older, place), side, drift, (1 - flip) * ageing);
    }
}

/* --- Setting the table up --- */

static int largest_within(const struct plan_problem *problem, double room)
{
    int size = problem->sizes[0];
    for (int i = 1; i < problem->size_count && problem->sizes[i] <= room; i++)
        size = problem->sizes[i];
    return size;
}

/* A pool whose mean room is a little short of a size has room for it most of the time. */
int plan_usual_room(const struct plan_problem *problem, const struct plan_pool *pool)
{
    return largest_within(problem,
                          pool->market.capacity > 0 ? 1.25 * pool->market.capacity : INFINITY);
}

int plan_present_room(const struct plan_problem *problem, const struct plan_pool *pool)
{
    return pool->market.offered ? largest_within(problem, pool->capacity)
                                : plan_usual_room(problem, pool);
}

static double least_work_price(const struct plan_problem *problem, int pool)
{
    return plan_work_price(problem, (struct plan_option){pool, problem->sizes[0]});
}

static double merit(const struct plan_problem *problem, int index)
{
    const struct plan_pool *pool = &problem->pools[index];
    return least_work_price(problem, index) * (1.5 - 0.5 * pool->market.share) *
           (pool->market.offered ? 1 : 1.15);
}

/* The spot pools worth weighing, best first. The job's own is always among them. */
static void choose_homes(struct plan_table *table)
{
    const struct plan_problem *problem = &table->problem;
    int own = problem->current.size && problem->pools[problem->current.pool].spot
                  ? problem->current.pool
                  : -1;
    bool taken[MOST_PLAN_POOLS] = {0};
    while (table->home_count < MOST_HOMES) {
        int best = -1;
        for (int i = 0; i < problem->pool_count; i++)
            if (problem->pools[i].spot && !taken[i] &&
                (best < 0 || merit(problem, i) < merit(problem, best)))
                best = i;
        if (best < 0)
            break;
        if (table->home_count == MOST_HOMES - 1 && own >= 0 && !taken[own])
            best = own;
        taken[best] = true;
        table->homes[table->home_count++] =
            (struct plan_home){.pool = best, .work_price = least_work_price(problem, best)};
    }
}

int plan_largest_on_demand(const struct plan_problem *problem, int pool)
{
    double left = plan_hours(problem->deadline - problem->now), best = 0;
    int largest = 0;
    for (int i = 0; i < problem->size_count; i++) {
        double rate = plan_rate(problem, (struct plan_option){pool, problem->sizes[i]});
        if (rate / problem->sizes[i] * most_waste >= best)
            largest = problem->sizes[i];
        if (rate * left >= problem->work_left * (1 - 1e-9))
            best = fmax(best, rate / problem->sizes[i]);
    }
    return largest;
}

static struct plan_mode mode_of(const struct plan_problem *problem, struct plan_option option,
                                bool spot, double price)
{
    return (struct plan_mode){spot, option, plan_rate(problem, option), price * option.size};
}

static bool is_cheaper(const struct plan_mode *a, const struct plan_mode *b)
{
    return a->price * b->rate < b->price * a->rate;
}

/* Gives the on-demand mode of that size whose work is cheapest, and keeps track of the fastest. */
static struct plan_mode choose_on_demand(struct plan_table *table, int size)
{
    const struct plan_problem *problem = &table->problem;
    double most_expensive = 0;
    for (int i = 0; i < problem->pool_count; i++)
        most_expensive = fmax(most_expensive, problem->pools[i].price);
    struct plan_mode cheapest = {0}, *fastest = &table->fastest;
    for (int i = 0; i < problem->pool_count; i++) {
        const struct plan_pool *pool = &problem->pools[i];
        if ((table->has_net && (pool->spot || pool->capacity < size)) ||
            size > plan_largest_on_demand(problem, i))
            continue;
        double price = table->has_net ? pool->price : most_expensive * unsafe_markup;
        struct plan_mode mode = mode_of(problem, (struct plan_option){i, size}, false, price);
        if (!cheapest.rate || is_cheaper(&mode, &cheapest))
            cheapest = mode;
        if (mode.rate > fastest->rate || (mode.rate == fastest->rate && is_cheaper(&mode, fastest)))
            *fastest = mode;
    }
    return cheapest;
}

static void add_mode(struct plan_table *table, struct plan_mode mode)
{
    for (struct plan_home *home = table->homes; home < table->homes + table->home_count; home++) {
        if (mode.spot)
            mode = mode_of(&table->problem, (struct plan_option){home->pool, mode.option.size},
                           true, table->problem.pools[home->pool].price);
        home->modes[table->mode_count] = mode;
    }
    table->mode_count++;
}

static void choose_modes(struct plan_table *table)
{
    const struct plan_problem *problem = &table->problem;
    table->has_net = plan_has_net(problem);
    table->mode_count = 1;
    for (int i = 0; i < problem->size_count; i++) {
        add_mode(table, (struct plan_mode){.spot = true, .option.size = problem->sizes[i]});
        struct plan_mode on_demand = choose_on_demand(table, problem->sizes[i]);
        if (on_demand.rate)
            add_mode(table, on_demand);
    }
    for (int i = 1; i < table->mode_count; i++)
        if (is_net_mode(table, &table->homes[0].modes[i]))
            return;
    add_mode(table, table->fastest);
}

double plan_top_rate(const struct plan_table *table)
{
    double rate = 0;
    for (int home = 0; home < table->home_count; home++)
        for (int i = 0; i < table->mode_count; i++)
            rate = fmax(rate, table->homes[home].modes[i].rate);
    return rate;
}

/* The work left that can be reached at `step`, and from which the deadline can still be met. */
struct plan_slice plan_band_at(const struct plan_table *table, int step)
{
    double rate = plan_top_rate(table), debt = rate * table->restart;
    double least = table->problem.work_left - rate * step * table->step;
    double most = rate * (table->steps - step) * table->step + debt;
    int low = (int)fmax(floor(least / table->cell) - 1, 0);
    int high = (int)fmin(ceil(most / table->cell) + 2, table->cells);
    return (struct plan_slice){.low = low, .width = (int_max(high - low, 1) / LANES + 1) * LANES};
}

/* One cell is a step's work at the slowest size that is fast enough, which then moves exactly. */
static double lay_grid(struct plan_table *table, double step)
{
    const struct plan_problem *problem = &table->problem;
    double left = plan_hours(problem->deadline - problem->now), rate = table->fastest.rate;
    const struct plan_mode *modes = table->homes[0].modes;
    for (int i = 1; i < table->mode_count; i++)
        if (modes[i].rate * left >= problem->work_left)
            rate = fmin(rate, modes[i].rate);
    table->step = step;
    table->steps = (int)ceil(left / step - 1e-9);
    table->head_start = table->steps * step - left;
    table->cell = fmax(rate, plan_top_rate(table) / 8) * step;
    /* Where sizes differ, short steps matter more than small cells. */
    if (problem->size_count > 1)
        table->cell =
            fmax(table->cell, fmin(plan_top_rate(table) * step, problem->work_left / fewest_cells));
    table->cells = (int)((problem->work_left + plan_top_rate(table) * (2 * table->restart + step)) /
                         table->cell) +
                   3;
    /* A job that is looked at often is a live one, whose table should be small and fresh. */
    double use = fmin(fmax(120 * plan_hours(problem->look), shortest_use), longest_use);
    table->kept = int_min((int)(fmin(use, left / 4) / step) + 2, table->steps);

    double cells = 0;
    for (int i = 0; i < table->steps; i++)
        cells += plan_band_at(table, i).width;
    return cells * table->home_count * table->mode_count * STATES;
}

bool plan_is_worth_solving(const struct plan_problem *problem)
{
    double left = plan_hours(problem->deadline - problem->now), rate = 0;
    bool has_spot = false;
    for (int pool = 0; pool < problem->pool_count; pool++) {
        has_spot |= problem->pools[pool].spot;
        for (int i = 0; i < problem->size_count; i++)
            rate = fmax(rate, plan_rate(problem, (struct plan_option){pool, problem->sizes[i]}));
    }
    return has_spot && problem->work_left > 0 && rate * left >= problem->work_left &&
           left > plan_hours(plan_pace_restart(&problem->pace));
}

struct plan_table *plan_solve(const struct plan_problem *problem)
{
    if (!plan_is_worth_solving(problem))
        return NULL;
    struct plan_table *table = NEW(struct plan_table);
    table->problem = *problem;
    table->restart = plan_hours(plan_pace_restart(&problem->pace));
    choose_homes(table);
    choose_modes(table);
    double left = plan_hours(problem->deadline - problem->now);
    double step = fmax(fmin(finest_step, left / FEWEST_STEPS), left / 2000);
    if (lay_grid(table, step) > most_fine_cells)
        while (lay_grid(table, step) > most_cells && table->steps > FEWEST_STEPS)
            step *= 1.2;
    AUTO_FREE struct plan_edges *edges = xcalloc(MOST_HOMES * STATES, sizeof *edges);
    for (int i = 0; i < table->home_count; i++) {
        table->homes[i].edges = edges + (ptrdiff_t)i * STATES;
        chain_home(&table->homes[i], &problem->pools[table->homes[i].pool].market, table->step);
    }
    plan_induce(table);
    return table;
}

size_t plan_table_size(const struct plan_table *table)
{
    size_t cells = 0;
    for (int i = 0; table && table->slices && i < table->kept; i++)
        cells += (size_t)table->slices[i].width * row_index(table, table->home_count, 0, 0);
    return cells * sizeof(float);
}

void plan_table_drop_slices(struct plan_table *table)
{
    for (int i = 0; table->slices && i < table->kept; i++)
        free(table->slices[i].costs);
    free(table->slices);
    table->slices = NULL;
}

void plan_table_free(struct plan_table *table)
{
    if (!table)
        return;
    plan_table_drop_slices(table);
    free(table->outlook.costs);
    free(table);
}

/* --- Reading it --- */

static double hours_in(const struct plan_table *table, msec now)
{
    return plan_hours(now - table->problem.now) + table->head_start;
}

double plan_table_hours_left(const struct plan_table *table, msec now)
{
    return table->kept * table->step - hours_in(table, now);
}

static bool is_near(double a, double b)
{
    return fabs(a - b) <= tolerance * fmax(a, b);
}

static int on_demand_room(const struct plan_problem *problem, const struct plan_pool *pool)
{
    return pool->capacity < problem->sizes[0] ? 0 : largest_within(problem, pool->capacity);
}

static bool has_same_rates(const struct plan_problem *problem, const struct plan_problem *old,
                           int pool)
{
    if (pool && plan_same_type(&problem->pools[pool], problem->pools) &&
        plan_same_type(&old->pools[pool], old->pools))
        return true; /* as the first pool, which has been compared */
    for (int i = 0; i < problem->size_count; i++) {
        struct plan_option option = {pool, problem->sizes[i]};
        if (!is_near(plan_rate(problem, option), plan_rate(old, option)))
            return false;
    }
    return true;
}

static bool would_serve_whole(const struct plan_table *table, const struct plan_problem *problem)
{
    if (!table)
        return false;
    const struct plan_problem *old = &table->problem;
    if (problem->now < old->now || plan_table_hours_left(table, problem->now) <= 0 ||
        problem->deadline != old->deadline || problem->pool_count != old->pool_count ||
        problem->size_count != old->size_count || problem->may_wait != old->may_wait ||
        problem->work_left > old->work_left + table->cell ||
        !is_near(plan_hours(plan_pace_restart(&problem->pace)), table->restart))
        return false;
    int step = (int)(hours_in(table, problem->now) / table->step);
    if (problem->work_left < work_at(table, plan_band_at(table, step).low - 2))
        return false;
    for (int i = 0; i < problem->size_count; i++)
        if (problem->sizes[i] != old->sizes[i])
            return false;

    /* Which other pools are offered matters only to a job that is looking for one. */
    bool settled = problem->current.size && problem->pools[problem->current.pool].spot;
    bool heeds_flips =
        !settled && table->home_count > 1 && problem->now - old->now >= flip_patience;
    for (int i = 0; i < problem->pool_count; i++) {
        const struct plan_pool *pool = &problem->pools[i], *then = &old->pools[i];
        if (pool->spot != then->spot || !is_near(pool->price, then->price) ||
            !has_same_rates(problem, old, i) ||
            (pool->spot && plan_present_room(problem, pool) < plan_present_room(old, then)) ||
            (!pool->spot && on_demand_room(problem, pool) != on_demand_room(old, then)) ||
            (heeds_flips && pool->market.offered != then->market.offered))
            return false;
    }
    return true;
}

bool plan_table_serves(const struct plan_table *table, const struct plan_problem *problem)
{
    return would_serve_whole(table, problem) &&
           (!table->outlook.costs || plan_outlook_holds(table, problem));
}

void plan_table_basis(const struct plan_table *table, const struct plan_problem *problem,
                      struct plan_problem *basis)
{
    *basis = *problem;
    if (would_serve_whole(table, problem))
        memcpy(basis, &table->problem, sizeof *basis - plan_unused_bytes(problem));
}

static double read_row(const struct plan_table *table, const struct plan_slice *slice, size_t row,
                       double work)
{
    double place = fmax(work / table->cell - slice->low, 0);
    if (place >= slice->width - 1)
        return net_cost(table, work);
    const float *costs = slice->costs + row * (size_t)slice->width + (size_t)place;
    return costs[0] + (costs[1] - costs[0]) * (place - floor(place));
}

static double read_home(const struct plan_table *table, const struct plan_problem *problem,
                        int home, int mode, double work)
{
    const struct plan_market *market = &problem->pools[table->homes[home].pool].market;
    double hours = hours_in(table, problem->now);
    int step = int_clamp((int)(hours / table->step + 1e-9), 0, table->kept - 1);
    /* The step began a little earlier: look up the work that leaves the same slack. */
    double extra = fmax(hours / table->step - step, 0) * table->cell;

    double place = plan_share_place(market->share);
    int below = int_min((int)place, SHARES - 2);
    int state =
        state_of(market->offered, plan_age_bucket(plan_hours(problem->now - market->since)), below);
    size_t row = row_index(table, home, mode, state);
    double low = read_row(table, &table->slices[step], row, work + extra);
    double high = read_row(table, &table->slices[step], row + 1, work + extra);
    return (low + (high - low) * (place - below)) * work / (work + extra);
}

/* The mode that stands for the option, or -1. On demand, any pool of the same GPU type does. */
static int find_mode(const struct plan_table *table, const struct plan_problem *problem,
                     struct plan_option option)
{
    const struct plan_pool *pool = &problem->pools[option.pool];
    if (!option.size)
        return 0;
    for (int i = 1; i < table->mode_count; i++) {
        const struct plan_mode *mode = &table->homes[0].modes[i];
        if (mode->option.size == option.size && mode->spot == pool->spot &&
            (pool->spot || plan_same_type(pool, &problem->pools[mode->option.pool])))
            return i;
    }
    return -1;
}

/* An on-demand type that is neither the cheapest nor the fastest is priced as kept to the end. */
static double cost_without_mode(const struct plan_table *table, const struct plan_problem *problem,
                                struct plan_option option)
{
    const struct plan_pool *pool = &problem->pools[option.pool];
    double hours = stall_before(problem, option, table->restart) +
                   problem->work_left / plan_rate(problem, option);
    if (pool->spot || hours > plan_hours(problem->deadline - problem->now) ||
        option.size > plan_largest_on_demand(problem, option.pool))
        return INFINITY;
    return pool->price * option.size * hours + move_cost(problem, problem->region, option.pool);
}

double plan_table_cost(const struct plan_table *table, const struct plan_problem *problem,
                       struct plan_option option)
{
    if (table->outlook.costs)
        return plan_outlook_cost(table, problem, option);
    const struct plan_pool *pool = &problem->pools[option.pool];
    bool spot = option.size && pool->spot;
    int index = find_mode(table, problem, option);
    if (index < 0)
        return cost_without_mode(table, problem, option);
    if (spot && !pool->market.offered)
        return INFINITY;

    double stall = stall_before(problem, option, table->restart), best = INFINITY;
    int region = option.size ? pool->region : problem->region;
    for (int home = 0; home < table->home_count; home++) {
        const struct plan_mode *mode = &table->homes[home].modes[index];
        if (spot && mode->option.pool != option.pool)
            continue;
        double work = problem->work_left + mode->rate * stall;
        double cost = move_cost(problem, region, table->homes[home].pool) +
                      read_home(table, problem, home, index, work);
        /* A pool that is dearer than the mode's own is charged for about half the work. */
        if (option.size && !spot)
            cost += (pool->price * option.size - mode->price) * work / mode->rate / 2;
        best = fmin(best, cost);
    }
    return best + (option.size ? move_cost(problem, problem->region, option.pool) : 0);
}
