#include "agent/api/overview.h"

#include "agent/api/overview_activity.h"
#include "base/number.h"
#include "base/version.h"
#include "policy/fixes.h"
#include "policy/rules.h"
#include "providers/kube/cluster.h"

static void add_source(json_t *sources, const struct source *source, struct clock clock)
{
    static const char *const states[] = {"starting", "ok", "failing"};
    json_t *row = json_append_object(sources);
    json_set_text(row, "name", source->name);
    json_set_text(row, "state", states[source->state]);
    json_set_text(row, "note", source->note);
    json_set_moment(row, "last_ok", source->last_ok, clock);
    json_set_moment(row, "failing_since", source->failing_since, clock);
    json_set_text(row, "error", source->state == SOURCE_FAILING ? source->error.text : NULL);
    json_set_int(row, "failures", (int64_t)source->failures);
    json_t *refusals = json_child_array(row, "refused");
    VEC_FOREACH (refusal, &source->refusals) {
        json_t *item = json_append_object(refusals);
        json_set_text(item, "item", refusal->item);
        json_set_text(item, "why", refusal->why);
    }
}

const struct source *overview_blind_source(const struct agent *agent)
{
    const struct source *sources[] = {agent->kube ? kube_source(agent->kube) : NULL,
                                      source_find(&agent->env.sources, KUBE_JOBS_SOURCE)};
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (sources[i] && sources[i]->state == SOURCE_FAILING)
            return sources[i];
    return NULL;
}

json_t *overview_of_agent(struct agent *agent)
{
    json_t *status = json_object();
    json_set_text(status, "version", gputide_version);
    json_set_text(status, "mode", agent_is_dry_run(agent) ? "dry-run" : "enforce");
    json_set_bool(status, "ready", agent->ready);
    const struct source *blind = overview_blind_source(agent);
    bool is_behind = agent->ready && agent->cluster && !cluster_is_current(agent->cluster);
    json_set_text(status, "blind",
                  blind       ? blind->error.text
                  : is_behind ? "nodes or pods are being listed again"
                              : NULL);
    json_set_bool(status, "standby", gate_is_standby(&agent->env.gate));
    json_set_time(status, "time", agent_wall(agent));
    json_set_moment(status, "started", agent->started, agent_clock(agent));
    json_t *sources = json_child_array(status, "sources");
    for (const struct source *source = agent->env.sources.list; source; source = source->next)
        add_source(sources, source, agent_clock(agent));
    MODULES_CALL(agent, describe, status);
    return status;
}

static void add_fact(json_t *facts, const char *name, const struct fact *fact, struct clock clock)
{
    json_t *row = json_child_object(facts, name);
    json_object_set_new(row, "value", fact->known ? json_real(fact->value) : json_null());
    json_set_moment(row, "as_of", fact->as_of, clock);
    json_set_text(row, "note", fact->note);
}

static void add_facts(json_t *row, const struct facts *facts, struct clock clock)
{
    json_t *all = json_child_object(row, "facts");
    for (int id = 0; id < FACT_COUNT; id++)
        add_fact(all, fact_name((enum fact_id)id), &facts->of[id], clock);
    for (size_t i = 0; i < facts->metric_count; i++) {
        AUTO_FREE char *name = xasprintf("metric.%s", facts->metrics[i].name);
        add_fact(all, name, &facts->metrics[i].fact, clock);
    }
}

static void add_rules(json_t *row, const struct policy *policy, const struct job_state *state,
                      const struct decision *decision, struct clock clock)
{
    json_t *rules = json_child_array(row, "rules");
    for (size_t i = 0; i < policy->rules.count; i++) {
        const struct rule *rule = policy_rule(policy, i);
        msec since = state->rules[i].true_since;
        bool counting = decision->rule_status[i] == RULE_COUNTING && since;
        json_t *item = json_append_object(rules);
        json_set_text(item, "name", rule->name);
        json_set_text(item, "when", expr_text(rule->when));
        json_set_text(item, "until", expr_text(rule->until));
        json_set_text(item, "for", duration_format(rule->hold_for).text);
        json_set_text(item, "scale", rule->scale->text);
        if (rule_place(rule))
            json_set_text(item, "place", place_words[rule_place(rule) - 1]);
        json_set_text(item, "state", rule_status_name((enum rule_status)decision->rule_status[i]));
        json_set_moment(item, "true_since", since, clock);
        json_set_moment(item, "active_at", counting ? since + rule->hold_for : 0, clock);
        json_set_bool(item, "wins", decision->rule == (int)i);

        CLEANUP(text_list_clear) struct text_list names = {0};
        expr_names(rule->when, &names);
        expr_names(rule->until, &names);
        json_t *facts = json_child_array(item, "facts");
        VEC_FOREACH (name, &names)
            json_array_append_new(facts, json_text(*name));
    }
}

