/* Which nodes a restart, an eviction or a growth reserves. */
#include "agent/reservations/reservations.h"

#include "agent/core/change.h"
#include "agent/preemption/preemption.h"
#include "agent/prices/prices.h"
#include "policy/nodes/whole_nodes.h"
#include "signals/room.h"

#include <string.h>

/* Beyond the workers' grace period and the steps' timeouts, for the operator to make the pods. */
#define TIME_TO_START (2 * MINUTE)
#define DOOMED_STAYS_CLOSED (15 * MINUTE)

enum {
    MOST_RESERVED = 1000,
    MOST_EMPTY_CLOSED = 16,
};

struct choice {
    const struct job *job;
    bool avoids_risk;
    bool to_spot;       /* it gives up on-demand nodes */
    bool stays_on_spot; /* it takes no new ones */
    bool by_rank;       /* the workers that stay are those of the lowest ranks */
    const json_t *only; /* the labels of the nodes that it may start on; NULL for any */
    msec lasts;
    struct step step;
};

static struct step_node *find(struct choice *choice, const char *name)
{
    VEC_FOREACH (reserved, &choice->step.nodes)
        if (text_equal(reserved->name, name))
            return reserved;
    return NULL;
}

static void reserve(struct choice *choice, const struct kube_node *node, enum reservation_type type,
                    int pods)
{
    struct step_node *reserved = find(choice, node->shape.name);
    if (reserved)
        reserved->pods += pods;
    else if (choice->step.nodes.count < MOST_RESERVED)
        VEC_PUSH(
            &choice->step.nodes,
            (struct step_node){xstrdup(node->shape.name), type, pods,
                               type == RESERVATION_DOOMED ? DOOMED_STAYS_CLOSED : choice->lasts});
}

static enum reservation_type type_for(const struct choice *choice, const struct kube_node *node)
{
    const struct agent *agent = choice->job->agent;
    if (preemption_node_doomed(agent, node))
        return RESERVATION_DOOMED;
    if (!labels_include(node->shape.labels, choice->only))
        return RESERVATION_AT_RISK;
    return choice->avoids_risk && preemption_pool_at_risk(agent, &node->shape.pool)
               ? RESERVATION_AT_RISK
               : RESERVATION_KEEP;
}

/* Admission adds tolerations, which only a real pod shows. */
static const struct kube_pod *model_of(const struct job *job, int group)
{
    const struct kube_pod *newest = NULL;
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->group == group && (!newest || replica->pod->created >= newest->created))
            newest = replica->pod;
    return newest;
}

static bool is_placeholder_of(const struct job *job, const struct kube_pod *pod)
{
    return text_equal(labels_get(pod->labels, PLACEHOLDER_FOR_LABEL), job->uid);
}

static bool has_placeholder(const struct job *job, const struct kube_node *node)
{
    VEC_FOREACH (pod, &node->pods)
        if (is_placeholder_of(job, *pod))
            return true;
    return false;
}

/* How many more pods like `model`, up to `most`, fit once those that are leaving have gone. */
static int count_places(const struct job *job, const struct kube_pod *model,
                        const struct kube_node *node, int most)
{
    if (placement_obstacle(model->shape, &node->shape))
        return 0;
    struct kube_node later = *node;
    later.pods = (__typeof__(later.pods)){0};
    VEC_FOREACH (pod, &node->pods)
        if (!(*pod)->deleting && !is_placeholder_of(job, *pod))
            VEC_PUSH(&later.pods, *pod);
    int places = 0;
    for (; places < most && !room_shortage(model->shape, &later); places++)
        VEC_PUSH(&later.pods, (struct kube_pod *)model);
    VEC_CLEAR(&later.pods);
    return places;
}

static bool stays_closed(const struct choice *choice, const struct kube_node *node)
{
    enum reservation_type type;
    VEC_FOREACH (pod, &node->pods)
        if (text_equal(reservation_read(*pod, &type), choice->job->uid) &&
            type == RESERVATION_DOOMED && !(*pod)->deleting &&
            reservation_end(*pod) > agent_wall(choice->job->agent) + choice->lasts)
            return true;
    return false;
}

