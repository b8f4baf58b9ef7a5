/* A settled job, bert, whose alerts go to a receiver. */
#pragma once

#include "tests/scenarios/rig/receiver.h"

#define MIGRATING "version = 2; mode = 'enforce';"
#define LOSS_SCENE CLEANUP(loss_scene_clear) struct loss_scene

struct loss_scene {
    struct rig rig;
    struct test_receiver receiver;
    struct sim_job *job;
    char config[600];
};

/* `top` and `policy` are further keys. With a `lease`, the standby runs too, and the host leads. */
bool loss_scene_open(struct loss_scene *scene, enum sim_kind kind, int size, const char *top,
                     const char *policy);
/* An Indexed Job of four under MIGRATING, with this many spare nodes. */
bool loss_scene_migrating(struct loss_scene *scene, int spare, const char *policy);
void loss_scene_clear(struct loss_scene *scene);
/* As receiver_play(). */
const char *loss_scene_play(struct loss_scene *scene, msec span);
struct sim_node *loss_scene_node(const struct loss_scene *scene, int index);
/* Taints the worker's node, which goes in two minutes. */
void loss_scene_reclaim(struct loss_scene *scene, int index);
/* As `gputide notify` on that host. */
void loss_scene_notify(struct host *host, const struct sim_node *node, const char *class);
int loss_scene_restarts(const struct host *host);
int loss_scene_running(const struct loss_scene *scene);
/* Of the host's latest decision. */
const char *loss_scene_reason(const struct loss_scene *scene);
