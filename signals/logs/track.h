/*
 * Turns the progress lines of one job into readings of its work. It picks the training's own bar
 * from among the others, works out when each line was printed, and breaks the readings wherever a
 * rate across two of them could be wrong.
 */
#pragma once

#include "signals/logs/scan.h"
#include "signals/progress.h"

/* Zeroed at first. */
struct log_track {
    struct progress progress;
    struct work_reading reading; /* the latest; its time is 0 until there is one */
    struct log_line line;        /* that it came from */
    struct log_line last_seen;   /* where the next piece of the log overlaps the last */

    msec changed;    /* when the job's pods last did; 0 if they have not */
    msec arrived;    /* when the latest reading did */
    msec beat;       /* the longest of the recent waits for one */
    msec told;       /* the time of the last reading that was passed on */
    bool owes_break; /* one that came out of order, and so was not */

    struct work_reading first; /* since the last break */
    double high, pace;         /* the work before the last step back, and its rate per second */
    double laps;               /* of a bar that starts again without naming its epoch */
    bool counts_from_zero;     /* "Epoch 0/10" was seen */
    bool is_trainer;           /* Trainer's lines were seen, so its bar covers the run */
    bool is_new_pod;
};

/* A piece of the log, and what is needed to place it in time. */
struct log_piece {
    const struct log_scan *scan;
    msec now;
    struct clock clock; /* of the pod's node */
    bool has_gaps;      /* lines before it, or after it, were not read */
};

typedef void log_reading_callback(void *context, const struct work_reading *reading);

/* `tell` hears the readings on both sides of each break, and between them a few a minute. */
void log_track_add(struct log_track *track, const struct progress_settings *settings,
                   const struct log_piece *piece, log_reading_callback *tell, void *context);
/* The next piece is from another pod. */
void log_track_move(struct log_track *track);
/* When a piece from another pod last showed progress that would count; 0 if it shows none. */
msec log_track_peek(const struct log_track *track, const struct progress_settings *settings,
                    const struct log_piece *piece);
/* How old the latest reading may be, given how seldom this job prints. */
msec log_track_patience(const struct log_track *track, msec least);
/* Whether it is a bar that has ended so soon that it may not have been the training. */
bool log_track_is_doubtful(const struct log_track *track, const struct progress_settings *settings);
