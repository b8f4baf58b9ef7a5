/* Reviews the permissions at the start and after a reload, and again while any is missing. */

#include "agent/core/alert.h"
#include "agent/core/log_entry.h"
#include "agent/permissions/access_review.h"
#include "base/retry.h"
#include "providers/kube/api.h"

#define ALERT_KEY "permissions"

/* An administrator often reloads first and applies the role a moment later. */
static const msec first_wait = 2 * SECOND, longest_wait = 30 * SECOND;

enum {
    MOST_TOLD = 5
};

struct access {
    struct agent *agent;
    struct access_review *review;
    struct timer next;
    struct retry retry;
    struct access_result result;
    char *told;   /* what is missing, as it was last logged */
    msec doubted; /* on the steady clock */
};

static char *sum_up(const struct access_result *result)
{
    struct buf out = BUF(8 * KIB);
    for (size_t i = 0; i < result->lacks.count && i < MOST_TOLD; i++)
        buf_printf(&out, "%s%s", i ? "; it " : "gputide ", result->lacks.items[i].text);
    if (result->lacks.count > MOST_TOLD)
        buf_printf(&out, "; and %zu more", result->lacks.count - MOST_TOLD);
    buf_add_text(&out, "; " ACCESS_FIX);
    return buf_take(&out);
}

static void tell(struct access *self)
{
    static const char granted[] = "every permission is granted";
    AUTO_FREE char *missing = self->result.lacks.count ? sum_up(&self->result) : NULL;
    if (!text_equal(missing, self->told)) {
        log_entry_add(self->agent, &(struct log_entry){.type = ENTRY_NOTICE,
                                                       .reason = REASON_PERMISSION_MISSING,
                                                       .subject = "permissions",
                                                       .message = missing ? missing : granted,
                                                       .warning = missing});
        agent_touch_all(self->agent);
    }
    text_replace(&self->told, missing);
    if (!missing)
        alert_resolve(self->agent, ALERT_KEY, granted);
    else
        alert_raise(self->agent, &(struct alert){.key = ALERT_KEY,
                                                 .reason = REASON_PERMISSION_MISSING,
                                                 .severity = SEVERITY_WARNING,
                                                 .subject = "permissions",
                                                 .cause = missing,
                                                 .action = "what needs them will fail",
                                                 .next = "gputide doctor"});
}

static void on_reviewed(void *context, struct access_result result)
{
    struct access *self = context;
    struct agent *agent = self->agent;
    self->review = NULL;
    if (result.failed || result.lacks.count)
        timer_start(&self->next, retry_delay(&self->retry, NULL, loop_random(agent->env.loop)));
    if (result.failed && !result.lacks.count) {
        self->result.failed = true;
        self->result.error = result.error;
        return;
    }
    if (result.lacks.count < self->result.lacks.count)
        kube_retry_failed(agent->kube);
    access_result_clear(&self->result);
    self->result = result;
    text_list_clear(&agent->denied);
    VEC_FOREACH (lack, &result.lacks)
        text_list_add(&agent->denied, lack->resource);
    tell(self);
}

static void begin(void *context)
{
    struct access *self = context;
    access_review_cancel(self->review);
    self->review = access_review_start(self->agent, true, on_reviewed, self);
}

static bool has_server(const struct agent *agent)
{
    return agent->kube && !agent->options.transport && !agent->options.read_only;
}

/* When the API server refuses something, the permissions are checked again soon. */
static void source_failed(void *context, const struct source *source)
{
    struct access *self = context;
    struct agent *agent = self->agent;
    if (source->error.class != ERROR_DENIED || !text_starts(source->name, "kubernetes") ||
        !has_server(agent) || self->review || timer_is_running(&self->next))
        return;
    msec now = loop_steady(agent->env.loop);
    msec wait = self->doubted ? time_latest(self->doubted + longest_wait - now, 0) : 0;
    self->doubted = now + wait;
    timer_start(&self->next, wait);
}

static void reconfigure(void *context, const struct config *old)
{
    (void)old;
    struct access *self = context;
    struct agent *agent = self->agent;
    access_review_cancel(self->review);
    self->review = NULL;
    self->retry = (struct retry){.first = first_wait, .longest = longest_wait};
    /* A dry run only reads, so it learns from a refused watch, and need post nothing until then. */
    bool is_due = !agent_is_dry_run(agent) || self->told || alert_is_standing(agent, ALERT_KEY);
    if (!agent->kube)
        alert_resolve(agent, ALERT_KEY, "Kubernetes is no longer used");
    else if (has_server(agent) && is_due)
        timer_start(&self->next, 0);
}

static bool start(void *context, struct agent *agent, struct error *error)
{
    (void)error;
    struct access *self = context;
    self->agent = agent;
    timer_init(&self->next, agent->env.loop, begin, self);
    reconfigure(self, NULL);
    return true;
}

static void stop(void *context)
{
    struct access *self = context;
    access_review_cancel(self->review);
    timer_stop(&self->next);
    access_result_clear(&self->result);
    text_list_clear(&self->agent->denied);
    free(self->told);
}

static void describe(void *context, json_t *status)
{
    const struct access *self = context;
    json_t *missing = json_child_array(status, "missing_permissions");
    VEC_FOREACH (lack, &self->result.lacks) {
        json_array_append_new(missing, json_text(lack->text));
        if (json_array_size(missing) <= MOST_TOLD)
            module_remark(status, "permissions", "%s", lack->text);
    }
    if (self->result.lacks.count)
        module_remark(status, "permissions", "%zu missing; " ACCESS_FIX, self->result.lacks.count);
    else if (self->result.failed && kube_source(self->agent->kube)->state == SOURCE_OK)
        module_remark(status, "permissions", "they could not all be tried: %s",
                      self->result.error.text);
}

const struct module access_module = {
    .size = sizeof(struct access),
    .start = start,
    .reconfigure = reconfigure,
    .stop = stop,
    .source_failed = source_failed,
    .describe = describe,
};
