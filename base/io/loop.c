#include "base/io/loop.h"

#include "base/alloc.h"
#include "base/hash.h"

#include <event2/event.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

/* In September 2001. */
static const msec early_start = 1000000000 * SECOND;

struct task {
    struct loop *loop;
    callback *work, *done;
    void *context;
    pthread_t thread;
    bool threaded;
    atomic_bool ended;
    struct task *prev, *next;
};

struct loop {
    struct event_base *events;
    struct event *alarm, *wakeup;
    int wakeup_fd;
    bool stopping;

    VEC(struct timer *) heap;
    uint64_t next_order;
    struct task *tasks;
    struct timer reaper;
    struct random random;

    bool simulated;
    msec simulated_steady, simulated_offset;
    msec steady_base;   /* steady time less the time since boot */
    struct clock clock; /* as last seen */
    void (*stepped)(void *context, msec step);
    void *step_context;
};

static msec read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000000;
}

wall_time clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

msec clock_steady(void)
{
    return read_clock(CLOCK_BOOTTIME);
}

int64_t clock_cpu_microseconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

msec loop_steady(const struct loop *loop)
{
    return loop->simulated ? loop->simulated_steady : clock_steady() + loop->steady_base;
}

static msec true_offset(const struct loop *loop)
{
    return loop->simulated ? loop->simulated_offset : clock_wall() - loop_steady(loop);
}

/* A step shows only between two turns of the loop, so a callback sees one clock throughout. */
wall_time loop_wall(const struct loop *loop)
{
    return loop_steady(loop) + loop->clock.offset;
}

struct clock loop_clock(const struct loop *loop)
{
    return loop->clock;
}

const struct clock *loop_live_clock(const struct loop *loop)
{
    return &loop->clock;
}

static void wake_after_step(struct loop *loop)
{
    VEC(struct timer *) waking = {0};
    VEC_FOREACH (timer, &loop->heap)
        if ((*timer)->wakes_on_step)
            VEC_PUSH(&waking, *timer);
    VEC_FOREACH (timer, &waking)
        timer_start(*timer, 0);
    VEC_CLEAR(&waking);
}

static void follow_clock(struct loop *loop)
{
    msec step = true_offset(loop) - loop->clock.offset;
    /* The two clocks are read apart, so a thread paused between them looks like a step once. */
    if (llabs(step) < SECOND || llabs(true_offset(loop) - loop->clock.offset - step) > 100)
        return;
    loop->clock.offset += step;
    if (loop->stepped)
        loop->stepped(loop->step_context, step);
    wake_after_step(loop);
}

void loop_on_clock_step(struct loop *loop, void (*stepped)(void *context, msec step), void *context)
{
    loop->stepped = stepped;
    loop->step_context = context;
}

void loop_step_simulated_clock(struct loop *loop, msec step)
{
    loop->simulated_offset += step;
}

static bool sooner(const struct timer *a, const struct timer *b)
{
    return a->due != b->due ? a->due < b->due : a->order < b->order;
}

/* Puts `timer` in the heap, starting from a vacant slot. */
static void place(struct loop *loop, struct timer *timer, size_t slot)
{
    struct timer **heap = loop->heap.items;
    for (;;) {
        size_t next = 2 * slot;
        if (next < loop->heap.count && sooner(heap[next], heap[next - 1]))
            next++;
        if (slot > 1 && sooner(timer, heap[slot / 2 - 1]))
            next = slot / 2;
        else if (next > loop->heap.count || !sooner(heap[next - 1], timer))
            break;
        heap[slot - 1] = heap[next - 1];
        heap[slot - 1]->slot = slot;
        slot = next;
        heap[slot - 1] = timer;
    }
    heap[slot - 1] = timer;
    timer->slot = slot;
}

void timer_init(struct timer *timer, struct loop *loop, callback *fire, void *context)
{
    *timer = (struct timer){.loop = loop, .fire = fire, .context = context};
}

bool timer_is_running(const struct timer *timer)
{
    return timer->slot != 0;
}

void timer_stop(struct timer *timer)
{
    if (!timer->slot)
        return;
    struct loop *loop = timer->loop;
    struct timer *last = loop->heap.items[--loop->heap.count];
    if (last != timer)
        place(loop, last, timer->slot);
    timer->slot = 0;
}

void timer_start(struct timer *timer, msec delay)
{
    struct loop *loop = timer->loop;
    timer_stop(timer);
    timer->due = loop_steady(loop) + time_latest(delay, 0);
    timer->order = loop->next_order++;
    VEC_PUSH(&loop->heap, timer);
    place(loop, timer, loop->heap.count);
}

void timer_start_by(struct timer *timer, msec delay)
{
    if (!timer->slot || loop_steady(timer->loop) + delay < timer->due)
        timer_start(timer, delay);
}

