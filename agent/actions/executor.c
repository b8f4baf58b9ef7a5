#include "agent/actions/executor.h"

#include "agent/core/fleet.h"
#include "agent/core/other_writers.h"
#include "agent/core/state_store.h"
#include "agent/core/work_queue.h"
#include "base/number.h"
#include "policy/step_list.h"

/* Past this, neither the disk nor a reply holds back the job's evaluations or a notice's answer. */
static const msec usual_write = SECOND;
/* How long past its deadline a start may wait for the job to allow it, before that is an alarm. */
static const msec longest_hindrance = MINUTE;
/* What a service that is stopping gives the workers. The rest of its time is for the start. */
static const msec longest_hurried_wait = LONGEST_WIND_DOWN / 2;

static const struct step_kind *const kinds[] = {
#define X(id, name) &name##_step,
    STEP_TYPES(X)
#undef X
};

struct change {
    struct job *job;
    struct intent intent;
    enum {
        WAITING, /* for an evaluation that finds the step done, or ready to be sent */
        RECORDING,
        WRITING,
        CHECKING, /* it was sent, and may or may not have landed */
        REOPENED, /* the same after a restart, until the job has been seen */
    } stage;
    msec overdue;
    bool outdated, notice_waits;
    int doomed; /* workers that it answers for */

    /* If the check finds that it has not landed: why it was dropped, or else how it failed. */
    const char *dropped;
    struct error failure;
    struct journal_wait recorded;
    struct retry retry;
    struct timer timer;
};

static const struct step_kind *kind_of(const struct intent *intent)
{
    return kinds[intent->steps.items[intent->present].type];
}

static struct change_event event_of(const struct intent *intent)
{
    return (struct change_event){&intent->decision, intent->rule, intent->why,
                                 intent->setback != NULL, &intent->steps.items[intent->present]};
}

/* A change has one intent in the log: that of the step which first touches the workers. */
static bool is_logged(const struct intent *intent)
{
    return !kind_of(intent)->tell_dry_run && !kind_of(intent)->prepares && !intent->stopped;
}

static void report(struct job *job, struct change_report change_report)
{
    JOB_MODULES_CALL(job, acted, job, &change_report);
}

static void enter(struct change *change, int stage)
{
    if (change->intent.write.call)
        kind_of(&change->intent)->cancel(change->job, &change->intent.write);
    change->intent.write.call = NULL;
    journal_cancel(&change->recorded);
    timer_stop(&change->timer);
    change->stage = stage;
}

static void discard(struct change *change)
{
    enter(change, WAITING);
    change->job->change = NULL;
    intent_clear(&change->intent);
    free(change);
}

static void finish(struct change *change, enum change_status status, const char *why)
{
    struct job *job = change->job;
    bool urgent = change->notice_waits || change->intent.write.urgent;
    report(job, (struct change_report){status, &change->intent.decision, NULL, why});
    discard(change);
    state_store_save(job->agent->state_store, job);
    work_queue_add(job->agent->queue, job, urgent);
}

static void await_evaluation(struct change *change)
{
    struct job *job = change->job;
    enter(change, WAITING);
    change->intent.write.id = random_next(loop_random(job->agent->env.loop)) >> 12 | 1;
    change->intent.write.stamp = 0;
    state_store_save(job->agent->state_store, job);
    work_queue_add(job->agent->queue, job, true);
}

static void turn_to(struct change *change, int index)
{
    struct intent *intent = &change->intent;
    intent->write.step = &intent->steps.items[index];
    intent->present = index;
    intent->deadline = agent_now(change->job->agent) + intent->write.step->timeout;
}

static void go_on(struct change *change, int index)
{
    enter(change, WAITING);
    turn_to(change, index);
    await_evaluation(change);
}

/* Gives up the restart's aim. With `is_fault` that raises the alarm, and holds off the next. */
static void start_as_it_was(struct change *change, const char *why, bool is_fault)
{
    struct intent *intent = &change->intent;
    AUTO_FREE char *sentence = xasprintf("it starts again as it was, as %s", why);
    text_replace(&intent->setback, is_fault ? why : NULL);
    text_replace(&intent->why, sentence);
    intent->wanted = 0;
    backoff_clear(change->job);
    go_on(change, (int)(steps_find_start(&intent->steps, true) - intent->steps.items));
}

