/* A change as the journal has it, and as a stopped job carries it. */
#include "agent/actions/executor.h"
#include "policy/step_list.h"

static const char *const action_names[] = {"none", "resize", "replace", "floor", "drain"};

static const struct field fields[] = {
    {"action", FIELD(struct intent, decision.action, NAME),
     FIELD_NAMES(action_names, (int)COUNT_OF(action_names))},
    {"reason", FIELD(struct intent, decision.trigger, NAME),
     FIELD_NAMES(reason_names, REASON_COUNT)},
    {"from", FIELD(struct intent, decision.size, INT), .always = true},
    {"to", FIELD(struct intent, decision.target, INT), .always = true},
    {"grown", FIELD(struct intent, decision.grown, INT)},
    {"voluntary", FIELD(struct intent, decision.voluntary, BOOL)},
    {"restarts", FIELD(struct intent, decision.restarts, BOOL)},
    {"spot", FIELD(struct intent, decision.spot, OBJECT), .fields = spot_growth_fields},
    {"place_moves", FIELD(struct intent, decision.place.moves, FLAG)},
    {"place_retreats", FIELD(struct intent, decision.place.retreats, FLAG)},
    {"rule", FIELD(struct intent, rule, STRING)},
    {"why", FIELD(struct intent, why, STRING)},
    {"setback", FIELD(struct intent, setback, STRING)},
    {"wanted", FIELD(struct intent, wanted, INT)},
    {"present", FIELD(struct intent, present, INT), .most = MOST_STEPS - 1},
    {"deadline", FIELD(struct intent, deadline, MOMENT)},
    {"stopped", FIELD(struct intent, stopped, INT)},
    {"stamp", FIELD(struct intent, write.stamp, INT)},
    {"restarts_spent", FIELD(struct intent, write.restarts, INT)},
    {"note", FIELD(struct intent, write.stop_note, STRING)},
    {0},
};

void intent_clear(struct intent *intent)
{
    codec_clear(fields, intent);
    steps_clear(&intent->steps);
}

json_t *intent_to_json(const struct job *job, const struct intent *intent)
{
    json_t *stored = codec_write(fields, intent, journal_clock(job->agent->journal));
    json_object_update_new(stored, codec_write(steps_fields, &intent->steps, SAME_CLOCK));
    json_set_int(stored, "id", (int64_t)intent->write.id);
    return stored;
}

void intent_from_json(const struct job *job, struct intent *intent, const json_t *stored)
{
    struct decision *decision = &intent->decision;
    *intent = (struct intent){.decision.action = ACTION_RESIZE,
                              .write.id = (uint64_t)json_int_at(stored, "id", 1)};
    codec_read(fields, intent, stored, journal_clock(job->agent->journal));
    decision->reason = decision->trigger;
    if (codec_read(steps_fields, &intent->steps, stored, SAME_CLOCK) &&
        intent->present < intent->steps.count) {
        decision->by_restart = steps_find_start(&intent->steps, false);
        return;
    }
    /* Version 0.1 journalled a resize by its totals. That is enough to learn what became of it. */
    steps_clear(&intent->steps);
    intent->steps.items[0] =
        (struct step){.type = STEP_RESIZE, .from = decision->size, .to = decision->target};
    intent->steps.count = 1;
    intent->present = 0;
    intent->stopped = 0;
    intent->write.stamp += !intent->write.stamp;
}

const struct decision *change_decision(const struct job *job)
{
    return job->change ? &change_intent(job)->decision : NULL;
}

json_t *change_describe(const struct job *job)
{
    static const char *const types[] = {
#define X(id, name) #name,
        STEP_TYPES(X)
#undef X
    };
    const struct intent *intent = change_intent(job);
    if (!intent)
        return NULL;
    json_t *change = json_object();
    json_set_text(change, "reason", reason_name(intent->decision.trigger));
    json_set_int(change, "from", intent->decision.size);
    json_set_int(change, "to", intent->decision.target);
    json_set_text(change, "setback", intent->setback);
    for (int i = 0; i < intent->steps.count; i++) {
        const struct step *step = &intent->steps.items[i];
        json_t *row = json_append_object(json_child_array(change, "steps"));
        json_set_text(row, "type", types[step->type]);
        json_set_text(row, "state",
                      i < intent->present    ? "done"
                      : i == intent->present ? "current"
                                             : "pending");
        json_set_int(row, "to", step->to);
        json_set_bool(row, "alternative", step->is_alternative);
    }
    return change;
}
