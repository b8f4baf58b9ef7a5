#include "agent/usage/settings.h"

#include "signals/logs/pattern.h"

#include <string.h>

static void *parse_query(const char *text, struct error *error)
{
    return promql_parse(text, error);
}

static void release_query(void *template)
{
    promql_free(template);
}

static void *parse_pattern(const char *text, struct error *error)
{
    return log_pattern_check(text, error) ? xstrdup(text) : NULL;
}

#define QUERY(owner, field)                                                                        \
    SETTING(owner, field, PARSED), .parse = parse_query, .release = release_query
#define SPAN(field, default_span)                                                                  \
    SETTING(struct progress_settings, field, DURATION), .fallback = (default_span),                \
                                                        .least = SECOND, .most = 7 * DAY

static const struct setting progress_keys[] = {
    {QUERY(struct progress_settings, counter)},
    {QUERY(struct progress_settings, rate)},
    {SETTING(struct progress_settings, logs, BOOL), .later = true},
    {SETTING(struct progress_settings, pattern, PARSED), .parse = parse_pattern, .release = free,
     .later = true},
    {SPAN(window, "5m")},
    {SPAN(stall_after, "15m")},
    {SPAN(recover_within, "10m")},
    {0},
};

static bool was_written(const struct origin *origin, const char *key)
{
    for (size_t i = 0; i < origin->key_count; i++)
        if (text_equal(origin->keys[i].key, key))
            return true;
    return false;
}

static void check_progress(void *values, struct faults *faults)
{
    const struct progress_settings *progress = values;
    const struct promql_template *query = progress->counter ? progress->counter : progress->rate;
    int queries =
        was_written(&progress->origin, "counter") + was_written(&progress->origin, "rate");
    bool reads_logs = progress->logs || was_written(&progress->origin, "pattern");
    if (reads_logs && queries)
        setting_fault(faults, values, progress->logs ? "logs" : "pattern",
                      "progress comes from the logs or from a query; remove one of them");
    else if (!reads_logs && queries != 1)
        setting_fault(faults, values, "rate",
                      "`progress` needs either `counter`, a query for the work done so far, or "
                      "`rate`, one for the work per second, or logs = true");
    else if (query && !promql_names_job(query))
        setting_fault(faults, values, progress->counter ? "counter" : "rate",
                      "this query would give every job the same progress; select the job's series "
                      "with $job or $pods, as in {pod=~'$pods'}");
}

static const struct section progress_section = {
    .name = "progress",
    .size = sizeof(struct progress_settings),
    .settings = progress_keys,
    .check = check_progress,
};

static const struct setting metric_keys[] = {
    {SETTING(struct metric_settings, name, NAME), .required = true},
    {QUERY(struct metric_settings, query), .required = true},
    {0},
};

static void check_metric(void *values, struct faults *faults)
{
    const char *name = ((struct metric_settings *)values)->name;
    if (name && strpbrk(name, "-."))
        setting_fault(faults, values, "name",
                      "a rule could not spell metric.%s; use only letters, digits and '_'", name);
}

static const struct section metric_section = {
    .name = "metric",
    .size = sizeof(struct metric_settings),
    .settings = metric_keys,
    .check = check_metric,
};

static const struct setting usage_keys[] = {
    {SETTING(struct usage_settings, gpu, GROUP), .section = &gpu_section},
    {SETTING(struct usage_settings, progress, GROUP), .section = &progress_section},
    {SETTING(struct usage_settings, metrics, LIST), .section = &metric_section,
     .most = MOST_METRICS},
    {0},
};

static void check_usage(void *values, struct faults *faults)
{
    const struct usage_settings *usage = values;
    if (usage->gpu ? gpu_provider_of(usage->gpu) != &exporter_provider
                   : was_written(&usage->origin, "gpu"))
        return;
    bool asks = usage->progress && (usage->progress->counter || usage->progress->rate) &&
                !progress_reads_logs(usage->progress);
    const char *key = asks ? "progress" : "metrics";
    if (asks || usage->metrics.count)
        setting_fault(faults, values, key,
                      "`%s` needs a server that answers PromQL; set gpu = { provider = "
                      "\"prometheus\"; url = \"...\"; }",
                      key);
}

