/*
 * The writes to placeholders, and the owner that ends them.
 *
 * A pod's own deadline does not run while it is Pending, and its owner must be in its namespace. So
 * a Job of no pods owns them all: it fails at its deadline and is deleted, with no agent alive.
 * Renewing and adopting are one act: the pod is given to a younger Job. Were the pods that Job's
 * own, refusals would not reach gputide, and a finalizer would delay each handover.
 */
#include "agent/placeholders/state.h"

#include <string.h>

static const struct kube_resource pods = {"", "v1", "pods", false};
static const struct kube_resource jobs = {"batch", "v1", "jobs", false};

/* How long the watch is given to show a write, and how long a refused one is not repeated. */
static const msec watch_lag = 10 * SECOND, rest_after_refusal = 30 * SECOND;
static const msec rest_after_failure = 2 * SECOND;

static bool is_refusal(const struct error *error)
{
    return error->class != ERROR_TEMPORARY && error->class != ERROR_THROTTLED;
}

static msec rest_after(const struct error *error)
{
    return is_refusal(error) ? rest_after_refusal : rest_after_failure;
}

struct job *pods_job_of(const struct placeholders *self, const struct kube_pod *pod)
{
    return agent_job(self->agent, labels_get(pod->labels, PLACEHOLDER_FOR_LABEL));
}

static struct pod_write *find_write(const struct placeholders *self, const char *namespace,
                                    const char *name)
{
    if (!self->writes)
        return NULL;
    AUTO_FREE char *key = xasprintf("%s/%s", namespace, name);
    struct pod_write *write;
    HASH_FIND_STR(self->writes, key, write);
    return write;
}

static void drop_write(struct placeholders *self, struct pod_write *write)
{
    kube_cancel(write->call);
    HASH_DEL(self->writes, write);
    free(write->job_uid);
    free(write);
}

void pods_forget_old_writes(struct placeholders *self)
{
    struct pod_write *write, *next;
    HASH_ITER (hh, self->writes, write, next) {
        if (!write->forget_at || write->forget_at > agent_now(self->agent))
            continue;
        struct job *job = agent_job(self->agent, write->job_uid);
        if (job)
            job_touch(job);
        drop_write(self, write);
    }
}

static void rest(struct job *job, const struct error *error)
{
    struct job_placeholders *state = placeholders_of(job);
    state->rest_until = agent_now(job->agent) + rest_after(error);
    state->is_refused = is_refusal(error);
    job_touch_urgently(job);
}

static void note_refusal(struct placeholders *self, const struct error *error)
{
    if (!is_refusal(error) || !self->pods || !placeholders_may_write(self))
        return;
    self->refused++;
    status_note_refusal(self, error->text);
}

static void on_written(void *context, const json_t *body, const struct error *error)
{
    (void)body;
    struct pod_write *write = context;
    struct placeholders *self = write->self;
    bool creates = write->verb == KUBE_CREATE;
    /* A repeat has met the first try, or the pod has gone meanwhile. */
    if (error && (error->class == ERROR_CONFLICT || (!creates && error->class == ERROR_MISSING)))
        error = NULL;
    write->call = NULL;
    write->forget_at = agent_now(self->agent) + (error ? rest_after(error) : watch_lag);
    timer_start_by(&self->sweep, write->forget_at - agent_now(self->agent));
    if (error)
        note_refusal(self, error);
    if (!creates || !error)
        return;
    struct job *job = agent_job(self->agent, write->job_uid);
    if (job)
        rest(job, error);
    drop_write(self, write);
}

static struct pod_write *send_write(struct placeholders *self, const char *name,
                                    struct kube_request request)
{
    AUTO_FREE char *key = xasprintf("%s/%s", request.namespace, name);
    struct pod_write *write = xcalloc(1, sizeof *write + strlen(key) + 1);
    memcpy(write->key, key, strlen(key) + 1);
    write->self = self;
    write->verb = request.verb;
    HASH_ADD_STR(self->writes, key, write);
    request.resource = &pods;
    request.name = request.verb == KUBE_CREATE ? NULL : name;
    request.done = on_written;
    request.context = write;
    write->call = kube_send(self->agent->kube, &request);
    return write;
}

void pods_seen(struct placeholders *self, const struct kube_pod *pod)
{
    struct pod_write *write = find_write(self, pod->namespace, pod->name);
    if (write && write->verb == KUBE_CREATE)
        drop_write(self, write);
}

bool pods_is_leaving(const struct placeholders *self, const struct kube_pod *pod)
{
    const struct pod_write *write = find_write(self, pod->namespace, pod->name);
    return pod->deleting || (write && write->verb == KUBE_DELETE);
}

int pods_unseen(const struct placeholders *self, const struct job *job, int group)
{
    int count = 0;
    for (const struct pod_write *write = self->writes; write; write = write->hh.next)
        count += write->verb == KUBE_CREATE &&
                 (!job || (write->group == group && text_equal(write->job_uid, job->uid)));
    return count;
}

