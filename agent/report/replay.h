/* The report page of a replayed scenario. */
#pragma once

#include "agent/replay/progress.h"
#include "agent/replay/scenario.h"
#include "agent/report/report.h"

/*
 * Runs the policies again, into a zeroed report. `summed` is what replay_results() gave, with the
 * three baselines of fixed size.
 */
void report_replay(struct report *report, const struct scenario *scenario, json_t *summed,
                   struct replay_progress *progress);
