#include "agent/core/reload.h"

#include "agent/core/alert.h"
#include "agent/core/backend.h"
#include "agent/core/change.h"
#include "agent/core/config_diff.h"
#include "agent/core/events.h"
#include "agent/core/fleet.h"
#include "agent/core/log_entry.h"
#include "agent/core/outages.h"

struct asker {
    struct reload *reload;
    struct control_request *request;
    bool included; /* it asked before the reading under way began */
    struct asker *prev, *next;
};

struct reload {
    struct agent *agent;
    struct asker *askers;
    bool wanted_again, closing, fatal;

    struct task *task; /* owns the three below while it runs */
    char *path;
    struct config *config;
    struct faults faults;

    msec waits_until; /* while `config` waits for moves to end; else 0 */
    struct timer look;
};

static bool needs_new_connection(const struct config *old, const struct config *new)
{
    BACKENDS_FOREACH (backend)
        if (backend->needs_restart && backend->needs_restart(old, new))
            return true;
    return old->settings->mode != new->settings->mode;
}

static bool abandons(const struct config *config, const struct job *job)
{
    return config->settings->mode != MODE_ENFORCE ||
           !config_policy_for(config, job->workload->namespace, job->workload->labels);
}

/* Everything is listed afresh, so a notice that comes meanwhile is seen. */
static bool reconnect(struct agent *agent, struct config *config, struct error *error)
{
    struct config *old = agent->config;
    if (agent_is_dry_run(agent))
        fleet_release_brake(agent->fleet);
    for (const struct job *job = NULL; (job = agent_next_job(agent, job));)
        if (change_has_stopped(job) && abandons(config, job))
            event_left_stopped(job, "the new configuration does not let gputide start it");
    agent_stop_modules(agent);
    agent->config = config;
    if (agent_start_modules(agent, error))
        return true;
    agent_stop_modules(agent);
    agent->config = old;
    struct error second;
    if (!agent_start_modules(agent, &second)) {
        log_error("cannot return to the old configuration: %s", second.text);
        agent->reload->fatal = true;
        loop_stop(agent->env.loop);
    }
    return false;
}

bool reload_apply(struct agent *agent, struct config *config, struct text_list *changes,
                  struct error *error)
{
    struct config *old = agent->config;
    bool applied = true;
    if (!text_equal(old->settings->state_dir, config->settings->state_dir)) {
        applied = error_set(error, ERROR_INVALID,
                            "state_dir cannot change while the service runs; restart it instead");
    } else if (needs_new_connection(old, config)) {
        applied = reconnect(agent, config, error);
    } else {
        agent->config = config;
        agent_reselect(agent);
        MODULES_CALL(agent, reconfigure, old);
    }
    if (applied) {
        config_diff(old, config, changes);
        journal_configure(agent->journal, config_values(config, &journal_section));
    }
    config_free(applied ? old : config);
    outages_review(agent->outages);
    return applied;
}

static void tell(struct agent *agent, bool applied, const struct text_list *lines)
{
    AUTO_BUF message = BUF(4 * KIB);
    buf_add_text(&message, applied ? "reloaded: " : "");
    VEC_FOREACH (line, lines)
        buf_printf(&message, "%s%s", line == lines->items ? "" : "; ", *line);
    buf_add_text(&message, lines->count ? "" : "nothing changed");
    log_entry_add(agent,
                  &(struct log_entry){.type = ENTRY_OPERATOR,
                                      .reason = applied ? REASON_RELOADED : REASON_RELOAD_FAILED,
                                      .subject = "configuration",
                                      .message = buf_text(&message),
                                      .warning = !applied});
    if (applied)
        alert_resolve(agent, "reload", "a good configuration has been loaded");
    else
        alert_raise(agent, &(struct alert){.key = "reload",
                                           .reason = REASON_RELOAD_FAILED,
                                           .severity = SEVERITY_WARNING,
                                           .subject = "configuration",
                                           .cause = buf_text(&message),
                                           .action = "the old configuration stays in force",
                                           .next = "gputide check"});
}

