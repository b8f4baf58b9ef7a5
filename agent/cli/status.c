/* `gputide status`: jobs and source health. */
#include "agent/cli/status.h"

#include "agent/cli/command.h"
#include "agent/cli/print.h"
#include "agent/core/control.h"

json_t *status_fetch(const char *state_dir, struct error *error)
{
    AUTO_JSON *request = json_pack("{ss}", "command", "status");
    struct control_client *client = control_connect(state_dir, request, error);
    AUTO_JSON *status = client ? control_receive(client, 30 * SECOND, error) : NULL;
    json_t *jobs = status ? json_child_array(status, "jobs") : NULL, *row = NULL;
    while (status && (row = control_receive(client, 30 * SECOND, error)) && !json_at(row, "end"))
        json_array_append_new(jobs, row);
    control_disconnect(client);
    if (!row)
        return NULL;
    json_decref(row);
    print_sort_by_job(jobs);
    return json_incref(status);
}

static void print_missing(const json_t *jobs)
{
    const json_t *row;
    size_t i;
    int workers = 0, short_jobs = 0;
    json_array_foreach (jobs, i, row) {
        workers += print_int(row, "missing");
        short_jobs += print_int(row, "missing") > 0;
    }
    if (workers)
        printf("%d worker%s not running, in %d job%s.\n", workers, workers == 1 ? " is" : "s are",
               short_jobs, text_plural(short_jobs));
}

static void print_headline(const json_t *status, msec now)
{
    bool dry_run = text_equal(print_text(status, "mode"), "dry-run");
    printf("gputide %s, %s, started %s\n", print_text(status, "version"),
           dry_run                           ? "dry run (nothing is changed)"
           : json_true_at(status, "standby") ? "standby"
                                             : "enforcing",
           print_relative(json_time_at(status, "started"), now).text);
    if (!json_true_at(status, "ready"))
        puts("Not ready: the cluster has not been read yet.");
    else if (json_text_at(status, "blind"))
        printf("Jobs may be missing or out of date: %s\n", print_text(status, "blind"));
    print_missing(json_at(status, "jobs"));
    struct columns table = {0};
    print_add_remarks(&table, status);
    columns_print(&table, stdout, "");
}

/* Per hour, and as a share of what the same workers would cost on demand. */
static void add_price(struct columns *table, const json_t *price)
{
    char share[32] = "", on_demand[40] = "";
    if (json_is_number(json_at(price, "ratio")))
        text_format(share, sizeof share, " (%.0f%%)", 100 * json_real_at(price, "ratio", 0));
    if (print_int(price, "on_demand_workers"))
        text_format(on_demand, sizeof on_demand, ", %d on demand",
                    print_int(price, "on_demand_workers"));
    if (json_is_object(price))
        columns_add(table, "%.2f/h%s%s", json_real_at(price, "hourly", 0), share, on_demand);
    else
        columns_add(table, "-");
}

static void print_jobs(const json_t *status, msec now)
{
    const json_t *jobs = json_at(status, "jobs"), *row;
    bool dry_run = text_equal(print_text(status, "mode"), "dry-run");
    if (!json_array_size(jobs)) {
        if (json_true_at(status, "ready") && !json_text_at(status, "blind"))
            puts("\nNo job matches a policy's selector.");
        return;
    }
    struct columns table = {0};
    size_t i;
    columns_heading(&table, "JOB\tPOLICY\tSIZE\tRUNNING\tBOUNDS\tWISH\tSHARE\tPRICE\tREASON\tWHY");
    json_array_foreach (jobs, i, row) {
        AUTO_FREE char *verdict = print_verdict(row, dry_run, now);
        columns_add(&table, "%s", print_text(row, "job"));
        columns_add(&table, "%s", print_text(row, "policy"));
        columns_add(&table, "%d", print_int(row, "size"));
        columns_add(&table, "%d", print_int(row, "running"));
        columns_add(&table, "%d-%d", print_int(row, "min"), print_int(row, "max"));
        columns_add(&table, "%d", print_int(row, "wish"));
        if (json_is_integer(json_at(row, "share")))
            columns_add(&table, "%d", print_int(row, "share"));
        else
            columns_add(&table, "-");
        add_price(&table, json_at(row, "price"));
        columns_add(&table, "%s", print_text(row, "reason"));
        columns_add(&table, "%s", verdict);
        columns_end_row(&table);
    }
    putchar('\n');
    columns_print(&table, stdout, "");
}

static void print_sources(const json_t *status, msec now)
{
    struct columns table = {0};
    const json_t *source;
    size_t i;
    columns_heading(&table, "SOURCE\tSTATE\tLAST SUCCESS\tNOTE");
    json_array_foreach (json_at(status, "sources"), i, source) {
        msec last_ok = json_time_at(source, "last_ok");
        columns_add(&table, "%s", print_text(source, "name"));
        columns_add(&table, "%s", print_text(source, "state"));
        columns_add(&table, "%s", last_ok ? print_relative(last_ok, now).text : "never");
        columns_add(&table, "%s",
                    print_text(source, json_text_at(source, "error") ? "error" : "note"));
        columns_end_row(&table);
    }
    putchar('\n');
    columns_print(&table, stdout, "");
}

static void print_complaints(const json_t *status)
{
    struct columns table = {0};
    const json_t *row, *item;
    size_t i, j;
    json_array_foreach (json_at(status, "sources"), i, row) {
        json_array_foreach (json_at(row, "refused"), j, item) {
            columns_add(&table, "%s", print_text(row, "name"));
            columns_add(&table, "set aside %s: %s", print_text(item, "item"),
                        print_text(item, "why"));
            columns_end_row(&table);
        }
    }
    json_array_foreach (json_at(status, "jobs"), i, row) {
        json_array_foreach (json_at(row, "warnings"), j, item) {
            columns_add(&table, "%s", print_text(row, "job"));
            columns_add(&table, "%s", json_string_value(item));
            columns_end_row(&table);
        }
    }
    if (table.cells.count)
        puts("\nWARNINGS");
    columns_print(&table, stdout, "");
}

static enum exit_status run_status(const struct invocation *invocation)
{
    AUTO_FREE char *state_dir = command_state_dir(invocation);
    if (!state_dir)
        return EXIT_USAGE;
    struct error error;
    AUTO_JSON *status = status_fetch(state_dir, &error);
    if (!status)
        return command_fail(EXIT_FAILED, "%s", error.text);
    if (invocation->json) {
        command_print_json(status);
        return EXIT_OK;
    }
    msec now = json_time_at(status, "time");
    print_headline(status, now);
    print_jobs(status, now);
    print_sources(status, now);
    print_complaints(status);
    return EXIT_OK;
}

const struct command status_command = {
    .name = "status",
    .summary = "Show each selected job and the health of each source",
    .reports = true,
    .run = run_status,
};
