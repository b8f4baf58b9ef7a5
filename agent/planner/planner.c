/* The planner module: its hooks. state.h has the design. */
#include "agent/planner/state.h"
#include "agent/sharing/budgets.h"
#include "providers/operators/catalog.h"

#include <math.h>
#include <string.h>

static const msec node_settling = SECOND / 5, save_period = MINUTE, kept_for = 30 * DAY;

struct planning {
    struct agent *agent;
    json_t *unclaimed; /* by uid: what the journal holds of jobs that are not being planned */
    struct surveys *surveys;
    struct timer nodes_settled;
    struct plan_tables tables;
};

static struct planned_job *take_up(struct planning *self, struct job *job)
{
    struct planned_job **slot = job->module_state[MODULE_PLANNER];
    if (!*slot) {
        *slot = NEW(struct planned_job);
        (*slot)->job = job;
        (*slot)->running = -1;
        planned_job_from_json(*slot, json_object_get(self->unclaimed, job->uid),
                              journal_clock(job->agent->journal));
        (*slot)->goal.logged_total =
            json_number_value(json_at(json_object_get(self->unclaimed, job->uid), "logged_total"));
        json_object_del(self->unclaimed, job->uid);
    }
    return *slot;
}

static bool has_shapes(const struct job *job)
{
    VEC_FOREACH (group, &job->workers.groups)
        if (!group->spec->shape)
            return false;
    return job->workers.groups.count;
}

static const char *describe_fault(const struct plan *plan)
{
    static const char *const faults[] = {
        [PLAN_SOUND] = "",
        [PLAN_NO_SIZE] = "its limits allow it no worker",
        [PLAN_NO_PRICE] = "the pools that it runs in have no price yet; see `gputide prices`",
        [PLAN_NO_RATE] = "its rate has not been measured yet; that needs a `progress` group in the "
                         "configuration, and the job to run past its warm-up",
        [PLAN_NO_ROOM] = "no pool with a price has room for it, and it may not wait; add nodes, or "
                         "set min = 0",
    };
    if (plan->fault == PLAN_NO_ROOM && plan->limited >= 0)
        return "its budget allows none of the pools that have room, and it may not wait; raise the "
               "budget, or set min = 0";
    return faults[plan->fault];
}

static void work_out(struct planning *self, struct job *job, struct planned_job *planned,
                     const struct evaluation *given)
{
    struct evaluation evaluation = *given;
    struct plan *plan = &planned->plan;
    struct plan_job posed;
    struct plan_place places[MOST_PLACES];
    pose_allow_suspension(job, &evaluation.situation);
    places_survey(self->surveys, job, planned, &evaluation);
    pose_job(job, planned, &evaluation, &posed, places);
    bool is_posed = !plan->fault;
    plan_advise(&posed, is_posed ? tables_find(&self->tables, planned) : NULL, plan);
    if (is_posed)
        limits_apply(job, planned, &evaluation.situation);
    if (planned->steers && plan->destination >= 0)
        planned->steering = places_steering(job, &planned->places[plan->destination]);
    if (plan->advice.moves && !plan->advice.by_stop)
        budgets_steer(job, place_cost(&planned->places[plan->destination]));
    text_copy(planned->trouble, sizeof planned->trouble, describe_fault(plan));
    planned->next_look = evaluation.now + posed.look;
}

static void update(void *context, struct job *job, const struct evaluation *evaluation)
{
    enum reason barred = evaluation->situation.barred;
    struct planned_job *planned =
        policy_plans(job->policy) ? take_up(context, job) : planned_job_of(job);
    if (!planned)
        return;
    plan_clear_advice(&planned->plan);
    json_decref(planned->steering);
    planned->steering = NULL;
    planned->plan.limited = -1;
    planned->wants_table = false;
    planned->next_look = 0;
    memset(&planned->limit, 0, sizeof planned->limit);
    budgets_steer(job, 0);

    struct error error;
    const char *trouble = NULL;
    if (!policy_plans(job->policy)) {
        trouble = "";
    } else if (!goal_read(job, &planned->goal, &error)) {
        trouble = error.text;
    } else if (barred == REASON_FINISHED) {
        trouble = "it has finished";
    } else if (barred == REASON_CLUSTER_UNKNOWN || barred == REASON_MALFORMED || !has_shapes(job)) {
        trouble = "its workers cannot be seen";
    } else if (!goal_follow_log(job, &planned->goal, &error)) {
        trouble = error.text;
    }
    if (trouble) {
        planned->running = -1;
        text_copy(planned->trouble, sizeof planned->trouble, trouble);
    } else {
        work_out(context, job, planned, evaluation);
    }
    planning_summarize(planned);
}

