/* Writes that are refused, unanswered or overtaken, and intents that a restart finds open. */
#include "agent/core/alert.h"
#include "agent/core/change.h"
#include "agent/core/log_entry.h"
#include "agent/holds/overrides.h"
#include "policy/step_list.h"
#include "providers/operators/catalog.h"
#include "tests/scenarios/rig/rig.h"
#include "tests/unit/test.h"

#define POLICY(keys) "policies = ({ name = 'ml'; selector = 'team=ml'; " keys " });"
#define ENFORCE(keys) "mode = 'enforce';" POLICY(keys)
#define MORE "max = 8; scale_interval = '1h'; rules = ({ name = 'more'; scale = '+1'; });"
#define REPLACE "on_preemption = 'replace';"

/* Lets time pass, and gives what was logged meanwhile. */
static const char *play(struct rig *rig, msec span)
{
    buf_reset(&rig->host.log);
    rig_play(rig, span);
    return host_log(&rig->host);
}

/* Four warm workers on eight nodes, and an agent that has had no turn yet. */
static bool set_up(struct rig *rig, const char *config)
{
    rig_open(rig, 8);
    sim_add_job(rig->sim, "bert", "team=ml", 4);
    play(rig, HOUR);
    return host_start(&rig->host, config);
}

static struct job *managed(const struct rig *rig)
{
    return rig->host.agent->jobs;
}

static struct refusal refusing(enum kube_verb verb, enum error_class class, int times)
{
    return (struct refusal){verb, verb == KUBE_CREATE ? "pods" : "jobs", class, .times = times};
}

static bool is_alarmed(const struct rig *rig)
{
    AUTO_FREE char *key = xasprintf("job/%s/write-failed", managed(rig)->uid);
    return alert_is_standing(rig->host.agent, key);
}

static void reclaim(struct rig *rig, int index)
{
    sim_reclaim(rig->sim, sim_worker(rig->sim, rig->sim->jobs, index)->node, 2 * MINUTE);
}

/* The next resize gets no reply, and the job cannot be read back until `refusals[1]` is lifted. */
static void lose_touch(struct rig *rig, bool lands)
{
    rig->host.refusals[0] = refusing(KUBE_MERGE_PATCH, ERROR_TEMPORARY, 1);
    rig->host.refusals[0].lands = lands;
    rig->host.refusals[1] = refusing(KUBE_GET, ERROR_TEMPORARY, ALWAYS);
}

TEST(writes, nothing_more_is_written_until_it_is_known_what_became_of_a_write)
{
    for (int lands = 0; lands < 2; lands++) {
        RIG rig;
        REQUIRE(set_up(&rig, ENFORCE(MORE)));
        lose_touch(&rig, lands);
        play(&rig, 10 * MINUTE);
        CHECK_INT(host_count(&rig.host, "intent"), 1);
        CHECK_INT(rig.sim->jobs->size, 4 + lands);
        CHECK(ALWAYS - rig.host.refusals[1].times < 60);

        rig.host.refusals[1].times = 0;
        play(&rig, 10 * MINUTE);
        CHECK_INT(host_count(&rig.host, "4 -> 5 failed"), !lands);
        CHECK_INT(host_count(&rig.host, "resized 4 -> 5"), 1);
        CHECK_INT(host_count(&rig.host, "manual-resize"), 0);
        CHECK_INT(rig.sim->jobs->size, 5);
    }
}

TEST(writes, a_notice_does_not_wait_for_the_next_try_at_reading_back)
{
    RIG rig;
    REQUIRE(set_up(&rig, ENFORCE(MORE)));
    lose_touch(&rig, false);
    play(&rig, 10 * MINUTE);
    /* Just after a try, the next one is many seconds away. */
    int left = rig.host.refusals[1].times;
    for (msec passed = 0; passed < MINUTE && rig.host.refusals[1].times == left; passed += 100)
        play(&rig, 100);
    rig.host.refusals[1].times = 0;
    reclaim(&rig, 3);
    CHECK_HAS(play(&rig, 100), "reclaim: resized 4 -> 3");
}

