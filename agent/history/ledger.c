/*
 * Each evaluation sets a job's rates, and time turns them into the sums of its open slice. A slice
 * goes to the journal at the next mark of the clock, or when the job's size or policy changes.
 */
#include "agent/history/ledger.h"

#include "agent/core/agent.h"
#include "agent/core/log_entry.h"
#include "agent/history/dry_run.h"
#include "agent/history/ledger_rates.h"
#include "agent/history/ledger_work.h"
#include "agent/journal/file.h"
#include "agent/prices/prices.h"
#include "agent/usage/usage.h"
#include "base/number.h"
#include "providers/kube/cluster.h"

#define LEDGER_SPACE "ledger"
/* A sweep this late means that the process stood still, and saw nothing. */
#define LONGEST_DELAY MINUTE
/* A resize and the new size that it brings share a slice, if they come this close. */
#define SHORTEST_SLICE (2 * SECOND)
#define NODE_SETTLING SECOND

enum {
    SWEEP_BATCH = 100
};

struct account {
    struct job *job; /* NULL for the service's own */
    struct slice slice;
    msec opened, summed; /* the slice's start, and how far its sums go */
    msec due;            /* when the slice must end; 0 if none is open */
    char *policy, *currency, *rule;
    struct bill_tenant tenant;
    struct ledger_rates rates;
    struct work_meter meter;
    double work_rate; /* per hour, of a job that has no counter */
    bool reads_work;
    struct account *prev, *next;
};

struct ledger {
    struct agent *agent;
    struct account watch;
    struct bill *bill;
    struct account *open; /* the longest open first */
    size_t open_count;
    msec due, length; /* of every slice that opens before then */
    struct timer sweep, nodes_settled;
    struct cluster_listener listener;
    json_t *stored; /* by uid, until the job is seen */
};

static struct account *account_of(const struct job *job)
{
    return job->module_state[MODULE_LEDGER];
}

/* Longer in a larger fleet, to bound the journal's growth. Each divides a day. */
static msec slice_length(size_t jobs)
{
    return jobs <= 25     ? 5 * MINUTE
           : jobs <= 100  ? 15 * MINUTE
           : jobs <= 1000 ? HOUR
                          : LONGEST_SLICE;
}

static void open_slice(struct ledger *ledger, struct account *account, msec start)
{
    wall_time time = agent_to_wall(ledger->agent, start);
    if (start >= ledger->due || agent_to_wall(ledger->agent, ledger->due) % ledger->length) {
        ledger->length =
            slice_length(ledger->open_count ? ledger->open_count : HASH_COUNT(ledger->agent->jobs));
        ledger->due = start - time % ledger->length + ledger->length;
    }
    struct slice *slice = &account->slice;
    memset(slice->sums, 0, sizeof slice->sums);
    slice->start = slice->end = time;
    account->opened = account->summed = start;
    slice->created = 0;
    if (account == &ledger->watch)
        slice->dry_run = agent_is_dry_run(ledger->agent);
    slice->last = slice->has_work = false;
    account->due = ledger->due;
    DL_APPEND(ledger->open, account);
    ledger->open_count++;
    timer_start_by(&ledger->sweep, time_latest(account->due - agent_now(ledger->agent), 0));
}

static void accrue(struct account *account, msec until)
{
    struct slice *slice = &account->slice;
    if (until <= account->summed)
        return;
    double hours = ledger_hours(until - account->summed);
    for (int i = 0; i < TALLY_RATES; i++)
        slice->sums[i] += account->rates.of[i] * hours;
    slice->sums[TALLY_WORK] += account->work_rate * hours;
    slice->has_work |= account->reads_work;
    slice->end += until - account->summed;
    account->summed = until;
}

static void settle_bill(struct ledger *ledger)
{
    bill_settle(ledger->bill);
    text_replace(&ledger->watch.currency, prices_currency(ledger->agent));
    ledger->watch.slice.currency = ledger->watch.currency;
}

static void close_slice(struct ledger *ledger, struct account *account)
{
    const struct slice *slice = &account->slice;
    if (account == &ledger->watch)
        settle_bill(ledger);
    if (slice->end > slice->start || slice->last ||
        slice->sums[TALLY_RESIZES] + slice->sums[TALLY_DRY_RESTARTS] > 0) {
        AUTO_JSON *value = slice_to_json(slice);
        journal_append(ledger->agent->journal, JOURNAL_LEDGER_STREAM, slice->start, slice->job,
                       value);
    }
    account->due = 0;
    DL_DELETE(ledger->open, account);
    ledger->open_count--;
}

