#include "providers/operators/writes.h"

#include "base/buf.h"
#include "base/hash.h"
#include "base/number.h"

#include <string.h>

#define ANNOTATIONS "/metadata/annotations"

void writes_clear(struct writes *writes)
{
    VEC_FOREACH (write, &writes->list) {
        free(write->name);
        free(write->inquiry);
        json_decref(write->body);
    }
    VEC_CLEAR(&writes->list);
}

static struct write *add(struct writes *writes, enum kube_verb verb,
                         const struct relation *companion, const char *name, json_t *body)
{
    VEC_PUSH(
        &writes->list,
        (struct write){.verb = verb, .companion = companion, .name = xstrdup(name), .body = body});
    return &writes->list.items[writes->list.count - 1];
}

/* Takes over `value`. */
static void add_operation(struct write *write, const char *verb, const char *pointer, json_t *value)
{
    json_t *operation = json_append_object(write->body);
    json_set_text(operation, "op", verb);
    json_set_text(operation, "path", pointer);
    if (value)
        json_object_set_new(operation, "value", value);
}

/* The JSON pointer of a dotted path, followed by `key`, which may hold any character. */
static char *pointer_to(const char *path, const char *key)
{
    struct buf pointer = BUF(64 * KIB);
    buf_add_text(&pointer, "/");
    for (; *path; path++)
        buf_add(&pointer, *path == '.' ? "/" : path, 1);
    if (key)
        buf_add_text(&pointer, "/");
    for (; key && *key; key++) {
        if (*key == '/' || *key == '~')
            buf_add_text(&pointer, *key == '/' ? "~1" : "~0");
        else
            buf_add(&pointer, key, 1);
    }
    return buf_take(&pointer);
}

/* Sets the field at `path`, or the member `key` of the map there. Takes over `value`. */
static void set(struct write *write, const char *path, const char *key, json_t *value)
{
    if (write->verb == KUBE_JSON_PATCH) {
        AUTO_FREE char *pointer = pointer_to(path, key);
        bool removes = json_is_null(value);
        /* Removing what is not there is an error, so it is put there first. */
        add_operation(write, "add", pointer, removes ? json_string("") : value);
        if (removes)
            add_operation(write, "remove", pointer, NULL);
        return;
    }
    AUTO_FREE char *copy = xstrdup(path);
    json_t *parent = write->body;
    char *name = copy;
    for (char *dot; (dot = strchr(name, '.')); name = dot + 1) {
        *dot = '\0';
        parent = json_child_object(parent, name);
    }
    json_object_set_new(key ? json_child_object(parent, name) : parent, key ? key : name, value);
}

void write_set(struct write *write, json_t *value, const char *format, ...)
{
    AUTO_FORMATTED(path, format);
    set(write, path, NULL, value);
}

void write_annotate(struct write *write, const char *key, const char *value)
{
    if (write->verb == KUBE_JSON_PATCH && !write->has_annotations) {
        add_operation(write, "test", ANNOTATIONS, json_null());
        add_operation(write, "add", ANNOTATIONS, json_object());
        write->has_annotations = true;
    }
    set(write, "metadata.annotations", key, json_text(value));
}

void write_owner_bounds(struct write *write, const json_t *bounds)
{
    AUTO_FREE char *text = json_object_size(bounds) ? json_to_text(bounds) : NULL;
    write_annotate(write, OWNER_BOUNDS_ANNOTATION, text);
}

static void annotate_all(struct write *write, const struct resize *resize)
{
    const char *key;
    const json_t *value;
    json_object_foreach (resize ? resize->annotations : NULL, key, value)
        write_annotate(write, key, json_string_value(value));
}

/* A version is never used twice, so it also tells a job from a successor of the same name. */
static struct write *add_patch(struct writes *writes, enum kube_verb verb,
                               const struct relation *companion, const char *name,
                               const char *version)
{
    json_t *body = verb == KUBE_JSON_PATCH ? json_array() : json_object();
    struct write *write = add(writes, verb, companion, name, body);
    /* A failed JSON patch test is reported as an invalid request, but this as a conflict. */
    set(write, "metadata.resourceVersion", NULL, json_text(version));
    return write;
}

