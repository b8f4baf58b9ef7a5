/* Joins the simulated API server to the controllers. */
#include "providers/sim/internals.h"

json_t *sim_now_text(const struct sim *sim)
{
    return json_string(time_format(loop_wall(sim->loop)).text);
}

static void reconcile(void *context)
{
    struct sim *sim = context;
    sim_reconcile_nodes(sim);
    sim_reconcile_jobs(sim);
    sim_reconcile_bound_pods(sim);
    sim_reconcile_owners(sim);
    sim_reconcile_pods(sim);
    sim_reconcile_autoscaler(sim);
    if (sim->reconciled)
        sim->reconciled(sim->context);
}

static void on_requested(void *context, const struct kube_request *request)
{
    const struct sim *sim = context;
    if (sim->requested)
        sim->requested(sim->context, request);
}

static void on_written(void *context, const json_t *before, const json_t *after)
{
    sim_job_written(context, before, after);
}

static void on_evicted(void *context, const char *name)
{
    struct sim *sim = context;
    struct sim_pod *pod;
    DL_FOREACH (sim->pods, pod) {
        if (!text_equal(pod->name, name))
            continue;
        if (sim->evicted && pod->job != &sim->no_job)
            sim->evicted(sim->context, pod);
        sim_evict_pod(sim, pod);
    }
    sim_remove_bound_pod(sim, name);
}

static void on_created(void *context, const json_t *object)
{
    struct sim *sim = context;
    if (text_equal(json_text_at(object, "kind"), "Job"))
        json_array_append_new(sim->owners, json_deep_copy(object));
    else if (json_at(object, "spec.nodeName"))
        sim_add_bound_pod(sim, object);
    else
        sim_add_pod(sim, &sim->no_job, 0, json_deep_copy(object));
    timer_start_by(&sim->timer, 0);
}

struct sim *sim_new(struct loop *loop)
{
    struct sim *sim = NEW(struct sim);
    sim->loop = loop;
    sim->pod_start = SIM_POD_START;
    sim->pod_stop = SIM_POD_STOP;
    sim_server_init(&sim->server, loop);
    sim->server.requested = on_requested;
    sim->server.written = on_written;
    sim->server.evicted = on_evicted;
    sim->server.created = on_created;
    sim->server.context = sim;
    sim->bound_pods = json_object();
    sim->owners = json_array();
    sim->no_job.size = 1;
    sim->market.settings =
        (struct price_settings){.origin.section = sim_prices.section, .poll = 5 * MINUTE};
    timer_init(&sim->timer, loop, reconcile, sim);
    return sim;
}

static void stop_loop(void *loop)
{
    loop_stop(loop);
}

void sim_run(struct sim *sim, msec span)
{
    struct timer end;
    timer_init(&end, sim->loop, stop_loop, sim->loop);
    timer_start(&end, span);
    loop_run(sim->loop);
    timer_stop(&end);
}

#define FREE_ALL(list)                                                                             \
    for (__typeof__(list) item = (list), next; item; item = next) {                                \
        next = item->next;                                                                         \
        free(item);                                                                                \
    }

void sim_free(struct sim *sim)
{
    timer_stop(&sim->timer);
    FREE_ALL(sim->pods)
    FREE_ALL(sim->nodes)
    FREE_ALL(sim->jobs)
    FREE_ALL(sim->market.zones)
    json_decref(sim->bound_pods);
    json_decref(sim->owners);
    VEC_CLEAR(&sim->autoscaler.orders);
    sim_server_clear(&sim->server);
    free(sim);
}
