/* Describes a simulated job to the planner, which steers it as with `steer`. */
#include "agent/replay/driven.h"

struct planning *planning_begin(const struct replay_run *run)
{
    const struct driven *driven = run->state;
    const struct scenario_job *scenario_job = run->scenario_job;
    const struct replay_job *job = scenario_job->job;
    const struct plan_settings *settings = scenario_job->policy->plan;
    msec tick = run->world->scenario->settings->tick;
    /* A trace holds no surprises, so the live defaults for these two apply only if written. */
    msec margin = setting_is_given(settings, "margin") ? settings->margin : 0;
    bool has_restart = setting_is_given(settings, "restart_cost");

    struct planning *planning = NEW(struct planning);
    planning->pace.restart_prior = has_restart ? settings->restart_cost : job->restart_cost;
    planning->job = (struct plan_job){
        .policy = scenario_job->policy,
        .situation = &driven->situation,
        .initial = job->size,
        .steers = true,
        .places = planning->places,
        .place_count = (int)scenario_job->pools.count,
        .affordable_anew = MOST_WORKERS,
        .deadline = scenario_job->deadline - (margin + tick - 1) / tick * tick,
        .look = tick,
        .pace = &planning->pace,
        .stop = job->stop_time,
        .move_cost = money_to_real(job->move_cost),
    };
    return planning;
}

/* Workers that were pending, and have just found room, have their whole start ahead. */
static msec stall_left(const struct replay_run *run, const struct planning *planning)
{
    const struct learning *learning = &((const struct driven *)run->state)->learning;
    msec restart = plan_pace_slow_restart(&planning->pace);
    if (!run->held.size)
        return restart;
    return learning->restarts_timed == run->result.restarts
               ? 0
               : time_latest(restart - learning->stalled, 0);
}

/* Only then does the stated work tell a rate: with several types, it holds for one at most. */
static bool has_one_type(const struct replay_run *run)
{
    const struct scenario *scenario = run->world->scenario;
    const char *first = replay_site_of(scenario, run->scenario_job->pools.items[0])->instance_type;
    VEC_FOREACH (pool, &run->scenario_job->pools)
        if (!text_equal(replay_site_of(scenario, *pool)->instance_type, first))
            return false;
    return true;
}

void planning_advise(const struct replay_run *run)
{
    struct driven *driven = run->state;
    struct planning *planning = driven->planning;
    struct plan_job *job = &planning->job;
    plan_pace_take(&planning->pace, &driven->profile, job->policy->plan->scaling,
                   has_one_type(run));
    job->now = run->world->now;
    job->work = replay_work_left(run);
    job->stall = stall_left(run, planning);
    job->region = run->region;
    for (int i = 0; i < job->place_count; i++) {
        int pool = run->scenario_job->pools.items[i];
        job->places[i] = (struct plan_place){
            .spot = replay_is_spot(pool),
            .region = replay_site_of(run->world->scenario, pool)->region,
            .price = replay_worker_price(run, pool),
            .gpu_type = replay_site_of(run->world->scenario, pool)->instance_type,
            .room = replay_room(run, pool),
            .is_selected = pool == driven->steered,
            .workers = replay_workers_in(run, pool),
            .affordable = MOST_WORKERS,
            .affordable_later = MOST_WORKERS,
            .affordable_anew = MOST_WORKERS,
            .market = job->places[i].market,
        };
    }
    plan_pose(job, &planning->plan);
    if (!plan_table_serves(planning->table, &planning->plan.problem)) {
        plan_table_free(planning->table);
        planning->table = plan_solve(&planning->plan.problem);
    }
    plan_advise(job, planning->table, &planning->plan);
    driven->situation.plan = planning->plan.advice;
}
