/* Which jobs may be resized at all: signs of a fixed size, and signs of an elastic one. */
#include "tests/unit/providers/kinds_objects.h"
#include "tests/unit/providers/kinds_support.h"

#define FIXED(words) WORKLOAD_NOT_ELASTIC, words, 0, 0, 0
#define FREE(min, max) WORKLOAD_READY, NULL, 4, min, max
#define UNBOUNDED FREE(1, MOST_WORKERS)

#define JOB(annotations, template) "{" NOTED(annotations) "," INDEXED_SPEC("," template) "}"
#define PLAIN(command) JOB("", RUNS(command))
#define HAS(name, value) CONTAINER(GPU ",'env':[{'name':'" name "','value':'" value "'}]")
#define ON_CPUS CONTAINER("'resources':{'requests':{'cpu':'2','rdma/hca':'1'}}")
#define PADDLE(command)                                                                            \
    "{'spec':{'elasticPolicy':{" RANGE                                                             \
    "},'paddleReplicaSpecs':{'Master':{},'Worker':{'replicas':4," RUNS(command) "}}}}"
#define SETS(name, value, command)                                                                 \
    JOB("", CONTAINER(GPU ",'env':[{'name':'" name "','value':'" value "'}],'command':['" command  \
                          "']"))
#define TORCH_WITH_MASTER(command)                                                                 \
    "{'spec':{'elasticPolicy':{" RANGE                                                             \
    "},'pytorchReplicaSpecs':{'Master':{},'Worker':{'replicas':4," RUNS(command) "}}}}"
#define DISCOVERS "--host-discovery-script d"
#define NODE(index)                                                                                \
    "{'name':'train-" #index "','replicas':1,'minAvailable':0," RUNS("torchrun --nnodes 1:3") "}"

TEST(kinds, a_world_size_that_the_launcher_fixes_is_never_changed)
{
    static const struct reading rows[] = {
        {JOBS, PLAIN("accelerate launch --num_machines 4 t.py"), FIXED("--num_machines 4")},
        {JOBS, PLAIN("accelerate launch --num-machines=$N t.py"), FIXED("--num_machines $N")},
        {JOBS, PLAIN("accelerate launch --machine_rank $I t.py"), FIXED("fixed number")},
        {JOBS, PLAIN("accelerate launch --num_machines 1 t.py"), UNBOUNDED},
        {JOBS, PLAIN("deepspeed --num_nodes 4 t.py"), FIXED("--num_nodes 4")},
        {JOBS, PLAIN("deepspeed --hostfile /etc/hosts t.py"), FIXED("reads its hosts once")},
        {JOBS, PLAIN("deepspeed --elastic_training --min_elastic_nodes 2 --max_elastic_nodes 6"),
         FREE(2, 6)},
        {JOBS, PLAIN("torchrun --nnodes=2:6 t.py --strategy deepspeed --node_rank 1"),
         FIXED("static")},
        {JOBS, PLAIN("torchrun --nnodes=2:6 t.py --strategy deepspeed"), FREE(2, 6)},
        {JOBS, PLAIN("torchrun --nnodes=2:6 --rdzv_backend static"), FIXED("static")},
        {JOBS, PLAIN("torchrun --nnodes=$WORLD_SIZE"), FIXED("a fixed size")},
        {JOBS, PLAIN("N=4; torchrun --nnodes=$N:$N"), FIXED("--nnodes=4:4")},
        {JOBS, PLAIN("torchrun --nnodes=${A:-2}:${B:-5}"), FREE(2, 5)},
        {JOBS, PLAIN("mpirun --hostfile h t.py"), FIXED("fixed number of processes")},
        {JOBS, JOB("", HAS("PET_NNODES", "4")), FIXED("--nnodes=4")},
        {"statefulsets.apps", APPS("," RUNS("deepspeed --num_nodes=4")), FIXED("--num_nodes 4")},
        {PYTORCH, TORCH(RANGE, "," RUNS("torchrun --nnodes=4")), FIXED("--nnodes=4")},
        {"mpijobs.kubeflow.org", MPI(1, "horovodrun --min-np 4 --max-np 4"), FIXED("both 4")},
        {"mpijobs.kubeflow.org", MPI(1, "deepspeed t.py"), FIXED("reads its hosts once")},
        {"paddlejobs.kubeflow.org", PADDLE("python -m paddle.distributed.launch --nnodes=2:8"),
         FIXED("PADDLE_NNODES")},
        {"paddlejobs.kubeflow.org", PADDLE("fleetrun --nnodes=2:8"), FIXED("PADDLE_NNODES")},
        {"paddlejobs.kubeflow.org", PADDLE("PADDLE_NNODES=3:6 fleetrun --master etcd://e:2379"),
         FIXED("PADDLE_MASTER")},
        {JOBS, PLAIN("fleetrun --nnodes=2:8 --master bert-0:80"), FIXED("etcd://")},
        {JOBS, PLAIN("fleetrun --elastic_server e:2379 --np 4"), FIXED("a fixed size")},
        {PYTORCH, TORCH(RANGE ",'rdzvBackend':'static'", ""), FIXED("static")},
        {JOBS, PLAIN("torchrun --nnodes=$N --rdzv-backend=static"), FIXED("static")},
        {JOBS, PLAIN("horovodrun -np 8 -H localhost:4,b:4"), FIXED("fixed number of processes")},
        {JOBS, SETS("N", "4", "[ -z $N ] && N=1; torchrun --nnodes=$N"), FIXED("--nnodes=4")},
        {JOBS, PLAIN("pip install x\\ndeepspeed --num_nodes 4"), FIXED("--num_nodes 4")},
        {"mpijobs.kubeflow.org", MPI(1, "horovodrun --num-proc 4 --max-np 4 " DISCOVERS),
         FIXED("both 4")},
        /* No annotation changes what the launcher does. */
        {JOBS, JOB(SAYS_ELASTIC, RUNS("deepspeed --num_nodes 4")), FIXED("--num_nodes 4")},
    };
    check_readings(rows, COUNT_OF(rows));
}

