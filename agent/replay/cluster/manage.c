/* Stands for the service: shows each job to policy/, and carries out what is decided. */
#include "agent/replay/cluster/cluster.h"
#include "policy/step_list.h"

static void count_workers(const struct replay_cluster *cluster, const struct hosted_job *job,
                          struct situation *situation)
{
    AUTO_FREE struct worker *workers = xcalloc(job->workers.count + 1, sizeof *workers);
    situation->deadline = 0;
    for (size_t i = 0; i < job->workers.count; i++) {
        workers[i] = replay_worker(cluster, job, i);
        if (workers[i].doomed)
            situation->deadline = time_earliest(
                situation->deadline, replay_node_of(cluster, &job->workers.items[i])->deadline);
    }
    situation->groups[0].size = (int)job->workers.count;
    headcount_take(&situation->groups[0], workers, job->workers.count);
}

static void begin(struct replay_run *run)
{
    const struct replay_job *given = run->scenario_job->job;
    struct situation *situation = &((struct driven *)run->state)->situation;
    driven_begin(run);
    situation->grace = given->grace;
    situation->regroups = given->elastic;
    situation->restart.stop_by = STOP_BY_SUSPEND;
    situation->restart.copes = given->launcher == LAUNCHER_RAY;
}

static void observe(struct replay_cluster *cluster, struct hosted_job *job)
{
    struct replay_run *run = job->run;
    struct driven *driven = run->state;
    struct situation *situation = &driven->situation;
    if (!situation->group_count)
        begin(run);
    situation->lost_at = job->reclaimed ? cluster->world->now : 0;
    situation->broken_by = run->lost.size ? REASON_RECLAIM : REASON_NONE;
    count_workers(cluster, job, situation);
    situation->share = (struct share){0};
    situation->supply = SUPPLY_UNASKED;
    situation->can_replace = situation->groups[0].room_known = false;
    situation->groups[0].room = situation->groups[0].room_coming = 0;
    job_state_follow(&driven->state, run->scenario_job->policy, situation, cluster->world->now);

    struct price_sums placed = {0};
    int on_spot = 0;
    VEC_FOREACH (pod, &job->workers) {
        const struct replay_node *node = replay_node_of(cluster, pod);
        if (node)
            driven_add_price(run, node->pool, 1, &placed);
        on_spot += node && replay_is_spot(node->pool);
    }
    /* As in the service, a pool that it has left counts as calm. */
    bool is_away = job->place == PLACE_ON_DEMAND || job->place == PLACE_ELSEWHERE;
    driven_note_reclaims(run, is_away ? 0 : job->reclaimed,
                         is_away ? (int)job->workers.count : on_spot);
    driven_observe(run, &placed);
    if (driven->planning)
        planning_advise(run);
}

static bool can_evict(const struct replay_cluster *cluster, const struct hosted_job *job,
                      const struct situation *situation)
{
    struct step_context context = {.policy = job->run->scenario_job->policy,
                                   .situation = situation};
    for (size_t i = 0; situation->groups[0].count.doomed && i < job->workers.count; i++)
        VEC_PUSH(&context.workers,
                 (struct listed_worker){.worker = replay_worker(cluster, job, i)});
    bool can = steps_can_evict(&context, &(const char *){NULL});
    VEC_CLEAR(&context.workers);
    return can;
}

static void resize(struct replay_cluster *cluster, struct hosted_job *job)
{
    struct replay_run *run = job->run;
    struct driven *driven = run->state;
    const struct decision *decision = &driven->decision;
    replay_seats_order(job);
    job->steered = driven_change(run);
    if (run->message && job->beneficiary &&
        decision->trigger == driven->situation.share.shrink_reason) {
        AUTO_FREE char *message = run->message;
        run->message = xasprintf("%s (for %s)", message, job->beneficiary);
    }
    if (decision->by_restart || run->stops || !decision->target)
        replay_pods_restart(cluster, job);
    run->stops = false;
    replay_pods_resize(cluster, job, decision->target);
}

static void decide(struct replay_cluster *cluster, struct hosted_job *job)
{
    struct replay_run *run = job->run;
    struct driven *driven = run->state;
    struct situation *situation = &driven->situation;
    struct decision *decision = &driven->decision;
    msec now = cluster->world->now;
    replay_place_observe(cluster, job);
    replay_placeholders_observe(cluster, job);
    replay_seats_observe(cluster, job);
    situation->can_replace = can_evict(cluster, job, situation);
    policy_decide(run->scenario_job->policy, situation, &driven->facts, &driven->state, now,
                  decision);
    run->decision = decision;
    replay_place_follow(job);

    if (decision->action == ACTION_RESIZE) {
        resize(cluster, job);
    } else if (decision->action == ACTION_REPLACE) {
        driven_describe(run);
        job_state_start_interval(&driven->state, decision, now);
        replay_pods_evict(cluster, job, situation->groups[0].room);
    }
    if (decision->action)
        replay_wake_at(cluster, now + REACTION_TIME);
    replay_placeholders_follow(cluster, job);
    replay_wake_at(cluster, decision->next_look);
}

void replay_manage(struct replay_cluster *cluster)
{
    VEC_FOREACH (job, &cluster->active)
        observe(cluster, *job);
    replay_share(cluster);
    VEC_FOREACH (job, &cluster->active)
        decide(cluster, *job);
}
