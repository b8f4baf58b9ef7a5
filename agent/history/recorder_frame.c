#include "agent/history/recorder_frame.h"

#include "base/codec.h"

#include <stdio.h>
#include <string.h>

#define JOB(member, type) FIELD(struct situation, member, type)
#define GROUP(member, type) FIELD(struct group_situation, member, type)
#define COUNTS .least = -1, .most = 100 * MOST_WORKERS, .capped = true
#define NAMED FIELD_NAMES(reason_names, REASON_COUNT)

/* A member that is added to either struct needs a row here. */
static const struct field group_fields[] = {
    {"size", GROUP(size, INT), .most = MOST_WORKERS},
    {"min", GROUP(min, INT), COUNTS},
    {"max", GROUP(max, INT), COUNTS},
    {"step", GROUP(step, INT), COUNTS},
    {"removal", GROUP(removal, INT), COUNTS},
    {"at_risk", GROUP(at_risk, FLAG)},
    {"closed", GROUP(closed, NAME), NAMED},
    {"room_known", GROUP(room_known, FLAG)},
    {"room", GROUP(room, INT), COUNTS},
    {"room_coming", GROUP(room_coming, INT), COUNTS},
    {"room_at_risk", GROUP(room_at_risk, INT), COUNTS},
    {"count.staying", GROUP(count.staying, INT), COUNTS},
    {"count.flagged", GROUP(count.flagged, INT), COUNTS},
    {"count.flagged_staying", GROUP(count.flagged_staying, INT), COUNTS},
    {"count.unplaced", GROUP(count.unplaced, INT), COUNTS},
    {"count.host_unplaced", GROUP(count.host_unplaced, FLAG)},
    {"count.unplaced_since", GROUP(count.unplaced_since, MOMENT)},
    {"count.on_demand", GROUP(count.on_demand, INT), COUNTS},
    {"count.on_demand_tops", GROUP(count.on_demand_tops, INT)},
    {"places", GROUP(places, INT), COUNTS},
    {"count.running", GROUP(count.running, INT), COUNTS},
    {"count.surplus", GROUP(count.surplus, INT), COUNTS},
    {"count.failed", GROUP(count.failed, INT), COUNTS},
    {"count.succeeded", GROUP(count.succeeded, INT), COUNTS},
    {"count.doomed", GROUP(count.doomed, INT), COUNTS},
    {"count.at_risk", GROUP(count.at_risk, INT), COUNTS},
    {"count.host_doomed", GROUP(count.host_doomed, FLAG)},
    {"count.pending_since", GROUP(count.pending_since, MOMENT)},
    {"count.awaited", GROUP(count.awaited, INT), COUNTS},
    {"count.lost_since", GROUP(count.lost_since, MOMENT)},
    {"count.newest_absent", GROUP(count.newest_absent, MOMENT)},
    {"count.still_leaving", GROUP(count.still_leaving, FLAG)},
    {"count.last_start", GROUP(count.last_start, MOMENT)},
    {"count.least_keeping_host", GROUP(count.least_keeping_host, INT), COUNTS},
    {"count.least_keeping_running", GROUP(count.least_keeping_running, INT), COUNTS},
    {"count.least_keeping_healthy", GROUP(count.least_keeping_healthy, INT), COUNTS},
    {"count.least_keeping_doomed", GROUP(count.least_keeping_doomed, INT), COUNTS},
    {"count.without_doomed", GROUP(count.without_doomed, INT), COUNTS},
    {"count.only_running", GROUP(count.only_running, INT), COUNTS},
    {"price", GROUP(price, EXACT_REAL), .least = -1e300, .most = 1e300, .always = true},
    {0},
};

