/* The decision log: what happened, to which job, and why. */
#pragma once

#include "base/json.h"
#include "policy/reason.h"

struct agent;
struct job;

enum entry_type {
    ENTRY_INTENT,   /* about to be written */
    ENTRY_RESIZE,   /* written; in a dry run, would have been */
    ENTRY_OUTCOME,  /* how an intent ended */
    ENTRY_BLOCKED,  /* a change is wanted, and something new stands in its way */
    ENTRY_NOTICE,   /* something happened to the job: a reclaim, a manual resize */
    ENTRY_OPERATOR, /* a pause, a hold or a reload */
};

struct log_entry {
    enum entry_type type;
    enum reason reason;
    const struct job *job; /* NULL if it is about no one job */
    const char *subject;   /* without a job: what it is about, such as a source */
    const char *message;
    const char *rule, *outcome; /* optional */
    bool has_sizes, by_restart;
    int from, to;
    bool warning;
    bool tell_owner; /* also record an Event on the job */
};

/* Journals it, prints it, and tells the modules. */
void log_entry_add(struct agent *agent, const struct log_entry *entry);
/* What such an entry says, without its time and subject. The caller frees it. */
char *entry_sentence(const json_t *entry);
