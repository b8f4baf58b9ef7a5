/* How each kind is stopped as a whole, and jobs of fixed size that may be restarted. */
#include "tests/unit/providers/kinds_objects.h"
#include "tests/unit/providers/kinds_support.h"

#include <string.h>

#define RESTARTABLE "'gputide/restartable':'true'"
#define FIXED(spec) "{" NOTED(RESTARTABLE) ",'spec':{" spec "}}"
#define JOB(template) INDEXED("," template)
#define HAS(name) CONTAINER(GPU ",'env':[{'name':'" name "','value':'x'}]")
#define STATEFUL "statefulsets.apps"
#define PARALLEL ",'podManagementPolicy':'Parallel'"
#define TRAIN_JOBS "trainjobs.trainer.kubeflow.org"
#define ROLE(name, size) "'" name "':{'replicas':" #size "," RUNS("python t.py") "}"
#define REPLICATED(name, more, spec)                                                               \
    "{'name':'" name "','template':{" more "'spec':{" spec "," RUNS("torchrun") "}}}"
#define STOP(bench) bench_resize(bench, (struct resize){.suspension = SUSPENSION_BEGIN})

TEST(kinds, each_kind_has_its_way_to_stop_and_knows_whether_it_copes)
{
    static const struct {
        const char *resource, *object;
        enum stop_by stop_by;
        bool copes;
        const char *why;
    } rows[] = {
        {JOBS, JOB(RUNS("torchrun --nnodes=2:8")), STOP_BY_SUSPEND, false, NULL},
        {JOBS, JOB(RUNS("deepspeed --elastic_training")), STOP_BY_SUSPEND, false, NULL},
        {JOBS, JOB(RUNS("./unknown")), STOP_BY_SUSPEND, false, NULL},
        {JOBS, JOB(RUNS("torchrun --standalone")), STOP_BY_SUSPEND, true, NULL},
        {JOBS, JOB(RUNS("ray start --block")), STOP_BY_SUSPEND, true, NULL},
        {JOBS, JOB(HAS("TORCHFT_LIGHTHOUSE")), STOP_BY_SUSPEND, true, NULL},
        {JOBS, "{'metadata':{'labels':{'kueue.x-k8s.io/queue-name':'q'}}," INDEXED_SPEC("") "}",
         STOP_BY_NOTHING, false, "Kueue"},
        {"deployments.apps", APPS(""), STOP_BY_ZERO, false, NULL},
        {STATEFUL, APPS(PARALLEL), STOP_BY_ZERO, false, NULL},
        {STATEFUL, APPS(""), STOP_BY_NOTHING, false, "one at a time"},
        {STATEFUL, APPS(PARALLEL ",'persistentVolumeClaimRetentionPolicy':{'whenScaled':'Delete'}"),
         STOP_BY_NOTHING, false, "volumes"},
        {PYTORCH, TORCH(RANGE, ""), STOP_BY_SUSPEND, false, NULL},
        {"tfjobs.kubeflow.org", TF(""), STOP_BY_SUSPEND, false, NULL},
        {"tfjobs.kubeflow.org", "{'spec':{'tfReplicaSpecs':{'Worker':{},'PS':{}}}}",
         STOP_BY_SUSPEND, true, NULL},
        {"mpijobs.kubeflow.org", MPI(1, "horovodrun --min-np 2"), STOP_BY_SUSPEND, true, NULL},
        {RAY, "{'spec':{" RAY_GROUP("") "}}", STOP_BY_NOTHING, true, "head"},
        {VOLCANO, "{'spec':{" TASK("") "}}", STOP_BY_SUSPEND, false, NULL},
        {VOLCANO,
         "{'spec':{'policies':[{'event':'PodEvicted','action':'RestartPod'}]," TASK("") "}}",
         STOP_BY_NOTHING, false, "policies"},
        {JOB_SETS,
         "{'metadata':{'ownerReferences':[{'controller':true,'kind':'TrainJob','name':'t'}]}}",
         STOP_BY_NOTHING, true, "part of another job"},
    };
    AUTO_BENCH *bench = bench_new(NULL, NULL);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        PUT(bench, rows[i].resource, "%s", rows[i].object);
        const struct workload *job = bench_job(bench, "bert");
        test_check(
            job->stop_by == rows[i].stop_by && job->copes == rows[i].copes &&
                (rows[i].why ? strstr(job->why_no_stop, rows[i].why) != NULL : !job->why_no_stop),
            rows[i].object, __FILE__, __LINE__);
        bench_remove(bench, rows[i].resource, "bert");
    }
}

