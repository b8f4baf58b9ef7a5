#include "agent/core/change.h"
#include "agent/history/dry_run.h"
#include "agent/nodes/state.h"
#include "agent/prices/prices.h"
#include "base/number.h"
#include "signals/room.h"

#include <math.h>

/* Waiting pods of further shapes are not looked at. */
enum {
    MOST_WAITING_SHAPES = 32
};

struct wants {
    const struct pod_shape *shapes[MOST_WAITING_SHAPES];
    int count;
};

bool pod_occupies(const struct kube_pod *pod, const struct kube_node *node)
{
    if (node->shape.gpus)
        return pod->shape->gpus.presence != GPUS_NONE;
    return !pod->is_of_node;
}

static void add_want(struct wants *wants, const struct pod_shape *shape)
{
    for (int i = 0; i < wants->count; i++)
        if (wants->shapes[i] == shape)
            return;
    if (shape && wants->count < MOST_WAITING_SHAPES)
        wants->shapes[wants->count++] = shape;
}

static void list_wants(const struct nodes *self, const struct job *job, struct wants *wants)
{
    for (const struct waiting_shape *each = self->shapes;
         each && wants->count < MOST_WAITING_SHAPES; each = each->hh.next)
        add_want(wants, each->shape);
    VEC_FOREACH (other, &self->cramped)
        if (*other != job)
            VEC_FOREACH (group, &(*other)->workers.groups)
                add_want(wants, group->shape);
}

static int by_node(const void *left, const void *right)
{
    const struct replica *a = *(struct replica *const *)left, *b = *(struct replica *const *)right;
    return a->node != b->node ? (a->node > b->node) - (a->node < b->node) : (a > b) - (a < b);
}

/* The job's workers on one node. */
struct tenants {
    struct replica *const *replicas;
    int count;
    const struct kube_node *node;
};

static bool is_among(const struct kube_pod *pod, const struct tenants *tenants, int count)
{
    for (int i = 0; i < count; i++)
        if (tenants->replicas[i]->pod == pod)
            return true;
    return false;
}

static enum neighbours intent_of(const struct nodes *self, const struct kube_pod *pod)
{
    const json_t *intent = json_object_get(self->intents, pod->uid);
    return pod->deleting ? NEIGHBOURS_GONE
           : intent      ? (enum neighbours)json_integer_value(intent)
                         : NEIGHBOURS_STAY;
}

static bool is_returned_to(const struct nodes *self, const struct job *job, const char *node)
{
    const char *uid;
    const json_t *nodes;
    json_object_foreach (self->returning, uid, nodes)
        if (!text_equal(uid, job->uid) && json_object_get(nodes, node))
            return true;
    return false;
}

/* `keeper` becomes a pod that stays, if there is one. */
static enum neighbours neighbours_of(const struct nodes *self, const struct job *job,
                                     const struct tenants *tenants, const struct kube_pod **keeper)
{
    enum neighbours worst = NEIGHBOURS_GONE;
    VEC_FOREACH (pod, &tenants->node->pods) {
        if (!pod_occupies(*pod, tenants->node) || is_among(*pod, tenants, tenants->count))
            continue;
        enum neighbours intent = intent_of(self, *pod);
        worst = intent > worst ? intent : worst;
        if (intent == NEIGHBOURS_STAY)
            *keeper = *pod;
    }
    return is_returned_to(self, job, tenants->node->shape.name) ? NEIGHBOURS_STAY : worst;
}

static bool fits_without(const struct pod_shape *shape, const struct tenants *tenants, int leaving)
{
    struct kube_node later = *tenants->node;
    later.pods = (__typeof__(later.pods)){0};
    VEC_FOREACH (pod, &tenants->node->pods)
        if (!(*pod)->deleting && !is_among(*pod, tenants, leaving))
            VEC_PUSH(&later.pods, *pod);
    bool fits = !room_shortage(shape, &later);
    VEC_CLEAR(&later.pods);
    return fits;
}

/* A pod that would fit as it is waits for something else. */
static int count_awaited(const struct wants *wants, const struct tenants *tenants)
{
    int fewest = 0;
    for (int i = 0; i < wants->count; i++) {
        const struct pod_shape *shape = wants->shapes[i];
        if (placement_obstacle(shape, &tenants->node->shape) || fits_without(shape, tenants, 0) ||
            !fits_without(shape, tenants, tenants->count))
            continue;
        int leaving = 1;
        while (!fits_without(shape, tenants, leaving))
            leaving++;
        fewest = fewest ? int_min(fewest, leaving) : leaving;
    }
    return fewest;
}

static bool is_seated(const struct replica *replica, const struct situation *situation)
{
    const struct group_situation *group = &situation->groups[replica->group];
    return replica->node && replica->worker.state <= WORKER_RUNNING &&
           (group->removal != REMOVAL_HIGHEST_INDEX || replica->worker.index < group->size);
}

