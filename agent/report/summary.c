#include "agent/report/summary.h"

#include "agent/report/figures.h"
#include "base/buf.h"

#include <math.h>

/* Less money than this rounds to nothing. */
#define CENT 0.005

struct short_text summary_money(double amount)
{
    return figure_format(amount, 2);
}

struct short_text summary_compare(double cost, double other)
{
    struct short_text text = {"the same as"};
    double percent = 100 * fabs(cost - other) / other;
    if (percent >= 0.05 && percent < 0.5)
        return (struct short_text){"about the same as"};
    if (percent >= 0.5)
        text_format(text.text, sizeof text.text, "%s%% %s than",
                    figure_format(percent, percent < 9.5).text, cost < other ? "less" : "more");
    return text;
}

void summary_add_cause(struct summary *summary, const char *format, ...)
{
    AUTO_FORMATTED(text, format);
    text_list_add(&summary->causes, text);
}

static struct alternative *add_alternative(struct summary *summary, const char *title, double cost)
{
    VEC_PUSH(&summary->alternatives, (struct alternative){.cost = cost});
    struct alternative *alternative = &summary->alternatives.items[summary->alternatives.count - 1];
    text_copy(alternative->title, sizeof alternative->title, title);
    if (isnan(cost))
        text_copy(alternative->difference, sizeof alternative->difference, "a price is not known");
    return alternative;
}

/* `more` is the useful work that it did beyond the real jobs'. Under 1% is the same work. */
static void qualify(struct alternative *alternative, const struct report_row *total, double more,
                    double left_out)
{
    AUTO_BUF text = BUF(KIB);
    if (fabs(more) > 0.01 * total->sums[TALLY_GPU_HOURS] && fabs(more) >= 0.05)
        buf_printf(&text, "would have done %s GPU-hours %s work", figure_format(fabs(more), 1).text,
                   more > 0 ? "more" : "less");
    if (left_out >= NOTABLE_HOURS)
        buf_printf(&text, "%sleaves out %.1f job-hours that lack a price",
                   text.size ? ", and " : "", left_out);
    if (!isnan(alternative->cost))
        text_copy(alternative->caveat, sizeof alternative->caveat, buf_text(&text));
}

/*
 * What was paid, and what would have been at fixed size. Where the bill of the nodes is known, each
 * counts whole nodes, so that a GPU which was released and is still paid for is no saving.
 */
struct costs {
    bool are_whole;
    double paid;
    double compared; /* the part of that in the hours that the baselines cover */
    double on_spot, on_demand;
    double unfreed; /* released workers that were paid for all the same */
};

static struct costs costs_of(const struct report_row *total)
{
    const double *sums = total->sums;
    struct costs costs = {.paid = figure_value(total, FIGURE_SPEND),
                          .compared = sums[TALLY_FIXED_SPEND] - sums[TALLY_SAVING],
                          .on_spot = figure_value(total, FIGURE_FIXED_SPEND),
                          .on_demand = figure_value(total, FIGURE_ON_DEMAND_BASELINE)};
    if (isnan(figure_value(total, FIGURE_SAVING)))
        costs.on_spot = costs.on_demand = NAN;
    double unheld = sums[TALLY_UNUSED_SPEND] + sums[TALLY_BOOTING_SPEND] + sums[TALLY_EMPTY_SPEND] +
                    sums[TALLY_PLACEHOLDER_SPEND];
    double billed = figure_value(total, FIGURE_NODE_SPEND) - sums[TALLY_OTHERS_SPEND];
    /* Workers outside Kubernetes, and days before an upgrade, are on no bill. */
    costs.are_whole = fabs(billed - unheld - costs.paid) <= 0.05 * costs.paid;
    if (!costs.are_whole)
        return costs;
    unheld = fmax(billed - costs.paid, 0);
    costs.paid += unheld;
    costs.compared += unheld;
    /* A place that was paid for all the same stood unused, or was left to another workload. */
    costs.unfreed = fmin(sums[TALLY_UNFREED_SAVING], unheld + sums[TALLY_CEDED_SAVING]);
    if (costs.on_spot > 0) {
        double whole = 1 + (unheld - costs.unfreed) / costs.on_spot;
        costs.on_spot *= whole;
        costs.on_demand *= whole;
    }
    return costs;
}

static void add_baseline(struct summary *summary, const struct report_row *total, const char *title,
                         double cost, double paid)
{
    struct alternative *baseline = add_alternative(summary, title, cost);
    if (cost > 0)
        text_format(baseline->difference, sizeof baseline->difference, "the jobs paid %s this",
                    summary_compare(paid, cost).text);
    qualify(baseline, total, -total->sums[TALLY_WORK_CHANGE], total->sums[TALLY_UNCOMPARED_HOURS]);
}

