/* Keeps as many placeholders as a job asks for, counts their room, and hands it to its workers. */
#include "agent/core/change.h"
#include "agent/placeholders/state.h"
#include "agent/preemption/preemption.h"
#include "agent/prices/prices.h"
#include "agent/reservations/reservations.h"
#include "agent/sharing/budgets.h"
#include "agent/sharing/sharing.h"
#include "base/number.h"
#include "policy/nodes/spot_growth.h"
#include "signals/room.h"

/* How long room is kept for a worker that has no pod yet. The Job controller may back off. */
static const msec handover_time = 90 * SECOND;
/* A gang's scheduler may have no pods made until it sees the room. */
static const msec gang_handover_time = 5 * SECOND;
static const msec rest_after_loss = 10 * SECOND;

enum standing {
    STANDING_NONE, /* it is leaving, or is not this group's */
    STANDING_HELD,
    STANDING_WAITING,
    STANDING_MISPLACED, /* on a node that the workers should not go to */
    STANDING_ENDED,
};

static struct placeholders *module_of(const struct job *job)
{
    return job->agent->modules[MODULE_PLACEHOLDERS];
}

static bool is_for(const struct kube_pod *pod, const struct job *job)
{
    return text_equal(labels_get(pod->labels, PLACEHOLDER_FOR_LABEL), job->uid);
}

/* -1 if the job has no such group. */
static int group_of(const struct kube_pod *pod, const struct job *job)
{
    const char *text = labels_get(pod->annotations, PLACEHOLDER_GROUP);
    int64_t group;
    bool is_valid = text && text_to_int(text, &group) && group >= 0 &&
                    (size_t)group < job->workers.groups.count;
    return is_valid ? (int)group : -1;
}

static bool is_sound(const struct job *job, const struct kube_node *node)
{
    return node && !node->deleting && !preemption_node_doomed(job->agent, node);
}

/* It holds its room once it is bound: an image that cannot be pulled must not stop a migration. */
static enum standing standing_of(const struct kube_pod *pod, const struct job *job, int group)
{
    if (!is_for(pod, job) || group_of(pod, job) != group || pods_is_leaving(module_of(job), pod))
        return STANDING_NONE;
    if (pod->phase == POD_FAILED || pod->phase == POD_SUCCEEDED)
        return STANDING_ENDED;
    if (!pod->node_name)
        return STANDING_WAITING;
    const struct kube_node *node = cluster_node(job->agent->cluster, pod->node_name);
    if (!is_sound(job, node) || placement_obstacle(pod->shape, &node->shape))
        return STANDING_MISPLACED;
    struct pool pool = prices_pool_of(job->agent, &node->shape);
    return placeholders_of(job)->why != REASON_MIGRATE && preemption_pool_at_risk(job->agent, &pool)
               ? STANDING_MISPLACED
               : STANDING_HELD;
}

struct tally demand_tally(const struct job *job, int group)
{
    const struct placeholders *self = module_of(job);
    struct tally tally = {.waiting = pods_unseen(self, job, group)};
    VEC_FOREACH (pod, &self->pods->pods) {
        enum standing standing = standing_of(*pod, job, group);
        const char *why = json_string_value(json_object_get(self->declined, (*pod)->name));
        tally.held += standing == STANDING_HELD;
        tally.waiting += standing == STANDING_WAITING;
        tally.released += standing == STANDING_NONE && !(*pod)->deleting && is_for(*pod, job) &&
                          group_of(*pod, job) == group &&
                          is_sound(job, cluster_node(job->agent->cluster, (*pod)->node_name));
        if (standing == STANDING_WAITING && why) {
            tally.declined++;
            tally.declined_why = why;
        }
    }
    return tally;
}

void placeholders_nodes(const struct job *job, struct text_list *names)
{
    const struct placeholders *self = module_of(job);
    if (self->pods)
        VEC_FOREACH (pod, &self->pods->pods)
            if (standing_of(*pod, job, group_of(*pod, job)) == STANDING_HELD)
                text_list_add_once(names, (*pod)->node_name);
}

