/* The annotations with which a job's owner steers it, and those that the agent leaves. */
#pragma once

#include "policy/situation.h"

#define ANNOTATION_PREFIX "gputide/"
#define ANNOTATION_PAUSE ANNOTATION_PREFIX "pause"
#define ANNOTATION_PROFILE ANNOTATION_PREFIX "profile"
#define ANNOTATION_LAST_SCALED ANNOTATION_PREFIX "last-scaled"
#define ANNOTATION_LAST_SIZE ANNOTATION_PREFIX "last-size"
#define ANNOTATION_RESTARTS ANNOTATION_PREFIX "restarts"
#define ANNOTATION_COMEBACK ANNOTATION_PREFIX "comeback"
#define ANNOTATION_SPOT_GROWTH ANNOTATION_PREFIX "spot-growth"
#define ANNOTATION_INITIAL ANNOTATION_PREFIX "initial"
#define ANNOTATION_STOPPED ANNOTATION_PREFIX "stopped"
#define ANNOTATION_PLACED ANNOTATION_PREFIX "placed"

/*
 * Narrows the situation by the annotations, and gives the moment at which one of them expires, or
 * 0. A value that cannot be read bars the job, and `error` says why: its owner meant some limit.
 * A pause that is a duration counts from `pause_seen`.
 */
msec annotations_apply(const struct labels *annotations, msec now, struct clock clock,
                       msec pause_seen, struct situation *situation, struct error *error);
/* Any value but a plain "no" counts as set, so that a reason can stand there. Accepts NULL. */
bool annotation_is_set(const char *text);
/* Whether it can be the value of gputide/profile. Accepts NULL. */
bool annotation_is_profile_name(const char *text);
/* Whether `text` asks for a pause. `end` is 0 if it has none, and may be past. */
bool annotation_read_pause(const char *text, struct clock clock, msec seen, msec *end);
