/*
 * A job's losses, from the first notice until the workers are gone. losses.c follows the workers,
 * and loss_alerts.c tells of them and of what the executor does.
 */
#pragma once

#include "agent/preemption/state.h"
#include "base/codec.h"

/* How grave the loss of a worker is. */
enum loss_level {
    LOSS_NONE,
    LOSS_DRAINED,
    LOSS_DOOMED,
    LOSS_OF_HOST,
};

struct lost_worker {
    int64_t id; /* a hash of its pod's uid */
    enum loss_level level;
    int charge; /* the number of the restart that it is charged to; 0 for none */
    bool logged, told;
    bool present; /* at the last look */
    /* What an alert names. In a large loss, most workers have no `pod`. */
    char *pod, *node, *cause;
    enum notice_class class;
    msec deadline;
};

/* What is done about a loss. An alert is corrected when this changes. */
struct loss_answer {
    bool shrinks, evicts, restarts, failing, dry_run;
    bool awaits; /* a migration is planned, and the job trains on */
    int to;
};

/* The job's module state. All but `workers` is about its latest loss. */
struct loss {
    VEC(struct lost_worker) workers;
    int charges;
    int64_t first; /* the worker that began it */
    msec latest;   /* when a worker was last added */
    int from;      /* the job's size before it */
    struct loss_answer written, told;
    char *why; /* a migration's own account of its answer; else NULL */
    enum loss_level told_level;
    msec told_at;

    /* These are not stored. */
    struct loss_answer begun; /* by the change that is under way */
    struct loss_answer seen;  /* at the last look */
    msec changed_at;          /* when that last changed */
    msec waits_since;         /* since when there is something to tell */
    msec lost_at;             /* for the situation, until the policy has seen it */
    char failure[200];        /* why the last write came to nothing */
    bool loaded;
    uint64_t stored;
};

/* losses.c */
extern const struct field loss_answer_fields[];
struct loss *loss_of(const struct job *job);
void loss_load(struct preemption *self, struct job *job);
/* Journals it, if it has changed. */
void loss_store(struct job *job);

/* loss_alerts.c */
/* Whether a worker, or a change of the answer, has yet to be told. */
bool loss_has_news(const struct job *job);
/* Takes in what the other host has told. */
void loss_follow_other_host(struct preemption *self, struct job *job, int size);
bool loss_was_told_by_other_host(const struct preemption *self, const struct job *job,
                                 const struct lost_worker *worker);
/* Takes back the announcement of a migration, once no doomed worker is left. */
void loss_tell_spared(struct job *job, const char *cause);
/* Tells what is left to tell about a job that has been deleted. */
void loss_tell_last(struct preemption *self, struct job *job);
