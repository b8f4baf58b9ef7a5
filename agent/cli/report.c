#include "agent/cli/report.h"

#include "agent/core/control.h"
#include "agent/report/formats.h"

#include <errno.h>
#include <string.h>

/* NULL if no service runs. One that does not answer is worth a note, but not a failure. */
static json_t *ask_for_tail(const char *state_dir, struct report *report)
{
    AUTO_JSON *request = json_pack("{ss}", "command", "ledger");
    struct error error;
    struct control_client *client = control_connect(state_dir, request, &error);
    if (!client && error.class != ERROR_DENIED)
        return NULL;
    AUTO_JSON *reply = client ? control_receive(client, MINUTE, &error) : NULL;
    control_disconnect(client);
    const char *text = json_text_at(reply, "tail");
    if (text)
        return json_parse(text, strlen(text), &error);
    AUTO_FREE char *note =
        xasprintf("What the service has not journalled yet counts as unobserved: %s.",
                  reply ? "it did not send it" : error.text);
    text_list_add(&report->notes, note);
    return NULL;
}

static const char *option(const void *invocation, const char *name)
{
    return command_option(invocation, name);
}

static enum exit_status gather(const struct invocation *invocation, const json_t *replayed,
                               struct report *report)
{
    CLEANUP(report_query_clear) struct report_query query = {0};
    struct error error;
    if (!report_query_read(&query, option, invocation, "--", clock_wall(), &error))
        return command_fail(EXIT_USAGE, "%s", error.text);
    query.as_page = command_option(invocation, "html");
    if (replayed) {
        query.since = json_time_at(replayed, "start");
        query.until = json_time_at(replayed, "end") + SECOND;
    }
    AUTO_FREE char *state_dir = command_state_dir(invocation);
    if (!state_dir)
        return EXIT_USAGE;
    AUTO_JSON *tail = ask_for_tail(state_dir, report);
    struct report_source source = {
        .state_dir = state_dir,
        .now = json_int_at(tail, "now", clock_wall()),
        .tail = tail,
        .decisions = json_at(replayed, "decisions"),
    };
    if (report_load(report, &query, &source, &error))
        return EXIT_OK;
    return command_fail(error.class == ERROR_INVALID ? EXIT_USAGE : EXIT_FAILED, "%s", error.text);
}

enum exit_status report_gather_replayed(const struct invocation *invocation, const json_t *replayed,
                                        struct report *report)
{
    text_list_add(&report->notes, "The marks are the decisions of the replay. The figures and the "
                                  "lines show what happened live.");
    return gather(invocation, replayed, report);
}

enum exit_status report_save_page(const struct report *report, const char *path)
{
    AUTO_BUF page = BUF(LARGEST_PAGE);
    report_write_page(report, &page);
    if (page.overflowed)
        return command_fail(EXIT_FAILED, "the page is over %zu MiB; ask for fewer jobs",
                            LARGEST_PAGE / MIB);
    FILE *file = fopen(path, "we");
    bool written = file && fwrite(page.data, 1, page.size, file) == page.size;
    if (file && fclose(file) != 0)
        written = false;
    return written ? EXIT_OK
                   : command_fail(EXIT_FAILED, "cannot write %s: %s; give --html another file",
                                  path, strerror(errno));
}

static enum exit_status run_report(const struct invocation *invocation)
{
    const char *page = command_option(invocation, "html");
    bool csv = command_option(invocation, "csv");
    if ((page != NULL) + csv + invocation->json > 1)
        return command_fail(EXIT_USAGE, "give only one of --csv, --json and --html");
    AUTO_REPORT report = {0};
    enum exit_status status = gather(invocation, NULL, &report);
    if (status != EXIT_OK)
        return status;
    if (page)
        return report_save_page(&report, page);
    if (invocation->json)
        report_print_json(&report, stdout);
    else if (csv)
        report_print_csv(&report, stdout);
    else
        report_print_text(&report, stdout);
    return EXIT_OK;
}

const struct command report_command = {
    .name = "report",
    .summary = "Show cost, work and resizes by job, policy and period",
    .details = "Savings are against the same job at its owner's size on spot; for a dry run, they\n"
               "are what enforcing would have saved. Periods are in UTC. Works while the service\n"
               "is stopped too.",
    .reports = true,
    .options =
        (const struct command_option[]){
            {"since", "WHEN",
             "from a date, a time, or this long ago (default: 30 days before the end)"},
            {"until", "WHEN", "up to then (default: now)"},
            {"by", "WHAT",
             "job (default), policy, rule, day, week, month, or a pair such as policy,month"},
            {"job", "JOB", "only this job"},
            {"policy", "NAME", "only jobs under this policy"},
            {"csv", NULL, "print CSV"},
            {"html", "FILE", "write one self-contained page, with plots"},
            {0},
        },
    .run = run_report,
};
