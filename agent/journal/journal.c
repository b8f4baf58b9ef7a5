/*
 * The loop's side of the journal. All state is also held here, so that repeated writes to a key
 * queue only once, and a file that is damaged under a running agent is rebuilt with none lost.
 */
#include "agent/journal/journal.h"

#include "agent/journal/file.h"
#include "agent/journal/lock.h"
#include "base/hash.h"
#include "base/io/log.h"
#include "base/retry.h"

#include <string.h>

#define MOST_QUEUED_HISTORY (16 * MIB)
#define LONGEST_COMMIT (10 * SECOND)
#define CLOCK_SPACE "clock"
#define UPKEEP_PERIOD HOUR
/* The index leaves this much of the disk to the rows that matter. */
#define INDEX_RESERVE (64 * MIB)
/* Rows that nobody waits for linger, so that a notice and the intent it causes share one sync. */
#define LINGER (SECOND / 200)

struct retention_settings {
    struct origin origin;
    struct journal_limits limits;
};

struct journal_settings {
    struct origin origin;
    struct retention_settings *journal;
};

#define LIMIT(name, kind) SETTING_AS(#name, struct retention_settings, limits.name, kind)

static const struct section retention_section = {
    .name = "journal",
    .size = sizeof(struct retention_settings),
    .settings =
        (const struct setting[]){
            {LIMIT(keep, DURATION), .fallback = "90d", .least = HOUR, .most = LONGEST_DURATION},
            {LIMIT(keep_ledger, DURATION), .fallback = "400d", .least = HOUR,
             .most = LONGEST_DURATION},
            {LIMIT(keep_facts, DURATION), .fallback = "30d", .least = HOUR,
             .most = LONGEST_DURATION},
            {LIMIT(max_size, BYTES), .fallback = "1GB", .least = 1e6, .most = 1e12},
            {LIMIT(max_facts_size, BYTES), .fallback = "500MB", .least = 1e5, .most = 1e12},
            {0},
        },
};

const struct section journal_section = {
    .name = "journal",
    .size = sizeof(struct journal_settings),
    .settings =
        (const struct setting[]){
            {SETTING(struct journal_settings, journal, GROUP), .section = &retention_section,
             .fallback = ""},
            {0},
        },
};

struct record {
    char *value; /* NULL while its deletion is queued */
    bool dirty;
    struct record *next_dirty;
    UT_hash_handle hh;
    char name[]; /* space, NUL, key, NUL */
};

/* What a task works on. The loop touches only `yield` meanwhile. */
struct round {
    struct journal_file file;
    struct journal_batch batch;
    struct journal_limits limits;
    msec now;
    bool write, trim, succeeded, has_more_upkeep;
    atomic_bool yield;
    struct error error;
};

struct journal {
    struct loop *loop;
    struct clock clock;
    struct journal_lock *lock; /* NULL when it is kept in memory */
    struct source *source;
    struct journal_limits limits; /* zero until configured */
    char *damaged_file;

    struct record *records, *dirty;
    struct journal_batch queued; /* history only */
    size_t queued_bytes, untrimmed_bytes;
    uint64_t dropped;

    struct round round;
    struct task *task;
    uint64_t started, settled; /* counts of rounds */
    struct journal_wait *waits;
    bool failing, wants_probe, wants_trim;
    struct error error;
    struct retry retry;
    struct timer next_round, answer, overdue, upkeep;
};

static const char *record_key(const struct record *record)
{
    return record->name + strlen(record->name) + 1;
}

static struct record *find_or_add(struct journal *journal, const char *space, const char *key)
{
    size_t size = strlen(space) + 1 + strlen(key);
    struct record *record = xcalloc(1, sizeof *record + size + 1), *known;
    stpcpy(stpcpy(record->name, space) + 1, key);
    HASH_FIND(hh, journal->records, record->name, size, known);
    if (known) {
        free(record);
        return known;
    }
    HASH_ADD_KEYPTR(hh, journal->records, record->name, size, record);
    return record;
}

static void remove_record(struct journal *journal, struct record *record)
{
    HASH_DEL(journal->records, record);
    free(record->value);
    free(record);
}

static void remove_records(struct journal *journal)
{
    while (journal->records)
        remove_record(journal, journal->records);
    journal->dirty = NULL;
}

static void mark_dirty(struct journal *journal, struct record *record)
{
    if (!record->dirty)
        LL_PREPEND2(journal->dirty, record, next_dirty);
    record->dirty = true;
}

static size_t row_bytes(const struct journal_row *row)
{
    return sizeof *row + strlen(row->value);
}

static void clear_row(struct journal_row *row)
{
    free(row->group);
    free(row->key);
    free(row->value);
}