static const struct field job_fields[] = {
    {"barred", JOB(barred, NAME), NAMED},
    {"bad_limit", JOB(bad_limit, FLAG)},
    {"created", JOB(created, MOMENT)},
    {"own_min", JOB(own_min, INT), COUNTS},
    {"own_max", JOB(own_max, INT), COUNTS},
    {"hold_min", JOB(hold_min, INT), COUNTS},
    {"hold_max", JOB(hold_max, INT), COUNTS},
    {"gang_floor", JOB(gang_floor, INT), COUNTS},
    {"gang_least_growth", JOB(gang_least_growth, INT), COUNTS},
    {"queue_stopped", JOB(queue_stopped, FLAG)},
    {"restarts_allowed", JOB(restarts_allowed, INT), COUNTS},
    {"lost_at", JOB(lost_at, MOMENT)},
    {"deadline", JOB(deadline, MOMENT)},
    {"grace", JOB(grace, INT)},
    {"save_time", JOB(save_time, INT)},
    {"restart_cost", JOB(restart_cost, INT)},
    {"comeback.wasted_percent", JOB(comeback.wasted_percent, INT), .most = 100},
    {"comeback.minutes_left", JOB(comeback.minutes_left, INT)},
    {"efficient_size", JOB(efficient_size, INT), .most = MOST_WORKERS},
    {"faster_size", JOB(faster_size, INT), .most = MOST_WORKERS},
    {"broken_by", JOB(broken_by, NAME), NAMED},
    {"came_back_to_doom", JOB(came_back_to_doom, FLAG)},
    {"doom_is_open", JOB(doom_is_open, FLAG)},
    {"regroups", JOB(regroups, FLAG)},
    {"risk_lasts", JOB(risk_lasts, INT)},
    {"risk_until", JOB(risk_until, MOMENT)},
    {"has_spot_price", JOB(has_spot_price, FLAG)},
    {"sheds_lost", JOB(sheds_lost, FLAG)},
    {"can_replace", JOB(can_replace, FLAG)},
    {"may_lose_nodes", JOB(may_lose_nodes, FLAG)},
    {"can_close_nodes", JOB(can_close_nodes, FLAG)},
    {"counts_workers", JOB(counts_workers, FLAG)},
    {"size_is_floor", JOB(size_is_floor, FLAG)},
    {"floor_expired", JOB(floor_expired, FLAG)},
    {"paused", JOB(paused, FLAG)},
    {"paused_in", JOB(paused_in, FLAG)},
    {"paused_out", JOB(paused_out, FLAG)},
    {"checkpointing", JOB(checkpointing, FLAG)},
    {"frozen", JOB(frozen, FLAG)},
    {"braked", JOB(braked, FLAG)},
    {"stalled", JOB(stalled, FLAG)},
    {"not_recovered", JOB(not_recovered, FLAG)},
    {"new_workers_idle", JOB(new_workers_idle, FLAG)},
    {"paused_until", JOB(paused_until, MOMENT)},
    {"frozen_until", JOB(frozen_until, MOMENT)},
    {"braked_until", JOB(braked_until, MOMENT)},
    {"restart.stop_by", JOB(restart.stop_by, INT), .most = STOP_BY_ZERO},
    {"restart.copes", JOB(restart.copes, FLAG)},
    {"restart.sized_at_start", JOB(restart.sized_at_start, FLAG)},
    {"restart.fixed", JOB(restart.fixed, FLAG)},
    {"restart.refused", JOB(restart.refused, FLAG)},
    {"restart.has_own_way", JOB(restart.has_own_way, FLAG)},
    {"restart.own_way", JOB(restart.own_way, INT), .most = RESIZE_BY_RESTART},
    {"restart.claimed", JOB(restart.claimed, INT), COUNTS},
    {"restart.stopped", JOB(restart.stopped, FLAG)},
    {"nodes.of_size", JOB(nodes.of_size, INT), COUNTS},
    {"nodes.sizes", FIELD_LIST(struct situation, nodes.sizes, nodes.count, INT),
     .most = MOST_WORKERS},
    {"nodes.any_below", JOB(nodes.any_below, INT), COUNTS},
    {"nodes.widest", JOB(nodes.widest, INT), COUNTS},
    {"nodes.is_awaited", JOB(nodes.is_awaited, FLAG)},
    {"nodes.is_consolidated", JOB(nodes.is_consolidated, FLAG)},
    {"nodes.is_ranked", JOB(nodes.is_ranked, FLAG)},
    {"supply", JOB(supply, INT), .most = SUPPLY_EXHAUSTED},
    {"share.growth_limit", JOB(share.growth_limit, NAME), NAMED},
    {"share.ceiling", JOB(share.ceiling, INT), COUNTS},
    {"share.shrink_reason", JOB(share.shrink_reason, NAME), NAMED},
    {"share.shrink_to", JOB(share.shrink_to, INT), COUNTS},
    {"share.rationed", JOB(share.rationed, FLAG)},
    {"share.cleared_wish", JOB(share.cleared_wish, INT), COUNTS},
    {"place.at", JOB(place.at, INT), .most = PLACE_KINDS - 1},
    {"place.to", JOB(place.to, INT), .most = PLACE_KINDS - 1},
    {"place.obstacle", JOB(place.obstacle, NAME), NAMED},
    {"place.staying", JOB(place.staying, INT), COUNTS},
    {"place.room", JOB(place.room, INT), COUNTS},
    {"place.can_ask", JOB(place.can_ask, FLAG)},
    {"place.held", JOB(place.held, INT), COUNTS},
    {"place.coming", JOB(place.coming, INT), COUNTS},
    {"place.declined", JOB(place.declined, INT), COUNTS},
    {"plan.known", JOB(plan.known, FLAG)},
    {"plan.urgent", JOB(plan.urgent, FLAG)},
    {"plan.by_stop", JOB(plan.by_stop, FLAG)},
    {"plan.moves", JOB(plan.moves, FLAG)},
    {"groups", FIELD_LIST(struct situation, groups, group_count, OBJECT), .fields = group_fields},
    {"queue_ceiling", JOB(queue_ceiling, INT), .always = true},
    {"own_sizes", FIELD_LIST(struct situation, own_sizes, own_size_count, INT),
     .most = MOST_WORKERS},
    {"planned", FIELD_ARRAY(struct situation, plan.sizes, INT), .most = MOST_WORKERS},
    {0},
};

