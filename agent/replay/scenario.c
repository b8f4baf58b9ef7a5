#include "agent/replay/scenario.h"

#include "agent/holds/schedule.h"
#include "agent/sharing/budgets.h"
#include "base/number.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_JOBS = 10000,
    MOST_POLICIES = 1000,
    MOST_SPEEDS = 64,
};

int64_t replay_rate_in(const struct scenario *scenario, const struct scenario_job *scenario_job,
                       int pool, int size)
{
    const struct replay_job *job = scenario_job->job;
    for (size_t i = 0; i < job->speeds.count; i++) {
        const struct replay_speed *speed = job->speeds.items[i];
        if (text_equal(speed->instance_type, replay_site_of(scenario, pool)->instance_type))
            return speedup_rate(speed->speedup, size);
    }
    return replay_rate(job, size);
}

void scenario_job_situation(const struct scenario_job *scenario_job, struct situation *situation)
{
    const struct replay_job *job = scenario_job->job;
    situation_init(situation);
    situation->group_count = 1;
    situation->groups[0] = (struct group_situation){
        .size = job->size,
        .max = MOST_WORKERS,
        .step = 1,
        .removal = job->launcher == LAUNCHER_RAY ? REMOVAL_NAMED : REMOVAL_HIGHEST_INDEX};
    if (!job->elastic)
        situation->groups[0].min = situation->groups[0].max = job->size;
    situation->own_min = job->min;
    situation->own_max = job->max;
    situation->own_size_count = (int)job->sizes.count;
    for (size_t i = 0; i < job->sizes.count; i++)
        situation->own_sizes[i] = job->sizes.items[i];
    situation->restart.fixed = job->restartable;
    if (!job->elastic && !(job->restartable && policy_moves_fixed_jobs(scenario_job->policy)))
        situation->barred = REASON_NOT_ELASTIC;
}

static void *parse_start(const char *text, struct error *error)
{
    msec *moment = NEW(msec);
    if (time_parse(text, moment) && *moment > 0)
        return moment;
    free(moment);
    error_set(error, ERROR_INVALID, "\"%s\" is not a time; write it as \"2026-03-29T01:00:00Z\"",
              text);
    return NULL;
}

static void check_job(void *values, struct faults *faults)
{
    struct replay_job *job = values;
    if (job->restartable && job->elastic && setting_is_given(job, "elastic"))
        setting_fault(faults, job, "restartable",
                      "a restartable job has a fixed size; remove elastic or restartable");
    if (!setting_is_given(job, "grace"))
        job->grace = job->stop_time;
    job->elastic &= !job->restartable;
    if (!job->elastic && !job->size)
        setting_fault(faults, job, "size", "a job of fixed size needs a worker; raise size");
    if (job->deadline && !job->work)
        setting_fault(faults, job, "work",
                      "a deadline needs work; add it, as hours at size 1, such as work = \"48h\"");
    if (job->deadline && job->deadline <= job->arrival)
        setting_fault(faults, job, "deadline",
                      "the deadline is not after the arrival; both count from the trace's start");
}

#define JOB(field, kind) SETTING(struct replay_job, field, kind)

