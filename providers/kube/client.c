#include "providers/kube/client.h"

#include "base/cluster/namespaces.h"

#include <string.h>

static void check_settings(void *values, struct faults *faults)
{
    const struct kube_settings *settings = values;
    namespaces_check(values, &settings->namespaces, faults);
}

const struct section kube_section = {
    .name = "kubernetes",
    .size = sizeof(struct kube_settings),
    .settings =
        (const struct setting[]){
            {SETTING(struct kube_settings, kubeconfig, PATH)},
            {SETTING(struct kube_settings, context, TEXT)},
            {SETTING(struct kube_settings, namespaces, TEXTS), .most = MOST_NAMESPACES},
            {SETTING(struct kube_settings, silence, DURATION), .fallback = "1m",
             .least = 2 * SECOND, .most = HOUR},
            {SETTING(struct kube_settings, plugin_timeout, DURATION), .fallback = "30s",
             .least = 100, .most = 10 * MINUTE},
            {0},
        },
    .check = check_settings,
};

void kube_needs(const struct kube_settings *settings, struct needs *needs)
{
    (void)settings;
    needs_add_kube(needs, (struct kube_need){.group = "",
                                             .resource = "nodes",
                                             .verbs = "list watch",
                                             .cluster_wide = true,
                                             .why = "to see pools, room and reclaim notices"});
    needs_add_kube(needs, (struct kube_need){.group = "",
                                             .resource = "pods",
                                             .verbs = "list watch",
                                             .why = "to see where workers run"});
    needs_add_kube(needs, (struct kube_need){.group = "",
                                             .resource = "events",
                                             .verbs = "create",
                                             .writes = true,
                                             .why = "to tell a job's owner why it was resized"});
}

void kube_keep_texts(struct text_list *strings, const char **const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        text_list_add(strings, *texts[i]);
        *texts[i] = strings->items[strings->count - 1];
    }
}

struct kube_resource kube_keep_resource(struct text_list *strings,
                                        const struct kube_resource *resource)
{
    struct kube_resource copy = *resource;
    const char **texts[] = {&copy.group, &copy.version, &copy.plural};
    kube_keep_texts(strings, texts, COUNT_OF(texts));
    return copy;
}

static struct kube *kube_new(struct env *env)
{
    struct kube *kube = NEW(struct kube);
    kube->env = env;
    kube->source = source_open(&env->sources, "kubernetes");
    kube_calls_open(kube);
    kube_watches_open(kube);
    kube_faults_open(kube);
    return kube;
}

struct kube *kube_open(struct env *env, const struct kube_settings *given, struct error *error)
{
    struct kube_settings settings = given ? *given : (struct kube_settings){0};
    settings.plugin_timeout = settings.plugin_timeout ? settings.plugin_timeout : 30 * SECOND;
    struct server *server = server_open(env, &settings, error);
    if (!server)
        return NULL;
    struct kube *kube = kube_new(env);
    kube->server = server;
    kube->silence = settings.silence ? settings.silence : MINUTE;
    VEC_FOREACH (name, &settings.namespaces)
        text_list_add_once(&kube->namespaces, *name);
    return kube;
}

struct kube *kube_open_transport(struct env *env, const struct kube_transport *transport)
{
    struct kube *kube = kube_new(env);
    kube->transport = *transport;
    return kube;
}

void kube_close(struct kube *kube)
{
    if (!kube)
        return;
    kube_calls_close(kube);
    kube_faults_close(kube);
    timer_stop(&kube->next_turn);
    server_close(kube->server);
    source_close(kube->source);
    text_list_clear(&kube->namespaces);
    free(kube);
}

struct env *kube_env(const struct kube *kube)
{
    return kube->env;
}

struct source *kube_source(const struct kube *kube)
{
    return kube->source;
}
