#include "providers/queues/watch.h"

#define KUEUE "kueue.x-k8s.io"

static const struct {
    enum queue_system system;
    const char *name, *group, *plural;
    bool cluster_wide;
} types[QUEUE_TYPE_COUNT] = {
    [QUEUE_LOCAL] = {QUEUE_SYSTEM_KUEUE, "LocalQueue", KUEUE, "localqueues", false},
    [QUEUE_CLUSTER] = {QUEUE_SYSTEM_KUEUE, "ClusterQueue", KUEUE, "clusterqueues", true},
    [QUEUE_COHORT] = {QUEUE_SYSTEM_KUEUE, "Cohort", KUEUE, "cohorts", true},
    [QUEUE_VOLCANO] = {QUEUE_SYSTEM_VOLCANO, "Queue", "scheduling.volcano.sh", "queues", true},
};

struct type_watch {
    struct queue_watch *owner;
    enum queue_type type;
    struct kube_watch *watch; /* NULL for a type of the other system */
};

struct queue_watch {
    char *version;
    struct source *source;
    struct queue_set set;
    struct type_watch of[QUEUE_TYPE_COUNT];
    callback *changed;
    void *context;
};

const char *queue_type_name(enum queue_type type)
{
    return types[type].name;
}

void queue_watch_needs(struct needs *needs)
{
    for (int type = 0; type < QUEUE_TYPE_COUNT; type++)
        needs_add_kube(needs, (struct kube_need){.group = types[type].group,
                                                 .resource = types[type].plural,
                                                 .verbs = "list watch",
                                                 .cluster_wide = types[type].cluster_wide,
                                                 .optional = true,
                                                 .why = "to grow only within a queue's quota"});
}

static bool on_object(void *context, const char *uid, const json_t *object, struct error *error)
{
    const struct type_watch *each = context;
    struct queue_watch *watch = each->owner;
    bool accepted = queue_set_put(&watch->set, each->type, uid, object, error);
    watch->changed(watch->context);
    return accepted;
}

/* A watch that is merely out of touch is told of by the cluster's own source. */
static void on_state(void *context)
{
    struct queue_watch *watch = ((struct type_watch *)context)->owner;
    bool listed = true;
    watch->changed(watch->context);
    for (int type = 0; type < QUEUE_TYPE_COUNT; type++) {
        if (!watch->of[type].watch)
            continue;
        enum kube_watch_state state = queue_watch_state(watch, type);
        listed &= state != KUBE_WATCH_UNKNOWN;
        if (state != KUBE_WATCH_FORBIDDEN)
            continue;
        struct error error;
        error_set(&error, ERROR_DENIED,
                  "gputide may not list %s.%s, so quotas are unknown; apply the role that "
                  "`gputide rbac` prints",
                  types[type].plural, types[type].group);
        source_fail(watch->source, &error);
        return;
    }
    if (listed)
        source_ok(watch->source);
}

struct queue_watch *queue_watch_start(struct kube *kube, enum queue_system system,
                                      const char *version, callback *changed, void *context)
{
    static const char *const keep[] = {
        "spec",         "status.allocated",        "status.conditions", "status.flavorsReservation",
        "status.state", "status.pendingWorkloads", "status.pending",    NULL};
    struct queue_watch *watch = NEW(struct queue_watch);
    *watch = (struct queue_watch){
        .version = xstrdup(version),
        .source = source_open(&kube_env(kube)->sources, "queues/%s",
                              system == QUEUE_SYSTEM_KUEUE ? "kueue" : "volcano"),
        .changed = changed,
        .context = context,
    };
    for (int type = 0; type < QUEUE_TYPE_COUNT; type++) {
        if (types[type].system != system)
            continue;
        struct type_watch *each = &watch->of[type];
        struct kube_resource resource = {types[type].group, version, types[type].plural,
                                         types[type].cluster_wide};
        *each = (struct type_watch){.owner = watch, .type = type};
        each->watch = kube_watch_start(kube, &(struct kube_watch_request){.resource = &resource,
                                                                          .keep = keep,
                                                                          .optional = true,
                                                                          .changed = on_object,
                                                                          .state_changed = on_state,
                                                                          .context = each});
    }
    return watch;
}

void queue_watch_stop(struct queue_watch *watch)
{
    if (!watch)
        return;
    for (int type = 0; type < QUEUE_TYPE_COUNT; type++) {
        kube_watch_stop(watch->of[type].watch);
        queue_set_clear(&watch->set, type);
    }
    source_close(watch->source);
    free(watch->version);
    free(watch);
}

const char *queue_watch_version(const struct queue_watch *watch)
{
    return watch->version;
}

const struct queue_set *queue_watch_set(const struct queue_watch *watch)
{
    return &watch->set;
}

enum kube_watch_state queue_watch_state(const struct queue_watch *watch, enum queue_type type)
{
    return kube_watch_state(watch->of[type].watch);
}
