/* The progress of the ruled jobs, in a world that shares by speed. The last one reports none. */
#include "signals/work_reading.h"
#include "tests/scenarios/world/state.h"

static const struct {
    double hours, serial; /* its whole run at size 1, and Amdahl's share */
} trainings[RULED_JOBS - 1] = {{150, 0.02}, {3000, 1.5}};

bool training_can_slow(const struct world *world, const struct ward *ward)
{
    size_t index = (size_t)(ward - world->wards);
    return world->by_speed && index < COUNT_OF(trainings) && trainings[index].serial > 1;
}

void training_follow(struct world *world)
{
    for (size_t i = 0; world->by_speed && i < COUNT_OF(trainings); i++) {
        struct ward *ward = &world->wards[i];
        int before = ward->training.running;
        if (before)
            ward->training.done += before / (1 + trainings[i].serial * (before - 1)) *
                                   (double)(world_now(world) - ward->training.counted) / HOUR;
        ward->training.counted = world_now(world);
        ward->training.running = sim_running(world->sim, ward->job);
        ward->training.is_unbroken &= ward->training.running == before;
    }
}

void training_report(struct world *world)
{
    struct agent *agent = world->host.agent;
    for (size_t i = 0; world->by_speed && agent && i < COUNT_OF(trainings); i++) {
        struct ward *ward = &world->wards[i];
        struct job *job = agent_find_job(agent, ward->job->name, &(struct error){0});
        if (!job || !ward->training.running)
            continue;
        struct work_reading reading = {agent_now(agent), ward->training.done, trainings[i].hours,
                                       WORK_SAMPLES, ward->training.is_unbroken};
        ward->training.is_unbroken = true;
        JOB_MODULES_CALL(job, progressed, job, &reading);
        job_touch(job);
    }
}
