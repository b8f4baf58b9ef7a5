/* Which workers a job is losing, and which of them cost it a restart. */
#include "agent/core/log_entry.h"
#include "agent/core/other_writers.h"
#include "agent/preemption/loss.h"
#include "agent/standby/lease.h"
#include "policy/loss.h"
#include "providers/kube/cluster.h"

#include <string.h>

#define SPACE "losses"
/* How long a loss that is over stays on record, for the other host to see that it was told. */
#define LINGERS MINUTE
/* What a leader has not told for this long, a standby gives up. */
#define LONGEST_UNTOLD (10 * MINUTE)

enum {
    MOST_DETAILED = 20 /* among the workers that wait for one alert */
};

static const struct field worker_fields[] = {
    {"id", FIELD(struct lost_worker, id, INT)},
    {"level", FIELD(struct lost_worker, level, INT), .most = LOSS_OF_HOST},
    {"charge", FIELD(struct lost_worker, charge, INT)},
    {"logged", FIELD(struct lost_worker, logged, FLAG)},
    {"told", FIELD(struct lost_worker, told, FLAG)},
    {"pod", FIELD(struct lost_worker, pod, STRING)},
    {"node", FIELD(struct lost_worker, node, STRING)},
    {"cause", FIELD(struct lost_worker, cause, STRING)},
    {"class", FIELD(struct lost_worker, class, NAME),
     FIELD_NAMES(notice_class_names, NOTICE_GONE + 1)},
    {"deadline", FIELD(struct lost_worker, deadline, MOMENT)},
    {0},
};

const struct field loss_answer_fields[] = {
    {"shrinks", FIELD(struct loss_answer, shrinks, FLAG)},
    {"evicts", FIELD(struct loss_answer, evicts, FLAG)},
    {"restarts", FIELD(struct loss_answer, restarts, FLAG)},
    {"awaits", FIELD(struct loss_answer, awaits, FLAG)},
    {"failing", FIELD(struct loss_answer, failing, FLAG)},
    {"dry_run", FIELD(struct loss_answer, dry_run, FLAG)},
    {"to", FIELD(struct loss_answer, to, INT), .most = MOST_WORKERS},
    {0},
};

static const struct field loss_fields[] = {
    {"workers", FIELD_VEC(struct loss, workers, OBJECT), .fields = worker_fields},
    {"charges", FIELD(struct loss, charges, INT)},
    {"first", FIELD(struct loss, first, INT)},
    {"latest", FIELD(struct loss, latest, MOMENT)},
    {"from", FIELD(struct loss, from, INT), .most = MOST_WORKERS},
    {"written", FIELD(struct loss, written, OBJECT), .fields = loss_answer_fields},
    {"told", FIELD(struct loss, told, OBJECT), .fields = loss_answer_fields},
    {"why", FIELD(struct loss, why, STRING)},
    {"told_level", FIELD(struct loss, told_level, INT), .most = LOSS_OF_HOST},
    {"told_at", FIELD(struct loss, told_at, MOMENT)},
    {0},
};

struct loss *loss_of(const struct job *job)
{
    return job->module_state[MODULE_PREEMPTION];
}

void loss_store(struct job *job)
{
    struct loss *loss = loss_of(job);
    struct journal *journal = job->agent->journal;
    uint64_t digest = loss->workers.count ? codec_digest(loss_fields, loss) : 0;
    if (digest == loss->stored)
        return;
    loss->stored = digest;
    AUTO_JSON *stored = digest ? codec_write(loss_fields, loss, journal_clock(journal)) : NULL;
    journal_put(journal, SPACE, job->uid, stored);
}

static void clear(struct loss *loss)
{
    codec_clear(loss_fields, loss);
    *loss = (struct loss){.loaded = true, .stored = loss->stored};
}