/* Gives how many it found, up to `most`. */
static int release(struct job *job, int group, enum standing standing, int most)
{
    struct placeholders *self = module_of(job);
    int count = 0;
    /* The youngest go first, as a node is the more likely to be on its way for the others. */
    for (size_t i = self->pods->pods.count; i-- && count < most;) {
        if (standing_of(self->pods->pods.items[i], job, group) == standing) {
            pods_delete(self, self->pods->pods.items[i]);
            count++;
        }
    }
    return count;
}

/* For how many more workers of the group the nodes have room now, up to `most`. */
static int free_places(const struct job *job, int group, int most, const json_t *labels)
{
    const struct cluster *cluster = job->agent->cluster;
    const struct pod_shape *shape = sharing_next_worker(&job->workers, group);
    int count = 0;
    for (const struct kube_node *node = NULL;
         count < most && (node = cluster_next_node(cluster, node));)
        if (is_sound(job, node) && !placement_obstacle(shape, &node->shape) &&
            labels_include(node->shape.labels, labels))
            count += room_places(shape, node, most - count);
    pod_shape_release(shape);
    return count;
}

/* The allocation's count of free room may be from before the placeholders took some of it. */
static void add_room(const struct job *job, int index, struct tally tally, bool expects_nodes,
                     struct group_situation *group)
{
    if (!tally.held && !tally.waiting && !tally.released)
        return;
    /* A start counts on the spot, and must not miss the node that is being handed to it. */
    if (change_has_stopped(job))
        group->room += tally.held + tally.released;
    else
        group->room =
            tally.held + (group->room_known ? free_places(job, index, group->room, NULL) : 0);
    group->room_known |= tally.held && !change_has_stopped(job);
    group->room_coming = expects_nodes ? tally.waiting - tally.declined : 0;
}

/* The allocation sees held nodes as taken. The budgets were asked before they were bought. */
static void add_share(const struct job *job, int held, struct evaluation *evaluation)
{
    struct share *share = &evaluation->situation.share;
    if (share->growth_limit != REASON_NO_ROOM)
        return;
    share->ceiling = int_max(share->ceiling, situation_size(&evaluation->situation)) + held;
    struct evaluation cleared = *evaluation;
    job_foresee(job, &cleared);
    share->cleared_wish = cleared.decision.wish;
}

static void explain_wait(struct placeholders *self, struct tally sum, struct evaluation *evaluation)
{
    if (!sum.held && !sum.waiting)
        return;
    text_format(self->waiting_why, sizeof self->waiting_why, "%d of %d placeholder%s placed%s%s",
                sum.held, sum.held + sum.waiting, sum.held + sum.waiting == 1 ? " is" : "s are",
                sum.declined ? "; the autoscaler says: " : "",
                sum.declined ? sum.declined_why : "");
    evaluation->details[REASON_AWAITING_NODES] = self->waiting_why;
    evaluation->details[REASON_AWAITING_PLACE] = self->waiting_why;
    if (!evaluation->details[REASON_AWAITING_ROOM])
        evaluation->details[REASON_AWAITING_ROOM] = self->waiting_why;
}

static bool can_create(const struct placeholders *self, const struct job *job, msec now)
{
    const struct job_placeholders *state = placeholders_of(job);
    return !(state->is_refused && now < state->rest_until) &&
           cluster_added_state(self->agent->cluster) != KUBE_WATCH_FORBIDDEN;
}

/* Only the nodes that they hold count, as they may have been made for another place. */
static void add_place(const struct job *job, struct tally sum, struct evaluation *evaluation)
{
    const struct placeholders *self = module_of(job);
    struct place_terms *terms = &evaluation->situation.place;
    if (terms->to == terms->at || terms->obstacle)
        return;
    terms->can_ask = can_create(self, job, evaluation->now) && !agent_is_dry_run(job->agent);
    for (int i = 0; i < evaluation->situation.group_count; i++)
        terms->can_ask &= !manifest_obstacle(self->settings, job, i);
    if (placeholders_of(job)->why != REASON_PLACE)
        return;
    VEC_FOREACH (pod, &self->pods->pods)
        terms->held +=
            !terms->seeks_zone && standing_of(*pod, job, group_of(*pod, job)) == STANDING_HELD &&
            labels_include(cluster_node(job->agent->cluster, (*pod)->node_name)->shape.labels,
                           evaluation->place.room_selector);
    terms->room += terms->held;
    terms->declined = sum.declined;
    terms->coming = placeholders_have_autoscaler(self, job) ? sum.waiting - sum.declined : 0;
}

