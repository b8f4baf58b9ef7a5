/* What `gputide init` finds in a cluster, and the configuration that it makes of that. */
#pragma once

#include "agent/core/agent.h"

enum {
    MOST_SUGGESTED_POLICIES = 20
};

struct suggested_policy {
    char name[64];
    char *selector;
    struct text_list namespaces;
    int jobs;
};

struct surveyed_job {
    char *name;
    char *lack; /* what keeps it from being managed, with the fix; else NULL */
    int policy; /* -1 if none selects it */
    bool is_fixed;
};

/* Empty when zeroed. */
struct survey {
    /* As given on the command line. */
    const char *kubeconfig, *context;
    struct text_list namespaces;

    bool sees_cluster;
    struct text_list unseen; /* sentences */

    int nodes, gpu_nodes, spot_gpu_nodes, gpus;
    struct text_list regions[CLOUD_COUNT];
    const char *autoscaler, *drain; /* their names; NULL if none was seen */
    bool has_karpenter;

    char *prometheus_url;
    char *port_forward; /* the command that makes that address work, if one is needed */

    VEC(struct suggested_policy) policies;
    VEC(struct surveyed_job) jobs;
};

/* These three need an agent that is ready, and that selects every job. */
void survey_nodes(struct survey *survey, const struct agent *agent);
void survey_jobs(struct survey *survey, struct agent *agent);
/* Runs the loop until the API server has answered. */
void survey_prometheus(struct survey *survey, struct agent *agent);

/* Adds the `kubernetes` group for the options that were given. */
void survey_write_kubernetes(const struct survey *survey, struct buf *out);
void survey_write_config(const struct survey *survey, struct buf *out);
