/*
 * Volcano does not tell a pod that a shrink removes from one that is lost. Such a pod raises
 * PodFailed if it exits with an error, and PodEvicted once it is gone. Every restart that a policy
 * asks for, even of one pod, counts against maxRetry.
 */
#include "providers/operators/kinds/volcano_policies.h"

#include "base/number.h"
#include "providers/operators/launcher.h"
#include "providers/operators/reading.h"
#include "providers/operators/total_bounds.h"

enum {
    DEFAULT_MAX_RETRY = 3
};

static bool names_event(const json_t *policy, const char *name)
{
    const json_t *event;
    size_t i;
    json_array_foreach (json_at(policy, "events"), i, event)
        if (text_equal(json_string_value(event), name))
            return true;
    return IS_AMONG(policy, "event", name);
}

static bool applies(const json_t *policy, const char *event, int exit_code)
{
    if (exit_code && json_int_at(policy, "exitCode", 0) == exit_code)
        return true;
    return (names_event(policy, event) || names_event(policy, "*")) &&
           (json_at(policy, "timeout") || !text_equal(event, "PodPending"));
}

/* The first policy that applies wins, and the task's come first. NULL if it does nothing. */
static const json_t *policy_for(const json_t *job, const json_t *task, const char *event,
                                int exit_code)
{
    const json_t *lists[] = {json_at(task, "policies"), json_at(job, "spec.policies")}, *policy;
    size_t j;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        json_array_foreach (lists[i], j, policy)
            if (applies(policy, event, exit_code))
                return json_text_at(policy, "action") &&
                               !IS_AMONG(policy, "action", "ResumeJob", "SyncJob")
                           ? policy
                           : NULL;
    return NULL;
}

/* Returns 1 if the event costs a retry and no more. */
static int weigh_event(struct workload *workload, const json_t *job, const json_t *task,
                       const char *event, int exit_code)
{
    const json_t *policy = policy_for(job, task, event, exit_code);
    if (!policy || IS_AMONG(policy, "action", "RestartPod"))
        return policy != NULL;
    const char *action = json_text_at(policy, "action");
    if (json_int_at(policy, "exitCode", 0) == exit_code && exit_code)
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                        "a worker that a shrink removes can exit with %d, which its policies "
                        "answer with %s; remove that policy",
                        exit_code, action);
    else
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                        "a shrink raises %s, which its policies answer with %s; remove that policy",
                        event, action);
    return 0;
}

static void warn_of_exit_codes(struct workload *workload, const json_t *policies)
{
    const json_t *policy;
    size_t i;
    json_array_foreach (policies, i, policy)
        if (json_int_at(policy, "exitCode", 0) && json_text_at(policy, "action"))
            reading_warn(workload,
                         "its policies answer the exit code %lld with %s, also in a worker that a "
                         "shrink removes; make sure that SIGTERM never leads to that code",
                         (long long)json_int_at(policy, "exitCode", 0),
                         json_text_at(policy, "action"));
}

static void warn_of_task(struct workload *workload, const json_t *job, const json_t *task)
{
    warn_of_exit_codes(workload, json_at(task, "policies"));
    warn_of_exit_codes(workload, json_at(job, "spec.policies"));
    const json_t *policy = policy_for(job, task, "TaskCompleted", 0);
    if (policy && launcher_may_exit_cleanly(json_at(task, "template")))
        reading_warn(workload,
                     "if a shrink removes half of its workers and they exit with 0, its policies "
                     "answer with %s; " EXIT_WITH_ERROR,
                     json_text_at(policy, "action"));
    policy = policy_for(job, task, "PodPending", 0);
    if (policy)
        reading_warn(workload,
                     "its policies answer a worker that stays Pending with %s, also a new one; "
                     "keep pending_timeout below that policy's timeout",
                     json_text_at(policy, "action"));
    policy = policy_for(job, NULL, "Unknown", 0);
    if (policy)
        reading_warn(workload,
                     "growth that finds no room can raise the event Unknown, which its policies "
                     "answer with %s; use growth = \"fit\"",
                     json_text_at(policy, "action"));
}

/* Returns the retries that one departure costs. */
static int read_task(struct workload *workload, const json_t *job, const json_t *task)
{
    int on_failure = 0, on_eviction = weigh_event(workload, job, task, "PodEvicted", 0);
    for (const int *code = stopped_exit_codes; *code; code++)
        on_failure |= weigh_event(workload, job, task, "PodFailed", *code);
    warn_of_task(workload, job, task);
    return on_failure + on_eviction;
}

/* It stays small enough for every worker to leave before the retries run out. */
static void read_retries(struct workload *workload, const json_t *job, int size, int cost)
{
    int most = reading_bound(workload, job, "spec.maxRetry", 0);
    most = most ? most : DEFAULT_MAX_RETRY;
    int left = most - reading_bound(workload, job, "status.retryCount", 0);
    int departures = (left - 1) / cost;
    if (departures < size)
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                        "its policies answer each worker that leaves with RestartPod, which counts "
                        "against maxRetry, and only %d of %d are left; create it with a far higher "
                        "maxRetry",
                        int_max(left, 0), most);
    total_bounds_apply(workload, NULL, 0, departures);
    reading_spare_failures(workload, departures);
}

void volcano_policies_read(struct workload *workload, const json_t *job)
{
    const json_t *tasks = json_at(job, "spec.tasks");
    int cost = 0, size = 0;
    if (workload->groups.count > MOST_GROUPS)
        return;
    VEC_FOREACH (group, &workload->groups) {
        const json_t *task = json_array_get(tasks, reading_place(tasks, "name", group->name));
        cost = int_max(cost, read_task(workload, job, task));
        size += group->size;
    }
    if (cost)
        read_retries(workload, job, size, cost);
    /* With fewer pods than that, it would fail at its end. */
    int successes = reading_bound(workload, job, "spec.minSuccess", 0);
    total_bounds_apply(workload, NULL, successes - workload->details->other_pods, MOST_WORKERS);
}

bool volcano_policies_answer_stop(const json_t *job, const json_t *task)
{
    for (const int *code = stopped_exit_codes; *code; code++)
        if (policy_for(job, task, "PodFailed", *code))
            return true;
    return policy_for(job, task, "PodEvicted", 0);
}

static bool has_action(const json_t *policies, const char *action)
{
    return reading_place(policies, "action", action) < json_array_size(policies);
}

bool volcano_policies_take(const json_t *job, const char *action)
{
    const json_t *task;
    size_t i;
    json_array_foreach (json_at(job, "spec.tasks"), i, task)
        if (has_action(json_at(task, "policies"), action))
            return true;
    return has_action(json_at(job, "spec.policies"), action);
}