static void stop_at_intent(void *loop, const struct log_entry *entry)
{
    if (entry->type == ENTRY_INTENT)
        loop_stop(loop);
}

TEST(writes, a_pause_that_comes_while_the_intent_is_journalled_stops_the_write)
{
    RIG rig;
    REQUIRE(set_up(&rig, ENFORCE(MORE)));
    struct agent *agent = rig.host.agent;
    struct agent_options options = agent->options;
    agent->options.logged = stop_at_intent;
    agent->options.context = agent->env.loop;
    play(&rig, MINUTE);
    agent->options = options;
    REQUIRE(change_id(managed(&rig)));
    overrides_add(agent, &(struct override){.user = "ann", .max = MOST_WORKERS}, NULL);
    CHECK_HAS(play(&rig, HOUR), "4 -> 5 dropped: things changed before it was written");
    CHECK_INT(rig.sim->jobs->size, 4);
}

TEST(writes, a_write_that_conflicts_with_its_own_repeat_counts_as_made)
{
    RIG rig;
    REQUIRE(set_up(&rig, ENFORCE(MORE)));
    rig.host.refusals[0] = refusing(KUBE_MERGE_PATCH, ERROR_CONFLICT, 1);
    rig.host.refusals[0].lands = true;
    CHECK_HAS(play(&rig, 10 * MINUTE), "rule: resized 4 -> 5");
    CHECK_INT(host_count(&rig.host, "conflict"), 0);
    CHECK_INT(rig.sim->jobs->size, 5);
}

TEST(writes, a_write_whose_repeat_is_refused_counts_as_made)
{
    static const enum error_class classes[] = {ERROR_DENIED, ERROR_THROTTLED, ERROR_INVALID};
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        RIG rig;
        REQUIRE(set_up(&rig, ENFORCE(MORE)));
        rig.host.refusals[0] = refusing(KUBE_MERGE_PATCH, classes[i], 1);
        rig.host.refusals[0].lands = true;
        play(&rig, 10 * MINUTE);
        CHECK_INT(host_count(&rig.host, "resized 4 -> 5"), 1);
        CHECK_INT(host_count(&rig.host, "another host"), 0);
        CHECK(!is_alarmed(&rig));
    }
}

TEST(writes, a_few_conflicts_cost_no_time_and_endless_ones_back_off_and_alert)
{
    RIG rig;
    REQUIRE(set_up(&rig, ENFORCE(MORE)));
    rig.host.refusals[0] = refusing(KUBE_MERGE_PATCH, ERROR_CONFLICT, 5);
    CHECK_HAS(play(&rig, 100), "resized 4 -> 5");

    rig.host.refusals[0].times = ALWAYS;
    play(&rig, 2 * HOUR);
    CHECK(ALWAYS - rig.host.refusals[0].times < 50);
    CHECK(is_alarmed(&rig));
    rig.host.refusals[0].times = 0;
    CHECK_HAS(play(&rig, 10 * MINUTE), "resized 5 -> 6");
    CHECK(!is_alarmed(&rig));
}

TEST(writes, a_refusal_that_will_not_pass_by_itself_alerts_at_the_first_try)
{
    static const enum error_class classes[] = {ERROR_DENIED, ERROR_INVALID, ERROR_THROTTLED};
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        RIG rig;
        REQUIRE(set_up(&rig, ENFORCE(MORE)));
        rig.host.refusals[0] = refusing(KUBE_MERGE_PATCH, classes[i], ALWAYS);
        play(&rig, 100);
        CHECK_INT(host_count(&rig.host, "failed: refused on purpose"), 1);
        CHECK_INT(is_alarmed(&rig), classes[i] != ERROR_THROTTLED);
    }
}

TEST(writes, a_clock_set_back_does_not_put_off_the_next_try)
{
    RIG rig;
    REQUIRE(set_up(&rig, ENFORCE("")));
    rig.host.refusals[0] = refusing(KUBE_MERGE_PATCH, ERROR_DENIED, ALWAYS);
    reclaim(&rig, 3);
    CHECK_HAS(play(&rig, 20 * SECOND), "4 -> 3 failed");
    loop_step_simulated_clock(rig.loop, -HOUR);
    rig.host.refusals[0].times = 0;
    CHECK_HAS(play(&rig, 20 * SECOND), "resized 4 -> 3");
}