TEST(kinds, a_restartable_job_is_held_to_its_size_and_keeps_its_other_bars)
{
    static const struct reading rows[] = {
        {JOBS, FIXED("'parallelism':4," RUNS("torchrun --nnodes=4")), WORKLOAD_READY, NULL, 4, 4,
         4},
        {JOBS, FIXED("'parallelism':4,'suspend':true"), WORKLOAD_SUSPENDED, "suspend", 0, 0, 0},
        {PYTORCH, FIXED("'pytorchReplicaSpecs':{" ROLE("Master", 1) "}"), WORKLOAD_READY, NULL, 1,
         1, 1},
        {"mpijobs.kubeflow.org", FIXED("'mpiReplicaSpecs':{" ROLE("Worker", 4) "}"), WORKLOAD_READY,
         NULL, 4, 4, 4},
        {JOB_SETS, FIXED("'replicatedJobs':[" REPLICATED("w", "", "'parallelism':4") "]"),
         WORKLOAD_READY, NULL, 4, 4, 4},
        {RAY, FIXED(RAY_GROUP("")), WORKLOAD_NOT_ELASTIC, "cannot be restarted", 0, 0, 0},
    };
    check_readings(rows, COUNT_OF(rows));
}

TEST(kinds, a_fixed_job_is_stopped_and_started_with_no_size_written)
{
    AUTO_BENCH *bench = bench_new(NULL, NULL);
    PUT(bench, JOBS, FIXED("'completionMode':'Indexed','parallelism':4,'completions':100"));
    CHECK(RESIZE(bench, 3));
    CHECK(!STOP(bench));
    CHECK(RESIZE(bench, 3));
    CHECK(!RESIZE(bench, 4));
    const char *requests = bench_requests(bench);
    CHECK_HAS(requests, "'spec':{'suspend':false}");
    CHECK(!strstr(requests, "completions"));
}

TEST(kinds, the_master_of_a_fixed_job_is_one_of_its_groups)
{
    AUTO_BENCH *bench = bench_new(NULL, NULL);
    PUT(bench, PYTORCH,
        FIXED("'pytorchReplicaSpecs':{" ROLE("Master", 1) "," ROLE("Worker", 3) "}"));
    const struct workload *job = bench_job(bench, "bert");
    REQUIRE(job->restartable && job->groups.count == 2);
    CHECK_HAS(selector_text(job->groups.items[1].pods), "replica-type=master");
    CHECK(!STOP(bench));
    CHECK(!RESIZE(bench, 3, 1));
    CHECK(!strstr(bench_requests(bench), "replicas"));
}

