#include "providers/ray/head.h"

#include "base/cluster/placement.h"

#include <math.h>
#include <string.h>

static const msec follow_period = SECOND / 2, stop_patience = 10 * SECOND;

static struct http_call *send_call(struct ray_head *head, const char *method, const char *path,
                                   const char *body, http_done *done)
{
    const struct ray_settings *settings = head->settings;
    AUTO_FREE char *url =
        xasprintf("%s%s", settings->url, path + (text_ends(settings->url, "/") ? 1 : 0));
    CLEANUP(text_list_clear) struct text_list headers = {0};
    if (settings->token)
        http_header(&headers, "Authorization: Bearer %s", settings->token);
    if (body)
        http_header(&headers, "Content-Type: application/json");
    return http_send(head->env->http, &(struct http_request){
                                          .method = method,
                                          .url = url,
                                          .headers = &headers,
                                          .body = body,
                                          .tls = &(struct http_tls){.ca_file = settings->ca_file},
                                          .timeout = time_earliest(settings->timeout, 30 * SECOND),
                                          .reply_limit = 16 * MIB,
                                          .done = done,
                                          .context = head,
                                      });
}

static struct error explain(const struct http_reply *reply, const struct error *error)
{
    struct error explained = *error;
    if (error->class == ERROR_DENIED)
        text_format(explained.text, sizeof explained.text, "%s; %s", error->text,
                    reply->status ? "put the cluster's token in `token_file`"
                                  : "name the head's certificate authority in `ca_file`");
    else if (error->class == ERROR_MISSING)
        text_format(explained.text, sizeof explained.text,
                    "%s; `url` must be the dashboard's, such as http://head:8265", error->text);
    return explained;
}

bool ray_read_nodes(const json_t *reply, const json_t *worker, ray_nodes *nodes,
                    struct error *error)
{
    const json_t *listed = json_at(reply, "data.result.result"), *node, *amount;
    const char *resource;
    int left = MOST_WORKERS;
    size_t i;
    if (!json_is_array(listed))
        return error_set(error, ERROR_INVALID,
                         "the reply is not a list of Ray nodes; `url` must be the dashboard's, "
                         "such as http://head:8265");
    json_array_foreach (listed, i, node) {
        double fits = text_equal(json_text_at(node, "state"), "ALIVE") ? left : 0;
        json_object_foreach ((json_t *)worker, resource, amount) {
            double has =
                json_number_value(json_object_get(json_at(node, "resources_total"), resource));
            fits = fmin(fits, floor(has / json_number_value(amount)));
        }
        if (!(fits >= 1))
            continue;
        double gpus = json_real_at(node, "resources_total.GPU", 0);
        struct ray_node found = {.workers = (int)fits,
                                 .gpus = (int)fmin(fmax(ceil(gpus), 0), MOST_GPUS_COUNTED)};
        const char *id = json_text_at(node, "node_id");
        text_copy(found.id, sizeof found.id, id ? id : "");
        const char *address = json_text_at(node, "node_ip");
        text_copy(found.address, sizeof found.address, address ? address : "");
        VEC_PUSH(nodes, found);
        left -= found.workers;
    }
    return true;
}

static void on_nodes(void *context, const struct http_reply *reply, const struct error *error)
{
    struct ray_head *head = context;
    struct error failure = error ? explain(reply, error) : (struct error){0};
    AUTO_JSON *body = error ? NULL : json_parse(reply->body, reply->size, NULL);
    ray_nodes nodes = {0};
    head->count_call = NULL;
    bool read = !error && ray_read_nodes(body, head->settings->worker, &nodes, &failure);
    head->counted(head->context, &nodes, read ? NULL : &failure);
    VEC_CLEAR(&nodes);
}

void ray_count(struct ray_head *head)
{
    head->count_call = send_call(head, "GET",
                                 "/api/v0/nodes?limit=10000&filter_keys=state"
                                 "&filter_predicates=%3D&filter_values=ALIVE",
                                 NULL, on_nodes);
}

static void finish(void *context)
{
    struct ray_head *head = context;
    struct error failure = head->failure;
    head->requested(head->context, *failure.text ? &failure : NULL);
}

static void after(struct ray_head *head, msec delay, callback *step)
{
    timer_init(&head->timer, head->env->loop, step, head);
    timer_start(&head->timer, delay);
}

static void call_job(struct ray_head *head, const char *method, const char *action, http_done *done)
{
    AUTO_BUF path = BUF(KIB);
    buf_add_text(&path, "/api/jobs/");
    buf_add_url_encoded(&path, head->job_id);
    buf_add_text(&path, action);
    head->job_call = send_call(head, method, buf_text(&path), *action ? "{}" : NULL, done);
}

