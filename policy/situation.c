#include "policy/situation.h"

#include "base/number.h"

void situation_init(struct situation *situation)
{
    *situation = (struct situation){
        .own_max = MOST_WORKERS,
        .hold_max = MOST_WORKERS,
        .queue_ceiling = MOST_WORKERS,
        .restarts_allowed = -1,
        .counts_workers = true,
    };
}

int situation_size(const struct situation *situation)
{
    int size = 0;
    for (int i = 0; i < situation->group_count; i++)
        size += situation->groups[i].size;
    return size;
}

static bool is_wanted(const struct group_situation *group, const struct worker *worker)
{
    if (worker->state == WORKER_LEAVING || worker->state == WORKER_LOST)
        return false;
    return group->removal != REMOVAL_HIGHEST_INDEX || worker->index < group->size;
}

static void tally(struct group_situation *group, const struct worker *worker)
{
    struct headcount *count = &group->count;
    count->succeeded += worker->state == WORKER_SUCCEEDED;
    if (!is_wanted(group, worker)) {
        count->surplus += worker->state < WORKER_FAILED;
        return;
    }
    count->failed += worker->state == WORKER_FAILED;
    if (worker->state == WORKER_RUNNING) {
        count->running++;
        count->last_start = time_latest(count->last_start, worker->since);
    } else if (worker->state == WORKER_STARTING) {
        count->pending_since = time_earliest(count->pending_since, worker->since);
    } else {
        return;
    }
    bool stays = worker->placed && !worker->doomed && !worker->displaced;
    count->staying += stays;
    int from_top = group->size - 1 - worker->index;
    count->on_demand += worker->on_demand;
    if (worker->on_demand && worker->index >= 0 && from_top >= 0 && from_top < TOP_WORKERS)
        count->on_demand_tops |= (int64_t)1 << from_top;
    count->flagged += worker->flagged;
    count->flagged_staying += worker->flagged && stays;
    if (worker->state == WORKER_STARTING && !worker->placed) {
        count->unplaced++;
        count->host_unplaced |= worker->is_host;
        count->unplaced_since = time_latest(count->unplaced_since, worker->since);
    }
    count->doomed += worker->doomed;
    count->at_risk += worker->at_risk && !worker->doomed;
    count->host_doomed |= worker->doomed && worker->is_host;
}

static bool is_alive(const struct group_situation *group, const struct worker *worker)
{
    return is_wanted(group, worker) && worker->state <= WORKER_RUNNING;
}

/* One that is still starting counts too: it may be seconds from joining. */
static bool is_healthy(const struct worker *worker)
{
    return !worker->doomed && (worker->state == WORKER_RUNNING || worker->placed);
}

static void reach_by_index(struct group_situation *group, const struct worker *workers, size_t n)
{
    struct headcount *count = &group->count;
    count->without_doomed = count->only_running = group->size;
    for (const struct worker *worker = workers; worker < workers + n; worker++) {
        if (!is_alive(group, worker))
            continue;
        /* A worker whose index cannot be read might be the top one. */
        int keeping = worker->index < 0 ? group->size : worker->index + 1;
        if (worker->is_host)
            count->least_keeping_host = int_max(count->least_keeping_host, keeping);
        if (worker->state == WORKER_STARTING)
            count->only_running = int_min(count->only_running, keeping - 1);
        else
            count->least_keeping_running = int_max(count->least_keeping_running, keeping);
        if (worker->doomed)
            count->least_keeping_doomed = int_max(count->least_keeping_doomed, keeping);
        if (is_healthy(worker))
            count->least_keeping_healthy = int_max(count->least_keeping_healthy, keeping);
    }
    for (const struct worker *worker = workers; worker < workers + n; worker++)
        if (is_alive(group, worker) && worker->doomed &&
            worker->index >= count->least_keeping_healthy)
            count->without_doomed = int_min(count->without_doomed, worker->index);
    count->only_running = int_min(count->only_running, count->least_keeping_running);
}

static void reach_by_count(struct group_situation *group, const struct worker *workers, size_t n)
{
    struct headcount *count = &group->count;
    int alive = 0, healthy = 0;
    bool named = group->removal == REMOVAL_NAMED;
    for (const struct worker *worker = workers; worker < workers + n; worker++) {
        alive += is_alive(group, worker);
        healthy += is_alive(group, worker) && is_healthy(worker);
        if (is_alive(group, worker) && worker->is_host)
            count->least_keeping_host = named ? 1 : int_min(count->running, group->size);
    }
    count->least_keeping_running = count->only_running = int_min(count->running, group->size);

    /* An operator that picks takes waiting workers first, so it is safe only if all are doomed. */
    bool can_aim = named || count->doomed == alive;
    count->least_keeping_doomed = count->doomed ? alive : 0;
    count->least_keeping_healthy =
        can_aim ? int_min(healthy, group->size) : count->least_keeping_running;
    count->without_doomed =
        can_aim && count->doomed ? int_min(alive - count->doomed, group->size) : group->size;
}

