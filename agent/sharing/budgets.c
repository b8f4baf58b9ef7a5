/* Meters what the jobs under each budget spend. */
#include "agent/sharing/budgets.h"

#include "agent/prices/prices.h"
#include "agent/sharing/budgets_state.h"
#include "agent/sharing/sharing.h"
#include "base/number.h"
#include "policy/allocate/terms.h"

#include <math.h>

#define SPACE "budgets"
#define OVERALL "overall"

static const msec review_delay = SECOND;

struct budgets_settings {
    struct origin origin;
    struct budget *budget;
};

struct job_budgets {
    struct use use;
    money promised, steered_cost;
    bool is_counted;
    int accounts[BUDGETS_PER_JOB];
};

static const struct section budgets_section = {
    .size = sizeof(struct budgets_settings),
    .settings =
        (const struct setting[]){
            {SETTING(struct budgets_settings, budget, GROUP), .section = &budget_section},
            {0},
        },
};

const struct budget *budgets_overall(const struct config *config)
{
    return ((const struct budgets_settings *)config_values(config, &budgets_section))->budget;
}

bool budgets_exist(const struct agent *agent)
{
    return budgets_count(agent) > 0;
}

size_t budgets_count(const struct agent *agent)
{
    return budgets_of(agent)->accounts.count;
}

void budgets_over(const struct job *job, int limits[BUDGETS_PER_JOB])
{
    const struct budgets *self = budgets_of(job->agent);
    limits[0] = limits[1] = NOBODY;
    VEC_FOREACH (account, &self->accounts)
        if (!account->policy || account->policy == job->policy)
            limits[account->policy != NULL] = (int)(account - self->accounts.items);
}

bool budgets_price(const struct job *job)
{
    const struct budgets *self = budgets_of(job->agent);
    const struct account *first = self->accounts.count ? self->accounts.items : NULL;
    return budget_caps_money(job->policy->budget) ||
           (first && !first->policy && budget_caps_money(first->budget));
}

static bool is_spent(const struct account *account, const struct meter *meter)
{
    return budget_is_spent(account->budget, meter);
}

static int64_t gpu_cap(const struct budget *budget)
{
    return budget->gpus == NO_CAP ? NO_CAP : (int64_t)budget->gpus * WHOLE_GPU;
}

struct budget_limit budgets_limit(const struct agent *agent, int number)
{
    const struct account *account = &budgets_of(agent)->accounts.items[number];
    struct meter meter = meter_now(agent, account);
    return terms_of_budget(account->budget, &meter);
}

/* Rounded down, so that the parts of a shared GPU never add up to more than one. */
static int64_t counted_gpus(const struct pod_shape *shape)
{
    return (int64_t)floor(shape->gpus.held * WHOLE_GPU + 1e-6);
}

int64_t budgets_gpus(const struct pod_shape *shape)
{
    return shape->gpus.unknown ? UNPRICED : counted_gpus(shape);
}

money budgets_charge(const struct job *job, struct cost cost)
{
    return cost.unknown && !job->workers.is_lenient ? UNPRICED : cost_as_money(cost);
}

const char *budgets_unknown_cause(const struct job *job, enum measure measure)
{
    const struct worker_set *set = &job->workers;
    if (set->cluster || set->unlisted || measure == MEASURE_GPUS)
        return set->unlisted;
    if (set->unpriced)
        return set->unpriced;
    return prices_of_candidate(job, 0, set->groups.items[0].pool).cost.unknown;
}

const struct job *budgets_closing_job(const struct account *account, enum measure measure)
{
    VEC_FOREACH (job, &account->outside) {
        const struct use *use = &((struct job_budgets *)(*job)->module_state[MODULE_BUDGETS])->use;
        if ((measure == MEASURE_GPUS ? lacks_gpus(use) : lacks_price(use)) &&
            budgets_unknown_cause(*job, measure))
            return *job;
    }
    return NULL;
}

money budgets_worker_cost(const struct job *job, int group)
{
    const struct job_budgets *state = job->module_state[MODULE_BUDGETS];
    if (state->steered_cost)
        return state->steered_cost;
    const struct candidate_pool *candidates;
    size_t count = prices_candidates(job, group, &candidates);
    money most_expensive = job->workers.is_lenient ? 0 : UNPRICED;
    for (const struct candidate_pool *candidate = candidates; count--; candidate++) {
        struct cost cost = prices_of_candidate(job, group, candidate).cost;
        if (budgets_charge(job, cost) == UNPRICED)
            return UNPRICED;
        most_expensive =
            cost_as_money(cost) > most_expensive ? cost_as_money(cost) : most_expensive;
    }
    return most_expensive;
}

