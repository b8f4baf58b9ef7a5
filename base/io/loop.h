/*
 * The event loop and its clock. One thread owns all state; slow work is handed to tasks.
 * A simulated loop jumps from timer to timer and runs tasks inline, so a seed replays exactly.
 */
#pragma once

#include "base/random.h"
#include "base/time.h"

#include <stddef.h>

struct event_base;
struct loop;
struct task;

typedef void callback(void *context);

/* Embedded in its owner, who must stop it before freeing it. */
struct timer {
    struct loop *loop;
    callback *fire;
    void *context;
    msec due;
    uint64_t order;
    bool wakes_on_step; /* set it after timer_init() if it waits for a time of day */
    size_t slot;        /* position in the heap, from 1; 0 when stopped */
};

wall_time clock_wall(void);
/* Never stepped, and counts through a suspend. */
msec clock_steady(void);
/* That the calling thread has used. */
int64_t clock_cpu_microseconds(void);

struct loop *loop_new(void);
struct loop *loop_new_simulated(wall_time start, uint64_t seed);
/* Waits for running tasks and calls their `done`. */
void loop_free(struct loop *loop);

/* Runs until loop_stop(), or until a simulated loop has no timer left. */
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);

/* The two clocks: see base/time.h. */
msec loop_steady(const struct loop *loop);
wall_time loop_wall(const struct loop *loop);
/* For converting between them, until the callback returns. */
struct clock loop_clock(const struct loop *loop);
/* The same, kept up to date for as long as the loop lasts. */
const struct clock *loop_live_clock(const struct loop *loop);
bool loop_is_simulated(const struct loop *loop);
struct random *loop_random(struct loop *loop);
struct event_base *loop_events(struct loop *loop);

/*
 * After the time of day jumps by a second or more, `stepped` runs, and then each running timer that
 * `wakes_on_step`.
 */
void loop_on_clock_step(struct loop *loop, void (*stepped)(void *context, msec step),
                        void *context);
void loop_step_simulated_clock(struct loop *loop, msec step);

void timer_init(struct timer *timer, struct loop *loop, callback *fire, void *context);
/* Replaces any earlier setting. A delay of 0 fires once the current callback has returned. */
void timer_start(struct timer *timer, msec delay);
/* Like timer_start, but never postpones. */
void timer_start_by(struct timer *timer, msec delay);
/* Harmless on a stopped or zeroed timer. */
void timer_stop(struct timer *timer);
bool timer_is_running(const struct timer *timer);

/* Runs `work` on another thread, then `done` on the loop. `work` may touch only `context`. */
struct task *task_start(struct loop *loop, callback *work, callback *done, void *context);
/* Blocks until the work has ended, and calls `done` now. For stopping. */
void task_finish(struct task *task);
