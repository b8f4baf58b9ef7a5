/* What a template shows of how its workers stop. */
#include "tests/unit/providers/kinds_objects.h"
#include "tests/unit/providers/kinds_support.h"

static struct shutdown read_container(const char *fields)
{
    AUTO_BENCH *bench = bench_new(NULL, NULL);
    PUT(bench, JOBS, INDEXED("," CONTAINER(GPU "%s")), fields);
    struct shutdown shutdown = bench_job(bench, "bert")->shutdown;
    return shutdown;
}

#define COMMAND(words) ",'command':[" words "]"
#define BASH(script) COMMAND("'/bin/bash','-c','" script "'")

TEST(kinds, a_shell_that_would_keep_sigterm_is_recognised)
{
    static const struct {
        const char *fields;
        enum signal_path path;
    } rows[] = {
        {"", SIGNAL_UNSEEN},
        {",'args':['t.py']", SIGNAL_UNSEEN},
        {COMMAND("'bash','run.sh'"), SIGNAL_UNSEEN},
        {COMMAND("'/app/run.sh'"), SIGNAL_UNSEEN},
        {COMMAND("'torchrun','t.py'"), SIGNAL_ARRIVES},
        {BASH("torchrun \\\\\\n t.py\\n"), SIGNAL_ARRIVES},
        {BASH("pip install x && exec torchrun t.py >log 2>&1"), SIGNAL_ARRIVES},
        {BASH("trap stop TERM; torchrun t.py & wait"), SIGNAL_ARRIVES},
        {COMMAND("'sh','-c','torchrun t.py'"), SIGNAL_STOPS_AT_SHELL},
        {COMMAND("'bash','-l','-ec'") ",'args':['cd /app\\ntorchrun t.py\\necho done']",
         SIGNAL_STOPS_AT_SHELL},
        {BASH("torchrun t.py | tee log"), SIGNAL_STOPS_AT_SHELL},
        {BASH("exec torchrun t.py 2>&1 | tee log"), SIGNAL_STOPS_AT_SHELL},
        {BASH("exec >log; mpiexec t.py; sync"), SIGNAL_STOPS_AT_SHELL},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (read_container(rows[i].fields).path != rows[i].path)
            CHECK_STR(rows[i].fields, "a command with another path for SIGTERM");
}

TEST(kinds, the_deepspeed_launcher_is_told_from_the_library)
{
    CHECK(read_container(COMMAND("'deepspeed','--num_gpus=8','t.py'")).signals_in_turn);
    CHECK(read_container(BASH("/opt/bin/deepspeed --elastic_training t.py")).signals_in_turn);
    CHECK(read_container(COMMAND("'tini','--','deepspeed','t.py'")).signals_in_turn);
    CHECK(!read_container(BASH("torchrun t.py --strategy deepspeed")).signals_in_turn);
    CHECK(!read_container(BASH("torchrun t.py --deepspeed ds.json")).signals_in_turn);
    CHECK(!read_container(BASH("pip install deepspeed && exec torchrun t.py")).signals_in_turn);
}

TEST(kinds, the_waits_of_torchrun_are_read)
{
    struct shutdown plain = read_container(BASH("torchrun --nnodes=2:6"));
    CHECK(plain.grace == 30 * SECOND && plain.torchrun_wait == 30 * SECOND);
    CHECK(plain.has_last_call && plain.last_call == 30 * SECOND);

    struct shutdown set = read_container(BASH("torchrun --nnodes=2:6 --shutdown_timeout 90 "
                                              "--rdzv-conf last_call_timeout=3,timeout=60"));
    CHECK(set.torchrun_wait == 90 * SECOND && set.last_call == 3 * SECOND);
    CHECK(read_container(BASH("TORCH_ELASTIC_SHUTDOWN_TIMEOUT=120 torchrun")).torchrun_wait ==
          2 * MINUTE);

    struct shutdown unseen = read_container(
        BASH("torchrun --nnodes=2:6 --shutdown-timeout=$T --rdzv-conf=last_call_timeout=$L"));
    CHECK(!unseen.torchrun_wait && !unseen.has_last_call);
    CHECK(!read_container(BASH("python t.py")).torchrun_wait);
}
