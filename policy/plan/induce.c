/* Fills a table, from the deadline backwards. */
#include "base/number.h"
#include "policy/plan/table.h"

#include <math.h>
#include <string.h>

static const double present_span = 8; /* hours for which a pool is taken to keep its room */
static const double all_out = 0.05;   /* the chance that an outage takes another pool with it */
/* Hours: for how long another pool's present state matters, and its age when nothing is known. */
static const double spell_memory = 4, usual_age = 2;
static const double second_look = 1; /* hours between chances to take a pool that was passed over */
static const double clearly_better = 0.9;

/* The loops below are where the time goes. Each makes one pass over whole blocks of cells. */
#define FOR_CELLS(i, width)                                                                        \
    for (int block_ = 0; block_ < (width); block_ += LANES)                                        \
        for (int lane_ = 0, i = block_; lane_ < LANES; lane_++, i++)

/* A number of cells by which a row is read further on, between cells if need be. */
struct offset {
    int whole;
    float part;
};

static struct offset offset_of(double cells)
{
    int whole = (int)floor(cells + 1e-6);
    return (struct offset){whole, (float)fmax(cells - whole, 0)};
}

static float least(float a, float b)
{
    return a < b ? a : b;
}

static void shift(float *restrict out, const float *restrict row, struct offset by, float plus,
                  int width)
{
    row += by.whole;
    FOR_CELLS (i, width)
        out[i] = row[i] * (1 - by.part) + row[i + 1] * by.part + plus;
}

static void lower_to_shifted(float *restrict out, const float *restrict row, struct offset by,
                             int width)
{
    row += by.whole;
    FOR_CELLS (i, width)
        out[i] = least(row[i] * (1 - by.part) + row[i + 1] * by.part, out[i]);
}

static void take_least(float *restrict out, const float *restrict a, const float *restrict b,
                       int width)
{
    FOR_CELLS (i, width)
        out[i] = least(a[i], b[i]);
}

static void add_least(float *restrict out, const float *restrict a, float plus,
                      const float *restrict b, float share, int width)
{
    FOR_CELLS (i, width)
        out[i] += least(a[i] + plus, b[i]) * share;
}

static void scale_and_add(float *restrict out, float share, const float *restrict row, int width)
{
    FOR_CELLS (i, width)
        out[i] = out[i] * share + row[i];
}

static void expect(float *restrict out, const float *const *rows, const float *chances, int width)
{
    _Static_assert(MOST_EDGES == 6, "one term for each edge");
    const float *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3], *e = rows[4], *f = rows[5];
    FOR_CELLS (i, width)
        out[i] = a[i] * chances[0] + b[i] * chances[1] + c[i] * chances[2] + d[i] * chances[3] +
                 e[i] * chances[4] + f[i] * chances[5];
}

enum {
    OPENING_LASTING, /* the spell that is on now outlasts the home pool's */
    OPENING_AT_LOSS, /* it happens to be offered when the home pool goes */
    OPENING_RETURNING,
    OPENING_STILL, /* it is there after the job has waited a while for its own pool */
    OPENINGS,
};

/* Rows span all cells, with a border on each side so that a shifted read needs no check. */
struct solver {
    struct plan_table *table;
    int border, stride;
    float *keep;         /* the cost of keeping a mode through this step */
    float *value;        /* the cost with the best choice, at the step after */
    float *net, *in_net; /* the cost of going on demand for good, and of staying there */
    float *sum, *best;
    struct offset restarts[MOST_HOMES][MOST_MODES]; /* the work that a start costs */
    struct {
        int present, usual;
    } rooms[MOST_HOMES];
    struct opening {
        double chance;
        float *costs;
    } openings[MOST_HOMES][OPENINGS];
    struct plan_slice band;
    int first_age; /* the bucket in which a spell is first seen */
    double ahead;  /* hours from now to this step */
};

static float *row_of(const struct solver *solver, float *rows, int home, int mode, int state)
{
    return rows + row_index(solver->table, home, mode, state) * (size_t)solver->stride +
           solver->border;
}

static void copy_cells(float *row, const float *source, int from, int to)
{
    if (to > from)
        memcpy(row + from, source + from, (size_t)(to - from) * sizeof *row);
}

