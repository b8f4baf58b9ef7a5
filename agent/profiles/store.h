/* Profiles in the journal: each job's own, and those that runs share through gputide/profile. */
#pragma once

#include "agent/core/agent.h"
#include "policy/profile/profile.h"

enum {
    MOST_SHARED_PROFILES = 2000,
    MOST_SHARED_PER_NAMESPACE = 200,
};

struct profile_store {
    struct agent *agent;
    json_t *unclaimed; /* by uid: of jobs that are not being managed */
    json_t *shared;    /* by "namespace/GPUs of a worker/name" */
};

void profile_store_open(struct profile_store *store, struct agent *agent);
void profile_store_close(struct profile_store *store);

/* What was kept of the job, to be freed; NULL if nothing was. Also fills its type and its work. */
struct profile *profile_store_claim(struct profile_store *store, const struct job *job,
                                    char gpu_type[MOST_GPU_TYPE], struct profile_view *work);
/* `leaves`: the job is no longer managed, but may be again. */
void profile_store_save(struct profile_store *store, const struct job *job,
                        const struct profile_view *view, bool leaves);
void profile_store_forget(struct profile_store *store, const struct job *job);

/* Its gputide/profile; NULL if it has none that can be used. */
const char *profile_store_name(const struct job *job);
/* profile_share() with the profile of that name in the job's namespace, if it has one. */
void profile_store_share(struct profile_store *store, const struct job *job,
                         struct profile *profile, bool by_shape);
