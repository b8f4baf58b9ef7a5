/* Everything about a job, other than its facts, that a decision depends on. Plain values only. */
#pragma once

#include "base/cluster/placement.h"
#include "policy/policy.h"
#include "policy/reason.h"

enum worker_state {
    WORKER_STARTING,
    WORKER_RUNNING,
    WORKER_LEAVING, /* being deleted */
    WORKER_FAILED,
    WORKER_SUCCEEDED,
    WORKER_LOST, /* still being deleted after its grace period, as on a dead node */
};

struct worker {
    int index; /* -1 if the kind has none */
    enum worker_state state;
    msec since;  /* when it was created if starting, was deleted if lost, else started */
    bool placed; /* it has a node */
    bool doomed, at_risk, is_host;
    bool displaced; /* its node would not take it back after a stop */
    bool flagged;   /* its node's pool is flagged at risk */
    bool on_demand;
    /* From policy/nodes/whole_nodes.h. */
    int rank;        /* if situation.nodes.is_ranked: a group of this size or less lacks it */
    int leaves_with; /* the smallest shrink that could clear its node of the job; 0 if not known */
};

enum {
    TOP_WORKERS = 52
};

/* A group's workers, summed up by headcount_take(). */
struct headcount {
    int running; /* wanted and running, doomed or not */
    int surplus; /* no longer wanted, but not gone */
    int failed, succeeded, doomed, at_risk;
    bool host_doomed;
    int awaited;        /* wanted workers that do not run, but have a pod that is not finished */
    msec pending_since; /* of the longest-waiting worker; 0 if none waits */
    msec lost_since;    /* of the worker that was lost first and has no successor; else 0 */
    msec last_start;

    int staying; /* wanted workers whose nodes are sound, and would take them back */
    int flagged, flagged_staying;
    int unplaced; /* wanted workers whose pods have no node */
    bool host_unplaced;
    msec unplaced_since;
    int on_demand;
    int64_t on_demand_tops; /* a bit for each of the TOP_WORKERS highest indexes, from the top */

    /* Sizes to which the group could shrink, given which workers the operator would remove. */
    int least_keeping_host;
    int least_keeping_running; /* only workers that do not run would go */
    int least_keeping_healthy; /* only doomed ones, and those that have no node */
    int least_keeping_doomed;  /* no doomed one would go; 0 if not known */
    int without_doomed;        /* the most that drops every doomed worker that can be dropped */
    int only_running;          /* the most that holds no waiting worker */

    /* Of the workers that a shrink to `least_keeping_running` would drop: */
    msec newest_absent; /* when the last of them began to wait, or was lost; else 0 */
    bool still_leaving; /* one is within its grace period, so its successor has had no chance */
};

struct group_situation {
    int size, min, max, step;
    enum removal removal;
    struct headcount count;
    double price;       /* of one more worker, per hour; 0 if unknown */
    bool at_risk;       /* new workers could land only in pools that are flagged at risk */
    enum reason closed; /* unless NONE, why it may not grow now, whatever the trigger */
    bool room_known;
    int room;         /* workers that could be added, or put in the place of doomed ones */
    int room_coming;  /* more that will fit once the nodes that have been asked for are there */
    int places;       /* of a job that is about to grow: how many workers could start at once */
    int room_at_risk; /* how much of `room` may lie in flagged pools; only if the job has to leave
                         one */
};

/* What becomes of growth that lacks room. */
enum supply {
    SUPPLY_UNASKED,    /* it is written, and its workers wait: there are no placeholders */
    SUPPLY_UNKNOWN,    /* placeholders wait instead, but no autoscaler is known to answer them */
    SUPPLY_ON_REQUEST, /* one buys nodes for them */
    SUPPLY_EXHAUSTED,  /* it has declined all that still wait */
};

/* What the allocation step allows. Zeroed, it allows everything. */
struct share {
    enum reason growth_limit;  /* NO_ROOM, FAIR_SHARE or BUDGET if `ceiling` applies */
    int ceiling;               /* never shrinks the job */
    enum reason shrink_reason; /* YIELD, FAIR_SHARE or BUDGET if `shrink_to` applies */
    int shrink_to;
    bool rationed;    /* it grows only once that is cleared... */
    int cleared_wish; /* ...for this very wish; else 0 */
};

/* What the planner advises, for a rule with `scale = "plan"`. */
struct plan_advice {
    bool known;
    bool urgent;  /* the safety net: it overrides the rules and skips hysteresis */
    bool moves;   /* a change is wanted even if no size differs */
    bool by_stop; /* its workers must all stop before they start in the other place */
    int sizes[MOST_GROUPS];
};

/* What its profile says of a return to the size before a loss. Zeroed, every worker counts. */
struct comeback_terms {
    int wasted_percent; /* of the workers that it would get back */
    int minutes_left;   /* of its work, at its present size; 0 if not known */
};