void demand_observe(struct placeholders *self, const struct job *job, struct evaluation *evaluation)
{
    struct situation *situation = &evaluation->situation;
    bool has_autoscaler = placeholders_have_autoscaler(self, job);
    struct tally sum = {0};
    int held[MOST_GROUPS];
    for (int i = 0; i < situation->group_count; i++) {
        struct tally tally = demand_tally(job, i);
        bool is_elsewhere = placeholders_of(job)->why == REASON_PLACE;
        if (!is_elsewhere)
            add_room(job, i, tally, has_autoscaler, &situation->groups[i]);
        held[i] = is_elsewhere ? 0 : tally.held;
        sum.held += tally.held;
        sum.waiting += tally.waiting;
        sum.declined += tally.declined;
        sum.declined_why = tally.declined ? tally.declined_why : sum.declined_why;
    }
    explain_wait(self, sum, evaluation);
    add_place(job, sum, evaluation);
    if (sum.held && placeholders_of(job)->why == REASON_COMEBACK)
        add_share(job, sum.held, evaluation);
    /* Growth that cannot have all its placeholders asks for the rest with its workers. */
    if (!can_create(self, job, evaluation->now) ||
        (placeholders_of(job)->is_capped && !sum.waiting))
        return;

    /* Counting the room takes a walk over the nodes, so it is done only for a job that grows. */
    struct evaluation unchecked = *evaluation;
    job_foresee(job, &unchecked);
    /* A replacement on demand would be withdrawn, at the cost of a second restart. */
    bool replaces = spot_growth_is_replaced(situation, &job->state, &unchecked.decision);
    if (unchecked.decision.spot.is_meant || replaces) {
        json_decref(self->spot_selector);
        evaluation->room_selector = self->spot_selector = manifest_spot_selector(job);
    }
    for (int i = 0; i < situation->group_count; i++) {
        int growth = unchecked.decision.sizes[i] - situation->groups[i].size;
        if (growth > 0 && manifest_obstacle(self->settings, job, i))
            return;
        bool is_due = unchecked.decision.action || job->state.awaits_nodes_since;
        if (growth > 0 && is_due)
            situation->groups[i].places =
                held[i] + free_places(job, i, growth, evaluation->room_selector);
    }
    situation->supply = !has_autoscaler                              ? SUPPLY_UNKNOWN
                        : sum.waiting && sum.declined == sum.waiting ? SUPPLY_EXHAUSTED
                                                                     : SUPPLY_ON_REQUEST;
}

/* A replacement takes a worker's place in the budgets, and growth has been cleared with them. */
static int affordable(struct job *job, int group, const struct evaluation *evaluation)
{
    const struct room_request *request = &evaluation->decision.wants_room;
    if (!request->why || manifest_obstacle(module_of(job)->settings, job, group))
        return 0;
    if (request->why == REASON_COMEBACK && job->policy->growth == GROWTH_FIT)
        return 0;
    if (request->why != REASON_COMEBACK || !budgets_exist(job->agent))
        return request->workers[group];
    money cost = budgets_price(job) ? budgets_worker_cost(job, group) : 0;
    int most = cost == UNPRICED ? 0 : budgets_room(job, group, cost, false);
    return int_clamp(most - evaluation->situation.groups[group].size, 0, request->workers[group]);
}

struct workers {
    int unplaced;    /* with or without a pod */
    int turned_away; /* by the scheduler, or held back from it */
};

static struct workers count_workers(const struct job *job, int group, int size)
{
    struct workers count = {.unplaced = size};
    VEC_FOREACH (replica, &job->workers.replicas) {
        if (replica->group != group || replica->worker.state > WORKER_RUNNING)
            continue;
        count.unplaced -= replica->worker.placed;
        count.turned_away +=
            !replica->worker.placed && (replica->pod->unschedulable || replica->pod->gated);
    }
    count.unplaced = int_max(count.unplaced, 0);
    return count;
}

