/* What the planner module says: in `explain`, in `doctor` and in alerts. */
#include "agent/core/alert.h"
#include "agent/core/findings.h"
#include "agent/planner/state.h"
#include "agent/prices/prices.h"

#include <math.h>

struct phrase {
    char text[200];
};

static struct phrase option_phrase(const struct planned_job *planned, struct plan_option option)
{
    struct phrase phrase = {"wait for spot"};
    if (!option.size)
        return phrase;
    const struct place *place = &planned->places[planned->plan.place_of[option.pool]];
    if (planned->steers)
        text_format(phrase.text, sizeof phrase.text, "run %d on %s", option.size, place->name);
    else
        text_format(phrase.text, sizeof phrase.text, "run %d %s, in %s", option.size,
                    place->spot ? "on spot" : "on demand", place->name);
    return phrase;
}

/* To the deadline itself: the plan aims at one that is earlier by the margin. */
static msec slack_of(const struct planned_job *planned)
{
    return planned->plan.verdict.slack + planned->margin;
}

static struct phrase slack_phrase(const struct planned_job *planned)
{
    struct phrase phrase;
    msec slack = slack_of(planned);
    if (planned->plan.verdict.slack <= -LONGEST_DURATION + SECOND)
        return (struct phrase){"too late, with no end in sight"};
    text_format(phrase.text, sizeof phrase.text, "%s%s %s", slack < 0 ? "" : "with ",
                duration_format(llabs(slack) / SECOND * SECOND).text,
                slack < 0 ? "too late at best" : "of slack");
    return phrase;
}

static struct phrase limit_phrase(const struct planned_job *planned)
{
    struct phrase phrase;
    const struct place *place = &planned->places[planned->plan.limited];
    text_format(phrase.text, sizeof phrase.text, "its budget allows %d in %s", place->affordable,
                place->name);
    return phrase;
}

static bool is_late(const struct planned_job *planned)
{
    return planned->plan.verdict.late && slack_of(planned) < 0;
}

static bool is_late_by_limit(const struct planned_job *planned)
{
    return is_late(planned) && *planned->limit.cause;
}

/* The cause and the fix. The caller frees it. */
static char *why_at_risk(const struct planned_job *planned)
{
    if (*planned->limit.cause)
        return xasprintf("%s; %s, or move " ANNOTATION_DEADLINE, planned->limit.cause,
                         planned->limit.fix);
    if (planned->plan.limited >= 0)
        return xasprintf("%s; raise its budget, or move " ANNOTATION_DEADLINE,
                         limit_phrase(planned).text);
    return xstrdup(planned->plan.verdict.has_net
                       ? "it runs as fast as it may; raise its max, or move " ANNOTATION_DEADLINE
                       : "no on-demand pool can take it; add one, or move " ANNOTATION_DEADLINE);
}

void planning_summarize(struct planned_job *planned)
{
    if (planned->plan.stays)
        text_format(planned->summary, sizeof planned->summary,
                    "it is left as it is, and does not %s, because %s",
                    option_phrase(planned, planned->plan.verdict.choice).text, planned->plan.stays);
    else if (planned->plan.verdict.known)
        text_format(planned->summary, sizeof planned->summary, "%s%s, %s%s%s",
                    option_phrase(planned, planned->plan.verdict.choice).text,
                    planned->plan.verdict.trial ? " to measure its rate" : "",
                    slack_phrase(planned).text, is_late_by_limit(planned) ? ", as " : "",
                    is_late_by_limit(planned) ? planned->limit.cause : "");
    else
        text_copy(planned->summary, sizeof planned->summary, planned->trouble);
}

