/* Growth in a queue. The stand-in for Kueue writes its ClusterQueue's status two seconds late. */
#include "agent/api/overview.h"
#include "agent/core/alert.h"
#include "tests/scenarios/rig/rig.h"
#include "tests/unit/providers/kube_support.h"

#define CONFIG(keys)                                                                               \
    "mode = \"enforce\"; policies = ({ name = \"ml\"; selector = \"team=ml\"; " keys               \
    " rules = ({ name = \"grow\"; scale = \"max\"; }); });"

/* For the warm-up, a resize, and another one. */
#define LONG_ENOUGH (25 * MINUTE)

enum {
    MOST_JOBS = 8,
    STATUS_LAG = 2,
};

struct kueue {
    struct rig rig;
    struct timer tick;
    const char *version;
    int nominal, lendable; /* the quota of "team", and the unused quota of its cohort */
    bool gate_off, asleep;
    int admitted[MOST_JOBS], used[STATUS_LAG + 1];
    int refusals; /* seconds in which a job asked for more than was free */
};

/* Only news is written, so that an agent that misses it stays as it is. */
static void put(struct kueue *kueue, const char *plural, json_t *object)
{
    struct sim_server *server = &kueue->rig.sim->server;
    const char *namespace = json_text_at(object, "metadata.namespace");
    const json_t *old =
        sim_server_get(server, plural, namespace, json_text_at(object, "metadata.name"));
    if (old && json_equal(json_at(old, "spec"), json_at(object, "spec")) &&
        json_equal(json_at(old, "status"), json_at(object, "status"))) {
        json_decref(object);
        return;
    }
    if (old)
        json_object_update_missing(json_at(object, "metadata"), json_at(old, "metadata"));
    sim_server_put(server, plural, object);
}

static void put_queue(struct kueue *kueue, const char *name, int nominal, int used)
{
    put(kueue, "clusterqueues",
        quoted_json("{'metadata':{'name':'%s'},'spec':{'%s':'lab','resourceGroups':[{'flavors':["
                    "{'name':'spot','resources':[{'name':'nvidia.com/gpu','nominalQuota':%d}]}]}]},"
                    "'status':{'flavorsReservation':[{'name':'spot','resources':["
                    "{'name':'nvidia.com/gpu','total':'%d'}]}]}}",
                    name, text_equal(kueue->version, "v1beta1") ? "cohort" : "cohortName", nominal,
                    used));
}

static void put_workload(struct kueue *kueue, const struct sim_job *job, int admitted)
{
    const json_t *owner = sim_server_get(&kueue->rig.sim->server, "jobs", SIM_NAMESPACE, job->name);
    json_t *status =
        admitted
            ? quoted_json("{'admission':{'clusterQueue':'team','podSetAssignments':[{'name':'main',"
                          "'count':%d,'flavors':{'nvidia.com/gpu':'spot'},"
                          "'resourceUsage':{'nvidia.com/gpu':'%d'}}]}}",
                          admitted, admitted)
            : quoted_json("{'conditions':[{'type':'Evicted','status':'True',"
                          "'reason':'Preempted'}]}");
    json_t *object = quoted_json(
        "{'metadata':{'name':'job-%s','namespace':'ml','annotations':{%s},'ownerReferences':"
        "[{'name':'%s','uid':'%s','controller':true}]},"
        "'spec':{'queueName':'team','podSets':[{'name':'main','count':%d}]}}",
        job->name, kueue->gate_off ? "" : "'kueue.x-k8s.io/elastic-job':'true'", job->name,
        json_text_at(owner, "metadata.uid"), admitted ? admitted : job->size);
    json_object_set_new(object, "status", status);
    put(kueue, "workloads", object);
}

/* A size is admitted whole or not at all, and a job is evicted when the quota no longer holds it.
 */
static void tick(void *context)
{
    struct kueue *kueue = context;
    int used = 0, *admitted = kueue->admitted, quota = kueue->nominal + kueue->lendable;
    timer_start(&kueue->tick, SECOND);
    if (kueue->asleep)
        return;
    for (int i = 0; i < MOST_JOBS; i++)
        used += admitted[i];
    for (struct sim_job *job = kueue->rig.sim->jobs; job; job = job->next, admitted++) {
        int before = *admitted, others = used - before;
        kueue->refusals += before && job->size > before && others + job->size > quota;
        *admitted = others + job->size <= quota ? job->size : used > quota ? 0 : before;
        used = others + *admitted;
        put_workload(kueue, job, *admitted);
        if (!before != !*admitted)
            sim_suspend(kueue->rig.sim, job, !*admitted);
    }
    memmove(kueue->used + 1, kueue->used, STATUS_LAG * sizeof *kueue->used);
    kueue->used[0] = used;
    put_queue(kueue, "team", kueue->nominal, kueue->used[STATUS_LAG]);
    put_queue(kueue, "others", 4, 4 - kueue->lendable);
}

