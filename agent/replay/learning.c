/* A simulated job's profile, from the work that was seen done and never from the scenario. */
#include "agent/replay/driven.h"

void learning_follow(const struct replay_run *run)
{
    struct driven *driven = run->state;
    struct learning *learning = &driven->learning;
    const struct replay_result *result = &run->result;
    msec stalled = result->stalled - learning->stalled_before, working = run->span - stalled;
    if (result->restarts != learning->restarts_before) {
        learning->stalled = -run->stop;
        learning->warm_at =
            run->world->now - run->span + run->stop + run->scenario_job->policy->warmup;
    }
    learning->stalled += stalled;
    if (run->trained && working) {
        double rate = (result->work_hours - learning->work_before) / plan_hours(working);
        if (run->world->now >= learning->warm_at)
            profile_add_rate(&learning->profile, run->trained_on, run->trained, rate, working);
        if (learning->restarts_timed != result->restarts) {
            profile_add_time(&learning->profile.restart, learning->stalled);
            if (run->stop)
                profile_add_time(&learning->profile.save, run->stop);
        }
        learning->restarts_timed = result->restarts;
    }
    learning->stalled_before = result->stalled;
    learning->restarts_before = result->restarts;
    learning->work_before = result->work_hours;

    driven->profile = (struct profile_view){
        .profile = &learning->profile,
        .gpu_type = run->trained_on,
        .work_known = run->scenario_job->job->work,
        .work_left = run->scenario_job->job->work ? replay_work_left(run) : 0,
        .work_done = result->work_hours,
    };
}
