/* A move of several steps: what the stopped job says, and all that can come between the steps. */
#include "agent/core/alert.h"
#include "agent/core/change.h"
#include "agent/core/log_entry.h"
#include "agent/core/reload.h"
#include "agent/history/recorder_frame.h"
#include "agent/replay/recording.h"
#include "tests/scenarios/actions/actions.h"
#include "tests/scenarios/rig/receiver.h"
#include "tests/unit/test.h"

#include <stdio.h>

#define STOPPED "gputide/stopped"
#define START "'type': 'start', 'to': 4, 'groups': [{'name': 'worker', 'size': 4}]"

/* Ends between the stop and the start, before the agent has seen the old workers go. */
static bool stop_for_move(struct scene *scene, enum sim_kind kind)
{
    scene_open(scene, kind);
    scene->rig.host.file = test_scratch_path("moves.conf");
    if (!host_start(&scene->rig.host, MOVE))
        return false;
    rig_play(&scene->rig, MINUTE);
    scene->rig.sim->server.lag = 20 * SECOND;
    scene_set_goal(scene);
    for (msec played = 0; played < HOUR && !*scene_writes(scene); played += SECOND)
        rig_play(&scene->rig, SECOND);
    rig_play(&scene->rig, SECOND);
    return CHECK_STR(scene_writes(scene), "0");
}

/* Lets the move end, and gives all that was written. */
static const char *play_out(struct scene *scene)
{
    scene->rig.sim->server.lag = 0;
    rig_play(&scene->rig, 10 * MINUTE);
    return scene_writes(scene);
}

static void keep_record(void *kept, const char *uid, const json_t *record)
{
    (void)uid;
    *(json_t **)kept = json_deep_copy(record);
}

static json_t *record_in(const struct scene *scene, const char *space)
{
    json_t *record = NULL;
    journal_load(scene->rig.host.agent->journal, space, keep_record, &record);
    return record;
}

TEST(moves, the_stopped_job_says_so_and_gives_the_command_that_starts_it)
{
    SCENE scene;
    REQUIRE(stop_for_move(&scene, SIM_STATEFUL_SET));
    const char *note = scene_annotation(&scene, STOPPED);
    CHECK_HAS(note, "gputide has stopped this job for a restart");
    CHECK_HAS(note, "kubectl -n ml patch statefulsets.apps bert --type merge -p");
    AUTO_JSON *row = rig_explain(&scene.rig, "bert");
    CHECK_HAS(json_text_at(row, "message"), "stopped for a restart");
    CHECK_STR(play_out(&scene), "0, 4");
    CHECK(!scene_annotation(&scene, STOPPED));
}

TEST(moves, the_start_is_the_one_that_was_journalled_although_the_plan_has_changed)
{
    SCENE scene;
    REQUIRE(stop_for_move(&scene, SIM_PYTORCH_JOB));
    AUTO_JSON *record = record_in(&scene, "jobs");
    AUTO_FREE char *steps = json_to_text(json_at(record, "intent.steps"));
    CHECK_HAS(steps, "\"suspends\":true");
    CHECK_HAS(steps, "capacityType\":\"SPOT\"");
    sim_annotate(scene.rig.sim, scene.bert, "gputide/work", NULL);
    CHECK_STR(play_out(&scene), "0, 4");
    CHECK_INT(scene_running_on_spot(&scene), 4);
}

TEST(moves, a_clean_stop_of_the_service_starts_the_job_first)
{
    for (enum sim_kind kind = SIM_STATEFUL_SET; kind < SIM_KINDS; kind++) {
        SCENE scene;
        REQUIRE(stop_for_move(&scene, kind));
        agent_wind_down(scene.rig.host.agent);
        host_stop(&scene.rig.host);
        CHECK_STR(play_out(&scene), "0, 4");
        CHECK_INT(sim_running(scene.rig.sim, scene.bert), 4);
    }
}

