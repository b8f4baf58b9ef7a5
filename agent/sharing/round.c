/* When a round of allocation runs, and the copy that it works on. */
#include "agent/preemption/preemption.h"
#include "agent/sharing/budgets.h"
#include "agent/sharing/state.h"
#include "providers/kube/cluster.h"

enum {
    /* With more jobs than this still to be evaluated, a round waits for them. */
    MOST_BEHIND = 200,
    MOST_WAITERS = 2000,
};

/* Events come in bursts, and one round should see all of a burst. */
static const msec gathering = 20;
/* Rounds take at most a fifth of the time. */
static const int rest_factor = 4;
static const msec longest_rest = 2 * SECOND;

void round_suggest(struct sharing *self)
{
    if (self->view && !self->round)
        timer_start_by(
            &self->timer,
            time_latest(self->rest_until - loop_steady(self->agent->env.loop), gathering));
}

void round_require(struct sharing *self)
{
    self->is_needed = true;
    round_suggest(self);
}

void round_require_soon(struct sharing *self)
{
    timer_start_by(&self->look, MINUTE);
}

bool sharing_node_is_closed(void *agent, const struct kube_node *node)
{
    return node->deleting || preemption_node_doomed(agent, node);
}

/*
 * The demands and the nodes must show the same moment, or a worker that has just been bound would
 * be counted twice. False if the evaluations should come first.
 */
static bool align_demands(struct sharing *self)
{
    VEC(struct job *) behind = {0};
    bool waits = false;
    for (struct job *job = NULL; !waits && (job = agent_next_job(self->agent, job));) {
        if (!demand_takes_part(job) || (!job->queued && !job->change))
            continue;
        const struct job_demand *filed = demand_of(job);
        /* Growth that was cleared gets its turn before the room is shared out again. */
        waits = !filed || behind.count == MOST_BEHIND ||
                (!filed->is_served && !job->change && filed->result.grant.limits.cleared_wish) ||
                filed->groups.count > job->workers.groups.count;
        VEC_PUSH(&behind, job);
    }
    for (size_t i = 0; !waits && i < behind.count; i++) {
        struct evaluation evaluation;
        job_survey(behind.items[i], &evaluation, false);
        slots_list(self, behind.items[i]);
    }
    VEC_CLEAR(&behind);
    return !waits;
}

/* Marks the unbound pods that are workers of a demand, and gives the others their kinds. */
static void sort_out_unbound(struct sharing *self)
{
    self->rounds++;
    if (!room_view_next_unbound(self->view, NULL))
        return;
    for (struct job *job = NULL; (job = agent_next_job(self->agent, job));) {
        for (size_t i = 0; demand_of(job) && i < demand_of(job)->unbound.count; i++) {
            struct unbound_pod *own =
                room_view_unbound(self->view, demand_of(job)->unbound.items[i]);
            if (own)
                own->mark = self->rounds;
        }
    }
    int count = 0;
    for (struct unbound_pod *pod = NULL;
         count < MOST_WAITERS && (pod = room_view_next_unbound(self->view, pod));) {
        if (pod->mark != self->rounds && !pod->hopeless) {
            room_view_kind_of(self->view, pod);
            count++;
        }
    }
}

static void copy_waiters(struct sharing *self, struct sharing_round *round)
{
    for (struct unbound_pod *each = NULL; (each = room_view_next_unbound(self->view, each));) {
        const struct kube_pod *pod = each->pod;
        if (pod->unschedulable) {
            round->pending_gpus += pod->shape->gpus.cards;
            round->pending_uncounted |= pod->shape->gpus.unknown && each->mark != self->rounds;
        }
        if (each->mark == self->rounds || each->hopeless || each->kind == NO_KIND)
            continue;
        char *name = xasprintf("%s/%s", pod->namespace, pod->name);
        VEC_PUSH(&round->waiters, name);
        VEC_PUSH(&round->pods, pod);
        VEC_PUSH(&round->allocation.waiters,
                 (struct waiter){
                     .key = hash_stable_text(0, name),
                     .kind = each->kind,
                     .unschedulable = agent_from_wall(self->agent, pod->unschedulable),
                     .unmodelled = room_view_unmodelled(self->view, each->kind) != NULL,
                 });
    }
}

