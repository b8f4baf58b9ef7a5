#include "policy/plan/plan.h"

#include "base/number.h"
#include "policy/plan/table.h"

#include <math.h>
#include <string.h>

#define KEY(field, kind) SETTING(struct plan_settings, field, kind)

static void check_settings(void *values, struct faults *faults)
{
    const struct plan_settings *settings = values;
    if (settings->steer_type && !settings->steer)
        setting_fault(faults, settings, "steer_type", "steer_type needs steer; add steer = true;");
}

const struct section plan_section = {
    .name = "plan",
    .size = sizeof(struct plan_settings),
    .check = check_settings,
    .settings =
        (const struct setting[]){
            {KEY(restart_cost, DURATION), .fallback = "10m", .most = DAY},
            {KEY(margin, DURATION), .fallback = "15m"},
            {KEY(scaling, REAL), .fallback = "0.9", .least = 0.01, .most = 1},
            {KEY(move_cost, MONEY), .fallback = "0"},
            {KEY(steer, BOOL), .fallback = "false"},
            {KEY(steer_type, BOOL), .fallback = "false", .later = true},
            {KEY(suspend, BOOL), .fallback = "false"},
            {0},
        },
};

/* Hours of rounding error that do not make a job late. */
static const double grace = 1e-7;
/* How far the guess for an untried GPU type is off: as the deviation of its log, and at worst. */
static const double usual_miss = 0.5, widest_miss = 4;
/* Outages bring cheaper chances to try a type, and a trial uses up slack. */
static const double trial_discount = 0.5;
static const double most_trial_risk = 0.4; /* of losing the pool before its rate is known */
static const double most_premium = 0.03;   /* for insurance in a pool that has never failed */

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

bool plan_has_net(const struct plan_problem *problem)
{
    for (int i = 0; i < problem->pool_count; i++)
        if (!problem->pools[i].spot && problem->pools[i].capacity >= problem->sizes[0])
            return true;
    return false;
}

typedef double rate_function(const struct plan_problem *problem, struct plan_option option);

/* One way of judging time: by measured rates alone, or by the best guesses. */
struct reckoning {
    const struct plan_problem *problem;
    rate_function *rate;
    double left, look, restart; /* hours */
    double net_rate;            /* of the fastest option that there is sure to be room for */
    int net_pool;
};

static void find_net(struct reckoning *reckoning, rate_function *rate)
{
    const struct plan_problem *problem = reckoning->problem;
    bool has_net = plan_has_net(problem);
    for (int pool = 0; pool < problem->pool_count; pool++) {
        if (has_net && problem->pools[pool].spot)
            continue;
        int room = has_net ? problem->pools[pool].capacity : MOST_WORKERS;
        int largest = plan_largest_on_demand(problem, pool);
        double fastest = 0;
        for (int i = 0; i < problem->size_count && problem->sizes[i] <= room; i++)
            if (problem->sizes[i] <= largest || fastest <= 0)
                fastest =
                    fmax(fastest, rate(problem, (struct plan_option){pool, problem->sizes[i]}));
        if (fastest > reckoning->net_rate) {
            reckoning->net_rate = fastest;
            reckoning->net_pool = pool;
        }
    }
}

static double worst_untried_rate(const struct plan_problem *problem, struct plan_option option)
{
    return problem->pools[option.pool].guess ? plan_rate(problem, option) / widest_miss : 0;
}

static struct reckoning reckon(const struct plan_problem *problem, rate_function *rate)
{
    struct reckoning reckoning = {
        .problem = problem,
        .rate = rate,
        .left = plan_hours(problem->deadline - problem->now) + grace,
        .look = plan_hours(problem->look),
        .restart = plan_hours(plan_pace_slow_restart(&problem->pace)),
    };
    find_net(&reckoning, rate);
    /* A job with time for the worst case need not go on demand only to measure a GPU type. */
    if (reckoning.net_rate <= 0)
        find_net(&reckoning, worst_untried_rate);
    return reckoning;
}

static double stall_of(const struct reckoning *reckoning, struct plan_option option)
{
    return stall_before(reckoning->problem, option, reckoning->restart);
}

