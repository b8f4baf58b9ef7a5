/*
 * The room for a job that is about to start again. It is counted on the spot, as a round would
 * keep the job waiting, and would give its nodes to pods that have yet to take them.
 */
#include "agent/sharing/state.h"
#include "base/number.h"

/* Workers of other jobs that are about to take a place, of whatever shape. */
static int claimed_by_others(const struct sharing *self, const struct job *job)
{
    int claimed = 0;
    for (const struct job *other = NULL; (other = agent_next_job(self->agent, other));)
        if (other != job && demand_of(other))
            VEC_FOREACH (slot, &demand_of(other)->slots)
                claimed +=
                    slot->fresh && (slot->state == SLOT_PROMISED || slot->state == SLOT_PENDING);
    return claimed;
}

void restart_room_observe(struct sharing *self, const struct job *job, struct situation *situation)
{
    const struct job_demand *filed = demand_of(job);
    if (!self->sees_nodes || !filed || filed->unmodelled ||
        (int)filed->groups.count != situation->group_count)
        return;
    /* The job's own pods have only just gone. */
    if (!room_view_catch_up(self->view, agent_wall(self->agent)))
        return;
    struct room room = {0};
    room_view_copy(self->view, sharing_node_is_closed, self->agent, &room);
    room_open(&room);
    int claimed = situation->restart.claimed = claimed_by_others(self, job);
    for (int i = 0; i < situation->group_count; i++) {
        const struct demand_group *asked = &filed->groups.items[i];
        struct group_situation *group = &situation->groups[filed->about[i].place];
        int wanted = int_max(asked->size, group->size) + (situation->group_count == 1) * claimed;
        group->room_known = true;
        for (group->room = 0; group->room < wanted; group->room++) {
            int node = room_find(&room, asked->kind).node;
            if (node == NO_NODE)
                break;
            room_take(&room, asked->kind, node, false);
        }
    }
    room_clear(&room);
}
