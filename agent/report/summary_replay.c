/* The summary of a replayed scenario. */
#include "agent/replay/compare.h"
#include "agent/replay/results.h"
#include "agent/report/figures.h"
#include "agent/report/summary.h"

#include <math.h>

static double cost_of(const json_t *run)
{
    return json_real_at(run, "cost", NAN);
}

static void add_baseline(struct summary *summary, const json_t *results, const char *name,
                         const char *title)
{
    const json_t *run = json_object_get(json_at(results, "baselines"), name);
    const char *caveat = json_text_at(run, "caveat");
    bool is_optimum = text_equal(name, OPTIMUM);
    bool is_priced = is_optimum || json_is_number(json_at(run, "saving"));
    struct alternative baseline = {.cost = is_priced ? cost_of(run) : NAN};
    text_copy(baseline.title, sizeof baseline.title, title);
    text_copy(baseline.caveat, sizeof baseline.caveat,
              !run         ? ""
              : caveat     ? caveat
              : is_optimum ? "knows the future"
                           : "");
    double per_work = json_real_at(run, "saving_per_useful_work", NAN);
    const char *obstacle =
        json_string_value(json_object_get(json_at(results, "not_compared"), name));
    if (isnan(baseline.cost))
        text_format(baseline.difference, sizeof baseline.difference, "not known: %s%s",
                    obstacle ? "it " : "", obstacle ? obstacle : "a price is missing");
    else if (baseline.cost > 0 && !caveat)
        text_format(baseline.difference, sizeof baseline.difference, "the policy paid %s this",
                    summary_compare(cost_of(results), baseline.cost).text);
    else if (!isnan(per_work) && !json_int_at(run, "missed_deadlines", 0))
        text_format(baseline.difference, sizeof baseline.difference,
                    "for each hour of useful work the policy paid %s this",
                    summary_compare(1 - per_work, 1).text);
    VEC_PUSH(&summary->alternatives, baseline);
}

static void tell_baseline(const json_t *results, const char *name,
                          const struct alternative *baseline, const char *words, struct buf *out)
{
    const json_t *run = json_object_get(json_at(results, "baselines"), name);
    double cost = cost_of(results), per_work = json_real_at(run, "saving_per_useful_work", NAN);
    if (!(baseline->cost > 0)) {
        if (*baseline->caveat)
            buf_printf(out, " %s %s.", baseline->title, baseline->caveat);
    } else if (!*baseline->caveat) {
        buf_printf(out, " That is %s the same work %s.", summary_compare(cost, baseline->cost).text,
                   words);
    } else if (!isnan(per_work) && !json_int_at(run, "missed_deadlines", 0)) {
        buf_printf(out, " For each such hour, that is %s %s, which %s.",
                   summary_compare(1 - per_work, 1).text, words, baseline->caveat);
    } else {
        buf_printf(out, " %s cost %s it %s.", baseline->title,
                   baseline->cost < cost ? "less, but" : "more, and", baseline->caveat);
    }
}

static void tell_outcome(const json_t *results, struct buf *out)
{
    char currency[16];
    const char *given = json_text_at(results, "currency");
    text_copy(currency, sizeof currency, given ? given : "");
    buf_printf(out, "The policy paid %s%s%s for %s hours of useful work",
               summary_money(cost_of(results)).text, *currency ? " " : "", currency,
               figure_format(json_real_at(results, "useful_work", NAN), 1).text);
    int deadlines = 0, missed = (int)json_int_at(results, "missed_deadlines", 0);
    size_t index;
    const json_t *job;
    json_array_foreach (json_at(results, "jobs"), index, job)
        deadlines += json_text_at(job, "deadline") != NULL;
    if (missed)
        buf_printf(out, ", and missed %d deadline%s", missed, text_plural(missed));
    else if (deadlines)
        buf_printf(out, ", and met %s deadline", deadlines > 1 ? "every" : "the");
    buf_add_text(out, ".");
}

