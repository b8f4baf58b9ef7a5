/* `replay --recorded`. */
#include "agent/cli/print.h"
#include "agent/cli/replay.h"
#include "agent/cli/report.h"
#include "agent/replay/recording.h"

static void add_pair(struct columns *table, const json_t *row, const char *key, int decimals)
{
    columns_add(table, "%.*f (%.*f)", decimals, json_real_at(row, key, 0), decimals,
                json_real_at(json_at(row, "live"), key, 0));
}

/* Gives how many of them ran under another policy than the live one. */
static int print_jobs(const json_t *jobs)
{
    struct columns table = {0};
    size_t index;
    json_t *row;
    int changed = 0;
    columns_heading(&table, "JOB\tPOLICY\tRESIZES (LIVE)\tWORKER-HOURS (LIVE)\tCOST (LIVE)");
    json_array_foreach (jobs, index, row) {
        bool same = json_true_at(row, "same_policy");
        changed += !same;
        columns_add(&table, "%s", print_text(row, "job"));
        if (json_text_at(row, "policy"))
            columns_add(&table, "%s%s", print_text(row, "policy"), same ? "" : " (changed)");
        else
            columns_add(&table, "none selects it");
        add_pair(&table, row, "resizes", 0);
        add_pair(&table, row, "worker_hours", 1);
        if (json_true_at(row, "priced"))
            add_pair(&table, row, "cost", 2);
        else
            columns_add(&table, "no price");
        columns_end_row(&table);
    }
    columns_print(&table, stdout, "");
    return changed;
}

static void print_forecast(const json_t *report)
{
    const json_t *saving = json_object_get(report, "modelled_dry_run_saving");
    int restarts = print_int(report, "modelled_dry_run_restarts");
    if (json_is_number(saving))
        printf("Enforced, the dry run would have saved %.2f in the same hours, or %.2f on the same "
               "work, for %d restart%s.\n",
               json_number_value(saving),
               json_real_at(report, "modelled_dry_run_same_work_saving", 0), restarts,
               text_plural(restarts));
    else if (saving)
        puts("What the dry run would have saved is not known, as workers had no price.");
}

static void print_report(const json_t *report)
{
    const json_t *jobs = json_at(report, "jobs");
    bool is_dry_run = json_object_get(report, "modelled_dry_run_saving");
    printf("Recorded from %s to %s.\n\n", time_format(json_time_at(report, "start")).text,
           time_format(json_time_at(report, "end")).text);
    replay_print_decisions(json_at(report, "decisions"));
    int changed = print_jobs(jobs), differences = print_int(report, "differences");
    putchar('\n');
    print_forecast(report);
    if (differences)
        printf("%d of %d evaluations differ from the live ones under the same policy. Was the "
               "recording made by another version?\n",
               differences, print_int(report, "evaluations"));
    else if ((size_t)changed < json_array_size(jobs) && !is_dry_run)
        puts("Under an unchanged policy, every decision is the live one.");
    if (changed || is_dry_run)
        printf("%s the figures are modelled: resizes take effect at once, and the job's GPUs are "
               "as busy as they were at its live size.\n",
               changed ? "Under a changed policy" : "For a dry run");
    if (print_int(report, "damaged_frames"))
        printf("%d damaged frames were passed over.\n", print_int(report, "damaged_frames"));
}

static enum exit_status replay_with(const struct invocation *invocation,
                                    const struct config *config, struct recording_query *query)
{
    struct replay_progress progress = {.stage = "the recording"};
    struct error error;
    query->state_dir = config->settings->state_dir;
    query->progress = replay_progress_show;
    query->context = &progress;
    AUTO_JSON *report = recording_replay(config, query, &error);
    replay_progress_end(&progress);
    if (!report)
        return command_fail(EXIT_FAILED, "%s", error.text);
    if (!json_array_size(json_at(report, "jobs")))
        return command_fail(EXIT_FAILED,
                            "%s holds no recording%s%s%s; the service records the jobs that its "
                            "policies select, also in a dry run",
                            query->state_dir, query->job ? " of " : "",
                            query->job ? query->job : "",
                            query->from || query->until ? " in that period" : "");
    print_sort_by_job(json_at(report, "jobs"));
    if (invocation->json)
        command_print_json(report);
    else
        print_report(report);
    const char *path = command_option(invocation, "html");
    if (!path)
        return EXIT_OK;
    AUTO_REPORT page = {0};
    enum exit_status status = report_gather_replayed(invocation, report, &page);
    return status == EXIT_OK ? report_save_page(&page, path) : status;
}

enum exit_status replay_recorded(const struct invocation *invocation)
{
    struct recording_query query = {.job = command_option(invocation, "job")};
    if (invocation->operands.count)
        return command_fail(EXIT_USAGE, "--recorded takes no scenario; to try other rules, name a "
                                        "configuration with the same state_dir after -c");
    if (command_option(invocation, "compare") || command_option(invocation, "against"))
        return command_fail(EXIT_USAGE, "baselines need a scenario, as a recording holds no other "
                                        "pools; --recorded compares with what happened live");
    if (!command_moment(invocation, "since", &query.from) ||
        !command_moment(invocation, "until", &query.until))
        return EXIT_USAGE;
    struct config *config = command_config_for(invocation, NO_SECRETS);
    if (!config)
        return EXIT_USAGE;
    enum exit_status status = replay_with(invocation, config, &query);
    config_free(config);
    return status;
}
