/*
 * The first worker of a loss is told at once, with what the executor has begun. The workers that
 * follow, and any change to what is done, wait until things have settled and share one more alert.
 */
#include "agent/core/alert.h"
#include "agent/core/change.h"
#include "agent/core/log_entry.h"
#include "agent/preemption/loss.h"
#include "base/number.h"
#include "policy/loss.h"

/* A write that conflicts is usually sent again within this, and then the alert was right. */
#define SETTLING (2 * SECOND)
/* Room for a replacement is counted only once there is a notice. */
#define COUNTING_ROOM SECOND

enum {
    WORKERS_NAMED = 3,   /* in the text */
    WORKERS_LISTED = 20, /* in the JSON */
};

static struct loss_answer answer_of(const struct job *job)
{
    const struct loss *loss = loss_of(job);
    struct loss_answer answer = loss->written;
    answer.dry_run = agent_is_dry_run(job->agent);
    if (!answer.failing) {
        answer.evicts |= loss->begun.evicts;
        answer.shrinks |= loss->begun.shrinks;
        answer.restarts |= loss->begun.restarts;
        answer.to = loss->begun.shrinks || loss->begun.restarts ? loss->begun.to : answer.to;
    }
    return answer;
}

static bool acts(struct loss_answer answer)
{
    return answer.shrinks || answer.evicts || answer.restarts;
}

static bool is_same(struct loss_answer a, struct loss_answer b)
{
    return a.shrinks == b.shrinks && a.to == b.to && a.evicts == b.evicts &&
           a.restarts == b.restarts && a.awaits == b.awaits && a.failing == b.failing &&
           (a.dry_run == b.dry_run || !acts(a));
}

static enum loss_level gravest_untold(const struct loss *loss)
{
    enum loss_level level = LOSS_NONE;
    VEC_FOREACH (worker, &loss->workers)
        if (!worker->told && worker->level > level)
            level = worker->level;
    return level;
}

bool loss_has_news(const struct job *job)
{
    const struct loss *loss = loss_of(job);
    return gravest_untold(loss) || (loss->workers.count && !is_same(answer_of(job), loss->told));
}

/* A worker as the shared record lists it. */
static int64_t mark_of(const struct lost_worker *worker, enum loss_level level)
{
    return worker->id * (LOSS_OF_HOST + 1) + level;
}

static void share(struct preemption *self, const struct job *job)
{
    const struct loss *loss = loss_of(job);
    if (!job->agent->env.gate.needs_lease)
        return;
    AUTO_JSON *record = codec_write(loss_answer_fields, &loss->told, SAME_CLOCK);
    json_set_int(record, "from", loss->from);
    VEC_FOREACH (worker, &loss->workers)
        json_array_append_new(json_child_array(record, "workers"),
                              json_integer(mark_of(worker, worker->level)));
    shared_put(self->told_losses, job->uid, record);
}

bool loss_was_told_by_other_host(const struct preemption *self, const struct job *job,
                                 const struct lost_worker *worker)
{
    const json_t *marks = json_at(shared_get(self->told_losses, job->uid), "workers"), *mark;
    size_t i;
    json_array_foreach (marks, i, mark)
        if (json_integer_value(mark) >= mark_of(worker, worker->level) &&
            json_integer_value(mark) <= mark_of(worker, LOSS_OF_HOST))
            return true;
    return false;
}