static bool set(struct kueue *kueue, const char *config)
{
    rig_open(&kueue->rig, 24);
    struct sim_server *server = &kueue->rig.sim->server;
    kueue->version = kueue->version ? kueue->version : "v1beta2";
    sim_server_install(server, "kueue.x-k8s.io", kueue->version, "workloads");
    sim_server_install(server, "kueue.x-k8s.io", kueue->version, "clusterqueues");
    sim_server_install(server, "kueue.x-k8s.io", kueue->version, "localqueues");
    sim_server_install(server, "scheduling.volcano.sh", "v1beta1", "podgroups");
    sim_server_install(server, "scheduling.volcano.sh", "v1beta1", "queues");
    timer_init(&kueue->tick, kueue->rig.loop, tick, kueue);
    timer_start(&kueue->tick, 0);
    return host_start(&kueue->rig.host, config);
}

static void clear(struct kueue *kueue)
{
    timer_stop(&kueue->tick);
    rig_clear(&kueue->rig);
}

#define KUEUE CLEANUP(clear) struct kueue

static struct sim_job *add_job(struct kueue *kueue, const char *name, int size)
{
    struct sim_job *job = sim_add_job(kueue->rig.sim, name, "team=ml", size);
    sim_server_merge(&kueue->rig.sim->server, "jobs", SIM_NAMESPACE, name,
                     quoted_json("{'metadata':{'labels':{'kueue.x-k8s.io/queue-name':'team'},"
                                 "'annotations':{'kueue.x-k8s.io/elastic-job':'true'}}}"));
    return job;
}

static void check_told(struct kueue *kueue, const char *name, const char *reason, const char *words)
{
    AUTO_JSON *row = rig_explain(&kueue->rig, name);
    CHECK_STR(json_text_at(row, "reason"), reason);
    CHECK_HAS(json_text_at(row, "message"), words);
}

TEST(queues, a_job_takes_the_largest_step_that_is_admitted_in_either_api_version)
{
    static const char *const versions[] = {"v1beta2", "v1beta1"};
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        KUEUE kueue = {.version = versions[i], .nominal = 4, .lendable = 1};
        REQUIRE(set(&kueue, CONFIG("max = 6;")));
        add_job(&kueue, "bert", 2);
        CHECK_STR(rig_play(&kueue.rig, LONG_ENOUGH), "grow 2>4");
        check_told(&kueue, "bert", "queue-quota",
                   "Kueue's ClusterQueue team has 0 of 4 nvidia.com/gpu free in the flavor spot; "
                   "with `borrow = true;` the cohort lab would lend enough for 1 more worker");
        kueue.nominal = 5;
        CHECK_STR(rig_play(&kueue.rig, 5 * SECOND), "grow 4>5");
    }
}

TEST(queues, a_step_is_one_of_the_allowed_sizes)
{
    KUEUE kueue = {.nominal = 7};
    REQUIRE(set(&kueue, CONFIG("sizes = [2, 4, 8];")));
    add_job(&kueue, "bert", 2);
    CHECK_STR(rig_play(&kueue.rig, LONG_ENOUGH), "grow 2>4");
}

TEST(queues, jobs_that_grow_at_once_share_the_free_quota_and_leave_none)
{
    static const char *const configs[] = {CONFIG("max = 5;"), CONFIG("max = 5; growth = \"fit\";")};
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        KUEUE kueue = {.nominal = 13};
        REQUIRE(set(&kueue, configs[i]));
        add_job(&kueue, "a", 2);
        add_job(&kueue, "b", 2);
        add_job(&kueue, "c", 2);
        CHECK_STR(rig_play(&kueue.rig, LONG_ENOUGH), "grow 2>5, grow 2>5, grow 2>3");
        CHECK_INT(kueue.refusals, 0);
    }
}

TEST(queues, growth_that_kueue_has_not_looked_at_stays_claimed_across_a_restart)
{
    KUEUE kueue = {.nominal = 4};
    REQUIRE(set(&kueue, CONFIG("max = 6;")));
    add_job(&kueue, "a", 2);
    add_job(&kueue, "b", 2);
    CHECK_STR(rig_play(&kueue.rig, LONG_ENOUGH), "");
    kueue.asleep = true;
    put_queue(&kueue, "team", 7, 4);
    CHECK_STR(rig_play(&kueue.rig, MINUTE), "grow 2>5");
    REQUIRE(
        host_start(&kueue.rig.host, CONFIG("max = 6; scale_interval = \"0s\"; warmup = \"0s\";")));
    CHECK_STR(rig_play(&kueue.rig, MINUTE), "");
}

