/*
 * The agent is a small core and a table of modules. A module feeds evaluations or follows their
 * results; the core calls the hooks below in the table's order, and `stop` in reverse. Every hook
 * is optional. What the order has to ensure:
 *
 *   KUBE comes first: the others use its connection, from their start to their stop.
 *   LEASE comes before ALERTS, OVERRIDES and PREEMPTION, which share their records through it.
 *   ALERTS comes before all that raise one as they start or stop.
 *   PLANNER follows OVERRIDES, QUEUES, PRICES, USAGE and PREEMPTION: it plans within the limits,
 * and on the facts, that they have observed. PLANNER follows BUDGETS, whose `decided` clears the
 * cost that the planner's then promises. SHARING is the last to observe: whether a share still
 * holds depends on the whole situation. PLACEHOLDERS follows it, to add the room that it holds.
 *   PLACING follows all that add facts, as it has to know which rule is active.
 *   PROFILES follows all that limit a job, and comes before PLANNER and SHARING, which read it.
 *   DRY_RUN comes before NODES, RECORDER and LEDGER, which read its modelled job.
 */
#pragma once

#include "base/json.h"
#include "base/setting.h"

struct agent;
struct backend;
struct change_report;
struct config;
struct control_request;
struct doctor;
struct log_entry;
struct evaluation;
struct job;
struct needs;
struct pool;
struct source;
struct steps;
struct work_reading;

#define MODULES(X)                                                                                 \
    X(KUBE, kube_module)                                                                           \
    X(LEASE, lease_module)                                                                         \
    X(ALERTS, alerts_module)                                                                       \
    X(OVERRIDES, overrides_module)                                                                 \
    X(ACCESS, access_module)                                                                       \
    X(TIMED_PAUSES, timed_pauses_module)                                                           \
    X(ANNOTATIONS, annotations_module)                                                             \
    X(DEVICES, devices_module)                                                                     \
    X(PREEMPTION, preemption_module)                                                               \
    X(PRICES, prices_module)                                                                       \
    X(USAGE, usage_module)                                                                         \
    X(SCHEDULE, schedule_module)                                                                   \
    X(PAUSES, pauses_module)                                                                       \
    X(HOLDS, holds_module)                                                                         \
    X(QUEUES, queues_module)                                                                       \
    X(BUDGETS, budgets_module)                                                                     \
    X(PROFILES, profiles_module)                                                                   \
    X(PLANNER, planner_module)                                                                     \
    X(SHARING, sharing_module)                                                                     \
    X(PLACING, placing_module)                                                                     \
    X(RESERVATIONS, reservations_module)                                                           \
    X(PLACEHOLDERS, placeholders_module)                                                           \
    X(RAY, ray_module)                                                                             \
    X(RAY_DRAIN, ray_drain_module)                                                                 \
    X(MISSING, missing_module)                                                                     \
    X(ENDINGS, endings_module)                                                                     \
    X(SURVIVAL, survival_module)                                                                   \
    X(JOB_STATUS, job_status_module)                                                               \
    X(DRY_RUN, dry_run_module)                                                                     \
    X(NODES, nodes_module)                                                                         \
    X(RECORDER, recorder_module)                                                                   \
    X(LEDGER, ledger_module)                                                                       \
    X(REPORTS, reports_module)                                                                     \
    X(DIGEST, digest_module)                                                                       \
    X(WEB, web_module)                                                                             \
    X(SYSTEMD, systemd_module)

enum module_id {
#define X(id, name) MODULE_##id,
    MODULES(X)
#undef X
    MODULE_COUNT
};

/* A command of the control socket. The handler must answer, now or later. */
struct route {
    const char *command;
    void (*handle)(void *self, struct control_request *request);
};

enum agent_phase {
    AGENT_RUNNING,
    AGENT_RELOADING,
    AGENT_STOPPING,
};

struct module {
    const struct section *settings; /* its top-level keys */
    const struct backend *backend;  /* if it is one */
    bool needs_pods; /* no hook about one job but `forget` sees one outside Kubernetes */
    /* Checks that span sections. */
    void (*check)(const struct config *config, struct faults *faults);
    /* Adds the permissions that it needs under this configuration. */
    void (*needs)(const struct config *config, struct needs *needs);

