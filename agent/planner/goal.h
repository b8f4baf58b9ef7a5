/* What a planned job's owner asks for, in annotations. The work may come from its log instead. */
#pragma once

#include "agent/core/job.h"
#include "agent/usage/usage.h"

#define ANNOTATION_DEADLINE "gputide/deadline"

struct goal {
    double work;
    bool by_counter; /* `work` is in the progress counter's unit, and not in hours at size 1 */
    bool from_log;   /* `work` is the total that the log gives; 0 until goal_follow_log() has one */
    wall_time deadline;
    double logged_total; /* the last that was seen, as a job that waits for nodes has no log */
};

/* Keeps `logged_total`, and on failure nothing else. */
bool goal_read(const struct job *job, struct goal *goal, struct error *error);
/* False, with the cause, while the work is not known. */
bool goal_follow_log(const struct job *job, struct goal *goal, struct error *error);
