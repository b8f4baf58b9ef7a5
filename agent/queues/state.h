/*
 * Keeps growth within what Kueue or Volcano would admit. queues.c follows the queues that selected
 * jobs are in, and notices when one stops a job. ceiling.c finds the largest size that a job's
 * queue would admit now. Both only add to the situation: policy/ decides what follows.
 */
#pragma once

#include "agent/core/agent.h"
#include "providers/queues/admission.h"

struct ceiling {
    int size;
    char words[600]; /* about its queue and its quota */
    bool blind;      /* the quota is unknown */
    bool is_awaited; /* a job waits for the quota */
    bool outgrown;   /* what is free, as its queue reports it, is less than its size */
};

/* Only a job that is in a queue has one. */
struct queued_job {
    struct job *job;
    struct admission admission;
    int granted[MOST_GROUPS];  /* the sizes of its latest change, which count while it is written */
    int reported[MOST_GROUPS]; /* workers that its queue's status has had the time to show */
    msec settles_at;           /* on the steady clock; 0 unless it has grown a moment ago */
    int unreported; /* this and the next: as of its last evaluation, to tell the others of news */
    bool was_settling;
    struct ceiling ceiling; /* at its last evaluation */
    msec stops_at; /* on the steady clock: when Volcano is taken to have stopped it; else 0 */
    struct queued_job *prev, *next;
};

struct queues {
    struct agent *agent;
    struct queue_watch *watches[QUEUE_SYSTEM_COUNT]; /* each runs while a job needs it */
    struct queued_job *jobs;
    struct timer review;
    /* What the newest job that is annotated as elastic shows of Kueue's feature gate. */
    struct {
        char *witness;
        wall_time created;
        bool on;
    } gate;
};

/* The workers of one group that it has asked for, or is asking for right now. */
int queued_job_asks(const struct queued_job *queued, size_t group);
bool queued_job_holds_any(const struct queued_job *queued);
struct ceiling queues_find_ceiling(const struct queues *queues, const struct queued_job *queued);
