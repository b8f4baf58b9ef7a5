/* `gputide check`: is the configuration valid, and what does it say? */
#include "agent/cli/check_live.h"
#include "agent/cli/command.h"
#include "base/buf.h"
#include "base/cluster/placement.h"
#include "base/columns.h"
#include "providers/kube/api.h"

static void warn_of_dead_rules(const struct policy *policy, struct faults *warnings)
{
    const struct rule *constant = NULL;
    for (size_t i = 0; i < policy->rules.count; i++) {
        const struct rule *rule = policy_rule(policy, i);
        if (constant)
            setting_fault(warnings, rule, "name",
                          "warning: rule \"%s\" can never win, because \"%s\" before it has no "
                          "`when`; move it up",
                          rule->name, constant->name);
        else if (!rule->when && !rule->until)
            constant = rule;
    }
}

/* One of `names` that is not `within`, or NULL. An empty list stands for all namespaces. */
static const char *first_outside(const struct text_list *names, const struct text_list *within)
{
    VEC_FOREACH (name, names)
        if (within->count && !text_list_has(within, *name))
            return *name;
    return within->count && !names->count ? "*" : NULL;
}

/* What is valid, but is unlikely to be what was meant. */
static void find_warnings(const struct config *config, struct faults *warnings)
{
    const struct setting_list *policies = &config->settings->policies;
    for (size_t i = 0; i < policies->count; i++) {
        const struct policy *policy = policies->items[i], *earlier = NULL;
        for (size_t j = 0; j < i && !earlier; j++) {
            const struct policy *other = policies->items[j];
            if (text_equal(selector_text(other->selector), selector_text(policy->selector)) &&
                !first_outside(&policy->namespaces, &other->namespaces))
                earlier = other;
        }
        if (earlier)
            setting_fault(warnings, policy, "selector",
                          "warning: policy \"%s\" gets no job, because \"%s\" before it has the "
                          "same selector; change one of them",
                          policy->name, earlier->name);
        const char *unseen =
            first_outside(&policy->namespaces, &config->settings->kubernetes->namespaces);
        if (unseen && policy->namespaces.count)
            setting_fault(warnings, policy, "namespaces",
                          "warning: policy \"%s\" sees no job in \"%s\"; add that to "
                          "kubernetes.namespaces",
                          policy->name, unseen);
        warn_of_dead_rules(policy, warnings);
    }
}

static void print_policies(const struct setting_list *policies)
{
    struct columns table = {0};
    columns_heading(&table, "POLICY\tSELECTOR\tWORKERS\tRULES");
    for (size_t i = 0; i < policies->count; i++) {
        const struct policy *policy = policies->items[i];
        AUTO_BUF rules = BUF(4 * KIB);
        for (size_t j = 0; j < policy->rules.count; j++)
            buf_printf(&rules, "%s%s", j ? ", " : "", policy_rule(policy, j)->name);
        columns_add(&table, "%s", policy->name);
        AUTO_BUF where = BUF(4 * KIB);
        VEC_FOREACH (name, &policy->namespaces)
            buf_printf(&where, "%s%s", where.size ? ", " : " in ", *name);
        columns_add(&table, "%s%s", selector_text(policy->selector), buf_text(&where));
        if (policy->max == MOST_WORKERS)
            columns_add(&table, "%d or more", policy->min);
        else
            columns_add(&table, "%d to %d", policy->min, policy->max);
        columns_add(&table, "%s", rules.size ? buf_text(&rules) : "none");
        columns_end_row(&table);
    }
    putchar('\n');
    columns_print(&table, stdout, "");
}

static void print_summary(const struct config *config)
{
    const struct settings *settings = config->settings;
    size_t included = conf_files(config->conf)->count - 1;
    printf("%s is valid", config->path);
    if (included)
        printf(", with %zu included file%s", included, text_plural((int64_t)included));
    puts(!settings->policies.count        ? ". It has no policy, so it selects no job."
         : settings->mode == MODE_ENFORCE ? ". It resizes jobs (mode = \"enforce\")."
                                          : ". It is a dry run, which changes nothing.");
    AUTO_FREE char *newer = config_describe_newer_version(config);
    if (newer)
        printf("It has the defaults of version 1; %s.\n", newer);
    if (settings->policies.count)
        print_policies(&settings->policies);
}

static void set_texts(json_t *report, const char *key, const struct text_list *texts)
{
    json_t *array = json_child_array(report, key);
    VEC_FOREACH (text, texts)
        json_array_append_new(array, json_text(*text));
}

static void print_json(const struct config *config, const struct faults *errors,
                       const struct faults *warnings)
{
    AUTO_JSON *report = json_object();
    json_set_bool(report, "valid", config);
    set_texts(report, "errors", &errors->lines);
    set_texts(report, "warnings", &warnings->lines);
    if (config) {
        const struct settings *settings = config->settings;
        set_texts(report, "files", conf_files(config->conf));
        json_set_int(report, "version", settings->version);
        json_set_text(report, "mode", settings->mode == MODE_ENFORCE ? "enforce" : "dry-run");
        json_t *policies = json_child_array(report, "policies");
        for (size_t i = 0; i < settings->policies.count; i++) {
            const struct policy *policy = settings->policies.items[i];
            json_t *row = json_append_object(policies);
            json_set_text(row, "name", policy->name);
            json_set_text(row, "selector", selector_text(policy->selector));
            if (policy->namespaces.count)
                set_texts(row, "namespaces", &policy->namespaces);
            json_set_int(row, "min", policy->min);
            json_set_int(row, "max", policy->max);
            json_t *rules = json_child_array(row, "rules");
            for (size_t j = 0; j < policy->rules.count; j++)
                json_array_append_new(rules, json_text(policy_rule(policy, j)->name));
        }
    }
    command_print_json(report);
}

static enum exit_status run(const struct invocation *invocation)
{
    struct faults errors = {0}, warnings = {0};
    const char *path =
        invocation->operands.count ? invocation->operands.items[0] : invocation->config_path;
    if (invocation->operands.count && invocation->config_given)
        return command_fail(EXIT_USAGE, "give the file once: with -c, or as the operand");
    struct config *config = config_load(path, NULL, &errors);
    bool live = config && command_option(invocation, "live");
    if (config)
        find_warnings(config, &warnings);
    if (invocation->json && !live)
        print_json(config, &errors, &warnings);
    command_print_faults(&errors);
    command_print_faults(&warnings);
    if (live)
        return check_live(invocation, config);
    if (!config)
        return EXIT_USAGE;
    if (!invocation->json)
        print_summary(config);
    config_free(config);
    return EXIT_OK;
}

const struct command check_command = {
    .name = "check",
    .operands = "[FILE]",
    .most_operands = 1,
    .summary = "Validate the configuration",
    .details = "Reports every error as FILE:LINE, with its fix. Without --live it contacts\n"
               "nothing.",
    .reports = true,
    .options =
        (const struct command_option[]){
            {"live", NULL, "also show which jobs this configuration would resize now"},
            {0},
        },
    .run = run,
};
