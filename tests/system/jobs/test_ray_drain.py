"""Draining KubeRay's workers. The real Ray takes long, and needs GPUTIDE_OPERATORS to be set."""

import contextlib
import os
import re
import time

import lab
from lab.ray import RayHead
from operators import KINDS, controller_for
from operators.story import Story, explained, uids

KIND = KINDS["raycluster"]
# Keeps each node busy, and asks what Ray Train's watcher asks.
TRAINING = """
import time
pods = {node["NodeID"]: name for node in ray.nodes() for name in node["Resources"]
        if name.startswith("bert")}
class Worker:
    def is_up(self):
        return True
workers = [ray.remote(Worker).options(resources={name: 1}).remote() for name in pods.values()]
print("training", ray.get([worker.is_up.remote() for worker in workers]))
while True:
    for node, deadline in ray._private.state.state.get_draining_nodes().items():
        print("draining", pods[node], deadline)
    time.sleep(0.2)
"""


def name_of(pod):
    return pod["metadata"]["name"]


def drains(story):
    return [entry["message"] for entry in story.log()
            if entry["reason"] == "ray-drain" and entry["type"] == "notice"]


def test_a_head_that_does_not_answer_holds_up_no_reclaim(cluster, proxy, agent, stub):
    head = stub(lambda request: lab.HANG)
    cluster.add_nodes(3)
    story = Story(KIND, cluster, proxy, agent, save_time="10m")
    story.config["ray_drain"] = {"gcs": head.url}
    with controller_for(cluster, KIND):
        cluster.create(KIND.build("bert", 3))
        doomed, *sound = story.workers(3)
        story.configure(None, "dry-run")
        agent.start()
        cluster.taint(doomed["spec"]["nodeName"])
        lab.wait_for(lambda: drains(story) == [f"would drain the Ray node of {name_of(doomed)}"],
                     "the rehearsal")
        agent.stop()
        story.configure(None)
        agent.start()
        assert uids(story.workers(2)) == uids(sound)
        assert drains(story)[-1].startswith(f"could not drain the Ray node of {name_of(doomed)}")


def test_ray_hears_of_a_worker_before_it_goes(cluster, proxy, agent):
    cluster.add_nodes(3)
    story = Story(KIND, cluster, proxy, agent, save_time="2s", on_preemption="migrate")
    with controller_for(cluster, KIND), contextlib.closing(RayHead(idle_seconds=600)) as ray:
        story.config["ray_drain"] = {"gcs": f"http://{ray.gcs}"}
        cluster.create(KIND.build("bert", 3))
        for pod in story.workers(3):
            ray.join(name_of(pod))
        training = ray.drive(TRAINING)
        training.wait_until(lambda: "training [True, True, True]" in training.log())

        def heard():
            assert "Traceback" not in training.log(), training.log()
            return dict(re.findall(r"draining (\S+) (\d+)\n", training.log()))

        story.configure(2)
        agent.start()
        assert lab.wait_for(lambda: drains(story), "the drain", 20)[0].startswith("drained")
        try:
            (released, deadline), = lab.wait_for(heard, "Ray to hear of the shrink", 10).items()
        finally:
            print(training.log()[-2000:], ray.get("/api/v0/nodes"))
        explained(agent, "bert", "ray-drain", size=3)
        doomed, sound = story.settle(2)
        assert released not in (name_of(doomed), name_of(sound))
        assert time.time() >= int(deadline) / 1000

        story.want(None)
        cluster.patch("Node", doomed["spec"]["nodeName"], {"spec": {"unschedulable": True}})
        agent.cli("notify", doomed["spec"]["nodeName"], "--in", "2m")
        deadline = lab.wait_for(lambda: heard().get(name_of(doomed)), "Ray to hear of the notice")
        assert 60 < int(deadline) / 1000 - time.time() <= 120
        lab.wait_for(lambda: name_of(doomed) not in map(name_of, cluster.pods("bert")),
                     "the doomed worker to go")
        assert name_of(sound) not in heard() and len(drains(story)) == 2
        print(agent.cli("log").stdout)


test_ray_hears_of_a_worker_before_it_goes.__test__ = bool(os.environ.get("GPUTIDE_OPERATORS"))
