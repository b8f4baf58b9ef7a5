/* `replay`, over a scenario or over what the service recorded. */
#pragma once

#include "agent/cli/command.h"
#include "agent/replay/progress.h"
#include "agent/replay/scenario.h"

/* `replay --recorded`. */
enum exit_status replay_recorded(const struct invocation *invocation);

/* Prints a table of resizes and an empty line, or nothing if there are none. */
void replay_print_decisions(const json_t *decisions);
/* Prints what replay_results() gives, as tables. */
void replay_print_results(const struct scenario *scenario, const json_t *report);
/* The same with a row for the policy and each baseline. */
void replay_print_csv(const json_t *report);
