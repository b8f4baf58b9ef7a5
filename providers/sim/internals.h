/* What the simulator's controllers share. */
#pragma once

#include "providers/sim/sim.h"

#define SIM_GPU "nvidia.com/gpu"
#define SIM_CAPACITY_LABEL "eks.amazonaws.com/capacityType"
#define SIM_ZONE_LABEL "topology.kubernetes.io/zone"

json_t *sim_now_text(const struct sim *sim);

/* Each of these runs one controller, and has the timer wake it when more is due. */
void sim_reconcile_nodes(struct sim *sim);
void sim_reconcile_pods(struct sim *sim);
void sim_reconcile_jobs(struct sim *sim);
void sim_reconcile_autoscaler(struct sim *sim);
void sim_reconcile_owners(struct sim *sim);

json_t *sim_node_labels(const struct sim_zone *zone, bool spot, int gpus);
/* Whether its node selector and required affinity admit a node with these labels. */
bool sim_pod_selects(const struct sim *sim, const struct sim_pod *pod, const json_t *labels);
/* By karpenter.sh/do-not-disrupt. While that is a duration, the controllers run at its end. */
bool sim_pod_is_protected(struct sim *sim, const struct sim_pod *pod);

/* Follows a client's change, if it is to a job. */
void sim_job_written(struct sim *sim, const json_t *before, const json_t *after);

/* Takes over `object`, which needs no status. */
void sim_add_pod(struct sim *sim, struct sim_job *job, int index, json_t *object);
void sim_evict_pod(struct sim *sim, struct sim_pod *pod);
void sim_remove_pod(struct sim *sim, struct sim_pod *pod);

/* Pods that clients create. Removing one that is not among them does nothing. */
void sim_add_bound_pod(struct sim *sim, const json_t *object);
void sim_remove_bound_pod(struct sim *sim, const char *name);
void sim_reconcile_bound_pods(struct sim *sim);
/* Whether the anti-affinity of one of them keeps the pod off the node. */
bool sim_repels(const struct sim *sim, const struct sim_node *node, const struct sim_pod *pod);

/* Makes a pod's spec ask for its GPU by the claim template. */
void sim_dra_ask(json_t *spec);
/* These do nothing unless the cluster uses DRA. */
void sim_dra_publish(struct sim *sim, const struct sim_node *node);
void sim_dra_withdraw(struct sim *sim, const struct sim_node *node);
void sim_dra_allocate(struct sim *sim, const struct sim_pod *pod);
void sim_dra_release(struct sim *sim, const struct sim_pod *pod);
