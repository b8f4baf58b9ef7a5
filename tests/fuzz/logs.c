/* The first line is tried as a pattern. The rest is a log, read in pieces that end at form feeds.
 */
#include "signals/logs/pattern.h"
#include "signals/logs/track.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(void *context, const struct work_reading *reading)
{
    struct work_reading *last = context;
    if (!isfinite(reading->done) || reading->done < 0 || !isfinite(reading->total) ||
        reading->time <= last->time ||
        (reading->follows && (reading->unit != last->unit || reading->done < last->done)))
        abort();
    *last = *reading;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *at = (const char *)data, *end = at + size, *line_end = memchr(at, '\n', size);
    AUTO_FREE char *pattern = xstrndup(at, line_end ? (size_t)(line_end - at) : 0);
    struct log_forms forms = {true, log_pattern_check(pattern, NULL) ? pattern : NULL};
    struct progress_settings settings = {.window = MINUTE};
    struct log_track track = {0};
    struct work_reading last = {0};
    struct log_scan scan;
    struct log_piece piece = {.scan = &scan, .now = DAY, .clock = {1803859200 * SECOND - DAY}};
    for (const char *next; at < end; at = next + 1) {
        next = memchr(at, '\f', (size_t)(end - at));
        next = next ? next : end;
        piece.now += 10 * SECOND;
        if (*at == 'c')
            track.changed = piece.now - SECOND;
        if (*at == 'm')
            log_track_move(&track);
        log_scan(at, (size_t)(next - at), &forms, &scan);
        log_track_add(&track, &settings, &piece, check, &last);
        VEC_CLEAR(&scan.lines);
        struct fact rate = progress_rate(&track.progress, &settings, 0);
        if (rate.known && rate.value < 0)
            abort();
    }
    return 0;
}