static void copy_charges(struct sharing *self, struct sharing_round *round, struct job *job,
                         struct demand_group *group)
{
    struct allocation *allocation = &round->allocation;
    struct quota_lines *lines = quotas_in(self->quotas, job->workload->namespace);
    group->first_charge = allocation->charges.count;
    for (size_t i = 0; lines && i < lines->count; i++) {
        struct quota_line *line = &lines->items[i];
        int64_t amount = quota_charge(line, room_view_shape(self->view, group->kind));
        if (!amount || line->is_scoped)
            continue;
        if (line->mark != self->rounds) {
            line->mark = self->rounds;
            line->number = (int)allocation->quotas.count;
            VEC_PUSH(&allocation->quotas, line->left);
            VEC_PUSH(&round->quotas, xasprintf("ResourceQuota %s/%s has too little %s left",
                                               job->workload->namespace, line->quota, line->key));
        }
        VEC_PUSH(&allocation->charges, (struct charge){line->number, amount});
    }
    group->charge_count = allocation->charges.count - group->first_charge;
}

const char *sharing_unmodelled(const struct sharing *self, const struct job *job)
{
    const struct job_demand *filed = demand_of(job);
    if (filed->unmodelled || !filed->demand.fits)
        return filed->unmodelled;
    if (quotas_state(self->quotas) == KUBE_WATCH_FORBIDDEN)
        return "ResourceQuotas that it may not read";
    const struct quota_lines *lines = quotas_in(self->quotas, job->workload->namespace);
    for (size_t i = 0; lines && i < lines->count; i++)
        VEC_FOREACH (group, &filed->groups)
            if (lines->items[i].is_scoped &&
                quota_charge(&lines->items[i], room_view_shape(self->view, group->kind)))
                return "a ResourceQuota with scopes";
    return NULL;
}

static void copy_demand(struct sharing *self, struct sharing_round *round, struct job *job)
{
    struct allocation *allocation = &round->allocation;
    struct job_demand *filed = demand_of(job);
    struct demand demand = filed->demand;
    demand.first_group = allocation->groups.count;
    demand.group_count = filed->groups.count;
    demand.first_slot = allocation->slots.count;
    demand.curve.first_rate = allocation->rates.count;
    demand.patient =
        !filed->deferred_since || allocation->now < filed->deferred_since + GROWTH_PATIENCE;
    demand.cautious = demand.fits && sharing_unmodelled(self, job);
    demand.unmodelled = filed->unmodelled != NULL;
    VEC_FOREACH (filed_group, &filed->groups) {
        struct demand_group group = *filed_group;
        if (demand.fits && demand.wish > 0)
            copy_charges(self, round, job, &group);
        VEC_PUSH(&allocation->groups, group);
    }
    VEC_FOREACH (slot, &filed->slots)
        VEC_PUSH(&allocation->slots, *slot);
    VEC_FOREACH (rate, &filed->rates)
        VEC_PUSH(&allocation->rates, *rate);
    VEC_FOREACH (departure, &filed->departures)
        VEC_PUSH(&allocation->departures, *departure);
    filed->entered = (int)allocation->demands.count;
    VEC_PUSH(&allocation->demands, demand);
    VEC_PUSH(&round->jobs, job);
    VEC_PUSH(&round->bases, filed->basis);
}

static struct sharing_round *copy_all(struct sharing *self)
{
    struct agent *agent = self->agent;
    struct sharing_round *round = NEW(struct sharing_round);
    struct allocation *allocation = &round->allocation;
    round->began = loop_steady(agent->env.loop);
    allocation->now = agent_now(agent);
    allocation->is_rehearsal = agent_is_dry_run(agent);
    room_view_copy(self->view, sharing_node_is_closed, agent, &allocation->room);
    for (int i = 0; i < (int)budgets_count(agent); i++)
        VEC_PUSH(&allocation->budgets, budgets_limit(agent, i));
    for (struct job *job = NULL; (job = agent_next_job(agent, job));)
        if (demand_of(job))
            copy_demand(self, round, job);
    copy_waiters(self, round);
    return round;
}