void planning_alert(struct job *job, const struct evaluation *evaluation)
{
    const struct planned_job *planned = planned_job_of(job);
    const struct plan_verdict *verdict = &planned->plan.verdict;
    const struct decision *decision = &evaluation->decision;
    AUTO_FREE char *key = xasprintf("deadline/%s", job->uid);
    if (job->workload->state == WORKLOAD_FINISHED || !planned->goal.deadline ||
        !policy_plans(job->policy)) {
        alert_resolve(job->agent, key, "the job has finished, or is no longer planned");
        return;
    }
    bool is_judged = verdict->known || verdict->late;
    bool late = is_late(planned), certain = late && !planned->limit.may_pass;
    bool unheard = verdict->urgent && !decision->action && !job->change &&
                   decision->reason != REASON_ALLOCATING && decision->reason != REASON_STANDBY &&
                   !plan_option_equal(verdict->choice, planned->plan.problem.current);
    bool exposed = verdict->urgent && !verdict->has_net && !verdict->trial;
    if (!late && !unheard && !exposed) {
        if (is_judged && !verdict->late)
            alert_resolve(job->agent, key, "the deadline can be met again");
        return;
    }
    struct short_text deadline = time_format(planned->goal.deadline);
    AUTO_FREE char *cause = xasprintf("the deadline of %s %s %s", deadline.text,
                                      certain ? "cannot be met: the job ends"
                                      : late  ? "is at risk: as things stand, the job ends"
                                              : "is at risk,",
                                      slack_phrase(planned).text);
    AUTO_FREE char *action =
        unheard && !is_late_by_limit(planned)
            ? xasprintf("the plan is to %s, which is held back: %s",
                        option_phrase(planned, verdict->choice).text,
                        planned->plan.stays ? planned->plan.stays : reason_name(decision->reason))
            : why_at_risk(planned);
    AUTO_JSON *extra = json_object();
    json_set_time(extra, "deadline", planned->goal.deadline);
    alert_raise(job->agent, &(struct alert){
                                .key = key,
                                .reason = REASON_DEADLINE_AT_RISK,
                                .severity = certain ? SEVERITY_CRITICAL : SEVERITY_WARNING,
                                .job = job,
                                .cause = cause,
                                .action = action,
                                .extra = extra,
                            });
}

static void put_option(json_t *object, const struct planned_job *planned, struct plan_option option,
                       double cost)
{
    json_set_int(object, "size", option.size);
    if (option.size) {
        const struct place *place = &planned->places[planned->plan.place_of[option.pool]];
        json_set_text(object, "place", place->name);
        json_set_bool(object, "spot", place->spot);
    }
    json_set_real(object, "expected_cost", round(cost * 1e4) / 1e4);
}

/* For each GPU type, its cheapest pool against the cheapest of all. */
static void remark_on_types(const struct planned_job *planned, json_t *row)
{
    const struct plan_problem *problem = &planned->plan.problem;
    const struct plan_pool *pools = problem->pools;
    int size = problem->current.size ? problem->current.size : problem->sizes[0], count = 0;
    double least = INFINITY;
    for (int i = 0; i < problem->pool_count; i++)
        least = fmin(least, plan_work_price(problem, (struct plan_option){i, size}));
    AUTO_BUF out = BUF(4 * KIB);
    for (int i = 0; i < problem->pool_count; i++) {
        if (!plan_is_cheapest_of_type(problem, i))
            continue;
        buf_printf(&out, "%s%s ", count++ ? ", " : "", pools[i].gpu_type);
        if (pools[i].has_failed)
            buf_add_text(&out, "gave no progress");
        else
            buf_printf(&out, "%.2f%s",
                       plan_work_price(problem, (struct plan_option){i, size}) / least,
                       pools[i].guess ? " (not tried)" : "");
    }
    if (count > 1)
        module_remark(row, "types", "the same work costs: %s", buf_text(&out));
}

static void remark_in_full(const struct job *job, const struct planned_job *planned, json_t *row)
{
    const struct plan_verdict *verdict = &planned->plan.verdict;
    const char *currency = prices_currency(job->agent);
    const char *unit = planned->goal.by_counter ? "" : "h";
    if (isfinite(verdict->cost))
        module_remark(row, "expected", "%.2f %s to finish", verdict->cost, currency);
    if (isfinite(verdict->runner_up_cost))
        module_remark(row, "runner-up", "%s: %.2f %s%s",
                      option_phrase(planned, verdict->runner_up).text, verdict->runner_up_cost,
                      currency,
                      verdict->runner_up_cost >= verdict->cost || verdict->trial
                          ? ""
                          : ", but it risks the deadline");
    remark_on_types(planned, row);
    if (*planned->limit.cause)
        module_remark(row, "limit", "%s", planned->limit.cause);
    if (planned->plan.limited >= 0 && !text_starts(planned->limit.cause, "its budget"))
        module_remark(row, "limit", "%s", limit_phrase(planned).text);
    module_remark(row, "work", "%.6g%s of %.6g%s done (%s), due %s",
                  round(planned->progress.done * 1e3) / 1e3, unit, planned->goal.work, unit,
                  planned->goal.by_counter ? "measured" : "modelled from running time",
                  time_format(planned->goal.deadline).text);
    module_remark(row, "restart", "%s (%s)",
                  duration_format(plan_pace_restart(&planned->progress.pace)).text,
                  planned->progress.pace.profile.restart.count ? "learnt" : "plan.restart_cost");
}