TEST(moves, a_stop_of_the_service_ends_in_time_although_the_start_cannot_be_written)
{
    SCENE scene;
    REQUIRE(stop_for_move(&scene, SIM_STATEFUL_SET));
    scene.rig.host.refusals[0] =
        (struct refusal){KUBE_MERGE_PATCH, "statefulsets", ERROR_THROTTLED, .times = ALWAYS};
    msec began = loop_steady(scene.rig.loop);
    agent_wind_down(scene.rig.host.agent);
    CHECK(loop_steady(scene.rig.loop) - began < 10 * SECOND);
    scene.rig.host.refusals[0].times = 0;
    REQUIRE(host_start(&scene.rig.host, MOVE));
    CHECK_STR(play_out(&scene), "0, 4");
}

TEST(moves, neither_a_pause_nor_a_bad_annotation_nor_a_new_policy_leaves_it_stopped)
{
    for (int news = 0; news < 3; news++) {
        SCENE scene;
        REQUIRE(stop_for_move(&scene, SIM_STATEFUL_SET));
        if (news < 2)
            sim_annotate(scene.rig.sim, scene.bert, news ? "gputide/max" : "gputide/pause", "yes");
        else
            REQUIRE(host_reload(&scene.rig.host, POLICY("min = 0;")));
        CHECK_STR(play_out(&scene), "0, 4");
    }
}

TEST(moves, a_start_that_is_refused_falls_back_to_where_the_job_was)
{
    static const struct refusal refusals[] = {
        {KUBE_MERGE_PATCH, "statefulsets", ERROR_INVALID, .times = 1},
        {KUBE_MERGE_PATCH, "statefulsets", ERROR_THROTTLED, .times = 60},
        {KUBE_MERGE_PATCH, "statefulsets", ERROR_THROTTLED, .times = 3},
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        SCENE scene;
        bool passes_in_time = refusals[i].times == 3;
        REQUIRE(stop_for_move(&scene, SIM_STATEFUL_SET));
        scene.rig.host.refusals[0] = refusals[i];
        CHECK_STR(play_out(&scene), "0, 4");
        CHECK_INT(scene_running_on_spot(&scene), passes_in_time ? 4 : 0);
        CHECK_INT(host_count(&scene.rig.host, "restarted at 4: it starts again as it was"),
                  !passes_in_time);
    }
}

TEST(moves, a_job_that_its_owner_has_started_or_stopped_meanwhile_is_left_so)
{
    for (int size = 0; size <= 4; size += 4) {
        SCENE scene;
        REQUIRE(stop_for_move(&scene, SIM_STATEFUL_SET));
        host_kill(&scene.rig.host);
        sim_resize(scene.rig.sim, scene.bert, size);
        sim_server_merge(&scene.rig.sim->server, "statefulsets", SIM_NAMESPACE, "bert",
                         json_pack("{s{s[{ss s{s{s{}}}}]}}", "metadata", "managedFields", "manager",
                                   "kubectl", "fieldsV1", "f:spec", "f:replicas"));
        REQUIRE(host_start(&scene.rig.host, POLICY("min = 0;")));
        CHECK_STR(play_out(&scene), "0");
        CHECK(!rig_job(&scene.rig, "bert")->change);
    }
}

TEST(moves, a_start_keeps_within_a_limit_that_has_come_since_the_stop)
{
    SCENE scene;
    REQUIRE(stop_for_move(&scene, SIM_STATEFUL_SET));
    host_kill(&scene.rig.host);
    sim_annotate(scene.rig.sim, scene.bert, "gputide/hold-max", "0");
    REQUIRE(host_start(&scene.rig.host, POLICY("min = 0;")));
    CHECK_STR(play_out(&scene), "0");
    sim_annotate(scene.rig.sim, scene.bert, "gputide/hold-max", "3");
    CHECK_STR(play_out(&scene), "0, 3");
}

static void edit_note(struct scene *scene, const char *steps)
{
    AUTO_FREE char *note = xasprintf("{'reason': 'plan', 'since': '%s', 'steps': %s}",
                                     scene_annotation(scene, "gputide/last-scaled"), steps);
    test_requote(note);
    sim_annotate(scene->rig.sim, scene->bert, STOPPED, note);
}