static void work(void *context)
{
    struct sharing_round *round = context;
    const struct room *room = &round->allocation.room;
    size_t cells = (size_t)room->node_count * (size_t)room->dimensions;
    round->free_before = xcalloc(cells + 1, sizeof *round->free_before);
    for (size_t i = 0; i < cells; i++)
        round->free_before[i] = room->free[i] - room->leaving[i];
    allocate(&round->allocation);
}

static void free_round(struct sharing_round *round)
{
    VEC_FOREACH (job, &round->jobs)
        if (*job)
            demand_of(*job)->entered = NOBODY;
    allocation_clear(&round->allocation);
    VEC_CLEAR(&round->jobs);
    VEC_CLEAR(&round->bases);
    VEC_CLEAR(&round->pods);
    text_list_clear(&round->waiters);
    text_list_clear(&round->quotas);
    free(round->free_before);
    free(round);
}

static void look_again(struct sharing *self)
{
    if (self->next_look)
        timer_start(&self->look, time_latest(self->next_look - agent_now(self->agent), 0));
    else
        timer_stop(&self->look);
}

static void on_allocated(void *context)
{
    struct sharing_round *round = context;
    struct sharing *self = round->sharing;
    if (self->round == round) {
        self->next_look =
            time_earliest(round->allocation.next_look,
                          agent_from_wall(self->agent, room_view_next_look(self->view)));
        result_deliver(self, round);
        VEC_FOREACH (job, &round->jobs) {
            msec since = *job ? demand_of(*job)->deferred_since : 0;
            if (since && since + GROWTH_PATIENCE > round->allocation.now)
                self->next_look = time_earliest(self->next_look, since + GROWTH_PATIENCE);
        }
        msec now = loop_steady(self->agent->env.loop), rest = (now - round->began) * rest_factor;
        self->rest_until = now + (rest < longest_rest ? rest : longest_rest);
        self->round = NULL;
        look_again(self);
        round_suggest(self);
    }
    free_round(round);
}

void round_abandon(struct sharing *self)
{
    struct sharing_round *round = self->round;
    self->round = NULL;
    if (round)
        task_finish(round->task);
}

static bool has_news(const struct sharing *self)
{
    if (self->is_needed)
        return true;
    /* With nobody who wants room and nobody who waits for it, a change to it decides nothing. */
    return (self->eager || self->had_waiters || room_view_next_unbound(self->view, NULL)) &&
           self->room_version != room_view_version(self->view);
}

void round_on_look(void *context)
{
    round_require(context);
}

void round_on_timer(void *context)
{
    struct sharing *self = context;
    struct agent *agent = self->agent;
    /* Each job is evaluated again when the cluster's view returns, and that asks for a round. */
    if (self->round || !agent_is_ready(agent) ||
        (agent->cluster && !cluster_is_current(agent->cluster)))
        return;
    bool is_counted = room_view_catch_up(self->view, agent_wall(agent));
    if (is_counted && !has_news(self))
        return;
    if (is_counted && !align_demands(self)) {
        timer_start(&self->timer, gathering);
        return;
    }
    if (is_counted)
        sort_out_unbound(self);
    if (!is_counted || !room_view_catch_up(self->view, agent_wall(agent))) {
        timer_start(&self->timer, 0);
        return;
    }
    self->is_needed = false;
    self->had_waiters = room_view_next_unbound(self->view, NULL);
    self->room_version = room_view_version(self->view);
    self->preemption_version = preemption_version(agent);
    self->round = copy_all(self);
    self->round->sharing = self;
    self->round->knew_quotas = quotas_state(self->quotas) != KUBE_WATCH_UNKNOWN;
    self->round->task = task_start(agent->env.loop, work, on_allocated, self->round);
}
