/* The budgets, as the allocation step needs them. They are numbered, until the next reload. */
#pragma once

#include "agent/core/job.h"
#include "policy/allocate/allocate.h"
#include "signals/cost.h"

struct config;

/* The one over all policies; NULL if there is none. */
const struct budget *budgets_overall(const struct config *config);
/* Whether there is any budget at all. */
bool budgets_exist(const struct agent *agent);
/* The numbers of the overall budget and of the policy's; each may be NOBODY. */
void budgets_over(const struct job *job, int limits[BUDGETS_PER_JOB]);
/* Whether one of them caps money, so that prices matter. */
bool budgets_price(const struct job *job);
size_t budgets_count(const struct agent *agent);
/* What it allows at this moment. */
struct budget_limit budgets_limit(const struct agent *agent, int number);

/* What such a pod takes of a cap on GPUs, with WHOLE_GPU for each, or UNPRICED. */
int64_t budgets_gpus(const struct pod_shape *shape);
/* What a worker with this cost takes of a cap on money, or UNPRICED. */
money budgets_charge(const struct job *job, struct cost cost);
/* What one more worker of the worker set's `group` costs per hour in its most expensive pool, or
 * UNPRICED. */
money budgets_worker_cost(const struct job *job, int group);

/*
 * How many workers of `group`, at `cost` each, the budgets allow in place of those that the job
 * has. Unless it is `stopped` first, it may always have as much as it uses now.
 */
int budgets_room(struct job *job, int group, money cost, bool stopped);
/* The same under per_hour and gpus alone: what is left once a spent period is over. */
int budgets_lasting_room(struct job *job, int group, money cost);
/* Its next start is steered to where a worker has this cost, and not by its template. 0 ends it. */
void budgets_steer(struct job *job, money cost);
/* Until its next evaluation, budgets_room() keeps others from this much an hour. */
void budgets_promise(struct job *job, money hourly);

/* Until its next evaluation, the job is also charged for these, which stand for workers to come. */
void budgets_add_placeholders(struct job *job, const struct replica *placeholders, size_t count);

/* After each allocation: a bit (1 << obstacle) for each way in which it stopped some job. */
void budgets_note_refusals(struct agent *agent, int number, unsigned obstacles);
/*
 * Names the budget and its cap. OBSTACLE_NONE for whichever is exceeded. `cause` says why something
 * is unknown, and may be NULL. The caller frees the result.
 */
char *budgets_explain(const struct job *job, int number, enum obstacle obstacle, const char *cause);
