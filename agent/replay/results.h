/*
 * Runs a scenario under its policies and the chosen baselines, and gives the results as JSON.
 *
 * A scenario (scenario.h) is jobs and a market. One cost model (sim.h) steps through it, and asks a
 * driver what each job holds. The policy's driver (policy.c) only describes the simulated job: the
 * facts, the plan and the decision come from the functions that the service calls. The other
 * drivers are baselines (compare.h). Recordings of the service are replayed by recording.h.
 */
#pragma once

#include "agent/replay/compare.h"
#include "agent/replay/progress.h"
#include "agent/replay/saving.h"

#define OPTIMUM "optimum"

struct replay {
    const struct scenario *scenario;
    struct text_list compared;
    struct replay_progress progress;
    struct replay_total total; /* of the policies */
    json_t *profiles;          /* by job, while the policies are run */
    json_t *decisions;         /* NULL unless they are asked for */
    /* By job, over every run so far: what the optimum must cover to be a bound on them all. */
    struct reach {
        msec ended;
        int largest;
    } * reaches;
};

/* What `replay --json` prints. */
json_t *replay_results(struct replay *replay);
