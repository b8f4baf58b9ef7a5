#include "policy/model/model.h"

#include "base/hash.h"
#include "base/number.h"
#include "policy/migration/migration.h"
#include "policy/nodes/whole_nodes.h"
#include "policy/plan/market.h"

#include <string.h>

static const msec price_memory = 7 * DAY;

int model_size(const struct model *model)
{
    int size = 0;
    for (int i = 0; i < model->group_count; i++)
        size += model->sizes[i];
    return size;
}

static void take_real_sizes(struct model *model, const struct situation *real)
{
    model->group_count = real->group_count;
    for (int i = 0; i < real->group_count; i++)
        model->sizes[i] = model->real_sizes[i] = real->groups[i].size;
    model->cause[0] = '\0';
}

void model_start(struct model *model, const struct situation *real, const struct job_state *state)
{
    *model = (struct model){.state = *state};
    take_real_sizes(model, real);
}

static void follow_owner(struct model *model, const struct policy *policy,
                         const struct real_job *real, msec now)
{
    const struct situation *situation = real->situation;
    bool resized =
        real->initial != model->state.initial || situation->group_count != model->group_count;
    for (int i = 0; real->is_dry_run && i < situation->group_count; i++)
        resized |= situation->groups[i].size != model->real_sizes[i];
    if (!resized || !situation->group_count)
        return;
    take_real_sizes(model, situation);
    job_state_resized_by_owner(&model->state, policy, situation_size(situation), now);
    model->state.initial = real->initial;
    /* The owner never saw the modelled size, and so undid nothing. */
    model->state.reverts = 0;
}

static void note_price(struct model *model, const struct holdings *holdings, msec now)
{
    msec span = model->last_price > 0 ? time_latest(now - model->priced_at, 0) : 0;
    model->priced_for =
        (model->priced_for < price_memory ? model->priced_for : price_memory) + span;
    if (span)
        model->usual_price +=
            (model->last_price - model->usual_price) * (double)span / (double)model->priced_for;
    double sum = 0;
    int count = 0;
    VEC_FOREACH (place, &holdings->places) {
        sum += place->cost;
        count += !place->unpriced;
    }
    model->last_price = count ? sum / count : 0;
    model->priced_at = now;
    if (model->usual_price <= 0)
        model->usual_price = model->last_price;
}

static void weigh(const struct model *model, const struct real_job *real, struct model_turn *turn)
{
    int placed[MOST_GROUPS] = {0}, more = 0;
    double released = 0;
    turn->unpriced = false;
    turn->growth_cost = 0;
    VEC_FOREACH (place, &real->holdings->places) {
        placed[place->group]++;
        turn->unpriced |= place->unpriced;
        if (place->rank >= model->sizes[place->group]) {
            released += place->cost;
            more--;
        }
    }
    for (int i = 0; i < real->situation->group_count; i++) {
        const struct group_situation *group = &real->situation->groups[i];
        int added = model->sizes[i] - group->size;
        /* While real workers wait for a node, more would wait too. */
        if (added <= 0 || placed[i] < group->size || real->situation->barred == REASON_FINISHED ||
            real->situation->barred == REASON_SUSPENDED)
            continue;
        double price = group->price > 0 ? group->price : model->last_price;
        turn->unpriced |= price <= 0;
        turn->growth_cost += added * price;
        more += added;
    }
    int working = real->holdings->idle ? 0 : more;
    turn->hourly = (struct model_effect){.work = working * real->holdings->worker_gpus};
    if (turn->unpriced) {
        turn->growth_cost = 0;
        return;
    }
    turn->hourly.saving = released - turn->growth_cost;
    turn->hourly.same_work_saving = turn->hourly.saving + working * model->usual_price;
}

/* The real job moves off its lost nodes too, so only a shrink for a notice makes a difference. */
static void hide_losses(struct situation *situation)
{
    situation->broken_by = REASON_NONE;
    situation->deadline = situation->lost_at = 0;
    for (int i = 0; i < situation->group_count; i++) {
        struct headcount *count = &situation->groups[i].count;
        count->doomed = count->at_risk = count->flagged = count->flagged_staying = 0;
        count->host_doomed = false;
    }
}

