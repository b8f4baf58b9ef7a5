#include "agent/report/figures.h"

#include "base/number.h"
#include "policy/model/model.h"

#include <math.h>
#include <string.h>

const struct figure figures[FIGURE_COUNT] = {
    [FIGURE_GPU_HOURS] = {"gpu_hours", "GPU-hours", 1, false},
    [FIGURE_UTIL] = {"gpu_util", "Use %", 0, false},
    [FIGURE_SPEND] = {"spend", "Spend", 2, false},
    [FIGURE_WORK] = {"work", "Work", -1, false},
    [FIGURE_COST_PER_WORK] = {"cost_per_work", "Per work", -1, false},
    [FIGURE_RESIZES] = {"resizes", "Resizes", 0, false},
    [FIGURE_MINUTES_LOST] = {"minutes_lost", "Min lost", 1, false},
    [FIGURE_UNPRICED_HOURS] = {"unpriced_hours", "Hours unpriced", 1, false},
    [FIGURE_UNOBSERVED_HOURS] = {"unobserved_hours", "Hours unobserved", 1, false},
    [FIGURE_FIXED_SPEND] = {"modelled_fixed_spend", "Fixed spend", 2, true},
    [FIGURE_SAVING] = {"modelled_saving", "Saving", 2, true},
    [FIGURE_FREED_SAVING] = {"modelled_freed_node_saving", "On freed nodes", 2, true},
    [FIGURE_FIXED_COST_PER_WORK] = {"modelled_fixed_cost_per_work", "Fixed per work", -1, true},
    [FIGURE_RELEASED_GPU_HOURS] = {"released_gpu_hours", "Released GPU-h", 1, false},
    [FIGURE_FREED_GPU_HOURS] = {"freed_gpu_hours", "Freed GPU-h", 1, false},
    [FIGURE_FREED_NODE_HOURS] = {"freed_node_hours", "Freed node-h", 1, false},
    [FIGURE_HOURS] = {.name = "observed_hours"},
    [FIGURE_RUNNING_GPU_HOURS] = {.name = "running_gpu_hours"},
    [FIGURE_ON_DEMAND_SPEND] = {.name = "on_demand_spend"},
    [FIGURE_WORK_HOURS] = {.name = "work_read_hours"},
    [FIGURE_UNCOMPARED_HOURS] = {.name = "uncompared_hours"},
    [FIGURE_MODELLED_MINUTES_LOST] = {.name = "modelled_minutes_lost", .modelled = true},
    [FIGURE_DRY_RESIZES] = {.name = "dry_run_resizes"},
    [FIGURE_UNCOUNTED_HOURS] = {.name = "uncounted_hours"},
    [FIGURE_USEFUL_WORK] = {"useful_work", "Useful GPU-h", 1, false},
    [FIGURE_USAGE_HOURS] = {.name = "usage_read_hours"},
    [FIGURE_ON_DEMAND_BASELINE] = {.name = "modelled_on_demand_spend", .modelled = true},
    [FIGURE_WORK_CHANGE] = {"modelled_work_change", "Work +/- GPU-h", 1, true},
    [FIGURE_DRY_SAVING] = {"modelled_dry_run_saving", "Saving", 2, true},
    [FIGURE_DRY_NODE_SAVING] = {"modelled_dry_run_node_saving", "On emptied nodes", 2, true},
    [FIGURE_DRY_RESTARTS] = {"modelled_dry_run_restarts", "Restarts", 0, true},
    [FIGURE_DRY_MIGRATIONS] = {"modelled_dry_run_migrations", "Migrations", 0, true},
    [FIGURE_DRY_WORK_CHANGE] = {"modelled_dry_run_work_change", "Work +/- GPU-h", 1, true},
    [FIGURE_DRY_SAME_WORK_SAVING] = {"modelled_dry_run_same_work_saving", "Saving on same work", 2,
                                     true},
    [FIGURE_DRY_UNPRICED_HOURS] = {"dry_run_unpriced_hours", "Hours unpriced", 1, false},
    [FIGURE_NODE_SPEND] = {.name = "node_spend"},
    [FIGURE_UNUSED_SPEND] = {.name = "node_unused_spend"},
    [FIGURE_BOOTING_SPEND] = {.name = "node_booting_spend"},
    [FIGURE_EMPTY_SPEND] = {.name = "node_empty_spend"},
    [FIGURE_PLACEHOLDER_SPEND] = {.name = "node_placeholder_spend"},
    [FIGURE_OTHERS_SPEND] = {.name = "node_others_spend"},
    [FIGURE_NODE_HOURS] = {.name = "node_hours"},
    [FIGURE_UNPRICED_NODE_HOURS] = {.name = "node_unpriced_hours"},
};

