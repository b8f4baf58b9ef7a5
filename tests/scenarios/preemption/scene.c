#include "tests/scenarios/preemption/scene.h"

#include "agent/preemption/state.h"
#include "tests/unit/test.h"

bool loss_scene_open(struct loss_scene *scene, enum sim_kind kind, int size, const char *top,
                     const char *policy)
{
    struct rig *rig = &scene->rig;
    rig_open(rig, size);
    if (!CHECK(receiver_open(&scene->receiver, rig)))
        return false;
    scene->job = sim_create_job(
        rig->sim,
        &(struct sim_job_spec){.name = "bert", .label = "team=ml", .size = size, .kind = kind});
    text_format(scene->config, sizeof scene->config,
                "%s %s policies = ({ name = 'ml'; selector = 'team=ml'; %s });", top,
                scene->receiver.config, policy);
    rig_play(rig, 5 * MINUTE);
    bool started = host_start(&rig->host, scene->config);
    rig_play(rig, SECOND);
    if (strstr(top, "lease"))
        started &= host_start(&rig->standby, scene->config);
    return CHECK(started) && CHECK_STR(loss_scene_play(scene, 10 * SECOND), "");
}

bool loss_scene_migrating(struct loss_scene *scene, int spare, const char *policy)
{
    if (!loss_scene_open(scene, SIM_JOB, 4, MIGRATING, policy))
        return false;
    rig_add_nodes(&scene->rig, spare, true);
    return CHECK_STR(rig_play(&scene->rig, SECOND), "");
}

void loss_scene_clear(struct loss_scene *scene)
{
    host_stop(&scene->rig.host);
    host_stop(&scene->rig.standby);
    receiver_clear(&scene->receiver);
    rig_clear(&scene->rig);
}

const char *loss_scene_play(struct loss_scene *scene, msec span)
{
    return receiver_play(&scene->receiver, span);
}

struct sim_node *loss_scene_node(const struct loss_scene *scene, int index)
{
    return sim_worker(scene->rig.sim, scene->job, index)->node;
}

void loss_scene_reclaim(struct loss_scene *scene, int index)
{
    sim_reclaim(scene->rig.sim, loss_scene_node(scene, index), 2 * MINUTE);
}

void loss_scene_notify(struct host *host, const struct sim_node *node, const char *class)
{
    struct preemption *preemption = host->agent->modules[MODULE_PREEMPTION];
    struct notice notice = {.machine = node->name, .key = "notify", .cause = "a test"};
    CHECK(notice_class_named(class, &notice.class));
    CHECK_INT(preemption_hear(preemption, &notice, NULL), NOTICE_TAKEN);
    shared_notices_put(preemption, node->name, &notice);
}

int loss_scene_restarts(const struct host *host)
{
    return agent_next_job(host->agent, NULL)->state.restarts_spent;
}

int loss_scene_running(const struct loss_scene *scene)
{
    return sim_running(scene->rig.sim, scene->job);
}

const char *loss_scene_reason(const struct loss_scene *scene)
{
    return reason_name(rig_job(&scene->rig, "bert")->decision.reason);
}