static void model_situation(const struct model *model, const struct policy *policy,
                            const struct real_job *real, struct situation *situation)
{
    *situation = *real->situation;
    /* Only the real wish was ever cleared, and the room that the real job holds can be had. */
    situation->share.rationed = situation->floor_expired = false;
    situation->share.ceiling = int_max(situation->share.ceiling, situation_size(situation));
    situation->supply = SUPPLY_UNASKED;
    /* The model has sizes, and no places to move between. */
    situation->place = (struct place_terms){0};
    situation->plan.moves = situation->plan.by_stop = situation->restart.stopped = false;
    if (policy->on_preemption != ON_PREEMPTION_SCALE_IN)
        hide_losses(situation);
    if (situation->barred == REASON_IN_FLIGHT)
        situation->barred = REASON_NONE;
    for (int i = 0; i < situation->group_count; i++) {
        struct group_situation *group = &situation->groups[i];
        /* Its growth would have found spot nodes, wherever the real workers are. */
        if (!real->holdings->spot_is_dry) {
            group->count.on_demand = 0;
            group->count.on_demand_tops = 0;
        }
        if (group->size == model->sizes[i])
            continue;
        group->room = int_max(group->room + group->count.running - model->sizes[i], 0);
        group->room_known |= group->room > 0;
        group->size = model->sizes[i];
        headcount_all_running(group, model->state.last_change);
        situation->new_workers_idle = situation->not_recovered = false;
    }
}

/* One measured size says nothing of how a job scales. */
static double speed_up(const struct profile_view *curve, int from, int to)
{
    if (!curve->profile || curve->profile->count < 2 || !from || !to)
        return (double)to / int_max(from, 1);
    return profile_speed(curve->profile, curve->gpu_type, to).rate /
           profile_speed(curve->profile, curve->gpu_type, from).rate;
}

static void model_facts(const struct model *model, const struct policy *policy,
                        const struct real_job *real, msec now, struct model_turn *turn)
{
    struct fact *of = turn->facts.of;
    int size = model_size(model), real_size = situation_size(real->situation);
    turn->facts = *real->facts;
    policy_own_facts(&turn->situation, &model->state, now, &turn->facts);
    of[FACT_PREEMPT_NOTICES] = real->facts->of[FACT_PREEMPT_NOTICES];
    of[FACT_PREEMPT_RISK] = real->facts->of[FACT_PREEMPT_RISK];
    if (size != real_size) {
        of[FACT_JOB_COST].value -= turn->hourly.saving;
        if (turn->unpriced)
            of[FACT_JOB_COST] = fact_unknown("a worker has no price");
        of[FACT_JOB_EFFICIENCY] = fact_unknown("the job has not really had this size");
        of[FACT_JOB_RATE].value *= speed_up(&real->curve, real_size, size);
        of[FACT_JOB_ETA].value *= speed_up(&real->curve, size, real_size);
    }
    if (!size || now < job_state_warm_at(&model->state, policy, &turn->situation))
        of[FACT_GPU_UTIL] = of[FACT_GPU_MEMORY] = of[FACT_JOB_RATE] = of[FACT_JOB_ETA] =
            fact_unknown("the job is warming up");
}

static void resize(struct model *model, const struct policy *policy, const struct real_job *real,
                   msec now, struct model_turn *turn)
{
    const struct decision *decision = &turn->decision;
    bool by_rule = decision->trigger == REASON_RULE || decision->trigger == REASON_PLAN;
    memcpy(model->sizes, decision->sizes, sizeof model->sizes);
    job_state_changed(&model->state, policy, decision, now);
    text_copy(model->cause, sizeof model->cause,
              by_rule ? policy_rule(policy, (size_t)decision->rule)->name
                      : reason_name(decision->trigger));
    turn->next_look = now + SECOND;
    turn->picks_victims =
        whole_nodes_pick_victims(&turn->situation, decision) &&
        (decision->by_restart || turn->situation.groups[0].removal == REMOVAL_NAMED);
    weigh(model, real, turn);
    /* The real job lost a worker too if that was the cause, and restarted for it. */
    if (real->holdings->idle || decision->trigger == REASON_RECLAIM)
        return;
    double lost = decision->target * plan_hours(restart_cost_expected(policy, &turn->situation));
    turn->once.work = -lost * real->holdings->worker_gpus;
    turn->once.same_work_saving = turn->unpriced ? 0 : -lost * model->usual_price;
}

