/* The report as one HTML page. */
#include "agent/report/figures.h"
#include "agent/report/formats.h"
#include "agent/report/plot.h"
#include "agent/report/summary.h"

#include <math.h>

enum {
    MOST_PAGE_ROWS = 500
};

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<link rel=\"icon\" href=\"data:,\">\n<title>gputide report</title>\n";

static const char style[] =
    "<style>\n"
    ":root{color-scheme:light dark;--page:#fff;--ink:#1b2229;--soft:#59646f;--rule:#dde2e7;"
    "--card:#f4f6f8;--price:#b45309;--size:#1d5fd1;--util:#0b7d5b;--event:#c42b48}\n"
    "@media (prefers-color-scheme:dark){:root{--page:#12161b;--ink:#e4e8ec;--soft:#9ba6b2;"
    "--rule:#2e363f;--card:#1b2128;--price:#f2a94b;--size:#72a7ff;--util:#4fcfa2;"
    "--event:#ff7b91}}\n"
    "body{margin:0 auto;max-width:72rem;padding:1rem 1rem 3rem;background:var(--page);"
    "color:var(--ink);font:15px/1.45 system-ui,sans-serif}\n"
    "h1{font-size:1.5rem;margin:.5rem 0 0}h2{font-size:1.2rem;margin:2.2rem 0 .5rem}\n"
    "h3{font-size:1rem;margin:1.6rem 0 0}h3,p,li{overflow-wrap:anywhere}\n"
    "p{margin:.3rem 0}ul{padding-left:1.2rem}a{color:var(--size)}.soft,time{color:var(--soft)}\n"
    "p.soft,.key,.marks{font-size:.85rem}time{white-space:nowrap}\n"
    ".headline{font-size:1.15rem;max-width:56rem;margin:1.1rem 0 .8rem}h3+ul{margin:.3rem 0}\n"
    ".bars{list-style:none;margin:0;padding:.4rem .9rem;background:var(--card);border-radius:6px}\n"
    ".bars li{display:grid;grid-template-columns:12rem 7rem 1fr;gap:0 1rem;padding:.35rem 0;"
    "align-items:center}\n"
    ".bars b{text-align:right;font-variant-numeric:tabular-nums;white-space:nowrap}\n"
    ".bars small{grid-column:3;color:var(--soft)}.bars em{color:var(--event);font-style:normal}\n"
    ".bars i{display:block;height:1rem;border-radius:2px;background:var(--soft)}\n"
    ".paid{font-weight:600}.paid i{background:var(--size)}\n"
    ".unlike i{background:repeating-linear-gradient(135deg,var(--soft) 0 2px,#0000 0 6px)}\n"
    ".scroll{overflow-x:auto;margin-bottom:1rem}\n"
    "table{border-collapse:collapse;width:100%;font-size:.9rem;"
    "font-variant-numeric:tabular-nums}\n"
    "th,td{padding:.3rem .5rem;border-bottom:1px solid var(--rule);text-align:right}\n"
    "td{white-space:nowrap}thead th{color:var(--soft);font-weight:500;vertical-align:bottom}\n"
    ".name{text-align:left;font-weight:400;overflow-wrap:anywhere;padding-left:0;width:22%}\n"
    ".name small{display:block;color:var(--soft)}\n"
    ".modelled{font-style:italic}.tag{border:1px solid var(--soft);border-radius:4px;"
    "padding:0 .3em;font-size:.75rem;color:var(--soft);white-space:nowrap}\n"
    ".plot{padding:.4rem .4rem 0 2.7rem}svg{overflow:visible}\n"
    "text{font-size:11px;fill:var(--soft)}text.title{font-size:12px;fill:var(--ink);"
    "paint-order:stroke;stroke:var(--page);stroke-width:5px}\n"
    "path{fill:none;stroke-width:1.7;vector-effect:non-scaling-stroke;stroke-linejoin:round}\n"
    ".grid{stroke:var(--rule)}.tick{stroke:var(--soft)}.blind{fill:var(--soft);opacity:.22}\n"
    ".price{stroke:var(--price)}.size{stroke:var(--size)}.util{stroke:var(--util)}\n"
    ".running{fill:var(--size);opacity:.16}.fixed{stroke:var(--soft);stroke-dasharray:5 4}\n"
    ".would{stroke:var(--size);stroke-dasharray:2 3}\n"
    ".mark{color:var(--ink)}.event{color:var(--event)}\n"
    ".mark path{fill:currentColor}.mark line{stroke:currentColor;opacity:.16}\n"
    ".rehearsal path{fill:var(--page);stroke:currentColor;stroke-width:1.2}\n"
    ".mark:hover line{opacity:1}\n"
    ".key{display:flex;flex-wrap:wrap;gap:.2rem 1.1rem;list-style:none;padding:0;margin:0}\n"
    ".key svg{width:22px;height:12px;margin-right:.35rem}\n"
    "summary{cursor:pointer}.marks{list-style:none;padding:0}\n"
    ".marks li{padding:.25rem 0;border-bottom:1px solid var(--rule)}\n"
    "@media (max-width:44rem){.minor,thead{display:none}table,tbody{display:block}\n"
    ".headline{font-size:1.02rem}.bars li{grid-template-columns:1fr auto}\n"
    ".bars div,.bars small{grid-column:1/-1}\n"
    "tr{display:grid;grid-template-columns:repeat(auto-fill,minmax(6.4rem,1fr));"
    "padding:.4rem 0;border-bottom:1px solid var(--rule)}\n"
    "th,td{border:0;padding:.15rem 0;text-align:left;align-self:end}\n"
    ".name{grid-column:1/-1;width:auto;font-weight:600}.name small{font-weight:400}\n"
    "td::before{content:attr(data-heading);display:block;white-space:normal;font-size:.72rem;"
    "color:var(--soft)}}\n"
    "</style>\n</head>\n<body>\n";

