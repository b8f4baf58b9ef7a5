/*
 * The Kubernetes API: single calls and watches, in JSON. The transport is a real server or the
 * simulator; everything above it, the write gate included, is the same for both.
 */
#pragma once

#include "base/io/env.h"
#include "base/json.h"
#include "base/setting.h"
#include "providers/needs.h"

/* These sources fail while an optional resource is installed and cannot be listed. */
#define KUBE_JOBS_SOURCE "kubernetes/jobs"
#define KUBE_RELATED_SOURCE "kubernetes/related"

/* Calls for text have a lane of their own, so that they hold up no other. */
#define KUBE_TEXTS_AT_ONCE 8

struct kube;
struct kube_call;
struct kube_watch;

struct kube_settings {
    struct origin origin;
    const char *kubeconfig; /* NULL: $KUBECONFIG, in-cluster credentials or ~/.kube/config */
    const char *context;
    struct text_list namespaces; /* empty for all */
    msec silence;                /* a watch this quiet is presumed dead */
    msec plugin_timeout;
};
extern const struct section kube_section;

/* Adds what every configuration needs: nodes, pods and Events. */
void kube_needs(const struct kube_settings *settings, struct needs *needs);

struct kube_resource {
    const char *group; /* "" for the core group */
    const char *version, *plural;
    bool cluster_wide;
};

enum kube_verb {
    KUBE_GET,
    KUBE_CREATE,
    KUBE_REPLACE,
    KUBE_MERGE_PATCH,
    KUBE_JSON_PATCH,
    KUBE_DELETE,
};

/* `body` is borrowed: the object, or the Status of a refusal, or NULL. */
typedef void kube_done(void *context, const json_t *body, const struct error *error);

/* Everything is copied. */
struct kube_request {
    enum kube_verb verb;
    const struct kube_resource *resource;
    const char *namespace, *name, *subresource;
    const char *path;  /* instead of the four above, for discovery */
    const char *query; /* of a GET, encoded */
    /* If set, the reply is text of at most this size, such as a log, and comes as a JSON string. */
    size_t text_limit;
    const json_t *body;
    bool trial;      /* changes nothing: a server-side dry run, or an access review */
    bool is_lease;   /* passes the gate on a standby too */
    bool urgent;     /* answers a reclaim notice: goes before other calls */
    bool background; /* such as an Event: waits behind other calls */
    msec delay;      /* before a background call is sent */
    msec timeout;    /* from kube_send(), waiting included; default 15 s */
    kube_done *done; /* may be NULL; never called from inside kube_send() */
    void *context;
};

/* Follows one resource in the configured namespaces. Everything is copied. */
struct kube_watch_request {
    const struct kube_resource *resource;
    const char *label_selector, *field_selector;
    const char *namespace; /* optional: this one, instead of the configured ones */
    /*
     * Dotted paths to parse, ending in NULL; arrays are passed through. A path may end in '*' for
     * keys with a prefix. The name, namespace, uid and resourceVersion are always kept, and
     * NULL keeps everything.
     */
    const char *const *keep;
    /* Asks the server for `metadata` alone. */
    bool metadata_only;
    /* The resource may be absent or forbidden. That is then a state of the watch, not an outage. */
    bool optional;
    /* Its failure shows in KUBE_JOBS_SOURCE, and not in KUBE_RELATED_SOURCE. */
    bool lists_jobs;
    /* Its failure shows in neither: whoever started it says so, where it matters. */
    bool quiet;
    /*
     * `object` is borrowed, and NULL when it is gone, also if a relist finds it gone or with
     * another uid; then the old one goes first. A deletion gives the last state, then NULL.
     * Returning false with an error refuses that object alone and names it in `status`.
     */
    bool (*changed)(void *context, const char *uid, const json_t *object, struct error *error);
    /* Optional: kube_watch_state() has changed. */
    callback *state_changed;
    void *context;
};

enum kube_watch_state {
    KUBE_WATCH_UNKNOWN, /* not listed yet, or out of touch: act on nothing that it said */
    KUBE_WATCH_CURRENT,
    KUBE_WATCH_ABSENT,    /* optional, and not served; tried again every five minutes */
    KUBE_WATCH_FORBIDDEN, /* optional, and not allowed; tried again every 20 seconds */
};

/* Reads the credentials but contacts nothing. Copies what it needs of `settings`. */
struct kube *kube_open(struct env *env, const struct kube_settings *settings, struct error *error);
/* Stop every watch first. Calls under way are cancelled. Accepts NULL. */
void kube_close(struct kube *kube);
struct env *kube_env(const struct kube *kube);
/* The source "kubernetes", which fails with any watch that is not optional. */
struct source *kube_source(const struct kube *kube);

/*
 * Every verb but GET passes the write gate, at the moment it is sent, unless it is a trial. A write
 * is repeated if a reused connection dies before any reply, so a conflict may be with itself.
 */
struct kube_call *kube_send(struct kube *kube, const struct kube_request *request);
/* Accepts NULL. */
void kube_cancel(struct kube_call *call);

struct kube_watch *kube_watch_start(struct kube *kube, const struct kube_watch_request *request);
/* Tries an absent or forbidden resource again, now and a few times more: its CRD has arrived. */
void kube_watch_retry(struct kube_watch *watch);
/* The same for every watch that has failed: a role may have been applied. */
void kube_retry_failed(struct kube *kube);
/* Accepts NULL, and may be called from the watch's own callbacks. Reports nothing as gone. */
void kube_watch_stop(struct kube_watch *watch);
enum kube_watch_state kube_watch_state(const struct kube_watch *watch);
/*
 * The name that goes with the very pointer that `changed` was given as `uid`. Both stay valid until
 * the object has been reported gone or the watch is stopped, so they need not be copied.
 */
const char *kube_watch_name(const char *uid);
