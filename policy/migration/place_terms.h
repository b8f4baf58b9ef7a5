/* What a situation, a decision and a job's state each hold of a rule's `place`. */
#pragma once

#include "base/time.h"
#include "policy/reason.h"

/* The journal has these numbers: add at the end. */
enum place_kind {
    PLACE_OWN, /* where its owner's node selector leads */
    PLACE_ON_DEMAND,
    PLACE_SPOT,
    PLACE_ELSEWHERE, /* another zone */
    PLACE_KINDS,
};

/* Zeroed, the job is never moved. */
struct place_terms {
    enum place_kind at;   /* where a rule has put it */
    enum place_kind to;   /* what the rest is about; `at` if it is not to move */
    enum reason obstacle; /* NO_PLACE or BUDGET, if it cannot go there */
    int staying;          /* its workers that are there already */
    int room;             /* for how many workers it has a place there, those included */

    bool seeks_zone; /* one placeholder has yet to find the zone */

    bool can_ask; /* by placeholders. Of those: */
    int held;     /* have a node, and count in `room` */
    int coming, declined;
};

struct place_plan {
    enum place_kind to; /* where it should be */
    int rule;           /* that says so; -1 for none */
    bool moves;         /* the decision's restart takes it there */
    bool retreats;      /* its workers get no nodes where a rule has put it */
};

struct place_state {
    msec holding_since; /* it has had some of the nodes for a move, but not all */
    msec retry_at;
    int failures;
};
