/* A resize by restart: when it is chosen, what the rest sees of it, and how it can go wrong. */
#include "tests/scenarios/actions/actions.h"
#include "tests/scenarios/rig/receiver.h"
#include "tests/unit/test.h"

#define STOPPED "gputide/stopped"
#define TO(size) "max = 8; rules = ({ name = 'to'; scale = '" #size "'; });"
#define SHRINK POLICY("resize_by = 'auto';" TO(3))
#define EACH_KIND(kind) for (enum sim_kind kind = 0; kind < SIM_KINDS; kind++)

static const char *const plurals[SIM_KINDS] = {"jobs", "statefulsets", "pytorchjobs"};

static const char *play(struct scene *scene, msec span)
{
    rig_play(&scene->rig, span);
    return scene_writes(scene);
}

/* Ends five seconds after the stop, while the workers save. */
static bool begin_restart(struct scene *scene, const char *more, const char *config)
{
    AUTO_FREE char *text = xasprintf("%s %s", more, config);
    if (!host_start(&scene->rig.host, text))
        return false;
    for (int i = 0; i < 600 && !*scene_writes(scene); i++)
        rig_play(&scene->rig, SECOND);
    return CHECK_STR(play(scene, 5 * SECOND), "0");
}

TEST(restarts, resize_by_and_the_annotation_choose_the_way)
{
    static const struct {
        const char *config, *annotation, *writes;
    } cases[] = {
        {POLICY(TO(3)), NULL, "3"},
        {"version = 2;" POLICY(TO(3)), NULL, "0, 3"},
        {"version = 2;" POLICY(TO(5)), NULL, "0, 5"},
        {"version = 2;" POLICY("rules = ({ name = 'to'; scale = '9'; });"), NULL, "9"},
        {"version = 2;" POLICY("min = 0;" TO(0)), NULL, "0"},
        {"version = 2;" POLICY("max = 2;"), NULL, "0, 2"},
        {"version = 2; budget = { gpus = 3; shrink = true; };" POLICY(""), NULL, "0, 3"},
        {"version = 2;" POLICY("resize_by = 'in-place';" TO(3)), NULL, "3"},
        {"version = 2;" POLICY(TO(3)), " In-Place\n", "3"},
        {POLICY(TO(3)), "auto", "0, 3"},
        {POLICY(TO(5)), "restart", "0, 5"},
        {POLICY(TO(3)), "reboot", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCENE scene;
        scene_open(&scene, SIM_STATEFUL_SET);
        sim_annotate(scene.rig.sim, scene.bert, "gputide/resize-by", cases[i].annotation);
        REQUIRE(host_start(&scene.rig.host, cases[i].config));
        CHECK_STR(play(&scene, 10 * MINUTE), cases[i].writes);
    }
}

TEST(restarts, workers_that_never_ran_are_taken_back_without_one)
{
    SCENE scene;
    scene_open(&scene, SIM_JOB);
    REQUIRE(host_start(&scene.rig.host,
                       POLICY("resize_by = 'auto'; rules = ({ name = 'to'; scale = '10'; });")));
    CHECK_STR(play(&scene, HOUR), "10, 8");
}

TEST(restarts, one_change_is_logged_and_alerted_and_no_restart_budget_is_spent)
{
    EACH_KIND(kind)
    {
        SCENE scene;
        scene_open(&scene, kind);
        RECEIVER receiver;
        REQUIRE(receiver_open(&receiver, &scene.rig));
        REQUIRE(begin_restart(&scene, receiver.config,
                              POLICY("resize_by = 'auto'; restart_reserve = 1000;" TO(3))));
        AUTO_JSON *row = rig_explain(&scene.rig, "bert");
        CHECK_INT(json_int_at(row, "size", -1), 4);
        CHECK_STR(json_text_at(row, "reason"), "in-flight");
        CHECK_STR(receiver_play(&receiver, 5 * MINUTE), "event info rule: resized from 4 to 3\n");
        CHECK_INT(host_count(&scene.rig.host, "4 -> 3"), 3);
        CHECK_INT(host_count(&scene.rig.host, "\n"), 3);
        CHECK_STR(scene_annotation(&scene, "gputide/restarts"), "0");
        CHECK_STR(scene_annotation(&scene, "gputide/initial"), "4");
    }
}

TEST(restarts, the_start_follows_the_last_worker_at_once)
{
    SCENE scene;
    scene_open(&scene, SIM_JOB);
    sim_worker(scene.rig.sim, scene.bert, 0)->lingers = 9 * SECOND;
    REQUIRE(begin_restart(&scene, "", SHRINK));
    while (scene.rig.sim->pods && scene.bert->suspended)
        rig_play(&scene.rig, SECOND / 10);
    CHECK(!scene.rig.sim->pods || scene.rig.sim->pods->state != SIM_POD_STOPPING);
    CHECK_STR(play(&scene, SECOND / 10), "0, 3");
}

TEST(restarts, a_stuck_pod_is_awaited_for_its_grace_period_but_not_on_a_dead_node)
{
    for (int dead = 0; dead < 2; dead++) {
        SCENE scene;
        scene_open(&scene, SIM_JOB);
        struct sim_pod *stuck = sim_worker(scene.rig.sim, scene.bert, 1);
        stuck->lingers = DAY;
        REQUIRE(begin_restart(&scene, "", SHRINK));
        CHECK_STR(play(&scene, SIM_POD_STOP - 4 * SECOND), "0");
        if (dead)
            sim_server_merge(&scene.rig.sim->server, "nodes", NULL, stuck->node->name,
                             json_pack("{s{s[{ssss}]}}", "status", "conditions", "type", "Ready",
                                       "status", "Unknown"));
        CHECK_STR(play(&scene, 5 * SECOND), dead ? "0, 3" : "0");
        CHECK_STR(play(&scene, 12 * SECOND), "0, 3");
    }
}

TEST(restarts, a_stop_that_hangs_or_a_refused_start_leaves_it_as_it_was_with_one_alert)
{
    EACH_KIND(kind)
    {
        for (int hangs = 0; hangs < 2; hangs++) {
            SCENE scene;
            scene_open(&scene, kind);
            RECEIVER receiver;
            REQUIRE(receiver_open(&receiver, &scene.rig));
            scene.rig.sim->controller_lag = hangs ? HOUR : 0;
            REQUIRE(begin_restart(
                &scene, receiver.config,
                hangs ? POLICY("resize_by = 'auto'; max = 3;")
                      : POLICY("resize_by = 'auto'; scale_in_interval = '1m';" TO(3))));
            /* A Job's start time is cleared first. */
            scene.rig.host.refusals[0] =
                (struct refusal){KUBE_MERGE_PATCH, plurals[kind], ERROR_INVALID, .times = !hangs,
                                 .skip = kind == SIM_JOB};
            CHECK_STR(
                receiver_play(&receiver, 4 * MINUTE),
                "firing critical write-failed: it goes on as it was, and the next restart waits\n");
            CHECK_HAS(json_text_at(receiver.last, "cause"),
                      hangs ? "did not stop its workers" : "its start failed: refused on purpose");
            CHECK_STR(scene_writes(&scene), "0, 4");
            CHECK_INT(sim_running(scene.rig.sim, scene.bert), 4);
            scene.rig.sim->controller_lag = 0;
            CHECK_STR(play(&scene, 10 * MINUTE), "0, 4, 0, 3");
        }
    }
}

/* The simulator keeps no record of who wrote a field. */
static void set_manager(struct scene *scene, const char *manager, const char *field)
{
    json_t *spec = json_pack("{s{}}", field);
    if (scene->bert->kind == SIM_PYTORCH_JOB)
        spec = json_pack("{so}", "f:runPolicy", spec);
    sim_server_merge(&scene->rig.sim->server, plurals[scene->bert->kind], SIM_NAMESPACE, "bert",
                     json_pack("{s{s[{ss s{so}}]}}", "metadata", "managedFields", "manager",
                               manager, "fieldsV1", "f:spec", spec));
}

TEST(restarts, an_owner_who_claims_the_stop_is_not_overruled_by_any_host)
{
    static const char config[] = POLICY("resize_by = 'auto'; min = 0; scale_in_interval = '1m';"
                                        "scale_out_interval = '1m';" TO(3));
    EACH_KIND(kind)
    {
        for (int by_note = kind == SIM_STATEFUL_SET; by_note < 2; by_note++) {
            SCENE scene;
            scene_open(&scene, kind);
            RECEIVER receiver;
            REQUIRE(receiver_open(&receiver, &scene.rig));
            REQUIRE(begin_restart(&scene, receiver.config, config));
            set_manager(&scene, by_note ? "gputide" : "kubectl",
                        kind == SIM_STATEFUL_SET ? "f:replicas" : "f:suspend");
            if (by_note)
                sim_annotate(scene.rig.sim, scene.bert, STOPPED, NULL);
            CHECK_STR(receiver_play(&receiver, 5 * MINUTE),
                      "event warning suspended: it stays stopped until its owner starts it\n");
            host_stop(&scene.rig.host);
            REQUIRE(host_start(&scene.rig.standby, config));
            CHECK_STR(play(&scene, HOUR), "0");
            CHECK_INT(scene.rig.standby.agent->jobs->decision.reason, REASON_SUSPENDED);
        }
    }
}

TEST(restarts, an_owner_who_starts_it_or_edits_its_size_meanwhile_has_the_last_word)
{
    for (int starts = 0; starts < 2; starts++) {
        SCENE scene;
        scene_open(&scene, SIM_JOB);
        RECEIVER receiver;
        REQUIRE(receiver_open(&receiver, &scene.rig));
        REQUIRE(begin_restart(&scene, receiver.config, SHRINK));
        sim_resize(scene.rig.sim, scene.bert, 6);
        if (starts)
            sim_suspend(scene.rig.sim, scene.bert, false);
        CHECK_STR(receiver_play(&receiver, 5 * MINUTE),
                  starts ? "event info manual-resize: the restart is dropped\n"
                         : "event info rule: resized from 4 to 6\n");
        CHECK_INT(sim_running(scene.rig.sim, scene.bert), 6);
        CHECK_INT(rig_job(&scene.rig, "bert")->state.initial, 6);
    }
}

TEST(restarts, a_pause_a_new_limit_or_a_bad_annotation_does_not_leave_it_stopped)
{
    static const char *const cases[][3] = {
        {"gputide/pause", "true", "0, 3"},    {"gputide/hold-max", "2", "0, 2"},
        {"gputide/min", "4", "0, 4"},         {"gputide/elastic", "false", "0, 4"},
        {"gputide/elastic", "flase", "0, 4"}, {"gputide/resize-by", "?", "0, 3"},
    };
    EACH_KIND(kind)
    {
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            SCENE scene;
            scene_open(&scene, kind);
            REQUIRE(begin_restart(&scene, "", SHRINK));
            sim_annotate(scene.rig.sim, scene.bert, cases[i][0], cases[i][1]);
            CHECK_STR(play(&scene, 4 * MINUTE), cases[i][2]);
            CHECK_INT(host_count(&scene.rig.host, "resize rule"), 1);
        }
    }
}

