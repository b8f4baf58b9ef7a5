#include "signals/progress_feed.h"

#include <math.h>

#define LONGEST_QUERY MIB

enum {
    READINESS_CHECK = 200 /* milliseconds */
};

static void ask_more(struct progress_feed *feed);

static msec stale_after(const struct progress_feed *feed)
{
    return feed->plan.prometheus->access.gpu.stale_after;
}

static const struct metric_settings *metric_of(const struct progress_feed *feed, int number)
{
    return feed->plan.metrics.items[number];
}

char *progress_feed_query(const struct progress_feed *feed, const struct subject *subject,
                          int number)
{
    const struct progress_settings *progress = feed->plan.progress;
    const struct promql_template *template;
    if (number == QUERY_PROGRESS)
        template = progress->counter ? progress->counter : progress->rate;
    else
        template = metric_of(feed, number)->query;
    AUTO_BUF text = BUF(LONGEST_QUERY);
    struct promql_subject names = {subject->job, subject->namespace, subject->kind, &subject->pods};
    promql_expand(template, &names, &text);
    return text.overflowed ? NULL : buf_take(&text);
}

/* NULL if it has not been asked yet. */
static const struct answer *subject_answer(const struct subject *subject, int number)
{
    const struct answer *answer = &subject->progress_answer;
    if (number != QUERY_PROGRESS)
        answer = (size_t)number < subject->answers.count ? &subject->answers.items[number] : NULL;
    return answer && answer->time ? answer : NULL;
}

static char *item_name(const struct asking *asking)
{
    const struct subject *subject = asking->subject;
    if (asking->number == QUERY_PROGRESS)
        return xasprintf("progress of %s/%s", subject->namespace, subject->job);
    return xasprintf("metric.%s of %s/%s", metric_of(asking->feed, asking->number)->name,
                     subject->namespace, subject->job);
}

/* Takes over `problem`. */
static void store_answer(const struct asking *asking, char *problem)
{
    struct progress_feed *feed = asking->feed;
    struct subject *subject = asking->subject;
    struct answer *answer = &subject->progress_answer;
    if (asking->number != QUERY_PROGRESS) {
        while (subject->answers.count <= (size_t)asking->number)
            VEC_PUSH(&subject->answers, (struct answer){0});
        answer = &subject->answers.items[asking->number];
    }
    free(answer->problem);
    *answer = (struct answer){.time = asking->sent, .value = asking->value, .problem = problem};
    feed->listener.answered(subject->owner);
}

static void refuse_answer(const struct asking *asking, const char *why)
{
    AUTO_FREE char *item = item_name(asking);
    source_refuse(asking->feed->poller.source, item, "%s", why);
    if (asking->number == QUERY_PROGRESS)
        progress_break(&asking->subject->progress);
    store_answer(asking, xstrdup(why));
}

static void take_progress(const struct asking *asking)
{
    const struct progress_feed *feed = asking->feed;
    struct subject *subject = asking->subject;
    struct progress_mark before = subject->progress.latest;
    progress_add(&subject->progress, feed->plan.progress, asking->sent,
                 asking->series ? &asking->value : NULL, stale_after(feed));
    if (!asking->series)
        return;
    msec span = asking->sent - before.time;
    struct work_reading reading = {
        .time = asking->sent,
        .done = asking->value,
        .follows = before.time && span < stale_after(feed),
    };
    if (feed->plan.progress->rate) {
        subject->summed += reading.follows ? asking->value * (double)span / SECOND : 0;
        reading.done = subject->summed;
    } else if (asking->value < before.value) {
        reading.follows = false;
    }
    feed->listener.progressed(subject->owner, &reading);
}

static void judge_answer(const struct asking *asking)
{
    const struct progress_feed *feed = asking->feed;
    bool is_progress = asking->number == QUERY_PROGRESS;
    if (asking->series > 1) {
        AUTO_FREE char *why = xasprintf(
            "the query gives %zu series; make them one, with max() or sum()", asking->series);
        refuse_answer(asking, why);
    } else if (asking->series && !isfinite(asking->value)) {
        refuse_answer(asking, "the query gives no finite number");
    } else if (asking->series && is_progress && asking->value < 0) {
        refuse_answer(asking, "the query gives a negative number");
    } else {
        AUTO_FREE char *item = item_name(asking);
        source_forgive(feed->poller.source, item);
        if (is_progress)
            take_progress(asking);
        store_answer(asking, asking->series ? NULL : xstrdup("the query finds no series"));
    }
}

static void take_series(void *context, const struct query_series *series)
{
    struct asking *asking = context;
    asking->series++;
    asking->value = series->value;
}

static void take_result(void *context, int status, const struct error *error)
{
    struct asking *asking = context;
    struct progress_feed *feed = asking->feed;
    asking->query = NULL;
    /* A bad query must not keep the others from being asked; a bad server need not be asked on. */
    bool is_bad_query = error && (status == 400 || status == 422 || status == 501 || status == 200);
    if (error && !feed->unreachable)
        feed->error = *error;
    if (is_bad_query) {
        feed->refused++;
        refuse_answer(asking, error->text);
    } else if (error) {
        feed->unreachable = true;
    } else {
        judge_answer(asking);
    }
    ask_more(feed);
}

/* False if nothing is left to ask in this round. */
static bool pick_next(struct progress_feed *feed, struct asking *asking)
{
    while (feed->next_subject && !feed->unreachable) {
        struct subject *subject = feed->next_subject;
        int number = feed->next_number++;
        if (number == QUERY_PROGRESS) {
            feed->next_subject = subject->next;
            feed->next_number = 0;
        }
        bool exists = number == QUERY_PROGRESS ? feed->plan.progress != NULL
                                               : (size_t)number < feed->plan.metrics.count;
        if (exists && subject->wanted & QUERY_BIT(number)) {
            *asking = (struct asking){.feed = feed, .subject = subject, .number = number};
            return true;
        }
    }
    return false;
}