static void record(struct change *change);

static void succeed(struct change *change, msec when)
{
    struct job *job = change->job;
    struct intent *intent = &change->intent;
    const struct step *step = intent->write.step;
    if (kind_of(intent)->prepares) {
        turn_to(change, intent->present + 1);
        change->outdated = true;
        record(change);
        return;
    }
    if (kind_of(intent)->apply)
        backoff_clear(job);
    if (kind_of(intent)->succeeded)
        kind_of(intent)->succeeded(job, event_of(intent), when);
    if (intent->write.stamp && other_writers_stamp(job->workload) == intent->write.stamp)
        job->stamp = intent->write.stamp;
    if (step->type == STEP_STOP)
        intent->stopped = intent->write.stamp;
    if (step->type == STEP_START && !step->is_alternative)
        backoff_clear_moves(job);
    if (intent->setback)
        backoff_note_refused_move(job, intent->decision.trigger, intent->setback);
    job->state.owed = int_max(job->state.owed, intent->wanted);
    int next = intent->present + 1;
    while (next < intent->steps.count && intent->steps.items[next].is_alternative)
        next++;
    if (next < intent->steps.count)
        go_on(change, next);
    else if (step->type == STEP_START && step->is_alternative)
        finish(change, CHANGE_FAILED, intent->why);
    else
        finish(change, CHANGE_DONE, NULL);
}

/* The present step was not written. `is_final`: another try at it is of no use. */
static void miss(struct change *change, enum change_status status, const char *why, bool is_final)
{
    static const char *const outcomes[] = {
        [CHANGE_CONFLICT] = "conflict", [CHANGE_FAILED] = "failed", [CHANGE_DROPPED] = "dropped"};
    struct job *job = change->job;
    const struct intent *intent = &change->intent;
    enum fallback fallback = intent->write.step->fallback;
    if (!intent->stopped && decision_counts_for_brake(&intent->decision))
        fleet_forget_shrink(job->agent->fleet, job);
    if (is_logged(intent) || status == CHANGE_FAILED)
        event_not_written(job, event_of(intent), outcomes[status], why);
    /* Only a refusal speaks against the step itself. */
    bool is_over = status == CHANGE_FAILED ? is_final || agent_now(job->agent) >= intent->deadline
                                           : !intent->write.step->timeout;
    if (!is_over || fallback == FALLBACK_RETRY) {
        await_evaluation(change);
    } else if (intent->stopped) {
        AUTO_FREE char *refusal = xasprintf("its start failed: %s", why);
        start_as_it_was(change, refusal, true);
    } else if (fallback == FALLBACK_NEXT && intent->present + 1 < intent->steps.count) {
        go_on(change, intent->present + 1);
    } else {
        /* What cannot be stopped as a whole may still be helped in place. */
        if (is_final && status == CHANGE_FAILED && intent->decision.by_restart &&
            decision_answers_notice(&intent->decision))
            backoff_note_refused_move(job, intent->decision.trigger, why);
        finish(change, status, why);
    }
}

static void fail(struct change *change, const struct error *error)
{
    if (gate_is_standby(&change->job->agent->env.gate)) {
        miss(change, CHANGE_DROPPED, "this host lost the Lease before it was written", false);
        return;
    }
    backoff_note_failure(change->job, &change->intent.decision, error);
    if (error->class == ERROR_CONFLICT)
        miss(change, CHANGE_CONFLICT, "the job changed meanwhile, and is judged afresh", false);
    else
        miss(change, CHANGE_FAILED, error->text,
             error->class == ERROR_INVALID || error->class == ERROR_DENIED);
}

static void expect_late_write(const struct change *change)
{
    const struct decision *decision = &change->intent.decision;
    if (decision->action == ACTION_RESIZE && !decision->by_restart)
        change->job->unanswered = decision_summary_of(decision);
}

static void on_checked(void *context, const struct error *error)
{
    struct change *change = context;
    struct job *job = change->job;
    change->intent.write.call = NULL;
    if (!error) {
        succeed(change, agent_now(job->agent));
    } else if (error->class != ERROR_CONFLICT && error->class != ERROR_MISSING) {
        timer_start(&change->timer,
                    retry_delay(&change->retry, error, loop_random(job->agent->env.loop)));
    } else {
        expect_late_write(change);
        if (change->dropped)
            miss(change, CHANGE_DROPPED, change->dropped, false);
        else
            fail(change, &change->failure);
    }
}

