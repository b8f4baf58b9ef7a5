/* Which lines of a log are progress, and what they say. */
#include "base/buf.h"
#include "base/text.h"
#include "signals/logs/pattern.h"
#include "signals/logs/scan.h"
#include "tests/unit/test.h"

#include <string.h>

/* "form step/total samples epoch/epochs elapsed" for each line that is found. */
static const char *found(const char *text, const char *pattern)
{
    static const char *const forms[] = {"",      "other",    "trainer", "bar",
                                        "epoch", "megatron", "pattern"};
    static char told[400];
    struct log_scan scan;
    log_scan(text, strlen(text), &(struct log_forms){!pattern, pattern}, &scan);
    AUTO_BUF out = BUF(sizeof told);
    VEC_FOREACH (line, &scan.lines) {
        buf_printf(&out, "%s%s", out.size ? "; " : "", forms[line->form]);
        if (line->form == LOG_OTHER_BAR)
            continue;
        if (line->step >= 0)
            buf_printf(&out, " %.10g/%.10g", line->step, line->total);
        if (line->samples >= 0)
            buf_printf(&out, " samples %.10g", line->samples);
        if (line->epoch >= 0)
            buf_printf(&out, " epoch %g/%g", line->epoch, line->epochs);
        if (line->elapsed)
            buf_printf(&out, " %s", duration_format(line->elapsed).text);
    }
    VEC_CLEAR(&scan.lines);
    text_copy(told, sizeof told, buf_text(&out));
    return told;
}

TEST(log_lines, training_is_told_from_everything_else)
{
    static const char *const cases[][2] = {
        {"\r 45%|████▌     | 45/100 [00:09<00:11,  5.00it/s]", "bar 45/100 9s"},
        {"\r  1%|          | 120/9000 [1:02:00<75:28:00, 31.00s/it]\n", "bar 120/9000 1h2m"},
        {"[default0]:  45%|####5     | 45/100 [00:09<00:11,  5.00it/s]\n", "bar 45/100 9s"},
        {"[1,0]<stderr>:\033[32mTraining:  45%|#| 45/100 [00:09<00:11, 5.00step/s]\n",
         "bar 45/100 9s"},
        {"\rEpoch 3:  50%|#| 5/10 [00:02<00:02,  2.50it/s, v_num=0, val_loss=0.3]",
         "epoch 5/10 epoch 3/0 2s"},
        {"\rTrain epoch [2/9] val_acc=0.9:  50%|#| 5/10 [00:02<00:02,  2.50batch/s]",
         "epoch 5/10 epoch 2/9 2s"},
        {"\rEpoch:  50%|#| 5/10 [00:02<00:02,  2.50it/s]", "bar 5/10 2s"},
        {"{'loss': '0.693', 'grad_norm': '1.2', 'learning_rate': '5e-05', 'epoch': '2.5e-03'}\n",
         "trainer epoch 0.0025/0"},
        {"{'loss': 0.693, 'learning_rate': 5e-05, 'epoch': 1.25}\n", "trainer epoch 1.25/0"},
        {"{'train_runtime': '9.1', 'train_loss': '0.5', 'epoch': '3'}\n", "trainer epoch 3/0"},
        {" [2027-03-01 08:00:00] iteration      200/   50000 | consumed samples:       102400 | "
         "elapsed time per iteration (ms): 812.4 | global batch size:   512 |\n",
         "megatron 200/50000 samples 102400"},

        {"\r 50%|#####     | 5/10 [00:01<00:01,  5.00it/s]\033[A\n", "other"},
        {"\rValidation DataLoader 0:  50%|#| 5/10 [00:01<00:01,  5.00it/s]", "other"},
        {"\rEpoch 3 [eval]:  50%|#| 5/10 [00:01<00:01,  5.00it/s]", "other"},
        {"\r[val]:  50%|#| 5/10 [00:01<00:01,  5.00it/s]", "other"},
        {"\rLoading checkpoint shards:  50%|#| 2/4 [00:09<00:09,  4.50s/it]", "other"},
        {"\rGenerating train split:  50%|#| 500/1000 [00:01<00:01, 500.00 examples/s]", "other"},
        {"\rconfig.json: 100%|##########| 570/570 [00:00<00:00, 3.50MB/s]", "other"},
        {"\r 50%|#| 85000000/170000000 [00:02<00:02, 42500000.00it/s]", "other"},
        {"\rmodel.safetensors:  50%|#| 220M/440M [00:02<00:02, 110MB/s]", ""},
        {"{'eval_loss': '0.7', 'eval_runtime': '1.2', 'epoch': '1'}\n", ""},
        {"Evaluating iter 5/10\n", ""},
        {"\r  0%|          | 0/100 [00:00<?, ?it/s]", ""},
        {"3/500 [00:09<00:11,  5.00it/s]", ""},
        {"\r 45%|####5     | 4/100 [00:09<00:11,  5.00it/s]", ""},
        {"\r 45%|####5     | 45/100 [00:09<00:1", ""},
        {"{'loss': 0.693, 'epoch': 1.2", ""},
        {" iteration 60000/50000 | consumed samples: 5 |\n", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        CHECK_STR(found(cases[i][0], NULL), cases[i][1]);
}

TEST(log_lines, a_pattern_reads_whole_numbers_from_whole_lines)
{
    CHECK_STR(found("I0301 step  1,200 / 50,000 loss 2\n", "step {step} / {total}"),
              "pattern 1200/50000");
    CHECK_STR(found("rank 0: 12 loss=3.5 seen=640\n", ": {step} * seen={samples}"),
              "pattern 12/0 samples 640");
    CHECK_STR(found("took 15 s for 125 steps\n", "{step} steps"), "pattern 125/0");
    CHECK_STR(found("step 12", "step {step}"), "");
    CHECK_STR(found("step 5/0\n", "step {step}/{total}"), "");
    CHECK_STR(found("step 99999999999999999999\n", "step {step}"), "");

    AUTO_FREE char *cut = xasprintf("%*sstep 123456\nstep 7\n", LONGEST_LOG_LINE - 8, "");
    CHECK_STR(found(cut, "step {step}"), "pattern 7/0");
}

TEST(log_lines, a_bad_pattern_is_refused_with_the_fix)
{
    static const char *const cases[][2] = {
        {"step (\\d+)", "not a regular expression"},
        {"step {steps}", "there is no {steps}"},
        {"{step}/{step}", "{step} is there twice"},
        {"of {total}", "needs {step}, {samples} or {epoch}"},
        {"epoch {epoch} step {step}", "does not go with"},
        {"* {step}", "would match any number"},
        {"step\n{step}", "one line"},
    };
    struct error error;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (CHECK(!log_pattern_check(cases[i][0], &error)))
            CHECK_HAS(error.text, cases[i][1]);
    AUTO_FREE char *long_one = xasprintf("step%*s{step}", LONGEST_LOG_PATTERN, "");
    CHECK(!log_pattern_check(long_one, &error));
    CHECK(log_pattern_check("{\"step\": {step}, * \"of\": {total}}", &error));
}
