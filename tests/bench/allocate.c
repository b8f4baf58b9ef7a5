/*
 * Usage: bench-allocate
 *
 * One allocation of 1,000 jobs on 500 nodes, and of ten times that, with 100 pod shapes. The
 * cluster starts far from fair, so that most jobs move. The large size is also shared by speed.
 * Gives the median and the worst processor time over several made-up clusters, and fails if the
 * large size takes 250 ms.
 */
#include "tests/unit/policy/crowd.h"

#include <stdio.h>
#include <time.h>

enum {
    RUNS = 9,
    KINDS = 100,
    TARGET_MS = 250,
};

static double processor_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static int ascending(const void *left, const void *right)
{
    const double *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

/* Leaves the times sorted. */
static void measure(int jobs, bool with_curves, double *times)
{
    int moved = 0, passes = 0;
    for (int run = 0; run < RUNS; run++) {
        struct crowd crowd = {0};
        struct allocation allocation;
        struct random random = {(uint64_t)run + 1};
        crowd_make_up(&crowd, &random, jobs / 2, KINDS, jobs);
        if (with_curves)
            crowd_make_up_curves(&crowd, &random);
        crowd_present(&crowd, NULL, &allocation);
        double began = processor_ms();
        allocate(&allocation);
        times[run] = processor_ms() - began;
        VEC_FOREACH (demand, &allocation.demands)
            moved += demand->grant.share != demand->size;
        passes += allocation.passes;
        allocation_clear(&allocation);
        crowd_clear(&crowd);
    }
    qsort(times, RUNS, sizeof *times, ascending);
    printf("%5d jobs on %4d nodes, %s: median %6.1f ms, worst %6.1f ms; %d jobs move, in %.1f "
           "passes\n",
           jobs, jobs / 2, with_curves ? "by speed" : "equally", times[RUNS / 2], times[RUNS - 1],
           moved / RUNS, (double)passes / RUNS);
}

int main(void)
{
    double small[RUNS], large[RUNS], by_speed[RUNS];
    measure(1000, false, small);
    measure(10000, false, large);
    printf("ten times the size takes %.1f times as long\n", large[RUNS / 2] / small[RUNS / 2]);
    measure(10000, true, by_speed);
    return large[RUNS - 1] >= TARGET_MS || by_speed[RUNS - 1] >= TARGET_MS;
}
