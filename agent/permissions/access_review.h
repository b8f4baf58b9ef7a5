/* Asks the API server about each permission that the configuration needs. It changes nothing. */
#pragma once

#include "agent/core/agent.h"

#define ACCESS_FIX "run `gputide rbac | kubectl apply -f -` as an administrator"

struct access_review;

struct access_lack {
    char *text;     /* what may not be done, and what needs it */
    char *resource; /* with its group */
    bool optional;  /* it concerns only a resource that a cluster need not have */
};

/* Empty when zeroed. */
struct access_result {
    VEC(struct access_lack) lacks;
    bool lacks_writes; /* a dry run lacks something that only enforcing would need */
    bool failed;       /* not every question was answered, so there may be more */
    struct error error;
};

/* The result is the callee's to clear, and the review is gone. */
typedef void access_done(void *context, struct access_result result);

/* In the `background` it asks one question at a time, behind every other call. */
struct access_review *access_review_start(struct agent *agent, bool background, access_done *done,
                                          void *context);
/* Accepts NULL. A review must not outlast agent->config. */
void access_review_cancel(struct access_review *review);
void access_result_clear(struct access_result *result);
