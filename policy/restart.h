/*
 * The planned restart: all workers are stopped together, and the job starts again at a new size.
 * Stock training scripts save a whole checkpoint only if every worker gets SIGTERM, and a resize in
 * place signals just those that go. This says when a change takes that way, and at what size the
 * job starts. policy/step_list.h makes the steps.
 */
#pragma once

#include "policy/bounds.h"

/* Whether the job's workers can be stopped together, with a fair hope of a start. */
bool restart_is_possible(const struct situation *situation);
/* Whether `resize_by` asks for a restart where a running worker has to go. */
bool restart_is_wanted(const struct policy *policy, const struct situation *situation);
/* Whether it asks for one for the resize to `sizes`. */
bool restart_is_needed(const struct policy *policy, const struct situation *situation,
                       enum reason trigger, const int *sizes);
/* The same, and nothing speaks against it. */
bool restart_is_chosen(const struct policy *policy, const struct situation *situation,
                       enum reason trigger, const int *sizes);

/* Before the stop: whether the job's sound nodes and the free room are known to hold `sizes`. */
bool restart_has_room(const struct situation *situation, const int *sizes);
/* Whether the limits of a stopped job allow it any worker. */
bool restart_may_start(const struct policy *policy, const struct situation *situation);
/*
 * Just before the start: fits `sizes` to the job's limits and, if it `counts_on_room`, to the room
 * that is left. A migration also takes room that has come, up to the size that the job had. Each
 * group's `room` is then all that it could have. Gives a clause that says why `sizes` differ.
 */
const char *restart_refit(const struct policy *policy, const struct situation *situation,
                          enum reason trigger, bool counts_on_room, int *sizes);