static const struct section job_section = {
    .name = "job",
    .size = sizeof(struct replay_job),
    .check = check_job,
    .settings =
        (const struct setting[]){
            {JOB(name, TEXT), .required = true},
            {SETTING_AS("policy", struct replay_job, policy_name, TEXT), .required = true},
            {JOB(size, INT), .fallback = "1", .least = 0, .most = MOST_WORKERS},
            {JOB(min, INT), .fallback = "0", .least = 0, .most = MOST_WORKERS},
            {JOB(max, INT), .fallback = "100000", .least = 1, .most = MOST_WORKERS},
            {JOB(sizes, INTS), .most = MOST_SIZES},
            {JOB(elastic, BOOL), .fallback = "true"},
            {JOB(restartable, BOOL), .fallback = "false"},
            {JOB(launcher, WORD), .fallback = "torchrun",
             .words = (const char *const[]){"torchrun", "ray", NULL}},
            {JOB(capacity_type, WORD), .fallback = "any",
             .words = (const char *const[]){"any", "spot", "on-demand", NULL}},
            {JOB(gpus, INT), .least = 1, .most = 1024},
            {JOB(work, DURATION), .least = SECOND, .most = LONGEST_DURATION},
            {JOB(deadline, DURATION), .least = SECOND, .most = LONGEST_DURATION},
            {JOB(arrival, DURATION), .fallback = "0s"},
            {JOB(restart_cost, DURATION), .fallback = "5m", .most = DAY},
            {JOB(stop_time, DURATION), .fallback = "30s", .most = DAY},
            {JOB(grace, DURATION), .most = DAY},
            {JOB(checkpoint_interval, DURATION), .most = DAY},
            {JOB(speeds, LIST), .section = &replay_speed_section, .most = MOST_SPEEDS},
            {JOB(move_cost, MONEY), .fallback = "0"},
            {JOB(speedup, PARSED), .parse = speedup_parse, .release = free},
            {JOB(profile, TEXT)},
            {JOB(progress, BOOL), .fallback = "true"},
            {JOB(zones, TEXTS), .most = MOST_REPLAY_SITES},
            {JOB(instance_types, TEXTS), .most = MOST_REPLAY_SITES},
            {JOB(on_demand, BOOL), .fallback = "true"},
            {0},
        },
};

static const struct section on_demand_section = {
    .name = "on-demand price",
    .size = sizeof(struct on_demand_price),
    .settings =
        (const struct setting[]){
            {SETTING(struct on_demand_price, instance_type, TEXT), .required = true},
            {SETTING(struct on_demand_price, price, MONEY), .required = true},
            {0},
        },
};

#define KEY(field, kind) SETTING(struct replay_settings, field, kind)

static void check_scenario(void *values, struct faults *faults)
{
    struct replay_settings *settings = values;
    policies_take_version(&settings->policies, settings->version, settings, faults);
    if (settings->cluster && settings->notices)
        setting_fault(faults, settings, "notices",
                      "a cluster gives its own notices; remove notices, and set cluster.notice");
    if (!settings->cluster && settings->budget)
        setting_fault(faults, settings, "budget", "a budget needs a cluster; add cluster = { };");
}

static const struct section scenario_section = {
    .check = check_scenario,
    .name = "scenario",
    .size = sizeof(struct replay_settings),
    .settings =
        (const struct setting[]){
            {KEY(version, INT), .fallback = "1"},
            {KEY(label, TEXT)},
            {KEY(tick, DURATION), .fallback = "10m", .least = SECOND, .most = DAY},
            {KEY(start, PARSED), .parse = parse_start, .release = free},
            {KEY(duration, DURATION), .least = SECOND, .most = LONGEST_DURATION},
            {KEY(prices, PATH), .required = true},
            {KEY(capacity, PATH)},
            {KEY(usage, PATH)},
            {KEY(cluster, GROUP), .section = &replay_cluster_section},
            {KEY(budget, GROUP), .section = &budget_section},
            {KEY(idle_below, REAL), .fallback = "5", .least = 0, .most = 100},
            {KEY(notices, BOOL), .fallback = "false"},
            {KEY(on_demand_prices, LIST), .section = &on_demand_section, .most = MOST_REPLAY_SITES},
            {KEY(jobs, LIST), .section = &job_section, .required = true, .least = 1,
             .most = MOST_JOBS},
            {KEY(policies, LIST), .section = &policy_section, .most = MOST_POLICIES},
            {0},
        },
};

