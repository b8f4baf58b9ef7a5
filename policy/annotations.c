#include "policy/annotations.h"

#include "base/number.h"

#include <stdlib.h>
#include <string.h>

struct reading {
    const struct labels *annotations;
    struct situation *situation;
    struct error *error;
    struct clock clock;
};

static const char *value_of(const struct reading *reading, const char *name)
{
    char key[64];
    text_format(key, sizeof key, ANNOTATION_PREFIX "%s", name);
    return labels_get(reading->annotations, key);
}

static void refuse(const struct reading *reading, const char *name, const char *fix)
{
    if (reading->situation->barred)
        return;
    reading->situation->barred = REASON_BAD_ANNOTATION;
    error_set(reading->error, ERROR_INVALID, "the annotation %s%s is \"%.80s\"; write %s",
              ANNOTATION_PREFIX, name, value_of(reading, name), fix);
}

static bool to_size(const char *text, int *size)
{
    AUTO_FREE char *copy = xstrdup(text);
    int64_t value;
    if (!text_to_int(text_trim(copy), &value) || value < 0 || value > MOST_WORKERS)
        return false;
    *size = (int)value;
    return true;
}

static int read_size(const struct reading *reading, const char *name, int fallback)
{
    const char *text = value_of(reading, name);
    if (text && !to_size(text, &fallback))
        refuse(reading, name, "a whole number of workers, such as \"4\"");
    return fallback;
}

/* A notice is answered in spite of "4 workers", but not by going below 4. */
static int read_floor(const struct reading *reading, const char *name)
{
    const char *text = value_of(reading, name);
    long meant = text ? strtol(text + strcspn(text, "0123456789"), NULL, 10) : 0;
    return read_size(reading, name, meant <= MOST_WORKERS ? (int)meant : 0);
}

static void read_sizes(const struct reading *reading)
{
    struct situation *situation = reading->situation;
    AUTO_FREE char *copy = xstrdup(value_of(reading, "sizes"));
    if (!copy)
        return;
    bool sound = true;
    char *rest, *item = strtok_r(copy, ",; \t\n[]", &rest);
    for (; item && situation->own_size_count < MOST_SIZES;
         item = strtok_r(NULL, ",; \t\n[]", &rest)) {
        if (to_size(item, &situation->own_sizes[situation->own_size_count]))
            situation->own_size_count++;
        else
            sound = false;
    }
    if (item || !sound || !situation->own_size_count)
        refuse(reading, "sizes", "up to 64 sizes with commas between them, such as \"2,4,8\"");
}

static void read_resize_by(const struct reading *reading)
{
    struct restart_terms *terms = &reading->situation->restart;
    AUTO_FREE char *copy = xstrdup(value_of(reading, "resize-by"));
    if (!copy)
        return;
    const char *word = text_trim(copy);
    for (enum resize_by way = 0; resize_by_words[way]; way++) {
        if (text_equal_nocase(word, resize_by_words[way])) {
            terms->has_own_way = true;
            terms->own_way = way;
            return;
        }
    }
    refuse(reading, "resize-by", "\"auto\", \"restart\" or \"in-place\"");
}

bool annotation_is_set(const char *text)
{
    static const char *const noes[] = {"false", "no", "off", "0"};
    if (!text)
        return false;
    AUTO_FREE char *copy = xstrdup(text);
    const char *word = text_trim(copy);
    for (size_t i = 0; i < COUNT_OF(noes); i++)
        if (text_equal_nocase(word, noes[i]))
            return false;
    return true;
}

bool annotation_read_pause(const char *text, struct clock clock, msec seen, msec *end)
{
    AUTO_FREE char *copy = xstrdup(text);
    msec duration;
    *end = 0;
    if (!annotation_is_set(text))
        return false;
    if (duration_parse(text, &duration))
        *end = seen + duration;
    else if (time_parse(text_trim(copy), end))
        *end = clock_from_wall(clock, time_latest(*end, 1));
    return true;
}

static msec read_pause(const struct reading *reading, msec now, msec seen)
{
    msec until;
    if (annotation_read_pause(value_of(reading, "pause"), reading->clock, seen, &until) &&
        (!until || until > now)) {
        reading->situation->paused = true;
        reading->situation->paused_until = until;
    }
    return until > now ? until : 0;
}

static msec read_hold(const struct reading *reading, msec now)
{
    struct situation *situation = reading->situation;
    const char *text = value_of(reading, "hold-until");
    wall_time until = 0;
    if (text && !time_parse(text, &until))
        refuse(reading, "hold-until", "a time with its zone, such as \"2027-03-01T18:00:00Z\"");
    else if (text && until <= clock_to_wall(reading->clock, now))
        return 0;
    situation->hold_min = int_max(situation->hold_min, read_floor(reading, "hold-min"));
    situation->hold_max =
        int_min(situation->hold_max, read_size(reading, "hold-max", MOST_WORKERS));
    return clock_from_wall(reading->clock, until);
}

msec annotations_apply(const struct labels *annotations, msec now, struct clock clock,
                       msec pause_seen, struct situation *situation, struct error *error)
{
    if (!annotations)
        return 0;
    const struct reading reading = {annotations, situation, error, clock};
    situation->own_min = read_floor(&reading, "min");
    situation->own_max = read_size(&reading, "max", MOST_WORKERS);
    read_sizes(&reading);
    read_resize_by(&reading);
    situation->checkpointing = annotation_is_set(value_of(&reading, "checkpointing"));
    return time_earliest(read_pause(&reading, now, pause_seen), read_hold(&reading, now));
}

bool annotation_is_profile_name(const char *text)
{
    size_t length = 0;
    while (text && text[length] > ' ' && text[length] <= '~')
        length++;
    return length && length <= 128 && !text[length];
}
