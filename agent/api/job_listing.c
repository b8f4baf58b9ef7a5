#include "agent/api/job_listing.h"

#include "agent/api/overview.h"

#include <string.h>

static void list_some(void *context)
{
    struct job_listing *listing = context;
    int64_t began = clock_cpu_microseconds();
    for (int i = 0; i < listing->rows_per_turn && listing->next < listing->uids.count; i++) {
        struct job *job = agent_job(listing->agent, listing->uids.items[listing->next++]);
        if (job)
            listing->add(listing->context, overview_of_job(job, false));
    }
    listing->spent += clock_cpu_microseconds() - began;
    if (listing->next < listing->uids.count) {
        timer_start(&listing->timer, 1);
        return;
    }
    job_listing_cancel(listing);
    listing->done(listing->context);
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(const struct job *const *)a)->name, (*(const struct job *const *)b)->name);
}

void job_listing_start(struct job_listing *listing)
{
    struct agent *agent = listing->agent;
    int64_t began = clock_cpu_microseconds();
    size_t count = 0;
    AUTO_FREE const struct job **jobs = xcalloc(HASH_COUNT(agent->jobs) + 1, sizeof(struct job *));
    for (const struct job *job = agent->jobs; job; job = job->hh.next)
        jobs[count++] = job;
    qsort((void *)jobs, count, sizeof(struct job *), by_name);
    for (size_t i = 0; i < count; i++)
        text_list_add(&listing->uids, jobs[i]->uid);
    listing->next = 0;
    listing->spent = clock_cpu_microseconds() - began;
    timer_init(&listing->timer, agent->env.loop, list_some, listing);
    list_some(listing);
}

void job_listing_cancel(struct job_listing *listing)
{
    timer_stop(&listing->timer);
    text_list_clear(&listing->uids);
}
