/* Step 6 of a decision: the changes that override the rules and skip hysteresis. */
#pragma once

#include "policy/bounds.h"
#include "policy/decide.h"

/* What one decision works from. */
struct decision_context {
    const struct policy *policy;
    const struct situation *situation;
    const struct facts *facts;
    const struct job_state *state;
    struct bounds bounds;
    struct headcount count;
    int size;
    msec now;
};

/*
 * Each proposes a change by setting decision->trigger, ->target and ->sizes, and says whether it
 * did. One that does not leaves the sizes alone.
 */
bool forced_by_reclaim(const struct decision_context *context, struct decision *decision);
bool forced_by_bounds(const struct decision_context *context, struct decision *decision);
bool forced_by_absent_workers(const struct decision_context *context, struct decision *decision);
bool forced_by_plan(const struct decision_context *context, struct decision *decision);
bool forced_by_yield(const struct decision_context *context, struct decision *decision);

/*
 * Proposes the shrink to `ideal`, or to the nearest allowed total: below it if no group need go
 * under `least`, else above it.
 */
bool forced_propose_shrink(const struct decision_context *context, enum reason trigger, int *ideal,
                           const int *least, struct decision *decision);
/* The planner's sizes, if they are within every limit; else false. */
bool forced_take_plan(const struct decision_context *context, struct decision *decision);
/* When workers that do not run are next due to be withdrawn; 0 if none is. */
msec forced_next_withdrawal(const struct decision_context *context);
/* Room is counted where the job is tied now. A plan that moves it has counted its own. */
bool forced_plan_brings_room(const struct situation *situation);
/* Gives back gputide's growth while a queue keeps the job stopped. Sets the action too. */
bool forced_by_queue(const struct decision_context *context, struct decision *decision);
/* Cuts growth to the largest size within `bounds` that the job's queue would admit. */
int forced_within_queue(const struct decision_context *context, const struct bounds *bounds,
                        int target, enum reason *limit);
