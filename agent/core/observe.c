/* From a job in the cluster to the situation and the facts that the policy decides on. */
#include "agent/core/agent.h"
#include "agent/core/backend.h"
#include "agent/core/change.h"
#include "agent/core/fleet.h"
#include "agent/core/other_writers.h"
#include "policy/annotations.h"
#include "policy/migration/migration.h"
#include "policy/restart.h"

#include <string.h>

static void bar(struct evaluation *evaluation, enum reason reason, const char *why)
{
    if (evaluation->situation.barred)
        return;
    evaluation->situation.barred = reason;
    text_copy(evaluation->barred_why, sizeof evaluation->barred_why, why ? why : "");
}

static void bar_by_state(const struct job *job, struct evaluation *evaluation)
{
    static const enum reason reasons[] = {
        [WORKLOAD_READY] = REASON_NONE,
        [WORKLOAD_BUSY] = REASON_OPERATOR_BUSY,
        [WORKLOAD_SUSPENDED] = REASON_SUSPENDED,
        [WORKLOAD_FINISHED] = REASON_FINISHED,
        [WORKLOAD_MALFORMED] = REASON_MALFORMED,
        [WORKLOAD_BAD_ANNOTATION] = REASON_BAD_ANNOTATION,
        [WORKLOAD_NOT_ELASTIC] = REASON_NOT_ELASTIC,
        [WORKLOAD_OTHER_WRITER] = REASON_OTHER_WRITER,
        [WORKLOAD_UNKNOWN] = REASON_CLUSTER_UNKNOWN,
    };
    const struct workload *workload = job->workload;
    if (workload->state != WORKLOAD_READY)
        bar(evaluation, reasons[workload->state], workload->why);
    if (workload->restartable && !workload->parked && !policy_moves_fixed_jobs(job->policy) &&
        !labels_get(workload->annotations, ANNOTATION_PLACED))
        bar(evaluation, REASON_NOT_ELASTIC, workload->why_fixed);
    if (!workload->declared && job->policy->elastic == ELASTIC_DECLARED)
        bar(evaluation, REASON_UNDECLARED,
            "nothing shows that it can be resized; if it can, annotate it with "
            "gputide/elastic: \"true\", or give it gputide/min and gputide/max");
    if (!job->workers.groups.count)
        bar(evaluation, REASON_NOT_ELASTIC,
            job->policy->groups.count ? "it has none of the worker groups that the policy's "
                                        "`groups` names; name one of its own there"
                                      : "it has no worker group");
}

static void count_workers(const struct job *job, struct situation *situation)
{
    const struct worker_set *set = &job->workers;
    int before[MOST_GROUPS];
    situation->restart.stopped = change_sizes_before_stop(job, before);
    AUTO_FREE struct worker *workers = xcalloc(set->replicas.count + 1, sizeof *workers);
    size_t next = 0;
    situation->group_count = (int)set->groups.count;
    for (int i = 0; i < situation->group_count; i++) {
        const struct worker_group *spec = set->groups.items[i].spec;
        situation->groups[i] = (struct group_situation){
            .size = situation->restart.stopped ? before[i] : spec->size,
            .min = spec->min,
            .max = spec->max,
            .step = spec->step,
            .removal = spec->removal,
        };
        size_t count = 0;
        for (; next < set->replicas.count && set->replicas.items[next].group == i; next++)
            workers[count++] = set->replicas.items[next].worker;
        headcount_take(&situation->groups[i], workers, count);
        situation->counts_workers &= !spec->steers_bounds;
    }
}

void job_survey(struct job *job, struct evaluation *evaluation, bool thorough)
{
    const struct workload *workload = job->workload;
    struct situation *situation = &evaluation->situation;
    memset(evaluation, 0, sizeof *evaluation);
    evaluation->now = agent_now(job->agent);
    evaluation->thorough = thorough;
    situation_init(situation);
    situation->created = agent_from_wall(job->agent, workload->created);
    situation->restarts_allowed = workload->restarts_allowed;
    situation->sheds_lost = workload->sheds_lost;
    situation->restart = (struct restart_terms){
        .stop_by = workload->stop_by,
        .copes = workload->copes,
        .sized_at_start = workload->sized_at_start,
        .fixed = workload->restartable,
        /* A steered start fails for the sake of its new place. */
        .refused = evaluation->now < job->refused_move.until &&
                   !reason_is_planned(job->refused_move.trigger) &&
                   job->refused_move.trigger != REASON_PLACE,
    };

    if (!job->backend->survey(job, evaluation))
        bar(evaluation, REASON_CLUSTER_UNKNOWN, NULL);
    JOB_MODULES_CALL(job, mark, job);
    count_workers(job, situation);
    bar_by_state(job, evaluation);

    struct error error = {0};
    msec expiry = annotations_apply(workload->annotations, evaluation->now, agent_clock(job->agent),
                                    job->pause_seen, situation, &error);
    evaluation->expiry = time_earliest(evaluation->expiry, expiry);
    if (!*error.text)
        return;
    /* This bar lets a notice through, so it must hide no other. It is put back last. */
    situation->barred = REASON_NONE;
    situation->bad_limit = true;
    text_copy(evaluation->barred_why, sizeof evaluation->barred_why, error.text);
}

