#include "agent/replay/speed.h"

#include "base/cluster/placement.h"
#include "policy/policy.h"

#include <math.h>
#include <string.h>

struct speedup {
    int count;
    struct {
        int size;
        int64_t rate;
    } points[MOST_SIZES + 1];
};

static bool add_point(struct speedup *speedup, char *pair)
{
    char *colon = strchr(pair, ':');
    int64_t size;
    double rate;
    if (!colon || speedup->count > MOST_SIZES)
        return false;
    *colon = '\0';
    if (!text_to_int(text_trim(pair), &size) || !text_to_real(text_trim(colon + 1), &rate))
        return false;
    /* The rate at size 1 is 1 unless the first point gives another. */
    speedup->count -= size == 1 && speedup->count == 1;
    if (size <= (speedup->count ? speedup->points[speedup->count - 1].size : 0) ||
        size > MOST_WORKERS || rate < 0.001 || rate > MOST_WORKERS)
        return false;
    speedup->points[speedup->count].size = (int)size;
    speedup->points[speedup->count++].rate = llround(rate * RATE_UNIT);
    return true;
}

void *speedup_parse(const char *text, struct error *error)
{
    struct speedup *speedup = NEW(struct speedup);
    *speedup = (struct speedup){1, {{1, RATE_UNIT}}};
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy, *pair; (pair = strsep(&rest, ","));) {
        if (*text_trim(pair) && !add_point(speedup, pair)) {
            free(speedup);
            error_set(error, ERROR_INVALID,
                      "cannot read the speedup; write up to %d rising sizes, each with its rate "
                      "over that of size 1, such as \"2:1.9, 4:3.4\"",
                      MOST_SIZES);
            return NULL;
        }
    }
    return speedup;
}

int64_t speedup_rate(const struct speedup *speedup, int size)
{
    if (!speedup || size <= 1)
        return size * (speedup ? speedup->points[0].rate : RATE_UNIT);
    for (int i = 1; i < speedup->count; i++) {
        const __typeof__(speedup->points[0]) *low = &speedup->points[i - 1], *high = low + 1;
        if (size <= high->size)
            return low->rate +
                   (high->rate - low->rate) * (size - low->size) / (high->size - low->size);
    }
    return speedup->points[speedup->count - 1].rate;
}

const struct section replay_speed_section = {
    .name = "speed",
    .size = sizeof(struct replay_speed),
    .settings =
        (const struct setting[]){
            {SETTING(struct replay_speed, instance_type, TEXT), .required = true},
            {SETTING(struct replay_speed, speedup, PARSED), .required = true,
             .parse = speedup_parse, .release = free},
            {0},
        },
};
