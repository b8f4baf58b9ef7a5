#include "agent/report/formats.h"

#include "agent/report/figures.h"
#include "agent/report/summary.h"
#include "base/columns.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum {
    NOTE_WIDTH = 100
};

/* --- Text --- */

static void add_heading(struct columns *columns, const char *heading, bool modelled)
{
    struct short_text capitals;
    text_copy(capitals.text, sizeof capitals.text, heading);
    for (char *letter = capitals.text; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    columns_add(columns, "%s%s", capitals.text, modelled ? "*" : "");
}

static void add_rows(struct columns *columns, const struct report *report, bool as_totals,
                     const struct figure_set *set)
{
    struct report_split by = report->tables.items[0].by;
    const struct report_row *row = as_totals ? report->totals.rows : report->tables.items[0].rows;
    for (; row; row = row->hh.next) {
        if (!set->has_row(row))
            continue;
        struct short_text period = report_period_name(by.period, row->period);
        const char *labels[] = {by.period ? period.text : NULL, by.job ? row->job : NULL,
                                by.policy ? row->policy : NULL,
                                by.rule ? report_rule_name(row) : NULL};
        bool first = true;
        for (size_t i = 0; i < COUNT_OF(labels); i++) {
            if (!labels[i])
                continue;
            columns_add(columns, "%s%s",
                        !as_totals ? labels[i]
                        : first    ? "total"
                                   : "",
                        first && row->dry_run ? " (dry run)" : "");
            first = false;
        }
        if (report_has_several_currencies(report))
            columns_add(columns, "%s", row->currency);
        for (const enum figure_id *id = set->ids; *id != FIGURE_COUNT; id++)
            columns_add(columns, "%s", figure_text(row, *id).text);
        columns_end_row(columns);
    }
}

static void print_set(const struct report *report, const struct figure_set *set, FILE *out)
{
    const struct report_table *table = &report->tables.items[0];
    struct columns columns = {0};
    if (table->by.period)
        add_heading(&columns, period_word(table->by.period), false);
    if (table->by.job)
        add_heading(&columns, "job", false);
    if (table->by.policy)
        add_heading(&columns, "policy", false);
    if (table->by.rule)
        add_heading(&columns, "rule", false);
    if (report_has_several_currencies(report))
        add_heading(&columns, "currency", false);
    for (const enum figure_id *id = set->ids; *id != FIGURE_COUNT; id++)
        add_heading(&columns, figures[*id].heading, figure_is_modelled(report, *id));
    columns_end_row(&columns);
    add_rows(&columns, report, false, set);
    if (HASH_COUNT(table->rows) > HASH_COUNT(report->totals.rows))
        add_rows(&columns, report, true, set);
    fprintf(out, "\n%s:\n", set->title);
    columns_print(&columns, out, "  ");
}

static void print_wrapped(const char *text, FILE *out)
{
    while (strlen(text) > NOTE_WIDTH) {
        const char *space = memrchr(text, ' ', NOTE_WIDTH + 1);
        if (!space)
            break;
        fprintf(out, "%.*s\n", (int)(space - text), text);
        text = space + 1;
    }
    fprintf(out, "%s\n", text);
}

static void print_summary(const struct report *report, const struct report_row *total, FILE *out)
{
    AUTO_SUMMARY summary = summary_of(report, total);
    fputc('\n', out);
    print_wrapped(summary.headline, out);
    VEC_FOREACH (cause, &summary.causes)
        print_wrapped(*cause, out);
}

void report_print_text(const struct report *report, FILE *out)
{
    const struct report_row *totals = report->totals.rows;
    char currency[16];
    text_copy(currency, sizeof currency,
              totals && !report_has_several_currencies(report) ? totals->currency : "");
    fprintf(out, "From %s to %s UTC%s%s.\n", report_time(report->since).text,
            report_time(report->until).text, *currency ? ", in " : "", currency);
    for (const struct report_row *total = totals; total; total = total->hh.next)
        print_summary(report, total, out);
    struct figure_sets sets = figure_sets_of(report);
    for (size_t i = 0; sets.of[i]; i++)
        print_set(report, sets.of[i], out);
    fputs(totals ? "\n* Modelled; the other figures are measured. A dash is a figure that is not "
                   "known.\n"
                 : "The ledger has no job in that time.\n",
          out);
    CLEANUP(text_list_clear) struct text_list notes = {0};
    figure_notes(report, &notes);
    VEC_FOREACH (note, &notes)
        print_wrapped(*note, out);
}

/* --- CSV and JSON --- */

/* Nine digits: sums carry the rounding of their slices beyond that. */
static struct short_text number_text(double value)
{
    struct short_text text;
    text_format(text.text, sizeof text.text, fabs(value) >= 1e9 ? "%.0f" : "%.9g",
                fabs(value) < 1e-15 ? 0 : value);
    return text;
}

static bool starts_formula(const char *text)
{
    static const char *const starts[] = {"=", "+", "-", "@", "＝", "＋", "－", "＠"};
    text += strspn(text, " \"");
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text_starts(text, starts[i]))
            return true;
    return false;
}

