/* Drains Ray nodes; see ../ray_drain.h. It has one short try, and the job goes on either way. */
#include "agent/actions/ray_drain.h"
#include "agent/core/log_entry.h"
#include "providers/ray/gcs.h"

static const msec patience = SECOND;

struct drain_call {
    struct job *job;
    struct step_write *write;
    struct ray_drain *drain;
};

static void tell(const struct job *job, const struct step *step, const char *verb,
                 const struct error *error)
{
    AUTO_BUF message = BUF(4 * KIB);
    buf_printf(&message, "%s the Ray node of %s", verb, step->workers.items[0].name);
    if (step->workers.count > 1)
        buf_printf(&message, " and %zu more", step->workers.count - 1);
    if (error)
        buf_printf(&message, ", so Ray Train may not hear that it goes: %s", error->text);
    log_entry_add(job->agent, &(struct log_entry){.type = ENTRY_NOTICE,
                                                  .reason = REASON_RAY_DRAIN,
                                                  .job = job,
                                                  .message = buf_text(&message),
                                                  .warning = error,
                                                  .tell_owner = true});
}

static void on_drained(void *context, const struct error *error)
{
    struct drain_call call = *(struct drain_call *)context;
    struct evaluation evaluation;
    free(context);
    job_survey(call.job, &evaluation, false);
    ray_drain_note(call.job, call.write->step, !error);
    text_replace(&ray_drains_of(call.job)->failure, error ? error->text : NULL);
    tell(call.job, call.write->step, error ? "could not drain" : "drained", error);
    call.write->done(call.write->context, NULL);
}

static void apply(struct job *job, struct step_write *write)
{
    struct evaluation evaluation;
    job_survey(job, &evaluation, false);
    CLEANUP(text_list_clear) struct text_list names = {0};
    VEC_FOREACH (worker, &write->step->workers)
        text_list_add(&names, worker->name);
    AUTO_FREE char *url = NULL;
    VEC_FOREACH (replica, &job->workers.replicas)
        if (!url && text_list_has(&names, replica->name))
            url = ray_drain_url(job, replica);
    msec deadline = ray_drains_of(job)->deadline;
    struct drain_call *call = write->call = NEW(struct drain_call);
    *call = (struct drain_call){job, write, NULL};
    call->drain = ray_drain(&job->agent->env,
                            &(struct ray_drain_request){
                                .url = url ? url : "",
                                .token = job->workers.gcs_token,
                                .names = &names,
                                .why = "gputide: its machine is being reclaimed or released",
                                .deadline = clock_to_wall(agent_clock(job->agent), deadline),
                                .timeout = patience,
                                .done = on_drained,
                                .context = call,
                            });
}

static void cancel(struct job *job, struct step_write *write)
{
    (void)job;
    struct drain_call *call = write->call;
    ray_drain_cancel(call->drain);
    free(call);
}

/* After a crash it is dropped, and made again if it is still due. */
static bool is_done(const struct job *job, const struct step_write *write)
{
    (void)job, (void)write;
    return false;
}

static void tell_dry_run(struct job *job, struct change_event change_event)
{
    ray_drain_note(job, change_event.step, false);
    tell(job, change_event.step, "would drain", NULL);
    job_touch(job);
}

const struct step_kind drain_step = {
    .apply = apply,
    .cancel = cancel,
    .is_done = is_done,
    .tell_dry_run = tell_dry_run,
};