static void explain_cost(struct summary *summary, const json_t *results)
{
    static const char *const parts[][2] = {
        {"spot_cost", "on spot"},
        {"on_demand_cost", "on demand"},
        {"restart_cost", "in restarts"},
        {"move_cost", "in moves between regions"},
        {"unused_cost", "for unused nodes and parts of nodes"},
    };
    AUTO_BUF text = BUF(KIB);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (json_real_at(results, parts[i][0], 0) > 0)
            buf_printf(&text, "%s%s %s", text.size ? ", " : "",
                       summary_money(json_real_at(results, parts[i][0], 0)).text, parts[i][1]);
    if (text.size)
        summary_add_cause(summary, "The policy paid %s. Resizes: %d. Evictions: %d.",
                          buf_text(&text), (int)json_int_at(results, "resizes", 0),
                          (int)json_int_at(results, "evictions", 0));
    const json_t *on_spot = json_object_get(json_at(results, "baselines"), FIXED_ON_SPOT);
    if (json_text_at(on_spot, "caveat") && json_real_at(results, "on_demand_cost", 0) > 0)
        summary_add_cause(summary, "Fixed size on spot waits whenever spot has no room for it. The "
                                   "policy ran on demand for part of the time.");
    double took = json_real_at(results, "mean_completion_seconds", NAN);
    double other = json_real_at(on_spot, "mean_completion_seconds", NAN);
    if (fabs(took - other) > 0.01 * other)
        summary_add_cause(summary, "A job took %s hours on average, and %s at fixed size on spot.",
                          figure_format(took / 3600, 1).text, figure_format(other / 3600, 1).text);
    if (!json_text_at(on_spot, "caveat") && json_real_at(on_spot, "gpu_hours", 0) > 0)
        summary_add_cause(summary, "It held %s GPU-hours, and fixed size on spot %s.",
                          figure_format(json_real_at(results, "gpu_hours", NAN), 1).text,
                          figure_format(json_real_at(on_spot, "gpu_hours", NAN), 1).text);
}

static void name_cheapest(struct summary *summary, const json_t *results, size_t first)
{
    const struct alternative *cheapest = NULL;
    for (size_t i = first; i < summary->alternatives.count; i++) {
        const struct alternative *other = &summary->alternatives.items[i];
        if (!*other->caveat && other->cost < (cheapest ? cheapest->cost : 0.995 * cost_of(results)))
            cheapest = other;
    }
    if (cheapest)
        summary_add_cause(summary, "The baseline \"%s\" did the same work for less: %s.",
                          cheapest->title, summary_money(cheapest->cost).text);
}

struct summary summary_of_replay(const json_t *results)
{
    struct summary summary = {0};
    VEC_PUSH(&summary.alternatives,
             (struct alternative){"The policy", cost_of(results), .is_paid = true});
    add_baseline(&summary, results, FIXED_ON_DEMAND, "Fixed size on demand");
    add_baseline(&summary, results, FIXED_ON_SPOT, "Fixed size on spot");
    AUTO_BUF headline = BUF(8 * KIB);
    tell_outcome(results, &headline);
    tell_baseline(results, FIXED_ON_DEMAND, &summary.alternatives.items[1], "on demand", &headline);
    tell_baseline(results, FIXED_ON_SPOT, &summary.alternatives.items[2], "at fixed size on spot",
                  &headline);
    summary.headline = buf_take(&headline);

    size_t others = summary.alternatives.count;
    const char *name;
    const json_t *run;
    json_object_foreach (json_at(results, "baselines"), name, run)
        if (!text_equal(name, FIXED_ON_DEMAND) && !text_equal(name, FIXED_ON_SPOT))
            add_baseline(&summary, results, name,
                         text_equal(name, FIXED_WITH_FALLBACK) ? "Spot, else on demand" : name);
    explain_cost(&summary, results);
    name_cheapest(&summary, results, others);
    return summary;
}