static bool is_any(const struct report_row *row)
{
    return row;
}

static bool is_dry(const struct report_row *row)
{
    return row->dry_run;
}

static bool is_enforced(const struct report_row *row)
{
    return !row->dry_run;
}

#define IDS(...)                                                                                   \
    {                                                                                              \
        __VA_ARGS__, FIGURE_COUNT                                                                  \
    }

static const struct figure_set held = {"Held, paid and done",
                                       IDS(FIGURE_GPU_HOURS, FIGURE_USEFUL_WORK, FIGURE_UTIL,
                                           FIGURE_SPEND, FIGURE_WORK, FIGURE_COST_PER_WORK,
                                           FIGURE_RESIZES, FIGURE_MINUTES_LOST,
                                           FIGURE_UNPRICED_HOURS, FIGURE_UNOBSERVED_HOURS),
                                       is_any};
static const struct figure_set against_fixed = {
    "Against the same hours at fixed size on spot",
    IDS(FIGURE_FIXED_SPEND, FIGURE_SAVING, FIGURE_WORK_CHANGE, FIGURE_FREED_SAVING,
        FIGURE_FIXED_COST_PER_WORK, FIGURE_RELEASED_GPU_HOURS, FIGURE_FREED_GPU_HOURS,
        FIGURE_FREED_NODE_HOURS),
    is_enforced};
static const struct figure_set forecast = {
    "Had the dry run been enforced",
    IDS(FIGURE_DRY_SAVING, FIGURE_DRY_NODE_SAVING, FIGURE_DRY_RESTARTS, FIGURE_DRY_MIGRATIONS,
        FIGURE_DRY_WORK_CHANGE, FIGURE_DRY_SAME_WORK_SAVING, FIGURE_DRY_UNPRICED_HOURS),
    is_dry};
/* Jobs and days of two runs do not line up, so a replay compares only its totals. */
static const struct figure_set replayed = {"Held, paid and done",
                                           IDS(FIGURE_GPU_HOURS, FIGURE_UTIL, FIGURE_SPEND,
                                               FIGURE_WORK, FIGURE_COST_PER_WORK, FIGURE_RESIZES,
                                               FIGURE_MINUTES_LOST),
                                           is_any};

struct figure_sets figure_sets_of(const struct report *report)
{
    if (report->results)
        return (struct figure_sets){{&replayed}};
    const struct figure_set *const all[] = {&forecast, &held, &against_fixed};
    struct figure_sets sets = {0};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        const struct report_row *row = report->totals.rows;
        while (row && !all[i]->has_row(row))
            row = row->hh.next;
        if (row)
            sets.of[count++] = all[i];
    }
    return sets;
}

static double ratio(double amount, double divisor)
{
    return divisor > 0 ? amount / divisor : NAN;
}

/* A sum of nothing, beside hours in which it could not be known, is not a zero. */
static double unless_blind(double sum, double evidence, double blind_hours)
{
    return evidence == 0 && blind_hours > 0 ? NAN : sum;
}

static double gpu_hours(const double *sums, enum tally tally)
{
    return unless_blind(sums[tally], sums[TALLY_GPU_HOURS] + sums[tally],
                        sums[TALLY_UNCOUNTED_HOURS]);
}

