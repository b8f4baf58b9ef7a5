/* The cloud, and the programs that run in the cluster. */
#include "agent/cli/init/survey.h"

#include "providers/kube/cluster.h"

#include <string.h>

enum {
    PROMETHEUS_PORT = 9090,
    MOST_SERVICE_PAGES = 100,
};

static bool runs(const struct cluster *cluster, const char *program)
{
    for (const struct kube_pod *pod = NULL; (pod = cluster_next_pod(cluster, pod));)
        if (strstr(pod->name, program) ||
            text_ends(labels_get(pod->labels, "app.kubernetes.io/name"), program))
            return true;
    return false;
}

void survey_nodes(struct survey *survey, const struct agent *agent)
{
    const struct cluster *cluster = agent->cluster;
    for (const struct kube_node *node = NULL; (node = cluster_next_node(cluster, node));) {
        const struct pool *pool = &node->shape.pool;
        survey->nodes++;
        survey->gpu_nodes += node->shape.gpus > 0;
        survey->spot_gpu_nodes += node->shape.gpus && pool->spot;
        survey->gpus += node->shape.gpus;
        survey->has_karpenter |= labels_get(node->shape.labels, "karpenter.sh/nodepool") != NULL;
        if (pool->cloud && *pool->region)
            text_list_add_once(&survey->regions[pool->cloud], pool->region);
    }
    survey->has_karpenter |= runs(cluster, "karpenter");
    survey->autoscaler = survey->has_karpenter                 ? "Karpenter"
                         : runs(cluster, "cluster-autoscaler") ? "cluster-autoscaler"
                                                               : NULL;
    survey->drain = runs(cluster, "node-termination-handler") ? "a node termination handler"
                    : survey->has_karpenter                   ? "Karpenter"
                    : survey->regions[CLOUD_GCP].count        ? "the kubelet's shutdown"
                    : survey->regions[CLOUD_AZURE].count      ? "AKS"
                                                              : NULL;
}

struct service_search {
    struct survey *survey;
    struct agent *agent;
    int pages;
};

static int prometheus_port_of(const json_t *service)
{
    const char *name = json_text_at(service, "metadata.name");
    const json_t *port;
    size_t i;
    if (!name || !(strstr(name, "prometheus") || strstr(name, "thanos-query")))
        return 0;
    json_array_foreach (json_at(service, "spec.ports"), i, port)
        if (json_int_at(port, "port", 0) == PROMETHEUS_PORT ||
            json_int_at(port, "targetPort", 0) == PROMETHEUS_PORT)
            return (int)json_int_at(port, "port", 0);
    return 0;
}

/* In single quotes, for a shell. */
static void add_option(struct buf *out, const char *flag, const char *value)
{
    if (!value)
        return;
    char line[4096];
    text_copy(line, sizeof line, value);
    buf_printf(out, " --%s '", flag);
    for (const char *at = line; *at; at++)
        buf_printf(out, "%s%c", *at == '\'' ? "'\\'" : "", *at);
    buf_add_text(out, "'");
}

/* One that can be reached without help replaces one that cannot. */
static void consider(struct survey *survey, const json_t *service)
{
    int port = prometheus_port_of(service);
    if (!port || (survey->prometheus_url && !survey->port_forward))
        return;
    const char *name = json_text_at(service, "metadata.name");
    const char *namespace = json_text_at(service, "metadata.namespace");
    const json_t *ingress = json_array_get(json_at(service, "status.loadBalancer.ingress"), 0);
    const char *host = json_text_at(ingress, json_at(ingress, "ip") ? "ip" : "hostname");
    bool is_inside = getenv("KUBERNETES_SERVICE_HOST") && !survey->kubeconfig;
    if (!host && !is_inside && survey->prometheus_url)
        return;
    free(survey->prometheus_url);
    text_replace(&survey->port_forward, NULL);
    if (is_inside) {
        survey->prometheus_url = xasprintf("http://%s.%s.svc:%d", name, namespace, port);
    } else if (host) {
        survey->prometheus_url = strchr(host, ':') ? xasprintf("http://[%s]:%d", host, port)
                                                   : xasprintf("http://%s:%d", host, port);
    } else {
        survey->prometheus_url = xasprintf("http://localhost:%d", PROMETHEUS_PORT);
        struct buf command = BUF(64 * KIB);
        buf_add_text(&command, "kubectl");
        add_option(&command, "kubeconfig", survey->kubeconfig);
        add_option(&command, "context", survey->context);
        buf_printf(&command, " -n %s port-forward service/%s %d:%d", namespace, name,
                   PROMETHEUS_PORT, port);
        survey->port_forward = buf_take(&command);
    }
}

static void list_services(struct service_search *search, const char *after);

static void on_services(void *context, const json_t *body, const struct error *error)
{
    struct service_search *search = context;
    const char *more = error ? NULL : json_text_at(body, "metadata.continue");
    const json_t *service;
    size_t i;
    if (error)
        VEC_PUSH(&search->survey->unseen,
                 xasprintf("Services, and so Prometheus: %s", error->text));
    json_array_foreach (json_at(body, "items"), i, service)
        consider(search->survey, service);
    if (more && *more && ++search->pages < MOST_SERVICE_PAGES)
        list_services(search, more);
    else
        loop_stop(search->agent->env.loop);
}

static void list_services(struct service_search *search, const char *after)
{
    AUTO_BUF path = BUF(16 * KIB);
    buf_add_text(&path, "/api/v1/services?limit=200");
    if (after)
        buf_add_parameter(&path, "continue", after);
    kube_send(
        search->agent->kube,
        &(struct kube_request){.path = buf_text(&path), .done = on_services, .context = search});
}

void survey_prometheus(struct survey *survey, struct agent *agent)
{
    struct service_search search = {survey, agent, 0};
    list_services(&search, NULL);
    loop_run(agent->env.loop);
}