static void check(struct change *change)
{
    struct intent *intent = &change->intent;
    enter(change, CHECKING);
    intent->write.done = on_checked;
    if (kind_of(intent)->check)
        kind_of(intent)->check(change->job, &intent->write);
    else
        on_checked(change, &(struct error){.class = ERROR_CONFLICT});
}

static void on_written(void *context, const struct error *error)
{
    struct change *change = context;
    change->intent.write.call = NULL;
    if (!error) {
        succeed(change, agent_now(change->job->agent));
    } else if (error->class == ERROR_TEMPORARY) {
        change->failure = *error;
        check(change);
    } else {
        /* When a connection breaks, the write is sent again, and only the repeat may be refused. */
        if (error->class != ERROR_CONFLICT)
            expect_late_write(change);
        fail(change, error);
    }
}

/* The write's precondition is the job as it is now, so the steps must still be right for it. */
static bool still_holds(struct change *change)
{
    struct job *job = change->job;
    if (change->intent.stopped)
        return intent_holds_job(job, &change->intent);
    if (job->deselected)
        return false;
    if (!change->outdated || kind_of(&change->intent)->prepares)
        return true;
    struct evaluation evaluation;
    CLEANUP(intent_clear) struct intent fresh = {0};
    job_survey(job, &evaluation, false);
    job_gather_facts(job, &evaluation, true);
    job_foresee(job, &evaluation);
    return intent_propose(job, &evaluation, &fresh) &&
           fresh.decision.trigger == change->intent.decision.trigger &&
           steps_equal(&fresh.steps, &change->intent.steps, change->intent.present);
}

static void on_recorded(void *context, const struct error *error)
{
    struct change *change = context;
    struct intent *intent = &change->intent;
    change->overdue = agent_now(change->job->agent) + usual_write;
    /* What protects a job is worth more than the record of it; the rest can wait. */
    if (error && intent->decision.voluntary && !intent->stopped) {
        miss(change, CHANGE_FAILED, "its intent could not be journalled", true);
    } else if (!still_holds(change)) {
        miss(change, CHANGE_DROPPED, "things changed before it was written", true);
    } else {
        enter(change, WRITING);
        intent->write.done = on_written;
        kind_of(intent)->apply(change->job, &intent->write);
    }
}

static void on_timer(void *context)
{
    struct change *change = context;
    if (change->stage == RECORDING)
        on_recorded(change, NULL);
    else
        check(change);
}

/* Journals the present step, which is then sent. */
static void record(struct change *change)
{
    struct job *job = change->job;
    struct agent *agent = job->agent;
    struct intent *intent = &change->intent;
    struct step_write *write = &intent->write;
    const struct decision *decision = &intent->decision;
    enter(change, RECORDING);
    change->overdue = agent_now(agent) + usual_write;
    change->dropped = NULL;
    write->id = random_next(loop_random(agent->env.loop)) >> 12 | 1;
    write->stamp = agent_wall(agent) + (agent_wall(agent) == job->stamp);
    write->restarts = decision->target && !decision->by_restart
                          ? job->state.restarts_spent + decision->restarts
                          : 0;
    write->urgent =
        decision_answers_notice(decision) || intent->stopped || decision->action == ACTION_DRAIN;
    /* Only the job's version shows that its owner has claimed the suspension. */
    write->contended = backoff_lost_conflict(job) && !intent->stopped;
    write->size =
        decision->by_restart && write->step->type == STEP_STOP ? decision->size : write->step->to;
    free(write->stop_note);
    write->stop_note = write->step->type == STEP_STOP ? intent_to_note(job, intent) : NULL;
    if (is_logged(intent))
        event_intent(job, event_of(intent));
    state_store_save(agent->state_store, job);
    change->recorded = (struct journal_wait){.done = on_recorded, .context = change};
    journal_sync(agent->journal, &change->recorded);
    if (write->urgent)
        timer_start(&change->timer, usual_write);
}