TEST(kinds, a_likely_fixed_size_holds_until_the_owner_overrules_it)
{
    static const struct reading rows[] = {
        {JOBS, JOB("", HAS("WORLD_SIZE", "4")), FIXED("WORLD_SIZE=4")},
        {JOBS, JOB("'gputide/min':'2'", HAS("WORLD_SIZE", "4")), FIXED("gputide/elastic")},
        {JOBS, JOB(SAYS_ELASTIC, HAS("WORLD_SIZE", "4")), UNBOUNDED},
        {JOBS, JOB("", HAS("WORLD_SIZE", "1")), UNBOUNDED},
        {JOBS, JOB("", HAS("TPU_WORKER_HOSTNAMES", "a,b")), FIXED("lists its workers")},
        {JOBS, PLAIN("WORLD_SIZE=4 torchrun --nnodes=2:6"), FREE(2, 6)},
        {JOBS, PLAIN("torchrun --nnodes=$N --node_rank=$I"), FIXED("static")},
        {JOBS, SETS("PET_NODE_RANK", "$(I)", "torchrun --nnodes=2:6"), FIXED("static")},
        {JOBS, PLAIN("python -m torch.distributed.run --nnodes=2:6 --node_rank=$I"),
         FIXED("static")},
        {JOBS, PLAIN("python -m torch.distributed.launch --nnodes=$N --master_addr=a"),
         FIXED("static")},
        {JOBS, PLAIN("mpiexec -f list -n 8 t"), FIXED("gputide/elastic")},
        {JOBS, SETS("I_MPI_HYDRA_HOST_FILE", "/list", "mpirun -n 8 t"), FIXED("gputide/elastic")},
        {"mpijobs.kubeflow.org", MPI(1, "horovodrun --min-np 2 -H a:1,b:1"),
         FIXED("gputide/elastic")},
        {PYTORCH, TORCH_WITH_MASTER("cd /src && python t.py"), FIXED("run no launcher")},
        {JOBS, PLAIN("python t.py trainer.num_nodes=4"), FIXED("num-nodes to 4")},
        {JOBS, PLAIN("python t.py --num_processes 4"), UNBOUNDED},
        {JOBS, PLAIN("python t.py --num_processes 4 --process_id $I"), FIXED("num-processes")},
        {JOBS, PLAIN("torchrun --nnodes=2:8 t.py --pipeline-model-parallel-size 2"),
         FIXED("gputide/sizes")},
        {JOBS,
         JOB("'gputide/sizes':'2,4'",
             RUNS("torchrun --nnodes=2:8 t.py --pipeline-model-parallel-size 2")),
         FREE(2, 8)},
        {VOLCANO, "{'spec':{'plugins':{'pytorch':[]}," TASK("") "}}", FIXED("pytorch plugin")},
        {VOLCANO, "{'spec':{'tasks':[" NODE(0) "," NODE(1) "," NODE(2) "]}}",
         FIXED("a group of its own")},
    };
    check_readings(rows, COUNT_OF(rows));
}