const struct section usage_section = {
    .name = "usage",
    .size = sizeof(struct usage_settings),
    .settings = usage_keys,
    .check = check_usage,
};

/* Its place in `metrics`, or -1. */
static int find_metric(const struct usage_settings *settings, const char *fact,
                       struct suggestion *suggestion)
{
    if (!text_starts(fact, "metric."))
        return -1;
    *suggestion = (struct suggestion){.typed = fact + strlen("metric.")};
    for (size_t i = 0; i < settings->metrics.count && i < MOST_METRICS; i++) {
        const struct metric_settings *metric = settings->metrics.items[i];
        if (text_equal(metric->name, suggestion->typed))
            return (int)i;
        if (metric->name)
            suggestion_offer(suggestion, metric->name);
    }
    return -1;
}

static void check_fact(const struct config *config, const struct rule *rule, const char *key,
                       const char *fact, struct faults *faults)
{
    const struct usage_settings *usage = config_values(config, &usage_section);
    struct suggestion suggestion;
    if (text_starts(fact, "metric.") && find_metric(usage, fact, &suggestion) < 0) {
        if (suggestion.best)
            setting_fault(faults, rule, key, "there is no %s; did you mean metric.%s?", fact,
                          suggestion.best);
        else
            setting_fault(faults, rule, key,
                          "there is no %s; add metrics = ( { name = \"%s\"; query = \"...\"; } )",
                          fact, suggestion.typed);
    }
    /* Without a cluster the policy may be meant for a replay, which brings its own readings. */
    if (!setting_is_given(config->settings, "kubernetes"))
        return;
    if (text_starts(fact, "gpu.") && !was_written(&usage->origin, "gpu"))
        setting_fault(faults, rule, key,
                      "%s would always be unknown; add gpu = { provider = \"prometheus\"; url = "
                      "\"...\"; }",
                      fact);
    for (enum fact_id id = 0; id < FACT_COUNT; id++)
        if (FACTS_OF_PROGRESS & FACT_BIT(id) && text_equal(fact, fact_name(id)) &&
            !was_written(&usage->origin, "progress"))
            setting_fault(faults, rule, key,
                          "%s would always be unknown; add progress = { logs = true; }", fact);
}

static void check_condition(const struct config *config, const struct rule *rule, const char *key,
                            const struct expr *condition, struct faults *faults)
{
    struct text_list facts = {0};
    expr_names(condition, &facts);
    VEC_FOREACH (fact, &facts)
        check_fact(config, rule, key, *fact, faults);
    text_list_clear(&facts);
}

void usage_check(const struct config *config, struct faults *faults)
{
    for (size_t i = 0; i < config->settings->policies.count; i++) {
        const struct policy *policy = config->settings->policies.items[i];
        for (size_t j = 0; j < policy->rules.count; j++) {
            const struct rule *rule = policy_rule(policy, j);
            check_condition(config, rule, "when", rule->when, faults);
            check_condition(config, rule, "until", rule->until, faults);
        }
    }
}

void usage_needs(const struct config *config, struct needs *needs)
{
    const struct usage_settings *usage = config_values(config, &usage_section);
    if (usage->gpu && gpu_provider_of(usage->gpu) == &prometheus_provider)
        managed_needs((const struct prometheus_settings *)usage->gpu, needs);
    if (progress_reads_logs(usage->progress))
        needs_add_kube(needs, (struct kube_need){.group = "",
                                                 .resource = "pods/log",
                                                 .verbs = "get",
                                                 .why = "to read the progress that workers print"});
}

uint64_t usage_metrics_of(const struct usage_settings *settings, const struct policy *policy)
{
    struct text_list facts = {0};
    for (size_t i = 0; settings->metrics.count && i < policy->rules.count; i++) {
        expr_names(policy_rule(policy, i)->when, &facts);
        expr_names(policy_rule(policy, i)->until, &facts);
    }
    uint64_t bits = 0;
    VEC_FOREACH (fact, &facts) {
        struct suggestion unused;
        int number = find_metric(settings, *fact, &unused);
        bits |= number < 0 ? 0 : QUERY_BIT(number);
    }
    text_list_clear(&facts);
    return bits;
}
