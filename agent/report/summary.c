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
    if (percent >= 0.05)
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

static void add_baseline(struct summary *summary, const struct report_row *total, const char *title,
                         double cost)
{
    const double *sums = total->sums;
    struct alternative *baseline = add_alternative(summary, title, cost);
    /* Only the hours that both cover are compared. */
    double paid = sums[TALLY_FIXED_SPEND] - sums[TALLY_SAVING];
    if (cost > 0)
        text_format(baseline->difference, sizeof baseline->difference, "the jobs paid %s this",
                    summary_compare(paid, cost).text);
    qualify(baseline, total, -sums[TALLY_WORK_CHANGE], sums[TALLY_UNCOMPARED_HOURS]);
}

static void tell_comparison(const struct report_row *total, const struct alternative *on_demand,
                            const struct alternative *on_spot, struct buf *out)
{
    double paid = total->sums[TALLY_FIXED_SPEND] - total->sums[TALLY_SAVING];
    if (!(on_spot->cost > 0)) {
        buf_add_text(out, " The saving is not known.");
        return;
    }
    buf_add_text(out, " That is ");
    if (on_demand->cost > 0)
        buf_printf(out, "%s on demand, and ", summary_compare(paid, on_demand->cost).text);
    buf_printf(out, "%s at fixed size on spot%s%s.", summary_compare(paid, on_spot->cost).text,
               *on_spot->caveat ? ", which " : "", on_spot->caveat);
}

static void tell_forecast(struct summary *summary, const struct report_row *total, struct buf *out)
{
    const double *sums = total->sums;
    double saving = figure_value(total, FIGURE_DRY_SAVING), spend = sums[TALLY_SPEND];
    struct alternative *enforced = add_alternative(summary, "Had it been enforced", spend - saving);
    qualify(enforced, total, sums[TALLY_DRY_WORK_CHANGE], sums[TALLY_DRY_UNPRICED_HOURS]);
    if (isnan(saving)) {
        buf_add_text(out, " What enforcing would have saved is not known.");
        return;
    }
    if (spend > 0)
        text_format(enforced->difference, sizeof enforced->difference, "%s was paid",
                    summary_compare(spend - saving, spend).text);
    long long restarts = llround(sums[TALLY_DRY_RESTARTS]);
    if (!restarts && fabs(saving) < CENT) {
        buf_add_text(out, " Enforced, the policies would have resized nothing.");
        return;
    }
    double nodes = sums[TALLY_DRY_NODE_SAVING], same_work = sums[TALLY_DRY_SAME_WORK_SAVING];
    buf_printf(out, " Enforced, the policies would have %s %s%s, for %lld restart%s",
               saving >= 0 ? "saved" : "cost", summary_money(fabs(saving)).text,
               saving >= 0 ? "" : " more", restarts, text_plural(restarts));
    if (saving >= 0 && nodes >= 0)
        buf_printf(out, "; %s would have left the bill with emptied nodes",
                   summary_money(nodes).text);
    buf_add_text(out, ".");
    if (fabs(same_work - saving) >= CENT)
        buf_printf(out, " The jobs would have done %s work: on the same work, that is a %s of %s.",
                   sums[TALLY_DRY_WORK_CHANGE] > 0 ? "more" : "less",
                   same_work >= 0 ? "saving" : "loss", summary_money(fabs(same_work)).text);
}

