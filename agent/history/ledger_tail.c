#include "agent/history/ledger_tail.h"

static const char *own(struct ledger_tail *tail, const char *text)
{
    text_list_add(&tail->texts, text ? text : "");
    return tail->texts.items[tail->texts.count - 1];
}

void ledger_tail_add(struct ledger_tail *tail, const struct slice *slice)
{
    struct slice copy = *slice;
    copy.job = own(tail, slice->job);
    copy.policy = own(tail, slice->policy);
    copy.currency = own(tail, slice->currency);
    copy.rule = own(tail, slice->rule);
    VEC_PUSH(&tail->slices, copy);
}

json_t *ledger_tail_to_json(const struct ledger_tail *tail)
{
    json_t *value = json_pack("{sI}", "now", (json_int_t)tail->now);
    json_t *slices = json_child_object(value, "slices");
    VEC_FOREACH (slice, &tail->slices) {
        json_t *row = slice_to_json(slice);
        json_set_int(row, "start", slice->start);
        json_object_set_new(slices, slice->job, row);
    }
    return value;
}

void ledger_tail_clear(struct ledger_tail *tail)
{
    VEC_CLEAR(&tail->slices);
    text_list_clear(&tail->texts);
}
