/* The `cluster` group of a scenario. */
#pragma once

#include "base/setting.h"

enum {
    MOST_REPLAY_NODES = 10000
};

struct cluster_settings {
    struct origin origin;
    struct setting_list nodes; /* that are always there */
    bool autoscaler, placeholders;
    msec boot_time, empty_time, notice;
    msec demote_after; /* of GPU time; 0 for never */
    int seed;          /* picks the nodes that are reclaimed */
};

extern const struct section replay_cluster_section;

struct scenario;

/* For scenario_load(): finds the pools of the nodes that are always there. */
void scenario_place_nodes(struct scenario *scenario, struct faults *faults);