void loss_follow_other_host(struct preemption *self, struct job *job, int size)
{
    struct loss *loss = loss_of(job);
    const json_t *record = loss->workers.count ? shared_get(self->told_losses, job->uid) : NULL;
    bool follows = gate_is_standby(&job->agent->env.gate), covers_latest = false;
    VEC_FOREACH (worker, &loss->workers) {
        if (!record || (worker->told && worker->id != loss->first) ||
            !loss_was_told_by_other_host(self, job, worker))
            continue;
        covers_latest |= worker->id == loss->first;
        follows |= !worker->told;
        worker->told = worker->logged = true;
        if (covers_latest && worker->level > loss->told_level)
            loss->told_level = worker->level;
    }
    if (!follows || !loss->workers.count)
        return;
    if (covers_latest) {
        loss->told = (struct loss_answer){0};
        codec_read(loss_answer_fields, &loss->told, record, SAME_CLOCK);
        int64_t from = json_int_at(record, "from", 0);
        loss->from = from > loss->from && from <= MOST_WORKERS ? (int)from : loss->from;
        loss->written.evicts |= loss->told.evicts;
        loss->written.restarts |= loss->told.restarts;
        loss->written.to = loss->told.restarts ? loss->told.to : loss->written.to;
    }
    /* What the other host wrote shows on the job. */
    if (!loss->written.restarts && !loss->told.awaits &&
        size < (loss->written.shrinks ? loss->written.to : loss->from) &&
        job->state.initial != size) {
        loss->written.shrinks = true;
        loss->written.to = size;
    }
}

enum selection {
    UNLOGGED,
    UNTOLD,
    ALL, /* for a correction */
};

struct wording {
    int count;
    enum loss_level level;
    struct buf cause;
    json_t *extra;
};

/* Workers of earlier losses stay on record for a while, and a correction is not about them. */
static const struct lost_worker *first_of_latest(const struct loss *loss)
{
    VEC_FOREACH (worker, &loss->workers)
        if (worker->id == loss->first)
            return worker;
    return loss->workers.items;
}

static bool is_selected(const struct loss *loss, const struct lost_worker *worker,
                        enum selection selection)
{
    if (selection == ALL)
        return worker >= first_of_latest(loss) || worker->present;
    return !(selection == UNTOLD ? worker->told : worker->logged);
}

static void name_workers(const struct job *job, enum selection selection, struct wording *wording)
{
    const struct loss *loss = loss_of(job);
    json_t *rows = json_child_array(wording->extra, "workers");
    msec deadline = 0;
    for (int pass = 0; pass < 2; pass++) {
        VEC_FOREACH (worker, &loss->workers) {
            bool is_host = worker->level == LOSS_OF_HOST;
            if (!is_selected(loss, worker, selection) || is_host != (pass == 0))
                continue;
            wording->count++;
            wording->level = worker->level > wording->level ? worker->level : wording->level;
            deadline = time_earliest(deadline, worker->deadline);
            size_t listed = json_array_size(rows);
            if (!worker->pod || !worker->node || !worker->cause || listed == WORKERS_LISTED)
                continue;
            struct outlook outlook = {worker->class, worker->cause, worker->deadline, 0};
            if (listed < WORKERS_NAMED)
                buf_printf(&wording->cause, "%s%s %s on node %s: %s", listed ? "; " : "",
                           is_host ? "rendezvous host" : "worker", worker->pod, worker->node,
                           preemption_outlook_text(outlook, agent_now(job->agent)).text);
            json_t *row = json_append_object(rows);
            json_set_text(row, "pod", worker->pod);
            json_set_text(row, "node", worker->node);
            json_set_text(row, "class", notice_class_names[worker->class]);
        }
    }
    int named = int_min((int)json_array_size(rows), WORKERS_NAMED), rest = wording->count - named;
    if (rest)
        buf_printf(&wording->cause, named ? "; and %d more" : "%d more of its workers", rest);
    json_set_int(wording->extra, "lost", wording->count);
    json_set_moment(wording->extra, "deadline", deadline, agent_clock(job->agent));
}

static char *why_unanswered(const struct job *job, const struct evaluation *evaluation)
{
    if (!evaluation)
        return xstrdup("not resized: the job has been deleted");
    const struct decision *decision = &evaluation->decision;
    if (!situation_count(&evaluation->situation).doomed && !decision->action)
        return xstrdup("not resized: the workers are already stopping, and replacing them is left "
                       "to the operator");
    AUTO_FREE char *why = job_describe(job, evaluation);
    if (decision->action)
        return xasprintf("no shrink for this; %s from %d to %d because %s",
                         agent_is_dry_run(job->agent) ? "dry run: would resize" : "resizing",
                         decision->size, decision->target, why);
    return xasprintf("not resized: %s", why);
}