static void explain(struct nodes *self, const struct kube_pod *keeper,
                    struct evaluation *evaluation)
{
    const struct node_terms *terms = &evaluation->situation.nodes;
    int useful = terms->count ? terms->sizes[0] : terms->any_below - 1;
    char next[64] = "";
    if (useful >= 0)
        text_format(next, sizeof next, "the first node would be empty at size %d", useful);
    if (keeper)
        text_format(self->kept_why, sizeof self->kept_why, "pod %s/%s also uses node %s%s%s",
                    keeper->namespace, keeper->name, keeper->node_name, *next ? "; " : "", next);
    else
        text_copy(self->kept_why, sizeof self->kept_why, next);
    if (*self->kept_why)
        evaluation->details[REASON_NO_NODE_FREED] = self->kept_why;
}

void seats_observe(struct nodes *self, const struct job *job, struct evaluation *evaluation)
{
    struct situation *situation = &evaluation->situation;
    if (!whole_nodes_apply(job->policy, situation))
        return;
    size_t count = 0, most = job->workers.replicas.count + 1;
    AUTO_FREE struct replica **replicas = xcalloc(most, sizeof(struct replica *));
    AUTO_FREE struct seat *seats = xcalloc(most, sizeof *seats);
    VEC_FOREACH (replica, &job->workers.replicas)
        if (is_seated(replica, situation))
            replicas[count++] = replica;
    qsort((void *)replicas, count, sizeof(struct replica *), by_node);

    struct wants wants = {0};
    list_wants(self, job, &wants);
    const struct kube_pod *keeper = NULL;
    for (size_t first = 0, end; first < count; first = end) {
        const struct replica *replica = replicas[first];
        for (end = first; end < count && replicas[end]->node == replica->node;)
            end++;
        const struct tenants tenants = {replicas + first, (int)(end - first),
                                        cluster_node(job->workers.cluster, replica->node_name)};
        struct seat seat = {.node = (int)first,
                            .neighbours = neighbours_of(self, job, &tenants, &keeper),
                            .awaited = count_awaited(&wants, &tenants),
                            .price =
                                money_to_real(prices_of_replica(job->agent, replica).quote.price)};
        bool is_consolidated = keeper_consolidates(self, tenants.node);
        for (size_t i = first; i < end; i++) {
            seats[i] = seat;
            seats[i].consolidated =
                is_consolidated ? fmax(node_share(replicas[i]->shape, replica->node), 0) : 0;
            seats[i].worker = &replicas[i]->worker;
            seats[i].group = replicas[i]->group;
        }
    }
    struct aim aim = {situation->can_close_nodes, marks_are_possible(job, evaluation->now)};
    whole_nodes_observe(job->policy, situation, aim, seats, count);
    explain(self, keeper, evaluation);
}

void seats_withdraw(struct nodes *self, struct job *job)
{
    struct job_nodes_state *state = job->module_state[MODULE_NODES];
    VEC_FOREACH (uid, &state->intents)
        json_object_del(self->intents, *uid);
    text_list_clear(&state->intents);
    json_object_del(self->returning, job->uid);
}

/* The modelled job of a dry run stands for the real one, whose workers never leave. */
static enum neighbours own_intent(const struct job *job, const struct evaluation *evaluation,
                                  const struct replica *replica)
{
    const struct situation *situation = &evaluation->situation;
    const struct decision *decision = &evaluation->decision;
    const struct modelled_job *modelled = dry_run_model(job);
    const int *sizes = modelled ? modelled->model.sizes : decision->sizes;
    bool is_sure = modelled || (decision->action && whole_nodes_pick_victims(situation, decision));
    if (is_sure && (!sizes[replica->group] ||
                    (situation->nodes.is_ranked && replica->worker.rank >= sizes[replica->group])))
        return NEIGHBOURS_GONE;
    int spare = modelled ? modelled->model.state.spare : job->state.spare;
    if (modelled && spare)
        spare += situation_size(situation) - model_size(&modelled->model);
    return whole_nodes_would_leave(&replica->worker, spare) ? NEIGHBOURS_WILLING : NEIGHBOURS_STAY;
}

void seats_publish(struct nodes *self, struct job *job, const struct evaluation *evaluation)
{
    struct job_nodes_state *state = job->module_state[MODULE_NODES];
    const struct situation *situation = &evaluation->situation;
    struct headcount count = situation_count(situation);
    /* The nodes of a job that is restarting only look empty. */
    bool returns = json_object_get(self->returning, job->uid) && job->state.rollout.since &&
                   count.staying < situation_size(situation);
    if (job->change || returns)
        return;
    bool restarts = evaluation->decision.by_restart && !agent_is_dry_run(job->agent),
         is_news = false;
    struct text_list before = {0};
    VEC_FOREACH (uid, &state->intents)
        text_list_add(&before, *uid);
    is_news |= json_object_get(self->returning, job->uid) != NULL;
    seats_withdraw(self, job);
    VEC_FOREACH (replica, &job->workers.replicas) {
        if (!is_seated(replica, situation))
            continue;
        enum neighbours intent = own_intent(job, evaluation, replica);
        if (intent != NEIGHBOURS_STAY) {
            size_t place = state->intents.count;
            is_news |= place >= before.count || !text_equal(before.items[place], replica->pod->uid);
            text_list_add(&state->intents, replica->pod->uid);
            json_object_set_new(self->intents, replica->pod->uid, json_integer(intent));
        } else if (restarts) {
            json_set_bool(json_child_object(self->returning, job->uid), replica->node_name, true);
        }
    }
    text_list_clear(&before);
    if (is_news && self->held.count)
        timer_start_by(&self->review, SECOND);
}
