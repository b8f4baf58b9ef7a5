#include "policy/policy.h"

#include "base/cluster/namespaces.h"
#include "base/cluster/placement.h"
#include "base/hash.h"
#include "policy/budget.h"
#include "policy/plan/plan.h"
#include "policy/schedule/schedule.h"

#include <string.h>

static bool read_scale(const char *text, struct scale *scale)
{
    static const char *const words[] = {
        [SCALE_MIN] = "min",   [SCALE_MAX] = "max",   [SCALE_INITIAL] = "initial",
        [SCALE_HOLD] = "hold", [SCALE_PLAN] = "plan", [SCALE_EFFICIENT] = "efficient",
    };
    for (scale->kind = SCALE_MIN; scale->kind < COUNT_OF(words); scale->kind++)
        if (text_equal_nocase(text, words[scale->kind]))
            return true;

    bool relative = *text == '+' || *text == '-', percent = text_ends(text, "%");
    AUTO_FREE char *digits = xstrndup(text, strlen(text) - percent);
    int64_t amount;
    if (!text_to_int(digits, &amount) || amount > MOST_WORKERS || amount < -MOST_WORKERS)
        return false;
    scale->kind = percent ? SCALE_BY_PERCENT : relative ? SCALE_BY : SCALE_TO;
    scale->amount = (int)amount;
    return relative ? amount != 0 && (!percent || amount >= -100) : !percent;
}

static void *parse_scale(const char *text, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(text);
    const char *trimmed = text_trim(copy);
    struct scale *scale = NEW(struct scale);
    if (read_scale(trimmed, scale)) {
        text_copy(scale->text, sizeof scale->text, trimmed);
        return scale;
    }
    free(scale);
    error_set(error, ERROR_INVALID,
              "\"%s\" is not a step; write \"+2\", \"-1\", \"+25%%\", \"-50%%\", a size such as "
              "\"8\", or \"min\", \"max\", \"initial\", \"hold\", \"efficient\" or \"plan\"",
              text);
    return NULL;
}

static void *parse_condition(const char *text, struct error *error)
{
    return expr_parse(text, error);
}

static void release_condition(void *expr)
{
    expr_free(expr);
}

static void *parse_selector(const char *text, struct error *error)
{
    return selector_parse(text, error);
}

static void release_selector(void *selector)
{
    selector_free(selector);
}

const char *const place_words[] = {"on-demand", "spot", "elsewhere", NULL};

static void check_rule(void *values, struct faults *faults)
{
    struct rule *rule = values;
    /* The words begin after PLACE_OWN. */
    rule->place += setting_is_given(rule, "place");
    if (!setting_origin(rule, "scale") && !setting_origin(rule, "place")) {
        setting_fault(faults, rule, "name",
                      "this rule does nothing; add scale, such as scale = \"min\", or place");
    } else if (!setting_is_given(rule, "scale")) {
        static const struct scale none = {.kind = SCALE_NONE};
        rule->scale = &none;
    }
    /* There is nothing to wait for in a rule that always holds. */
    if (!rule->when && !setting_is_given(rule, "for"))
        rule->hold_for = 0;
    if (rule->when && rule->until && text_equal(expr_text(rule->when), expr_text(rule->until)))
        setting_fault(faults, rule, "until",
                      "until is the same as when, so the rule could never be active; write the "
                      "condition that ends the rule, or remove until");
}

static const struct section rule_section = {
    .name = "rule",
    .size = sizeof(struct rule),
    .check = check_rule,
    .settings =
        (const struct setting[]){
            {SETTING(struct rule, name, NAME), .required = true},
            {SETTING(struct rule, when, PARSED), .parse = parse_condition,
             .release = release_condition},
            {SETTING(struct rule, until, PARSED), .parse = parse_condition,
             .release = release_condition},
            {SETTING_AS("for", struct rule, hold_for, DURATION), .fallback = "5m"},
            {SETTING(struct rule, scale, PARSED), .parse = parse_scale, .release = free},
            {SETTING(struct rule, place, WORD), .later = true, .words = place_words},
            {0},
        },
};