static void on_owner(void *context, const json_t *body, const struct error *error)
{
    struct placeholders *self = context;
    struct owner *owner = &self->owner;
    static const struct error suspended = {
        .class = ERROR_INVALID,
        .text = "the Job that gives them their deadline was suspended; exempt their namespace from "
                "the queue that does this"};
    if (!error && json_true_at(body, "spec.suspend"))
        error = &suspended;
    owner->call = NULL;
    text_replace(&owner->uid, error ? NULL : json_text_at(body, "metadata.uid"));
    if (error) {
        owner->retry_at = agent_now(self->agent) + rest_after(error);
        note_refusal(self, error);
    }
    for (struct job *job = NULL; (job = agent_next_job(self->agent, job));) {
        if (placeholders_of(job)->why && error)
            rest(job, error);
        else if (placeholders_of(job)->why)
            job_touch_urgently(job);
    }
}

bool pods_have_owner(struct placeholders *self)
{
    struct owner *owner = &self->owner;
    msec now = agent_now(self->agent);
    if (owner->uid && now < owner->asked + self->settings->expire_after / 3)
        return true;
    if (owner->call || now < owner->retry_at)
        return false;
    text_replace(&owner->uid, NULL);
    owner->asked = now;
    text_format(owner->name, sizeof owner->name, "gputide-placeholders-%08x",
                (unsigned)random_next(loop_random(self->agent->env.loop)));
    AUTO_JSON *manifest = manifest_owner(self->agent->config, owner->name);
    owner->call =
        kube_send(self->agent->kube, &(struct kube_request){.verb = KUBE_CREATE,
                                                            .resource = &jobs,
                                                            .namespace = self->settings->namespace,
                                                            .body = manifest,
                                                            .done = on_owner,
                                                            .context = self});
    return false;
}

void pods_drop_owner(struct placeholders *self)
{
    kube_cancel(self->owner.call);
    free(self->owner.uid);
    self->owner = (struct owner){0};
}

/* The Job is not their controller, or it would disown pods that its selector does not match. */
static void set_owner(const struct placeholders *self, json_t *metadata)
{
    json_object_set_new(metadata, "ownerReferences",
                        json_pack("[{ss ss ss ss}]", "apiVersion", "batch/v1", "kind", "Job",
                                  "name", self->owner.name, "uid", self->owner.uid));
    json_set_text(json_child_object(metadata, "annotations"), PLACEHOLDER_OWNER, self->owner.name);
}

void pods_create(struct placeholders *self, struct job *job, int group, json_t *manifest)
{
    char name[64];
    const char *stem = job->workload->name;
    size_t length = strcspn(stem, ".");
    text_format(name, sizeof name, "%.*s-placeholder-%08x", length < 40 ? (int)length : 40, stem,
                (unsigned)random_next(loop_random(self->agent->env.loop)));
    json_t *metadata = json_child_object(manifest, "metadata");
    json_set_text(metadata, "name", name);
    set_owner(self, metadata);
    struct pod_write *write = send_write(
        self, name,
        (struct kube_request){
            .verb = KUBE_CREATE, .namespace = self->settings->namespace, .body = manifest});
    write->job_uid = xstrdup(job->uid);
    write->group = group;
}

void pods_delete(struct placeholders *self, const struct kube_pod *pod)
{
    if (pods_is_leaving(self, pod))
        return;
    struct pod_write *earlier = find_write(self, pod->namespace, pod->name);
    if (earlier)
        drop_write(self, earlier);
    AUTO_JSON *options = json_pack("{s{ss}}", "preconditions", "uid", pod->uid);
    send_write(self, pod->name,
               (struct kube_request){.verb = KUBE_DELETE,
                                     .namespace = pod->namespace,
                                     .body = options,
                                     .urgent = pod->node_name});
}

void pods_renew(struct placeholders *self, const struct kube_pod *pod)
{
    if (pods_is_leaving(self, pod) || !pods_have_owner(self) ||
        text_equal(labels_get(pod->annotations, PLACEHOLDER_OWNER), self->owner.name))
        return;
    struct pod_write *earlier = find_write(self, pod->namespace, pod->name);
    if (earlier && earlier->call)
        return;
    if (earlier)
        drop_write(self, earlier);
    AUTO_JSON *patch = json_pack("{s{ss}}", "metadata", "uid", pod->uid);
    set_owner(self, json_at(patch, "metadata"));
    send_write(self, pod->name,
               (struct kube_request){
                   .verb = KUBE_MERGE_PATCH, .namespace = pod->namespace, .body = patch});
}

void pods_stop(struct placeholders *self)
{
    while (self->writes)
        drop_write(self, self->writes);
}
