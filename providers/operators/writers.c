#include "providers/operators/writers.h"

#include "providers/operators/reading.h"
#include "providers/operators/store.h"

#include <string.h>

#define KUEUE "kueue.x-k8s.io"

static char *scale_target(const json_t *object)
{
    return xstrdup(json_text_at(object, "spec.scaleTargetRef.name"));
}

static char *controller_name(const json_t *object)
{
    return xstrdup(json_text_at(reading_controller(object), "name"));
}

static const char *const scaler_paths[] = {"spec.scaleTargetRef", "metadata.ownerReferences", NULL};

const struct relation hpa_relation = {
    .api_kind = "HorizontalPodAutoscaler",
    .resource = {"autoscaling", "v2", "horizontalpodautoscalers"},
    .paths = scaler_paths,
    .filed_under = scale_target,
    .why = "to leave alone the jobs that an HPA resizes",
};

const struct relation keda_relation = {
    .api_kind = "ScaledObject",
    .resource = {"keda.sh", "v1alpha1", "scaledobjects"},
    .paths = scaler_paths,
    .filed_under = scale_target,
    .why = "to leave alone the jobs that KEDA resizes",
};

/* A finished Workload holds no quota, and an elastic job leaves one behind each time it grows. */
static char *owner_unless_finished(const json_t *object)
{
    return reading_condition(object, "Finished") ? NULL : controller_name(object);
}

static const char *const kueue_paths[] = {
    "metadata.annotations.kueue.x-k8s.io/elastic-job*",
    "metadata.ownerReferences",
    "spec.queueName",
    "spec.podSets.name",
    "spec.podSets.count",
    "spec.podSets.template.spec.schedulingGates",
    "status.admission.clusterQueue",
    "status.admission.podSetAssignments.name",
    "status.admission.podSetAssignments.count",
    "status.admission.podSetAssignments.flavors",
    "status.admission.podSetAssignments.resourceUsage",
    "status.conditions.type",
    "status.conditions.status",
    "status.conditions.reason",
    NULL,
};

#define KUEUE_RELATION(version)                                                                    \
    {                                                                                              \
        .api_kind = "Workload", .resource = {KUEUE, version, "workloads"}, .paths = kueue_paths,   \
        .filed_under = owner_unless_finished, .why = "to learn what Kueue has admitted",           \
    }
const struct relation kueue_relation = KUEUE_RELATION("v1beta2");
const struct relation older_kueue_relation = KUEUE_RELATION("v1beta1");

#define KUEUE_OWNS "Kueue owns its size, and would stop and requeue it after a resize"

static const char *kueue_verdict(const struct workload *workload)
{
    if (workload->kind->kueue_resizes)
        return KUEUE_OWNS "; create it with the annotation " KUEUE "/elastic-job: \"true\", and "
                          "without job-min-parallelism, under Kueue's feature gate " KUEUE_GATE;
    return KUEUE_OWNS "; Kueue can resize only a Job, RayCluster, RayJob or Deployment";
}

/* Kueue marks a Workload only while its gate is on. Its first releases marked just the pods. */
static bool is_elastic_workload(const struct relation *relation, const json_t *object)
{
    if (text_equal(reading_annotation(object, KUEUE "/elastic-job"), "true"))
        return true;
    const json_t *first = json_array_get(json_at(object, "spec.podSets"), 0), *gate;
    size_t i;
    json_array_foreach (json_at(first, "template.spec.schedulingGates"), i, gate)
        if (relation == &older_kueue_relation && IS_AMONG(gate, "name", KUEUE "/elastic-job"))
            return true;
    return false;
}

static const char *kueue_claim(const struct workload *workload, const struct relation *relation,
                               const json_t *object)
{
    if (!text_equal(json_text_at(reading_controller(object), "uid"), workload->uid))
        return NULL;
    if (!workload->details->elastic_under_kueue)
        return kueue_verdict(workload);
    /* A job that is stopped already loses nothing when its growth is given back. */
    if (is_elastic_workload(relation, object) || workload->details->state == WORKLOAD_SUSPENDED)
        return NULL;
    return KUEUE_OWNS ": it ignores the elastic-job annotation; turn on Kueue's feature "
                      "gate " KUEUE_GATE ", and create the job again";
}

