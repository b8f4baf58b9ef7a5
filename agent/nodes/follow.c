/* Follows the nodes that a shrink has left until they go, and tells of those that do not. */
#include "agent/core/alert.h"
#include "agent/core/change.h"
#include "agent/core/log_entry.h"
#include "agent/nodes/state.h"

#define LEFT_SPACE "left-nodes"

static const msec look_period = 30 * SECOND;

enum {
    MOST_FOLLOWED = 1000,
    MOST_SHOWN = 5,
};

static const struct field node_fields[] = {
    {"name", FIELD(struct left_node, name, TEXT)},
    {"since", FIELD(struct left_node, since, MOMENT)},
    {"told", FIELD(struct left_node, is_told, FLAG)},
    {0},
};

static const struct field fields[] = {
    {"nodes", FIELD_VEC(struct job_nodes_state, left, OBJECT), .fields = node_fields},
    {0},
};

static struct job_nodes_state *state_of(const struct job *job)
{
    return job->module_state[MODULE_NODES];
}

static void store(const struct job *job)
{
    struct journal *journal = job->agent->journal;
    AUTO_JSON *record = state_of(job)->left.count
                            ? codec_write(fields, state_of(job), journal_clock(journal))
                            : NULL;
    journal_put(journal, LEFT_SPACE, job->uid, record);
}

void follow_start(struct nodes *self)
{
    self->stored = journal_load_object(self->agent->journal, LEFT_SPACE);
}

/* Some jobs may have gone while the service was stopped. */
void follow_phase_changed(void *context, enum agent_phase phase)
{
    struct nodes *self = context;
    const char *uid;
    const json_t *record;
    json_object_foreach (self->stored, uid, record)
        if (phase == AGENT_RUNNING && agent_is_ready(self->agent) && !agent_job(self->agent, uid))
            journal_put(self->agent->journal, LEFT_SPACE, uid, NULL);
}

static void restore(struct nodes *self, struct job *job)
{
    const json_t *record = json_object_get(self->stored, job->uid);
    if (record && !codec_read(fields, state_of(job), record, journal_clock(job->agent->journal)))
        VEC_CLEAR(&state_of(job)->left);
    json_object_del(self->stored, job->uid);
}

static bool runs_on(const struct job *job, const char *node)
{
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->worker.state <= WORKER_RUNNING && text_equal(replica->node_name, node))
            return true;
    return false;
}

/* Which of them it really leaves shows only once its workers have their places again. */
static void note_nodes(struct job *job)
{
    struct job_nodes_state *state = state_of(job);
    VEC_FOREACH (replica, &job->workers.replicas) {
        bool is_known = !replica->node || state->left.count >= MOST_FOLLOWED;
        VEC_FOREACH (left, &state->left)
            is_known = is_known || text_equal(left->name, replica->node_name);
        if (is_known)
            continue;
        struct left_node left = {0};
        text_copy(left.name, sizeof left.name, replica->node_name);
        VEC_PUSH(&state->left, left);
    }
    store(job);
}

static void tell(const struct job *job, enum reason reason, bool warning, const char *message)
{
    log_entry_add(job->agent, &(struct log_entry){.type = ENTRY_NOTICE,
                                                  .reason = reason,
                                                  .job = job,
                                                  .message = message,
                                                  .warning = warning});
}

static char *describe(const struct left_node *left, const struct keeper *keeper)
{
    return xasprintf("node %s, which the shrink left, is still there: %s", left->name, keeper->why);
}

/* What is wrong with a job's nodes. */
struct trouble {
    char *first;
    int count;
    bool is_certain;
};

