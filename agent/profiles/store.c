#include "agent/profiles/store.h"

#include "base/codec.h"
#include "policy/annotations.h"

#include <string.h>

#define OWN_SPACE "profiles"
#define SHARED_SPACE "shared-profiles"
#define PLANS_SPACE "plans"

static const msec own_kept_for = 30 * DAY, shared_kept_for = 90 * DAY;
static const msec shared_renewal = DAY; /* of one that is in use, but does not change */

static const struct field work_fields[] = {
    {"work_known", FIELD(struct profile_view, work_known, BOOL)},
    {"work_left", FIELD(struct profile_view, work_left, REAL), .most = 1e300},
    {"work_done", FIELD(struct profile_view, work_done, REAL), .most = 1e300},
    {"read_at", FIELD(struct profile_view, read_at, MOMENT)},
    {0},
};

static msec age_of(const struct profile_store *store, const json_t *stored)
{
    return agent_now(store->agent) -
           clock_from_wall(journal_clock(store->agent->journal), json_time_at(stored, "saved"));
}

static void stamp(const struct profile_store *store, json_t *stored)
{
    json_set_moment(stored, "saved", agent_now(store->agent), journal_clock(store->agent->journal));
}

static void drop(struct profile_store *store, const char *space, json_t *records, const char *key)
{
    journal_put(store->agent->journal, space, key, NULL);
    json_object_del(records, key);
}

static void drop_old(struct profile_store *store, const char *space, json_t *records, msec kept_for)
{
    const char *key;
    json_t *stored;
    void *next;
    json_object_foreach_safe(records, next, key, stored) if (age_of(store, stored) > kept_for)
        drop(store, space, records, key);
}

/* Up to release 0.1 the planner learnt for itself. Without a counter its rates were made up. */
static void keep_planners(void *context, const char *uid, const json_t *stored)
{
    struct profile_store *store = context;
    struct profile profile;
    profile_from_json(&profile, stored);
    profile.restart.longest = profile.restart.mean;
    if (!json_true_at(stored, "by_counter"))
        profile_forget_rates(&profile);
    if (json_object_get(store->unclaimed, uid) || (!profile.count && !profile.restart.count))
        return;
    json_t *record = profile_to_json(&profile);
    json_set_text(record, "saved", json_text_at(stored, "saved"));
    json_object_set_new(store->unclaimed, uid, record);
}

void profile_store_open(struct profile_store *store, struct agent *agent)
{
    *store = (struct profile_store){.agent = agent};
    store->unclaimed = journal_load_object(agent->journal, OWN_SPACE);
    journal_load(agent->journal, PLANS_SPACE, keep_planners, store);
    store->shared = journal_load_object(agent->journal, SHARED_SPACE);
    drop_old(store, OWN_SPACE, store->unclaimed, own_kept_for);
    drop_old(store, SHARED_SPACE, store->shared, shared_kept_for);
}

void profile_store_close(struct profile_store *store)
{
    json_decref(store->unclaimed);
    json_decref(store->shared);
}

struct profile *profile_store_claim(struct profile_store *store, const struct job *job,
                                    char gpu_type[MOST_GPU_TYPE], struct profile_view *work)
{
    const json_t *stored = json_object_get(store->unclaimed, job->uid);
    if (!stored)
        return NULL;
    struct profile *profile = NEW(struct profile);
    const char *last = json_text_at(stored, "gpu_type");
    profile_from_json(profile, stored);
    codec_read(work_fields, work, stored, journal_clock(store->agent->journal));
    text_copy(gpu_type, MOST_GPU_TYPE, last ? last : "");
    json_object_del(store->unclaimed, job->uid);
    return profile;
}

void profile_store_save(struct profile_store *store, const struct job *job,
                        const struct profile_view *view, bool leaves)
{
    AUTO_JSON *stored = profile_to_json(view->profile);
    json_object_update_new(stored,
                           codec_write(work_fields, view, journal_clock(store->agent->journal)));
    json_set_text(stored, "gpu_type", view->gpu_type);
    stamp(store, stored);
    journal_put(store->agent->journal, OWN_SPACE, job->uid, stored);
    if (leaves)
        json_object_set(store->unclaimed, job->uid, stored);
}

void profile_store_forget(struct profile_store *store, const struct job *job)
{
    drop(store, OWN_SPACE, store->unclaimed, job->uid);
}

const char *profile_store_name(const struct job *job)
{
    const char *name = labels_get(job->workload->annotations, ANNOTATION_PROFILE);
    return annotation_is_profile_name(name) ? name : NULL;
}

/* Drops the one that has gone unused for longest, if `most` have that start. */
static void make_room(struct profile_store *store, const char *start, size_t most)
{
    const char *key, *oldest = NULL;
    json_t *stored;
    size_t count = 0;
    msec oldest_age = 0;
    json_object_foreach (store->shared, key, stored) {
        if (!text_starts(key, start))
            continue;
        msec age = age_of(store, stored);
        if (!count++ || age > oldest_age) {
            oldest = key;
            oldest_age = age;
        }
    }
    if (count >= most)
        drop(store, SHARED_SPACE, store->shared, oldest);
}

/* A size counts workers, so workers of another shape have another curve. */
static double worker_gpus(const struct job *job)
{
    const struct managed_group *group = job->workers.groups.items;
    return job->workers.groups.count && group->shape ? group->shape->gpus.held : 0;
}

void profile_store_share(struct profile_store *store, const struct job *job,
                         struct profile *profile, bool by_shape)
{
    const char *name = profile_store_name(job), *namespace = job->workload->namespace;
    if (!name || !namespace)
        return;
    AUTO_FREE char *start = xasprintf("%s/", namespace);
    AUTO_FREE char *key = xasprintf("%s%g/%s", start, worker_gpus(job), name);
    const json_t *stored = json_object_get(store->shared, key);
    if (stored && age_of(store, stored) > shared_kept_for)
        stored = NULL;
    struct profile shared;
    profile_from_json(&shared, stored);
    AUTO_JSON *before = profile_to_json(&shared);
    profile_share(profile, &shared, job->policy->warmup, by_shape);

    AUTO_JSON *after = profile_to_json(&shared);
    if (json_equal(before, after) && (!stored || age_of(store, stored) < shared_renewal))
        return;
    if (!json_object_get(store->shared, key)) {
        make_room(store, start, MOST_SHARED_PER_NAMESPACE);
        make_room(store, "", MOST_SHARED_PROFILES);
    }
    stamp(store, after);
    json_object_set(store->shared, key, after);
    journal_put(store->agent->journal, SHARED_SPACE, key, after);
}
