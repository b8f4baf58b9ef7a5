/* A job between the stop and the start of a restart: the note that it bears, and who holds it. */
#include "agent/actions/executor.h"
#include "agent/core/backend.h"
#include "agent/core/other_writers.h"
#include "policy/annotations.h"
#include "policy/step_list.h"

#include <string.h>

char *intent_to_note(const struct job *job, const struct intent *intent)
{
    struct steps rest = {0};
    for (int i = intent->present + 1; i < intent->steps.count; i++)
        if (intent->steps.items[i].type == STEP_WAIT || intent->steps.items[i].type == STEP_START)
            rest.items[rest.count++] = intent->steps.items[i];
    AUTO_FREE char *command =
        job->backend->start_command ? job->backend->start_command(job, intent->write.step) : NULL;
    AUTO_JSON *note = json_object();
    json_set_text(note, "message",
                  rest.count ? "gputide has stopped this job for a restart, and is about to start "
                               "it; to keep it stopped, remove this annotation"
                             : "gputide has stopped this job, and starts it when its policy says");
    json_set_text(note, "reason", reason_name(intent->decision.trigger));
    json_set_text(note, "since", time_format_exact(intent->write.stamp).text);
    if (command)
        json_set_text(note, "start_now", command);
    json_object_update_new(note, codec_write(steps_fields, &rest, SAME_CLOCK));
    return json_to_text(note);
}

bool intent_from_note(const struct job *job, struct intent *intent)
{
    const char *text = labels_get(job->workload->annotations, ANNOTATION_STOPPED);
    AUTO_JSON *note = text ? json_parse(text, strlen(text), NULL) : NULL;
    if (!note)
        return false;
    struct situation situation = {.group_count = (int)job->workers.groups.count};
    struct step_context context = {.situation = &situation};
    for (int i = 0; i < situation.group_count; i++)
        context.group_names[i] = job->workers.groups.items[i].spec->name;
    intent->decision.reason = intent->decision.trigger = reason_named(json_text_at(note, "reason"));
    intent->stopped = json_time_at(note, "since");
    return intent->decision.trigger && intent->stopped &&
           intent->stopped == other_writers_stamp(job->workload) && intent_holds_job(job, intent) &&
           codec_read(steps_fields, &intent->steps, note, SAME_CLOCK) &&
           steps_accept_start(&context, &intent->steps);
}

bool intent_holds_job(const struct job *job, const struct intent *intent)
{
    const struct workload *workload = job->workload;
    wall_time stamp = other_writers_stamp(workload);
    VEC_FOREACH (group, &job->workers.groups)
        if (group->spec->size)
            return false;
    /* Its owner may have run it and scaled it to zero again while no agent was looking. */
    bool is_ours = workload->parked || !workload->size_manager ||
                   text_equal(workload->size_manager, "gputide");
    return is_ours && workload->state != WORKLOAD_SUSPENDED &&
           workload->state != WORKLOAD_FINISHED && stamp <= intent->stopped &&
           !(stamp == intent->stopped && other_writers_removed_note(workload));
}

bool intent_sizes(const struct job *job, const struct intent *intent, bool as_it_was, int *sizes)
{
    const struct step *start = steps_find_start(&intent->steps, as_it_was);
    if (!start || start->groups.count != job->workers.groups.count)
        return false;
    for (size_t i = 0; i < start->groups.count; i++)
        if (!text_equal(start->groups.items[i].name, job->workers.groups.items[i].spec->name))
            return false;
    for (size_t i = 0; i < start->groups.count; i++)
        sizes[i] = start->groups.items[i].size;
    return true;
}

bool change_sizes_before_stop(const struct job *job, int *sizes)
{
    const struct intent *open = change_intent(job);
    /* Such a stop has been accounted for as a change of its own. */
    if (job->remembered && !job->state.size)
        return false;
    if (open && open->stopped)
        return intent_holds_job(job, open) && intent_sizes(job, open, true, sizes);
    if (!labels_get(job->workload->annotations, ANNOTATION_STOPPED) ||
        !other_writers_last_size(job->workload))
        return false;
    CLEANUP(intent_clear) struct intent noted = {0};
    return intent_from_note(job, &noted) && intent_sizes(job, &noted, true, sizes);
}

bool change_sizes_at_start(const struct job *job, int *sizes)
{
    return change_has_stopped(job) && intent_sizes(job, change_intent(job), false, sizes);
}

bool change_is_about_to_start(const struct job *job)
{
    return change_has_stopped(job) && change_intent(job)->write.step->type == STEP_START;
}

bool change_has_stopped(const struct job *job)
{
    return job->change && change_intent(job)->stopped;
}

bool change_holds_job(const struct job *job)
{
    return change_has_stopped(job) && intent_holds_job(job, change_intent(job));
}

bool change_is_moving(const struct job *job)
{
    return job->change && change_intent(job)->decision.by_restart;
}

void stopped_tell_taken(const struct job *job, struct change_event change_event)
{
    const struct workload *workload = job->workload;
    bool runs = false;
    VEC_FOREACH (group, &job->workers.groups)
        runs |= group->spec->size && workload->state != WORKLOAD_SUSPENDED;
    if (workload->state == WORKLOAD_FINISHED)
        event_not_written(job, change_event, "dropped", "it ended before it was started again");
    else if (other_writers_stamp(workload) > change_intent(job)->stopped)
        event_not_written(job, change_event, "dropped", "another host has finished the restart");
    else
        event_restart_taken(job, change_event, runs);
}
