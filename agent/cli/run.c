/* `gputide run`: the service as a process. */
#include "agent/cli/command.h"
#include "agent/core/reload.h"
#include "agent/standby/lease.h"
#include "base/io/file.h"
#include "base/version.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

static void on_signal(evutil_socket_t number, short what, void *context)
{
    (void)what;
    struct agent *const *agent = context;
    if (number == SIGHUP)
        reload_begin((*agent)->reload);
    else
        loop_stop((*agent)->env.loop);
}

#define WATCH_PERIOD SECOND

/* For a pod, which nobody signals when its ConfigMap changes. */
struct config_watch {
    struct agent *agent;
    const char *path;
    uint64_t loaded, previous, latest; /* stamps of the file */
    struct timer timer;
    struct task *task; /* a slow disk must not hold the loop up */
};

static void take_stamp(void *context)
{
    struct config_watch *watch = context;
    watch->latest = file_stamp(watch->path);
}

static void on_stamp(void *context)
{
    struct config_watch *watch = context;
    watch->task = NULL;
    if (!watch->agent)
        return;
    /* A file that differs from the look before may still be half written. */
    if (watch->latest != watch->loaded && watch->latest == watch->previous) {
        watch->loaded = watch->latest;
        reload_begin(watch->agent->reload);
    }
    watch->previous = watch->latest;
    timer_start(&watch->timer, WATCH_PERIOD);
}

static void look_at_config(void *context)
{
    struct config_watch *watch = context;
    watch->task = task_start(watch->agent->env.loop, take_stamp, on_stamp, watch);
}

static void stop_watching(struct config_watch *watch)
{
    watch->agent = NULL;
    timer_stop(&watch->timer);
    if (watch->task)
        task_finish(watch->task);
}

/* Each watch, hold and scrape takes a descriptor. */
static void allow_more_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < 8192) {
        limit.rlim_cur = limit.rlim_max < 8192 ? limit.rlim_max : 8192;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static enum exit_status serve(struct agent *agent, struct config_watch *watch)
{
    log_info("gputide %s started, %s", gputide_version,
             agent_is_dry_run(agent) ? "as a dry run: nothing will be changed" : "enforcing");
    if (!agent->config->settings->policies.count)
        log_warning("the configuration has no policies, so no job is selected");
    if (watch->path) {
        watch->agent = agent;
        timer_init(&watch->timer, agent->env.loop, look_at_config, watch);
        timer_start(&watch->timer, WATCH_PERIOD);
    }
    loop_run(agent->env.loop);
    stop_watching(watch);
    enum exit_status status = reload_is_fatal(agent->reload) ? EXIT_FAILED : EXIT_OK;
    agent_wind_down(agent);
    log_info("stopping; jobs carry on at their present sizes");
    lease_release(agent);
    agent_stop(agent);
    return status;
}

static enum exit_status run(const struct invocation *invocation)
{
    struct config_watch watch = {0};
    if (command_option(invocation, "watch-config"))
        watch = (struct config_watch){.path = invocation->config_path,
                                      .loaded = file_stamp(invocation->config_path)};
    struct config *config = command_config(invocation);
    if (!config)
        return EXIT_USAGE;
    log_configure(config->settings->log_level, config->settings->log_format);
    umask(S_IWGRP | S_IRWXO);
    allow_more_descriptors();

    static const int handled[] = {SIGHUP, SIGINT, SIGTERM};
    struct event *signals[COUNT_OF(handled)];
    struct loop *loop = loop_new();
    struct agent *agent = NULL;
    for (size_t i = 0; i < COUNT_OF(handled); i++) {
        signals[i] = evsignal_new(loop_events(loop), handled[i], on_signal, (void *)&agent);
        evsignal_add(signals[i], NULL);
    }
    struct error error;
    log_start_writer();
    agent = agent_start(loop, config, NULL, &error);
    enum exit_status status = agent ? serve(agent, &watch) : EXIT_FAILED;
    log_stop_writer();
    if (!agent)
        status =
            command_fail(error.class == ERROR_INVALID ? EXIT_USAGE : EXIT_FAILED, "%s", error.text);
    for (size_t i = 0; i < COUNT_OF(handled); i++)
        event_free(signals[i]);
    loop_free(loop);
    return status;
}

const struct command run_command = {
    .name = "run",
    .summary = "Run the service, in the foreground",
    .details =
        "It changes nothing unless the configuration has mode = \"enforce\". SIGHUP reloads\n"
        "the configuration; SIGTERM stops the service, once any job that it has stopped for a\n"
        "move is started again.",
    .options =
        (const struct command_option[]){
            {"watch-config", NULL, "also reload whenever that file changes"},
            {0},
        },
    .run = run,
};
