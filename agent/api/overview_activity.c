#include "agent/api/overview_activity.h"

#include "agent/core/agent.h"
#include "agent/core/change.h"

enum {
    MOST_NODES_NAMED = 32
};

static void add_figures(json_t *row, const struct facts *facts)
{
    static const struct {
        const char *key;
        enum fact_id fact;
    } shown[] = {
        {"cost", FACT_JOB_COST}, {"gpu_util", FACT_GPU_UTIL},   {"rate", FACT_JOB_RATE},
        {"done", FACT_JOB_DONE}, {"eta_seconds", FACT_JOB_ETA},
    };
    json_t *figures = json_child_object(row, "figures");
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        json_set_real(figures, shown[i].key, fact_number(&facts->of[shown[i].fact]));
}

static void add_doomed(json_t *row, const struct job *job, const struct situation *situation)
{
    int workers = situation_count(situation).doomed;
    if (!workers)
        return;
    json_t *doomed = json_child_object(row, "doomed"), *nodes = json_child_array(doomed, "nodes");
    json_set_int(doomed, "workers", workers);
    json_set_moment(doomed, "deadline", situation->deadline, agent_clock(job->agent));
    CLEANUP(text_list_clear) struct text_list names = {0};
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->worker.doomed && names.count < MOST_NODES_NAMED)
            text_list_add_once(&names, replica->node_name);
    VEC_FOREACH (name, &names)
        json_array_append_new(nodes, json_text(*name));
}

void overview_add_activity(json_t *row, const struct job *job, const struct evaluation *evaluation)
{
    const struct rollout *rollout = &job->state.rollout;
    json_t *change = change_describe(job);
    add_figures(row, &evaluation->facts);
    add_doomed(row, job, &evaluation->situation);
    if (change)
        json_object_set_new(row, "change", change);
    if (rollout->since)
        json_object_set_new(row, "rollout",
                            json_pack("{sisi}", "from", rollout->from, "to", rollout->to));
}