    /* The core allocates `self`, and job->module_state[id] for each job, zeroed at these sizes. */
    size_t size, job_size;
    /* If it fails, `stop` is still called. */
    bool (*start)(void *self, struct agent *agent, struct error *error);
    /* agent->config is new. `old` is freed afterwards: keep no pointer into it. */
    void (*reconfigure)(void *self, const struct config *old);
    void (*phase_changed)(void *self, enum agent_phase phase);
    void (*stop)(void *self);

    /* Marks replicas doomed or at risk, before they are counted. */
    void (*mark)(void *self, struct job *job);
    /* In real evaluations only, just before its own `observe`: the place to change its state. */
    void (*update)(void *self, struct job *job, const struct evaluation *evaluation);
    /* Adds to the situation and the facts. It also runs for `explain`, and changes nothing else. */
    void (*observe)(void *self, const struct job *job, struct evaluation *evaluation);
    /* Just before policy_decide(), with job->memory as that will find it. */
    void (*deciding)(void *self, struct job *job, const struct evaluation *evaluation);
    /* After each real evaluation, before anything is written. */
    void (*decided)(void *self, struct job *job, const struct evaluation *evaluation);
    /* A change is about to begin, and not in a dry run. It may put steps that prepare in front. */
    void (*prepare)(void *self, const struct job *job, const struct evaluation *evaluation,
                    struct steps *steps);
    /* What the executor does with a decision that has an action: see change.h. */
    void (*acted)(void *self, struct job *job, const struct change_report *report);
    /* A reading of the job's work, from any source: see signals/work_reading.h. */
    void (*progressed)(void *self, struct job *job, const struct work_reading *reading);
    /* The job is no longer managed. `deleted`: it is gone for good, not merely out of sight. */
    void (*forget)(void *self, struct job *job, bool deleted);
    /* A source has reported a failure. */
    void (*source_failed)(void *self, const struct source *source);
    /* A source warns of a pool until `until`. `why` is a phrase, and is copied. */
    void (*pool_flagged)(void *self, const struct pool *pool, const char *why, msec until);
    /* Sets `at_risk` if nothing should grow into the pool. */
    void (*mark_pool)(void *self, const struct pool *pool, bool *at_risk);
    /* Each entry of the decision log. */
    void (*logged)(void *self, const struct log_entry *entry);

    /* Add fields to `status`, and to a job's row in `status` and `explain`. */
    void (*describe)(void *self, json_t *status);
    void (*describe_job)(void *self, struct job *job, bool in_full, json_t *row);
    /* Adds findings for `doctor`: about one job, or with NULL about the module itself. */
    void (*diagnose)(void *self, struct job *job, const struct evaluation *evaluation,
                     struct doctor *doctor);
    const struct route *routes; /* ends in {0} */
};

#define X(id, name) extern const struct module name;
MODULES(X)
#undef X

extern const struct module *const modules[MODULE_COUNT];

/* Calls one hook of every running module. */
#define MODULES_CALL(agent, hook, ...)                                                             \
    for (int module_ = 0; module_ < MODULE_COUNT; module_++)                                       \
        if ((agent)->modules[module_] && modules[module_]->hook)                                   \
    modules[module_]->hook((agent)->modules[module_], __VA_ARGS__)

/* The same for a hook about one job. */
#define JOB_MODULES_CALL(job, hook, ...)                                                           \
    for (int module_ = 0; module_ < MODULE_COUNT; module_++)                                       \
        if ((job)->agent->modules[module_] && modules[module_]->hook &&                            \
            ((job)->workers.cluster || !modules[module_]->needs_pods))                             \
    modules[module_]->hook((job)->agent->modules[module_], __VA_ARGS__)

/* Adds a line that `status` or `explain` prints under `topic`, to a status or a job's row. */
void module_remark(json_t *described, const char *topic, const char *format, ...) PRINTF(3, 4);
