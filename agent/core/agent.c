#include "agent/core/agent.h"

#include "agent/core/alert.h"
#include "agent/core/backend.h"
#include "agent/core/change.h"
#include "agent/core/control.h"
#include "agent/core/fleet.h"
#include "agent/core/outages.h"
#include "agent/core/reload.h"
#include "agent/core/state_store.h"
#include "agent/core/work_queue.h"

bool agent_is_ready(const struct agent *agent)
{
    return agent->ready;
}

bool agent_is_dry_run(const struct agent *agent)
{
    return !agent->env.gate.enforcing;
}

msec agent_now(const struct agent *agent)
{
    return loop_steady(agent->env.loop);
}

wall_time agent_wall(const struct agent *agent)
{
    return loop_wall(agent->env.loop);
}

struct clock agent_clock(const struct agent *agent)
{
    return loop_clock(agent->env.loop);
}

wall_time agent_to_wall(const struct agent *agent, msec moment)
{
    return clock_to_wall(agent_clock(agent), moment);
}

msec agent_from_wall(const struct agent *agent, wall_time time)
{
    return clock_from_wall(agent_clock(agent), time);
}

msec agent_lag(const struct agent *agent)
{
    return work_queue_lag(agent->queue);
}

struct job *agent_next_job(const struct agent *agent, const struct job *job)
{
    return job ? job->hh.next : agent->jobs;
}

struct job *agent_job(const struct agent *agent, const char *uid)
{
    struct job *job = NULL;
    if (uid)
        HASH_FIND_STR(agent->jobs, uid, job);
    return job;
}

static struct job *next_moving(const struct agent *agent, const struct job *after)
{
    struct job *job = agent_next_job(agent, after);
    while (job && !change_is_moving(job))
        job = agent_next_job(agent, job);
    return gate_is_standby(&agent->env.gate) ? NULL : job;
}

static void stop_loop(void *loop)
{
    loop_stop(loop);
}

void agent_hurry_moves(struct agent *agent)
{
    agent->winding_down++;
    for (struct job *job = NULL; (job = next_moving(agent, job));)
        job_touch_urgently(job);
}

void agent_wind_down(struct agent *agent)
{
    msec deadline = loop_steady(agent->env.loop) + LONGEST_WIND_DOWN;
    struct timer look;
    timer_init(&look, agent->env.loop, stop_loop, agent->env.loop);
    agent_hurry_moves(agent);
    while (next_moving(agent, NULL) && loop_steady(agent->env.loop) < deadline) {
        timer_start(&look, SECOND / 50);
        loop_run(agent->env.loop);
    }
    timer_stop(&look);
    for (struct job *job = NULL; (job = next_moving(agent, job));)
        log_warning("%s could not be started again; the service does that when it is back, and "
                    "the job's annotation gputide/stopped has a command for it",
                    job->name);
}

void agent_touch_all(struct agent *agent)
{
    for (struct job *job = agent->jobs; job; job = job->hh.next)
        job_touch(job);
}

bool agent_lacks_job(const struct agent *agent, const char *name, const char *uid)
{
    BACKENDS_FOREACH (backend)
        if (backend->lacks && backend->lacks(agent, name, uid))
            return true;
    return false;
}

static bool is_in_force(const struct agent *agent, const struct policy *policy)
{
    const struct setting_list *policies = &agent->config->settings->policies;
    for (size_t i = 0; i < policies->count; i++)
        if (policies->items[i] == policy)
            return true;
    return false;
}

void backend_report(struct agent *agent, const struct backend *backend,
                    const struct workload *workload, bool gone)
{
    struct job *job = agent_job(agent, workload->uid);
    const struct policy *policy =
        gone ? NULL : config_policy_for(agent->config, workload->namespace, workload->labels);
    if (gone)
        state_store_forget(agent->state_store, workload->uid);
    if (job)
        job->deselected =
            !policy && !gone && change_is_moving(job) && is_in_force(agent, job->policy);
    if (job && (policy || job->deselected))
        job_follow(job, policy ? policy : job->policy);
    else if (job)
        job_free(job, gone);
    else if (policy)
        job_new(agent, backend, workload, policy);
}

