#include "agent/api/report_queue.h"

#include "agent/api/web_server.h"
#include "agent/core/agent.h"
#include "agent/core/control.h"
#include "agent/history/ledger.h"
#include "agent/report/formats.h"
#include "agent/report/load.h"

struct report_request {
    struct report_queue *queue;
    struct web_request *web; /* one of these two, until the client leaves */
    struct control_request *control;
    struct report_query query; /* as a page, or else empty */
    char *state_dir;
    struct ledger_tail tail;
    atomic_bool abandoned;

    struct buf answer;
    bool succeeded;
    struct error error;
    struct report_request *prev, *next;
};

struct report_queue {
    struct agent *agent;
    struct report_request *waiting, *current;
    struct journal_wait flushed;
    struct task *task;
};

static void take_next(struct report_queue *queue);

static void request_free(struct report_request *asked)
{
    report_query_clear(&asked->query);
    ledger_tail_clear(&asked->tail);
    buf_clear(&asked->answer);
    free(asked->state_dir);
    free(asked);
}

static void work(void *context)
{
    struct report_request *asked = context;
    AUTO_JSON *tail = ledger_tail_to_json(&asked->tail);
    AUTO_REPORT report = {0};
    struct report_source source = {.state_dir = asked->state_dir,
                                   .now = asked->tail.now,
                                   .tail = tail,
                                   .abandoned = &asked->abandoned};
    if (!asked->query.as_page) {
        AUTO_FREE char *text = json_to_text(tail);
        buf_add_text(&asked->answer, text);
    } else if (report_load(&report, &asked->query, &source, &asked->error)) {
        report_write_page(&report, &asked->answer);
    } else {
        return;
    }
    asked->succeeded =
        !asked->answer.overflowed ||
        error_set(&asked->error, ERROR_TEMPORARY, "the report is over %zu MiB", LARGEST_PAGE / MIB);
}

static void answer(struct report_request *asked)
{
    if (asked->web && asked->succeeded)
        web_reply(asked->web, 200, WEB_HTML, asked->answer.data, asked->answer.size);
    else if (asked->web)
        web_reply_line(asked->web, asked->error.class == ERROR_INVALID ? 400 : 503, "%s",
                       asked->error.text);
    else if (asked->control && asked->succeeded)
        control_reply(asked->control,
                      json_pack("{so}", "tail",
                                json_stringn_nocheck(asked->answer.data, asked->answer.size)));
    else if (asked->control)
        control_refuse(asked->control, &asked->error);
    request_free(asked);
}

static void on_done(void *context)
{
    struct report_request *asked = context;
    struct report_queue *queue = asked->queue;
    queue->current = NULL;
    queue->task = NULL;
    answer(asked);
    take_next(queue);
}

/* A journal that cannot be written can still be read. What it lacks shows as unobserved. */
static void on_flushed(void *context, const struct error *error)
{
    (void)error;
    struct report_queue *queue = context;
    queue->task = task_start(queue->agent->env.loop, work, on_done, queue->current);
}

static void take_next(struct report_queue *queue)
{
    struct report_request *asked = queue->waiting;
    if (queue->current || !asked)
        return;
    DL_DELETE(queue->waiting, asked);
    queue->current = asked;
    asked->state_dir = xstrdup(queue->agent->config->settings->state_dir);
    ledger_take_tail(queue->agent, &asked->tail);
    journal_sync(queue->agent->journal, &queue->flushed);
}

static void on_client_left(void *context)
{
    struct report_request *asked = context;
    asked->web = NULL;
    asked->control = NULL;
    asked->abandoned = true;
    if (asked != asked->queue->current) {
        DL_DELETE(asked->queue->waiting, asked);
        request_free(asked);
    }
}

static struct report_request *request_new(struct agent *agent)
{
    struct report_request *asked = NEW(struct report_request);
    asked->queue = agent->modules[MODULE_REPORTS];
    asked->answer = BUF(LARGEST_PAGE);
    error_set(&asked->error, ERROR_TEMPORARY, "the service is stopping or reloading; ask again");
    return asked;
}

static void enqueue(struct report_request *asked)
{
    DL_APPEND(asked->queue->waiting, asked);
    take_next(asked->queue);
}

static const char *parameter(const void *request, const char *name)
{
    return web_parameter(request, name);
}

void report_queue_serve(struct agent *agent, struct web_request *request)
{
    const struct report_queue *queue = agent->modules[MODULE_REPORTS];
    const struct report_request *each;
    int waiting;
    DL_COUNT(queue->waiting, each, waiting);
    /* Each holds a connection, which a probe may need. */
    if (waiting >= WEB_MOST_CONNECTIONS / 8) {
        web_reply_line(request, 503, "too many reports are waiting; try again");
        return;
    }
    struct report_request *asked = request_new(agent);
    asked->web = request;
    if (!report_query_read(&asked->query, parameter, request, "", agent_wall(agent),
                           &asked->error)) {
        answer(asked);
        return;
    }
    asked->query.as_page = true;
    request->closed = on_client_left;
    request->context = asked;
    enqueue(asked);
}

/* Replies {"tail": TEXT}, once the journal has all the rest. */
static void route_ledger(void *self, struct control_request *request)
{
    (void)self;
    struct report_request *asked = request_new(request->agent);
    asked->control = request;
    request->closed = on_client_left;
    request->context = asked;
    enqueue(asked);
}

static bool start(void *self, struct agent *agent, struct error *error)
{
    (void)error;
    struct report_queue *queue = self;
    queue->agent = agent;
    queue->flushed = (struct journal_wait){.done = on_flushed, .context = queue};
    return true;
}

/* Refuses whatever still waits. */
static void stop(void *self)
{
    struct report_queue *queue = self;
    while (queue->waiting) {
        struct report_request *asked = queue->waiting;
        DL_DELETE(queue->waiting, asked);
        answer(asked);
    }
    journal_cancel(&queue->flushed);
    if (queue->task) {
        queue->current->abandoned = true;
        task_finish(queue->task);
    } else if (queue->current) {
        answer(queue->current);
    }
}

const struct module reports_module = {
    .size = sizeof(struct report_queue),
    .start = start,
    .stop = stop,
    .routes = (const struct route[]){{"ledger", route_ledger}, {0}},
};
