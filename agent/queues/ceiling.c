/* The largest size that a job's queue would admit now, and why. */
#include "agent/queues/state.h"
#include "base/buf.h"
#include "base/number.h"

#include <math.h>

#define RBAC_FIX "apply the role that `gputide rbac` prints"

/* The resource of which the fewest further workers fit. */
struct scarcest {
    int workers;
    int with_borrowing; /* over all resources */
    const char *flavor, *resource;
    struct headroom headroom;
    bool uncertain;
};

int queued_job_asks(const struct queued_job *queued, size_t group)
{
    const struct job *job = queued->job;
    const struct admission *admission = &queued->admission;
    if (group >= job->workers.groups.count || group >= admission->groups.count)
        return 0;
    const struct worker_group *spec = job->workers.groups.items[group].spec;
    int held = admission->groups.items[group].held;
    /* An upper bound asks for nothing, and neither does a job that is not to run. */
    if (spec->steers_bounds || job->workload->state == WORKLOAD_SUSPENDED || job->finished)
        return held;
    return int_max(spec->size, job->change ? queued->granted[group] : 0);
}

bool queued_job_holds_any(const struct queued_job *queued)
{
    VEC_FOREACH (group, &queued->admission.groups)
        if (group->held)
            return true;
    return false;
}

static const struct queue *queue_of(const struct queue_set *set, const struct admission *admission)
{
    if (admission->system == QUEUE_SYSTEM_VOLCANO)
        return queue_find(set, QUEUE_VOLCANO, admission->queue);
    const struct queue *local = queue_find(set, QUEUE_LOCAL, admission->local_queue);
    return queue_find(set, QUEUE_CLUSTER,
                      admission->queue ? admission->queue
                      : local          ? local->parent
                                       : NULL);
}

/* NULL if Kueue has chosen none, and the queue has no quota for the resource. */
static const char *flavor_for(const struct queue *queue, const struct worker_need *need)
{
    const struct quota *first = need->flavor ? NULL : queue_quota(queue, NULL, need->resource);
    return first ? first->flavor : need->flavor;
}

/* A job that waits to be admitted at its owner's size may never fit, and keeps nothing free. */
static bool waits_as_a_whole(const struct queued_job *queued)
{
    const struct job *job = queued->job;
    return !queued_job_holds_any(queued) && !job->change && job->state.size <= job->state.initial;
}

/* Adds what the queue's status does not show yet. True if part of it is about to show. */
static bool add_charges(struct charges *charges, const struct queue_set *set,
                        const struct queued_job *queued, bool is_asking)
{
    const struct admission *admission = &queued->admission;
    const struct queue *queue = queue_of(set, admission);
    size_t before = charges->count;
    if (!queue || (!is_asking && waits_as_a_whole(queued)))
        return false;
    for (size_t i = 0; i < admission->groups.count; i++) {
        int asks = queued_job_asks(queued, i);
        /* The change that it is about to write is the very one that is being judged. */
        if (is_asking)
            asks = int_min(asks, queued->job->workers.groups.items[i].spec->size);
        int workers = asks - queued->reported[i];
        VEC_FOREACH (need, &admission->groups.items[i].needs)
            if (workers > 0)
                VEC_PUSH(charges, (struct charge){queue, flavor_for(queue, need), need->resource,
                                                  workers * need->amount});
    }
    return queued->settles_at && charges->count > before;
}

static int workers_in(double amount, const struct worker_need *need)
{
    return (int)fmin(floor(amount / need->amount + 1e-9), MOST_WORKERS);
}

/* Growth may go to any group, so the one with the least room decides. */
static struct scarcest find_scarcest(const struct queue_set *set, const struct queue *queue,
                                     const struct queued_job *queued, const struct charges *charges)
{
    struct scarcest least = {.workers = MOST_WORKERS, .with_borrowing = MOST_WORKERS};
    for (size_t i = 0; i < queued->admission.groups.count; i++) {
        const struct worker_group *spec = queued->job->workers.groups.items[i].spec;
        if (queued->admission.groups.count > 1 && spec->size >= spec->max)
            continue;
        VEC_FOREACH (need, &queued->admission.groups.items[i].needs) {
            const char *flavor = flavor_for(queue, need);
            if (!flavor)
                continue;
            struct headroom room = queue_headroom(set, queue, flavor, need->resource, charges);
            int workers = workers_in(queued->job->policy->borrow ? room.in_all : room.own, need);
            least.uncertain |= room.uncertain;
            least.with_borrowing = int_min(least.with_borrowing, workers_in(room.in_all, need));
            if (workers >= least.workers)
                continue;
            least.workers = workers;
            least.flavor = flavor;
            least.resource = need->resource;
            least.headroom = room;
        }
    }
    return least;
}