static void explain_difference(struct summary *summary, const struct report_row *total)
{
    const double *sums = total->sums;
    double by_spot = figure_value(total, FIGURE_ON_DEMAND_BASELINE) - sums[TALLY_FIXED_SPEND];
    double premium = sums[TALLY_ON_DEMAND_PREMIUM], by_size = sums[TALLY_SAVING] + premium;
    if (by_spot >= CENT)
        summary_add_cause(summary, "Spot prices save %s against on demand, before any resize.",
                          summary_money(by_spot).text);
    if (premium >= CENT)
        summary_add_cause(summary, "Workers that ran on demand cost %s more than on spot.",
                          summary_money(premium).text);
    if (by_size >= CENT)
        summary_add_cause(summary,
                          "Resizing saved %s, of which %s was on nodes that then went. Resizes: "
                          "%.0f, which lost %s minutes.",
                          summary_money(by_size).text, summary_money(sums[TALLY_FREED_SAVING]).text,
                          sums[TALLY_RESIZES], figure_text(total, FIGURE_MINUTES_LOST).text);
    else if (by_size <= -CENT)
        summary_add_cause(summary,
                          "Growth beyond the owners' sizes cost %s more than shrinks saved.",
                          summary_money(-by_size).text);
    double useful = figure_value(total, FIGURE_USEFUL_WORK);
    if (sums[TALLY_USAGE_HOURS] >= 0.9 * sums[TALLY_HOURS] && !isnan(useful))
        summary_add_cause(summary, "Of %s GPU-hours held, %s were seen to do useful work.",
                          figure_text(total, FIGURE_GPU_HOURS).text, figure_format(useful, 1).text);
}

static void explain_bill(struct summary *summary, const struct report_row *total)
{
    static const struct {
        enum tally tally;
        const char *name;
    } parts[] = {
        {TALLY_UNUSED_SPEND, "their unused parts"}, {TALLY_BOOTING_SPEND, "booting"},
        {TALLY_EMPTY_SPEND, "empty nodes"},         {TALLY_PLACEHOLDER_SPEND, "placeholders"},
        {TALLY_OTHERS_SPEND, "other workloads"},
    };
    double bill = figure_value(total, FIGURE_NODE_SPEND), workers = bill;
    if (!(bill >= CENT))
        return;
    AUTO_BUF text = BUF(KIB);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        workers -= total->sums[parts[i].tally];
        if (total->sums[parts[i].tally] >= CENT)
            buf_printf(&text, ", %s for %s", summary_money(total->sums[parts[i].tally]).text,
                       parts[i].name);
    }
    if (text.size)
        summary_add_cause(summary, "Whole, the jobs' nodes cost %s: %s for the workers%s.",
                          summary_money(bill).text, summary_money(workers).text, buf_text(&text));
    else
        summary_add_cause(summary, "No part of the jobs' nodes stood unused.");
}

struct summary summary_of(const struct report *report, const struct report_row *total)
{
    if (report->results)
        return summary_of_replay(report->results);
    struct summary summary = {0};
    AUTO_BUF headline = BUF(8 * KIB);
    double spend = figure_value(total, FIGURE_SPEND);
    char currency[16];
    text_copy(currency, sizeof currency, total->currency);
    if (isnan(spend))
        buf_add_text(&headline, "What the jobs cost is not known.");
    else
        buf_printf(&headline, "%s jobs' workers cost %s%s%s%s.",
                   total->dry_run ? "In a dry run, the" : "The",
                   total->sums[TALLY_UNPRICED_HOURS] >= NOTABLE_HOURS ? "at least " : "",
                   summary_money(spend).text, *currency ? " " : "", currency);
    add_alternative(&summary, "Paid", spend)->is_paid = true;
    if (total->dry_run)
        tell_forecast(&summary, total, &headline);
    add_baseline(&summary, total, "Fixed size on demand",
                 figure_value(total, FIGURE_ON_DEMAND_BASELINE));
    add_baseline(&summary, total, "Fixed size on spot", figure_value(total, FIGURE_FIXED_SPEND));
    const struct alternative *end = summary.alternatives.items + summary.alternatives.count;
    if (!total->dry_run && !isnan(spend))
        tell_comparison(total, end - 2, end - 1, &headline);
    explain_difference(&summary, total);
    explain_bill(&summary, total);
    summary.headline = buf_take(&headline);
    return summary;
}

void summary_clear(struct summary *summary)
{
    free(summary->headline);
    VEC_CLEAR(&summary->alternatives);
    text_list_clear(&summary->causes);
}
