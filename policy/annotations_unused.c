/* Annotations that do not do what their owner must have meant. */
#include "policy/annotations_unused.h"

#include "base/buf.h"
#include "base/number.h"
#include "policy/bounds.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum purpose {
    FOR_SIZE,  /* bears on the job's size, so on nothing if it cannot be resized */
    FOR_STATE, /* the owner's other annotations */
    FOR_AGENT, /* gputide writes it */
    FOR_NODE,
};

static const struct known {
    const char *name;
    enum purpose purpose;
} known[] = {
    {"min", FOR_SIZE},
    {"max", FOR_SIZE},
    {"sizes", FOR_SIZE},
    {"hold-min", FOR_SIZE},
    {"hold-max", FOR_SIZE},
    {"hold-until", FOR_SIZE},
    {"work", FOR_SIZE},
    {"deadline", FOR_SIZE},
    {"resize-by", FOR_SIZE},
    {"elastic", FOR_STATE},
    {"restartable", FOR_STATE},
    {"pause", FOR_STATE},
    {"profile", FOR_STATE},
    {"checkpointing", FOR_STATE},
    {"last-scaled", FOR_AGENT},
    {"last-size", FOR_AGENT},
    {"initial", FOR_AGENT},
    {"restarts", FOR_AGENT},
    {"comeback", FOR_AGENT},
    {"placed", FOR_AGENT},
    {"spot-growth", FOR_AGENT},
    {"owner-bounds", FOR_AGENT},
    {"suspended", FOR_AGENT},
    {"lost-workers", FOR_AGENT},
    {"notice", FOR_NODE},
    {"notice-cause", FOR_NODE},
    {"notice-deadline", FOR_NODE},
    {"notice-by", FOR_NODE},
    {"stopped", FOR_AGENT},
    {"status", FOR_AGENT},
};

static const struct known *known_as(const char *key)
{
    for (size_t i = 0; text_starts(key, ANNOTATION_PREFIX) && i < COUNT_OF(known); i++)
        if (text_equal(key + strlen(ANNOTATION_PREFIX), known[i].name))
            return &known[i];
    return NULL;
}

bool annotation_is_owners(const char *key)
{
    const struct known *found = known_as(key);
    return found && found->purpose <= FOR_STATE;
}

void annotations_add_unused(struct text_list *sentences, const char *key, const char *format, ...)
{
    AUTO_FORMATTED(why, format);
    char sentence[800];
    text_format(sentence, sizeof sentence, "the annotation %s %s", key, why);
    if (sentences->count < MOST_UNUSED)
        text_list_add_once(sentences, sentence);
}

/* What follows something that looks like our prefix; NULL in somebody else's key. */
static const char *name_in(const char *key)
{
    static const char ours[] = "gputide";
    const char *slash = strchr(key, '/');
    if (strncasecmp(key, ours, strlen(ours)) == 0)
        return slash ? slash + 1 : key + strlen(ours) + strspn(key + strlen(ours), ".-_");
    char head[16];
    text_format(head, sizeof head, "%.*s", (int)strcspn(key, "./"), key);
    struct suggestion prefix = {.typed = head};
    suggestion_offer(&prefix, ours);
    return slash && prefix.best && prefix.distance <= 2 ? slash + 1 : NULL;
}

void annotations_find_strays(const struct labels *annotations, struct text_list *sentences)
{
    const char *key, *value;
    for (size_t cursor = 0; labels_next(annotations, &cursor, &key, &value);) {
        const struct known *found = known_as(key);
        if (found && found->purpose == FOR_NODE)
            annotations_add_unused(sentences, key, "has no effect on a job; it belongs on a node");
        struct suggestion suggestion = {.typed = found ? NULL : name_in(key)};
        if (!suggestion.typed || sentences->count >= MOST_UNUSED)
            continue;
        for (size_t i = 0; i < COUNT_OF(known) && known[i].purpose <= FOR_STATE; i++)
            suggestion_offer(&suggestion, known[i].name);
        if (suggestion.best)
            annotations_add_unused(sentences, key,
                                   "means nothing; did you mean " ANNOTATION_PREFIX "%s?",
                                   suggestion.best);
        else if (text_starts(key, ANNOTATION_PREFIX))
            annotations_add_unused(sentences, key, "means nothing; remove it");
    }
}

static void find_in_limits(const struct policy *policy, const struct situation *asked,
                           const struct labels *annotations, struct text_list *sentences)
{
    struct situation plain = *asked;
    struct bounds bounds;
    plain.own_min = plain.own_size_count = 0;
    plain.own_max = MOST_WORKERS;
    bounds_of(policy, &plain, &bounds);
    int least = bounds.floor = bounds.unheld_floor, most = bounds.cap = bounds.unheld_cap;
    /* A list of sizes may well start above a minimum, or end below a maximum. */
    if (labels_get(annotations, ANNOTATION_PREFIX "min") && asked->own_min < least &&
        (!bounds.size_count || !asked->own_min || asked->own_min < policy->min))
        annotations_add_unused(sentences, ANNOTATION_PREFIX "min",
                               "cannot lower the minimum of %d that policy %s and the job's spec "
                               "set; lower that, or write \"%d\"",
                               least, policy->name, least);
    if (asked->own_max < MOST_WORKERS && asked->own_max > most)
        annotations_add_unused(sentences, ANNOTATION_PREFIX "max",
                               "cannot raise the maximum of %d that policy %s and the job's spec "
                               "set; raise that, or write \"%d\"",
                               most, policy->name, most);

    AUTO_BUF barred = BUF(KIB);
    for (int i = 0; i < asked->own_size_count; i++) {
        int size = asked->own_sizes[i];
        if (!bounds_allow(&bounds, size) || size < asked->own_min || size > asked->own_max)
            buf_printf(&barred, "%s%d", barred.size ? ", " : "", size);
    }
    if (barred.size)
        annotations_add_unused(
            sentences, ANNOTATION_PREFIX "sizes",
            "lists sizes that the job's other limits rule out (%s); remove those, "
            "or widen the limits that `gputide doctor` lists",
            barred.data);
}

