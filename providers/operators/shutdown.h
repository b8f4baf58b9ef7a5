/* What a pod template shows of how its workers stop, and of how they meet again. */
#pragma once

#include "base/time.h"

#include <jansson.h>

struct command_line;

enum signal_path {
    SIGNAL_UNSEEN,  /* the image's entry point or a script file is the first process */
    SIGNAL_ARRIVES, /* at the program that the template names */
    SIGNAL_STOPS_AT_SHELL,
};

/* Zeroed when no template has been read. */
struct shutdown {
    bool known;
    enum signal_path path;
    msec grace;
    msec torchrun_wait;   /* from SIGTERM until it kills its workers; 0 without it, or if unseen */
    bool signals_in_turn; /* its launcher waits for each rank before it signals the next */
    bool has_last_call;   /* torchrun has a range of nodes, and `last_call` can be seen */
    msec last_call;       /* that it waits for more nodes once it has its least number */
};

/* Takes in one more template of the job, and keeps the worse of each value. */
void shutdown_read(struct shutdown *shutdown, const json_t *template,
                   const struct command_line *line, bool has_range);
/* The same for pods whose first process is not the one that trains, as under Ray or MPI. */
void shutdown_read_grace(struct shutdown *shutdown, const json_t *template);