void budgets_steer(struct job *job, money cost)
{
    ((struct job_budgets *)job->module_state[MODULE_BUDGETS])->steered_cost = cost;
}

void budgets_note_refusals(struct agent *agent, int number, unsigned obstacles)
{
    struct budgets *self = budgets_of(agent);
    struct account *account = &self->accounts.items[number];
    if (!account->is_allocated || account->refusals != obstacles)
        timer_start_by(&self->review, review_delay);
    account->is_allocated = true;
    account->refusals = obstacles;
}

/* The stored rate and time give the spend at any later moment, so this runs only on a change. */
static void store(const struct budgets *self, const struct account *account)
{
    AUTO_JSON *stored =
        codec_write(meter_fields, &account->meter, journal_clock(self->agent->journal));
    journal_put(self->agent->journal, SPACE, account->key, stored);
}

static void read_meter(struct budgets *self, struct account *account, msec now)
{
    struct meter *meter = &account->meter;
    wall_time day = meter->day.start;
    meter_read(meter, now, agent_clock(self->agent));
    if (meter->day.start == day && meter->rate == account->use.rate &&
        meter->unpriced == account->use.unpriced &&
        meter->most_expensive >= account->most_expensive)
        return;
    meter->rate = account->use.rate;
    meter->unpriced = account->use.unpriced;
    meter->most_expensive = account->most_expensive > meter->most_expensive
                                ? account->most_expensive
                                : meter->most_expensive;
    meter_read(meter, now, agent_clock(self->agent));
    store(self, account);
}

static void review(void *context)
{
    struct budgets *self = context;
    struct agent *agent = self->agent;
    msec now = agent_now(agent), next = 0;
    /* Until the jobs are listed, they are taken to cost what they did. */
    if (!agent_is_ready(agent))
        return;
    VEC_FOREACH (account, &self->accounts) {
        read_meter(self, account, now);
        if (account->is_spent != is_spent(account, &account->meter)) {
            account->is_spent = !account->is_spent;
            sharing_reconsider(agent);
        }
        next = time_earliest(next, budgets_review_alerts(agent, account, now));
    }
    if (next)
        timer_start(&self->review, time_latest(next - now, 1));
}

static void list_outside(struct account *account, const struct job *job, bool is_listed)
{
    size_t kept = 0;
    VEC_FOREACH (other, &account->outside)
        if (*other != job)
            account->outside.items[kept++] = *other;
    account->outside.count = kept;
    if (is_listed)
        VEC_PUSH(&account->outside, job);
}

static void count_job(struct budgets *self, const struct job *job, int sign)
{
    const struct job_budgets *state = job->module_state[MODULE_BUDGETS];
    for (int i = 0; state->is_counted && i < BUDGETS_PER_JOB; i++) {
        if (state->accounts[i] == NOBODY)
            continue;
        struct use *sum = &self->accounts.items[state->accounts[i]].use;
        sum->rate += sign * state->use.rate;
        sum->unpriced += sign * state->use.unpriced;
        sum->gpus += sign * state->use.gpus;
        sum->uncounted += sign * state->use.uncounted;
        sum->unlisted += sign * state->use.unlisted;
        if (!job->workers.cluster)
            list_outside(&self->accounts.items[state->accounts[i]], job, sign > 0);
        self->accounts.items[state->accounts[i]].promised += sign * state->promised;
    }
}

static void add_use(struct use *use, const struct job *job, const struct replica *replica,
                    money *most_expensive)
{
    const struct pod_shape *shape = replica->shape;
    if (replica->worker.state != WORKER_LEAVING) {
        use->gpus += counted_gpus(shape);
        use->uncounted += shape->gpus.unknown != NULL;
    }
    if (!replica->node || !budgets_price(job))
        return;
    struct cost cost = prices_of_replica(job->agent, replica).cost;
    int cards = int_max(shape->gpus.cards, 1);
    use->unpriced += budgets_charge(job, cost) == UNPRICED ? cards : 0;
    use->rate += cost_as_money(cost);
    if (cost_as_money(cost) / cards > *most_expensive)
        *most_expensive = cost_as_money(cost) / cards;
}

