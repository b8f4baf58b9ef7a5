/* The training jobs, what each lacks, and policies for the labels that they have. */
#include "agent/cli/init/survey.h"

#include "base/hash.h"

#include <string.h>

struct label_use {
    int rank, on_training;
    bool on_others;
    UT_hash_handle hh;
    char selector[];
};

static bool is_training(const struct job *job)
{
    if (job->workload->state == WORKLOAD_FINISHED)
        return false;
    VEC_FOREACH (group, &job->workers.groups)
        if (group->shape && group->shape->gpus.presence != GPUS_NONE)
            return true;
    /* It may be too malformed to show its GPUs. */
    return job->workload->state == WORKLOAD_MALFORMED;
}

static struct label_use *use_of(struct label_use **uses, const char *key, const char *value)
{
    AUTO_FREE char *selector = xasprintf("%s=%s", key, value);
    size_t size = strlen(selector) + 1;
    struct label_use *use;
    HASH_FIND_STR(*uses, selector, use);
    if (!use) {
        use = xcalloc(1, sizeof *use + size);
        memcpy(use->selector, selector, size);
        HASH_ADD_STR(*uses, selector, use);
    }
    return use;
}

/* Higher for a label that is likelier to say whose job it is; 0 for any other. */
static int ownership_rank(const char *key)
{
    static const char *const names[] = {"queue-name", "group",   "owner",
                                        "tenant",     "project", "team"};
    const char *slash = strrchr(key, '/');
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_equal_nocase(slash ? slash + 1 : key, names[i]))
            return (int)i + 1;
    return 0;
}

/* Controllers and tools add these, and the next run would have other values. */
static bool is_generated(const char *key)
{
    static const char *const endings[] = {"-uid", "job-name", "-hash", "/chart", "/version"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (text_ends(key, endings[i]))
            return true;
    return false;
}

/* A job gets the first policy that matches, so the better selectors must come first. */
static int better_first(const void *a, const void *b)
{
    const struct label_use *x = *(struct label_use *const *)a, *y = *(struct label_use *const *)b;
    if (x->rank != y->rank)
        return y->rank - x->rank;
    if (x->on_training != y->on_training)
        return y->on_training - x->on_training;
    int longer = (int)strlen(x->selector) - (int)strlen(y->selector);
    return longer ? longer : strcmp(x->selector, y->selector);
}

/* Its owner's label, or else the commonest of those that only training jobs have. */
static const struct label_use *choose_label(struct label_use **uses,
                                            const struct workload *workload)
{
    const struct label_use *best = NULL;
    const char *key, *value;
    for (size_t cursor = 0; labels_next(workload->labels, &cursor, &key, &value);) {
        const struct label_use *use = use_of(uses, key, value);
        if (*value && !is_generated(key) && (use->rank || !use->on_others) &&
            (!best || better_first((const void *)&use, (const void *)&best) < 0))
            best = use;
    }
    return best;
}

static int policy_for(struct survey *survey, const char *selector)
{
    const char *value = strchr(selector, '=') + 1;
    struct suggested_policy added = {0};
    text_format(added.name, sizeof added.name, "%.56s", value);
    VEC_FOREACH (policy, &survey->policies) {
        if (text_equal(policy->selector, selector))
            return (int)(policy - survey->policies.items);
        if (text_equal(policy->name, added.name))
            text_format(added.name, sizeof added.name, "%.56s-%zu", value,
                        survey->policies.count + 1);
    }
    if (survey->policies.count == MOST_SUGGESTED_POLICIES)
        return -1;
    added.selector = xstrdup(selector);
    VEC_PUSH(&survey->policies, added);
    return (int)survey->policies.count - 1;
}

static char *lack_of(struct job *job, struct evaluation *evaluation)
{
    job_observe(job, evaluation, true);
    job_foresee(job, evaluation);
    enum reason reason = evaluation->decision.reason;
    bool is_left_alone = reason == REASON_BOUNDS_CONFLICT || reason == REASON_BAD_ANNOTATION ||
                         reason == REASON_MALFORMED || reason == REASON_NOT_ELASTIC ||
                         reason == REASON_UNDECLARED || reason == REASON_OTHER_WRITER;
    return is_left_alone ? job_describe(job, evaluation) : NULL;
}

static void add_job(struct survey *survey, struct label_use **uses, struct job *job)
{
    struct evaluation evaluation;
    const struct label_use *label = choose_label(uses, job->workload);
    const char *selector = label ? label->selector : NULL;
    struct surveyed_job row = {.name = xstrdup(job->name),
                               .lack = lack_of(job, &evaluation),
                               .policy = selector ? policy_for(survey, selector) : -1};
    row.is_fixed = evaluation.situation.restart.fixed;
    if (row.policy >= 0) {
        survey->policies.items[row.policy].jobs++;
        text_list_add_once(&survey->policies.items[row.policy].namespaces,
                           job->workload->namespace);
    } else {
        AUTO_FREE char *other = row.lack;
        row.lack = xasprintf("%s%s%s",
                             selector ? "the file has enough policies; add one for it"
                                      : "it has no label to select it by; give it one such as "
                                        "team=NAME, and run init again",
                             other ? ". Also, " : "", other ? other : "");
    }
    VEC_PUSH(&survey->jobs, row);
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(struct job *const *)a)->name, (*(struct job *const *)b)->name);
}

void survey_jobs(struct survey *survey, struct agent *agent)
{
    struct label_use *uses = NULL, *use, *next;
    VEC(struct job *) training = {0};
    for (struct job *job = NULL; (job = agent_next_job(agent, job));) {
        bool trains = is_training(job);
        const char *key, *value;
        if (trains)
            VEC_PUSH(&training, job);
        for (size_t cursor = 0; labels_next(job->workload->labels, &cursor, &key, &value);) {
            use = use_of(&uses, key, value);
            use->rank = ownership_rank(key);
            use->on_training += trains;
            use->on_others |= !trains && job->workload->state != WORKLOAD_FINISHED;
        }
    }
    if (training.count)
        qsort((void *)training.items, training.count, sizeof(struct job *), by_name);
    VEC(const struct label_use *) chosen = {0};
    VEC_FOREACH (job, &training)
        if (choose_label(&uses, (*job)->workload))
            VEC_PUSH(&chosen, choose_label(&uses, (*job)->workload));
    if (chosen.count)
        qsort((void *)chosen.items, chosen.count, sizeof(struct label_use *), better_first);
    VEC_FOREACH (label, &chosen)
        policy_for(survey, (*label)->selector);
    VEC_CLEAR(&chosen);
    VEC_FOREACH (job, &training)
        add_job(survey, &uses, *job);
    VEC_CLEAR(&training);
    HASH_ITER (hh, uses, use, next) {
        HASH_DEL(uses, use);
        free(use);
    }
}