/* A slice lies on one clock, so a step of the time of day ends it too. */
static bool is_over(const struct ledger *ledger, const struct account *account, msec now)
{
    return now >= account->due ||
           agent_to_wall(ledger->agent, account->opened) != account->slice.start;
}

static void advance(struct ledger *ledger, struct account *account, msec now)
{
    if (account->due && is_over(ledger, account, now)) {
        msec end = time_earliest(account->due, now);
        accrue(account, end);
        close_slice(ledger, account);
        open_slice(ledger, account, now - end > LONGEST_DELAY ? now : end);
    }
    if (account->due)
        accrue(account, now);
}

static void shut(struct ledger *ledger, struct account *account, msec now, bool last)
{
    bill_leave(ledger->bill, &account->tenant);
    advance(ledger, account, now);
    account->meter = (struct work_meter){0};
    /* A job that ends out of sight must not stay unobserved for ever. */
    if (last && !account->due && account->slice.policy && !account->slice.last)
        open_slice(ledger, account, now);
    if (!account->due)
        return;
    account->slice.last = last;
    close_slice(ledger, account);
}

static void cut(struct ledger *ledger, struct account *account, msec now)
{
    if (now - account->opened < SHORTEST_SLICE)
        return;
    close_slice(ledger, account);
    open_slice(ledger, account, now);
}

static void sweep(void *context)
{
    struct ledger *ledger = context;
    msec now = agent_now(ledger->agent);
    /* It goes first, as the bill has sums for the jobs' slices too. */
    advance(ledger, &ledger->watch, now);
    for (int i = 0; i < SWEEP_BATCH && ledger->open && is_over(ledger, ledger->open, now); i++)
        advance(ledger, ledger->open, now);
    if (ledger->open)
        timer_start(&ledger->sweep,
                    is_over(ledger, ledger->open, now) ? 1 : ledger->open->due - now);
}

static const struct field fields[] = {
    {"forced_out", FIELD(struct ledger_rates, forced_out, INT)},
    {"rule", FIELD(struct ledger_rates, rule, STRING)},
    {"left", FIELD_VEC(struct ledger_rates, nodes.left, OBJECT), .fields = used_node_fields},
    {0},
};

static void store(struct ledger *ledger, const struct job *job)
{
    struct journal *journal = ledger->agent->journal;
    AUTO_JSON *value = codec_write(fields, &account_of(job)->rates, journal_clock(journal));
    journal_put(journal, LEDGER_SPACE, job->uid, json_object_size(value) ? value : NULL);
}

static void load_job(struct ledger *ledger, struct job *job)
{
    struct account *account = account_of(job);
    const json_t *stored = json_object_get(ledger->stored, job->uid);
    account->job = job;
    account->slice.job = job->name;
    account->tenant.sums = account->slice.sums;
    codec_read(fields, &account->rates, stored, journal_clock(ledger->agent->journal));
    job_nodes_adopt(&account->rates.nodes);
    json_object_del(ledger->stored, job->uid);
}

static void label(struct ledger *ledger, struct account *account,
                  const struct evaluation *evaluation)
{
    const struct job *job = account->job;
    struct slice *slice = &account->slice;
    const char *currency = prices_currency(ledger->agent);
    int size = situation_size(&evaluation->situation);
    bool dry_run = agent_is_dry_run(ledger->agent);
    const struct modelled_job *modelled = dry_run_model(job);
    const char *rule = modelled ? modelled->model.cause : dry_run ? NULL : account->rates.rule;
    bool same_terms = text_equal(slice->rule, rule) && !(modelled && modelled->resized) &&
                      slice->size == size && slice->fixed_size == job->state.initial &&
                      slice->dry_run == dry_run && text_equal(slice->policy, job->policy->name);
    bool same_currency = text_equal(slice->currency, currency);
    if (same_terms && same_currency)
        return;
    /* A slice with no money in it yet takes the currency of the first prices. */
    if (!same_currency && slice->sums[TALLY_PRICE] + slice->sums[TALLY_SPEND] > 0) {
        close_slice(ledger, account);
        open_slice(ledger, account, evaluation->now);
    }
    if (!same_terms)
        cut(ledger, account, evaluation->now);
    text_replace(&account->policy, job->policy->name);
    text_replace(&account->currency, currency);
    text_replace(&account->rule, rule);
    slice->rule = account->rule;
    slice->policy = account->policy;
    slice->currency = account->currency;
    slice->size = size;
    slice->fixed_size = job->state.initial;
    slice->dry_run = dry_run;
}