TEST(moves, a_note_that_is_damaged_or_asks_for_more_than_a_start_does_nothing)
{
    static const char *const lists[] = {
        "[{'type': 'evict', 'workers': [{'name': 'other-0', 'uid': 'x'}]}]",
        "[{'type': 'wait'}, {'type': 'start', 'to': 1, 'groups': [{'name': 'worker', 'size': "
        "500}]}, {" START "}]",
        "[{'type': 'start'}]",
        "[{'type': 'wait'}, {'alternative': true, " START "}]",
        "[{'type': 'wait'}, {" START "}, {'type': 'start', 'to': 4, 'groups': [{'size': 4}]}]",
        "[{'type': 'launch'}]",
        "[{'type': 'wait'}]",
        "[{'type': ",
    };
    SCENE scene;
    REQUIRE(stop_for_move(&scene, SIM_STATEFUL_SET));
    host_kill(&scene.rig.host);
    AUTO_FREE char *sound = xstrdup(scene_annotation(&scene, STOPPED));
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        edit_note(&scene, lists[i]);
        REQUIRE(host_start(&scene.rig.standby, POLICY("min = 0;")));
        CHECK_STR(play_out(&scene), "0");
        CHECK(!scene.rig.standby.agent->jobs->change);
    }
    sim_annotate(scene.rig.sim, scene.bert, STOPPED, sound);
    CHECK_STR(play_out(&scene), "0, 4");
}

TEST(moves, a_dry_run_stops_nothing_and_starts_nothing)
{
    const char *dry_run = strstr(MOVE, "log_level");
    SCENE scene;
    scene_open(&scene, SIM_STATEFUL_SET);
    scene_set_goal(&scene);
    REQUIRE(host_start(&scene.rig.host, dry_run));
    CHECK_STR(play_out(&scene), "");
    CHECK_INT(host_count(&scene.rig.host, "would restart at 4"), 1);

    SCENE stopped;
    REQUIRE(stop_for_move(&stopped, SIM_STATEFUL_SET));
    REQUIRE(host_start(&stopped.rig.host, dry_run));
    CHECK_STR(play_out(&stopped), "0");
}

/* Version 0.1 left no note and no steps, only a moment in the planner's record. */
TEST(moves, one_that_the_first_release_began_is_finished)
{
    for (int was_moving = 0; was_moving < 2; was_moving++) {
        SCENE scene;
        REQUIRE(stop_for_move(&scene, SIM_STATEFUL_SET));
        struct agent *agent = scene.rig.host.agent;
        AUTO_FREE char *uid = xstrdup(agent->jobs->uid);
        AUTO_JSON *job = record_in(&scene, "jobs");
        AUTO_JSON *plan = record_in(&scene, "plans");
        json_object_del(job, "intent");
        json_object_del(job, "stamp");
        sim_annotate(scene.rig.sim, scene.bert, "gputide/last-size", "0");
        json_set_time(plan, "moving", was_moving ? agent_wall(agent) : 0);
        REQUIRE(host_start(&scene.rig.host, ""));
        journal_put(scene.rig.host.agent->journal, "jobs", uid, job);
        journal_put(scene.rig.host.agent->journal, "plans", uid, plan);
        sim_annotate(scene.rig.sim, scene.bert, STOPPED, NULL);

        REQUIRE(host_start(&scene.rig.host, MOVE));
        CHECK_STR(play_out(&scene), was_moving ? "0, 4" : "0");
        CHECK_INT(scene_running_on_spot(&scene), 4 * was_moving);
    }
}

TEST(moves, no_other_job_takes_its_share_of_a_budget_while_it_is_stopped)
{
    SCENE scene;
    scene_open(&scene, SIM_STATEFUL_SET);
    struct rig *rig = &scene.rig;
    const struct sim_job *other = sim_create_job(
        rig->sim, &(struct sim_job_spec){
                      .name = "vit", .label = "team=cv", .size = 2, .capacity = "ON_DEMAND"});
    AUTO_FREE char *config =
        xasprintf("budget = { gpus = 6; }; %.*s, { name = 'cv'; selector = 'team=cv'; max = 4;"
                  "warmup = '0s'; rules = ({ name = 'all'; scale = 'max'; }); });",
                  (int)(strlen(MOVE) - strlen(");")), MOVE);
    REQUIRE(host_start(&rig->host, config));
    rig_play(rig, 10 * MINUTE);
    rig->host.refusals[0] =
        (struct refusal){KUBE_MERGE_PATCH, "statefulsets", ERROR_THROTTLED, .times = 10, .skip = 1};
    scene_set_goal(&scene);
    CHECK_STR(play_out(&scene), "0, 4");
    CHECK_INT(other->size, 2);
}

