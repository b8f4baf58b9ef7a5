#include "agent/api/snapshots.h"

#include "agent/api/job_listing.h"
#include "agent/api/log_search.h"
#include "agent/api/overview.h"

#include <string.h>

#define LARGEST_SNAPSHOT (48 * MIB)
#define LEAST_LIFE (SECOND / 2)
/* An old one is kept this long for a crowd: see snapshots_serve(). */
#define KEPT_FOR MINUTE

enum {
    DUTY = 20, /* each kind takes at most one part in this many of a core */
    ROWS_PER_TURN = 5,
    CROWD = 12,
    /* For each kind, which leaves connections for reports, probes and scrapes. */
    MOST_WAITING = WEB_MOST_CONNECTIONS * 3 / 4 / SNAPSHOT_KINDS,
    MOST_KEPT = 256,
    LOG_ENTRIES = 200,
};

struct waiter {
    struct snapshot *snapshot;
    struct web_request *request;
    struct waiter *prev, *next;
};

struct snapshot {
    struct maker *maker;
    char *job;
    int status;
    struct web_body *body; /* NULL until it has been made */
    msec fresh_until;
    bool wanted; /* it is being made, or is in line */
    struct waiter *waiters;
    struct timer expiry;
    struct snapshot *prev, *next; /* in line */
    UT_hash_handle hh;
};

/* Owned by its task. */
struct log_reading {
    struct maker *maker; /* NULL once nobody waits */
    char *state_dir;
    json_t *wanted;
    struct buf text;
    struct error error;
    int64_t spent;
};

/* Makes the snapshots of one kind. */
struct maker {
    struct snapshots *owner;
    enum snapshot_kind kind;
    struct snapshot *by_job, *line;
    bool busy; /* with the first in line */
    int waiting;
    struct timer pause;
};

struct snapshots {
    struct agent *agent;
    struct maker makers[SNAPSHOT_KINDS];
    struct job_listing listing;
    struct buf draft; /* of the status */
    struct log_reading *reading;
};

static void make_next(void *context);

static struct buf text_of(json_t *value)
{
    AUTO_FREE char *text = json_to_text(value);
    struct buf out = BUF(LARGEST_SNAPSHOT);
    json_decref(value);
    buf_add_text(&out, text);
    return out;
}

static struct buf error_text(const char *why)
{
    return text_of(json_pack("{so}", "error", json_text(why)));
}

void snapshots_refuse(struct web_request *request, int status, const char *why)
{
    AUTO_BUF text = error_text(why);
    web_reply(request, status, WEB_JSON, text.data, text.size);
}

static void dismiss(void *context)
{
    struct waiter *waiter = context;
    waiter->snapshot->maker->waiting--;
    DL_DELETE(waiter->snapshot->waiters, waiter);
    free(waiter);
}

/* Takes over `text`. `spent` is in microseconds. */
static void publish(struct maker *maker, int status, struct buf text, int64_t spent)
{
    struct snapshot *snapshot = maker->line;
    msec pause = spent * DUTY / 1000;
    if (text.overflowed) {
        buf_clear(&text);
        text = error_text("the answer is over 48 MiB; use the commands instead");
        status = 503;
    }
    DL_DELETE(maker->line, snapshot);
    web_body_release(snapshot->body);
    snapshot->body = web_body_new(WEB_JSON, &text);
    snapshot->status = status;
    snapshot->wanted = false;
    snapshot->fresh_until = agent_now(maker->owner->agent) + time_latest(pause, LEAST_LIFE);
    timer_start(&snapshot->expiry, pause + KEPT_FOR);
    struct waiter *waiter, *next;
    DL_FOREACH_SAFE (snapshot->waiters, waiter, next) {
        web_reply_with(waiter->request, status, snapshot->body);
        dismiss(waiter);
    }
    maker->busy = false;
    timer_start(&maker->pause, pause);
}

static void publish_error(struct maker *maker, const struct error *error, int64_t spent)
{
    int status = error->class == ERROR_MISSING ? 404 : error->class == ERROR_INVALID ? 400 : 503;
    publish(maker, status, error_text(error->text), spent);
}

static void add_row(void *context, json_t *row)
{
    struct buf *draft = &((struct snapshots *)context)->draft;
    AUTO_FREE char *text = json_to_text(row);
    json_decref(row);
    if (draft->size && draft->data[draft->size - 1] != '[')
        buf_add_text(draft, ",");
    buf_add_text(draft, text);
}

static void end_status(void *context)
{
    struct snapshots *self = context;
    buf_add_text(&self->draft, "]}");
    struct buf text = self->draft;
    self->draft = (struct buf){0};
    publish(&self->makers[SNAPSHOT_STATUS], 200, text, self->listing.spent);
}

/* As text, a row takes a tenth of the memory. So the closing brace is cut off, and rows follow. */
static void make_status(struct maker *maker, const char *job)
{
    (void)job;
    struct snapshots *self = maker->owner;
    self->draft = text_of(overview_of_agent(self->agent));
    self->draft.size -= self->draft.size > 0;
    buf_add_text(&self->draft, ",\"jobs\":[");
    job_listing_start(&self->listing);
}

static void make_service(struct maker *maker, const char *job)
{
    (void)job;
    int64_t began = clock_cpu_microseconds();
    struct buf text = text_of(overview_of_agent(maker->owner->agent));
    publish(maker, 200, text, clock_cpu_microseconds() - began);
}

static void make_job(struct maker *maker, const char *name)
{
    int64_t began = clock_cpu_microseconds();
    struct error error;
    struct job *job = agent_find_job(maker->owner->agent, name, &error);
    if (!job) {
        publish_error(maker, &error, clock_cpu_microseconds() - began);
        return;
    }
    struct buf text = text_of(overview_of_job(job, true));
    publish(maker, 200, text, clock_cpu_microseconds() - began);
}