static void read_work(struct account *account, const struct evaluation *evaluation)
{
    struct job_progress progress = usage_progress(account->job, evaluation->warm_at);
    account->reads_work = progress.work.known || progress.rate.known;
    account->work_rate =
        !progress.work.known && progress.rate.known ? progress.rate.value * 3600 : 0;
    if (!account->slice.size)
        account->meter.resized = 0;
    if (progress.work.known || account->meter.resized)
        account->rates.of[TALLY_MODELLED_LOST_HOURS] = 0;
    if (!progress.work.known)
        return;
    struct work_gain gain = work_meter_read(&account->meter, progress.work.as_of,
                                            progress.work.value, evaluation->warm_at);
    account->slice.has_work = true;
    account->slice.sums[TALLY_WORK] += gain.work;
    account->slice.sums[TALLY_LOST_HOURS] += ledger_hours(gain.lost);
}

static void count_modelled_restart(struct account *account)
{
    const struct modelled_job *modelled = dry_run_model(account->job);
    if (!modelled)
        return;
    account->slice.sums[TALLY_DRY_RESTARTS] += modelled->resized;
    account->slice.sums[TALLY_DRY_MIGRATIONS] += modelled->migrated;
    account->slice.sums[TALLY_DRY_SAME_WORK_SAVING] += modelled->once.same_work_saving;
    account->slice.sums[TALLY_DRY_WORK_CHANGE] += modelled->once.work;
}

static void decided(void *self, struct job *job, const struct evaluation *evaluation)
{
    struct ledger *ledger = self;
    struct account *account = account_of(job);
    const struct situation *situation = &evaluation->situation;
    if (!job->remembered || !situation->group_count ||
        situation->barred == REASON_CLUSTER_UNKNOWN || situation->barred == REASON_MALFORMED) {
        shut(ledger, account, evaluation->now, false);
        return;
    }
    if (!account->job)
        load_job(ledger, job);
    advance(ledger, account, evaluation->now);
    if (ledger_rates_take(&account->rates, job, evaluation, ledger->bill))
        store(ledger, job);
    enum workload_state state = job->workload->state;
    if ((state == WORKLOAD_FINISHED || state == WORKLOAD_SUSPENDED) &&
        !account->rates.nodes.held.count) {
        shut(ledger, account, evaluation->now, true);
        return;
    }
    if (!account->due) {
        open_slice(ledger, account, evaluation->now);
        account->slice.created = job->workload->created;
    }
    bill_place(ledger->bill, &account->tenant, job, account->rates.of[TALLY_SPEND]);
    label(ledger, account, evaluation);
    count_modelled_restart(account);
    read_work(account, evaluation);
}

static bool is_forced(enum reason reason)
{
    return reason == REASON_RECLAIM || reason == REASON_MIGRATE ||
           reason == REASON_PENDING_TIMEOUT || reason == REASON_WORKER_LOST;
}

static void logged(void *self, const struct log_entry *entry)
{
    struct ledger *ledger = self;
    if (!entry->job || !entry->has_sizes || !account_of(entry->job)->due)
        return;
    struct account *account = account_of(entry->job);
    if (entry->reason == REASON_MANUAL_RESIZE && account->rates.rule) {
        text_replace(&account->rates.rule, NULL);
        store(ledger, entry->job);
    }
    if (entry->type != ENTRY_RESIZE)
        return;
    msec now = agent_now(ledger->agent);
    advance(ledger, account, now);
    cut(ledger, account, now);
    if (agent_is_dry_run(ledger->agent)) {
        account->slice.sums[TALLY_DRY_RESIZES]++;
        return;
    }
    account->slice.sums[TALLY_RESIZES]++;
    text_replace(&account->rates.rule, entry->rule ? entry->rule : reason_name(entry->reason));
    text_replace(&account->rule, account->rates.rule);
    account->slice.rule = account->rule;
    work_meter_resized(&account->meter, now);
    int *forced_out = &account->rates.forced_out;
    if (entry->to > entry->from)
        *forced_out = int_max(*forced_out - (entry->to - entry->from), 0);
    else if (is_forced(entry->reason))
        *forced_out += int_max(int_min(entry->from, entry->job->state.initial) - entry->to, 0);
    store(ledger, entry->job);
}