/* Takes over the intent. */
static struct change *open_change(struct job *job, struct intent *intent)
{
    struct change *change = job->change = NEW(struct change);
    change->job = job;
    change->intent = *intent;
    *intent = (struct intent){0};
    change->intent.write.step = &change->intent.steps.items[change->intent.present];
    change->intent.write.context = change;
    change->retry = (struct retry){.first = SECOND / 2, .longest = 30 * SECOND};
    timer_init(&change->timer, job->agent->env.loop, on_timer, change);
    return change;
}

static void await_workers(struct change *change, msec now)
{
    struct job *job = change->job;
    struct intent *intent = &change->intent;
    bool hurries = job->agent->winding_down;
    intent->deadline = hurries ? time_earliest(intent->deadline, now + longest_hurried_wait)
                               : time_latest(intent->deadline, wait_grace_ends(job));
    if (now < intent->deadline && !kind_of(intent)->is_done(job, &intent->write))
        job_wake_at(job, intent->deadline);
    else if (!wait_has_unstopped_worker(job))
        succeed(change, now);
    /* At another size, it would be resized in place after all. */
    else if (hurries)
        start_as_it_was(change, "gputide could not wait for its workers to stop", false);
    else
        start_as_it_was(change, "its operator did not stop its workers in time", true);
}

/* The note stays on the job, and leads to a start once the limits allow one. */
static void stay_stopped(struct change *change, msec now)
{
    static const char why[] = "its limits no longer allow it a worker";
    struct decision stop = change->intent.decision;
    stop.target = stop.by_restart = 0;
    if (stop.size)
        step_resized(change->job, (struct change_event){.decision = &stop, .why = why}, now);
    finish(change, CHANGE_DROPPED, why);
}

/* Takes a change that is between two writes as far as this evaluation allows. */
static void advance(struct change *change, const struct evaluation *evaluation)
{
    struct job *job = change->job;
    struct intent *intent = &change->intent;
    const struct step *step = intent->write.step;
    bool can_restore = workload_can_only_be_restored(job->workload);
    if (evaluation->situation.barred == REASON_CLUSTER_UNKNOWN)
        return;
    if (intent->stopped && !intent_holds_job(job, intent)) {
        stopped_tell_taken(job, event_of(intent));
        finish(change, CHANGE_DROPPED, "somebody else has taken charge of the stopped job");
    } else if (gate_is_standby(&job->agent->env.gate)) {
        return;
    } else if (step->type == STEP_WAIT) {
        await_workers(change, evaluation->now);
    } else if (step->type == STEP_START && !intent_refit(job, evaluation, intent)) {
        stay_stopped(change, evaluation->now);
    } else if (backoff_until(job, &intent->decision)) {
        job_wake_at(job, backoff_until(job, &intent->decision));
    } else if (job->workload->state == WORKLOAD_READY || (can_restore && step->is_alternative)) {
        record(change);
    } else if (!intent->stopped) {
        miss(change, CHANGE_DROPPED, "things changed before it was written", true);
    } else if (can_restore) {
        start_as_it_was(change, "it may no longer be resized", false);
    } else if (evaluation->now < intent->deadline + longest_hindrance) {
        job_wake_at(job, intent->deadline + longest_hindrance);
    }
}

void change_act(struct job *job, const struct evaluation *evaluation)
{
    struct agent *agent = job->agent;
    if (job->change && job->change->stage == WAITING)
        advance(job->change, evaluation);
    if (evaluation->now < job->refused_move.until)
        job_wake_at(job, job->refused_move.until);
    if (job->change || job->deselected || agent->options.read_only)
        return;
    CLEANUP(intent_clear) struct intent intent = {0};
    const struct decision *decision = &intent.decision;
    bool proposed = intent_propose(job, evaluation, &intent);
    if (!evaluation->decision.trigger && !evaluation->situation.barred) {
        job->dry_run_told = false;
        if (!proposed)
            backoff_clear(job);
    }
    if (!proposed || (decision->action == ACTION_FLOOR && !floor_is_worth_writing(job, decision)))
        return;
    job_wake_at(job, backoff_until(job, decision));
    if (backoff_until(job, decision))
        return;

    intent_describe(job, evaluation, &intent);
    bool dry_run = agent_is_dry_run(agent);
    report(job, (struct change_report){dry_run ? CHANGE_DRY_RUN : CHANGE_BEGUN, decision,
                                       evaluation, NULL});
    if (dry_run) {
        if (kind_of(&intent)->tell_dry_run)
            kind_of(&intent)->tell_dry_run(job, event_of(&intent));
        else
            dry_run_tell(job, event_of(&intent), evaluation->now);
        /* A floor is only remembered, so a dry run can follow it up and down. */
        if (evaluation->situation.size_is_floor) {
            job->state.size = decision->target;
            job_touch(job);
        }
        return;
    }
    if (decision_counts_for_brake(decision))
        fleet_note_shrink(agent->fleet, job);
    JOB_MODULES_CALL(job, prepare, job, evaluation, &intent.steps);
    struct change *change = open_change(job, &intent);
    if (decision_answers_notice(&change->intent.decision))
        change->doomed = situation_count(&evaluation->situation).doomed;
    turn_to(change, 0);
    if (change->intent.stopped)
        await_evaluation(change);
    else
        record(change);
}