static void add_groups(json_t *row, const struct job *job, const struct situation *situation)
{
    json_t *groups = json_child_array(row, "groups");
    for (int i = 0; i < situation->group_count; i++) {
        json_t *item = json_append_object(groups);
        json_set_text(item, "name", job->workers.groups.items[i].spec->name);
        json_set_int(item, "size", situation->groups[i].size);
        json_set_int(item, "running", situation->groups[i].count.running);
        json_set_int(item, "doomed", situation->groups[i].count.doomed);
    }
}

static void add_last_change(json_t *row, const struct job *job, const struct situation *situation)
{
    const struct decision_summary *last = &job->last_change;
    if (!job->state.last_change) {
        json_object_set_new(row, "last_change", json_null());
        return;
    }
    json_t *change = json_child_object(row, "last_change");
    wall_time time = agent_to_wall(job->agent, job->state.last_change);
    /* That of a floor was released in whole seconds. */
    json_set_text(change, "time",
                  (situation->size_is_floor ? time_format : time_format_exact)(time).text);
    if (last->trigger) {
        json_set_text(change, "reason", reason_name(last->trigger));
        json_set_int(change, "from", last->from);
        json_set_int(change, "to", last->to);
    }
}

static void add_warnings(json_t *row, const struct job *job)
{
    const struct workload *workload = job->workload;
    json_t *warnings = json_child_array(row, "warnings");
    VEC_FOREACH (warning, &workload->warnings)
        json_array_append_new(warnings, json_text(*warning));
    AUTO_FREE char *unready = worker_set_describe_unready(&job->workers);
    if (unready)
        json_array_append_new(warnings, json_text(unready));
}

int overview_missing_workers(const struct situation *situation)
{
    enum reason barred = situation->barred;
    if (!situation->counts_workers || barred == REASON_SUSPENDED || barred == REASON_FINISHED ||
        barred == REASON_MALFORMED || barred == REASON_CLUSTER_UNKNOWN ||
        barred == REASON_OTHER_WRITER)
        return 0;
    struct headcount count = situation_count(situation);
    return int_max(situation_size(situation) - count.running - count.succeeded, 0);
}

json_t *overview_of_job(struct job *job, bool in_full)
{
    static const char *const actions[] = {"none", "resize", "replace"};
    struct clock clock = agent_clock(job->agent);
    struct evaluation evaluation;
    job_observe(job, &evaluation, in_full);
    struct job_state state = job->state;
    job_decide(job, &state, &evaluation);
    const struct decision *decision = &evaluation.decision;
    AUTO_FREE char *message = job_describe(job, &evaluation);

    json_t *row = json_object();
    json_set_text(row, "job", job->name);
    json_set_text(row, "uid", job->uid);
    json_set_text(row, "kind", job->workload->kind_name);
    json_set_text(row, "namespace", job->workload->namespace);
    json_set_text(row, "name", job->workload->name);
    json_set_text(row, "policy", job->policy->name);
    json_set_int(row, "size", decision->size);
    json_set_int(row, "running", situation_running(&evaluation.situation));
    json_set_int(row, "missing", overview_missing_workers(&evaluation.situation));
    if (!evaluation.situation.size_is_floor)
        json_set_int(row, "initial", state.initial);
    json_set_int(row, "min", decision->floor);
    json_set_int(row, "max", decision->cap);
    json_set_int(row, "wish", decision->wish);
    json_set_int(row, "target", decision->target);
    json_set_text(row, "action", actions[decision->action]);
    json_set_text(row, "reason", reason_name(decision->reason));
    json_set_text(row, "limit", decision->limit ? reason_name(decision->limit) : NULL);
    json_set_text(row, "rule",
                  decision->rule < 0 ? NULL
                                     : policy_rule(job->policy, (size_t)decision->rule)->name);
    json_set_text(row, "message", message);
    json_set_text(row, "fix", reason_fix(decision->reason));
    json_set_moment(row, "until", decision->until, clock);
    add_last_change(row, job, &evaluation.situation);
    add_warnings(row, job);
    overview_add_activity(row, job, &evaluation);
    if (in_full) {
        json_set_moment(row, "time", evaluation.now, clock);
        json_set_bool(row, "dry_run", agent_is_dry_run(job->agent));
        add_groups(row, job, &evaluation.situation);
        add_rules(row, job->policy, &state, decision, clock);
        add_facts(row, &evaluation.facts, clock);
    }
    JOB_MODULES_CALL(job, describe_job, job, in_full, row);
    return row;
}
