#include "agent/report/replay.h"

#include "agent/replay/compare.h"

#include <math.h>

struct drawing {
    struct report *report;
    const struct scenario *scenario;
    struct replay_progress *progress;
    struct subject {
        struct timeline *timeline;   /* NULL unless it is plotted */
        struct replay_result before; /* its sums up to the last tick */
    } * subjects;
    msec ended;
};

static struct slice slice_of(struct drawing *drawing, const struct replay_tick *tick)
{
    const struct scenario_job *scenario_job = tick->run->scenario_job;
    const struct scenario *scenario = drawing->scenario;
    drawing->ended = time_latest(drawing->ended, tick->time + tick->span);
    return (struct slice){
        .job = scenario_job->job->name,
        .policy = scenario_job->policy->name,
        .currency = scenario->currency ? scenario->currency : "",
        .start = tick->time,
        .end = tick->time + tick->span,
        .size = tick->run->held.size,
        .fixed_size = scenario_job->job->size,
    };
}

static void mark_tick(struct timeline *timeline, const struct replay_tick *tick)
{
    const struct replay_run *run = tick->run;
    if (run->lost.size) {
        AUTO_JSON *loss = json_pack("{ss so}", "reason", reason_name(REASON_RECLAIM), "message",
                                    json_sprintf("evicted from %d instance%s", run->lost.size,
                                                 text_plural(run->lost.size)));
        timeline_mark(timeline, tick->time, MARK_EVENT, loss);
    }
    const struct decision *decision = run->decision;
    if (decision && decision->action == ACTION_RESIZE) {
        AUTO_JSON *entry = json_pack("{ss si si}", "reason", reason_name(decision->reason), "from",
                                     decision->size, "to", decision->target);
        json_set_text(entry, "message", run->message);
        timeline_mark(timeline, tick->time, MARK_RESIZE, entry);
    }
}

static void on_policy_tick(void *context, const struct replay_tick *tick)
{
    struct drawing *drawing = context;
    const struct replay_run *run = tick->run;
    struct subject *subject = &drawing->subjects[run->index];
    struct slice slice = slice_of(drawing, tick);
    double *sums = slice.sums, hours = ledger_hours(slice.end - slice.start);
    sums[TALLY_HOURS] = sums[TALLY_WORK_HOURS] = hours;
    sums[TALLY_WORKER_HOURS] = run->held.size * hours;
    sums[TALLY_GPU_HOURS] = run->result.gpu_hours - subject->before.gpu_hours;
    sums[TALLY_SPEND] = sums[TALLY_COSTED_SPEND] = tick->cost;
    sums[TALLY_WORK] = sums[TALLY_COSTED_WORK] = tick->useful_work;
    sums[TALLY_RESIZES] = run->result.resizes - subject->before.resizes;
    sums[TALLY_MODELLED_LOST_HOURS] = ledger_hours(run->result.stalled - subject->before.stalled);
    sums[TALLY_PRICE] = tick->price * hours;
    sums[TALLY_PRICE_HOURS] = tick->price > 0 ? hours : 0;
    if (!isnan(tick->util)) {
        sums[TALLY_UTIL_GPU_HOURS] = sums[TALLY_GPU_HOURS];
        sums[TALLY_UTIL] = tick->util * sums[TALLY_GPU_HOURS];
    }
    subject->before = run->result;
    report_add(drawing->report, &slice);
    if (!subject->timeline)
        return;
    timeline_add(subject->timeline, &slice, drawing->report->since, drawing->report->until);
    mark_tick(subject->timeline, tick);
}

static void on_progress(void *context, double share)
{
    replay_progress_show(((struct drawing *)context)->progress, share);
}

static void choose_plotted(struct drawing *drawing, const json_t *jobs)
{
    const struct scenario *scenario = drawing->scenario;
    struct report *report = drawing->report;
    size_t count = scenario->scenario_jobs.count;
    report->job_count = count;
    report->timelines.items = xcalloc(MOST_TIMELINES, sizeof(struct timeline));
    report->timelines.capacity = MOST_TIMELINES;
    while (report->timelines.count < count && report->timelines.count < MOST_TIMELINES) {
        size_t most_expensive = 0;
        double most = -1;
        for (size_t i = 0; i < count; i++) {
            double cost = json_real_at(json_array_get(jobs, i), "cost", 0);
            if (!drawing->subjects[i].timeline && cost > most) {
                most = cost;
                most_expensive = i;
            }
        }
        struct timeline *timeline = &report->timelines.items[report->timelines.count++];
        timeline->job = xstrdup(scenario->scenario_jobs.items[most_expensive].job->name);
        timeline->currency = xstrdup(scenario->currency ? scenario->currency : "");
        drawing->subjects[most_expensive].timeline = timeline;
    }
}

void report_replay(struct report *report, const struct scenario *scenario, json_t *summed,
                   struct replay_progress *progress)
{
    AUTO_FREE struct subject *subjects = xcalloc(scenario->scenario_jobs.count, sizeof *subjects);
    AUTO_FREE struct replay_result *results =
        xcalloc(scenario->scenario_jobs.count, sizeof *results);
    struct drawing drawing = {report, scenario, progress, subjects, scenario->start};
    *report = (struct report){
        .since = scenario->start, .until = INT64_MAX, .results = json_incref(summed)};
    report_add_page_tables(report, (struct report_split){0});
    choose_plotted(&drawing, json_at(summed, "jobs"));

    progress->stage = "the page";
    replay_simulate(scenario, &replay_policy_driver, NULL,
                    &(struct replay_watcher){on_policy_tick, on_progress, &drawing, NULL}, results);
    text_list_add(&report->notes, "Work is in hours at size 1, and leaves out idle time.");
    replay_progress_end(progress);
    report->until = drawing.ended;
    report_sort(report);
}
