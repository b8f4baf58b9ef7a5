#include "agent/planner/goal.h"

#include "base/number.h"
#include "policy/plan/market.h"

static bool read_annotations(const struct workload *workload, bool reads_logs, struct goal *goal,
                             struct error *error)
{
    AUTO_FREE char *work_copy = xstrdup(labels_get(workload->annotations, ANNOTATION_WORK));
    AUTO_FREE char *deadline_copy = xstrdup(labels_get(workload->annotations, ANNOTATION_DEADLINE));
    if (reads_logs && !deadline_copy)
        return error_set(error, ERROR_MISSING,
                         "it needs the annotation " ANNOTATION_DEADLINE
                         ", such as \"2027-03-01T18:00:00Z\"");
    if (!deadline_copy || (!work_copy && !reads_logs))
        return error_set(error, ERROR_MISSING,
                         "it needs the annotations " ANNOTATION_WORK
                         ", such as \"48h\", and " ANNOTATION_DEADLINE
                         ", such as \"2027-03-01T18:00:00Z\"");
    const char *work = work_copy ? text_trim(work_copy) : NULL,
               *deadline = text_trim(deadline_copy);
    msec span = 0;
    goal->by_counter = !work || text_to_real(work, &goal->work);
    if (!goal->by_counter)
        goal->work = duration_parse(work, &span) ? plan_hours(span) : 0;
    goal->from_log = reads_logs && goal->by_counter;
    if (work && (goal->work < 1e-6 || goal->work > 1e18))
        return error_set(error, ERROR_INVALID,
                         "the annotation " ANNOTATION_WORK " is \"%.80s\"; write the time at size "
                         "1, such as \"48h\", or the progress counter's final value",
                         work);
    if (duration_parse(deadline, &span))
        goal->deadline = workload->created + span;
    else if (!time_parse(deadline, &goal->deadline) || goal->deadline <= 0 ||
             goal->deadline > workload->created + LONGEST_DURATION)
        return error_set(error, ERROR_INVALID,
                         "the annotation " ANNOTATION_DEADLINE " is \"%.80s\"; write a time with "
                         "its zone, such as \"2027-03-01T18:00:00Z\", or a duration from the "
                         "job's creation, of ten years at most",
                         deadline);
    return true;
}

bool goal_read(const struct job *job, struct goal *goal, struct error *error)
{
    const struct goal blank = {.logged_total = goal->logged_total};
    *goal = blank;
    if (read_annotations(job->workload, usage_reads_logs(job->agent), goal, error))
        return true;
    *goal = blank;
    return false;
}

bool goal_follow_log(const struct job *job, struct goal *goal, struct error *error)
{
    if (!goal->from_log)
        return true;
    struct job_progress seen = usage_progress(job, 0);
    /* An earlier total may be in another unit than what is read now. */
    if (seen.work.known)
        goal->logged_total = seen.total;
    goal->work = goal->logged_total;
    return goal->work > 0 ||
           error_set(error, ERROR_MISSING, "its work is not known, as %s", seen.done.note);
}
