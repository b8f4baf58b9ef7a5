/*
 * The journal: an SQLite file with current state, by space and key, and history, by stream.
 * Writes are queued; all those of one loop turn commit together, off the loop, in order.
 *
 * journal.c is the loop's side. It hands one round at a time to a task, which commits (file.c) and,
 * if nobody is waiting for the disk, spends a few milliseconds on retention (trim.c) or on the
 * index of reasons (index.c). Readers (scan.c) have connections of their own and never hold up a
 * commit.
 */
#pragma once

#include "base/io/env.h"
#include "base/json.h"
#include "base/setting.h"

#define JOURNAL_LOG_STREAM "log"
#define JOURNAL_LEDGER_STREAM "ledger"
#define JOURNAL_FACTS_STREAM "facts"

struct journal;

/* The top-level key `journal`, with the retention limits. */
extern const struct section journal_section;

/* Embedded in its owner, who must cancel it before freeing it. */
struct journal_wait {
    void (*done)(void *context, const struct error *error);
    void *context;
    struct journal *journal; /* the rest is the journal's */
    uint64_t batch;
    struct journal_wait *prev, *next;
};

struct journal_query {
    const char *stream;
    const char *subject; /* NULL for all */
    msec from, until;    /* 0 for no bound; `until` is excluded */
    const char *reason;  /* of entries of the decision log; NULL for all */
    bool newest_first;
};

/* `value` is borrowed. */
typedef void journal_state_visitor(void *context, const char *key, const json_t *value);
/* False stops the scan. */
typedef bool journal_history_visitor(void *context, msec time, const char *subject,
                                     const json_t *value);

/*
 * Creates `state_dir` if need be, and locks it against a second agent. A damaged file is set aside
 * and a new one begun; a newer format is refused untouched. NULL keeps everything in memory.
 */
struct journal *journal_open(struct env *env, const char *state_dir, struct error *error);
/* Commits what is queued. Accepts NULL. */
void journal_close(struct journal *journal);
/* `settings` are the values of journal_section; they are copied. */
void journal_configure(struct journal *journal, const void *settings);
/* Where the damaged file was put, if this journal replaced one; else NULL. */
const char *journal_damaged_file(const struct journal *journal);
/* False from a failed commit until one succeeds. What failed stays queued and is retried. */
bool journal_is_working(const struct journal *journal);

/*
 * The clock on which the current state stores its moments, for base/codec.h. It shows the time of
 * day less every step that the service has seen, so a step changes one row and no record.
 */
struct clock journal_clock(const struct journal *journal);
void journal_note_clock_step(struct journal *journal);

/* Values are borrowed. A NULL value deletes the key. */
void journal_put(struct journal *journal, const char *space, const char *key, const json_t *value);
void journal_append(struct journal *journal, const char *stream, msec time, const char *subject,
                    const json_t *value);
/* Calls wait->done, never from inside, once all that is queued is on disk or has failed. */
void journal_sync(struct journal *journal, struct journal_wait *wait);
/* Harmless on a wait that is over or zeroed. */
void journal_cancel(struct journal_wait *wait);

/* Blocks, so it is for starting up. Sees queued writes too. */
void journal_load(struct journal *journal, const char *space, journal_state_visitor *visit,
                  void *context);
/* The same, as a new object with a member for each key. */
json_t *journal_load_object(struct journal *journal, const char *space);

/* Reads history through a connection of its own: safe in a task, or in another process. */
bool journal_scan(const char *state_dir, const struct journal_query *query,
                  journal_history_visitor *visit, void *context, struct error *error);
/* The same for the distinct subjects of a stream. */
bool journal_scan_subjects(const char *state_dir, const char *stream,
                           void (*visit)(void *context, const char *subject), void *context,
                           struct error *error);
/* The same for one space of the current state. */
bool journal_scan_state(const char *state_dir, const char *space, journal_state_visitor *visit,
                        void *context, struct error *error);