static struct use measure_job(struct job *job, money *most_expensive)
{
    struct use use = {.unlisted = job->workers.unlisted && !job->workers.is_lenient};
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->worker.state < WORKER_FAILED)
            add_use(&use, job, replica, most_expensive);
    return use;
}

static int within(int size, int64_t left, int64_t each)
{
    return each > 0 && left / each < size ? (int)(left > 0 ? left / each : 0) : size;
}

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int room_under(struct job *job, int group, money cost, bool stopped, bool lasting)
{
    const struct budgets *self = budgets_of(job->agent);
    const struct job_budgets *state = job->module_state[MODULE_BUDGETS];
    int size = MOST_WORKERS;
    if (!self->accounts.count)
        return size;
    const struct managed_group *next = &job->workers.groups.items[group];
    int64_t gpus = budgets_gpus(next->shape);
    int present = stopped ? 0 : next->spec->size;
    struct use own = measure_job(job, &(money){0}), kept = stopped ? (struct use){0} : own;
    VEC_FOREACH (account, &self->accounts) {
        if (account->policy && account->policy != job->policy)
            continue;
        const struct budget *budget = account->budget;
        struct meter meter = meter_now(job->agent, account);
        struct use others = account->use;
        others.rate += account->promised;
        if (state->is_counted) {
            others.rate -= state->use.rate + state->promised;
            others.gpus -= state->use.gpus;
        } else {
            /* The others may not have been counted yet either. */
            others.rate = larger(others.rate, meter.rate - own.rate);
        }
        if ((budget_caps_money(budget) && share_fault(next->shape)) ||
            (budget->gpus != NO_CAP && gpus && (gpus == UNPRICED || lacks_gpus(&others))))
            size = int_min(size, present);
        if (!lasting && budget_caps_money(budget) &&
            (lacks_price(&others) || is_spent(account, &meter)))
            size = within(size, kept.rate, larger(cost, 1));
        if (budget->per_hour != NO_CAP)
            size = within(size, larger(budget->per_hour - others.rate, kept.rate), cost);
        if (budget->gpus != NO_CAP)
            size = within(size, larger(gpu_cap(budget) - others.gpus, kept.gpus), gpus);
    }
    return size;
}

int budgets_room(struct job *job, int group, money cost, bool stopped)
{
    return room_under(job, group, cost, stopped, false);
}

int budgets_lasting_room(struct job *job, int group, money cost)
{
    return room_under(job, group, cost, false, true);
}

void budgets_promise(struct job *job, money hourly)
{
    struct job_budgets *state = job->module_state[MODULE_BUDGETS];
    count_job(budgets_of(job->agent), job, -1);
    state->promised = larger(hourly - state->use.rate, 0);
    count_job(budgets_of(job->agent), job, 1);
}

void budgets_add_placeholders(struct job *job, const struct replica *placeholders, size_t count)
{
    struct budgets *self = budgets_of(job->agent);
    struct job_budgets *state = job->module_state[MODULE_BUDGETS];
    if (!self->accounts.count || !count)
        return;
    count_job(self, job, -1);
    for (const struct replica *each = placeholders; each < placeholders + count; each++) {
        add_use(&state->use, job, each, &(money){0});
        if (!each->node && budgets_price(job))
            state->promised += larger(budgets_worker_cost(job, each->group), 0);
    }
    count_job(self, job, 1);
    timer_start_by(&self->review, review_delay);
}

static void decided(void *context, struct job *job, const struct evaluation *evaluation)
{
    (void)evaluation;
    struct budgets *self = context;
    struct job_budgets *state = job->module_state[MODULE_BUDGETS], before = *state;
    if (!self->accounts.count)
        return;
    money most_expensive = 0;
    count_job(self, job, -1);
    *state = (struct job_budgets){.use = measure_job(job, &most_expensive),
                                  .steered_cost = before.steered_cost,
                                  .is_counted = true};
    budgets_over(job, state->accounts);
    count_job(self, job, 1);
    for (int i = 0; i < BUDGETS_PER_JOB; i++)
        if (state->accounts[i] != NOBODY &&
            most_expensive > self->accounts.items[state->accounts[i]].most_expensive)
            self->accounts.items[state->accounts[i]].most_expensive = most_expensive;
    if (!before.is_counted || memcmp(&before.use, &state->use, sizeof state->use) != 0 ||
        before.accounts[1] != state->accounts[1])
        timer_start_by(&self->review, review_delay);
}