static const struct policy *find_policy(struct scenario *scenario, const struct replay_job *job,
                                        const char *config_path, struct faults *faults)
{
    const struct setting_list *own = &scenario->settings->policies;
    for (size_t i = 0; i < own->count; i++)
        if (text_equal(((const struct policy *)own->items[i])->name, job->policy_name))
            return own->items[i];
    if (!scenario->config && !faults->lines.count)
        scenario->config = config_load_for(config_path, NO_SECRETS, faults);
    /* A configuration that is refused may well have the policy. */
    if (!scenario->config && access(config_path, F_OK) == 0)
        return NULL;
    const struct policy *policy =
        scenario->config ? config_policy_named(scenario->config, job->policy_name) : NULL;
    if (!policy)
        setting_fault(faults, job, "policy",
                      "there is no policy \"%s\" here or in %s; add it to `policies` in either, or "
                      "name another configuration with -c",
                      job->policy_name, config_path);
    return policy;
}

static const char *const cluster_keys[] = {"restartable",         "launcher",      "grace",
                                           "checkpoint_interval", "capacity_type", NULL};

static void enter_job(struct scenario *scenario, const struct replay_job *job,
                      const char *config_path, struct faults *faults)
{
    VEC_FOREACH (other, &scenario->scenario_jobs)
        if (text_equal(other->job->name, job->name))
            setting_fault(faults, job, "name", "there is already a job \"%s\"; rename one",
                          job->name);
    struct scenario_job scenario_job = {job, find_policy(scenario, job, config_path, faults),
                                        .arrival = 0};
    if (!scenario_job.policy)
        return;
    struct situation situation;
    scenario_job_situation(&scenario_job, &situation);
    bounds_of(scenario_job.policy, &situation, &scenario_job.bounds);
    if (!job->elastic)
        scenario_job.bounds = (struct bounds){.floor = job->size, .cap = job->size, .step = 1};
    if (scenario_job.bounds.conflict)
        setting_fault(faults, job, "policy",
                      "no size is allowed by both policy \"%s\" and this job's min, max and sizes; "
                      "widen one of them",
                      job->policy_name);
    for (const char *const *key = cluster_keys; *key && !scenario->settings->cluster; key++)
        if (setting_is_given(job, *key))
            setting_fault(faults, job, *key,
                          "%s needs a cluster; add cluster = { }; to the scenario", *key);
    if (policy_places(scenario_job.policy) && !scenario->settings->cluster)
        setting_fault(faults, job, "policy",
                      "policy \"%s\" has a rule with a place, which needs a cluster; add cluster = "
                      "{ }; to the scenario",
                      job->policy_name);
    if (policy_plans(scenario_job.policy) && !job->deadline)
        setting_fault(faults, job, "deadline",
                      "policy \"%s\" plans, which needs work and a deadline; add both to this job",
                      job->policy_name);
    VEC_PUSH(&scenario->scenario_jobs, scenario_job);
}

static void choose_pools(const struct scenario *scenario, struct scenario_job *scenario_job,
                         struct faults *faults)
{
    const struct replay_job *job = scenario_job->job;
    for (int pool = 0; pool < 2 * (int)scenario->sites.count; pool++) {
        const struct replay_site *site = replay_site_of(scenario, pool);
        if ((replay_is_spot(pool) || job->on_demand) &&
            (!job->zones.count || text_list_has(&job->zones, site->zone)) &&
            (!job->instance_types.count ||
             text_list_has(&job->instance_types, site->instance_type)))
            VEC_PUSH(&scenario_job->pools, pool);
    }
    if (!scenario_job->pools.count)
        setting_fault(faults, job, job->zones.count ? "zones" : "instance_types",
                      "the files have no pool in these zones and instance types; spell them as "
                      "the files do");
    else if (policy_plans(scenario_job->policy) && scenario_job->pools.count > MOST_PLAN_POOLS)
        setting_fault(faults, job, "name",
                      "the planner weighs at most %d pools, and this job could use %zu; narrow "
                      "them with zones or instance_types",
                      MOST_PLAN_POOLS, scenario_job->pools.count);
}

