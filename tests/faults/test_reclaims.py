"""Seeded random reclaims of any worker, on jobs of several kinds at once."""

import contextlib
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import lab
from lab.objects import timestamp
from operators import KINDS, controller_for
from rig import LONG, SEED

# Each job has a pool of nodes to itself. One of fixed size is marked restartable.
JOBS = [("job", False), ("statefulset", False), ("pytorchjob", False), ("deployment", False),
        ("jobset", False), ("job", True), ("statefulset", True), ("job", False),
        ("pytorchjob", False), ("deployment", True)][:10 if LONG else 3]
RECLAIMS_EACH = 5 if LONG else 1
GRACE, WARNING = 3, 30  # seconds
REPLACEMENTS = ("there", "in time", "late") if LONG else ("there", "in time")


@dataclass
class Job:
    cluster: lab.Cluster
    name: str
    row: str
    fixed: bool
    chance: random.Random
    size: int = 0
    nodes_made: int = 0

    def add_node(self):
        self.nodes_made += 1
        self.cluster.create(lab.node(f"{self.name}-{self.nodes_made}", labels={"pool": self.name}))

    def create(self):
        self.size = self.chance.randint(2, 4)
        for _ in range(self.size):
            self.add_node()
        job = KINDS[self.row].build(self.name, self.size)
        job["metadata"]["annotations"] = {
            "gputide/restartable" if self.fixed else "gputide/elastic": "true"}
        for spec in pod_specs(job):
            spec.update(nodeSelector={"pool": self.name}, terminationGracePeriodSeconds=GRACE)
        self.cluster.create(job)

    def pods(self):
        """From the kubelet's watch, as polling for so many jobs would slow the API server."""
        return [pod for pod in self.cluster.kubelet.pods()
                if pod["metadata"]["namespace"] == self.cluster.namespace
                and pod["metadata"].get("labels", {}).get("app") == self.name]

    def wait_whole(self, agent):
        def is_whole():
            pods = self.pods()
            return len(pods) == self.size and all(
                pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
                for pod in pods) and agent.json("explain", self.name)["running"] == self.size

        lab.wait_for(is_whole, f"{self.name} to run at its size of {self.size}", timeout=90)
        return sorted(self.pods(), key=lambda pod: pod["metadata"]["name"])

    def reclaim(self, agent):
        """Gives a line that says what was done."""
        before = self.wait_whole(agent)
        index, replacement = self.chance.randrange(self.size), self.chance.choice(REPLACEMENTS)
        node, tainted = before[index]["spec"]["nodeName"], self.chance.random() < 0.5
        if replacement == "there":
            self.add_node()
        began, taint = time.monotonic(), {"key": "example.com/going", "effect": "NoSchedule"}
        self.cluster.patch("Node", node, {
            "metadata": {"annotations": {"gputide/notice": "reclaim",
                                         "gputide/notice-deadline": timestamp(WARNING)}},
            "spec": {"taints": [lab.objects.GPU_TAINT, *[taint] * tainted]}})
        if replacement == "in time":
            time.sleep(self.chance.uniform(0, 3))
            self.add_node()

        def is_off():
            return all(pod["spec"].get("nodeName") != node for pod in self.pods())

        story = f"{self.name}: worker {index} of {self.size}, replacement {replacement}"
        lab.wait_for(is_off, f"the node to be left by its deadline ({story})", timeout=WARNING - 1)
        left = time.monotonic() - began
        if replacement == "late":
            lab.wait_for(lambda: self.pods() and not uids(self.pods()) & uids(before), "the start")
            assert is_off(), story
            self.cluster.remove_node(node)
            self.add_node()
        lab.wait_for(lambda: not uids(self.pods()) & uids(before), f"all to be stopped ({story})")
        self.wait_whole(agent)
        assert is_off(), story
        if replacement != "late":
            self.cluster.remove_node(node)
        return f"{story}: off after {left:.0f} s, whole after {time.monotonic() - began:.0f} s"


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def pod_specs(value):
    if isinstance(value, dict) and "containers" in value:
        yield value
    elif isinstance(value, (dict, list)):
        for member in value.values() if isinstance(value, dict) else value:
            yield from pod_specs(member)


def test_random_reclaims_end_off_the_node_in_time_and_at_full_size(cluster, agent):
    jobs = [Job(cluster, f"{row}{i}", row, fixed, random.Random(f"{SEED}/{i}"))
            for i, (row, fixed) in enumerate(JOBS)]
    with contextlib.ExitStack() as stack:
        for row in sorted({job.row for job in jobs}):
            stack.enter_context(controller_for(cluster, KINDS[row]))
        for job in jobs:
            job.create()
        agent.start({"version": 2, "mode": "enforce", "kubernetes": cluster.config(),
                     "policies": [{"name": "research", "selector": "team=research",
                                   "on_preemption": "migrate", "warmup": "0s"}]})
        with ThreadPoolExecutor(len(jobs)) as pool:
            runs = [pool.submit(lambda job=job: [job.reclaim(agent) for _ in range(RECLAIMS_EACH)])
                    for job in jobs]
        print(*(line for run in runs if not run.exception() for line in run.result()), sep="\n")
        assert not [repr(run.exception()) for run in runs if run.exception()]
        assert not [job["metadata"]["name"] for job in cluster.list("Job")
                    if job["status"].get("failed")]