struct kueue_ties writers_kueue_ties(const struct workload *workload)
{
    const struct watched_type *feed = record_feed_of(record_of(workload), &kueue_relation);
    if (feed->settled == KUBE_WATCH_ABSENT)
        feed = record_feed_of(record_of(workload), &older_kueue_relation);
    return (struct kueue_ties){
        .relation = feed->relation,
        .state = feed->settled == KUBE_WATCH_ABSENT ? feed->settled : kube_watch_state(feed->watch),
        .local_queue = labels_get(workload->labels, KUEUE "/queue-name"),
        .annotated = workload->details->elastic_under_kueue,
        .by_pod = workload->kind == &deployment_kind,
    };
}

json_t *writers_kueue_workloads(const struct workload *workload, const struct kube_pod *pod)
{
    const struct record *record = record_of(workload);
    const struct relation *relation = writers_kueue_ties(workload).relation;
    const struct name_index *by_name =
        pod ? name_index_find(record->feed->catalog, pod->namespace, pod->name) : record->by_name;
    json_t *found = json_array();
    const struct related *related;
    LL_FOREACH (by_name ? by_name->related : NULL, related) {
        AUTO_JSON *object = related->feed->relation == relation ? related_object(related) : NULL;
        if (!text_equal(json_text_at(reading_controller(object), "uid"),
                        pod ? pod->uid : workload->uid))
            continue;
        json_set_bool(object, "elastic", is_elastic_workload(relation, object));
        json_array_append(found, object);
    }
    return found;
}

void writers_read(struct workload *workload, const json_t *object)
{
    const json_t *owner = reading_controller(object);
    const char *owner_name = json_text_at(owner, "name");
    /* These parents write their children's size, or depend on it. */
    if (owner_name && IS_AMONG(owner, "kind", "JobSet", "MPIJob", "TrainJob", "TrainingJob",
                               "RayService", "LeaderWorkerSet", "ScaledJob", "AppWrapper")) {
        reading_verdict(workload, WORKLOAD_OTHER_WRITER,
                        "it is part of the %s %s, which owns its size; select that instead",
                        json_text_at(owner, "kind"), owner_name);
        reading_no_stop(workload, "it is part of another job; select that instead");
    }

    bool elastic = workload->kind->kueue_resizes &&
                   text_equal(reading_annotation(object, KUEUE "/elastic-job"), "true") &&
                   !reading_annotation(object, KUEUE "/job-min-parallelism");
    bool queued = reading_label(object, KUEUE "/queue-name");
    workload->details->elastic_under_kueue = elastic;
    /* Kueue admits a Deployment's pods one by one. */
    if (queued && !elastic && workload->kind != &deployment_kind)
        reading_verdict(workload, WORKLOAD_OTHER_WRITER, "%s", kueue_verdict(workload));
    if (queued && elastic && workload->kind == &ray_job_kind &&
        !json_true_at(object, "spec.rayClusterSpec.enableInTreeAutoscaling"))
        reading_verdict(workload, WORKLOAD_OTHER_WRITER,
                        "Kueue does not follow the size of its RayCluster, so added workers would "
                        "never start; create it with enableInTreeAutoscaling: true");
    /* Kueue itself suspends the job and picks its nodes. */
    if (queued || elastic) {
        workload->can_steer = workload->can_suspend = false;
        reading_no_stop(workload, "Kueue decides when it is stopped and started");
    }
}

/* The version is left out, and KEDA's defaults are filled in. */
static bool is_target(const struct workload *workload, const json_t *target)
{
    const char *kind = json_text_at(target, "kind"), *version = json_text_at(target, "apiVersion");
    const char *group = workload->kind->resource.group;
    return text_equal(kind ? kind : "Deployment", workload->api_kind) &&
           (!version || (text_starts(version, group) && version[strlen(group)] == '/'));
}

char *writers_claim(const struct workload *workload, const struct relation *relation,
                    const json_t *object)
{
    const json_t *owner = reading_controller(object);
    if (relation == &kueue_relation || relation == &older_kueue_relation)
        return xstrdup(kueue_claim(workload, relation, object));
    if ((relation != &hpa_relation && relation != &keda_relation) ||
        !is_target(workload, json_at(object, "spec.scaleTargetRef")))
        return NULL;
    bool through_keda = text_equal(json_text_at(owner, "kind"), keda_relation.api_kind);
    const char *name =
        through_keda ? json_text_at(owner, "name") : json_text_at(object, "metadata.name");
    return xasprintf("%s %s owns its size; delete that to hand it over",
                     through_keda || relation == &keda_relation ? "KEDA's ScaledObject"
                                                                : "the HorizontalPodAutoscaler",
                     name ? name : "");
}
