#include "agent/core/events.h"

#include "agent/core/agent.h"
#include "agent/core/alert.h"
#include "agent/core/change.h"
#include "agent/core/log_entry.h"

static const enum reason standing_reasons[] = {
    REASON_REVERTED,  REASON_BOUNDS_CONFLICT, REASON_BAD_ANNOTATION,
    REASON_MALFORMED, REASON_WRITE_FAILED,    REASON_CHECKPOINT_STUCK,
};

/* What only the job's owner can fix. */
static bool is_owners_concern(enum reason reason)
{
    return reason == REASON_REVERTED || reason == REASON_BOUNDS_CONFLICT ||
           reason == REASON_BAD_ANNOTATION || reason == REASON_MALFORMED;
}

static void event_obstacle(struct job *job, const struct evaluation *evaluation)
{
    const struct decision *decision = &evaluation->decision;
    enum reason reason = decision->reason;
    bool left_alone = is_owners_concern(reason) || reason == REASON_NOT_ELASTIC ||
                      reason == REASON_UNDECLARED || reason == REASON_OTHER_WRITER;
    /* These follow every change, or have an entry of their own. */
    bool expected = reason == REASON_IN_FLIGHT || reason == REASON_WRITE_FAILED ||
                    reason == REASON_ALLOCATING || (job->dry_run_told && reason == REASON_INTERVAL);
    if (decision->action || expected || (!decision->trigger && !left_alone) ||
        (job->last_blocked.reason == reason && job->last_blocked.trigger == decision->trigger))
        return;
    job->last_blocked = (struct decision_summary){.reason = reason, .trigger = decision->trigger};
    AUTO_FREE char *why = job_describe(job, evaluation);
    log_entry_add(job->agent,
                  &(struct log_entry){
                      .type = ENTRY_BLOCKED,
                      .reason = reason,
                      .job = job,
                      .message = why,
                      .rule = decision->trigger == REASON_RULE
                                  ? policy_rule(job->policy, (size_t)decision->rule)->name
                                  : NULL,
                      .warning = is_owners_concern(reason),
                      .tell_owner = is_owners_concern(reason) || reason == REASON_RESTART_BUDGET,
                  });
}

static enum reason find_trouble(struct job *job, const struct evaluation *evaluation)
{
    if (!evaluation->situation.checkpointing || job->finished)
        job->checkpointing_since = 0;
    else if (!job->checkpointing_since)
        job->checkpointing_since = evaluation->now;
    msec stuck_at = job->checkpointing_since + job->policy->checkpoint_timeout;
    if (job->checkpointing_since && evaluation->now < stuck_at)
        job_wake_at(job, stuck_at);

    if (is_owners_concern(evaluation->decision.reason) && !change_has_stopped(job))
        return evaluation->decision.reason;
    if (change_alarm(job))
        return REASON_WRITE_FAILED;
    return job->checkpointing_since && evaluation->now >= stuck_at ? REASON_CHECKPOINT_STUCK
                                                                   : REASON_NONE;
}

static void raise_trouble(const struct job *job, const struct evaluation *evaluation,
                          const char *key)
{
    struct alert alert = {
        .key = key,
        .reason = job->alerting,
        .severity = SEVERITY_WARNING,
        .job = job,
        .action = "the job is left alone",
    };
    AUTO_FREE char *cause = NULL;
    if (job->alerting == REASON_WRITE_FAILED) {
        cause =
            xasprintf("the job %s: %s",
                      change_has_stopped(job) ? "is stopped for a restart, and cannot be started"
                      : change_has_fallen_back(job) ? "could not be restarted"
                                                    : "cannot be changed",
                      change_alarm(job));
        alert.severity = SEVERITY_CRITICAL;
        alert.action = change_has_stopped(job) ? "gputide keeps trying, and the annotation "
                                                 "gputide/stopped has the command that starts it"
                       : change_has_fallen_back(job)
                           ? "it goes on as it was, and the next restart waits"
                           : "the write is being tried again";
        alert.next = "gputide doctor";
    } else if (job->alerting == REASON_CHECKPOINT_STUCK) {
        cause = xasprintf("gputide/checkpointing has been set for over %s; remove it if no "
                          "checkpoint is being written",
                          duration_format(job->policy->checkpoint_timeout).text);
        alert.action = "only a reclaim notice resizes the job meanwhile";
        log_entry_add(job->agent, &(struct log_entry){.type = ENTRY_NOTICE,
                                                      .reason = job->alerting,
                                                      .job = job,
                                                      .message = cause,
                                                      .warning = true,
                                                      .tell_owner = true});
    } else {
        cause = job_describe(job, evaluation);
    }
    alert.cause = cause;
    alert_raise(job->agent, &alert);
}