static void tell_comparison(const struct report_row *total, const struct costs *costs,
                            const char *caveat, struct buf *out)
{
    if (!(costs->on_spot > 0)) {
        buf_add_text(out, " The saving is not known.");
        return;
    }
    buf_add_text(out, " That is ");
    if (costs->on_demand > 0)
        buf_printf(out, "%s on demand, and ",
                   summary_compare(costs->compared, costs->on_demand).text);
    buf_printf(out, "%s at fixed size on spot%s%s.",
               summary_compare(costs->compared, costs->on_spot).text, *caveat ? ", which " : "",
               caveat);
    const double *sums = total->sums;
    double useful = sums[TALLY_USEFUL_WORK], fixed_work = useful - sums[TALLY_WORK_CHANGE];
    if (*caveat && useful > 0 && fixed_work > 0 &&
        sums[TALLY_USAGE_HOURS] >= 0.8 * sums[TALLY_HOURS])
        buf_printf(out, " For each hour of useful work, the jobs paid %s at fixed size on spot.",
                   summary_compare(costs->compared / useful, costs->on_spot / fixed_work).text);
    double freed = sums[TALLY_FREED_SAVING];
    if (!costs->are_whole && total->sums[TALLY_SAVING] - freed >= CENT)
        buf_printf(out, " Of that saving, %s was on nodes that then went.",
                   summary_money(freed).text);
}

static void explain_forecast(struct summary *summary, const struct report_row *total)
{
    const double *sums = total->sums;
    double workers = sums[TALLY_DRY_SAVING], nodes = sums[TALLY_DRY_NODE_SAVING];
    long long migrations = llround(sums[TALLY_DRY_MIGRATIONS]);
    if (workers >= CENT && workers - nodes >= CENT)
        summary_add_cause(
            summary,
            "Enforcing would have released workers that cost %s. The bill would have "
            "%s by %s: a node must be emptied to leave it, and may come back on demand.",
            summary_money(workers).text, nodes < 0 ? "risen" : "fallen",
            summary_money(fabs(nodes)).text);
    if (migrations)
        summary_add_cause(summary,
                          "Jobs would have been moved off lost nodes %lld time%s. That restarts "
                          "them, as the losses did.",
                          migrations, text_plural(migrations));
}

static void tell_forecast(struct summary *summary, const struct report_row *total,
                          const struct costs *costs, struct buf *out)
{
    const double *sums = total->sums;
    double saving =
        figure_value(total, costs->are_whole ? FIGURE_DRY_NODE_SAVING : FIGURE_DRY_SAVING);
    struct alternative *enforced =
        add_alternative(summary, "Had it been enforced", costs->paid - saving);
    qualify(enforced, total, sums[TALLY_DRY_WORK_CHANGE], sums[TALLY_DRY_UNPRICED_HOURS]);
    if (isnan(saving)) {
        buf_add_text(out, " What enforcing would have saved is not known.");
        return;
    }
    explain_forecast(summary, total);
    if (costs->paid > 0)
        text_format(enforced->difference, sizeof enforced->difference, "%s was paid",
                    summary_compare(costs->paid - saving, costs->paid).text);
    long long restarts = llround(sums[TALLY_DRY_RESTARTS]);
    if (!restarts && fabs(saving) < CENT) {
        buf_add_text(out, " Enforced, the policies would have resized nothing.");
        return;
    }
    buf_printf(out, " Enforced, the policies would have %s %s%s", saving >= 0 ? "saved" : "cost",
               summary_money(fabs(saving)).text, saving >= 0 ? "" : " more");
    if (costs->paid > 0)
        buf_printf(out, " (%s%%)", figure_format(100 * fabs(saving) / costs->paid, 0).text);
    buf_printf(out, ", for %lld restart%s.", restarts, text_plural(restarts));
    if (!costs->are_whole && saving - sums[TALLY_DRY_NODE_SAVING] >= CENT)
        buf_printf(out, " Of that, %s would have left the bill with emptied nodes.",
                   summary_money(fmax(sums[TALLY_DRY_NODE_SAVING], 0)).text);
    double same_work = saving + sums[TALLY_DRY_SAME_WORK_SAVING] - sums[TALLY_DRY_SAVING];
    if (*enforced->caveat && fabs(same_work - saving) >= CENT)
        buf_printf(out, " The jobs would have done %s work: on the same work, that is a %s of %s.",
                   sums[TALLY_DRY_WORK_CHANGE] > 0 ? "more" : "less",
                   same_work >= 0 ? "saving" : "loss", summary_money(fabs(same_work)).text);
}

static void explain_resizes(struct summary *summary, const struct report_row *total,
                            const struct costs *costs)
{
    const double *sums = total->sums;
    double by_size = sums[TALLY_SAVING] + sums[TALLY_ON_DEMAND_PREMIUM];
    if (by_size <= -CENT)
        summary_add_cause(summary,
                          "Growth beyond the owners' sizes cost %s more than shrinks saved.",
                          summary_money(-by_size).text);
    if (by_size < CENT)
        return;
    AUTO_BUF text = BUF(KIB);
    if (!costs->are_whole)
        buf_printf(&text, "Resizing saved %s, of which %s was on nodes that then went.",
                   summary_money(by_size).text, summary_money(sums[TALLY_FREED_SAVING]).text);
    else if (costs->unfreed >= CENT)
        buf_printf(&text,
                   "Resizing released workers that cost %s. Of that, %s left the bill; the rest "
                   "was on nodes that were still there.",
                   summary_money(by_size).text,
                   summary_money(fmax(by_size - costs->unfreed, 0)).text);
    else
        buf_printf(&text, "Resizing took %s off the bill.", summary_money(by_size).text);
    summary_add_cause(summary, "%s Resizes and migrations: %.0f, which lost %s minutes.",
                      buf_text(&text), sums[TALLY_RESIZES],
                      figure_text(total, FIGURE_MINUTES_LOST).text);
}

