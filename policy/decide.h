/* The decision: facts and state in, a size and a named reason out. */
#pragma once

#include "base/buf.h"
#include "policy/job_state.h"

enum action {
    ACTION_NONE,
    ACTION_RESIZE,
    ACTION_REPLACE, /* evict the doomed workers */
    ACTION_FLOOR,   /* of a change only: it goes with a decision to do nothing */
    ACTION_DRAIN,   /* of a change only: Ray is told of workers that are about to go */
};

/* Room that the job is about to need. It stays the same as that room turns up. */
struct room_request {
    enum reason why;          /* the trigger that it is for; NONE if it needs none */
    int workers[MOST_GROUPS]; /* beside those that it has on sound nodes */
    msec until;               /* when it gives up waiting */
};

struct decision {
    enum action action;
    enum reason reason;  /* why it acts, or what keeps it from acting */
    enum reason trigger; /* why a change is wanted, whether or not it may happen; else NONE */
    enum reason limit;   /* what cut the step short; else NONE */
    bool voluntary;
    bool restarts;   /* it removes a running worker, which costs the launcher a restart */
    bool by_restart; /* all workers stop together, and start again at `sizes` once they are gone */
    int rule;        /* the rule that wins, or -1 */
    int blocker;     /* the earlier rule that blocks it or is counting, or -1 */
    unsigned char rule_status[MOST_RULES]; /* each an enum rule_status */

    int size;
    int asked;      /* by the rule, before any limit */
    int wish;       /* within the job's limits, before its share; equals `size` if nothing is */
    int target;     /* what is written, or will be once nothing blocks it */
    int floor, cap; /* the job's limits */
    int spare;      /* workers that it would give up now, if only that emptied a node */
    bool pinned;    /* it could not give up a worker now, even to yield */
    int sizes[MOST_GROUPS];
    int grown;               /* a bit for each group that it adds workers to */
    struct spot_growth spot; /* if a spot price is what justifies this growth */
    struct room_request wants_room;
    struct migration_plan migration;
    struct place_plan place;

    msec until;     /* when `reason` stops blocking; 0 if no time is known */
    msec next_look; /* when the outcome could change although nothing else has; 0 for never */
};

bool decision_answers_notice(const struct decision *decision);
/* Whether it is among the voluntary shrinks and moves that the fleet brake counts. */
bool decision_counts_for_brake(const struct decision *decision);

/* Sets the job.size, job.initial, job.pending, job.age and preempt counts among
 * the facts. */
void policy_own_facts(const struct situation *situation, const struct job_state *state, msec now,
                      struct facts *facts);

/* Advances the rules' timers in `state` and charges a loss, and changes nothing else there. */
void policy_decide(const struct policy *policy, const struct situation *situation,
                   const struct facts *facts, struct job_state *state, msec now,
                   struct decision *decision);

/* The decision as a sentence for people, with the values behind it. */
void policy_describe(const struct policy *policy, const struct situation *situation,
                     const struct facts *facts, const struct job_state *state,
                     const struct decision *decision, struct buf *out);