static void send_query(struct progress_feed *feed, struct asking *asking)
{
    asking->sent = loop_steady(feed->env->loop);
    AUTO_FREE char *promql = progress_feed_query(feed, asking->subject, asking->number);
    if (!promql) {
        refuse_answer(asking, "with $pods filled in, the query is over 1 MiB; match by $job");
        return;
    }
    feed->asked++;
    asking->query = query_start(&feed->server, promql, take_series, take_result, asking);
}

static void end_round(struct progress_feed *feed)
{
    bool failed = feed->unreachable || (feed->asked && feed->refused == feed->asked);
    source_note(feed->poller.source, "%zu quer%s a poll", feed->asked,
                feed->asked == 1 ? "y" : "ies");
    poller_done(&feed->poller, failed ? &feed->error : NULL);
    for (struct subject *subject = feed->subjects; subject && failed; subject = subject->next)
        feed->listener.answered(subject->owner);
}

static void ask_more(struct progress_feed *feed)
{
    bool busy = false;
    for (struct asking *asking = feed->askings; asking < feed->askings + QUERIES_AT_ONCE;
         asking++) {
        while (!asking->query && pick_next(feed, asking))
            send_query(feed, asking);
        busy |= asking->query != NULL;
    }
    if (!busy)
        end_round(feed);
}

static void begin_round(void *context)
{
    struct progress_feed *feed = context;
    if (feed->poller.source->state == SOURCE_STARTING &&
        !feed->listener.is_ready(feed->listener.context)) {
        timer_start(&feed->waiting, READINESS_CHECK);
        return;
    }
    feed->next_subject = feed->subjects;
    feed->next_number = 0;
    feed->asked = feed->refused = 0;
    feed->unreachable = false;
    ask_more(feed);
}

void progress_feed_start(struct progress_feed *feed, struct env *env, struct progress_plan plan)
{
    feed->env = env;
    feed->plan = plan;
    feed->server = query_server_open(env, plan.prometheus);
    timer_init(&feed->waiting, env->loop, begin_round, feed);
    poller_start(&feed->poller, source_open(&env->sources, "gpu/queries"),
                 plan.prometheus->access.gpu.poll, begin_round, feed);
}

/* NULL cancels them all. Tells whether any was under way. */
static bool cancel_queries(struct progress_feed *feed, const struct subject *subject)
{
    bool cancelled = false;
    for (struct asking *asking = feed->askings; asking < feed->askings + QUERIES_AT_ONCE;
         asking++) {
        if (asking->query && (!subject || asking->subject == subject)) {
            query_cancel(asking->query);
            asking->query = NULL;
            cancelled = true;
        }
    }
    return cancelled;
}

void progress_feed_stop(struct progress_feed *feed)
{
    cancel_queries(feed, NULL);
    query_server_close(&feed->server);
    timer_stop(&feed->waiting);
    poller_stop(&feed->poller);
    feed->next_subject = NULL;
    feed->plan = (struct progress_plan){0};
}

static void forget_answers(struct subject *subject)
{
    VEC_FOREACH (answer, &subject->answers)
        free(answer->problem);
    VEC_CLEAR(&subject->answers);
    free(subject->progress_answer.problem);
    subject->progress_answer = (struct answer){0};
    subject->progress = (struct progress){0};
}

void progress_feed_forget(struct progress_feed *feed)
{
    for (struct subject *subject = feed->subjects; subject; subject = subject->next)
        forget_answers(subject);
}

void progress_feed_follow(struct progress_feed *feed, struct subject *subject, const char *kind,
                          const char *namespace, const char *job)
{
    if (subject->job)
        return;
    subject->kind = xstrdup(kind);
    subject->namespace = xstrdup(namespace);
    subject->job = xstrdup(job);
    DL_APPEND(feed->subjects, subject);
}

static void forgive_subject(struct progress_feed *feed, struct subject *subject)
{
    for (int number = 0; feed->plan.prometheus && number <= QUERY_PROGRESS; number++) {
        if (!subject_answer(subject, number))
            continue;
        AUTO_FREE char *item =
            item_name(&(struct asking){.feed = feed, .subject = subject, .number = number});
        source_forgive(feed->poller.source, item);
    }
}

void progress_feed_drop(struct progress_feed *feed, struct subject *subject)
{
    if (!subject->job)
        return;
    if (feed->next_subject == subject) {
        feed->next_subject = subject->next;
        feed->next_number = 0;
    }
    DL_DELETE(feed->subjects, subject);
    bool cancelled = cancel_queries(feed, subject);
    forgive_subject(feed, subject);
    forget_answers(subject);
    text_list_clear(&subject->pods);
    free(subject->kind);
    free(subject->namespace);
    free(subject->job);
    *subject = (struct subject){0};
    if (cancelled)
        ask_more(feed);
}

struct fact progress_feed_fact(const struct progress_feed *feed, const struct subject *subject,
                               int number, msec now, msec warm_at)
{
    const struct answer *answer = subject_answer(subject, number);
    if (answer && answer->problem)
        return fact_unknown(answer->problem);
    /* One lost round, which is retried at once, should not restart a rule's count. */
    if (feed->poller.retry.failures > (answer ? 1 : 0))
        return fact_unknown("Prometheus is failing; see `gputide status`");
    if (!answer)
        return fact_unknown("the query has not been asked yet");
    if (now - answer->time >= stale_after(feed))
        return fact_unknown("the last answer is stale");
    if (answer->time < warm_at)
        return fact_unknown("not read since the warm-up");
    return fact_known(answer->value, answer->time);
}
