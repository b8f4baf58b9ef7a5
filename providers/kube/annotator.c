#include "providers/kube/annotator.h"

#include "base/hash.h"
#include "base/retry.h"

#include <string.h>

enum {
    MOST_TRIES = 6
};

struct annotation_write {
    struct annotator *annotator;
    char *id, *namespace, *name;
    json_t *patch;
    struct kube_call *call;
    struct retry retry;
    struct timer timer;
    UT_hash_handle hh;
};

static void drop(struct annotation_write *write)
{
    HASH_DEL(write->annotator->writes, write);
    kube_cancel(write->call);
    timer_stop(&write->timer);
    json_decref(write->patch);
    free(write->id);
    free(write->namespace);
    free(write->name);
    free(write);
}

static void on_reply(void *context, const json_t *body, const struct error *error)
{
    (void)body;
    struct annotation_write *write = context;
    struct annotator *annotator = write->annotator;
    write->call = NULL;
    bool pod_is_gone = error && (error->class == ERROR_MISSING || error->class == ERROR_CONFLICT);
    if (!pod_is_gone)
        annotator->error = error ? *error : (struct error){0};
    if (!error || pod_is_gone || write->retry.failures + 1 == MOST_TRIES)
        drop(write);
    else
        timer_start(&write->timer, retry_delay(&write->retry, error,
                                               loop_random(kube_env(annotator->kube)->loop)));
}

static void send_patch(void *context)
{
    static const struct kube_resource pods = {"", "v1", "pods", false};
    struct annotation_write *write = context;
    write->call = kube_send(write->annotator->kube, &(struct kube_request){
                                                        .verb = KUBE_MERGE_PATCH,
                                                        .resource = &pods,
                                                        .namespace = write->namespace,
                                                        .name = write->name,
                                                        .body = write->patch,
                                                        .background = true,
                                                        .done = on_reply,
                                                        .context = write,
                                                    });
}

void annotator_set(struct annotator *annotator, const struct kube_pod *pod, const char *key,
                   const char *value)
{
    const char *present = labels_get(pod->annotations, key);
    bool has_it = value ? text_equal(present, value) : !present;
    struct env *env = kube_env(annotator->kube);
    if ((has_it && !annotator->writes) || !gate_allows(&env->gate, &(struct error){0}))
        return;
    AUTO_FREE char *id = xasprintf("%s %s", pod->uid, key);
    /* With the uid, a successor of the same name is left alone. */
    AUTO_JSON *patch =
        json_pack("{s{ss s{ss?}}}", "metadata", "uid", pod->uid, "annotations", key, value);
    struct annotation_write *write;
    HASH_FIND_STR(annotator->writes, id, write);
    if (write ? json_equal(write->patch, patch) : has_it)
        return;
    if (write)
        drop(write);
    write = NEW(struct annotation_write);
    *write = (struct annotation_write){
        .annotator = annotator,
        .id = xstrdup(id),
        .namespace = xstrdup(pod->namespace),
        .name = xstrdup(pod->name),
        .patch = json_incref(patch),
        .retry = {.first = 2 * SECOND, .longest = MINUTE},
    };
    timer_init(&write->timer, env->loop, send_patch, write);
    HASH_ADD_KEYPTR(hh, annotator->writes, write->id, strlen(write->id), write);
    send_patch(write);
}

void annotator_clear(struct annotator *annotator)
{
    struct annotation_write *write, *next;
    HASH_ITER (hh, annotator->writes, write, next)
        drop(write);
}