/* Hours to the end if nothing interrupts the option. */
static double finish_of(const struct reckoning *reckoning, struct plan_option option)
{
    double rate = reckoning->rate(reckoning->problem, option);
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
    double work = problem->work_left - reckoning->rate(problem, option) * working;
    /* Even a job that waits may have to be stopped, as its Pending workers can start unasked. */
    const struct plan_pool *pool = &problem->pools[option.pool];
    bool is_there =
        option.size && !pool->spot && plan_same_type(pool, &problem->pools[reckoning->net_pool]);
    double stop = is_there ? 0 : plan_hours(problem->stop);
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
    int trial_sizes[MOST_PLAN_POOLS]; /* by pool; 0 for none */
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

static double cost_to_end(const struct decision_context *hearing, struct candidate candidate)
{
    const struct plan_problem *problem = hearing->proven.problem;
    struct plan_option option = candidate.option;
    return problem->pools[option.pool].price * option.size * candidate.finish +
           move_cost(problem, problem->region, option.pool);
}

static struct candidate weigh(const struct decision_context *hearing, struct plan_option option)
{
    const struct plan_problem *problem = hearing->proven.problem;
    struct candidate candidate = {option, .finish = finish_of(&hearing->guessed, option)};
    bool untried = option.size && option.size == hearing->trial_sizes[option.pool];
    candidate.standing = is_safe(&hearing->proven, option)               ? STANDING_SAFE
                         : untried && is_safe(&hearing->guessed, option) ? STANDING_TRIAL
                         : candidate.finish <= hearing->guessed.left     ? STANDING_IN_TIME
                                                                         : STANDING_LATE;
    if (hearing->table)
        candidate.cost = plan_table_cost(hearing->table, problem, option);
    else if (option.size)
        candidate.cost = cost_to_end(hearing, candidate);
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
static int find_trial_size(const struct decision_context *hearing, int pool)
{
    const struct plan_problem *problem = hearing->proven.problem;
    for (int i = 0; i < problem->size_count; i++) {
        struct plan_option option = {pool, problem->sizes[i]};
        double rate = plan_rate(problem, option);
        if (plan_proven_rate(problem, option) <= 0 && rate > hearing->proven.net_rate &&
            rate * hearing->guessed.left >= problem->work_left)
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
            plan_proven_rate(problem, option) > 0 && !problem->pools[option.pool].spot)
            candidate.standing = STANDING_IN_TIME;
        offer(hearing, candidate);
    }
}

/* The mean of what is saved on each unit of work, if a type is kept only when it proves cheaper. */
static double expected_saving(double price, double guess)
{
    double gap = log(price / guess) / usual_miss;
    return (price * erfc(-gap / M_SQRT2) -
            guess * exp(usual_miss * usual_miss / 2) * erfc((usual_miss - gap) / M_SQRT2)) /
           2;
}

/* What it is worth to run on an untried type until its rate is known, less what that costs. */
static double worth_of_trial(const struct decision_context *hearing, struct plan_option option)
{
    const struct reckoning *proven = &hearing->proven;
    const struct plan_problem *problem = proven->problem;
    const struct plan_pool *pool = &problem->pools[option.pool];
    struct plan_option usual = hearing->best.option;
    double away = stall_of(proven, option) + plan_hours(problem->warmup) + proven->look;
    double back = plan_hours(problem->stop) + proven->restart, left = proven->left - away;

    /* A job that will be well late anyway tries the fastest type that may yet save it. */
    double rate = plan_rate(problem, option);
    if (hearing->best.finish > proven->left + plan_hours(problem->margin) + away + back &&
        hearing->best.standing == STANDING_LATE)
        return rate * widest_miss * left >= problem->work_left ? rate : 0;
    if (proven->net_rate * (left - back - proven->look) < problem->work_left)
        return 0;

    double age = plan_hours(problem->now - pool->market.since);
    if (pool->spot &&
        plan_market_flip(&pool->market, true, age, pool->market.share, away) > most_trial_risk)
        return 0;
    double price =
        usual.size ? plan_work_price(problem, usual) : hearing->best.cost / problem->work_left;
    double saving = expected_saving(price, plan_work_price(problem, option)) * problem->work_left *
                    (pool->spot ? pool->market.share : 0.5);
    return saving * trial_discount - away * pool->price * option.size -
           back * problem->pools[usual.pool].price * usual.size -
           2 * move_cost(problem, problem->region, option.pool);
}

static void prefer(struct decision_context *hearing, struct candidate candidate)
{
    if (plan_option_equal(candidate.option, hearing->best.option))
        return;
    hearing->second = hearing->best;
    hearing->best = candidate;
}

static void try_new_type(struct decision_context *hearing)
{
    const struct plan_problem *problem = hearing->proven.problem;
    struct plan_option usual = hearing->best.option, best = usual;
    if (hearing->best.standing == STANDING_NONE || (usual.size && problem->pools[usual.pool].guess))
        return;
    double most = 0;
    for (int i = 0; i < problem->pool_count; i++) {
        struct plan_option option = {i, usual.size ? usual.size : problem->sizes[0]};
        if (!problem->pools[i].guess || problem->pools[i].capacity < option.size)
            continue;
        double worth = worth_of_trial(hearing, option);
        if (worth > most) {
            most = worth;
            best = option;
        }
    }
    prefer(hearing, weigh(hearing, best));
}

/* A size or a type that is given up before it has been measured would only be tried again. */
static bool is_on_trial(const struct decision_context *hearing, const struct candidate *present)
{
    const struct plan_problem *problem = hearing->proven.problem;
    struct plan_option option = present->option;
    if (!option.size || problem->pools[option.pool].has_failed)
        return false;
    if (problem->pools[option.pool].guess && is_listed(problem, option.size))
        return present->standing <= STANDING_TRIAL || hearing->best.standing == STANDING_LATE;
    return option.size == hearing->trial_sizes[option.pool] && present->standing <= STANDING_TRIAL;
}

static struct candidate weigh_to_end(const struct decision_context *hearing,
                                     struct plan_option option)
{
    struct candidate candidate = weigh(hearing, option);
    candidate.cost = cost_to_end(hearing, candidate);
    return candidate;
}

/* A size within one doubling of a measured one is given the chance to prove just as efficient. */
static double least_cost_to_end(const struct decision_context *hearing, struct candidate candidate)
{
    const struct plan_problem *problem = hearing->proven.problem;
    struct plan_option option = candidate.option, measured = option;
    measured.size =
        profile_largest_trusted(&problem->pace.profile, problem->pools[option.pool].gpu_type) / 2;
    if (problem->pace.assumed || option.size <= measured.size || option.size > 2 * measured.size)
        return candidate.cost;
    return candidate.cost - problem->work_left * (plan_work_price(problem, option) -
                                                  plan_work_price(problem, measured));
}

/*
 * The table expects outages, and works ahead at a wasteful size to insure against them. In a pool
 * that has shown none, only insurance that is nearly free is bought.
 */
static void drop_insurance(struct decision_context *hearing)
{
    const struct plan_problem *problem = hearing->proven.problem;
    struct plan_option insured = hearing->best.option;
    const struct plan_pool *pool = &problem->pools[insured.pool];
    if (!insured.size || !pool->spot || !plan_market_is_steady(&pool->market) ||
        hearing->best.standing > STANDING_TRIAL)
        return;
    struct candidate own = weigh_to_end(hearing, insured), chosen = own;
    double least = own.cost;
    for (int i = problem->size_count - 1; i >= 0; i--) {
        struct candidate other =
            weigh_to_end(hearing, (struct plan_option){insured.pool, problem->sizes[i]});
        if (other.option.size >= insured.size || other.standing > own.standing ||
            other.finish > hearing->guessed.left)
            continue;
        least = fmin(least, other.cost);
        if (least_cost_to_end(hearing, chosen) > least * (1 + most_premium))
            chosen = other;
    }
    if (chosen.option.size != insured.size) {
        hearing->best = chosen;
        hearing->second = own;
    }
}

void plan_choose(const struct plan_table *table, const struct plan_problem *problem,
                 struct plan_verdict *verdict)
{
    *verdict = (struct plan_verdict){.cost = NAN, .runner_up_cost = NAN};
    if (problem->work_left <= 0 || !problem->size_count || !problem->pace.profile.count)
        return;
    verdict->has_net = plan_has_net(problem);
    struct decision_context hearing = {
        .table = table,
        .proven = reckon(problem, plan_proven_rate),
        .guessed = reckon(problem, plan_rate),
    };
    bool has_trial = false;
    for (int i = 0; i < problem->pool_count; i++) {
        hearing.trial_sizes[i] = find_trial_size(&hearing, i);
        has_trial |= hearing.trial_sizes[i] > 0;
    }
    offer_all(&hearing, false);

    /* The net forbids waiting, but would allow it if a faster size were proven: so prove one. */
    if (table && hearing.cheapest.standing != STANDING_SAFE && !hearing.cheapest.option.size &&
        has_trial && hearing.guessed.net_rate > hearing.proven.net_rate &&
        is_safe(&hearing.guessed, hearing.cheapest.option))
        offer_all(&hearing, true);

    drop_insurance(&hearing);
    struct candidate present = weigh(&hearing, problem->current);
    if (is_on_trial(&hearing, &present))
        prefer(&hearing, present);
    else
        try_new_type(&hearing);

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
    verdict->trial = verdict->choice.size && plan_proven_rate(problem, verdict->choice) <= 0;
    verdict->cost = isfinite(hearing.best.cost) ? hearing.best.cost : NAN;
    if (hearing.second.standing != STANDING_NONE && isfinite(hearing.second.cost)) {
        verdict->runner_up = hearing.second.option;
        verdict->runner_up_cost = hearing.second.cost;
    }
}