static const struct {
    const char *drawing, *meaning;
} key[] = {
    {"<path class=\"size\" d=\"M-11 0H11\"/>", "size asked for"},
    {"<path class=\"running\" d=\"M-11-6H11V6H-11Z\"/>", "workers running"},
    {"<path class=\"fixed\" d=\"M-11 0H11\"/>", "fixed size"},
    {"<g class=\"mark\"><path d=\"M-6-5-1 4H-11ZM6 5 11-4H1Z\"/></g>", "resize"},
    {"<g class=\"mark\"><path d=\"M-4-4H4V4H-4Z\"/></g>", "restart at the same size"},
    {"<g class=\"mark rehearsal\"><path d=\"M0 5 5-4H-5Z\"/></g>", "decided, not made"},
    {"<g class=\"mark event\"><path d=\"M0-5 4 0 0 5-4 0Z\"/></g>", "notice or resize by hand"},
    {"<path class=\"blind\" d=\"M-11-6H11V6H-11Z\"/>", "unobserved"},
    /* Only for a dry run. */
    {"<path class=\"would\" d=\"M-11 0H11\"/>", "size had it been enforced"},
};

/* In a replay the heading says it once for all. */
static bool is_starred(const struct report *report, enum figure_id id)
{
    return !report->results && figure_is_modelled(report, id);
}

static void add_alternative(const struct alternative *alternative, double most, bool starred,
                            struct buf *out)
{
    buf_printf(out, "<li%s><span>",
               alternative->is_paid   ? " class=\"paid\""
               : *alternative->caveat ? " class=\"unlike\""
                                      : "");
    html_add_text(out, alternative->title);
    buf_printf(out, "%s</span><b>%s</b><div><i style=\"width:%.1f%%\"></i></div><small>",
               starred ? "*" : "", summary_money(alternative->cost).text,
               alternative->cost > 0 ? 100 * alternative->cost / most : 0);
    if (*alternative->caveat) {
        buf_add_text(out, "<em>not like for like: it ");
        html_add_text(out, alternative->caveat);
        buf_add_text(out, *alternative->difference ? "</em>; " : "</em>");
    }
    html_add_text(out, alternative->difference);
    buf_add_text(out, "</small></li>\n");
}

static void add_list(const struct text_list *sentences, struct buf *out)
{
    buf_add_text(out, "<ul>\n");
    VEC_FOREACH (sentence, sentences) {
        buf_add_text(out, "<li>");
        html_add_text(out, *sentence);
        buf_add_text(out, "</li>\n");
    }
    buf_add_text(out, "</ul>\n");
}

static void add_summary(const struct report *report, const struct report_row *total,
                        struct buf *out)
{
    AUTO_SUMMARY summary = summary_of(report, total);
    double most = 0;
    VEC_FOREACH (alternative, &summary.alternatives)
        most = fmax(most, alternative->cost);
    buf_add_text(out, "<p class=\"headline\">");
    html_add_text(out, summary.headline);
    buf_add_text(out, "</p>\n<ul class=\"bars\">\n");
    VEC_FOREACH (alternative, &summary.alternatives)
        add_alternative(alternative, most, !report->results && !alternative->is_paid, out);
    buf_add_text(out, "</ul>\n");
    if (!summary.causes.count)
        return;
    buf_add_text(out, "<h3>Why they differ</h3>\n");
    add_list(&summary.causes, out);
}

static void add_name(const struct report *report, const struct report_table *table,
                     const struct report_row *row, struct buf *out)
{
    const struct timeline *plotted = NULL;
    VEC_FOREACH (timeline, &report->timelines)
        if (table->by.job && text_equal(timeline->job, row->job))
            plotted = timeline;
    buf_add_text(out, "<th class=\"name\" scope=\"row\">");
    if (plotted)
        buf_printf(out, "<a href=\"#plot-%td\">", plotted - report->timelines.items);
    html_add_text(out, table->by.job      ? row->job
                       : table->by.rule   ? report_rule_name(row)
                       : table->by.policy ? row->policy
                                          : report_period_name(table->by.period, row->period).text);
    buf_add_text(out, plotted ? "</a>" : "");
    bool mixed = report_has_several_currencies(report);
    bool has_policy = table->by.job || table->by.rule;
    AUTO_FREE char *detail = xasprintf("%s%s%s", has_policy ? row->policy : "",
                                       has_policy && mixed ? ", " : "", mixed ? row->currency : "");
    buf_add_text(out, "<small>");
    html_add_text(out, detail);
    buf_printf(out, "%s</small></th>", row->dry_run ? " <span class=\"tag\">dry run</span>" : "");
}

