/* A simulated job's profile, from the work that was seen done and never from the scenario. */
#include "agent/replay/driven.h"

/* The jobs of one name share the slot of the first of them. */
static struct profile *shared_profile(const struct replay_run *run)
{
    const struct scenario_job *first = run->world->scenario->scenario_jobs.items;
    const char *name = run->scenario_job->job->profile;
    if (!name)
        return NULL;
    size_t slot = 0;
    while (!text_equal(first[slot].job->profile, name) ||
           first[slot].gpus != run->scenario_job->gpus)
        slot++;
    if (!run->world->profiles[slot])
        run->world->profiles[slot] = NEW(struct profile);
    return run->world->profiles[slot];
}

json_t *learning_describe(const struct replay_run *run)
{
    const struct driven *driven = run->state;
    json_t *described = profile_describe(&driven->profile, HOUR);
    if (described && driven->learning.advice.size)
        json_set_int(described, "efficient_size", driven->learning.advice.size);
    return described;
}

void learning_begin(const struct replay_run *run)
{
    ((struct driven *)run->state)->learning.shared = shared_profile(run);
}

void learning_follow(const struct replay_run *run)
{
    struct driven *driven = run->state;
    struct learning *learning = &driven->learning;
    const struct replay_result *result = &run->result;
    bool shows_progress = run->scenario_job->job->progress;
    msec stalled = result->stalled - learning->stalled_before, working = run->span - stalled;
    if (result->restarts != learning->restarts_before) {
        learning->stalled = -run->stop;
        learning->warm_at =
            run->world->now - run->span + run->stop + run->scenario_job->policy->warmup;
    }
    learning->stalled += stalled;
    if (run->trained && working) {
        double rate = (result->work_hours - learning->work_before) / plan_hours(working);
        if (shows_progress && run->world->now >= learning->warm_at)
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
    if (learning->shared)
        profile_share(&learning->profile, learning->shared, run->scenario_job->policy->warmup,
                      false);

    driven->profile = (struct profile_view){
        .profile = &learning->profile,
        .gpu_type = run->trained_on,
        .work_known = run->scenario_job->job->work && shows_progress,
        .read_at = run->world->now,
        .work_left = run->scenario_job->job->work ? replay_work_left(run) : 0,
        .work_done = result->work_hours,
    };
    profile_observe(&driven->profile, run->scenario_job->policy, &driven->state, &driven->situation,
                    &driven->facts, &learning->advice);
}
