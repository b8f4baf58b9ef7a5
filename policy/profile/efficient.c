#include "policy/profile/efficient.h"

#include "base/number.h"
#include "policy/bounds.h"
#include "policy/migration/migration.h"

#include <math.h>
#include <string.h>

static const double steady_error = 0.04; /* a noisier rate is measured for longer... */
static const int most_warmups = 4;       /* ...up to this many times `warmup` */
static const double flat_gain = 0.1;
/* A trial must differ from a measured size by more than this, and leave more to find out. */
static const double least_step = 1.2, least_gap = 1.5;
/* Most jobs of up to this size gain by a doubling, and most larger ones do not. */
static const int small_job = 4;

struct search {
    const struct profile_view *view;
    const struct policy *policy;
    struct bounds bounds;
    struct profile curve; /* the allowed sizes that are measured well, in order, as of one type */
    int size;
    msec restart_cost;
};

static struct speed speed_at(const struct search *search, int size)
{
    return profile_speed(&search->curve, "", size);
}

static double hours_of(msec span)
{
    return (double)span / HOUR;
}

static bool is_measured_well(const struct search *search, const struct profile_point *point)
{
    double least = fmin(hours_of(search->policy->warmup), 0.5) * 0.999;
    return point->hours >= least * most_warmups ||
           (point->hours >= least &&
            profile_speed(search->view->profile, point->gpu_type, point->size).error <=
                steady_error);
}

/* A slow spell at the present size is no sign that another size would do better. */
static double usual_rate(const struct profile_point *point)
{
    return point->usual ? point->usual : point->rate;
}

/* From the rates on one type to those on the present one; 1 if no size has had both. */
static double type_factor(const struct profile_view *view, const char *gpu_type)
{
    const struct profile *profile = view->profile;
    for (int i = 0; i < profile->count; i++) {
        const struct profile_point *other = &profile->points[i];
        const struct profile_point *own = profile_find(profile, view->gpu_type, other->size);
        if (own && text_equal(other->gpu_type, gpu_type))
            return usual_rate(own) / usual_rate(other);
    }
    return 1;
}

/* All types count, or a job whose growth lands on another type would try the same size for ever. */
static void take_curve(struct search *search)
{
    const struct profile *profile = search->view->profile;
    struct profile *curve = &search->curve;
    for (int i = 0; profile && i < profile->count; i++) {
        struct profile_point point = profile->points[i];
        const struct profile_point *own = profile_find(profile, search->view->gpu_type, point.size);
        if (!bounds_allow(&search->bounds, point.size) || !is_measured_well(search, &point) ||
            (own && own != &profile->points[i] && is_measured_well(search, own)) ||
            profile_find(curve, "", point.size))
            continue;
        point.rate = usual_rate(&point) * type_factor(search->view, point.gpu_type);
        *point.gpu_type = '\0';
        int place = curve->count++;
        for (; place && curve->points[place - 1].size > point.size; place--)
            curve->points[place] = curve->points[place - 1];
        curve->points[place] = point;
    }
}

static double gain(const struct search *search, int from, int to)
{
    return profile_gain(from, speed_at(search, from).rate, to, speed_at(search, to).rate);
}

static double gain_error(const struct search *search, int from, int to)
{
    struct speed low = speed_at(search, from), high = speed_at(search, to);
    return hypot(low.error, high.error) * high.rate / low.rate / ((double)to / from - 1);
}

/* A step within the error of the limit goes to the present size, so noise resizes nothing. */
static int find_best(const struct search *search, struct efficient_advice *advice)
{
    int best = search->curve.points[0].size;
    for (int i = 1; i < search->curve.count; i++) {
        int size = search->curve.points[i].size;
        struct efficient_step step = {best, size, gain(search, best, size)};
        double doubt = fmin(gain_error(search, best, size), 0.1);
        if (step.gain + (size <= search->size ? doubt : -doubt) >=
            fmin(search->policy->min_efficiency, 1 - (size <= search->size ? 0 : 2 * doubt))) {
            advice->passed = step;
            advice->failed = (struct efficient_step){0};
            best = size;
        } else if (!advice->failed.to) {
            advice->failed = step;
        }
    }
    return best;
}

/* Each of these gives a size that is worth a trial, or 0. */

static int try_larger(const struct search *search, int best)
{
    int next = bounds_at_least(&search->bounds, best + 1);
    int sizes[] = {bounds_at_most(&search->bounds, 2 * best),
                   bounds_at_most(&search->bounds, best + best / 2)};
    for (size_t i = 0; next > 0 && i < COUNT_OF(sizes); i++) {
        int size = int_max(sizes[i], next);
        if (search->curve.count == 1 || gain(search, best, size) + gain_error(search, best, size) >=
                                            search->policy->min_efficiency)
            return size;
    }
    return 0;
}

static int try_smaller(const struct search *search, int best)
{
    int next = bounds_at_most(&search->bounds, best - 1);
    int size = int_min(bounds_at_least(&search->bounds, (best + 1) / 2), next);
    if (size <= 0)
        return 0;
    bool is_sure =
        search->curve.count > 1 && gain(search, size, best) - gain_error(search, size, best) / 2 >=
                                       search->policy->min_efficiency;
    return is_sure ? 0 : size;
}

/* All that a failed step gained may have come from its first few workers. */
static int try_within_failed(const struct search *search, const struct efficient_step *step)
{
    double could_pass = (step->to - step->from) * step->gain / search->policy->min_efficiency;
    int most = (int)fmin(step->from + fmax(could_pass, 0), (step->from + step->to) / 2.0);
    int size = bounds_at_most(&search->bounds, most);
    return step->to > least_gap * step->from && size >= least_step * step->from ? size : 0;
}

