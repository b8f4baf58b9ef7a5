/* Drives a job by its policy where there is no cluster: each worker is an instance of its own. */
#include "agent/replay/driven.h"
#include "base/number.h"

static int most_spot_room(const struct replay_run *run, int *gpus)
{
    int most = 0;
    *gpus = 1;
    VEC_FOREACH (pool, &run->scenario_job->pools) {
        if (replay_is_spot(*pool) && replay_room(run, *pool) > most) {
            most = replay_room(run, *pool);
            *gpus = replay_gpus(run, *pool);
        }
    }
    return most;
}

static void observe_room(const struct replay_run *run, struct driven *driven,
                         struct plan_option running)
{
    const struct policy *policy = run->scenario_job->policy;
    struct group_situation *group = &driven->situation.groups[0];
    struct fact *facts = driven->facts.of;
    int gpus, room = most_spot_room(run, &gpus), spare = int_max(room - running.size, 0);
    facts[FACT_CLUSTER_PENDING_GPUS] = fact_known(0, 0);
    /* A job that has lost workers comes back only into room that is known. */
    group->room_known = driven->state.migration.comeback > group->size;
    group->room = spare;

    if (!run->world->scenario->settings->capacity)
        return;
    facts[FACT_CLUSTER_FREE_GPUS] = fact_known((double)spare * gpus, 0);
    if (policy->growth == GROWTH_FIT && !driven->planning)
        driven->situation.share =
            (struct share){.growth_limit = REASON_NO_ROOM, .ceiling = int_max(room, group->size)};
}

static void observe_facts(const struct replay_run *run, struct driven *driven,
                          struct plan_option running)
{
    struct price_sums placed = {0};
    if (running.size)
        driven_add_price(run, running.pool, running.size, &placed);
    struct plan_option had = run->lost.size ? run->lost : run->held;
    int lost = run->lost.size ? run->lost.size - replay_room(run, run->lost.pool) : 0;
    driven_note_reclaims(run, int_max(lost, 0), replay_is_spot(had.pool) * had.size);
    driven_observe(run, &placed);
    observe_room(run, driven, running);
}

static struct plan_option place(const struct replay_run *run, const struct driven *driven,
                                bool regroup)
{
    int size = driven->situation.groups[0].size;
    if (driven->steered < 0)
        return replay_place(run, size, regroup);
    return (struct plan_option){driven->steered, replay_fit(run, driven->steered, size)};
}

/* Pods run as soon as they are placed; the restart's stall is inside them. */
static void count_workers(const struct replay_run *run, struct driven *driven,
                          struct plan_option running)
{
    struct group_situation *group = &driven->situation.groups[0];
    msec now = run->world->now;
    bool is_new = running.size && !plan_option_equal(running, run->held) && run->region >= 0;
    driven->pending_since =
        running.size < group->size ? time_earliest(driven->pending_since, now) : 0;
    group->count = (struct headcount){
        .running = running.size,
        .staying = running.size,
        .pending_since = driven->pending_since,
        .last_start = is_new ? now : driven->started,
        .least_keeping_running = running.size,
        .least_keeping_healthy = running.size,
        .without_doomed = group->size,
        .only_running = running.size,
    };
}

/* As if each eviction were announced, and took the workers that a shrink removes first. */
static void give_notice(const struct replay_run *run, struct group_situation *group)
{
    int left = int_min(replay_room(run, run->lost.pool), run->lost.size);
    group->count.running = group->count.only_running = run->lost.size;
    group->count.least_keeping_running = run->lost.size;
    group->count.doomed = run->lost.size - left;
    group->count.staying = left;
    group->count.without_doomed = group->count.least_keeping_healthy = left;
}

static struct plan_option resize(struct replay_run *run, struct driven *driven)
{
    driven_change(run);
    bool grows = driven->decision.target > driven->decision.size;
    struct plan_option running = place(run, driven, grows);
    count_workers(run, driven, running);
    job_state_follow(&driven->state, run->scenario_job->policy, &driven->situation,
                     run->world->now);
    return running;
}

static struct plan_option choose(struct replay_run *run)
{
    struct driven *driven = run->state;
    const struct policy *policy = run->scenario_job->policy;
    msec now = run->world->now;
    if (!driven->situation.group_count) {
        driven_begin(run);
        /* Nothing runs yet, so there is no warm-up to wait for before the first decision. */
        driven->situation.created -= policy->warmup;
    }

    struct plan_option running = place(run, driven, false);
    /* The planner is asked before pending workers are placed, as it may not want them to be. */
    count_workers(run, driven, driven->planning ? run->held : running);
    job_state_follow(&driven->state, policy, &driven->situation, now);
    if (run->lost.size && run->world->scenario->settings->notices)
        give_notice(run, &driven->situation.groups[0]);
    observe_facts(run, driven, running);
    if (driven->planning)
        planning_advise(run);

    policy_decide(policy, &driven->situation, &driven->facts, &driven->state, now,
                  &driven->decision);
    run->decision = &driven->decision;
    if (driven->decision.action == ACTION_RESIZE)
        running = resize(run, driven);
    if (running.size && !plan_option_equal(running, run->held))
        driven->started = now;
    run->size = driven->situation.groups[0].size;
    return running;
}

const struct replay_driver replay_policy_driver = {
    .size = sizeof(struct driven), .choose = choose, .stop = driven_stop, .runs_in_cluster = true};
