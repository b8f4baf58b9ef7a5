"""Each way of stopping a job as a whole, through a migration. Most need the real controllers."""

import copy
import json
from dataclasses import replace

import lab
import pytest
from operators import KINDS, TRAIN_JOB, controller_for, real_controller
from operators.story import Story, explained, uids


def with_master(name, size):
    job = lab.pytorch_job(name, size - 1)
    roles = job["spec"]["pytorchReplicaSpecs"]
    roles["Master"] = {**copy.deepcopy(roles["Worker"]), "replicas": 1}
    del job["spec"]["elasticPolicy"]
    return job


def fixed(kind, build=None):
    def restartable(name, size):
        job = (build or kind.build)(name, size)
        job["metadata"]["annotations"] = {"gputide/restartable": "true"}
        return job
    return kind, restartable


def elastic(kind):
    def declared(name, size):
        job = kind.build(name, size)
        job["metadata"]["annotations"] = {"gputide/elastic": "true"}
        return job
    return kind, declared


IN_CI = {"trainjob": fixed(TRAIN_JOB)}
REAL_ONLY = {
    "jobset": elastic(KINDS["jobset"]),
    "fixed-jobset": fixed(replace(KINDS["jobset"], options={"gate": False})),
    "pytorchjob": elastic(KINDS["pytorchjob"]),
    "pytorchjob-with-master": fixed(KINDS["pytorchjob"], with_master),
    "volcano": elastic(KINDS["volcano"]),
    "fixed-volcano": fixed(KINDS["volcano"]),
}
CASES = IN_CI | {name: case for name, case in REAL_ONLY.items() if real_controller(case[0].program)}


def all_pods(cluster):
    return uids(cluster.list("Pod"))


def migrate(story, doomed, size):
    """No pod is kept, also no master, and none comes back to the doomed node."""
    cluster, node = story.cluster, doomed["spec"]["nodeName"]
    before = all_pods(cluster)
    cluster.patch("Node", node, {"spec": {"unschedulable": True}})
    story.agent.cli("notify", node, "--in", "15s")
    lab.wait_for(lambda: not before & all_pods(cluster), "all its pods to stop")
    after = story.workers(size)
    assert node not in {pod["spec"]["nodeName"] for pod in after}
    lab.wait_for(lambda: len(all_pods(cluster)) == len(before) - 3 + size, "its other pods")
    lab.wait_for(lambda: story.agent.json("explain", "bert")["reason"] != "in-flight", "the end")
    return after


@pytest.mark.parametrize("case", CASES)
def test_a_job_migrates_whole(case, cluster, proxy, agent):
    kind, build = CASES[case]
    cluster.add_nodes(4)
    story = Story(kind, cluster, proxy, agent, on_preemption="migrate")
    with controller_for(cluster, kind):
        job = build("bert", 3)
        cluster.create(job)
        workers = story.workers(3)
        spec = cluster.get(kind.api, "bert")["spec"]
        story.configure(None)
        agent.start()
        explained(agent, "bert", "no-rule", "fixed-size", size=3, running=3)
        master = [pod for pod in workers if "master" in pod["metadata"]["name"]]
        workers = migrate(story, (master or workers[1:])[0], 3)
        now = cluster.get(kind.api, "bert")
        assert not any("gputide/s" in key for key in now["metadata"]["annotations"])
        assert not now["spec"].pop("suspend", False)
        assert now["spec"] | {"runPolicy": 0} == {
            key: value for key, value in spec.items() if key != "suspend"} | {"runPolicy": 0}
        if "gputide/elastic" in job["metadata"]["annotations"]:
            migrate(story, workers[0], 2)
        assert not cluster.get(kind.api, "bert").get("status", {}).get("retryCount")
        assert not any(child["status"].get("failed") for child in cluster.list("Job"))


def test_a_role_from_before_train_jobs_could_migrate_only_leaves_them_alone(cluster, proxy, agent):
    cluster.add_nodes(1)
    story = Story(TRAIN_JOB, cluster, proxy, agent, on_preemption="migrate")
    with controller_for(cluster, TRAIN_JOB):
        cluster.create(fixed(TRAIN_JOB)[1]("bert", 1))
        story.configure(None)
        items = json.loads(agent.cli("rbac", "--json").stdout)["kubernetes"]["items"]
        rules = [rule for item in items for rule in item.get("rules", [])
                 if rule["resources"] != ["jobsets"]]
        for rule in rules:
            if rule["resources"] == ["trainjobs"]:
                rule["verbs"].remove("patch")
        story.config["kubernetes"] = cluster.config(
            user={"token": cluster.service_account("older", rules)})
        story.configure(None)
        agent.start()
        assert "gputide rbac" in explained(agent, "bert", "not-elastic")["message"]
        assert not agent.json("status")["missing_permissions"]
