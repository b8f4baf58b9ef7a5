/* The module: its settings, and what it watches. */
#include "agent/placeholders/state.h"

#include <string.h>

static const msec sweep_period = 2 * SECOND;

struct top_settings {
    struct origin origin;
    struct placeholder_settings *placeholders;
};

static bool is_name(const char *text, const char *inner, size_t longest)
{
    size_t length = strlen(text);
    for (size_t i = 0; i < length; i++)
        if (!strchr("abcdefghijklmnopqrstuvwxyz0123456789", text[i]) &&
            (!i || i == length - 1 || !strchr(inner, text[i])))
            return false;
    return length <= longest;
}

static void check_settings(void *values, struct faults *faults)
{
    const struct placeholder_settings *settings = values;
    if (settings->namespace && !is_name(settings->namespace, "-", 63))
        setting_fault(faults, settings, "namespace",
                      "a namespace's name is up to 63 lower-case letters and digits, with '-' "
                      "between them");
    if (settings->priority_class && !is_name(settings->priority_class, "-.", 253))
        setting_fault(faults, settings, "priority_class",
                      "a PriorityClass's name is lower-case letters and digits, with '-' or '.' "
                      "between them");
    if (settings->image && (strpbrk(settings->image, " \t\r\n") || strlen(settings->image) > 500))
        setting_fault(faults, settings, "image",
                      "an image's name has no spaces, and at most 500 characters");
}

#define KEY(field, kind) SETTING(struct placeholder_settings, field, kind)

static const struct section placeholder_section = {
    .name = "placeholders",
    .size = sizeof(struct placeholder_settings),
    .check = check_settings,
    .settings =
        (const struct setting[]){
            {KEY(namespace, TEXT), .required = true},
            {KEY(image, TEXT)},
            {KEY(priority_class, TEXT)},
            {KEY(max, INT), .fallback = "64", .least = 1, .most = 1000},
            {KEY(expire_after, DURATION), .fallback = "3m", .least = 6 * SECOND, .most = HOUR},
            {0},
        },
};

static const struct section top_section = {
    .size = sizeof(struct top_settings),
    .settings =
        (const struct setting[]){
            {SETTING(struct top_settings, placeholders, GROUP), .section = &placeholder_section},
            {0},
        },
};

const struct placeholder_settings *placeholder_settings_of(const struct config *config)
{
    return ((const struct top_settings *)config_values(config, &top_section))->placeholders;
}

static void needs(const struct config *config, struct needs *needs)
{
    static const struct kube_need table[] = {
        {"", "pods", "list watch create patch delete", .why = "to keep placeholders"},
        {"batch", "jobs", "create", .why = "to give placeholders a deadline"},
        {"", "events", "list watch", .why = "to hear a node autoscaler answer placeholders"},
    };
    const struct placeholder_settings *settings = placeholder_settings_of(config);
    for (size_t i = 0; settings && i < COUNT_OF(table); i++) {
        struct kube_need need = table[i];
        need.namespace = settings->namespace;
        need.writes = true;
        needs_add_kube(needs, need);
    }
    protect_needs(config, needs);
}

bool placeholders_may_write(const struct placeholders *self)
{
    return !agent_is_dry_run(self->agent) && !gate_is_standby(&self->agent->env.gate);
}

bool placeholders_are_configured(const struct agent *agent)
{
    return placeholder_settings_of(agent->config);
}

bool placeholders_have_autoscaler(const struct placeholders *self, const struct job *job)
{
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->node && labels_get(replica->node->labels, "karpenter.sh/nodepool"))
            return true;
    return self->has_autoscaler;
}

/* Karpenter and cluster-autoscaler tell a pod whether they will bring a node for it. */
static bool on_event(void *context, const char *uid, const json_t *event, struct error *error)
{
    (void)uid, (void)error;
    struct placeholders *self = context;
    const char *reason = json_text_at(event, "reason");
    bool accepts = text_equal(reason, "Nominated") || text_equal(reason, "TriggeredScaleUp");
    bool declines = text_equal(reason, "NotTriggerScaleUp") ||
                    (text_equal(reason, "FailedScheduling") &&
                     text_equal(json_text_at(event, "source.component"), "karpenter"));
    if (!accepts && !declines)
        return true;
    self->has_autoscaler = true;
    const struct kube_pod *pod = cluster_pod(self->agent->cluster, self->settings->namespace,
                                             json_text_at(event, "involvedObject.name"));
    struct job *job = pod ? pods_job_of(self, pod) : NULL;
    if (!job)
        return true;
    char why[200];
    const char *message = json_text_at(event, "message");
    text_copy(why, sizeof why, message ? message : reason);
    if (declines)
        json_set_text(self->declined, pod->name, why);
    else
        json_object_del(self->declined, pod->name);
    job_touch(job);
    return true;
}

static void on_pod(void *context, const struct kube_pod *pod, bool gone)
{
    struct placeholders *self = context;
    if (!pod_is_placeholder(pod) || !text_equal(pod->namespace, self->settings->namespace))
        return;
    pods_seen(self, pod);
    if (gone)
        json_object_del(self->declined, pod->name);
    struct job *job = pods_job_of(self, pod);
    if (job)
        (placeholders_of(job)->why == REASON_MIGRATE ? job_touch_urgently : job_touch)(job);
    timer_start_by(&self->sweep, sweep_period);
}

