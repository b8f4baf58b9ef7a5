#include "policy/plan/plan.h"

#include "base/number.h"
#include "policy/plan/table.h"

#include <math.h>
#include <string.h>

#define KEY(field, kind) SETTING(struct plan_settings, field, kind)

const struct section plan_section = {
    .name = "plan",
    .size = sizeof(struct plan_settings),
    .settings =
        (const struct setting[]){
            {KEY(restart_cost, DURATION), .fallback = "10m", .most = DAY},
            {KEY(margin, DURATION), .fallback = "15m"},
            {KEY(scaling, REAL), .fallback = "0.9", .least = 0.01, .most = 1},
            {KEY(move_cost, MONEY), .fallback = "0"},
            {KEY(steer, BOOL), .fallback = "false"},
            {KEY(suspend, BOOL), .fallback = "false"},
            {0},
        },
};

/* Hours of rounding error that do not make a job late. */
static const double grace = 1e-7;

void plan_take_bounds(struct plan_problem *problem, const struct bounds *bounds, int initial)
{
    problem->may_wait = bounds->floor == 0;
    problem->size_count = 0;
    int least = bounds->conflict ? -1 : bounds_at_least(bounds, 1);
    if (least < 0)
        return;
    bool unbounded = bounds->cap > MOST_WORKERS - bounds->step;
    int most = unbounded ? int_max(bounds_at_most(bounds, initial), least) : bounds->cap;
    /* Evenly spaced by ratio, as rates are. */
    for (int size = least; size > 0 && size <= most;) {
        problem->sizes[problem->size_count++] = size;
        int places = MOST_PLAN_SIZES - problem->size_count;
        if (!places)
            break;
        int ideal = (int)lround(size * pow((double)most / size, 1.0 / places));
        size = bounds_at_least(bounds, int_max(ideal, size + 1));
    }
}

void plan_include_size(struct plan_problem *problem, int size)
{
    int place = 0, count = problem->size_count, *sizes = problem->sizes;
    while (place < count && sizes[place] < size)
        place++;
    if (size <= 0 || (place < count && sizes[place] == size))
        return;
    if (count < MOST_PLAN_SIZES)
        memmove(sizes + place + 1, sizes + place,
                (size_t)(problem->size_count++ - place) * sizeof size);
    else
        place = int_clamp(place, 1, count - (place < count ? 2 : 1));
    sizes[place] = size;
}

/* One way of judging time: by measured rates alone, or by the best guesses. */
struct reckoning {
    const struct plan_problem *problem;
    double (*rate)(const struct plan_pace *pace, int size);
    double left, look, restart; /* hours */
    double net_rate;            /* of the fastest size that there is sure to be room for */
};

static struct reckoning reckon(const struct plan_problem *problem, bool has_net,
                               double (*rate)(const struct plan_pace *, int))
{
    struct reckoning reckoning = {
        .problem = problem,
        .rate = rate,
        .left = plan_hours(problem->deadline - problem->now) + grace,
        .look = plan_hours(problem->look),
        .restart = plan_hours(plan_pace_slow_restart(&problem->pace)),
    };
    int room = has_net ? 0 : MOST_WORKERS;
    for (int i = 0; i < problem->pool_count; i++)
        if (!problem->pools[i].spot)
            room = int_max(room, problem->pools[i].capacity);
    int largest = plan_largest_on_demand(problem);
    for (int i = 0; i < problem->size_count && problem->sizes[i] <= room; i++)
        if (problem->sizes[i] <= largest || reckoning.net_rate <= 0)
            reckoning.net_rate = fmax(reckoning.net_rate, rate(&problem->pace, problem->sizes[i]));
    return reckoning;
}

static double stall_of(const struct reckoning *reckoning, struct plan_option option)
{
    return stall_before(reckoning->problem, option, reckoning->restart);
}