TEST(kinds, a_fixed_job_without_a_switch_remembers_its_size_while_it_is_stopped)
{
    AUTO_BENCH *bench = bench_new(NULL, NULL);
#define SET(size) "'replicas':" #size ",'selector':{'matchLabels':{'app':'bert'}}" PARALLEL
    PUT(bench, STATEFUL, FIXED(SET(4)));
    CHECK(!STOP(bench));
    CHECK_HAS(bench_requests(bench), "'replicas':0");
    const struct workload *job = bench_job(bench, "bert");
    CHECK(job->parked && !job->groups.items[0].size && job->groups.items[0].min == 4);
    CHECK(RESIZE(bench, 3));
    CHECK(!RESIZE(bench, 4));
    CHECK_HAS(bench_requests(bench), "'gputide/suspended':null}},'spec':{'replicas':4}");

    /* Its owner has started it by hand, and later stopped it. */
    PUT(bench, STATEFUL,
        "{'metadata':{'annotations':{" RESTARTABLE
        ",'gputide/suspended':'{\\'spec.replicas\\':4}'},"
        "'managedFields':[{'manager':'kubectl','fieldsV1':{'f:spec':{'f:replicas':{}}}}]},"
        "'spec':{" SET(0) "}}");
    CHECK(!bench_job(bench, "bert")->parked);
}

TEST(kinds, a_volcano_job_stops_with_its_master_and_may_start_at_another_size)
{
    AUTO_BENCH *bench = bench_new(NULL, NULL);
    PUT(bench, VOLCANO, WITH_MASTER("'minAvailable':2"));
    CHECK(!STOP(bench));
    const char *requests = bench_requests(bench);
    CHECK_HAS(requests, "'/spec/tasks/0/replicas','value':0");
    CHECK_HAS(requests, "'/spec/minAvailable','value':0");
    PUT(bench, VOLCANO,
        "{" NOTED(
            "'gputide/suspended':'{\\'spec.minAvailable\\':3,\\'spec.tasks.0.replicas\\':1,"
            "\\'spec.tasks.1.replicas\\':4,\\'spec.tasks.1.minAvailable\\':2}'") ",'spec':{'tasks':"
                                                                                 "[{'name':'master'"
                                                                                 "},{'name':'"
                                                                                 "worker','"
                                                                                 "minAvailable':0}]"
                                                                                 "}}");
    CHECK(bench_job(bench, "bert")->parked);
    CHECK(RESIZE(bench, 1));
    CHECK(!RESIZE(bench, 3));
    requests = bench_requests(bench);
    CHECK_HAS(requests, "'/spec/tasks/0/replicas','value':1");
    CHECK_HAS(requests, "'/spec/tasks/1/replicas','value':3");
    CHECK_HAS(requests, "'/spec/minAvailable','value':3");
}

TEST(kinds, a_volcano_job_stays_stopped_once_its_owner_removes_the_note_of_the_restart)
{
    AUTO_BENCH *bench = bench_new(NULL, NULL);
    for (int has_note = 0; has_note < 2; has_note++) {
        PUT(bench, VOLCANO,
            "{'metadata':{'annotations':{'gputide/last-size':'4',%s"
            "'gputide/suspended':'{\\'spec.tasks.0.replicas\\':4}'}},"
            "'spec':{'tasks':[{'name':'worker'}]}}",
            has_note ? "'gputide/stopped':'{}'," : "");
        const struct workload *job = bench_job(bench, "bert");
        CHECK_INT(job->parked, has_note);
        CHECK_INT(job->state == WORKLOAD_SUSPENDED, !has_note);
    }
}

TEST(kinds, a_custom_kind_is_stopped_only_as_it_is_described)
{
#define FLEET(more)                                                                                \
    "custom_kinds = ({ name = \"Fleet\"; api_version = \"example.com/v1\"; plural = \"fleets\"; "  \
    "size = \"spec.count\"; job_label = \"fleet\"; " more " });"
    static const char *const ways[][2] = {{FLEET(""), NULL},
                                          {FLEET("suspend = \"spec.off\";"), "'off':true"},
                                          {FLEET("stops_at_zero = true;"), "'count':0"}};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        AUTO_BENCH *bench = bench_new(ways[i][0], NULL);
        PUT(bench, "fleets.example.com", FIXED("'count':4"));
        const char *refusal = STOP(bench);
        CHECK_HAS(ways[i][1] ? bench_requests(bench) : refusal,
                  ways[i][1] ? ways[i][1] : "stops_at_zero");
    }
}

