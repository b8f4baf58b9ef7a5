#include "tests/scenarios/nodes/scene.h"

#include "base/hash.h"

#include <string.h>

void nodes_scene_open(struct rig *rig, int large_nodes)
{
    rig_open(rig, 0);
    rig->sim->market.has_large_nodes = true;
    while (large_nodes--)
        sim_launch_node(rig->sim, rig->zone, true, SIM_LARGE_GPUS, 0);
}

bool nodes_scene_start(struct rig *rig, const char *top, const char *policy)
{
    AUTO_FREE char *config =
        xasprintf("version = 2; %s %s policies = ({ name = 'ml'; selector = 'team=ml'; "
                  "elastic = 'assumed'; %s });",
                  strstr(top, "mode") ? "" : "mode = 'enforce';", top, policy);
    return host_start(&rig->host, config);
}

struct sim_job *nodes_scene_add(struct rig *rig, const char *name, int size)
{
    struct sim_job *job = sim_add_job(rig->sim, name, "team=ml", size);
    rig_play(rig, SECOND);
    return job;
}

const char *nodes_scene_layout(const struct rig *rig)
{
    static char text[200];
    const struct sim_node *node;
    const struct sim_pod *pod;
    *text = '\0';
    DL_FOREACH (rig->sim->nodes, node) {
        int workers = 0;
        DL_FOREACH (rig->sim->pods, pod)
            workers += pod->node == node && pod->job != &rig->sim->no_job;
        size_t used = strlen(text);
        text_format(text + used, sizeof text - used, "%s%d", used ? " " : "", workers);
    }
    return text;
}

const char *nodes_scene_reason(const struct rig *rig, const char *name)
{
    return reason_name(rig_job(rig, name)->decision.reason);
}