/* The agent is about to grow bert, and hears of other changes only a minute late. */
static bool set_up_behind(struct rig *rig)
{
    if (!set_up(rig, ENFORCE("")))
        return false;
    play(rig, MINUTE);
    rig->sim->server.lag = MINUTE;
    return host_reload(&rig->host, ENFORCE(MORE));
}

TEST(writes, a_job_that_left_its_policy_a_moment_ago_is_not_resized)
{
    RIG rig;
    REQUIRE(set_up_behind(&rig));
    sim_server_merge(&rig.sim->server, "jobs", SIM_NAMESPACE, "bert",
                     json_pack("{s{s{ss}}}", "metadata", "labels", "team", "other"));
    CHECK_HAS(play(&rig, SECOND), "about to write 4 -> 5");
    CHECK(!managed(&rig));
    play(&rig, HOUR);
    CHECK_INT(rig.sim->jobs->size, 4);
}

static void note_class(void *class, const struct error *error)
{
    *(int *)class = error ? (int)error->class : -1;
}

TEST(writes, a_new_job_of_the_same_name_is_not_resized_in_the_old_ones_place)
{
    RIG rig;
    REQUIRE(set_up_behind(&rig));
    json_t *again = json_deep_copy(sim_server_get(&rig.sim->server, "jobs", SIM_NAMESPACE, "bert"));
    json_object_del(json_at(again, "metadata"), "uid");
    sim_server_remove(&rig.sim->server, "jobs", SIM_NAMESPACE, "bert");
    sim_server_put(&rig.sim->server, "jobs", again);
    CHECK_HAS(play(&rig, 50 * SECOND), "about to write 4 -> 5");
    CHECK_INT(rig.sim->jobs->size, 4);

    int class = -1;
    catalog_reread(rig.host.agent->catalog, managed(&rig)->workload, note_class, &class);
    play(&rig, 1);
    CHECK_INT(class, ERROR_MISSING);
}

/* Leaves the intent to go from 4 to 5 in the journal of a stopped agent. */
static bool stop_in_doubt(struct rig *rig, bool lands)
{
    if (!set_up(rig, ENFORCE(MORE)))
        return false;
    lose_touch(rig, lands);
    bool open = CHECK_HAS(play(rig, SECOND), "about to write") && CHECK(change_id(managed(rig)));
    host_stop(&rig->host);
    rig->host.refusals[1].times = 0;
    return open;
}

static void count_record(void *count, const char *key, const json_t *value)
{
    (void)key, (void)value;
    ++*(int *)count;
}

static int records_of(const struct rig *rig)
{
    int count = 0;
    journal_load(rig->host.agent->journal, "jobs", count_record, &count);
    return count;
}

TEST(writes, an_intent_whose_job_went_meanwhile_is_closed_once_and_forgotten_after_a_week)
{
    RIG rig;
    REQUIRE(stop_in_doubt(&rig, false));
    sim_server_remove(&rig.sim->server, "jobs", SIM_NAMESPACE, "bert");
    REQUIRE(host_start(&rig.host, ENFORCE(MORE)));
    CHECK_HAS(play(&rig, MINUTE), "outcome rule: gone");
    for (int days = 6; days <= 8; days += 2) {
        host_stop(&rig.host);
        play(&rig, days == 6 ? 6 * DAY : 2 * DAY);
        REQUIRE(host_start(&rig.host, ENFORCE(MORE)));
        CHECK_STR(play(&rig, MINUTE), "");
        CHECK_INT(records_of(&rig), days == 6);
    }
}

