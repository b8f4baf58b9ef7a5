#include "tests/unit/policy/trial.h"

#include <stdio.h>
#include <string.h>

struct one_policy {
    struct origin origin;
    struct policy *policy;
};

static const struct section one_policy_section = {
    .name = "trial",
    .size = sizeof(struct one_policy),
    .settings =
        (const struct setting[]){
            {SETTING(struct one_policy, policy, GROUP), .section = &policy_section},
            {0},
        },
};

void trial_start(struct trial *trial, const char *policy, int size)
{
    AUTO_FREE char *text = xasprintf("policy = { name = \"p\"; selector = \"a=b\"; %s };", policy);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    struct faults faults = {0};
    *trial = (struct trial){.now = 20000 * DAY};
    trial->conf = conf_read_text(
        "trial", text, (const struct section *const[]){&one_policy_section, NULL}, &faults);
    if (faults.lines.count) {
        puts(faults.lines.items[0]);
        abort();
    }
    trial->policy =
        ((const struct one_policy *)conf_values(trial->conf, &one_policy_section))->policy;
    situation_init(&trial->situation);
    trial->situation.created = trial->now - DAY;
    trial->situation.group_count = 1;
    trial->situation.groups[0] =
        (struct group_situation){.size = size, .max = MOST_WORKERS, .step = 1};
    headcount_all_running(&trial->situation.groups[0], trial->situation.created);
    job_state_init(&trial->state, size);
}

void trial_end(struct trial *trial)
{
    conf_free(trial->conf);
}

void trial_set(struct trial *trial, enum fact_id id, double value)
{
    trial->facts.of[id] = fact_known(value, trial->now);
}

void trial_workers(struct trial *trial, const char *workers)
{
    struct worker present[64];
    size_t count = 0;
    for (int i = 0; workers[i]; i++) {
        char letter = workers[i];
        if (letter == '-')
            continue;
        present[count++] = (struct worker){
            .index = i,
            .state = letter == 'p'   ? WORKER_STARTING
                     : letter == 'f' ? WORKER_FAILED
                     : letter == 's' ? WORKER_SUCCEEDED
                     : letter == 't' ? WORKER_LEAVING
                     : letter == 'l' ? WORKER_LOST
                                     : WORKER_RUNNING,
            .since = letter == 'p' || letter == 'l' ? trial->now : trial->situation.created,
            .placed = letter != 'p',
            .doomed = letter == 'd' || letter == 'H',
            .is_host = letter == 'h' || letter == 'H',
        };
    }
    trial->situation.groups[0].size = (int)strlen(workers);
    headcount_take(&trial->situation.groups[0], present, count);
}

static void carry_out(struct trial *trial)
{
    job_state_changed(&trial->state, trial->policy, &trial->decision, trial->now);
    trial->resizes++;
    for (int i = 0; i < trial->situation.group_count; i++) {
        struct group_situation *group = &trial->situation.groups[i];
        bool grows = trial->decision.sizes[i] > group->size;
        int host = group->count.least_keeping_host;
        group->size = trial->decision.sizes[i];
        if (!grows || !trial->workers_lag)
            headcount_all_running(group, trial->now);
        group->count.least_keeping_host = host;
    }
}

const char *trial_step(struct trial *trial)
{
    job_state_follow(&trial->state, trial->policy, &trial->situation, trial->now);
    struct facts facts = trial->facts;
    if (trial->now < job_state_warm_at(&trial->state, trial->policy, &trial->situation) ||
        !trial_size(trial))
        facts.of[FACT_GPU_UTIL] = fact_unknown("warming up");
    policy_own_facts(&trial->situation, &trial->state, trial->now, &facts);
    policy_decide(trial->policy, &trial->situation, &facts, &trial->state, trial->now,
                  &trial->decision);
    if (trial->decision.action == ACTION_RESIZE)
        carry_out(trial);
    return reason_name(trial->decision.reason);
}

void trial_run(struct trial *trial, msec span)
{
    for (msec end = trial->now + span; trial->now < end; trial->now += 10 * SECOND)
        trial_step(trial);
}

int trial_size(const struct trial *trial)
{
    return situation_size(&trial->situation);
}

const char *trial_words(const struct trial *trial)
{
    static char words[1024];
    AUTO_BUF out = BUF(sizeof words);
    policy_describe(trial->policy, &trial->situation, &trial->facts, &trial->state,
                    &trial->decision, &out);
    text_copy(words, sizeof words, buf_text(&out));
    return words;
}
