/* Every loss is alerted once, and its last alert agrees with what was written. */
#include "tests/scenarios/world/state.h"

#include <string.h>

/* A correction waits for a loss to end, which takes a minute at most. */
#define TIME_TO_CORRECT (2 * MINUTE)

/* A pod may share its name with an earlier one, but a doomed node takes no second pod. */
static void note_workers(struct world *world, const char *message)
{
    for (const char *at = message; (at = strstr(at, "worker ")); at++) {
        char pod[96], node[32];
        if (sscanf(at, "worker %95s on node %31[^:]: spot", pod, node) != 2 ||
            !text_starts(strchr(at, ':'), ": spot"))
            continue;
        AUTO_FREE char *worker = xasprintf("%s on %s", pod, node);
        if (text_list_has(&world->alerted, worker))
            world_violate(world, "the loss of %s was alerted twice", worker);
        text_list_add(&world->alerted, worker);
    }
}

static bool agrees(const struct ward *ward)
{
    return ward->alert_in_doubt || ward->alerted_size == ward->reclaimed_size;
}

void losses_hear(struct world *world, const struct log_entry *entry)
{
    /* The entry that goes with an alert is the one that the owner is told of. */
    if (entry->type != ENTRY_NOTICE || !entry->tell_owner ||
        !text_starts(entry->message, "losing "))
        return;
    struct ward *ward = world_ward(world, entry->job->workload->name);
    bool announces = strstr(entry->message, "not moved yet");
    /* A migration is told twice: when it is planned, and when it begins. */
    if (!strstr(entry->message, "correction: ") && (announces || !ward || !ward->announced))
        note_workers(world, entry->message);
    if (!ward)
        return;
    ward->announced = announces;
    const char *shrink = strstr(entry->message, "shrinking from ");
    shrink = shrink ? shrink : strstr(entry->message, "shrunk from ");
    int size = shrink ? (int)strtol(strstr(shrink, " to ") + 4, NULL, 10) : 0;
    bool settled = agrees(ward);
    /* A new loss begins, unless something about the last one is still to be put right. */
    if (settled && !strstr(entry->message, "correction: ") && size != ward->reclaimed_size)
        ward->reclaimed_size = 0;
    ward->alerted_at = world_now(world);
    ward->alert_in_doubt = false;
    ward->alerted_size = size;
    ward->disagree_since = 0;
}

void losses_note_shrink(struct ward *ward)
{
    if (ward->intent.reason == REASON_RECLAIM)
        ward->reclaimed_size = ward->job->size;
}

/* An alert goes out only once it is journalled, which the decision log does not wait for. */
void losses_note_kill(struct world *world)
{
    for (struct ward *ward = world->wards; ward < world->wards + JOBS; ward++) {
        if (ward->alerted_at == world_now(world)) {
            ward->alert_in_doubt = true;
            text_list_clear(&world->alerted);
        }
    }
}

void losses_judge(struct world *world)
{
    for (struct ward *ward = world->wards; ward < world->wards + JOBS; ward++) {
        ward->disagree_since = agrees(ward) || !world_is_watched(world)
                                   ? 0
                                   : time_earliest(ward->disagree_since, world_now(world));
        if (ward->disagree_since && world_now(world) > ward->disagree_since + TIME_TO_CORRECT)
            world_violate(world, "%s was shrunk to %d for a loss, but its last alert says %d",
                          ward->job->name, ward->reclaimed_size, ward->alerted_size);
    }
}
