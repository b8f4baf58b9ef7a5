#include "tests/scenarios/placeholders/scene.h"

#include "base/hash.h"
#include "tests/unit/test.h"

bool placeholder_scene_open(struct loss_scene *scene, const char *top, const char *policy)
{
    const char *mode = strstr(top, "mode") ? "" : "mode = 'enforce';";
    AUTO_FREE char *keys = xasprintf("%s %s", mode, top);
    if (!loss_scene_open(scene, SIM_JOB, 4, keys, policy))
        return false;
    scene->rig.sim->autoscaler = (struct sim_autoscaler){.boot = MINUTE, .spot_stock = 100};
    return true;
}

int placeholder_count(const struct loss_scene *scene)
{
    const struct sim *sim = scene->rig.sim;
    const struct sim_pod *pod;
    int count = 0;
    DL_FOREACH (sim->pods, pod)
        count += pod->job == &sim->no_job;
    return count;
}

const json_t *placeholder_object(const struct loss_scene *scene)
{
    const struct sim *sim = scene->rig.sim;
    const struct sim_pod *pod;
    DL_FOREACH (sim->pods, pod)
        if (pod->job == &sim->no_job)
            return sim_server_get(&sim->server, "pods", pod->namespace, pod->name);
    return NULL;
}

bool placeholder_await(struct loss_scene *scene)
{
    for (msec waited = 0; waited < HOUR && !placeholder_count(scene); waited += SECOND)
        CHECK_STR(rig_play(&scene->rig, SECOND), "");
    return placeholder_count(scene);
}