/* Hours to the end if nothing interrupts the option. */
static double finish_of(const struct reckoning *reckoning, struct plan_option option)
{
    double rate = reckoning->rate(&reckoning->problem->pace, option.size);
    return rate > 0 ? stall_of(reckoning, option) + reckoning->problem->work_left / rate : INFINITY;
}

/* Whether the deadline can still be met after taking the option until the next look. */
static bool is_safe(const struct reckoning *reckoning, struct plan_option option)
{
    const struct plan_problem *problem = reckoning->problem;
    double finish = finish_of(reckoning, option);
    if (finish <= reckoning->left &&
        (!problem->pools[option.pool].spot || finish <= reckoning->look + grace))
        return true;
    double working = fmax(reckoning->look - stall_of(reckoning, option), 0);
    double work = problem->work_left - reckoning->rate(&problem->pace, option.size) * working;
    /* Even a job that waits may have to be stopped, as its Pending workers can start unasked. */
    double stop = option.size && !problem->pools[option.pool].spot ? 0 : plan_hours(problem->stop);
    double net_begins = reckoning->look + stop + reckoning->restart;
    return reckoning->net_rate > 0 && net_begins + work / reckoning->net_rate <= reckoning->left;
}

/* From the most wanted to the least. */
enum standing {
    STANDING_SAFE,
    STANDING_TRIAL,   /* safe if a rate that has not been measured is as guessed */
    STANDING_IN_TIME, /* on spot, and in time unless it is reclaimed */
    STANDING_LATE,
    STANDING_NONE,
};

struct candidate {
    struct plan_option option;
    enum standing standing;
    double cost, finish;
};

struct decision_context {
    const struct plan_table *table;
    struct reckoning proven, guessed;
    int trial_size; /* 0 for none */
    struct candidate best, second, cheapest;
};

static bool is_better(const struct candidate *a, const struct candidate *b)
{
    if (a->standing != b->standing)
        return a->standing < b->standing;
    if (a->standing == STANDING_LATE && fabs(a->finish - b->finish) > grace)
        return a->finish < b->finish;
    return a->cost < b->cost * (1 - 1e-6);
}

static struct candidate weigh(const struct decision_context *hearing, struct plan_option option)
{
    const struct plan_problem *problem = hearing->proven.problem;
    const struct plan_pool *pool = &problem->pools[option.pool];
    struct candidate candidate = {option, .finish = finish_of(&hearing->guessed, option)};
    bool untried = option.size && option.size == hearing->trial_size;
    candidate.standing = is_safe(&hearing->proven, option)               ? STANDING_SAFE
                         : untried && is_safe(&hearing->guessed, option) ? STANDING_TRIAL
                         : candidate.finish <= hearing->guessed.left     ? STANDING_IN_TIME
                                                                         : STANDING_LATE;
    if (hearing->table)
        candidate.cost = plan_table_cost(hearing->table, problem, option);
    else if (option.size)
        candidate.cost = pool->price * option.size * candidate.finish +
                         (pool->region != problem->region ? problem->move_cost : 0);
    else
        candidate.cost = INFINITY;
    return candidate;
}

static void offer(struct decision_context *hearing, struct candidate candidate)
{
    if (candidate.cost < hearing->cheapest.cost)
        hearing->cheapest = candidate;
    if (is_better(&candidate, &hearing->best)) {
        hearing->second = hearing->best;
        hearing->best = candidate;
    } else if (is_better(&candidate, &hearing->second)) {
        hearing->second = candidate;
    }
}

/* The smallest size that is not measured, and should be faster than those that are and in time. */
static int find_trial_size(const struct decision_context *hearing)
{
    const struct plan_problem *problem = hearing->proven.problem;
    for (int i = 0; i < problem->size_count; i++) {
        double rate = plan_pace_rate(&problem->pace, problem->sizes[i]);
        if (plan_pace_proven(&problem->pace, problem->sizes[i]) <= 0 &&
            rate > hearing->proven.net_rate && rate * hearing->guessed.left >= problem->work_left)
            return problem->sizes[i];
    }
    return 0;
}