/* In a cluster a worker has the same GPUs on every node, and cannot use a node with fewer. */
static void shape_worker(struct scenario *scenario, struct scenario_job *scenario_job,
                         struct faults *faults)
{
    int gpus = scenario_job->job->gpus, fewest = INT_MAX;
    size_t kept = 0;
    VEC_FOREACH (pool, &scenario_job->pools) {
        if (replay_node_gpus(scenario, *pool) < gpus)
            continue;
        fewest = int_min(fewest, replay_node_gpus(scenario, *pool));
        scenario_job->usable[*pool / 64] |= (uint64_t)1 << (*pool % 64);
        scenario_job->pools.items[kept++] = *pool;
    }
    if (!kept && scenario_job->pools.count)
        setting_fault(faults, scenario_job->job, "gpus",
                      "no node that it may use has %d GPUs; lower gpus, or give the price file the "
                      "column gpus",
                      gpus);
    scenario_job->pools.count = kept;
    scenario_job->gpus = gpus ? gpus : fewest;

    const struct scenario_job *first = scenario->scenario_jobs.items;
    while (first->gpus != scenario_job->gpus ||
           memcmp(first->usable, scenario_job->usable, sizeof first->usable) != 0)
        first++;
    scenario_job->shape = (int)(first - scenario->scenario_jobs.items);
}

static void check_speeds(const struct scenario *scenario, const struct replay_job *job,
                         struct faults *faults)
{
    for (size_t i = 0; i < job->speeds.count; i++) {
        const struct replay_speed *speed = job->speeds.items[i];
        bool is_known = false;
        VEC_FOREACH (site, &scenario->sites)
            is_known |= text_equal(site->instance_type, speed->instance_type);
        if (!is_known)
            setting_fault(faults, speed, "instance_type",
                          "the price file has no such instance type; spell it as the file does");
    }
}

static void set_times(struct scenario *scenario, struct faults *faults)
{
    const struct replay_settings *settings = scenario->settings;
    msec first = 0, last = 0, tick = settings->tick;
    VEC_FOREACH (event, &scenario->events) {
        first = time_earliest(first, event->time);
        last = time_latest(last, event->time);
    }
    /* Files without times hold for ever, from any start: this one is a Monday's midnight. */
    scenario->start = settings->start ? *settings->start : first ? first : 4 * DAY;
    scenario->end = last ? time_latest(last, scenario->start) + 1 : scenario->start;
    VEC_FOREACH (scenario_job, &scenario->scenario_jobs) {
        const struct replay_job *job = scenario_job->job;
        scenario_job->submitted = scenario->start + job->arrival;
        scenario_job->arrival = scenario->start + (job->arrival + tick - 1) / tick * tick;
        scenario_job->deadline = job->deadline ? scenario->start + job->deadline / tick * tick : 0;
        scenario->end = time_latest(scenario->end, scenario_job->deadline);
        if (job->work)
            scenario->end = time_latest(scenario->end, scenario_job->arrival + 1);
    }
    if (settings->duration)
        scenario->end = scenario->start + settings->duration;
    msec ticks = (scenario->end - scenario->start + tick - 1) / tick;
    scenario->end = scenario->start + ticks * tick;
    if (!ticks)
        setting_fault(faults, settings, "duration",
                      "no file has times, so the replay has no length; set duration");
    if (ticks > MOST_REPLAY_TICKS)
        setting_fault(faults, settings, "tick",
                      "%s to %s is more than %d ticks; lengthen tick, or set start and duration",
                      time_format(scenario->start).text, time_format(scenario->end).text,
                      MOST_REPLAY_TICKS);
}

/* NULL unless the fact is never known. */
static const char *why_missing(const struct scenario *scenario,
                               const struct scenario_job *scenario_job, const char *fact)
{
    const struct replay_settings *settings = scenario->settings;
    if (text_starts(fact, "metric."))
        return "only a recording has";
    if (text_starts(fact, "gpu.") && !settings->usage)
        return "needs a usage file";
    if (text_equal(fact, "gpu.util") && !scenario_job->has_util)
        return "needs the job's gpu_util in the usage file";
    if (text_equal(fact, "gpu.memory") && !scenario_job->has_memory)
        return "needs the job's gpu_memory in the usage file";
    if (text_ends(fact, ".ratio") && !scenario->has_on_demand)
        return "needs the column on_demand or the key on_demand_prices";
    if (text_equal(fact, "cluster.free_gpus") && !settings->capacity && !settings->cluster)
        return "needs a capacity file or a cluster";
    return NULL;
}

