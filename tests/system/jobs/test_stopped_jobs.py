"""What a job that gputide has stopped says about itself, and a stop of the service meanwhile."""

import json
import shlex

import lab
import pytest
from operators import KINDS, controller_for

CAPACITY = "eks.amazonaws.com/capacityType"
PLAN = {"restart_cost": "1s", "margin": "2s", "steer": True, "suspend": True}
GOAL = {"gputide/work": "10h", "gputide/deadline": "3d"}


def start(agent, cluster, server="", settings=(), scale="plan"):
    agent.write("prices.csv", "instance_type,price,on_demand\ng5.xlarge,0.3,1\n")
    agent.start({"mode": "enforce", "kubernetes": cluster.config(server), **dict(settings),
                 "prices": [{"provider": "file", "path": "prices.csv"}],
                 "policies": [{"name": "research", "selector": "team=research", "min": 0, "max": 2,
                               "sizes": (0, 2), "warmup": "0s", "growth": "fit", "plan": PLAN,
                               "rules": [{"name": "only", "scale": scale}]}]})


def note_on(cluster, kind):
    return cluster.get(kind, "bert")["metadata"].get("annotations", {}).get("gputide/stopped")


@pytest.mark.parametrize("name,suspends", [("job", True), ("pytorchjob", True),
                                           ("statefulset", False), ("custom-by-path", False)])
def test_the_command_in_the_note_starts_the_job(cluster, agent, name, suspends):
    kind, nodes = KINDS[name], cluster.add_nodes(2)
    with controller_for(cluster, kind):
        job = kind.build("bert", 2)
        job["metadata"].setdefault("annotations", {}).update(GOAL)
        cluster.create(job)
        cluster.wait_running("bert", 2)
        start(agent, cluster, settings=kind.settings, scale="plan" if suspends else "min")
        if suspends:
            lab.wait_for(lambda: agent.json("explain", "bert").get("plan", {}).get("spot"),
                         "a plan")
            for node in nodes:
                cluster.remove_node(node)
        note = json.loads(lab.wait_for(lambda: note_on(cluster, kind.api), "the stop"))
        agent.stop()
        cluster.wait_running("bert", 0)
        cluster.add_nodes(2)

        *target, patch = shlex.split(note["start_now"])
        assert target[:4] == ["kubectl", "-n", cluster.namespace, "patch"]
        cluster.patch(kind.api, "bert", json.loads(patch))
        cluster.wait_running("bert", 2)
        assert not note_on(cluster, kind.api)


def test_a_clean_stop_of_the_service_starts_the_job_first(cluster, proxy, agent):
    steady = cluster.add_nodes(2, spot=False)
    cluster.create(lab.stateful_set("bert", 2, nodeSelector={CAPACITY: "ON_DEMAND"}))
    cluster.wait_running("bert", 2)
    cluster.add_nodes(2)
    start(agent, cluster, proxy.url)
    lab.wait_for(lambda: agent.json("explain", "bert")["running"] == 2, "the job to be seen")

    def stop_unseen(request):
        """The agent never sees the workers go, so it goes on waiting for that."""
        proxy.silence_watches()
        return proxy.forward(request)

    proxy.inject(stop_unseen, lambda request: request.method == "PATCH", times=1)
    cluster.patch("StatefulSet", "bert", {"metadata": {"annotations": {
        **GOAL, "gputide/deadline": "12h"}}})
    lab.wait_for(lambda: "stopped for a restart" in agent.json("explain", "bert")["message"],
                 "a stop")
    agent.stop()
    assert cluster.size("StatefulSet", "bert") == 2 and not note_on(cluster, "StatefulSet")
    lab.wait_for(lambda: sorted(pod["spec"]["nodeName"] for pod in cluster.pods("bert", "Running"))
                 == sorted(steady), "bert to run as it was")
    assert "could not wait for its workers to stop" in agent.log()