void change_note_news(struct job *job, bool urgent)
{
    struct change *change = job->change;
    if (!change)
        return;
    change->outdated = true;
    change->notice_waits |= urgent;
    /* The notice cannot be answered before it is known what became of the write. */
    if (urgent && change->stage == CHECKING && timer_is_running(&change->timer))
        timer_start(&change->timer, 0);
}

/* Both writes have the same precondition, so the one that is given up cannot land as well. */
static void give_way_to_notice(struct change *change)
{
    static const char why[] = "a reclaim notice could not wait for it";
    struct evaluation evaluation;
    job_survey(change->job, &evaluation, false);
    int doomed = situation_count(&evaluation.situation).doomed;
    if (doomed <= change->doomed || change->stage == REOPENED)
        return;
    change->doomed = doomed;
    change->overdue = evaluation.now + usual_write;
    if (change->stage == RECORDING) {
        miss(change, CHANGE_DROPPED, why, true);
        return;
    }
    if (change->stage == WRITING)
        change->dropped = why;
    check(change);
}

bool change_defers_evaluation(struct job *job)
{
    msec now = agent_now(job->agent);
    if (change_is_in_doubt(job) && job->change->notice_waits && now >= job->change->overdue)
        give_way_to_notice(job->change);
    if (!change_is_in_doubt(job) || now >= job->change->overdue)
        return false;
    job_wake_at(job, job->change->overdue);
    return true;
}

bool change_is_in_doubt(const struct job *job)
{
    return job->change && job->change->stage != WAITING;
}

const struct intent *change_intent(const struct job *job)
{
    return job->change ? &job->change->intent : NULL;
}

const char *change_obstacle(const struct job *job)
{
    const struct change *change = job->change;
    if (change && change->stage != WAITING && agent_now(job->agent) >= change->overdue)
        return "the cluster has not yet confirmed the last write";
    return change_has_stopped(job) ? STOPPED_FOR_RESTART : NULL;
}

const char *change_alarm(const struct job *job)
{
    if (change_has_stopped(job) && job->workload->state != WORKLOAD_READY &&
        agent_now(job->agent) >= job->change->intent.deadline + longest_hindrance)
        return job->workload->why;
    return backoff_alarm(job);
}

uint64_t change_id(const struct job *job)
{
    return job->change ? job->change->intent.write.id : 0;
}

json_t *change_to_json(const struct job *job)
{
    return intent_to_json(job, &job->change->intent);
}

void change_restore(struct job *job, const json_t *stored)
{
    if (!stored)
        return;
    struct intent intent;
    intent_from_json(job, &intent, stored);
    struct change *change = open_change(job, &intent);
    change->stage = change->intent.write.stamp ? REOPENED : WAITING;
}

void change_settle_after_restart(struct job *job)
{
    struct change *change = job->change;
    if (!change || change->stage != REOPENED)
        return;
    struct agent *agent = job->agent;
    const struct step_write *write = &change->intent.write;
    change->dropped = "the agent stopped before it was written";
    change->overdue = agent_now(agent) + usual_write;
    if (kind_of(&change->intent)->is_done(job, write))
        succeed(change, time_earliest(agent_from_wall(agent, write->stamp), agent_now(agent)));
    else
        check(change);
}

void change_clear(struct job *job)
{
    if (job->change)
        discard(job->change);
    backoff_clear(job);
    backoff_clear_moves(job);
}
