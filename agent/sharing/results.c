/* From a round's result to each job, and from there into its evaluations. */
#include "agent/sharing/budgets.h"
#include "agent/sharing/devices.h"
#include "agent/sharing/state.h"
#include "providers/kube/cluster.h"

#include <string.h>

/* The scheduler tries every pod again within five minutes. */
static const msec hopeless_after = 6 * MINUTE;

void result_clear(struct job_result *result)
{
    free(result->rival);
    free(result->quota);
    free(result->beneficiary);
    VEC_CLEAR(&result->reservations);
}

static void keep_name(char **slot, const char *name)
{
    if (!text_equal(*slot, name))
        text_replace(slot, name);
}

static const char *name_of(const struct sharing_round *round, int demand)
{
    return demand != NOBODY && round->jobs.items[demand] ? round->jobs.items[demand]->name : NULL;
}

static bool same_limits(const struct share *a, const struct share *b)
{
    return a->growth_limit == b->growth_limit && a->ceiling == b->ceiling &&
           a->shrink_reason == b->shrink_reason && a->shrink_to == b->shrink_to &&
           a->cleared_wish == b->cleared_wish;
}

static void deliver(struct sharing_round *round, int index)
{
    struct job *job = round->jobs.items[index];
    struct job_demand *filed = demand_of(job);
    struct job_result *result = &filed->result;
    const struct demand *demand = &round->allocation.demands.items[index];
    struct grant grant = demand->grant;
    if (demand->fits && !round->knew_quotas && grant.limits.cleared_wish) {
        grant.limits.cleared_wish = 0;
        grant.deferred = true;
    }
    int64_t pending_gpus = round->pending_gpus - filed->pending_gpus;
    bool is_news = result->basis != round->bases.items[index] ||
                   !same_limits(&result->grant.limits, &grant.limits) ||
                   result->grant.free_gpus != grant.free_gpus ||
                   ((result->pending_gpus != pending_gpus ||
                     result->pending_uncounted != round->pending_uncounted) &&
                    policy_facts(job->policy) & FACT_BIT(FACT_CLUSTER_PENDING_GPUS)) ||
                   (job->decision.reason == REASON_ALLOCATING && grant.limits.cleared_wish);
    result->basis = round->bases.items[index];
    result->is_made = true;
    result->grant = grant;
    result->pending_gpus = pending_gpus > 0 ? pending_gpus : 0;
    result->pending_uncounted = round->pending_uncounted;
    result->reservations.count = 0;
    for (size_t i = 0; i < demand->group_count; i++) {
        const struct demand_group *group = &round->allocation.groups.items[demand->first_group + i];
        struct allotment *allotted = &result->groups[filed->about[i].place];
        is_news |= allotted->replacements != group->replacements ||
                   allotted->doomed != group->doomed ||
                   (job->decision.wants_room.why &&
                    (allotted->spare != group->spare || allotted->granted != group->granted));
        *allotted =
            (struct allotment){group->granted, group->replacements, group->spare, group->doomed};
    }
    keep_name(&result->rival, name_of(round, grant.rival));
    keep_name(&result->quota,
              grant.obstacle == OBSTACLE_QUOTA ? round->quotas.items[grant.culprit] : NULL);
    keep_name(&result->beneficiary, grant.for_waiter != NOBODY
                                        ? round->waiters.items[grant.for_waiter]
                                        : name_of(round, grant.for_demand));
    filed->deferred_since =
        grant.deferred ? time_earliest(filed->deferred_since, round->allocation.now) : 0;
    if (is_news) {
        filed->is_served = false;
        /* Without a place to move to, a doomed worker has not been dealt with yet. */
        (job->decision.reason == REASON_RECLAIM_NO_SHRINK ||
                 job->decision.reason == REASON_AWAITING_ROOM
             ? job_touch_urgently
             : job_touch)(job);
    }
}

