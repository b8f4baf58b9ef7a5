/* Reclaims per node-hour, by pool, over the last day. */
#pragma once

#include "base/cluster/pool.h"
#include "base/json.h"

struct pool_history;

/* Empty when zeroed. */
struct reclaim_rates {
    struct pool_history *pools;
    msec counted; /* when the nodes were last counted */
};

struct exposure {
    int reclaims;
    msec node_time;
};

/* Books the time since the last count to the nodes counted then, and begins a new count. */
void rates_begin_count(struct reclaim_rates *rates, msec now);
void rates_count_node(struct reclaim_rates *rates, const struct pool *pool);
/* Until a few minutes after `now`, time in which the pool has no node is booked to this many. */
void rates_note_absence(struct reclaim_rates *rates, const struct pool *pool, int nodes, msec now);
/* False if it is that node's last reclaim, reported again. */
bool rates_add_reclaim(struct reclaim_rates *rates, const struct pool *pool, const char *node,
                       msec time);
/* Adds the pool's last day to `sum`. */
void rates_sum(const struct reclaim_rates *rates, const struct pool *pool, msec now,
               struct exposure *sum);
void rates_clear(struct reclaim_rates *rates);

json_t *rates_to_json(const struct reclaim_rates *rates, struct clock clock);
void rates_from_json(struct reclaim_rates *rates, const json_t *stored, struct clock clock);