static void forget(void *self, struct job *job, bool deleted)
{
    struct ledger *ledger = self;
    struct account *account = account_of(job);
    bool last = deleted || agent_is_ready(ledger->agent);
    shut(ledger, account, agent_now(ledger->agent), last);
    if (last)
        journal_put(ledger->agent->journal, LEDGER_SPACE, job->uid, NULL);
    job_nodes_clear(&account->rates.nodes);
    free(account->rates.rule);
    free(account->rule);
    free(account->policy);
    free(account->currency);
}

static void review_watch(void *context)
{
    struct ledger *ledger = context;
    struct agent *agent = ledger->agent;
    if (!agent_is_ready(agent) || (agent->cluster && !cluster_is_current(agent->cluster))) {
        bill_close(ledger->bill);
        shut(ledger, &ledger->watch, agent_now(agent), false);
    } else if (!ledger->watch.due) {
        open_slice(ledger, &ledger->watch, agent_now(agent));
        bill_open(ledger->bill);
    }
}

static void phase_changed(void *self, enum agent_phase phase)
{
    struct ledger *ledger = self;
    if (phase != AGENT_RUNNING)
        return;
    review_watch(ledger);
    const char *uid;
    const json_t *stored;
    json_object_foreach (ledger->stored, uid, stored)
        if (agent_is_ready(ledger->agent) && !agent_job(ledger->agent, uid))
            journal_put(ledger->agent->journal, LEDGER_SPACE, uid, NULL);
}

static void on_nodes_settled(void *context)
{
    const struct ledger *ledger = context;
    for (const struct account *account = ledger->open; account; account = account->next)
        if (account->rates.nodes.left.count)
            job_touch(account->job);
}

static void on_node_changed(void *context, const struct kube_node *node, bool gone)
{
    struct ledger *ledger = context;
    bill_note_node(ledger->bill, node, gone);
    if (gone || agent_wall(ledger->agent) - node->created < MINUTE)
        timer_start_by(&ledger->nodes_settled, NODE_SETTLING);
}

static void on_pod_changed(void *context, const struct kube_pod *pod, bool gone)
{
    (void)gone;
    bill_note_pod(((struct ledger *)context)->bill, pod);
}

static bool start(void *self, struct agent *agent, struct error *error)
{
    (void)error;
    struct ledger *ledger = self;
    ledger->agent = agent;
    ledger->watch.slice.job = LEDGER_WATCH;
    ledger->bill = bill_new(agent, ledger->watch.slice.sums);
    ledger->stored = journal_load_object(agent->journal, LEDGER_SPACE);
    timer_init(&ledger->sweep, agent->env.loop, sweep, ledger);
    ledger->sweep.wakes_on_step = true;
    timer_init(&ledger->nodes_settled, agent->env.loop, on_nodes_settled, ledger);
    ledger->listener = (struct cluster_listener){.node_changed = on_node_changed,
                                                 .pod_changed = on_pod_changed,
                                                 .sync_changed = review_watch,
                                                 .context = ledger};
    if (agent->cluster)
        cluster_listen(agent->cluster, &ledger->listener);
    return true;
}

static void stop(void *self)
{
    struct ledger *ledger = self;
    shut(ledger, &ledger->watch, agent_now(ledger->agent), false);
    if (ledger->agent->cluster)
        cluster_unlisten(ledger->agent->cluster, &ledger->listener);
    timer_stop(&ledger->sweep);
    timer_stop(&ledger->nodes_settled);
    json_decref(ledger->stored);
    bill_free(ledger->bill);
    free(ledger->watch.currency);
}

void ledger_take_tail(struct agent *agent, struct ledger_tail *tail)
{
    struct ledger *ledger = agent->modules[MODULE_LEDGER];
    *tail = (struct ledger_tail){.now = agent_wall(agent)};
    settle_bill(ledger);
    for (struct account *account = ledger->open; account; account = account->next) {
        accrue(account, time_earliest(agent_now(agent), account->due));
        ledger_tail_add(tail, &account->slice);
    }
}

const struct module ledger_module = {
    .size = sizeof(struct ledger),
    .job_size = sizeof(struct account),
    .start = start,
    .phase_changed = phase_changed,
    .stop = stop,
    .decided = decided,
    .forget = forget,
    .logged = logged,
};
