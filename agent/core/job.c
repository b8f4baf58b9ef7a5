/* A job's life in the agent, and the steps of one evaluation. */
#include "agent/core/job.h"

#include "agent/core/agent.h"
#include "agent/core/backend.h"
#include "agent/core/change.h"
#include "agent/core/events.h"
#include "agent/core/fleet.h"
#include "agent/core/job_name.h"
#include "agent/core/other_writers.h"
#include "agent/core/state_store.h"
#include "agent/core/work_queue.h"

bool job_is_listed(const struct job *job)
{
    return job->agent->ready || job->backend->is_listed(job->agent);
}

void job_touch(struct job *job)
{
    change_note_news(job, false);
    work_queue_add(job->agent->queue, job, false);
}

void job_touch_urgently(struct job *job)
{
    change_note_news(job, true);
    work_queue_add(job->agent->queue, job, true);
}

void job_wake_at(struct job *job, msec moment)
{
    if (moment)
        timer_start_by(&job->timer, time_latest(moment - agent_now(job->agent), 1));
}

static void on_news(void *job)
{
    job_touch(job);
}

void job_touch_all_on(struct agent *agent, const char *node, bool urgently)
{
    BACKENDS_FOREACH (backend)
        if (backend->touch_jobs_on)
            backend->touch_jobs_on(agent, node, urgently);
}

struct job *job_new(struct agent *agent, const struct backend *backend,
                    const struct workload *workload, const struct policy *policy)
{
    struct job *job = NEW(struct job);
    job->agent = agent;
    job->backend = backend;
    job->workload = workload;
    job->uid = xstrdup(workload->uid);
    job->name = job_name_of(workload);
    job->workers.workload = workload;
    job->decision = (struct decision){.reason = REASON_CLUSTER_UNKNOWN, .rule = -1, .blocker = -1};
    for (int i = 0; i < MODULE_COUNT; i++)
        if (modules[i]->job_size)
            job->module_state[i] = xcalloc(1, modules[i]->job_size);
    timer_init(&job->timer, agent->env.loop, on_news, job);
    HASH_ADD_KEYPTR(hh, agent->jobs, job->uid, strlen(job->uid), job);
    job_follow(job, policy);
    return job;
}

void job_follow(struct job *job, const struct policy *policy)
{
    job->policy = policy;
    job->backend->follow(job);
    job_touch(job);
}

struct decision_summary decision_summary_of(const struct decision *decision)
{
    return (struct decision_summary){decision->reason, decision->trigger, decision->size,
                                     decision->target};
}

void job_remember_change(struct job *job, const struct decision *decision)
{
    job->last_change = decision_summary_of(decision);
    job->last_blocked = job->unanswered = (struct decision_summary){0};
}

void job_free(struct job *job, bool deleted)
{
    struct agent *agent = job->agent;
    if (!deleted && agent->ready && change_has_stopped(job))
        event_left_stopped(job, "no policy selects it any more");
    if (deleted)
        event_deletion(job);
    else
        state_store_release(agent->state_store, job);
    change_clear(job);
    MODULES_CALL(agent, forget, job, deleted);
    for (int i = 0; i < MODULE_COUNT; i++)
        free(job->module_state[i]);
    work_queue_remove(agent->queue, job);
    fleet_note_exempt(agent->fleet, job, false);
    timer_stop(&job->timer);
    if (job->backend->release)
        job->backend->release(job);
    VEC_CLEAR(&job->workers.groups);
    worker_set_release(&job->workers);
    HASH_DEL(agent->jobs, job);
    text_list_clear(&job->evicted);
    free(job->uid);
    free(job->name);
    free(job);
}

void job_decide(const struct job *job, struct job_state *state, struct evaluation *evaluation)
{
    policy_decide(job->policy, &evaluation->situation, &evaluation->facts, state, evaluation->now,
                  &evaluation->decision);
    change_veto(job, evaluation);
}

void job_foresee(const struct job *job, struct evaluation *evaluation)
{
    struct job_state state = job->state;
    job_decide(job, &state, evaluation);
}

/* Whether the sizes and workers in the situation are the job's true ones. */
static bool is_seen_whole(const struct situation *situation)
{
    return situation->group_count && situation->barred != REASON_CLUSTER_UNKNOWN &&
           situation->barred != REASON_MALFORMED;
}

/* Brings the job's state up to date with what has happened to it. */
static void catch_up(struct job *job, const struct evaluation *evaluation)
{
    const struct situation *situation = &evaluation->situation;
    if (!job->remembered)
        state_store_load(job->agent->state_store, job, situation_size(situation));
    change_forget_departed(job);
    change_settle_after_restart(job);
    if (change_is_in_doubt(job) || change_holds_job(job))
        return;
    other_writers_follow(job, situation);
    if (situation->restart.stopped)
        return;
    event_rollout_end(job, situation,
                      job_state_follow(&job->state, job->policy, situation, evaluation->now));
}

void job_evaluate(struct job *job)
{
    struct agent *agent = job->agent;
    if (job->deselected && !change_is_moving(job)) {
        job_free(job, false);
        return;
    }
    timer_stop(&job->timer);
    if (change_defers_evaluation(job))
        return;

    struct evaluation evaluation;
    job_survey(job, &evaluation, false);
    if (is_seen_whole(&evaluation.situation))
        catch_up(job, &evaluation);
    if (change_is_in_doubt(job) && change_defers_evaluation(job))
        return;
    job_gather_facts(job, &evaluation, true);
    JOB_MODULES_CALL(job, deciding, job, &evaluation);
    job_decide(job, &job->state, &evaluation);
    job->decision = evaluation.decision;
    for (int id = 0; id < FACT_COUNT; id++)
        job->facts[id] = fact_number(&evaluation.facts.of[id]);
    job->finished = job->workload->state == WORKLOAD_FINISHED;
    fleet_note_exempt(agent->fleet, job, job->finished || evaluation.situation.size_is_floor);
    JOB_MODULES_CALL(job, decided, job, &evaluation);

    event_decision(job, &evaluation);
    change_act(job, &evaluation);
    job->evaluated = true;
    state_store_save(agent->state_store, job);
    job_wake_at(job, time_earliest(evaluation.decision.next_look, evaluation.expiry));
    worker_set_release(&job->workers);
}