/*
 * One that is misplaced stays if its successor could land on the same node, as on a doomed one that
 * nobody has tainted. It then keeps that room from the next, and from the workers.
 */
static void release_unfit(struct job *job, int group, const struct evaluation *evaluation)
{
    struct placeholders *self = module_of(job);
    struct short_text terms = manifest_terms(job, group, evaluation);
    const struct pod_shape *next = NULL;
    VEC_FOREACH (pod, &self->pods->pods) {
        enum standing standing = standing_of(*pod, job, group);
        if (standing == STANDING_NONE)
            continue;
        bool is_unfit = !text_equal(labels_get((*pod)->annotations, PLACEHOLDER_TERMS), terms.text);
        if (standing == STANDING_MISPLACED && !is_unfit) {
            const struct kube_node *node = cluster_node(job->agent->cluster, (*pod)->node_name);
            AUTO_JSON *manifest =
                next ? NULL : manifest_pod(self->settings, job, group, evaluation);
            next = next ? next : pod_shape_from_pod(manifest, NULL);
            is_unfit = !node || !next || placement_obstacle(next, &node->shape);
        }
        if (is_unfit)
            pods_delete(self, *pod);
    }
    pod_shape_release(next);
}

/* How many more may be created. A notice takes the place of those that only wait for growth. */
static int make_allowance(struct placeholders *self, const struct job *job, int wanted)
{
    int allowed = self->settings->max - pods_unseen(self, NULL, 0);
    VEC_FOREACH (pod, &self->pods->pods)
        allowed -= !pods_is_leaving(self, *pod);
    VEC_FOREACH (pod, &self->pods->pods) {
        if (allowed >= wanted || placeholders_of(job)->why != REASON_MIGRATE)
            break;
        const struct job *other = pods_job_of(self, *pod);
        if (other && placeholders_of(other)->why != REASON_MIGRATE && !(*pod)->node_name &&
            !pods_is_leaving(self, *pod)) {
            pods_delete(self, *pod);
            allowed++;
        }
    }
    return allowed;
}

static void create(struct job *job, int group, int count, const struct evaluation *evaluation)
{
    struct placeholders *self = module_of(job);
    struct job_placeholders *state = placeholders_of(job);
    enum kube_watch_state view = cluster_added_state(job->agent->cluster);
    job_wake_at(job, time_latest(state->rest_until, evaluation->now + 2 * SECOND));
    if (view == KUBE_WATCH_FORBIDDEN)
        status_note_refusal(self, "gputide may not list the pods there");
    if (view != KUBE_WATCH_CURRENT || evaluation->now < state->rest_until || !pods_have_owner(self))
        return;
    int allowed = make_allowance(self, job, count);
    /* The policy may do better than it just did, once it knows what is on its way. */
    if (allowed > 0 || !state->is_capped)
        job_touch(job);
    state->is_capped = count > allowed;
    if (allowed <= 0)
        return;
    AUTO_JSON *manifest = manifest_pod(self->settings, job, group, evaluation);
    for (int i = 0; i < count && i < allowed; i++)
        pods_create(self, job, group, manifest);
}

static bool is_reserved_for(const struct kube_node *node, const struct job *job)
{
    VEC_FOREACH (pod, &node->pods)
        if (!(*pod)->deleting &&
            text_equal(labels_get((*pod)->labels, RESERVED_FOR_LABEL), job->uid))
            return true;
    return false;
}

/* Where a reservation keeps the node of a stopped job, its worker need not be turned away first. */
static int release_reserved(struct job *job, int group)
{
    struct placeholders *self = module_of(job);
    int count = 0;
    VEC_FOREACH (pod, &self->pods->pods) {
        if (standing_of(*pod, job, group) == STANDING_HELD &&
            is_reserved_for(cluster_node(job->agent->cluster, (*pod)->node_name), job)) {
            pods_delete(self, *pod);
            count++;
        }
    }
    return count;
}

