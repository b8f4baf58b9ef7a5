/* The read-only port that `listen` opens. Each route is one row of `routes`. */
#include "agent/api/metrics.h"
#include "agent/api/overview.h"
#include "agent/api/page_files.h"
#include "agent/api/report_queue.h"
#include "agent/api/snapshots.h"
#include "agent/api/web_login.h"
#include "agent/api/web_settings.h"
#include "agent/core/agent.h"
#include "agent/core/alert.h"

#include <string.h>

#define JOBS_PATH "/api/v1/jobs/"
#define LARGEST_METRICS (48 * MIB)
#define REOPEN_PERIOD (5 * SECOND)

/* However often it is scraped, /metrics takes at most one part in this many of the loop's time. */
enum {
    METRICS_DUTY = 20
};

struct web {
    struct agent *agent;
    struct web_server *server;
    struct source *source;
    struct timer reopen, expire;
    struct metrics metrics;
    bool is_rendered;          /* until `expire` fires */
    struct web_body *rendered; /* NULL if the metrics are too large */
    struct snapshots *snapshots;
    bool stopping;
};

static void serve_metrics(struct agent *agent, struct web_request *request)
{
    struct web *web = agent->modules[MODULE_WEB];
    if (!web->is_rendered) {
        int64_t began = clock_cpu_microseconds();
        AUTO_BUF text = BUF(LARGEST_METRICS);
        metrics_write(&web->metrics, agent, &text);
        if (!text.overflowed)
            web->rendered = web_body_new("text/plain; version=0.0.4; charset=utf-8", &text);
        web->is_rendered = true;
        timer_start(&web->expire, (clock_cpu_microseconds() - began) * METRICS_DUTY / 1000);
    }
    if (web->rendered)
        web_reply_with(request, 200, web->rendered);
    else
        web_reply_line(request, 503, "the metrics are over %zu MiB", LARGEST_METRICS / MIB);
}

static void serve_health(struct agent *agent, struct web_request *request)
{
    msec lag = agent_lag(agent);
    if (lag > ALERT_LONGEST_LAG)
        web_reply_line(request, 503, "decisions are %s overdue", duration_format(lag).text);
    else
        web_reply_line(request, 200, "ok");
}

static void serve_readiness(struct agent *agent, struct web_request *request)
{
    const struct web *web = agent->modules[MODULE_WEB];
    if (web->stopping)
        web_reply_line(request, 503, "stopping");
    else if (!agent_is_ready(agent))
        web_reply_line(request, 503, "the cluster has not been read yet; see `gputide status`");
    else if (overview_blind_source(agent))
        web_reply_line(request, 503, "some jobs cannot be listed; see `gputide status`");
    else if (!journal_is_working(agent->journal))
        web_reply_line(request, 503, "the journal cannot be written; see `gputide status`");
    else
        web_reply_line(request, 200, "%s", gate_is_standby(&agent->env.gate) ? "standby" : "ok");
}

static struct snapshots *snapshots_of(const struct agent *agent)
{
    return ((const struct web *)agent->modules[MODULE_WEB])->snapshots;
}

static void serve_status(struct agent *agent, struct web_request *request)
{
    snapshots_serve(snapshots_of(agent), SNAPSHOT_STATUS, "", request);
}

static void serve_service(struct agent *agent, struct web_request *request)
{
    snapshots_serve(snapshots_of(agent), SNAPSHOT_SERVICE, "", request);
}

static void serve_job(struct agent *agent, struct web_request *request)
{
    snapshots_serve(snapshots_of(agent), SNAPSHOT_JOB, request->path + strlen(JOBS_PATH), request);
}

static void serve_log(struct agent *agent, struct web_request *request)
{
    const char *job = web_parameter(request, "job");
    snapshots_serve(snapshots_of(agent), SNAPSHOT_LOG, job ? job : "", request);
}

static const char *token_of(const struct agent *agent)
{
    return web_settings_in(agent->config)->web->token;
}

static void serve_login(struct agent *agent, struct web_request *request)
{
    if (web_login_begin(request, token_of(agent), agent_wall(agent)))
        web_reply_line(request, 200, "ok");
    else
        web_reply_line(request, 401, "that is not the token");
}

static void serve_logout(struct agent *agent, struct web_request *request)
{
    web_login_end(request, token_of(agent));
    web_reply_line(request, 200, "ok");
}

/* A route may answer later: see struct web_request. A path that ends in '/' is a prefix. */
static const struct web_route {
    const char *path;
    void (*serve)(struct agent *agent, struct web_request *request);
    bool is_public;
} routes[] = {
    {"/api/v1/status", serve_status, false}, {"/api/v1/service", serve_service, false},
    {JOBS_PATH, serve_job, false},           {"/api/v1/log", serve_log, false},
    {"/report", report_queue_serve, false},  {"/metrics", serve_metrics, false},
    {"/healthz", serve_health, true},        {"/readyz", serve_readiness, true},
    {"/login", serve_login, true},           {"/logout", serve_logout, true},
};

