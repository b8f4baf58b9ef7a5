#include "agent/backends/kube_steps.h"

#include "agent/core/agent.h"
#include "agent/core/change.h"
#include "agent/core/other_writers.h"
#include "policy/annotations.h"
#include "policy/nodes/spot_growth.h"
#include "providers/operators/catalog.h"

struct step_call {
    const struct job *job;
    struct step_write *write;
    struct catalog_call *call;
};

void kube_step_needs(const struct config *config, struct needs *needs)
{
    const struct setting_list *policies = &config->settings->policies;
    for (size_t i = 0; i < policies->count; i++)
        if (policy_restarts(policies->items[i]))
            catalog_start_time_needs(config_values(config, &catalog_section), needs);
}

static bool may_clear_start_time(const struct job *job)
{
    return policy_restarts(job->policy) && !text_list_has(&job->agent->denied, JOB_STATUS_RESOURCE);
}

const char *kube_steering_lack(const struct job *job)
{
    if (!job->workload->steers_by_status || may_clear_start_time(job))
        return NULL;
    return policy_restarts(job->policy)
               ? "gputide may not patch jobs/status; apply the role that `gputide rbac` prints"
               : "its pod template cannot be changed in place; set resize_by = \"auto\"";
}

static json_t *placed_note(const struct step_write *write)
{
    AUTO_JSON *note = json_deep_copy(write->step->placed);
    if (!json_at(note, "place"))
        return json_null();
    if (!json_at(note, "since"))
        json_set_text(note, "since", time_format(write->stamp).text);
    AUTO_FREE char *text = json_to_text(note);
    return json_string(text);
}

/* For another host, or a lost journal. NULL if none of its size will be growth for spot. */
static json_t *spot_growth_after(const struct job *job)
{
    struct job_state after = job->state;
    if (job->change)
        spot_growth_changed(&after, change_decision(job));
    if (!after.spot.is_meant)
        return NULL;
    AUTO_JSON *note = codec_write(spot_growth_fields, &after.spot, SAME_CLOCK);
    AUTO_FREE char *text = json_to_text(note);
    return json_string(text);
}

static json_t *annotations_for(const struct job *job, const struct step_write *write)
{
    json_t *annotations = json_object();
    json_set_text(annotations, ANNOTATION_LAST_SCALED, time_format_exact(write->stamp).text);
    json_object_set_new(annotations, ANNOTATION_LAST_SIZE, json_sprintf("%d", write->size));
    json_object_set_new(annotations, ANNOTATION_INITIAL, json_sprintf("%d", job->state.initial));
    json_object_set_new(annotations, ANNOTATION_RESTARTS, json_sprintf("%d", write->restarts));
    int comeback = job->state.migration.comeback;
    if (comeback > write->step->to)
        json_object_set_new(annotations, ANNOTATION_COMEBACK, json_sprintf("%d", comeback));
    else if (labels_get(job->workload->annotations, ANNOTATION_COMEBACK))
        json_object_set_new(annotations, ANNOTATION_COMEBACK, json_null());
    json_t *growth = spot_growth_after(job);
    if (growth || labels_get(job->workload->annotations, ANNOTATION_SPOT_GROWTH))
        json_object_set_new(annotations, ANNOTATION_SPOT_GROWTH, growth ? growth : json_null());
    if (write->step->placed)
        json_object_set_new(annotations, ANNOTATION_PLACED, placed_note(write));
    if (write->stop_note || labels_get(job->workload->annotations, ANNOTATION_STOPPED))
        json_object_set_new(annotations, ANNOTATION_STOPPED,
                            write->stop_note ? json_string(write->stop_note) : json_null());
    return annotations;
}

static int size_in(const struct step *step, const struct worker_group *group, int otherwise)
{
    VEC_FOREACH (named, &step->groups)
        if (text_equal(named->name, group->name))
            return named->size;
    return otherwise;
}

static void find_victims(const struct job *job, const struct step *step, struct resize *resize)
{
    VEC_FOREACH (worker, &step->workers)
        VEC_FOREACH (group, &job->workers.groups)
            VEC_FOREACH (pod, &group->tracked->pods)
                if (text_equal((*pod)->uid, worker->uid))
                    VEC_PUSH(&resize->victims, *pod);
}

static void conclude(struct step_call *call, const struct error *error)
{
    struct step_write *write = call->write;
    free(call);
    write->done(write->context, error);
}

static void on_written(void *context, const struct error *error)
{
    struct step_call *call = context;
    /* A write that is sent again over a new connection conflicts with itself. */
    conclude(call, other_writers_stamp(call->job->workload) == call->write->stamp ? NULL : error);
}

static struct step_call *open_call(const struct job *job, struct step_write *write)
{
    struct step_call *call = write->call = NEW(struct step_call);
    *call = (struct step_call){job, write, NULL};
    return call;
}

void kube_step_apply(struct job *job, struct step_write *write)
{
    const struct workload *workload = job->workload;
    const struct step *step = write->step;
    bool is_floor = step->type == STEP_FLOOR;
    int floors[MOST_GROUPS];
    AUTO_JSON *annotations = is_floor ? NULL : annotations_for(job, write);
    struct resize resize = {
        .floors = is_floor ? floors : NULL,
        .annotations = annotations,
        .node_selector = step->node_selector,
        .suspension = step->suspends ? SUSPENSION_BEGIN : SUSPENSION_KEEP,
        .pending_timeout = job->policy->pending_timeout,
        .urgent = write->urgent,
        .restores = step->type == STEP_STOP ? write->size > 0 : step->is_alternative,
        .clears_start_time = may_clear_start_time(job),
        .contended = write->contended,
    };
    for (size_t i = 0; i < workload->groups.count; i++) {
        const struct worker_group *group = &workload->groups.items[i];
        resize.sizes[i] = is_floor ? group->size : size_in(step, group, group->size);
        floors[i] = size_in(step, group, group->min);
    }
    find_victims(job, step, &resize);
    struct step_call *call = open_call(job, write);
    call->call = catalog_resize(job->agent->catalog, workload, &resize, on_written, call);
    VEC_CLEAR(&resize.victims);
}

bool kube_step_has_landed(const struct job *job, const struct step_write *write)
{
    const struct step *step = write->step;
    wall_time stamp = other_writers_stamp(job->workload);
    int total = 0;
    VEC_FOREACH (group, &job->workers.groups)
        total += step->type == STEP_FLOOR ? group->spec->floor : group->spec->size;
    /* Some kinds get their stamp in a second write. Any other new stamp is another host's. */
    return stamp == write->stamp ||
           (total == step->to && total != step->from && stamp <= job->stamp);
}

static void on_reread(void *context, const struct error *error)
{
    static const struct error absent = {.class = ERROR_CONFLICT, .text = "it was not written"};
    struct step_call *call = context;
    conclude(call, error ? error : kube_step_has_landed(call->job, call->write) ? NULL : &absent);
}

void kube_step_check(struct job *job, struct step_write *write)
{
    struct step_call *call = open_call(job, write);
    call->call = catalog_reread(job->agent->catalog, job->workload, on_reread, call);
}

void kube_step_cancel(struct job *job, struct step_write *write)
{
    (void)job;
    struct step_call *call = write->call;
    catalog_cancel(call->call);
    free(call);
}

char *kube_start_command(const struct job *job, const struct step *stop)
{
    AUTO_JSON *annotations = json_pack("{sn}", ANNOTATION_STOPPED);
    return catalog_start_command(job->workload, stop->suspends, annotations);
}