static void put_train_job(struct bench *bench, const char *more)
{
    PUT(bench, JOB_SETS,
        "{'metadata':{'uid':'set-uid','ownerReferences':[{'controller':true,'kind':'TrainJob',"
        "'name':'bert','uid':'bert-uid'}],'name':'set'},'spec':{'replicatedJobs':[" REPLICATED(
            "data",
            "'metadata':{'labels':{'trainer.kubeflow.org/trainjob-ancestor-step':"
            "'dataset-initializer'}},",
            "'parallelism':1") "," REPLICATED("node", "", "'parallelism':4,'completions':4") "]}}");
    PUT(bench, TRAIN_JOBS, FIXED("%s"), more);
    bench_run(bench, SECOND);
}

TEST(kinds, a_train_job_is_steered_only_while_stopped_and_beside_other_managers)
{
    AUTO_BENCH *bench = bench_new(NULL, NULL);
    put_train_job(bench, "'runtimePatches':[{'manager':'example.com/team'}]");
    const struct workload *job = bench_job(bench, "bert");
    REQUIRE(job->state == WORKLOAD_READY && job->groups.count == 1);
    CHECK_INT(job->groups.items[0].size, 4);
    CHECK(!job->can_steer && job->steers_when_parked);
    CHECK(!STOP(bench));
    AUTO_JSON *selector = quoted_json("{'zone':'b'}");
    CHECK(!bench_resize(bench, (struct resize){.sizes = {4}, .node_selector = selector}));
    CHECK_HAS(bench_requests(bench),
              "'runtimePatches':[{'manager':'example.com/team'},{'manager':'gputide/steering',"
              "'trainingRuntimeSpec':{'template':{'spec':{'replicatedJobs':[{'name':'node',"
              "'template':{'spec':{'template':{'spec':{'nodeSelector':{'zone':'b'}");
}

TEST(kinds, a_job_loses_its_start_time_before_it_is_resumed_and_steered)
{
    AUTO_BENCH *bench = bench_new(NULL, NULL);
    AUTO_JSON *selector = quoted_json("{'zone':'b'}");
    PUT(bench, JOBS,
        "{" NOTED(SAYS_ELASTIC) ",'status':{'startTime':'2026-01-01T00:00:00Z'}," INDEXED_SPEC(
            "") "}");
    struct resize start = {.sizes = {4}, .clears_start_time = true};
    CHECK(!STOP(bench));
    bench_requests(bench);
    CHECK(!bench_resize(bench, (struct resize){.sizes = {4}}));
    CHECK(!strstr(bench_requests(bench), "startTime"));

    /* A role from before must not leave it stopped. */
    CHECK(!STOP(bench));
    bench_refuse(bench, ERROR_DENIED);
    CHECK(!bench_resize(bench, start));
    CHECK(!bench_job(bench, "bert")->parked);

    CHECK(!STOP(bench));
    bench_requests(bench);
    start.node_selector = selector;
    CHECK(!bench_resize(bench, start));
    const char *cleared = strstr(bench_requests(bench), "'status':{'startTime':null}");
    REQUIRE(cleared);
    CHECK_HAS(cleared, "'nodeSelector':{'zone':'b'}");
}

TEST(kinds, a_train_job_is_left_alone_until_the_role_lets_gputide_patch_it)
{
    AUTO_BENCH *bench = bench_new(NULL, NULL);
    bench_refuse_with(bench, ERROR_DENIED, "User cannot patch resource \"trainjobs\"");
    put_train_job(bench, "");
    const struct workload *job = bench_job(bench, "bert");
    CHECK_INT(job->state, WORKLOAD_NOT_ELASTIC);
    CHECK_HAS(job->why, "gputide rbac");
    bench_run(bench, MINUTE);
    CHECK_INT(job->state, WORKLOAD_READY);
    CHECK(!job->steers_when_parked);
}
