/* From a decision to the steps that carry it out. Each function appends to `steps`. */
#pragma once

#include "policy/bounds.h"
#include "policy/decide.h"
#include "policy/step.h"

struct listed_worker {
    const char *name, *uid;
    int group;
    struct worker worker;
    bool deleting, evicted;
    bool could_return; /* nothing keeps its successor off its node */
};

/* What steps need to know of a job beyond its situation. Everything is borrowed. */
struct step_context {
    const struct policy *policy;
    const struct situation *situation;
    const char *group_names[MOST_GROUPS];
    int floors[MOST_GROUPS];           /* present lower bounds, where an autoscaler has them */
    VEC(struct listed_worker) workers; /* by group, then index */
    const char *eviction_harm;         /* why no worker may be evicted; else NULL */
    const json_t *node_selector;       /* that leads to where the plan wants it; may be NULL */
    const json_t *placed;              /* if it leads to a rule's place instead: as in a step */
    bool can_steer;                    /* its node selector can be changed as it is now */
    bool may_suspend;
};

/* For a decision that has an action. */
void steps_for_decision(const struct step_context *context, const struct decision *decision,
                        struct steps *steps);
/* Starts a stopped job as the plan has it. `before` is the size that it had. */
void steps_for_start(const struct step_context *context, int before, struct steps *steps);
/* Of steps that anybody may have written, keeps only the sizes and place of a start. False if that
 * is not what they are. */
bool steps_accept_start(const struct step_context *context, struct steps *steps);
/* Moves the lower bound of a job whose count another autoscaler picks, if that is called for. */
void steps_for_floor(const struct step_context *context, const struct decision *decision,
                     struct steps *steps);
/* The start of a restart, or the one that it falls back to. NULL if the steps are no restart. */
const struct step *steps_find_start(const struct steps *steps, bool as_it_was);

/* Whether evicting some doomed worker now would help. `obstacle` is the last one met, or NULL. */
bool steps_can_evict(const struct step_context *context, const char **obstacle);
/* Where a shrink names its victims: the lower, the sooner it goes. Among equals, the last does. */
int steps_removal_rank(const struct worker *worker);