TEST(writes, a_size_that_somebody_else_set_meanwhile_is_not_taken_for_the_open_intent)
{
    RIG rig;
    REQUIRE(stop_in_doubt(&rig, false));
    sim_resize(rig.sim, rig.sim->jobs, 7);
    REQUIRE(host_start(&rig.host, ENFORCE(MORE)));
    CHECK_HAS(play(&rig, 10 * MINUTE), "4 -> 5 dropped");
    CHECK_HAS(host_log(&rig.host), "manual-resize: 4 -> 7");
    CHECK_INT(rig.sim->jobs->size, 7);
}

TEST(writes, a_clock_set_back_while_the_agent_is_stopped_keeps_the_interval_its_length)
{
    RIG rig;
    REQUIRE(set_up(&rig, ENFORCE(MORE "warmup = '0s';")));
    CHECK_HAS(play(&rig, 10 * MINUTE), "resized 4 -> 5");
    host_stop(&rig.host);
    loop_step_simulated_clock(rig.loop, -30 * MINUTE);
    play(&rig, SECOND);
    REQUIRE(host_start(&rig.host, ENFORCE(MORE "warmup = '0s';")));
    play(&rig, 49 * MINUTE);
    CHECK_INT(rig.sim->jobs->size, 5);
    CHECK_HAS(play(&rig, 12 * MINUTE), "resized 5 -> 6");
}

TEST(writes, a_job_whose_record_cannot_be_read_waits_a_whole_interval)
{
    RIG rig;
    REQUIRE(set_up(&rig, ENFORCE(MORE)));
    const json_t *bert = sim_server_get(&rig.sim->server, "jobs", SIM_NAMESPACE, "bert");
    AUTO_JSON *record = json_pack("{s{ss}}", "memory", "size", "four");
    journal_put(rig.host.agent->journal, "jobs", json_text_at(bert, "metadata.uid"), record);
    REQUIRE(host_start(&rig.host, ENFORCE(MORE)));
    play(&rig, 59 * MINUTE);
    CHECK_INT(rig.sim->jobs->size, 4);
    CHECK_HAS(play(&rig, 2 * MINUTE), "resized 4 -> 5");
}

/* The workers 1 and 2 are doomed before the agent first sees them. */
static bool doom_two(struct rig *rig, const char *config)
{
    if (!set_up(rig, config))
        return false;
    reclaim(rig, 1);
    reclaim(rig, 2);
    return true;
}

static int doomed_left(const struct rig *rig)
{
    int count = 0;
    for (const struct sim_pod *pod = rig->sim->pods; pod; pod = pod->next)
        count += pod->state == SIM_POD_RUNNING && pod->node->gone_at;
    return count;
}

TEST(evictions, each_doomed_worker_is_evicted_once_although_the_watch_lags)
{
    RIG rig;
    REQUIRE(doom_two(&rig, ENFORCE(REPLACE)));
    rig.sim->server.lag = 10 * SECOND;
    REQUIRE(host_start(&rig.host, ENFORCE(REPLACE)));
    rig.host.refusals[0] = refusing(KUBE_CREATE, ERROR_DENIED, ALWAYS);
    rig.host.refusals[0].skip = 2;
    play(&rig, 90 * SECOND);
    CHECK_INT(host_count(&rig.host, "reclaim-replace: evicted"), 1);
    CHECK_INT(rig.host.refusals[0].times, ALWAYS);
    CHECK_INT(doomed_left(&rig), 0);
    CHECK_INT(sim_running(rig.sim, rig.sim->jobs), 4);
}

TEST(evictions, one_that_is_refused_or_unanswered_is_tried_again_without_the_one_before)
{
    static const enum error_class classes[] = {ERROR_THROTTLED, ERROR_TEMPORARY};
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        RIG rig;
        REQUIRE(doom_two(&rig, ENFORCE(REPLACE)));
        rig.sim->server.lag = 10 * SECOND;
        REQUIRE(host_start(&rig.host, ENFORCE(REPLACE)));
        rig.host.refusals[0] = refusing(KUBE_CREATE, classes[i], 1);
        rig.host.refusals[0].skip = 1;
        rig.host.refusals[1] = refusing(KUBE_CREATE, ERROR_DENIED, ALWAYS);
        rig.host.refusals[1].skip = 2;
        CHECK_HAS(play(&rig, MINUTE), "failed: refused on purpose");
        CHECK_INT(rig.host.refusals[1].times, ALWAYS);
        CHECK_INT(doomed_left(&rig), 0);
    }
}