static void clear_batch(struct journal_batch *batch)
{
    VEC_FOREACH (row, &batch->state)
        clear_row(row);
    VEC_FOREACH (row, &batch->history)
        clear_row(row);
    VEC_CLEAR(&batch->state);
    VEC_CLEAR(&batch->history);
}

/* Drops the oldest queued rows of `stream`, or of any, until a quarter of the queue is free. */
static void drop_history(struct journal *journal, const char *stream)
{
    size_t kept = 0;
    VEC_FOREACH (row, &journal->queued.history) {
        if (journal->queued_bytes > MOST_QUEUED_HISTORY / 4 * 3 &&
            (!stream || text_equal(row->group, stream))) {
            journal->queued_bytes -= row_bytes(row);
            journal->dropped++;
            clear_row(row);
        } else {
            journal->queued.history.items[kept++] = *row;
        }
    }
    journal->queued.history.count = kept;
}

static void bound_queue(struct journal *journal)
{
    if (journal->queued_bytes <= MOST_QUEUED_HISTORY)
        return;
    drop_history(journal, JOURNAL_FACTS_STREAM);
    drop_history(journal, NULL);
    source_refuse(journal->source, "history",
                  "%llu rows were dropped, because they could not be written in time",
                  (unsigned long long)journal->dropped);
}

static bool has_queued(const struct journal *journal)
{
    return journal->dirty || journal->queued.history.count;
}

/* After a failure the retry timer sets the pace. */
static void schedule(struct journal *journal)
{
    if (!journal->task && !journal->failing)
        timer_start_by(&journal->next_round, journal->waits ? 0 : LINGER);
}

static void take_batch(struct journal *journal)
{
    struct round *round = &journal->round;
    if (round->file.condition != JOURNAL_SOUND)
        for (struct record *record = journal->records; record; record = record->hh.next)
            mark_dirty(journal, record);

    round->write = has_queued(journal) || journal->wants_probe || journal->failing;
    round->batch = journal->queued;
    journal->queued = (struct journal_batch){0};
    journal->queued_bytes = 0;
    journal->wants_probe = false;
    while (journal->dirty) {
        struct record *record = journal->dirty;
        journal->dirty = record->next_dirty;
        record->dirty = false;
        VEC_PUSH(&round->batch.state, (struct journal_row){.group = xstrdup(record->name),
                                                           .key = xstrdup(record_key(record)),
                                                           .value = xstrdup(record->value)});
        if (!record->value)
            remove_record(journal, record);
    }
    round->trim = journal->wants_trim && journal->limits.max_size && !journal->waits;
    round->has_more_upkeep = false;
    journal->wants_trim &= !round->trim;
    round->limits = journal->limits;
    round->now = loop_wall(journal->loop);
    round->yield = false;
    journal->started++;
}

static void give_batch_back(struct journal *journal)
{
    struct journal_batch *batch = &journal->round.batch;
    VEC_FOREACH (row, &batch->state)
        mark_dirty(journal, find_or_add(journal, row->group, row->key));
    VEC_FOREACH (row, &batch->history)
        journal->queued_bytes += row_bytes(row);
    VEC_FOREACH (row, &journal->queued.history)
        VEC_PUSH(&batch->history, *row);
    VEC_CLEAR(&journal->queued.history);
    journal->queued.history = batch->history;
    batch->history.items = NULL;
    VEC_CLEAR(&batch->history);
    bound_queue(journal);
}

static void work(void *context)
{
    struct round *round = &((struct journal *)context)->round;
    round->succeeded = true;
    if (round->write) {
        round->succeeded = journal_file_commit(&round->file, &round->batch, &round->error);
        if (round->succeeded)
            clear_batch(&round->batch);
    }
    if (round->succeeded && round->trim)
        round->succeeded = journal_file_trim(&round->file, &round->limits, round->now,
                                             &round->yield, &round->has_more_upkeep, &round->error);
    if (round->succeeded && round->trim && !round->has_more_upkeep)
        round->has_more_upkeep = journal_file_index(&round->file, INDEX_RESERVE, &round->yield);
    if (!round->succeeded && round->file.full)
        journal_file_make_room(&round->file);
}

/* A callback may add and cancel waits, so only those that were here before it are answered. */
static void answer_waits(void *context)
{
    struct journal *journal = context;
    struct journal_wait end = {.batch = 0};
    DL_APPEND(journal->waits, &end);
    while (journal->waits != &end &&
           (journal->failing || journal->waits->batch <= journal->settled)) {
        struct journal_wait *wait = journal->waits;
        struct error error = journal->error;
        journal_cancel(wait);
        wait->done(wait->context, journal->failing ? &error : NULL);
    }
    DL_DELETE(journal->waits, &end);
}

