/* A policy and its rules, as the configuration gives them. */
#pragma once

#include "base/cluster/labels.h"
#include "base/setting.h"
#include "policy/expr/expr.h"
#include "policy/migration/place_terms.h"

enum {
    MOST_RULES = 32,
    MOST_CHANGES_PER_DAY = 48,
    MOST_SIZES = 64,
};

enum scale_kind {
    SCALE_BY,
    SCALE_BY_PERCENT,
    SCALE_TO,
    SCALE_NONE, /* the rule only places the job */
    SCALE_MIN,
    SCALE_MAX,
    SCALE_INITIAL,
    SCALE_HOLD,
    SCALE_PLAN,
    SCALE_EFFICIENT,
};

struct scale {
    enum scale_kind kind;
    int amount;
    char text[16];
};

struct rule {
    struct origin origin;
    const char *name;
    struct expr *when, *until; /* either may be NULL */
    msec hold_for;
    const struct scale *scale;
    int place; /* see rule_place() */
};

/* For each enum place_kind but PLACE_OWN, and then NULL. */
extern const char *const place_words[];

/* PLACE_OWN if it has no `place`. */
static inline enum place_kind rule_place(const struct rule *rule)
{
    return (enum place_kind)rule->place;
}

enum growth {
    GROWTH_REQUEST,
    GROWTH_FIT,
};

enum share_by {
    SHARE_BY_EQUAL,
    SHARE_BY_SPEED,
};

enum elastic {
    ELASTIC_ASSUMED,
    ELASTIC_DECLARED,
};

enum resize_by {
    RESIZE_BY_IN_PLACE,
    RESIZE_BY_AUTO,
    RESIZE_BY_RESTART,
};

/* For each of those, and then NULL. */
extern const char *const resize_by_words[];

enum on_preemption {
    ON_PREEMPTION_SCALE_IN,
    ON_PREEMPTION_REPLACE,
    ON_PREEMPTION_ALERT,
    ON_PREEMPTION_MIGRATE,
};

enum on_risk {
    ON_RISK_AVOID,
    ON_RISK_MIGRATE,
};

struct policy {
    struct origin origin;
    const char *name;
    struct selector *selector;
    struct text_list namespaces; /* empty for all, and for jobs outside Kubernetes */
    bool job_status;
    enum elastic elastic;
    int min, max;
    struct setting_ints sizes; /* empty for any */
    struct text_list groups;   /* empty for those that request GPUs */
    struct setting_list rules;

    msec scale_interval, scale_in_interval, scale_out_interval, warmup, pending_timeout;
    int max_changes_per_day; /* 0 for no limit */
    int restart_reserve;     /* restarts kept for real failures */
    msec checkpoint_timeout;
    enum on_preemption on_preemption;
    enum resize_by resize_by;
    enum on_risk on_risk;
    msec save_time; /* only if `has_save_time` */
    bool has_save_time;
    double min_efficiency;
    bool whole_nodes;
    bool protect_workers; /* from Karpenter's drain */

    enum growth growth;
    bool borrow; /* it may grow into quota that its queue borrows from others */
    double max_load;
    msec yield_after; /* only if `yields` */
    bool yields;
    int priority;
    double weight;
    enum share_by share_by;
    double max_slowdown;   /* against an equal share */
    struct budget *budget; /* NULL for none */

    struct timezone_name *timezone;
    struct setting_list freeze; /* of struct freeze_window */
    struct plan_settings *plan;
};

extern const struct section policy_section;

static inline const struct rule *policy_rule(const struct policy *policy, size_t index)
{
    return policy->rules.items[index];
}

enum {
    LATEST_VERSION = 2
};

/* Gives the keys that were not written the defaults of the `version` that `group` sets. */
void policies_take_version(const struct setting_list *policies, int version, const void *group,
                           struct faults *faults);
/* Adds a phrase for each way in which version 2 would change the policy, unless it is there. */
void policy_list_newer_defaults(const struct policy *policy, struct text_list *changes);

/* `namespace` is NULL outside Kubernetes. */
bool policy_selects(const struct policy *policy, const char *namespace,
                    const struct labels *labels);
/* Whether doomed workers may be evicted, and so need places elsewhere. */
bool policy_replaces(const struct policy *policy);
/* The FACT_BITs of the facts that any rule reads. */
unsigned policy_facts(const struct policy *policy);
bool policy_scales(const struct policy *policy, enum scale_kind kind);
bool policy_plans(const struct policy *policy);
/* Whether any rule has a `place`. */
bool policy_places(const struct policy *policy);
/* Whether it may stop a job and start it again, for a notice, a resize or a `place`. */
bool policy_restarts(const struct policy *policy);
/* Whether it has any use for a job that can only be stopped and started. */
bool policy_moves_fixed_jobs(const struct policy *policy);
