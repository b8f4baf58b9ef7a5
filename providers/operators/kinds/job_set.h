/* The replicated jobs of a JobSet, which a TrainJob runs as too. */
#pragma once

#include "providers/operators/kind.h"

#define JOB_SET_LABEL(name) "jobset.sigs.k8s.io/" name
#define JOB_SET_RESOURCE "jobset.x-k8s.io", "v1alpha2", "jobsets"

/* For a job that is never resized: adds each replicated job that trains and is no group yet. */
void job_set_read_fixed(struct workload *workload, const json_t *job_set);
int job_set_index_of(const struct workload *workload, const struct worker_group *group,
                     const struct kube_pod *pod);
