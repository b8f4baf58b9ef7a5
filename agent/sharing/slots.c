/* A job's workers, in the order in which its operator would remove them. */
#include "agent/prices/prices.h"
#include "agent/sharing/budgets.h"
#include "agent/sharing/sharing.h"
#include "agent/sharing/state.h"
#include "policy/step_list.h"
#include "providers/kube/cluster.h"

#include <string.h>

/* A pod that is neither bound nor turned down after this long is not about to be placed. */
static const msec usual_scheduling = MINUTE;

struct listing {
    struct sharing *self;
    struct job *job;
    struct job_demand *filed;
    bool is_priced;
    msec now;
};

static int hold_kind(struct listing *listing, const struct pod_shape *shape)
{
    struct job_demand *filed = listing->filed;
    struct room_view *view = listing->self->view;
    if (!filed->kinds.count ||
        room_view_shape(view, filed->kinds.items[filed->kinds.count - 1]) != shape)
        VEC_PUSH(&filed->kinds, room_view_hold(view, shape));
    return filed->kinds.items[filed->kinds.count - 1];
}

static bool is_made_from(const struct pod_shape *pod, const struct pod_shape *template)
{
    if (!text_equal(selector_text(pod->node_selector), selector_text(template->node_selector)) ||
        pod->affinity.count != template->affinity.count ||
        pod->claims.count < template->claims.count || (template->unmodelled && !pod->unmodelled))
        return false;
    for (size_t i = 0; i < template->claims.count; i++)
        if (!text_equal(pod->claims.items[i].source, template->claims.items[i].source))
            return false;
    for (size_t i = 0; i < pod->affinity.count; i++)
        if (!text_equal(selector_text(pod->affinity.items[i]),
                        selector_text(template->affinity.items[i])))
            return false;
    VEC_FOREACH (request, &template->requests)
        if (resources_get(&pod->requests, request->name) < request->milli)
            return false;
    return true;
}

/* Admission adds sidecars, overhead, defaults and tolerations, which only a real pod shows. */
const struct pod_shape *sharing_next_worker(const struct worker_set *set, int place)
{
    const struct pod_shape *template = set->groups.items[place].shape;
    const struct kube_pod *newest = NULL;
    VEC_FOREACH (replica, &set->replicas)
        if (replica->group == place && (!newest || replica->pod->created >= newest->created))
            newest = replica->pod;
    if (!newest || !is_made_from(newest->shape->declared, template->declared))
        return pod_shape_hold(template);
    const struct pod_shape *shape =
        cluster_count_shape(set->cluster, newest->namespace, newest->shape, newest);
    /* Its demand may be too new to say how many devices it gets. */
    if (shape->gpus.held >= template->gpus.held)
        return shape;
    pod_shape_release(shape);
    return pod_shape_hold(template);
}

static bool is_alive(const struct replica *replica, int place)
{
    return replica->group == place && replica->worker.state <= WORKER_RUNNING;
}

static struct slot slot_of(struct listing *listing, const struct replica *replica, struct slot slot)
{
    const struct kube_pod *pod = replica->pod;
    slot.kind = hold_kind(listing, pod->shape);
    slot.node = room_view_number(listing->self->view, replica->node);
    slot.state = pod->node_name ? SLOT_TAKEN : pod->gated ? SLOT_EMPTY : SLOT_PENDING;
    slot.unschedulable =
        slot.state == SLOT_PENDING ? agent_from_wall(listing->job->agent, pod->unschedulable) : 0;
    slot.fresh =
        !slot.unschedulable &&
        listing->now < agent_from_wall(listing->job->agent, pod->created) + usual_scheduling;
    slot.costs[MEASURE_GPUS] = budgets_gpus(pod->shape);
    if (listing->is_priced && replica->node) {
        struct cost cost = prices_of_replica(listing->job->agent, replica).cost;
        slot.costs[MEASURE_MONEY] = budgets_charge(listing->job, cost);
    }
    return slot;
}

static void note_surplus(struct listing *listing, const struct replica *replica)
{
    int node = room_view_number(listing->self->view, replica->node);
    if (node != NO_NODE)
        VEC_PUSH(&listing->filed->departures,
                 (struct departure){hold_kind(listing, replica->shape), node});
}

static void slot_by_index(struct listing *listing, int place, struct slot *slots, int size)
{
    struct slot vacant = size ? slots[0] : (struct slot){0};
    VEC_FOREACH (replica, &listing->job->workers.replicas) {
        if (!is_alive(replica, place) || replica->worker.index < 0)
            continue;
        if (replica->worker.index >= size)
            note_surplus(listing, replica);
        else
            slots[replica->worker.index] = slot_of(listing, replica, vacant);
    }
}

struct ranked_replica {
    int rank;
    const struct replica *replica;
};

static int by_staying_power(const void *left, const void *right)
{
    const struct ranked_replica *a = left, *b = right;
    return a->rank != b->rank ? b->rank - a->rank
                              : (a->replica > b->replica) - (a->replica < b->replica);
}