/* Where the comma is the decimal mark, a spreadsheet also starts a cell after a semicolon. */
static void print_cell(const char *raw, FILE *out)
{
    AUTO_FREE char *text = xstrdup(raw);
    text_copy(text, strlen(raw) + 1, raw);
    fputc('"', out);
    for (const char *at = text; *at; at++) {
        if ((at == text || at[-1] == ';') && starts_formula(at))
            fputc('\'', out);
        if (*at == '"')
            fputc('"', out);
        fputc(*at, out);
    }
    fputs("\",", out);
}

void report_print_csv(const struct report *report, FILE *out)
{
    struct report_split by = report->tables.items[0].by;
    fprintf(out, "%s%s%s%scurrency,dry_run", by.period ? "period," : "", by.job ? "job," : "",
            by.policy ? "policy," : "", by.rule ? "rule," : "");
    for (enum figure_id id = 0; id < FIGURE_COUNT; id++)
        fprintf(out, ",%s", figures[id].name);
    fputs("\r\n", out);
    for (const struct report_row *row = report->tables.items[0].rows; row; row = row->hh.next) {
        if (by.period)
            print_cell(report_period_name(by.period, row->period).text, out);
        if (by.job)
            print_cell(row->job, out);
        if (by.policy)
            print_cell(row->policy, out);
        if (by.rule)
            print_cell(row->rule, out);
        print_cell(row->currency, out);
        fputs(row->dry_run ? "true" : "false", out);
        for (enum figure_id id = 0; id < FIGURE_COUNT; id++) {
            double value = figure_value(row, id);
            fprintf(out, ",%s", isfinite(value) ? number_text(value).text : "");
        }
        fputs("\r\n", out);
    }
}

json_t *report_row_to_json(const struct report_row *row, struct report_split by)
{
    json_t *object = json_object();
    if (by.period)
        json_set_text(object, "period", report_period_name(by.period, row->period).text);
    if (by.job)
        json_set_text(object, "job", row->job);
    if (by.policy)
        json_set_text(object, "policy", row->policy);
    if (by.rule)
        json_set_text(object, "rule", *row->rule ? row->rule : NULL);
    json_set_text(object, "currency", *row->currency ? row->currency : NULL);
    json_set_bool(object, "dry_run", row->dry_run);
    for (enum figure_id id = 0; id < FIGURE_COUNT; id++) {
        double value = figure_value(row, id);
        bool is_count = id == FIGURE_RESIZES || id == FIGURE_DRY_RESIZES ||
                        id == FIGURE_DRY_RESTARTS || id == FIGURE_DRY_MIGRATIONS;
        if (isfinite(value) && is_count && value < 1e15)
            json_set_int(object, figures[id].name, llround(value));
        else
            json_set_real(object, figures[id].name, strtod(number_text(value).text, NULL));
    }
    return object;
}

/* A row at a time: as one tree, the most rows would take 800 MB. */
static void print_rows(const char *key, const struct report_table *table, FILE *out)
{
    fprintf(out, "\n  \"%s\": [", key);
    for (const struct report_row *row = table->rows; row; row = row->hh.next) {
        AUTO_JSON *object = report_row_to_json(row, table->by);
        fputs("\n    ", out);
        json_print(object, out, 0);
        fputs(row->hh.next ? "," : "\n  ", out);
    }
    fputs("],", out);
}

void report_print_json(const struct report *report, FILE *out)
{
    fputc('{', out);
    print_rows("rows", &report->tables.items[0], out);
    print_rows("totals", &report->totals, out);
    AUTO_JSON *value = json_object();
    json_set_time(value, "since", report->since);
    json_set_time(value, "until", report->until);
    json_t *unobserved = json_child_array(value, "unobserved");
    VEC_FOREACH (span, &report->unobserved) {
        json_t *object = json_append_object(unobserved);
        json_set_time(object, "since", span->start);
        json_set_time(object, "until", span->end);
    }
    for (enum figure_id id = 0; id < FIGURE_COUNT; id++)
        json_set_text(json_child_object(value, "basis"), figures[id].name,
                      figure_is_modelled(report, id) ? "modelled" : "measured");
    CLEANUP(text_list_clear) struct text_list notes = {0};
    figure_notes(report, &notes);
    json_t *sentences = json_child_array(value, "notes");
    VEC_FOREACH (note, &notes)
        json_array_append_new(sentences, json_text(*note));
    json_print(value, out, JSON_INDENT(2) | JSON_EMBED);
    fputs("}\n", out);
}
