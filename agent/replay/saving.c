#include "agent/replay/saving.h"

#include <math.h>

/* Runs whose useful work differs by less than this share did the same work. */
static const double same_work = 0.01;
/* A cheaper baseline whose jobs take this many times as long has paid in time. */
static const double much_longer = 1.25;

struct replay_total replay_total_of(const struct scenario_job *first,
                                    const struct replay_result *results, size_t count)
{
    struct replay_total total = {0};
    struct replay_result *sum = &total.sum;
    double completion = 0;
    int finite = 0;
    for (size_t i = 0; i < count; i++) {
        const struct replay_result *result = &results[i];
        sum->spot_cost += result->spot_cost;
        sum->on_demand_cost += result->on_demand_cost;
        sum->restart_cost += result->restart_cost;
        sum->move_cost += result->move_cost;
        sum->unused_cost += result->unused_cost;
        sum->work_hours += result->work_hours;
        sum->useful_work += result->useful_work;
        sum->gpu_hours += result->gpu_hours;
        sum->stalled += result->stalled;
        sum->unpriced += result->unpriced;
        sum->resizes += result->resizes;
        sum->restarts += result->restarts;
        sum->evictions += result->evictions;
        total.deadlines += first[i].deadline != 0;
        total.missed_deadlines += result->missed_deadline;
        if (!first[i].job->work)
            continue;
        finite++;
        completion += result->finished ? (double)(result->ended - first[i].submitted) : NAN;
    }
    total.mean_completion = finite ? completion / finite / SECOND : NAN;
    return total;
}

double replay_cost_per_work(const struct replay_total *total)
{
    return total->sum.useful_work > 0 ? replay_cost(&total->sum) / total->sum.useful_work : NAN;
}

static void name_differences(const struct replay_total *policy, const struct replay_total *baseline,
                             struct buf *out)
{
    double ours = policy->sum.useful_work, theirs = baseline->sum.useful_work;
    if (fabs(ours - theirs) > same_work * fmax(ours, theirs))
        buf_printf(out, "did %.1f hours of useful work to the policy's %.1f", theirs, ours);
    int missed = baseline->missed_deadlines;
    if (missed || policy->missed_deadlines)
        buf_printf(out, "%smissed %d deadline%s", *buf_text(out) ? " and " : "", missed,
                   text_plural(missed));
    if (policy->missed_deadlines)
        buf_printf(out, " to the policy's %d", policy->missed_deadlines);
    if (!*buf_text(out) && !baseline->deadlines &&
        replay_cost(&baseline->sum) < replay_cost(&policy->sum) &&
        baseline->mean_completion > much_longer * policy->mean_completion)
        buf_printf(out, "took %.1f times as long to finish a job",
                   baseline->mean_completion / policy->mean_completion);
}

struct replay_saving replay_saving_of(const struct replay_total *policy,
                                      const struct replay_total *baseline)
{
    struct replay_saving saving = {.amount = NAN, .per_work = NAN};
    AUTO_BUF caveat = BUF(KIB);
    msec unpriced = time_latest(policy->sum.unpriced, baseline->sum.unpriced);
    if (unpriced) {
        buf_printf(&caveat, "cannot be compared, as a price was not known for %s",
                   duration_format(unpriced).text);
    } else {
        saving.amount = replay_cost(&baseline->sum) - replay_cost(&policy->sum);
        saving.per_work = 1 - replay_cost_per_work(policy) / replay_cost_per_work(baseline);
        name_differences(policy, baseline, &caveat);
    }
    text_copy(saving.caveat, sizeof saving.caveat, buf_text(&caveat));
    return saving;
}
