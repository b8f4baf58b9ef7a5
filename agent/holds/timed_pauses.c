#include "agent/holds/timed_pauses.h"

#include "agent/core/agent.h"
#include "base/codec.h"
#include "policy/annotations.h"

#define PAUSES_SPACE "annotated-pauses"

/* A job may be deleted while gputide is stopped, and then its record is never ended. */
static const msec kept_for = 30 * DAY;

struct timed_pauses {
    struct agent *agent;
    json_t *pauses; /* by uid: the records of the pauses that are given as a duration */
};

struct timed_pause {
    msec duration, seen;
};

static const struct field fields[] = {
    {"duration", FIELD(struct timed_pause, duration, INT)},
    {"seen", FIELD(struct timed_pause, seen, MOMENT)},
    {0},
};

static struct timed_pause read_pause(const struct agent *agent, const json_t *record)
{
    struct timed_pause pause = {0};
    codec_read(fields, &pause, record, journal_clock(agent->journal));
    return pause;
}

static msec pause_duration(const struct job *job)
{
    const char *text = labels_get(job->workload->annotations, ANNOTATION_PAUSE);
    msec duration = 0;
    return text && duration_parse(text, &duration) ? duration : -1;
}

/* NULL unless it is of the job's present annotation. */
static const json_t *pause_record(const struct job *job)
{
    const struct timed_pauses *self = job->agent->modules[MODULE_TIMED_PAUSES];
    const json_t *record = self ? json_object_get(self->pauses, job->uid) : NULL;
    return record && read_pause(job->agent, record).duration == pause_duration(job) ? record : NULL;
}

msec timed_pause_seen(const struct job *job)
{
    const json_t *record = pause_record(job);
    return record ? read_pause(job->agent, record).seen : agent_now(job->agent);
}

static void drop_pause(struct timed_pauses *self, const char *uid)
{
    if (json_object_del(self->pauses, uid) == 0)
        journal_put(self->agent->journal, PAUSES_SPACE, uid, NULL);
}

static void follow_pause(struct timed_pauses *self, const struct job *job, msec now)
{
    msec duration = pause_duration(job);
    if (duration < 0) {
        drop_pause(self, job->uid);
    } else if (!pause_record(job)) {
        json_t *record = codec_write(fields, &(struct timed_pause){duration, now},
                                     journal_clock(self->agent->journal));
        json_object_set_new(self->pauses, job->uid, record);
        journal_put(self->agent->journal, PAUSES_SPACE, job->uid, record);
    } else if (json_object_del(json_object_get(self->pauses, job->uid), "dropped") == 0) {
        journal_put(self->agent->journal, PAUSES_SPACE, job->uid, pause_record(job));
    }
}

static void mark(void *self, struct job *job)
{
    (void)self;
    job->pause_seen = timed_pause_seen(job);
}

static void decided(void *self, struct job *job, const struct evaluation *evaluation)
{
    follow_pause(self, job, evaluation->now);
}

static void forget(void *self, struct job *job, bool deleted)
{
    if (deleted)
        drop_pause(self, job->uid);
}

static bool start(void *context, struct agent *agent, struct error *error)
{
    (void)error;
    struct timed_pauses *self = context;
    self->agent = agent;
    self->pauses = journal_load_object(agent->journal, PAUSES_SPACE);
    const char *uid;
    json_t *record;
    /* It stays in memory, and is stored again if its job turns up. */
    json_object_foreach (self->pauses, uid, record) {
        struct timed_pause pause = read_pause(agent, record);
        if (agent_now(agent) - pause.seen - kept_for <= pause.duration)
            continue;
        journal_put(agent->journal, PAUSES_SPACE, uid, NULL);
        json_set_bool(record, "dropped", true);
    }
    return true;
}

static void stop(void *context)
{
    json_decref(((struct timed_pauses *)context)->pauses);
}

const struct module timed_pauses_module = {
    .size = sizeof(struct timed_pauses),
    .start = start,
    .stop = stop,
    .mark = mark,
    .decided = decided,
    .forget = forget,
};