/* True if the group has all that it asks for. */
static bool follow_group(struct job *job, int group, bool is_settled,
                         const struct evaluation *evaluation)
{
    struct job_placeholders *state = placeholders_of(job);
    struct workers workers = count_workers(job, group, evaluation->situation.groups[group].size);
    int *handed = &state->handed[group];
    *handed = int_min(*handed, workers.unplaced);
    *handed += release(job, group, STANDING_HELD, workers.turned_away - *handed);
    if (change_has_stopped(job))
        *handed += release_reserved(job, group);
    if (release(job, group, STANDING_ENDED, MOST_WORKERS))
        state->rest_until = evaluation->now + rest_after_loss;
    /* A worker that waits asks for a node by itself. Both together would buy two. */
    if (job->change) {
        *handed += release(job, group, STANDING_WAITING, workers.turned_away - *handed);
        return true;
    }

    int wanted = int_max(affordable(job, group, evaluation) - *handed, 0);
    if (wanted && is_settled)
        release_unfit(job, group, evaluation);
    struct tally tally = demand_tally(job, group);
    if (is_settled) {
        msec time = *evaluation->gang.why ? gang_handover_time : handover_time;
        bool hands_over = state->changed_at && evaluation->now < state->changed_at + time;
        int promised = hands_over ? int_min(workers.unplaced - *handed, tally.held) : 0;
        release(job, group, STANDING_WAITING, tally.waiting - int_max(wanted - tally.held, 0));
        release(job, group, STANDING_HELD, tally.held - int_max(wanted, promised));
        if (!wanted && !(hands_over && workers.unplaced))
            release(job, group, STANDING_MISPLACED, MOST_WORKERS);
    }
    int lacking = wanted - tally.held - tally.waiting;
    if (lacking > 0)
        create(job, group, lacking, evaluation);
    return lacking <= 0;
}

static void renew_and_charge(struct placeholders *self, struct job *job, msec now)
{
    const struct job_placeholders *state = placeholders_of(job);
    /* Whatever holds up a change, it does not keep nodes for ever. */
    bool is_overdue =
        !job->decision.wants_room.why && now > state->until + job->policy->pending_timeout;
    VEC(struct replica) charged = {0};
    VEC_FOREACH (pod, &self->pods->pods) {
        if (!is_for(*pod, job) || pods_is_leaving(self, *pod))
            continue;
        int group = group_of(*pod, job);
        if (is_overdue || group < 0) {
            pods_delete(self, *pod);
            continue;
        }
        pods_renew(self, *pod);
        const struct kube_node *node = cluster_node(job->agent->cluster, (*pod)->node_name);
        VEC_PUSH(&charged, (struct replica){.node = node ? &node->shape : NULL,
                                            .shape = (*pod)->shape,
                                            .pod = *pod,
                                            .group = group});
    }
    budgets_add_placeholders(job, charged.items, charged.count);
    VEC_CLEAR(&charged);
}

void demand_decided(struct placeholders *self, struct job *job, const struct evaluation *evaluation)
{
    struct job_placeholders *state = placeholders_of(job);
    const struct decision *decision = &evaluation->decision;
    bool is_changing = job->change || decision->action;
    if (decision->wants_room.why) {
        state->why = decision->wants_room.why;
        state->until = decision->wants_room.until;
    } else if (!state->why && !self->pods->pods.count) {
        return;
    }
    if (is_changing || evaluation->situation.groups[0].count.surplus)
        state->changed_at = evaluation->now;
    state->until = state->until ? state->until : evaluation->now;

    bool is_settled = !is_changing && decision->reason != REASON_ALLOCATING, has_all = true;
    int count = 0;
    if (evaluation->situation.barred != REASON_CLUSTER_UNKNOWN)
        for (int i = 0; i < evaluation->situation.group_count; i++)
            has_all &= follow_group(job, i, is_settled, evaluation);
    renew_and_charge(self, job, evaluation->now);
    VEC_FOREACH (pod, &self->pods->pods)
        count += is_for(*pod, job);
    if (has_all && count && decision->wants_room.why && !pods_unseen(self, NULL, 0))
        status_note_refusal(self, NULL);
    if (!decision->wants_room.why && !count && is_settled)
        *state = (struct job_placeholders){.rest_until = state->rest_until,
                                           .is_refused = state->is_refused};
}