static void check_policy(void *values, struct faults *faults)
{
    struct policy *policy = values;
    if (!setting_is_given(policy, "scale_in_interval"))
        policy->scale_in_interval = policy->scale_interval;
    if (!setting_is_given(policy, "scale_out_interval"))
        policy->scale_out_interval = policy->scale_interval;
    namespaces_check(policy, &policy->namespaces, faults);
    policy->yields = setting_is_given(policy, "yield_after");
    policy->has_save_time = setting_is_given(policy, "save_time");
    if (policy->plan && policy->plan->steer && policy_places(policy))
        setting_fault(faults, policy, "plan",
                      "plan.steer and a rule's place would both set the node selector; remove one");

    bool size_in_range = !policy->sizes.count;
    for (size_t i = 0; i < policy->sizes.count; i++)
        size_in_range |=
            policy->sizes.items[i] >= policy->min && policy->sizes.items[i] <= policy->max;
    if (policy->min > policy->max)
        setting_fault(faults, policy, "min", "min (%d) is above max (%d); lower min or raise max",
                      policy->min, policy->max);
    else if (!size_in_range)
        setting_fault(faults, policy, "sizes",
                      "none of sizes lies between min and max; add one that does");
}

const char *const resize_by_words[] = {"in-place", "auto", "restart", NULL};

#define KEY(field, kind) SETTING(struct policy, field, kind)

static const struct setting policy_settings[] = {
    {KEY(name, NAME), .required = true},
    {KEY(selector, PARSED), .required = true, .parse = parse_selector, .release = release_selector},
    {KEY(namespaces, TEXTS), .later = true, .most = MOST_NAMESPACES},
    {KEY(job_status, BOOL), .later = true, .fallback = "false"},
    {KEY(elastic, WORD), .later = true, .fallback = "assumed",
     .words = (const char *const[]){"assumed", "declared", NULL}},
    {KEY(min, INT), .fallback = "1", .least = 0, .most = MOST_WORKERS},
    {KEY(max, INT), .fallback = "100000", .least = 1, .most = MOST_WORKERS},
    {KEY(sizes, INTS), .most = MOST_SIZES},
    {KEY(groups, TEXTS), .most = MOST_GROUPS},
    {KEY(rules, LIST), .section = &rule_section, .most = MOST_RULES},
    {KEY(scale_interval, DURATION), .fallback = "10m"},
    {KEY(scale_in_interval, DURATION)},
    {KEY(scale_out_interval, DURATION)},
    {KEY(warmup, DURATION), .fallback = "5m"},
    {KEY(pending_timeout, DURATION), .fallback = "15m", .least = 1, .most = 30 * DAY},
    {KEY(max_changes_per_day, INT), .least = 1, .most = MOST_CHANGES_PER_DAY},
    {KEY(restart_reserve, INT), .fallback = "2", .least = 0, .most = 1000000},
    {KEY(checkpoint_timeout, DURATION), .fallback = "30m"},
    {KEY(on_preemption, WORD), .fallback = "scale-in",
     .words = (const char *const[]){"scale-in", "replace", "alert", "migrate", NULL}},
    {KEY(on_risk, WORD), .later = true, .fallback = "avoid",
     .words = (const char *const[]){"avoid", "migrate", NULL}},
    {KEY(save_time, DURATION), .later = true, .most = DAY},
    {KEY(min_efficiency, REAL), .later = true, .fallback = "0.7", .least = 0.01, .most = 1},
    {KEY(resize_by, WORD), .later = true, .fallback = "in-place", .words = resize_by_words},
    {KEY(whole_nodes, BOOL), .later = true, .fallback = "false"},
    {KEY(protect_workers, BOOL), .later = true, .fallback = "false"},
    {KEY(growth, WORD), .fallback = "request",
     .words = (const char *const[]){"request", "fit", NULL}},
    {KEY(borrow, BOOL), .later = true, .fallback = "false"},
    {KEY(max_load, REAL), .fallback = "1", .least = 0.01, .most = 1},
    {KEY(yield_after, DURATION)},
    {KEY(priority, INT), .fallback = "0", .least = -1000000, .most = 1000000},
    {KEY(weight, REAL), .fallback = "1", .least = 0.001, .most = 1000000},
    {KEY(share_by, WORD), .later = true, .fallback = "equal",
     .words = (const char *const[]){"equal", "speed", NULL}},
    {KEY(max_slowdown, REAL), .later = true, .fallback = "1.5", .least = 1, .most = 100},
    {KEY(budget, GROUP), .section = &budget_section},
    {KEY(timezone, PARSED), .parse = timezone_name_parse, .release = timezone_name_free},
    {KEY(freeze, LIST), .section = &freeze_section, .most = MOST_FREEZE_WINDOWS},
    {KEY(plan, GROUP), .section = &plan_section, .fallback = ""},
    {0},
};

