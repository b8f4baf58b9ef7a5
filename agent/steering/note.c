/* The annotation gputide/placed. Anybody may have written it, so only steered labels are taken. */
#include "agent/prices/prices.h"
#include "agent/steering/state.h"
#include "policy/annotations.h"

#include <string.h>

static const struct field fields[] = {
    {"own", FIELD(struct place_note, own, JSON)},
    {"set", FIELD(struct place_note, set, JSON)},
    {"left", FIELD_LIST(struct place_note, left.items, left.count, OBJECT), .fields = pool_fields},
    {0},
};

void spot_pools_add(struct spot_pools *pools, const struct pool *pool)
{
    for (int i = 0; i < pools->count; i++)
        if (pool_equal(&pools->items[i], pool))
            return;
    if (pool->spot && pools->count < MOST_LEFT_POOLS)
        memcpy(&pools->items[pools->count++], pool, sizeof *pool);
}

void place_note_clear(struct place_note *note)
{
    json_decref(note->own);
    json_decref(note->set);
    memset(note, 0, sizeof *note);
}

static bool are_steered(json_t *labels)
{
    const char *key;
    json_t *value;
    json_object_foreach (labels, key, value)
        if (!is_steered_label(key, json_string_value(value)) || !json_is_string(value))
            return false;
    return json_is_object(labels);
}

/* It lapses once the owner has set a selector of their own again. */
static bool take(const char *text, const json_t *present, struct place_note *note)
{
    AUTO_JSON *stored = text ? json_parse(text, strlen(text), NULL) : NULL;
    if (!stored || !codec_read(fields, note, stored, SAME_CLOCK))
        return false;
    note->own = note->own ? note->own : json_object();
    note->since = json_time_at(stored, "since");
    for (int i = 0; place_words[i]; i++)
        if (text_equal(json_text_at(stored, "place"), place_words[i]))
            note->at = (enum place_kind)(i + 1);
    return note->at && are_steered(note->own) && are_steered(note->set) &&
           json_object_size(note->set) && steered_labels_include(present, note->set);
}

void place_note_read(const struct job *job, const struct spot_pools *last_spot,
                     struct place_note *note)
{
    AUTO_JSON *present =
        steered_labels_of_selector(job->workers.groups.items[0].spec->shape->node_selector);
    place_note_clear(note);
    if (take(labels_get(job->workload->annotations, ANNOTATION_PLACED), present, note))
        return;
    place_note_clear(note);
    note->own = json_incref(present);
    note->left = *last_spot;
    const struct candidate_pool *candidates;
    size_t count = last_spot->count ? 0 : prices_candidates(job, 0, &candidates);
    for (size_t i = 0; i < count; i++)
        if (!candidates[i].presumed_spot)
            spot_pools_add(&note->left, &candidates[i].pool);
}

json_t *place_note_write(const struct place_note *note, enum place_kind to, const json_t *labels)
{
    if (!to)
        return json_pack("{sb}", "ends", true);
    struct place_note next = *note;
    next.set = (json_t *)labels;
    json_t *written = codec_write(fields, &next, SAME_CLOCK);
    json_set_text(written, "place", place_words[to - 1]);
    if (note->since)
        json_set_text(written, "since", time_format(note->since).text);
    return written;
}
