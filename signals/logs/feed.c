#include "signals/logs/feed.h"

#include "base/hash.h"
#include "base/number.h"

#include <string.h>

enum {
    /* A runtime cuts a long line into entries of 16 KiB, and this many fit in a read. */
    FEW_LINES = 12,
    QUICK_TRIES = 4, /* without a pause: the pods that most often print */
    EAGER_TRIES = 64,
};

/* The request takes time, and two clocks never quite agree. */
static const msec overlap = 2 * SECOND;

struct log_read {
    struct log_subject *subject;
    struct kube_call *call;
    char *pod, *uid;
    bool is_try; /* of a pod that is not known to print */
    int lines;
    msec sent, since; /* `since` is 0 if it takes lines of any age */
};

static msec now_of(const struct log_feed *feed)
{
    return loop_steady(kube_env(feed->kube)->loop);
}

static msec period_of(const struct log_feed *feed)
{
    return time_earliest(time_latest(feed->settings->window / 30, SECOND), MINUTE);
}

static const struct kube_pod *printing_pod(const struct log_subject *subject)
{
    const struct kube_pod *pod =
        subject->read ? cluster_pod(subject->feed->cluster, subject->namespace, subject->pod)
                      : NULL;
    return pod && text_equal(pod->uid, subject->pod_uid) ? pod : NULL;
}

/* --- Choosing what to read, and when --- */

static void enqueue(void *context)
{
    struct log_subject *subject = context;
    const struct kube_pod *pod = printing_pod(subject);
    if (subject->is_waiting || subject->reading)
        return;
    subject->is_waiting = true;
    /* Its log goes with it. */
    if (pod && pod->deleting)
        DL_PREPEND(subject->feed->waiting, subject);
    else
        DL_APPEND(subject->feed->waiting, subject);
    timer_start_by(&subject->feed->pacer, 0);
}

static bool is_silent(const struct log_subject *subject)
{
    const struct log_track *track = &subject->track;
    return subject->read - track->reading.time >
           log_track_patience(track, 3 * period_of(subject->feed));
}

static void schedule(struct log_subject *subject)
{
    const struct kube_pod *pod = printing_pod(subject);
    msec delay = period_of(subject->feed);
    bool is_leaving = pod && pod->deleting;
    if (!pod && !subject->running_since)
        return;
    if (!pod && subject->tries < QUICK_TRIES)
        delay = 0;
    else if (subject->failures)
        delay *= int_min(subject->failures, 4);
    else if (is_leaving || (subject->tries < EAGER_TRIES && (!pod || is_silent(subject))))
        delay = time_latest(delay / 5, SECOND / 2);
    timer_start(&subject->timer, delay);
}

/* Most frameworks print on the first rank, Megatron on the last, and MPI on its launcher. */
static const struct kube_pod *pick_to_try(struct log_subject *subject)
{
    struct log_pods pods = {0};
    size_t turn = (size_t)subject->tries % 4, round = (size_t)subject->tries / 4;
    subject->tries = subject->tries < INT32_MAX ? subject->tries + 1 : EAGER_TRIES;
    subject->feed->listener.list_pods(subject->owner, turn == 2, &pods);
    const struct kube_pod *pod = NULL;
    size_t count = pods.workers.count;
    if (pods.others.count)
        pod = pods.others.items[round % pods.others.count];
    else if (turn < 2 && count > turn)
        pod = pods.workers.items[turn ? count - 1 : 0];
    else if (turn >= 2 && count > turn)
        pod = pods.workers.items[1 + (2 * round + turn - 2) % (count - 2)];
    VEC_CLEAR(&pods.workers);
    VEC_CLEAR(&pods.others);
    return pod;
}

/* A read from a node that is out of touch would only hold its place until it timed out. */
static bool is_reachable(const struct log_feed *feed, const struct kube_pod *pod)
{
    const struct kube_node *node = pod ? cluster_node(feed->cluster, pod->node_name) : NULL;
    return node && node->shape.ready;
}

/* While the pod that printed is silent, every other read looks for one that has taken over. */
static const struct kube_pod *pick(struct log_subject *subject)
{
    const struct kube_pod *own = printing_pod(subject);
    if (!is_reachable(subject->feed, own)) {
        own = NULL;
        subject->read = 0;
    }
    bool tries = !own || (!subject->tried_last && (is_silent(subject) || subject->failures));
    for (int turns = 0; tries && turns < 4; turns++) {
        const struct kube_pod *pod = pick_to_try(subject);
        if (pod != own && is_reachable(subject->feed, pod))
            return pod;
    }
    return own;
}

/* --- Taking a reply --- */

/* The kubelet chose the lines by its own clock, so they are from the span that was asked for. */
static msec find_skew(const struct log_read *read, const struct log_scan *scan)
{
    const struct log_feed *feed = read->subject->feed;
    wall_time today = loop_wall(kube_env(feed->kube)->loop);
    msec skew = read->is_try ? 0 : read->subject->skew, age = today + skew - scan->newest;
    bool is_too_old = read->since && age > now_of(feed) - read->since + overlap;
    return scan->newest && (age < -overlap || is_too_old) ? scan->newest - today : skew;
}

