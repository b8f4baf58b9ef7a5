/*
 * The service. It keeps one `struct job` for each job that a policy selects, and evaluates a job
 * whenever something that it depends on changes. job_evaluate() in job.c is one evaluation.
 *
 * The core knows no source of facts and no system that runs jobs. It reaches the other folders only
 * through the interfaces here: module.h, backend.h, change.h, alert.h, control.h and findings.h.
 */
#pragma once

#include "agent/core/config.h"
#include "agent/core/job.h"
#include "agent/journal/journal.h"
#include "providers/kube/node_pools.h"

struct agent_options {
    /* Instead of the configured cluster. */
    const struct kube_transport *transport;
    /*
     * Only look, beside a running service: a dry run with the journal in memory. It opens no
     * socket, reads no queue and sends no alert.
     */
    bool read_only;
    /* Optional: hears each entry of the decision log, which is then not printed. */
    void (*logged)(void *context, const struct log_entry *entry);
    void *context;
};

/* How long a stop or a reload waits for moves. The service's unit allows ten seconds for a stop. */
#define LONGEST_WIND_DOWN (7 * SECOND)

struct agent {
    struct env env;
    struct agent_options options;
    struct config *config;
    struct journal *journal;
    struct control *control; /* NULL for a read-only agent and on a simulated loop */
    msec started;
    bool ready;
    int winding_down; /* how many of a stop and a reload wait for moves to end */

    /* Set by the Kubernetes back end, for the modules that are about it; NULL if it is not used. */
    struct kube *kube;
    struct cluster *cluster;
    struct catalog *catalog;
    struct node_pools node_pools;
    /* Each resource, as "jobs/status.batch", that lacked a permission at the last review. */
    struct text_list denied;

    void *modules[MODULE_COUNT]; /* each module's `self` */
    struct job *jobs;            /* by uid; walk it with agent_next_job() */
    struct work_queue *queue;
    struct fleet *fleet;
    struct outages *outages;
    struct state_store *state_store;
    struct reload *reload;
};

/* Takes over `config`, also when it fails. */
struct agent *agent_start(struct loop *loop, struct config *config,
                          const struct agent_options *options, struct error *error);
/* Before a clean stop: runs the loop a little longer, until no move has its job stopped. */
void agent_wind_down(struct agent *agent);
/* Raises `winding_down`: moves skip their wait, and only a notice begins a new change. */
void agent_hurry_moves(struct agent *agent);
void agent_stop(struct agent *agent);

/* Whether the first lists are in. No decision is made before. */
bool agent_is_ready(const struct agent *agent);
bool agent_is_dry_run(const struct agent *agent);
/* The two clocks, and the ways between them: see base/time.h. */
msec agent_now(const struct agent *agent);
wall_time agent_wall(const struct agent *agent);
struct clock agent_clock(const struct agent *agent);
wall_time agent_to_wall(const struct agent *agent, msec moment);
msec agent_from_wall(const struct agent *agent, wall_time time);
/* How long the longest-waiting evaluation has been overdue: the measure of a live loop. */
msec agent_lag(const struct agent *agent);

/* Start with NULL; NULL ends the walk. */
struct job *agent_next_job(const struct agent *agent, const struct job *job);
struct job *agent_job(const struct agent *agent, const char *uid);
/* By "name", "namespace/name" or "kind/namespace/name". The error lists the candidates. */
struct job *agent_find_job(const struct agent *agent, const char *name, struct error *error);
/* Whether it is certain that this job, named in full, does not exist. */
bool agent_lacks_job(const struct agent *agent, const char *name, const char *uid);
void agent_touch_all(struct agent *agent);

/* For a reload: these two start and stop everything but the journal and the control socket. */
bool agent_start_modules(struct agent *agent, struct error *error);
void agent_stop_modules(struct agent *agent);
/* Gives each workload the policy that now selects it. */
void agent_reselect(struct agent *agent);
