/* From the planner's verdict to sizes for the job's groups, as far as that is safe. */
#include "policy/plan/advise.h"

#include "base/number.h"
#include "policy/spread.h"

static void advise_no_change(const struct plan_job *job, struct plan *plan)
{
    plan->destination = -1;
    plan->advice = (struct plan_advice){.known = true};
    for (int i = 0; i < job->situation->group_count; i++)
        plan->advice.sizes[i] = job->situation->groups[i].size;
}

static bool is_cheaper(const struct plan_problem *problem, int pool, int than)
{
    int size = problem->sizes[0];
    return than < 0 || plan_work_price(problem, (struct plan_option){pool, size}) <
                           plan_work_price(problem, (struct plan_option){than, size});
}

/* Pending workers cost nothing, and without them no autoscaler would ever bring spot nodes. */
static struct plan_option ask_while_waiting(const struct plan_job *job, const struct plan *plan)
{
    const struct plan_problem *problem = &plan->problem;
    int best = -1;
    for (int i = 0; i < problem->pool_count; i++) {
        const struct plan_pool *pool = &problem->pools[i];
        if (pool->spot && pool->capacity)
            return (struct plan_option){0};
        if (pool->spot && is_cheaper(problem, i, best))
            best = i;
    }
    if (best < 0 || job->policy->growth != GROWTH_REQUEST)
        return (struct plan_option){0};
    int most = int_min(int_max(job->initial, problem->sizes[0]),
                       job->places[plan->place_of[best]].affordable);
    int size = 0;
    for (int i = 0; i < problem->size_count && problem->sizes[i] <= most; i++)
        size = problem->sizes[i];
    return (struct plan_option){best, size};
}

/* A job of fixed size cannot shrink to nothing. It asks for spot nodes, and waits for them. */
static struct plan_option wait_on_spot(const struct plan_job *job, const struct plan *plan)
{
    const struct plan_problem *problem = &plan->problem;
    int best = -1;
    for (int i = 0; i < problem->pool_count; i++) {
        const struct plan_pool *pool = &problem->pools[i];
        if (pool->spot && plan->place_of[i] == plan->asked)
            return (struct plan_option){0};
        if (pool->spot && (best < 0 || pool->price < problem->pools[best].price))
            best = i;
    }
    return best < 0 ? (struct plan_option){0}
                    : (struct plan_option){best, situation_size(job->situation)};
}

/* What is given up comes back only as growth. NULL if nothing would refuse that. */
static const char *why_not_regrown(const struct plan_job *job, int place, int size)
{
    if (job->situation->paused_out)
        return "its growth is paused";
    int affordable = place < 0 ? job->affordable_anew : job->places[place].affordable_anew;
    return affordable < size ? "its budget would not let it start again" : NULL;
}

static void advise(const struct plan_job *job, struct plan *plan, struct plan_option option,
                   bool urgent)
{
    const struct situation *situation = job->situation;
    struct plan_advice *advice = &plan->advice;
    *advice = (struct plan_advice){.known = true, .urgent = urgent};
    if (!option.size)
        return;
    plan->destination = plan->place_of[option.pool];
    const struct plan_place *place = &job->places[plan->destination];
    for (int i = 0; i < situation->group_count; i++)
        advice->sizes[i] = spread_group_floor(&situation->groups[i]);
    advice->sizes[place->group] = int_max(
        option.size - plan_left_elsewhere(situation, place->group), advice->sizes[place->group]);

    /* Workers that are already there need no steering. The rest move by way of size 0. */
    int size = situation_size(situation);
    bool is_there = plan_option_equal(option, plan->problem.current) &&
                    situation_count(situation).running >= size;
    /* A type cannot be measured while some workers are on another. */
    is_there &= !plan->problem.pools[option.pool].guess || place->workers >= size;
    advice->moves = job->steers && !place->is_selected && !is_there;
    advice->by_stop = advice->moves && size && plan->can_stop;
    if (advice->by_stop)
        plan->stays = why_not_regrown(job, plan->destination, option.size);
}

static void advise_verdict(const struct plan_job *job, struct plan *plan)
{
    const struct plan_problem *problem = &plan->problem;
    const struct plan_verdict *verdict = &plan->verdict;
    bool is_fixed = job->situation->restart.fixed;
    struct plan_option option = verdict->choice.size ? verdict->choice
                                : is_fixed           ? wait_on_spot(job, plan)
                                                     : ask_while_waiting(job, plan);
    if (is_fixed && !option.size) {
        advise_no_change(job, plan);
        return;
    }
    int size = situation_size(job->situation);
    bool urgent = verdict->urgent && verdict->choice.size;
    bool must_regrow = plan_rate(problem, option) * plan_hours(problem->deadline - problem->now) <
                       problem->work_left;
    if (option.size < size && (!option.size || must_regrow) && !urgent)
        plan->stays = why_not_regrown(job, plan->asked, size);
    if (!plan->stays)
        advise(job, plan, option, urgent);
}

/* Spot goes first. Then the dearer GPU type does, as it is the likelier to meet the deadline. */
static bool is_tried_before(const struct plan_pool *a, const struct plan_pool *b)
{
    if (plan_same_type(a, b))
        return a->price < b->price;
    return a->spot != b->spot ? a->spot : a->price > b->price;
}

/* With no rate to go by, the job must first run somewhere. */
static void advise_first_run(const struct plan_job *job, struct plan *plan)
{
    const struct plan_problem *problem = &plan->problem;
    int best = -1;
    for (int i = 0; i < problem->pool_count; i++)
        if (problem->pools[i].capacity >= problem->sizes[0] &&
            (best < 0 || is_tried_before(&problem->pools[i], &problem->pools[best])))
            best = i;
    if (!problem->current.size && best >= 0)
        advise(job, plan, (struct plan_option){best, problem->sizes[0]}, false);
}

void plan_clear_advice(struct plan *plan)
{
    plan->verdict = (struct plan_verdict){0};
    plan->advice = (struct plan_advice){0};
    plan->destination = -1;
    plan->stays = NULL;
}

void plan_advise(const struct plan_job *job, const struct plan_table *table, struct plan *plan)
{
    plan_clear_advice(plan);
    if (plan->fault == PLAN_NO_RATE)
        advise_first_run(job, plan);
    if (!plan->fault) {
        plan_choose(table, &plan->problem, &plan->verdict);
        if (!plan->verdict.known)
            plan->fault = PLAN_NO_ROOM;
        else if (!table && !plan->verdict.urgent && plan_is_worth_solving(&plan->problem))
            advise_no_change(job, plan);
        else
            advise_verdict(job, plan);
    }
    if (plan->stays)
        advise_no_change(job, plan);
}
