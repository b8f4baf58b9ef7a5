/* What can be said of any job: whether it can be resized, how far, and at what risk. */
#include "agent/owners/job_checks.h"

#include "agent/api/overview.h"
#include "agent/warnings/unused_annotations.h"
#include "policy/bounds.h"
#include "providers/kube/objects.h"

/* False if the rest of the job's picture means nothing. */
static bool check_state(struct doctor *doctor, const struct job *job,
                        const struct evaluation *evaluation)
{
    enum reason barred = evaluation->situation.barred;
    /* A read-only agent never holds the Lease. */
    if (!barred || barred == REASON_STANDBY)
        return true;
    bool passing =
        barred == REASON_SUSPENDED || barred == REASON_FINISHED || barred == REASON_OPERATOR_BUSY;
    AUTO_FREE char *why = job_describe(job, evaluation);
    doctor_find(doctor, passing ? VERDICT_OK : VERDICT_PROBLEM, reason_name(barred), "%s", why);
    return barred == REASON_OPERATOR_BUSY || barred == REASON_SUSPENDED;
}

static void add_range(struct buf *out, const char *whose, int min, int max)
{
    if (!min && max >= MOST_WORKERS)
        return;
    buf_printf(out, "%s%s ", out->size ? ", " : "", whose);
    if (!min)
        buf_printf(out, "at most %d", max);
    else if (max >= MOST_WORKERS)
        buf_printf(out, "at least %d", min);
    else
        buf_printf(out, "%d to %d", min, max);
}

static void list_limits(struct buf *out, const struct policy *policy,
                        const struct situation *situation)
{
    int min = 0, max = 0;
    for (int i = 0; i < situation->group_count; i++) {
        min += situation->groups[i].min;
        max += situation->groups[i].max;
    }
    add_range(out, "policy", policy->min, policy->max);
    add_range(out, "the job itself", min, max);
    add_range(out, "annotations", situation->own_min, situation->own_max);
    add_range(out, "gang", situation->gang_floor, MOST_WORKERS);
    add_range(out, "hold", situation->hold_min, situation->hold_max);
}

static void check_bounds(struct doctor *doctor, const struct job *job,
                         const struct situation *situation)
{
    struct bounds bounds;
    AUTO_BUF limits = BUF(4 * KIB);
    bounds_of(job->policy, situation, &bounds);
    list_limits(&limits, job->policy, situation);
    if (bounds.step > 1)
        buf_printf(&limits, "%sin steps of %d", limits.size ? ", " : "", bounds.step);
    for (int i = 0; i < bounds.size_count; i++)
        buf_printf(&limits, "%s%d", i ? " " : limits.size ? ", sizes " : "sizes ", bounds.sizes[i]);
    const char *from = limits.size ? limits.data : "nothing limits it";
    int size = situation_size(situation);
    if (bounds.conflict)
        doctor_find(doctor, VERDICT_PROBLEM, "bounds",
                    "no size meets every limit (%s); widen one of them", from);
    else if (!bounds_allow(&bounds, size))
        doctor_find(doctor, VERDICT_WARNING, "bounds",
                    "its size of %d is not allowed (%s), so enforcing would resize it at once, to "
                    "between %d and %d; widen the limits to keep it",
                    size, from, bounds.floor, bounds.cap);
    else if (bounds.floor == bounds.cap)
        doctor_find(doctor, VERDICT_WARNING, "bounds",
                    "it can only have size %d (%s); widen the limits to let it scale", size, from);
    else
        doctor_find(doctor, VERDICT_OK, "bounds", "size %d, free to move from %d to %d (%s)", size,
                    bounds.floor, bounds.cap, from);
}

static const struct replica *top_replica(const struct worker_set *set, int group)
{
    VEC_FOREACH (replica, &set->replicas)
        if (replica->group == group &&
            replica->worker.index == set->groups.items[group].spec->size - 1)
            return replica;
    return NULL;
}

static void check_removal(struct doctor *doctor, const struct job *job, int group)
{
    const struct worker_group *spec = job->workers.groups.items[group].spec;
    const struct replica *top = top_replica(&job->workers, group);
    AUTO_FREE char *where =
        job->workers.groups.count > 1 ? xasprintf("in group %s, ", spec->name) : xstrdup("");
    if (spec->steers_bounds)
        doctor_find(doctor, VERDICT_OK, "shrink",
                    "%sits own autoscaler picks the workers, within the bounds that gputide sets",
                    where);
    else if (spec->removal == REMOVAL_NAMED)
        doctor_find(doctor, VERDICT_OK, "shrink", "%sgputide names the workers to go, doomed first",
                    where);
    else if (spec->removal == REMOVAL_UNSETTLED)
        doctor_find(doctor, VERDICT_OK, "shrink",
                    "%sthe controller removes workers that do not run yet, then any; a notice "
                    "cannot choose the doomed one",
                    where);
    else
        doctor_find(
            doctor, VERDICT_OK, "shrink",
            "%sthe highest index goes%s%s%s; a notice shrinks it only if the doomed workers "
            "are the highest",
            where, top ? " (now " : "", top ? top->name : "", top ? ")" : "");
}