static void keep_mode(struct solver *solver, int step, int home, int mode_index)
{
    const struct plan_table *table = solver->table;
    const struct plan_mode *mode = &table->homes[home].modes[mode_index];
    double price = mode->price;
    double gain = mode->rate * table->step / table->cell;
    int low = solver->band.low, width = solver->band.width;
    struct offset worked = offset_of(-gain);

    /* Beyond this much work, the safety net would not let the mode go on. */
    double after = (table->steps - step - 1) * table->step;
    bool is_net = is_net_mode(table, mode);
    double safe = table->fastest.rate * fmax(after - (is_net ? 0 : table->restart), 0) +
                  mode->rate * table->step;
    int unsafe = (int)fmin(safe / table->cell + 1 + 1e-6, low + width);

    for (int state = mode->spot ? STATES / 2 : 0; state < STATES; state++) {
        const struct plan_edges *edges = &table->homes[home].edges[state];
        const float *next[MOST_EDGES];
        for (int i = 0; i < MOST_EDGES; i++) {
            int to = edges->to[i < edges->count ? i : 0];
            int next_mode = mode->spot && !is_offered(to) ? 0 : mode_index;
            next[i] = row_of(solver, solver->value, home, next_mode, to) + low + worked.whole;
        }
        expect(solver->sum, next, edges->chance, width + LANES);
        float *keep = row_of(solver, solver->keep, home, mode_index, state);
        shift(keep + low, solver->sum, (struct offset){0, worked.part},
              (float)(price * table->step), width);
        for (int cell = low; cell < gain; cell++)
            keep[cell] = (float)(price * work_at(table, cell) / mode->rate);
        /* With nowhere else to go, even a job that may not wait sits an outage out. */
        bool barred =
            !mode_index && !table->problem.may_wait && (table->has_net || is_offered(state));
        copy_cells(keep, is_net ? solver->in_net : solver->net, barred ? low : int_max(unsafe, low),
                   low + width + solver->border / 2);
    }
}

/* Lowers `best` to the cost of starting any mode that the home's state allows. */
static void try_starts(struct solver *solver, float *best, int home, int state, bool spot_only)
{
    const struct plan_table *table = solver->table;
    /* A job must not put off a start for room that the present spell does not have. */
    bool is_present = solver->ahead < present_span && state / SHARES % AGES > solver->first_age;
    int room = is_present ? solver->rooms[home].present : solver->rooms[home].usual;
    for (int i = 0; i < table->mode_count; i++) {
        const struct plan_mode *mode = &table->homes[home].modes[i];
        if (mode->spot ? !is_offered(state) || mode->option.size > room : spot_only)
            continue;
        lower_to_shifted(best, row_of(solver, solver->keep, home, i, state) + solver->band.low,
                         solver->restarts[home][i], solver->band.width);
    }
}

/*
 * The ways in which a pool may be there to move to. None is drawn afresh at every step with the
 * pool's whole share, which would make an outage of all pools seem short.
 */
static void find_openings(struct solver *solver, int home)
{
    const struct plan_table *table = solver->table;
    const struct plan_market *market = &table->problem.pools[table->homes[home].pool].market;
    double ahead = solver->ahead, age = plan_hours(table->problem.now - market->since);
    double lasts =
        market->offered * (1 - plan_market_flip(market, true, age, market->share, ahead));
    double known = exp(-ahead / spell_memory), usually = (1 - known) * market->share;
    double out_for = usual_age + (market->offered ? 0 : known * (age + ahead - usual_age));
    const struct {
        double chance, age;
    } ways[OPENINGS] = {
        [OPENING_LASTING] = {lasts, age + ahead},
        [OPENING_AT_LOSS] = {usually * (1 - all_out), usual_age},
        [OPENING_RETURNING] = {plan_market_flip(market, false, out_for, market->share,
                                                table->step)},
        [OPENING_STILL] = {(lasts + (1 - lasts) * usually) * -expm1(-table->step / second_look),
                           usual_age},
    };
    for (int way = 0; way < OPENINGS; way++) {
        struct opening *opening = &solver->openings[home][way];
        opening->chance = ways[way].chance;
        memcpy(opening->costs, solver->net + solver->band.low,
               (size_t)solver->band.width * sizeof(float));
        try_starts(solver, opening->costs, home,
                   state_of(true, plan_age_bucket(ways[way].age),
                            (int)lround(plan_share_place(market->share))),
                   true);
    }
}

/* Whether a job might leave a pool that is on offer for this one: for its price, or its speed. */
static bool is_clearly_better(const struct plan_home *home, const struct plan_home *than)
{
    return home->work_price <= clearly_better * than->work_price ||
           clearly_better * home->modes[1].rate >= than->modes[1].rate;
}

