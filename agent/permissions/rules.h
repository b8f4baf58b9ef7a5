/*
 * Each module declares the permissions that it needs under a configuration, and they are merged
 * here into the rules of the smallest role. `rbac` prints those rules. access_review.c asks the API
 * server about each, for `doctor` and for the service's own check in access.c.
 */
#pragma once

#include "agent/core/config.h"
#include "providers/needs.h"

/* Its strings are borrowed from the needs and the configuration. */
struct role_rule {
    const char *namespace; /* NULL for the whole cluster */
    const char *group, *resource, *name;
    struct text_list verbs, write_verbs; /* the latter is a part of the former */
    struct text_list reviewed_verbs;     /* those that an access review asks about */
    struct text_list whys;
    bool optional;
};

struct role {
    struct needs needs;
    VEC(struct role_rule) rules;
};

/* Fills zeroed rules. Without `writes` they are those of a dry run. */
void role_gather(struct role *role, const struct config *config, bool writes);
void role_clear(struct role *role);
/* The policy or role to attach in one cloud; NULL if nothing is needed there. */
json_t *role_cloud_policy(const struct role *role, const char *cloud);
