/*
 * A rule's `place` in the service. policy/migration/place.h decides; this tells it which node
 * selector leads to the place, and how much room is there (route.c).
 *
 * The selector is changed by the start of a restart, as the planner's is, and that same write
 * leaves the annotation gputide/placed with the owner's own labels (note.c). The job thus carries
 * all that any host needs to bring it back. survey.h and selector.h also serve the planner.
 */
#pragma once

#include "agent/core/agent.h"
#include "agent/steering/selector.h"
#include "agent/steering/survey.h"
#include "signals/cost.h"

enum {
    MOST_LEFT_POOLS = 16
};

struct placing {
    struct agent *agent;
    struct surveys *surveys;
    struct timer nodes_settled;
};

struct spot_pools {
    struct pool items[MOST_LEFT_POOLS];
    int count;
};

/* What gputide/placed says or, for a job that is where its owner put it, would say. */
struct place_note {
    enum place_kind at;
    json_t *own, *set; /* steered labels: the owner's, and those that took their place */
    struct spot_pools left;
    wall_time since;
};

/* The way to one place. */
struct place_route {
    json_t *labels;      /* for the job's selector */
    json_t *room_labels; /* where its room has to be, which may be narrower */
    struct pool avoids; /* if it has a zone: any other will do, and placeholders have to find one */
    bool has_nodes;
    int room, staying;
    money cost; /* of a worker there, or UNPRICED */
    enum reason obstacle;
    char trouble[400]; /* with the fix. Without an obstacle, only a doubt */
};

struct placed_job {
    struct survey *surveys[MOST_GROUPS];
    struct place_note note;
    struct spot_pools last_spot;
    bool is_on_spot;

    enum place_kind to;
    struct place_route route; /* to there, unless it is `note.at` */
    json_t *steering, *room_steering, *next_note;
    msec waits_since;
    int claims; /* free places that its move is about to take */
};

/* NULL for a job that no rule could place or has placed. */
static inline struct placed_job *placed_job_of(const struct job *job)
{
    return *(struct placed_job **)job->module_state[MODULE_PLACING];
}

/* supply.c */

void supply_watch(struct agent *agent);
void supply_needs(const struct config *config, struct needs *needs);
/* Whether a NodePool could make a node for such a pod, with these in place of its steered labels.
 */
bool supply_is_offered(const struct placing *self, const struct pod_shape *shape,
                       const json_t *labels);

/* note.c */

void place_note_read(const struct job *job, const struct spot_pools *last_spot,
                     struct place_note *note);
/* For the step that takes the job to `to`. */
json_t *place_note_write(const struct place_note *note, enum place_kind to, const json_t *labels);
void place_note_clear(struct place_note *note);
void spot_pools_add(struct spot_pools *pools, const struct pool *pool);

/* route.c */

/* The job's workers must have been surveyed. */
void route_find(const struct placing *self, struct job *job, enum place_kind to,
                struct place_route *route);
void route_clear(struct place_route *route);

/* status.c */

void placing_alert(struct job *job, const struct evaluation *evaluation);
void placing_describe_job(void *context, struct job *job, bool in_full, json_t *row);
void placing_diagnose(void *context, struct job *job, const struct evaluation *evaluation,
                      struct doctor *doctor);
