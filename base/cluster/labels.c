#include "base/cluster/labels.h"

#include "base/buf.h"
#include "base/intern.h"

#include <string.h>

struct labels {
    size_t count;
    const char *pairs[]; /* each "key\0value", shared by every object that has it */
};

static bool is_wanted(const char *key, const json_t *value, const char *const *prefixes)
{
    if (!json_is_string(value))
        return false;
    for (; *prefixes; prefixes++)
        if (text_starts(key, *prefixes))
            return true;
    return false;
}

static int compare_pairs(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

struct labels *labels_from_json_among(const json_t *object, const char *const *prefixes)
{
    const char *key;
    json_t *value;
    size_t count = 0;
    json_object_foreach ((json_t *)object, key, value)
        count += is_wanted(key, value, prefixes);
    if (!count)
        return NULL;

    struct labels *labels = xcalloc(1, sizeof *labels + count * sizeof *labels->pairs);
    AUTO_BUF pair = BUF(SIZE_MAX);
    json_object_foreach ((json_t *)object, key, value) {
        if (!is_wanted(key, value, prefixes))
            continue;
        buf_reset(&pair);
        buf_add(&pair, key, strlen(key) + 1);
        buf_add_text(&pair, json_string_value(value));
        labels->pairs[labels->count++] = intern(pair.data, pair.size);
    }
    qsort(labels->pairs, count, sizeof *labels->pairs, compare_pairs);
    return labels;
}

struct labels *labels_from_json(const json_t *object, const char *prefix)
{
    return labels_from_json_among(object, (const char *const[]){prefix ? prefix : "", NULL});
}

void labels_free(struct labels *labels)
{
    for (size_t i = 0; labels && i < labels->count; i++)
        intern_release(labels->pairs[i]);
    free(labels);
}

const char *labels_get(const struct labels *labels, const char *key)
{
    const char *const *pair =
        labels ? bsearch(&key, labels->pairs, labels->count, sizeof key, compare_pairs) : NULL;
    return pair ? *pair + strlen(key) + 1 : NULL;
}

bool labels_next(const struct labels *labels, size_t *cursor, const char **key, const char **value)
{
    if (!labels || *cursor >= labels->count)
        return false;
    *key = labels->pairs[(*cursor)++];
    *value = *key + strlen(*key) + 1;
    return true;
}

bool labels_include(const struct labels *labels, const json_t *wanted)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)wanted, key, value)
        if (json_is_string(value) && !text_equal(labels_get(labels, key), json_string_value(value)))
            return false;
    return true;
}

bool labels_equal(const struct labels *a, const struct labels *b)
{
    if (!a || !b)
        return a == b;
    return a->count == b->count && memcmp(a->pairs, b->pairs, a->count * sizeof *a->pairs) == 0;
}
