/* Steps 2 and 3 of a decision: which rules are active, and which of them wins. */
#pragma once

#include "policy/bounds.h"
#include "policy/job_state.h"

enum rule_status {
    RULE_INACTIVE,
    RULE_PASSED_OVER, /* it needs readings that a job without workers cannot have */
    RULE_UNKNOWN,
    RULE_COUNTING,
    RULE_ACTIVE,
};

struct rule_result {
    int winner;  /* the first active rule that has a `scale`, or -1 */
    int blocker; /* the first rule before it that is unknown or counting, or -1 */
    enum rule_status status[MOST_RULES];
    msec next_look;
};

/* Moves each rule's state on to `now`. */
void rules_advance(const struct policy *policy, const struct facts *facts, bool has_workers,
                   struct job_state *state, msec now, struct rule_result *result);
/*
 * After a resize, relative steps on readings that start afresh must be earned again. When the owner
 * has stepped in the job may be at other work, so then every resize on such readings must.
 */
void rules_note_resize(const struct policy *policy, struct job_state *state, bool by_owner);

/* The size that a rule asks for, before any limit. */
int rule_asks(const struct rule *rule, const struct situation *situation,
              const struct bounds *bounds, int initial);
/* The allowed size that comes nearest to `asked`, starting from the allowed size `size`. */
int rule_reaches(const struct bounds *bounds, int size, int asked, bool relative);
bool rule_is_relative(const struct rule *rule);
const char *rule_status_name(enum rule_status status);
