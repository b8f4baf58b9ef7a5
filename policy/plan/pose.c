/* From a job and its places to the planner's problem. */
#include "base/number.h"
#include "policy/plan/advise.h"
#include "policy/spread.h"

/* A job that outlasts its stated work is taken to have this share of it still to do. */
static const double overrun = 0.01;

int plan_left_elsewhere(const struct situation *situation, int group)
{
    int left = 0;
    for (int i = 0; i < situation->group_count; i++)
        left += i == group ? 0 : spread_group_floor(&situation->groups[i]);
    return left;
}

static int capacity_of(const struct plan_job *job, const struct plan_place *place)
{
    int room = place->room;
    /* An autoscaler is trusted to bring on-demand nodes for the size that the owner asked for. */
    if (!place->spot && job->policy->growth == GROWTH_REQUEST)
        room = int_max(room, job->initial);
    int size = situation_size(job->situation);
    if (job->situation->restart.fixed && job->steers)
        return room >= size ? size : 0;
    room = int_min(room, job->situation->groups[place->group].max);
    return room ? room + plan_left_elsewhere(job->situation, place->group) : 0;
}

static int asked_place(const struct plan_job *job)
{
    int best = -1, most = -1;
    for (int i = 0; i < job->place_count; i++) {
        const struct plan_place *place = &job->places[i];
        const struct group_situation *group = &job->situation->groups[place->group];
        int asked = group->size ? group->size - spread_group_floor(group) : -1;
        if (job->steers)
            asked = place->workers || place->is_selected ? place->workers : -1;
        if (asked > most) {
            most = asked;
            best = i;
        }
    }
    return best;
}

struct plan_option plan_current(const struct plan_job *job)
{
    int place = asked_place(job);
    if (place < 0)
        return (struct plan_option){0};
    struct headcount count = situation_count(job->situation);
    int room = int_max(capacity_of(job, &job->places[place]), count.running - count.doomed);
    int size = situation_size(job->situation);
    if (job->situation->restart.fixed && room < size)
        room = 0;
    return (struct plan_option){place, int_min(size, room)};
}

static void pose_sizes(const struct plan_job *job, struct plan_problem *problem,
                       const struct bounds *bounds, int size)
{
    plan_take_bounds(problem, bounds, job->initial);
    /* A job of fixed size waits at that size, with pods that ask for spot nodes. */
    problem->may_wait |= job->situation->restart.fixed && job->steers && !job->policy->min;
    if (bounds_allow(bounds, size))
        plan_include_size(problem, size);
}

/* The budgets narrow the choice itself, so that the safety net counts on nothing that they bar. */
static int afford(const struct plan_job *job, struct plan *plan, int index, int capacity, int held)
{
    const struct plan_place *place = &job->places[index];
    const struct plan_problem *problem = &plan->problem;
    int affordable = int_max(place->affordable, held);
    for (int i = 0; i < problem->size_count; i++)
        if (problem->sizes[i] > affordable && problem->sizes[i] <= capacity &&
            (plan->limited < 0 || !place->spot))
            plan->limited = index;
    return int_min(capacity, affordable);
}

static void pose_pools(const struct plan_job *job, struct plan *plan, struct plan_option current)
{
    struct plan_problem *problem = &plan->problem;
    problem->pool_count = 0;
    problem->current = (struct plan_option){0};
    for (int i = 0; i < job->place_count; i++) {
        struct plan_place *place = &job->places[i];
        int held = i == current.pool ? current.size : 0;
        int capacity = int_max(capacity_of(job, place), held);
        if (place->spot)
            plan_market_observe(&place->market, capacity < problem->sizes[0] ? 0 : capacity,
                                job->now);
        if (place->price <= 0)
            continue;
        if (held)
            problem->current = (struct plan_option){problem->pool_count, held};
        plan->place_of[problem->pool_count] = i;
        problem->pools[problem->pool_count++] = (struct plan_pool){
            .spot = place->spot,
            .region = place->region,
            .price = place->price,
            .capacity = afford(job, plan, i, capacity, held),
            .market = place->market,
        };
    }
}

