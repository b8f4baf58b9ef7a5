#include "policy/profile/observe.h"

#include "base/number.h"

#include <math.h>

/* A save waits for the step under way, so the next may well be slower than any that was seen. */
static msec cautious_save_time(const struct profile *profile, msec grace)
{
    msec longest = profile ? profile->save.longest : 0;
    /* Workers that were killed show only that the save takes longer. */
    return longest && longest < grace ? time_earliest(longest + longest / 2, grace) : 0;
}

static int sizes_measured(const struct profile_view *view)
{
    int count = 0;
    for (int i = 0; view->profile && i < view->profile->count; i++) {
        const struct profile_point *point = &view->profile->points[i];
        count += profile_find(view->profile, view->gpu_type, point->size) == point;
    }
    return count;
}

static struct fact efficiency(const struct profile_view *view, int size)
{
    const struct profile_point *at = profile_find(view->profile, view->gpu_type, size);
    if (!at)
        return fact_unknown("its rate at this size has not been measured");
    if (size == 1)
        return fact_known(1, 0);
    if (sizes_measured(view) < 2)
        return fact_unknown("its rate has been measured at one size only");
    int below = 0;
    for (int i = 0; i < view->profile->count; i++) {
        int other = view->profile->points[i].size;
        if (other < size && profile_find(view->profile, view->gpu_type, other))
            below = int_max(below, other);
    }
    below = below ? below : (size + 1) / 2;
    double rate = profile_speed(view->profile, view->gpu_type, below).rate;
    return fact_known(round(profile_gain(below, rate, size, at->rate) * 100) / 100, 0);
}

/* The owner chose that size, so it gets the benefit of the doubt. */
static struct comeback_terms weigh_comeback(const struct profile_view *view, int size, int had)
{
    struct comeback_terms terms = {0};
    if (had <= size || !size)
        return terms;
    struct speed now = profile_speed(view->profile, view->gpu_type, size);
    struct speed then = profile_speed(view->profile, view->gpu_type, had);
    if (now.basis < SPEED_FITTED || then.basis < SPEED_FITTED)
        return terms;
    if (view->work_known)
        terms.minutes_left = (int)fmin(floor(view->work_left / now.rate * 60) + 1, 1e6);
    double gain = profile_gain(size, now.rate, had, then.rate * (1 + hypot(now.error, then.error)));
    if (sizes_measured(view) > 1)
        terms.wasted_percent = (int)lround(100 * fmin(fmax(1 - gain, 0), 1));
    return terms;
}

/* The fastest measured size from `least` up to `size`, if it is clearly faster than that. */
static int find_faster(const struct profile_view *view, int least, int size)
{
    struct speed here = profile_speed(view->profile, view->gpu_type, size);
    int faster = 0;
    double best = 0;
    for (int i = 0; here.basis == SPEED_MEASURED && i < view->profile->count; i++) {
        int other = view->profile->points[i].size;
        struct speed there = profile_speed(view->profile, view->gpu_type, other);
        if (other >= least && other < size && there.basis == SPEED_MEASURED && there.rate > best &&
            there.rate > here.rate * (1 + hypot(there.error, here.error))) {
            faster = other;
            best = there.rate;
        }
    }
    return faster;
}

void profile_observe(const struct profile_view *view, const struct policy *policy,
                     const struct job_state *state, struct situation *situation,
                     struct facts *facts, struct efficient_advice *advice)
{
    int size = situation_size(situation);
    /* Where training copes with a worker leaving, it is not SIGTERM that makes it save. */
    situation->save_time =
        situation->restart.copes ? 0 : cautious_save_time(view->profile, situation->grace);
    situation->restart_cost = profile_restart_cost(view->profile, 0);
    situation->comeback = weigh_comeback(view, size, state->migration.comeback);
    facts->of[FACT_JOB_EFFICIENCY] = efficiency(view, situation_running(situation));
    facts->of[FACT_JOB_RESTART_COST] =
        view->profile && view->profile->restart.count
            ? fact_known((double)situation->restart_cost / SECOND, 0)
            : fact_unknown("no restart of the job has been timed yet");

    *advice = (struct efficient_advice){0};
    if (policy_scales(policy, SCALE_EFFICIENT))
        efficient_advise(view, policy, situation, state, advice);
    situation->efficient_size = advice->size;
    situation->faster_size = advice->size ? find_faster(view, advice->size, size) : 0;
}