/* Where every worker prints, another's lines are no reason to leave the one that is read. */
static bool has_taken_over(const struct log_subject *subject, const struct log_piece *piece)
{
    msec printed = log_track_peek(&subject->track, subject->feed->settings, piece);
    if (!printed || !subject->read || subject->failures > 1)
        return printed;
    return printed > subject->track.reading.time + 2 * overlap;
}

static void take_text(struct log_read *read, const char *text, size_t size)
{
    struct log_subject *subject = read->subject;
    struct log_feed *feed = subject->feed;
    struct log_forms forms = {feed->settings->logs, feed->settings->pattern};
    bool is_cut = size >= LOG_READ_BYTES;
    size_t kept = size;
    /* What follows a bar can show that it is not the training's. */
    while (is_cut && kept && text[kept - 1] != '\r' && text[kept - 1] != '\n')
        kept--;
    struct log_scan scan;
    log_scan(text, kept, &forms, &scan);
    msec skew = find_skew(read, &scan);
    struct log_piece piece = {
        .scan = &scan,
        .now = now_of(feed),
        .clock = {loop_clock(kube_env(feed->kube)->loop).offset + skew},
        .has_gaps = is_cut || scan.line_ends >= (size_t)read->lines,
    };
    if (!read->is_try || has_taken_over(subject, &piece)) {
        if (read->is_try || skew != subject->skew)
            log_track_move(&subject->track);
        feed->found += !subject->pod;
        text_replace(&subject->pod, read->pod);
        text_replace(&subject->pod_uid, read->uid);
        subject->read = read->sent;
        subject->skew = skew;
        subject->has_long_lines = is_cut || (read->lines == FEW_LINES && size > LOG_READ_BYTES / 8);
        log_track_add(&subject->track, feed->settings, &piece, feed->listener.progressed,
                      subject->owner);
    } else if (!subject->read && subject->tries > EAGER_TRIES) {
        /* No worker prints any more, which may be a job that has not recovered. */
        scan.lines.count = 0;
        log_track_add(&subject->track, feed->settings, &piece, feed->listener.progressed,
                      subject->owner);
    }
    VEC_CLEAR(&scan.lines);
}

static void count_failure(struct log_subject *subject, bool failed)
{
    subject->feed->failing += failed - (subject->failures > 0);
    subject->failures = failed ? int_min(subject->failures + 1, 1000) : 0;
}

/* The server's own words are left out, as a kubelet may quote the log in them. */
static void take_failure(struct log_read *read, const struct error *error)
{
    struct log_subject *subject = read->subject;
    struct log_feed *feed = subject->feed;
    int length = text_starts(error->text, "HTTP ") ? (int)strlen("HTTP 500") : 60;
    if (error->class == ERROR_DENIED)
        text_copy(subject->problem, sizeof subject->problem,
                  "gputide may not read pods/log; apply the role that `gputide rbac` prints");
    else
        text_format(subject->problem, sizeof subject->problem,
                    "the log cannot be read (%.*s); try kubectl logs", length, error->text);
    count_failure(subject, true);
    if (!read->is_try || !subject->read)
        subject->track.progress.flat_since = 0;
    struct error own = {.class = error->class};
    text_copy(own.text, sizeof own.text, subject->problem);
    /* A pod that has just gone is no fault of the source. */
    if (error->class == ERROR_DENIED || (subject->failures > 1 && feed->failing >= feed->found))
        source_fail(feed->source, &own);
}

static void end_read(struct log_read *read)
{
    struct log_feed *feed = read->subject->feed;
    kube_cancel(read->call);
    read->subject->reading = NULL;
    feed->under_way--;
    timer_start_by(&feed->pacer, 0);
    free(read->pod);
    free(read->uid);
    free(read);
}

static void send_read(struct log_read *read, const struct kube_pod *pod);

static void on_reply(void *context, const json_t *body, const struct error *error)
{
    struct log_read *read = context;
    struct log_subject *subject = read->subject;
    struct log_feed *feed = subject->feed;
    const struct kube_pod *pod = cluster_pod(feed->cluster, subject->namespace, read->pod);
    size_t size = json_string_length(body);
    read->call = NULL;
    feed->next_read += (msec)size * SECOND / LOG_BYTES_A_SECOND;
    /* The limit cuts off the end, so a first read could show only what is long past. */
    if (size >= LOG_READ_BYTES && read->is_try && read->lines > FEW_LINES && pod) {
        read->lines = FEW_LINES;
        send_read(read, pod);
        return;
    }
    if (error) {
        take_failure(read, error);
    } else {
        take_text(read, size ? json_string_value(body) : "", size);
        if (!read->is_try || !subject->read || subject->read == read->sent)
            count_failure(subject, false);
        if (feed->source->state != SOURCE_STARTING)
            source_ok(feed->source);
    }
    if (!read->is_try && pod && (pod->phase == POD_SUCCEEDED || pod->phase == POD_FAILED))
        subject->read = 0;
    end_read(read);
    schedule(subject);
    feed->listener.answered(subject->owner);
}

/* --- Sending --- */

