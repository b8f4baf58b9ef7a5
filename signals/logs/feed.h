/*
 * Reads the end of each job's log in turn, through the API server. It polls and does not follow:
 * the kubelet then bounds what is sent, whatever a job prints, and no connection stays open.
 */
#pragma once

#include "base/buf.h"
#include "providers/kube/cluster.h"
#include "signals/logs/track.h"

#define LOG_READ_BYTES (256 * KIB)

enum {
    LOG_READ_LINES = 500,
    LOG_READS_A_SECOND = 25,
    LOG_BYTES_A_SECOND = 2 << 20,
};

struct log_pods {
    VEC(const struct kube_pod *) workers; /* in the order of their ranks */
    VEC(const struct kube_pod *) others;  /* such as a master or a launcher */
};

/* One job. Embedded in its owner, and zeroed at first. */
struct log_subject {
    struct log_feed *feed;
    void *owner;
    struct log_track track;
    char *namespace;
    char *pod, *pod_uid; /* that prints, or last did; NULL until one is found */
    msec read;           /* when the last good read of it was sent; 0 if it must be found anew */
    msec skew;           /* by which its node's clock is ahead */
    bool has_long_lines;

    uint64_t pods_digest;
    msec running_since; /* of the present pods; 0 while none runs */
    int tries;          /* of other pods, since the pods changed */
    bool tried_last;
    int failures;      /* in a row */
    char problem[120]; /* of the last of them */

    struct timer timer;
    struct log_read *reading; /* NULL unless a read is under way */
    bool is_waiting;
    struct log_subject *prev, *next;
};

/* Embedded in its owner, who sets `listener`. The rest starts zeroed. */
struct log_feed {
    struct log_feed_listener {
        void (*answered)(void *owner);
        log_reading_callback *progressed;
        /* Lists the running pods. The others are dearer to find, and not always wanted. */
        void (*list_pods)(void *owner, bool with_others, struct log_pods *pods);
        /* Whether the logs of all jobs have been tried. The source is starting until then. */
        bool (*is_ready)(void *context);
        void *context;
    } listener;

    const struct progress_settings *settings; /* NULL while stopped */
    struct kube *kube;
    const struct cluster *cluster;
    struct source *source;
    struct timer pacer;
    msec next_read;
    struct log_subject *waiting;
    int under_way, subjects, found, failing;
};

/* `settings` must last until the feed is stopped, or is given equal ones. */
void log_feed_start(struct log_feed *feed, struct kube *kube, const struct cluster *cluster,
                    const struct progress_settings *settings);
/* Drop the subjects first. Harmless if stopped. */
void log_feed_stop(struct log_feed *feed);

/* Adds the subject if it is new. The digest is of its running pods, and 0 if there is none. */
void log_feed_follow(struct log_feed *feed, struct log_subject *subject, void *owner,
                     const char *namespace, uint64_t pods_digest);
/* Whether the pods that most often print have been read, or need not be. */
bool log_feed_has_tried(const struct log_subject *subject);
/* Forgets all that was read. Harmless on a subject that was never added. */
void log_feed_drop(struct log_subject *subject);
