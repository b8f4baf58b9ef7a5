"""A resize by restart under the real controllers, and an owner who steps in halfway."""

import lab
import pytest
from operators import KINDS, controller_for


def start(agent, cluster):
    agent.start({"version": 2, "mode": "enforce", "kubernetes": cluster.config(),
                 "policies": [{"name": "research", "selector": "team=research", "max": 2}]})


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def note_on(cluster, kind):
    return cluster.get(kind, "bert")["metadata"].get("annotations", {}).get("gputide/stopped")


def resizes(agent):
    return [entry for entry in agent.json("log", "bert") if entry["type"] == "resize"]


@pytest.mark.parametrize("name", ["job", "statefulset", "deployment", "pytorchjob"])
def test_a_shrink_signals_every_worker_and_starts_none_while_one_saves(cluster, agent, name):
    kind = KINDS[name]
    cluster.add_nodes(5)
    with controller_for(cluster, kind):
        job = kind.build("bert", 3)
        if name == "job":
            job["spec"]["backoffLimit"] = 0
        cluster.create(job)
        before = cluster.wait_running("bert", 3)
        cluster.kubelet.linger(before[0]["metadata"]["name"])
        start(agent, cluster)
        lab.wait_for(lambda: len(cluster.list("Pod", "app=bert")) == 1, "the others to go")
        lab.stays(lambda: note_on(cluster, kind.api), "it is stopped", seconds=0.3)
        assert not cluster.pods("bert")
        cluster.kubelet.release()
        assert not uids(cluster.wait_running("bert", 2)) & uids(before)
        job = cluster.get(kind.api, "bert")
        assert not note_on(cluster, kind.api) and not job.get("status", {}).get("failed")
        assert name != "job" or job["spec"]["completions"] == 2
        [entry] = resizes(agent)
        assert (entry["from"], entry["to"], entry["by_restart"]) == (3, 2, True)


def test_a_stateful_set_that_stops_its_pods_in_turn_is_resized_in_place(cluster, agent):
    cluster.add_nodes(3)
    job = lab.stateful_set("bert", 3)
    job["spec"]["podManagementPolicy"] = "OrderedReady"
    cluster.create(job)
    before = cluster.wait_running("bert", 3)
    start(agent, cluster)
    assert uids(cluster.wait_running("bert", 2)) < uids(before)
    [entry] = lab.wait_for(lambda: resizes(agent), "the entry")
    assert "resized in place, as" in entry["message"] and "Parallel" in entry["message"]


@pytest.mark.parametrize("name,by_apply", [("job", True), ("job", False), ("statefulset", False)])
def test_an_owner_can_keep_the_job_stopped(cluster, agent, name, by_apply):
    kind = KINDS[name]
    cluster.add_nodes(3)
    cluster.create(kind.build("bert", 3))
    cluster.wait_running("bert", 3)
    cluster.kubelet.linger("bert")
    start(agent, cluster)
    lab.wait_for(lambda: note_on(cluster, kind.api), "the stop")
    if by_apply:
        cluster.request("PATCH", cluster.path("Job", "bert") + "?fieldManager=owner",
                        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "bert"},
                         "spec": {"suspend": True}}, "application/apply-patch+yaml")
    else:
        cluster.patch(kind.api, "bert", {"metadata": {"annotations": {"gputide/stopped": None}}})
    lab.wait_for(lambda: agent.json("explain", "bert")["reason"] == "suspended", "it to be left")
    cluster.kubelet.release()
    lab.wait_for(lambda: not cluster.list("Pod", "app=bert"), "the workers to go")
    agent.restart()
    assert agent.json("explain", "bert")["reason"] == "suspended"
    assert not resizes(agent) and not cluster.pods("bert")