void loss_load(struct preemption *self, struct job *job)
{
    struct loss *loss = loss_of(job);
    const json_t *stored = json_object_get(self->unmanaged_losses, job->uid);
    loss->loaded = true;
    if (!stored)
        return;
    loss->stored = 1;
    /* What a dry run told and charged was not real, so it is all news now. */
    if (!codec_read(loss_fields, loss, stored, journal_clock(job->agent->journal)) ||
        (loss->told.dry_run && !agent_is_dry_run(job->agent)))
        clear(loss);
    json_object_del(self->unmanaged_losses, job->uid);
}

static bool is_doomed(const struct replica *replica, const struct situation *situation)
{
    const struct worker *worker = &replica->worker;
    const struct group_situation *group = &situation->groups[replica->group];
    return worker->doomed && worker->state <= WORKER_RUNNING &&
           !(group->removal == REMOVAL_HIGHEST_INDEX && worker->index >= group->size);
}

/* A worker that is already going counts if the cluster says that it was disrupted. */
static bool was_disrupted(const struct replica *replica, const struct incident *incident)
{
    if (replica->worker.state > WORKER_RUNNING && replica->worker.state != WORKER_SUCCEEDED)
        VEC_FOREACH (evidence, &incident->evidence)
            if (text_equal(evidence->pod, replica->pod->uid) &&
                evidence->sighting.class >= NOTICE_DRAIN)
                return true;
    return false;
}

/* When a drain runs out of time, its last pods are deleted, with no condition to say why. */
static bool was_drained(const struct replica *replica, const struct incident *incident,
                        const struct situation *situation)
{
    const struct group_situation *group = &situation->groups[replica->group];
    return incident->class == NOTICE_DRAIN && replica->worker.state == WORKER_LEAVING &&
           group->removal == REMOVAL_HIGHEST_INDEX && replica->worker.index < group->size;
}

static int64_t id_of(const struct replica *replica)
{
    return (int64_t)(hash_stable_text(0, replica->pod->uid) >> 24);
}

static struct lost_worker *find(const struct loss *loss, int64_t id)
{
    VEC_FOREACH (worker, &loss->workers)
        if (worker->id == id)
            return worker;
    return NULL;
}

static void drop(struct loss *loss, struct lost_worker *worker)
{
    codec_clear(worker_fields, worker);
    memmove(worker, worker + 1,
            (size_t)(loss->workers.items + --loss->workers.count - worker) * sizeof *worker);
}

/* One look at a job's workers. */
struct survey {
    struct preemption *self;
    struct job *job;
    const struct evaluation *evaluation;
    int untold;
    bool had_news;
};

static void note_news(struct survey *survey, struct lost_worker *worker)
{
    struct loss *loss = loss_of(survey->job);
    msec now = survey->evaluation->now;
    if (!loss->latest || (now > loss->latest + LOSS_GAP && !survey->had_news)) {
        loss->first = worker->id;
        loss->from = situation_size(&survey->evaluation->situation);
        loss->written = loss->told = (struct loss_answer){0};
        loss->told_level = LOSS_NONE;
        text_replace(&loss->why, NULL);
    }
    loss->latest = now;
    worker->logged = worker->told = false;
    survey->untold++;
}

static void describe(const struct survey *survey, struct lost_worker *worker,
                     const struct replica *replica)
{
    struct outlook outlook = preemption_outlook(survey->self, replica);
    if (!outlook.cause ||
        (!worker->pod && survey->untold > MOST_DETAILED && worker->level != LOSS_OF_HOST))
        return;
    text_replace(&worker->pod, replica->name);
    text_replace(&worker->node, replica->node_name);
    text_replace(&worker->cause, outlook.cause);
    worker->class = outlook.class;
    worker->deadline = outlook.deadline;
}

static void charge(const struct survey *survey, struct lost_worker *worker,
                   const struct replica *replica)
{
    struct job *job = survey->job;
    struct loss *loss = loss_of(job);
    msec now = survey->evaluation->now;
    /* A resize by the other host since the notice has brought that host's count with it. */
    bool counted = loss_was_told_by_other_host(survey->self, job, worker) &&
                   preemption_outlook(survey->self, replica).since <=
                       agent_from_wall(job->agent, other_writers_stamp(job->workload));
    if (replica->worker.state == WORKER_STARTING || counted)
        return;
    loss->charges += !loss->charges || (!loss->lost_at && !loss_is_covered(&job->state, now));
    loss->lost_at = now;
    worker->charge = loss->charges;
}