static void *run_task(void *context)
{
    struct task *task = context;
    int wakeup_fd = task->loop->wakeup_fd;
    task->work(task->context);
    task->ended = true;
    eventfd_write(wakeup_fd, 1);
    return NULL;
}

struct task *task_start(struct loop *loop, callback *work, callback *done, void *context)
{
    struct task *task = NEW(struct task);
    *task = (struct task){.loop = loop, .work = work, .done = done, .context = context};
    DL_APPEND(loop->tasks, task);
    if (!loop->simulated) {
        sigset_t all, previous;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &previous);
        task->threaded = pthread_create(&task->thread, NULL, run_task, task) == 0;
        pthread_sigmask(SIG_SETMASK, &previous, NULL);
    }
    if (!task->threaded) {
        work(context);
        task->ended = true;
        timer_start_by(&loop->reaper, 0);
    }
    return task;
}

void task_finish(struct task *task)
{
    if (task->threaded)
        pthread_join(task->thread, NULL);
    DL_DELETE(task->loop->tasks, task);
    task->done(task->context);
    free(task);
}

/* One task a turn, because its `done` may finish others. */
static void reap_task(void *context)
{
    struct loop *loop = context;
    struct task *task;
    DL_FOREACH (loop->tasks, task) {
        if (task->ended) {
            timer_start(&loop->reaper, 0);
            task_finish(task);
            return;
        }
    }
}

static void on_wakeup(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    eventfd_t count;
    eventfd_read(fd, &count);
    reap_task(context);
}

static void on_alarm(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
}

struct loop *loop_new(void)
{
    struct loop *loop = NEW(struct loop);
    struct event_config *options = event_config_new();
    event_config_set_flag(options, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
    loop->events = event_base_new_with_config(options);
    event_config_free(options);
    loop->wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (!loop->events || loop->wakeup_fd < 0)
        abort();
    loop->alarm = evtimer_new(loop->events, on_alarm, NULL);
    loop->wakeup = event_new(loop->events, loop->wakeup_fd, EV_READ | EV_PERSIST, on_wakeup, loop);
    event_add(loop->wakeup, NULL);
    timer_init(&loop->reaper, loop, reap_task, loop);
    /* It starts at the time of day, unless that would leave no room for earlier moments. */
    wall_time today = clock_wall();
    msec start = time_latest(today, early_start);
    loop->steady_base = start - clock_steady();
    loop->clock.offset = today - start;
    loop->random.state = (uint64_t)hash_seeded("", 0) << 32 ^ (uint64_t)clock_wall();
    return loop;
}

struct loop *loop_new_simulated(wall_time start, uint64_t seed)
{
    struct loop *loop = loop_new();
    loop->simulated = true;
    /* Years apart, so that a test shows it if one clock is taken for the other. */
    loop->simulated_steady = early_start;
    loop->clock.offset = loop->simulated_offset = start - early_start;
    loop->random.state = seed;
    return loop;
}

void loop_free(struct loop *loop)
{
    if (!loop)
        return;
    while (loop->tasks)
        task_finish(loop->tasks);
    event_free(loop->alarm);
    event_free(loop->wakeup);
    close(loop->wakeup_fd);
    event_base_free(loop->events);
    VEC_CLEAR(&loop->heap);
    free(loop);
}

/* Timers started meanwhile wait for the next turn, so that they cannot starve the sockets. */
static void fire_due_timers(struct loop *loop)
{
    msec now = loop_steady(loop);
    uint64_t horizon = loop->next_order;
    while (loop->heap.count && !loop->stopping) {
        struct timer *timer = loop->heap.items[0];
        if (timer->due > now || timer->order >= horizon)
            break;
        timer_stop(timer);
        timer->fire(timer->context);
    }
}

static void wait_for_events(struct loop *loop)
{
    msec wait = loop->heap.count ? loop->heap.items[0]->due - loop_steady(loop) : HOUR;
    if (wait > 0) {
        struct timeval span = {.tv_sec = wait / SECOND, .tv_usec = wait % SECOND * 1000};
        evtimer_add(loop->alarm, &span);
    }
    event_base_loop(loop->events, wait > 0 ? EVLOOP_ONCE : EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

void loop_run(struct loop *loop)
{
    while (!loop->stopping && (loop->heap.count || !loop->simulated)) {
        if (loop->simulated)
            loop->simulated_steady = loop->heap.items[0]->due;
        else
            wait_for_events(loop);
        follow_clock(loop);
        fire_due_timers(loop);
    }
    loop->stopping = false;
}

void loop_stop(struct loop *loop)
{
    loop->stopping = true;
}

bool loop_is_simulated(const struct loop *loop)
{
    return loop->simulated;
}

struct random *loop_random(struct loop *loop)
{
    return &loop->random;
}

struct event_base *loop_events(struct loop *loop)
{
    return loop->events;
}
