#include "agent/replay/results.h"

#include "agent/replay/driven.h"
#include "base/number.h"

#include <math.h>

static double rounded(double value)
{
    return round(value * 1e6) / 1e6;
}

static void put_total(json_t *row, const struct replay_total *total)
{
    const struct replay_result sum = total->sum;
    json_set_real(row, "cost", rounded(replay_cost(&sum)));
    json_set_int(row, "resizes", sum.resizes);
    json_set_int(row, "missed_deadlines", total->missed_deadlines);
    json_set_real(row, "work_hours", rounded(sum.work_hours));
    json_set_real(row, "useful_work", rounded(sum.useful_work));
    json_set_real(row, "cost_per_useful_work", rounded(replay_cost_per_work(total)));
    json_set_real(row, "mean_completion_seconds", rounded(total->mean_completion));
    json_set_real(row, "gpu_hours", rounded(sum.gpu_hours));
    json_set_int(row, "restarts", sum.restarts);
    json_set_int(row, "evictions", sum.evictions);
    json_set_real(row, "minutes_lost", rounded((double)sum.stalled / MINUTE));
    json_set_real(row, "unpriced_hours", rounded(plan_hours(sum.unpriced)));
    json_set_real(row, "spot_cost", rounded(sum.spot_cost));
    json_set_real(row, "on_demand_cost", rounded(sum.on_demand_cost));
    json_set_real(row, "restart_cost", rounded(sum.restart_cost));
    json_set_real(row, "move_cost", rounded(sum.move_cost));
    json_set_real(row, "unused_cost", rounded(sum.unused_cost));
}

static struct replay_total put_run(json_t *row, const struct scenario *scenario,
                                   const struct replay_result *results)
{
    struct replay_total total =
        replay_total_of(scenario->scenario_jobs.items, results, scenario->scenario_jobs.count);
    put_total(row, &total);
    return total;
}

static void put_saving(json_t *row, const struct replay_saving *saving)
{
    json_set_real(row, "saving", rounded(saving->amount));
    json_set_real(row, "saving_per_useful_work", rounded(saving->per_work));
    json_set_text(row, "caveat", *saving->caveat ? saving->caveat : NULL);
}

static void note_reach(struct replay *replay, const struct replay_result *results)
{
    for (size_t i = 0; i < replay->scenario->scenario_jobs.count; i++) {
        struct reach *reach = &replay->reaches[i];
        reach->ended = time_latest(reach->ended, results[i].ended);
        reach->largest = int_max(reach->largest, results[i].largest);
    }
}

static void on_tick(void *context, const struct replay_tick *tick)
{
    const struct replay *replay = context;
    const struct replay_run *run = tick->run;
    const struct decision *decision = run->decision;
    if (!decision->action)
        return;
    json_t *row = json_append_object(replay->decisions);
    json_set_time(row, "time", tick->time);
    json_set_text(row, "job", run->scenario_job->job->name);
    json_set_text(row, "reason", reason_name(decision->reason));
    json_set_int(row, "from", decision->size);
    json_set_int(row, "to", decision->target);
    if (run->held.size) {
        const struct replay_site *site = replay_site_of(replay->scenario, run->held.pool);
        AUTO_FREE char *pool =
            xasprintf("%s %s%s%s", replay_is_spot(run->held.pool) ? "spot" : "on-demand",
                      site->instance_type, *site->zone ? " in " : "", site->zone);
        json_set_text(row, "pool", pool);
    }
    json_set_text(row, "message", run->message);
}

static void on_progress(void *context, double share)
{
    replay_progress_show(&((struct replay *)context)->progress, share);
}

static void on_ended(void *context, const struct replay_run *run)
{
    json_t *described = learning_describe(run);
    json_array_append_new(((struct replay *)context)->profiles,
                          described ? described : json_null());
}

