#include "policy/budget.h"

#include <math.h>
#include <time.h>

static void check_budget(void *values, struct faults *faults)
{
    struct budget *budget = values;
    const char *const keys[] = {"per_hour", "per_day", "per_month"};
    money *caps[] = {&budget->per_hour, &budget->per_day, &budget->per_month};
    bool any = setting_origin(budget, "gpus");
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        any |= setting_origin(budget, keys[i]) != NULL;
        if (!setting_is_given(budget, keys[i]))
            *caps[i] = NO_CAP;
    }
    if (!setting_is_given(budget, "gpus"))
        budget->gpus = NO_CAP;
    if (!any)
        setting_fault(faults, budget, "per_hour",
                      "the budget caps nothing; add per_hour, per_day, per_month or gpus");
}

const struct section budget_section = {
    .name = "budget",
    .size = sizeof(struct budget),
    .check = check_budget,
    .settings =
        (const struct setting[]){
            {SETTING(struct budget, per_hour, MONEY), .least = 0, .most = 1e11},
            {SETTING(struct budget, per_day, MONEY), .least = 0, .most = 1e11},
            {SETTING(struct budget, per_month, MONEY), .least = 0, .most = 1e11},
            {SETTING(struct budget, gpus, INT), .least = 0, .most = 10000000},
            {SETTING(struct budget, warn_at, REAL), .fallback = "0.8", .least = 0.01, .most = 1},
            {SETTING(struct budget, shrink, BOOL), .fallback = "false"},
            {0},
        },
};

bool budget_caps_money(const struct budget *budget)
{
    return budget &&
           (budget->per_hour != NO_CAP || budget->per_day != NO_CAP || budget->per_month != NO_CAP);
}

static const struct field left_fields[] = {
    {"start", FIELD(struct left_period, start, INT)},
    {"spent", FIELD(struct left_period, spent, REAL), .most = 1e30},
    {"left", FIELD(struct left_period, left, MOMENT)},
    {0},
};

const struct field meter_fields[] = {
    {"read_at", FIELD(struct meter, read_at, MOMENT)},
    {"day", FIELD(struct meter, day.start, INT), .most = 1e15},
    {"today", FIELD(struct meter, day.spent, REAL), .most = 1e30},
    {"month", FIELD(struct meter, month.spent, REAL), .most = 1e30},
    {"rate", FIELD(struct meter, rate, INT)},
    {"unpriced", FIELD(struct meter, unpriced, INT)},
    {"dearest", FIELD(struct meter, most_expensive, INT)},
    {"unpriced_backlog", FIELD(struct meter, unpriced_backlog, REAL)},
    {"left_days", FIELD_ARRAY(struct meter, day.earlier, OBJECT), .fields = left_fields},
    {"left_months", FIELD_ARRAY(struct meter, month.earlier, OBJECT), .fields = left_fields},
    {0},
};

static wall_time start_of_day(wall_time time)
{
    return time - time % DAY;
}

static wall_time start_of_month(wall_time time)
{
    struct tm civil;
    gmtime_r(&(time_t){time / SECOND}, &civil);
    return start_of_day(time) - (civil.tm_mday - 1) * DAY;
}

money meter_rate(const struct meter *meter)
{
    return meter->rate + meter->unpriced * meter->most_expensive;
}

bool budget_is_spent(const struct budget *budget, const struct meter *meter)
{
    return (budget->per_day != NO_CAP && meter->day.spent >= (double)budget->per_day) ||
           (budget->per_month != NO_CAP && meter->month.spent >= (double)budget->per_month);
}

static double hours_between(msec from, msec to)
{
    return to > from ? (double)(to - from) / (double)HOUR : 0;
}

static void charge(struct meter_period *period, double amount, double amount_if_left)
{
    period->spent += amount;
    for (size_t i = 0; i < COUNT_OF(period->earlier) && period->earlier[i].start; i++)
        period->earlier[i].spent += amount_if_left;
}

/* Moves to the period that begins at `start`. Only a step of the clock can return to one. */
static void enter(struct meter_period *period, wall_time start, bool by_step, msec now,
                  msec remembered)
{
    if (start == period->start)
        return;
    struct meter_period next = {.start = start, .earlier = {{period->start, period->spent, now}}};
    /* A step back to an unknown period must not make room in the budget. */
    if (start < period->start)
        next.spent = period->spent;
    size_t count = period->start != 0;
    for (size_t i = 0; i < COUNT_OF(period->earlier); i++) {
        const struct left_period *left = &period->earlier[i];
        if (!left->start || now - left->left > remembered)
            continue;
        if (left->start == start && by_step)
            next.spent = left->spent;
        else if (left->start != start && count < COUNT_OF(next.earlier))
            next.earlier[count++] = *left;
    }
    *period = next;
}

/* `from` is when the last reading was, by the clock as it is now. */
static void advance(struct meter_period *period, wall_time (*start_of)(wall_time), wall_time from,
                    wall_time until, double rate, msec now, msec remembered)
{
    enter(period, start_of(from), true, now, remembered);
    if (start_of(until) != period->start) {
        /* The service was stopped if this is more than a day, and the clock may be wrong now. */
        double last = rate * hours_between(from, start_of_day(from) + DAY);
        charge(period, last, last);
        enter(period, start_of(until), false, now, remembered);
        from = period->start;
    }
    charge(period, rate * hours_between(from, until),
           rate * hours_between(time_latest(from, until - DAY), until));
}

void meter_read(struct meter *meter, msec now, struct clock clock)
{
    wall_time until = clock_to_wall(clock, now);
    wall_time from = time_earliest(clock_to_wall(clock, meter->read_at), until);
    double rate = (double)meter_rate(meter);
    if (!meter->month.start && meter->day.start)
        meter->month.start = start_of_month(meter->day.start);
    if (start_of_month(from) != start_of_month(until))
        meter->unpriced_backlog = 0;
    advance(&meter->day, start_of_day, from, until, rate, now, DAY);
    advance(&meter->month, start_of_month, from, until, rate, now, 7 * DAY);

    double backlog = meter->unpriced_backlog * (double)meter->most_expensive;
    charge(&meter->day, backlog, backlog);
    charge(&meter->month, backlog, backlog);
    if (meter->most_expensive)
        meter->unpriced_backlog = 0;
    else
        meter->unpriced_backlog +=
            (double)meter->unpriced * hours_between(time_latest(from, meter->month.start), until);
    meter->read_at = now;
}

msec meter_next_event(const struct meter *meter, struct clock clock, double spent, double mark)
{
    msec midnight = clock_from_wall(clock, meter->day.start + DAY);
    if (spent >= mark || meter_rate(meter) <= 0)
        return midnight;
    double wait = ceil((mark - spent) / (double)meter_rate(meter) * (double)HOUR);
    return time_earliest(midnight, meter->read_at + (msec)fmin(wait, (double)DAY));
}
