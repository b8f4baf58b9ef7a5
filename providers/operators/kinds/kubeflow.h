/* What Kubeflow's kinds share: replica specs by role, a run policy and pod labels. */
#pragma once

#include "providers/operators/launcher.h"

#define KUBEFLOW_PATHS JOB_PATHS, "spec", CONDITION_PATHS, "status.replicaStatuses"
#define KUBEFLOW_LABEL(name) "training.kubeflow.org/" name

/* The replica spec of a role, in any letter case. `specs` is a path, such as "spec.tfReplicaSpecs".
 */
const json_t *kubeflow_role(const json_t *object, const char *specs, const char *role);
/* Adds the workers, which `role_label` tells from other pods. NULL if there are none. */
struct worker_group *kubeflow_read(struct workload *workload, const json_t *object,
                                   const char *specs, const char *operator_name,
                                   const char *role_label);
/* The same for a kind with spec.elasticPolicy, which a shrink fails under some restart policies. */
struct worker_group *kubeflow_read_elastic(struct workload *workload, const json_t *object,
                                           const char *specs);
/* Adds the roles other than Worker. */
void kubeflow_read_fixed(struct workload *workload, const struct view *view);
/* Reads the launchers of all roles, and concludes `launch`. `workers` is the workers' template. */
void kubeflow_read_launchers(struct workload *workload, struct launch *launch, const json_t *object,
                             const char *specs, const json_t *workers);
/* For an operator that ends the job once as many workers have succeeded as it should have. */
void kubeflow_warn_of_halving(struct workload *workload, const json_t *template);
/* For an operator that recreates a missing worker but leaves a failed one where it is. */
void kubeflow_shed_failed(struct workload *workload, const json_t *object);
bool kubeflow_write(const struct workload *workload, const struct view *view,
                    const struct resize *resize, struct writes *writes, struct error *error);
