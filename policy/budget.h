/* Caps on spend and on GPUs, and the meter that spend is read from. */
#pragma once

#include "base/codec.h"
#include "base/money.h"
#include "base/setting.h"

#define NO_CAP (-1)

struct budget {
    struct origin origin;
    money per_hour, per_day, per_month; /* each may be NO_CAP, like `gpus` */
    int gpus;
    double warn_at; /* a share of each cap */
    bool shrink;
};

extern const struct section budget_section;

bool budget_caps_money(const struct budget *budget);

/* A day or a month of UTC, and what was spent in it. */
struct meter_period {
    wall_time start;
    double spent; /* in millionths, like money */
    /* Those that the clock has left, perhaps by mistake, latest first. They are still charged. */
    struct left_period {
        wall_time start;
        double spent;
        msec left;
    } earlier[3];
};

/* What the jobs under one budget have spent. Empty when zeroed. */
struct meter {
    msec read_at;
    struct meter_period day, month;
    money rate;              /* per hour, of the workers that have a price */
    int64_t unpriced;        /* the GPUs of the others; a worker without any counts as one */
    money most_expensive;    /* per GPU-hour, of all that were seen: what those are charged */
    double unpriced_backlog; /* GPU-hours from before any price was seen */
};

extern const struct field meter_fields[];

/* Charges the time since the last reading. Call it before changing a rate. */
void meter_read(struct meter *meter, msec now, struct clock clock);
/* Whether the day's or the month's cap is reached. */
bool budget_is_spent(const struct budget *budget, const struct meter *meter);
/* What is being charged per hour. */
money meter_rate(const struct meter *meter);
/* When the day ends or, if that is sooner, when `spent` reaches `mark` at the present rate. */
msec meter_next_event(const struct meter *meter, struct clock clock, double spent, double mark);
