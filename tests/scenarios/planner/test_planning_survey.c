/* What the live planner knows of room, and what makes it look again. */
#include "agent/planner/state.h"
#include "agent/steering/selector.h"
#include "tests/scenarios/planner/steered.h"
#include "tests/unit/test.h"

static const struct planned_job *planned(const struct rig *rig, const char *name)
{
    return planned_job_of(rig_job(rig, name));
}

static int spot_room(struct rig *rig, const char *name)
{
    rig_play(rig, 2 * MINUTE);
    const struct planned_job *job = planned(rig, name);
    for (int i = 0; i < job->place_count; i++)
        if (job->places[i].spot)
            return job->places[i].room;
    return -1;
}

static struct sim_node *free_spot_node(const struct rig *rig)
{
    struct sim_node *node = rig->sim->nodes;
    while (!node->spot || !sim_node_is_free(node))
        node = node->next;
    return node;
}

TEST(planning_survey, jobs_that_share_a_survey_each_count_their_own_workers)
{
    RIG rig;
    steered_start(&rig, 2, "SPOT", FIXED);
    steered_set_goal(&rig, "bert", "20h", "30h");
    rig_add_nodes(&rig, 3, true);
    CHECK_INT(spot_room(&rig, "bert"), 7);
    steered_add_job(&rig, "vit", 2, "SPOT");
    steered_set_goal(&rig, "vit", "20h", "30h");
    CHECK_INT(spot_room(&rig, "bert"), 5);
    CHECK_INT(spot_room(&rig, "vit"), 5);
    CHECK(planned(&rig, "bert")->surveys[0] == planned(&rig, "vit")->surveys[0]);

    sim_reclaim(rig.sim, free_spot_node(&rig), 0);
    CHECK_INT(spot_room(&rig, "bert"), 4);
    sim_reclaim(rig.sim, sim_worker(rig.sim, sim_find_job(rig.sim, "vit"), 0)->node, HOUR);
    CHECK_INT(spot_room(&rig, "vit"), 3);
    sim_delete_job(rig.sim, sim_find_job(rig.sim, "vit"));
    CHECK_INT(spot_room(&rig, "bert"), 5);
}

TEST(planning_survey, only_a_change_of_room_has_the_job_planned_again)
{
    RIG rig;
    steered_start(&rig, 2, "SPOT", FIXED);
    steered_set_goal(&rig, "bert", "20h", "30h");
    rig_play(&rig, 10 * SECOND);
    msec planned_at = planned(&rig, "bert")->plan.problem.now;
    sim_server_merge(&rig.sim->server, "nodes", NULL, free_spot_node(&rig)->name,
                     json_pack("{s{s{ss}}}", "metadata", "labels", "rack", "7"));
    rig_play(&rig, 2 * SECOND);
    CHECK_INT(planned(&rig, "bert")->plan.problem.now, planned_at);
    rig_add_nodes(&rig, 1, true);
    rig_play(&rig, 2 * SECOND);
    CHECK(planned(&rig, "bert")->plan.problem.now > planned_at);
}

TEST(planning_survey, explaining_a_job_changes_nothing)
{
    RIG rig;
    steered_start(&rig, 2, "SPOT", PAIR);
    steered_set_goal(&rig, "bert", "20h", "30h");
    rig_play(&rig, HOUR + 30 * SECOND);
    AUTO_FREE char *before = xcalloc(1, sizeof(struct planned_job));
    memcpy(before, planned(&rig, "bert"), sizeof(struct planned_job));
    steered_check_told(&rig, "run 2 on spot");
    CHECK(!memcmp(before, (const char *)planned(&rig, "bert"), sizeof(struct planned_job)));
}

TEST(planning_survey, a_job_set_is_given_no_label_to_lose)
{
    AUTO_JSON *spot = json_pack("{ss ss}", "cloud.google.com/gke-spot", "true", STEERED_ZONE, "a");
    AUTO_JSON *plain = json_pack("{ss}", STEERED_ZONE, "a");
    struct selector *selector = selector_new();
    AUTO_JSON *lasting = steered_labels_for_keeper(selector, spot);
    CHECK(json_equal(lasting, plain));
    selector_require(selector, "cloud.google.com/gke-spot", "true");
    AUTO_JSON *same = steered_labels_for_keeper(selector, spot);
    CHECK(json_equal(same, spot));
    CHECK(!steered_labels_for_keeper(selector, plain));
    selector_free(selector);
}