TEST(evictions, a_pod_that_is_gone_or_was_replaced_is_no_failure)
{
    static const enum error_class classes[] = {ERROR_MISSING, ERROR_CONFLICT};
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        RIG rig;
        REQUIRE(doom_two(&rig, ENFORCE(REPLACE)));
        rig.host.refusals[0] = refusing(KUBE_CREATE, classes[i], 1);
        CHECK_HAS(play(&rig, 30 * SECOND), "reclaim-replace: evicted");
        CHECK_INT(host_count(&rig.host, "outcome"), 0);
        CHECK_INT(doomed_left(&rig), 1);
    }
}

TEST(evictions, a_dry_run_only_says_so)
{
    RIG rig;
    REQUIRE(doom_two(&rig, POLICY(REPLACE)));
    play(&rig, MINUTE);
    CHECK_INT(host_count(&rig.host, "resize reclaim-replace: would evict"), 1);
    CHECK_INT(rig.sim->server.writes, 0);
}

static const char *obstacle_of(struct job *job)
{
    struct evaluation evaluation;
    job_observe(job, &evaluation, false);
    return evaluation.situation.can_replace ? "none" : evaluation.details[REASON_RECLAIM_NO_SHRINK];
}

TEST(evictions, a_lack_of_room_is_claimed_only_once_the_room_has_been_counted)
{
    for (int full = 0; full < 2; full++) {
        RIG rig;
        REQUIRE(set_up(&rig, ENFORCE(REPLACE)));
        if (full)
            sim_add_job(rig.sim, "other", "team=other", 4);
        play(&rig, HOUR);
        reclaim(&rig, 1);
        play(&rig, MINUTE);
        CHECK(full || !strstr(host_log(&rig.host), "no other node has room"));
        CHECK_HAS(full ? obstacle_of(managed(&rig)) : host_log(&rig.host),
                  full ? "no other node has room" : "about to evict: the doomed");
        CHECK_INT(doomed_left(&rig), full);
    }
}

TEST(evictions, none_is_made_if_the_new_pod_could_land_on_the_doomed_node_again)
{
    RIG rig;
    REQUIRE(set_up(&rig, ENFORCE(REPLACE)));
    const struct sim_pod *pod = sim_worker(rig.sim, rig.sim->jobs, 1);
    sim_server_merge(&rig.sim->server, "pods", SIM_NAMESPACE, pod->name,
                     json_pack("{s{s[{ss}]}}", "spec", "tolerations", "operator", "Exists"));
    reclaim(&rig, 1);
    play(&rig, MINUTE);
    CHECK_HAS(obstacle_of(managed(&rig)), "could land there again");
    CHECK_INT(doomed_left(&rig), 1);
}

TEST(evictions, none_is_made_if_the_operator_would_not_replace_the_pod)
{
    RIG rig;
    REQUIRE(doom_two(&rig, ENFORCE(REPLACE)));
    rig.host.refusals[0] = refusing(KUBE_CREATE, ERROR_THROTTLED, ALWAYS);
    play(&rig, 10 * SECOND);
    struct job *job = managed(&rig);
    CHECK_STR(obstacle_of(job), "none");

    ((struct workload *)job->workload)->sheds_lost = true;
    CHECK_HAS(obstacle_of(job), "does not replace a deleted worker");
}

TEST(writes, named_victims_go_in_the_order_of_least_loss)
{
    static const struct worker order[] = {
        {.state = WORKER_FAILED},   {.state = WORKER_RUNNING, .doomed = true},
        {.state = WORKER_STARTING}, {.state = WORKER_RUNNING, .at_risk = true},
        {.state = WORKER_RUNNING},  {.state = WORKER_RUNNING, .doomed = true, .is_host = true},
    };
    for (size_t i = 1; i < COUNT_OF(order); i++)
        CHECK(steps_removal_rank(&order[i - 1]) < steps_removal_rank(&order[i]));
}
