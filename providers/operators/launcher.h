/* What the launchers in a job's pod templates say: its range of sizes, or that it has none. */
#pragma once

#include "providers/operators/fixed_size.h"

/* Pods that share a template. */
struct launch_member {
    int group; /* its place in the workload's groups; -1 for pods that are not resized */
    int pods;
    int least, most; /* its launcher's range of nodes; 0 and 0 if it shows none */
};

/* Gathers a job's templates, since one range counts the pods of several. Start it zeroed. */
struct launch {
    bool operator_sets_range; /* and a dynamic rendezvous, through torchrun's variables */
    bool operator_sets_size;  /* once, in each pod that it creates */
    bool has_coordinator;     /* parameter servers, or Horovod's driver */
    VEC(struct launch_member) members;
    bool workers_have_range, has_torchrun;
    bool needs_all; /* some workers' launcher may not cope with one of them leaving */
    /* From other pods' templates, or from the operator. A range of the workers outweighs it. */
    struct fixed_size beside;
};

/* Takes in the group that was added last. Returns whether its launcher shows a range. */
bool launch_add_workers(struct launch *launch, struct workload *workload, const json_t *template);
/* Takes in pods that are not resized, such as a master. */
void launch_add_others(struct launch *launch, struct workload *workload, int pods,
                       const json_t *template);
/* Narrows the groups' bounds, and frees what was gathered. */
void launch_conclude(struct launch *launch, struct workload *workload);
/* All of that, for a job whose pods are one group. */
bool launcher_apply(struct workload *workload, const json_t *template);
/* For a group that is never resized: only how its pods stop. */
void launcher_read_shutdown(struct workload *workload, const json_t *template);

/* For a launcher in a pod of its own, with a host file. `slots` are a worker's processes. */
void launcher_apply_horovod(struct workload *workload, struct worker_group *group,
                            const json_t *template, int slots);
/* Whether its pods may exit with 0 on SIGTERM. torchrun does not, but a wrapper of it can. */
bool launcher_may_exit_cleanly(const json_t *template);