static void explain_difference(struct summary *summary, const struct report_row *total,
                               const struct costs *costs)
{
    const double *sums = total->sums;
    double by_spot = costs->on_demand - costs->on_spot, premium = sums[TALLY_ON_DEMAND_PREMIUM];
    if (costs->on_spot > 0)
        explain_resizes(summary, total, costs);
    if (by_spot >= CENT)
        summary_add_cause(summary, "Spot prices save %s against on demand, before any resize.",
                          summary_money(by_spot).text);
    if (premium >= CENT)
        summary_add_cause(summary,
                          "Workers that ran on demand cost %s more than on spot. Fixed size on "
                          "spot assumes that spot never ran out.",
                          summary_money(premium).text);
    double useful = figure_value(total, FIGURE_USEFUL_WORK);
    if (sums[TALLY_USAGE_HOURS] >= 0.9 * sums[TALLY_HOURS] && !isnan(useful))
        summary_add_cause(summary, "Of %s GPU-hours held, %s were seen to do useful work.",
                          figure_text(total, FIGURE_GPU_HOURS).text, figure_format(useful, 1).text);
}

static void explain_bill(struct summary *summary, const struct report_row *total,
                         const struct costs *costs)
{
    static const struct {
        enum tally tally;
        const char *name;
    } parts[] = {
        {TALLY_UNUSED_SPEND, "unused parts of nodes"},
        {TALLY_BOOTING_SPEND, "booting"},
        {TALLY_EMPTY_SPEND, "empty nodes"},
        {TALLY_PLACEHOLDER_SPEND, "placeholders"},
    };
    double others = total->sums[TALLY_OTHERS_SPEND];
    double bill = figure_value(total, FIGURE_NODE_SPEND) - others, workers = bill;
    if (!(bill >= CENT))
        return;
    AUTO_BUF text = BUF(KIB);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        workers -= total->sums[parts[i].tally];
        if (total->sums[parts[i].tally] >= CENT)
            buf_printf(&text, ", %s for %s", summary_money(total->sums[parts[i].tally]).text,
                       parts[i].name);
    }
    if (!text.size)
        summary_add_cause(summary, "No part of the jobs' nodes stood unused.");
    else if (costs->are_whole)
        summary_add_cause(summary, "The bill has %s for the workers, as in the tables%s.",
                          summary_money(total->sums[TALLY_SPEND]).text, buf_text(&text));
    else
        summary_add_cause(summary, "Whole, the nodes that were seen cost %s: %s for the workers%s.",
                          summary_money(bill).text, summary_money(workers).text, buf_text(&text));
    if (others >= CENT)
        summary_add_cause(summary, "Other workloads used a further %s of the same nodes.",
                          summary_money(others).text);
}

struct summary summary_of(const struct report *report, const struct report_row *total)
{
    if (report->results)
        return summary_of_replay(report->results);
    struct summary summary = {0};
    AUTO_BUF headline = BUF(8 * KIB);
    const struct costs costs = costs_of(total);
    char currency[16];
    text_copy(currency, sizeof currency, total->currency);
    if (isnan(costs.paid))
        buf_add_text(&headline, "What the jobs cost is not known.");
    else
        buf_printf(&headline, "%s jobs' %s cost %s%s%s%s.",
                   total->dry_run ? "In a dry run, the" : "The",
                   costs.are_whole ? "nodes" : "workers",
                   total->sums[TALLY_UNPRICED_HOURS] >= NOTABLE_HOURS ? "at least " : "",
                   summary_money(costs.paid).text, *currency ? " " : "", currency);
    add_alternative(&summary, "Paid", costs.paid)->is_paid = true;
    if (total->dry_run)
        tell_forecast(&summary, total, &costs, &headline);
    add_baseline(&summary, total, "Fixed size on demand", costs.on_demand, costs.compared);
    add_baseline(&summary, total, "Fixed size on spot", costs.on_spot, costs.compared);
    if (!total->dry_run && !isnan(costs.paid))
        tell_comparison(total, &costs,
                        summary.alternatives.items[summary.alternatives.count - 1].caveat,
                        &headline);
    explain_difference(&summary, total, &costs);
    explain_bill(&summary, total, &costs);
    summary.headline = buf_take(&headline);
    return summary;
}

void summary_clear(struct summary *summary)
{
    free(summary->headline);
    VEC_CLEAR(&summary->alternatives);
    text_list_clear(&summary->causes);
}