static json_t *put_real(double value)
{
    return json_sprintf("%.17g", value);
}

static bool take_real(const json_t *stored, double *value)
{
    return json_is_string(stored) && text_to_real(json_string_value(stored), value);
}

static json_t *put_sizes(const int *sizes, int count)
{
    json_t *stored = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(stored, json_integer(sizes[i]));
    return stored;
}

json_t *frame_put_situation(const struct situation *situation, struct clock clock)
{
    return codec_write(job_fields, situation, clock);
}

bool frame_take_situation(struct situation *situation, const json_t *stored)
{
    *situation = (struct situation){.queue_ceiling = MOST_WORKERS};
    return codec_read(job_fields, situation, stored, SAME_CLOCK);
}

static void put_fact(json_t *stored, const char *name, const struct fact *fact)
{
    json_object_set_new(stored, name, fact->known ? put_real(fact->value) : json_null());
}

json_t *frame_put_facts(const struct facts *facts)
{
    json_t *stored = json_object();
    /* The age follows from the situation, and would make every frame differ. */
    for (enum fact_id id = 0; id < FACT_COUNT; id++)
        if (id != FACT_JOB_AGE)
            put_fact(stored, fact_name(id), &facts->of[id]);
    for (size_t i = 0; i < facts->metric_count; i++) {
        AUTO_FREE char *name = xasprintf("metric.%s", facts->metrics[i].name);
        put_fact(stored, name, &facts->metrics[i].fact);
    }
    return stored;
}

static struct fact take_fact(const json_t *stored)
{
    double value;
    return take_real(stored, &value) ? fact_known(value, 0)
                                     : fact_unknown("the service did not know it");
}

void frame_take_facts(struct facts *facts, json_t *stored)
{
    for (enum fact_id id = 0; id < FACT_COUNT; id++)
        facts->of[id] = take_fact(json_object_get(stored, fact_name(id)));
    facts->metric_count = 0;
    const char *name;
    json_t *value;
    json_object_foreach (stored, name, value)
        if (text_starts(name, "metric.") && facts->metric_count < MOST_METRICS)
            facts_add_metric(facts, name + strlen("metric."), take_fact(value));
}

json_t *frame_put_decision(const struct decision *decision, int group_count)
{
    json_t *stored = json_object();
    json_set_text(stored, "reason", reason_name(decision->reason));
    if (decision->trigger) {
        json_set_text(stored, "motive", reason_name(decision->trigger));
        json_set_int(stored, "from", decision->size);
        json_set_int(stored, "to", decision->target);
    }
    if (decision->action)
        json_object_set_new(stored, "sizes", put_sizes(decision->sizes, group_count));
    return stored;
}
