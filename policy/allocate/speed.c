/*
 * Sharing by speed. A job is worth the root of one over its time left, so that a worker goes where
 * it adds most speed, and sooner to a job that is nearly done. Each job bids for each worker what
 * that adds to its worth. Any size but the present one is worth less by a restart, and by the doubt
 * in the measurements: so a job asks more for a worker than it would give for one.
 *
 * Before any bid is heard, every job is assured of workers. With a curve, they are enough to take
 * at most `max_slowdown` times as long as on an equal share. Without one, they are that share.
 */
#include "base/number.h"
#include "policy/allocate/state.h"

#include <math.h>

/* Workers are of use while the rate grows as this power of the size: by 7% for a doubling. */
static const double least_scaling = 0.1;
/* The last part of the delay that max_slowdown allows, in which a job's share is restored. */
static const double catching_up = 1.0 / 3;

static double rate_at(const struct round *round, const struct demand *demand, int size)
{
    const double *rates = round->in->rates.items + demand->curve.first_rate;
    int last = demand->curve.reach;
    /* Past the curve's end, assume the best, so that no job is refused for what is not known. */
    return size <= last ? rates[size] : rates[last] * size / last;
}

static double equal_rate_of(const struct round *round, const struct demand *demand)
{
    return rate_at(round, demand, int_max(demand->grant.equal_share, 1));
}

static int next_size(const struct demand *demand, int size)
{
    int next = bounds_at_least(&demand->bounds, size + 1);
    return next < 0 ? MOST_WORKERS + 1 : next;
}

/* The workers that it trains with. */
static int held_by(const struct round *round, int index)
{
    const struct demand *demand = &round->in->demands.items[index];
    return demand->fits ? round->parties[index].placed : demand->size;
}

/* The size past which workers add next to nothing; MOST_WORKERS if the curve shows none. */
static int find_useful(const struct round *round, const struct demand *demand)
{
    int useful = demand->floor, size = demand->floor;
    double best = 0;
    for (; size <= demand->curve.reach; size = next_size(demand, size)) {
        double score = size ? rate_at(round, demand, size) / pow(size, least_scaling) : 0;
        if (score < best)
            continue;
        best = score;
        useful = next_size(demand, size) > demand->curve.reach ? MOST_WORKERS : size;
    }
    return best > 0 ? useful : MOST_WORKERS;
}

/*
 * The part of its speed on an equal share that a job is assured of. It reaches 1 as the job falls
 * behind by all that max_slowdown allows its whole run, so that the job falls no further.
 */
static double assured_part(const struct demand_curve *curve, double equal_rate)
{
    if (isnan(curve->done) || curve->max_slowdown <= 1)
        return 1 / curve->max_slowdown;
    double behind = curve->age * equal_rate * (1 - curve->done) - curve->done;
    double to_spare = 1 - behind / (curve->max_slowdown - 1);
    return fmin(1 - to_spare / catching_up, 1);
}

/* No job is stopped for another's speed, even if its minimum is 0. */
static int find_assured(const struct round *round, int index)
{
    const struct demand *demand = &round->in->demands.items[index];
    int equal = demand->grant.equal_share, size = int_max(demand->floor, next_size(demand, 0));
    /* A curve that ends short of its equal share gives no ground to withhold that. */
    if (equal > demand->curve.reach)
        return equal;
    double equal_rate = equal_rate_of(round, demand);
    double least = equal_rate * assured_part(&demand->curve, equal_rate);
    while (size < equal && rate_at(round, demand, size) < least)
        size = next_size(demand, size);
    return int_min(size, equal);
}

