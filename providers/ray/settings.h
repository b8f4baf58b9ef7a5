/* One entry of `ray`: a Ray cluster outside Kubernetes. */
#pragma once

#include "base/cluster/pool.h"
#include "base/json.h"
#include "base/setting.h"

enum {
    RAY_MOST_WORKERS = 5000
};

struct ray_pool_settings {
    struct origin origin;
    enum cloud cloud;
    const char *region, *zone, *instance_type;
    bool spot;
};

struct ray_settings {
    struct origin origin;
    const char *name, *url, *gcs, *token, *ca_file, *python;
    json_t *worker;                 /* resource names to whole amounts */
    json_t *labels;                 /* may be NULL */
    struct ray_pool_settings *pool; /* may be NULL */
    bool strict_budgets;            /* unless it is given, the version decides */
    msec poll, renew, timeout;
};

extern const struct section ray_section;

struct pool ray_pool(const struct ray_pool_settings *settings);