static int pages(const struct scene *scene, enum reason reason)
{
    return (int)alert_figures(scene->rig.host.agent)->raised[reason][SEVERITY_CRITICAL];
}

static void reload_file(struct scene *scene, const char *keys, const char *more)
{
    struct host *host = &scene->rig.host;
    AUTO_FREE char *text =
        xasprintf("state_dir = '%s'; log_level = 'error'; %s %s", host->state_dir, keys, more);
    test_requote(text);
    FILE *file = fopen(host->file, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
    reload_begin(host->agent->reload);
}

static const char *const hands_off[] = {"mode = 'dry-run';", "mode = 'enforce';"};

TEST(moves, a_reload_to_a_dry_run_or_without_its_policy_starts_the_job_first)
{
    for (size_t i = 0; i < COUNT_OF(hands_off); i++) {
        SCENE scene;
        REQUIRE(stop_for_move(&scene, SIM_STATEFUL_SET));
        reload_file(&scene, hands_off[i], "");
        CHECK_STR(play_out(&scene), "0, 4");
        CHECK_INT(host_count(&scene.rig.host, "operator reloaded"), 1);
        CHECK(!scene.rig.host.agent->jobs && !scene.rig.host.agent->winding_down);
    }
}

TEST(moves, such_a_reload_waits_only_briefly_and_alerts_if_the_job_stays_stopped)
{
    for (size_t i = 0; i < COUNT_OF(hands_off); i++) {
        SCENE scene;
        REQUIRE(stop_for_move(&scene, SIM_STATEFUL_SET));
        scene.rig.host.refusals[0] =
            (struct refusal){KUBE_MERGE_PATCH, "statefulsets", ERROR_THROTTLED, .times = ALWAYS};
        RECEIVER receiver;
        REQUIRE(receiver_open(&receiver, &scene.rig));
        AUTO_FREE char *config = xasprintf("%s %s", receiver.config, MOVE);
        REQUIRE(host_reload(&scene.rig.host, config));
        reload_file(&scene, hands_off[i], receiver.config);
        CHECK_HAS(receiver_play(&receiver, 10 * SECOND),
                  "event critical suspended: its annotation gputide/stopped has the command");
        CHECK_INT(host_count(&scene.rig.host, "operator reloaded"), 1);
        CHECK_STR(scene_writes(&scene), "0");
    }
}

static void relabel(struct scene *scene)
{
    sim_server_merge(&scene->rig.sim->server, "statefulsets", SIM_NAMESPACE, "bert",
                     json_pack("{s{s{ss}}}", "metadata", "labels", "team", "other"));
}

TEST(moves, a_job_that_is_relabelled_while_it_is_stopped_is_started_and_then_let_go)
{
    SCENE scene;
    REQUIRE(stop_for_move(&scene, SIM_STATEFUL_SET));
    scene.rig.host.refusals[0] =
        (struct refusal){KUBE_MERGE_PATCH, "statefulsets", ERROR_THROTTLED, .times = ALWAYS};
    relabel(&scene);
    rig_play(&scene.rig, 30 * SECOND);
    scene.rig.host.refusals[0].times = 0;
    CHECK_STR(play_out(&scene), "0, 4");
    CHECK(!rig_job(&scene.rig, "bert"));
}

TEST(moves, a_job_that_is_declared_not_elastic_while_it_is_stopped_starts_where_it_was)
{
    static const char *const values[] = {"false", "flase"};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        SCENE scene;
        REQUIRE(stop_for_move(&scene, SIM_STATEFUL_SET));
        sim_annotate(scene.rig.sim, scene.bert, "gputide/elastic", values[i]);
        CHECK_STR(play_out(&scene), "0, 4");
        CHECK_INT(sim_running(scene.rig.sim, scene.bert), 4);
        CHECK_INT(scene_running_on_spot(&scene), 0);
    }
}

