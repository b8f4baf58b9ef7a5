#include "agent/profiles/profiles.h"

#include "agent/profiles/store.h"
#include "agent/usage/settings.h"
#include "base/io/log.h"
#include "policy/annotations.h"
#include "policy/profile/observe.h"
#include "policy/profile/sampler.h"
#include "signals/work_reading.h"

#include <math.h>
#include <string.h>

/* A pod that has no node after this long waits for room. */
static const msec scheduling = 10 * SECOND;
static const msec save_period = 10 * MINUTE, unit_patience = HOUR;

struct profiled {
    struct profile *profile; /* NULL until there is something to put in it */
    struct sampler sampler;
    bool is_claimed;
    bool was_leaving;
    msec left_at; /* when it was last seen that a worker was still leaving, or had just left */
    msec other_unit_since; /* readings have not been in the unit of its rates; else 0 */
    msec saved_at;
    int saved_points, saved_ready;
    struct profile_view work; /* only what it says of the work */
    struct efficient_advice advice;
    char detail[200];
};

static struct profiled *profiled_of(const struct job *job)
{
    return job->module_state[MODULE_PROFILES];
}

struct profile_view profiles_view(const struct job *job)
{
    const struct profiled *own = profiled_of(job);
    struct profile_view view = own->work;
    view.profile = own->profile;
    view.gpu_type = own->sampler.gpu_type;
    return view;
}

static struct profile *profile_of(struct profiled *own)
{
    if (!own->profile)
        own->profile = NEW(struct profile);
    return own->profile;
}

static int count_ready(const struct profile *profile, msec enough)
{
    int count = 0;
    for (int i = 0; i < profile->count; i++)
        count += profile->points[i].hours * HOUR >= (double)enough;
    return count;
}

static void save(struct profile_store *store, const struct job *job, bool leaves)
{
    struct profiled *own = profiled_of(job);
    struct profile_view view = profiles_view(job);
    if (own->profile->count || own->profile->restart.count || own->profile->save.count)
        profile_store_save(store, job, &view, leaves);
    own->saved_at = agent_now(store->agent);
    own->saved_points = own->profile->count;
    own->saved_ready = count_ready(own->profile, job->policy->warmup);
}

static void share_and_save(struct profile_store *store, const struct job *job)
{
    struct profile *profile = profile_of(profiled_of(job));
    profile_store_share(store, job, profile, profile->unit == WORK_FRACTION);
    save(store, job, false);
}

static void take_news(struct profile_store *store, struct job *job, enum sampler_news news)
{
    const struct profiled *own = profiled_of(job);
    if (news == SAMPLER_CHANGED)
        log_info("%s: its rate at size %d has changed, so its curve is learnt afresh", job->name,
                 own->sampler.look.training);
    if (news > SAMPLER_RATE ||
        (news && (agent_now(store->agent) - own->saved_at >= save_period ||
                  own->profile->count != own->saved_points ||
                  count_ready(own->profile, job->policy->warmup) != own->saved_ready)))
        share_and_save(store, job);
}

static const char *type_of_workers(const struct job *job)
{
    const char *type = NULL;
    VEC_FOREACH (replica, &job->workers.replicas) {
        if (replica->worker.state != WORKER_RUNNING || !replica->node)
            continue;
        if (type && !text_equal(type, replica->node->pool.instance_type))
            return "mixed";
        type = replica->node->pool.instance_type;
    }
    return type ? type : "";
}

static bool has_worker(const struct job *job, enum worker_state least, enum worker_state most)
{
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->worker.state >= least && replica->worker.state <= most)
            return true;
    return false;
}

/* A successor that waits for the GPU of a worker that is still leaving is part of the restart. */
static msec stuck_at(const struct profiled *own, const struct headcount *count)
{
    return count->unplaced ? time_latest(count->unplaced_since, own->left_at) + scheduling : 0;
}

/* A planned job's safety net has to allow for the wait for a node, once it has asked for one. */
static bool is_held_up(const struct job *job, const struct evaluation *evaluation,
                       const struct headcount *count)
{
    const struct situation *situation = &evaluation->situation;
    if (situation->restart.stopped)
        return false;
    if (situation->barred == REASON_SUSPENDED || situation->barred == REASON_FINISHED ||
        !situation_size(situation))
        return true;
    return count->unplaced && evaluation->now >= stuck_at(profiled_of(job), count) &&
           !(policy_plans(job->policy) && job->state.rollout.since);
}

