#include "agent/actions/ray_drain.h"

#include "agent/core/findings.h"
#include "policy/migration/migration.h"
#include "providers/kube/objects.h"

#include <string.h>

#define DEFAULT_GCS "http://{cluster}-head-svc.{namespace}.svc:6379"

/* How often Ray Train looks for draining nodes. */
static const msec ray_train_poll = 5 * SECOND;
/* KubeRay replaces a drained worker that exits, and the same shrink must not drain that one too. */
static const msec rest_after_wait = MINUTE;

struct drain_settings {
    struct origin origin;
    const char *gcs;
};

struct top_settings {
    struct origin origin;
    struct drain_settings *ray_drain;
};

static char *fill_in(const char *pattern, const char *cluster, const char *namespace)
{
    struct buf url = BUF(4 * KIB);
    while (*pattern) {
        bool is_cluster = text_starts(pattern, "{cluster}");
        if (is_cluster || text_starts(pattern, "{namespace}")) {
            buf_add_url_encoded(&url, is_cluster ? cluster : namespace);
            pattern = strchr(pattern, '}') + 1;
        } else {
            buf_add(&url, pattern++, 1);
        }
    }
    return buf_take(&url);
}

static void check_settings(void *values, struct faults *faults)
{
    const struct drain_settings *settings = values;
    AUTO_FREE char *url = fill_in(settings->gcs, "name", "name");
    AUTO_FREE char *host = strpbrk(url, "{}") ? NULL : http_url_host(url);
    if (!host)
        setting_fault(faults, settings, "gcs",
                      "gcs: \"%.80s\" is not an address; write one such as \"" DEFAULT_GCS "\"",
                      settings->gcs);
}

static const struct section drain_section = {
    .name = "ray_drain",
    .size = sizeof(struct drain_settings),
    .settings =
        (const struct setting[]){
            {SETTING(struct drain_settings, gcs, TEXT), .fallback = DEFAULT_GCS},
            {0},
        },
    .check = check_settings,
};

static const struct section top_section = {
    .name = "ray_drain",
    .size = sizeof(struct top_settings),
    .settings =
        (const struct setting[]){
            {SETTING(struct top_settings, ray_drain, GROUP), .section = &drain_section},
            {0},
        },
};

static const struct drain_settings *settings_of(const struct job *job)
{
    return ((const struct top_settings *)config_values(job->agent->config, &top_section))
        ->ray_drain;
}

/* NULL unless it is one of KubeRay's workers. */
static const char *cluster_of(const struct kube_pod *pod)
{
    return pod && text_equal(labels_get(pod->labels, "ray.io/node-type"), "worker")
               ? labels_get(pod->labels, "ray.io/cluster")
               : NULL;
}

char *ray_drain_url(const struct job *job, const struct replica *replica)
{
    if (!replica->pod)
        return xstrdup(job->workers.gcs_url);
    const char *cluster = settings_of(job) ? cluster_of(replica->pod) : NULL;
    return cluster ? fill_in(settings_of(job)->gcs, cluster, replica->pod->namespace) : NULL;
}

static const char *uid_of(const struct replica *replica)
{
    return replica->pod ? replica->pod->uid : replica->name;
}

/* A container that restarts is a new Ray node, which knows of no drain. */
static wall_time life_of(const struct replica *replica)
{
    return replica->pod ? replica->pod->started : 0;
}

static bool is_draining(const struct ray_drains *drains, const struct replica *replica)
{
    const json_t *life = json_object_get(drains->told, uid_of(replica));
    return life && json_integer_value(life) == life_of(replica);
}

static bool is_up(const struct replica *replica)
{
    return replica->worker.state == WORKER_RUNNING && replica->ready;
}

static bool is_in(const struct step *step, const struct replica *replica)
{
    VEC_FOREACH (worker, &step->workers)
        if (text_equal(worker->uid, uid_of(replica)))
            return true;
    return false;
}

/* The workers that are doomed, or else those that `removal` names. */
static void choose(const struct job *job, const struct step *removal, struct step *drain)
{
    const struct ray_drains *drains = ray_drains_of(job);
    VEC_FOREACH (replica, &job->workers.replicas) {
        bool goes =
            removal ? is_in(removal, replica)
                    : replica->worker.doomed || json_object_get(drains->reported, replica->name);
        if (goes && is_up(replica) && !is_draining(drains, replica) && !is_in(drain, replica) &&
            (!replica->pod || cluster_of(replica->pod)))
            VEC_PUSH(&drain->workers,
                     (struct step_worker){xstrdup(replica->name), xstrdup(uid_of(replica))});
    }
}

/* That its size is not gputide's to change is no reason to keep a notice from Ray. */
static bool may_drain(const struct job *job, const struct situation *situation)
{
    enum reason bar = situation->barred;
    return (job->workers.cluster ? settings_of(job) != NULL : job->workers.gcs_url != NULL) &&
           (!bar || bar == REASON_UNDECLARED || bar == REASON_NOT_ELASTIC ||
            bar == REASON_OTHER_WRITER || bar == REASON_BAD_ANNOTATION) &&
           !gate_is_standby(&job->agent->env.gate) && !situation->paused;
}