static void forget(void *context, struct job *job, bool deleted)
{
    (void)deleted;
    struct budgets *self = context;
    count_job(self, job, -1);
    if (self->accounts.count)
        timer_start_by(&self->review, review_delay);
}

static void open_account(struct budgets *self, const struct policy *policy,
                         const struct budget *budget)
{
    if (!budget)
        return;
    VEC_PUSH(&self->accounts,
             (struct account){
                 .key = policy ? xasprintf("policy/%s", policy->name) : xstrdup(OVERALL),
                 .title = policy ? xasprintf("the budget of policy %s", policy->name)
                                 : xstrdup("the overall budget"),
                 .policy = policy,
                 .budget = budget,
             });
}

static void close_account(struct agent *agent, const char *key)
{
    budgets_end_alerts(agent, key);
    journal_put(agent->journal, SPACE, key, NULL);
}

struct loading {
    struct budgets *self;
    struct text_list closed;
};

static void load_meter(void *context, const char *key, const json_t *stored)
{
    struct loading *loading = context;
    VEC_FOREACH (account, &loading->self->accounts) {
        if (!text_equal(account->key, key))
            continue;
        codec_read(meter_fields, &account->meter, stored,
                   journal_clock(loading->self->agent->journal));
        return;
    }
    text_list_add(&loading->closed, key);
}

static void stop(void *context)
{
    struct budgets *self = context;
    timer_stop(&self->review);
    VEC_FOREACH (account, &self->accounts) {
        free(account->key);
        free(account->title);
        VEC_CLEAR(&account->outside);
    }
    VEC_CLEAR(&self->accounts);
}

static void open_accounts(struct budgets *self)
{
    const struct config *config = self->agent->config;
    open_account(self, NULL, budgets_overall(config));
    for (size_t i = 0; i < config->settings->policies.count; i++) {
        const struct policy *policy = config->settings->policies.items[i];
        open_account(self, policy, policy->budget);
    }
}

static bool start(void *context, struct agent *agent, struct error *error)
{
    (void)error;
    struct budgets *self = context;
    self->agent = agent;
    timer_init(&self->review, agent->env.loop, review, self);
    self->review.wakes_on_step = true;
    open_accounts(self);
    struct loading loading = {.self = self};
    journal_load(agent->journal, SPACE, load_meter, &loading);
    VEC_FOREACH (key, &loading.closed)
        close_account(agent, *key);
    text_list_clear(&loading.closed);
    VEC_FOREACH (account, &self->accounts)
        store(self, account);
    return true;
}

static void reconfigure(void *context, const struct config *old)
{
    (void)old;
    struct budgets *self = context;
    struct budgets before = {.accounts = self->accounts};
    self->accounts = (__typeof__(self->accounts)){0};
    open_accounts(self);
    VEC_FOREACH (previous, &before.accounts) {
        bool stays = false;
        VEC_FOREACH (account, &self->accounts) {
            if (text_equal(account->key, previous->key)) {
                account->meter = previous->meter;
                stays = true;
            }
        }
        if (!stays)
            close_account(self->agent, previous->key);
    }
    stop(&before);
    for (struct job *job = NULL; (job = agent_next_job(self->agent, job));)
        ((struct job_budgets *)job->module_state[MODULE_BUDGETS])->is_counted = false;
    VEC_FOREACH (account, &self->accounts)
        store(self, account);
    timer_start(&self->review, review_delay);
}

static void phase_changed(void *context, enum agent_phase phase)
{
    struct budgets *self = context;
    if (phase == AGENT_RUNNING && self->accounts.count)
        timer_start_by(&self->review, review_delay);
}

const struct module budgets_module = {
    .settings = &budgets_section,
    .size = sizeof(struct budgets),
    .job_size = sizeof(struct job_budgets),
    .start = start,
    .reconfigure = reconfigure,
    .phase_changed = phase_changed,
    .stop = stop,
    .decided = decided,
    .forget = forget,
    .describe = budgets_describe,
    .diagnose = budgets_diagnose,
};