static bool is_listed(const struct plan_problem *problem, int size)
{
    for (int i = 0; i < problem->size_count; i++)
        if (problem->sizes[i] == size)
            return true;
    return !size && problem->may_wait;
}

/* The present option goes first, so that it wins a tie. */
static void offer_all(struct decision_context *hearing, bool trials_are_safe)
{
    const struct plan_problem *problem = hearing->proven.problem;
    hearing->best = hearing->second = hearing->cheapest =
        (struct candidate){.standing = STANDING_NONE, .cost = INFINITY};
    for (int i = -2; i < problem->pool_count * problem->size_count; i++) {
        struct plan_option option = i == -2 ? problem->current : (struct plan_option){0};
        if (i >= 0)
            option = (struct plan_option){i / problem->size_count,
                                          problem->sizes[i % problem->size_count]};
        if ((i > -2 && plan_option_equal(option, problem->current)) ||
            !is_listed(problem, option.size) ||
            (option.size && option.size > problem->pools[option.pool].capacity))
            continue;
        struct candidate candidate = weigh(hearing, option);
        if (trials_are_safe && candidate.standing == STANDING_SAFE &&
            plan_pace_proven(&problem->pace, option.size) > 0 && !problem->pools[option.pool].spot)
            candidate.standing = STANDING_IN_TIME;
        offer(hearing, candidate);
    }
}

void plan_choose(const struct plan_table *table, const struct plan_problem *problem,
                 struct plan_verdict *verdict)
{
    *verdict = (struct plan_verdict){.cost = NAN, .runner_up_cost = NAN};
    if (problem->work_left <= 0 || !problem->size_count || !problem->pace.profile.count)
        return;
    for (int i = 0; i < problem->pool_count; i++)
        verdict->has_net |=
            !problem->pools[i].spot && problem->pools[i].capacity >= problem->sizes[0];
    struct decision_context hearing = {
        .table = table,
        .proven = reckon(problem, verdict->has_net, plan_pace_proven),
        .guessed = reckon(problem, verdict->has_net, plan_pace_rate),
    };
    hearing.trial_size = find_trial_size(&hearing);
    offer_all(&hearing, false);

    /* The net forbids waiting, but would allow it if a faster size were proven: so prove one. */
    if (table && hearing.cheapest.standing != STANDING_SAFE && !hearing.cheapest.option.size &&
        hearing.trial_size && hearing.guessed.net_rate > hearing.proven.net_rate &&
        is_safe(&hearing.guessed, hearing.cheapest.option))
        offer_all(&hearing, true);

    /* A size that is given up before it has been measured would only be tried again. */
    struct candidate present = weigh(&hearing, problem->current);
    if (present.option.size && present.option.size == hearing.trial_size &&
        present.standing <= STANDING_TRIAL &&
        !plan_option_equal(present.option, hearing.best.option)) {
        hearing.second = hearing.best;
        hearing.best = present;
    }

    double soonest = fmin(hearing.guessed.restart + problem->work_left / hearing.guessed.net_rate,
                          finish_of(&hearing.guessed, problem->current));
    verdict->slack =
        (msec)(fmax(hearing.guessed.left - soonest, -plan_hours(LONGEST_DURATION)) * (double)HOUR);
    verdict->late = soonest > hearing.guessed.left && hearing.best.standing >= STANDING_LATE;
    verdict->urgent = !is_safe(&hearing.proven, problem->current);
    if (hearing.best.standing == STANDING_NONE)
        return;
    verdict->known = true;
    verdict->choice = hearing.best.option;
    verdict->trial =
        verdict->choice.size && plan_pace_proven(&problem->pace, verdict->choice.size) <= 0;
    verdict->cost = isfinite(hearing.best.cost) ? hearing.best.cost : NAN;
    if (hearing.second.standing != STANDING_NONE && isfinite(hearing.second.cost)) {
        verdict->runner_up = hearing.second.option;
        verdict->runner_up_cost = hearing.second.cost;
    }
}