/* Another host's stamp, and what an owner forbids a change with. */
static const char *const tested_keys[] = {
    "gputide/last-scaled", "gputide/pause",    "gputide/checkpointing",
    "gputide/elastic",     "gputide/min",      "gputide/max",
    "gputide/sizes",       "gputide/hold-min", "gputide/hold-max"};

uint64_t writes_tested_digest(const struct workload *workload)
{
    uint64_t digest =
        (uint64_t)workload->details->generation * 2 + workload->details->has_annotations;
    for (size_t i = 0; i < COUNT_OF(tested_keys); i++) {
        const char *value = labels_get(workload->annotations, tested_keys[i]);
        digest = hash_stable_text(digest, value ? value : "\n");
    }
    return digest | 1;
}

static bool is_contended(const struct workload *workload, const struct resize *resize)
{
    return resize && resize->contended && workload->details->generation;
}

/*
 * The version changes with the status, which on a busy job is more often than a write can get
 * through. These tests fail only if somebody has changed what the write depends on. The version is
 * still tried first, as it also covers labels and status: this follows a fresh read.
 */
static struct write *add_tested_patch(struct writes *writes, const struct workload *workload,
                                      bool by_replicas)
{
    struct write *write = add(writes, KUBE_JSON_PATCH, NULL, workload->name, json_array());
    write->tested = writes_tested_digest(workload);
    add_operation(write, "test", "/metadata/uid", json_text(workload->uid));
    if (by_replicas)
        add_operation(write, "test", "/spec/replicas",
                      json_integer(workload->groups.items[0].size));
    else
        add_operation(write, "test", "/metadata/generation",
                      json_integer(workload->details->generation));
    return write;
}

static struct write *add_contended_patch(struct writes *writes, const struct workload *workload)
{
    /* A Deployment's generation also counts edits of its annotations. */
    struct write *write =
        add_tested_patch(writes, workload, text_equal(workload->api_version, "apps/v1"));
    for (size_t i = 0; workload->details->has_annotations && i < COUNT_OF(tested_keys); i++) {
        AUTO_FREE char *pointer = pointer_to("metadata.annotations", tested_keys[i]);
        add_operation(write, "test", pointer,
                      json_text(labels_get(workload->annotations, tested_keys[i])));
    }
    return write;
}

struct write *writes_patch_job(struct writes *writes, enum kube_verb verb,
                               const struct workload *workload, const struct resize *resize)
{
    struct write *write =
        is_contended(workload, resize)
            ? add_contended_patch(writes, workload)
            : add_patch(writes, verb, NULL, workload->name, workload->resource_version);
    write->has_annotations = workload->details->has_annotations;
    annotate_all(write, resize);
    return write;
}

struct write *writes_prepare_status(struct writes *writes, const struct workload *workload,
                                    const struct resize *resize)
{
    struct write *write = writes_patch_job(writes, KUBE_MERGE_PATCH, workload,
                                           &(struct resize){.contended = resize->contended});
    write->subresource = "status";
    write->prepares = true;
    return write;
}

struct write *writes_patch(struct writes *writes, enum kube_verb verb,
                           const struct relation *companion, const json_t *object)
{
    struct write *write = add_patch(writes, verb, companion, json_text_at(object, "metadata.name"),
                                    json_text_at(object, "metadata.resourceVersion"));
    write->has_annotations = json_at(object, "metadata.annotations");
    return write;
}

struct write *writes_resize_companion(struct writes *writes, enum kube_verb verb,
                                      const struct relation *companion, const json_t *object,
                                      const struct resize *resize)
{
    json_t *generation = json_at(object, "metadata.generation");
    if (!resize->contended || !generation)
        return writes_patch(writes, verb, companion, object);
    struct write *write = add(writes, KUBE_JSON_PATCH, companion,
                              json_text_at(object, "metadata.name"), json_array());
    add_operation(write, "test", "/metadata/uid", json_text(json_text_at(object, "metadata.uid")));
    add_operation(write, "test", "/metadata/generation", json_incref(generation));
    write->tested = (uint64_t)json_integer_value(generation);
    write->has_annotations = json_at(object, "metadata.annotations");
    return write;
}

