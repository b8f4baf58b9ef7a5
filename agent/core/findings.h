/* What `doctor` finds. It starts the agent as a read-only agent, and asks each module. */
#pragma once

#include "base/json.h"

enum verdict {
    VERDICT_OK,
    VERDICT_WARNING,
    VERDICT_PROBLEM,
    VERDICT_COUNT
};

extern const char *const verdict_names[VERDICT_COUNT];

struct doctor {
    json_t *report;
    json_t *subject;    /* the report itself, or a job in it: it gets the `findings` */
    enum verdict worst; /* of the subject */
    int counts[VERDICT_COUNT];
};

/* `topic` is a word or two, such as "price". Unless all is well, the text ends with the fix. */
void doctor_find(struct doctor *doctor, enum verdict verdict, const char *topic, const char *format,
                 ...) PRINTF(4, 5);