const struct section policy_section = {
    .name = "policy",
    .size = sizeof(struct policy),
    .settings = policy_settings,
    .check = check_policy,
};

/* What `version = 2` changes. A key holds a flag, or a word that is stored as an int. */
static const struct {
    const char *key;
    size_t offset;
    int value;
    const char *change;
} newer_defaults[] = {
    {"elastic", offsetof(struct policy, elastic), ELASTIC_DECLARED,
     "resize only jobs that show that they are elastic"},
    {"job_status", offsetof(struct policy, job_status), true, "keep gputide/status on each job"},
    {"on_preemption", offsetof(struct policy, on_preemption), ON_PREEMPTION_MIGRATE,
     "answer a reclaim with one planned restart"},
    {"whole_nodes", offsetof(struct policy, whole_nodes), true,
     "skip a shrink that empties no node"},
    {"resize_by", offsetof(struct policy, resize_by), RESIZE_BY_AUTO,
     "stop all workers together for a shrink"},
    {"share_by", offsetof(struct policy, share_by), SHARE_BY_SPEED,
     "give spare GPUs to the jobs that gain most"},
};

static bool is_flag(const char *key)
{
    const struct setting *setting = policy_settings;
    while (!text_equal(setting->key, key))
        setting++;
    return setting->type == SETTING_BOOL;
}

static void take_defaults(struct policy *policy, int version)
{
    for (size_t i = 0; version >= 2 && i < COUNT_OF(newer_defaults); i++) {
        if (setting_is_given(policy, newer_defaults[i].key))
            continue;
        void *member = (char *)policy + newer_defaults[i].offset;
        if (is_flag(newer_defaults[i].key))
            *(bool *)member = newer_defaults[i].value;
        else
            memcpy(member, &newer_defaults[i].value, sizeof(int));
        /* What was recorded under the older default is another policy's doing. */
        policy->origin.digest = hash_stable_text(policy->origin.digest, newer_defaults[i].key);
    }
}

void policies_take_version(const struct setting_list *policies, int version, const void *group,
                           struct faults *faults)
{
    if (version < 1 || version > LATEST_VERSION)
        setting_fault(faults, group, "version",
                      "this gputide knows versions 1 and 2 of the configuration, not %d; write "
                      "version = 2, or upgrade gputide",
                      version);
    for (size_t i = 0; i < policies->count; i++)
        take_defaults(policies->items[i], version);
}

void policy_list_newer_defaults(const struct policy *policy, struct text_list *changes)
{
    for (size_t i = 0; i < COUNT_OF(newer_defaults); i++)
        if (!setting_is_given(policy, newer_defaults[i].key) &&
            !text_list_has(changes, newer_defaults[i].change))
            text_list_add(changes, newer_defaults[i].change);
}

bool policy_selects(const struct policy *policy, const char *namespace, const struct labels *labels)
{
    return (!policy->namespaces.count || text_list_has(&policy->namespaces, namespace)) &&
           selector_matches(policy->selector, labels);
}

bool policy_replaces(const struct policy *policy)
{
    return policy->on_preemption == ON_PREEMPTION_REPLACE ||
           policy->on_preemption == ON_PREEMPTION_MIGRATE;
}

unsigned policy_facts(const struct policy *policy)
{
    unsigned facts = 0;
    for (size_t i = 0; i < policy->rules.count; i++)
        facts |=
            expr_facts(policy_rule(policy, i)->when) | expr_facts(policy_rule(policy, i)->until);
    return facts;
}

bool policy_scales(const struct policy *policy, enum scale_kind kind)
{
    for (size_t i = 0; i < policy->rules.count; i++) {
        const struct scale *scale = policy_rule(policy, i)->scale;
        if (scale && scale->kind == kind)
            return true;
    }
    return false;
}

bool policy_plans(const struct policy *policy)
{
    return policy_scales(policy, SCALE_PLAN);
}

bool policy_places(const struct policy *policy)
{
    for (size_t i = 0; i < policy->rules.count; i++)
        if (rule_place(policy_rule(policy, i)))
            return true;
    return false;
}

bool policy_restarts(const struct policy *policy)
{
    return policy->on_preemption == ON_PREEMPTION_MIGRATE || policy->on_risk == ON_RISK_MIGRATE ||
           policy->resize_by != RESIZE_BY_IN_PLACE || policy_places(policy);
}

bool policy_moves_fixed_jobs(const struct policy *policy)
{
    return policy->on_preemption == ON_PREEMPTION_MIGRATE || policy_places(policy) ||
           policy_plans(policy);
}