TEST(queues, a_job_that_waits_to_be_admitted_keeps_no_quota_from_others)
{
    KUEUE kueue = {.nominal = 4};
    REQUIRE(set(&kueue, CONFIG("max = 9;")));
    add_job(&kueue, "small", 2);
    sim_suspend(kueue.rig.sim, add_job(&kueue, "huge", 9), true);
    CHECK_STR(rig_play(&kueue.rig, LONG_ENOUGH), "grow 2>4");
    check_told(&kueue, "huge", "suspended", "");
}

TEST(queues, borrowed_growth_is_given_back_when_the_job_is_evicted)
{
    for (int restarts = 0; restarts < 2; restarts++) {
        KUEUE kueue = {.nominal = 2, .lendable = 2};
        REQUIRE(set(&kueue, CONFIG("max = 6; borrow = true;")));
        add_job(&kueue, "bert", 2);
        CHECK_STR(rig_play(&kueue.rig, LONG_ENOUGH), "grow 2>4");
        kueue.lendable = 0;
        if (restarts) {
            host_stop(&kueue.rig.host);
            rig_play(&kueue.rig, MINUTE);
            REQUIRE(host_start(&kueue.rig.host, CONFIG("max = 6; borrow = true;")));
        }
        CHECK_STR(rig_play(&kueue.rig, LONG_ENOUGH), "queue-stopped 4>2");
        CHECK_INT(kueue.admitted[0], 2);
        const struct alert_figures *alerts = alert_figures(kueue.rig.host.agent);
        CHECK_INT((int64_t)alerts->raised[REASON_QUEUE_STOPPED][SEVERITY_WARNING], 1);
    }
}

TEST(queues, a_job_that_its_owner_suspends_keeps_its_size)
{
    KUEUE kueue = {.nominal = 4};
    REQUIRE(set(&kueue, CONFIG("max = 6;")));
    struct sim_job *job = add_job(&kueue, "bert", 2);
    CHECK_STR(rig_play(&kueue.rig, LONG_ENOUGH), "grow 2>4");
    sim_suspend(kueue.rig.sim, job, true);
    CHECK_STR(rig_play(&kueue.rig, LONG_ENOUGH), "");
}

TEST(queues, with_the_gate_off_not_even_a_reclaim_resizes_an_annotated_job)
{
    KUEUE kueue = {.nominal = 8, .gate_off = true};
    REQUIRE(set(&kueue, CONFIG("max = 6;")));
    struct sim_job *job = add_job(&kueue, "bert", 2);
    CHECK_STR(rig_play(&kueue.rig, LONG_ENOUGH), "");
    sim_reclaim(kueue.rig.sim, sim_worker(kueue.rig.sim, job, 1)->node, 2 * MINUTE);
    CHECK_STR(rig_play(&kueue.rig, LONG_ENOUGH), "");
    check_told(&kueue, "bert", "other-writer", "turn on Kueue's feature gate");
}

TEST(queues, the_annotation_is_advised_with_what_is_known_of_the_gate)
{
    for (int off = 0; off < 2; off++) {
        KUEUE kueue = {.nominal = 8, .gate_off = off};
        REQUIRE(set(&kueue, CONFIG("max = 2;")));
        sim_annotate(kueue.rig.sim, add_job(&kueue, "plain", 2), "kueue.x-k8s.io/elastic-job",
                     NULL);
        rig_play(&kueue.rig, MINUTE);
        check_told(&kueue, "plain", "other-writer", "check first that it is on");
        add_job(&kueue, "bert", 2);
        rig_play(&kueue.rig, MINUTE);
        check_told(&kueue, "plain", "other-writer",
                   off ? "must be turned on first, as Job/ml/bert shows"
                       : "is on, as Job/ml/bert shows");
    }
}

TEST(queues, a_job_without_a_workload_is_not_resized)
{
    KUEUE kueue = {.nominal = 8, .asleep = true};
    REQUIRE(set(&kueue, CONFIG("max = 6;")));
    add_job(&kueue, "bert", 2);
    CHECK_STR(rig_play(&kueue.rig, LONG_ENOUGH), "");
    check_told(&kueue, "bert", "cluster-unknown", "check that Kueue manages it");
    kueue.asleep = false;
    CHECK_STR(rig_play(&kueue.rig, MINUTE), "grow 2>6");
}

TEST(queues, an_unknown_quota_stops_growth_but_no_answer_to_a_reclaim)
{
    KUEUE kueue = {.nominal = 8};
    REQUIRE(set(&kueue, CONFIG("max = 6;")));
    struct sim_job *job = add_job(&kueue, "bert", 3);
    rig_play(&kueue.rig, 10 * SECOND);
    kueue.asleep = true;
    sim_server_remove(&kueue.rig.sim->server, "clusterqueues", NULL, "team");
    CHECK_STR(rig_play(&kueue.rig, LONG_ENOUGH), "");
    check_told(&kueue, "bert", "queue-quota", "the quota of Kueue's ClusterQueue team is unknown");
    sim_reclaim(kueue.rig.sim, sim_worker(kueue.rig.sim, job, 2)->node, 2 * MINUTE);
    CHECK_STR(rig_play(&kueue.rig, SECOND), "reclaim 3>2");
}

