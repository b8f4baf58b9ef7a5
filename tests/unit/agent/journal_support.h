/* A journal in a scratch folder, on a simulated loop. */
#pragma once

#include "agent/journal/file.h"
#include "agent/journal/journal.h"
#include "base/hash.h"
#include "base/io/file.h"
#include "conf/reader.h"
#include "tests/unit/test.h"

#include <sys/stat.h>

#define START ((msec)1800000000000)
#define DISK CLEANUP(disk_clear) struct disk

struct disk {
    struct env env;
    const char *folder;
    char *path;
    struct journal *journal;
    struct error error;
};

static inline bool reopen(struct disk *disk)
{
    journal_close(disk->journal);
    disk->journal = journal_open(&disk->env, disk->folder, &disk->error);
    return disk->journal != NULL;
}

static inline bool disk_open(struct disk *disk, const char *name)
{
    env_init(&disk->env, loop_new_simulated(START, 1));
    disk->folder = test_scratch_path(name);
    disk->path = xasprintf("%s/" JOURNAL_FILE_NAME, disk->folder);
    return reopen(disk);
}

static inline void shut(struct disk *disk)
{
    journal_close(disk->journal);
    disk->journal = NULL;
}

static inline void disk_clear(struct disk *disk)
{
    shut(disk);
    env_clear(&disk->env);
    loop_free(disk->env.loop);
    free(disk->path);
}

static inline void stop_loop(void *loop)
{
    loop_stop(loop);
}

static inline void pass(struct disk *disk, msec span)
{
    struct timer end;
    timer_init(&end, disk->env.loop, stop_loop, disk->env.loop);
    timer_start(&end, span);
    loop_run(disk->env.loop);
}

static inline void configure(struct disk *disk, const char *text)
{
    struct faults faults = {0};
    struct conf *conf = conf_read_text("test.conf", text,
                                       (const struct section *[]){&journal_section, NULL}, &faults);
    CHECK_INT(faults.lines.count, 0);
    journal_configure(disk->journal, conf_values(conf, &journal_section));
    conf_free(conf);
    text_list_clear(&faults.lines);
}

static inline void put(struct disk *disk, const char *key, int number)
{
    AUTO_JSON *value = json_integer(number);
    journal_put(disk->journal, "jobs", key, value);
}

static inline int64_t get(struct disk *disk, const char *key)
{
    AUTO_JSON *state = journal_load_object(disk->journal, "jobs");
    return json_int_at(state, key, -1);
}

/* `count` rows of about `size` bytes, a millisecond apart. */
static inline void append(struct disk *disk, const char *stream, msec time, int count, int size)
{
    AUTO_FREE char *text = xasprintf("%*s", size, "");
    AUTO_JSON *value = json_string(text);
    for (int i = 0; i < count; i++)
        journal_append(disk->journal, stream, time + i, i % 2 ? "odd" : "even", value);
}

struct span {
    int count;
    msec first, last;
};

static inline bool measure(void *context, msec time, const char *subject, const json_t *value)
{
    (void)subject, (void)value;
    struct span *span = context;
    span->first = span->count++ ? span->first : time;
    span->last = time;
    return true;
}

static inline struct span scan(struct disk *disk, struct journal_query query)
{
    struct span span = {0};
    CHECK(journal_scan(disk->folder, &query, measure, &span, &disk->error));
    return span;
}

static inline struct span rows(struct disk *disk, const char *stream)
{
    return scan(disk, (struct journal_query){.stream = stream});
}

static inline void note_outcome(void *outcome, const struct error *error)
{
    *(int *)outcome = error ? -1 : 1;
}

static inline bool commit(struct disk *disk)
{
    int outcome = 0;
    struct journal_wait wait = {.done = note_outcome, .context = &outcome};
    journal_sync(disk->journal, &wait);
    CHECK_INT(outcome, 0);
    pass(disk, 10);
    CHECK(outcome != 0);
    journal_cancel(&wait);
    return outcome > 0;
}

static inline uint64_t digest_of(const char *path)
{
    AUTO_BUF bytes = BUF(64 * MIB);
    CHECK(file_read(path, &bytes, NULL));
    return hash_stable(0, buf_text(&bytes), bytes.size);
}

static inline off_t size_of(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 ? info.st_size : -1;
}

static inline void run_sql(const char *path, const char *sql)
{
    sqlite3 *db;
    CHECK_INT(sqlite3_open(path, &db), SQLITE_OK);
    CHECK_INT(journal_sql(db, sql), SQLITE_OK);
    sqlite3_close(db);
}
