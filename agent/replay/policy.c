/* Drives a simulated job by its policy: the facts, the plan and the decision, as in the service. */
#include "agent/replay/sim.h"
#include "base/number.h"
#include "policy/plan/advise.h"
#include "policy/schedule/schedule.h"
#include "signals/price_facts.h"

#include <math.h>

struct planning {
    struct plan_job job;
    struct plan_place places[MOST_PLAN_POOLS]; /* in the order of the job's pools */
    struct plan_pace pace;
    struct plan plan;
    struct plan_table *table;
    msec stalled; /* of the present restart, so far */
    int restarts;
    struct replay_result before; /* as it was a tick ago */
};

struct driven {
    struct situation situation;
    struct facts facts;
    struct job_state state;
    struct decision decision;
    unsigned wanted; /* the facts that the rules read */
    int steered;     /* the pool that the plan has tied it to, or -1 */
    msec started, pending_since;
    double reclaims, spot_hours; /* both fade over a day */
    struct planning *planning;
};

/* The planner steers the job, as with `steer`. No budget is modelled. */
static struct planning *begin_planning(const struct replay_run *run, const struct driven *driven)
{
    const struct scenario_job *scenario_job = run->scenario_job;
    const struct replay_job *job = scenario_job->job;
    const struct plan_settings *settings = scenario_job->policy->plan;
    msec tick = run->world->scenario->settings->tick;
    /* A trace holds no surprises, so the live defaults for these two apply only if written. */
    msec margin = setting_is_given(settings, "margin") ? settings->margin : 0;
    bool has_restart = setting_is_given(settings, "restart_cost");

    struct planning *planning = NEW(struct planning);
    planning->pace.restart_prior = has_restart ? settings->restart_cost : job->restart_cost;
    planning->pace.scaling = settings->scaling;
    plan_pace_note_rate(&planning->pace, 1, 1, tick);
    planning->job = (struct plan_job){
        .policy = scenario_job->policy,
        .situation = &driven->situation,
        .initial = job->size,
        .steers = true,
        .places = planning->places,
        .place_count = (int)scenario_job->pools.count,
        .affordable_anew = MOST_WORKERS,
        .deadline = scenario_job->deadline - (margin + tick - 1) / tick * tick,
        .look = tick,
        .pace = &planning->pace,
        .stop = job->stop_time,
        .move_cost = money_to_real(job->move_cost),
    };
    return planning;
}

static void begin(struct replay_run *run, struct driven *driven)
{
    const struct replay_job *job = run->scenario_job->job;
    const struct policy *policy = run->scenario_job->policy;
    situation_init(&driven->situation);
    driven->situation.created = run->world->now;
    driven->situation.group_count = 1;
    driven->situation.groups[0] =
        (struct group_situation){.size = job->size, .max = MOST_WORKERS, .step = 1};
    /* Nothing runs yet, so there is no warm-up to wait for before the first decision. */
    driven->situation.created -= policy->warmup;
    job_state_init(&driven->state, job->size);
    driven->wanted = run->is_watched ? ~0U : policy_facts(policy);
    driven->steered = -1;
    if (policy_plans(policy))
        driven->planning = begin_planning(run, driven);
}

/* --- Facts --- */

/* One worker is one instance. */
static struct priced_pool priced(const struct replay_run *run, int pool)
{
    if (pool < 0)
        return (struct priced_pool){.quote.why = "the price file has no price yet"};
    const struct replay_offer *offers = run->world->offers;
    struct quote quote = {.known = true,
                          .price = llround(offers[pool].price * MONEY_UNIT),
                          .on_demand = llround(offers[pool | 1].price * MONEY_UNIT),
                          .gpus = replay_gpus(run, pool)};
    return (struct priced_pool){quote, replay_is_spot(pool), .cost = cost_of_share(1, &quote)};
}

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