TEST(moves, a_job_that_another_controller_claims_while_it_is_stopped_raises_the_alarm)
{
    SCENE scene;
    REQUIRE(stop_for_move(&scene, SIM_STATEFUL_SET));
    sim_server_merge(
        &scene.rig.sim->server, "statefulsets", SIM_NAMESPACE, "bert",
        json_pack("{s{s{ss}}}", "metadata", "labels", "kueue.x-k8s.io/queue-name", "q"));
    CHECK_STR(play_out(&scene), "0");
    CHECK_INT(pages(&scene, REASON_WRITE_FAILED), 1);
}

/* As an admission policy would that forbids the other pool. */
static void refuse_steered_start(void *context, const struct log_entry *entry)
{
    struct scene *scene = context;
    if (entry->type == ENTRY_INTENT)
        scene->rig.host.refusals[0] = (struct refusal){KUBE_MERGE_PATCH, "statefulsets",
                                                       ERROR_INVALID, .times = 1, .skip = 1};
}

TEST(moves, the_safety_net_does_not_stop_a_job_over_and_over_for_a_move_that_is_refused)
{
    SCENE scene;
    REQUIRE(stop_for_move(&scene, SIM_STATEFUL_SET));
    CHECK_STR(play_out(&scene), "0, 4");
    scene.rig.logged = refuse_steered_start;
    scene.rig.context = &scene;
    sim_annotate(scene.rig.sim, scene.bert, "gputide/deadline", "10h40m");
    for (int i = 0; i < 4; i++)
        scene_reclaim(&scene, i);
    for (int i = 0; i < 60 && !host_count(&scene.rig.host, "safety-net"); i++)
        rig_play(&scene.rig, MINUTE);
    rig_play(&scene.rig, 3 * MINUTE);
    CHECK_HAS(host_log(&scene.rig.host), "safety-net: restarted at 4");
    REQUIRE(CHECK_STR(scene_writes(&scene), "0, 4, 0, 4"));
    CHECK_INT(pages(&scene, REASON_WRITE_FAILED), 1);

    /* The waits are 5, 10, 20 and 40 minutes, through a restart. */
    REQUIRE(host_start(&scene.rig.host, MOVE));
    rig_play(&scene.rig, HOUR);
    CHECK_INT(host_count(&scene.rig.host, "safety-net: restarted at 4"), 4);
    scene.rig.logged = NULL;
    rig_play(&scene.rig, HOUR);
    CHECK_INT(sim_running(scene.rig.sim, scene.bert), 4);
    CHECK_INT(scene_running_on_spot(&scene), 0);
}

/* A start that loses a conflict is tried again at once, so this lapse comes just before one. */
static void lapse_at_start(void *context, const struct kube_request *request)
{
    struct scene *scene = context;
    if (!text_equal(request->resource->plural, "statefulsets"))
        return;
    scene->rig.host.agent->env.gate.lease_ends = 0;
    scene->rig.sim->requested = NULL;
    sim_annotate(scene->rig.sim, scene->bert, "touched", "true");
}

TEST(moves, a_lease_that_lapses_just_before_the_start_is_no_refusal_of_the_move)
{
    SCENE scene;
    REQUIRE(stop_for_move(&scene, SIM_STATEFUL_SET));
    REQUIRE(host_reload(&scene.rig.host, "lease = {};" MOVE));
    scene.rig.sim->requested = lapse_at_start;
    CHECK_STR(play_out(&scene), "0, 4");
    CHECK_INT(scene_running_on_spot(&scene), 4);
    CHECK_INT(pages(&scene, REASON_WRITE_FAILED), 0);
}

TEST(moves, a_note_says_what_to_start_but_not_how_to_go_about_it)
{
    static const char *const lists[] = {
        "[{'type': 'wait'}, {'alternative': true, " START "}, {'alternative': true, " START "}]",
        "[{'type': 'wait'}, {'suspends': true, " START "}, {'suspends': true, " START "}]",
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        SCENE scene;
        REQUIRE(stop_for_move(&scene, SIM_STATEFUL_SET));
        host_kill(&scene.rig.host);
        edit_note(&scene, lists[i]);
        REQUIRE(host_start(&scene.rig.standby, POLICY("min = 0;")));
        CHECK_STR(play_out(&scene), "0, 4");
    }
}