TEST(kinds, what_only_looks_like_a_fixed_size_is_none)
{
    static const struct reading rows[] = {
        /* Each pod runs by itself. */
        {JOBS, PLAIN("mpirun -n 8 serve --host 0.0.0.0"), UNBOUNDED},
        {JOBS, PLAIN("curl -H a b; horovodrun -np 4 -H localhost:4 t.py"), UNBOUNDED},
        {JOBS, PLAIN("curl -H a b; deepspeed --num_gpus 8 --node_rank 0 t.py"), UNBOUNDED},
        {JOBS, PLAIN("accelerate launch --machine_rank 0 --main_process_ip 127.0.0.1"), UNBOUNDED},
        {JOBS, PLAIN("WORLD_SIZE=8 torchrun --nnodes=1 --node_rank=0 t.py --world-size 8"),
         UNBOUNDED},
        {JOBS, PLAIN("WORLD_SIZE=8 torchrun --standalone t.py"), UNBOUNDED},
        /* The words are there, but are not run. */
        {JOBS, PLAIN("echo WORLD_SIZE=$WORLD_SIZE; ./run"), UNBOUNDED},
        {"mpijobs.kubeflow.org", MPI(1, "pip install -U \\\\\\n deepspeed && ./run"),
         WORKLOAD_READY, "gputide/min", 4, 1, MOST_WORKERS},
        {JOBS, SETS("N", "2:6", "if [ -z \\\"$N\\\" ]; then N=4; fi; torchrun --nnodes=$N"),
         FREE(2, 6)},
        {JOBS, PLAIN("[ -z $N ] && N=2:6; torchrun --nnodes=$N"), FREE(2, 6)},
        {JOBS,
         JOB("", CONTAINER(GPU ",'env':[{'name':'PET_RDZV_BACKEND','valueFrom':{}}],"
                               "'command':['torchrun --nnodes=2:6 --node_rank=$I']")),
         FREE(2, 6)},
        {JOBS,
         SETS("PET_NPROC_PER_NODE", "8",
              "torchrun --nnodes=2:6 t.py --tensor-model-parallel-size 8"),
         FREE(2, 6)},
        {PYTORCH, TORCH_WITH_MASTER("python get.py; bash start.sh"), WORKLOAD_READY, "Master", 4, 2,
         8},
        {"paddlejobs.kubeflow.org",
         PADDLE("export PADDLE_NNODES=3:6 PADDLE_MASTER=etcd://e; python -m "
                "paddle.distributed.launch"),
         FREE(3, 6)},
        {"paddlejobs.kubeflow.org",
         PADDLE("unset PADDLE_MASTER PADDLE_NNODES; fleetrun --nnodes=3:6 --master etcd://e"),
         FREE(3, 6)},
        {"paddlejobs.kubeflow.org",
         PADDLE("env -u PADDLE_MASTER -u PADDLE_NNODES fleetrun --nnodes=3:6 --master $ETCD"),
         FREE(3, 6)},
        {"paddlejobs.kubeflow.org",
         PADDLE("python -m paddle.distributed.launch --elastic_server e:2379 --np 3:6"),
         FREE(3, 6)},
        /* Groups of GPU types, each shrunk to one worker. */
        {VOLCANO, "{'spec':{'tasks':[{'name':'a10','replicas':1},{'name':'a100','replicas':1}]}}",
         WORKLOAD_READY, "gang", 1, 0, MOST_WORKERS},
    };
    check_readings(rows, COUNT_OF(rows));
}

TEST(kinds, the_shards_of_a_job_without_gpus_are_never_dropped)
{
    static const struct reading rows[] = {
        {JOBS, JOB("", ON_CPUS), FIXED("shards")},
        {JOBS, JOB(SAYS_ELASTIC, ON_CPUS), UNBOUNDED},
        {JOBS, JOB("", CONTAINER("'args':['--nnodes=2:6']")), FREE(2, 6)},
        {JOBS, JOB("", CONTAINER("'resources':{'limits':{'example.com/accel':'1'}}")), UNBOUNDED},
        {JOBS, JOB("", "'template':{'spec':{'resourceClaims':[{'name':'gpu'}]}}"), UNBOUNDED},
        {JOBS, JOB("", "'template':{" NOTED("'gpu-fraction':'0.5'") "}"), UNBOUNDED},
        {JOB_SETS,
         "{'spec':{'replicatedJobs':[{'name':'w','template':{" INDEXED_SPEC("," ON_CPUS) "}}]}}",
         FIXED("shards")},
    };
    check_readings(rows, COUNT_OF(rows));
}