/* False once there is nothing more to follow. */
static bool review(struct nodes *self, struct job *job, struct left_node *left,
                   struct trouble *trouble)
{
    const struct kube_node *node = cluster_node(job->agent->cluster, left->name);
    msec now = agent_now(job->agent);
    if (runs_on(job, left->name))
        return false;
    if (!node) {
        AUTO_FREE char *message = xasprintf("node %s, which the shrink left, has gone", left->name);
        tell(job, REASON_NODE_FREED, false, message);
        return false;
    }
    left->since = time_earliest(left->since, now);
    keeper_watch(self, node);
    struct keeper keeper;
    keeper_find(self, node, &keeper);
    if (now < left->since + keeper.patience)
        return true;
    char *message = describe(left, &keeper);
    bool is_waste = keeper.kind != KEPT_IN_USE && keeper.kind != KEPT_FOR_GOOD;
    if (!left->is_told)
        tell(job, REASON_NODE_KEPT, is_waste, message);
    left->is_told = true;
    trouble->count += is_waste;
    trouble->is_certain |= keeper.kind == KEPT_BY_SETTING;
    if (is_waste && !trouble->first)
        trouble->first = message;
    else
        free(message);
    return is_waste;
}

static void keep_alert(struct job *job, const struct trouble *trouble)
{
    char key[200], more[64] = "";
    text_format(key, sizeof key, "job/%s/%s", job->uid, reason_name(REASON_NODE_KEPT));
    if (!trouble->count) {
        alert_resolve(job->agent, key, "no node that it left stands empty any more");
        return;
    }
    if (trouble->count > 1)
        text_format(more, sizeof more, " (%d such nodes in all)", trouble->count);
    AUTO_FREE char *cause = xasprintf("%s%s", trouble->first, more);
    alert_raise(job->agent, &(struct alert){
                                .key = key,
                                .reason = REASON_NODE_KEPT,
                                .severity = trouble->is_certain ? SEVERITY_WARNING : SEVERITY_INFO,
                                .job = job,
                                .cause = cause,
                                .action = "the shrink saves nothing there until the node goes",
                            });
}

void follow_decided(struct nodes *self, struct job *job, const struct evaluation *evaluation)
{
    struct job_nodes_state *state = state_of(job);
    const struct decision *decision = &evaluation->decision;
    enum reason barred = evaluation->situation.barred;
    if (barred == REASON_CLUSTER_UNKNOWN || barred == REASON_STANDBY)
        return;
    restore(self, job);
    if (decision->action && decision->target < decision->size && job->policy->whole_nodes &&
        (decision->trigger == REASON_RULE || decision->trigger == REASON_ON_DEMAND) &&
        !agent_is_dry_run(job->agent))
        note_nodes(job);
    if (decision->action || job->change || job->state.rollout.since)
        return;

    uint64_t before = state->left.count ? codec_digest(fields, state) : 0;
    struct trouble trouble = {0};
    size_t kept = 0;
    VEC_FOREACH (left, &state->left)
        if (review(self, job, left, &trouble))
            state->left.items[kept++] = *left;
    state->left.count = kept;
    keep_alert(job, &trouble);
    free(trouble.first);
    if (before && before != codec_digest(fields, state))
        store(job);
    if (kept)
        job_wake_at(job, evaluation->now + look_period);
}

void follow_describe_job(void *context, struct job *job, bool in_full, json_t *row)
{
    int shown = 0;
    VEC_FOREACH (left, &state_of(job)->left) {
        const struct kube_node *node = cluster_node(job->agent->cluster, left->name);
        if (!node || !left->since)
            continue;
        struct keeper keeper;
        keeper_find(context, node, &keeper);
        json_t *entry = json_append_object(json_child_array(row, "left_nodes"));
        json_set_text(entry, "node", left->name);
        json_set_moment(entry, "since", left->since, agent_clock(job->agent));
        json_set_text(entry, "kept_by", keeper.why);
        AUTO_FREE char *message = describe(left, &keeper);
        if (shown++ >= MOST_SHOWN)
            continue;
        if (left->is_told)
            json_array_append_new(json_child_array(row, "warnings"), json_text(message));
        else if (in_full)
            module_remark(row, "nodes", "%s", message);
    }
}

void follow_forget(struct job *job, bool deleted)
{
    bool had_some = state_of(job)->left.count;
    VEC_CLEAR(&state_of(job)->left);
    if (had_some && (deleted || agent_is_ready(job->agent)))
        store(job);
}
