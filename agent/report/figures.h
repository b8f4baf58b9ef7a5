/* The figures of a report's row. Every format shows them from this one table. */
#pragma once

#include "agent/report/report.h"

/* Every start has a moment without a price. It is not worth a note. */
#define NOTABLE_HOURS 0.05

/* In the order of CSV's columns: add at the end. */
enum figure_id {
    FIGURE_GPU_HOURS,
    FIGURE_UTIL,
    FIGURE_SPEND,
    FIGURE_WORK,
    FIGURE_COST_PER_WORK,
    FIGURE_RESIZES,
    FIGURE_MINUTES_LOST,
    FIGURE_UNPRICED_HOURS,
    FIGURE_UNOBSERVED_HOURS,

    FIGURE_FIXED_SPEND,
    FIGURE_SAVING,
    FIGURE_FREED_SAVING,
    FIGURE_FIXED_COST_PER_WORK,
    FIGURE_RELEASED_GPU_HOURS,
    FIGURE_FREED_GPU_HOURS,
    FIGURE_FREED_NODE_HOURS,

    FIGURE_HOURS,
    FIGURE_RUNNING_GPU_HOURS,
    FIGURE_ON_DEMAND_SPEND,
    FIGURE_WORK_HOURS,
    FIGURE_UNCOMPARED_HOURS,
    FIGURE_MODELLED_MINUTES_LOST,
    FIGURE_DRY_RESIZES,
    FIGURE_UNCOUNTED_HOURS,

    FIGURE_USEFUL_WORK,
    FIGURE_USAGE_HOURS,
    FIGURE_ON_DEMAND_BASELINE,
    FIGURE_WORK_CHANGE,

    FIGURE_DRY_SAVING,
    FIGURE_DRY_NODE_SAVING,
    FIGURE_DRY_RESTARTS,
    FIGURE_DRY_MIGRATIONS,
    FIGURE_DRY_WORK_CHANGE,
    FIGURE_DRY_SAME_WORK_SAVING,
    FIGURE_DRY_UNPRICED_HOURS,

    FIGURE_NODE_SPEND,
    FIGURE_UNUSED_SPEND,
    FIGURE_BOOTING_SPEND,
    FIGURE_EMPTY_SPEND,
    FIGURE_PLACEHOLDER_SPEND,
    FIGURE_OTHERS_SPEND,
    FIGURE_NODE_HOURS,
    FIGURE_UNPRICED_NODE_HOURS,
    FIGURE_COUNT,
};

struct figure {
    const char *name, *heading;
    int decimals; /* for people; -1 for four significant digits */
    bool modelled;
};

extern const struct figure figures[FIGURE_COUNT];

/* A table that people are shown. */
struct figure_set {
    const char *title;
    enum figure_id ids[12]; /* ends in FIGURE_COUNT */
    bool (*has_row)(const struct report_row *row);
};

/* Those that the report has rows for. Ends in NULL. */
struct figure_sets {
    const struct figure_set *of[4];
};

struct figure_sets figure_sets_of(const struct report *report);

/* NAN where it is not known. */
double figure_value(const struct report_row *row, enum figure_id id);
bool figure_is_modelled(const struct report *report, enum figure_id id);
/* For people: "1,204.50", or "-" where it is not known. */
struct short_text figure_text(const struct report_row *row, enum figure_id id);
struct short_text figure_format(double value, int decimals);

/* Adds what a reader must know about these figures, as sentences. */
void figure_notes(const struct report *report, struct text_list *notes);
