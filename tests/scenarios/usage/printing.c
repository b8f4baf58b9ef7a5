#include "tests/scenarios/usage/printing.h"

#include <string.h>

static long parameter(const struct kube_request *request, const char *name)
{
    const char *at = strstr(request->query, name);
    return at ? strtol(at + strlen(name), NULL, 10) : -1;
}

static wall_time node_time(const struct printing *scene)
{
    return loop_wall(scene->rig.loop) + scene->skew;
}

static json_t *serve(void *context, const struct kube_request *request, struct error *error)
{
    struct printing *scene = context;
    scene->reads++;
    if (scene->fail) {
        error_set(error, strstr(scene->fail, "403") ? ERROR_DENIED : ERROR_TEMPORARY, "%s",
                  scene->fail);
        return NULL;
    }
    long tail = parameter(request, "tailLines="), seconds = parameter(request, "sinceSeconds=");
    size_t first = scene->log.count, limit = (size_t)parameter(request, "limitBytes=");
    while (first && tail)
        tail -= text_equal(scene->log.items[--first].pod, request->name);
    AUTO_BUF text = BUF(64 * MIB);
    bool is_new_line = true;
    for (size_t i = first; i < scene->log.count; i++) {
        const struct printed *entry = &scene->log.items[i];
        if (!text_equal(entry->pod, request->name))
            continue;
        if (seconds < 0 || entry->time >= node_time(scene) - seconds * SECOND)
            buf_printf(&text, "%s%s%s", is_new_line ? time_format_exact(entry->time).text : "",
                       is_new_line ? " " : "", entry->text);
        is_new_line = text_ends(entry->text, "\n");
    }
    return json_stringn_nocheck(buf_text(&text), text.size < limit ? text.size : limit);
}

bool printing_configure(struct printing *scene, const char *progress, const char *policy)
{
    AUTO_FREE char *config =
        xasprintf("mode = 'enforce'; %s policies = ({ name = 'ml'; selector = 'team=ml'; "
                  "warmup = '30s'; %s });",
                  progress, policy);
    return host_start(&scene->rig.host, config);
}

bool printing_start(struct printing *scene, int size, const char *progress, const char *policy)
{
    *scene = (struct printing){.held = BUF(MIB)};
    rig_open(&scene->rig, 8);
    scene->rig.sim->server.kubelet = serve;
    scene->rig.sim->server.kubelet_context = scene;
    scene->job = sim_add_job(scene->rig.sim, "bert", "team=ml", size);
    scene->job->util = 100;
    bool started = printing_configure(scene, progress, policy);
    rig_play(&scene->rig, MINUTE);
    return started;
}

void printing_rotate(struct printing *scene)
{
    VEC_FOREACH (entry, &scene->log)
        free(entry->text);
    VEC_CLEAR(&scene->log);
}

void printing_clear(struct printing *scene)
{
    rig_clear(&scene->rig);
    printing_rotate(scene);
    buf_clear(&scene->held);
}

void printing_say(struct printing *scene, const char *format, ...)
{
    AUTO_FORMATTED(text, format);
    struct buf *held = &scene->held;
    buf_add_text(held, text);
    while (held->size) {
        const char *end = strchr(held->data, '\n');
        size_t size = end ? (size_t)(end + 1 - held->data) : held->size;
        if (!end && scene->holds_back && size < 16 * KIB)
            return;
        size = size < 16 * KIB ? size : 16 * KIB;
        struct printed entry = {.time = node_time(scene), .text = xstrndup(held->data, size)};
        text_copy(entry.pod, sizeof entry.pod,
                  scene->pod ? scene->pod
                             : sim_worker(scene->rig.sim, scene->job, scene->rank)->name);
        VEC_PUSH(&scene->log, entry);
        buf_drop_front(held, size);
    }
}

void printing_draw(struct printing *scene, const char *title, int step, int total, msec elapsed,
                   msec each)
{
    int gone = (int)(elapsed / SECOND), left = (int)((total - step) * each / SECOND);
    printing_say(scene, "\r%s%3.0f%%|████▌     | %d/%d [%02d:%02d<%d:%02d:%02d, %5.2fs/it]", title,
                 100.0 * step / total, step, total, gone / 60, gone % 60, left / 3600,
                 left / 60 % 60, left % 60, (double)each / SECOND);
}

void printing_train(struct printing *scene, const char *title, int start, int from, int to,
                    int total, msec each)
{
    for (int step = from + 1; step <= to; step++) {
        sim_run(scene->rig.sim, each);
        printing_draw(scene, title, step, total, (step - start) * each, each);
    }
}

double printing_fact(const struct printing *scene, enum fact_id id)
{
    return rig_job(&scene->rig, "bert")->facts[id];
}

const char *printing_explained(const struct printing *scene)
{
    static char text[16 * 1024];
    AUTO_JSON *row = rig_explain(&scene->rig, "bert");
    AUTO_FREE char *whole = json_to_text(row);
    text_copy(text, sizeof text, whole);
    return text;
}
