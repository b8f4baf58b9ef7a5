/* Describes every job in the order of their names, a few a turn, so that no notice has to wait. */
#pragma once

#include "agent/core/agent.h"

/* Embedded in its owner, who sets the first fields. */
struct job_listing {
    struct agent *agent;
    int rows_per_turn;
    void (*add)(void *context, json_t *row); /* takes over the row */
    callback *done;                          /* may free the listing */
    void *context;

    int64_t spent; /* of the loop's CPU time, in microseconds */
    struct text_list uids;
    size_t next;
    struct timer timer;
};

/* A small fleet is done before this returns. */
void job_listing_start(struct job_listing *listing);
/* Harmless on one that has ended, or has not started. */
void job_listing_cancel(struct job_listing *listing);
