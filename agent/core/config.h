/* The whole configuration: the agent's own keys, and the sections of its modules. */
#pragma once

#include "base/io/log.h"
#include "conf/reader.h"
#include "policy/brake.h"
#include "policy/policy.h"

#define DEFAULT_CONFIG_PATH CONFIG_FOLDER "/gputide.conf"

enum mode {
    MODE_DRY_RUN,
    MODE_ENFORCE,
};

struct settings {
    struct origin origin;
    int version; /* chooses the defaults, and nothing else */
    enum mode mode;
    const char *state_dir;
    const char *external_url; /* of the live page, for links; may be NULL */
    enum log_level log_level;
    enum log_format log_format;
    msec outage_after; /* a source that has failed for this long is alerted about */
    struct kube_settings *kubernetes;
    struct brake_settings *fleet_brake;
    struct setting_list policies;
};

struct config {
    char *path;
    struct conf *conf;
    const struct settings *settings;
};

/* NULL if there is any fault. With `text`, reads that instead of the file. */
struct config *config_load(const char *path, const char *text, struct faults *faults);
/* The same for a command that runs no agent, and so needs few secrets or none; see conf_read(). */
struct config *config_load_for(const char *path, const char *secrets_of, struct faults *faults);
/* Only what could be read, for a command that needs no more than `state_dir`. */
struct config *config_load_leniently(const char *path, struct faults *faults);
void config_free(struct config *config);

const void *config_values(const struct config *config, const struct section *section);
/* False if it names clusters of another back end, and has no `kubernetes` group. */
bool config_uses_kubernetes(const struct config *config);
/* What `version = 2` would change, in one line that the caller frees; NULL if nothing. */
char *config_describe_newer_version(const struct config *config);
bool config_migrates(const struct config *config);
/* The first policy that selects such a job, or NULL. `namespace` is NULL outside Kubernetes. */
const struct policy *config_policy_for(const struct config *config, const char *namespace,
                                       const struct labels *labels);
const struct policy *config_policy_named(const struct config *config, const char *name);