bool ray_drain_propose(const struct job *job, const struct evaluation *evaluation,
                       struct intent *intent)
{
    if (intent->stopped || !may_drain(job, &evaluation->situation))
        return false;
    const struct ray_drains *drains = ray_drains_of(job);
    struct step drain = {.type = STEP_DRAIN};
    choose(job, NULL, &drain);
    if (!drain.workers.count && intent->steps.count &&
        (!drains->until || evaluation->now >= drains->until + rest_after_wait))
        choose(job, &intent->steps.items[0], &drain);
    if (!drain.workers.count)
        return false;
    steps_clear(&intent->steps);
    intent->steps.items[intent->steps.count++] = drain;
    intent->decision = (struct decision){
        .action = ACTION_DRAIN, .reason = REASON_RAY_DRAIN, .trigger = REASON_RAY_DRAIN};
    return true;
}

static bool is_awaited(const struct ray_drains *drains, const struct replica *replica)
{
    return is_up(replica) && is_draining(drains, replica) &&
           text_list_has(&drains->awaited, uid_of(replica));
}

msec ray_drain_wait(const struct job *job, const struct evaluation *evaluation)
{
    const struct ray_drains *drains = ray_drains_of(job);
    const struct decision *decision = &evaluation->decision;
    msec deadline = evaluation->situation.deadline;
    msec until = time_earliest(drains->until, deadline ? deadline - MIGRATION_MARGIN : 0);
    if (!job->workers.cluster || !drains->until || evaluation->now >= until ||
        (decision->action == ACTION_RESIZE && decision->target > decision->size))
        return 0;
    VEC_FOREACH (replica, &job->workers.replicas)
        if (is_awaited(drains, replica))
            return until;
    return 0;
}

void ray_drain_note(struct job *job, const struct step *step, bool waits)
{
    struct ray_drains *drains = ray_drains_of(job);
    json_t *told = json_object();
    struct text_list awaited = {0};
    VEC_FOREACH (replica, &job->workers.replicas) {
        const char *uid = uid_of(replica);
        json_t *before = json_object_get(drains->told, uid);
        bool begins = waits && !before && is_in(step, replica);
        if (begins || is_awaited(drains, replica))
            text_list_add(&awaited, uid);
        if (begins)
            drains->until = drains->next_until;
        if (is_in(step, replica))
            json_set_int(told, uid, life_of(replica));
        else
            json_object_set(told, uid, before);
    }
    VEC_FOREACH (worker, &step->workers)
        json_object_del(drains->reported, worker->name);
    json_decref(drains->told);
    text_list_clear(&drains->awaited);
    drains->told = told;
    drains->awaited = awaited;
}

static void acted(void *self, struct job *job, const struct change_report *report)
{
    (void)self;
    if (report->status != CHANGE_BEGUN || report->decision->action != ACTION_DRAIN)
        return;
    struct ray_drains *drains = ray_drains_of(job);
    const struct situation *situation = &report->evaluation->situation;
    drains->next_until =
        report->evaluation->now + ray_train_poll + migration_save_time(job->policy, situation);
    drains->deadline = situation_count(situation).doomed ? situation->deadline
                       : job->workers.cluster            ? drains->next_until
                                                         : 0;
    const char *node;
    const json_t *deadline;
    json_object_foreach (drains->reported, node, deadline)
        drains->deadline = time_earliest(drains->deadline, json_integer_value(deadline));
}

const struct job *change_drain_machine(struct agent *agent, const char *machine, msec deadline)
{
    for (struct job *job = agent_next_job(agent, NULL); job; job = agent_next_job(agent, job)) {
        if (!job->workers.gcs_url)
            continue;
        struct evaluation evaluation;
        job_survey(job, &evaluation, false);
        struct ray_drains *drains = ray_drains_of(job);
        bool found = false;
        VEC_FOREACH (replica, &job->workers.replicas) {
            if (!text_equal(replica->name, machine) && !text_equal(replica->address, machine))
                continue;
            drains->reported = drains->reported ? drains->reported : json_object();
            /* A new notice is another try. */
            json_object_del(drains->told, replica->name);
            json_set_int(drains->reported, replica->name, deadline);
            found = true;
        }
        if (found) {
            job_touch_urgently(job);
            return job;
        }
    }
    return NULL;
}

static void forget(void *self, struct job *job, bool deleted)
{
    (void)self, (void)deleted;
    struct ray_drains *drains = ray_drains_of(job);
    json_decref(drains->told);
    json_decref(drains->reported);
    text_list_clear(&drains->awaited);
    free(drains->failure);
}

static void diagnose(void *self, struct job *job, const struct evaluation *evaluation,
                     struct doctor *doctor)
{
    (void)self, (void)evaluation;
    if (job && !settings_of(job) && job->policy->on_preemption == ON_PREEMPTION_MIGRATE &&
        job->workers.replicas.count && cluster_of(job->workers.replicas.items[0].pod))
        doctor_find(doctor, VERDICT_WARNING, "Ray",
                    "Ray Train hears of no notice or shrink before its worker is stopped; add "
                    "`ray_drain = {};` if this host can reach the head");
}

static void describe_job(void *self, struct job *job, bool in_full, json_t *row)
{
    (void)self;
    if (in_full && ray_drains_of(job)->failure)
        module_remark(row, "ray", "the last drain failed: %s", ray_drains_of(job)->failure);
}

const struct module ray_drain_module = {
    .settings = &top_section,
    .job_size = sizeof(struct ray_drains),
    .acted = acted,
    .forget = forget,
    .describe_job = describe_job,
    .diagnose = diagnose,
};