TEST(restarts, a_job_that_lost_its_label_while_no_agent_ran_is_told_of)
{
    SCENE scene;
    scene_open(&scene, SIM_JOB);
    RECEIVER receiver;
    REQUIRE(receiver_open(&receiver, &scene.rig));
    REQUIRE(begin_restart(&scene, receiver.config, SHRINK));
    host_kill(&scene.rig.host);
    sim_server_merge(&scene.rig.sim->server, "jobs", SIM_NAMESPACE, "bert",
                     json_pack("{s{s{ss}}}", "metadata", "labels", "team", "other"));
    AUTO_FREE char *config = xasprintf("%s %s", receiver.config, SHRINK);
    REQUIRE(host_start(&scene.rig.host, config));
    CHECK_STR(receiver_play(&receiver, MINUTE), "event critical suspended: its annotation "
                                                "gputide/stopped has the command that starts it\n");
    CHECK_STR(scene_writes(&scene), "0");
}

static void remove_free_nodes(struct sim *sim)
{
    for (struct sim_node *node = sim->nodes; node; node = node->next)
        if (!node->pod)
            sim_reclaim(sim, node, 0);
}

TEST(restarts, the_start_is_cut_to_the_room_that_is_left_and_the_rest_comes_back)
{
    for (int lost = 2; lost <= 4; lost += 2) {
        SCENE scene;
        scene_open(&scene, SIM_JOB);
        struct sim *sim = scene.rig.sim;
        remove_free_nodes(sim);
        REQUIRE(begin_restart(
            &scene, "version = 2;",
            POLICY("on_preemption = 'migrate'; max = 3; scale_out_interval = '1m';")));
        for (struct sim_pod *pod = sim->pods; pod; pod = pod->next)
            if (pod->index < lost)
                sim_reclaim(sim, pod->node, 2 * MINUTE);
        CHECK_STR(play(&scene, MINUTE), lost == 2 ? "0, 2" : "0, 3");
        rig_add_nodes(&scene.rig, 3, false);
        rig_play(&scene.rig, HOUR);
        CHECK_INT(sim_running(sim, scene.bert), 3);
    }
}

TEST(restarts, a_job_that_fills_free_room_is_given_only_what_the_restart_gives_up)
{
    SCENE scene;
    scene_open(&scene, SIM_JOB);
    struct rig *rig = &scene.rig;
    const struct sim_job *other = sim_add_job(rig->sim, "vit", "team=cv", 8);
    rig_play(rig, HOUR);
    rig->sim->resized = NULL;
    sim_worker(rig->sim, scene.bert, 0)->lingers = 9 * SECOND;
    REQUIRE(host_start(&rig->host,
                       "version = 2; mode = 'enforce'; log_level = 'error'; policies = ("
                       "{ name = 'ml'; selector = 'team=ml'; max = 3; },"
                       "{ name = 'cv'; selector = 'team=cv'; growth = 'fit'; warmup = '0s';"
                       "  scale_interval = '1s'; rules = ({ name = 'all'; scale = 'max'; }); });"));
    rig_play(rig, 10 * MINUTE);
    CHECK_INT(sim_running(rig->sim, scene.bert), 3);
    CHECK_INT(other->size, 9);
}
