/* `kill -9` at every step of every action, on each kind, and each way of coming back from it. */
#include "tests/scenarios/actions/actions.h"
#include "tests/unit/test.h"

enum recovery {
    RESTART,
    LATE_RESTART,
    RESTART_WITHOUT_JOURNAL,
    STANDBY,
    RECOVERIES,
};

struct action_case {
    const char *config;
    void (*provoke)(struct scene *scene);
    const char *writes;
    int running;
    bool moves;
};

static void unpause(struct scene *scene)
{
    sim_annotate(scene->rig.sim, scene->bert, "gputide/pause", NULL);
}

static void reclaim_last(struct scene *scene)
{
    unpause(scene);
    scene_reclaim(scene, 3);
}

static void reclaim_two(struct scene *scene)
{
    unpause(scene);
    scene_reclaim(scene, 1);
    scene_reclaim(scene, 2);
}

static void give_goal(struct scene *scene)
{
    unpause(scene);
    scene_set_goal(scene);
}

static void recover(struct rig *rig, const char *config, enum recovery recovery)
{
    /* A notice has five minutes, so it is answered by whoever is back within them. */
    rig_play(rig, recovery == RESTART ? 0 : recovery == STANDBY ? MINUTE : 4 * MINUTE);
    if (recovery == RESTART_WITHOUT_JOURNAL) {
        host_stop(&rig->host);
        CHECK(host_start(&rig->standby, config));
    } else {
        CHECK(host_start(&rig->host, config));
    }
}

/* False if the action was over before that step. */
static bool kill_at(const struct action_case *action, enum sim_kind kind, enum recovery recovery,
                    int step)
{
    SCENE scene;
    struct rig *rig = &scene.rig;
    AUTO_FREE char *config =
        xasprintf("%s%s", recovery == STANDBY ? "lease = {};" : "", action->config);
    scene_open(&scene, kind);
    /* A journal that is never read again is cheaper in memory. */
    rig->standby.state_dir = NULL;
    if (recovery == RESTART_WITHOUT_JOURNAL)
        rig->host.state_dir = NULL;
    sim_annotate(rig->sim, scene.bert, "gputide/pause", "true");
    CHECK(host_start(&rig->host, config));
    rig_play(rig, SECOND);
    CHECK(recovery != STANDBY || host_start(&rig->standby, config));
    rig_play(rig, 10 * SECOND);

    rig->host.steps_to_live = step;
    action->provoke(&scene);
    for (msec played = 0; played < 3 * MINUTE && rig->host.agent; played += 5 * SECOND)
        rig_play(rig, 5 * SECOND);
    bool killed = !rig->host.agent;
    rig->host.steps_to_live = 0;
    if (killed)
        recover(rig, config, recovery);
    rig_play(rig, (recovery == STANDBY ? 90 : 180) * SECOND);

    const struct host *last = rig->host.agent ? &rig->host : &rig->standby;
    bool right = CHECK_STR(scene_writes(&scene), action->writes);
    right &= CHECK_INT(sim_running(rig->sim, scene.bert), action->running);
    right &= CHECK_INT(scene_running_on_spot(&scene), action->moves ? action->running : 0);
    right &= CHECK_INT(!scene_annotation(&scene, "gputide/stopped"), action->running > 0);
    right &= CHECK(!last->agent->jobs->change);
    right &= CHECK_INT(host_count(last, "manual-resize"), 0);
    if (!right)
        (void)fprintf(stderr, "kind %d, recovery %d, step %d:\n%s--\n%s", kind, recovery, step,
                      host_log(&rig->host), host_log(&rig->standby));
    return killed && right;
}

static void kill_at_each_step(struct action_case action)
{
    for (enum sim_kind kind = 0; kind < SIM_KINDS; kind++) {
        for (enum recovery recovery = 0; recovery < RECOVERIES; recovery++) {
            int step = 1;
            while (kill_at(&action, kind, recovery, step))
                step++;
            /* For each write: the moments before and after it; and the intent and the entry. */
            CHECK(step > (*action.writes == '0' ? 6 : 4));
        }
    }
}

/* The rules' steps are relative, so one that is done twice shows. */
TEST(kills, growth_is_made_once)
{
    kill_at_each_step((struct action_case){
        POLICY("max = 8; rules = ({ name = 'more'; scale = '+1'; });"), unpause, "5", 5, false});
}

TEST(kills, a_shrink_is_made_once)
{
    kill_at_each_step((struct action_case){POLICY("rules = ({ name = 'less'; scale = '-1'; });"),
                                           unpause, "3", 3, false});
}

TEST(kills, a_notice_is_answered_once)
{
    kill_at_each_step((struct action_case){POLICY(""), reclaim_last, "3", 3, false});
}

TEST(kills, each_doomed_worker_is_evicted_once)
{
    kill_at_each_step((struct action_case){POLICY("on_preemption = 'replace';"), reclaim_two,
                                           "evict 2, evict 1", 4, false});
}

TEST(kills, a_move_is_finished)
{
    kill_at_each_step((struct action_case){MOVE, give_goal, "0, 4", 4, true});
}

TEST(kills, a_shrink_by_restart_is_made_once)
{
    kill_at_each_step((struct action_case){
        POLICY("resize_by = 'auto'; rules = ({ name = 'less'; scale = '-1'; });"), unpause, "0, 3",
        3, false});
}

static void fix_size_and_reclaim(struct scene *scene)
{
    sim_annotate(scene->rig.sim, scene->bert, "gputide/elastic", "false");
    sim_annotate(scene->rig.sim, scene->bert, "gputide/restartable", "true");
    reclaim_two(scene);
}

TEST(kills, a_job_of_fixed_size_is_restarted_once)
{
    kill_at_each_step((struct action_case){POLICY("on_preemption = 'migrate';"),
                                           fix_size_and_reclaim, "0, 4", 4, false});
}