static void find_in_hold(const struct annotations_review *review, const struct situation *asked,
                         const struct bounds *bounds, struct text_list *sentences)
{
    const char *floor = labels_get(review->annotations, ANNOTATION_PREFIX "hold-min");
    const char *cap = labels_get(review->annotations, ANNOTATION_PREFIX "hold-max");
    const char *end = labels_get(review->annotations, ANNOTATION_PREFIX "hold-until");
    int least = bounds->unheld_floor, most = bounds->unheld_cap;
    wall_time until = 0;
    if (end && !floor && !cap) {
        annotations_add_unused(sentences, ANNOTATION_PREFIX "hold-until",
                               "has no effect alone; add " ANNOTATION_PREFIX
                               "hold-min or " ANNOTATION_PREFIX "hold-max");
        return;
    }
    if (time_parse(end, &until) && until <= clock_to_wall(review->clock, review->now)) {
        annotations_add_unused(sentences, ANNOTATION_PREFIX "hold-until",
                               "ended the hold at %s; move it, or remove the hold's annotations",
                               time_format(until).text);
        return;
    }
    if (floor && (asked->hold_min < least || asked->hold_min > most))
        annotations_add_unused(
            sentences, ANNOTATION_PREFIX "hold-min",
            "is %d, but a hold stays within the job's bounds, %d to %d; change one "
            "or the other",
            asked->hold_min, least, most);
    if (cap && (asked->hold_max < least || asked->hold_max > most))
        annotations_add_unused(
            sentences, ANNOTATION_PREFIX "hold-max",
            "is %d, but a hold stays within the job's bounds, %d to %d; change one "
            "or the other",
            asked->hold_max, least, most);
    else if (cap && asked->hold_max < asked->hold_min)
        annotations_add_unused(sentences, ANNOTATION_PREFIX "hold-max",
                               "is below " ANNOTATION_PREFIX
                               "hold-min, which wins; change one of them");
}

static void find_in_pause(const struct annotations_review *review, struct text_list *sentences)
{
    const char *text = labels_get(review->annotations, ANNOTATION_PAUSE);
    msec end = 0;
    if (!annotation_read_pause(text, review->clock, review->pause_seen, &end))
        return;
    text += strspn(text, " ");
    if (end && end <= review->now)
        annotations_add_unused(sentences, ANNOTATION_PAUSE,
                               "ran out at %s; remove it, or give it another value to pause again",
                               time_format(clock_to_wall(review->clock, end)).text);
    else if (!end && isdigit((unsigned char)*text) && !text_equal(text, "1"))
        annotations_add_unused(sentences, ANNOTATION_PAUSE,
                               "pauses with no end, as \"%.80s\" is neither a duration, such as "
                               "\"2h\", nor a time with its zone, such as \"2027-03-01T18:00:00Z\"",
                               text);
}

static void find_all_for_size(const struct annotations_review *review, struct text_list *sentences)
{
    const char *key, *value;
    for (size_t cursor = 0; labels_next(review->annotations, &cursor, &key, &value);)
        if (known_as(key) &&
            (known_as(key)->purpose == FOR_SIZE ||
             (text_equal(key, ANNOTATION_PREFIX "elastic") && annotation_is_set(value))))
            annotations_add_unused(sentences, key, "has no effect, as the job is not resized: %s",
                                   review->never_resized);
}

void annotations_find_unused(const struct annotations_review *review, struct text_list *sentences)
{
    annotations_find_strays(review->annotations, sentences);
    find_in_pause(review, sentences);
    const char *profile = labels_get(review->annotations, ANNOTATION_PROFILE);
    if (profile && !annotation_is_profile_name(profile))
        annotations_add_unused(sentences, ANNOTATION_PROFILE,
                               "has no effect; write a name of 1 to 128 ASCII characters with no "
                               "spaces, such as \"bert-large\"");
    if (review->never_resized) {
        find_all_for_size(review, sentences);
        return;
    }
    /* The annotations alone, without the holds that were given by command and the like. */
    struct situation asked;
    struct bounds bounds;
    situation_init(&asked);
    asked.group_count = review->situation->group_count;
    memcpy(asked.groups, review->situation->groups, sizeof asked.groups);
    annotations_apply(review->annotations, review->now, review->clock, review->pause_seen, &asked,
                      NULL);
    bounds_of(review->policy, &asked, &bounds);
    /* These two stop the job's resizing, and are told of for that. */
    if (asked.barred || bounds.conflict || !asked.group_count)
        return;
    find_in_limits(review->policy, &asked, review->annotations, sentences);
    find_in_hold(review, &asked, &bounds, sentences);
}
