/* The annotation that tells a pod of its notice. */
#include "tests/scenarios/rig/rig.h"
#include "tests/unit/test.h"

#define CONFIG(mode)                                                                               \
    "mode = '" mode "'; policies = ({ name = 'ml'; selector = 'team=ml'; "                         \
    "on_preemption = 'migrate'; });"

static const char *notice_of(const struct rig *rig, const struct sim_pod *pod)
{
    const json_t *object = sim_server_get(&rig->sim->server, "pods", SIM_NAMESPACE, pod->name);
    return json_string_value(
        json_object_get(json_at(object, "metadata.annotations"), "gputide/preemption"));
}

static struct sim_job *reclaim_middle_worker(struct rig *rig)
{
    struct sim_job *job = sim_add_job(rig->sim, "bert", "team=ml", 3);
    rig_play(rig, HOUR);
    sim_reclaim(rig->sim, sim_worker(rig->sim, job, 1)->node, 2 * MINUTE);
    rig_play(rig, 10 * SECOND);
    return job;
}

TEST(pod_notices, a_doomed_pod_is_told_the_cause_and_deadline_until_the_notice_ends)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 3, CONFIG("enforce")));
    rig.host.refusals[0] = (struct refusal){KUBE_MERGE_PATCH, "pods", ERROR_TEMPORARY, .times = 1};
    struct sim_job *job = reclaim_middle_worker(&rig);
    struct sim_pod *pod = sim_worker(rig.sim, job, 1);
    CHECK_HAS(notice_of(&rig, pod), "\"deadline\":\"2027-03-01T09:02:00Z\"");
    CHECK_HAS(notice_of(&rig, pod), "spot");
    CHECK(!notice_of(&rig, sim_worker(rig.sim, job, 0)));

    pod->node->gone_at = 0;
    sim_server_merge(&rig.sim->server, "nodes", NULL, pod->node->name,
                     json_pack("{s{s[]}}", "spec", "taints"));
    rig_play(&rig, 10 * SECOND);
    CHECK(!notice_of(&rig, pod));
}

TEST(pod_notices, a_dry_run_tells_no_pod)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 3, CONFIG("dry-run")));
    struct sim_job *job = reclaim_middle_worker(&rig);
    CHECK(!notice_of(&rig, sim_worker(rig.sim, job, 1)));
}