static bool could_land_on(const struct job *job, const struct kube_node *node)
{
    bool is_own = preemption_job_runs_on(job, node->shape.name);
    for (int i = 0; i < (int)job->workers.groups.count; i++) {
        const struct kube_pod *model = model_of(job, i);
        if (model && (is_own ? !placement_obstacle(model->shape, &node->shape)
                             : count_places(job, model, node, 1)))
            return true;
    }
    return false;
}

static void close_nodes(struct choice *choice)
{
    const struct cluster *cluster = choice->job->workers.cluster;
    for (const struct kube_node *node = NULL; (node = cluster_next_node(cluster, node));) {
        enum reservation_type type = type_for(choice, node);
        if (type != RESERVATION_KEEP && could_land_on(choice->job, node) &&
            !stays_closed(choice, node))
            reserve(choice, node, type, 0);
    }
}

/* Other jobs leave a flagged pool at the same time, and would swap nodes with it. */
static void close_full_nodes(struct choice *choice)
{
    const struct job *job = choice->job;
    for (const struct kube_node *node = NULL;
         (node = cluster_next_node(job->workers.cluster, node));) {
        struct kube_node empty = *node;
        empty.pods = (__typeof__(empty.pods)){0};
        if (type_for(choice, node) == RESERVATION_AT_RISK && could_land_on(job, &empty))
            reserve(choice, node, RESERVATION_AT_RISK, 0);
    }
}

static bool keep_place(struct choice *choice, const struct kube_pod *pod)
{
    const struct kube_node *node = cluster_node(choice->job->workers.cluster, pod->node_name);
    if (!node || pod->phase >= POD_SUCCEEDED || type_for(choice, node) != RESERVATION_KEEP ||
        placement_obstacle(pod->shape, &node->shape))
        return false;
    reserve(choice, node, RESERVATION_KEEP, 1);
    return true;
}

/* Its room only looks free, because that job is restarting. */
static bool is_kept_for_another(const struct job *job, const struct kube_node *node)
{
    VEC_FOREACH (pod, &node->pods) {
        enum reservation_type type;
        const char *uid = reservation_read(*pod, &type);
        if (uid && type == RESERVATION_KEEP && !text_equal(uid, job->uid))
            return true;
    }
    return false;
}

enum preference {
    ALREADY_KEPT,
    BOUGHT_FOR_IT,
    ANY_NODE,
    PREFERENCES,
};

static bool is_spot(const struct job *job, const struct kube_node *node)
{
    return prices_pool_of(job->agent, &node->shape).spot;
}

/* Gives how many of them it found no place for. */
static int keep_new_places(struct choice *choice, const struct kube_pod *model, int wanted)
{
    const struct job *job = choice->job;
    struct text_list counted = {0};
    for (enum preference preference = 0; preference < PREFERENCES; preference++) {
        for (const struct kube_node *node = NULL;
             wanted > 0 && (node = cluster_next_node(job->workers.cluster, node));) {
            if ((preference == ALREADY_KEPT && !find(choice, node->shape.name)) ||
                (preference == BOUGHT_FOR_IT && !has_placeholder(job, node)) ||
                (preference == ANY_NODE && choice->stays_on_spot && !is_spot(job, node)) ||
                type_for(choice, node) != RESERVATION_KEEP ||
                (preference != ALREADY_KEPT && is_kept_for_another(job, node)))
                continue;
            int places = count_places(job, model, node, wanted);
            if (!places || text_list_has(&counted, node->shape.name))
                continue;
            text_list_add(&counted, node->shape.name);
            reserve(choice, node, RESERVATION_KEEP, places);
            wanted -= places;
        }
    }
    text_list_clear(&counted);
    return wanted;
}

static void forget_nodes(struct choice *choice)
{
    VEC_FOREACH (reserved, &choice->step.nodes)
        free(reserved->name);
    VEC_CLEAR(&choice->step.nodes);
}

void reservations_count_places(const struct job *job, struct evaluation *evaluation)
{
    struct evaluation foreseen = *evaluation;
    job_foresee(job, &foreseen);
    const struct decision *decision = &foreseen.decision;
    for (int i = 0; decision->action && i < evaluation->situation.group_count; i++) {
        struct group_situation *group = &evaluation->situation.groups[i];
        struct choice choice = {.job = job, .stays_on_spot = decision->spot.is_meant};
        int growth = decision->sizes[i] - group->size;
        if (growth > 0 && !group->room_known && model_of(job, i))
            group->places = growth - keep_new_places(&choice, model_of(job, i), growth);
        forget_nodes(&choice);
    }
}

