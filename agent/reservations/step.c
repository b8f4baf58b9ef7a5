/*
 * Creates a step's reservations, all at once. The step never fails: a refusal is remembered, and
 * the executor then asks whether the decision still holds.
 */
#include "agent/reservations/reservations.h"

#include "agent/actions/executor.h"
#include "agent/core/log_entry.h"

/* Past this the stop goes ahead, while the pods are still being created. */
static const msec urgent_wait = SECOND, usual_wait = 10 * SECOND;
static const msec refusal_counts = 5 * MINUTE, failure_counts = 10 * SECOND;

enum {
    MOST_TRIES = 3
};

struct creation {
    struct batch *batch;
    json_t *pod;
    struct kube_call *call;
    int tries;
};

struct batch {
    struct job *job;
    struct step_write *write; /* NULL once the step has ended */
    struct timer timer;
    VEC(struct creation) creations;
    size_t left;
    bool failed;
};

static struct job_reservations *state_of(const struct job *job)
{
    return job->module_state[MODULE_RESERVATIONS];
}

void reservations_cancel(struct job *job)
{
    struct batch *batch = state_of(job)->batch;
    if (!batch)
        return;
    VEC_FOREACH (creation, &batch->creations) {
        kube_cancel(creation->call);
        json_decref(creation->pod);
    }
    VEC_CLEAR(&batch->creations);
    timer_stop(&batch->timer);
    free(batch);
    state_of(job)->batch = NULL;
}

static void end_step(void *context)
{
    struct batch *batch = context;
    struct step_write *write = batch->write;
    batch->write = NULL;
    if (!batch->left)
        reservations_cancel(batch->job);
    if (write)
        write->done(write->context, NULL);
}

static void note_failure(struct batch *batch, const struct error *error)
{
    struct job *job = batch->job;
    struct job_reservations *state = state_of(job);
    bool is_refusal = error->class == ERROR_DENIED || error->class == ERROR_INVALID;
    if (batch->failed || gate_is_standby(&job->agent->env.gate))
        return;
    batch->failed = true;
    AUTO_FREE char *message = xasprintf("its nodes could not be reserved: %s", error->text);
    if (!state->refusal)
        log_entry_add(job->agent, &(struct log_entry){.type = ENTRY_NOTICE,
                                                      .reason = REASON_NOT_RESERVED,
                                                      .job = job,
                                                      .message = message,
                                                      .warning = true});
    text_replace(&state->refusal, error->text);
    state->refused_until = agent_now(job->agent) + (is_refusal ? refusal_counts : failure_counts);
}

static void send_pod(struct creation *creation);

static void on_created(void *context, const json_t *body, const struct error *error)
{
    (void)body;
    struct creation *creation = context;
    struct batch *batch = creation->batch;
    creation->call = NULL;
    if (error && error->class == ERROR_TEMPORARY && creation->tries < MOST_TRIES) {
        send_pod(creation);
        return;
    }
    /* Its name is new, so a conflict is with an earlier try. */
    if (error && error->class != ERROR_CONFLICT)
        note_failure(batch, error);
    if (--batch->left)
        return;
    if (!batch->failed) {
        text_replace(&state_of(batch->job)->refusal, NULL);
        state_of(batch->job)->refused_until = 0;
    }
    end_step(batch);
}

/* Not urgent, so that the stop can overtake those that are late. */
static void send_pod(struct creation *creation)
{
    const struct job *job = creation->batch->job;
    creation->tries++;
    creation->call =
        kube_send(job->agent->kube, &(struct kube_request){.verb = KUBE_CREATE,
                                                           .resource = &reservation_resource,
                                                           .namespace = job->workload->namespace,
                                                           .body = creation->pod,
                                                           .done = on_created,
                                                           .context = creation});
}

void reservations_create(struct job *job, const struct step *step, uint64_t id)
{
    reservations_cancel(job);
    struct batch *batch = state_of(job)->batch = NEW(struct batch);
    batch->job = job;
    VEC_FOREACH (reserved, &step->nodes) {
        char name[64];
        text_format(name, sizeof name, "gputide-%s-%jx-%zu", reservation_names[reserved->type],
                    (uintmax_t)id, batch->creations.count);
        json_t *pod = reservation_pod(job, reserved, name);
        if (pod)
            VEC_PUSH(&batch->creations, (struct creation){.batch = batch, .pod = pod});
    }
    batch->left = batch->creations.count;
    VEC_FOREACH (creation, &batch->creations)
        send_pod(creation);
    timer_init(&batch->timer, job->agent->env.loop, end_step, batch);
    timer_start(&batch->timer, batch->left ? usual_wait : 0);
}

static void apply(struct job *job, struct step_write *write)
{
    reservations_create(job, write->step, write->id);
    struct batch *batch = write->call = state_of(job)->batch;
    batch->write = write;
    if (write->urgent)
        timer_start_by(&batch->timer, urgent_wait);
}

static void cancel(struct job *job, struct step_write *write)
{
    (void)write;
    reservations_cancel(job);
}

/* After a crash the job is judged afresh, and the sweep finds the pods that were made. */
static bool is_done(const struct job *job, const struct step_write *write)
{
    (void)job, (void)write;
    return false;
}

const struct step_kind reserve_step = {
    .apply = apply,
    .cancel = cancel,
    .is_done = is_done,
    .prepares = true,
};