/* The first opening elsewhere is taken, if that is cheaper. */
static void try_moves(struct solver *solver, int home, int state, float *value)
{
    const struct plan_table *table = solver->table;
    const struct plan_problem *problem = &table->problem;
    int width = solver->band.width, region = problem->pools[table->homes[home].pool].region;

    bool just_lost = state / SHARES == solver->first_age;
    double none = 1;
    for (int i = 0; i < table->home_count * OPENINGS; i++) {
        int other = i / OPENINGS, way = i % OPENINGS;
        const struct opening *opening = &solver->openings[other][way];
        if (other == home || (way >= OPENING_RETURNING) == just_lost || opening->chance < 0.01 ||
            (is_offered(state) && !is_clearly_better(&table->homes[other], &table->homes[home])))
            continue;
        if (none == 1)
            memset(solver->sum, 0, (size_t)width * sizeof(float));
        add_least(solver->sum, opening->costs,
                  (float)move_cost(problem, region, table->homes[other].pool), value,
                  (float)(none * opening->chance), width);
        none *= 1 - opening->chance;
    }
    if (none < 1)
        scale_and_add(value, (float)none, solver->sum, width);
}

static void choose_best(struct solver *solver)
{
    const struct plan_table *table = solver->table;
    int low = solver->band.low, width = solver->band.width;
    size_t bytes = (size_t)width * sizeof(float);
    for (int home = 0; table->home_count > 1 && home < table->home_count; home++)
        find_openings(solver, home);
    for (int home = 0; home < table->home_count; home++) {
        for (int state = 0; state < STATES; state++) {
            memcpy(solver->best, solver->net + low, bytes);
            try_starts(solver, solver->best, home, state, false);
            for (int mode = 0; mode < table->mode_count; mode++) {
                if (table->homes[home].modes[mode].spot && !is_offered(state))
                    continue;
                float *value = row_of(solver, solver->value, home, mode, state);
                take_least(value + low, solver->best,
                           row_of(solver, solver->keep, home, mode, state) + low, width);
                if (table->home_count > 1)
                    try_moves(solver, home, state, value + low);
                copy_cells(value, solver->net, low + width, low + width + solver->border / 2);
                value[0] = 0;
            }
        }
    }
}

static void keep_slice(struct solver *solver, int step)
{
    struct plan_table *table = solver->table;
    struct plan_slice *slice = &table->slices[step];
    size_t rows = row_index(table, table->home_count, 0, 0), width = (size_t)solver->band.width;
    *slice = solver->band;
    slice->costs = xrealloc(NULL, rows * width, sizeof(float));
    for (size_t row = 0; row < rows; row++)
        memcpy(slice->costs + row * width,
               solver->keep + row * (size_t)solver->stride + solver->border + slice->low,
               width * sizeof(float));
}

void plan_induce(struct plan_table *table)
{
    struct solver solver = {.table = table, .first_age = plan_age_after_flip(table->step)};
    double most_shift = plan_top_rate(table) * (table->step + table->restart) / table->cell;
    solver.border = 2 * ((int)most_shift + 3 * LANES);
    solver.stride = table->cells + 2 * solver.border + 2 * LANES;
    size_t rows = row_index(table, table->home_count, 0, 0), stride = (size_t)solver.stride;
    AUTO_FREE float *memory =
        xcalloc((2 * rows + 4 + MOST_HOMES * OPENINGS) * stride, sizeof(float));
    solver.keep = memory;
    solver.value = solver.keep + rows * stride;
    solver.net = solver.value + rows * stride;
    solver.in_net = solver.net + stride;
    solver.sum = solver.in_net + stride;
    solver.best = solver.sum + stride;
    for (size_t i = 0; i < MOST_HOMES * OPENINGS; i++)
        solver.openings[i / OPENINGS][i % OPENINGS].costs = solver.best + (i + 1) * stride;

    for (int cell = 1; cell < solver.stride; cell++)
        solver.net[cell] = (float)net_cost(table, work_at(table, cell));
    for (int cell = 0; cell < solver.stride; cell++)
        solver.in_net[cell] = solver.net[cell] - (float)(table->fastest.price * table->restart);
    for (int i = 0; i < table->home_count; i++) {
        for (int mode = 0; mode < table->mode_count; mode++)
            solver.restarts[i][mode] =
                offset_of(table->homes[i].modes[mode].rate * table->restart / table->cell);
        const struct plan_pool *pool = &table->problem.pools[table->homes[i].pool];
        solver.rooms[i].present = plan_present_room(&table->problem, pool);
        solver.rooms[i].usual = plan_usual_room(&table->problem, pool);
    }
    for (size_t row = 0; row < rows; row++)
        copy_cells(solver.value + row * stride + solver.border, solver.net, 0,
                   solver.stride - solver.border);

    table->slices = xcalloc((size_t)table->kept, sizeof *table->slices);
    for (int step = table->steps - 1; step >= 0; step--) {
        solver.band = plan_band_at(table, step);
        solver.ahead = step * table->step;
        for (int home = 0; home < table->home_count; home++)
            for (int mode = 0; mode < table->mode_count; mode++)
                keep_mode(&solver, step, home, mode);
        if (step < table->kept)
            keep_slice(&solver, step);
        choose_best(&solver);
    }
}