/* Takes away the sizes that the job's budgets or its queue rule out in every pool. */
static void narrow(const struct plan_job *job, struct plan *plan, struct bounds bounds)
{
    struct plan_problem *problem = &plan->problem;
    if (bounds.cap_reason == REASON_HOLD) {
        plan->capped_by = PLAN_CAPPED_BY_HOLD;
        plan->cap = bounds.cap;
    }
    int affordable = problem->current.size;
    for (int i = 0; i < problem->pool_count; i++)
        affordable = int_max(affordable, job->places[plan->place_of[i]].affordable_later);
    int admitted = int_max(job->situation->queue_ceiling, situation_size(job->situation));
    int most = int_min(affordable, admitted);
    if (most >= problem->sizes[problem->size_count - 1])
        return;
    plan->capped_by = most == affordable ? PLAN_CAPPED_BY_BUDGET : PLAN_CAPPED_BY_QUEUE;
    plan->cap = most;
    bounds.cap = int_max(bounds_at_most(&bounds, most), problem->sizes[0]);
    pose_sizes(job, problem, &bounds, problem->current.size);
}

/* Rates are kept apart only if the places differ, and the job can be wholly in any one of them. */
static bool types_matter(const struct plan_job *job)
{
    const char *first = NULL;
    bool differ = false;
    for (const struct plan_place *place = job->places; place < job->places + job->place_count;
         place++) {
        if (plan_left_elsewhere(job->situation, place->group))
            return false;
        first = first ? first : place->gpu_type;
        differ |= place->gpu_type && !text_equal(place->gpu_type, first);
    }
    return differ && !job->pace->assumed;
}

static void pose_types(const struct plan_job *job, struct plan *plan)
{
    struct plan_problem *problem = &plan->problem;
    const struct profile *profile = &job->pace->profile;
    bool matter = types_matter(job);
    /* Where the type cannot be chosen, the last one stands for all, once it has been measured. */
    const char *usual = job->pace->gpu_type;
    if (profile->count && !profile_largest_trusted(profile, usual))
        usual = profile->points[profile->count - 1].gpu_type;
    for (int i = 0; i < problem->pool_count; i++) {
        const struct plan_place *place = &job->places[plan->place_of[i]];
        const char *type = matter ? place->gpu_type : NULL;
        problem->pools[i].has_failed = type && place->has_failed;
        text_copy(problem->pools[i].gpu_type, MOST_GPU_TYPE, type ? type : usual);
    }
    if (matter)
        plan_guess_types(problem);
}

static void pose_work(const struct plan_job *job, struct plan *plan)
{
    struct plan_problem *problem = &plan->problem;
    problem->now = job->now;
    problem->deadline = job->deadline;
    problem->look = job->look;
    problem->margin = job->policy->plan->margin;
    problem->warmup = job->policy->warmup;
    problem->pace = *job->pace;
    problem->move_cost = job->move_cost;
    problem->region = job->region;
    problem->stall = job->stall;
    problem->stop =
        job->steers && (plan->can_stop || job->situation->restart.fixed) ? job->stop : 0;
    problem->work_left = job->work - job->done;
    if (problem->work_left <= 0) {
        problem->work_left = job->work * overrun;
        problem->may_wait = false;
    }
}

void plan_pose(const struct plan_job *job, struct plan *plan)
{
    struct plan_problem *problem = &plan->problem;
    struct plan_option current = plan_current(job);
    struct bounds bounds;
    bounds_of(job->policy, job->situation, &bounds);
    plan->asked = asked_place(job);
    plan->limited = -1;
    plan->capped_by = PLAN_UNCAPPED;
    plan->can_stop = bounds.floor == 0;

    pose_sizes(job, problem, &bounds, current.size);
    pose_pools(job, plan, current);
    if (problem->size_count && problem->pool_count)
        narrow(job, plan, bounds);
    pose_work(job, plan);
    pose_types(job, plan);
    bool is_unpriced = !problem->pool_count || (current.size && !problem->current.size);
    plan->fault = !problem->size_count           ? PLAN_NO_SIZE
                  : is_unpriced                  ? PLAN_NO_PRICE
                  : !problem->pace.profile.count ? PLAN_NO_RATE
                                                 : PLAN_SOUND;
}