static const struct web_route *find_route(const char *path)
{
    for (const struct web_route *route = routes; route < routes + COUNT_OF(routes); route++)
        if ((text_ends(route->path, "/") ? text_starts : text_equal)(path, route->path))
            return route;
    return NULL;
}

static void refuse(struct web_request *request, int status, const char *why)
{
    if (text_starts(request->path, "/api/"))
        snapshots_refuse(request, status, why);
    else
        web_reply_line(request, status, "%s", why);
}

static void handle(void *context, struct web_request *request)
{
    struct agent *agent = ((struct web *)context)->agent;
    const struct web_route *route = find_route(request->path);
    if (!route) {
        if (!page_files_serve(request))
            refuse(request, 404,
                   "there is no such page; try /, /report, /metrics, /healthz, /readyz, "
                   "/api/v1/status or " JOBS_PATH "KIND/NAMESPACE/NAME");
    } else if (route->is_public || web_login_allows(request, token_of(agent), agent_wall(agent))) {
        route->serve(agent, request);
    } else {
        refuse(
            request, 401,
            "this needs the token; sign in at /, or send the header Authorization: Bearer TOKEN");
    }
}

static bool open_port(struct web *web, struct error *error)
{
    struct agent *agent = web->agent;
    const struct web_settings *settings = web_settings_in(agent->config);
    if (!settings->listen || agent->options.read_only || loop_is_simulated(agent->env.loop)) {
        source_close(web->source);
        web->source = NULL;
        return true;
    }
    if (!web->source)
        web->source = source_open(&agent->env.sources, "listen");
    struct web_options options = {settings->listen, settings->web->cert, settings->web->key, handle,
                                  web};
    source_note(web->source, "http%s://%s/", options.cert ? "s" : "", options.address->text);
    web->server = web_server_open(agent->env.loop, &options, error);
    if (web->server)
        source_ok(web->source);
    return web->server != NULL;
}

/* A port that is taken must not stop a service that is already managing jobs. */
static void reopen(void *context)
{
    struct web *web = context;
    struct error error;
    timer_stop(&web->reopen);
    if (open_port(web, &error))
        return;
    if (web->source->state != SOURCE_FAILING)
        log_error("%s", error.text);
    timer_start(&web->reopen, REOPEN_PERIOD);
    source_fail(web->source, &error);
}

static void expire(void *context)
{
    struct web *web = context;
    web_body_release(web->rendered);
    web->rendered = NULL;
    web->is_rendered = false;
}

static bool start(void *self, struct agent *agent, struct error *error)
{
    struct web *web = self;
    web->agent = agent;
    timer_init(&web->reopen, agent->env.loop, reopen, web);
    timer_init(&web->expire, agent->env.loop, expire, web);
    web->snapshots = snapshots_new(agent);
    return open_port(web, error);
}

static bool is_same_port(const struct web_settings *a, const struct web_settings *b)
{
    return text_equal(a->listen ? a->listen->text : NULL, b->listen ? b->listen->text : NULL) &&
           text_equal(a->web->cert, b->web->cert) && text_equal(a->web->key, b->web->key);
}

static void reconfigure(void *self, const struct config *old)
{
    struct web *web = self;
    if (is_same_port(web_settings_in(old), web_settings_in(web->agent->config)))
        return;
    web_server_close(web->server);
    web->server = NULL;
    reopen(web);
}

static void phase_changed(void *self, enum agent_phase phase)
{
    ((struct web *)self)->stopping = phase == AGENT_STOPPING;
}

static void stop(void *self)
{
    struct web *web = self;
    web_server_close(web->server);
    source_close(web->source);
    timer_stop(&web->reopen);
    timer_stop(&web->expire);
    expire(web);
    snapshots_free(web->snapshots);
    metrics_clear(&web->metrics);
}

static void decided(void *self, struct job *job, const struct evaluation *evaluation)
{
    (void)job;
    metrics_note_evaluation(&((struct web *)self)->metrics, evaluation);
}

static void logged(void *self, const struct log_entry *entry)
{
    struct web *web = self;
    if (web->agent)
        metrics_note_entry(&web->metrics, entry, agent_is_dry_run(web->agent));
}

static void describe(void *self, json_t *status)
{
    json_set_bool(status, "needs_token", token_of(((struct web *)self)->agent) != NULL);
}

static void diagnose(void *self, struct job *job, const struct evaluation *evaluation,
                     struct doctor *doctor)
{
    (void)evaluation;
    const struct agent *agent = ((struct web *)self)->agent;
    if (!job)
        web_settings_diagnose(agent->config, agent_wall(agent), doctor);
}

const struct module web_module = {
    .settings = &web_section,
    .size = sizeof(struct web),
    .start = start,
    .reconfigure = reconfigure,
    .phase_changed = phase_changed,
    .stop = stop,
    .decided = decided,
    .logged = logged,
    .describe = describe,
    .diagnose = diagnose,
};
