/*
 * Shares the cluster's room and the budgets between the jobs.
 *
 * Each evaluation leaves a demand (demand.c). A round copies the demands and the room, runs
 * policy/allocate/ off the loop (round.c), and hands each job its share (results.c), which the next
 * evaluation obeys. A job that must fit, or that has a budget, grows only once a round has cleared
 * that very wish. budgets.h meters what the jobs spend, and gives each round its limits.
 */
#pragma once

struct agent;
struct worker_set;

/* Something that the allocation depends on has changed, other than a job or the cluster. */
void sharing_reconsider(struct agent *agent);
/* The counted shape of the next worker of the group at this place in the set. Release it. */
const struct pod_shape *sharing_next_worker(const struct worker_set *set, int place);
