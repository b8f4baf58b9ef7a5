#include "policy/plan/finish.h"

#include <math.h>

/* Work that is not done this long after the deadline counts as never done. */
static const msec horizon = 62 * DAY;

/* A job on its way to the end, in one pool. */
struct course {
    const struct plan_problem *problem;
    double price, work_left;
    int pool, size;
    struct plan_finish so_far;
};

/* Fills `course` unless another pool of the same GPU type is cheaper. */
static bool begin_course(const struct plan_problem *problem, int pool, struct course *course)
{
    const struct plan_pool *own = &problem->pools[pool];
    if (!plan_is_cheapest_of_type(problem, pool))
        return false;
    bool stays = plan_same_type(&problem->pools[problem->current.pool], own);
    *course = (struct course){.problem = problem,
                              .price = own->price,
                              .work_left = problem->work_left,
                              .pool = pool,
                              .size = stays ? problem->current.size : 0};
    return true;
}

/* Runs at `size` for `hours`, or until the work is done. */
static void run_for(struct course *course, int size, double hours)
{
    const struct plan_pace *pace = &course->problem->pace;
    double rate = plan_rate(course->problem, (struct plan_option){course->pool, size});
    if (course->work_left <= 0)
        return;
    double stall = size != course->size       ? plan_hours(plan_pace_slow_restart(pace))
                   : course->so_far.hours > 0 ? 0
                                              : plan_hours(course->problem->stall);
    double needed = rate > 0 ? stall + course->work_left / rate : INFINITY;
    if (needed <= hours && rate > 0)
        course->work_left = 0;
    else if (rate > 0)
        course->work_left -= rate * fmax(hours - stall, 0);
    course->so_far.hours += fmin(needed, hours);
    course->so_far.cost += size ? size * course->price * fmin(needed, hours) : 0;
    course->size = size;
}

static struct plan_finish sooner(struct plan_finish best, const struct course *course)
{
    return course->work_left <= 0 && course->so_far.hours < best.hours ? course->so_far : best;
}

struct plan_finish plan_finish_at(const struct plan_problem *problem, int size, msec until)
{
    struct plan_finish best = {INFINITY, NAN};
    for (int i = 0; i < problem->size_count * problem->pool_count; i++) {
        struct course course;
        if (!begin_course(problem, i / problem->size_count, &course))
            continue;
        run_for(&course, size, until ? plan_hours(until - problem->now) : INFINITY);
        if (until)
            run_for(&course, problem->sizes[i % problem->size_count], INFINITY);
        best = sooner(best, &course);
    }
    return best;
}

/* A spent budget bars growth, and only one that shrinks takes workers away. */
static void run_within(struct course *course, int wanted, const struct budget *budget,
                       struct meter meter, struct clock clock, money others)
{
    const struct plan_problem *problem = course->problem;
    int least = problem->may_wait ? 0 : problem->sizes[0];
    msec end = time_latest(problem->deadline, problem->now) + horizon;
    meter.unpriced = 0;
    while (course->work_left > 0 && meter.read_at < end) {
        int size = !budget_is_spent(budget, &meter) ? wanted
                   : budget->shrink                 ? least
                                                    : course->size;
        meter.rate = others + llround(size * course->price * MONEY_UNIT);
        msec next = time_earliest(
            meter_next_event(&meter, clock, meter.day.spent, (double)budget->per_day),
            meter_next_event(&meter, clock, meter.month.spent, (double)budget->per_month));
        run_for(course, size, plan_hours(next - meter.read_at));
        meter_read(&meter, next, clock);
    }
}

struct plan_finish plan_finish_within(const struct plan_problem *problem,
                                      const struct budget *budget, const struct meter *meter,
                                      struct clock clock, money others)
{
    struct plan_finish best = {INFINITY, NAN};
    bool has_periods = budget->per_day != NO_CAP || budget->per_month != NO_CAP;
    if (!has_periods || (!budget->shrink && !budget_is_spent(budget, meter)))
        return (struct plan_finish){0};
    /* A smaller size gets more work for its money, so it may end sooner. */
    for (int i = 0; i < problem->size_count * problem->pool_count; i++) {
        struct course course;
        if (!begin_course(problem, i / problem->size_count, &course))
            continue;
        run_within(&course, problem->sizes[i % problem->size_count], budget, *meter, clock, others);
        best = sooner(best, &course);
    }
    return best;
}

bool plan_limit_verdict(struct plan_verdict *verdict, const struct plan_problem *problem,
                        struct plan_finish finish)
{
    double spare = plan_hours(problem->deadline - problem->now) - finish.hours;
    msec slack = (msec)(fmax(spare, -plan_hours(LONGEST_DURATION)) * (double)HOUR);
    if (slack > verdict->slack - SECOND)
        return false;
    verdict->slack = slack;
    if (slack < 0) {
        verdict->late = true;
        verdict->cost = finish.cost;
        verdict->runner_up_cost = NAN;
    }
    return true;
}
