/* `gputide explain JOB`: why a job is or is not being resized. */
#include "agent/cli/command.h"
#include "agent/cli/print.h"
#include "base/buf.h"

static void add_pair(struct columns *table, const char *topic, const char *text)
{
    columns_add(table, "%s", topic);
    columns_add(table, "%s", text);
    columns_end_row(table);
}

static void add_last_change(struct columns *table, const json_t *job, msec now)
{
    const json_t *last = json_at(job, "last_change");
    const char *reason = json_text_at(last, "reason");
    msec time = json_time_at(last, "time");
    columns_add(table, "last change");
    if (!time)
        columns_add(table, "none");
    else if (!reason)
        columns_add(table, "%s", print_relative(time, now).text);
    else
        columns_add(table, "%s%d -> %d [%s], %s",
                    json_true_at(job, "dry_run") && !text_equal(reason, "manual-resize")
                        ? "would have resized "
                        : "",
                    print_int(last, "from"), print_int(last, "to"), reason,
                    print_relative(time, now).text);
    columns_end_row(table);
}

static void print_summary(const json_t *job, msec now)
{
    struct columns table = {0};
    bool dry_run = json_true_at(job, "dry_run");
    AUTO_FREE char *verdict = print_verdict(job, dry_run, now);
    add_pair(&table, "job", print_text(job, "job"));
    columns_add(&table, "policy");
    columns_add(&table, "%s%s", print_text(job, "policy"), dry_run ? " (dry run)" : "");
    columns_end_row(&table);
    columns_add(&table, "size");
    if (!json_at(job, "initial"))
        columns_add(&table, "%d, with %d running; allowed %d to %d", print_int(job, "size"),
                    print_int(job, "running"), print_int(job, "min"), print_int(job, "max"));
    else
        columns_add(&table, "%d, of which %d running; allowed %d to %d; its owner set %d",
                    print_int(job, "size"), print_int(job, "running"), print_int(job, "min"),
                    print_int(job, "max"), print_int(job, "initial"));
    columns_end_row(&table);

    const json_t *groups = json_at(job, "groups"), *item;
    size_t i;
    json_array_foreach (groups, i, item) {
        if (json_array_size(groups) < 2)
            break;
        columns_add(&table, "group");
        columns_add(&table, "%s: %d, of which %d running", print_text(item, "name"),
                    print_int(item, "size"), print_int(item, "running"));
        columns_end_row(&table);
    }
    add_pair(&table, "reason", print_text(job, "reason"));
    add_pair(&table, "why", verdict);
    add_last_change(&table, job, now);
    print_add_remarks(&table, job);
    json_array_foreach (json_at(job, "warnings"), i, item)
        add_pair(&table, "warning", json_string_value(item));
    columns_print(&table, stdout, "");
}

static struct short_text value_of(const json_t *fact)
{
    const json_t *value = json_at(fact, "value");
    return json_is_number(value) ? fact_format(json_number_value(value))
                                 : (struct short_text){"unknown"};
}

static void add_rule(struct columns *table, const json_t *rule, const json_t *facts, msec now)
{
    msec active_at = json_time_at(rule, "active_at");
    columns_add(table, "%s", print_text(rule, "name"));
    if (active_at)
        columns_add(table, "counting, active %s", print_relative(active_at, now).text);
    else
        columns_add(table, "%s%s", print_text(rule, "state"),
                    json_true_at(rule, "wins") ? ", wins" : "");
    const char *scale = json_text_at(rule, "scale"), *place = json_text_at(rule, "place");
    columns_add(table, "%s%s%s", scale ? scale : "", scale && *scale && place ? ", " : "",
                place ? place : "");

    AUTO_BUF text = BUF(16 * KIB);
    buf_add_text(&text, json_text_at(rule, "when") ? print_text(rule, "when") : "always");
    if (!text_equal(print_text(rule, "for"), "0s"))
        buf_printf(&text, " for %s", print_text(rule, "for"));
    if (json_text_at(rule, "until"))
        buf_printf(&text, ", until %s", print_text(rule, "until"));
    columns_add(table, "%s", buf_text(&text));

    buf_reset(&text);
    const json_t *name;
    size_t i;
    json_array_foreach (json_at(rule, "facts"), i, name)
        buf_printf(&text, "%s%s = %s", i ? ", " : "", json_string_value(name),
                   value_of(json_object_get(facts, json_string_value(name))).text);
    columns_add(table, "%s", buf_text(&text));
    columns_end_row(table);
}

static void print_rules(const json_t *job, msec now)
{
    struct columns table = {0};
    const json_t *rule;
    size_t i;
    if (!json_array_size(json_at(job, "rules"))) {
        puts("\nThe policy has no rules.");
        return;
    }
    columns_heading(&table, "RULE\tSTATE\tSCALE\tWHEN\tNOW");
    json_array_foreach (json_at(job, "rules"), i, rule)
        add_rule(&table, rule, json_at(job, "facts"), now);
    putchar('\n');
    columns_print(&table, stdout, "");
}

static void print_facts(const json_t *job, msec now)
{
    struct columns table = {0};
    const char *name;
    json_t *fact;
    columns_heading(&table, "FACT\tVALUE\tREAD\tNOTE");
    json_object_foreach (json_at(job, "facts"), name, fact) {
        msec as_of = json_time_at(fact, "as_of");
        columns_add(&table, "%s", name);
        columns_add(&table, "%s", value_of(fact).text);
        columns_add(&table, "%s", as_of ? print_relative(as_of, now).text : "");
        columns_add(&table, "%s", print_text(fact, "note"));
        columns_end_row(&table);
    }
    putchar('\n');
    columns_print(&table, stdout, "");
}

/* Prints what overview_of_job() gives in full. */
static void explain_print(const json_t *job)
{
    msec now = json_time_at(job, "time");
    print_summary(job, now);
    print_rules(job, now);
    print_facts(job, now);
}

static enum exit_status run_explain(const struct invocation *invocation)
{
    json_t *request = json_pack("{ss}", "command", "explain");
    json_set_text(request, "job", invocation->operands.items[0]);
    enum exit_status status;
    AUTO_JSON *job = command_ask(invocation, request, &status);
    if (job && invocation->json)
        command_print_json(job);
    else if (job)
        explain_print(job);
    return status;
}

const struct command explain_command = {
    .name = "explain",
    .operands = "JOB",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Say why a job is or is not being resized",
    .details = "Shows each rule with its live values, what blocks a change, and until when.\n"
               "JOB is name, namespace/name or kind/namespace/name.",
    .reports = true,
    .run = run_explain,
};
