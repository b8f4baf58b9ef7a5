/* What the files of the world share. Every time here is on the steady clock. */
#pragma once

#include "agent/core/log_entry.h"
#include "tests/scenarios/rig/host.h"
#include "tests/scenarios/world/world.h"

enum {
    RULED_JOBS = 3,
    PLANNED = RULED_JOBS, /* the index of the job with a deadline */
    JOBS,
    ZONES = 2,
    MOST_NODES = 18,
};

#define START ((msec)1803888000 * SECOND)
#define MOST_LAG (3 * SECOND)
/* The agent cannot be blamed for missing what is newer than this. */
#define NEWS (MOST_LAG + 2 * SECOND)
/* The rule "too-dear" ends below this share of the on-demand price. */
#define DEAR_PERCENT 55
#define IDLE_PERCENT 20

/* A job that the agent manages. */
struct ward {
    struct sim_job *job;
    int min, max;
    bool paused;
    struct {
        msec counted;
        int running;
        bool is_unbroken; /* since its last reading */
        double done;
    } training;
    msec last_write;
    msec owner_resized;
    int owner_found; /* the least size that the owner's latest resizes replaced */
    struct intent {
        bool open;
        int from, to;
        enum reason reason;
        char rule[16];
        bool by_restart;
    } intent;
    /* What could call for a shrink: whether it holds, and when it last did. */
    struct spell {
        bool holds;
        msec last;
    } dear, idle, in_the_way, better_off, over_budget;
    /* The size that its last alert about a loss, and its last shrink for one, gave; else 0. */
    int alerted_size, reclaimed_size;
    msec alerted_at;
    bool announced;      /* that alert was of a migration that had yet to begin */
    bool alert_in_doubt; /* the agent was killed as it raised it */
    msec disagree_since; /* for as long as an agent has watched; 0 while they agree */
    msec hit_at;         /* when it last had a pod on a node that is going away */
    msec touched_at;     /* when its owner last did something to it */
    msec stopped_at;     /* 0 unless the agent has stopped it for a restart */
    int stopped_from;
    int owed; /* the size that it had before a migration, if nothing has overruled that */
    msec owed_since;
};

struct doom {
    char node[32];
    msec gone_at;
    bool seeable, told;
};

/* 0 is no cap. */
struct caps {
    bool overall; /* else they are the ruled jobs' */
    bool shrink;
    int gpus, per_hour, per_day;
};

struct world {
    struct host host;
    struct sim *sim;
    struct random random;
    FILE *trace;
    struct world_report report;
    int writes_at_once; /* to one job, with no time between them */

    struct sim_zone *zones[ZONES];
    struct ward wards[JOBS];
    struct sim_job *outsider; /* which no policy selects */
    VEC(struct doom) dooms;
    struct text_list alerted; /* the workers that alerts have named */

    char *config;
    msec interval;
    bool by_speed; /* for the whole run */
    bool fits, yields, replaces, migrates;
    msec disturbed_at; /* when the agent last could not see or write, or had another policy */
    struct caps caps;

    /* The least that the agent must know to have been spent under the caps. */
    struct {
        msec counted, day;
        money rate;
        double today;
    } spend;
    /* Of the planned job, in the time of one worker. */
    struct {
        msec counted, run, goal;
        int running;
    } work;

    /* 0 while it works. */
    msec agent_back, server_back, market_back, gpus_back, market_failed, gpus_failed;
    enum {
        AMBUSH_NONE,
        AMBUSH_AT_INTENT,
        AMBUSH_AT_WRITE,
        AMBUSH_SPRUNG,
    } ambush; /* stops the agent in the middle of a resize */
};

/* run.c */
msec world_now(const struct world *world);
int world_pick(struct world *world, int low, int high);
struct ward *world_ward(struct world *world, const char *name); /* NULL for the outsider */
/* Whether the agent runs and has the cluster in sight. */
bool world_is_watched(const struct world *world);

/* record.c */
void world_note(const struct world *world, const char *format, ...) PRINTF(2, 3);
void world_violate(struct world *world, const char *format, ...) PRINTF(2, 3);
void world_record_entry(struct world *world, const struct log_entry *entry);
void world_record_request(void *context, const struct kube_request *request);

/* config.c */
void world_draft_config(struct world *world);

/* events.c */
void world_populate(struct world *world);
void world_submit_planned_job(struct world *world);
void world_start_agent(struct world *world);
void world_stop_agent(struct world *world);
void world_stir(struct world *world);
void world_fix(struct world *world);

/* training.c */
void training_follow(struct world *world);
void training_report(struct world *world);
/* Whether more workers can make the job slower. */
bool training_can_slow(const struct world *world, const struct ward *ward);

/* The invariants. Each `follow` is called whenever the cluster or the market may have changed. */
void writes_judge(struct world *world, const struct ward *ward, int from);
void caps_follow(struct world *world);
void caps_judge_growth(struct world *world, const struct ward *ward);
bool caps_cover(const struct world *world, const struct ward *ward);
void removals_follow(struct world *world);
void removals_judge_shrink(struct world *world, const struct ward *ward, int from);
void removals_judge_eviction(void *context, const struct sim_pod *pod);
void losses_hear(struct world *world, const struct log_entry *entry);
void losses_note_shrink(struct ward *ward);
void losses_note_kill(struct world *world);
void losses_judge(struct world *world);
void migrations_follow(struct world *world);
/* True if the write was the stop or the start of a restart, and needs no other judge. */
bool migrations_judge_write(struct world *world, struct ward *ward, int from);
void migrations_judge(struct world *world);
void work_follow(struct world *world);
void work_judge(struct world *world);