static void note_failure(struct journal *journal, const struct error *error)
{
    if (!journal->failing)
        log_error("journal: %s", error->text);
    journal->failing = true;
    journal->error = *error;
    source_fail(journal->source, error);
}

static void note_damaged_file(struct journal *journal)
{
    const char *kept_as = journal->round.file.kept_as;
    if (!kept_as || text_equal(kept_as, journal->damaged_file))
        return;
    text_replace(&journal->damaged_file, kept_as);
    log_warning("journal: the damaged file is kept as %s, and a new one is begun", kept_as);
    source_refuse(journal->source, "damaged file", "kept as %s", kept_as);
}

static void settle(struct journal *journal)
{
    struct round *round = &journal->round;
    note_damaged_file(journal);
    if (!round->succeeded) {
        journal->wants_trim |= round->trim;
        give_batch_back(journal);
        clear_batch(&round->batch);
        timer_start(&journal->next_round,
                    retry_delay(&journal->retry, NULL, loop_random(journal->loop)));
        note_failure(journal, &round->error);
        return;
    }
    if (journal->failing)
        log_info("journal: writing works again");
    journal->failing = false;
    journal->retry.failures = 0;
    journal->settled = journal->started;
    if (round->has_more_upkeep)
        journal->wants_trim = true;
    if (has_queued(journal))
        schedule(journal);
    else if (journal->wants_trim && journal->limits.max_size)
        timer_start_by(&journal->next_round, SECOND / 100);
    source_ok(journal->source);
}

static void on_round_done(void *context)
{
    struct journal *journal = context;
    journal->task = NULL;
    timer_stop(&journal->overdue);
    settle(journal);
    answer_waits(journal);
}

static void start_round(void *context)
{
    struct journal *journal = context;
    take_batch(journal);
    timer_start(&journal->overdue, LONGEST_COMMIT);
    journal->task = task_start(journal->loop, work, on_round_done, journal);
}

/* A disk that hangs must not hold up those who wait for it. */
static void on_overdue(void *context)
{
    struct journal *journal = context;
    struct error error;
    error_set(&error, ERROR_TEMPORARY, "a write to %s has taken over %s; check that disk",
              journal->round.file.path, duration_format(LONGEST_COMMIT).text);
    note_failure(journal, &error);
    answer_waits(journal);
}

static void on_upkeep(void *context)
{
    struct journal *journal = context;
    journal->wants_trim = true;
    journal->untrimmed_bytes = 0;
    schedule(journal);
    timer_start(&journal->upkeep, UPKEEP_PERIOD);
}

static void adopt_row(void *context, const char *space, const char *key, const char *value)
{
    text_replace(&find_or_add(context, space, key)->value, value);
}

static bool open_file(struct journal *journal, const char *state_dir, struct error *error)
{
    struct journal_file *file = &journal->round.file;
    struct error why;
    journal_file_init(file, state_dir);
    if (journal_file_read(file, adopt_row, journal, &why))
        return true;
    if (file->condition == JOURNAL_SOUND)
        return error_set(error, why.class, "%s", why.text);
    remove_records(journal);
    if (file->condition == JOURNAL_DAMAGED) {
        log_error("journal: %s", why.text);
        /* It stays under this name for as long as there is no room for a new one. */
        journal->damaged_file = xstrdup(file->path);
    }
    return true;
}

static void load_clock(void *context, const char *key, const json_t *stored)
{
    msec ahead = json_integer_value(stored);
    if (text_equal(key, "ahead") && ahead > -1000 * LONGEST_DURATION &&
        ahead < 1000 * LONGEST_DURATION)
        ((struct clock *)context)->offset += ahead;
}

struct journal *journal_open(struct env *env, const char *state_dir, struct error *error)
{
    struct journal *journal = NEW(struct journal);
    journal->loop = env->loop;
    journal->clock = loop_clock(env->loop);
    journal->retry = (struct retry){.first = SECOND / 4, .longest = 5 * SECOND};
    timer_init(&journal->next_round, env->loop, start_round, journal);
    timer_init(&journal->answer, env->loop, answer_waits, journal);
    timer_init(&journal->overdue, env->loop, on_overdue, journal);
    timer_init(&journal->upkeep, env->loop, on_upkeep, journal);
    if (!state_dir)
        return journal;

    journal->lock = journal_lock(state_dir, error);
    if (!journal->lock || !open_file(journal, state_dir, error)) {
        journal_close(journal);
        return NULL;
    }
    journal_load(journal, CLOCK_SPACE, load_clock, &journal->clock);
    journal->source = source_open(&env->sources, "journal");
    journal->wants_probe = true;
    take_batch(journal);
    work(journal);
    settle(journal);
    return journal;
}