static void take_look(const struct job *job, const struct evaluation *evaluation,
                      struct sampler_look *look)
{
    const struct situation *situation = &evaluation->situation;
    const struct usage_settings *usage = config_values(job->agent->config, &usage_section);
    struct headcount count = situation_count(situation);
    bool trains = !count.surplus && !situation->new_workers_idle && !situation->restart.stopped;
    *look = (struct sampler_look){
        .now = evaluation->now,
        .warmup = job->policy->warmup,
        .warm_at = evaluation->warm_at,
        .window = usage->progress ? usage->progress->window : 0,
        .size = situation->counts_workers ? situation_size(situation) : count.running,
        .training = trains ? count.running : 0,
        .gpu_type = type_of_workers(job),
        .youngest = clock_to_wall(agent_clock(job->agent), count.last_start),
        .stopped = situation->restart.stopped,
        .has_pods = has_worker(job, WORKER_STARTING, WORKER_LEAVING),
        .is_broken = situation->broken_by || job->state.migration.broken_at,
        .is_changing = job->state.rollout.since,
        .is_held_up = is_held_up(job, evaluation, &count),
        .times_changes = policy_plans(job->policy),
    };
}

static void claim(struct profile_store *store, struct job *job)
{
    struct profiled *own = profiled_of(job);
    own->is_claimed = true;
    own->profile = profile_store_claim(store, job, own->sampler.gpu_type, &own->work);
    if (own->profile || profile_store_name(job))
        share_and_save(store, job);
}

/* Release 0.1 knew no types. Its rates are taken for those of the first type that is seen. */
static void name_type(struct profile *profile, const char *gpu_type)
{
    if (!profile || profile_largest_trusted(profile, gpu_type))
        return;
    for (struct profile_point *point = profile->points; point < profile->points + profile->count;
         point++)
        if (!*point->gpu_type)
            text_format(point->gpu_type, sizeof point->gpu_type, "%s", gpu_type);
}

static void update(void *self, struct job *job, const struct evaluation *evaluation)
{
    struct profiled *own = profiled_of(job);
    enum reason barred = evaluation->situation.barred;
    if (barred == REASON_CLUSTER_UNKNOWN || barred == REASON_MALFORMED) {
        sampler_break(&own->sampler);
        own->sampler.look = (struct sampler_look){0};
        return;
    }
    if (!own->is_claimed)
        claim(self, job);
    bool is_leaving = has_worker(job, WORKER_LEAVING, WORKER_LEAVING);
    if (is_leaving || own->was_leaving)
        own->left_at = evaluation->now;
    own->was_leaving = is_leaving;
    struct sampler_look look;
    take_look(job, evaluation, &look);
    if (look.training && !*own->sampler.gpu_type)
        name_type(own->profile, look.gpu_type);
    if (sampler_needs_profile(&own->sampler, &look))
        profile_of(own);
    take_news(self, job, sampler_look(&own->sampler, own->profile, &look));
}

/* A log may give a coarser unit for a while after each start, which must not cost the curve. */
static bool follow_unit(struct profiled *own, const struct work_reading *reading)
{
    struct profile *profile = profile_of(own);
    if (profile->unit != (int)reading->unit) {
        own->other_unit_since = time_earliest(own->other_unit_since, reading->time);
        if (profile->count > 1 && reading->time - own->other_unit_since < unit_patience)
            return false;
        profile_forget_rates(profile);
        profile->unit = (int)reading->unit;
        own->sampler.restart.rate_before = 0;
    }
    own->other_unit_since = 0;
    return true;
}

static void progressed(void *self, struct job *job, const struct work_reading *reading)
{
    struct profiled *own = profiled_of(job);
    if (!own->is_claimed)
        return;
    if (!follow_unit(own, reading)) {
        sampler_break(&own->sampler);
        return;
    }
    own->work = (struct profile_view){
        .work_known = reading->total > 0,
        .work_left = fmax(reading->total - reading->done, 0),
        .work_done = reading->done,
        .read_at = reading->time,
    };
    /* Steps are work if the owner has stated the work in them. */
    bool compares = reading->unit != WORK_STEPS ||
                    labels_get(job->workload->annotations, ANNOTATION_PREFIX "work");
    int ready = own->saved_ready;
    take_news(self, job,
              sampler_read(&own->sampler, own->profile, reading->time, reading->done,
                           reading->follows, compares));
    if (own->saved_ready != ready)
        job_touch(job);
}

static void observe(void *self, const struct job *job, struct evaluation *evaluation)
{
    (void)self;
    struct profiled *own = profiled_of(job);
    evaluation->profile = profiles_view(job);
    profile_observe(&evaluation->profile, job->policy, &job->state, &evaluation->situation,
                    &evaluation->facts, &own->advice);
    struct headcount count = situation_count(&evaluation->situation);
    if (own->sampler.restart.began && evaluation->now < stuck_at(own, &count))
        evaluation->expiry = time_earliest(evaluation->expiry, stuck_at(own, &count));
    if (!policy_scales(job->policy, SCALE_EFFICIENT))
        return;
    const struct fact *rate = &evaluation->facts.of[FACT_JOB_RATE];
    efficient_describe(&own->advice, own->detail, sizeof own->detail);
    if (!own->advice.why && own->profile && own->profile->unit == WORK_STEPS)
        text_copy(own->detail, sizeof own->detail,
                  "its progress gives steps with no total, which do not compare between sizes");
    else if (!own->advice.why && !rate->known && rate->note)
        text_format(own->detail, sizeof own->detail, "job.rate is unknown: %s", rate->note);
    evaluation->efficient_detail = own->detail;
    evaluation->expiry = time_earliest(evaluation->expiry, evaluation->now + MINUTE);
}

