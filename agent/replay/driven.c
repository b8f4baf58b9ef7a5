#include "agent/replay/driven.h"

#include "policy/schedule/schedule.h"

#include <math.h>

void driven_begin(struct replay_run *run)
{
    struct driven *driven = run->state;
    const struct policy *policy = run->scenario_job->policy;
    scenario_job_situation(run->scenario_job, &driven->situation);
    driven->situation.created = run->world->now;
    job_state_init(&driven->state, run->scenario_job->job->size);
    driven->wanted = run->is_watched ? ~0U : policy_facts(policy);
    driven->steered = -1;
    learning_begin(run);
    if (policy_plans(policy))
        driven->planning = planning_begin(run);
}

void driven_stop(struct replay_run *run)
{
    struct driven *driven = run->state;
    if (driven->planning)
        plan_table_free(driven->planning->table);
    free(driven->planning);
}

static struct priced_pool priced(const struct replay_run *run, int pool)
{
    const struct replay_offer *offers = run->world->offers;
    if (pool < 0 || offers[pool].price <= 0)
        return (struct priced_pool){.quote.why = "the price file has no price yet"};
    const struct scenario *scenario = run->world->scenario;
    struct quote quote = {
        .known = true,
        .price = llround(offers[pool].price * MONEY_UNIT),
        .on_demand = llround(offers[pool | 1].price * MONEY_UNIT),
        .gpus =
            scenario->settings->cluster ? replay_node_gpus(scenario, pool) : replay_gpus(run, pool),
    };
    double share = (double)replay_gpus(run, pool) / quote.gpus;
    return (struct priced_pool){quote, replay_is_spot(pool), .cost = cost_of_share(share, &quote)};
}

void driven_add_price(const struct replay_run *run, int pool, int workers, struct price_sums *sums)
{
    struct priced_pool held = priced(run, pool);
    price_sums_add(sums, &held, workers);
}

void driven_note_reclaims(const struct replay_run *run, int reclaimed, int on_spot)
{
    struct driven *driven = run->state;
    if (!(driven->wanted & FACT_BIT(FACT_PREEMPT_RATE)))
        return;
    int64_t number = run->world->now / HOUR, count = (int64_t)COUNT_OF(driven->hours);
    struct reclaim_hour *hour = &driven->hours[number % count], *day = &driven->day;
    if (day->number != number) {
        *hour = *day = (struct reclaim_hour){.number = number};
        for (const struct reclaim_hour *each = driven->hours; each < driven->hours + count;
             each++) {
            day->reclaims += each->number > number - count ? each->reclaims : 0;
            day->spot_hours += each->number > number - count ? each->spot_hours : 0;
        }
    }
    hour->reclaims += reclaimed;
    day->reclaims += reclaimed;
    hour->spot_hours += on_spot * plan_hours(run->span);
    day->spot_hours += on_spot * plan_hours(run->span);
    driven->facts.of[FACT_PREEMPT_RATE] = day->spot_hours > 0
                                              ? fact_known(day->reclaims / day->spot_hours, 0)
                                              : fact_unknown("it has not run on spot for a day");
}

static void observe_prices(const struct replay_run *run, const struct price_sums *placed)
{
    struct driven *driven = run->state;
    int offer = replay_cheapest(run, true, 1);
    /* With no spot on offer, a new worker goes on demand. */
    offer = offer < 0 ? replay_cheapest(run, false, 1) : offer;
    struct priced_pool next = priced(run, offer < 0 ? replay_cheapest(run, true, 0) : offer);
    price_facts_set(&driven->facts, placed, &next);
}

void driven_observe(const struct replay_run *run, const struct price_sums *placed)
{
    struct driven *driven = run->state;
    const struct replay_world *world = run->world;
    const struct policy *policy = run->scenario_job->policy;
    struct fact *facts = driven->facts.of;
    learning_follow(run);
    policy_own_facts(&driven->situation, &driven->state, world->now, &driven->facts);
    facts[FACT_JOB_AGE] = fact_known((double)(world->now - run->scenario_job->arrival) / SECOND, 0);
    observe_prices(run, placed);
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
        facts[FACT_JOB_RATE] = fact_known((double)run->rate / RATE_UNIT, 0);
        facts[FACT_JOB_ETA] =
            fact_known(driven->profile.work_left * 3600 / facts[FACT_JOB_RATE].value, 0);
    } else {
        facts[FACT_JOB_ETA] = facts[FACT_GPU_UTIL] = facts[FACT_GPU_MEMORY] = facts[FACT_JOB_RATE] =
            fact_unknown("the job is starting or warming up");
    }
    if (!run->scenario_job->job->progress)
        facts[FACT_JOB_RATE] = facts[FACT_JOB_DONE] = facts[FACT_JOB_ETA] =
            fact_unknown("the job shows no progress");
    else if (driven->profile.work_known)
        facts[FACT_JOB_DONE] =
            fact_known(driven->profile.work_done / plan_hours(run->scenario_job->job->work), 0);
    else
        facts[FACT_JOB_DONE] = facts[FACT_JOB_ETA] = fact_unknown("the job has no `work`");
}

struct decision driven_foresee(const struct replay_run *run)
{
    const struct driven *driven = run->state;
    struct job_state state = driven->state;
    struct decision decision;
    policy_decide(run->scenario_job->policy, &driven->situation, &driven->facts, &state,
                  run->world->now, &decision);
    return decision;
}

void driven_describe(struct replay_run *run)
{
    const struct driven *driven = run->state;
    if (!run->is_watched)
        return;
    struct buf out = BUF(8 * KIB);
    policy_describe(run->scenario_job->policy, &driven->situation, &driven->facts, &driven->state,
                    &driven->decision, &out);
    if (driven->decision.trigger == REASON_SAFETY_NET && driven->planning->plan.verdict.trial)
        buf_add_text(&out, " at the rates measured so far");
    if (driven->decision.trigger == REASON_RULE &&
        policy_rule(run->scenario_job->policy, (size_t)driven->decision.rule)->scale->kind ==
            SCALE_EFFICIENT) {
        char detail[200];
        efficient_describe(&driven->learning.advice, detail, sizeof detail);
        buf_printf(&out, " (%s)", detail);
    }
    run->message = buf_take(&out);
}

int driven_change(struct replay_run *run)
{
    struct driven *driven = run->state;
    struct decision *decision = &driven->decision;
    bool planned = decision->trigger == REASON_PLAN || decision->trigger == REASON_SAFETY_NET;
    driven_describe(run);
    job_state_changed(&driven->state, run->scenario_job->policy, decision, run->world->now);
    bool grows = decision->target > decision->size;
    /* Choosing a pool for a job that has not started changes nothing. */
    run->result.resizes += decision->target != decision->size || run->region >= 0;
    int destination = planned ? driven->planning->plan.destination : -1;
    if (destination >= 0 || grows)
        driven->steered = destination < 0 ? -1 : run->scenario_job->pools.items[destination];
    run->stops = planned && (driven->situation.plan.by_stop || !decision->target);
    driven->situation.groups[0].size = decision->target;
    return driven->steered;
}