static void put_volcano_queue(struct kueue *kueue, int capability, int allocated)
{
    put(kueue, "queues",
        quoted_json("{'metadata':{'name':'small'},'spec':{'capability':{'nvidia.com/gpu':%d}},"
                    "'status':{'state':'Open','allocated':{'nvidia.com/gpu':%d}}}",
                    capability, allocated));
}

/* The simulator's pods lack Volcano's annotation, so it is added to each as it comes. */
static const char *play_under_volcano(struct kueue *kueue, msec span)
{
    struct sim *sim = kueue->rig.sim;
    for (const struct sim_pod *pod = sim->pods; pod; pod = pod->next)
        sim_server_merge(
            &sim->server, "pods", SIM_NAMESPACE, pod->name,
            quoted_json("{'metadata':{'annotations':{'scheduling.k8s.io/group-name':'gang'}}}"));
    return rig_play(&kueue->rig, span);
}

TEST(queues, growth_is_given_back_when_volcano_has_too_little_left_for_the_whole_job)
{
    KUEUE kueue = {.asleep = true};
    REQUIRE(set(&kueue, CONFIG("max = 6;")));
    struct sim *sim = kueue.rig.sim;
    put(&kueue, "podgroups",
        quoted_json("{'metadata':{'name':'gang','namespace':'ml'},'spec':{'queue':'small'}}"));
    put_volcano_queue(&kueue, 4, 2);
    sim_add_job(sim, "bert", "team=ml", 2);
    rig_play(&kueue.rig, SECOND);
    CHECK_STR(play_under_volcano(&kueue, 7 * MINUTE), "grow 2>4");
    put_volcano_queue(&kueue, 4, 4);
    CHECK_STR(play_under_volcano(&kueue, LONG_ENOUGH), "");

    /* For a moment the queue still counts the lost workers. After that it is nodes that lack. */
    for (struct sim_node *node = sim->nodes; node; node = node->next)
        sim_reclaim(sim, node, 0);
    rig_play(&kueue.rig, SECOND);
    CHECK_STR(play_under_volcano(&kueue, 3 * SECOND), "");
    put_volcano_queue(&kueue, 4, 0);
    CHECK_STR(play_under_volcano(&kueue, MINUTE), "");
    put_volcano_queue(&kueue, 4, 1);
    CHECK_STR(play_under_volcano(&kueue, MINUTE), "queue-stopped 4>2");
}

TEST(queues, a_look_at_the_status_does_not_hide_new_quota_from_a_job)
{
    KUEUE kueue = {.asleep = true};
    REQUIRE(set(&kueue, CONFIG("max = 4;")));
    put(&kueue, "podgroups",
        quoted_json("{'metadata':{'name':'gang','namespace':'ml'},'spec':{'queue':'small'}}"));
    put_volcano_queue(&kueue, 2, 2);
    sim_add_job(kueue.rig.sim, "bert", "team=ml", 2);
    rig_play(&kueue.rig, SECOND);
    CHECK_STR(play_under_volcano(&kueue, LONG_ENOUGH), "");
    put_volcano_queue(&kueue, 8, 2);
    rig_play(&kueue.rig, SECOND / 10);
    json_decref(overview_of_job(agent_next_job(kueue.rig.host.agent, NULL), false));
    CHECK_STR(rig_play(&kueue.rig, SECOND), "grow 2>4");
}

TEST(queues, a_shrink_that_empties_no_node_serves_a_job_in_the_queue)
{
    KUEUE kueue = {.nominal = 2};
    REQUIRE(set(&kueue, "mode = 'enforce'; policies = ({ name = 'ml'; selector = 'team=ml';"
                        "whole_nodes = true; rules = ({ name = 'less'; scale = '1'; }); });"));
    struct sim *sim = kueue.rig.sim;
    while (sim->nodes) {
        sim_reclaim(sim, sim->nodes, 0);
        rig_play(&kueue.rig, SECOND);
    }
    sim_launch_node(sim, kueue.rig.zone, true, SIM_LARGE_GPUS, 0);
    add_job(&kueue, "bert", 2);
    CHECK_STR(rig_play(&kueue.rig, 10 * MINUTE), "");
    kueue.asleep = true;
    sim_server_merge(&sim->server, "clusterqueues", NULL, "team",
                     quoted_json("{'status':{'pendingWorkloads':1}}"));
    CHECK_STR(rig_play(&kueue.rig, 5 * SECOND), "less 2>1");
}
