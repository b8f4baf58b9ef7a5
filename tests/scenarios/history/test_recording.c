#include "agent/cli/command.h"
#include "agent/cli/replay.h"
#include "agent/core/log_entry.h"
#include "agent/replay/recording.h"
#include "base/io/file.h"
#include "tests/scenarios/rig/rig.h"
#include "tests/unit/test.h"

#include <fcntl.h>
#include <unistd.h>

#define RULES(idle_for)                                                                            \
    "policies = ({ name = \"p\"; selector = \"team=research\"; min = 2; max = 8; rules = ("        \
    "{ name = \"dear\"; when = \"price.ratio > 0.7\"; until = \"price.ratio < 0.6\";"              \
    "  scale = \"min\"; },"                                                                        \
    "{ name = \"idle\"; when = \"gpu.util < 20\"; for = \"" idle_for "\"; scale = \"-50%\"; },"    \
    "{ name = \"restore\"; when = \"job.size < job.initial and gpu.util > 50\";"                   \
    "  scale = \"initial\"; }); });"

static void count_resize(void *resizes, const struct log_entry *entry)
{
    *(int *)resizes += entry->type == ENTRY_RESIZE;
}

/* Idleness, a price spike, a reclaim, an owner's resize and a restart. Gives the live resizes. */
static int record(const char *state_dir, const char *mode)
{
    RIG rig;
    int resizes = 0;
    AUTO_FREE char *text =
        xasprintf("mode = '%s'; state_dir = '%s'; %s", mode, state_dir, RULES("15m"));
    rig_open(&rig, 10);
    /* The recording must outlive the rig. */
    rig.host.state_dir = NULL;
    rig.logged = count_resize;
    rig.context = &resizes;
    struct sim_job *job = sim_add_job(rig.sim, "bert", "team=research", 8);
    CHECK(host_start(&rig.host, text));
    rig_play(&rig, 20 * MINUTE);
    job->util = 2;
    rig_play(&rig, 25 * MINUTE);
    job->util = 90;
    rig_play(&rig, 30 * MINUTE);
    sim_reclaim(rig.sim, sim_worker(rig.sim, job, 7)->node, 2 * MINUTE);
    rig_play(&rig, 30 * MINUTE);
    sim_resize(rig.sim, job, 6);
    rig.zone->price = SIM_ON_DEMAND * 9 / 10;
    rig_play(&rig, 3 * MINUTE);
    host_stop(&rig.host);
    rig_play(&rig, MINUTE);
    CHECK(host_start(&rig.host, text));
    rig_play(&rig, 30 * MINUTE);
    host_stop(&rig.host);
    return resizes;
}

static json_t *replay(const char *state_dir, const char *text)
{
    struct faults faults = {0};
    struct config *config = config_load("other.conf", text, &faults);
    text_list_clear(&faults.lines);
    if (!CHECK(config))
        return NULL;
    json_t *report = recording_replay(config, &(struct recording_query){.state_dir = state_dir},
                                      &(struct error){0});
    config_free(config);
    return report;
}

static void check_exact(const char *state_dir, int live_resizes)
{
    AUTO_JSON *report = replay(state_dir, RULES("15m"));
    REQUIRE(report);
    CHECK(live_resizes >= 3 && json_int_at(report, "evaluations", 0) > 20);
    CHECK_INT(json_int_at(report, "differences", -1), 0);
    CHECK_INT(json_int_at(report, "resizes", 0), live_resizes);
    size_t index;
    json_t *decision;
    json_array_foreach (json_at(report, "decisions"), index, decision)
        json_object_del(decision, "message");
    CHECK(json_equal(json_at(report, "decisions"), json_at(report, "live.decisions")));
}

static msec first_resize(const json_t *report, const char *list)
{
    return json_time_at(json_array_get(json_at(report, list), 0), "time");
}

TEST(recording, gives_the_live_decisions_and_tries_other_rules)
{
    const char *state_dir = test_scratch_path("recording");
    check_exact(state_dir, record(state_dir, "enforce"));

    AUTO_JSON *eager = replay(state_dir, RULES("7m"));
    CHECK_INT(first_resize(eager, "live.decisions") - first_resize(eager, "decisions"), 8 * MINUTE);
    AUTO_JSON *patient = replay(state_dir, RULES("2h"));
    CHECK(json_int_at(patient, "resizes", 99) < json_int_at(patient, "live.resizes", 0));
    CHECK(json_real_at(patient, "cost", 0) > json_real_at(patient, "live.cost", 0));
}

TEST(recording, covers_a_dry_run)
{
    const char *state_dir = test_scratch_path("dry-recording");
    int logged = record(state_dir, "dry-run");
    AUTO_JSON *report = replay(state_dir, RULES("15m"));
    CHECK_INT(json_int_at(report, "differences", -1), 0);
    CHECK_INT(json_int_at(report, "live.resizes", 0), logged);
    CHECK(json_int_at(report, "resizes", 0) > logged);
    CHECK(json_real_at(report, "cost", 0) < json_real_at(report, "live.cost", 0));
}

/* What `gputide replay --recorded` prints. The caller frees it. */
static char *printed(const char *state_dir, const char *rules)
{
    AUTO_FREE char *text = xasprintf(
        "state_dir = \"%s\"; kubernetes = {};"
        "gpu = { provider = \"prometheus\"; url = \"http://127.0.0.1\"; };"
        "prices = ({ provider = \"file\"; path = \"%s\"; }); %s",
        state_dir, test_write_file("recorded.csv", "instance_type,price\ngpu,1\n"), rules);
    struct invocation invocation = {.command = &replay_command,
                                    .config_given = true,
                                    .config_path = test_write_file("recorded.conf", text)};
    const char *path = test_write_file("printed", "");
    fflush(stdout);
    int terminal = dup(STDOUT_FILENO), file = open(path, O_WRONLY | O_CLOEXEC);
    dup2(file, STDOUT_FILENO);
    enum exit_status status = replay_recorded(&invocation);
    fflush(stdout);
    dup2(terminal, STDOUT_FILENO);
    close(terminal);
    close(file);
    CHECK_INT(status, EXIT_OK);
    struct buf out = BUF(MIB);
    file_read(path, &out, NULL);
    return buf_take(&out);
}

TEST(recording, the_printed_report_tells_what_happened_from_what_is_modelled)
{
    const char *state_dir = test_scratch_path("printed-recording");
    int resizes = record(state_dir, "enforce");
    AUTO_FREE char *same = printed(state_dir, RULES("15m"));
    AUTO_FREE char *counts = xasprintf(" %d (%d) ", resizes, resizes);
    CHECK_HAS(same, counts);
    CHECK_HAS(same, "every decision is the live one");
    CHECK(!strstr(same, "modelled"));
    AUTO_FREE char *other = printed(state_dir, RULES("2h"));
    CHECK_HAS(other, "p (changed)");
    CHECK_HAS(other, "the figures are modelled");
    CHECK(!strstr(other, "the live one"));
}