void agent_reselect(struct agent *agent)
{
    BACKENDS_FOREACH (backend)
        backend->reselect(agent);
}

void backend_sync_changed(struct agent *agent)
{
    bool listed = true;
    BACKENDS_FOREACH (backend)
        listed &= backend->is_listed(agent);
    if (!agent->ready && listed) {
        agent->ready = true;
        unsigned count = HASH_COUNT(agent->jobs);
        if (!agent->options.read_only && !agent->options.logged)
            log_info("ready: %u job%s selected", count, text_plural(count));
        state_store_prune(agent->state_store);
        MODULES_CALL(agent, phase_changed, AGENT_RUNNING);
    }
    agent_touch_all(agent);
}

static void on_clock_step(void *context, msec step)
{
    struct agent *agent = context;
    if (!agent->options.logged)
        log_warning("the clock was stepped %s by %s; running intervals keep their length",
                    step < 0 ? "back" : "forward", duration_format(llabs(step)).text);
    journal_note_clock_step(agent->journal);
    agent_touch_all(agent);
}

bool agent_start_modules(struct agent *agent, struct error *error)
{
    agent->env.gate = (struct gate){
        .loop = agent->env.loop,
        .enforcing = agent->config->settings->mode == MODE_ENFORCE && !agent->options.read_only,
    };
    agent->state_store = state_store_new(agent);
    for (int i = 0; i < MODULE_COUNT; i++) {
        agent->modules[i] = xcalloc(1, modules[i]->size + 1);
        if (modules[i]->start && !modules[i]->start(agent->modules[i], agent, error))
            return false;
    }
    backend_sync_changed(agent);
    return true;
}

void agent_stop_modules(struct agent *agent)
{
    agent->ready = false;
    while (agent->jobs)
        job_free(agent->jobs, false);
    for (int i = MODULE_COUNT - 1; i >= 0; i--) {
        if (agent->modules[i] && modules[i]->stop)
            modules[i]->stop(agent->modules[i]);
        free(agent->modules[i]);
        agent->modules[i] = NULL;
    }
    state_store_free(agent->state_store);
    agent->state_store = NULL;
}

static bool open_state(struct agent *agent, struct error *error)
{
    const char *state_dir = agent->config->settings->state_dir;
    bool simulated = loop_is_simulated(agent->env.loop);
    /* A simulation keeps a journal on disk only if it was given a place for one. */
    bool in_memory = agent->options.read_only ||
                     (simulated && !setting_is_given(agent->config->settings, "state_dir"));
    agent->journal = journal_open(&agent->env, in_memory ? NULL : state_dir, error);
    if (!agent->journal)
        return false;
    journal_configure(agent->journal, config_values(agent->config, &journal_section));
    if (in_memory || simulated)
        return true;
    agent->control = control_open(agent, state_dir, error);
    return agent->control;
}

struct agent *agent_start(struct loop *loop, struct config *config,
                          const struct agent_options *options, struct error *error)
{
    struct agent *agent = NEW(struct agent);
    env_init(&agent->env, loop);
    if (options)
        agent->options = *options;
    agent->config = config;
    agent->started = loop_steady(loop);
    agent->queue = work_queue_new(agent);
    agent->fleet = fleet_new(agent);
    agent->outages = outages_new(agent);
    agent->reload = reload_new(agent);
    loop_on_clock_step(loop, on_clock_step, agent);
    if (open_state(agent, error) && agent_start_modules(agent, error)) {
        outages_review(agent->outages);
        alert_resolve(agent, "reload", "the service has started with a good configuration");
        return agent;
    }
    agent_stop(agent);
    return NULL;
}

void agent_stop(struct agent *agent)
{
    if (!agent)
        return;
    MODULES_CALL(agent, phase_changed, AGENT_STOPPING);
    reload_free(agent->reload);
    outages_free(agent->outages);
    /* Modules go first: a client that is cut off by a stop has not left. */
    agent_stop_modules(agent);
    control_close(agent->control);
    journal_close(agent->journal);
    work_queue_free(agent->queue);
    fleet_free(agent->fleet);
    loop_on_clock_step(agent->env.loop, NULL, NULL);
    env_clear(&agent->env);
    config_free(agent->config);
    free(agent);
}
