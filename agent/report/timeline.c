#include "agent/report/timeline.h"

#include <string.h>

static bool absorb(struct stretch *into, const struct stretch *next,
                   const struct timeline *timeline)
{
    bool alike = into->size == next->size && into->unobserved == next->unobserved;
    if (next->end - into->start > timeline->grain || (!alike && !timeline->crowded))
        return false;
    into->end = time_latest(into->end, next->end);
    into->unobserved &= next->unobserved;
    for (int i = 0; i < SERIES_COUNT; i++) {
        into->sums[i] += next->sums[i];
        into->weights[i] += next->weights[i];
    }
    return true;
}

static void thin(struct timeline *timeline)
{
    struct stretch *stretches = timeline->stretches.items;
    size_t kept = 0;
    msec span = stretches[timeline->stretches.count - 1].end - stretches[0].start;
    if (!timeline->crowded && timeline->grain > span / MOST_STRETCHES * 2)
        timeline->crowded = true;
    else
        timeline->grain = time_latest(2 * timeline->grain, MINUTE);
    for (size_t i = 1; i < timeline->stretches.count; i++)
        if (!absorb(&stretches[kept], &stretches[i], timeline))
            stretches[++kept] = stretches[i];
    timeline->stretches.count = kept + 1;
}

void timeline_add(struct timeline *timeline, const struct slice *slice, msec since, msec until)
{
    const double *sums = slice->sums;
    double hours = sums[TALLY_HOURS];
    bool comparable = text_equal(slice->currency, timeline->currency);
    struct stretch stretch = {
        .start = time_latest(slice->start, since),
        .end = time_earliest(slice->end, until),
        .size = slice->size,
        .unobserved = sums[TALLY_UNOBSERVED_HOURS] > 0,
        .sums = {comparable ? sums[TALLY_PRICE] : 0, slice->size * hours, slice->fixed_size * hours,
                 sums[TALLY_WORKER_HOURS], sums[TALLY_UTIL], sums[TALLY_DRY_WORKER_HOURS]},
        .weights = {comparable ? sums[TALLY_PRICE_HOURS] : 0, hours, hours, hours,
                    sums[TALLY_UTIL_GPU_HOURS], sums[TALLY_DRY_HOURS]},
    };
    if (stretch.end <= stretch.start)
        return;
    size_t count = timeline->stretches.count;
    if (!count || !absorb(&timeline->stretches.items[count - 1], &stretch, timeline))
        VEC_PUSH(&timeline->stretches, stretch);
    while (timeline->stretches.count > MOST_STRETCHES)
        thin(timeline);
}

static void mark_clear(struct mark *mark)
{
    free(mark->reason);
    free(mark->message);
}

void timeline_mark(struct timeline *timeline, msec time, enum mark_kind kind, const json_t *entry)
{
    if (timeline->marks.count == MOST_MARKS) {
        mark_clear(timeline->marks.items);
        memmove(timeline->marks.items, timeline->marks.items + 1,
                --timeline->marks.count * sizeof(struct mark));
        timeline->marks_dropped++;
    }
    const char *reason = json_text_at(entry, "reason"), *message = json_text_at(entry, "message");
    VEC_PUSH(&timeline->marks, (struct mark){
                                   .time = time,
                                   .kind = kind,
                                   .from = (int)json_int_at(entry, "from", -1),
                                   .to = (int)json_int_at(entry, "to", -1),
                                   .reason = xstrdup(reason ? reason : ""),
                                   .message = xstrndup(message ? message : "", 600),
                               });
}

void timeline_clear(struct timeline *timeline)
{
    VEC_FOREACH (mark, &timeline->marks)
        mark_clear(mark);
    VEC_CLEAR(&timeline->marks);
    VEC_CLEAR(&timeline->stretches);
    free(timeline->job);
    free(timeline->currency);
}