static void observe(void *context, const struct job *job, struct evaluation *evaluation)
{
    (void)context;
    const struct planned_job *planned = planned_job_of(job);
    if (!planned || !policy_plans(job->policy))
        return;
    if (planned->next_look)
        pose_allow_suspension(job, &evaluation->situation);
    evaluation->situation.plan = planned->plan.advice;
    evaluation->node_selector = planned->steering;
    evaluation->may_suspend = pose_may_suspend(job);
    evaluation->left_stopped = planned->left_stopped;
    evaluation->expiry = time_earliest(evaluation->expiry, planned->next_look);
    evaluation->details[REASON_PLAN] = evaluation->details[REASON_SAFETY_NET] = planned->summary;
    if (planned->plan.stays)
        evaluation->details[REASON_AT_TARGET] = planned->summary;
    if (*planned->trouble && !evaluation->details[REASON_FACT_UNKNOWN])
        evaluation->details[REASON_FACT_UNKNOWN] = planned->trouble;
}

/* --- Acting, and remembering --- */

static void save(struct job *job, struct planned_job *planned)
{
    planned->saved_at = agent_now(job->agent);
    AUTO_JSON *stored = planned_job_to_json(planned, journal_clock(job->agent->journal));
    if (planned->goal.logged_total)
        json_set_real(stored, "logged_total", planned->goal.logged_total);
    journal_put(job->agent->journal, PLANS_SPACE, job->uid, stored);
}

static void promise_cost(struct job *job, const struct planned_job *planned,
                         const struct decision *decision)
{
    const struct plan *plan = &planned->plan;
    bool leaves =
        (decision->action && reason_is_planned(decision->trigger) && plan->destination >= 0) ||
        job->change;
    struct plan_option option = leaves ? plan->verdict.choice : plan->problem.current;
    if (plan->verdict.known && option.size && !agent_is_dry_run(job->agent))
        budgets_promise(job,
                        option.size * place_cost(&planned->places[plan->place_of[option.pool]]));
}

static void decided(void *context, struct job *job, const struct evaluation *evaluation)
{
    (void)context;
    struct planned_job *planned = planned_job_of(job);
    if (!planned)
        return;
    const struct plan *plan = &planned->plan;
    bool waits = plan->verdict.known && !planned->wants_table && plan->destination < 0;
    if (job->remembered && !job->change && (evaluation->decision.size || waits))
        planned->left_stopped = 0;
    promise_cost(job, planned, &evaluation->decision);
    limits_note_share(job, planned, evaluation);
    planning_alert(job, evaluation);
    if (planned->goal.deadline &&
        (evaluation->decision.action || evaluation->now - planned->saved_at >= save_period))
        save(job, planned);
}

static void forget(void *context, struct job *job, bool deleted)
{
    struct planning *self = context;
    struct planned_job *planned = planned_job_of(job);
    if (deleted && (planned || json_object_del(self->unclaimed, job->uid) == 0))
        journal_put(job->agent->journal, PLANS_SPACE, job->uid, NULL);
    if (!planned)
        return;
    if (!deleted && planned->goal.deadline) {
        save(job, planned);
        json_object_set_new(self->unclaimed, job->uid,
                            planned_job_to_json(planned, journal_clock(job->agent->journal)));
    }
    places_clear(self->surveys, planned);
    tables_forget(&self->tables, planned);
    json_decref(planned->steering);
    free(planned);
}

static void on_nodes_settled(void *context)
{
    struct planning *self = context;
    surveys_catch_up(self->surveys);
    for (struct job *job = NULL; (job = agent_next_job(self->agent, job));)
        if (planned_job_of(job) && places_are_stale(planned_job_of(job)))
            job_touch(job);
}

static void on_node_changed(void *context)
{
    timer_start_by(&((struct planning *)context)->nodes_settled, node_settling);
}

static void set_aside(void *context, const char *uid, const json_t *stored)
{
    json_object_set_new(((struct planning *)context)->unclaimed, uid, json_deep_copy(stored));
}

static bool start(void *context, struct agent *agent, struct error *error)
{
    (void)error;
    struct planning *self = context;
    self->agent = self->tables.agent = agent;
    self->unclaimed = json_object();
    journal_load(agent->journal, PLANS_SPACE, set_aside, self);
    const char *uid;
    json_t *stored;
    json_object_foreach (self->unclaimed, uid, stored)
        if (agent_now(agent) -
                clock_from_wall(journal_clock(agent->journal), json_time_at(stored, "saved")) >
            kept_for)
            journal_put(agent->journal, PLANS_SPACE, uid, NULL);
    timer_init(&self->nodes_settled, agent->env.loop, on_nodes_settled, self);
    self->surveys = surveys_new(agent, on_node_changed, self);
    return true;
}

static void reconfigure(void *context, const struct config *old)
{
    (void)old;
    surveys_doubt_all(((struct planning *)context)->surveys);
}

static void stop(void *context)
{
    struct planning *self = context;
    tables_stop(&self->tables);
    surveys_free(self->surveys);
    timer_stop(&self->nodes_settled);
    json_decref(self->unclaimed);
}

const struct module planner_module = {
    .needs_pods = true,
    .size = sizeof(struct planning),
    .job_size = sizeof(struct planned_job *),
    .start = start,
    .reconfigure = reconfigure,
    .stop = stop,
    .update = update,
    .observe = observe,
    .decided = decided,
    .forget = forget,
    .describe_job = planning_describe_job,
    .diagnose = planning_diagnose,
};
