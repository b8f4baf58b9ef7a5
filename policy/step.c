#include "policy/step.h"

#include "base/cluster/placement.h"

static const char *const type_names[] = {
#define X(id, name) #name,
    STEP_TYPES(X)
#undef X
};

static const char *const fallback_names[] = {"abandon", "next", "retry"};

static const struct field group_fields[] = {
    {"name", FIELD(struct step_group, name, STRING)},
    {"size", FIELD(struct step_group, size, INT), .most = MOST_WORKERS},
    {0},
};

static const struct field worker_fields[] = {
    {"name", FIELD(struct step_worker, name, STRING)},
    {"uid", FIELD(struct step_worker, uid, STRING)},
    {0},
};

const char *const reservation_names[] = {"keep", "doomed", "at-risk", "vacated"};

static const struct field node_fields[] = {
    {"name", FIELD(struct step_node, name, STRING)},
    {"type", FIELD(struct step_node, type, NAME),
     FIELD_NAMES(reservation_names, RESERVATION_TYPES)},
    {"pods", FIELD(struct step_node, pods, INT)},
    {"lasts", FIELD(struct step_node, lasts, INT)},
    {0},
};

static const struct field step_fields[] = {
    {"type", FIELD(struct step, type, NAME), FIELD_NAMES(type_names, STEP_TYPE_COUNT),
     .always = true},
    {"from", FIELD(struct step, from, INT)},
    {"to", FIELD(struct step, to, INT)},
    {"groups", FIELD_VEC(struct step, groups, OBJECT), .fields = group_fields},
    {"workers", FIELD_VEC(struct step, workers, OBJECT), .fields = worker_fields},
    {"nodes", FIELD_VEC(struct step, nodes, OBJECT), .fields = node_fields},
    {"node_selector", FIELD(struct step, node_selector, JSON)},
    {"placed", FIELD(struct step, placed, JSON)},
    {"suspends", FIELD(struct step, suspends, BOOL)},
    {"counts_on_room", FIELD(struct step, counts_on_room, BOOL)},
    {"timeout", FIELD(struct step, timeout, INT), .most = DAY},
    {"fallback", FIELD(struct step, fallback, NAME),
     FIELD_NAMES(fallback_names, (int)COUNT_OF(fallback_names))},
    {"alternative", FIELD(struct step, is_alternative, BOOL)},
    {0},
};

const struct field steps_fields[] = {
    {"steps", FIELD_LIST(struct steps, items, count, OBJECT), .fields = step_fields},
    {0},
};

void steps_clear(struct steps *steps)
{
    codec_clear(steps_fields, steps);
    *steps = (struct steps){0};
}

bool steps_equal(const struct steps *a, const struct steps *b, int first)
{
    struct steps rest = {0};
    for (int i = first; i < b->count; i++)
        rest.items[rest.count++] = b->items[i];
    return codec_digest(steps_fields, a) == codec_digest(steps_fields, &rest);
}
