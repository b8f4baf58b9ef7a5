/*
 * Preemption: which machines are going away, and what that means for each job.
 *
 * Taints, conditions, Events, cloud feeds and `notify` all add evidence to one incident for each
 * node (signals/preempt.h). Before a job is judged, its workers on those nodes are marked as doomed
 * or at risk, and growth onto such nodes is closed. The policy decides what to do about it.
 *
 * A job's lost workers make up a loss (loss.h), which is charged once and told as the executor
 * answers it. Drains and risk hints resize nothing, and each has a standing alert of its own.
 *
 * This header is what other modules may ask; state.h is what the folder's files share.
 */
#pragma once

#include "base/cluster/pool.h"
#include "base/time.h"
#include "policy/facts.h"
#include "signals/preempt.h"

#include <stdbool.h>
#include <stdint.h>

struct agent;
struct job;
struct kube_node;
struct kube_pod;

/* Whether the node is being drained, reclaimed or removed, or is gone: it has no room to offer. */
bool preemption_node_doomed(const struct agent *agent, const struct kube_node *node);

/* Whether a risk hint stands against the pool. Nothing should grow into it. */
bool preemption_pool_at_risk(const struct agent *agent, const struct pool *pool);

/* Of the job's doomed worker with the earliest deadline; else of class NOTICE_NONE. Its workers
 * must have been surveyed. */
struct outlook preemption_job_outlook(const struct job *job);

/* Whether karpenter.sh/do-not-disrupt keeps Karpenter from evicting the pod at present. */
bool preemption_resists_karpenter(const struct kube_pod *pod, wall_time now);

/* Whether a pod of one of its groups is bound to the node. It needs no survey. */
bool preemption_job_runs_on(const struct job *job, const char *node);

/*
 * Whether that annotation is gputide's own, which is told by how its duration ends: one write then
 * sets both. A drain of such a pod's node counts as a removal, with this long to move the job.
 */
bool preemption_is_own_protection(const struct kube_pod *pod);
#define OWN_PROTECTION_SUFFIX "0s7ms"
#define PROTECTED_DRAIN_TIME (5 * MINUTE)

/* preempt.rate, for a job that is not in these pools. */
struct fact preemption_rate_in(const struct agent *agent, const struct pool *pools, int count);
/*
 * For a few minutes, the pool counts as having this many calm nodes while it has none. Its rate
 * would otherwise stand still once a storm has driven the last job out.
 */
void preemption_note_absence(struct agent *agent, const struct pool *pool, int nodes);

/* Grows whenever one of the answers above may have changed. */
uint64_t preemption_version(const struct agent *agent);
