/* The results of a replay, as tables for the terminal. */
#include "agent/cli/print.h"
#include "agent/cli/replay.h"
#include "agent/replay/results.h"
#include "agent/report/figures.h"

#include <math.h>

static const char *const csv_figures[] = {"cost",
                                          "useful_work",
                                          "cost_per_useful_work",
                                          "mean_completion_seconds",
                                          "resizes",
                                          "restarts",
                                          "missed_deadlines",
                                          "saving",
                                          "saving_per_useful_work",
                                          NULL};

void replay_print_decisions(const json_t *decisions)
{
    if (!json_array_size(decisions))
        return;
    struct columns table = {0};
    size_t index;
    json_t *row;
    AUTO_JSON *pools = json_object(); /* by job, as last printed */
    columns_heading(&table, "TIME\tJOB\tSIZE\tREASON\tWHY");
    json_array_foreach (decisions, index, row) {
        columns_add(&table, "%s", time_format(json_time_at(row, "time")).text);
        columns_add(&table, "%s", print_text(row, "job"));
        columns_add(&table, "%d -> %d", print_int(row, "from"), print_int(row, "to"));
        columns_add(&table, "%s", print_text(row, "reason"));
        const char *job = print_text(row, "job"), *pool = print_text(row, "pool");
        bool is_news = *pool && !text_equal(pool, json_string_value(json_object_get(pools, job)));
        json_object_set_new(pools, job, json_string(pool));
        columns_add(&table, "%s%s%s", print_text(row, "message"), is_news ? "; now " : "",
                    is_news ? pool : "");
        columns_end_row(&table);
    }
    columns_print(&table, stdout, "");
    putchar('\n');
}

static struct short_text outcome_of(const json_t *row)
{
    struct short_text outcome = {"-"};
    msec finished = json_time_at(row, "finished"), deadline = json_time_at(row, "deadline");
    if (finished && deadline)
        text_format(outcome.text, sizeof outcome.text, "%s %s",
                    duration_format(llabs(deadline - finished)).text,
                    finished > deadline ? "LATE" : "early");
    else if (finished)
        outcome = time_format(finished);
    else if (print_int(row, "missed_deadlines"))
        outcome = (struct short_text){"no: LATE"};
    return outcome;
}

static void print_jobs(const json_t *report)
{
    struct columns table = {0};
    size_t index;
    json_t *row;
    columns_heading(&table, "JOB\tPOLICY\tCOST\tUSEFUL WORK\tRESIZES\tEVICTIONS\tLOST\tFINISHED");
    json_array_foreach (json_at(report, "jobs"), index, row) {
        columns_add(&table, "%s", print_text(row, "job"));
        columns_add(&table, "%s", print_text(row, "policy"));
        columns_add(&table, "%.2f", json_real_at(row, "cost", 0));
        columns_add(&table, "%.1fh", json_real_at(row, "useful_work", 0));
        columns_add(&table, "%d", print_int(row, "resizes"));
        columns_add(&table, "%d", print_int(row, "evictions"));
        columns_add(&table, "%s",
                    duration_format(llround(json_real_at(row, "minutes_lost", 0) * MINUTE)).text);
        columns_add(&table, "%s", outcome_of(row).text);
        columns_end_row(&table);
    }
    columns_print(&table, stdout, "");
    printf("\nCost %.2f %s: %.2f on spot, %.2f on demand, %.2f in restarts, %.2f in moves.\n",
           json_real_at(report, "cost", 0), print_text(report, "currency"),
           json_real_at(report, "spot_cost", 0), json_real_at(report, "on_demand_cost", 0),
           json_real_at(report, "restart_cost", 0), json_real_at(report, "move_cost", 0));
    if (json_real_at(report, "unused_cost", 0) >= 0.005)
        printf("The other %.2f paid for GPUs that no worker held.\n",
               json_real_at(report, "unused_cost", 0));
    if (json_real_at(report, "unpriced_hours", 0) > 0)
        printf("For %.1f job-hours a price was not known, which the cost leaves out.\n",
               json_real_at(report, "unpriced_hours", 0));
    double completion = json_real_at(report, "mean_completion_seconds", NAN);
    if (json_array_size(json_at(report, "jobs")) > 1 && !isnan(completion))
        printf("A job took %s from its arrival to its end, on average.\n",
               duration_format(llround(completion) * SECOND).text);
}

static struct short_text figure_at(const json_t *row, const char *key, int decimals)
{
    return figure_format(json_real_at(row, key, NAN), decimals);
}

