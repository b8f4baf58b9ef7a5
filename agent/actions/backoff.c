#include "agent/actions/executor.h"
#include "agent/actions/ray_drain.h"
#include "base/number.h"

enum {
    FREE_CONFLICTS = 5,
    FAILURES_BEFORE_ALARM = 3,
};

struct backoff {
    struct retry retry;
    int conflicts;
    enum action action;
    enum reason trigger;
    msec until;
    struct error error;
    bool alarming;
};

static bool is_about(const struct backoff *backoff, const struct decision *decision)
{
    return backoff && backoff->trigger == decision->trigger && backoff->action == decision->action;
}

void backoff_note_failure(struct job *job, const struct decision *decision,
                          const struct error *error)
{
    if (!job->backoff) {
        job->backoff = NEW(struct backoff);
        job->backoff->retry.first = SECOND / 2;
    }
    struct backoff *backoff = job->backoff;
    if (!is_about(backoff, decision))
        backoff->retry.failures = backoff->conflicts = 0;
    backoff->action = decision->action;
    backoff->trigger = decision->trigger;
    backoff->error = *error;
    backoff->until = 0;
    /* A job's status changes all the time, so a few lost races are no sign of trouble. */
    if (error->class == ERROR_CONFLICT && ++backoff->conflicts <= FREE_CONFLICTS)
        return;
    bool presses = decision_answers_notice(decision) || change_has_stopped(job);
    backoff->retry.longest = presses ? 5 * SECOND : 5 * MINUTE;
    backoff->until = agent_now(job->agent) +
                     retry_delay(&backoff->retry, error, loop_random(job->agent->env.loop));
    backoff->alarming |= error->class == ERROR_DENIED || error->class == ERROR_INVALID ||
                         backoff->retry.failures >= FAILURES_BEFORE_ALARM;
}

msec backoff_until(const struct job *job, const struct decision *decision)
{
    return is_about(job->backoff, decision) && agent_now(job->agent) < job->backoff->until
               ? job->backoff->until
               : 0;
}

bool backoff_lost_conflict(const struct job *job)
{
    return job->backoff && job->backoff->error.class == ERROR_CONFLICT;
}

void backoff_clear(struct job *job)
{
    free(job->backoff);
    job->backoff = NULL;
}

void backoff_note_refused_move(struct job *job, enum reason trigger, const char *why)
{
    struct refused_move *move = &job->refused_move;
    msec first =
        time_latest(5 * MINUTE, trigger == REASON_PLAN ? job->policy->scale_in_interval : 0);
    move->repeats = move->trigger == trigger ? int_min(move->repeats + 1, 10) : 0;
    move->trigger = trigger;
    move->until = agent_now(job->agent) + time_earliest(first << move->repeats, DAY);
    free(move->why);
    move->why = xstrdup(why);
    job->alerts_reviewed = false;
}

void backoff_clear_moves(struct job *job)
{
    free(job->refused_move.why);
    job->refused_move = (struct refused_move){0};
}

const char *backoff_alarm(const struct job *job)
{
    if (job->backoff && job->backoff->alarming)
        return job->backoff->error.text;
    return agent_now(job->agent) < job->refused_move.until && !job->finished ? job->refused_move.why
                                                                             : NULL;
}

bool change_has_fallen_back(const struct job *job)
{
    return change_alarm(job) && change_alarm(job) == job->refused_move.why;
}

void change_veto(const struct job *job, struct evaluation *evaluation)
{
    struct decision *decision = &evaluation->decision;
    if (!decision->action)
        return;
    const struct refused_move *move = &job->refused_move;
    bool moves_again =
        decision->by_restart && decision->trigger == move->trigger && evaluation->now < move->until;
    msec until = moves_again ? move->until : backoff_until(job, decision);
    if (evaluation->situation.restart.stopped) {
        decision->reason = REASON_IN_FLIGHT;
    } else if (until) {
        decision->reason = REASON_WRITE_FAILED;
        decision->until = until;
        decision->next_look = time_earliest(decision->next_look, until);
        evaluation->details[REASON_WRITE_FAILED] =
            moves_again ? move->why : job->backoff->error.text;
    } else if (decision->voluntary && !agent_is_dry_run(job->agent) &&
               !journal_is_working(job->agent->journal)) {
        decision->reason = REASON_JOURNAL_FAULT;
    } else if (job->agent->winding_down &&
               (decision->by_restart || !decision_answers_notice(decision))) {
        /* Even for a notice no job is stopped, as there may be no time left to start it. */
        decision->reason = REASON_IN_FLIGHT;
        decision->next_look = time_earliest(decision->next_look, evaluation->now + SECOND);
    } else if (ray_drain_wait(job, evaluation)) {
        decision->reason = REASON_RAY_DRAIN;
        decision->until = ray_drain_wait(job, evaluation);
        decision->next_look = time_earliest(decision->next_look, decision->until);
    } else {
        return;
    }
    decision->action = ACTION_NONE;
    decision->restarts = decision->by_restart = false;
}