static void observe_market(const struct replay_run *run, struct driven *driven,
                           struct plan_option running)
{
    struct fact *facts = driven->facts.of;
    int offer = replay_cheapest(run, true, 1);
    /* As in replay_place(): with no spot on offer, a new worker goes on demand. */
    offer = offer < 0 ? replay_cheapest(run, false, 1) : offer;
    struct priced_pool next = priced(run, offer < 0 ? replay_cheapest(run, true, 0) : offer);
    struct price_sums placed = {0};
    if (running.size) {
        struct priced_pool held = priced(run, running.pool);
        price_sums_add(&placed, &held, running.size);
    }
    price_facts_set(&driven->facts, &placed, &next);
    facts[FACT_CLUSTER_PENDING_GPUS] = fact_known(0, 0);

    if (!run->world->scenario->settings->capacity)
        return;
    int gpus, room = most_spot_room(run, &gpus), size = driven->situation.groups[0].size;
    facts[FACT_CLUSTER_FREE_GPUS] = fact_known((double)int_max(room - running.size, 0) * gpus, 0);
    if (run->scenario_job->policy->growth == GROWTH_FIT && !driven->planning)
        driven->situation.share =
            (struct share){.growth_limit = REASON_NO_ROOM, .ceiling = int_max(room, size)};
}

static void observe_reclaims(const struct replay_run *run, struct driven *driven)
{
    double hours = plan_hours(run->world->scenario->settings->tick), kept = exp(-hours / 24);
    struct plan_option had = run->lost.size ? run->lost : run->held;
    int lost = run->lost.size ? run->lost.size - replay_room(run, run->lost.pool) : 0;
    driven->reclaims = driven->reclaims * kept + int_max(lost, 0);
    driven->spot_hours = driven->spot_hours * kept + replay_is_spot(had.pool) * had.size * hours;
    driven->facts.of[FACT_PREEMPT_RATE] = driven->spot_hours > 0
                                              ? fact_known(driven->reclaims / driven->spot_hours, 0)
                                              : fact_unknown("it has not run on spot yet");
}

static void observe_facts(const struct replay_run *run, struct driven *driven,
                          struct plan_option running)
{
    const struct replay_world *world = run->world;
    const struct policy *policy = run->scenario_job->policy;
    struct fact *facts = driven->facts.of;
    policy_own_facts(&driven->situation, &driven->state, world->now, &driven->facts);
    facts[FACT_JOB_AGE] = fact_known((double)(world->now - run->scenario_job->arrival) / SECOND, 0);
    observe_market(run, driven, running);
    if (driven->wanted & FACT_BIT(FACT_PREEMPT_RATE))
        observe_reclaims(run, driven);
    if (policy->freeze.count ||
        driven->wanted & (FACT_BIT(FACT_TIME_HOUR) | FACT_BIT(FACT_TIME_WEEKDAY))) {
        driven->situation.frozen = false;
        driven->situation.frozen_until = 0;
        schedule_observe(policy, world->now, SAME_CLOCK, &driven->situation, &driven->facts);
    }

    if (run->held.size && !run->stall &&
        world->now >= job_state_warm_at(&driven->state, policy, &driven->situation)) {
        facts[FACT_GPU_UTIL] = fact_known(world->usage[run->index].util, 0);
        facts[FACT_GPU_MEMORY] = fact_known(world->usage[run->index].memory, 0);
        facts[FACT_JOB_RATE] =
            fact_known((double)replay_rate(run->scenario_job->job, run->held.size) / RATE_UNIT, 0);
    } else {
        facts[FACT_GPU_UTIL] = facts[FACT_GPU_MEMORY] = facts[FACT_JOB_RATE] =
            fact_unknown("the job is starting or warming up");
    }
}

/* --- Workers --- */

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
    group->count.without_doomed = group->count.least_keeping_healthy = left;
}

/* --- The plan --- */

/* It learns from the work that it saw done, never from the scenario's own figures. */
static void learn(const struct replay_run *run, struct planning *planning)
{
    const struct replay_result *now = &run->result, *before = &planning->before;
    int size = run->lost.size ? run->lost.size : run->held.size;
    msec stalled = now->stalled - before->stalled, working = planning->job.look - stalled;
    planning->stalled =
        stalled + (now->restarts == before->restarts ? planning->stalled : -run->stop);
    if (size && working) {
        double rate = (now->work_hours - before->work_hours) / plan_hours(working);
        plan_pace_note_rate(&planning->pace, size, rate, working);
        if (planning->restarts != now->restarts)
            plan_pace_note_restart(&planning->pace, planning->stalled);
        planning->restarts = now->restarts;
    }
    planning->before = *now;
}

