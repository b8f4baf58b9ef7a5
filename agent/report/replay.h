/* The report page of a replayed scenario. */
#pragma once

#include "agent/replay/progress.h"
#include "agent/replay/scenario.h"
#include "agent/report/report.h"

/*
 * Runs the policies again, into a zeroed report. `summed` is what replay_results() gave, with the
 * baselines FIXED_ON_SPOT and FIXED_ON_DEMAND.
 */
void report_replay(struct report *report, const struct scenario *scenario, json_t *summed,
                   struct replay_progress *progress);