static void keep_standing_alert(struct job *job, const struct evaluation *evaluation)
{
    enum reason barred = evaluation->situation.barred;
    if (barred == REASON_CLUSTER_UNKNOWN || barred == REASON_STANDBY)
        return;
    enum reason trouble = find_trouble(job, evaluation);
    if (trouble == job->alerting && job->alerts_reviewed)
        return;
    job->alerts_reviewed = true;
    job->alerting = trouble;
    /* After a restart, any of them may still be standing. */
    for (size_t i = 0; i < COUNT_OF(standing_reasons); i++) {
        char key[200];
        text_format(key, sizeof key, "job/%s/%s", job->uid, reason_name(standing_reasons[i]));
        if (standing_reasons[i] == trouble)
            raise_trouble(job, evaluation, key);
        else
            alert_resolve(job->agent, key, "the cause is gone");
    }
}

void event_decision(struct job *job, const struct evaluation *evaluation)
{
    event_obstacle(job, evaluation);
    keep_standing_alert(job, evaluation);
}

static struct log_entry entry_of(const struct job *job, enum entry_type type,
                                 struct change_event change_event)
{
    const struct decision *decision = change_event.decision;
    return (struct log_entry){
        .type = type,
        .reason = decision->trigger,
        .job = job,
        .message = change_event.why,
        .rule = change_event.rule,
        .has_sizes = decision->action == ACTION_RESIZE,
        .by_restart = decision->by_restart,
        .from = decision->size,
        .to = decision->target,
    };
}

void event_intent(const struct job *job, struct change_event change_event)
{
    struct log_entry entry = entry_of(job, ENTRY_INTENT, change_event);
    log_entry_add(job->agent, &entry);
}

void event_change(const struct job *job, struct change_event change_event)
{
    struct log_entry entry = entry_of(job, ENTRY_RESIZE, change_event);
    entry.warning = entry.reason == REASON_PENDING_TIMEOUT || entry.reason == REASON_WORKER_LOST ||
                    entry.reason == REASON_WORKERS_IDLE || entry.reason == REASON_QUEUE_STOPPED ||
                    entry.reason == REASON_ON_DEMAND;
    entry.tell_owner = true;
    log_entry_add(job->agent, &entry);
    if (change_event.is_setback)
        return;
    /* The notice's own alert has told of these. */
    if (decision_answers_notice(change_event.decision))
        return;
    AUTO_FREE char *action =
        entry.by_restart && entry.from == entry.to
            ? xasprintf("%s at %d", agent_is_dry_run(job->agent) ? "would restart" : "restarted",
                        entry.to)
            : xasprintf("%s from %d to %d",
                        agent_is_dry_run(job->agent) ? "would resize" : "resized", entry.from,
                        entry.to);
    AUTO_JSON *extra =
        json_pack("{sisiss*}", "from", entry.from, "to", entry.to, "rule", entry.rule);
    alert_raise(job->agent, &(struct alert){
                                .reason = entry.reason,
                                .severity = entry.warning ? SEVERITY_WARNING : SEVERITY_INFO,
                                .job = job,
                                .cause = change_event.why,
                                .action = action,
                                .extra = extra,
                            });
}