static void slot_by_rank(struct listing *listing, int place, struct slot *slots, int size)
{
    const struct worker_set *set = &listing->job->workers;
    bool named = set->groups.items[place].spec->removal == REMOVAL_NAMED;
    AUTO_FREE struct ranked_replica *ranked = xcalloc(set->replicas.count + 1, sizeof *ranked);
    int count = 0;
    VEC_FOREACH (replica, &set->replicas)
        if (is_alive(replica, place))
            ranked[count++] = (struct ranked_replica){
                named ? steps_removal_rank(&replica->worker)
                      : (replica->node != NULL) + (replica->worker.state == WORKER_RUNNING),
                replica};
    qsort(ranked, (size_t)count, sizeof *ranked, by_staying_power);
    bool is_spread = false;
    for (int i = 0; i < count; i++)
        is_spread |= ranked[i].replica->node && ranked[i].replica->node != ranked[0].replica->node;
    for (int i = 0; i < count; i++) {
        if (i >= size) {
            note_surplus(listing, ranked[i].replica);
            continue;
        }
        slots[i] = slot_of(listing, ranked[i].replica, slots[i]);
        slots[i].blind = !named && is_spread && slots[i].node != NO_NODE;
    }
}

/* Whether a worker that is missing is going to be created. */
static bool expects_workers(const struct job *job, int place)
{
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->worker.state == WORKER_SUCCEEDED)
            return false;
    return !job->workers.groups.items[place].spec->steers_bounds;
}

/* A job outside Kubernetes takes no room, so its slots only carry costs. */
static void list_outside(struct listing *listing, struct demand_group *group, struct slot *slots)
{
    struct job *job = listing->job;
    const struct worker_set *set = &job->workers;
    group->kind = hold_kind(listing, set->groups.items[0].shape);
    group->costs[MEASURE_GPUS] = budgets_gpus(set->groups.items[0].shape);
    for (size_t i = 0; i < (size_t)group->size; i++) {
        int64_t *costs = slots[i].costs;
        slots[i] = (struct slot){.state = SLOT_EMPTY, .kind = group->kind, .node = NO_NODE};
        memcpy(costs, group->costs, sizeof group->costs);
        if (set->unlisted && !set->is_lenient) {
            costs[MEASURE_MONEY] = costs[MEASURE_GPUS] = UNPRICED;
        } else if (i < set->replicas.count) {
            const struct replica *replica = &set->replicas.items[i];
            costs[MEASURE_GPUS] = budgets_gpus(replica->shape);
            if (listing->is_priced)
                costs[MEASURE_MONEY] =
                    budgets_charge(job, prices_of_replica(job->agent, replica).cost);
        }
    }
}

static void list_group(struct listing *listing, int index, struct slot *slots)
{
    struct job *job = listing->job;
    struct job_demand *filed = listing->filed;
    struct demand_group *group = &filed->groups.items[index];
    int place = filed->about[index].place;
    const struct pod_shape *shape = sharing_next_worker(&job->workers, place);
    group->kind = hold_kind(listing, shape);
    group->costs[MEASURE_GPUS] = budgets_gpus(shape);
    pod_shape_release(shape);
    if (!filed->unmodelled)
        filed->unmodelled = room_view_unmodelled(listing->self->view, group->kind);

    msec asked =
        time_latest(job->state.last_change, agent_from_wall(job->agent, job->workload->created));
    struct slot vacant = {
        .state = expects_workers(job, place) ? SLOT_PROMISED : SLOT_EMPTY,
        .group = index,
        .kind = group->kind,
        .node = NO_NODE,
        .fresh = job->change || listing->now < asked + usual_scheduling,
    };
    memcpy(vacant.costs, group->costs, sizeof vacant.costs);
    for (int i = 0; i < group->size; i++)
        slots[i] = vacant;
    bool by_index = job->workers.groups.items[place].spec->removal == REMOVAL_HIGHEST_INDEX;
    int doomed = 0;
    VEC_FOREACH (replica, &job->workers.replicas) {
        if (!is_alive(replica, place))
            continue;
        doomed += replica->worker.doomed;
        if (!replica->node_name)
            VEC_PUSH(&filed->unbound, replica->pod);
        if (replica->pod->unschedulable)
            filed->pending_gpus += replica->shape->gpus.cards;
    }
    (by_index ? slot_by_index : slot_by_rank)(listing, place, slots, group->size);
    terms_ask_for_places(job->policy, &job->decision, place, doomed, group, slots);
}

/* First what no shrink can remove, and then the rest with the most expensive group on top. */
static void stack_groups(struct job_demand *filed, const struct slot *slots)
{
    for (int removable = 0; removable < 2; removable++) {
        const struct slot *first = slots;
        for (size_t i = 0; i < filed->groups.count; i++) {
            int floor = filed->about[i].floor, size = filed->groups.items[i].size;
            for (int at = removable ? floor : 0; at < (removable ? size : floor); at++)
                VEC_PUSH(&filed->slots, first[at]);
            first += size;
        }
    }
}

void slots_list(struct sharing *self, struct job *job)
{
    struct job_demand *filed = demand_of(job);
    struct listing listing = {self, job, filed, budgets_price(job), agent_now(job->agent)};
    /* The old kinds are held until the new ones are, so that none is counted anew. */
    __typeof__(filed->kinds) held = filed->kinds;
    filed->kinds = (__typeof__(held)){0};
    filed->slots.count = filed->departures.count = filed->unbound.count = 0;
    filed->pending_gpus = 0;
    filed->unmodelled = NULL;

    AUTO_FREE struct slot *slots = xcalloc((size_t)filed->demand.size + 1, sizeof *slots);
    struct slot *next = slots;
    for (int i = 0; i < (int)filed->groups.count; i++) {
        if (job->workers.cluster)
            list_group(&listing, i, next);
        else
            list_outside(&listing, &filed->groups.items[i], next);
        next += filed->groups.items[i].size;
    }
    stack_groups(filed, slots);
    VEC_FOREACH (kind, &held)
        room_view_release(self->view, *kind);
    VEC_CLEAR(&held);
}
