#include "base/random.h"
#include "policy/nodes/whole_nodes.h"
#include "policy/step_list.h"
#include "tests/unit/policy/trial.h"
#include "tests/unit/test.h"

enum {
    MOST_SEATS = 120,
    NODES = 60,
};

/* A job's workers, strewn over nodes of which some are shared. */
struct layout {
    int size, node_of[MOST_SEATS];
    bool is_shared[NODES];
    struct worker workers[MOST_SEATS];
};

static int pick(struct random *random, int count)
{
    return (int)(random_next(random) % (uint64_t)count);
}

static void strew(struct random *random, struct layout *layout, struct trial *trial)
{
    struct seat seats[MOST_SEATS];
    int nodes = 1 + pick(random, NODES);
    for (int node = 0; node < nodes; node++)
        layout->is_shared[node] = !pick(random, 3);
    for (int i = 0; i < layout->size; i++) {
        int node = layout->node_of[i] = pick(random, nodes);
        layout->workers[i] = (struct worker){.index = i, .state = WORKER_RUNNING, .placed = true};
        seats[i] = (struct seat){&layout->workers[i], .node = node,
                                 .neighbours =
                                     layout->is_shared[node] ? NEIGHBOURS_STAY : NEIGHBOURS_GONE};
    }
    whole_nodes_observe(trial->policy, &trial->situation, (struct aim){0}, seats,
                        (size_t)layout->size);
}

/* Whether some node of its own is left without a worker. */
static bool empties_a_node(const struct layout *layout, const bool *goes)
{
    int before[NODES] = {0}, after[NODES] = {0};
    for (int i = 0; i < layout->size; i++) {
        before[layout->node_of[i]]++;
        after[layout->node_of[i]] += !goes[i];
    }
    for (int node = 0; node < NODES; node++)
        if (before[node] && !after[node] && !layout->is_shared[node])
            return true;
    return false;
}

static void mark_named(const struct trial *trial, const struct layout *layout,
                       const struct decision *decision, bool *goes)
{
    static char names[MOST_SEATS][8];
    struct step_context context = {trial->policy, &trial->situation, .group_names = {"workers"}};
    struct steps steps = {0};
    for (int i = 0; i < layout->size; i++) {
        text_format(names[i], sizeof names[i], "%d", i);
        VEC_PUSH(&context.workers,
                 (struct listed_worker){names[i], names[i], .worker = layout->workers[i]});
    }
    steps_for_decision(&context, decision, &steps);
    CHECK_INT((int)steps.items[0].workers.count, decision->size - decision->target);
    VEC_FOREACH (victim, &steps.items[0].workers) {
        int64_t index;
        if (CHECK(text_to_int(victim->name, &index)))
            goes[index] = true;
    }
    steps_clear(&steps);
    VEC_CLEAR(&context.workers);
}

/* Whether any choice of `count` victims would empty a node. */
static bool could_empty_a_node(const struct layout *layout, int count)
{
    int held[NODES] = {0};
    for (int i = 0; i < layout->size; i++)
        held[layout->node_of[i]]++;
    for (int node = 0; node < NODES; node++)
        if (held[node] && held[node] <= count && !layout->is_shared[node])
            return true;
    return false;
}

TEST(whole_nodes, a_shrink_is_made_just_when_its_victims_empty_a_node)
{
    struct random random = {1};
    for (int round = 0; round < 600; round++) {
        struct layout layout = {.size = 2 + pick(&random, round % 2 ? 10 : MOST_SEATS - 2)};
        int target = 1 + pick(&random, layout.size - 1);
        enum removal removal = (enum removal)(round % 3);
        AUTO_FREE char *policy = xasprintf(
            "whole_nodes = true; rules = ({ name = \"less\"; scale = \"%d\"; });", target);
        TRIAL(trial, policy, layout.size);
        trial.situation.groups[0].removal = removal;
        strew(&random, &layout, &trial);
        struct decision decision;
        policy_decide(trial.policy, &trial.situation, &trial.facts, &trial.state, trial.now,
                      &decision);

        bool goes[MOST_SEATS] = {0};
        if (removal == REMOVAL_NAMED) {
            CHECK_INT(decision.action == ACTION_RESIZE,
                      could_empty_a_node(&layout, layout.size - target));
            if (decision.action)
                mark_named(&trial, &layout, &decision, goes);
        } else {
            for (int i = target; i < layout.size; i++)
                goes[i] = true;
        }
        /* Where the operator picks, that the highest happen to empty a node is not enough. */
        if (decision.action || removal != REMOVAL_UNSETTLED)
            CHECK_INT(decision.action == ACTION_RESIZE, empties_a_node(&layout, goes));
    }
}