void writes_annotate_after(struct writes *writes, const struct workload *workload,
                           const struct resize *resize)
{
    if (!json_object_size(resize->annotations))
        return;
    struct write *write = add(writes, KUBE_MERGE_PATCH, NULL, workload->name, json_object());
    write->best_effort = true;
    set(write, "metadata.uid", NULL, json_text(workload->uid));
    annotate_all(write, resize);
}

void writes_scale(struct writes *writes, const struct workload *workload,
                  const struct resize *resize)
{
    /* A Scale has no generation, and leaves out a size of 0. */
    struct write *write = is_contended(workload, resize) && workload->groups.items[0].size
                              ? add_tested_patch(writes, workload, true)
                              : writes_patch_job(writes, KUBE_MERGE_PATCH, workload, NULL);
    write->subresource = "scale";
    write->inquiry = xstrdup("");
    set(write, "spec.replicas", NULL, json_integer(resize->sizes[0]));
    writes_annotate_after(writes, workload, resize);
}

struct write *writes_probe(struct writes *writes, const struct workload *workload)
{
    struct write *write = add(writes, KUBE_JSON_PATCH, NULL, workload->name, json_array());
    write->trial = true;
    write->inquiry = xstrdup("");
    return write;
}

json_t *writes_create(struct writes *writes, const struct relation *companion,
                      const struct workload *workload, const char *suffix)
{
    /* The name may become the value of a label, which holds 63 characters. */
    int room = int_max(63 - 1 - (int)strlen(suffix), 1);
    int length = int_min((int)strcspn(workload->name, "."), room);
    AUTO_FREE char *name = xasprintf("%.*s-%s", length, workload->name, suffix);
    json_t *object = json_object();
    const struct kube_resource *resource = &companion->resource;
    json_object_set_new(object, "apiVersion",
                        json_sprintf("%s/%s", resource->group, resource->version));
    json_set_text(object, "kind", companion->api_kind);
    json_t *metadata = json_child_object(object, "metadata");
    json_set_text(metadata, "name", name);
    json_set_text(json_child_object(metadata, "labels"), REQUEST_LABEL, workload->uid);
    add(writes, KUBE_CREATE, companion, name, object);
    return object;
}

struct write *writes_amend(struct writes *writes, const struct relation *companion,
                           const char *name)
{
    return add(writes, KUBE_MERGE_PATCH, companion, name, json_object());
}

void writes_delete(struct writes *writes, const struct relation *companion, const json_t *object)
{
    json_t *options = json_object();
    json_set_text(json_child_object(options, "preconditions"), "resourceVersion",
                  json_text_at(object, "metadata.resourceVersion"));
    add(writes, KUBE_DELETE, companion, json_text_at(object, "metadata.name"), options);
}

struct write *writes_get(struct writes *writes, const struct relation *companion, const char *name)
{
    return add(writes, KUBE_GET, companion, name, NULL);
}

void write_steering(struct write *write, const struct resize *resize,
                    const struct worker_group *group, const char *path)
{
    if (!json_object_size(resize->node_selector))
        return;
    AUTO_FREE char *map = xasprintf("%s.spec.nodeSelector", path);
    if (write->verb == KUBE_JSON_PATCH && !*selector_text(group->shape->node_selector))
        set(write, map, NULL, json_object());
    const char *key;
    json_t *value;
    json_object_foreach (resize->node_selector, key, value)
        set(write, map, key, json_incref(value));
}

void write_suspension(struct write *write, const struct resize *resize, const char *path)
{
    if (resize->suspension == SUSPENSION_KEEP)
        return;
    bool begins = resize->suspension == SUSPENSION_BEGIN;
    set(write, path, NULL, json_boolean(begins));
    write_annotate(write, PARKED_ANNOTATION, begins ? "true" : NULL);
}