static double saving(const double *sums, enum tally tally)
{
    double known = unless_blind(sums[tally], sums[TALLY_FIXED_SPEND], sums[TALLY_UNCOMPARED_HOURS]);
    return saving_is_known(sums[TALLY_SAVING], sums[TALLY_HOURS], sums[TALLY_UNPRICED_HOURS])
               ? known
               : NAN;
}

/* A part of the hours at on-demand prices would make spot look dear. */
static double on_demand_baseline(const double *sums)
{
    double compared = sums[TALLY_HOURS] - sums[TALLY_UNCOMPARED_HOURS];
    double known = sums[TALLY_FIXED_ON_DEMAND_HOURS];
    return known > 0 && known >= 0.99 * compared ? sums[TALLY_FIXED_ON_DEMAND_SPEND] : NAN;
}

static double dry_count(const struct report_row *row, enum tally tally)
{
    return row->dry_run && row->sums[TALLY_DRY_HOURS] <= 0 ? NAN : row->sums[tally];
}

static double dry_money(const struct report_row *row, enum tally tally)
{
    const double *sums = row->sums;
    return saving_is_known(sums[TALLY_DRY_SAVING], sums[TALLY_DRY_HOURS],
                           sums[TALLY_DRY_UNPRICED_HOURS])
               ? dry_count(row, tally)
               : NAN;
}

static double node_count(const double *sums, enum tally tally)
{
    return sums[TALLY_NODE_HOURS] > 0 ? sums[tally] : NAN;
}

static double node_money(const double *sums, enum tally tally)
{
    return sums[TALLY_NODE_SPEND] > 0 ? sums[tally] : NAN;
}

