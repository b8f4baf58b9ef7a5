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
/* Whether the resize to `sizes` is made by a restart. */
bool restart_is_chosen(const struct policy *policy, const struct situation *situation,
                       enum reason trigger, const int *sizes);
