/*
 * Placeholders: idle pods shaped like a job's next worker, for which a node autoscaler buys a node
 * while the job trains on.
 *
 * The policy says how much room a job is about to need (decision.wants_room). demand.c keeps that
 * many placeholders, reports their room to the policy as this job's alone, and deletes one the
 * moment that a reservation keeps its node or a worker waits for it. manifest.c shapes them. An
 * evaluation's `room_selector` and `room_avoids` narrow where they may land, and
 * placeholders_nodes() says where they did.
 *
 * The pods are the only state. Their owner is a Job without pods that soon deletes itself, and they
 * last only as long as some agent keeps giving them a new one (pods.c).
 *
 * protect.c keeps Karpenter from evicting workers, which then needs placeholders to get nodes.
 */
#pragma once

#include "agent/core/job.h"

bool placeholders_are_configured(const struct agent *agent);
/* Adds the names of the sound nodes that the job's placeholders hold. */
void placeholders_nodes(const struct job *job, struct text_list *names);

/* In the placeholders' namespace, and so of every job. */
struct placeholder_figures {
    int placed, waiting;
    uint64_t refused; /* since the start */
};

struct placeholder_figures placeholders_figures(const struct agent *agent);
