#include "agent/backends/ray_config.h"

enum {
    MOST_RAY_CLUSTERS = 64
};

struct top_settings {
    struct origin origin;
    struct setting_list ray;
};

const struct section ray_top_section = {
    .name = "ray",
    .size = sizeof(struct top_settings),
    .settings =
        (const struct setting[]){
            {SETTING(struct top_settings, ray, LIST), .section = &ray_section,
             .most = MOST_RAY_CLUSTERS},
            {0},
        },
};

const struct setting_list *ray_list(const struct config *config)
{
    return &((const struct top_settings *)config_values(config, &ray_top_section))->ray;
}

struct labels *ray_labels(const struct ray_settings *settings)
{
    AUTO_JSON *pairs = json_pack("{ss*}", "ray", settings->name);
    json_object_update(pairs, settings->labels);
    return labels_from_json(pairs, NULL);
}

bool ray_is_strict(const struct config *config, const struct ray_settings *settings)
{
    return setting_is_given(settings, "strict_budgets") ? settings->strict_budgets
                                                        : config->settings->version >= 2;
}

void ray_list_newer_defaults(const struct config *config, struct text_list *changes)
{
    for (size_t i = 0; i < ray_list(config)->count; i++) {
        if (!setting_is_given(ray_list(config)->items[i], "strict_budgets")) {
            text_list_add(
                changes, "stop growth under a budget while a Ray cluster's use of it is not known");
            return;
        }
    }
}

unsigned ray_facts(const struct ray_settings *settings)
{
    unsigned prices = FACT_BIT(FACT_OFFER_RATIO + 1) - FACT_BIT(FACT_PRICE_NODE);
    return FACT_BIT(FACT_JOB_SIZE) | FACT_BIT(FACT_JOB_PENDING) | FACT_BIT(FACT_TIME_HOUR) |
           FACT_BIT(FACT_TIME_WEEKDAY) | (settings->pool ? prices | FACT_BIT(FACT_JOB_COST) : 0);
}

/* A rule that can never be evaluated would block those after it, and so keep a floor for ever. */
static void check_rule(const struct ray_settings *settings, const struct rule *rule,
                       struct faults *faults)
{
    CLEANUP(text_list_clear) struct text_list names = {0};
    struct facts facts = {0};
    for (int id = 0; id < FACT_COUNT; id++)
        facts.of[id].known = ray_facts(settings) & FACT_BIT(id);
    expr_names(rule->when, &names);
    expr_names(rule->until, &names);
    VEC_FOREACH (name, &names)
        if (!facts_find(&facts, *name)->known)
            setting_fault(faults, settings, "name",
                          "rule \"%s\" reads %s, which Ray cluster \"%s\" does not have; %s",
                          rule->name, *name, settings->name,
                          text_starts(*name, "price.") || text_starts(*name, "offer.") ||
                                  text_equal(*name, "job.cost")
                              ? "give the cluster a `pool`"
                              : "give the cluster a policy of its own");
    bool seeks = rule->scale && rule->scale->kind == SCALE_EFFICIENT;
    if (seeks || rule_place(rule) || (rule->scale && rule->scale->kind == SCALE_PLAN))
        setting_fault(faults, settings, "name",
                      "rule \"%s\" %s, which is for jobs only; give Ray cluster \"%s\" a policy "
                      "of its own",
                      rule->name,
                      seeks              ? "seeks the efficient size"
                      : rule_place(rule) ? "has a place"
                                         : "plans",
                      settings->name);
}

void ray_check(const struct config *config, struct faults *faults)
{
    /* Policies that are at fault cannot be matched. */
    for (size_t i = 0; i < config->settings->policies.count; i++) {
        const struct policy *policy = config->settings->policies.items[i];
        if (!policy->selector)
            return;
    }
    for (size_t i = 0; i < ray_list(config)->count; i++) {
        const struct ray_settings *settings = ray_list(config)->items[i];
        struct labels *labels = ray_labels(settings);
        const struct policy *policy = config_policy_for(config, NULL, labels);
        labels_free(labels);
        if (!policy)
            setting_fault(faults, settings, "name",
                          "no policy selects Ray cluster \"%s\"; add one with selector = "
                          "\"ray=%s\" and min = 0",
                          settings->name, settings->name);
        else if (!setting_origin(policy, "min"))
            setting_fault(faults, settings, "name",
                          "the default `min` of policy \"%s\" would keep one worker of Ray cluster "
                          "\"%s\" up for good; write min = 0, or the floor that you want",
                          policy->name, settings->name);
        for (size_t j = 0; policy && j < policy->rules.count; j++)
            check_rule(settings, policy_rule(policy, j), faults);
    }
}
