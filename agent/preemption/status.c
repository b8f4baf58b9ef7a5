/* What `status`, `explain` and `doctor` say about preemption. */
#include "agent/core/findings.h"
#include "agent/preemption/state.h"
#include "providers/kube/cluster.h"

enum {
    REMARKS_SHOWN = 10
};

struct outlook_text preemption_outlook_text(struct outlook outlook, msec now)
{
    struct outlook_text out;
    msec left = outlook.deadline - now + SECOND / 2;
    if (left >= SECOND && outlook.class != NOTICE_GONE)
        text_format(out.text, sizeof out.text, "%s, due in %s", outlook.cause,
                    duration_format(left - left % SECOND).text);
    else
        text_copy(out.text, sizeof out.text, outlook.cause);
    return out;
}

static void put_outlook(json_t *row, const char *node, struct outlook outlook, struct clock clock)
{
    json_set_text(row, "node", node);
    json_set_text(row, "class", notice_class_names[outlook.class]);
    json_set_text(row, "cause", outlook.cause);
    json_set_moment(row, "deadline", outlook.deadline, clock);
}

static void describe_incidents(const struct preemption *self, json_t *status, json_t *rows)
{
    msec now = agent_now(self->agent);
    int told = 0;
    for (const struct incident *each = self->incidents.by_node; each; each = each->hh.next) {
        struct outlook outlook = incident_outlook(each, NULL, now);
        if (!outlook.class || each->deleted)
            continue;
        json_t *row = json_append_object(rows);
        put_outlook(row, each->node, outlook, agent_clock(self->agent));
        json_set_text(row, "instance", each->instance);
        json_t *signals = json_child_array(row, "signals");
        VEC_FOREACH (evidence, &each->evidence)
            if (!evidence->pod && !evidence->lapsed)
                json_array_append_new(signals, json_text(evidence->sighting.cause));
        /* Flagged nodes are summed up by pool. */
        bool is_hint = outlook.class == NOTICE_RISK && each->pool_risk_until;
        if (!is_hint && ++told <= REMARKS_SHOWN)
            module_remark(status, "notice", "node %s: %s", each->node,
                          preemption_outlook_text(outlook, now).text);
    }
    if (told > REMARKS_SHOWN)
        module_remark(status, "notice", "and %d more nodes; --json lists them",
                      told - REMARKS_SHOWN);
}

static bool events_are_forbidden(const struct preemption *self)
{
    return self->events && kube_watch_state(self->events) == KUBE_WATCH_FORBIDDEN;
}

void preemption_describe(void *context, json_t *status)
{
    const struct preemption *self = context;
    json_t *described = json_child_object(status, "preemption");
    describe_incidents(self, status, json_child_array(described, "incidents"));
    json_t *rows = json_child_array(described, "pools_at_risk");
    VEC_FOREACH (risk, &self->risks) {
        json_t *row = json_append_object(rows);
        json_set_text(row, "zone", risk->pool.zone);
        json_set_text(row, "instance_type", risk->pool.instance_type);
        json_set_int(row, "nodes", risk->nodes);
        json_set_text(row, "cause", risk->why);
        json_set_moment(row, "until", risk->until, agent_clock(self->agent));
        module_remark(status, "at risk", "%s until %s: %s", risks_label(&risk->pool).text,
                      time_format(agent_to_wall(self->agent, risk->until)).text, risk->why);
    }
    notice_sources_describe(self, described);
    if (events_are_forbidden(self))
        module_remark(status, "notice", "Events on Nodes may not be read; see `gputide doctor`");
}

static const char *topic_of(enum notice_class class)
{
    return class == NOTICE_RISK ? "at risk" : class == NOTICE_DRAIN ? "draining" : "doomed";
}

