#include "providers/operators/kinds/kubeflow.h"

#include "base/number.h"
#include "providers/operators/reading.h"
#include "providers/operators/writes.h"

#include <ctype.h>

#define SUSPEND "spec.runPolicy.suspend"

static const char *role_key(const json_t *object, const char *specs, const char *role)
{
    const char *key;
    const json_t *spec;
    json_object_foreach (json_at(object, specs), key, spec)
        if (text_equal_nocase(key, role) && json_is_object(spec))
            return key;
    return NULL;
}

const json_t *kubeflow_role(const json_t *object, const char *specs, const char *role)
{
    const char *key = role_key(object, specs, role);
    return key ? json_object_get(json_at(object, specs), key) : NULL;
}

static void read_gang(struct workload *workload, const json_t *object, const char *specs)
{
    struct details *details = workload->details;
    const char *role;
    const json_t *spec;
    json_object_foreach (json_at(object, specs), role, spec)
        if (!text_equal_nocase(role, "Worker"))
            details->other_pods = int_min(
                details->other_pods + reading_size(workload, spec, "replicas", 1), MOST_WORKERS);
    details->gang_minimum =
        reading_bound(workload, object, "spec.runPolicy.schedulingPolicy.minAvailable", 0);
    details->gang_follows = !details->gang_minimum && !details->gang_name;
    if (!details->gang_name)
        details->gang_name = xstrdup(workload->name);
}

static void note_template(struct workload *workload, const char *specs, const char *role)
{
    AUTO_FREE char *path = xasprintf("%s.%s.template", specs, role);
    text_list_add(&workload->details->templates, path);
}

struct worker_group *kubeflow_read(struct workload *workload, const json_t *object,
                                   const char *specs, const char *operator_name,
                                   const char *role_label)
{
    reading_ending_on(workload, object, "Succeeded", ENDING_SUCCEEDED);
    reading_ending_on(workload, object, "Failed", ENDING_FAILED);
    reading_suspension(workload, object, SUSPEND);
    workload->can_steer = true;
    const char *key = role_key(object, specs, "Worker");
    if (!key) {
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC, "%s has no Worker", specs);
        return NULL;
    }
    AUTO_FREE char *field = xasprintf("%s.%s.replicas", specs, key);
    const json_t *template = json_at(kubeflow_role(object, specs, key), "template");
    struct worker_group *group =
        reading_group(workload, "worker", reading_size(workload, object, field, 1), template);
    /* These operators refuse a job without workers, or stop looking after it. */
    group->min = 1;
    selector_require(group->pods, KUBEFLOW_LABEL("job-name"), workload->name);
    selector_require(group->pods, role_label, "worker");
    if (operator_name)
        selector_require(group->pods, KUBEFLOW_LABEL("operator-name"), operator_name);
    reading_size_field(workload, object, field);
    note_template(workload, specs, key);
    read_gang(workload, object, specs);
    return group;
}

static void add_role(struct workload *workload, const char *specs, const char *role,
                     const json_t *spec)
{
    AUTO_FREE char *name = xstrdup(role);
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    struct worker_group *group = reading_group(
        workload, name, reading_size(workload, spec, "replicas", 1), json_at(spec, "template"));
    selector_require(group->pods, KUBEFLOW_LABEL("job-name"), workload->name);
    selector_require(group->pods, KUBEFLOW_LABEL("replica-type"), name);
    note_template(workload, specs, role);
    launcher_read_shutdown(workload, json_at(spec, "template"));
}

void kubeflow_read_fixed(struct workload *workload, const struct view *view)
{
    const char *key, *role;
    const json_t *roles, *spec;
    json_object_foreach (json_at(view->object, "spec"), key, roles) {
        AUTO_FREE char *specs = xasprintf("spec.%s", key);
        json_object_foreach ((json_t *)roles, role, spec)
            if (text_ends(key, "ReplicaSpecs") && !text_equal_nocase(role, "Worker"))
                add_role(workload, specs, role, spec);
    }
}

struct worker_group *kubeflow_read_elastic(struct workload *workload, const json_t *object,
                                           const char *specs)
{
    struct worker_group *group =
        kubeflow_read(workload, object, specs, NULL, KUBEFLOW_LABEL("replica-type"));
    if (!group)
        return NULL;
    int least = reading_bound(workload, object, "spec.elasticPolicy.minReplicas", -1);
    int most = reading_bound(workload, object, "spec.elasticPolicy.maxReplicas", -1);
    /* The operator lets a missing bound copy the other. */
    if (least < 0 || most < 0 || least == most) {
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                        "it has no range of sizes; set spec.elasticPolicy.minReplicas below "
                        "maxReplicas");
    } else {
        group->min = int_max(group->min, least);
        group->max = most;
        workload->declared = true;
    }
    const char *restart = json_text_at(kubeflow_role(object, specs, "Worker"), "restartPolicy");
    if (text_equal(restart, "Never") || text_equal(restart, "ExitCode"))
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                        "under restartPolicy %s the operator can fail the job when a worker is "
                        "removed; give the workers restartPolicy: OnFailure",
                        restart);
    return group;
}

void kubeflow_read_launchers(struct workload *workload, struct launch *launch, const json_t *object,
                             const char *specs, const json_t *workers)
{
    const char *role;
    const json_t *spec;
    launch_add_workers(launch, workload, workers);
    json_object_foreach (json_at(object, specs), role, spec)
        if (!text_equal_nocase(role, "Worker"))
            launch_add_others(launch, workload, reading_size(workload, spec, "replicas", 1),
                              json_at(spec, "template"));
    launch_conclude(launch, workload);
    /* A higher limit counts only containers' restarts, and the operator's own retries. */
    if (json_int_at(object, "spec.runPolicy.backoffLimit", -1) == 0)
        reading_eviction_harm(workload, "with runPolicy.backoffLimit at 0, the operator can fail "
                                        "it over an evicted worker; raise or remove that limit");
}

void kubeflow_warn_of_halving(struct workload *workload, const json_t *template)
{
    if (launcher_may_exit_cleanly(template))
        reading_warn(workload, "if a shrink removes half of its workers and they exit with 0, the "
                               "operator ends it as Succeeded; " EXIT_WITH_ERROR);
}

void kubeflow_shed_failed(struct workload *workload, const json_t *object)
{
    workload->sheds_lost = json_int_at(object, "status.replicaStatuses.Worker.failed", 0) > 0;
}

bool kubeflow_write(const struct workload *workload, const struct view *view,
                    const struct resize *resize, struct writes *writes, struct error *error)
{
    (void)view, (void)error;
    struct write *patch = writes_patch_job(writes, KUBE_MERGE_PATCH, workload, resize);
    if (resize->suspension != SUSPENSION_BEGIN && !workload->restartable)
        write_set(patch, json_integer(resize->sizes[0]), "%s", workload->size_field);
    for (size_t i = 0; i < workload->groups.count; i++)
        if (reading_trains(workload, &workload->groups.items[i]))
            write_steering(patch, resize, &workload->groups.items[i],
                           workload->details->templates.items[i]);
    write_suspension(patch, resize, SUSPEND);
    return true;
}