double figure_value(const struct report_row *row, enum figure_id id)
{
    const double *sums = row->sums;
    if (sums[TALLY_HOURS] == 0 && sums[TALLY_UNOBSERVED_HOURS] > 0)
        return id == FIGURE_UNOBSERVED_HOURS ? sums[TALLY_UNOBSERVED_HOURS]
               : id == FIGURE_HOURS          ? 0
                                             : NAN;
    double spend = sums[TALLY_SPEND], unpriced = sums[TALLY_UNPRICED_HOURS];
    double fixed = sums[TALLY_FIXED_SPEND], uncompared = sums[TALLY_UNCOMPARED_HOURS];
    const double values[FIGURE_COUNT] = {
        [FIGURE_GPU_HOURS] = gpu_hours(sums, TALLY_GPU_HOURS),
        [FIGURE_UTIL] = ratio(sums[TALLY_UTIL], sums[TALLY_UTIL_GPU_HOURS]),
        [FIGURE_SPEND] = unless_blind(spend, spend, unpriced),
        [FIGURE_WORK] = sums[TALLY_WORK_HOURS] > 0 ? sums[TALLY_WORK] : NAN,
        [FIGURE_COST_PER_WORK] = ratio(sums[TALLY_COSTED_SPEND], sums[TALLY_COSTED_WORK]),
        [FIGURE_RESIZES] = sums[TALLY_RESIZES],
        [FIGURE_MINUTES_LOST] = 60 * (sums[TALLY_LOST_HOURS] + sums[TALLY_MODELLED_LOST_HOURS]),
        [FIGURE_UNPRICED_HOURS] = unpriced,
        [FIGURE_UNOBSERVED_HOURS] = sums[TALLY_UNOBSERVED_HOURS],
        [FIGURE_FIXED_SPEND] = unless_blind(fixed, fixed, uncompared),
        [FIGURE_SAVING] = saving(sums, TALLY_SAVING),
        [FIGURE_FREED_SAVING] = saving(sums, TALLY_FREED_SAVING),
        [FIGURE_FIXED_COST_PER_WORK] = ratio(sums[TALLY_FIXED_WORK_SPEND], sums[TALLY_FIXED_WORK]),
        [FIGURE_RELEASED_GPU_HOURS] = gpu_hours(sums, TALLY_RELEASED_GPU_HOURS),
        [FIGURE_FREED_GPU_HOURS] = gpu_hours(sums, TALLY_FREED_GPU_HOURS),
        [FIGURE_FREED_NODE_HOURS] = sums[TALLY_FREED_NODE_HOURS],
        [FIGURE_HOURS] = sums[TALLY_HOURS],
        [FIGURE_RUNNING_GPU_HOURS] = gpu_hours(sums, TALLY_RUNNING_GPU_HOURS),
        [FIGURE_ON_DEMAND_SPEND] = unless_blind(sums[TALLY_ON_DEMAND_SPEND], spend, unpriced),
        [FIGURE_WORK_HOURS] = sums[TALLY_WORK_HOURS],
        [FIGURE_UNCOMPARED_HOURS] = uncompared,
        [FIGURE_MODELLED_MINUTES_LOST] = 60 * sums[TALLY_MODELLED_LOST_HOURS],
        [FIGURE_DRY_RESIZES] = sums[TALLY_DRY_RESIZES],
        [FIGURE_UNCOUNTED_HOURS] = sums[TALLY_UNCOUNTED_HOURS],
        [FIGURE_USEFUL_WORK] =
            sums[TALLY_USAGE_HOURS] > 0 ? gpu_hours(sums, TALLY_USEFUL_WORK) : NAN,
        [FIGURE_USAGE_HOURS] = sums[TALLY_USAGE_HOURS],
        [FIGURE_ON_DEMAND_BASELINE] = on_demand_baseline(sums),
        [FIGURE_WORK_CHANGE] = gpu_hours(sums, TALLY_WORK_CHANGE),
        [FIGURE_DRY_SAVING] = dry_money(row, TALLY_DRY_SAVING),
        [FIGURE_DRY_NODE_SAVING] = dry_money(row, TALLY_DRY_NODE_SAVING),
        [FIGURE_DRY_RESTARTS] = dry_count(row, TALLY_DRY_RESTARTS),
        [FIGURE_DRY_MIGRATIONS] = dry_count(row, TALLY_DRY_MIGRATIONS),
        [FIGURE_DRY_WORK_CHANGE] = dry_count(row, TALLY_DRY_WORK_CHANGE),
        [FIGURE_DRY_SAME_WORK_SAVING] = dry_money(row, TALLY_DRY_SAME_WORK_SAVING),
        [FIGURE_DRY_UNPRICED_HOURS] = dry_count(row, TALLY_DRY_UNPRICED_HOURS),
        [FIGURE_NODE_SPEND] = node_money(sums, TALLY_NODE_SPEND),
        [FIGURE_UNUSED_SPEND] = node_money(sums, TALLY_UNUSED_SPEND),
        [FIGURE_BOOTING_SPEND] = node_money(sums, TALLY_BOOTING_SPEND),
        [FIGURE_EMPTY_SPEND] = node_money(sums, TALLY_EMPTY_SPEND),
        [FIGURE_PLACEHOLDER_SPEND] = node_money(sums, TALLY_PLACEHOLDER_SPEND),
        [FIGURE_OTHERS_SPEND] = node_money(sums, TALLY_OTHERS_SPEND),
        [FIGURE_NODE_HOURS] = node_count(sums, TALLY_NODE_HOURS),
        [FIGURE_UNPRICED_NODE_HOURS] = node_count(sums, TALLY_UNPRICED_NODE_HOURS),
    };
    return values[id];
}

static double total(const struct report *report, enum tally tally)
{
    double sum = 0;
    for (const struct report_row *row = report->totals.rows; row; row = row->hh.next)
        sum += row->sums[tally];
    return sum;
}

bool figure_is_modelled(const struct report *report, enum figure_id id)
{
    return report->results || figures[id].modelled ||
           (id == FIGURE_MINUTES_LOST && total(report, TALLY_MODELLED_LOST_HOURS) > 0);
}