/* One for a job that is not known here may be another installation's, and is left to expire. */
static void sweep(void *context)
{
    struct placeholders *self = context;
    pods_forget_old_writes(self);
    bool acts = placeholders_may_write(self) && agent_is_ready(self->agent);
    for (size_t i = 0; acts && self->pods && i < self->pods->pods.count; i++) {
        const struct kube_pod *pod = self->pods->pods.items[i];
        const char *name = labels_get(pod->annotations, PLACEHOLDER_JOB);
        const char *uid = labels_get(pod->labels, PLACEHOLDER_FOR_LABEL);
        struct job *job = pods_job_of(self, pod);
        /* A notice can reach its node with no change to the Node. */
        if (job)
            job_touch(job);
        else if (name && uid && agent_lacks_job(self->agent, name, uid))
            pods_delete(self, pod);
    }
    if (self->writes || (self->pods && self->pods->pods.count))
        timer_start(&self->sweep, sweep_period);
}

static void stop_watching(struct placeholders *self)
{
    if (!self->pods)
        return;
    struct cluster *cluster = self->agent->cluster;
    cluster_unlisten(cluster, &self->listener);
    cluster_untrack(cluster, self->pods);
    cluster_add_namespace(cluster, NULL);
    kube_watch_stop(self->events);
    json_object_clear(self->declined);
    pods_drop_owner(self);
    self->pods = NULL;
    self->events = NULL;
}

static void start_watching(struct placeholders *self)
{
    static const struct kube_resource events = {"", "v1", "events", false};
    static const char *const paths[] = {"reason", "message", "source.component",
                                        "involvedObject.name", NULL};
    struct agent *agent = self->agent;
    const char *namespace = self->settings->namespace;
    const struct text_list *watched = &agent->config->settings->kubernetes->namespaces;
    if (!agent->options.transport && watched->count && !text_list_has(watched, namespace))
        cluster_add_namespace(agent->cluster, namespace);
    struct selector *selector = selector_new();
    selector_require(selector, PLACEHOLDER_LABEL, "true");
    self->pods = cluster_track(agent->cluster, namespace, selector, NULL, NULL);
    selector_free(selector);
    cluster_listen(agent->cluster, &self->listener);
    self->events = kube_watch_start(
        agent->kube, &(struct kube_watch_request){.resource = &events,
                                                  .namespace = namespace,
                                                  .field_selector = "involvedObject.kind=Pod",
                                                  .keep = paths,
                                                  .optional = true,
                                                  .quiet = true,
                                                  .changed = on_event,
                                                  .context = self});
    timer_start(&self->sweep, sweep_period);
}

static void reconfigure(void *context, const struct config *old)
{
    (void)old;
    struct placeholders *self = context;
    struct agent *agent = self->agent;
    const struct placeholder_settings *settings =
        agent->cluster ? placeholder_settings_of(agent->config) : NULL;
    bool runs = settings && !agent_is_dry_run(agent);
    if (self->pods && (!runs || !text_equal(settings->namespace, self->settings->namespace))) {
        VEC_FOREACH (pod, &self->pods->pods)
            if (pods_job_of(self, *pod) && placeholders_may_write(self))
                pods_delete(self, *pod);
        stop_watching(self);
    }
    self->settings = settings;
    if (runs && !self->pods)
        start_watching(self);
    if (!runs)
        status_note_refusal(self, NULL);
    protect_arrange(self);
}

static bool start(void *context, struct agent *agent, struct error *error)
{
    (void)error;
    struct placeholders *self = context;
    self->agent = agent;
    self->annotator.kube = agent->kube;
    self->declined = json_object();
    self->drifted = json_object();
    self->listener = (struct cluster_listener){.pod_changed = on_pod, .context = self};
    timer_init(&self->sweep, agent->env.loop, sweep, self);
    reconfigure(self, NULL);
    return true;
}

/* The placeholders stay: a restart or a standby takes them over, and else they expire. */
static void stop(void *context)
{
    struct placeholders *self = context;
    stop_watching(self);
    protect_stop(self);
    pods_stop(self);
    annotator_clear(&self->annotator);
    timer_stop(&self->sweep);
    json_decref(self->spot_selector);
    json_decref(self->declined);
    json_decref(self->drifted);
    free(self->refusal);
    free(self->protection_refusal);
}

static void observe(void *context, const struct job *job, struct evaluation *evaluation)
{
    struct placeholders *self = context;
    if (self->pods)
        demand_observe(self, job, evaluation);
}

static void decided(void *context, struct job *job, const struct evaluation *evaluation)
{
    struct placeholders *self = context;
    if (!placeholders_may_write(self))
        return;
    if (self->pods)
        demand_decided(self, job, evaluation);
    protect_decided(self, job, evaluation);
}

static void forget(void *context, struct job *job, bool deleted)
{
    struct placeholders *self = context;
    if (!job->workers.cluster || !agent_is_ready(self->agent) || !placeholders_may_write(self))
        return;
    for (size_t i = 0; self->pods && i < self->pods->pods.count; i++)
        if (pods_job_of(self, self->pods->pods.items[i]) == job)
            pods_delete(self, self->pods->pods.items[i]);
    if (!deleted)
        protect_lift(self, job);
}

const struct module placeholders_module = {
    .needs_pods = true,
    .settings = &top_section,
    .check = protect_check,
    .needs = needs,
    .size = sizeof(struct placeholders),
    .job_size = sizeof(struct job_placeholders),
    .start = start,
    .reconfigure = reconfigure,
    .stop = stop,
    .observe = observe,
    .decided = decided,
    .forget = forget,
    .describe = status_describe,
    .describe_job = status_describe_job,
    .diagnose = status_diagnose,
};