static void add_name(struct buf *out, const struct queue *queue)
{
    buf_printf(out, "%s %s %s", queue->type == QUEUE_VOLCANO ? "Volcano's" : "Kueue's",
               queue_type_name(queue->type), queue->name);
}

static void add_amount(struct buf *out, double milli)
{
    if (milli >= 1000. * MIB)
        buf_printf(out, "%.6gGi", milli / 1000 / MIB / KIB);
    else
        buf_printf(out, "%.7g", milli / 1000);
}

static void add_quota(struct buf *out, const struct queue *queue, const struct scarcest *least,
                      bool borrows)
{
    const struct headroom *room = &least->headroom;
    add_name(out, room->queue);
    if (room->queue != queue)
        buf_printf(out, ", above its Queue %s,", queue->name);
    buf_add_text(out, " has ");
    add_amount(out, room->own);
    buf_add_text(out, " of ");
    add_amount(out, room->nominal);
    buf_printf(out, " %s free%s%s", least->resource, *least->flavor ? " in the flavor " : "",
               least->flavor);
    if (room->lent)
        buf_printf(out, ", as others in the cohort %s have borrowed from it", queue->parent);
    if (borrows && room->in_all > room->own) {
        buf_add_text(out, ", and can borrow ");
        add_amount(out, room->in_all - room->own);
        buf_printf(out, " from the cohort %s", queue->parent);
    }
    int more = least->with_borrowing - least->workers;
    if (more > 0)
        buf_printf(out,
                   "; with `borrow = true;` the cohort %s would lend enough for %d more worker%s",
                   queue->parent, more, text_plural(more));
}

/* False, with the cause, unless queues of this type are known as they are now. */
static bool is_known(const struct queue_watch *watch, enum queue_type type, struct buf *out)
{
    enum kube_watch_state state = queue_watch_state(watch, type);
    /* Older releases of Kueue have cohorts only by name. */
    if (state == KUBE_WATCH_CURRENT || (state == KUBE_WATCH_ABSENT && type == QUEUE_COHORT))
        return true;
    buf_printf(out,
               state == KUBE_WATCH_FORBIDDEN ? "gputide may not list %ss; " RBAC_FIX
               : state == KUBE_WATCH_ABSENT  ? "the cluster does not serve %ss"
                                             : "the list of %ss is not in yet",
               queue_type_name(type));
    return false;
}

static bool is_quota_known(const struct queue_watch *watch, const struct admission *admission,
                           struct buf *out)
{
    const struct queue *queue = queue_of(queue_watch_set(watch), admission);
    if (admission->system == QUEUE_SYSTEM_VOLCANO)
        return is_known(watch, QUEUE_VOLCANO, out);
    if (!admission->current) {
        buf_add_text(out, "Workloads cannot be listed");
        return false;
    }
    return is_known(watch, QUEUE_CLUSTER, out) && is_known(watch, QUEUE_LOCAL, out) &&
           (!queue || !queue->parent || is_known(watch, QUEUE_COHORT, out));
}

static void add_unread_name(struct buf *out, const struct admission *admission)
{
    add_name(out, &(struct queue){
                      .type = admission->system == QUEUE_SYSTEM_VOLCANO ? QUEUE_VOLCANO
                              : admission->queue                        ? QUEUE_CLUSTER
                                                                        : QUEUE_LOCAL,
                      .name = admission->queue         ? admission->queue
                              : admission->local_queue ? admission->local_queue
                                                       : "",
                  });
}

