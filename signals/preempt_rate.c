#include "signals/preempt_rate.h"

#include "base/hash.h"
#include "base/text.h"

#include <math.h>

enum {
    HOURS_KEPT = 24
};

/* No machine is reclaimed twice within this time. */
#define SAME_RECLAIM (10 * MINUTE)
/* A longer gap between two counts is time in which nothing was watched. */
#define LONGEST_GAP (5 * MINUTE)

struct pool_history {
    struct pool pool;
    int nodes;
    int absent; /* see rates_note_absence() */
    msec absent_until;
    struct hour {
        int64_t number; /* on the steady clock */
        msec node_time;
    } hours[HOURS_KEPT];
    VEC(struct reclaim {
        char *node;
        msec time;
    })
    reclaims;
    UT_hash_handle hh;
};

static struct pool_history *find(const struct reclaim_rates *rates, const struct pool *pool)
{
    struct pool_history *history;
    HASH_FIND(hh, rates->pools, pool, sizeof *pool, history);
    return history;
}

static struct pool_history *obtain(struct reclaim_rates *rates, const struct pool *pool)
{
    struct pool_history *history = find(rates, pool);
    if (!history) {
        history = NEW(struct pool_history);
        memcpy(&history->pool, pool, sizeof *pool);
        HASH_ADD(hh, rates->pools, pool, sizeof *pool, history);
    }
    return history;
}

static void drop(struct reclaim_rates *rates, struct pool_history *history)
{
    HASH_DEL(rates->pools, history);
    VEC_FOREACH (reclaim, &history->reclaims)
        free(reclaim->node);
    VEC_CLEAR(&history->reclaims);
    free(history);
}

static bool is_recent(int64_t hour, msec now)
{
    return hour > now / HOUR - HOURS_KEPT && hour <= now / HOUR + 1;
}

static void book(struct pool_history *history, int64_t number, msec node_time)
{
    struct hour *hour = &history->hours[number % HOURS_KEPT];
    if (hour->number != number)
        *hour = (struct hour){.number = number};
    hour->node_time += node_time;
}

static msec unbooked(const struct reclaim_rates *rates, msec now)
{
    msec gap = now - rates->counted;
    return gap > 0 && gap <= LONGEST_GAP ? gap : 0;
}

static int nodes_of(const struct pool_history *history, msec now)
{
    return history->nodes || now > history->absent_until ? history->nodes : history->absent;
}

static void add_up(const struct pool_history *history, msec now, struct exposure *sum)
{
    for (int i = 0; i < HOURS_KEPT; i++)
        if (is_recent(history->hours[i].number, now))
            sum->node_time += history->hours[i].node_time;
    VEC_FOREACH (reclaim, &history->reclaims)
        sum->reclaims += is_recent(reclaim->time / HOUR, now);
}

static void forget_old_reclaims(struct pool_history *history, msec now)
{
    size_t kept = 0;
    VEC_FOREACH (reclaim, &history->reclaims) {
        if (is_recent(reclaim->time / HOUR, now))
            history->reclaims.items[kept++] = *reclaim;
        else
            free(reclaim->node);
    }
    history->reclaims.count = kept;
}

void rates_begin_count(struct reclaim_rates *rates, msec now)
{
    struct pool_history *history, *next;
    HASH_ITER (hh, rates->pools, history, next) {
        book(history, now / HOUR, nodes_of(history, now) * unbooked(rates, now));
        history->nodes = 0;
        forget_old_reclaims(history, now);
        struct exposure sum = {0};
        add_up(history, now, &sum);
        if (!sum.node_time && !sum.reclaims)
            drop(rates, history);
    }
    rates->counted = now;
}

void rates_count_node(struct reclaim_rates *rates, const struct pool *pool)
{
    obtain(rates, pool)->nodes++;
}

void rates_note_absence(struct reclaim_rates *rates, const struct pool *pool, int nodes, msec now)
{
    struct pool_history *history = obtain(rates, pool);
    history->absent = nodes;
    history->absent_until = now + LONGEST_GAP;
}

bool rates_add_reclaim(struct reclaim_rates *rates, const struct pool *pool, const char *node,
                       msec time)
{
    struct pool_history *history = obtain(rates, pool);
    VEC_FOREACH (reclaim, &history->reclaims)
        if (llabs(reclaim->time - time) < SAME_RECLAIM && text_equal(reclaim->node, node))
            return false;
    VEC_PUSH(&history->reclaims, (struct reclaim){xstrdup(node), time});
    return true;
}

void rates_sum(const struct reclaim_rates *rates, const struct pool *pool, msec now,
               struct exposure *sum)
{
    const struct pool_history *history = find(rates, pool);
    if (!history)
        return;
    add_up(history, now, sum);
    sum->node_time += nodes_of(history, now) * unbooked(rates, now);
}

void rates_clear(struct reclaim_rates *rates)
{
    while (rates->pools)
        drop(rates, rates->pools);
}

static const struct field hour_fields[] = {
    {"hour", FIELD(struct hour, number, INT), .most = 1e8},
    {"node_ms", FIELD(struct hour, node_time, INT), .most = 1e15},
    {0},
};

static const struct field reclaim_fields[] = {
    {"node", FIELD(struct reclaim, node, STRING)},
    {"time", FIELD(struct reclaim, time, MOMENT)},
    {0},
};

static const struct field fields[] = {
    {"pool", FIELD(struct pool_history, pool, OBJECT), .fields = pool_fields},
    {"hours", FIELD_ARRAY(struct pool_history, hours, OBJECT), .fields = hour_fields},
    {"reclaims", FIELD_VEC(struct pool_history, reclaims, OBJECT), .fields = reclaim_fields},
    {0},
};

/* Hours are stored by their numbers, so the clocks' distance is rounded to one. */
static int64_t hours_ahead(struct clock clock)
{
    return llround((double)clock.offset / HOUR);
}

json_t *rates_to_json(const struct reclaim_rates *rates, struct clock clock)
{
    json_t *stored = json_object();
    json_t *pools = json_child_array(stored, "pools");
    for (const struct pool_history *history = rates->pools; history; history = history->hh.next) {
        struct pool_history row = {.pool = history->pool, .reclaims = history->reclaims};
        size_t count = 0;
        for (const struct hour *hour = history->hours; hour < history->hours + HOURS_KEPT; hour++)
            if (hour->node_time)
                row.hours[count++] =
                    (struct hour){hour->number + hours_ahead(clock), hour->node_time};
        json_array_append_new(pools, codec_write(fields, &row, clock));
    }
    return stored;
}

void rates_from_json(struct reclaim_rates *rates, const json_t *stored, struct clock clock)
{
    size_t i;
    json_t *item;
    json_array_foreach (json_at(stored, "pools"), i, item) {
        struct pool_history row;
        memset(&row, 0, sizeof row);
        if (codec_read(fields, &row, item, clock)) {
            for (const struct hour *hour = row.hours; hour < row.hours + HOURS_KEPT; hour++)
                if (hour->node_time && hour->number > hours_ahead(clock))
                    book(obtain(rates, &row.pool), hour->number - hours_ahead(clock),
                         hour->node_time);
            VEC_FOREACH (reclaim, &row.reclaims)
                rates_add_reclaim(rates, &row.pool, reclaim->node, reclaim->time);
        }
        codec_clear(fields, &row);
    }
}