/* Doomed workers that stay once the change under way is written. */
static bool leaves_doomed(const struct evaluation *evaluation)
{
    if (!evaluation)
        return false;
    const struct decision *decision = &evaluation->decision;
    int removed = decision->reason == REASON_RECLAIM ? decision->size - decision->target : 0;
    return situation_count(&evaluation->situation).doomed > removed;
}

static char *action_of(const struct job *job, const struct evaluation *evaluation,
                       struct loss_answer answer)
{
    const struct loss *loss = loss_of(job);
    if (answer.failing) {
        char done[80] = "not resized yet";
        if (answer.shrinks)
            text_format(done, sizeof done, "shrunk from %d to %d so far", loss->from, answer.to);
        return xasprintf("%s: the write failed, and is tried again (%s)", done, loss->failure);
    }
    if (answer.restarts) {
        char size[48] = "";
        if (answer.to != loss->from)
            text_format(size, sizeof size, " instead of %d", loss->from);
        return xasprintf("%s the job on other nodes, with %d worker%s%s",
                         answer.dry_run         ? "dry run: would restart"
                         : loss->begun.restarts ? "restarting"
                                                : "restarted",
                         answer.to, text_plural(answer.to), size);
    }
    if (answer.awaits && evaluation) {
        AUTO_FREE char *plan = job_describe_migration(job, evaluation);
        return xasprintf("%snot moved yet: %s", answer.dry_run ? "dry run: " : "", plan);
    }
    if (answer.shrinks)
        return xasprintf(
            "%s from %d to %d%s",
            answer.dry_run        ? "dry run: would shrink"
            : loss->begun.shrinks ? "shrinking"
                                  : "shrunk",
            loss->from, answer.to,
            leaves_doomed(evaluation) ? "; the other doomed workers are left to the operator" : "");
    if (answer.evicts)
        return xasprintf("%s the doomed workers%s",
                         answer.dry_run       ? "dry run: would evict"
                         : loss->begun.evicts ? "evicting"
                                              : "evicted",
                         loss->why ? "" : " that can start elsewhere now");
    return why_unanswered(job, evaluation);
}

/* Logs it, and with `alerts` also tells the receivers and the job's owner. */
static void tell(struct job *job, const struct evaluation *evaluation, enum selection selection,
                 bool alerts)
{
    const struct loss *loss = loss_of(job);
    struct loss_answer answer = answer_of(job);
    /* A shrink that was told already has done nothing for the workers that came after it. */
    if (selection != ALL && answer.shrinks && is_same(answer, loss->told) && !loss->begun.shrinks &&
        leaves_doomed(evaluation))
        answer.shrinks = false;
    struct wording wording = {.cause = BUF(8 * KIB), .extra = json_object()};
    name_workers(job, selection, &wording);
    /* What was announced and is now done is news, but no correction. */
    bool corrects = selection == ALL && !(loss->told.awaits && acts(answer));
    bool grave = wording.level > LOSS_DRAINED, migrates = answer.restarts || answer.awaits;
    bool pages = wording.level == LOSS_OF_HOST && selection != ALL && !migrates;
    enum reason reason = pages            ? REASON_RENDEZVOUS_HOST
                         : migrates       ? REASON_MIGRATE
                         : answer.shrinks ? REASON_RECLAIM
                         : answer.evicts  ? REASON_RECLAIM_REPLACE
                         : grave          ? REASON_RECLAIM_NO_SHRINK
                                          : REASON_NODE_REMOVAL;
    AUTO_FREE char *what =
        reason == REASON_NODE_REMOVAL
            ? xstrdup("not resized: replacing drained workers is left to the operator")
            : action_of(job, evaluation, answer);
    bool has_why = loss->why && acts(answer) && !answer.failing;
    AUTO_FREE char *action = xasprintf("%s%s%s%s", corrects ? "correction: " : "", what,
                                       has_why ? ": " : "", has_why ? loss->why : "");
    if (answer.shrinks || answer.restarts) {
        json_set_int(wording.extra, "from", loss->from);
        json_set_int(wording.extra, "to", answer.to);
    }
    json_set_bool(wording.extra, "correction", corrects);
    grave = reason != REASON_NODE_REMOVAL;
    if (alerts && (grave || !drains_announced(job)))
        alert_raise(job->agent, &(struct alert){.reason = reason,
                                                .severity = pages   ? SEVERITY_CRITICAL
                                                            : grave ? SEVERITY_WARNING
                                                                    : SEVERITY_INFO,
                                                .job = job,
                                                .cause = buf_text(&wording.cause),
                                                .action = action,
                                                .extra = wording.extra});
    AUTO_FREE char *message = xasprintf("losing %s; %s", buf_text(&wording.cause), action);
    log_entry_add(job->agent, &(struct log_entry){.type = ENTRY_NOTICE,
                                                  .reason = reason,
                                                  .job = job,
                                                  .message = message,
                                                  .warning = grave,
                                                  .tell_owner = alerts});
    VEC_FOREACH (worker, &loss->workers)
        worker->logged = true;
    buf_clear(&wording.cause);
    json_decref(wording.extra);
}

