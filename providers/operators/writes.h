/* The requests that make up one resize or clean-up. They are sent in order, until one fails. */
#pragma once

#include "providers/operators/kind.h"

struct write {
    enum kube_verb verb;
    const struct relation *companion; /* NULL for the job itself */
    char *name;
    const char *subresource;
    json_t *body;
    /* With tests in place of a version: writes_tested_digest(), or a companion's generation. */
    uint64_t tested;
    bool has_annotations;
    bool trial;
    bool best_effort; /* the change stands even if this one fails */
    bool prepares; /* the next is for the version that this makes, and goes even if it is refused */
    char *inquiry; /* the outcome is kept as view->answer, with this as its "about" */
    const char *kept; /* of a trial: the path of what is kept as the answer's "reply" */
};

/* Empty when zeroed. A write that is returned is valid until the next is added. */
struct writes {
    VEC(struct write) list;
    msec again; /* for a clean-up: look again after this long, even if nothing changes */
    bool urgent;
    bool annotates; /* and nothing else, so it can wait */
};

void writes_clear(struct writes *writes);

/*
 * A patch of the job that fails if the job has changed, with the resize's annotations (it may be
 * NULL). Members of lists can be reached only by KUBE_JSON_PATCH.
 */
struct write *writes_patch_job(struct writes *writes, enum kube_verb verb,
                               const struct workload *workload, const struct resize *resize);
/* The same for its status, without annotations. A merge patch of the job must follow. */
struct write *writes_prepare_status(struct writes *writes, const struct workload *workload,
                                    const struct resize *resize);
/* Of all that a contended resize tests in place of the job's version. Never 0. */
uint64_t writes_tested_digest(const struct workload *workload);
/* Asks whether the API server would accept a JSON patch. The outcome becomes view->answer. */
struct write *writes_probe(struct writes *writes, const struct workload *workload);
/* A patch of a companion that fails if that has changed. */
struct write *writes_patch(struct writes *writes, enum kube_verb verb,
                           const struct relation *companion, const json_t *object);
/* The same for one that holds the job's size: a contended resize lets its status change. */
struct write *writes_resize_companion(struct writes *writes, enum kube_verb verb,
                                      const struct relation *companion, const json_t *object,
                                      const struct resize *resize);
/* The size through /scale, then the annotations. */
void writes_scale(struct writes *writes, const struct workload *workload,
                  const struct resize *resize);
/* Annotates the job after its size was changed elsewhere. */
void writes_annotate_after(struct writes *writes, const struct workload *workload,
                           const struct resize *resize);
/* Returns the new request, labelled as the job's and named after it, to be filled in. */
json_t *writes_create(struct writes *writes, const struct relation *companion,
                      const struct workload *workload, const char *suffix);
/* A merge patch of a request that an earlier write creates. */
struct write *writes_amend(struct writes *writes, const struct relation *companion,
                           const char *name);
/* Fails if the object has changed. */
void writes_delete(struct writes *writes, const struct relation *companion, const json_t *object);
struct write *writes_get(struct writes *writes, const struct relation *companion, const char *name);

/* Takes over `value`. The path is dotted, and gives a list's member by its number. */
void write_set(struct write *write, json_t *value, const char *format, ...) PRINTF(3, 4);
/* NULL removes it. */
void write_annotate(struct write *write, const char *key, const char *value);
/* Stores an object under OWNER_BOUNDS_ANNOTATION, or removes that if the object is empty. */
void write_owner_bounds(struct write *write, const json_t *bounds);
/* Adds the resize's node selector, if it has one, to the group's template at `path`. */
void write_steering(struct write *write, const struct resize *resize,
                    const struct worker_group *group, const char *path);
/* Sets or clears the flag at `path`, if the resize begins or ends a suspension. */
void write_suspension(struct write *write, const struct resize *resize, const char *path);
