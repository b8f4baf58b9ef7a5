"""From a reclaim notice to the resize, beside a bare client."""

import contextlib
import itertools
import json
import multiprocessing
import random
import statistics
import time
from typing import Any, Iterator

import lab
from lab.cluster import SPOT_NOTICE_TAINT

from . import objects
from .bench import POLICY, Bench, Row, Run, in_parallel, pair, wait_printed, wait_quiet

BARE = "bare client"
CHURN_PER_SECOND = 100


class Fleet:
    """Jobs of two workers. Each node in `doomed` holds the upper workers of its jobs."""

    def __init__(self, bench: Bench, name: str, together: bool, count: int = 200):
        self.bench, self.cluster = bench, bench.cluster
        self.jobs = [f"{name}-{i}" for i in range(bench.size(count))]
        safe = self.cluster.add_nodes(1, gpus=len(self.jobs))[0]
        nodes = (self.cluster.add_nodes(1, gpus=len(self.jobs)) if together
                 else self.cluster.add_nodes(len(self.jobs)))
        places = list(zip(self.jobs, itertools.cycle(nodes)))
        self.doomed = {node: {job for job, its in places if its == node} for node in nodes}
        in_parallel(lambda place: bench.add_job(place[0], [safe, place[1]]), places)
        self.targets = lab.scratch_folder("bench") / "targets"
        self.targets.write_text("".join(f"{node} {self.cluster.path('Job', job)}\n"
                                        for job, node in places))

    def remove(self) -> None:
        self.bench.remove_jobs(self.jobs, 2)
        in_parallel(lambda node: self.cluster.delete("Node", node), self.doomed)

    def compare(self, rounds: int, load: Any = contextlib.nullcontext,
                **settings: Any) -> tuple[list[float], list[float]]:
        """The milliseconds that gputide and the bare client took. They take turns."""
        ours, theirs = [], []
        for _ in range(rounds):
            with Run(self.cluster.kubeconfig, **settings), load():
                ours += self.reclaim_all()
            self.restore()
            with self.bench.bare("react", self.targets) as bare:
                wait_printed(bare, "ready")
                wait_quiet(bare)
                with load():
                    theirs += self.reclaim_all()
            self.restore()
        return ours, theirs

    def reclaim_all(self, pause: float = 0.03) -> list[float]:
        taint = json.dumps({"spec": {"taints": [
            {"key": SPOT_NOTICE_TAINT, "value": "notice", "effect": "NoSchedule"}]}})
        headers = {"Authorization": f"Bearer {self.cluster.token}",
                   "Content-Type": "application/merge-patch+json"}
        spans = []
        with self.bench.changes("Job") as jobs, contextlib.closing(self.cluster.connect()) as link:
            link.connect()
            for node, names in self.doomed.items():
                path, waiting = self.cluster.path("Node", node), set(names)
                time.sleep(pause)
                started = time.perf_counter()
                link.request("PATCH", path, taint, headers)
                while waiting:
                    job = next(jobs)
                    if job["spec"]["parallelism"] == 1:
                        waiting.discard(job["metadata"]["name"])
                spans.append(1000 * (time.perf_counter() - started))
                link.getresponse().read()
        return spans

    def restore(self) -> None:
        whole = {"metadata": {"annotations": None}, "spec": {"parallelism": 2, "completions": 2}}
        in_parallel(lambda node: self.cluster.patch("Node", node, {"spec": {"taints": None}}),
                    self.doomed)
        in_parallel(lambda job: self.cluster.patch("Job", job, whole), self.jobs)
        self.cluster.delete("Event")


def p99(spans: list[float]) -> float:
    return statistics.quantiles(spans, n=100, method="inclusive")[98]


def notice(bench: Bench) -> list[Row]:
    # Short turns, because a shared machine's speed drifts.
    fleet = Fleet(bench, "single", together=False, count=40)
    ours, theirs = fleet.compare(rounds=10)
    fleet.remove()
    return [pair("Notice to resize, p50", statistics.median(ours), BARE, statistics.median(theirs),
                 "ms", 1.5),
            pair("Notice to resize, p99", p99(ours), BARE, p99(theirs), "ms", 3)]


def burst(bench: Bench) -> list[Row]:
    fleet = Fleet(bench, "burst", together=True)
    ours, theirs = fleet.compare(rounds=1 if bench.quick else 9)
    fleet.remove()
    return [pair(f"{len(fleet.jobs)} jobs reclaimed at once", statistics.median(ours), BARE,
                 statistics.median(theirs), "ms", 1.5)]


def stir(url: str, token: str, namespace: str, pods: list[str]) -> None:
    """Changes the status of random pods, in a way that gputide must take in."""
    kube = lab.Kube(url, token, namespace)
    started = time.monotonic()
    for count in itertools.count():
        time.sleep(max(started + count / CHURN_PER_SECOND - time.monotonic(), 0))
        kube.patch_status("Pod", random.choice(pods), objects.running(lab.objects.timestamp()))


def churn(bench: Bench) -> list[Row]:
    cluster, pods = bench.cluster, bench.crowd

    @contextlib.contextmanager
    def churning() -> Iterator[None]:
        stirrer = multiprocessing.get_context("fork").Process(
            target=stir, args=(cluster.url, cluster.token, cluster.namespace, pods), daemon=True)
        stirrer.start()
        try:
            yield
            assert stirrer.is_alive(), "the churn stopped early"
        finally:
            stirrer.kill()

    fleet = Fleet(bench, "churn", together=False)
    with lab.StubServer(lambda _: lab.HANG) as hung:
        aws = {"endpoint": hung.url, "access_key_id": "bench", "secret_access_key": "bench"}
        idle = {"name": "idle", "when": "gpu.util < 20", "scale": "min"}
        ours, theirs = fleet.compare(
            rounds=1 if bench.quick else 2, load=churning,
            policies=[{**POLICY, "rules": [*POLICY["rules"], idle]}],
            prices=[{"provider": "aws", "region": "us-west-2", **aws}],
            notices=[{"provider": "aws-sqs", "queue_url": f"{hung.url}/123456789012/notices",
                      "region": "us-west-2", **aws}],
            gpu={"provider": "prometheus", "url": hung.url},
            alerts=[{"name": "ops", "format": "json", "url": hung.url}])
    fleet.remove()
    name = f"The same, {len(pods):,} pods churning and every other source hanging"
    return [pair(f"{name}, p50", statistics.median(ours), BARE, statistics.median(theirs), "ms"),
            pair(f"{name}, p99", p99(ours), BARE, p99(theirs), "ms", 5)]
