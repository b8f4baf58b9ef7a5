/* The inside of `struct kube`, shared by its calls and its watches. */
#pragma once

#include "providers/kube/server.h"
#include "providers/kube/transport.h"

#define KUBE_LARGEST_OBJECT (16 * MIB)

enum lane {
    LANE_LEASE,
    LANE_URGENT,
    LANE_NORMAL,
    LANE_TEXT,
    LANE_BACKGROUND,
    LANE_COUNT,
};

struct kube {
    struct env *env;
    struct source *source;
    struct server *server; /* NULL over a transport */
    struct kube_transport transport;
    struct text_list namespaces;
    msec silence;
    struct {
        struct kube_call *waiting, *sent;
        size_t sent_count;
    } lanes[LANE_COUNT];
    struct timer dispatch;
    struct kube_watch *watches;
    struct feed *queued; /* for a turn to list */
    int turns_taken;
    struct timer next_turn;
    struct source *optional_sources[2]; /* by `lists_jobs`; NULL until one fails */
    struct timer fault_review;
};

void kube_calls_open(struct kube *kube);
void kube_calls_close(struct kube *kube);
void kube_watches_open(struct kube *kube);
void kube_faults_open(struct kube *kube);
void kube_faults_close(struct kube *kube);
/* Brings `optional_sources` up to date, soon. */
void kube_faults_review(struct kube *kube);

/* Points each text, which may be NULL, at a copy in `strings`. */
void kube_keep_texts(struct text_list *strings, const char **const *texts, size_t count);
struct kube_resource kube_keep_resource(struct text_list *strings,
                                        const struct kube_resource *resource);