TEST(kinds, the_owners_annotations_have_the_last_word)
{
    static const struct reading rows[] = {
        {JOBS, JOB("'gputide/elastic':'false','gputide/min':'2'", RUNS("torchrun --nnodes=2:6")),
         FIXED("remove that")},
        {JOBS, JOB("'gputide/elastic':' False\\r\\n'", RUNS("t")), FIXED("remove that")},
        {JOBS, JOB("'gputide/elastic':'Yes'", ON_CPUS), UNBOUNDED},
        {JOBS, JOB("'gputide/elastic':'flase'", RUNS("t")), WORKLOAD_BAD_ANNOTATION, "\"flase\"", 0,
         0, 0},
        {JOBS, JOB("'gputide/restartable':''", RUNS("t")), WORKLOAD_BAD_ANNOTATION, "restartable",
         0, 0, 0},
        {JOBS, JOB("'gputide/restartable':'true'", RUNS("t")), FREE(4, 4)},
        {JOBS, JOB("'gputide/restartable':'true'," SAYS_ELASTIC, RUNS("t")), UNBOUNDED},
    };
    check_readings(rows, COUNT_OF(rows));
}

TEST(kinds, a_job_that_gputide_suspended_can_be_resumed_although_it_is_fixed)
{
    AUTO_BENCH *bench = bench_new(NULL, NULL);
    PUT(bench, JOBS, JOB("'gputide/suspended':'true','gputide/elastic':'false'", "'suspend':true"));
    CHECK(RESIZE(bench, 3));
    CHECK(!RESIZE(bench, 4));
    CHECK_HAS(bench_requests(bench), "'suspend':false");
}

TEST(kinds, a_range_bounds_all_the_pods_that_share_it)
{
    AUTO_BENCH *bench = bench_new(NULL, NULL);
#define RANGED(name, size)                                                                         \
    "{'name':'" name "','replicas':" #size "," RUNS("torchrun --nnodes=4:9") "}"
    PUT(bench, VOLCANO,
        "{'spec':{'tasks':[" RANGED("master", 1) "," RANGED("a", 3) "," RANGED("b", 2) "]}}");
    const struct workload *job = bench_job(bench, "bert");
    REQUIRE(job->state == WORKLOAD_READY && job->groups.count == 2);
    CHECK_INT(job->groups.items[0].min + job->groups.items[1].min, 3);
    CHECK_INT(job->groups.items[0].max + job->groups.items[1].max, 8);
}

TEST(kinds, each_way_to_declare_a_job_counts)
{
    static const struct {
        const char *resource, *object;
        bool declared;
    } cases[] = {
        {JOBS, PLAIN("t"), false},
        {JOBS, PLAIN("torchrun --nnodes=1"), false},
        {JOBS, PLAIN("torchrun --nnodes=1:8"), true},
        {JOBS, JOB(SAYS_ELASTIC, RUNS("t")), true},
        {JOBS, JOB("'gputide/min':'1'", RUNS("t")), true},
        {JOBS, JOB("'gputide/max':'8'", RUNS("t")), true},
        {JOBS, JOB("'gputide/sizes':'2,4'", RUNS("t")), true},
        {"statefulsets.apps", APPS(""), false},
        {"deployments.apps", APPS(""), false},
        {PYTORCH, TORCH(RANGE, ""), true},
        {"tfjobs.kubeflow.org", TF(",'enableDynamicWorker':true"), true},
        {"mpijobs.kubeflow.org", MPI(1, "./run"), false},
        {"mpijobs.kubeflow.org", MPI(1, "horovodrun --min-np 2 --max-np 8"), true},
        {RAY, "{'spec':{" RAY_GROUP(",'minReplicas':0,'maxReplicas':2147483647") "}}", false},
        {RAY, "{'spec':{" RAY_GROUP("," RANGE) "}}", true},
        {VOLCANO, "{'spec':{'minAvailable':4," TASK(",'minAvailable':4") "}}", false},
        {VOLCANO, "{'spec':{'minAvailable':2," TASK(",'minAvailable':4") "}}", true},
        {VOLCANO, "{'spec':{" TASK(",'minAvailable':2") "}}", true},
    };
    AUTO_BENCH *bench = bench_new(NULL, NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        PUT(bench, cases[i].resource, "%s", cases[i].object);
        test_check(bench_job(bench, "bert")->declared == cases[i].declared, cases[i].object,
                   __FILE__, __LINE__);
        bench_remove(bench, cases[i].resource, "bert");
    }
}
