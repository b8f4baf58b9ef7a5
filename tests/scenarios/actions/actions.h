/* One job, bert, and a record of what the cluster was really made to do to it. */
#pragma once

#include "tests/scenarios/rig/rig.h"

#define POLICY(keys)                                                                               \
    "mode = 'enforce'; log_level = 'error';"                                                       \
    "policies = ({ name = 'ml'; selector = 'team=ml'; scale_interval = '6h'; " keys " });"
/* Moves bert from on-demand to spot, once it has a goal. */
#define MOVE                                                                                       \
    POLICY("min = 0; sizes = [0, 4]; growth = 'fit'; on_preemption = 'alert';"                     \
           "resize_by = 'auto';"                                                                   \
           "plan = { steer = true; suspend = true; scaling = 1; };"                                \
           "rules = ({ name = 'deadline'; scale = 'plan'; });")
#define SCENE CLEANUP(scene_clear) struct scene

struct scene {
    struct rig rig;
    struct sim_job *bert;
    struct buf writes;
};

/* Four warm workers on on-demand nodes, room for as many again there and on spot, and no agent. */
void scene_open(struct scene *scene, enum sim_kind kind);
void scene_clear(struct scene *scene);

/* Each size that was written, 0 for a suspension, and each eviction: "0, 4" or "evict 2". */
const char *scene_writes(const struct scene *scene);
const char *scene_annotation(const struct scene *scene, const char *key);
void scene_reclaim(struct scene *scene, int index);
void scene_set_goal(struct scene *scene);
int scene_running_on_spot(const struct scene *scene);
