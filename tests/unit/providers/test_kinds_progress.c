/* What a job's own object says of its progress. */
#include "tests/unit/providers/kinds_objects.h"
#include "tests/unit/providers/kinds_support.h"
#include "tests/unit/test.h"

TEST(kinds, the_number_of_epochs_is_read_unless_steps_may_end_the_run)
{
    static const struct {
        const char *flags;
        int epochs;
    } rows[] = {
        {"--num_train_epochs 3", 3}, {"fit --trainer.max_epochs=12 --trainer.max_steps=-1", 12},
        {"trainer.max_epochs=5", 5}, {"--epochs 90 --warmup_epochs 5", 90},
        {"--warmup_epochs 5", 0},    {"--num_train_epochs 3 --max_steps 1000", 0},
        {"--max_epochs -1", 0},
    };
    AUTO_BENCH *bench = bench_new(NULL, NULL);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        PUT(bench, "statefulsets.apps", "{'spec':{'replicas':2," RUNS("python t.py %s") "}}",
            rows[i].flags);
        CHECK_INT(bench_job(bench, "bert")->epochs, rows[i].epochs);
    }
}
