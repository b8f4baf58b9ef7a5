/* Describes a live job to the planner. */
#include "agent/planner/state.h"
#include "agent/sharing/budgets.h"
#include "base/number.h"

static const msec trial_patience = 20 * MINUTE;

bool pose_may_suspend(const struct job *job)
{
    return job->policy->plan->suspend && job->workload->can_suspend &&
           job->workers.groups.count == 1 && !job->workload->restartable;
}

void pose_allow_suspension(const struct job *job, struct situation *situation)
{
    if (!pose_may_suspend(job))
        return;
    struct bounds bounds;
    bounds_of(job->policy, situation, &bounds);
    if (bounds.conflict || !bounds.unheld_floor || job->policy->min || situation->own_min)
        return;
    bounds.floor = bounds.unheld_floor;
    bounds.cap = bounds.unheld_cap;
    int count = 1, own = situation_size(situation);
    situation->own_sizes[0] = 0;
    for (int size = bounds.floor; size > 0 && count < MOST_SIZES - 1;
         size = bounds_at_least(&bounds, size + 1 + size / 16))
        situation->own_sizes[count++] = size;
    if (bounds_allow(&bounds, own))
        situation->own_sizes[count++] = own;
    situation->own_size_count = count;
    situation->groups[0].min = situation->gang_floor = 0;
}

static int region_number(const struct planned_job *planned, const char *region)
{
    for (int i = 0; i < planned->place_count; i++)
        if (text_equal(planned->places[i].pool.region, region))
            return i;
    return -1;
}

static const char *type_of(const struct place *place)
{
    return place->has_types || !*place->pool.instance_type ? NULL : place->pool.instance_type;
}

/* A job that crashes on a type that it tries, as for lack of GPU memory, must not stay there. */
static void judge_trial(struct planned_job *planned, int current, const struct job *job, msec now)
{
    const struct progress_record *progress = &planned->progress;
    const struct profile *profile = &progress->pace.profile;
    const struct place *own = current < 0 ? NULL : &planned->places[current];
    bool is_on_trial = own && type_of(own) && profile->count && planned->running > 0 &&
                       !profile_largest_trusted(profile, type_of(own));
    bool goes_on = own && planned->trial_since && current == planned->trial_place &&
                   !profile_largest_trusted(profile, type_of(own));
    planned->trial_since = goes_on ? planned->trial_since : is_on_trial ? now : 0;
    planned->trial_place = current;
    msec patience = plan_pace_slow_restart(&progress->pace) + job->policy->warmup + trial_patience;
    bool has_failed = goes_on && now - planned->trial_since > patience;
    for (struct place *place = planned->places; place < planned->places + planned->place_count;
         place++) {
        place->has_failed |= has_failed && text_equal(type_of(place), type_of(own));
        place->has_failed &= type_of(place) && !profile_largest_trusted(profile, type_of(place));
    }
}

static void describe_places(struct job *job, const struct planned_job *planned,
                            struct plan_place *places)
{
    for (int i = 0; i < planned->place_count; i++) {
        const struct place *place = &planned->places[i];
        AUTO_JSON *changes = planned->steers ? places_steering(job, place) : NULL;
        places[i] = (struct plan_place){
            .spot = place->spot,
            .group = place->group,
            .region = region_number(planned, place->pool.region),
            .price = place->price,
            .gpu_type = type_of(place),
            .has_failed = place->has_failed,
            .room = place->room,
            .is_selected = !json_object_size(changes),
            .affordable = budgets_room(job, place->group, place_cost(place), false),
            .affordable_later = budgets_lasting_room(job, place->group, place_cost(place)),
            .affordable_anew = budgets_room(job, place->group, place_cost(place), true),
            .market = place->market,
        };
    }
    VEC_FOREACH (replica, &job->workers.replicas) {
        bool counts = planned->steers && replica->worker.state <= WORKER_RUNNING;
        int place = counts ? places_of_replica(job, planned, replica) : -1;
        if (place >= 0)
            places[place].workers++;
    }
}

static void describe_for_plan(const struct job *job, const struct planned_job *planned, msec now,
                              struct plan_job *posed)
{
    const struct plan_settings *settings = job->policy->plan;
    const struct progress_record *progress = &planned->progress;
    msec resumes = progress->starting + plan_pace_slow_restart(&progress->pace);
    posed->now = now;
    posed->deadline = agent_from_wall(job->agent, planned->goal.deadline) - settings->margin;
    posed->look = posed->deadline <= now
                      ? MINUTE
                      : time_earliest(time_latest((posed->deadline - now) / 100, SECOND), MINUTE);
    posed->work = planned->goal.work;
    posed->done = progress->done;
    posed->pace = &progress->pace;
    posed->stall = progress->working ? 0 : time_latest(resumes - now, 0);
    posed->stop = PLAN_STOP_TIME;
    posed->region = *progress->region ? region_number(planned, progress->region) : -1;
    posed->move_cost = money_to_real(settings->move_cost);
}

void pose_job(struct job *job, struct planned_job *planned, const struct evaluation *evaluation,
              struct plan_job *posed, struct plan_place places[MOST_PLACES])
{
    describe_places(job, planned, places);
    *posed = (struct plan_job){
        .policy = job->policy,
        .situation = &evaluation->situation,
        .initial = job->state.initial,
        .steers = planned->steers,
        .places = places,
        .place_count = planned->place_count,
        .affordable_anew = budgets_room(job, 0, 0, true),
    };
    struct plan_option current = plan_current(posed);
    work_count(job, planned, evaluation, current);
    judge_trial(planned, current.size ? current.pool : -1, job, evaluation->now);
    if (current.size)
        text_copy(planned->progress.region, sizeof planned->progress.region,
                  planned->places[current.pool].pool.region);
    planned->margin = job->policy->plan->margin;
    describe_for_plan(job, planned, evaluation->now, posed);

    plan_pose(posed, &planned->plan);
    for (int i = 0; i < planned->place_count; i++) {
        planned->places[i].market = places[i].market;
        planned->places[i].affordable =
            int_max(places[i].affordable, i == current.pool ? current.size : 0);
    }
}