/* A rule on a fact that is never known would silently never fire. */
static void warn_of_missing_facts(struct scenario *scenario,
                                  const struct scenario_job *scenario_job)
{
    const struct policy *policy = scenario_job->policy;
    struct text_list names = {0};
    for (size_t i = 0; i < policy->rules.count; i++) {
        expr_names(policy_rule(policy, i)->when, &names);
        expr_names(policy_rule(policy, i)->until, &names);
    }
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        const char *why = why_missing(scenario, scenario_job, name);
        AUTO_FREE char *warning = xasprintf("policy \"%s\" reads %s, which %s, so it is unknown",
                                            policy->name, name, why ? why : "");
        if (why && !text_list_has(&scenario->warnings, warning))
            text_list_add(&scenario->warnings, warning);
    }
    text_list_clear(&names);
}

static void warn_of_unmodelled_sharing(struct scenario *scenario)
{
    bool shares = scenario->budget;
    VEC_FOREACH (scenario_job, &scenario->scenario_jobs) {
        const struct policy *policy = scenario_job->policy;
        shares |= policy->budget || (scenario->scenario_jobs.count > 1 &&
                                     (policy->yields || policy->growth == GROWTH_FIT));
    }
    if (shares && !scenario->settings->cluster)
        text_list_add(&scenario->warnings, "budgets, yields and fair shares are left out; add "
                                           "cluster = { }; to the scenario to model them");
}

struct scenario *scenario_load(const char *path, const char *config_path, struct faults *faults)
{
    struct scenario *scenario = NEW(struct scenario);
    scenario->conf =
        conf_read(path, (const struct section *[]){&scenario_section, NULL}, NO_SECRETS, faults);
    if (!faults->lines.count) {
        scenario->settings = conf_values(scenario->conf, &scenario_section);
        for (size_t i = 0; i < scenario->settings->policies.count; i++)
            schedule_load_zone(scenario->settings->policies.items[i], faults);
        for (size_t i = 0; i < scenario->settings->jobs.count; i++)
            enter_job(scenario, scenario->settings->jobs.items[i], config_path, faults);
    }
    if (!faults->lines.count)
        scenario_read_tables(scenario, faults);
    if (!faults->lines.count) {
        set_times(scenario, faults);
        VEC_FOREACH (scenario_job, &scenario->scenario_jobs) {
            choose_pools(scenario, scenario_job, faults);
            if (scenario->settings->cluster)
                shape_worker(scenario, scenario_job, faults);
            check_speeds(scenario, scenario_job->job, faults);
            warn_of_missing_facts(scenario, scenario_job);
        }
        scenario_place_nodes(scenario, faults);
        scenario->budget = scenario->settings->budget || !scenario->config
                               ? scenario->settings->budget
                               : budgets_overall(scenario->config);
        warn_of_unmodelled_sharing(scenario);
    }
    if (!faults->lines.count)
        return scenario;
    scenario_free(scenario);
    return NULL;
}

void scenario_free(struct scenario *scenario)
{
    if (!scenario)
        return;
    VEC_FOREACH (scenario_job, &scenario->scenario_jobs)
        VEC_CLEAR(&scenario_job->pools);
    VEC_CLEAR(&scenario->scenario_jobs);
    VEC_CLEAR(&scenario->fixed_nodes);
    VEC_CLEAR(&scenario->events);
    VEC_CLEAR(&scenario->sites);
    text_list_clear(&scenario->warnings);
    price_sheet_clear(&scenario->sheet);
    if (scenario->config)
        config_free(scenario->config);
    if (scenario->conf)
        conf_free(scenario->conf);
    free(scenario);
}