/* Growth stays on the curve and repays its restart. If it made the job slower, it is taken back. */
static void limit_growth(struct round *round, int index)
{
    const struct demand *demand = &round->in->demands.items[index];
    const struct demand_curve *curve = &demand->curve;
    struct party *party = &round->parties[index];
    int held = held_by(round, index);
    int step = next_size(demand, demand->size + int_max(demand->least_growth - 1, 0));
    /* The next allowed size may lie beyond the curve's end. */
    int known =
        int_max(curve->reach, int_max(demand->size < curve->reach ? step : 0, party->assured));
    int most = int_min(int_min(demand->wish, party->useful), known);
    double present = rate_at(round, demand, held), kept = 1 - curve->restart_share;
    while (step <= most && rate_at(round, demand, step) * kept <= present)
        step = next_size(demand, step);
    if (demand->size < demand->floor) {
        party->most = int_min(demand->wish, int_max(most, demand->floor));
    } else if (step <= most) {
        party->most = most;
        party->least_growth = step - demand->size;
    } else {
        party->most = int_min(demand->wish, demand->size);
    }

    int back = bounds_at_least(&demand->bounds, int_max(party->useful, curve->own_size));
    if (demand->shares && !demand->steady && back >= int_max(demand->least, demand->floor) &&
        back < held && rate_at(round, demand, back) * kept > present * (1 + curve->doubt))
        party->most = party->back_to = back;
}

struct corner {
    int size;
    double worth;
};

static double slope(const struct corner *from, const struct corner *to)
{
    return (to->worth - from->worth) / (to->size - from->size);
}

/* Bids must not rise with the size, so they are the slopes of the concave hull of its worth. */
static void make_bids(struct round *round, int index, double usual_rate, struct corner *hull)
{
    const struct demand *demand = &round->in->demands.items[index];
    const struct demand_curve *curve = &demand->curve;
    struct party *party = &round->parties[index];
    int held = held_by(round, index), count = 0;
    int last = int_min(int_max(party->most, held), curve->reach);
    double kept = (1 - curve->restart_share) / (1 + curve->doubt);
    double scale = isnan(curve->done) ? usual_rate / equal_rate_of(round, demand) : 1;
    for (int size = party->assured; size <= last; size = next_size(demand, size)) {
        double rate = scale * rate_at(round, demand, size) * (size == held ? 1 : kept);
        struct corner corner = {size, sqrt(rate * demand->weight)};
        while (count > 1 &&
               slope(&hull[count - 2], &hull[count - 1]) <= slope(&hull[count - 1], &corner))
            count--;
        hull[count++] = corner;
    }
    party->first_bid = (int)round->bids.count;
    for (int i = 1; i < count && slope(&hull[i - 1], &hull[i]) > 0; i++)
        for (int size = hull[i - 1].size; size < hull[i].size; size++)
            VEC_PUSH(&round->bids, slope(&hull[i - 1], &hull[i]) / party->unit);
    party->bid_count = (int)round->bids.count - party->first_bid;
}

static bool has_curve(const struct round *round, const struct demand *demand)
{
    return demand->curve.reach && demand_is_divided(round->in, demand);
}

/* A job whose end is not known is taken to have as long to go as the others on average. */
static double find_usual_rate(const struct round *round)
{
    double hours = 0;
    int count = 0;
    VEC_FOREACH (demand, &round->in->demands) {
        if (has_curve(round, demand) && !isnan(demand->curve.done)) {
            hours += 1 / equal_rate_of(round, demand);
            count++;
        }
    }
    return count ? count / hours : 1;
}

void speed_rank(struct round *round)
{
    struct demand *demands = round->in->demands.items;
    int count = (int)round->in->demands.count, longest = 0;
    for (int i = 0; i < count; i++) {
        if (!has_curve(round, &demands[i]))
            continue;
        round->parties[i].useful = find_useful(round, &demands[i]);
        longest = int_max(longest, demands[i].curve.reach);
    }
    if (!longest)
        return;
    equal_find_shares(round);
    double usual_rate = find_usual_rate(round);
    AUTO_FREE struct corner *hull = xcalloc((size_t)longest + 1, sizeof *hull);
    for (int i = 0; i < count; i++) {
        struct party *party = &round->parties[i];
        struct grant *grant = &demands[i].grant;
        grant->by_speed = has_curve(round, &demands[i]);
        grant->assured = party->assured =
            grant->by_speed ? find_assured(round, i) : grant->equal_share;
        if (!grant->by_speed)
            continue;
        limit_growth(round, i);
        make_bids(round, i, usual_rate, hull);
        grant->useful = party->useful;
        grant->most = party->most;
        grant->least_growth = party->least_growth;
    }
}