/* What policy/restart.h needs to know. Zeroed, the job is never restarted. */
struct restart_terms {
    enum stop_by stop_by;
    bool copes;             /* its training goes on soundly when one worker is signalled */
    bool sized_at_start;    /* its workers learn the job's size only as they start */
    bool fixed;             /* it is never resized, but may be stopped and started */
    bool refused;           /* the last one failed, and not long ago */
    bool has_own_way;       /* gputide/resize-by overrides the policy... */
    enum resize_by own_way; /* ...with this */
    bool stopped; /* between the stop and the start; the groups have their sizes from before */
    int claimed;  /* at the start: places in `room` that are for other jobs, or of no use to it */
};

enum {
    MOST_NODE_SIZES = 32
};

/* The sizes at which a shrink is of use: one more node is empty, or a waiting pod fits. */
struct node_terms {
    int of_size;                       /* that the job has; with 0, every shrink is of use */
    int sizes[MOST_NODE_SIZES], count; /* descending */
    int any_below;                     /* and every size below this */
    int widest;                        /* the most workers that it has on one node */
    bool is_awaited;                   /* a pod waits for some of its room */
    bool is_consolidated;              /* the autoscaler merges its nodes once they have room */
    bool is_ranked;                    /* it is known which workers would go */
};

/* agent/history/recorder_frame.c has a row for each member of this and of the structs in it. */
struct situation {
    enum reason barred; /* unless NONE, why nothing may be done to this job */
    bool bad_limit;     /* all that bars it is an annotation whose limit cannot be read */
    msec created;
    int group_count;
    struct group_situation groups[MOST_GROUPS];

    int own_min, own_max; /* from the owner's annotations; else 0 and MOST_WORKERS */
    int own_sizes[MOST_SIZES], own_size_count;
    int hold_min, hold_max; /* else 0 and MOST_WORKERS */
    int gang_floor, gang_least_growth;
    int queue_ceiling;      /* the most that its queue would admit; never shrinks the job */
    bool queue_stopped;     /* it is suspended because its queue took its quota away */
    int restarts_allowed;   /* -1 if a shrink costs none */
    msec lost_at;           /* when a running worker was found lost, if that is news; else 0 */
    msec deadline;          /* the earliest of its doomed workers; 0 if none has one */
    msec grace;             /* of its pods */
    msec save_time;         /* as measured; 0 if it has not been */
    msec restart_cost;      /* the same */
    enum reason broken_by;  /* RECLAIM or NODE_REMOVAL, if that has stopped a worker; else NONE */
    bool came_back_to_doom; /* its last move put the doomed workers where they are */
    bool doom_is_open;      /* the node of a doomed worker would take a new one */
    bool regroups;          /* it trains on with fewer workers than its size */
    msec risk_lasts, risk_until; /* only if it has to leave a flagged pool */
    bool has_spot_price;         /* its price facts come from spot, for a worker or for the offer */
    bool sheds_lost;
    bool can_replace;     /* a doomed worker, not yet evicted, could land elsewhere */
    bool may_lose_nodes;  /* if all workers stopped, waiting pods could take their nodes */
    bool can_close_nodes; /* new workers can be kept off any node */
    bool counts_workers;  /* false when another autoscaler decides how many run */
    bool size_is_floor;   /* of its one group; see policy/floor.h */
    bool floor_expired;   /* it is time to ask for that floor again */

    bool paused, checkpointing;
    bool paused_in, paused_out; /* pauses of shrinking only, and of growth only */
    bool frozen, braked;        /* these two stop voluntary changes; `braked` only shrinks */
    bool stalled, not_recovered;
    bool new_workers_idle; /* those added by the last change never joined the training */
    msec paused_until, frozen_until, braked_until; /* 0 if not known */

    struct restart_terms restart;
    struct node_terms nodes;
    enum supply supply;
    struct share share;
    struct plan_advice plan;
    struct comeback_terms comeback;
    int efficient_size; /* for a rule with `scale = "efficient"`; 0 if it is not known */
    int faster_size;    /* with that: a smaller size that was measured to be faster; else 0 */
    struct place_terms place;
};

/* No group yet, and no limit of any kind. */
void situation_init(struct situation *situation);
int situation_size(const struct situation *situation);
/* The numbers of workers, and the times, over all groups. */
struct headcount situation_count(const struct situation *situation);
/* As `status` shows it. Workers above a floor count too. */
int situation_running(const struct situation *situation);
/* Wanted workers that have no pod, or only one that has failed. */
int situation_vacancies(const struct situation *situation);
/* Fills group->count from workers in the order of their indexes. Needs its size and removal. */
void headcount_take(struct group_situation *group, const struct worker *workers, size_t count);
/* The headcount of a group whose workers have all been running since `since`. */
void headcount_all_running(struct group_situation *group, msec since);