/* Everything that the round gave out on the promise's node, to whomever, must still be there. */
static void add_reservations(struct sharing_round *round, const struct promise *promise)
{
    const struct allocation *allocation = &round->allocation;
    const struct room *room = &allocation->room;
    const struct demand *demand = &allocation->demands.items[promise->demand];
    struct job_result *result = &demand_of(round->jobs.items[promise->demand])->result;
    int node = promise->place.node;
    if (result->reservations.count &&
        result->reservations.items[result->reservations.count - 1].node == node)
        return;
    int kind = allocation->groups.items[demand->first_group + (size_t)promise->group].kind;
    for (int i = 0; i < room->kinds[kind].needs.count; i++) {
        int dimension = room->kinds[kind].needs.of[i].dimension;
        int64_t left = room_row(room, room->free, node)[dimension] -
                       room_row(room, room->leaving, node)[dimension];
        int64_t given = room_row(room, round->free_before, node)[dimension] - (left > 0 ? left : 0);
        VEC_PUSH(&result->reservations, (struct reservation){node, kind, dimension, given});
    }
}

/* A pod that does not take the room that is kept for it is held back by something else. */
static void follow_waiters(struct sharing *self, const struct sharing_round *round)
{
    msec now = round->allocation.now;
    for (size_t i = 0; i < round->pods.count; i++) {
        struct unbound_pod *pod = room_view_unbound(self->view, round->pods.items[i]);
        if (!pod)
            continue;
        bool fits = round->allocation.waiters.items[i].place.now;
        pod->fit_since = fits ? time_earliest(pod->fit_since, now) : 0;
        pod->hopeless = fits && now >= pod->fit_since + hopeless_after;
        self->is_needed |= pod->hopeless;
        if (fits && !pod->hopeless)
            self->next_look = time_earliest(self->next_look, pod->fit_since + hopeless_after);
    }
}

static void tell_budgets(struct sharing *self, const struct allocation *allocation)
{
    AUTO_FREE unsigned *refusals = xcalloc(allocation->budgets.count + 1, sizeof *refusals);
    VEC_FOREACH (demand, &allocation->demands)
        if (demand->grant.limits.growth_limit == REASON_BUDGET)
            refusals[demand->grant.culprit] |= 1U << demand->grant.obstacle;
    for (int i = 0; i < (int)allocation->budgets.count; i++)
        budgets_note_refusals(self->agent, i, refusals[i]);
}

/* A job in the middle of a write keeps the result that it acts on. */
static bool takes_result(struct sharing *self, const struct sharing_round *round, int index)
{
    const struct job *job = round->jobs.items[index];
    if (!job || job->change)
        return false;
    if (demand_of(job)->basis == round->bases.items[index])
        return true;
    demand_of(job)->result.basis = 0;
    self->is_needed = true;
    return false;
}

void result_deliver(struct sharing *self, struct sharing_round *round)
{
    for (int i = 0; i < (int)round->jobs.count; i++)
        if (takes_result(self, round, i))
            deliver(round, i);
    VEC_FOREACH (promise, &round->allocation.promises)
        if (promise->place.now && takes_result(self, round, promise->demand) &&
            round->allocation.demands.items[promise->demand].grant.limits.cleared_wish)
            add_reservations(round, promise);
    follow_waiters(self, round);
    tell_budgets(self, &round->allocation);
}

static bool quotas_still_allow(struct sharing *self, const struct job *job)
{
    const struct job_demand *filed = demand_of(job);
    const struct quota_lines *lines = quotas_in(self->quotas, job->workload->namespace);
    for (size_t i = 0; lines && i < lines->count; i++) {
        double needed = 0;
        for (size_t j = 0; j < filed->groups.count; j++) {
            const struct pod_shape *shape =
                room_view_shape(self->view, filed->groups.items[j].kind);
            needed += (double)quota_charge(&lines->items[i], shape) *
                      filed->result.groups[filed->about[j].place].granted;
        }
        if (needed > 0 && !lines->items[i].is_scoped && needed > (double)lines->items[i].left)
            return false;
    }
    return quotas_state(self->quotas) != KUBE_WATCH_UNKNOWN;
}