void journal_close(struct journal *journal)
{
    if (!journal)
        return;
    while (journal->waits)
        journal_cancel(journal->waits);
    journal->round.yield = true;
    journal->limits = (struct journal_limits){0};
    if (journal->task)
        task_finish(journal->task);
    /* The first try may be what finds the damage, or what makes room. */
    for (int tries = 0; journal->source && has_queued(journal) && tries < 2; tries++) {
        take_batch(journal);
        work(journal);
        settle(journal);
    }
    timer_stop(&journal->next_round);
    timer_stop(&journal->answer);
    timer_stop(&journal->overdue);
    timer_stop(&journal->upkeep);
    remove_records(journal);
    clear_batch(&journal->queued);
    journal_file_clear(&journal->round.file);
    source_close(journal->source);
    journal_unlock(journal->lock);
    free(journal->damaged_file);
    free(journal);
}

void journal_configure(struct journal *journal, const void *settings)
{
    const struct journal_settings *values = settings;
    if (!journal->lock)
        return;
    journal->limits = values->journal->limits;
    on_upkeep(journal);
}

const char *journal_damaged_file(const struct journal *journal)
{
    return journal->damaged_file;
}

bool journal_is_working(const struct journal *journal)
{
    return !journal->failing;
}

struct clock journal_clock(const struct journal *journal)
{
    return journal->clock;
}

void journal_note_clock_step(struct journal *journal)
{
    msec ahead = journal->clock.offset - loop_clock(journal->loop).offset;
    AUTO_JSON *stored = ahead ? json_integer(ahead) : NULL;
    journal_put(journal, CLOCK_SPACE, "ahead", stored);
}

void journal_put(struct journal *journal, const char *space, const char *key, const json_t *value)
{
    struct record *record = find_or_add(journal, space, key);
    char *text = value ? json_to_text(value) : NULL;
    bool changed = !text_equal(text, record->value);
    free(record->value);
    record->value = text;
    if (changed && journal->lock) {
        mark_dirty(journal, record);
        schedule(journal);
    } else if (!text && !record->dirty) {
        remove_record(journal, record);
    }
}

/* Between two trims, history grows by at most a megabyte, or a twentieth of either size limit. */
static bool has_outgrown_trim(const struct journal *journal)
{
    int64_t grown = (int64_t)journal->untrimmed_bytes;
    return journal->limits.max_size &&
           (grown > (int64_t)MIB || grown > journal->limits.max_size / 20 ||
            grown > journal->limits.max_facts_size / 20);
}

void journal_append(struct journal *journal, const char *stream, msec time, const char *subject,
                    const json_t *value)
{
    if (!journal->lock)
        return;
    struct journal_row row = {xstrdup(stream), xstrdup(subject), json_to_text(value), time};
    VEC_PUSH(&journal->queued.history, row);
    journal->queued_bytes += row_bytes(&row);
    journal->untrimmed_bytes += row_bytes(&row);
    bound_queue(journal);
    if (has_outgrown_trim(journal))
        on_upkeep(journal);
    schedule(journal);
}

void journal_sync(struct journal *journal, struct journal_wait *wait)
{
    journal_cancel(wait);
    wait->journal = journal;
    wait->batch = journal->started + has_queued(journal);
    DL_APPEND(journal->waits, wait);
    journal->round.yield = true;
    if (journal->failing || wait->batch <= journal->settled)
        timer_start_by(&journal->answer, 0);
    else
        schedule(journal);
}

void journal_cancel(struct journal_wait *wait)
{
    if (!wait->journal)
        return;
    DL_DELETE(wait->journal->waits, wait);
    wait->journal = NULL;
}

void journal_load(struct journal *journal, const char *space, journal_state_visitor *visit,
                  void *context)
{
    /* From a copy, because the visitor may write. */
    struct journal_batch copy = {0};
    for (const struct record *record = journal->records; record; record = record->hh.next)
        if (record->value && text_equal(record->name, space))
            VEC_PUSH(&copy.state, (struct journal_row){.key = xstrdup(record_key(record)),
                                                       .value = xstrdup(record->value)});
    VEC_FOREACH (row, &copy.state) {
        AUTO_JSON *value = json_loads(row->value, JSON_DECODE_ANY, NULL);
        visit(context, row->key, value);
    }
    clear_batch(&copy);
}

static void add_member(void *object, const char *key, const json_t *value)
{
    json_object_set_new(object, key, json_deep_copy(value));
}

json_t *journal_load_object(struct journal *journal, const char *space)
{
    json_t *object = json_object();
    journal_load(journal, space, add_member, object);
    return object;
}