static void remark_on_curve(json_t *row, const json_t *curve, const char *unit)
{
    AUTO_BUF out = BUF(4 * KIB);
    size_t index;
    const json_t *point;
    json_array_foreach (json_at(curve, "points"), index, point) {
        double rate = json_real_at(point, "rate", 0);
        buf_printf(&out, "%s%d: %s", index ? ", " : "", (int)json_int_at(point, "size", 0),
                   fact_format(text_equal(unit, "fraction") ? rate * 360000 : rate).text);
        if (json_true_at(point, "measured"))
            buf_add_text(&out, "*");
        else
            buf_printf(&out, " +/-%.0f%%", 100 * json_real_at(point, "error", 0));
    }
    const char *type = json_text_at(curve, "gpu_type");
    module_remark(row, "curve", "%s (%s%s at each size%s%s; * measured)", out.data,
                  text_equal(unit, "fraction") ? "% of the run" : unit,
                  text_equal(unit, "fraction") ? " an hour" : " a second", *type ? " on " : "",
                  type);
}

static void remark_on_times(json_t *row, const struct profile *profile)
{
    msec restart = (profile_restart_cost(profile, 0) + SECOND / 2) / SECOND * SECOND;
    msec save = (profile->save.mean + SECOND / 2) / SECOND * SECOND;
    if (profile->restart.count)
        module_remark(row, "restarts", "each costs %s of training", duration_format(restart).text);
    if (profile->save.count)
        module_remark(row, "save", "its workers exit %s after SIGTERM", duration_format(save).text);
}

static void describe_job(void *self, struct job *job, bool in_full, json_t *row)
{
    (void)self;
    static const char *const units[] = {[WORK_COUNTED] = "progress",
                                        [WORK_FRACTION] = "fraction",
                                        [WORK_SAMPLES] = "samples",
                                        [WORK_EPOCHS] = "epochs",
                                        [WORK_STEPS] = "steps"};
    const struct profiled *own = profiled_of(job);
    struct profile_view view = profiles_view(job);
    json_t *described = in_full ? profile_describe(&view, SECOND) : NULL, *curve;
    if (!described)
        return;
    const char *unit = units[(size_t)own->profile->unit % COUNT_OF(units)];
    json_object_set_new(row, "profile", described);
    json_set_text(described, "unit", unit);
    if (profile_store_name(job))
        json_set_text(described, "name", profile_store_name(job));
    if (own->advice.size)
        json_set_int(described, "efficient_size", own->advice.size);
    size_t index;
    json_array_foreach (json_at(described, "curves"), index, curve)
        remark_on_curve(row, curve, unit);
    remark_on_times(row, own->profile);
}

static void forget(void *self, struct job *job, bool deleted)
{
    struct profile_store *store = self;
    struct profiled *own = profiled_of(job);
    if (deleted && (own->profile || json_object_get(store->unclaimed, job->uid)))
        profile_store_forget(store, job);
    else if (own->profile)
        save(store, job, true);
    free(own->profile);
}

/* Without a cluster the policy may be meant for a replay, which brings its own readings. */
static void check(const struct config *config, struct faults *faults)
{
    const struct usage_settings *usage = config_values(config, &usage_section);
    if (!setting_is_given(config->settings, "kubernetes") || setting_is_given(usage, "progress"))
        return;
    for (size_t i = 0; i < config->settings->policies.count; i++) {
        const struct policy *policy = config->settings->policies.items[i];
        for (size_t j = 0; j < policy->rules.count; j++) {
            const struct rule *rule = policy_rule(policy, j);
            bool seeks = rule->scale && rule->scale->kind == SCALE_EFFICIENT;
            if (seeks ||
                (expr_facts(rule->when) | expr_facts(rule->until)) & FACT_BIT(FACT_JOB_EFFICIENCY))
                setting_fault(faults, rule, seeks ? "scale" : "when",
                              "%s would always be unknown; add progress = { logs = true; }",
                              seeks ? "the efficient size" : fact_name(FACT_JOB_EFFICIENCY));
        }
    }
}

static bool start(void *self, struct agent *agent, struct error *error)
{
    (void)error;
    profile_store_open(self, agent);
    return true;
}

static void stop(void *self)
{
    profile_store_close(self);
}

const struct module profiles_module = {
    .needs_pods = true,
    .check = check,
    .size = sizeof(struct profile_store),
    .job_size = sizeof(struct profiled),
    .start = start,
    .stop = stop,
    .update = update,
    .observe = observe,
    .progressed = progressed,
    .forget = forget,
    .describe_job = describe_job,
};
