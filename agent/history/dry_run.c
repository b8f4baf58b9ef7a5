#include "agent/history/dry_run.h"

#include "agent/core/agent.h"
#include "agent/prices/prices.h"
#include "agent/usage/usage.h"
#include "providers/kube/cluster.h"

#define MODEL_SPACE "dry-run-models"

/* As for the real job: a rule's count survives a short absence, and unknown facts just after it. */
static const msec short_absence = 3 * MINUTE, settling = MINUTE;
static const msec store_period = HOUR;

struct dry_run {
    struct agent *agent;
    json_t *stored; /* by uid, until the job is seen */
};

/* It is large, so a job has one only in a dry run. */
struct followed {
    struct modelled_job modelled;
    bool is_seen; /* in the present evaluation */
    uint64_t digest;
    msec stored_at;
};

static struct followed **slot_of(const struct job *job)
{
    return job->module_state[MODULE_DRY_RUN];
}

const struct modelled_job *dry_run_model(const struct job *job)
{
    const struct followed *followed = *slot_of(job);
    return followed && followed->is_seen ? &followed->modelled : NULL;
}

int dry_run_rank(const struct job *job, const struct replica *replica, int counted[MOST_GROUPS])
{
    const struct worker_group *spec = job->workers.groups.items[replica->group].spec;
    const struct worker *worker = &replica->worker;
    int rank = spec->removal == REMOVAL_HIGHEST_INDEX ? worker->index
               : worker->state == WORKER_LEAVING      ? -1
                                                      : counted[replica->group]++;
    return rank < spec->size ? rank : -1;
}

static bool is_spot_dry(const struct job *job)
{
    const struct cluster *cluster = job->workers.cluster;
    wall_time latest = agent_wall(job->agent) - MARKET_MEMORY;
    bool is_dry = false;
    for (const struct kube_node *node = NULL;
         cluster && (node = cluster_next_node(cluster, node));) {
        if (node->created < latest || (node->created == latest && !is_dry) || !node->shape.gpus ||
            placement_obstacle(job->workers.groups.items[0].shape, &node->shape))
            continue;
        latest = node->created;
        is_dry = !prices_pool_of(job->agent, &node->shape).spot;
    }
    return is_dry;
}

static void list_holdings(const struct job *job, const struct evaluation *evaluation,
                          struct holdings *holdings)
{
    int counted[MOST_GROUPS] = {0};
    double gpus = 0;
    holdings->places.count = 0;
    VEC_FOREACH (replica, &job->workers.replicas) {
        int rank = replica_holds_node(replica) ? dry_run_rank(job, replica, counted) : -1;
        if (rank < 0)
            continue;
        const struct worker *worker = &replica->worker;
        struct cost cost = prices_of_replica(job->agent, replica).cost;
        gpus += replica->shape->gpus.held;
        VEC_PUSH(&holdings->places,
                 (struct place){.group = replica->group,
                                .rank = rank,
                                .node = (int)(hash_stable_text(0, replica->node->name) >> 35),
                                .cost = cost.hourly,
                                .unpriced = cost.unknown,
                                .is_hit = worker->doomed ||
                                          (worker->displaced && worker->state == WORKER_LEAVING)});
    }
    holdings->worker_gpus = holdings->places.count ? gpus / (double)holdings->places.count
                                                   : job->workers.groups.items[0].shape->gpus.held;
    holdings->idle = usage_activity(job, evaluation) == ACTIVITY_IDLE;
}

static wall_time stored_now(const struct agent *agent)
{
    return clock_to_wall(journal_clock(agent->journal), agent_now(agent));
}

static void store(const struct job *job, struct followed *followed)
{
    struct agent *agent = job->agent;
    AUTO_JSON *record = model_to_json(&followed->modelled.model, journal_clock(agent->journal));
    json_set_int(record, "saved", stored_now(agent));
    journal_put(agent->journal, MODEL_SPACE, job->uid, record);
    followed->digest = model_digest(&followed->modelled.model);
    followed->stored_at = agent_now(agent);
}

static bool restore(const struct agent *agent, const json_t *record, struct model *model)
{
    msec now = agent_now(agent);
    wall_time saved = json_int_at(record, "saved", 0), today = stored_now(agent);
    if (!model_from_json(model, record, (struct clock){.offset = time_latest(saved, today) - now}))
        return false;
    bool brief = today - saved <= short_absence;
    model->state.gap_until = brief ? now + settling : 0;
    for (size_t i = 0; !brief && i < MOST_RULES; i++)
        model->state.rules[i].true_since = 0;
    return true;
}

static void drop(struct job *job)
{
    if (*slot_of(job))
        VEC_CLEAR(&(*slot_of(job))->modelled.holdings.places);
    free(*slot_of(job));
    *slot_of(job) = NULL;
}