static void send_alert(struct preemption *self, struct job *job,
                       const struct evaluation *evaluation)
{
    struct loss *loss = loss_of(job);
    enum loss_level level = gravest_untold(loss);
    tell(job, evaluation, level ? UNTOLD : ALL, true);
    VEC_FOREACH (worker, &loss->workers)
        worker->told = true;
    loss->told = answer_of(job);
    loss->told_level = level > loss->told_level ? level : loss->told_level;
    loss->told_at = agent_now(job->agent);
    loss->waits_since = 0;
    share(self, job);
}

/* Until when "no replacement is possible" could still turn out wrong; else 0. */
static msec room_counted_at(const struct job *job, const struct evaluation *evaluation)
{
    const struct loss *loss = loss_of(job);
    const struct situation *situation = &evaluation->situation;
    if (answer_of(job).awaits) {
        bool is_counted = !job->state.migration.broken_at;
        for (int i = 0; i < situation->group_count; i++)
            is_counted &= situation->groups[i].room_known || !situation->groups[i].count.doomed;
        /* A migration that cannot wait begins by then, and is told as it does. */
        return is_counted ? 0 : loss->waits_since + 2 * COUNTING_ROOM;
    }
    if (job->policy->on_preemption != ON_PREEMPTION_REPLACE || answer_of(job).evicts ||
        situation->barred || situation->paused || gravest_untold(loss) != LOSS_DOOMED)
        return 0;
    for (int i = 0; i < situation->group_count; i++)
        if (situation->groups[i].count.doomed && !situation->groups[i].room_known)
            return loss->waits_since + LOSS_GAP;
    return situation_count(situation).doomed ? loss->waits_since + COUNTING_ROOM : 0;
}

static void review(struct preemption *self, struct job *job, const struct evaluation *evaluation)
{
    struct loss *loss = loss_of(job);
    msec now = evaluation->now;
    if (!is_same(answer_of(job), loss->seen))
        loss->changed_at = now;
    loss->seen = answer_of(job);
    bool silent = gate_is_silent(&job->agent->env.gate);
    loss->waits_since = loss_has_news(job) && !silent ? time_earliest(loss->waits_since, now) : 0;
    enum loss_level level = gravest_untold(loss);
    /* The drain's own alert covers its workers, and may have ended if they waited. */
    bool is_first = level > loss->told_level ||
                    (level == LOSS_DRAINED && drains_announced(job) && !answer_of(job).awaits) ||
                    (loss->told.awaits && acts(answer_of(job)));
    msec settled = time_latest(loss->latest + LOSS_GAP,
                               time_latest(loss->changed_at, loss->waits_since) + SETTLING);
    msec due = is_first ? room_counted_at(job, evaluation)
                        : time_earliest(settled, loss->waits_since + LONGEST_LOSS);
    bool unlogged = false;
    VEC_FOREACH (worker, &loss->workers)
        unlogged |= !worker->logged;

    if (loss->waits_since && now >= due)
        send_alert(self, job, evaluation);
    else if (unlogged && (silent || !is_first))
        tell(job, evaluation, UNLOGGED, false);
    if (loss->waits_since)
        job_wake_at(job, due);
    loss_store(job);
}

