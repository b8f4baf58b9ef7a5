#include "policy/migration/place.h"

#include "base/number.h"
#include "policy/restart.h"
#include "policy/rules.h"

/* Pods that have had no node for this long are not merely being scheduled. */
#define SCHEDULING MINUTE

enum {
    MOST_DOUBLINGS = 3
};

const char *place_direction(enum place_kind place)
{
    static const char *const texts[] = {
        [PLACE_OWN] = "back to its own place",
        [PLACE_ON_DEMAND] = "to on-demand",
        [PLACE_SPOT] = "to spot",
        [PLACE_ELSEWHERE] = "to another zone",
    };
    return texts[place];
}

/* Since when it has been unable to train for lack of nodes; else 0. */
static msec down_since(const struct situation *situation, const struct job_state *state)
{
    struct headcount count = situation_count(situation);
    bool trains_on = situation->regroups && count.running && !count.host_unplaced;
    return count.unplaced && !trains_on ? time_latest(count.unplaced_since, state->last_change) : 0;
}

struct place_plan place_choose(const struct policy *policy, const struct situation *situation,
                               const unsigned char *rule_status, const struct job_state *state,
                               msec now)
{
    enum place_kind at = situation->place.at;
    msec down = at ? down_since(situation, state) : 0;
    if (down && now >= down + policy->pending_timeout)
        return (struct place_plan){PLACE_OWN, -1, .retreats = true};

    /* A rule that is counting or unknown keeps the job from any place but its own choice. */
    unsigned open = 0;
    for (int i = 0; i < (int)policy->rules.count; i++) {
        enum place_kind place = rule_place(policy_rule(policy, (size_t)i));
        if (place && rule_status[i] == RULE_ACTIVE)
            return open & ~(1U << place) ? (struct place_plan){at, .rule = -1}
                                         : (struct place_plan){place, .rule = i};
        if (place && rule_status[i] >= RULE_UNKNOWN)
            open |= 1U << place;
    }
    return (struct place_plan){open ? at : PLACE_OWN, .rule = -1};
}

enum place_kind place_foresee(const struct policy *policy, const struct situation *situation,
                              const struct facts *facts, const struct job_state *state, msec now)
{
    struct job_state advanced = *state;
    struct rule_result result;
    unsigned char status[MOST_RULES] = {0};
    rules_advance(policy, facts, situation_size(situation) > 0, &advanced, now, &result);
    for (size_t i = 0; i < policy->rules.count; i++)
        status[i] = (unsigned char)result.status[i];
    return place_choose(policy, situation, status, state, now).to;
}

void place_back_off(struct job_state *state, const struct policy *policy, msec now)
{
    struct place_state *own = &state->place;
    own->failures = now < own->retry_at + DAY ? int_min(own->failures + 1, MOST_DOUBLINGS + 1) : 1;
    own->retry_at = now + (policy->pending_timeout << int_max(own->failures - 1, 0));
    own->holding_since = 0;
}

/* What rules out the move, even as part of a restart that happens anyway. */
static struct place_wait find_bar(const struct decision_context *context)
{
    const struct situation *situation = context->situation;
    if (situation->place.obstacle)
        return (struct place_wait){situation->place.obstacle, 0};
    if (!restart_is_possible(situation))
        return (struct place_wait){REASON_WRITE_FAILED, 0};
    if (context->count.succeeded)
        return (struct place_wait){REASON_FINISHING, 0};
    if (situation->paused_in || situation->paused_out)
        return (struct place_wait){REASON_PAUSED, situation->paused_until};
    if (situation->frozen)
        return (struct place_wait){REASON_FROZEN, situation->frozen_until};
    if (context->now < context->state->place.retry_at)
        return (struct place_wait){REASON_PLACE_BACKOFF, context->state->place.retry_at};
    return (struct place_wait){REASON_NONE, 0};
}

static void ask_for_room(const struct decision_context *context, msec until,
                         struct decision *decision)
{
    const struct situation *situation = context->situation;
    int staying = situation->place.seeks_zone ? context->size - 1 : situation->place.staying;
    decision->wants_room = (struct room_request){.why = REASON_PLACE, .until = until};
    for (int i = situation->group_count; i-- > 0;) {
        int here = int_min(staying, situation->groups[i].size);
        decision->wants_room.workers[i] = situation->groups[i].size - here;
        staying -= here;
    }
}

static void keep_size(const struct decision_context *context, struct decision *decision)
{
    decision->asked = decision->wish = decision->target = context->size;
    for (int i = 0; i < context->situation->group_count; i++)
        decision->sizes[i] = context->situation->groups[i].size;
    decision->limit = REASON_NONE;
    decision->grown = 0;
}

static void move(struct decision *decision)
{
    decision->action = ACTION_RESIZE;
    decision->reason = decision->trigger;
    decision->by_restart = decision->place.moves = true;
    decision->restarts = false;
    decision->until = 0;
}

