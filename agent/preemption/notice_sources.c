/* Notices that are not written on a Node or a pod: Events, the clouds' and `gputide notify`. */
#include "agent/core/change.h"
#include "agent/core/control.h"
#include "agent/preemption/state.h"
#include "providers/kube/cluster.h"

struct notice_source {
    struct preemption *self;
    struct notice_feed feed;
    struct shared_wait *wait;
};

static enum notice_fate hear(void *context, const struct notice *notice)
{
    struct notice_source *notice_source = context;
    const char *node = NULL;
    enum notice_fate fate = preemption_hear(notice_source->self, notice, &node);
    /* Both hosts ask the other sources, but a queue gives a message to one of them. */
    if (fate == NOTICE_TAKEN && notice_source->feed.provider->stored)
        shared_notices_put(notice_source->self, node, notice);
    return fate;
}

static void stored(void *context, bool journalled, bool shared)
{
    struct notice_source *notice_source = context;
    struct error error;
    notice_source->wait = NULL;
    error_set(&error, ERROR_TEMPORARY, "the %s cannot be written now",
              journalled ? "Lease" : "journal");
    notice_source->feed.provider->stored(&notice_source->feed,
                                         journalled && shared ? NULL : &error);
}

static void store(void *context)
{
    struct notice_source *notice_source = context;
    notice_source->wait = shared_await(notice_source->self->notices, stored, notice_source);
}

static void each_machine(void *context, notice_machine_visitor *visit)
{
    struct notice_source *notice_source = context;
    const struct cluster *cluster = notice_source->self->agent->cluster;
    for (const struct kube_node *node = NULL; (node = cluster_next_node(cluster, node));) {
        struct instance_name name = preempt_instance_of(node->provider_id);
        if (*name.text)
            visit(&notice_source->feed,
                  &(struct notice_machine){node->provider_id, name.text, &node->shape.pool});
    }
}

static struct notice_source *open_notice_source(struct preemption *self,
                                                const struct notice_settings *settings)
{
    static const struct notice_sink sink = {hear, store, each_machine};
    struct notice_source *notice_source = NEW(struct notice_source);
    notice_source->self = self;
    notice_source->feed = (struct notice_feed){.env = &self->agent->env,
                                               .settings = settings,
                                               .trial = self->agent->options.read_only,
                                               .sink = &sink,
                                               .context = notice_source};
    notice_feed_start(&notice_source->feed);
    return notice_source;
}

static void close_notice_source(struct notice_source *notice_source)
{
    shared_cancel(notice_source->wait);
    notice_feed_stop(&notice_source->feed);
    free(notice_source);
}

static bool is_served(const struct preemption *self, size_t count,
                      const struct notice_settings *settings)
{
    for (size_t i = 0; i < count; i++)
        if (self->notice_sources.items[i]->feed.settings == settings)
            return true;
    return false;
}

/* A feed whose settings are unchanged carries on, with whatever it has under way. */
static void arrange_feeds(struct preemption *self)
{
    const struct setting_list *wanted = &self->keys->notices;
    size_t kept = 0;
    VEC_FOREACH (notice_source, &self->notice_sources) {
        const struct notice_settings *same = NULL;
        for (size_t i = 0; i < wanted->count && !same; i++)
            if (setting_same(wanted->items[i], (*notice_source)->feed.settings) &&
                !is_served(self, kept, wanted->items[i]))
                same = wanted->items[i];
        if (same) {
            (*notice_source)->feed.settings = same;
            self->notice_sources.items[kept++] = *notice_source;
        } else {
            close_notice_source(*notice_source);
        }
    }
    self->notice_sources.count = kept;
    for (size_t i = 0; i < wanted->count; i++)
        if (!is_served(self, kept, wanted->items[i]))
            VEC_PUSH(&self->notice_sources, open_notice_source(self, wanted->items[i]));
    if (self->listed)
        VEC_FOREACH (notice_source, &self->notice_sources)
            notice_feed_listen(&(*notice_source)->feed);
}

static bool event_changed(void *context, const char *uid, const json_t *event, struct error *error)
{
    (void)uid, (void)error;
    struct preemption *self = context;
    const char *node = json_text_at(event, "involvedObject.name");
    if (!node || !text_equal(json_text_at(event, "involvedObject.kind"), "Node"))
        return true;
    struct sighting sighting = sign_in_event(self->keys->preemption, event);
    if (sighting.class != NOTICE_NONE)
        preemption_hear(self,
                        &(struct notice){.class = sighting.class,
                                         .machine = node,
                                         .key = sighting.key,
                                         .cause = sighting.cause,
                                         .time = sighting.time,
                                         .deadline = sighting.deadline},
                        NULL);
    return true;
}

static void arrange_events(struct preemption *self)
{
    /* Events about Nodes are filed in whichever namespace their writer likes. */
    static const struct kube_resource events = {"", "v1", "events", .cluster_wide = true};
    static const char *const keep[] = {
        "involvedObject.kind", "involvedObject.name",        "reason",    "message", "series",
        "lastTimestamp",       "metadata.creationTimestamp", "eventTime", NULL};
    if (!self->keys->preemption->node_events) {
        kube_watch_stop(self->events);
        self->events = NULL;
    } else if (self->listed && !self->events) {
        self->events = kube_watch_start(
            self->agent->kube,
            &(struct kube_watch_request){.resource = &events,
                                         .field_selector = "involvedObject.kind=Node",
                                         .keep = keep,
                                         .optional = true,
                                         .changed = event_changed,
                                         .context = self});
    }
}