void losses_decided(struct preemption *self, struct job *job, const struct evaluation *evaluation)
{
    const struct decision *decision = &evaluation->decision;
    struct loss *loss = loss_of(job);
    loss->lost_at = 0;
    if (!loss->workers.count) {
        loss_store(job);
        return;
    }
    /* The executor's report follows. */
    if (decision->action && decision_answers_notice(decision))
        return;
    if (!job->change) {
        loss->begun = (struct loss_answer){0};
        loss->written.awaits = decision->reason == REASON_AWAITING_ROOM ||
                               decision->reason == REASON_RAY_DRAIN ||
                               (decision->reason == REASON_STANDBY && loss->told.awaits);
        loss->written.failing =
            decision_answers_notice(decision) && decision->reason == REASON_WRITE_FAILED;
    }
    review(self, job, evaluation);
}

/* The job has moved on, so the next notice begins another loss. */
static void end_loss(struct preemption *self, struct job *job, const struct evaluation *evaluation)
{
    if (loss_has_news(job))
        send_alert(self, job, evaluation);
    loss_of(job)->latest = 0;
    loss_store(job);
}

void losses_acted(void *context, struct job *job, const struct change_report *report)
{
    const struct decision *decision = report->decision;
    struct loss *loss = loss_of(job);
    if (report->status == CHANGE_BEGUN && decision->voluntary && loss->workers.count)
        end_loss(context, job, report->evaluation);
    if (!decision_answers_notice(decision))
        return;
    if (!loss->loaded)
        loss_load(context, job);
    const struct loss_answer answer = {
        .shrinks = decision->trigger == REASON_RECLAIM,
        .evicts = decision->trigger == REASON_RECLAIM_REPLACE,
        .restarts = decision->trigger == REASON_MIGRATE,
        .to = decision->trigger == REASON_RECLAIM_REPLACE ? 0 : decision->target,
    };
    loss->begun = (struct loss_answer){0};
    loss->written.awaits = false;
    if (report->status == CHANGE_BEGUN)
        loss->begun = answer;
    else if (report->status == CHANGE_DONE || report->status == CHANGE_DRY_RUN)
        loss->written = answer;
    else
        text_copy(loss->failure, sizeof loss->failure, report->why);
    if (report->evaluation && decision->migration.cue) {
        free(loss->why);
        loss->why = job_describe_migration(job, report->evaluation);
    } else if (report->status == CHANGE_DONE && answer.restarts && answer.to != loss->told.to) {
        text_replace(&loss->why, NULL);
    }
    if (!answer.evicts)
        loss->from = int_max(loss->from, decision->size);
    if (report->evaluation && loss->workers.count)
        review(context, job, report->evaluation);
    else
        loss_store(job);
}

void loss_tell_spared(struct job *job, const char *cause)
{
    struct loss *loss = loss_of(job);
    if (!loss->told.awaits || preemption_job_outlook(job).class)
        return;

    alert_raise(job->agent, &(struct alert){.reason = REASON_MIGRATE,
                                            .severity = SEVERITY_INFO,
                                            .job = job,
                                            .cause = cause,
                                            .action = "the migration is called off"});
    loss->told.awaits = loss->written.awaits = false;
}

void loss_tell_last(struct preemption *self, struct job *job)
{
    loss_of(job)->begun = (struct loss_answer){0};
    if (loss_has_news(job) && !gate_is_silent(&job->agent->env.gate))
        send_alert(self, job, NULL);
}
