#include "agent/core/other_writers.h"

#include "agent/core/agent.h"
#include "agent/core/change.h"
#include "agent/core/events.h"
#include "agent/core/log_entry.h"
#include "policy/annotations.h"
#include "policy/loss.h"

#include <string.h>

wall_time other_writers_stamp(const struct workload *workload)
{
    const char *text = labels_get(workload->annotations, ANNOTATION_LAST_SCALED);
    wall_time stamp;
    /* A manifest copied from an earlier job carries that job's annotations. */
    return text && time_parse(text, &stamp) && stamp > workload->created - MINUTE ? stamp : 0;
}

static int annotated_size(const struct workload *workload, const char *key, int fallback)
{
    const char *text = labels_get(workload->annotations, key);
    int64_t size;
    return text && text_to_int(text, &size) && size >= 0 && size <= MOST_WORKERS ? (int)size
                                                                                 : fallback;
}

static struct spot_growth annotated_growth(const struct workload *workload)
{
    const char *text = labels_get(workload->annotations, ANNOTATION_SPOT_GROWTH);
    AUTO_JSON *stored = text ? json_parse(text, strlen(text), NULL) : NULL;
    struct spot_growth growth = {0};
    if (!stored || !codec_read(spot_growth_fields, &growth, stored, SAME_CLOCK))
        growth = (struct spot_growth){0};
    return growth;
}

int other_writers_last_size(const struct workload *workload)
{
    return annotated_size(workload, ANNOTATION_LAST_SIZE, 0);
}

bool other_writers_removed_note(const struct workload *workload)
{
    return other_writers_stamp(workload) && other_writers_last_size(workload) &&
           !labels_get(workload->annotations, ANNOTATION_STOPPED) &&
           (!workload->size_manager || text_equal(workload->size_manager, "gputide"));
}

/* A write by another host, or by this one before it lost its journal. */
static void adopt(struct job *job, wall_time stamp, int size, bool restarted, msec now)
{
    struct job_state *state = &job->state;
    int written = annotated_size(job->workload, ANNOTATION_LAST_SIZE, size);
    msec earlier = state->last_change,
         moment = time_earliest(agent_from_wall(job->agent, stamp), now);
    bool first_sight = !job->evaluated && !job->stamp && state->size == size;
    int spent = state->restarts_spent, from = state->size;
    job->stamp = stamp;
    if ((written != state->size || restarted) && !first_sight) {
        const struct decision decision = {
            .voluntary = true,
            /* An older version writes no count, and its shrink may be for a loss. */
            .restarts = written < state->size && !loss_is_covered(state, moment),
            .by_restart = restarted,
            .size = state->size,
            .target = written,
        };
        if (change_claim_late_write(job, &decision))
            return;
        job_state_changed(state, job->policy, &decision, moment);
        job->last_change = (struct decision_summary){0};
        log_entry_add(job->agent,
                      &(struct log_entry){.type = ENTRY_NOTICE,
                                          .reason = REASON_STANDBY,
                                          .job = job,
                                          .message = restarted ? "another host restarted it"
                                                               : "another host resized it",
                                          .has_sizes = true,
                                          .from = from,
                                          .to = written});
    }
    if (written != from || first_sight) {
        int count = annotated_size(job->workload, ANNOTATION_RESTARTS, state->restarts_spent);
        state->restarts_spent = spent;
        loss_adopt_count(state, count, moment);
    }
    state->last_change = time_latest(earlier, moment);
    if (written != state->size)
        return;
    state->initial = annotated_size(job->workload, ANNOTATION_INITIAL, state->initial);
    state->migration.comeback = annotated_size(job->workload, ANNOTATION_COMEBACK, 0);
    state->spot = annotated_growth(job->workload);
}

void other_writers_follow(struct job *job, const struct situation *situation)
{
    const struct workload *workload = job->workload;
    struct job_state *state = &job->state;
    int size = situation_size(situation);
    msec now = agent_now(job->agent);
    wall_time stamp = other_writers_stamp(workload);
    bool restarted = job->seen_stopped && !situation->restart.stopped;
    job->seen_stopped = situation->restart.stopped;
    /* An older stamp comes from a saved manifest that somebody has applied again. */
    if (stamp > job->stamp)
        adopt(job, stamp, size, restarted, now);
    else if (stamp)
        job->stamp = stamp;
    if (size == state->size || situation->restart.stopped)
        return;

    struct log_entry entry = {
        .type = ENTRY_NOTICE,
        .reason = REASON_MANUAL_RESIZE,
        .job = job,
        .has_sizes = true,
        .from = state->size,
        .to = size,
    };
    AUTO_FREE char *message = NULL;
    event_superseded(job);
    if (workload->setback && size < state->size) {
        entry.reason = REASON_PENDING_TIMEOUT;
        message = xasprintf("%s; growth backs off", workload->setback);
        const struct decision decision = {
            .trigger = entry.reason, .size = entry.from, .target = size};
        job_state_changed(state, job->policy, &decision, now);
    } else if (workload->setback) {
        entry.reason = REASON_WRITE_FAILED;
        entry.warning = true;
        message = xstrdup(workload->setback);
        state->size = size;
        state->rollout = (struct rollout){0};
    } else if (!size && workload->size_manager && other_writers_removed_note(workload)) {
        job_state_resized_by_owner(state, job->policy, size, now);
        message = xstrdup("its owner keeps it stopped");
    } else {
        entry.warning = job_state_resized_by_owner(state, job->policy, size, now);
        message = xasprintf("%s %s; the scale interval starts again",
                            workload->size_manager ? workload->size_manager : "another writer",
                            entry.warning ? "undid the last resize" : "set the size");
    }
    job->last_change = (struct decision_summary){entry.reason, entry.reason, entry.from, entry.to};
    job->dry_run_told = false;
    entry.message = message;
    /* A job that somebody else scales all day would fill the log. */
    if (situation->barred != REASON_OTHER_WRITER && situation->barred != REASON_FINISHED)
        log_entry_add(job->agent, &entry);
    else
        state->reverts = 0;
}