static int room_when_blind(const struct queues *queues, const struct queued_job *queued,
                           const char *cause, struct ceiling *found, struct buf *out)
{
    const struct admission *admission = &queued->admission;
    /*
     * Volcano's default queue has no capability as it is installed, and a role from before gputide
     * read queues must not stop all growth in it.
     */
    bool as_before = admission->system == QUEUE_SYSTEM_VOLCANO &&
                     queues->agent->config->settings->version < 2 &&
                     text_equal(admission->queue, "default") &&
                     queue_watch_state(queues->watches[admission->system], QUEUE_VOLCANO) ==
                         KUBE_WATCH_FORBIDDEN;
    found->blind = true;
    buf_add_text(out, "the quota of ");
    add_unread_name(out, admission);
    buf_printf(out, " is unknown, so the job %s: %s",
               as_before ? "may grow past it" : "does not grow", cause);
    return as_before ? MOST_WORKERS : 0;
}

static int room_in(const struct queues *queues, const struct queued_job *queued,
                   const struct queue *queue, int asked, struct ceiling *found, struct buf *out)
{
    const struct queue_set *set = queue_watch_set(queues->watches[queued->admission.system]);
    struct charges charges = {0};
    bool unsettled = false;
    const struct queued_job *other;
    DL_FOREACH (queues->jobs, other)
        if (other->admission.system == queued->admission.system)
            unsettled |= add_charges(&charges, set, other, other == queued);
    struct scarcest least = find_scarcest(set, queue, queued, &charges);
    struct scarcest reported =
        charges.count ? find_scarcest(set, queue, queued, &(struct charges){0}) : least;
    VEC_CLEAR(&charges);

    if (least.uncertain)
        return room_when_blind(queues, queued,
                               "it or a queue that it shares with cannot be read, or is its own "
                               "parent; see `gputide status`",
                               found, out);
    /* Recent growth may be counted twice. A short wait is cheaper than a step that is too small. */
    if (unsettled && reported.workers > least.workers &&
        asked + least.workers < queued->job->policy->max) {
        add_name(out, least.headroom.queue);
        buf_add_text(out, " has yet to count the growth of a moment ago");
        return 0;
    }
    found->outgrown = reported.workers < asked;
    if (least.resource) {
        /* A job that has nothing is best told what there is for it. */
        bool waits = found->outgrown && !queued_job_holds_any(queued);
        add_quota(out, queue, waits ? &reported : &least, queued->job->policy->borrow);
    } else {
        add_name(out, queue);
        buf_add_text(out, " sets it no limit");
    }
    return least.workers;
}

/* In workers, beyond those that it has `asked` for. */
static int find_room(const struct queues *queues, const struct queued_job *queued, int asked,
                     struct ceiling *found, struct buf *out)
{
    const struct admission *admission = &queued->admission;
    const struct queue_watch *watch = queues->watches[admission->system];
    const struct queue_set *set = queue_watch_set(watch);
    AUTO_BUF cause = BUF(KIB);
    if (admission->system == QUEUE_SYSTEM_VOLCANO &&
        queue_watch_state(watch, QUEUE_VOLCANO) == KUBE_WATCH_ABSENT) {
        buf_add_text(out, "it has a PodGroup of Volcano's, but the cluster has no Queues");
        return MOST_WORKERS;
    }
    if (!is_quota_known(watch, admission, &cause))
        return room_when_blind(queues, queued, buf_text(&cause), found, out);
    const struct queue *queue = queue_of(set, admission);
    if (!queue)
        return room_when_blind(queues, queued, "there is no such queue; create it", found, out);
    found->is_awaited = queue->is_awaited;
    const struct queue *local = queue_find(set, QUEUE_LOCAL, admission->local_queue);
    const struct queue *closed = queue->closed ? queue : local && local->closed ? local : NULL;
    if (!closed)
        return room_in(queues, queued, queue, asked, found, out);
    add_name(out, closed);
    buf_printf(out, " %s", closed->closed);
    return 0;
}

struct ceiling queues_find_ceiling(const struct queues *queues, const struct queued_job *queued)
{
    int asked = 0;
    for (size_t i = 0; i < queued->admission.groups.count; i++)
        asked +=
            int_min(queued_job_asks(queued, i), queued->job->workers.groups.items[i].spec->size);
    AUTO_BUF words = BUF(2 * KIB);
    struct ceiling found = {0};
    if (queued->admission.stopped)
        buf_printf(&words, "Kueue's reason: %s; ", queued->admission.stopped);
    found.size = int_min(asked + find_room(queues, queued, asked, &found, &words), MOST_WORKERS);
    text_copy(found.words, sizeof found.words, buf_text(&words));
    return found;
}