void planning_describe_job(void *self, struct job *job, bool in_full, json_t *row)
{
    (void)self;
    const struct planned_job *planned = planned_job_of(job);
    if (!planned || !policy_plans(job->policy))
        return;
    const struct plan_verdict *verdict = &planned->plan.verdict;
    json_t *plan = json_child_object(row, "plan");
    json_set_time(plan, "deadline", planned->goal.deadline);
    if (in_full)
        module_remark(row, "plan", "%s%s", verdict->known ? "" : "none: ", planned->summary);
    if (!verdict->known) {
        json_set_text(plan, "unknown", planned->trouble);
        return;
    }
    put_option(plan, planned, verdict->choice, verdict->cost);
    json_set_real(plan, "slack_seconds", (double)slack_of(planned) / SECOND);
    json_set_real(plan, "work", planned->goal.work);
    json_set_real(plan, "work_done", planned->progress.done);
    if (isfinite(verdict->runner_up_cost))
        put_option(json_child_object(plan, "runner_up"), planned, verdict->runner_up,
                   verdict->runner_up_cost);
    if (in_full)
        remark_in_full(job, planned, row);
}

static void diagnose_places(const struct job *job, const struct planned_job *planned,
                            struct doctor *doctor)
{
    const char *why_not = places_why_not_steered(job, planned->plan.can_stop);
    if (why_not && (job->policy->plan->steer || job->workers.groups.count == 1))
        doctor_find(doctor, VERDICT_WARNING, "plan",
                    "the planner cannot steer it between pools: %s", why_not);
    if (job->policy->plan->steer_type && !planned->steers_type && !why_not)
        doctor_find(
            doctor, VERDICT_WARNING, "plan",
            "its instance type is not steered, as its work is a duration and so its speed is not "
            "measured; set progress = { logs = true; }, and remove " ANNOTATION_WORK);
    for (const struct place *place = planned->places;
         place < planned->places + planned->place_count; place++) {
        if (place->mixed)
            doctor_find(doctor, VERDICT_WARNING, "plan",
                        "%s can land on spot or on demand, so it counts as spot; tie it to one "
                        "with a node selector",
                        place->name);
        if (place->price <= 0)
            doctor_find(doctor, VERDICT_WARNING, "plan",
                        "%s has no price, so it is not used; add a source that prices it",
                        place->name);
    }
}

void planning_diagnose(void *self, struct job *job, const struct evaluation *evaluation,
                       struct doctor *doctor)
{
    (void)self, (void)evaluation;
    const struct planned_job *planned = job ? planned_job_of(job) : NULL;
    if (!planned || job->workload->state == WORKLOAD_FINISHED)
        return;
    if (*planned->trouble)
        doctor_find(doctor, planned->goal.by_counter ? VERDICT_WARNING : VERDICT_PROBLEM, "plan",
                    "there is no plan: %s", planned->trouble);
    if (!planned->goal.deadline)
        return;
    diagnose_places(job, planned, doctor);
    if (job->workload->restartable && job->policy->min)
        doctor_find(doctor, VERDICT_WARNING, "plan", "it cannot wait for spot; set min = 0");
    else if (job->policy->plan->suspend && !job->workload->can_suspend)
        doctor_find(doctor, VERDICT_WARNING, "plan",
                    "it cannot be suspended, so it waits only if it may have size 0");
    else if (!planned->plan.can_stop && !job->workload->restartable)
        doctor_find(doctor, VERDICT_WARNING, "plan",
                    "it cannot wait for spot; set min = 0, and plan.suspend if the job has a "
                    "minimum of its own");
    if (!planned->plan.verdict.known)
        return;
    /* Work done is in the service's journal, so the slack is for `explain` to give. */
    if (is_late(planned)) {
        AUTO_FREE char *why = why_at_risk(planned);
        doctor_find(doctor, VERDICT_WARNING, "plan",
                    "unless `gputide explain` knows of more work done, it misses its deadline: %s",
                    why);
    }
    if (planned->plan.verdict.has_net)
        doctor_find(
            doctor, VERDICT_OK, "plan", "it has %d pool%s to choose from, with a safety net",
            planned->plan.problem.pool_count, text_plural(planned->plan.problem.pool_count));
    else if (planned->plan.limited >= 0 && !planned->places[planned->plan.limited].spot)
        doctor_find(doctor, VERDICT_WARNING, "plan", "it has no safety net: %s; raise the budget",
                    limit_phrase(planned).text);
    else
        doctor_find(doctor, VERDICT_WARNING, "plan",
                    "it has no safety net; give it a worker group, or with plan.steer a node, that "
                    "is on demand and has a price");
}