static bool is_worker(const struct job *job, const struct kube_pod *pod)
{
    VEC_FOREACH (group, &job->workers.groups)
        if (selector_matches(group->spec->pods, pod->labels))
            return true;
    return false;
}

static void ignore(void *context)
{
    (void)context;
}

/* A suspension also stops a master or a launcher. */
static void keep_other_pods(struct choice *choice, const struct selector *selector)
{
    const struct job *job = choice->job;
    struct pod_set *set =
        cluster_track(job->workers.cluster, job->workload->namespace, selector, ignore, NULL);
    VEC_FOREACH (pod, &set->pods)
        if (!is_worker(job, *pod) && !(*pod)->deleting)
            keep_place(choice, *pod);
    cluster_untrack(job->workers.cluster, set);
}

/* No more than the start needs: what a shrink gives up is for others at once. */
static void keep_nodes(struct choice *choice, const struct step *start)
{
    const struct job *job = choice->job;
    for (size_t i = 0; i < start->groups.count; i++) {
        int wanted = start->groups.items[i].size;
        for (int late = 0; late <= choice->to_spot; late++)
            VEC_FOREACH (replica, &job->workers.replicas)
                if (replica->group == (int)i && wanted && !replica->pod->deleting &&
                    (!choice->to_spot || replica->worker.on_demand == late) &&
                    (!choice->by_rank || replica->worker.rank < start->groups.items[i].size))
                    wanted -= keep_place(choice, replica->pod);
        if (model_of(job, (int)i))
            keep_new_places(choice, model_of(job, (int)i), wanted);
    }
}

static bool is_vacant(const struct kube_node *node)
{
    VEC_FOREACH (pod, &node->pods)
        if (!(*pod)->deleting && (*pod)->shape->gpus.presence != GPUS_NONE)
            return false;
    return node->shape.gpus > 0;
}

/* A scheduler spreads the workers over all the nodes that they may use, which would empty none. */
static void close_vacated(struct choice *choice, const struct step *start)
{
    const struct job *job = choice->job;
    int kept = 0;
    VEC_FOREACH (reserved, &choice->step.nodes)
        kept += reserved->pods;
    if (kept < start->to)
        return;
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->node && !find(choice, replica->node_name))
            reserve(choice, cluster_node(job->workers.cluster, replica->node_name),
                    RESERVATION_VACATED, 0);
    /* It likes empty nodes best, such as the one that a neighbour has just left. */
    int allowed = MOST_EMPTY_CLOSED;
    for (const struct kube_node *node = NULL;
         allowed && (node = cluster_next_node(job->workers.cluster, node));) {
        if (!find(choice, node->shape.name) && is_vacant(node) && could_land_on(job, node)) {
            reserve(choice, node, RESERVATION_VACATED, 0);
            allowed--;
        }
    }
}

/* The scheduler would as soon take free room on demand, and those workers would be withdrawn. */
static void close_on_demand(struct choice *choice)
{
    const struct job *job = choice->job;
    for (const struct kube_node *node = NULL;
         (node = cluster_next_node(job->workers.cluster, node));) {
        if (find(choice, node->shape.name) || is_spot(job, node))
            continue;
        for (int i = 0; i < (int)job->workers.groups.count; i++)
            if (model_of(job, i) && count_places(job, model_of(job, i), node, 1))
                reserve(choice, node, RESERVATION_VACATED, 0);
    }
}

/* Without a stop, a placeholder leaves only once its worker waits, and other pods may be ahead. */
static void keep_bought_nodes(struct choice *choice)
{
    const struct job *job = choice->job;
    for (const struct kube_node *node = NULL;
         (node = cluster_next_node(job->workers.cluster, node));) {
        if (!has_placeholder(job, node) || type_for(choice, node) != RESERVATION_KEEP)
            continue;
        VEC_FOREACH (pod, &node->pods)
            if (is_placeholder_of(job, *pod) ||
                (text_equal((*pod)->namespace, job->workload->namespace) && is_worker(job, *pod)))
                reserve(choice, node, RESERVATION_KEEP, 1);
    }
}

static void remember_shapes(const struct job *job)
{
    struct job_reservations *state = job->module_state[MODULE_RESERVATIONS];
    for (int i = 0; i < MOST_GROUPS; i++) {
        const struct kube_pod *model = model_of(job, i);
        pod_shape_release(state->shapes[i]);
        state->shapes[i] = model ? pod_shape_hold(model->shape) : NULL;
    }
}