static bool is_usable(struct sharing *self, const struct job *job,
                      const struct reservation *reservation)
{
    const struct kube_node *node = room_view_node(self->view, reservation->node);
    if (!node || sharing_node_is_closed(self->agent, node))
        return false;
    VEC_FOREACH (group, &demand_of(job)->groups)
        if (group->kind == reservation->kind)
            return !placement_obstacle(room_view_shape(self->view, group->kind), &node->shape);
    return false;
}

/* Whether the room that the result gave is, at this moment, still there and still this job's. */
static bool still_holds(struct sharing *self, const struct job *job, msec now)
{
    const struct job_demand *filed = demand_of(job);
    /* A round under way may give it away, unless the job has already claimed it for a write. */
    if (self->round && filed->basis)
        return false;
    VEC_FOREACH (reservation, &filed->result.reservations)
        if (!is_usable(self, job, reservation) ||
            room_view_free_now(self->view, reservation->node, reservation->dimension, now) <
                reservation->amount)
            return false;
    return !filed->demand.fits || quotas_still_allow(self, job);
}

static void observe_room(const struct job *job, struct situation *situation)
{
    const struct job_demand *filed = demand_of(job);
    for (int i = 0; i < situation->group_count; i++) {
        int evicted = 0;
        VEC_FOREACH (replica, &job->workers.replicas)
            evicted += job->evicted.count && replica->group == i &&
                       replica->worker.state == WORKER_LEAVING &&
                       text_list_has(&job->evicted, replica->pod->uid);
        terms_take_room(job->policy, situation, i, &filed->result.groups[i], filed->demand.fits,
                        evicted);
    }
}

static void observe_facts(const struct sharing *self, const struct job *job,
                          struct evaluation *evaluation)
{
    const struct job_demand *filed = demand_of(job);
    const enum fact_id ids[] = {FACT_CLUSTER_FREE_GPUS, FACT_CLUSTER_PENDING_GPUS};
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        struct fact *fact = &evaluation->facts.of[ids[i]];
        if (!(policy_facts(job->policy) & FACT_BIT(ids[i])))
            *fact = fact_unknown("it is counted only where a rule reads it");
        else if (!cluster_is_current(self->agent->cluster))
            *fact = fact_unknown("the view of the cluster is not current");
        else if (!filed || !filed->result.is_made)
            *fact = fact_unknown("the room has not been counted yet");
        else if (!i && devices_uncounted(job))
            *fact = fact_unknown(devices_uncounted(job));
        else if (i && filed->result.pending_uncounted && !filed->result.pending_gpus)
            *fact = fact_unknown("the GPUs of an unschedulable pod cannot be counted");
        else
            *fact = fact_known(
                (double)(i ? filed->result.pending_gpus : filed->result.grant.free_gpus), 0);
    }
}

void result_observe(struct sharing *self, const struct job *job, struct evaluation *evaluation)
{
    struct situation *situation = &evaluation->situation;
    const struct job_demand *filed = demand_of(job);
    if (job->workers.cluster && (filed || evaluation->thorough))
        observe_facts(self, job, evaluation);
    if (!self->view && !evaluation->gang.needs_room)
        return;
    bool is_current =
        filed && filed->result.basis && filed->result.basis == demand_basis(job, situation);
    terms_take_share(situation, is_current ? &filed->result.grant.limits : NULL,
                     demand_is_rationed(job, evaluation));
    if (situation->share.cleared_wish && !still_holds(self, job, evaluation->now))
        situation->share.cleared_wish = 0;
    if (!is_current && self->agent->cluster && !cluster_is_current(self->agent->cluster))
        evaluation->details[REASON_ALLOCATING] = "that waits for a current view of Kubernetes";
    if (!is_current)
        return;
    observe_room(job, situation);
    share_details(self, job, evaluation);
}
