/* A settled job, bert, with four workers on a full cluster whose autoscaler needs a minute. */
#pragma once

#include "tests/scenarios/preemption/scene.h"

#define PLACEHOLDERS "placeholders = { namespace = 'gputide'; };"
#define MIGRATES "on_preemption = 'migrate';"
#define GROWS_TO(size)                                                                             \
    "rules = ({ name = 'more'; scale = '" #size "'; when = 'job.age > 600'; for = '0s'; });"

/* `top` and `policy` are further keys. A rule of GROWS_TO() acts after about five more minutes. */
bool placeholder_scene_open(struct loss_scene *scene, const char *top, const char *policy);
/* Those that the server has. */
int placeholder_count(const struct loss_scene *scene);
/* The first of them, or NULL. */
const json_t *placeholder_object(const struct loss_scene *scene);
/* Plays until there is one, for at most an hour. */
bool placeholder_await(struct loss_scene *scene);