/* A journal of version 0.1 says with each incident which jobs were told of it. */
static bool take_from_incident(struct survey *survey, struct lost_worker *worker,
                               const struct replica *replica, const struct incident *incident)
{
    const struct told_job *told = incident_told(incident, survey->job->uid);
    struct loss *loss = loss_of(survey->job);
    if (!told || replica->pod->created > told->youngest)
        return false;
    worker->logged = worker->told = true;
    if (text_equal(told->charged_for, replica->pod->uid))
        worker->charge = ++loss->charges;
    loss->from = situation_size(&survey->evaluation->situation);
    loss->told.dry_run = agent_is_dry_run(survey->job->agent);
    return true;
}

static void note_lost(struct survey *survey, struct lost_worker *worker,
                      const struct replica *replica, const struct incident *incident)
{
    struct loss *loss = loss_of(survey->job);
    enum loss_level level = replica->worker.is_host  ? LOSS_OF_HOST
                            : replica->worker.doomed ? LOSS_DOOMED
                                                     : LOSS_DRAINED;
    if (!worker) {
        VEC_PUSH(&loss->workers,
                 (struct lost_worker){.id = id_of(replica), .level = level, .present = true});
        worker = &loss->workers.items[loss->workers.count - 1];
        if (!take_from_incident(survey, worker, replica, incident)) {
            note_news(survey, worker);
            charge(survey, worker, replica);
        }
    } else if (level > worker->level) {
        worker->level = level;
        note_news(survey, worker);
    } else if (worker->told || !worker->pod) {
        return;
    }
    describe(survey, worker, replica);
}

static void spare(struct job *job, struct lost_worker *worker, const struct replica *replica)
{
    struct loss *loss = loss_of(job);
    int charge = worker->charge;
    drop(loss, worker);
    VEC_FOREACH (other, &loss->workers)
        charge = other->charge == charge ? 0 : charge;
    if (charge)
        loss_refund(&job->state);
    AUTO_FREE char *message = xasprintf("the notice for node %s is over, and %s still runs",
                                        replica->node_name, replica->name);
    if (replica->worker.state == WORKER_RUNNING)
        log_entry_add(job->agent, &(struct log_entry){.type = ENTRY_NOTICE,
                                                      .reason = REASON_RECLAIM_NO_SHRINK,
                                                      .job = job,
                                                      .message = message});
    loss_tell_spared(job, message);
}

static void survey_workers(struct preemption *self, struct job *job,
                           const struct evaluation *evaluation)
{
    const struct situation *situation = &evaluation->situation;
    struct loss *loss = loss_of(job);
    struct survey survey = {self, job, evaluation, .had_news = loss_has_news(job)};
    VEC_FOREACH (worker, &loss->workers) {
        worker->present = false;
        survey.untold += !worker->told;
    }
    VEC_FOREACH (replica, &job->workers.replicas) {
        const struct incident *incident = incidents_on(&self->incidents, replica->node_name);
        struct lost_worker *worker = loss->workers.count ? find(loss, id_of(replica)) : NULL;
        if (worker)
            worker->present = true;
        if (!worker && replica->worker.state > WORKER_RUNNING &&
            preemption_predates_stop(job, replica))
            continue;
        if (incident && situation->barred != REASON_FINISHED &&
            (is_doomed(replica, situation) || was_disrupted(replica, incident) ||
             was_drained(replica, incident, situation)))
            note_lost(&survey, worker, replica, incident);
        else if (worker && !replica->worker.doomed && replica->worker.state <= WORKER_RUNNING)
            spare(job, worker, replica);
    }
}

