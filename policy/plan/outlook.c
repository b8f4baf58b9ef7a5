/*
 * A table condensed to the one future in which nothing happens: the job goes on as it is, and no
 * pool comes or goes. On any news the table is solved and condensed again.
 */
#include "base/number.h"
#include "policy/plan/table.h"

#include <math.h>

enum {
    MOMENTS = 13
};

static const double longest_span = 2; /* hours */

static size_t option_count(const struct plan_problem *problem)
{
    return 1 + (size_t)problem->pool_count * (size_t)problem->size_count;
}

static struct plan_option option_at(const struct plan_problem *problem, int index)
{
    return index ? (struct plan_option){(index - 1) / problem->size_count,
                                        problem->sizes[(index - 1) % problem->size_count]}
                 : (struct plan_option){0};
}

static uint64_t offered_pools(const struct plan_problem *problem)
{
    uint64_t offered = 0;
    for (int i = 0; i < problem->pool_count; i++)
        offered |= (uint64_t)problem->pools[i].market.offered << i;
    return offered;
}

static double work_left_after(const struct plan_outlook *outlook, msec span)
{
    return outlook->work_left - outlook->rate * plan_hours(time_latest(span - outlook->stall, 0));
}

static void foresee(const struct plan_problem *problem, msec span, struct plan_problem *later)
{
    *later = *problem;
    later->now += span;
    later->stall = time_latest(problem->stall - span, 0);
    for (struct plan_pool *pool = later->pools; pool < later->pools + later->pool_count; pool++)
        if (pool->spot)
            plan_market_observe(&pool->market,
                                pool->market.offered ? int_max(pool->capacity, 1) : 0, later->now);
}

struct plan_table *plan_table_condense(struct plan_table *table, const struct plan_problem *problem)
{
    size_t options = option_count(problem);
    struct plan_outlook outlook = {
        .costs = xcalloc(MOMENTS * options, sizeof(float)),
        .from = problem->now,
        .current = problem->current,
        .work_left = problem->work_left,
        .rate = plan_rate(problem, problem->current),
        .stall = problem->stall,
        .region = problem->region,
        .offered = offered_pools(problem),
    };
    double hours = fmin(plan_table_hours_left(table, problem->now), longest_span);
    if (outlook.rate > 0)
        hours = fmin(hours, problem->work_left / outlook.rate / 2);
    outlook.spacing = time_latest((msec)(hours * (double)HOUR) / (MOMENTS - 1), SECOND);

    for (size_t moment = 0; moment < MOMENTS; moment++) {
        msec span = (msec)moment * outlook.spacing;
        struct plan_problem later;
        foresee(problem, span, &later);
        later.work_left = fmax(work_left_after(&outlook, span), problem->work_left / 2);
        for (size_t i = 0; i < options; i++)
            outlook.costs[moment * options + i] =
                (float)plan_table_cost(table, &later, option_at(problem, (int)i));
    }
    plan_table_drop_slices(table);
    table->outlook = outlook;
    return xrealloc(table, 1, sizeof *table - plan_unused_bytes(&table->problem));
}

bool plan_outlook_holds(const struct plan_table *table, const struct plan_problem *problem)
{
    const struct plan_outlook *outlook = &table->outlook;
    msec span = problem->now - outlook->from, stall = time_latest(outlook->stall - span, 0);
    return span >= 0 && span < (MOMENTS - 1) * outlook->spacing &&
           plan_option_equal(problem->current, outlook->current) &&
           problem->region == outlook->region && offered_pools(problem) == outlook->offered &&
           fabs(plan_hours(problem->stall - stall)) <= table->step / 4 &&
           fabs(problem->work_left - work_left_after(outlook, span)) <= table->cell / 4;
}

double plan_outlook_cost(const struct plan_table *table, const struct plan_problem *problem,
                         struct plan_option option)
{
    size_t options = option_count(problem), index = 0;
    while (index < options && !plan_option_equal(option_at(problem, (int)index), option))
        index++;
    if (index == options)
        return INFINITY;
    double place = (double)(problem->now - table->outlook.from) / (double)table->outlook.spacing;
    const float *costs = table->outlook.costs + (size_t)place * options + index;
    return isfinite(costs[0]) ? costs[0] + (costs[options] - costs[0]) * (place - floor(place))
                              : INFINITY;
}
