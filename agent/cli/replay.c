#include "agent/cli/replay.h"

#include "agent/cli/report.h"
#include "agent/replay/compare.h"
#include "agent/replay/results.h"
#include "agent/report/replay.h"

#include <string.h>

static bool choose_baselines(const struct invocation *invocation, struct text_list *chosen)
{
    struct text_list all = {0};
    AUTO_BUF listing = BUF(KIB);
    for (const struct replay_baseline *baseline = replay_baselines; baseline->name; baseline++) {
        text_list_add(&all, baseline->name);
        buf_printf(&listing, "%s, ", baseline->name);
    }
    text_list_add(&all, OPTIMUM);
    AUTO_FREE char *names = xstrdup(command_option(invocation, "against"));
    if (!names && command_option(invocation, "compare")) {
        *chosen = all;
        return true;
    }
    bool known = true;
    for (char *rest = names, *name; known && (name = strsep(&rest, ","));) {
        name = text_trim(name);
        text_list_add(chosen, name);
        known = text_list_has(&all, name);
        if (!known)
            command_fail(EXIT_USAGE, "there is no baseline \"%s\"; choose from %s" OPTIMUM, name,
                         buf_text(&listing));
    }
    text_list_clear(&all);
    return known;
}

static enum exit_status replay_scenario(const struct invocation *invocation, struct replay *replay)
{
    struct faults faults = {0};
    struct scenario *scenario =
        scenario_load(invocation->operands.items[0], invocation->config_path, &faults);
    if (command_print_faults(&faults))
        return EXIT_USAGE;
    for (size_t i = 0; i < scenario->warnings.count; i++)
        command_fail(EXIT_OK, "warning: %s", scenario->warnings.items[i]);

    AUTO_JSON *decisions = command_option(invocation, "decisions") ? json_array() : NULL;
    if (command_option(invocation, "html")) {
        text_list_add_once(&replay->compared, FIXED_ON_SPOT);
        text_list_add_once(&replay->compared, FIXED_ON_DEMAND);
        text_list_add_once(&replay->compared, FIXED_WITH_FALLBACK);
    }
    replay->scenario = scenario;
    replay->decisions = decisions;
    AUTO_JSON *report = replay_results(replay);
    if (invocation->json)
        command_print_json(report);
    else if (command_option(invocation, "csv"))
        replay_print_csv(report);
    else
        replay_print_results(scenario, report);
    AUTO_REPORT page = {0};
    const char *path = command_option(invocation, "html");
    if (path)
        report_replay(&page, scenario, report, &replay->progress);
    scenario_free(scenario);
    return path ? report_save_page(&page, path) : EXIT_OK;
}

static enum exit_status run_replay(const struct invocation *invocation)
{
    if (command_option(invocation, "csv") &&
        (invocation->json || command_option(invocation, "recorded") ||
         command_option(invocation, "decisions")))
        return command_fail(EXIT_USAGE, "--csv does not go with --json, --decisions or --recorded");
    if (command_option(invocation, "recorded"))
        return replay_recorded(invocation);
    if (!invocation->operands.count)
        return command_fail(EXIT_USAGE, "name a scenario file, or give --recorded");
    if (command_option(invocation, "since") || command_option(invocation, "until") ||
        command_option(invocation, "job"))
        return command_fail(EXIT_USAGE, "--since, --until and --job go with --recorded; a scenario "
                                        "has the keys start, duration and jobs");
    struct replay replay = {0};
    enum exit_status status = choose_baselines(invocation, &replay.compared)
                                  ? replay_scenario(invocation, &replay)
                                  : EXIT_USAGE;
    text_list_clear(&replay.compared);
    return status;
}

const struct command replay_command = {
    .name = "replay",
    .operands = "[SCENARIO]",
    .most_operands = 1,
    .summary = "Try a policy on traces, or on what the service recorded",
    .details = "A scenario names price, capacity and usage files, and jobs. Their policies come\n"
               "from the scenario, or else from the configuration. Nothing is changed anywhere.",
    .reports = true,
    .options =
        (const struct command_option[]){
            {"compare", NULL, "add the baselines and the offline optimum"},
            {"against", "NAMES", "add only these, such as greedy,optimum"},
            {"decisions", NULL, "list every resize, with its reason"},
            {"csv", NULL, "print a row for the policy and each baseline, as CSV"},
            {"html", "FILE", "also write the report page, with plots"},
            {"recorded", NULL, "replay what the service saw, under the configuration's rules"},
            {"since", "TIME", "with --recorded: from this time, date or duration ago"},
            {"until", "TIME", "with --recorded: up to then"},
            {"job", "JOB", "with --recorded: only this job"},
            {0},
        },
    .run = run_replay,
};