/* If the curve is flat after a step that passed, it may be flat within that step too. */
static int try_within_passed(const struct search *search, const struct efficient_advice *advice)
{
    const struct efficient_step *step = &advice->passed;
    if (advice->failed.gain > flat_gain || step->to <= least_gap * step->from)
        return 0;
    int size = bounds_at_least(
        &search->bounds, (int)lround(step->from + (step->to - step->from) * fmin(step->gain, 1)));
    return size > step->from && size < step->to && !profile_find(&search->curve, "", size) ? size
                                                                                           : 0;
}

/* The first trial may be blocked for good, as by a lack of room. The other is then made. */
static bool grows_first(const struct search *search)
{
    const struct policy *policy = search->policy;
    msec patience = 2 * (policy->warmup + policy->scale_out_interval) + policy->pending_timeout;
    const struct profile_point *only = search->curve.points;
    return (only->size <= small_job) == (only->hours < fmin(hours_of(patience), 1.9));
}

static int find_trial(const struct search *search, int best, const struct efficient_advice *advice)
{
    int smaller = advice->passed.to ? 0 : try_smaller(search, best);
    if (!advice->failed.to) {
        int larger = smaller && !grows_first(search) ? 0 : try_larger(search, best);
        return larger ? larger : smaller;
    }
    int within = try_within_failed(search, &advice->failed);
    return within ? within : advice->passed.to ? try_within_passed(search, advice) : smaller;
}

/* Growth is for time and a shrink is for GPU time. A trial may have to be taken back. */
static bool repays(const struct search *search, int size, bool is_trial)
{
    const struct policy *policy = search->policy;
    if (size == search->size || !search->size || !search->view->work_known)
        return true;
    struct speed there = speed_at(search, size);
    double rate = speed_at(search, search->size).rate;
    double left = search->view->work_left / rate, then = search->view->work_left / there.rate;
    double lost = hours_of(search->restart_cost) * (1 + is_trial);
    if (is_trial && left < lost + hours_of(2 * policy->warmup))
        return false;
    if (size > search->size)
        return then + lost < left;
    if (is_trial)
        then = fmax(then / (1 + there.error), left);
    return (then + lost) * size + (is_trial ? lost / 2 * (search->size - size) : 0) <
           left * search->size;
}

static void choose(const struct search *search, struct efficient_advice *advice)
{
    int best = find_best(search, advice), trial = find_trial(search, best, advice);
    bool is_measuring = search->size && !profile_find(&search->curve, "", search->size) &&
                        bounds_allow(&search->bounds, search->size);
    advice->wanted = trial ? trial : best;
    /* A size that it has anyway, as after a loss, is measured at no cost. */
    if (is_measuring && (trial == search->size || search->curve.count == 1)) {
        advice->why = EFFICIENT_MEASURING;
        advice->size = search->size;
    } else if (trial && repays(search, trial, true)) {
        advice->why = EFFICIENT_TRIAL;
        advice->size = trial;
    } else {
        advice->size = repays(search, best, false) ? best : search->size;
        advice->why = advice->size == advice->wanted || advice->size != search->size
                          ? EFFICIENT_BEST
                          : EFFICIENT_TOO_LATE;
    }
}

void efficient_advise(const struct profile_view *view, const struct policy *policy,
                      const struct situation *situation, const struct job_state *state,
                      struct efficient_advice *advice)
{
    struct search search = {
        .view = view,
        .policy = policy,
        .size = situation_size(situation),
        .restart_cost = restart_cost_expected(policy, situation),
    };
    *advice = (struct efficient_advice){0};
    bounds_of(policy, situation, &search.bounds);
    if (search.bounds.conflict)
        return;
    take_curve(&search);
    if (search.curve.count)
        choose(&search, advice);

    if (advice->size && (advice->why != EFFICIENT_MEASURING || advice->wanted == search.size))
        return;
    int had = search.size ? state->owed : int_max(state->initial, 1);
    if (state->migration.comeback > search.size) {
        *advice = (struct efficient_advice){0};
    } else if (had > search.size) {
        advice->why = EFFICIENT_RESUMES;
        advice->size = had;
    }
}

static void describe_step(const struct efficient_step *step, const char *lead, char *text,
                          size_t size)
{
    size_t used = strlen(text);
    if (step->to)
        text_format(text + used, size - used, "%sfrom %d to %d each added worker gives %.0f%%",
                    lead, step->from, step->to, fmax(step->gain, 0) * 100);
}

void efficient_describe(const struct efficient_advice *advice, char *text, size_t size)
{
    switch (advice->why) {
    case EFFICIENT_UNKNOWN:
        text_copy(text, size, "its rate has not been measured for long enough");
        return;
    case EFFICIENT_RESUMES:
        text_copy(text, size, "too little has been measured, so it goes back to its size");
        return;
    case EFFICIENT_MEASURING:
        text_format(text, size, "its rate at size %d is being measured", advice->size);
        return;
    case EFFICIENT_TRIAL:
        text_format(text, size, "size %d is worth a trial", advice->size);
        break;
    case EFFICIENT_BEST:
        text_format(text, size, "its efficient size is %d", advice->size);
        break;
    case EFFICIENT_TOO_LATE:
        text_format(text, size, "too little work is left for size %d to repay the restart",
                    advice->wanted);
        return;
    }
    describe_step(&advice->passed, ": ", text, size);
    describe_step(&advice->failed, advice->passed.to ? ", and " : ": ", text, size);
}
