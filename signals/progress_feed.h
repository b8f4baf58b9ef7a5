/* Asks the user's own queries, for progress and for metric.NAME, about each job in turn. */
#pragma once

#include "base/io/poller.h"
#include "providers/metrics/query.h"
#include "signals/progress.h"

/* An item of the top-level list `metrics`. */
struct metric_settings {
    struct origin origin;
    const char *name;
    struct promql_template *query;
};

/* Queries are numbered by their place in `metrics`; the one for progress comes after them all. */
enum {
    QUERY_PROGRESS = MOST_METRICS,
    QUERIES_AT_ONCE = 4,
};

#define QUERY_BIT(number) ((uint64_t)1 << (number))

struct answer {
    msec time; /* when the query was sent; 0 if it has not been */
    double value;
    char *problem; /* NULL if the value is good */
};

/* One job. Embedded in its owner, who sets `owner` and `wanted`, and names it. */
struct subject {
    void *owner;
    uint64_t wanted; /* QUERY_BITs */
    char *job, *namespace, *kind;
    struct text_list pods;

    VEC(struct answer) answers; /* by query number */
    struct answer progress_answer;
    struct progress progress;
    double summed; /* the work that the answers to `rate` add up to */
    struct subject *prev, *next;
};

struct progress_plan {
    const struct prometheus_settings *prometheus;
    const struct progress_settings *progress; /* may be NULL */
    struct setting_list metrics;
};

struct asking {
    struct progress_feed *feed;
    struct query *query; /* NULL while this slot is free */
    struct subject *subject;
    int number;
    msec sent;
    size_t series;
    double value;
};

/* Embedded in its owner, who sets `listener`. The rest starts zeroed. */
struct progress_feed {
    struct progress_feed_listener {
        void (*answered)(void *owner);
        void (*progressed)(void *owner, const struct work_reading *reading);
        /* Whether the jobs are known. The first round waits for that. */
        bool (*is_ready)(void *context);
        void *context;
    } listener;

    struct env *env;
    struct progress_plan plan; /* its `prometheus` is NULL while stopped */
    struct query_server server;
    struct poller poller;
    struct timer waiting;
    struct subject *subjects;

    struct subject *next_subject;
    int next_number;
    struct asking askings[QUERIES_AT_ONCE];
    size_t asked, refused;
    bool unreachable;
    struct error error;
};

/* What `plan` points to must last until the feed is stopped. */
void progress_feed_start(struct progress_feed *feed, struct env *env, struct progress_plan plan);
/* Keeps the subjects and their answers. Harmless if stopped. */
void progress_feed_stop(struct progress_feed *feed);
/* Drops all that was read, because the queries are no longer the same. */
void progress_feed_forget(struct progress_feed *feed);

/* Adds the subject if it is new. */
void progress_feed_follow(struct progress_feed *feed, struct subject *subject, const char *kind,
                          const char *namespace, const char *job);
/* Harmless on a subject that was never added. */
void progress_feed_drop(struct progress_feed *feed, struct subject *subject);

/* The latest answer to a query, if it is good, fresh and from `warm_at` or later. */
struct fact progress_feed_fact(const struct progress_feed *feed, const struct subject *subject,
                               int number, msec now, msec warm_at);
/* The query as it is sent. The caller frees it; NULL if it would be too long. */
char *progress_feed_query(const struct progress_feed *feed, const struct subject *subject,
                          int number);
