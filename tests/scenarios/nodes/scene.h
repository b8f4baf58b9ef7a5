/* Jobs on nodes of four GPUs, which the scheduler fills in turn. */
#pragma once

#include "tests/scenarios/rig/rig.h"

#define IDLE_RULE(scale)                                                                           \
    "rules = ({ name = 'idle'; when = 'gpu.util < 20'; for = '10m'; scale = '" scale "'; });"

void nodes_scene_open(struct rig *rig, int large_nodes);
/* `top` holds top-level keys, and `policy` those of the one policy. */
bool nodes_scene_start(struct rig *rig, const char *top, const char *policy);
/* Its workers have their nodes when this returns. The policy selects it. */
struct sim_job *nodes_scene_add(struct rig *rig, const char *name, int size);
/* How many workers each node has, such as "4 2 0". Valid until the next call. */
const char *nodes_scene_layout(const struct rig *rig);
const char *nodes_scene_reason(const struct rig *rig, const char *name);