static void run_policies(struct replay *replay, struct replay_result *results, json_t *report)
{
    const struct scenario *scenario = replay->scenario;
    struct replay_watcher watcher = {replay->decisions ? on_tick : NULL, on_progress, replay,
                                     on_ended};
    AUTO_JSON *profiles = replay->profiles = json_array();
    replay->progress.stage = "the policy";
    replay_simulate(scenario, &replay_policy_driver, NULL, &watcher, results);
    note_reach(replay, results);
    replay->total = put_run(report, scenario, results);
    for (size_t i = 0; i < scenario->scenario_jobs.count; i++) {
        const struct scenario_job *scenario_job = &scenario->scenario_jobs.items[i];
        json_t *row = json_append_object(json_child_array(report, "jobs"));
        json_set_text(row, "job", scenario_job->job->name);
        json_set_text(row, "policy", scenario_job->policy->name);
        struct replay_total own = replay_total_of(scenario_job, &results[i], 1);
        put_total(row, &own);
        json_set_time(row, "finished", results[i].finished ? results[i].ended : 0);
        json_set_time(row, "deadline", scenario_job->deadline);
        json_object_set(row, "profile", json_array_get(profiles, i));
    }
}

static const char *run_optimum(struct replay *replay, json_t *row)
{
    const struct scenario *scenario = replay->scenario;
    struct replay_watcher watcher = {.progress = on_progress, .context = replay};
    double cost = 0;
    /* Jobs that compete for capacity cannot all have their own best schedule. */
    bool exact = scenario->scenario_jobs.count == 1 || !scenario->settings->capacity;
    for (size_t i = 0; i < scenario->scenario_jobs.count; i++) {
        const struct scenario_job *scenario_job = &scenario->scenario_jobs.items[i];
        const struct reach *reach = &replay->reaches[i];
        msec until = scenario_job->deadline ? scenario_job->deadline
                                            : time_latest(scenario->end, reach->ended);
        int largest = scenario_job->bounds.cap < MOST_WORKERS
                          ? scenario_job->bounds.cap
                          : int_max(reach->largest, int_max(scenario_job->job->size, 1));
        struct replay_optimum optimum;
        const char *why =
            replay_optimum(scenario, scenario_job, until, largest, &watcher, &optimum);
        if (why)
            return why;
        cost += optimum.cost;
        exact &= optimum.exact;
    }
    json_set_real(row, "cost", rounded(cost));
    json_set_int(row, "missed_deadlines", 0);
    json_set_bool(row, "exact", exact);
    return NULL;
}

static void file_row(json_t *report, const char *name, json_t *row, const char *why_not)
{
    if (why_not)
        json_set_text(json_child_object(report, "not_compared"), name, why_not);
    else
        json_object_set(json_child_object(report, "baselines"), name, row);
}

static void run_baselines(struct replay *replay, struct replay_result *results, json_t *report)
{
    struct replay_watcher watcher = {.progress = on_progress, .context = replay};
    for (const struct replay_baseline *baseline = replay_baselines; baseline->name; baseline++) {
        if (!text_list_has(&replay->compared, baseline->name))
            continue;
        AUTO_JSON *row = json_object();
        replay->progress.stage = baseline->name;
        const char *why = replay_run_baseline(replay->scenario, baseline, &watcher, results);
        if (!why) {
            note_reach(replay, results);
            struct replay_total total = put_run(row, replay->scenario, results);
            struct replay_saving saving = replay_saving_of(&replay->total, &total);
            put_saving(row, &saving);
        }
        file_row(report, baseline->name, row, why);
    }
    if (text_list_has(&replay->compared, OPTIMUM)) {
        AUTO_JSON *row = json_object();
        replay->progress.stage = "the optimum";
        file_row(report, OPTIMUM, row, run_optimum(replay, row));
    }
}

json_t *replay_results(struct replay *replay)
{
    const struct scenario *scenario = replay->scenario;
    AUTO_FREE struct replay_result *results =
        xcalloc(scenario->scenario_jobs.count, sizeof *results);
    AUTO_FREE struct reach *reaches = xcalloc(scenario->scenario_jobs.count, sizeof *reaches);
    replay->reaches = reaches;
    json_t *report = json_object();
    json_set_text(report, "label", scenario->settings->label);
    json_set_time(report, "start", scenario->start);
    json_set_text(report, "currency", scenario->currency);
    run_policies(replay, results, report);
    msec ended = scenario->start;
    for (size_t i = 0; i < scenario->scenario_jobs.count; i++)
        ended = time_latest(ended, results[i].ended);
    json_set_time(report, "end", ended);
    run_baselines(replay, results, report);
    if (replay->decisions)
        json_object_set(report, "decisions", replay->decisions);
    replay_progress_end(&replay->progress);
    return report;
}
