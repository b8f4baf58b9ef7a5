/*
 * The rules around an allocation: what a job asks for, and what it is then told. The service and
 * replay both follow them, and differ only in where they find nodes and workers.
 */
#pragma once

#include "policy/allocate/allocate.h"
#include "policy/decide.h"
#include "policy/profile/profile.h"

/* How long growth waits for other pods to land or leave, to be one resize instead of two. */
#define GROWTH_PATIENCE MINUTE

/* Everything is borrowed. */
struct terms {
    const struct policy *policy;
    const struct situation *situation;
    const struct job_state *state;
    const struct decision *decision;
    const struct profile_view *profile;
    struct decision alone; /* what it would decide with no share */
    msec now;
    bool in_cluster;  /* else it shares budgets only */
    bool needs_room;  /* its gang does, whatever its policy says */
    bool is_changing; /* the decision is being written */
};

/* Whether it grows only as far as a grant says. */
bool terms_are_rationed(const struct policy *policy, const struct situation *situation,
                        const struct job_state *state, bool needs_room, bool has_budget);
/* Whether a decision with no share could be another than this one. */
bool terms_could_differ_alone(const struct situation *situation, const struct decision *decision);
/* Whether doomed workers are given places to move to. */
bool terms_keep_places(const struct policy *policy);

/* A demand is made by these three, in this order. The caller adds key, budgets, kinds and slots. */

/* Gives when it should be made again, or 0. */
msec terms_open_demand(const struct terms *terms, struct demand *demand);
/* The situation's group `place`, at `size`. Sets `floor` to what no shrink takes of it. */
struct demand_group terms_add_group(const struct terms *terms, int place, int size,
                                    struct demand *demand, int *floor);
/* Once the group's slots are listed, of which `doomed` hold doomed workers. */
void terms_ask_for_places(const struct policy *policy, const struct decision *decision, int place,
                          int doomed, struct demand_group *group, struct slot *slots);
void terms_close_demand(const struct terms *terms, struct demand *demand);

/* What an allocation gave one group. */
struct allotment {
    int granted, replacements, spare;
    int doomed; /* the places that it had asked for */
};

/* `limits` is NULL if no allocation has seen the job as it is. */
void terms_take_share(struct situation *situation, const struct share *limits, bool rationed);
/* Sets the room of a group, of which `evicted` workers are on their way out. */
void terms_take_room(const struct policy *policy, struct situation *situation, int place,
                     const struct allotment *allotted, bool fits, int evicted);

/* What a budget allows, given a meter that has just been read. */
struct budget_limit terms_of_budget(const struct budget *budget, const struct meter *meter);