static void check_workers(struct doctor *doctor, const struct job *job,
                          const struct evaluation *evaluation)
{
    const struct situation *situation = &evaluation->situation;
    struct headcount count = situation_count(situation);
    int size = situation_size(situation), unplaced = 0;
    VEC_FOREACH (replica, &job->workers.replicas)
        unplaced += replica->pod->unschedulable != 0;
    if (situation->barred == REASON_SUSPENDED || !size || !situation->counts_workers)
        return;
    AUTO_FREE char *unready = worker_set_describe_unready(&job->workers);
    if (!job->workers.replicas.count)
        doctor_find(doctor, VERDICT_WARNING, "workers",
                    "no pod matches %s; check that the job's operator runs",
                    selector_text(job->workers.groups.items[0].spec->pods));
    else if (unplaced)
        doctor_find(doctor, VERDICT_WARNING, "workers",
                    "%d of %d run, and the scheduler finds no place for %d; add nodes, or let "
                    "pending_timeout (%s) withdraw them",
                    count.running, size, unplaced,
                    duration_format(job->policy->pending_timeout).text);
    else if (overview_missing_workers(situation))
        doctor_find(doctor, VERDICT_WARNING, "workers",
                    "only %d of %d run; unless the others are just starting, see kubectl describe "
                    "on the job and its pods",
                    count.running, size);
    else if (count.doomed)
        doctor_find(doctor, VERDICT_WARNING, "workers",
                    "%d of %d run, but a notice dooms %d; `gputide explain` says what is done",
                    count.running, size, count.doomed);
    else if (unready)
        doctor_find(doctor, VERDICT_WARNING, "workers", "%s", unready);
    else
        doctor_find(doctor, VERDICT_OK, "workers", "%d of %d run", count.running, size);
}

static void check_writers(struct doctor *doctor, const struct workload *workload)
{
    static const char *const reverters[] = {"argocd", "kustomize-controller", "helm-controller",
                                            "fleetagent", "configsync"};
    const char *field = workload->size_field ? workload->size_field : "its size";
    for (size_t i = 0; i < COUNT_OF(reverters); i++) {
        if (text_starts(workload->size_manager, reverters[i])) {
            doctor_find(doctor, VERDICT_WARNING, "writers",
                        "%s is set by %s, which may undo each resize; exclude that field there",
                        field, workload->size_manager);
            return;
        }
    }
    doctor_find(doctor, VERDICT_OK, "writers", "no other autoscaler owns %s%s%s", field,
                workload->size_manager ? ", last set by " : "",
                workload->size_manager ? workload->size_manager : "");
}

static void check_restarts(struct doctor *doctor, const struct job *job,
                           const struct situation *situation)
{
    int allowed = situation->restarts_allowed, reserve = job->policy->restart_reserve;
    if (allowed < 0)
        return;
    if (allowed <= reserve)
        doctor_find(doctor, VERDICT_WARNING, "restarts",
                    "its launcher survives %d restart%s and restart_reserve keeps %d, so no rule "
                    "may shrink it; raise maxRestarts or torchrun's --max-restarts",
                    allowed, text_plural(allowed), reserve);
    else
        doctor_find(doctor, VERDICT_OK, "restarts",
                    "its launcher survives %d in all; each shrink costs one, and %d %s kept for "
                    "failures",
                    allowed, reserve, reserve == 1 ? "is" : "are");
}

static void check_host(struct doctor *doctor, const struct job *job)
{
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->worker.is_host && replica->node && replica->node->pool.spot)
            doctor_find(
                doctor, VERDICT_WARNING, "host",
                "the rendezvous host, %s, is on the spot node %s, and losing it stops every "
                "worker; keep the store on an on-demand node",
                replica->name, replica->node_name);
}

static void check_resizing(struct doctor *doctor, const struct job *job,
                           const struct evaluation *evaluation)
{
    const struct situation *situation = &evaluation->situation;
    check_workers(doctor, job, evaluation);
    for (int group = 0; group < situation->group_count; group++)
        check_removal(doctor, job, group);
    check_writers(doctor, job->workload);
    check_restarts(doctor, job, situation);
    check_host(doctor, job);
}

void doctor_check_job(struct doctor *doctor, struct job *job, const struct evaluation *evaluation)
{
    const struct situation *situation = &evaluation->situation;
    if (check_state(doctor, job, evaluation)) {
        check_bounds(doctor, job, situation);
        if (situation->size_is_floor)
            doctor_find(doctor, VERDICT_OK, "workers",
                        "its size is a floor, and its own autoscaler runs %d",
                        situation_running(situation));
        else
            check_resizing(doctor, job, evaluation);
        if (situation->paused)
            doctor_find(doctor, VERDICT_OK, "paused",
                        "while gputide/pause holds, not even a reclaim notice resizes it");
        if (*evaluation->gang.why)
            doctor_find(doctor, VERDICT_OK, "gang", "%s", evaluation->gang.why);
        JOB_MODULES_CALL(job, diagnose, job, evaluation, doctor);
    } else {
        annotations_diagnose_barred(doctor, job, evaluation);
    }
    VEC_FOREACH (warning, &job->workload->warnings)
        doctor_find(doctor, VERDICT_WARNING, "job", "%s", *warning);
}
