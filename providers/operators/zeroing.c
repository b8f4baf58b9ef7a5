#include "providers/operators/zeroing.h"

#include "providers/operators/reading.h"

#include <string.h>

/* False unless the field is 0. Operators leave such a field out when they write the job. */
static bool put_back(json_t *parent, const char *path, json_t *count)
{
    for (const char *dot; parent && (dot = strchr(path, '.')); path = dot + 1)
        parent = json_is_array(parent) ? json_array_get(parent, strtoul(path, NULL, 10))
                                       : json_object_getn(parent, path, (size_t)(dot - path));
    return json_is_integer(count) && !json_integer_value(json_object_get(parent, path)) &&
           json_object_set(parent, path, count) == 0;
}

json_t *zeroing_undone(const json_t *object, const char *field)
{
    const char *note = reading_annotation(object, PARKED_ANNOTATION), *path;
    AUTO_JSON *counts = note ? json_parse(note, strlen(note), NULL) : NULL;
    if (!json_object_size(counts) || reading_is_set_by_another(object, field))
        return NULL;
    AUTO_JSON *undone = json_deep_copy(object);
    json_t *count;
    json_object_foreach (counts, path, count)
        if (!text_starts(path, "spec.") || !put_back(undone, path, count))
            return NULL;
    return json_incref(undone);
}

void zeroing_begin(struct write *patch, const json_t *counts)
{
    const char *path;
    const json_t *count;
    json_object_foreach ((json_t *)counts, path, count)
        write_set(patch, json_integer(0), "%s", path);
    AUTO_FREE char *note = json_to_text(counts);
    write_annotate(patch, PARKED_ANNOTATION, note);
}

void zeroing_end(struct write *patch, const json_t *counts)
{
    const char *path;
    json_t *count;
    json_object_foreach ((json_t *)counts, path, count)
        write_set(patch, json_incref(count), "%s", path);
    write_annotate(patch, PARKED_ANNOTATION, NULL);
}

void zeroing_write_size(struct write *patch, const struct workload *workload,
                        const struct resize *resize, const char *path)
{
    bool begins = resize->suspension == SUSPENSION_BEGIN;
    AUTO_JSON *counts =
        json_pack("{si}", path, begins ? workload->groups.items[0].size : resize->sizes[0]);
    if (resize->suspension == SUSPENSION_KEEP)
        write_set(patch, json_integer(resize->sizes[0]), "%s", path);
    else if (!begins)
        zeroing_end(patch, counts);
    else if (!workload->parked)
        zeroing_begin(patch, counts);
}