static void read_log(void *context)
{
    struct log_reading *reading = context;
    json_t *entries = log_search(reading->state_dir, reading->wanted, &reading->error);
    if (entries)
        reading->text = text_of(entries);
    reading->spent = clock_cpu_microseconds();
}

static void on_log_read(void *context)
{
    struct log_reading *reading = context;
    struct maker *maker = reading->maker;
    if (maker)
        maker->owner->reading = NULL;
    if (!maker)
        buf_clear(&reading->text);
    else if (reading->text.limit)
        publish(maker, 200, reading->text, reading->spent);
    else
        publish_error(maker, &reading->error, reading->spent);
    json_decref(reading->wanted);
    free(reading->state_dir);
    free(reading);
}

/* It reads what is on disk. To wait for the rest would add syncs in front of a notice's. */
static void make_log(struct maker *maker, const char *job)
{
    struct agent *agent = maker->owner->agent;
    struct log_reading *reading = maker->owner->reading = NEW(struct log_reading);
    *reading = (struct log_reading){.maker = maker,
                                    .state_dir = xstrdup(agent->config->settings->state_dir),
                                    .wanted = json_pack("{si}", "last", LOG_ENTRIES)};
    json_set_text(reading->wanted, "job", *job ? job : NULL);
    task_start(agent->env.loop, read_log, on_log_read, reading);
}

static void make_next(void *context)
{
    static void (*const make[SNAPSHOT_KINDS])(struct maker * maker, const char *job) = {
        [SNAPSHOT_STATUS] = make_status,
        [SNAPSHOT_SERVICE] = make_service,
        [SNAPSHOT_JOB] = make_job,
        [SNAPSHOT_LOG] = make_log,
    };
    struct maker *maker = context;
    if (maker->busy || !maker->line || timer_is_running(&maker->pause))
        return;
    maker->busy = true;
    make[maker->kind](maker, maker->line->job);
}

static void discard(void *context)
{
    struct snapshot *snapshot = context;
    HASH_DEL(snapshot->maker->by_job, snapshot);
    timer_stop(&snapshot->expiry);
    web_body_release(snapshot->body);
    free(snapshot->job);
    free(snapshot);
}

/* NULL if as many are in line as can be kept. */
static struct snapshot *find_or_add(struct maker *maker, const char *job)
{
    struct snapshot *snapshot;
    HASH_FIND_STR(maker->by_job, job, snapshot);
    if (snapshot)
        return snapshot;
    if (HASH_COUNT(maker->by_job) == MOST_KEPT) {
        struct snapshot *oldest = maker->by_job;
        while (oldest && oldest->wanted)
            oldest = oldest->hh.next;
        if (!oldest)
            return NULL;
        discard(oldest);
    }
    snapshot = NEW(struct snapshot);
    snapshot->maker = maker;
    snapshot->job = xstrdup(job);
    timer_init(&snapshot->expiry, maker->owner->agent->env.loop, discard, snapshot);
    HASH_ADD_KEYPTR(hh, maker->by_job, snapshot->job, strlen(snapshot->job), snapshot);
    return snapshot;
}

static void wait_for(struct snapshot *snapshot, struct web_request *request)
{
    struct waiter *waiter = NEW(struct waiter);
    *waiter = (struct waiter){.snapshot = snapshot, .request = request};
    DL_APPEND(snapshot->waiters, waiter);
    snapshot->maker->waiting++;
    request->closed = dismiss;
    request->context = waiter;
}

/* A client waits for a fresh snapshot. In a crowd it gets the last one, and frees its connection.
 */
void snapshots_serve(struct snapshots *self, enum snapshot_kind kind, const char *job,
                     struct web_request *request)
{
    struct maker *maker = &self->makers[kind];
    struct snapshot *snapshot = find_or_add(maker, job);
    bool is_fresh = snapshot && agent_now(self->agent) < snapshot->fresh_until;
    if (snapshot && !is_fresh && !snapshot->wanted) {
        snapshot->wanted = true;
        timer_stop(&snapshot->expiry);
        DL_APPEND(maker->line, snapshot);
    }
    if (snapshot && !is_fresh && maker->waiting < (snapshot->body ? CROWD : MOST_WAITING))
        wait_for(snapshot, request);
    else if (snapshot && snapshot->body)
        web_reply_with(request, snapshot->status, snapshot->body);
    else
        snapshots_refuse(request, 503, "too many clients are waiting; try again");
    make_next(maker);
}

struct snapshots *snapshots_new(struct agent *agent)
{
    struct snapshots *self = NEW(struct snapshots);
    self->agent = agent;
    self->listing = (struct job_listing){.agent = agent,
                                         .rows_per_turn = ROWS_PER_TURN,
                                         .add = add_row,
                                         .done = end_status,
                                         .context = self};
    for (enum snapshot_kind kind = 0; kind < SNAPSHOT_KINDS; kind++) {
        struct maker *maker = &self->makers[kind];
        *maker = (struct maker){.owner = self, .kind = kind};
        timer_init(&maker->pause, agent->env.loop, make_next, maker);
    }
    return self;
}

void snapshots_free(struct snapshots *self)
{
    if (!self)
        return;
    for (struct maker *maker = self->makers; maker < self->makers + SNAPSHOT_KINDS; maker++) {
        struct snapshot *snapshot, *next;
        HASH_ITER (hh, maker->by_job, snapshot, next)
            discard(snapshot);
        timer_stop(&maker->pause);
    }
    job_listing_cancel(&self->listing);
    buf_clear(&self->draft);
    if (self->reading)
        self->reading->maker = NULL;
    free(self);
}