struct short_text figure_format(double value, int decimals)
{
    struct short_text text = {"-"}, plain;
    if (!isfinite(value))
        return text;
    double size = fabs(value);
    if (size >= 1e15 || (decimals < 0 && size > 0 && size < 1e-5)) {
        text_format(text.text, sizeof text.text, "%.3e", value);
        return text;
    }
    if (decimals < 0)
        decimals = size > 0 ? int_max(3 - (int)floor(log10(size)), 0) : 0;
    text_format(plain.text, sizeof plain.text, "%.*f", decimals, size);
    size_t whole = strcspn(plain.text, "."), used = 0;
    if (value < 0 && strpbrk(plain.text, "123456789"))
        text.text[used++] = '-';
    for (size_t i = 0; plain.text[i]; i++) {
        if (i && i < whole && (whole - i) % 3 == 0)
            text.text[used++] = ',';
        text.text[used++] = plain.text[i];
    }
    text.text[used] = '\0';
    return text;
}

struct short_text figure_text(const struct report_row *row, enum figure_id id)
{
    return figure_format(figure_value(row, id), figures[id].decimals);
}

static void note(struct text_list *notes, const char *format, ...) PRINTF(2, 3);

static void note(struct text_list *notes, const char *format, ...)
{
    AUTO_FORMATTED(text, format);
    text_list_add(notes, text);
}

static void note_blindness(const struct report *report, struct text_list *notes)
{
    msec blind = 0;
    struct span longest = {0};
    VEC_FOREACH (span, &report->unobserved) {
        blind += span->end - span->start;
        if (span->end - span->start > longest.end - longest.start)
            longest = *span;
    }
    if (blind < MINUTE)
        return;
    note(notes,
         "For %s the service was stopped or could not see the cluster%s from %s to %s. "
         "No figure covers that time.",
         duration_format(blind - blind % MINUTE).text,
         report->unobserved.count > 1 ? ", longest" : ",", report_time(longest.start).text,
         report_time(longest.end).text);
}

void figure_notes(const struct report *report, struct text_list *notes)
{
    VEC_FOREACH (given, &report->notes)
        text_list_add(notes, *given);
    if (report->results)
        return;
    note_blindness(report, notes);
    double unpriced = total(report, TALLY_UNPRICED_HOURS);
    double no_spot = total(report, TALLY_UNCOMPARED_HOURS) - unpriced;
    double dry_run = total(report, TALLY_DRY_RESIZES);
    if (unpriced >= NOTABLE_HOURS)
        note(notes,
             "For %.1f job-hours a worker had no price. Spend leaves that worker out, and "
             "the saving leaves out those hours.",
             unpriced);
    if (total(report, TALLY_UNCOUNTED_HOURS) >= NOTABLE_HOURS)
        note(notes,
             "For %.1f job-hours a worker's GPUs could not be counted. GPU-hours leave them out; "
             "`gputide doctor` says why.",
             total(report, TALLY_UNCOUNTED_HOURS));
    if (no_spot >= NOTABLE_HOURS)
        note(notes,
             "For %.1f job-hours there was no spot price to compare with, or for Ray no fixed "
             "size. The saving leaves them out.",
             no_spot);
    if (total(report, TALLY_UNPRICED_NODE_HOURS) >= NOTABLE_HOURS)
        note(notes, "For %.1f node-hours a node had no price. The nodes' cost leaves them out.",
             total(report, TALLY_UNPRICED_NODE_HOURS));
    if (total(report, TALLY_DRY_HOURS) > 0)
        note(notes, "A dry run's saving counts the same hours, with each job at the size that it "
                    "would have had. Only the part on emptied nodes leaves the cloud bill, and "
                    "only if a node autoscaler removes them.");
    else if (dry_run > 0)
        note(notes,
             "A dry run would have made %.0f resize%s. Its rows show what the jobs held "
             "without %s.",
             dry_run, text_plural(llround(dry_run)), dry_run > 1 ? "them" : "it");
    if (report->totals.rows && total(report, TALLY_WORK_HOURS) == 0 &&
        total(report, TALLY_HOURS) > 0)
        note(notes, "Work is not known: no progress was read. The configuration's progress group "
                    "says where to read it.");
    if (total(report, TALLY_RELEASED_GPU_HOURS) > 0)
        note(notes, "The saving compares the same hours, not the same work. A released GPU leaves "
                    "the cloud bill only once it is freed: when its node is gone.");
}
