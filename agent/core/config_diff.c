#include "agent/core/config_diff.h"

#include "agent/core/module.h"
#include "agent/journal/journal.h"

static const struct rule *rule_named(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->rules.count; i++)
        if (text_equal(policy_rule(policy, i)->name, name))
            return policy_rule(policy, i);
    return NULL;
}

static void diff_policy(const struct policy *old, const struct policy *new,
                        struct text_list *changes)
{
    size_t before = changes->count;
    if (old->min != new->min || old->max != new->max)
        VEC_PUSH(changes, xasprintf("policy \"%s\": sizes now run from %d to %d, not %d to %d",
                                    new->name, new->min, new->max, old->min, old->max));
    if (!text_equal(selector_text(old->selector), selector_text(new->selector)))
        VEC_PUSH(changes, xasprintf("policy \"%s\": now selects %s", new->name,
                                    selector_text(new->selector)));
    for (size_t i = 0; i < new->rules.count; i++) {
        const struct rule *rule = policy_rule(new, i), *was = rule_named(old, rule->name);
        if (!setting_same(rule, was))
            VEC_PUSH(changes, xasprintf("policy \"%s\": rule \"%s\" %s", new->name, rule->name,
                                        was ? "changed" : "added"));
    }
    for (size_t i = 0; i < old->rules.count; i++)
        if (!rule_named(new, policy_rule(old, i)->name))
            VEC_PUSH(changes, xasprintf("policy \"%s\": rule \"%s\" removed", new->name,
                                        policy_rule(old, i)->name));
    if (changes->count == before)
        VEC_PUSH(changes, xasprintf("policy \"%s\" changed", new->name));
}

static void diff_policies(const struct config *old, const struct config *new,
                          struct text_list *changes)
{
    const struct setting_list *was = &old->settings->policies, *are = &new->settings->policies;
    bool moved = false;
    for (size_t i = 0; i < are->count; i++) {
        const struct policy *policy = are->items[i],
                            *match = config_policy_named(old, policy->name);
        moved |= match && was->count == are->count && was->items[i] != match;
        if (!match)
            VEC_PUSH(changes, xasprintf("policy \"%s\" added", policy->name));
        else if (!setting_same(match, policy))
            diff_policy(match, policy, changes);
    }
    for (size_t i = 0; i < was->count; i++) {
        const struct policy *policy = was->items[i];
        if (!config_policy_named(new, policy->name))
            VEC_PUSH(changes, xasprintf("policy \"%s\" removed", policy->name));
    }
    if (moved)
        text_list_add(changes, "the order of the policies changed");
}

static void note(struct text_list *changes, bool same, const char *what)
{
    if (!same)
        VEC_PUSH(changes, xasprintf("%s changed", what));
}

static void diff_section(const struct config *old, const struct config *new,
                         const struct section *section, struct text_list *changes)
{
    note(changes, setting_same(config_values(old, section), config_values(new, section)),
         section->settings[0].key);
}

void config_diff(const struct config *old, const struct config *new, struct text_list *changes)
{
    const struct settings *a = old->settings, *b = new->settings;
    if (a->mode != b->mode)
        text_list_add(changes, b->mode == MODE_ENFORCE
                                   ? "mode is now \"enforce\": jobs will be resized"
                                   : "mode is now \"dry-run\": nothing will be changed");
    note(changes, text_equal(a->external_url, b->external_url), "external_url");
    note(changes, a->log_level == b->log_level, "log_level");
    note(changes, a->log_format == b->log_format, "log_format");
    note(changes, a->outage_after == b->outage_after, "outage_after");
    note(changes, setting_same(a->kubernetes, b->kubernetes), "kubernetes");
    note(changes, setting_same(a->fleet_brake, b->fleet_brake), "fleet_brake");
    diff_section(old, new, &journal_section, changes);
    for (int i = 0; i < MODULE_COUNT; i++)
        if (modules[i]->settings)
            diff_section(old, new, modules[i]->settings, changes);
    diff_policies(old, new, changes);
}