static struct short_text percent_saved(const json_t *row)
{
    struct short_text text = {"-"};
    double share = json_real_at(row, "saving_per_useful_work", NAN);
    if (!isnan(share))
        text_format(text.text, sizeof text.text, "%s%%", figure_format(100 * share, 0).text);
    return text;
}

static void add_comparison(struct columns *table, const char *name, const json_t *row,
                           double optimum, bool is_timed)
{
    double cost = json_real_at(row, "cost", 0);
    bool is_bound = json_is_false(json_at(row, "exact"));
    columns_add(table, "%s%s", name, is_bound ? " (a lower bound)" : "");
    columns_add(table, "%.2f", cost);
    if (optimum > 0)
        columns_add(table, "%.3f", cost / optimum);
    if (json_at(row, "resizes")) {
        columns_add(table, "%.1fh", json_real_at(row, "useful_work", 0));
        columns_add(table, "%s", figure_at(row, "cost_per_useful_work", 4).text);
        double completion = json_real_at(row, "mean_completion_seconds", NAN);
        if (is_timed)
            columns_add(table, "%s",
                        isnan(completion) ? "-"
                                          : duration_format(llround(completion) * SECOND).text);
        columns_add(table, "%d", print_int(row, "resizes"));
        columns_add(table, "%d", print_int(row, "missed_deadlines"));
        const char *caveat = json_string_value(json_at(row, "caveat"));
        columns_add(table, "%s%s%s", percent_saved(row).text, caveat ? "; it " : "",
                    caveat ? caveat : "");
    }
    columns_end_row(table);
}

static void print_comparison(const json_t *report)
{
    struct columns table = {0};
    double optimum = json_real_at(report, "baselines." OPTIMUM ".cost", 0);
    const char *name;
    json_t *row;
    bool is_timed = json_is_number(json_at(report, "mean_completion_seconds")) &&
                    json_array_size(json_at(report, "jobs")) > 1;
    AUTO_FREE char *heading =
        xasprintf("RUN\tCOST\t%sUSEFUL WORK\tPER HOUR\t%sRESIZES\tLATE\tPOLICY SAVES PER HOUR",
                  optimum > 0 ? "OVER OPTIMUM\t" : "", is_timed ? "A JOB TOOK\t" : "");
    columns_heading(&table, heading);
    add_comparison(&table, "this policy", report, optimum, is_timed);
    json_object_foreach (json_at(report, "baselines"), name, row)
        add_comparison(&table, name, row, optimum, is_timed);
    putchar('\n');
    columns_print(&table, stdout, "");
    AUTO_BUF unmodelled = BUF(KIB);
    json_object_foreach (json_at(report, "not_compared"), name, row) {
        if (text_equal(json_string_value(row), NOT_IN_CLUSTER))
            buf_printf(&unmodelled, "%s%s", unmodelled.size ? ", " : "", name);
        else
            printf("Not compared: %s %s.\n", name, json_string_value(row));
    }
    if (unmodelled.size)
        printf("Not modelled in a cluster: %s.\n", buf_text(&unmodelled));
}

static void print_csv_row(const char *name, const json_t *row)
{
    printf("%s", name);
    for (const char *const *key = csv_figures; *key; key++) {
        putchar(',');
        if (json_is_number(json_at(row, *key)))
            printf("%.15g", json_real_at(row, *key, 0));
    }
    /* A caveat has no quotes, and no text of the user's. */
    const char *caveat = json_string_value(json_at(row, "caveat"));
    printf(",\"%s\"\n", caveat ? caveat : "");
}

void replay_print_csv(const json_t *report)
{
    const char *name;
    json_t *row;
    printf("run");
    for (const char *const *key = csv_figures; *key; key++)
        printf(",%s", *key);
    puts(",caveat");
    print_csv_row("policy", report);
    json_object_foreach (json_at(report, "baselines"), name, row)
        print_csv_row(name, row);
}

void replay_print_results(const struct scenario *scenario, const json_t *report)
{
    char label[200];
    text_copy(label, sizeof label, print_text(report, "label"));
    if (*label)
        puts(label);
    printf("Modelled from %s to %s, in ticks of %s.\n\n", time_format(scenario->start).text,
           time_format(json_time_at(report, "end")).text,
           duration_format(scenario->settings->tick).text);
    replay_print_decisions(json_at(report, "decisions"));
    print_jobs(report);
    if (json_at(report, "baselines") || json_at(report, "not_compared"))
        print_comparison(report);
}