/* Losses that overlap share one migration. */
static void migrate(struct model *model, const struct policy *policy, const struct real_job *real,
                    msec now, struct model_turn *turn)
{
    const struct situation *situation = real->situation;
    bool is_hit = false;
    VEC_FOREACH (place, &real->holdings->places)
        is_hit |= place->is_hit && place->rank < model->sizes[place->group];
    turn->migrated =
        is_hit && !model->is_hit && policy->on_preemption == ON_PREEMPTION_MIGRATE &&
        !situation->paused &&
        (!situation->barred || situation->barred == REASON_IN_FLIGHT || situation->restart.fixed);
    model->is_hit = is_hit;
    if (turn->migrated)
        model->state.last_change = now;
}

void model_follow(struct model *model, const struct policy *policy, const struct real_job *real,
                  msec now, struct model_turn *turn)
{
    turn->resized = turn->migrated = turn->picks_victims = false;
    turn->next_look = 0;
    turn->once = (struct model_effect){0};
    if (policy)
        follow_owner(model, policy, real, now);
    else
        take_real_sizes(model, real->situation);
    note_price(model, real->holdings, now);
    weigh(model, real, turn);
    if (!policy)
        return;
    migrate(model, policy, real, now, turn);
    model_situation(model, policy, real, &turn->situation);
    model->state.floor.unsure = false;
    job_state_follow(&model->state, policy, &turn->situation, now);
    model_facts(model, policy, real, now, turn);
    policy_decide(policy, &turn->situation, &turn->facts, &model->state, now, &turn->decision);
    turn->state = model->state;
    turn->next_look = turn->decision.next_look;
    if (turn->decision.action && turn->decision.spot.is_meant && real->holdings->spot_is_dry) {
        turn->decision.action = ACTION_NONE;
        turn->decision.reason = REASON_NO_ROOM;
        turn->next_look =
            time_earliest(turn->next_look, now + time_latest(policy->scale_out_interval, SECOND));
    }
    turn->resized = turn->decision.action == ACTION_RESIZE &&
                    memcmp(model->sizes, turn->decision.sizes,
                           (size_t)model->group_count * sizeof *model->sizes) != 0;
    if (turn->resized)
        resize(model, policy, real, now, turn);
}

#define MODEL(member, type) FIELD(struct model, member, type)

static const struct field size_fields[] = {
    {"sizes", FIELD_LIST(struct model, sizes, group_count, INT), .most = MOST_WORKERS},
    {"real", FIELD_ARRAY(struct model, real_sizes, INT), .most = MOST_WORKERS},
    {"cause", MODEL(cause, TEXT)},
    {"hit", MODEL(is_hit, FLAG)},
    {0},
};

static const struct field price_fields[] = {
    {"usual_price", MODEL(usual_price, REAL)},
    {"priced_for", MODEL(priced_for, INT)},
    {0},
};

uint64_t model_digest(const struct model *model)
{
    uint64_t state = job_state_digest(&model->state);
    return hash_stable(codec_digest(size_fields, model), &state, sizeof state);
}

json_t *model_to_json(const struct model *model, struct clock clock)
{
    json_t *stored = codec_write(size_fields, model, clock);
    json_object_update_new(stored, codec_write(price_fields, model, clock));
    json_object_set_new(stored, "memory", job_state_to_json(&model->state, clock));
    return stored;
}

bool model_from_json(struct model *model, const json_t *stored, struct clock clock)
{
    *model = (struct model){0};
    return codec_read(size_fields, model, stored, clock) &&
           codec_read(price_fields, model, stored, clock) &&
           job_state_from_json(&model->state, json_at(stored, "memory"), clock);
}

static const struct field place_fields[] = {
    {"g", FIELD(struct place, group, INT), .most = MOST_GROUPS - 1},
    {"r", FIELD(struct place, rank, INT), .most = MOST_WORKERS},
    {"n", FIELD(struct place, node, INT)},
    {"c", FIELD(struct place, cost, REAL)},
    {"unpriced", FIELD(struct place, unpriced, FLAG)},
    {"hit", FIELD(struct place, is_hit, FLAG)},
    {0},
};

const struct field holdings_fields[] = {
    {"places", FIELD_VEC(struct holdings, places, OBJECT), .fields = place_fields},
    {"gpus", FIELD(struct holdings, worker_gpus, REAL)},
    {"idle", FIELD(struct holdings, idle, FLAG)},
    {"dry", FIELD(struct holdings, spot_is_dry, FLAG)},
    {0},
};