/* Workers that were pending, and have just found room, have their whole start ahead. */
static msec stall_left(const struct replay_run *run, const struct planning *planning)
{
    msec restart = plan_pace_slow_restart(&planning->pace);
    if (!run->held.size)
        return restart;
    return planning->restarts == run->result.restarts ? 0
                                                      : time_latest(restart - planning->stalled, 0);
}

static void advise(const struct replay_run *run, struct driven *driven)
{
    struct planning *planning = driven->planning;
    struct plan_job *job = &planning->job;
    learn(run, planning);
    job->now = run->world->now;
    job->work = replay_work_left(run);
    job->stall = stall_left(run, planning);
    job->region = run->region;
    for (int i = 0; i < job->place_count; i++) {
        int pool = run->scenario_job->pools.items[i];
        job->places[i] = (struct plan_place){
            .spot = replay_is_spot(pool),
            .region = replay_site_of(run->world->scenario, pool)->region,
            .price = run->world->offers[pool].price,
            .room = replay_room(run, pool),
            .is_selected = pool == driven->steered,
            .workers = pool == run->held.pool ? run->held.size : 0,
            .affordable = MOST_WORKERS,
            .affordable_later = MOST_WORKERS,
            .affordable_anew = MOST_WORKERS,
            .market = job->places[i].market,
        };
    }
    plan_pose(job, &planning->plan);
    if (!plan_table_serves(planning->table, &planning->plan.problem)) {
        plan_table_free(planning->table);
        planning->table = plan_solve(&planning->plan.problem);
    }
    plan_advise(job, planning->table, &planning->plan);
    driven->situation.plan = planning->plan.advice;
}

/* --- A tick --- */

static void describe(struct replay_run *run, const struct driven *driven)
{
    struct buf out = BUF(8 * KIB);
    policy_describe(run->scenario_job->policy, &driven->situation, &driven->facts, &driven->state,
                    &driven->decision, &out);
    if (driven->decision.trigger == REASON_SAFETY_NET && driven->planning->plan.verdict.trial)
        buf_add_text(&out, " at the rates measured so far");
    run->message = buf_take(&out);
}

static struct plan_option resize(struct replay_run *run, struct driven *driven)
{
    struct decision *decision = &driven->decision;
    bool planned = decision->trigger == REASON_PLAN || decision->trigger == REASON_SAFETY_NET;
    if (run->is_watched)
        describe(run, driven);
    job_state_changed(&driven->state, run->scenario_job->policy, decision, run->world->now);
    bool grows = decision->target > decision->size;
    /* Choosing a pool for a job that has not started changes nothing. */
    run->result.resizes += decision->target != decision->size || run->region >= 0;
    int destination = planned ? driven->planning->plan.destination : -1;
    if (destination >= 0 || grows)
        driven->steered = destination < 0 ? -1 : run->scenario_job->pools.items[destination];
    run->stops = planned && (driven->situation.plan.by_stop || !decision->target);
    driven->situation.groups[0].size = decision->target;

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
    if (!driven->situation.group_count)
        begin(run, driven);

    struct plan_option running = place(run, driven, false);
    /* The planner is asked before pending workers are placed, as it may not want them to be. */
    count_workers(run, driven, driven->planning ? run->held : running);
    job_state_follow(&driven->state, policy, &driven->situation, now);
    if (run->lost.size && run->world->scenario->settings->notices)
        give_notice(run, &driven->situation.groups[0]);
    observe_facts(run, driven, running);
    if (driven->planning)
        advise(run, driven);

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

static void stop(struct replay_run *run)
{
    struct driven *driven = run->state;
    if (driven->planning)
        plan_table_free(driven->planning->table);
    free(driven->planning);
}

const struct replay_driver replay_policy_driver = {
    .size = sizeof(struct driven), .choose = choose, .stop = stop};