static void send_read(struct log_read *read, const struct kube_pod *pod)
{
    static const struct kube_resource pods = {.group = "", .version = "v1", .plural = "pods"};
    struct log_feed *feed = read->subject->feed;
    AUTO_BUF query = BUF(4 * KIB);
    buf_printf(&query, "timestamps=true&tailLines=%d&limitBytes=%zu", read->lines, LOG_READ_BYTES);
    if (read->since)
        buf_printf(&query, "&sinceSeconds=%lld", (long long)((read->sent - read->since) / SECOND));
    if (pod->main_container)
        buf_add_parameter(&query, "container", pod->main_container);
    read->call = kube_send(feed->kube, &(struct kube_request){
                                           .resource = &pods,
                                           .namespace = pod->namespace,
                                           .name = pod->name,
                                           .subresource = "log",
                                           .query = buf_text(&query),
                                           .text_limit = LOG_READ_BYTES + KIB,
                                           .timeout = 10 * SECOND,
                                           .done = on_reply,
                                           .context = read,
                                       });
}

static void begin_read(struct log_subject *subject)
{
    struct log_feed *feed = subject->feed;
    const struct kube_pod *pod = pick(subject);
    if (!pod) {
        schedule(subject);
        feed->listener.answered(subject->owner);
        return;
    }
    struct log_read *read = subject->reading = NEW(struct log_read);
    *read = (struct log_read){
        .subject = subject,
        .pod = xstrdup(pod->name),
        .uid = xstrdup(pod->uid),
        .is_try = pod != printing_pod(subject),
        .sent = now_of(feed),
    };
    subject->tried_last = read->is_try;
    read->lines = !read->is_try && subject->has_long_lines ? FEW_LINES : LOG_READ_LINES;
    msec known_until = read->is_try ? subject->track.reading.time : subject->read;
    read->since = known_until ? time_latest(known_until - overlap - SECOND, 1) : 0;
    feed->under_way++;
    feed->next_read = time_latest(feed->next_read, read->sent) + SECOND / LOG_READS_A_SECOND;
    send_read(read, pod);
}

static void send_more(void *context)
{
    struct log_feed *feed = context;
    while (feed->waiting && feed->under_way < KUBE_TEXTS_AT_ONCE &&
           now_of(feed) >= feed->next_read) {
        struct log_subject *subject = feed->waiting;
        DL_DELETE(feed->waiting, subject);
        subject->is_waiting = false;
        begin_read(subject);
    }
    if (feed->waiting && feed->under_way < KUBE_TEXTS_AT_ONCE)
        timer_start(&feed->pacer, feed->next_read - now_of(feed));
    source_note(feed->source, "progress found in %d of %d job%s", feed->found, feed->subjects,
                text_plural(feed->subjects));
    if (feed->source->state != SOURCE_STARTING)
        return;
    if (feed->listener.is_ready(feed->listener.context))
        source_ok(feed->source);
    else
        timer_start_by(&feed->pacer, SECOND / 5);
}

void log_feed_start(struct log_feed *feed, struct kube *kube, const struct cluster *cluster,
                    const struct progress_settings *settings)
{
    struct env *env = kube_env(kube);
    feed->settings = settings;
    feed->kube = kube;
    feed->cluster = cluster;
    feed->source = source_open(&env->sources, "logs");
    timer_init(&feed->pacer, env->loop, send_more, feed);
    timer_start(&feed->pacer, 0);
}

void log_feed_stop(struct log_feed *feed)
{
    timer_stop(&feed->pacer);
    source_close(feed->source);
    *feed = (struct log_feed){.listener = feed->listener};
}

void log_feed_follow(struct log_feed *feed, struct log_subject *subject, void *owner,
                     const char *namespace, uint64_t pods_digest)
{
    if (!subject->feed) {
        *subject =
            (struct log_subject){.feed = feed, .owner = owner, .namespace = xstrdup(namespace)};
        timer_init(&subject->timer, kube_env(feed->kube)->loop, enqueue, subject);
        feed->subjects++;
    }
    if (pods_digest == subject->pods_digest)
        return;
    subject->track.changed = subject->track.reading.time ? now_of(feed) : 0;
    subject->running_since = pods_digest ? now_of(feed) : 0;
    subject->pods_digest = pods_digest;
    subject->tries = 0;
    count_failure(subject, false);
    enqueue(subject);
}

bool log_feed_has_tried(const struct log_subject *subject)
{
    return subject->feed &&
           (subject->pod || !subject->running_since || subject->tries > QUICK_TRIES ||
            (subject->tries == QUICK_TRIES && !subject->reading));
}

void log_feed_drop(struct log_subject *subject)
{
    struct log_feed *feed = subject->feed;
    if (!feed)
        return;
    if (subject->reading)
        end_read(subject->reading);
    if (subject->is_waiting)
        DL_DELETE(feed->waiting, subject);
    timer_stop(&subject->timer);
    count_failure(subject, false);
    feed->subjects--;
    feed->found -= subject->pod != NULL;
    free(subject->namespace);
    free(subject->pod);
    free(subject->pod_uid);
    *subject = (struct log_subject){0};
}
