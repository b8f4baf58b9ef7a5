#include "agent/cli/check_live.h"

#include "agent/api/overview.h"
#include "agent/cli/print.h"
#include "agent/cli/read_only.h"
#include "agent/cli/status.h"

/* A preview cannot wait for each rule's `for`, so it takes what is true now to have been so. */
static json_t *preview_job(struct job *job)
{
    bool counting = false;
    for (size_t i = 0; i < job->policy->rules.count; i++) {
        struct rule_state *state = &job->state.rules[i];
        counting |= state->true_since && !state->active;
        state->true_since -= state->true_since ? policy_rule(job->policy, i)->hold_for : 0;
    }
    /* The way to a place is worked out only for a rule that is active. */
    if (counting && policy_places(job->policy)) {
        struct evaluation evaluation;
        job_survey(job, &evaluation, false);
        job_gather_facts(job, &evaluation, true);
    }
    json_t *row = overview_of_job(job, false);
    json_set_bool(row, "assumes_for", counting);
    return row;
}

/* Pauses that were set by command are known to the running service alone. */
static void respect_pauses(json_t *rows, const char *state_dir)
{
    struct error error;
    AUTO_JSON *status = status_fetch(state_dir, &error);
    AUTO_JSON *paused = json_object();
    json_t *row;
    size_t i;
    json_array_foreach (json_at(status, "jobs"), i, row)
        if (text_equal(print_text(row, "reason"), "paused"))
            json_object_set(paused, print_text(row, "job"), row);
    json_array_foreach (rows, i, row) {
        json_t *live = json_object_get(paused, print_text(row, "job"));
        if (live)
            json_array_set(rows, i, live);
    }
}

static void print_preview(const json_t *rows, msec now)
{
    struct columns table = {0};
    const json_t *row;
    size_t i, resized = 0, count = json_array_size(rows);
    bool assumed = false;
    columns_heading(&table, "JOB\tPOLICY\tSIZE\tREASON\tWHY");
    json_array_foreach (rows, i, row) {
        AUTO_FREE char *verdict = print_verdict(row, true, now);
        resized += text_equal(print_text(row, "action"), "resize");
        assumed |= json_true_at(row, "assumes_for");
        columns_add(&table, "%s", print_text(row, "job"));
        columns_add(&table, "%s", print_text(row, "policy"));
        columns_add(&table, "%d", print_int(row, "size"));
        columns_add(&table, "%s", print_text(row, "reason"));
        columns_add(&table, "%s", verdict);
        columns_end_row(&table);
    }
    if (count)
        columns_print(&table, stdout, "");
    text_list_clear(&table.cells);
    json_array_foreach (rows, i, row)
        for (size_t j = 0; j < json_array_size(json_at(row, "place_warnings")); j++)
            printf("warning: %s: %s\n", print_text(row, "job"),
                   json_string_value(json_array_get(json_at(row, "place_warnings"), j)));
    printf("%sThis configuration selects %zu job%s and would resize %zu%s.\n", count ? "\n" : "",
           count, text_plural((int64_t)count), resized,
           assumed ? ", if what is true now lasts for each rule's `for`" : "");
}

static enum exit_status preview(const struct invocation *invocation, struct agent *agent)
{
    for (const struct source *source = agent->env.sources.list; source; source = source->next)
        if (source->state == SOURCE_FAILING)
            command_fail(EXIT_FAILED, "%s: %s", source->name, source->error.text);
    if (!agent->ready)
        return command_fail(EXIT_FAILED, "the cluster could not be read; try gputide doctor");
    AUTO_JSON *rows = json_array();
    for (struct job *job = agent->jobs; job; job = job->hh.next)
        json_array_append_new(rows, preview_job(job));
    respect_pauses(rows, agent->config->settings->state_dir);
    print_sort_by_job(rows);
    if (invocation->json) {
        AUTO_JSON *result = json_pack("{sbs[]sO}", "ok", true, "errors", "jobs", rows);
        command_print_json(result);
    } else {
        print_preview(rows, agent_wall(agent));
    }
    return EXIT_OK;
}

enum exit_status check_live(const struct invocation *invocation, struct config *config)
{
    struct loop *loop = loop_new();
    struct error error;
    struct agent *agent = read_only_start(loop, config, MINUTE, &error);
    enum exit_status status =
        agent ? preview(invocation, agent) : command_fail(EXIT_FAILED, "%s", error.text);
    agent_stop(agent);
    loop_free(loop);
    return status;
}
