/* `gputide test-alert`: sends straight to the receivers, so it needs no running service. */
#include "agent/alerts/record.h"
#include "agent/alerts/settings.h"
#include "agent/cli/command.h"
#include "base/columns.h"
#include "base/crypto.h"

struct trials {
    struct loop *loop;
    struct http *http;
    size_t under_way;
};

struct trial {
    struct trials *trials;
    const struct receiver *receiver;
    json_t *record;
    struct timer timer;
    bool delivered;
    struct error error;
};

static void on_reply(void *context, const struct http_reply *reply, const struct error *failure)
{
    struct trial *trial = context;
    const struct webhook_format *format = webhook_format_of(trial->receiver);
    bool resolving = alert_record_is_resolution(trial->record);
    trial->delivered = webhook_accepted(trial->receiver, reply, failure, &trial->error);
    if (!trial->delivered && resolving)
        error_prefix(&trial->error, "it was delivered but not resolved, so close it yourself");

    /* Alertmanager tells nobody of an alert that ends at once; there it lapses by itself. */
    if (trial->delivered && !resolving && format->keeps_state && !format->repeat) {
        AUTO_JSON *firing = trial->record;
        trial->record =
            alert_record_resolution(firing, "the test is over", loop_wall(trial->trials->loop));
        timer_start(&trial->timer, 2 * SECOND);
    } else if (--trial->trials->under_way == 0) {
        loop_stop(trial->trials->loop);
    }
}

static void post(void *context)
{
    struct trial *trial = context;
    AUTO_JSON *alerts = json_pack("[O]", trial->record);
    CLEANUP(webhook_message_clear) struct webhook_message message;
    webhook_compose(trial->receiver, alerts, loop_wall(trial->trials->loop), &message);
    webhook_post(trial->trials->http, trial->receiver, &message, on_reply, trial);
}

static void run_trials(struct trial *items, size_t count, enum severity severity,
                       const struct settings *settings)
{
    struct trials trials = {.loop = loop_new(), .under_way = count};
    trials.http = http_new(trials.loop);
    AUTO_FREE char *key = xasprintf("test/%.12s", crypto_nonce().text);
    for (struct trial *trial = items; trial < items + count; trial++) {
        struct alert alert = {
            .key = webhook_format_of(trial->receiver)->keeps_state ? key : NULL,
            .reason = REASON_TEST_ALERT,
            .severity = severity,
            .subject = trial->receiver->name,
            .cause = "somebody ran gputide test-alert",
            .action = "none; this only shows that alerts arrive",
        };
        trial->trials = &trials;
        trial->record =
            alert_record_new(&alert, settings->mode == MODE_DRY_RUN, loop_wall(trials.loop));
        alert_record_link(trial->record, settings->external_url);
        timer_init(&trial->timer, trials.loop, post, trial);
        timer_start(&trial->timer, 0);
    }
    loop_run(trials.loop);
    for (struct trial *trial = items; trial < items + count; trial++) {
        json_decref(trial->record);
        trial->trials = NULL;
    }
    http_free(trials.http);
    loop_free(trials.loop);
}

static enum exit_status print_results(const struct trial *items, size_t count, bool as_json)
{
    AUTO_JSON *rows = json_array();
    struct columns columns = {0};
    enum exit_status status = EXIT_OK;
    if (!as_json)
        columns_heading(&columns, "RECEIVER\tFORMAT\tRESULT");
    for (const struct trial *trial = items; trial < items + count; trial++) {
        const char *format = trial->receiver->origin.section->name;
        status = trial->delivered ? status : EXIT_FAILED;
        if (as_json) {
            json_t *row = json_append_object(rows);
            json_set_text(row, "name", trial->receiver->name);
            json_set_text(row, "format", format);
            json_set_bool(row, "delivered", trial->delivered);
            json_set_text(row, "error", trial->delivered ? NULL : trial->error.text);
            continue;
        }
        columns_add(&columns, "%s", trial->receiver->name);
        columns_add(&columns, "%s", format);
        if (trial->delivered)
            columns_add(&columns, "delivered");
        else
            columns_add(&columns, "failed: %s", trial->error.text);
        columns_end_row(&columns);
    }
    if (as_json)
        command_print_json(rows);
    else
        columns_print(&columns, stdout, "");
    return status;
}

static enum exit_status test(const struct invocation *invocation, const struct config *config,
                             enum severity severity)
{
    const struct alert_settings *settings = config_values(config, &alert_section);
    const char *wanted = invocation->operands.count ? invocation->operands.items[0] : NULL;
    if (!settings->alerts.count)
        return command_fail(EXIT_USAGE,
                            "%s has no receiver; add one, such as alerts = ( { name = \"ops\"; "
                            "format = \"slack\"; url_file = \"slack.url\"; } );",
                            config->path);

    AUTO_FREE struct trial *trials = xcalloc(settings->alerts.count, sizeof *trials);
    AUTO_BUF names = BUF(MIB);
    size_t count = 0;
    VEC_FOREACH (item, &settings->alerts) {
        const struct receiver *receiver = *item;
        buf_printf(&names, "%s%s", names.size ? ", " : "", receiver->name);
        if (!wanted || text_equal(wanted, receiver->name))
            trials[count++].receiver = receiver;
    }
    if (!count)
        return command_fail(EXIT_USAGE, "there is no receiver \"%s\"; choose from: %s", wanted,
                            buf_text(&names));
    run_trials(trials, count, severity, config->settings);
    return print_results(trials, count, invocation->json);
}

static enum exit_status run(const struct invocation *invocation)
{
    const char *word = command_option(invocation, "severity");
    enum severity severity = SEVERITY_INFO;
    while (word && !text_equal_nocase(word, webhook_severities[severity]))
        if (!webhook_severities[++severity])
            return command_fail(EXIT_USAGE, "--severity takes info, warning or critical");
    struct config *config = command_config(invocation);
    if (!config)
        return EXIT_USAGE;
    enum exit_status status = test(invocation, config, severity);
    config_free(config);
    return status;
}

const struct command test_alert_command = {
    .name = "test-alert",
    .operands = "[RECEIVER]",
    .most_operands = 1,
    .summary = "Send a test message to each receiver of alerts, or to one",
    .details = "The message ignores the receivers' filters, and needs no running service.\n"
               "On PagerDuty it opens an incident and resolves it.",
    .reports = true,
    .options =
        (const struct command_option[]){
            {"severity", "WORD", "info (the default), warning or critical"},
            {0},
        },
    .run = run,
};
