#include "tests/scenarios/rig/host.h"

#include "agent/core/log_entry.h"
#include "agent/core/reload.h"
#include "agent/prices/prices.h"
#include "agent/usage/usage.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static void copy_file(int folder, const char *name, const char *destination)
{
    AUTO_FREE char *path = xasprintf("%s/%s", destination, name);
    int from = openat(folder, name, O_RDONLY), to = open(path, O_WRONLY | O_CREAT, 0600);
    ssize_t copied;
    while ((copied = sendfile(to, from, NULL, 1 << 30)))
        if (copied < 0)
            abort();
    close(from);
    close(to);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info, (void)type, (void)walk;
    return remove(path);
}

static void remove_state(const struct host *host)
{
    if (host->state_dir)
        nftw(host->state_dir, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

/* The agent may be in the middle of a call, so its files are copied now and it is freed later. */
static void cut_off(struct host *host)
{
    host->killed = host->agent;
    host->agent = NULL;
    timer_start(&host->reaper, 0);
    if (!host->state_dir)
        return;
    AUTO_FREE char *snapshot = xasprintf("%s.killed", host->state_dir);
    DIR *folder = opendir(host->state_dir);
    if (!folder || mkdir(snapshot, 0700) != 0)
        abort();
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (*entry->d_name != '.')
            copy_file(dirfd(folder), entry->d_name, snapshot);
    closedir(folder);
}

static void reap(void *context)
{
    struct host *host = context;
    if (!host->killed)
        return;
    timer_stop(&host->reaper);
    agent_stop(host->killed);
    host->killed = NULL;
    if (!host->state_dir)
        return;
    AUTO_FREE char *snapshot = xasprintf("%s.killed", host->state_dir);
    remove_state(host);
    if (rename(snapshot, host->state_dir) != 0)
        abort();
}

static void take_step(struct host *host)
{
    if (host->agent && host->steps_to_live && !--host->steps_to_live)
        cut_off(host);
}

static json_t *serve(struct host *host, const struct kube_request *request, struct error *error)
{
    struct sim_server *server = &host->sim->server;
    bool is_step =
        request->verb != KUBE_GET && !request->trial && !request->is_lease && !request->background;
    if (is_step)
        take_step(host);
    if (host->killed) {
        error_set(error, ERROR_TEMPORARY, "the host was killed");
        return NULL;
    }
    json_t *reply = server->transport.answer(server, request, error);
    if (is_step)
        take_step(host);
    return reply;
}

static json_t *answer(void *context, const struct kube_request *request, struct error *error)
{
    struct host *host = context;
    for (size_t i = 0; request->resource && i < COUNT_OF(host->refusals); i++) {
        struct refusal *refusal = &host->refusals[i];
        if (!refusal->times || refusal->verb != request->verb ||
            !text_equal(refusal->plural, request->resource->plural) || refusal->skip-- > 0)
            continue;
        refusal->times--;
        if (refusal->lands)
            json_decref(serve(host, request, error));
        error_set(error, refusal->class, "refused on purpose");
        return NULL;
    }
    return serve(host, request, error);
}

static void *subscribe(void *context, const struct kube_resource *resource, kube_event *event,
                       void (*lost)(void *context, const struct error *error), void *listener)
{
    struct sim_server *server = &((struct host *)context)->sim->server;
    return server->transport.subscribe(server, resource, event, lost, listener);
}

static void unsubscribe(void *context, void *subscription)
{
    struct sim_server *server = &((struct host *)context)->sim->server;
    server->transport.unsubscribe(server, subscription);
}

static void on_entry(void *context, const struct log_entry *entry)
{
    static const char *const types[] = {"intent",  "resize", "outcome",
                                        "blocked", "notice", "operator"};
    struct host *host = context;
    if (host->killed)
        return;
    AUTO_JSON *value = json_pack("{ss ss* ss* sb}", "type", types[entry->type], "outcome",
                                 entry->outcome, "message", entry->message, "dry_run",
                                 host->agent && agent_is_dry_run(host->agent));
    if (entry->has_sizes) {
        json_set_int(value, "from", entry->from);
        json_set_int(value, "to", entry->to);
        json_set_bool(value, "by_restart", entry->by_restart);
    }
    AUTO_FREE char *sentence = entry_sentence(value);
    buf_printf(&host->log, "%s %s: %s\n", types[entry->type], reason_name(entry->reason), sentence);
    if (host->logged)
        host->logged(host->context, entry);
    take_step(host);
}

void host_init(struct host *host, struct sim *sim, const char *state_dir)
{
    *host = (struct host){.sim = sim,
                          .state_dir = state_dir,
                          .gpu_poll = MINUTE,
                          .log = BUF(MIB),
                          .transport = {host, answer, subscribe, unsubscribe}};
    timer_init(&host->reaper, sim->loop, reap, host);
}

void host_clear(struct host *host)
{
    host_stop(host);
    remove_state(host);
    buf_clear(&host->log);
}

static struct config *load(struct host *host, const char *keys)
{
    AUTO_FREE char *text =
        host->state_dir ? xasprintf("state_dir = '%s'; %s", host->state_dir, keys) : xstrdup(keys);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    struct faults faults = {0};
    struct config *config = config_load(host->file ? host->file : "host.conf", text, &faults);
    if (!config)
        error_set(&host->error, ERROR_INVALID, "%s", faults.lines.items[0]);
    text_list_clear(&faults.lines);
    return config;
}

static bool explain_failure(const struct host *host)
{
    (void)fprintf(stderr, "the host fails: %s\n", host->error.text);
    return false;
}

bool host_start(struct host *host, const char *config)
{
    host_stop(host);
    struct agent_options options = {
        .transport = &host->transport, .logged = on_entry, .context = host};
    struct config *loaded = load(host, config);
    host->agent = loaded ? agent_start(host->sim->loop, loaded, &options, &host->error) : NULL;
    if (!host->agent)
        return explain_failure(host);
    if (host->gpu_poll) {
        prices_add_provider(host->agent, &sim_prices, &host->sim->market.settings);
        usage_inject_provider(host->agent, &sim_gpus, host->sim, host->gpu_poll);
    }
    return true;
}

bool host_reload(struct host *host, const char *config)
{
    CLEANUP(text_list_clear) struct text_list changes = {0};
    struct config *loaded = load(host, config);
    return (loaded && reload_apply(host->agent, loaded, &changes, &host->error)) ||
           explain_failure(host);
}

void host_stop(struct host *host)
{
    reap(host);
    struct agent *agent = host->agent;
    host->agent = NULL;
    agent_stop(agent);
}

void host_kill(struct host *host)
{
    if (host->agent)
        cut_off(host);
    reap(host);
}

bool host_acts(const struct host *host)
{
    return host->agent && gate_allows(&host->agent->env.gate, NULL);
}

const char *host_log(const struct host *host)
{
    return buf_text(&host->log);
}

int host_count(const struct host *host, const char *part)
{
    int count = 0;
    for (const char *at = host_log(host); (at = strstr(at, part)); at++)
        count++;
    return count;
}
