/* From an evaluation to what the job asks of the allocation. */
#include "agent/core/change.h"
#include "agent/sharing/budgets.h"
#include "agent/sharing/state.h"
#include "base/number.h"
#include "policy/allocate/curve.h"
#include "policy/spread.h"

#define ROOM_FACTS (FACT_BIT(FACT_CLUSTER_FREE_GPUS) | FACT_BIT(FACT_CLUSTER_PENDING_GPUS))

static void mix(uint64_t *digest, int64_t value)
{
    *digest = (*digest ^ (uint64_t)value) * 0x9e3779b97f4a7c15U;
    *digest ^= *digest >> 29;
}

static void mix_all(uint64_t *digest, const int64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        mix(digest, values[i]);
}

#define MIX(digest, ...)                                                                           \
    mix_all(digest, (const int64_t[]){__VA_ARGS__}, COUNT_OF(((const int64_t[]){__VA_ARGS__})))

bool policy_counts_room(const struct policy *policy)
{
    return policy->growth == GROWTH_FIT || policy->yields || terms_keep_places(policy) ||
           policy_facts(policy) & ROOM_FACTS;
}

static bool has_budget(const int *budgets)
{
    return budgets[0] != NOBODY || budgets[1] != NOBODY;
}

bool demand_takes_part(const struct job *job)
{
    int budgets[BUDGETS_PER_JOB];
    budgets_over(job, budgets);
    return job->workers.cluster || has_budget(budgets);
}

bool demand_is_rationed(const struct job *job, const struct evaluation *evaluation)
{
    int budgets[BUDGETS_PER_JOB];
    budgets_over(job, budgets);
    return terms_are_rationed(job->policy, &evaluation->situation, &job->state,
                              evaluation->gang.needs_room, has_budget(budgets));
}

static money worker_cost(const struct job *job, int group)
{
    return budgets_price(job) ? budgets_worker_cost(job, group) : 0;
}

uint64_t demand_basis(const struct job *job, const struct situation *situation)
{
    uint64_t basis = job->policy->origin.digest;
    int budgets[BUDGETS_PER_JOB];
    budgets_over(job, budgets);
    for (int i = 0; i < situation->group_count; i++)
        MIX(&basis, situation->groups[i].size, worker_cost(job, i),
            (int64_t)job->workers.groups.items[i].shape->digest);
    for (int i = 0; i < BUDGETS_PER_JOB; i++)
        if (budgets[i] != NOBODY)
            mix(&basis, budgets_limit(job->agent, budgets[i]).caps[MEASURE_MONEY]);
    return basis | 1;
}

/* What the job would do if it were alone. */
static struct decision decide_alone(const struct job *job, const struct evaluation *evaluation)
{
    if (!terms_could_differ_alone(&evaluation->situation, &evaluation->decision))
        return evaluation->decision;
    struct evaluation alone = *evaluation;
    /* A cleared growth sees only the room that it was granted, which must not narrow its wish. */
    if (evaluation->situation.share.cleared_wish && evaluation->decision.trigger == REASON_COMEBACK)
        for (int i = 0; i < alone.situation.group_count; i++)
            alone.situation.groups[i].room = alone.situation.groups[i].max;
    alone.situation.share = (struct share){0};
    alone.situation.supply = SUPPLY_UNASKED;
    job_foresee(job, &alone);
    return alone.decision;
}

static void list_groups(struct job *job, const struct terms *terms, const int *sizes)
{
    struct job_demand *filed = demand_of(job);
    int order[MOST_GROUPS];
    spread_order(terms->situation, order);
    filed->groups.count = 0;
    for (int i = 0; i < terms->situation->group_count; i++) {
        struct demand_group group = terms_add_group(terms, order[i], sizes[order[i]],
                                                    &filed->demand, &filed->about[i].floor);
        group.costs[MEASURE_MONEY] = worker_cost(job, order[i]);
        filed->about[i].place = order[i];
        VEC_PUSH(&filed->groups, group);
    }
}