static void add_table(const struct report *report, const struct report_table *table,
                      const struct figure_set *set, struct buf *out)
{
    static const char *const periods[] = {"Policy", "Day", "Week of", "Month"};
    buf_printf(out,
               "<p>%s</p>\n<div class=\"scroll\" tabindex=\"0\"><table>\n<thead><tr>"
               "<th class=\"name\">%s</th>",
               set->title,
               table->by.job    ? "Job and policy"
               : table->by.rule ? "Last resized by"
                                : periods[table->by.period]);
    for (const enum figure_id *id = set->ids; *id != FIGURE_COUNT; id++)
        buf_printf(out, "<th>%s%s</th>", figures[*id].heading, is_starred(report, *id) ? "*" : "");
    buf_add_text(out, "</tr></thead>\n<tbody>\n");
    size_t shown = 0;
    for (const struct report_row *row = table->rows; row && shown++ < MOST_PAGE_ROWS;
         row = row->hh.next) {
        if (!set->has_row(row))
            continue;
        buf_add_text(out, "<tr>");
        add_name(report, table, row, out);
        for (const enum figure_id *id = set->ids; *id != FIGURE_COUNT; id++)
            buf_printf(out, "<td data-heading=\"%s%s>%s</td>", figures[*id].heading,
                       is_starred(report, *id) ? "*\" class=\"modelled\"" : "\"",
                       figure_text(row, *id).text);
        buf_add_text(out, "</tr>\n");
    }
    buf_add_text(out, "</tbody></table></div>\n");
}

static void add_tables(const struct report *report, const struct report_table *table,
                       struct buf *out)
{
    buf_printf(out, "<h2>By %s</h2>\n",
               table->by.job      ? "job"
               : table->by.rule   ? "rule"
               : table->by.policy ? "policy"
                                  : period_word(table->by.period));
    if (HASH_COUNT(table->rows) > MOST_PAGE_ROWS)
        buf_printf(out, "<p class=\"soft\">The first %d rows of %u.</p>\n", MOST_PAGE_ROWS,
                   HASH_COUNT(table->rows));
    struct figure_sets sets = figure_sets_of(report);
    for (size_t i = 0; sets.of[i]; i++)
        add_table(report, table, sets.of[i], out);
}

static void add_plots(const struct report *report, struct buf *out)
{
    buf_add_text(out, "<h2>Over time</h2>\n<ul class=\"key\">\n");
    bool has_dry_run = false;
    for (const struct report_row *row = report->totals.rows; row; row = row->hh.next)
        has_dry_run |= row->dry_run;
    for (size_t i = 0; i < COUNT_OF(key) - !has_dry_run; i++)
        buf_printf(out, "<li><svg viewBox=\"-11 -6 22 12\" aria-hidden=\"true\">%s</svg>%s</li>\n",
                   key[i].drawing, key[i].meaning);
    buf_add_text(out, "</ul>\n");
    if (report->timelines.count < report->job_count)
        buf_printf(out, "<p class=\"soft\">The %zu jobs that spent the most, of %zu.</p>\n",
                   report->timelines.count, report->job_count);
    VEC_FOREACH (timeline, &report->timelines) {
        buf_printf(out, "<h3 id=\"plot-%td\">", timeline - report->timelines.items);
        html_add_text(out, timeline->job);
        buf_add_text(out, "</h3>\n");
        report_plot(timeline, out);
    }
}

static void add_notes(const struct report *report, struct buf *out)
{
    CLEANUP(text_list_clear) struct text_list notes = {0};
    figure_notes(report, &notes);
    if (!notes.count)
        return;
    buf_add_text(out, "<h3>Notes</h3>\n");
    add_list(&notes, out);
}

void report_write_page(const struct report *report, struct buf *out)
{
    buf_printf(out,
               "%s%s<h1>gputide %s</h1>\n<p class=\"soft\"><time>%s</time> to <time>%s UTC</time>. "
               "%s A dash is a figure "
               "that is not known.</p>\n",
               head, style, report->results ? "replay" : "report", report_time(report->since).text,
               report_time(report->until).text,
               report->results ? "Every figure is modelled."
                               : "Figures with a * are modelled, and the others measured.");
    if (json_text_at(report->results, "label")) {
        buf_add_text(out, "<p class=\"soft\">");
        html_add_text(out, json_text_at(report->results, "label"));
        buf_add_text(out, "</p>\n");
    }
    for (const struct report_row *row = report->totals.rows; row; row = row->hh.next)
        add_summary(report, row, out);
    if (!report->totals.rows)
        buf_add_text(out, "<p>There is no job in that time.</p>\n");
    add_notes(report, out);
    for (size_t i = 0; report->totals.rows && i < report->tables.count; i++) {
        add_tables(report, &report->tables.items[i], out);
        if (i == 0)
            add_plots(report, out);
    }
    buf_add_text(out, "</body>\n</html>\n");
}