static void dismiss(void *context)
{
    struct asker *asker = context;
    DL_DELETE(asker->reload->askers, asker);
    free(asker);
}

static void answer(struct reload *reload, bool applied, const struct text_list *lines)
{
    AUTO_JSON *reply = json_pack("{sbs[]s[]}", "reloaded", applied, "changes", "errors");
    VEC_FOREACH (line, lines)
        json_array_append_new(json_at(reply, applied ? "changes" : "errors"), json_text(*line));
    struct asker *asker, *next;
    DL_FOREACH_SAFE (reload->askers, asker, next) {
        if (asker->included) {
            control_reply(asker->request, json_incref(reply));
            dismiss(asker);
        }
    }
}

static void read_file(void *context)
{
    struct reload *reload = context;
    reload->config = config_load(reload->path, NULL, &reload->faults);
}

/* A job that is stopped for a move is started before the new configuration gives it up. */
static bool waits_for_moves(struct reload *reload)
{
    struct agent *agent = reload->agent;
    if (!reload->config || reload->closing || gate_is_standby(&agent->env.gate) ||
        (reload->waits_until && agent_now(agent) >= reload->waits_until))
        return false;
    struct job *job = agent_next_job(agent, NULL);
    while (job && !(change_is_moving(job) && abandons(reload->config, job)))
        job = agent_next_job(agent, job);
    if (job && !reload->waits_until) {
        reload->waits_until = agent_now(agent) + LONGEST_WIND_DOWN;
        agent_hurry_moves(agent);
    }
    return job;
}

static void on_read(void *context)
{
    struct reload *reload = context;
    struct agent *agent = reload->agent;
    reload->task = NULL;
    if (waits_for_moves(reload)) {
        timer_start(&reload->look, SECOND / 50);
        return;
    }
    agent->winding_down -= reload->waits_until != 0;
    reload->waits_until = 0;
    CLEANUP(text_list_clear) struct text_list lines = reload->faults.lines;
    reload->faults = (struct faults){0};
    if (reload->closing) {
        config_free(reload->config);
        return;
    }
    struct error error;
    bool applied = reload->config && reload_apply(agent, reload->config, &lines, &error);
    if (reload->config && !applied)
        VEC_PUSH(&lines, xasprintf("%s: %s", reload->path, error.text));
    log_configure(agent->config->settings->log_level, agent->config->settings->log_format);
    tell(agent, applied, &lines);
    answer(reload, applied, &lines);
    MODULES_CALL(agent, phase_changed, AGENT_RUNNING);
    if (reload->wanted_again && !reload->fatal)
        reload_begin(reload);
}

void reload_begin(struct reload *reload)
{
    reload->wanted_again = reload->task || reload->waits_until;
    if (reload->wanted_again)
        return;
    for (struct asker *asker = reload->askers; asker; asker = asker->next)
        asker->included = true;
    MODULES_CALL(reload->agent, phase_changed, AGENT_RELOADING);
    reload->task = task_start(reload->agent->env.loop, read_file, on_read, reload);
}

void route_reload(struct control_request *request)
{
    struct asker *asker = NEW(struct asker);
    *asker = (struct asker){.reload = request->agent->reload, .request = request};
    DL_APPEND(asker->reload->askers, asker);
    request->closed = dismiss;
    request->context = asker;
    reload_begin(asker->reload);
}

bool reload_is_fatal(const struct reload *reload)
{
    return reload->fatal;
}

struct reload *reload_new(struct agent *agent)
{
    struct reload *reload = NEW(struct reload);
    reload->agent = agent;
    reload->path = xstrdup(agent->config->path);
    timer_init(&reload->look, agent->env.loop, on_read, reload);
    return reload;
}

void reload_free(struct reload *reload)
{
    reload->closing = true;
    if (reload->task)
        task_finish(reload->task);
    else if (reload->waits_until)
        on_read(reload);
    timer_stop(&reload->look);
    struct asker *asker, *next;
    DL_FOREACH_SAFE (reload->askers, asker, next) {
        asker->request->closed = NULL;
        free(asker);
    }
    free(reload->path);
    free(reload);
}
