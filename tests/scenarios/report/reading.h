/* Reports on a rig's host, as `gputide report` makes them. */
#pragma once

#include "agent/report/report.h"
#include "tests/scenarios/rig/rig.h"

#define CHECK_FIGURE(row, name, want, slack) CHECK_NEAR(json_real_at(row, name, -1e9), want, slack)

/* Up to now. Six minutes pass if the host runs. */
void rig_load_report(struct rig *rig, struct report_query query, struct report *report);
/* The same, as `--json` prints it. */
json_t *rig_report(struct rig *rig, struct report_query query);