const struct pod_shape *reservation_worker_shape(const struct job *job, int group)
{
    const struct job_reservations *state = job->module_state[MODULE_RESERVATIONS];
    const struct kube_pod *model = model_of(job, group);
    if (model && !change_has_stopped(job))
        return model->shape;
    return state->shapes[group] ? state->shapes[group] : job->workers.groups.items[group].shape;
}

static bool could_start_on(const struct job *job, const struct kube_node *node)
{
    for (int i = 0; i < (int)job->workers.groups.count; i++) {
        const struct pod_shape *shape = reservation_worker_shape(job, i);
        if (!placement_obstacle(shape, &node->shape) && !room_shortage(shape, node))
            return true;
    }
    return false;
}

void reservations_close_late(void *self, struct job *job, const struct evaluation *evaluation)
{
    (void)self;
    const struct job_reservations *state = job->module_state[MODULE_RESERVATIONS];
    struct agent *agent = job->agent;
    if (!change_is_about_to_start(job) || !change_holds_job(job) || state->batch ||
        !evaluation->situation.can_close_nodes || !gate_allows(&agent->env.gate, NULL))
        return;
    struct choice choice = {.job = job, .lasts = TIME_TO_START};
    for (const struct kube_node *node = NULL; (node = cluster_next_node(agent->cluster, node));)
        if (preemption_node_doomed(agent, node) && could_start_on(job, node) &&
            !stays_closed(&choice, node))
            reserve(&choice, node, RESERVATION_DOOMED, 0);
    if (choice.step.nodes.count)
        reservations_create(job, &choice.step, random_next(loop_random(agent->env.loop)) >> 12);
    forget_nodes(&choice);
}

static const struct step *first_of(const struct steps *steps, enum step_type type)
{
    for (int i = 0; i < steps->count; i++)
        if (steps->items[i].type == type)
            return &steps->items[i];
    return NULL;
}

void reservations_prepare(void *self, const struct job *job, const struct evaluation *evaluation,
                          struct steps *steps)
{
    (void)self;
    const struct step *stop = first_of(steps, STEP_STOP);
    const struct step *start = stop ? first_of(steps, STEP_START) : NULL;
    const struct step *resize = first_of(steps, STEP_RESIZE);
    bool moves = start || first_of(steps, STEP_EVICT);
    bool grows = resize && resize->to > resize->from && job->workers.cluster;
    if ((!moves && !grows) || steps->count == MOST_STEPS ||
        !reservations_are_allowed(job->agent->config, job->policy))
        return;
    struct selector *selector = reservation_job_selector(job);
    if (!selector)
        return;
    struct choice choice = {
        .job = job,
        .avoids_risk = evaluation->decision.trigger == REASON_RISK_MIGRATE,
        .to_spot = evaluation->decision.trigger == REASON_ON_DEMAND,
        .stays_on_spot = evaluation->decision.spot.is_meant || spot_room_suffices(job, evaluation),
        .by_rank = whole_nodes_pick_victims(&evaluation->situation, &evaluation->decision),
        .only = evaluation->decision.place.moves && evaluation->place.closes_others
                    ? evaluation->place.room_selector
                    : NULL,
        .lasts = evaluation->situation.grace + TIME_TO_START,
        .step.type = STEP_RESERVE,
    };
    for (int i = 0; i < steps->count; i++)
        choice.lasts += steps->items[i].timeout;
    if (start)
        remember_shapes(job);
    if (moves)
        close_nodes(&choice);
    if (!start || start->placed)
        keep_bought_nodes(&choice);
    /* A job that is steered elsewhere has no use for its nodes. */
    if (start && !start->node_selector) {
        keep_nodes(&choice, start);
        if (stop->suspends)
            keep_other_pods(&choice, selector);
        if (choice.by_rank || choice.to_spot)
            close_vacated(&choice, start);
    }
    if (choice.avoids_risk)
        close_full_nodes(&choice);
    if (choice.stays_on_spot)
        close_on_demand(&choice);
    selector_free(selector);
    if (!choice.step.nodes.count)
        return;
    memmove(steps->items + 1, steps->items, (size_t)steps->count++ * sizeof *steps->items);
    steps->items[0] = choice.step;
}