/* Only on-demand nodes are likely enough to come that the warning is spent on waiting for them. */
static void join_migration(const struct decision_context *context, struct job_state *state,
                           struct decision *decision)
{
    const struct situation *situation = context->situation;
    const struct place_terms *terms = &situation->place;
    bool has_room = terms->room >= context->size;
    bool hopes = terms->can_ask && decision->place.to == PLACE_ON_DEMAND;
    if (!has_room && terms->declined) {
        state->place.retry_at = decision->wants_room.until;
        return;
    }
    bool goes = decision->action
                    ? has_room || (hopes && terms->room + terms->coming >= context->size)
                    : has_room && !situation->checkpointing;
    if (goes || (hopes && !decision->action))
        ask_for_room(context, decision->wants_room.until, decision);
    if (!goes)
        return;
    keep_size(context, decision);
    decision->trigger = REASON_MIGRATE;
    decision->migration.cue = decision->action ? decision->migration.cue : CUE_ROOM;
    decision->migration.waiting = int_max(context->size - terms->room, 0);
    move(decision);
}

static bool can_join_resize(const struct decision_context *context, const struct decision *decision)
{
    return decision->action == ACTION_RESIZE && decision->voluntary && decision->target > 0 &&
           decision->target <= int_min(context->size, context->situation->place.room) &&
           !reason_is_planned(decision->trigger);
}

/* A job that cannot train has nothing to lose by a restart. */
static struct place_wait find_wait(const struct decision_context *context, struct place_wait wait,
                                   struct decision *decision)
{
    const struct situation *situation = context->situation;
    msec down = down_since(situation, context->state);
    if (down && context->now >= down + SCHEDULING)
        return (struct place_wait){REASON_NONE, 0};
    if (down)
        decision->next_look = time_earliest(decision->next_look, down + SCHEDULING);
    /* A slow image pull makes job.pending true, and would only begin again elsewhere. */
    if (!wait.reason && context->count.awaited > context->count.unplaced)
        return (struct place_wait){REASON_WARMUP, 0};
    if (!wait.reason && situation->braked)
        return (struct place_wait){REASON_FLEET_BRAKE, situation->braked_until};
    return wait;
}

/* Nodes that are too few for the move are paid for and idle, so they are not kept for long. */
static bool gives_up(const struct decision_context *context, bool has_rival, msec holding_since,
                     struct job_state *state, struct decision *decision)
{
    const struct place_terms *terms = &context->situation->place;
    msec since = terms->held ? time_earliest(holding_since, context->now) : 0;
    msec end = since ? since + context->policy->pending_timeout : 0;
    if ((end && context->now >= end) || (has_rival && terms->declined)) {
        place_back_off(state, context->policy, context->now);
        return true;
    }
    state->place.holding_since = since;
    decision->next_look = time_earliest(decision->next_look, end);
    return false;
}

static void move_alone(const struct decision_context *context, struct place_wait wait,
                       msec holding_since, struct job_state *state, struct decision *decision)
{
    const struct place_terms *terms = &context->situation->place;
    bool has_room = terms->room >= context->size;
    /* Growth needs the placeholders too, and goes before a return that may take days. */
    bool has_rival = decision->wants_room.why || decision->reason == REASON_ALLOCATING;
    bool asks = !wait.reason || wait.reason == REASON_CHECKPOINTING;
    if (has_rival && !has_room && (!decision->place.to || !terms->can_ask))
        return;
    if (asks && !has_room && gives_up(context, has_rival, holding_since, state, decision)) {
        wait = (struct place_wait){REASON_PLACE_BACKOFF, state->place.retry_at};
        asks = false;
    }
    if (wait.until > context->now)
        decision->next_look = time_earliest(decision->next_look, wait.until);
    if (!asks && (decision->trigger || has_rival))
        return;

    keep_size(context, decision);
    decision->trigger = REASON_PLACE;
    decision->voluntary = true;
    decision->reason = wait.reason ? wait.reason : REASON_AWAITING_PLACE;
    decision->until = wait.until;
    if (asks)
        ask_for_room(context, context->now + context->policy->pending_timeout, decision);
    if (!wait.reason && has_room)
        move(decision);
}

void place_answer(const struct decision_context *context, struct place_wait wait,
                  struct job_state *state, struct decision *decision)
{
    const struct place_terms *terms = &context->situation->place;
    msec holding_since = state->place.holding_since;
    state->place.holding_since = 0;
    if (terms->to != decision->place.to || !context->size ||
        (decision->place.to && terms->staying >= context->size))
        return;
    struct place_wait bar = find_bar(context);
    if (decision->wants_room.why == REASON_MIGRATE) {
        if (!bar.reason && decision->migration.way == WAY_WHOLE)
            join_migration(context, state, decision);
    } else if (decision->action) {
        if (!bar.reason && can_join_resize(context, decision))
            move(decision);
    } else if (!context->count.doomed) {
        move_alone(context, bar.reason ? bar : find_wait(context, wait, decision), holding_since,
                   state, decision);
    }
}