/* Workers that are gone stay on record while one that shares their restart could yet be spared. */
static void forget_departed(struct preemption *self, struct job *job, msec now)
{
    struct loss *loss = loss_of(job);
    msec over = time_latest(loss->latest, loss->told_at) + LINGERS;
    bool given_up = gate_is_silent(&job->agent->env.gate) &&
                    lease_other_alive_at(job->agent) > loss->latest + LONGEST_UNTOLD;
    if (loss->workers.count && now < over)
        job_wake_at(job, over);
    if (loss->workers.count && (now < over || (loss_has_news(job) && !given_up)))
        return;
    for (size_t i = loss->workers.count; i-- > 0;) {
        struct lost_worker *gone = &loss->workers.items[i];
        if (gone->present)
            continue;
        VEC_FOREACH (other, &loss->workers)
            if (other != gone && other->charge == gone->charge)
                other->charge = 0;
        drop(loss, gone);
    }
    if (loss->workers.count)
        return;
    clear(loss);
    if (!gate_is_standby(&job->agent->env.gate))
        shared_remove(self->told_losses, job->uid);
}

void losses_update(struct preemption *self, struct job *job, const struct evaluation *evaluation)
{
    struct loss *loss = loss_of(job);
    loss->lost_at = 0;
    if (!job->remembered)
        return;
    if (!loss->loaded)
        loss_load(self, job);
    if (self->incidents.by_node || loss->workers.count)
        survey_workers(self, job, evaluation);
    loss_follow_other_host(self, job, situation_size(&evaluation->situation));
    if (evaluation->situation.barred != REASON_CLUSTER_UNKNOWN)
        forget_departed(self, job, evaluation->now);
}

void losses_observe(const struct job *job, struct evaluation *evaluation)
{
    evaluation->situation.lost_at = loss_of(job)->lost_at;
}

void losses_forget(void *context, struct job *job, bool deleted)
{
    struct preemption *self = context;
    struct loss *loss = loss_of(job);
    if (deleted) {
        loss_tell_last(self, job);
        if (!gate_is_standby(&job->agent->env.gate))
            shared_remove(self->told_losses, job->uid);
        clear(loss);
        loss_store(job);
    } else if (loss->workers.count) {
        json_object_set_new(self->unmanaged_losses, job->uid,
                            codec_write(loss_fields, loss, journal_clock(job->agent->journal)));
    }
    clear(loss);
}

void losses_prune(void *context)
{
    struct preemption *self = context;
    struct agent *agent = self->agent;
    if (!self->told_losses || !agent_is_ready(agent))
        return;
    AUTO_JSON *stored = json_copy(self->unmanaged_losses);
    AUTO_JSON *told = shared_records(self->told_losses);
    const char *uid;
    json_t *record;
    json_object_foreach (stored, uid, record) {
        if (!agent_job(agent, uid)) {
            journal_put(agent->journal, SPACE, uid, NULL);
            json_object_del(self->unmanaged_losses, uid);
        }
    }
    json_object_foreach (told, uid, record)
        if (!agent_job(agent, uid) && !gate_is_standby(&agent->env.gate))
            shared_remove(self->told_losses, uid);
}

static bool arrived(void *context, const char *uid, const json_t *record)
{
    (void)record;
    struct job *job = agent_job(((struct preemption *)context)->agent, uid);
    if (job)
        job_touch(job);
    return true;
}

void losses_start(struct preemption *self)
{
    /* With the delay of alerts, so that one write has both a loss and its undelivered alert. */
    static const struct shared_kind kind = {.name = "loss",
                                            .space = "told-losses",
                                            .fills_to = 208 * KIB,
                                            .delay = SHARED_ALERT_DELAY,
                                            .arrived = arrived,
                                            .leads = losses_prune};
    self->unmanaged_losses = journal_load_object(self->agent->journal, SPACE);
    self->told_losses = shared_open(self->agent, &kind, self);
}

void losses_stop(struct preemption *self)
{
    shared_close(self->told_losses);
    json_decref(self->unmanaged_losses);
}