/* A numbered place can hold a pod that is on its way out beside its successor. */
static void await_by_index(struct group_situation *group, const struct worker *workers, size_t n)
{
    struct headcount *count = &group->count;
    for (size_t first = 0, end; first < n && workers[first].index < group->size; first = end) {
        const struct worker *in_state[WORKER_LOST + 1] = {0};
        int index = workers[first].index;
        for (end = first; end < n && workers[end].index == index && (index >= 0 || end == first);
             end++)
            in_state[workers[end].state] = &workers[end];
        const struct worker *absent = in_state[WORKER_STARTING]  ? in_state[WORKER_STARTING]
                                      : in_state[WORKER_LEAVING] ? in_state[WORKER_LEAVING]
                                                                 : in_state[WORKER_LOST];
        if (!absent || in_state[WORKER_RUNNING] || in_state[WORKER_SUCCEEDED])
            continue;
        count->awaited++;
        if (absent->state == WORKER_LOST)
            count->lost_since = time_earliest(count->lost_since, absent->since);
        if (index >= 0 && index < count->least_keeping_running)
            continue;
        if (absent->state == WORKER_LEAVING)
            count->still_leaving = true;
        else
            count->newest_absent = time_latest(count->newest_absent, absent->since);
    }
}

/* Such operators do not wait for a pod to be gone, so only its successor counts. */
static void await_by_count(struct group_situation *group, const struct worker *workers, size_t n)
{
    struct headcount *count = &group->count;
    for (const struct worker *worker = workers; worker < workers + n; worker++) {
        if (worker->state == WORKER_STARTING) {
            count->awaited++;
            count->newest_absent = time_latest(count->newest_absent, worker->since);
        }
    }
}

void headcount_take(struct group_situation *group, const struct worker *workers, size_t count)
{
    group->count = (struct headcount){0};
    for (size_t i = 0; i < count; i++)
        tally(group, &workers[i]);
    if (group->removal == REMOVAL_HIGHEST_INDEX) {
        reach_by_index(group, workers, count);
        await_by_index(group, workers, count);
    } else {
        reach_by_count(group, workers, count);
        await_by_count(group, workers, count);
    }
    group->count.surplus += int_max(group->count.running - group->size, 0);
    group->count.running = int_min(group->count.running, group->size);
}

void headcount_all_running(struct group_situation *group, msec since)
{
    group->count = (struct headcount){
        .running = group->size,
        .staying = group->size,
        .last_start = since,
        .least_keeping_running = group->size,
        .least_keeping_healthy = group->size,
        .without_doomed = group->size,
        .only_running = group->size,
    };
}

struct headcount situation_count(const struct situation *situation)
{
    struct headcount sum = {0};
    for (int i = 0; i < situation->group_count; i++) {
        const struct headcount *count = &situation->groups[i].count;
        sum.running += count->running;
        sum.surplus += count->surplus;
        sum.failed += count->failed;
        sum.succeeded += count->succeeded;
        sum.doomed += count->doomed;
        sum.at_risk += count->at_risk;
        sum.on_demand += count->on_demand;
        sum.staying += count->staying;
        sum.flagged += count->flagged;
        sum.unplaced += count->unplaced;
        sum.awaited += count->awaited;
        sum.host_unplaced |= count->host_unplaced;
        sum.unplaced_since = time_latest(sum.unplaced_since, count->unplaced_since);
        sum.host_doomed |= count->host_doomed;
        sum.pending_since = time_earliest(sum.pending_since, count->pending_since);
        sum.lost_since = time_earliest(sum.lost_since, count->lost_since);
        sum.last_start = time_latest(sum.last_start, count->last_start);
    }
    return sum;
}

int situation_running(const struct situation *situation)
{
    struct headcount count = situation_count(situation);
    return count.running + (situation->size_is_floor ? count.surplus : 0);
}

int situation_vacancies(const struct situation *situation)
{
    int vacancies = 0;
    for (int i = 0; i < situation->group_count; i++) {
        const struct group_situation *group = &situation->groups[i];
        const struct headcount *count = &group->count;
        vacancies += int_max(group->size - count->running - count->succeeded - count->awaited, 0);
    }
    return vacancies;
}
