#include "tests/scenarios/rig/rig.h"
#include "tests/unit/test.h"

#include <string.h>

#define POLICY(keys) "version = 2; policies = ({ name = 'ml'; selector = 'team=ml'; " keys " });"
#define ENFORCE "mode = 'enforce'; "
#define IDLE                                                                                       \
    "elastic = 'assumed'; min = 2; max = 8; rules = ({ name = 'idle'; when = 'gpu.util < 20'; "    \
    "scale = 'min'; });"

static const char *status_of(const struct rig *rig, const char *name)
{
    const json_t *job = sim_server_get(&rig->sim->server, "jobs", SIM_NAMESPACE, name);
    return json_string_value(
        json_object_get(json_at(job, "metadata.annotations"), "gputide/status"));
}

TEST(job_status, it_gives_policy_bounds_reason_and_fix_and_follows_the_job)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 4, ENFORCE POLICY("min = 2; max = 8;")));
    struct sim_job *job = sim_add_job(rig.sim, "bert", "team=ml", 4);
    sim_annotate(rig.sim, job, "gputide/elastic", NULL);
    rig_play(&rig, 10 * SECOND);
    CHECK_HAS(status_of(&rig, "bert"), "{\"policy\":\"ml\",\"reason\":\"undeclared\",\"message\":");
    CHECK_HAS(status_of(&rig, "bert"), "\"fix\":\"annotate it with gputide/elastic");
    sim_annotate(rig.sim, job, "gputide/max", "6");
    rig_play(&rig, MINUTE);
    CHECK_HAS(status_of(&rig, "bert"),
              "\"no-rule\",\"message\":\"no rule is active\",\"min\":2,\"max\":6");
    CHECK_INT(host_count(&rig.host, "annotation-unused"), 0);

    sim_annotate(rig.sim, job, "gputide/status", "{\"warnings\": 7, \"damaged");
    rig_play(&rig, 11 * MINUTE);
    CHECK_HAS(status_of(&rig, "bert"), "no-rule");
}

TEST(job_status, readings_a_restart_and_flapping_cause_few_writes)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 4, ENFORCE POLICY(IDLE)));
    struct sim_job *job = sim_add_job(rig.sim, "bert", "team=ml", 4);
    job->util = 3;
    CHECK_STR(rig_play(&rig, HOUR), "idle 4>2");
    int64_t writes = rig.sim->server.writes;
    for (int i = 0; i < 30; i++) {
        job->util = 3 + i % 15;
        rig_play(&rig, 2 * MINUTE);
    }
    REQUIRE(host_start(&rig.host, ENFORCE POLICY(IDLE)));
    rig_play(&rig, HOUR);
    CHECK(rig.sim->server.writes - writes <= 2); /* the rule counts again after the restart */

    writes = rig.sim->server.writes;
    for (int i = 0; i < 120; i++) {
        sim_annotate(rig.sim, job, "gputide/pause", i % 2 ? NULL : "true");
        rig_play(&rig, 30 * SECOND);
    }
    CHECK(rig.sim->server.writes - writes <= 12);
    rig_play(&rig, 11 * MINUTE);
    CHECK(!strstr(status_of(&rig, "bert"), "paused"));
}

TEST(job_status, many_jobs_are_written_at_a_fixed_pace)
{
    RIG rig;
    rig_open(&rig, 0);
    for (int i = 0; i < 100; i++) {
        char name[16];
        text_format(name, sizeof name, "job%d", i);
        sim_add_job(rig.sim, name, "team=ml", 0);
    }
    REQUIRE(host_start(&rig.host, ENFORCE POLICY("")));
    rig_play(&rig, 15 * SECOND);
    CHECK(rig.sim->server.writes <= 50);
    rig_play(&rig, 30 * SECOND);
    CHECK_INT(rig.sim->server.writes, 100);
}

TEST(job_status, a_lasting_warning_of_doctor_is_told_once)
{
    RIG rig;
    const char *config = ENFORCE POLICY("elastic = 'assumed'; min = 4; max = 4;");
    REQUIRE(rig_start(&rig, 4, config));
    sim_add_job(rig.sim, "bert", "team=ml", 4);
    rig_play(&rig, HOUR);
    REQUIRE(host_start(&rig.host, config));
    rig_play(&rig, HOUR);
    CHECK_INT(host_count(&rig.host, "job-warning: it can only have size 4"), 1);
    CHECK_INT(host_count(&rig.host, "job-warning: only"), 0); /* as its workers started */
    CHECK_HAS(status_of(&rig, "bert"), "it can only have size 4");
    REQUIRE(host_reload(&rig.host, ENFORCE POLICY("elastic = 'assumed';")));
    rig_play(&rig, 15 * MINUTE);
    CHECK(!strstr(status_of(&rig, "bert"), "it can only have"));
}

TEST(job_status, none_is_written_in_a_dry_run_or_under_version_1)
{
    static const char *const configs[] = {POLICY(IDLE), ENFORCE
                                          "policies = ({ name = 'ml'; selector = 'team=ml'; });"};
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        RIG rig;
        REQUIRE(rig_start(&rig, 4, configs[i]));
        sim_add_job(rig.sim, "bert", "team=ml", 4);
        rig_play(&rig, HOUR);
        CHECK_INT(rig.sim->server.writes, 0);
    }
}

TEST(job_status, it_goes_with_the_policy_or_the_key)
{
    static const char *const later[] = {ENFORCE POLICY("job_status = false;"),
                                        ENFORCE POLICY("namespaces = ['other'];")};
    for (size_t i = 0; i < COUNT_OF(later); i++) {
        RIG rig;
        REQUIRE(rig_start(&rig, 1, ENFORCE POLICY("")));
        sim_add_job(rig.sim, "bert", "team=ml", 1);
        rig_play(&rig, MINUTE);
        CHECK(status_of(&rig, "bert"));
        REQUIRE(host_reload(&rig.host, later[i]));
        rig_play(&rig, MINUTE);
        CHECK_STR(status_of(&rig, "bert"), NULL);
    }
}

TEST(namespaces, a_label_does_not_borrow_the_policy_of_another_namespace)
{
    RIG rig;
    REQUIRE(rig_start(&rig, 1,
                      "policies = ({ name = 'rich'; selector = 'team=ml'; namespaces = ['rich']; },"
                      "{ name = 'own'; selector = 'team'; namespaces = ['" SIM_NAMESPACE
                      "']; });"));
    sim_add_job(rig.sim, "bert", "team=ml", 1);
    rig_play(&rig, SECOND);
    REQUIRE(rig_job(&rig, "bert"));
    CHECK_STR(rig_job(&rig, "bert")->policy->name, "own");
}