void event_not_written(const struct job *job, struct change_event change_event, const char *outcome,
                       const char *why)
{
    struct log_entry entry = entry_of(job, ENTRY_OUTCOME, change_event);
    entry.outcome = outcome;
    entry.message = why;
    entry.warning = text_equal(outcome, "failed");
    log_entry_add(job->agent, &entry);
}

void event_restart_taken(const struct job *job, struct change_event change_event, bool runs)
{
    const char *cause = runs ? "somebody else has started it in the middle of a restart"
                             : "its owner has claimed the stop in the middle of a restart";
    event_not_written(job, change_event, "dropped", cause);
    alert_raise(job->agent, &(struct alert){
                                .reason = runs ? REASON_MANUAL_RESIZE : REASON_SUSPENDED,
                                .severity = runs ? SEVERITY_INFO : SEVERITY_WARNING,
                                .job = job,
                                .cause = cause,
                                .action = runs ? "the restart is dropped"
                                               : "it stays stopped until its owner starts it",
                            });
}

static void tell_outcome(const struct job *job, const char *outcome, const char *message)
{
    const struct rollout *rollout = &job->state.rollout;
    /* A change that another host made has its outcome in that host's log. */
    if (!job->last_change.trigger)
        return;
    log_entry_add(job->agent, &(struct log_entry){
                                  .type = ENTRY_OUTCOME,
                                  .reason = job->last_change.trigger,
                                  .job = job,
                                  .message = message,
                                  .outcome = outcome,
                                  .has_sizes = true,
                                  .from = rollout->from,
                                  .to = rollout->to,
                                  .warning = text_equal(outcome, "timed-out"),
                              });
}

void event_rollout_end(const struct job *job, const struct situation *situation,
                       enum rollout_end end)
{
    if (end == ROLLOUT_GOES_ON)
        return;
    struct headcount count = situation_count(situation);
    int running = count.running;
    char stopping[48] = "";
    if (count.surplus)
        text_format(stopping, sizeof stopping, ", and %d not yet stopped", count.surplus);
    msec took = agent_now(job->agent) - job->state.last_change;
    AUTO_FREE char *message =
        !situation->counts_workers
            ? xstrdup("the job's own autoscaler takes it from here")
            : xasprintf("%d worker%s running after %s%s", running, running == 1 ? " is" : "s are",
                        duration_format(took).text, stopping);
    tell_outcome(job, end == ROLLOUT_DONE ? "done" : "timed-out", message);
}

void event_superseded(const struct job *job)
{
    if (job->state.rollout.since)
        tell_outcome(job, "superseded", "another change came before it had ended");
}

void event_deletion(const struct job *job)
{
    if (job->state.rollout.since)
        tell_outcome(job, "gone", "the job was deleted");
}

static void tell_left_stopped(struct agent *agent, const struct job *job, const char *name,
                              const char *why)
{
    static const char remedy[] = "its annotation gputide/stopped has the command that starts it";
    AUTO_FREE char *cause = xasprintf("it is stopped for a restart, but %s", why);
    AUTO_FREE char *message = xasprintf("%s; %s", cause, remedy);
    log_entry_add(agent, &(struct log_entry){.type = ENTRY_NOTICE,
                                             .reason = REASON_SUSPENDED,
                                             .job = job,
                                             .subject = name,
                                             .message = message,
                                             .warning = true,
                                             .tell_owner = job != NULL});
    alert_raise(agent, &(struct alert){.reason = REASON_SUSPENDED,
                                       .severity = SEVERITY_CRITICAL,
                                       .job = job,
                                       .subject = name,
                                       .cause = cause,
                                       .action = remedy});
}

void event_left_stopped(const struct job *job, const char *why)
{
    tell_left_stopped(job->agent, job, NULL, why);
}

void event_left_unselected(struct agent *agent, const char *name)
{
    tell_left_stopped(agent, NULL, name, "no policy selects it any more");
}