static void deciding(void *context, struct job *job, const struct evaluation *evaluation)
{
    struct dry_run *self = context;
    const struct situation *situation = &evaluation->situation;
    struct followed *followed = *slot_of(job);
    if (!agent_is_dry_run(self->agent) || self->agent->options.read_only) {
        if (followed)
            journal_put(self->agent->journal, MODEL_SPACE, job->uid, NULL);
        drop(job);
        return;
    }
    /* A floor is no size, so there is no other one to follow. */
    bool is_seen = job->remembered && situation->group_count && !situation->size_is_floor &&
                   situation->barred != REASON_CLUSTER_UNKNOWN &&
                   situation->barred != REASON_MALFORMED;
    if (is_seen && !followed) {
        followed = *slot_of(job) = NEW(struct followed);
        const json_t *record = json_object_get(self->stored, job->uid);
        if (!record || !restore(self->agent, record, &followed->modelled.model))
            model_start(&followed->modelled.model, situation, &job->state);
        json_object_del(self->stored, job->uid);
    }
    if (followed)
        followed->is_seen = is_seen;
    if (!is_seen)
        return;
    struct modelled_job *modelled = &followed->modelled;
    list_holdings(job, evaluation, &modelled->holdings);
    modelled->holdings.spot_is_dry = situation->has_spot_price &&
                                     (policy_facts(job->policy) & FACTS_OF_PRICES) &&
                                     is_spot_dry(job);
}

static void decided(void *context, struct job *job, const struct evaluation *evaluation)
{
    (void)context;
    struct followed *followed = *slot_of(job);
    if (!dry_run_model(job))
        return;
    struct modelled_job *modelled = &followed->modelled;
    const struct real_job real = {
        &evaluation->situation, &evaluation->facts, &modelled->holdings, job->state.initial, true,
        evaluation->profile};
    struct model_turn turn;
    model_follow(&modelled->model, job->policy, &real, evaluation->now, &turn);
    modelled->hourly = turn.hourly;
    modelled->once = turn.once;
    modelled->growth_cost = turn.growth_cost;
    modelled->resized = turn.resized;
    modelled->picks_victims = turn.picks_victims;
    if (evaluation->situation.nodes.of_size)
        modelled->is_consolidated = evaluation->situation.nodes.is_consolidated;
    modelled->migrated = turn.migrated;
    modelled->unpriced = turn.unpriced;
    VEC_CLEAR(&modelled->holdings.places);
    job_wake_at(job, turn.next_look);
    if (followed->digest != model_digest(&modelled->model) ||
        evaluation->now - followed->stored_at >= store_period)
        store(job, followed);
}

static void forget(void *context, struct job *job, bool deleted)
{
    struct dry_run *self = context;
    if (deleted || agent_is_ready(self->agent)) {
        if (*slot_of(job))
            journal_put(self->agent->journal, MODEL_SPACE, job->uid, NULL);
    } else if (*slot_of(job)) {
        store(job, *slot_of(job));
    }
    drop(job);
}

static void describe_job(void *context, struct job *job, bool in_full, json_t *row)
{
    (void)context;
    const struct modelled_job *modelled = dry_run_model(job);
    if (!modelled)
        return;
    int size = model_size(&modelled->model);
    json_set_int(row, "modelled_size", size);
    if (in_full && size != job->state.size)
        module_remark(row, "dry run",
                      "had it been enforced all along, its size would now be %d (%s); `gputide "
                      "report` has the saving",
                      size, modelled->model.cause);
}

static bool start(void *context, struct agent *agent, struct error *error)
{
    (void)error;
    struct dry_run *self = context;
    self->agent = agent;
    self->stored = journal_load_object(agent->journal, MODEL_SPACE);
    return true;
}

/* What was modelled before the job was enforced says nothing of a later dry run. */
static void phase_changed(void *context, enum agent_phase phase)
{
    struct dry_run *self = context;
    struct agent *agent = self->agent;
    const char *uid;
    const json_t *record;
    json_object_foreach (self->stored, uid, record)
        if (phase == AGENT_RUNNING && agent_is_ready(agent) &&
            (!agent_is_dry_run(agent) || !agent_job(agent, uid)))
            journal_put(agent->journal, MODEL_SPACE, uid, NULL);
    if (!agent_is_dry_run(agent) && agent_is_ready(agent))
        json_object_clear(self->stored);
}

static void stop(void *context)
{
    json_decref(((struct dry_run *)context)->stored);
}

const struct module dry_run_module = {
    .size = sizeof(struct dry_run),
    .job_size = sizeof(struct followed *),
    .start = start,
    .phase_changed = phase_changed,
    .stop = stop,
    .deciding = deciding,
    .decided = decided,
    .forget = forget,
    .describe_job = describe_job,
};
