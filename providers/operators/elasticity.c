#include "providers/operators/elasticity.h"

#include "providers/operators/reading.h"

#define ELASTIC "gputide/elastic"
#define RESTARTABLE "gputide/restartable"

/* 1 for yes, 0 for no, and -1 if it is absent or neither. */
static int read_switch(struct workload *workload, const char *key)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    AUTO_FREE char *copy = xstrdup(labels_get(workload->annotations, key));
    if (!copy)
        return -1;
    const char *word = text_trim(copy);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text_equal_nocase(word, words[i]))
            return (int)(i % 2);
    reading_verdict(workload, WORKLOAD_BAD_ANNOTATION,
                    "the annotation %s is \"%.80s\"; write \"true\" or \"false\"", key, word);
    return -1;
}

void elasticity_read(struct workload *workload, const json_t *object)
{
    const struct labels *annotations = workload->annotations;
    int elastic = read_switch(workload, ELASTIC);
    if (!elastic)
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                        "it is annotated with " ELASTIC ": \"false\"; remove that to have it "
                        "resized");
    workload->details->may_restart = read_switch(workload, RESTARTABLE) > 0;
    workload->details->said_elastic = elastic > 0;
    workload->declared =
        elastic > 0 || labels_get(annotations, "gputide/min") ||
        labels_get(annotations, "gputide/max") || labels_get(annotations, "gputide/sizes") ||
        text_equal(reading_annotation(object, "kueue.x-k8s.io/elastic-job"), "true");
}

void elasticity_weigh(struct workload *workload, const struct fixed_size *sign)
{
    if (sign->certainty == FIXED_CERTAIN)
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC, "%s", sign->why);
    else if (sign->certainty == FIXED_LIKELY && !workload->details->said_elastic)
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                        "%s; if it can be resized all the same, annotate it with " ELASTIC
                        ": \"true\"",
                        sign->why);
}

bool elasticity_is_fixed(const struct workload *workload)
{
    return workload->details->may_restart && (workload->why_fixed || !workload->declared);
}

/* The warnings and the restart budget are about workers that leave singly. */
static void hold_size(struct workload *workload)
{
    VEC_FOREACH (group, &workload->groups)
        group->min = group->max = group->size;
    workload->restartable = workload->declared = true;
    workload->copes = workload->sheds_lost = false;
    workload->restarts_allowed = -1;
    text_list_clear(&workload->warnings);
}

void elasticity_conclude(struct workload *workload)
{
    struct details *details = workload->details;
    if (elasticity_is_fixed(workload))
        reading_verdict(workload, WORKLOAD_NOT_ELASTIC,
                        RESTARTABLE " marks it as a job of fixed size; if it can be resized too, "
                                    "annotate it with " ELASTIC ": \"true\"");
    if (!workload->why_fixed)
        return;
    /* What gputide has suspended it must be able to resume, at the size that it had. */
    if (workload->groups.count &&
        (workload->parked || (details->may_restart && workload->stop_by != STOP_BY_NOTHING))) {
        hold_size(workload);
    } else if (reading_outranks(WORKLOAD_NOT_ELASTIC, details->state)) {
        details->state = WORKLOAD_NOT_ELASTIC;
        free(details->why);
        details->why = details->may_restart && workload->why_no_stop
                           ? xasprintf("it has a fixed size, and cannot be restarted: %s",
                                       workload->why_no_stop)
                           : xstrdup(workload->why_fixed);
    }
}