static void describe_migration(const struct job *job, json_t *row)
{
    const struct decision *decision = &job->decision;
    int comeback = job->state.migration.comeback;
    json_t *described = json_child_object(row, "migration");
    if (comeback > decision->size)
        json_set_int(described, "comeback", comeback);
    if (comeback > decision->size && decision->trigger != REASON_COMEBACK)
        module_remark(row, "comeback", "it had %d workers before it lost some, and returns to that",
                      comeback);
    if (decision->wants_room.why == REASON_RISK_MIGRATE && decision->migration.lacking)
        module_remark(row, "at risk",
                      "it leaves the flagged pool once others have room for %d more",
                      decision->migration.lacking);
    if (decision->reason != REASON_AWAITING_ROOM)
        return;
    json_set_text(described, "way", decision->migration.way == WAY_WHOLE ? "restart" : "lighter");
    json_set_int(described, "lacks_room_for", decision->migration.lacking);
}

void preemption_describe_job(void *context, struct job *job, bool in_full, json_t *row)
{
    const struct preemption *self = context;
    if (!in_full)
        return;
    json_set_int(row, "restarts_spent", job->state.restarts_spent);
    if (job->policy->on_preemption == ON_PREEMPTION_MIGRATE ||
        job->policy->on_risk == ON_RISK_MIGRATE)
        describe_migration(job, row);
    int told = 0;
    VEC_FOREACH (replica, &job->workers.replicas) {
        struct outlook outlook = preemption_outlook(self, replica);
        if (!outlook.class || replica->worker.state > WORKER_RUNNING)
            continue;
        json_t *notice = json_append_object(json_child_array(row, "notices"));
        json_set_text(notice, "pod", replica->pod->name);
        put_outlook(notice, replica->pod->node_name, outlook, agent_clock(self->agent));
        if (++told <= REMARKS_SHOWN)
            module_remark(row, topic_of(outlook.class), "%s on %s: %s", replica->pod->name,
                          replica->pod->node_name,
                          preemption_outlook_text(outlook, agent_now(self->agent)).text);
    }
    if (told > REMARKS_SHOWN)
        module_remark(row, "notice", "and %d more workers; --json lists them",
                      told - REMARKS_SHOWN);
}

static bool listens_to(const struct preemption *self, const struct notice_provider *provider)
{
    for (size_t i = 0; i < self->keys->notices.count; i++)
        if (notice_provider_of(self->keys->notices.items[i]) == provider)
            return true;
    return false;
}

static bool has_spot_nodes(const struct cluster *cluster, enum cloud cloud)
{
    for (const struct kube_node *node = NULL; (node = cluster_next_node(cluster, node));)
        if (node->shape.pool.spot && node->shape.pool.cloud == cloud)
            return true;
    return false;
}

static void diagnose_sources(const struct preemption *self, struct doctor *doctor)
{
    static const struct {
        enum cloud cloud;
        const struct notice_provider *provider;
        const char *advice;
    } routes[] = {
        {CLOUD_AWS, &aws_notices,
         "AWS interruptions are seen only if Karpenter or the termination handler (with "
         "--taint-node) reports them; otherwise add an \"aws-sqs\" entry to `notices`"},
        {CLOUD_ALIBABA, &alibaba_notices,
         "Alibaba's releases are seen only if ack-node-problem-detector reports them; otherwise "
         "add an \"alibaba\" entry to `notices`"},
    };
    if (events_are_forbidden(self))
        doctor_find(doctor, VERDICT_WARNING, "notices",
                    "Events on Nodes may not be read, so an interruption that Karpenter reports "
                    "passes for a drain; apply the role that `gputide rbac` prints, or set "
                    "preemption.node_events = false");
    else
        doctor_find(doctor, VERDICT_OK, "notices", "Nodes%s and pods are watched for notices",
                    self->events ? ", their Events" : "");
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (!listens_to(self, routes[i].provider) &&
            has_spot_nodes(self->agent->cluster, routes[i].cloud))
            doctor_find(doctor, VERDICT_OK, "notices", "%s", routes[i].advice);
}

void preemption_diagnose(void *context, struct job *job, const struct evaluation *evaluation,
                         struct doctor *doctor)
{
    const struct preemption *self = context;
    if (!self->listed)
        return;
    if (!job) {
        diagnose_sources(self, doctor);
        return;
    }
    int doomed = situation_count(&evaluation->situation).doomed;
    if (doomed)
        doctor_find(doctor, VERDICT_WARNING, "notices",
                    "%d worker%s on nodes that are going away; see `gputide explain %s`", doomed,
                    doomed == 1 ? " is" : "s are", job->name);
}
