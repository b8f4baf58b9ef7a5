/* Runs what kinds need done between resizes: probes, and tidying up after the agent's requests. */
#include "base/io/log.h"
#include "providers/operators/store.h"

static struct env *env_of(const struct record *record)
{
    return kube_env(record->feed->catalog->kube);
}

static void stop_awaiting(struct record *record)
{
    struct catalog *catalog = record->feed->catalog;
    if (!record->cached->awaited)
        return;
    record->cached->awaited = false;
    catalog->awaited--;
    catalog_check_listed(catalog);
}

static void on_done(void *context, const struct error *error)
{
    struct record *record = context;
    struct cached_object *cached = record->cached;
    struct loop *loop = env_of(record)->loop;
    const struct workload *workload = &record->workload;
    cached->clean_up = NULL;
    if (error)
        log_write(error->class == ERROR_DENIED || error->class == ERROR_INVALID ? LOG_LEVEL_WARNING
                                                                                : LOG_LEVEL_DEBUG,
                  "cannot look after %s/%s/%s: %s", workload->kind_name, workload->namespace,
                  workload->name, error->text);
    /* Success counts too, so that a clean-up which never gets done cannot spin. */
    cached->not_before = loop_steady(loop) + retry_delay(&cached->retry, error, loop_random(loop));
    timer_start(&cached->timer, 0);
    stop_awaiting(record);
}

static bool changes_something(const struct writes *writes)
{
    VEC_FOREACH (write, &writes->list)
        if (!write->trial && write->verb != KUBE_GET)
            return true;
    return false;
}

static void look(void *context)
{
    struct record *record = context;
    struct cached_object *cached = record->cached;
    const struct catalog *catalog = record->feed->catalog;
    const struct workload *workload = &record->workload;
    struct env *env = env_of(record);
    struct writes writes = {0};
    if (catalog->listener.selects(catalog->listener.context, workload)) {
        struct view view = record_view(record);
        workload->kind->clean_up(workload, &view, &writes);
        view_clear(&view);
    }
    msec wait = cached->not_before - loop_steady(env->loop);
    if (!writes.list.count) {
        cached->retry.failures = 0;
        cached->not_before = 0;
        if (writes.again)
            timer_start(&cached->timer, writes.again);
    } else if (changes_something(&writes) && (!catalog->listed || !catalog_is_current(workload) ||
                                              !gate_allows(&env->gate, NULL))) {
        timer_start(&cached->timer, env->gate.enforcing ? 2 * SECOND : MINUTE);
    } else if (wait > 0) {
        timer_start(&cached->timer, wait);
    } else {
        cached->clean_up = call_start(record, &writes, on_done, record);
    }
    writes_clear(&writes);
    if (!cached->clean_up)
        stop_awaiting(record);
}

void clean_ups_consider(struct record *record)
{
    if (record->feed->kind->clean_up && !record->cached->clean_up)
        timer_start(&record->cached->timer, 0);
}

void clean_ups_start(struct record *record)
{
    struct catalog *catalog = record->feed->catalog;
    struct cached_object *cached = record->cached = NEW(struct cached_object);
    cached->retry = (struct retry){.first = 250, .longest = 5 * MINUTE};
    cached->awaited = !catalog->listed && record->feed->kind->clean_up;
    catalog->awaited += cached->awaited;
    timer_init(&cached->timer, env_of(record)->loop, look, record);
}

void clean_ups_stop(struct record *record)
{
    struct cached_object *cached = record->cached;
    stop_awaiting(record);
    catalog_cancel(cached->clean_up);
    timer_stop(&cached->timer);
    free(cached->text);
    free(cached->answer);
    free(cached->unsure_name);
    free(cached);
    record->cached = NULL;
}
