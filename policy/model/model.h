/*
 * A job at the size that it would have had, followed beside the real one. A dry run and
 * `replay --recorded` both use it.
 *
 * The modelled job has its own sizes and its own memory, so rules, hysteresis and intervals advance
 * as if its resizes had been made. They take effect at once. It sees the real job's facts, except:
 * its cost and rate follow its size, and its usage is unknown while it would be warming up. Each of
 * its GPUs is as busy as the real ones. When the owner sets a size, it takes that size.
 *
 * When the real job loses a worker that the modelled one has too, both restart, and get a new node
 * alike. A policy that migrates makes that restart a planned one, which is counted apart.
 *
 * A busy job that is smaller does less work, and would have to run longer. The effect therefore
 * has the saving over the same hours, and the saving once that work is made up.
 */
#pragma once

#include "base/codec.h"
#include "policy/decide.h"
#include "policy/profile/profile.h"

/* A wanted worker of the real job that has a node. */
struct place {
    int group;
    int rank;    /* a group of this size or less lacks it */
    int node;    /* the same for workers that share one */
    double cost; /* per hour */
    bool unpriced;
    bool is_hit; /* its node is doomed, or a drain is stopping it */
};

/* What the model needs to know of the real job, beside its situation and facts. */
struct holdings {
    VEC(struct place) places;
    double worker_gpus;
    bool idle;        /* unknown usage counts as work */
    bool spot_is_dry; /* the latest node for such workers was bought on demand, and lately */
};

struct real_job {
    const struct situation *situation;
    const struct facts *facts;
    const struct holdings *holdings;
    int initial;
    bool is_dry_run;           /* so whoever changes its size is its owner */
    struct profile_view curve; /* a recording has none, and the rate is then taken to be linear */
};

struct model {
    struct job_state state;
    int sizes[MOST_GROUPS], real_sizes[MOST_GROUPS], group_count;
    char cause[128]; /* the rule, or else the reason, of its last resize; "" at the owner's size */
    /* What a worker has cost per hour lately: the price of work that is made up. */
    double usual_price, last_price;
    msec priced_for, priced_at;
    bool is_hit; /* it has migrated for the loss that is going on */
};

/* Against the real job. */
struct model_effect {
    double saving, same_work_saving;
    double work; /* in GPU-hours; negative if it does less */
};

struct model_turn {
    /* What was decided, and on what. A resize has been taken by the time that this is read. */
    struct situation situation;
    struct facts facts;
    struct decision decision;
    struct job_state state;
    bool resized;
    bool picks_victims; /* that resize takes the workers whose leaving empties nodes */
    bool migrated;      /* at its size, so only the count of restarts tells */
    msec next_look;

    struct model_effect hourly, once; /* from now on, and of that resize's restart */
    double growth_cost;               /* the part of `hourly` that is for added workers */
    bool unpriced;                    /* then no money is known */
};

/* Sets out from the real job, whose memory is `state`. */
void model_start(struct model *model, const struct situation *real, const struct job_state *state);
/* Without a policy it stays with the real job. */
void model_follow(struct model *model, const struct policy *policy, const struct real_job *real,
                  msec now, struct model_turn *turn);
int model_size(const struct model *model);

/*
 * Whether a saving that leaves out the hours without a price still says something. A moment without
 * one, as at each start, does not spoil it. Half of the time does, and so does any if it is zero.
 */
static inline bool saving_is_known(double saving, double hours, double unpriced_hours)
{
    return unpriced_hours <= hours * (saving == 0 ? 0.01 : 0.5);
}

/* Leaves out the prices, which change all the time. */
uint64_t model_digest(const struct model *model);
json_t *model_to_json(const struct model *model, struct clock clock);
bool model_from_json(struct model *model, const json_t *stored, struct clock clock);
extern const struct field holdings_fields[];
