/*
 * A Deployment's request names no victims, and its ReplicaSet spreads a shrink over the nodes. A
 * step in front of the shrink therefore gives the lowest deletion cost to the pods that are to go.
 */
#include "agent/actions/executor.h"
#include "agent/core/log_entry.h"
#include "agent/nodes/state.h"
#include "providers/kube/annotator.h"
#include "providers/needs.h"
#include "providers/operators/settings.h"

#include <inttypes.h>
#include <string.h>

#define MARKED_KIND "Deployment"

/* A cost is minus the minutes since 1970, so a mark outranks those of a shrink that was dropped. */
static const int64_t highest_own_cost = -20000000;
static const msec longest_wait = 10 * SECOND, look_period = 50, refusal_counts = HOUR;

struct marking {
    struct job *job;
    struct step_write *write;
    struct annotator annotator;
    struct timer timer;
    msec until;
};

/* Any other policy restarts a Deployment, and so need not ask for the right to change pods. */
static bool policy_marks(const struct policy *policy)
{
    struct situation any;
    situation_init(&any);
    return policy->resize_by == RESIZE_BY_IN_PLACE && whole_nodes_apply(policy, &any);
}

void marks_needs(const struct config *config, struct needs *needs)
{
    bool is_followed = false, is_used = false;
    for (const struct job_kind *const *kind = job_kinds; *kind; kind++)
        is_followed |= text_equal((*kind)->name, MARKED_KIND) &&
                       catalog_settings_enable(config_values(config, &catalog_section), *kind);
    for (size_t i = 0; i < config->settings->policies.count; i++)
        is_used |= policy_marks(config->settings->policies.items[i]);
    if (is_followed && is_used)
        needs_add_kube(needs, (struct kube_need){"", "pods", "patch", .writes = true,
                                                 .why = "to have a Deployment empty whole nodes"});
}

bool marks_are_possible(const struct job *job, msec now)
{
    const struct job_nodes_state *state = job->module_state[MODULE_NODES];
    if (!text_equal(job->workload->kind_name, MARKED_KIND) || !policy_marks(job->policy) ||
        now < state->marks_refused_until)
        return false;
    /* An order that its owner has set stands. */
    VEC_FOREACH (replica, &job->workers.replicas) {
        const char *text = labels_get(replica->pod->annotations, DELETION_COST);
        int64_t cost;
        if (text && (!text_to_int(text, &cost) || cost > highest_own_cost))
            return false;
    }
    return true;
}

void marks_prepare(void *self, const struct job *job, const struct evaluation *evaluation,
                   struct steps *steps)
{
    (void)self;
    const struct decision *decision = &evaluation->decision;
    if (!steps->count || steps->items[0].type != STEP_RESIZE ||
        !whole_nodes_pick_victims(&evaluation->situation, decision) ||
        !marks_are_possible(job, evaluation->now))
        return;
    struct step step = {.type = STEP_MARK};
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->worker.state <= WORKER_RUNNING && replica->worker.rank >= decision->target)
            VEC_PUSH(&step.workers,
                     (struct step_worker){xstrdup(replica->name), xstrdup(replica->pod->uid)});
    memmove(steps->items + 1, steps->items, (size_t)steps->count++ * sizeof *steps->items);
    steps->items[0] = step;
}

static void cancel(struct job *job, struct step_write *write)
{
    (void)job;
    struct marking *marking = write->call;
    annotator_clear(&marking->annotator);
    timer_stop(&marking->timer);
    free(marking);
}

/* After a refusal the executor asks whether the shrink is still of use without the marks. */
static void look(void *context)
{
    struct marking *marking = context;
    struct job *job = marking->job;
    struct step_write *write = marking->write;
    const struct error *error = &marking->annotator.error;
    msec now = agent_now(job->agent);
    if (marking->annotator.writes && error->class != ERROR_DENIED && now < marking->until) {
        timer_start(&marking->timer, look_period);
        return;
    }
    if (marking->annotator.writes) {
        AUTO_FREE char *message =
            xasprintf("the pods that are to go could not be given a deletion cost: %s",
                      *error->text ? error->text : "the API server did not answer in time");
        log_entry_add(job->agent, &(struct log_entry){.type = ENTRY_NOTICE,
                                                      .reason = REASON_NO_NODE_FREED,
                                                      .job = job,
                                                      .message = message,
                                                      .warning = true});
        ((struct job_nodes_state *)job->module_state[MODULE_NODES])->marks_refused_until =
            now + refusal_counts;
    }
    cancel(job, write);
    write->done(write->context, NULL);
}

static void apply(struct job *job, struct step_write *write)
{
    struct agent *agent = job->agent;
    struct marking *marking = write->call = NEW(struct marking);
    *marking = (struct marking){
        job, write, {.kube = agent->kube}, .until = agent_now(agent) + longest_wait};
    char cost[32];
    text_format(cost, sizeof cost, "%" PRId64, (int64_t)(-agent_wall(agent) / MINUTE));
    VEC_FOREACH (worker, &write->step->workers) {
        const struct kube_pod *pod =
            cluster_pod(agent->cluster, job->workload->namespace, worker->name);
        if (pod && text_equal(pod->uid, worker->uid))
            annotator_set(&marking->annotator, pod, DELETION_COST, cost);
    }
    timer_init(&marking->timer, agent->env.loop, look, marking);
    timer_start(&marking->timer, look_period);
}

/* After a crash the job is judged afresh. */
static bool is_done(const struct job *job, const struct step_write *write)
{
    (void)job, (void)write;
    return false;
}

const struct step_kind mark_step = {
    .apply = apply,
    .cancel = cancel,
    .is_done = is_done,
    .prepares = true,
};