/* A record that stays behind does no harm. */
static void on_deleted(void *context, const struct http_reply *reply, const struct error *error)
{
    (void)reply;
    (void)error;
    struct ray_head *head = context;
    head->job_call = NULL;
    finish(head);
}

static void look(void *context);

/* A submission or a stop that got no clear answer may still have been carried out. */
static void on_posted(void *context, const struct http_reply *reply, const struct error *error)
{
    struct ray_head *head = context;
    head->job_call = NULL;
    if (error && !head->stopping)
        head->failure = explain(reply, error);
    if (error && error->class == ERROR_DENIED)
        finish(head);
    else
        after(head, follow_period, look);
}

/* Ray's message ends with the job's output, whose last line is the Python error. */
static void note_job_failure(struct ray_head *head, const json_t *job)
{
    const char *message = json_text_at(job, "message");
    AUTO_FREE char *copy = xstrdup(message ? message : "");
    const char *text = text_trim(copy), *last = strrchr(text, '\n');
    error_set(&head->failure, ERROR_INVALID,
              "the job that calls request_resources failed (%.300s); check that `python` names "
              "the head's Python, with Ray in it",
              last ? last + 1 : text);
}

static void on_status(void *context, const struct http_reply *reply, const struct error *error)
{
    struct ray_head *head = context;
    AUTO_JSON *job = error ? NULL : json_parse(reply->body, reply->size, NULL);
    const char *status = json_text_at(job, "status");
    bool succeeded = text_equal(status, "SUCCEEDED");
    bool ended = succeeded || text_equal(status, "FAILED") || text_equal(status, "STOPPED");
    bool may_write = gate_allows(&head->env->gate, NULL);
    msec now = loop_steady(head->env->loop);
    head->job_call = NULL;
    if (succeeded)
        head->failure = (struct error){0};
    else if (ended && !head->stopping)
        note_job_failure(head, job);

    if (ended && may_write) {
        call_job(head, "DELETE", "", on_deleted);
    } else if (ended || (error && error->class == ERROR_MISSING)) {
        if (!succeeded && !*head->failure.text)
            error_set(&head->failure, ERROR_TEMPORARY, "the head does not know the request's job");
        finish(head);
    } else if (now < head->deadline) {
        after(head, follow_period, look);
    } else if (head->stopping) {
        finish(head);
    } else {
        /* Left alone, it could run after a later request and undo that. */
        error_set(&head->failure, ERROR_TEMPORARY,
                  "the job that calls request_resources did not end within %s; see whether the "
                  "head is overloaded, or raise `timeout`",
                  duration_format(head->settings->timeout).text);
        head->stopping = true;
        head->deadline = now + stop_patience;
        if (may_write)
            call_job(head, "POST", "/stop", on_posted);
        else
            finish(head);
    }
}

static void look(void *context)
{
    call_job(context, "GET", "", on_status);
}

static void begin(struct ray_head *head, const char *job_id)
{
    text_copy(head->job_id, sizeof head->job_id, job_id);
    head->deadline = loop_steady(head->env->loop) + head->settings->timeout;
    head->stopping = false;
    head->failure = (struct error){0};
}

void ray_request(struct ray_head *head, const char *job_id, int workers)
{
    begin(head, job_id);
    if (!gate_allows(&head->env->gate, &head->failure)) {
        after(head, 0, finish);
        return;
    }
    AUTO_FREE char *bundle = json_to_text(head->settings->worker);
    AUTO_FREE char *entrypoint =
        xasprintf("%s -c 'import ray; from ray.autoscaler.sdk import request_resources; "
                  "ray.init(address=\"auto\"); request_resources(bundles=[%s] * %d)'",
                  head->settings->python, bundle, workers);
    AUTO_JSON *job = json_pack("{ssss}", "submission_id", job_id, "entrypoint", entrypoint);
    AUTO_FREE char *body = json_to_text(job);
    head->job_call = send_call(head, "POST", "/api/jobs/", body, on_posted);
}

void ray_follow(struct ray_head *head, const char *job_id)
{
    begin(head, job_id);
    look(head);
}

void ray_cancel_count(struct ray_head *head)
{
    http_cancel(head->count_call);
    head->count_call = NULL;
}

void ray_cancel_request(struct ray_head *head)
{
    http_cancel(head->job_call);
    head->job_call = NULL;
    timer_stop(&head->timer);
}
