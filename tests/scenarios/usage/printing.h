/* A training job that prints, and a kubelet that serves its logs as the real one does. */
#pragma once

#include "tests/scenarios/rig/rig.h"

#define PRINTING CLEANUP(printing_clear) struct printing
#define READS_LOGS "progress = { logs = true; };"

struct printed {
    char pod[96];
    wall_time time;
    char *text; /* without a line end, it is part of a line */
};

struct printing {
    struct rig rig;
    struct sim_job *job; /* "bert" */
    VEC(struct printed) log;
    struct buf held;
    int reads;

    /* A test may set these. */
    int rank;         /* that prints */
    const char *pod;  /* that prints instead; may be NULL */
    bool holds_back;  /* as containerd does: until a line ends, or has 16 KiB */
    msec skew;        /* of the nodes' clocks */
    const char *fail; /* the server's answer to every read */
};

/* Once its workers run. `policy` holds more keys of the one policy. */
bool printing_start(struct printing *scene, int size, const char *progress, const char *policy);
bool printing_configure(struct printing *scene, const char *progress, const char *policy);
void printing_clear(struct printing *scene);

void printing_say(struct printing *scene, const char *format, ...) PRINTF(2, 3);
/* One drawing of a tqdm bar. */
void printing_draw(struct printing *scene, const char *title, int step, int total, msec elapsed,
                   msec each);
/* A bar that began at step `start` goes on from `from` to `to`, while the time passes. */
void printing_train(struct printing *scene, const char *title, int start, int from, int to,
                    int total, msec each);
/* The kubelet serves only the newest file. */
void printing_rotate(struct printing *scene);

/* As last evaluated; infinite if unknown. */
double printing_fact(const struct printing *scene, enum fact_id id);
/* All of `explain --json`, until the next call. */
const char *printing_explained(const struct printing *scene);