void notice_sources_arrange(struct preemption *self)
{
    arrange_feeds(self);
    arrange_events(self);
}

void notice_sources_stop(struct preemption *self)
{
    kube_watch_stop(self->events);
    VEC_FOREACH (notice_source, &self->notice_sources)
        close_notice_source(*notice_source);
    VEC_CLEAR(&self->notice_sources);
}

void notice_sources_needs(const struct config *config, struct needs *needs)
{
    const struct preemption_keys *keys = preemption_keys_of(config);
    if (keys->preemption->node_events)
        needs_add_kube(needs, (struct kube_need){.group = "",
                                                 .resource = "events",
                                                 .verbs = "list watch",
                                                 .cluster_wide = true,
                                                 .why = "to hear reclaim notices that are given "
                                                        "as Events on a Node"});
    for (size_t i = 0; i < keys->notices.count; i++)
        notice_provider_of(keys->notices.items[i])->needs(keys->notices.items[i], needs);
}

void notice_sources_describe(const struct preemption *self, json_t *described)
{
    json_t *rows = json_child_array(described, "notices");
    VEC_FOREACH (notice_source, &self->notice_sources) {
        const struct notice_feed *feed = &(*notice_source)->feed;
        json_t *row = json_append_object(rows);
        json_set_text(row, "source", feed->poller.source->name);
        json_set_int(row, "taken", (int64_t)feed->taken);
        json_set_int(row, "foreign", (int64_t)feed->foreign);
    }
}

static json_t *describe_node(struct preemption *self, const char *node)
{
    struct agent *agent = self->agent;
    struct outlook outlook =
        incident_outlook(incidents_about(&self->incidents, node), NULL, agent_now(agent));
    json_t *reply = json_object();
    json_set_text(reply, "node", node);
    json_set_text(reply, "class", outlook.class ? notice_class_names[outlook.class] : NULL);
    json_set_text(reply, "cause", outlook.cause);
    json_set_moment(reply, "deadline", outlook.deadline, agent_clock(agent));
    json_t *jobs = json_child_array(reply, "jobs");
    for (struct job *job = agent_next_job(agent, NULL); job; job = agent_next_job(agent, job))
        if (preemption_job_runs_on(job, node))
            json_array_append_new(jobs, json_text(job->name));
    return reply;
}

static bool take_notify(struct preemption *self, const struct control_request *request,
                        const char **node, struct error *error)
{
    const json_t *arguments = request->arguments;
    const char *given = json_text_at(arguments, "cause");
    char cause[200];
    text_format(cause, sizeof cause, "%.120s (gputide notify, by %s)", given ? given : "reported",
                request->user);
    struct notice notice = {.machine = json_text_at(arguments, "machine"),
                            .key = "notify",
                            .cause = cause,
                            .deadline = json_time_at(arguments, "deadline")};
    if (!notice.machine || !notice_class_named(json_text_at(arguments, "class"), &notice.class))
        return error_set(error, ERROR_INVALID, "a notice needs a machine and a class");
    if (!self->agent->cluster)
        return error_set(error, ERROR_MISSING,
                         "only a reclaim or a drain is passed on to Ray, and only for a worker's "
                         "address or node ID in a cluster whose entry in `ray` has `gcs`");
    enum notice_fate fate = preemption_hear(self, &notice, node);
    if (fate == NOTICE_TAKEN)
        shared_notices_put(self, *node, &notice);
    if (fate == NOTICE_UNSURE)
        return error_set(error, ERROR_TEMPORARY,
                         "the service has no current list of nodes; see `gputide status`, and try "
                         "again");
    return fate == NOTICE_TAKEN ||
           error_set(error, ERROR_MISSING,
                     "no node has the name or instance ID \"%.200s\"; see `kubectl get nodes`",
                     notice.machine);
}

/* A Ray cluster outside Kubernetes has no incidents: the notice is only passed on to Ray. */
static bool pass_to_ray(struct agent *agent, struct control_request *request)
{
    const json_t *arguments = request->arguments;
    const char *machine = json_text_at(arguments, "machine");
    enum notice_class class;
    if (!machine || !notice_class_named(json_text_at(arguments, "class"), &class) ||
        (class != NOTICE_RECLAIM && class != NOTICE_DRAIN))
        return false;
    msec deadline = agent_from_wall(agent, json_time_at(arguments, "deadline"));
    const struct job *job = change_drain_machine(agent, machine, deadline);
    if (!job)
        return false;
    json_t *reply = json_pack("{ss ss s[s]}", "node", machine, "class", notice_class_names[class],
                              "jobs", job->name);
    json_set_moment(reply, "deadline", deadline, agent_clock(agent));
    control_reply(request, reply);
    return true;
}

static void notify(void *context, struct control_request *request)
{
    struct preemption *self = context;
    struct error error;
    const char *node = NULL;
    if (pass_to_ray(self->agent, request))
        return;
    if (!take_notify(self, request, &node, &error)) {
        control_refuse(request, &error);
        return;
    }
    shared_reply(self->notices, request, describe_node(self, node));
}

const struct route preemption_routes[] = {{"notify", notify}, {0}};