static void state_terms(struct job *job, const struct evaluation *evaluation, bool is_changing)
{
    const struct situation *situation = &evaluation->situation;
    const struct decision *decision = &evaluation->decision;
    const struct terms terms = {
        .policy = job->policy,
        .situation = situation,
        .state = &job->state,
        .decision = decision,
        .profile = &evaluation->profile,
        .alone = decide_alone(job, evaluation),
        .now = evaluation->now,
        .in_cluster = job->workers.cluster != NULL,
        .needs_room = evaluation->gang.needs_room,
        .is_changing = is_changing,
    };
    struct demand *demand = &demand_of(job)->demand;
    job_wake_at(job, terms_open_demand(&terms, demand));
    demand->key = hash_stable_text(0, job->name);
    budgets_over(job, demand->budgets);

    int sizes[MOST_GROUPS];
    /* A job that restarts keeps its claim to all that it may start with. */
    bool is_stopped_now = change_sizes_at_start(job, sizes);
    for (int i = 0; i < situation->group_count; i++) {
        int size = situation->groups[i].size;
        sizes[i] = is_stopped_now ? sizes[i] : is_changing ? decision->sizes[i] : size;
        if (is_changing && decision->trigger == REASON_MIGRATE)
            sizes[i] = int_max(sizes[i], size);
    }
    /* Workers above a floor are paid for too, and one slot stands for those that are not known. */
    if (situation->size_is_floor)
        sizes[0] = int_max(int_max(sizes[0], situation_running(situation)),
                           job->workers.unlisted && !job->workers.is_lenient);
    bool is_stopped =
        job->workload->state == WORKLOAD_FINISHED || job->workload->state == WORKLOAD_SUSPENDED;
    if (is_stopped)
        demand_of(job)->groups.count = 0;
    else
        list_groups(job, &terms, sizes);
    terms_close_demand(&terms, demand);
    demand_of(job)->rates.count = 0;
    curve_add(&terms, demand, &demand_of(job)->rates);
}

static uint64_t digest_of(const struct job_demand *filed)
{
    const struct demand *demand = &filed->demand;
    uint64_t digest = filed->basis;
    MIX(&digest, demand->size, demand->wish, demand->floor, demand->least, demand->least_growth,
        demand->fits, demand->steady, demand->ready, demand->bounds.floor, demand->bounds.cap,
        filed->pending_gpus, (int64_t)filed->departures.count, demand->curve.reach);
    for (int i = 0; i < demand->bounds.size_count; i++)
        mix(&digest, demand->bounds.sizes[i]);
    VEC_FOREACH (group, &filed->groups)
        MIX(&digest, group->kind, group->size, group->most, group->doomed);
    VEC_FOREACH (slot, &filed->slots)
        MIX(&digest, slot->state, slot->kind, slot->node, slot->blind, slot->unschedulable,
            slot->costs[MEASURE_MONEY], slot->costs[MEASURE_GPUS]);
    return digest;
}

static bool is_eager(const struct job *job)
{
    const struct job_demand *filed = demand_of(job);
    bool eager = (filed->demand.wish > filed->demand.size &&
                  (filed->demand.fits || has_budget(filed->demand.budgets))) ||
                 policy_facts(job->policy) & ROOM_FACTS || filed->result.grant.limits.shrink_reason;
    VEC_FOREACH (group, &filed->groups)
        eager |= group->doomed > 0;
    return eager;
}

bool demand_update(struct sharing *self, struct job *job, const struct evaluation *evaluation)
{
    struct job_sharing *state = job->module_state[MODULE_SHARING];
    /* Until it is known whether a write took place, the job keeps what it claimed for it. */
    if (job->change && state->demand)
        return false;
    if (!state->demand) {
        state->demand = NEW(struct job_demand);
        state->demand->entered = NOBODY;
    }
    struct job_demand *filed = state->demand;
    bool is_changing =
        evaluation->decision.action == ACTION_RESIZE && !agent_is_dry_run(job->agent);
    state_terms(job, evaluation, is_changing);
    slots_list(self, job);
    filed->basis = is_changing ? 0 : demand_basis(job, &evaluation->situation);
    self->eager -= filed->is_eager;
    filed->is_eager = is_eager(job);
    self->eager += filed->is_eager;

    uint64_t before = filed->digest;
    filed->digest = digest_of(filed);
    return filed->digest != before;
}

void demand_withdraw(struct sharing *self, struct job *job)
{
    struct job_sharing *state = job->module_state[MODULE_SHARING];
    struct job_demand *filed = state->demand;
    if (!filed)
        return;
    if (self->round && filed->entered != NOBODY)
        self->round->jobs.items[filed->entered] = NULL;
    self->eager -= filed->is_eager;
    VEC_FOREACH (kind, &filed->kinds)
        room_view_release(self->view, *kind);
    VEC_CLEAR(&filed->kinds);
    VEC_CLEAR(&filed->groups);
    VEC_CLEAR(&filed->slots);
    VEC_CLEAR(&filed->rates);
    VEC_CLEAR(&filed->departures);
    VEC_CLEAR(&filed->unbound);
    result_clear(&filed->result);
    free(filed->limit_words);
    free(filed->shrink_words);
    free(filed);
    state->demand = NULL;
}
