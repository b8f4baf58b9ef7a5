/* Turning an object into a workload: the steps that kinds share. */
#pragma once

#include "providers/operators/kind.h"

/* Fills a zeroed workload. An object that cannot be understood gives a malformed one. */
void workload_read(struct workload *workload, const struct job_kind *kind, const struct view *view);
void workload_clear(struct workload *workload);

/*
 * Of several verdicts the most lasting one stands, and of equal ones the first. That it is not
 * elastic is kept in `why_fixed` until all is read, since the job may still be restartable.
 */
void reading_verdict(struct workload *workload, enum workload_state state, const char *format, ...)
    PRINTF(3, 4);
bool reading_outranks(enum workload_state state, enum workload_state other);
void reading_warn(struct workload *workload, const char *format, ...) PRINTF(2, 3);
/* It has finished. `moment` may be 0. The first ending stands. */
void reading_ending(struct workload *workload, enum ending ending, msec moment, const char *format,
                    ...) PRINTF(4, 5);
/* The same, if the condition of this type is true. */
void reading_ending_on(struct workload *workload, const json_t *object, const char *type,
                       enum ending ending);
/* The same, if status.phase is Succeeded or Failed. */
void reading_ending_by_phase(struct workload *workload, const json_t *object);

/* What a worker may exit with after SIGTERM: torchrun's code, and the signals'. Ends in 0. */
extern const int stopped_exit_codes[];
#define EXIT_WITH_ERROR "make sure that a worker exits with an error on SIGTERM"
/* The first harm stands, and the lowest number of failures. */
void reading_eviction_harm(struct workload *workload, const char *format, ...) PRINTF(2, 3);
void reading_spare_failures(struct workload *workload, int count);

/* A size. Anything but a whole number up to MOST_WORKERS makes the job malformed. */
int reading_size(struct workload *workload, const json_t *object, const char *path, int fallback);
/* The same, but a larger number counts as MOST_WORKERS. */
int reading_bound(struct workload *workload, const json_t *object, const char *path, int fallback);
/* Adds a group without bounds and with an empty selector. It is valid until the next is added. */
struct worker_group *reading_group(struct workload *workload, const char *name, int size,
                                   const json_t *template);
/* A pod template with one container that has these resources, if any. A new reference. */
json_t *reading_template_of(const json_t *resources);
/* Gives the group the LabelSelector at `path`. */
void reading_selector(struct workload *workload, struct worker_group *group, const json_t *object,
                      const char *path);
/* Names the field that holds the size, and finds who wrote it last. */
void reading_size_field(struct workload *workload, const json_t *object, const char *path);
/* For a kind that can be suspended. Call it once the groups are added. */
void reading_suspension(struct workload *workload, const json_t *object, const char *path);
/* For a kind that is stopped by a size of 0. One of fixed size is suspended as in zeroing.h. */
void reading_zeroing(struct workload *workload, bool is_zeroed);
/* Its workers cannot be stopped together. `why` is a clause and is not copied; the first stands. */
void reading_no_stop(struct workload *workload, const char *why);
/* Whether a field manager other than gputide has written the field. */
bool reading_is_set_by_another(const json_t *object, const char *path);
/* NULL if there is none. */
const struct worker_group *reading_group_named(const struct workload *workload, const char *name);
/* False for a group that asks for no GPU where another does. */
bool reading_trains(const struct workload *workload, const struct worker_group *group);

/* The pods that the group's selector matches, as the cluster shows them now. Clear the set
 * afterwards. */
struct pod_set reading_pods(const struct workload *workload, const struct worker_group *group,
                            const struct view *view);
/* Whether it exists, and is neither finished nor leaving. */
bool reading_is_alive(const struct kube_pod *pod);

/* Whether the text at `path` is one of `words`, which ends in NULL. */
bool reading_is_among(const json_t *object, const char *path, const char *const *words);
#define IS_AMONG(object, path, ...)                                                                \
    reading_is_among(object, path, (const char *const[]){__VA_ARGS__, NULL})
/* The place in a list of the member whose `key` is `name`. */
size_t reading_place(const json_t *list, const char *key, const char *name);
/* The status condition of this type, whether true or not; else NULL. */
const json_t *reading_condition_of(const json_t *object, const char *type);
bool reading_condition(const json_t *object, const char *type);
/* When it last changed; 0 if that is not given. */
msec reading_condition_time(const json_t *object, const char *type);
/* The ownerReference of its controller, or NULL. */
const json_t *reading_controller(const json_t *object);
const char *reading_label(const json_t *object, const char *key);
const char *reading_annotation(const json_t *object, const char *key);
/* The object under OWNER_BOUNDS_ANNOTATION; an empty one if there is none. A new reference. */
json_t *reading_owner_bounds(struct workload *workload, const json_t *object);