void job_gather_facts(struct job *job, struct evaluation *evaluation, bool is_real)
{
    struct agent *agent = job->agent;
    struct situation *situation = &evaluation->situation;
    if (!job->remembered)
        job_state_init(&job->state, situation_size(situation));
    if (gate_is_standby(&agent->env.gate))
        bar(evaluation, REASON_STANDBY, NULL);
    if (change_obstacle(job))
        bar(evaluation, REASON_IN_FLIGHT, change_obstacle(job));
    if (situation->restart.stopped)
        bar(evaluation, REASON_IN_FLIGHT,
            agent_is_dry_run(agent)
                ? "it is stopped for a restart, which a dry run does not finish; "
                  "its annotation gputide/stopped has the command that starts it"
                : STOPPED_FOR_RESTART);
    situation->braked_until = fleet_braked_until(agent->fleet, job);
    situation->braked = situation->braked_until;
    evaluation->warm_at = job_state_warm_at(&job->state, job->policy, situation);
    policy_own_facts(situation, &job->state, evaluation->now, &evaluation->facts);

    for (int i = 0; i < MODULE_COUNT; i++) {
        void *self = job->workers.cluster || !modules[i]->needs_pods ? agent->modules[i] : NULL;
        if (self && is_real && modules[i]->update)
            modules[i]->update(self, job, evaluation);
        if (self && modules[i]->observe)
            modules[i]->observe(self, job, evaluation);
    }
    change_observe_evictions(job, evaluation);
    /* Scaling to zero by hand is how people stop a Deployment or a StatefulSet. */
    if (!situation->size_is_floor && !situation_size(situation) && !job->state.initial &&
        ((job->policy->min && !situation->hold_min) || other_writers_removed_note(job->workload)))
        bar(evaluation, REASON_SUSPENDED,
            "its owner has set its size to 0; it is managed again once it has a worker");
    situation->bad_limit &= !situation->barred;
    if (situation->bad_limit)
        situation->barred = REASON_BAD_ANNOTATION;
    /* A rule on the job's age can turn true with no other news. */
    if (policy_facts(job->policy) & FACT_BIT(FACT_JOB_AGE))
        evaluation->expiry = time_earliest(evaluation->expiry, evaluation->now + 10 * SECOND);
}

void job_observe(struct job *job, struct evaluation *evaluation, bool thorough)
{
    job_survey(job, evaluation, thorough);
    job_gather_facts(job, evaluation, false);
}

static void describe_way(const struct job *job, const struct evaluation *evaluation,
                         struct buf *out)
{
    const struct decision *decision = &evaluation->decision;
    const struct situation *situation = &evaluation->situation;
    if (decision->action != ACTION_RESIZE ||
        (decision->migration.cue && decision_answers_notice(decision)) ||
        decision->trigger == REASON_RISK_MIGRATE)
        return;
    if (decision->by_restart) {
        buf_add_text(out, "; all its workers restart together");
    } else if (restart_is_needed(job->policy, situation, decision->trigger, decision->sizes)) {
        const char *why = !situation->restart.stop_by ? job->workload->why_no_stop
                          : situation->may_lose_nodes ? evaluation->may_lose_nodes_why
                                                      : "its last restart failed";
        buf_printf(out, "; it is resized in place, as %s",
                   why ? why : "it cannot be stopped as a whole");
    }
}

static void add_why_lighter(const struct job *job, const struct evaluation *evaluation,
                            struct buf *out)
{
    enum migration_way way = evaluation->decision.migration.way;
    const char *why = way == WAY_CANNOT_STOP   ? job->workload->why_no_stop
                      : way == WAY_KEEPS_NODES ? evaluation->may_lose_nodes_why
                                               : NULL;
    if (why && *why)
        buf_printf(out, " (%s)", why);
}

char *job_describe_migration(const struct job *job, const struct evaluation *evaluation)
{
    struct buf out = BUF(8 * KIB);
    migration_describe_plan(job->policy, &evaluation->situation, &job->state, &evaluation->decision,
                            &out);
    add_why_lighter(job, evaluation, &out);
    return buf_take(&out);
}

char *job_describe(const struct job *job, const struct evaluation *evaluation)
{
    const struct decision *decision = &evaluation->decision;
    const struct workload *workload = job->workload;
    if (decision->reason == evaluation->situation.barred && *evaluation->barred_why)
        return xstrdup(evaluation->barred_why);

    struct buf out = BUF(8 * KIB);
    policy_describe(job->policy, &evaluation->situation, &evaluation->facts, &job->state, decision,
                    &out);
    if (decision->reason == REASON_REVERTED)
        buf_printf(
            &out, ": %s keeps restoring %s; exclude that field there, then run `gputide resume %s`",
            workload->size_manager ? workload->size_manager : "it",
            workload->size_field ? workload->size_field : "the size", job->name);
    const enum reason told[] = {decision->trigger, decision->reason,
                                decision->action ? decision->limit : REASON_NONE};
    for (size_t i = 0; i < COUNT_OF(told); i++)
        if (told[i] && evaluation->details[told[i]] && (i == 0 || told[i] != told[i - 1]))
            buf_printf(&out, " (%s)", evaluation->details[told[i]]);
    if (evaluation->efficient_detail && decision->voluntary && decision->rule >= 0 &&
        (!decision->trigger || decision->trigger == REASON_RULE) && decision->blocker < 0 &&
        policy_rule(job->policy, (size_t)decision->rule)->scale->kind == SCALE_EFFICIENT)
        buf_printf(&out, " (%s)", evaluation->efficient_detail);
    if (decision->reason != REASON_RENDEZVOUS_HOST)
        add_why_lighter(job, evaluation, &out);
    describe_way(job, evaluation, &out);
    return buf_take(&out);
}
